"""From branch lengths to node ages, and the limits on splits without an age of their own."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from shiftbayes.errors import TreeError, listing
from shiftbayes.trees.choices import Choices
from shiftbayes.trees.dated_tree import DatedTree
from shiftbayes.trees.depths import Branches, check_depths

SIMULTANEOUS_SHARE = 0.02  # of the splits
A_FEW_BRANCHES = 5
LARGEST_MOVE = 0.05  # of the height


def date_tree(branches: Branches, choices: Choices) -> DatedTree:
    """Date a tree that has no one-child nodes.

    A node's age is its mean distance to its tips, so that one tip's rounding error does not move
    the whole tree. A child that would be older than its parent takes the parent's age.
    """
    parents, lengths = branches.shape.parents.tolist(), branches.lengths
    measured = _mean_path_ages(parents, lengths)
    tree = replace(branches.shape, ages=np.array(_in_order(parents, lengths, measured)))
    if tree.tips > 1 and tree.crown_age == 0:
        raise TreeError("The tree has no height. Use a dated tree, with branch lengths in time.")
    notes = check_depths(branches, choices.level_tips)
    notes += _check_simultaneous(tree, abs(tree.ages - measured), choices.allow_polytomies)
    return replace(tree, adjustments=tuple(notes))


def _mean_path_ages(parents: Sequence[int], lengths: Sequence[float]) -> list[float]:
    ages = [0.0] * len(parents)
    tips = [0] * len(parents)
    paths: dict[int, list[float]] = {}
    for node in reversed(range(len(parents))):
        if node in paths:
            # fsum rounds once, so the order of the children cannot matter.
            ages[node] = math.fsum(paths.pop(node)) / tips[node]
        else:
            tips[node] = 1
        if node:
            paths.setdefault(parents[node], []).append(tips[node] * (ages[node] + lengths[node]))
            tips[parents[node]] += tips[node]
    return ages


def _in_order(parents: Sequence[int], lengths: Sequence[float], ages: list[float]) -> list[float]:
    """`ages` with no node older than its parent, or younger than the present."""
    ordered = [max(ages[0], 0.0)]
    inner = set(parents)
    for node in range(1, len(parents)):
        limit = ordered[parents[node]]
        # A branch of no length must not gain one from the rounding below it.
        empty = lengths[node] <= 0 and node in inner
        ordered.append(limit if empty else min(max(ages[node], 0.0), limit))
    return ordered


def _check_simultaneous(tree: DatedTree, moves: NDArray[np.float64], allowed: bool) -> list[str]:
    unresolved = int(np.maximum(tree.child_counts - 2, 0).sum())
    inner = np.flatnonzero(tree.child_counts)[1:]
    ages = tree.ages[inner]
    ageless = inner[(ages == tree.ages[tree.parents[inner]]) | (ages == 0)]
    empty, largest_move = len(ageless), moves.max()
    if not unresolved + empty:
        return []
    if largest_move > LARGEST_MOVE * tree.crown_age:
        raise TreeError(
            f"Negative branches put a split {largest_move:.4g} before its parent or after the "
            f"present, over {LARGEST_MOVE:.0%} of the height: {_clade(tree, moves.argmax())}. "
            "Summarise the dates again so that they are in order, for instance with "
            "common-ancestor heights, or leave that clade out with --drop or --clade."
        )
    causes = {"in polytomies": unresolved, "on zero or negative branches": empty}
    found = " and ".join(f"{count} {cause}" for cause, count in causes.items() if count)
    limit = SIMULTANEOUS_SHARE * (tree.tips - 1)
    if not allowed and (unresolved > limit or unresolved + empty > max(limit, A_FEW_BRANCHES)):
        example = tree.child_counts.argmax() if unresolved else ageless[0]
        raise TreeError(
            f"Too many of the tree's {tree.tips - 1} splits have no age of their own: {found} "
            f"(the limit is {SIMULTANEOUS_SHARE:.0%}). One is {_clade(tree, example)}. "
            "That biases the rates. Resolve and date them and prune duplicate samples, or take "
            "them as simultaneous with --allow-polytomies (allow_polytomies=True)."
        )
    moved = f" None moved by more than {largest_move:.2g}." if empty else ""
    return [f"Splits taken as simultaneous with their parent or the present: {found}.{moved}"]


def _clade(tree: DatedTree, node: np.intp) -> str:
    return f"the common ancestor of {listing(tree.clade_description(int(node))['tips'])}"
