"""Dated trees from Newick and NEXUS files."""

import hashlib
import math
import os
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from shiftbayes.errors import TreeError
from shiftbayes.trees.dated_tree import DatedTree
from shiftbayes.trees.dating import date_tree
from shiftbayes.trees.parsing import parse


def read_tree(path: str | os.PathLike[str], *, allow_polytomies: bool = False) -> DatedTree:
    """Read the one dated tree in a Newick or NEXUS file.

    Labels are kept exactly as written. Tip depths may differ by rounding, up to 1e-3 of the
    height; `DatedTree.adjustments` says what was changed.

    Args:
        path: A UTF-8 text file.
        allow_polytomies: Take any number of polytomies and zero-length branches as simultaneous
            splits. By default a tree with them in more than 2% of its splits is refused.

    Raises:
        TreeError: The file is unreadable, or holds no dated tree or more than one tree.
    """
    text, digest = _load(path)
    return replace(parse_tree(text, allow_polytomies=allow_polytomies), file_sha256=digest)


def read_trees(path: str | os.PathLike[str], *, allow_polytomies: bool = False) -> list[DatedTree]:
    """Read every tree in a file, such as a posterior sample. Otherwise as `read_tree`."""
    text, digest = _load(path)
    trees = []
    for number, parsed in enumerate(parse(text), start=1):
        try:
            trees.append(replace(_to_arrays(parsed, allow_polytomies), file_sha256=digest))
        except TreeError as error:
            raise TreeError(f"Tree {number}: {error}") from None
    return trees


def parse_tree(text: str, *, allow_polytomies: bool = False) -> DatedTree:
    """As `read_tree`, from Newick or NEXUS text."""
    first, *others = islice(parse(text), 2)
    if others:
        raise TreeError(
            "The file holds more than one tree. Save the one to analyse in a file of its own, "
            "or read them all in Python with read_trees."
        )
    return _to_arrays(first, allow_polytomies)


def _load(path: str | os.PathLike[str]) -> tuple[str, str]:
    try:
        content = Path(path).read_bytes()
        return content.decode("utf-8-sig"), hashlib.sha256(content).hexdigest()
    except OSError as error:
        raise TreeError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise TreeError(
            f"{path} is not UTF-8 text. Save the tree as plain UTF-8 Newick or NEXUS, "
            "and unpack it if it is compressed."
        ) from None


def _to_arrays(parsed: Any, allow_polytomies: bool) -> DatedTree:
    parents: list[int] = []
    lengths: list[float] = []
    labels: list[str] = []
    one_child_nodes = 0
    pending = [(parsed.seed_node, -1, 0.0)]
    while pending:
        node, parent, length = pending.pop()
        children = node.child_nodes()
        if parent >= 0 and (node.edge.length is None or not math.isfinite(node.edge.length)):
            raise TreeError(
                "The tree has branches without a length, so it is not dated. "
                "Use a dated tree, with every branch length in units of time."
            )
        length += node.edge.length or 0.0
        if len(children) == 1:
            one_child_nodes += parent >= 0
            pending.append((children[0], parent, length))
            continue
        pending.extend((child, len(parents), 0.0) for child in reversed(children))
        parents.append(parent)
        lengths.append(length)
        if not children:
            labels.append(node.label if node.taxon is None else node.taxon.label)
    tree = date_tree(parents, lengths, labels, allow_polytomies=allow_polytomies)
    notes = list(tree.adjustments)
    if one_child_nodes:
        notes.append(f"Nodes with a single child were merged into their branch: {one_child_nodes}.")
    if lengths[0] > 0:
        notes.append(
            f"The root edge is not part of the tree. To start from it, give a stem age of "
            f"{tree.crown_age + lengths[0]:.10g}."
        )
    return replace(tree, adjustments=tuple(notes))
