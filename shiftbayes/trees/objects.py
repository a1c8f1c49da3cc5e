"""Trees that are Python objects already: DendroPy's, and plain branching times."""

from typing import Any

import numpy as np

from shiftbayes.errors import TreeError
from shiftbayes.trees.dated_tree import DatedTree
from shiftbayes.trees.written_tree import WrittenTree, check_size, in_preorder


def from_dendropy(tree: Any) -> WrittenTree:
    if tree.annotations.get_value("clockrate") is not None:
        # Unlike a file, the object may well have been rescaled since MrBayes wrote it.
        raise TreeError(
            "The DendroPy tree has a MrBayes clock rate, so its branches may be in substitutions. "
            "Read the file with read_trees, which turns them into time. Or divide them by the "
            "rate yourself, and call tree.annotations.drop(name='clockrate')."
        )

    def describe(node: Any) -> tuple[list[Any], float | None, str]:
        label = node.label if node.taxon is None else node.taxon.label
        return node.child_nodes(), node.edge.length, "" if label is None else str(label)

    return in_preorder(tree.seed_node, describe, unrooted=tree.is_rooted is False)


def from_branching_times(times: Any) -> DatedTree:
    """A ladder stands in for the unknown topology."""
    try:
        given = np.asarray(times)
    except (ValueError, TypeError):
        given = np.asarray(None)
    if given.ndim != 1 or given.dtype.kind not in "iuf":
        raise TreeError(
            "The tree must be a DatedTree, a DendroPy Tree or a flat sequence of branching times, "
            f"not this {type(times).__name__}. Read a file with read_tree, and text with "
            "parse_tree; give the trees of a sample one at a time."
        )
    splits = len(given)
    check_size(splits + 1, splits)
    wrong = given[~(np.isfinite(given) & (given > 0))]
    if len(wrong) or not splits:
        found = f"{wrong[0]:g} is among them" if splits else "there are none"
        raise TreeError(
            f"Branching times are ages before the present, above zero, but {found}. Give the age "
            "of every split, the crown included, and leave out the present and any stem age."
        )
    parents = np.concatenate([np.arange(-1, splits), np.arange(splits)[::-1]])
    ages = np.concatenate([np.sort(given.astype(float))[::-1], np.zeros(splits + 1)])
    labels = tuple(f"t{number}" for number in range(1, splits + 2))
    return DatedTree(parents, ages, labels, has_topology=False)
