"""A tree without some of its tips."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from shiftbayes.errors import TreeError, listing
from shiftbayes.trees.choices import tip_names
from shiftbayes.trees.clades import find_tips
from shiftbayes.trees.dated_tree import DatedTree
from shiftbayes.trees.depths import Branches


def drop_tips(tree: DatedTree, names: Iterable[str]) -> DatedTree:
    """The tree of the other tips. Its splits keep their ages, and `adjustments` says what went.

    Raises:
        InputError: A name is not a tip, or fewer than two distinct tips would remain.
    """
    staying = np.ones(tree.tips, dtype=bool)
    staying[find_tips(tree, tip_names(names, "drop_tips") or ())] = False
    if staying.all():
        return tree
    return with_losses(pruned(tree, staying)[0], tree, staying, tree.crown_age)


def pruned(tree: DatedTree, staying: NDArray[np.bool_]) -> tuple[DatedTree, NDArray[np.bool_]]:
    """The tree of the `staying` tips without one-child nodes, and which nodes it kept."""
    if staying.sum() < min(2, tree.tips):
        raise _too_few(staying)
    kept = np.bincount(tree.parents[1:][tree.holds(staying)[1:]], minlength=len(tree.parents)) > 1
    kept[tree.tip_nodes[staying]] = True
    parents: list[int] = []
    nearest_kept = [-1] * (len(kept) + 1)  # in the new numbering; the last is above the root
    for node, (parent, keep) in enumerate(zip(tree.parents.tolist(), kept.tolist(), strict=True)):
        nearest_kept[node] = len(parents) if keep else nearest_kept[parent]
        if keep:
            parents.append(nearest_kept[parent])
    labels = tuple(compress(tree.labels, staying.tolist()))
    return replace(tree, parents=np.array(parents), ages=tree.ages[kept], labels=labels), kept


def pruned_branches(tree: Branches, staying: NDArray[np.bool_]) -> tuple[Branches, int]:
    """As `pruned`, with the branches joined. Also the node that became the root."""
    if staying.all() and 1 not in tree.shape.child_counts:
        return tree, 0
    shape, kept = pruned(tree.shape, staying)
    lengths, keeps = list(tree.lengths), kept.tolist()
    for node, parent in enumerate(tree.shape.parents[1:].tolist(), 1):
        if not keeps[parent]:
            lengths[node] += lengths[parent]
    return Branches(shape, list(compress(lengths, keeps)), tree.unrooted), int(kept.argmax())


def with_losses(
    tree: DatedTree, whole: DatedTree, staying: NDArray[np.bool_], former_age: float
) -> DatedTree:
    """`tree`, with a record of the tips of `whole` that it lacks."""
    if tree.crown_age == 0:
        raise _too_few(staying)
    gone = list(compress(whole.labels, (~staying).tolist()))
    note = f"Dropped {len(gone)} of {whole.tips} tips ({listing(gone, 3)})"
    if tree.crown_age != former_age:
        note += f"; the crown age is now {tree.crown_age:.6g}, not {former_age:.6g}"
    absent = dict.fromkeys(label for label in gone if label not in tree.label_positions)
    return replace(
        tree, adjustments=(*tree.adjustments, note + "."), dropped=(*tree.dropped, *absent)
    )


def _too_few(staying: NDArray[np.bool_]) -> TreeError:
    return TreeError(
        f"Dropping {np.sum(~staying)} of the {len(staying)} tips leaves no split before the "
        "present. Keep at least two distinct tips, and check that the names belong to this tree."
    )
