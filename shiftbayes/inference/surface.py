"""The likelihood surface as smooth boxes, each of which Newton's method can climb."""

import itertools
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from shiftbayes.inference.newton import climb
from shiftbayes.likelihood.runtime import in_float64
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.likelihood import Likelihood
from shiftbayes.model.model import Model
from shiftbayes.model.parameters import Parameter

TOLERANCE = 1e-12


class Box(NamedTuple):
    lower: Floats
    upper: Floats


class Peak(NamedTuple):
    """The end of a climb in `box`, as NumPy values."""

    box: Box
    point: Floats
    value: float
    gradient: Floats
    hessian: Floats
    converged: bool


class Ascent(NamedTuple):
    """A climb that is yet to be made."""

    likelihood: Likelihood
    start: Floats
    box: Box
    typical: Floats

    @property
    def vectors(self) -> Floats:
        return np.array([self.start, *self.box, self.typical])

    def run(self, tolerance: float = TOLERANCE) -> Peak:
        """Stops when less than `tolerance` of log-likelihood is left to gain."""
        summit = climb(self.likelihood, self.vectors, tolerance)
        found: Any = [np.asarray(part)[()] for part in summit]
        return Peak(self.box, *found)


class Surface:
    """A model's log-likelihood over its free parameters.

    `boxes` are in order, each next to the one before. There is only one unless a shift's age is
    unknown: the likelihood jumps wherever that age passes a split elsewhere in the tree.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.parameters = model, model.parameters.free
        self.typical = np.array([parameter.typical for parameter in self.parameters])
        # Speciation that a split may rest on stops just short of 0, where there is no gradient.
        self._floors = [
            1e-6 * one.typical
            if one.kind == "speciation" and (one.splits or model.unmapped_shift)
            else one.lower
            for one in self.parameters
        ]
        self.boxes = [
            Box(*np.array(ranges).reshape(-1, 2).T)
            for ranges in itertools.product(*map(_smooth_ranges, self.parameters, self._floors))
        ]

    def ascent(self, start: Floats, box: Box) -> Ascent:
        return Ascent(self.model.likelihood_function, start, box, self.typical)

    def run(self, ascent: Ascent, tolerance: float = TOLERANCE) -> Peak:
        """As `Ascent.run`, without copying this surface's arrays to the device every time."""
        if ascent.likelihood is self.model.likelihood_function:
            ascent = ascent._replace(likelihood=self._on_device)
        return ascent.run(tolerance)

    def estimates(self, point: Floats) -> dict[str, float]:
        """The free parameters by name. One that stopped at its floor is at its lower bound."""
        return {
            parameter.name: parameter.lower if value <= floor else float(value)
            for parameter, floor, value in zip(self.parameters, self._floors, point, strict=True)
        }

    def ran_away(self, point: Floats) -> NDArray[np.bool_]:
        """Which rates are so absurd that the climb ended only because the digits ran out."""
        return point > 1e6 * self.typical

    @cached_property
    @in_float64
    def _on_device(self) -> Likelihood:
        return jax.device_put(self.model.likelihood_function)


def _smooth_ranges(parameter: Parameter, floor: float) -> list[tuple[float, float]]:
    uppers = [*np.nextafter(parameter.jumps, 0), parameter.upper]
    return list(zip([floor, *parameter.jumps], uppers, strict=True))
