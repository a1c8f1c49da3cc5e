"""The branches cut into pieces, so short that a shift's place within one matters little."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from shiftbayes.finding.rate_integrals import Indices
from shiftbayes.finding.setting import Setting

LENGTH, MOST_PIECES = 0.6, 24  # in waiting times to a split; and for one branch


class Region(NamedTuple):
    """Connected `pieces`, in preorder. `stops` are the places that follow each one's clade."""

    pieces: Indices
    stops: Indices


class Pieces:
    """In preorder, like the nodes. Those of a branch are shortest at its young end.

    Attributes:
        nodes: The branch of each.
        young, middles, old: Its ages.
        parents: The piece above it.
        stops: The piece that follows all those below it.
        firsts: For each branch, and one more, its oldest piece.
    """

    def __init__(self, setting: Setting) -> None:
        tree = setting.tree
        lengths = setting.tops - tree.ages
        counts = np.clip(np.ceil(lengths * setting.rate / LENGTH), 1, MOST_PIECES).astype(int)
        self.firsts = np.append(0, np.cumsum(counts))
        self.nodes = nodes = np.repeat(np.arange(len(counts)), counts)
        below = self.firsts[nodes + 1] - 1 - np.arange(len(nodes))
        self.young = tree.ages[nodes] + lengths[nodes] * (below / counts[nodes]) ** 1.5
        self.parents = np.arange(len(nodes)) - 1
        self.parents[self.firsts[1:-1]] = self.firsts[tree.parents[1:] + 1] - 1
        self.old = np.append(setting.origin_age, self.young[self.parents[1:]])
        self.middles = (self.young + self.old) / 2
        self.stops = self.firsts[tree.clade_stops[nodes]]
        self.splits = np.where(below == 0, setting.split_counts[nodes], 0)
        self.whole = Region(np.arange(len(nodes)), self.stops)
        self.log_lineages = lru_cache(2048)(self._log_lineages)

    def _log_lineages(self, node: int) -> np.ndarray:
        """How many descendants of a branch are alive halfway along each of their pieces."""
        clade = slice(self.firsts[node], self.stops[self.firsts[node]])
        splits = np.sort(np.repeat(self.young[clade], self.splits[clade]))
        later = splits.searchsorted(self.middles[clade])
        return np.log(1 + len(splits) - later, dtype=np.float32)

    def __len__(self) -> int:
        return len(self.nodes)

    def at(self, node: int, age: float) -> int:
        first, stop = self.firsts[node : node + 2]
        return int(first + np.sum(self.young[first : stop - 1] > age))

    def region(self, pieces: Indices) -> Region:
        return Region(pieces, np.searchsorted(pieces, self.stops[pieces]))

    def divided(self, masses: np.ndarray, most: float, rng: np.random.Generator) -> list[Region]:
        """Regions that cover the tree, each with a sum of `masses` of the order of `most`."""
        parents, held = self.parents.tolist(), masses.tolist()
        # A cut comes some way above the mass that calls for it, so that a shift has room to move.
        chances = (0.3 * np.maximum(np.diff(self.nodes, prepend=-1), 0.2)).tolist()
        limits = (most * np.sqrt(rng.exponential(size=len(self)) / chances)).tolist()
        tops = list(range(len(self)))
        for piece in reversed(tops[1:]):
            if held[piece] < max(limits[piece], most):
                held[parents[piece]] += held[piece]
                tops[piece] = -1
        for piece, parent in enumerate(parents):
            if tops[piece] < 0:
                tops[piece] = tops[parent]
        order = np.argsort(tops, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(np.array(tops)[order])) + 1)
        return list(map(self.region, parts))
