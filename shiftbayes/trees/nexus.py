"""The trees of a NEXUS file, a statement at a time. Other blocks are passed over."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from shiftbayes.errors import TreeError
from shiftbayes.trees.statements import BLANK, bare, decoded, statements, unquoted, up_to, words
from shiftbayes.trees.tree_statement import tree_entry
from shiftbayes.trees.written_tree import MOST_TIPS, Entry, check_size

# Files that were joined end to end repeat the first line.
_COMMAND = re.compile(rf"{BLANK}(?:#nexus{BLANK})?(\w*){BLANK}".encode(), re.IGNORECASE)
_NAME = re.compile(rf"({up_to('=(')})=?".encode())


def nexus_entries(pieces: Iterator[bytes]) -> Iterator[Entry]:
    in_trees = False
    taxon_lists: list[bytes] = []
    taxa = _Taxa()
    for statement, ended in statements(pieces):
        start = _COMMAND.match(statement)
        assert start
        command, rest = start[1].lower(), statement[start.end() :]
        if in_trees and command in (b"tree", b"utree"):  # MCMCtree writes UTREE
            head = _NAME.match(rest)
            assert head
            name = bare(head[1].decode(errors="replace")).strip("* \t\r\n")
            yield tree_entry(name, rest[head.end() :], ended, taxa.label)
        elif not ended:
            if command in (b"taxlabels", b"translate"):
                raise TreeError("The file ends inside a block, in its list of taxa. Use all of it.")
        elif command == b"begin":
            in_trees = rest[:5].lower() == b"trees"
            # With different lists of taxa in the file, a bare number could refer to either.
            taxa = _Taxa(taxon_lists[0] if len(taxon_lists) == 1 else b"")
        elif command in (b"end", b"endblock"):
            in_trees = False
        elif command == b"taxlabels" and rest not in taxon_lists[:2]:
            taxon_lists = [*taxon_lists[:1], rest]
        elif in_trees and command == b"translate":
            taxa = _Taxa(taxa.listed, rest)
        elif not in_trees and command in (b"tree", b"utree") and b"(" in rest and b"=" in rest:
            raise TreeError(
                "The file has a tree outside any TREES block. Put 'begin trees;' before its "
                "trees, and 'end;' only after the last."
            )


@dataclass
class _Taxa:
    """The TAXLABELS and TRANSLATE statements that apply to a tree, parsed when first needed."""

    listed: bytes = b""
    translated: bytes = b""

    def label(self, word: str) -> str:
        if word in self._labels:
            return self._labels[word]
        if self.translated and word.isdigit():
            raise TreeError(
                f"The tip {word} is not in the file's translate table. Add it, or use the file "
                "as the dating program wrote it."
            )
        return word

    @cached_property
    def _labels(self) -> dict[str, str]:
        """A word is first a key of the table, then a label, then a position in the list."""
        table = _translate_table(decoded(self.translated))
        listed = [unquoted(word) for word in words(decoded(self.listed), ",") if word != ","]
        positions = {str(number): label for number, label in enumerate(listed, 1)}
        return positions | {label: label for label in (*listed, *table.values())} | table


def _translate_table(text: str) -> dict[str, str]:
    if text.count(",") > MOST_TIPS:
        check_size(bare(text).count(","), 0)
    table: dict[str, str] = {}
    row: list[str] = []
    for word in [*words(text, ","), ","]:
        if word != ",":
            row.append(unquoted(word))
        elif row:
            if len(row) != 2 or row[0] in table:
                raise TreeError(
                    f"The translate table is not valid NEXUS at {' '.join(row)[:60]!r}. Give each "
                    "number once, with one label and a comma, and put labels with spaces in "
                    "single quotes."
                )
            table[row[0]] = row[1]
            row = []
    return table
