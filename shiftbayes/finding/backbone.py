"""Moves of the shifts of large clades, with the rates of every regime that they touch."""

import math
from collections.abc import Iterator
from copy import copy

import numpy as np

from shiftbayes.finding.configuration import Configuration, Start
from shiftbayes.finding.guide import Guide
from shiftbayes.finding.refitting import Refitter
from shiftbayes.finding.target import Target
from shiftbayes.model.age_rules import Floats

SMALLEST, SMALLEST_SHARE = 100, 0.015  # of a large clade, in tips and of the tree
MOVES = 2  # in a sweep, for each such shift that the guide expects
NEARNESS = 0.4  # a shift moves to a clade that differs from its own by about this share of it
_KINDS = (*2 * [(True, False), (False, True)], (True, True))


class Backbone:
    """Add, remove or move one shift, by delayed acceptance (Christen and Fox 2005).

    Most such moves are hopeless, and the `Refitter`'s marginal likelihoods turn them down cheaply.
    """

    def __init__(self, target: Target, guide: Guide, chances: Floats) -> None:
        self._target, self._pieces, tree = target, guide.pieces, target.setting.tree
        pieces, lengths = self._pieces, guide.pieces.old - guide.pieces.young
        large = tree.clade_sizes[pieces.nodes] >= max(SMALLEST, SMALLEST_SHARE * tree.tips)
        self._large = np.flatnonzero(large & (lengths > 0))
        self._places = {piece: place for place, piece in enumerate(self._large.tolist())}
        self._nodes = pieces.nodes[self._large]
        self._sizes, self._stops = tree.clade_sizes[self._nodes], tree.clade_stops[self._nodes]
        self._lengths = lengths[self._large]
        self._weights = np.sqrt(
            chances[self._large] + 1e-2 * self._lengths / target.setting.origin_age
        )
        self.moves = round(MOVES * chances[self._large].sum())
        self._refitter = Refitter(target, guide.cells)

    def favouring(self, errors: Floats) -> "Backbone":
        """With more proposals on the branches whose probabilities have large `errors`."""
        other, spans = copy(self), np.bincount(self._nodes, self._lengths)[self._nodes]
        other._weights = self._weights + 20 * errors[self._nodes] * self._lengths / spans
        return other

    def move(self, state: Configuration, rng: np.random.Generator) -> Configuration:
        own = [start for start in state.starts if start.piece in self._places]
        removing, adding = _KINDS[rng.integers(len(_KINDS))]
        if removing and not own:
            return state
        old = own[rng.integers(len(own))] if removing else None
        new = self._drawn(old, rng) if adding else None
        log_ratio = 0.0
        if old:
            log_ratio += self._log_density(old, new) + math.log(len(own))
        if new:
            log_ratio -= self._log_density(new, old) + math.log(len(own) + 1 - removing)
        placeholder = state.rates[state.starts[0]]
        trial = state.replaced([old] if old else [], {new: placeholder} if new else {})

        before, after = (
            {start: self._refitter.ridge(one, start) for start in _differing(one, other)}
            for one, other in ((state, trial), (trial, state))
        )
        log_rough = log_ratio + self._target.log_count(trial) - self._target.log_count(state)
        log_rough += sum(r.log_mass for r in after.values()) - sum(
            r.log_mass for r in before.values()
        )
        if not log_rough > -rng.exponential():
            return state
        for start, ridge in after.items():
            trial.rates[start] = ridge.draw(rng)
            log_ratio -= ridge.log_density(trial.rates[start])
        log_ratio += sum(ridge.log_density(state.rates[start]) for start, ridge in before.items())
        gain = self._target.weigh(trial, state).log_posterior - state.log_posterior
        return trial if gain + log_ratio - log_rough > -rng.exponential() else state

    def _chances(self, near: Start | None) -> Floats:
        weights = self._weights
        if near:
            at = self._places[near.piece]
            nested = (self._nodes < self._stops[at]) & (near.node < self._stops)
            apart = self._sizes + np.where(nested, -1, 1) * self._sizes[at]
            weights = (
                weights / (NEARNESS + abs(apart) / np.minimum(self._sizes, self._sizes[at])) ** 4
            )
        return weights / weights.sum()

    def _drawn(self, near: Start | None, rng: np.random.Generator) -> Start:
        totals = self._chances(near).cumsum()
        piece = int(self._large[totals.searchsorted(rng.random() * totals[-1])])
        return Start(
            self._pieces, piece, rng.uniform(self._pieces.young[piece], self._pieces.old[piece])
        )

    def _log_density(self, start: Start, near: Start | None) -> float:
        place = self._places[start.piece]
        return math.log(self._chances(near)[place] / self._lengths[place])


def _differing(state: Configuration, other: Configuration) -> Iterator[Start]:
    return (start for start, own in state.children.items() if other.children.get(start) != own)
