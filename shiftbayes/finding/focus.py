"""Further moves where the chains disagree. In a large tree a few places mix very slowly."""

import math
from typing import NamedTuple

import numpy as np

from shiftbayes.finding.backbone import Backbone
from shiftbayes.finding.draws import Draws
from shiftbayes.finding.pieces import Pieces, Region
from shiftbayes.finding.tuning import Tuned
from shiftbayes.trees.dated_tree import DatedTree

SLOW = 0.02  # the error of a branch's probability
MOVES = 1  # in a sweep, for each shift, if so many branches are slow
REGIONS, MOST_LEVELS = 20, 12  # for each move; and above a slow branch


class Focus(NamedTuple):
    """A sweep redraws `moves` of the `regions`."""

    regions: list[Region]
    moves: int
    backbone: Backbone


def focus_on(draws: Draws, tuned: Tuned, tree: DatedTree) -> Focus:
    """Each region joins a slow branch to those nearby whose shifts come and go with its own."""
    rng, (chances, errors) = np.random.default_rng(len(draws)), draws.probabilities()
    if not len(slow := np.flatnonzero(errors > SLOW)):
        return Focus([], 0, tuned.backbone)
    varied = np.flatnonzero((chances > 0.01) & (chances < 1))
    together = (draws.shifted[:, slow].T @ draws.shifted[:, varied]).toarray() / len(draws)
    spread = np.sqrt(chances * (1 - chances))
    correlations = together - np.outer(chances[slow], chances[varied])
    correlations = abs(correlations) / np.outer(spread[slow], spread[varied])
    moves = min(len(slow), math.ceil(MOVES * draws.counts.mean()))
    regions, weights = [], errors[slow] ** 2
    for place in rng.choice(len(slow), REGIONS * moves, p=weights / weights.sum()):
        top = seed = int(slow[place])
        for _ in range(rng.integers(1, MOST_LEVELS)):
            top = max(int(tree.parents[top]), 0)
        near = (top <= varied) & (varied < tree.clade_stops[top])
        partners = varied[near & (correlations[place] > rng.uniform(0.1, 0.3))].tolist()
        # Going on up to `top` may take in the start of the regime, and so free its rates.
        nodes = _joined(tree, {seed, *partners, *[top] * (rng.random() < 0.3)})
        regions.append(_region_of(tuned.guide.pieces, nodes))
    return Focus(regions, moves, tuned.backbone.favouring(errors))


def _joined(tree: DatedTree, nodes: set[int]) -> set[int]:
    """The branches, those on the paths between them, and the daughters of the first."""
    ends, found = set(nodes), set(nodes)
    while len(ends) > 1:
        ends.remove(last := max(ends))
        ends.add(parent := int(tree.parents[last]))
        found.add(parent)
    return found.union(*(tree.children(node) for node in nodes))


def _region_of(pieces: Pieces, nodes: set[int]) -> Region:
    return pieces.region(
        np.concatenate([np.arange(*pieces.firsts[n : n + 2]) for n in sorted(nodes)])
    )
