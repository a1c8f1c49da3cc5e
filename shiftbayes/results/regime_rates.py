"""One regime's speciation and extinction against age, for many draws at once."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from shiftbayes.model.age_rules import Floats
from shiftbayes.model.curves import Curve
from shiftbayes.model.laws import Piece, RegimeRate
from shiftbayes.results.fitted import Fitted, Indices, blocks
from shiftbayes.results.panels import Panels

ORDER, FUNCTION_PANELS, MOST_PANELS = 6, 128, 512
STEEPEST = 0.75  # the change of a rate's logarithm in one panel
MANY_AGES = 1000


class RegimeRates:
    """Its arrays have speciation and then extinction along the first axis.

    Attributes:
        draws: Those that its means are taken over.
        start: Its age in each draw.
        corners: The ages at which a rate is not smooth.
        stepwise: Whether the rates are constant between those.
    """

    def __init__(self, fitted: Fitted, name: str) -> None:
        self.fitted, self.name, self.pair = fitted, name, fitted.model.laws[name]
        self.draws, self.oldest = fitted.every, fitted.model.oldest[name]
        self.start = fitted.values.get(f"age_{name}", np.full(len(self.draws), self.oldest))
        self.corners = np.concatenate([rate.law.corners for rate in self.pair])
        self.stepwise = not any(rate.law.is_trend for rate in self.pair)

    def at(self, ages: Floats, draws: Indices) -> Floats:
        """By rate, draw and age; NaN where unknown or infinite. At a break, the younger rate."""
        ages = np.minimum(ages, self.oldest)
        with np.errstate(all="ignore"):
            rates = np.array([self._rate_at(rate, ages, draws) for rate in self.pair])
        rates[np.isinf(rates)] = np.nan
        return rates

    def _rate_at(self, rate: RegimeRate, ages: Floats, draws: Indices) -> Floats:
        if function := rate.law.function:
            rows = np.array([self.fitted.values[name][draws] for name in rate.names])
            if np.isfinite(rows).all():
                return function.rates(ages, rows.T.reshape(len(draws), len(rate.names)))
            return np.full((len(draws), len(ages)), np.nan)
        return _by_piece(rate, ages, len(draws), partial(self._driven, draws=draws))

    def _driven(self, piece: Piece, driver: Floats, draws: Indices) -> Floats:
        levels = self.fitted.values[piece.level][draws, None]
        if not piece.slope:
            return levels
        slopes = self.fitted.values[piece.slope][draws, None]
        return levels * np.exp(np.where(driver == 0, 0.0, slopes * driver))

    def mean(self, ages: Floats) -> Floats:
        """Over the draws, by rate and age."""
        curves = any(isinstance(rate.law.driver, Curve) for rate in self.pair)
        if len(ages) < MANY_AGES or not curves or len(self.draws) == 1:
            return self._mean_of(lambda draws: self.at(ages, draws), len(ages))
        return np.array([self._tabulated_mean(rate, ages) for rate in self.pair])

    def _mean_of(self, table: Callable[[Indices], Floats], width: int) -> Floats:
        parts = [table(draws).sum(axis=-2) for draws in blocks(self.draws, width)]
        return np.sum(parts, axis=0) / len(self.draws)

    def _tabulated_mean(self, rate: RegimeRate, ages: Floats) -> Floats:
        """A curve may have thousands of corners, but the mean is smooth in the curve's value."""
        if rate.law.function:
            return self._mean_of(lambda draws: self._rate_at(rate, ages, draws), len(ages))

        def mean(piece: Piece, driver: Floats) -> Floats:
            ends = driver.min(), max(driver.max(), driver.min() + 1e-9 * (1 + abs(driver.min())))
            panels = Panels(np.linspace(*ends, self._needed(piece, np.ptp(ends)) + 1), ORDER)
            knots = panels.ages
            values = self._mean_of(lambda one: self._driven(piece, knots, one), len(knots))
            return panels.means(values * np.ones((1, 1, len(knots))), driver, driver)

        return _by_piece(rate, ages, 1, mean)[0]

    def _needed(self, piece: Piece, span: float) -> int:
        """Panels, over this span of its driver."""
        slopes = np.nan_to_num(self.fitted.values[piece.slope], posinf=0) if piece.slope else 0.0
        return max(math.ceil(min(np.max(abs(slopes)) * span / STEEPEST, MOST_PANELS)), 1)

    def parts(self, edges: Floats) -> Indices:
        """How many panels each span between `edges` needs, if none holds a corner."""
        parts = np.ones(len(edges) - 1)
        for rate in self.pair:
            if rate.law.function:
                parts = np.maximum(parts, FUNCTION_PANELS * np.diff(edges) / np.ptp(edges))
            changes = abs(np.diff(rate.law.drive(edges)))
            for piece in rate.pieces if changes.any() else ():
                needed = self._needed(piece, changes.max())
                parts = np.maximum(parts, needed * (changes / changes.max()))
        return np.ceil(parts).astype(int)

    def area(self, young: Any, old: Any) -> Any:
        """The mean of each rate's integral between two ages, which may differ between draws."""
        young, old = np.broadcast_arrays(np.atleast_1d(young), old)
        if np.isnan(young + old).any():
            return np.nan
        if np.all(young == old):
            return 0.0
        panels, total = panels_of([self], young.min(), old.max()), 0.0
        if np.ptp(young) == np.ptp(old) == 0:
            means = panels.means(self.mean(panels.ages)[:, None], young[:1], old[:1])
            return means[:, 0] * (old[0] - young[0])
        for draws in blocks(self.draws, len(panels.ages)):
            values, rows = self.at(panels.ages, draws), np.arange(len(draws))
            total += panels.means(values, young[draws], old[draws], rows) @ (old - young)[draws]
        return total / len(self.draws)

    @property
    def parameters_today(self) -> list[str | None]:
        """For each rate, the parameter that is its value today, if there is one."""
        plain = [not (rate.law.function or rate.law.is_dependent) for rate in self.pair]
        return [
            r.pieces[-1].level if one else None for r, one in zip(self.pair, plain, strict=True)
        ]


def panels_of(regimes: Sequence[RegimeRates], young: float, old: float) -> Panels:
    """On which their rates between two ages are polynomials, to about seven digits."""
    old = max(old, young + 1e-9 * regimes[0].oldest)
    corners = np.concatenate([regime.corners for regime in regimes])
    edges = np.union1d([young, old], corners[(young < corners) & (corners < old)])
    marks = np.append(0, np.max([regime.parts(edges) for regime in regimes], axis=0).cumsum())
    edges = np.unique(np.interp(np.arange(marks[-1] + 1), marks, edges))
    return Panels(edges, 1 if all(regime.stepwise for regime in regimes) else ORDER)


def _by_piece(
    rate: RegimeRate, ages: Floats, rows: int, table: Callable[[Piece, Floats], Floats]
) -> Floats:
    """Each piece's `table` of the driver at its own ages."""
    found, driver = np.empty((rows, len(ages))), rate.law.drive(ages)
    for piece in rate.pieces:
        if (inside := (ages <= piece.old) & ((ages > piece.young) | (piece.young == 0))).any():
            found[:, slice(None) if inside.all() else inside] = table(piece, driver[inside])
    return found
