"""A tree without some of its tips."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from shiftbayes.errors import TreeError, listing
from shiftbayes.trees.clades import find_tips
from shiftbayes.trees.dated_tree import DatedTree


def drop_tips(tree: DatedTree, names: Iterable[str]) -> DatedTree:
    """The tree of the other tips. Its splits keep their ages, and `adjustments` says what went.

    Raises:
        InputError: A name is not a tip, or fewer than two distinct tips would remain.
    """
    dropped = sorted(set(find_tips(tree, [names] if isinstance(names, str) else list(names))))
    if not dropped:
        return tree
    staying = np.delete(tree.tip_nodes, dropped)
    nodes = np.arange(len(tree.parents))
    alive = np.searchsorted(staying, tree.clade_stops) > np.searchsorted(staying, nodes)
    kept = np.bincount(tree.parents[1:][alive[1:]], minlength=len(nodes)) > 1
    kept[staying] = True
    ages = tree.ages[kept]
    if len(staying) < 2 or ages[0] == 0:
        raise TreeError(
            f"Dropping {len(dropped)} of the {tree.tips} tips leaves no split before the present. "
            "Keep at least two distinct tips, and check that the names belong to this tree."
        )

    parents: list[int] = []
    nearest_kept = [-1] * (len(nodes) + 1)  # in the new numbering; the last is above the root
    for node, (parent, keep) in enumerate(zip(tree.parents.tolist(), kept.tolist(), strict=True)):
        nearest_kept[node] = len(parents) if keep else nearest_kept[parent]
        if keep:
            parents.append(nearest_kept[parent])

    gone = listing((tree.labels[position] for position in dropped), 3)
    note = f"Dropped {len(dropped)} of {tree.tips} tips ({gone})"
    if ages[0] != tree.crown_age:
        note += f"; the crown age is now {ages[0]:.6g}, not {tree.crown_age:.6g}"
    return replace(
        tree,
        parents=np.array(parents),
        ages=ages,
        labels=tuple(tree.labels[n] for n in np.flatnonzero(kept[tree.tip_nodes])),
        adjustments=(*tree.adjustments, note + "."),
    )
