"""Tips at different depths: rounding, an offset, fossils, or a tree that was never dated."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shiftbayes.errors import TreeError, listing
from shiftbayes.trees.choices import MOST_LEVELLED, ROUNDING
from shiftbayes.trees.dated_tree import DatedTree


@dataclass(frozen=True)
class Branches:
    """A tree with branch lengths, whose tips need not be level.

    `shape` has the nodes and labels, and its ages mean nothing yet.
    """

    shape: DatedTree
    lengths: list[float]
    unrooted: bool = False

    @cached_property
    def depths(self) -> NDArray[np.float64]:
        """Each node's distance from the root."""
        depths = [0.0] * len(self.lengths)
        for node, parent in enumerate(self.shape.parents[1:].tolist(), 1):
            depths[node] = depths[parent] + self.lengths[node]
        return np.array(depths)

    @cached_property
    def height(self) -> float:
        return float(self.depths[self.shape.tip_nodes].max())

    @cached_property
    def shortfalls(self) -> NDArray[np.float64]:
        """How long before the deepest tip each tip ends."""
        return self.height - self.depths[self.shape.tip_nodes]

    def short(self, share: float) -> NDArray[np.bool_]:
        return self.shortfalls > share * self.height

    def names(self, tips: NDArray[np.bool_]) -> str:
        """For a message, the shortest first."""
        order = np.flatnonzero(tips)[np.argsort(-self.shortfalls[tips], kind="stable")]
        return listing((self.shape.labels[tip] for tip in order), 3)

    @property
    def is_cladogram(self) -> bool:
        """Whether the branches have one length, which says nothing about time.

        A chain's starting tree may have a few that differ.
        """
        alike = np.unique(self.lengths[1:], return_counts=True)[1].max() / len(self.lengths[1:])
        return bool(alike == 1 or (alike > 0.9 and self.short(ROUNDING).mean() > 0.5))

    @cached_property
    def level_from_midpoint(self) -> bool:
        """Whether the tips would be level under another root.

        They would if each is equally far from the tip that is farthest from it. That tip is one
        end of the longest path.
        """
        from_one_end = self._distances(int(self.shortfalls.argmin()))
        farthest = np.maximum(from_one_end, self._distances(int(from_one_end.argmax())))
        return bool(np.ptp(farthest) <= ROUNDING * farthest.max() / 2)

    def _distances(self, tip: int) -> NDArray[np.float64]:
        """From `tip` to every tip."""
        tips, node = self.shape.tip_nodes, self.shape.tip_nodes[tip]
        lineage = np.flatnonzero(self.shape.clade_stops[: node + 1] > node)
        starts_earlier = np.searchsorted(lineage, tips, side="right")
        stops_later = np.searchsorted(-self.shape.clade_stops[lineage], -tips)
        shared = lineage[np.minimum(starts_earlier, stops_later) - 1]
        return self.depths[node] + self.depths[tips] - 2 * self.depths[shared]

    @property
    def is_misrooted(self) -> bool:
        """Outgroups that all died at one time would look the same, so that case needs more."""
        if not self.level_from_midpoint or self.is_cladogram:
            return False
        early = self.shortfalls[self.short(ROUNDING)]
        staggered = len(early) > 2 and np.ptp(early) > 2 * ROUNDING * self.height
        return bool(self.unrooted or self.shape.child_counts[0] > 2 or staggered)

    @cached_property
    def has_a_present(self) -> bool:
        """Whether more lineages end together at the greatest depth than chance would bring there.

        Near-identical sequences end together in an undated tree too, so they count as one.
        """
        living = ~self.short(ROUNDING)
        if self.is_cladogram:
            return False
        if 2 * living.sum() > self.shape.tips:
            return True
        parents, recent = self.shape.parents, self.depths > 0.99 * self.height
        first_nodes = np.flatnonzero(recent & ~recent[parents])
        holders = np.searchsorted(first_nodes, self.shape.tip_nodes[living], side="right")
        lineages = len(set(holders.tolist()))
        # By chance, the band just below holds at least 49 times as many tips as the top.
        just_below = np.sum(~living & ~self.short(50 * ROUNDING))
        return bool(lineages >= 3 + just_below // 10)


def check_depths(tree: Branches, share: float) -> list[str]:
    """What levelling the tips has to report, if they differ by at most `share` of the height."""
    height, spread = tree.height, float(tree.shortfalls.max())
    if spread > share * height:
        raise TreeError(f"The tree is not ultrametric: {_cause(tree, share)}")
    if spread > ROUNDING * height:
        return [
            f"Tip depths differed by up to {spread:.3g} ({spread / height:.2%} of the height), "
            "which is more than rounding; they were levelled as asked."
        ]
    if spread > 1e-12 * height:
        return [
            f"Tip depths differed by up to {spread:.2g} ({spread / height:.1g} of the height); "
            "this was taken as rounding and levelled."
        ]
    return []


def fossils(tree: Branches, share: float) -> NDArray[np.bool_]:
    """The tips that end more than `share` of the height before the present."""
    short = tree.short(share)
    if short.any() and (tree.is_misrooted or not tree.has_a_present):
        raise TreeError(f"Fossils cannot be told from living tips here: {_cause(tree, share)}")
    return short


def _cause(tree: Branches, share: float) -> str:
    height, spread, tips = tree.height, float(tree.shortfalls.max()), tree.shape.tips
    if height <= 0:
        return "its branch lengths are negative. Use a dated tree."
    short = tree.short(share)
    extent = f"up to {spread:.4g}, or {spread / height:.2%} of the height"
    which = f"{short.sum()} of {tips} tips ({tree.names(short)})"
    if tree.is_cladogram:
        return (
            "it is undated, for its branches have the same length. Date it first or, if it is "
            "the state that a chain started from, pass over it with --burn-in."
        )
    if spread > 10 * ROUNDING * height and tree.is_misrooted:
        return (
            f"it looks dated but unrooted, or rooted in the wrong place. {which} fall short by "
            f"{extent}, yet all would be level from the tree's midpoint. Use the tree as the "
            "dating program rooted it, or root it at its midpoint."
        )
    if spread <= MOST_LEVELLED * height:
        level = f"level them with --level-tips {_enough(spread / height):g} (level_tips in Python)"
        found = f"{which} end short of the rest by {extent}, and rounding explains {ROUNDING:.1%}."
        if tree.has_a_present:
            return (
                f"{found} Such a small offset can come from the dating program. If all these "
                f"species are alive, {level}. If they died out recently, use --drop-fossils."
            )
        return (
            f"{found} If the tree is dated, with coarsely rounded lengths or a small offset, "
            f"{level}. If its branches are in substitutions, date it first."
        )
    if tree.has_a_present:
        return (
            f"it has fossil tips. {which} end before the present by {extent}. The model is for "
            "living species: leave these out with --drop-fossils (drop_fossils=True), or select "
            "living ones with --clade or --drop."
        ) + (" If they are alive, the root is misplaced." if tree.level_from_midpoint else "")
    beyond = np.median(tree.shortfalls) - tree.shortfalls
    if 2 * np.sum(abs(beyond) <= share * height) > tips > 3:
        long = beyond > share * height
        return (
            f"most tips end together, but {long.sum()} of {tips} ({tree.names(long)}) reach up to "
            f"{beyond.max():.4g} beyond them. Mend those branches, or leave the tips out with "
            "--drop. If they are the only living species, the tree cannot be analysed."
        )
    marked = " and is marked as unrooted" if tree.unrooted else ""
    return (
        f"it looks undated{marked}. Its tips end at no common depth: {which} fall short of the "
        f"deepest by {extent}, as when branches are in substitutions. No option mends that: root "
        "and date the tree first, for instance with treePL, LSD2, MCMCtree or BEAST. A dated tree "
        "of almost only extinct species looks the same, and cannot be analysed either."
    )


def _enough(share: float) -> float:
    """`share`, rounded up to two digits."""
    step = 10.0 ** (math.floor(math.log10(share)) - 1)
    return min((math.floor(share / step + 1e-6) + 1) * step, MOST_LEVELLED)
