"""The unbounded coordinates in which NUTS moves the rates."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shiftbayes.inference.floors import Floors
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.parameters import Parameter

RAISED = ("speciation", "capacity")  # in this order


class Coordinates(NamedTuple):
    """A map from the real line onto each rate's range: exponential, then linear, then exponential.

    Trees pin down lambda - mu far better than either rate. That ridge is straight in the rates but
    bent and narrowing in their logarithms, where NUTS diverges. So the map is linear from about one
    standard deviation (`unit`) above the lower bound, over `stretch` units. A regime without splits
    has no ridge, only its prior's long tail; its stretch is 1, which makes the map an exponential.

    The map runs from `anchor` upwards (`direction` 1) or downwards (-1). For a range with no end,
    such as a slope's, it is a straight line (0). Where there are `floors`, an anchor moves with
    the parameters that it depends on, so that no position is out of bounds.
    """

    anchor: Floats
    direction: Floats
    width: Floats
    unit: Floats
    stretch: Floats
    floors: Floors | None = None

    def to_rates(self, position: Array) -> tuple[Array, Array]:
        """The rates, and the log of the map's Jacobian, which is triangular."""
        raised = self
        for kind in RAISED if self.floors else ():
            raised = raised._above(kind, raised._mapped(position)[0])
        rates, log_jacobian = raised._mapped(position)
        if self.floors:  # ties between regimes can still leave a range empty
            log_jacobian = jnp.where((raised.width > 0).all(), log_jacobian, -jnp.inf)
        return rates, log_jacobian

    def near(self, rates: Floats) -> Floats:
        """The position of `rates`, once they are moved well inside their ranges."""
        raised = self
        for kind in RAISED if self.floors else ():
            inside = np.clip(
                rates, self.anchor + 1e-3 * self.unit, self.anchor + 0.999 * self.width
            )
            rates = np.where(raised.direction > 0, inside, rates)
            raised = raised._above(kind, rates)
            margin = np.minimum(raised.unit, raised.width / 3)
            inside = np.clip(rates, raised.anchor + margin, raised.anchor + raised.width - margin)
            rates = np.where(
                (raised.anchor > self.anchor) | (raised.width < self.width), inside, rates
            )
        return raised._position(rates)

    def _above(self, kind: str, rates: Any) -> "Coordinates":
        top = self.anchor + self.width
        lower, upper = self.floors.narrowed(kind, rates, self.anchor, top)  # type: ignore[union-attr]
        return self._replace(anchor=lower, width=upper - lower)

    def _mapped(self, position: Array) -> tuple[Array, Array]:
        straight = jax.nn.softplus(position)
        height = self.unit * self.stretch * jnp.expm1(straight / self.stretch)
        squeeze = height / self.width
        log_slope = position - straight + straight / self.stretch - squeeze
        moved = -jnp.expm1(-squeeze) * self.width * self.direction
        line = self.direction == 0
        rates = jnp.where(line, self.unit * position, moved) + self.anchor
        return rates, (jnp.where(line, 0.0, log_slope) + jnp.log(self.unit)).sum()

    def _position(self, rates: Floats) -> Floats:
        above = np.clip(
            (rates - self.anchor) * self.direction, 1e-3 * self.unit, 0.999 * self.width
        )
        heights = -self.width * np.log1p(-above / self.width)
        straight = self.stretch * np.log1p(heights / (self.unit * self.stretch))
        bent = straight + np.log(-np.expm1(-straight))
        return np.where(self.direction == 0, rates / self.unit, bent)


def coordinates_for(
    rates: Sequence[Parameter], ranges: Floats, floors: Floors | None = None
) -> Coordinates:
    rows = []
    for rate, (lower, upper) in zip(rates, ranges, strict=True):
        # So wide a range is as good as none, and it keeps the arithmetic finite.
        width = min(upper - lower, 1e100 * rate.typical)
        unit = min(rate.typical / math.sqrt(1 + rate.splits), width)
        ends = [(end, way) for end, way in ((lower, 1), (upper, -1)) if math.isfinite(end)]
        stretch = 1.0 + 10 * rate.splits if ends else 1e9
        # Above its floor there is no ridge, and the tree may leave the tail unbounded.
        if rate.law and (
            rate.kind == "capacity" or (rate.kind == "speciation" and rate.law.balanced)
        ):
            stretch = 1.0
        rows.append((*(ends or [(0, 0)])[0], width, unit, stretch))
    return Coordinates._make([*np.array(rows, dtype=float).reshape(-1, 5).T, floors])
