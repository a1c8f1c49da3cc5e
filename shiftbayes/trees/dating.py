"""From branch lengths to node ages: what counts as rounding, and what is refused."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from shiftbayes.errors import TreeError, listing
from shiftbayes.trees.dated_tree import DatedTree

ROUNDING = 1e-3  # of the tree's height
SIMULTANEOUS_SHARE = 0.02  # of the splits
A_FEW_BRANCHES = 5
LARGEST_MOVE = 0.05  # of the height


def date_tree(
    parents: Sequence[int],
    lengths: Sequence[float],
    labels: Sequence[str],
    *,
    allow_polytomies: bool,
) -> DatedTree:
    """Date a tree given in preorder, with no one-child nodes and a label for each tip.

    A node's age is its mean distance to its tips, so that one tip's rounding error does not move
    the whole tree. A child that would be older than its parent takes the parent's age.
    """
    _check_labels(labels)
    measured = _mean_path_ages(parents, lengths)
    ages = _in_order(parents, lengths, measured)
    tree = DatedTree(np.array(parents), np.array(ages), tuple(labels))
    if tree.tips > 1 and tree.crown_age == 0:
        raise TreeError("The tree has no height. Use a dated tree, with branch lengths in time.")
    adjustments = _check_depths(tree, _depths(parents, lengths)[tree.tip_nodes])
    adjustments += _check_simultaneous(tree, abs(tree.ages - measured).max(), allow_polytomies)
    return DatedTree(tree.parents, tree.ages, tree.labels, tuple(adjustments))


def _check_labels(labels: Sequence[str]) -> None:
    if not all(labels):
        raise TreeError("Some tips have no label. Give every tip a name.")
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise TreeError(f"Duplicate tip labels: {listing(repeated)}. Give each tip its own name.")


def _depths(parents: Sequence[int], lengths: Sequence[float]) -> NDArray[np.float64]:
    depths = [0.0] * len(parents)
    for node in range(1, len(parents)):
        depths[node] = depths[parents[node]] + lengths[node]
    return np.array(depths)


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


def _check_depths(tree: DatedTree, depths: NDArray[np.float64]) -> list[str]:
    height, spread = depths.max(), np.ptp(depths)
    if spread > ROUNDING * height:
        short = np.flatnonzero(height - depths > ROUNDING * height)
        shortest = [tree.labels[tip] for tip in short[np.argsort(depths[short], kind="stable")]]
        raise TreeError(
            f"The tree is not ultrametric: {len(short)} of {tree.tips} tips end up to "
            f"{spread:.4g} short of the present, which is {spread / height:.2%} of the height "
            f"(rounding explains {ROUNDING:.1%} at most). The shortest: {listing(shortest, 3)}. "
            "If the tree is undated, date it first. If these tips are fossils, prune them."
        )
    if spread > 1e-12 * height:
        return [
            f"Tip depths differed by up to {spread:.2g} ({spread / height:.1g} of the height); "
            "this was taken as rounding and levelled."
        ]
    return []


def _check_simultaneous(tree: DatedTree, largest_move: float, allowed: bool) -> list[str]:
    unresolved = int(np.maximum(tree.child_counts - 2, 0).sum())
    inner = np.flatnonzero(tree.child_counts)[1:]
    ages = tree.ages[inner]
    empty = int(np.sum((ages == tree.ages[tree.parents[inner]]) | (ages == 0)))
    if not unresolved + empty:
        return []
    if largest_move > LARGEST_MOVE * tree.crown_age:
        raise TreeError(
            f"Negative branches put a split {largest_move:.4g} before its parent or after the "
            f"present, over {LARGEST_MOVE:.0%} of the height. Summarise the dates again so that "
            "they are in order, for instance with common-ancestor heights."
        )
    causes = {"in polytomies": unresolved, "on zero or negative branches": empty}
    found = " and ".join(f"{count} {cause}" for cause, count in causes.items() if count)
    limit = SIMULTANEOUS_SHARE * (tree.tips - 1)
    if not allowed and (unresolved > limit or unresolved + empty > max(limit, A_FEW_BRANCHES)):
        raise TreeError(
            f"Too many of the tree's {tree.tips - 1} splits have no age of their own: {found} "
            f"(the limit is {SIMULTANEOUS_SHARE:.0%}). That biases the rates. Resolve and date "
            "them and prune duplicate samples, or take them as simultaneous with "
            "--allow-polytomies (allow_polytomies=True)."
        )
    moved = f" None moved by more than {largest_move:.2g}." if empty else ""
    return [f"Splits taken as simultaneous with their parent or the present: {found}.{moved}"]
