"""The named columns of a table of tips, however a person, a spreadsheet or R saved it."""

import os
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from shiftbayes.errors import InputError, listing
from shiftbayes.files import read_text
from shiftbayes.model.rows import MISSING, SEPARATORS, cut, is_number, numbered_lines
from shiftbayes.trees.clades import spaced

UNKNOWN = MISSING | {"?", "??", ".", "--", "\N{EN DASH}", "\N{EM DASH}", "<na>", "n.a.", "unknown"}
TOP = 20  # rows in which to look for the header
_BRACKETED = r"[{(][\w ,;|]*[})]"

Heading = Callable[[str], bool]


def heading(words: str, beside: str = "") -> Heading:
    """A test for a header with one of `words`, and nothing else but those `beside`."""
    others = f"(?:{words}|{beside})*" if beside else ""
    pattern = re.compile(f"{others}(?:{words}){others}")
    return lambda name: len(name) < 50 and bool(pattern.fullmatch(_plain(name)))


def is_amount(cell: str) -> bool:
    """Whether `cell` is a number or a percentage."""
    return is_number(cell.rstrip("% "))


def name_key(name: str) -> str:
    """What all the ways to type the name of one clade or state have in common."""
    return " ".join(spaced(name).casefold().split()).rstrip(".")


def _plain(name: str) -> str:
    return re.sub(r"[^\w%#]|_", "", name.casefold())


_NAME = "names?|labels?|id|tree|phylo|scientific|latin|full|genus"
# From the surest to the least sure.
_TIP_HEADINGS = (
    heading("tips?|otus?", f"{_NAME}|species|taxon"),
    heading("species|spp?|binomial", _NAME),
    heading("taxon|taxa|organism", _NAME),
    heading("names?|labels?", _NAME),
    heading("genus|genera", _NAME),
)
_is_row_number = heading(r"x|id|index|rows?|row(names?|number)|no|nr|#|unnamed0")
is_note = heading("notes?|comments?|remarks?|sources?|references?|citations?|authors?|dates?")


class Row(NamedTuple):
    line: int
    cells: list[str]
    separated: bool  # "A," is a tip without a value, where "A" may be a title


class Column(NamedTuple):
    name: str  # empty if there is no header
    cells: list[str]

    @property
    def numeric(self) -> bool:
        known = [cell for cell in set(self.cells) if cell.casefold() not in UNKNOWN]
        return bool(known) and all(map(is_amount, known))


def read_rows(path: str | os.PathLike[str]) -> tuple[list[Row], str]:
    """The rows that hold anything, and their separator."""
    lines = numbered_lines(read_text(path))
    separator = _separator([line for _, line in lines[-200:]])
    rows, edge = [], r"\s" if separator == " " else re.escape(separator)
    for n, line in lines:
        if '"' in line and cut(line + separator + "end", separator)[-1] != "end":
            raise InputError(
                f"Line {n} of {path} opens a quote and does not close it. Close it, and keep "
                "each row on one line."
            )
        if "{" in line or "(" in line:  # {0,1} and (0 1) are one cell, even without quotes
            line = re.sub(rf"(?<={edge}) *({_BRACKETED})(?= *({edge}|$))", _quoted, line)
        cells = cut(line, separator)
        if "'" in line:  # as in Newick
            cells = [re.sub(r"^'(.*)'$", lambda m: m[1].replace("''", "'"), c) for c in cells]
        if cells:
            rows.append(Row(n, cells, separator != " " and separator in line))
    if not rows:
        raise InputError(f"{path} is empty. Give it a row for each tip.")
    return rows, separator


def _quoted(found: re.Match[str]) -> str:
    within_quotes = found.string.count('"', 0, found.start()) % 2
    return found[0] if within_quotes else f'"{found[1]}"'


def _separator(lines: list[str]) -> str:
    decimal = r"(?<=[\t;|]) *\d+,\d+|(?<= )([01],\d+|\d+,\d+%)(?!\S)"
    bare = [re.sub(rf'"[^"]*"|{_BRACKETED}|{decimal}', "x", line) for line in lines]
    counts = {mark: sum(mark in line for line in bare) for mark in SEPARATORS.strip(" ")}
    best = max(counts, key=counts.__getitem__)
    with_spaces = sum(best not in line and len(line.split()) > 1 for line in bare)
    if counts[best] < max(with_spaces, 1):
        return " "
    if best == "\t":  # BAMM takes any white space, so its files mix spaces and runs of tabs
        full = [line for line in bare if len(line.split()) > 1]
        words = {len(line.split()) for line in full}
        tabs = ({strip(line).count("\t") for line in full} for strip in (str, str.rstrip))
        if len(words) == 1 and all(len(found) > 1 for found in tabs):
            return " "
    return best


def to_columns(
    rows: list[Row], separator: str, is_heading: Heading, path: object
) -> tuple[list[int], list[Column]]:
    """The line of each row of data, and the columns, without empty ones and row numbers.

    `is_heading` knows the headers of this kind of table, other than that of the tips.
    """
    header, rows = _header(rows, is_heading, path)
    if not rows:
        raise InputError(f"{path} has no row with a tip and its value. Give it one for each tip.")
    width = Counter(len(row.cells) for row in rows if len(row.cells) > 1).most_common(1)
    if header and width and width[0][0] == len(header) + 1 and _has_row_names(header, rows):
        header = ["", *header]
    size = len(header) or max(len(row.cells) for row in rows)
    for line, cells, _ in rows:
        # Between spaces, there is no telling which cell is the empty one.
        if len(cells) > size or (separator == " " and 1 < len(cells) < size):
            raise InputError(
                f"Line {line} of {path} has {len(cells)} cells, {listing(cells)}, but "
                f"{f'the header, {listing(header)}, has' if header else 'other rows have'} {size}. "
                "Give each column one name and each row one cell for it (NA if it is empty), "
                "and put quotes around cells that hold a space or a comma."
            )
    columns = [
        Column(name, [row.cells[n] if n < len(row.cells) else "" for row in rows])
        for n, name in enumerate(header or [""] * size)
    ]
    columns = [column for column in columns if column.name or any(column.cells)]
    return [row.line for row in rows], columns[_has_row_numbers(columns, bool(header)) :]


def _header(rows: list[Row], is_heading: Heading, path: object) -> tuple[list[str], list[Row]]:
    """The header, if any, and the rows of data."""
    width = max(len(row.cells) for row in rows[-max(len(rows) // 2, 1) :])

    def merit(place: int) -> tuple[bool, bool, int]:
        cells = rows[place].cells
        known = sum(is_heading(cell) or is_tip_heading(cell) for cell in cells)
        fits = len(cells) >= max(width, 2) or (len(cells) == width - 1 and place == 0)
        return bool(known) and not any(map(is_amount, cells)), fits, known

    place = max(range(min(len(rows), TOP)), key=merit)
    if not merit(place)[0] or len(rows[place].cells) < width - 1:
        spaces = max(row.cells[0].count(" ") for row in rows[len(rows) // 2 :])
        titles = (
            len(cells) == 1 and (not separated or cells[0].count(" ") > 2 * spaces)
            for _, cells, separated in rows
        )
        place = next((n for n, title in enumerate(titles) if not title), len(rows))
        if not _heads_numbers(rows[place:]):
            return [], rows[place:]
    header = rows[place].cells
    body = [row for row in rows[place + 1 :] if row.cells != header]
    for line, cells, _ in rows[:place]:
        values = {(n, cell) for n, cell in enumerate(cells) if n and cell and len(cells) <= width}
        if values and (
            any(is_number(cell) for _, cell in values)
            or any(values.intersection(enumerate(row.cells)) for row in body)
        ):
            raise InputError(
                f"Line {line} of {path}, {listing(cells)}, looks like data but is above the "
                f"header on line {rows[place].line}. Move it down, or start it with # as a comment."
            )
    return header, body


def _heads_numbers(rows: list[Row]) -> bool:
    """Whether the first row has words in a column that has none below."""
    if len(rows) < 3 or any(map(is_number, rows[0].cells)):
        return False

    def is_word(cell: str) -> bool:
        return cell.casefold() not in UNKNOWN and bool(re.search(r"[^\W\d_]{2}", cell))

    if not rows[0].cells[0]:  # over R's row names
        return all(row.cells[0] for row in rows[1:])
    for n, name in enumerate(rows[0].cells[1:], 1):
        below = {cell for row in rows[1:] for cell in row.cells[n : n + 1]}
        if is_word(name) and any(map(is_number, below)) and not any(map(is_word, below)):
            return rows[0].cells[0].isalpha()  # unlike Genus_species
    return False


def _has_row_names(header: list[str], rows: list[Row]) -> bool:
    """R's write.table leaves its first column, of row numbers or of tips, out of the header."""
    if not any(map(is_tip_heading, header)):
        return True
    return all(row.cells[0].isdigit() or row.cells[0] in row.cells[1:] for row in rows)


def _has_row_numbers(columns: list[Column], headed: bool) -> bool:
    name, cells = columns[0]
    if len(columns) < 2 or not all(cell.isdigit() for cell in cells):
        return False
    if headed:
        return not name or _is_row_number(name)
    following = columns[1]
    return len(columns) > 2 and not following.numeric and len(set(following.cells)) == len(cells)


def is_tip_heading(name: str) -> bool:
    return any(test(name) for test in _TIP_HEADINGS)


def tip_column(columns: list[Column]) -> Column:
    """The column that is headed most like one of tips, or else the first."""
    headed = [column for test in _TIP_HEADINGS for column in columns if test(column.name)]
    # Numbers under "species" count them, whereas those under "tip" may be labels.
    numbered = (column for column in headed if _TIP_HEADINGS[0](column.name))
    return next((column for column in headed if not column.numeric), next(numbered, columns[0]))
