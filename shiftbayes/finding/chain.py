"""One chain over configurations. The guide proposes, and the exact posterior decides."""

import math
from bisect import bisect_left
from operator import attrgetter

import numpy as np

from shiftbayes.errors import FitError
from shiftbayes.finding.configuration import Configuration, Rates, Start
from shiftbayes.finding.focus import Focus
from shiftbayes.finding.pieces import Region
from shiftbayes.finding.target import Target
from shiftbayes.finding.tuning import Tuned
from shiftbayes.model.age_rules import Floats

KEEPING = 0.8  # the share of redraws in which a branch's shift keeps its rates
_piece = attrgetter("piece")


class Chain:
    """Every move is a Metropolis-Hastings step.

    Attributes:
        tables: The `Configuration.table` after each sweep.
        log_likelihoods: Likewise.
    """

    def __init__(self, target: Target, tuned: Tuned, rng: np.random.Generator) -> None:
        self._target, self._tuned, self._guide, self.rng = target, tuned, tuned.guide, rng
        self.tables: list[Floats] = []
        self.log_likelihoods: list[float] = []

    def begin(self, *, bare: bool) -> None:
        """From a draw of the guide; if `bare`, with its shifts taken away."""
        for attempt in range(100):
            state = self._tuned.draw(self.rng)
            state = state.replaced(state.starts[1:], {}) if bare or attempt > 50 else state
            self.state = self._target.weigh(state)
            if self.state.log_posterior > -math.inf:
                return
        raise FitError("The search found no rates that the tree and the priors both allow.")

    def restored(self, table: Floats) -> Configuration:
        pieces, rates = self._guide.pieces, {}
        for node, _, age, speciation, extinction, x, y in table.tolist():
            piece = pieces.at(int(node), age) if node >= 0 else -1
            rates[Start(pieces, piece, age)] = Rates(
                speciation, extinction, *self._guide.cells.rates_at(x, y)[2:]
            )
        return self._target.weigh(Configuration(rates))

    def sweep(self, focus: Focus) -> None:
        for region in self._tuned.divisions[self.rng.integers(len(self._tuned.divisions))]:
            self._redraw(region)
        for _ in range(focus.moves):
            self._redraw(focus.regions[self.rng.integers(len(focus.regions))])
        for _ in range(math.ceil((len(self.state.starts) - 1) / 8)):
            self._slide()
        for _ in range(focus.backbone.moves):
            self.state = focus.backbone.move(self.state, self.rng)
        self._step_rates()
        self.tables.append(self.state.table())
        self.log_likelihoods.append(self.state.log_likelihood)

    def _consider(self, new: Configuration, log_ratio: float) -> None:
        """`log_ratio` is the proposal's density backwards over forwards."""
        if math.isfinite(log_ratio):
            self._target.weigh(new, self.state)
            if new.log_posterior - self.state.log_posterior + log_ratio > -self.rng.exponential():
                self.state = new

    def _redraw(self, region: Region) -> None:
        """Replace all the shifts in a region; at the root, sometimes the main rates too."""
        state, guide, (top, last) = self.state, self._guide, region.pieces[[0, -1]].tolist()
        first, stop = (bisect_left(state.starts, end, key=_piece) for end in (top, last + 1))
        above = next(start for start in state.starts[first - 1 :: -1] if start.stop > top)
        old = {
            start: state.rates[start]
            for start in state.starts[first:stop]
            if region.pieces[region.pieces.searchsorted(start.piece)] == start.piece
        }
        entering, given = state.rates[above], top > 0 or self.rng.random() < 0.3
        keeping = self.rng.random() < KEEPING
        renewed, new = guide.draw(
            region, above, entering if given else None, self.rng, old if keeping else {}
        )
        if old != new or not given:
            log_ratio = guide.log_density(
                region, above, entering, old, new if keeping else {}, given=given
            )
            log_ratio -= guide.log_density(
                region, above, renewed, new, old if keeping else {}, given=given
            )
            self._consider(state.replaced([*old], new | {above: renewed}), log_ratio)

    def _slide(self) -> None:
        """Move one shift, with its rates, along its branch or to one that touches it."""
        state, setting, rng = self.state, self._target.setting, self.rng
        start = state.starts[rng.integers(1, len(state.starts))]
        near = self._touching(start.node)
        node = near[rng.integers(len(near))]
        length, before = (setting.tops[n] - setting.tree.ages[n] for n in (node, start.node))
        if length > 0:
            age, pieces = float(setting.tree.ages[node] + length * rng.random()), self._guide.pieces
            moved = {Start(pieces, pieces.at(node, age), age): state.rates[start]}
            ratio = len(near) * length / (len(self._touching(node)) * before)
            self._consider(state.replaced([start], moved), math.log(ratio))

    def _touching(self, node: int) -> list[int]:
        """Itself, its children, its parent and its sisters."""
        tree = self._target.setting.tree
        parent = int(tree.parents[node])
        return [*tree.children(node), *(tree.children(parent) if node else ()), max(parent, 0)]

    def _step_rates(self) -> None:
        """A random step for every regime. They are independent, so each is judged alone."""
        state, rng = self.state, self.rng
        sizes = np.array([self._target.count_splits(state, start) for start in state.starts])
        steps = rng.normal(size=(2, len(sizes))) * rng.lognormal(0, 0.5, len(sizes)) * [[1.3], [3]]
        x, y = np.array([rates[2:4] for rates in state.rates.values()]).T + steps / np.sqrt(
            sizes + 1
        )
        y = abs(y)
        speciation, extinction, log_area = self._guide.cells.plane.rates(x, y)
        rows = np.column_stack([speciation, extinction, x, y, log_area]).tolist()
        moved = {s: Rates(*row) for s, row in zip(state.starts, rows, strict=True)}
        trial = self._target.weigh(Configuration(state.rates | moved), state)
        rates, factors = state.rates.copy(), state.factors.copy()
        for (start, new), luck in zip(moved.items(), rng.exponential(size=len(moved)), strict=True):
            gain = sum(trial.factors[start]) - sum(factors[start])
            if -luck < gain + new.log_area - rates[start].log_area < math.inf:
                rates[start], factors[start] = new, trial.factors[start]
        trial.rates, trial.factors = rates, factors
        self.state = self._target.weigh(Configuration(rates), trial)
