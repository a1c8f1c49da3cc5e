"""From a tree as given to the tree that is analysed: select its tips, then date it."""

from dataclasses import replace

import numpy as np

from shiftbayes.errors import TreeError, listing
from shiftbayes.trees.choices import Choices
from shiftbayes.trees.dated_tree import DatedTree
from shiftbayes.trees.dating import date_tree
from shiftbayes.trees.depths import Branches
from shiftbayes.trees.pruning import pruned, pruned_branches, with_losses
from shiftbayes.trees.selection import check_labels, numbered, select
from shiftbayes.trees.written_tree import WrittenTree

LONGEST_BRANCH = 1e100  # sums of these cannot overflow


def prepare(written: WrittenTree, choices: Choices) -> DatedTree:
    labels, renamed = written.labels, list[str]()
    if choices.duplicates == "number":
        labels, renamed = numbered(labels)
    shape = DatedTree(np.array(written.parents), np.zeros(len(written.parents)), tuple(labels))
    whole = Branches(shape, _lengths(written, shape), written.unrooted)
    selection = select(whole, choices)
    branches, root = pruned_branches(whole, selection.staying)
    check_labels(branches.shape.labels)
    tree = date_tree(branches, choices)

    notes = [*written.notes, *renamed, *tree.adjustments]
    if written.unrooted:
        notes.append("The tree is marked as unrooted, but its tips are level from the root given.")
    first_split = int(np.argmax(shape.child_counts != 1))
    if merged := np.sum(shape.child_counts[first_split:] == 1):
        notes.append(f"Nodes with a single child were merged into their branch: {merged}.")
    if selection.stem is None and sum(whole.lengths[: first_split + 1]) > 0:
        notes.append(
            f"The root edge is not part of the tree. To start from it, give a stem age of "
            f"{tree.crown_age + branches.lengths[0]:.10g}."
        )
    tree = replace(tree, adjustments=(*notes, *selection.notes))
    if selection.staying.all():
        return tree

    def age(node: int) -> float:
        return tree.crown_age + float(whole.depths[root] - whole.depths[node])

    tree = with_losses(tree, shape, selection.staying, age(first_split))
    notes = [] if selection.stem is None else [_stem_note(age(selection.stem))]
    if (early := whole.shortfalls[selection.staying].min()) > choices.level_tips * whole.height:
        notes.append(
            f"The remaining tips end {early:.4g} before the deepest one that was dropped. They "
            "are taken as living, and ages count from them."
        )
    return replace(tree, adjustments=(*tree.adjustments, *notes))


def narrow(tree: DatedTree, choices: Choices) -> DatedTree:
    """As `prepare`, for a tree that is dated already. Its splits keep their ages."""
    if not choices.drop and choices.keep is None and choices.clade is None:
        return tree
    lengths = [0.0, *(tree.ages[tree.parents] - tree.ages)[1:].tolist()]
    selection = select(Branches(tree, lengths), choices)
    if selection.staying.all():
        return tree
    rest = with_losses(pruned(tree, selection.staying)[0], tree, selection.staying, tree.crown_age)
    notes = [] if selection.stem is None else [_stem_note(tree.ages[selection.stem])]
    return replace(rest, adjustments=(*rest.adjustments, *notes))


def _stem_note(age: float) -> str:
    return f"Only the selected clade is analysed. Its stem age was {age:.10g}."


def _lengths(written: WrittenTree, shape: DatedTree) -> list[float]:
    lengths = np.array([written.lengths[0] or 0.0, *written.lengths[1:]], dtype=float)
    usable = abs(lengths) < LONGEST_BRANCH
    if not usable[0]:  # ape writes a root edge of NaN
        lengths[0], usable[0] = 0.0, True
    if not usable.all():
        where = ""
        if usable[1:].any():
            tips = shape.clade_description(int(usable.argmin()))["tips"]
            where = f" ({np.sum(~usable)}, the first leading to {listing(tips)})"
        raise TreeError(
            f"The tree has branches without a length{where}, so it is not dated. "
            "Use a dated tree, with every branch length in units of time."
        )
    return lengths.tolist()
