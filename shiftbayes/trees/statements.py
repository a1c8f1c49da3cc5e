"""The words and statements that Newick and NEXUS share: comments, quotes and semicolons."""

import re
from collections.abc import Iterator

from shiftbayes.errors import TreeError

MOST_BYTES = 250_000_000  # in one statement
NOT_TEXT = "The file is not UTF-8 text. Save the tree as plain UTF-8, unpacked or packed with gzip."

COMMENT = r"\[[^\[\]]*+\]"
for _ in range(8):  # comments nest
    COMMENT = rf"\[(?:[^\[\]]++|{COMMENT})*+\]"
# A quote opens only at the start of a word, so d'Orbigny needs none.
_IN_A_WORD = r"[^\s(),:;=\]]"
QUOTED = rf"""(?<!{_IN_A_WORD})(?:(?:'[^']*+')++|"[^"]*+")"""
BLANK = rf"(?:\s++|{COMMENT})*+"


def up_to(stops: str) -> str:
    """A pattern for the text before the first of `stops` outside comments and quotes."""
    return rf"""(?:[^{stops}\['"]++|{COMMENT}|{QUOTED}|(?<={_IN_A_WORD})['"])*+"""


_STATEMENT = re.compile(up_to(";").encode())
_TREE_START = re.compile(rb"\s*+(?:tree\s|\(|\[&R\]|\d++\t)", re.IGNORECASE)
_EMPTY = re.compile(rb"(?:\s*+;)*+")
_ASIDE = re.compile(f"{COMMENT}|{QUOTED}", re.ASCII)


def statements(pieces: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each statement without its semicolon, and whether it had one. Only the last may not."""
    held, start, ended = b"", 0, False
    while True:
        if held.startswith(b";", start):
            start = _EMPTY.match(held, start).end()  # type: ignore[union-attr]
        if (stop := _semicolon(held, start)) >= 0:
            yield held[start:stop], True
            start = stop + 1
        elif ended:
            _check_ending(held[start:])
            yield held[start:], False
            return
        else:
            held, ended = _extended(held[start:], pieces)
            start = 0


def _semicolon(held: bytes, start: int) -> int:
    stop = held.find(b";", start)
    if stop < 0:
        return -1
    # A tree that plainly ends with its line needs no look at each of its comments.
    if (
        held.startswith((b"\n", b"\r"), stop + 1)
        and _TREE_START.match(held, start)
        and held.rfind(b"[", start, stop) <= held.rfind(b"]", start, stop)
        and (held.find(b"'", start, stop) < 0 or held.count(b"'", start, stop) % 2 == 0)
    ):
        return stop
    stop = _STATEMENT.match(held, start).end()  # type: ignore[union-attr]
    return stop if held.startswith(b";", stop) else -1


def _check_ending(rest: bytes) -> None:
    """Trees must not vanish behind a quote or comment that is never closed."""
    unclosed = rest[_STATEMENT.match(rest).end() :]  # type: ignore[union-attr]
    if b";" in unclosed:
        raise TreeError(
            "The text is not valid Newick or NEXUS: the quote or comment that starts "
            f"{unclosed[:40].decode(errors='replace')!r} is never closed. Close it."
        )


def _extended(rest: bytes, pieces: Iterator[bytes]) -> tuple[bytes, bool]:
    """At least twice as long, so that a long statement is searched only a few times."""
    if len(rest) > MOST_BYTES:
        raise TreeError(
            f"A single tree or statement in the file is longer than {MOST_BYTES / 1e6:.0f} MB. "
            "Save the trees alone, without annotations or sequences."
        )
    parts, size = [rest], len(rest)
    for piece in pieces:
        parts.append(piece)
        size += len(piece)
        if size > min(2 * len(rest), MOST_BYTES):
            return b"".join(parts), False
    return b"".join(parts), True


def decoded(statement: bytes) -> str:
    try:
        return statement.decode()
    except UnicodeDecodeError:
        raise TreeError(NOT_TEXT) from None


def bare(text: str) -> str:
    """Without comments and quoted words, so that its punctuation can be counted."""
    return _ASIDE.sub("", text)


def words(text: str, punctuation: str) -> list[str]:
    """The words, with their quotes, and each mark of `punctuation`. Comments are left out."""
    plain = rf"""[^\s{punctuation}\[\]'"][^\s{punctuation}\[\]]*+"""
    pattern = rf"{COMMENT}|([{punctuation}]|{plain}|{QUOTED}|\S)"
    found = list(filter(None, re.findall(pattern, text, re.ASCII)))
    if strays := {"[", "]", "'", '"'}.intersection(found):
        place = min(map(found.index, strays))
        before = "".join(found[max(place - 6, 0) : place])[-60:]
        raise TreeError(
            f"The text is not valid Newick or NEXUS: the {found[place]} after {before!r} has no "
            "partner. Check that the file is complete."
        )
    return found


def unquoted(word: str) -> str:
    if word.startswith("'"):
        return word[1:-1].replace("''", "'")
    return word[1:-1] if word.startswith('"') else word
