"""Dated trees from files, text and Python objects."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Unpack

import dendropy

from shiftbayes.errors import TreeError
from shiftbayes.trees.choices import TreeOptions, checked
from shiftbayes.trees.dated_tree import DatedTree
from shiftbayes.trees.formats import entries
from shiftbayes.trees.objects import from_branching_times, from_dendropy
from shiftbayes.trees.preparing import narrow, prepare
from shiftbayes.trees.tree_sample import TreeSample
from shiftbayes.trees.unpacking import TreeFile
from shiftbayes.trees.written_tree import WrittenTree


def read_tree(source: Any, **options: Unpack[TreeOptions]) -> DatedTree:
    """Read the one dated tree in a Newick, NEXUS or NeXML file.

    Labels are kept exactly as written. Tip depths may differ by rounding, up to 1e-3 of the
    height; `DatedTree.adjustments` says what was changed.

    Args:
        source: The path of a UTF-8 file, plain or gzip; or anything that `as_tree` takes.
        **options: `allow_polytomies`, `drop`, `keep`, `clade`, `drop_fossils`, `level_tips` and
            `duplicates`, as `TreeOptions` describes them.

    Raises:
        TreeError: The file is unreadable, or holds no dated tree or more than one tree.
    """
    if not isinstance(source, str | os.PathLike):
        return as_tree(source, **options)
    choices, file = checked(options), TreeFile(source)
    tree = prepare(_only_tree(file.pieces()), choices)
    return replace(tree, file_sha256=file.sha256)


def read_trees(
    path: str | os.PathLike[str],
    *,
    burn_in: float = 0,
    thin: int = 1,
    **options: Unpack[TreeOptions],
) -> list[DatedTree]:
    """The trees of a `TreeSample`, all in memory."""
    return list(TreeSample(path, burn_in=burn_in, thin=thin, **options))


def parse_tree(text: str, **options: Unpack[TreeOptions]) -> DatedTree:
    """As `read_tree`, from the text of a file."""
    choices = checked(options)
    text = re.sub(r"\A\W*?<\?xml[^>]*>", "", text)  # the encoding that it names no longer holds
    return prepare(_only_tree(iter([text.encode(errors="surrogatepass")])), choices)


def as_tree(tree: Any, **options: Unpack[TreeOptions]) -> DatedTree:
    """A `DatedTree` from one, from a `dendropy.Tree`, or from branching times in any order.

    Branching times are the ages of all splits, the crown included. They have no topology, so
    nothing can be asked of them that names tips. The options are those of `read_tree`.
    """
    choices = checked(options)
    if isinstance(tree, dendropy.Tree):
        return prepare(from_dendropy(tree), choices)
    return narrow(tree if isinstance(tree, DatedTree) else from_branching_times(tree), choices)


def _only_tree(pieces: Iterator[bytes]) -> WrittenTree:
    found = entries(pieces)
    first = next(found)
    if next(found, None):
        raise TreeError(
            "The file holds more than one tree. Choose one with --tree N, or analyse them as a "
            "sample with --burn-in and --thin (TreeSample or read_trees in Python)."
        )
    return first.read()
