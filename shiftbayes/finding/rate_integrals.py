"""Integrals over one regime's two rates, for thousands of branches at once.

Every branch starts on one grid that covers the prior. Those that it does not resolve are grouped by
where their posteriors lie, and each group goes on to a grid of its own.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import BarycentricInterpolator, CubicSpline

from shiftbayes.finding.bands import with_net
from shiftbayes.finding.rate_prior import RatePrior
from shiftbayes.model.age_rules import Floats

Indices = NDArray[np.intp]
Table = Callable[[Indices, Floats, Floats], Floats]  # a row for each age, a column for each rate

PANELS, MOST_PANELS, MOST_LEVELS = 48, 192, 40
AGREEMENT = 0.03  # of a rule with every second node; its own error is far smaller
LARGEST_SHARE, TAIL = 0.4, 1e-6  # of an integral, in one line of the grid
BLOCK = 1_000_000  # numbers in one table of branches by rates
CLOUD_SIDE = 200  # points, for the whole of a posterior


class Integrand(NamedTuple):
    """Branch b at age number j has exp(weights(b) @ splits + log_factor[j] + log_gentle[j]).

    It is needed for j from `first[b]` to before `stop[b]`. `log_gentle` is costly but nearly flat,
    so it is interpolated. The numbers run over the `ages` once for each sampling fraction, and
    `log_gentle` is the same each time.
    """

    prior: RatePrior
    weights: Callable[[Indices], Floats]
    splits: Callable[[Floats, Floats], Floats]
    first: Indices
    stop: Indices
    ages: int
    log_factor: Table
    log_gentle: Table | None = None


@dataclass(frozen=True, eq=False)
class _Rule:
    box: Floats  # the lower and the upper end of x, and then of y
    panels: int = PANELS
    gentle: dict[int, Floats] = field(default_factory=dict)  # by age, before it is interpolated


class Cloud(NamedTuple):
    """A posterior as weighted points. `rates` has a row for speciation and one for extinction."""

    rates: Floats
    weights: Floats


@cache
def _fejer(panels: int) -> tuple[Floats, Floats]:
    """Fejér's second rule on [0, 1]. It has no node at an end, and every second node is a rule."""
    angles, odd = np.pi * np.arange(1, panels) / panels, np.arange(1, panels, 2)
    sums = np.sin(np.outer(angles, odd)) @ (1 / odd)
    return (1 - np.cos(angles)) / 2, 2 / panels * np.sin(angles) * sums


class _Grid:
    """An integrand's tables on one rule."""

    def __init__(self, integrand: Integrand, rule: _Rule) -> None:
        self.integrand, self.rule = integrand, rule
        nodes, weights = _fejer(rule.panels)
        self.rates, log_area = self._rates_at(nodes, nodes)
        log_area += np.log(np.outer(weights, weights).ravel() * np.diff(rule.box).prod())
        self._log_prior = integrand.prior.log_density(*self.rates) + log_area
        halved = np.zeros(len(nodes))
        halved[1::2] = _fejer(rule.panels // 2)[1] / weights[1::2]
        self.halved = np.outer(halved, halved).ravel()
        self._splits = integrand.splits(*self.rates)
        self._gentle = np.zeros((integrand.ages, len(self.halved)))
        self._known = np.zeros(integrand.ages, bool)

    def _rates_at(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        (left, right), (bottom, top) = self.rule.box
        places = np.meshgrid(left + (right - left) * x, bottom + (top - bottom) * y, indexing="ij")
        # A fast clade's prior of extinction is a spike at the plane's edge, so that is drawn out.
        across, up = map(np.ravel, places)
        *rates, log_area = self.integrand.prior.plane.rates(across, up**2 / (1 + up))
        return np.array(rates), log_area + np.log(up * (2 + up) / (1 + up) ** 2)

    def terms(self, branches: Indices) -> tuple[Floats, Floats]:
        """The part without the age, by branch and node, and the log of each row's scale."""
        logs = self.integrand.weights(branches) @ self._splits
        logs += self._log_prior
        scales = logs.max(axis=1)
        logs -= scales[:, None]
        return np.exp(np.maximum(logs, -300, out=logs), out=logs), scales

    def factors(self, ages: Indices, terms: Floats, *, gentle: bool) -> tuple[Floats, Floats]:
        """The same by age. Where all `terms` are nothing, a factor may be absurd. It is cut."""
        logs = self.integrand.log_factor(ages, *self.rates)
        if gentle and self.integrand.log_gentle:
            logs += self._log_gentle(ages % self.integrand.ages, self.integrand.log_gentle)
        logs[:, terms.max(axis=0) < 1e-80] = -np.inf
        scales = logs.max(axis=1)
        return np.exp(np.maximum(logs - scales[:, None], -300)), scales

    def _log_gentle(self, ages: Indices, table: Table) -> Floats:
        if len(new := ages[~self._known[ages]]):
            counts = np.minimum(6 + 2 * np.diff(self.rule.box).ravel(), 40).astype(int)
            x, y = (_fejer(count + 1)[0] for count in counts)
            kept = self.rule.gentle
            if unknown := [age for age in new.tolist() if age not in kept]:
                found = table(np.array(unknown), *self._rates_at(x, y)[0])
                kept.update(zip(unknown, found, strict=True))
            values = np.reshape([kept[age] for age in new.tolist()], (-1, len(x), len(y)))
            nodes = _fejer(self.rule.panels)[0]
            across, up = (BarycentricInterpolator(s, np.eye(len(s)), rng=0)(nodes) for s in (x, y))
            self._gentle[new] = (across @ values @ up.T).reshape(len(new), -1)
            self._known[new] = True
        return self._gentle[ages]

    def cloud(self, masses: Floats) -> Cloud:
        """From `masses` at the nodes, which are too far apart for a quantile or a density.

        The nodes are evenly spaced in an angle, in which the masses' square root is smooth.
        """
        panels, side = self.rule.panels, 12 + int(CLOUD_SIDE * np.sqrt(masses.sum()))
        roots = np.pad(np.sqrt(masses.clip(0)).reshape(panels - 1, -1), 1)
        angles, places = np.linspace(0, np.pi, panels + 1), []
        for axis in (0, 1):
            heavy = np.flatnonzero(roots.max(axis=1 - axis) > 1e-4 * roots.max())
            fine = np.linspace(angles[heavy[0] - 1], angles[heavy[-1] + 1], side + 2)[1:-1]
            roots = CubicSpline(angles, roots, axis=axis)(fine)
            places.append((1 - np.cos(fine)) / 2)
        weights = roots.ravel() ** 2
        return Cloud(self._rates_at(*places)[0], weights * masses.sum() / weights.sum())


class _Table(NamedTuple):
    """Some `rows` of a block of branches. The ages that each has `needed` go to `places`."""

    rows: Indices
    terms: Floats
    factors: Floats
    age_scales: Floats
    needed: NDArray[np.bool_]
    places: Indices

    def mixed(self, shares: Floats) -> Floats:
        """By branch and node, the posteriors at its ages, times their `shares` and summed."""
        weights = np.zeros((*shares.shape[:-1], *self.needed.shape))
        weights[..., self.needed] = shares / (self.terms @ self.factors.T)[self.needed]
        return weights @ self.factors * self.terms

    def drawn(self, places: Indices, levels: Floats) -> Indices:
        """A node from the posterior at each of `places`."""
        order = np.argsort(self.places)
        cells = np.argwhere(self.needed)[order[np.searchsorted(self.places[order], places)]]
        totals = np.cumsum(self.terms[cells[:, 0]] * self.factors[cells[:, 1]], axis=1)
        return np.sum(totals < levels[:, None] * totals[:, -1:], axis=1)


class RatePosterior(NamedTuple):
    """`sums` are by row of shares, branch, first or second power, and rate, the net one too."""

    sums: Floats
    cloud: Cloud
    draws: Floats


class RateIntegrals:
    """The integrals of an `Integrand` against its prior.

    Attributes:
        logs: Their logarithms: each branch's ages in turn, from `starts[branch]`.
        errors: For each branch, the change in those when every second node is dropped.
    """

    def __init__(self, integrand: Integrand, report: Callable[[int], None] | None = None) -> None:
        self._integrand, counts = integrand, integrand.stop - integrand.first
        self.starts = np.cumsum(counts) - counts
        self.logs, self.errors = np.empty(counts.sum()), np.zeros(len(counts))
        self._rules = np.empty(len(counts), object)
        prior = integrand.prior
        ends = np.quantile(prior.plane.point(*prior.draws), [0.001, 0.999], axis=1).T
        box = ends + np.diff(ends) * [-0.3, 0.3]
        box[1] = 0.0, box[1, 1] + 1
        branches = self._ordered(np.flatnonzero(counts))
        pending = [(_Rule(box), branches, 0)] if len(branches) else []
        while pending:
            rule, branches, level = pending.pop()
            grid, last = _Grid(integrand, rule), level == MOST_LEVELS
            parts = [self._integrate(grid, block, last) for block in _blocks(branches, rule)]
            left, boxes = map(np.concatenate, zip(*parts, strict=True))
            if report:
                report(len(branches) - len(left))
            pending += [(finer, left[one], level + 1) for finer, one in _groups(boxes, rule)]

    def mean_rates(self, branch: int, shares: Floats) -> Floats:
        """The posterior means of speciation and extinction, given the `shares` of its ages."""
        grid, branches = _Grid(self._integrand, self._rules[branch]), np.array([branch])
        (table,) = self._tables(grid, branches, grid.terms(branches)[0])
        return grid.rates @ table.mixed(shares)[0]

    def posterior(
        self, branches: Indices, shares: Floats, picks: Indices, levels: Floats
    ) -> RatePosterior:
        """Of the rates, given a shift on one of `branches`.

        Args:
            branches: Those that are not negligible.
            shares: Rows of weights for the `logs`. The first is their posterior probability.
            picks: Places among the `logs`, at each of which rates are drawn.
            levels: The draws' uniform random numbers.
        """
        sums, clouds = np.zeros((len(shares), len(self.starts), 2, 3)), []
        drawn, by_rule = np.empty((2, len(picks))), defaultdict(list)
        for branch in self._ordered(branches).tolist():
            by_rule[self._rules[branch]].append(branch)
        for rule, own in by_rule.items():
            grid = _Grid(self._integrand, rule)
            rates, masses = with_net(grid.rates), np.zeros(len(grid.halved))
            for block in _blocks(np.array(own), rule):
                for table in self._tables(grid, block, grid.terms(block)[0]):
                    joint = table.mixed(shares[:, table.places])
                    found = joint @ np.vstack([rates, rates**2]).T
                    sums[:, block[table.rows]] = found.reshape(len(shares), -1, 2, 3)
                    masses += joint[0].sum(axis=0)
                    here = np.isin(picks, table.places)
                    drawn[:, here] = grid.rates[:, table.drawn(picks[here], levels[here])]
            clouds.append(grid.cloud(masses))
        return RatePosterior(sums, Cloud(*map(np.hstack, zip(*clouds, strict=True))), drawn)

    def _ordered(self, branches: Indices) -> Indices:
        """So that a block of them needs few ages."""
        first, stop = self._integrand.first[branches], self._integrand.stop[branches]
        return branches[np.lexsort((stop, first // 16))]

    def _tables(self, grid: _Grid, branches: Indices, terms: Floats) -> Iterator[_Table]:
        """One for each sampling fraction among the branches."""
        first, stop = self._integrand.first[branches], self._integrand.stop[branches]
        kinds = first // self._integrand.ages
        for alike in (np.flatnonzero(kinds == kind) for kind in np.unique(kinds)):
            ages = np.arange(first[alike].min(), stop[alike].max())
            needed = (first[alike, None] <= ages) & (ages < stop[alike, None])
            ages, needed = ages[needed.any(axis=0)], needed[:, needed.any(axis=0)]
            rows, columns = np.nonzero(needed)
            places = (self.starts[branches] - first)[alike][rows] + ages[columns]
            own = terms if len(alike) == len(terms) else terms[alike]
            yield _Table(alike, own, *grid.factors(ages, own, gentle=True), needed, places)

    def _integrate(self, grid: _Grid, branches: Indices, last: bool) -> tuple[Indices, Floats]:
        """Record the integrals that the grid resolves. Returns the others, and their boxes."""
        first, stop = self._integrand.first[branches], self._integrand.stop[branches]
        terms, scales = grid.terms(branches)
        ends, places = np.unique([first, stop - 1], return_inverse=True)
        factors, _ = grid.factors(ends, terms, gentle=False)
        errors, side = np.zeros(len(branches)), grid.rule.panels - 1
        lines = np.zeros((len(branches), 2, side))
        for end in places.reshape(2, -1):
            joint = terms * factors[end]
            square = joint.reshape(-1, side, side)
            sums = np.stack([square @ np.ones(side), np.ones(side) @ square], axis=1)
            totals = sums[:, 0].sum(axis=1)
            errors = np.maximum(errors, abs(np.log(joint @ grid.halved / totals)))
            lines = np.maximum(lines, sums / totals[:, None, None])
        boxes, spills = _boxes(lines, grid.rule)
        # Two rules can agree by chance on a peak that lies between their nodes.
        rough = spills | (np.max(lines, axis=(1, 2)) > LARGEST_SHARE)
        settled = (errors < AGREEMENT) | (grid.rule.panels == MOST_PANELS)
        done = (~rough & settled) | last
        for table in self._tables(grid, branches[done], terms[done]):
            logs = np.log(table.terms @ table.factors.T) + scales[done][table.rows, None]
            self.logs[table.places] = (logs + table.age_scales)[table.needed]
        self.errors[branches[done]] = np.where(rough, np.maximum(errors, 1.0), errors)[done]
        for branch in branches[done]:
            self._rules[branch] = grid.rule
        return branches[~done], boxes[~done]


def _blocks(branches: Indices, rule: _Rule) -> list[Indices]:
    size = BLOCK // rule.panels**2
    return np.split(branches, range(size, len(branches), size))


def _boxes(lines: Floats, rule: _Rule) -> tuple[Floats, NDArray[np.bool_]]:
    """Where each integrand lies, from its share in each line of the grid; and if it spills."""
    nodes, weights = _fejer(rule.panels)
    heavy = lines > TAIL * weights * rule.panels
    edges = np.concatenate([[-0.3], nodes, [1.3]])
    low, high = heavy.argmax(axis=2), len(nodes) + 1 - heavy[..., ::-1].argmax(axis=2)
    boxes = rule.box[:, :1] + np.diff(rule.box) * np.stack([edges[low], edges[high]], axis=2)
    boxes[:, 1, 0] = np.maximum(boxes[:, 1, 0], 0.0)
    # A tail may be ten times heavier at the edge than where a box is cut, or boxes would flicker.
    outer = lines[..., [0, -1]] > 10 * TAIL * weights[0] * rule.panels
    outer[:, 1, 0] &= rule.box[1, 0] > 0
    return boxes, outer.any(axis=(1, 2))


def _groups(boxes: Floats, rule: _Rule) -> Iterator[tuple[_Rule, Indices]]:
    """Rules that each hold some similar boxes, finer than `rule` where they are hardly smaller."""
    areas, left = np.diff(boxes).prod(axis=(1, 2)), np.arange(len(boxes))
    while len(left):
        largest = left[areas[left].argmax()]
        reach = boxes[largest] + 0.15 * np.diff(boxes[largest]) * [-1, 1]
        inside = (boxes[left, :, 0] >= reach[:, 0]) & (boxes[left, :, 1] <= reach[:, 1])
        alike = inside.all(axis=1) & (areas[left] >= areas[largest] / 6)
        group, left = left[alike], left[~alike]
        box = np.column_stack([boxes[group, :, 0].min(axis=0), boxes[group, :, 1].max(axis=0)])
        shrunk = np.diff(box).prod() / np.diff(rule.box).prod()
        moved = np.any((box[:, 0] < rule.box[:, 0]) | (box[:, 1] > rule.box[:, 1]))
        panels = rule.panels if moved or shrunk < 0.8 else min(2 * rule.panels, MOST_PANELS)
        yield _Rule(box, PANELS if shrunk < 0.25 else panels), group
