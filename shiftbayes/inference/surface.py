"""The likelihood surface as smooth boxes, each of which Newton's method can climb."""

import itertools
from typing import Any, NamedTuple

import jax
import numpy as np

from shiftbayes.inference.newton import climb
from shiftbayes.likelihood.runtime import in_float64
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.model import Model
from shiftbayes.model.parameters import Parameter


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


class Surface:
    """A model's log-likelihood over its free parameters.

    `boxes` are in order, each next to the one before. There is only one unless a shift's age is
    unknown: the likelihood jumps wherever that age passes a split elsewhere in the tree.
    """

    @in_float64
    def __init__(self, model: Model) -> None:
        self.parameters = model.parameters.free
        self.typical = np.array([parameter.typical for parameter in self.parameters])
        self.boxes = [
            Box(*np.array(ranges).T)
            for ranges in itertools.product(*map(_smooth_ranges, self.parameters))
        ]
        self._likelihood = jax.device_put(model.likelihood)

    def climb(self, start: Floats, box: Box, tolerance: float = 1e-12) -> Peak:
        """Stops when less than `tolerance` of log-likelihood is left to gain."""
        summit = climb(self._likelihood, np.array([start, *box, self.typical]), tolerance)
        found: Any = [np.asarray(part)[()] for part in summit]
        return Peak(box, *found)


def floor(parameter: Parameter) -> float:
    """Speciation that splits bear out stops just short of 0, where a likelihood may be 0 / 0."""
    if parameter.kind == "speciation" and parameter.splits:
        return 1e-6 * parameter.typical
    return parameter.lower


def _smooth_ranges(parameter: Parameter) -> list[tuple[float, float]]:
    lowers = [floor(parameter), *parameter.jumps]
    uppers = [*np.nextafter(parameter.jumps, 0), parameter.upper]
    return list(zip(lowers, uppers, strict=True))
