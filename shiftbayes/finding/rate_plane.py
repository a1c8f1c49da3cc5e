"""A regime's two rates as a point of a half-plane, in which likelihoods are evenly curved."""

import math
from typing import Any, NamedTuple

import numpy as np

from shiftbayes.model.age_rules import Floats


class RatePlane(NamedTuple):
    """y = asinh(lambda t) - asinh((lambda - mu) t) >= 0 for a `time` t; x = log(lambda) - shear.

    A large clade fixes lambda - mu far better than either rate. The shear grows with y so as to set
    that ridge upright, and mu = 0 is the edge y = 0. Where a prior ends, the plane is squeezed into
    its range, so that no density has a jump.
    """

    time: float
    speciation_range: tuple[float, float] = (0.0, math.inf)
    extinction_range: tuple[float, float] = (0.0, math.inf)

    def rates(self, x: Any, y: Any) -> tuple[Floats, Floats, Floats]:
        """Speciation, extinction, and the log of the area of rates for each unit of the plane's."""
        free = np.exp(x + _shear(y))
        middle = np.arcsinh(free * self.time) - y / 2
        speciation, first = _squeezed(free, *self.speciation_range)
        gap = 2 * np.cosh(middle) * np.sinh(y / 2) / self.time
        extinction, second = _squeezed(gap, *self.extinction_range)
        stretch = np.cosh(middle - y / 2) / self.time
        return speciation, extinction, np.log(free * stretch * first * second)

    def point(self, speciation: Any, extinction: Any) -> tuple[Floats, Floats]:
        free = _released(speciation, *self.speciation_range)
        net = free - _released(extinction, *self.extinction_range)
        y = np.arcsinh(free * self.time) - np.arcsinh(net * self.time)
        return np.log(free) - _shear(y), y

    def joined(self, other: "RatePlane") -> "RatePlane":
        """The plane that holds both."""
        pairs = zip(self[1:], other[1:], strict=True)
        return RatePlane(self.time, *((min(a[0], b[0]), max(a[1], b[1])) for a, b in pairs))


def _shear(y: Any) -> Floats:
    return 2 * np.tanh(0.38 * y)


def _squeezed(value: Any, lower: float, upper: float) -> tuple[Floats, Floats]:
    shrink = 1 / (1 + value / (upper - lower))
    return lower + value * shrink, shrink**2


def _released(rate: Any, lower: float, upper: float) -> Floats:
    return (rate - lower) / (1 - (rate - lower) / (upper - lower))
