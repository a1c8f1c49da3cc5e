"""Which format a file is in, and the trees that it holds."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain

from shiftbayes.errors import TreeError
from shiftbayes.trees.nexml import nexml_entries
from shiftbayes.trees.nexus import nexus_entries
from shiftbayes.trees.statements import BLANK, NOT_TEXT, statements
from shiftbayes.trees.tree_statement import tree_entry
from shiftbayes.trees.written_tree import Entry

_NO_TREE = "The file holds no tree. Give a Newick, NEXUS or NeXML tree file."
_NEXUS = re.compile(rf"{BLANK}(?:#nexus|begin\s)".encode(), re.IGNORECASE)
_TRACE_HEADER = re.compile(rb"\s*+[A-Za-z][^\t\r\n(]*+\t[^\r\n(]*+(?=[\r\n]++\d++\t)")
_TRACE_ROW = re.compile(rb"[ \t]*+[\r\n]\s*+(\d++)(?:\t[^\t\r\n(\[]*+)*+")
_PAML_HEADER = re.compile(rb"\s*+\d++(?:[ \t]++\d++)?[ \t]*+(?=[\r\n])")  # tips and trees
_BLANK = re.compile(BLANK.encode())


def entries(pieces: Iterator[bytes]) -> Iterator[Entry]:
    """At least one entry."""
    start = next(pieces, b"").removeprefix(codecs.BOM_UTF8)
    if b"\0" in start[:100]:
        raise TreeError(NOT_TEXT)
    if start.lstrip().startswith(b"<"):
        reader, start = nexml_entries, start.lstrip()
    elif _NEXUS.match(start):
        reader = nexus_entries
    elif header := _TRACE_HEADER.match(start):
        reader, start = _trace_entries, start[header.end() :]
    elif b"(" in start or start.lstrip().startswith(b"["):
        header = _PAML_HEADER.match(start)
        reader, start = _newick_entries, start[header.end() if header else 0 :]
    else:
        raise TreeError(_NO_TREE)
    found = reader(chain([start], pieces))
    if (first := next(found, None)) is None:
        raise TreeError(_NO_TREE)
    yield first
    yield from found


def _newick_entries(pieces: Iterator[bytes]) -> Iterator[Entry]:
    for statement, ended in statements(pieces):
        start = _BLANK.match(statement).end()  # type: ignore[union-attr]
        if start < len(statement):
            # Text that is no tree is an error at once, or it would count as one.
            entry = tree_entry("", statement, ended)
            if not statement.startswith((b"(", b"["), start):
                entry.read()
            yield entry


def _trace_entries(pieces: Iterator[bytes]) -> Iterator[Entry]:
    """RevBayes' table of an iteration, some numbers and a tree in each row."""
    for statement, ended in statements(pieces):
        if row := _TRACE_ROW.match(statement):
            yield tree_entry(f"Iteration {row[1].decode()}", statement[row.end() :], ended)
        elif statement.strip():
            raise TreeError(
                "Each row of a table of trees must start with its iteration and end with its one "
                f"tree, but {statement.strip()[:30].decode(errors='replace')!r} follows a tree. "
                "Keep one column of trees, as the last."
            )
