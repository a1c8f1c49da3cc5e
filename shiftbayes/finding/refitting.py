"""A large regime's rates given its shifts, approximately, for moves that change what it holds.

Those rates are known so well that a shift of a large clade is hardly ever accepted unless the rates
on both sides of it are fitted anew.
"""

import math
from functools import lru_cache

import numpy as np

from shiftbayes.finding.clade_weights import CladeWeights
from shiftbayes.finding.configuration import Configuration, Rates, Start
from shiftbayes.finding.count_prior import log_parent_weight
from shiftbayes.finding.guide import Cells
from shiftbayes.finding.tabulation import alone_table, split_table
from shiftbayes.finding.target import PriorTarget, Target
from shiftbayes.model.age_rules import Floats

NODES, WIDER = 48, 1.1


class Ridge:
    """From log densities at the cells' centres: y by its cell, and then x from a normal.

    The normal is the parabola through the best three cells, so it can be far narrower than one.
    """

    def __init__(self, cells: Cells, logs: Floats, log_rest: float) -> None:
        self._cells, logs = cells, logs.reshape(len(cells.x), len(cells.y))
        best = logs[1:-1].argmax(axis=0) + np.arange(3)[:, None]
        x, values = cells.x[best], logs[best, np.arange(len(cells.y))]
        slopes = np.diff(values, axis=0) / np.diff(x, axis=0)
        curvature = np.maximum(2 * (slopes[0] - slopes[1]) / (x[2] - x[0]), 0.2)
        slope = slopes[0] - curvature * (x[1] - x[0]) / 2
        step = np.clip(slope / curvature, x[0] - x[1], x[2] - x[1])
        self._means, self._spreads = x[1] + step, WIDER / np.sqrt(curvature)
        rows = values[1] + step * slope / 2 + np.log(self._spreads * math.sqrt(2 * math.pi))
        top = rows.max()
        self._totals = np.cumsum(np.exp(rows - top) * np.diff(cells.y_edges))
        log_mass = top + math.log(self._totals[-1])
        self._log_rows, self.log_mass = rows - log_mass, float(log_mass + log_rest)

    def draw(self, rng: np.random.Generator) -> Rates:
        row = int(self._totals.searchsorted(rng.random() * self._totals[-1]))
        y = rng.uniform(*self._cells.y_edges[row : row + 2])
        return self._cells.rates_at(rng.normal(*self._given(y)), y)

    def log_density(self, rates: Rates) -> float:
        if rates.y > self._cells.y_edges[-1]:
            return -math.inf
        mean, spread = self._given(rates.y)
        across = -(((rates.x - mean) / spread) ** 2) / 2 - math.log(spread * math.sqrt(2 * math.pi))
        row = self._cells.nearest(rates) % len(self._cells.y)
        return float(self._log_rows[row]) + across - rates.log_area

    def _given(self, y: float) -> tuple[float, float]:
        mean, spread = (np.interp(y, self._cells.y, one) for one in (self._means, self._spreads))
        return float(mean), float(spread)


class Refitter:
    """A `Ridge`'s `log_mass` is the regime's marginal likelihood, with 1 / k standing for 1 / N."""

    def __init__(self, target: Target, cells: Cells) -> None:
        self._target, self._cells, setting = target, cells, target.setting
        self._weights = CladeWeights(setting, NODES, setting.origin_age / 1000, 1e-3)
        tables = [self._weights.table(one, *cells.centres) for one in (split_table, alone_table)]
        self._table = np.vstack(tables).astype(np.float32) * (not isinstance(target, PriorTarget))
        priors = (setting.shifted_prior, setting.main_prior)
        self._log_priors = [cells.log_masses(prior) - cells.log_areas for prior in priors]
        self._ridge = lru_cache(1024)(self._fit)

    def ridge(self, state: Configuration, start: Start) -> Ridge:
        return self._ridge(start, *state.children[start])

    def _fit(self, start: Start, *children: Start) -> Ridge:
        clades = self._weights.inside([max(start.node, 0), *(child.node for child in children)])
        setting, terms = self._target.setting, self._target.terms
        ages = np.array([start.age, start.age, *(child.age for child in children)])
        lost = setting.fractions[[child.node for child in children]]
        ends = self._weights.at(ages, np.append(setting.founder_fractions(start.node), lost))
        gained = terms.founders(start) * ends[:2].mean(axis=0)
        weights = np.append(clades[0] - clades[1:].sum(axis=0), gained - ends[2:].sum(axis=0))
        logs = weights.astype(np.float32) @ self._table + self._log_priors[start.node < 0]
        log_choices = np.log(terms.lineages(start, children)).sum()
        return Ridge(self._cells, logs, log_parent_weight(len(children)) - log_choices)
