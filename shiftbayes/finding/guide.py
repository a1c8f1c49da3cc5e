"""An approximate posterior that can be drawn from exactly. It only proposes moves.

Put the rates on a grid, and let a shift on each piece of branch cost a fixed amount, in place of
the 1 / N that ties it to the rest of its regime. What is left is a hidden Markov model on the tree.
One pass from the tips sums over all configurations, and a walk from the root then draws one. Such
a draw jumps between arrangements of several shifts that no chain of small moves would connect.
"""

import math
from bisect import bisect_right
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from shiftbayes.finding.configuration import Rates, Start
from shiftbayes.finding.pieces import Pieces, Region
from shiftbayes.finding.rate_plane import RatePlane
from shiftbayes.finding.rate_prior import RatePrior
from shiftbayes.finding.setting import Setting
from shiftbayes.finding.tabulation import AGES, alone_table, by_age_and_rates, split_table
from shiftbayes.model.age_rules import Floats

SURE = 7.0  # the largest log odds of a shift, so that no configuration is beyond reach
DRAINED = -1
# A drained regime is like pure birth at the rate DECAY, with the factor SPLITS for a split, both
# per span of the tree, and KEPT_TIP for a tip.
DECAY, SPLITS, KEPT_TIP, CROWDING = 2.5, 7.0, 0.03, 0.7
_BLOCK = 8 * AGES


class Cells:
    """The rectangles between edges in a `RatePlane`."""

    def __init__(self, plane: RatePlane, x: Floats, y: Floats) -> None:
        self.plane, self._x, self._y = plane, x.tolist(), y.tolist()
        self.x, self.y, self.y_edges = x[:-1] + np.diff(x) / 2, y[:-1] + np.diff(y) / 2, y
        self.log_areas = np.log(np.outer(np.diff(x), np.diff(y))).ravel()
        centres = np.meshgrid(self.x, self.y, indexing="ij")
        *self.centres, self._log_stretch = plane.rates(*map(np.ravel, centres))

    def log_masses(self, prior: RatePrior) -> Floats:
        logs = prior.log_density(*self.centres) + self._log_stretch + self.log_areas
        return _normalised(np.maximum(logs - logs.max(), -30))

    def rates_at(self, x: float, y: float) -> Rates:
        speciation, extinction, log_area = self.plane.rates(x, y)
        return Rates(float(speciation), float(extinction), x, y, float(log_area))

    def nearest(self, rates: Rates) -> int:
        column = bisect_right(self._x, rates.x, 1, len(self._x) - 1) - 1
        return column * (len(self._y) - 1) + bisect_right(self._y, rates.y, 1, len(self._y) - 1) - 1

    def draw(self, log_chances: Floats, rng: np.random.Generator) -> Rates:
        totals, (pick, across, up) = (
            np.exp(log_chances - log_chances.max()).cumsum(dtype=float),
            rng.random(3).tolist(),
        )
        column, row = divmod(int(totals.searchsorted(pick * totals[-1])), len(self._y) - 1)
        (left, right), (bottom, top) = self._x[column : column + 2], self._y[row : row + 2]
        return self.rates_at(left + across * (right - left), bottom + up * (top - bottom))

    def log_density(self, log_chances: Floats, rates: Rates) -> float:
        if not (self._x[0] <= rates.x <= self._x[-1] and rates.y <= self._y[-1]):
            return -math.inf
        cell = self.nearest(rates)
        return float(log_chances[cell]) - float(self.log_areas[cell]) - rates.log_area


class Stretch(NamedTuple):
    """A regime's part of a region: from place `first` to before `stop`, and below its `start`."""

    region: Region
    first: int
    stop: int
    start: Start


class Costs(NamedTuple):
    """The logs of what a shift on each piece gets from its prior and its 1 / N."""

    usual: Floats
    alone: Floats  # if its lineage is the parent's only one
    bonus: Floats  # for lowering the N of other shifts, inside its clade and outside
    price: float = 0.0  # what was taken off the first two, to keep under a cap


class Guide:
    """A hidden state is a cell of rates.

    One more stands for a regime that is `DRAINED`: one that loses nearly all its lineages to
    shifts. Its N is small, and the conditioning grants it the species that those shifts need, so it
    is far likelier than the usual costs say.
    """

    def __init__(
        self, setting: Setting, pieces: Pieces, cells: Cells, costs: Costs, *, flat: bool
    ) -> None:
        self.pieces, self.cells, self.costs = pieces, cells, costs
        priors = [cells.log_masses(one) for one in (setting.shifted_prior, setting.main_prior)]
        slow = -np.maximum(np.subtract(*cells.centres), 0) * setting.origin_age / 2
        self._log_drained_rates = [_normalised(prior + slow) for prior in priors]
        self._log_prior, log_main = (np.append(prior, logsumexp(prior + slow)) for prior in priors)
        # The posterior of the state after a shift on each piece. Over its prior, it is also the
        # odds against that shift when that state comes down the piece (Savage and Dickey's ratio).
        self._log_after: Any = np.empty((len(self._log_prior), len(pieces)), np.float32)
        if flat:
            self._log_after[:] = _normalised(self._log_prior)[:, None]
        self._log_main = _normalised(log_main + (0.0 if flat else self._sum_from_tips(setting)))

    def draw(
        self,
        region: Region,
        above: Start,
        entering: Rates | None,
        rng: np.random.Generator,
        old: Mapping[Start, Rates],
    ) -> tuple[Rates, dict[Start, Rates]]:
        """The rates that enter a region, which are drawn if None at the root; and its shifts.

        A branch's first shift keeps the rates of its first `old` one, and on the same piece its age
        too. What has not changed then neither takes time nor adds noise to the acceptance.
        """
        firsts = _firsts(old)
        if entering is None:
            entering, state = self._draw_regime(-1, rng)
        else:
            state = self.cells.nearest(entering)
        drawn, pending = {}, [(Stretch(region, 0, len(region.pieces), above), state)]
        while pending:
            (stretch, state), free = pending.pop(), 0
            odds = self.odds(stretch, state)
            for place in np.flatnonzero(rng.random(len(odds)) * (1 + odds) < odds).tolist():
                if (place := place + stretch.first) >= free:
                    piece, free = int(region.pieces[place]), int(region.stops[place])
                    twin = start = firsts.pop(self.pieces.nodes[piece], None)
                    if start is None or start.piece != piece:
                        age = rng.uniform(*self._span(piece, stretch.start.age))
                        start = Start(self.pieces, piece, age)
                    if twin is None:
                        drawn[start], state = self._draw_regime(piece, rng)
                    else:
                        (state, log_chance), *_ = self._states_given(piece, old[twin])
                        state = state if -rng.exponential() < log_chance else DRAINED
                        drawn[start] = old[twin]
                    pending.append((Stretch(region, place, free, start), state))
        return entering, dict(sorted(drawn.items(), key=lambda item: item[0].order))

    def log_density(
        self,
        region: Region,
        top: Start,
        entering: Rates,
        shifts: Mapping[Start, Rates],
        old: Mapping[Start, Rates],
        *,
        given: bool,
    ) -> float:
        """That of `draw`, with the `entering` rates `given` to it or not."""
        firsts = _firsts(old)
        states = [(self.cells.nearest(entering), 0.0)] if given else self._states(-1, entering)
        whole = Stretch(region, 0, len(region.pieces), top)
        regimes: list[tuple[Stretch, list[Stretch], list[tuple[int, float]]]] = [
            (whole, [], states)
        ]
        above, total = regimes.copy(), 0.0
        for start, rates in shifts.items():
            place = int(region.pieces.searchsorted(start.piece))
            while above[-1][0].stop <= place:
                above.pop()
            young, oldest = self._span(start.piece, above[-1][0].start.age)
            if (twin := firsts.pop(start.node, None)) is not start:
                total -= math.log(oldest - young) if oldest > young else math.inf
            stretch = Stretch(region, place, int(region.stops[place]), start)
            above[-1][1].append(stretch)
            weighed = self._states if twin is None else self._states_given
            regimes.append((stretch, [], weighed(start.piece, rates)))
            above.append(regimes[-1])
        for stretch, children, states in regimes:
            terms = [weight + self._log_walk(stretch, children, state) for state, weight in states]
            total += terms[0] if len(terms) == 1 else np.logaddexp(terms[0], terms[1])
        return float(total)

    def draw_regime_alone(
        self, piece: int, rng: np.random.Generator
    ) -> tuple[Start, list[Start], Floats, Floats]:
        """A shift halfway along a piece, and those that leave its regime.

        Also, for each piece of its clade, whether the regime reaches it, and the log of the chance
        of what happened there under the usual costs alone, over that with which it was drawn.
        """
        pieces, middles = self.pieces, self.pieces.middles
        start, children = Start(pieces, piece, float(middles[piece])), list[Start]()
        state = self.cells.nearest(self.cells.draw(self._log_after[:DRAINED, piece], rng))
        stretch = Stretch(pieces.whole, piece, start.stop, start)
        usual, raised = (self.odds(stretch, state, own_size=one) for one in (False, True))
        logs, reached = np.log1p(raised) - np.log1p(usual), np.ones(len(usual))
        for place in np.flatnonzero(rng.random(len(raised)) * (1 + raised) < raised).tolist():
            if reached[place]:
                children.append(Start(pieces, piece + place, float(middles[piece + place])))
                reached[place + 1 : children[-1].stop - piece] = 0.0
                logs[place] += math.log(usual[place] / raised[place])
        return start, children, reached, logs

    def odds(self, stretch: Stretch, state: int, *, own_size: bool = True) -> Floats:
        """Of a shift on each piece, if the regime gets that far."""
        pieces = stretch.region.pieces[stretch.first : stretch.stop]
        costs, node = self.costs, stretch.start.node
        if state == DRAINED:
            logs = costs.alone.take(pieces) + math.log(CROWDING)
        else:
            logs = costs.usual.take(pieces)
            if node >= 0 and own_size:
                lineages = self.pieces.log_lineages(node).take(pieces - self.pieces.firsts[node])
                logs = np.maximum(logs, costs.alone.take(pieces) - lineages)
            logs += costs.bonus.take(pieces)
        logs -= self._log_after[state].take(pieces)
        odds = np.exp(np.minimum(logs + self._log_prior[state], SURE))
        young, old = self._span(pieces[0], math.inf)
        if stretch.start.age < old:
            odds[0] *= (stretch.start.age - young) / (old - young)
        return odds

    def _log_walk(self, stretch: Stretch, children: list[Stretch], state: int) -> float:
        odds, total = self.odds(stretch, state), 0.0
        for child in children:
            place = child.first - stretch.first
            total += math.log(odds[place]) if odds[place] else -math.inf
            odds[place + 1 : child.stop - stretch.first] = 0.0
        return total - float(np.log1p(odds).sum())

    def _after(self, piece: int) -> tuple[Floats, float]:
        """The states' log chances after a shift or the origin, and that of drawing `DRAINED`."""
        logs = self._log_main if piece < 0 else self._log_after[:, piece]
        drained = math.exp(logs[DRAINED])
        return logs, min(drained, 0.9) if drained > 1e-3 else 0.0

    def _draw_regime(self, piece: int, rng: np.random.Generator) -> tuple[Rates, int]:
        logs, drained = self._after(piece)
        if drained and rng.random() < drained:
            return self.cells.draw(self._log_drained_rates[piece < 0], rng), DRAINED
        rates = self.cells.draw(logs[:DRAINED], rng)
        return rates, self.cells.nearest(rates)

    def _states(self, piece: int, rates: Rates) -> list[tuple[int, float]]:
        """Each state from which `_draw_regime` could have given these rates, with that density."""
        logs, drained = self._after(piece)
        log_rest = (
            math.log1p(-math.exp(logs[DRAINED])) if drained < 0.9 else logsumexp(logs[:DRAINED])
        )
        own = math.log1p(-drained) - float(log_rest) + self.cells.log_density(logs, rates)
        states = [(self.cells.nearest(rates), own)]
        if drained:
            density = self.cells.log_density(self._log_drained_rates[piece < 0], rates)
            states.append((DRAINED, math.log(drained) + density))
        return states

    def _states_given(self, piece: int, rates: Rates) -> list[tuple[int, float]]:
        """The same states, with their log chances if these rates are kept."""
        drained = self._after(piece)[1]
        own = [(self.cells.nearest(rates), math.log1p(-drained))]
        return [*own, (DRAINED, math.log(drained))] if drained else own

    def _span(self, piece: int, below: float) -> tuple[float, float]:
        return float(self.pieces.young[piece]), min(float(self.pieces.old[piece]), below)

    def _sum_from_tips(self, setting: Setting) -> Floats:
        """Fill `_log_after`. Returns the whole tree's log-likelihood for each state of the root."""
        pieces, decay = self.pieces, DECAY / setting.origin_age

        def table(function: Any, fractions: Floats, ages: Floats, log_drained: float) -> Floats:
            values = by_age_and_rates(function, fractions, ages, *self.cells.centres)
            return np.column_stack([values, log_drained - decay * ages])

        nodes, terms = setting.model.lineages.terms
        ages, weights, fractions = setting.with_fractions(terms)
        owners = pieces.firsts[nodes + 1] - 1  # the piece that ends in each term's node
        log_split = math.log(SPLITS / setting.origin_age)

        tip = np.append(np.zeros(len(self._log_prior) - 1), math.log(KEPT_TIP))
        usual, crowded = self.costs.usual + self.costs.bonus, self.costs.alone + math.log(CROWDING)
        pending: dict[int, Floats] = {}
        for first in reversed(range(0, len(pieces), _BLOCK)):
            block = slice(first, first + _BLOCK)
            own = setting.fractions[pieces.nodes[block]]
            after = table(alone_table, own, pieces.middles[block], 0.0) + self._log_prior
            part = slice(*owners.searchsorted([first, first + _BLOCK]))
            splits = table(split_table, fractions[part], ages[part], log_split)
            for piece, weight, split in zip(
                owners[part].tolist(), weights[part], splits, strict=True
            ):
                pending[piece] = pending.get(piece, 0.0) + weight * split
            for row in reversed(range(len(after))):
                piece = first + row
                below = pending.pop(piece, tip).copy()
                after[row] = _normalised(after[row] + below)
                odds = self._log_prior - after[row]
                odds[:DRAINED] += usual[piece]
                odds[DRAINED] += crowded[piece]
                below += np.maximum(odds, 0) + np.log1p(np.exp(np.maximum(-abs(odds), -30)))
                parent = int(pieces.parents[piece])
                pending[parent] = pending[parent] + below if parent in pending else below
            self._log_after[:, block] = np.maximum(after, -80 - self.costs.price).T
        origin = table(
            alone_table, setting.founder_fractions(), np.full(2, setting.origin_age), 0.0
        )
        return pending[-1] + setting.founders * origin.mean(axis=0)


def _firsts(shifts: Mapping[Start, Rates]) -> dict[int, Start]:
    return {start.node: start for start in reversed(list(shifts))}


def _normalised(logs: Floats) -> Floats:
    logs = logs - logs.max()
    return logs - math.log(np.exp(np.maximum(logs, -80)).sum())
