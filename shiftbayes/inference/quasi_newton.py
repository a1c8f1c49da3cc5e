"""A climb within bounds that copes with kinks, where Newton's method would stall.

A linear law has a kink wherever its ceiling passes a whole number, and the maximum often lies on
one. BFGS with a weak Wolfe search learns a kink as a very high curvature, and so follows it (Lewis
and Overton 2013).
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from shiftbayes.inference.newton import Summit
from shiftbayes.likelihood.batched import Batchable, kept_ready
from shiftbayes.likelihood.runtime import in_float64
from shiftbayes.model.age_rules import Floats

MOST_EVALUATIONS, MOST_TRIALS = 3000, 30
LONGEST_STEP = 1.0
FINEST = 1e-8  # of log-likelihood; the series' ends move by nearly this much


class _Place(NamedTuple):
    position: Floats
    value: float
    slopes: Floats


@Batchable
def value_and_gradient(function: Callable[[Any], Any], point: Any) -> Any:
    value, gradient = jax.value_and_grad(function)(point)
    return jax.numpy.append(gradient, value)


@in_float64
def climb_kinked(function: Any, vectors: Floats, tolerance: float) -> Summit:
    """As `newton.climb`. It has converged when starting afresh gains less than `tolerance`."""
    hill, tolerance = _Hill(kept_ready(function), *vectors[1:]), max(tolerance, FINEST)
    here = hill.at(np.clip(np.arcsinh(vectors[0] / vectors[3]), hill.lower, hill.upper))
    curvature, converged = np.zeros((len(here.position),) * 2), False
    while math.isfinite(here.value) and not converged and hill.evaluations < MOST_EVALUATIONS:
        curvature, before = hill.curvature(here, math.sqrt(tolerance)), here.value
        here = hill.ascend(here, _positive(curvature), tolerance)
        converged = here.value - before < 10 * tolerance
    stretch = vectors[3] * np.cosh(here.position)
    found: Any = (
        *(hill.point(here.position), here.value, here.slopes / stretch),
        *(-curvature / np.outer(stretch, stretch), converged),
    )
    return Summit(*found)


def _positive(curvature: Floats) -> Floats:
    sizes, axes = np.linalg.eigh(curvature)
    return (axes * np.maximum(abs(sizes), 1e-6)) @ axes.T


class _Hill:
    """Positions are asinh(parameter / `scale`), so that a far climb takes few steps."""

    def __init__(self, function: Any, lower: Floats, upper: Floats, scale: Floats) -> None:
        self._function, self._box, self._scale = function, (lower, upper), scale
        self.lower, self.upper = np.arcsinh(lower / scale), np.arcsinh(upper / scale)
        self.evaluations = 0

    def point(self, position: Floats) -> Floats:
        inside = np.where(position >= self.upper, self._box[1], self._scale * np.sinh(position))
        return np.where(position <= self.lower, self._box[0], inside)

    def at(self, position: Floats) -> _Place:
        self.evaluations += 1
        found = np.asarray(value_and_gradient(self._function, self.point(position)))
        if not np.isfinite(found).all():
            return _Place(position, -math.inf, np.zeros(len(position)))
        return _Place(position, found[-1], found[:-1] * self._scale * np.cosh(position))

    def curvature(self, here: _Place, step: float) -> Floats:
        """Minus the Hessian, by differences. No step is taken in a parameter that is held."""
        rows, known = np.zeros((len(here.position),) * 2), np.zeros(len(here.position))
        for index in np.flatnonzero(self.lower < self.upper):
            for move in (step, -step):
                moved = here.position.copy()
                moved[index] += move
                inside = self.lower[index] <= moved[index] <= self.upper[index]
                if inside and math.isfinite((there := self.at(moved)).value):
                    rows[index], known[index] = (here.slopes - there.slopes) / move, 1
                    break
        return (rows + rows.T) / np.maximum(known[:, None] + known, 1)

    def ascend(self, here: _Place, curvature: Floats, tolerance: float) -> _Place:
        while self.evaluations < MOST_EVALUATIONS:
            step = self._step(here, curvature)
            if here.slopes @ step < 2 * tolerance:
                break
            there = self._search(here, step, tolerance)
            if there is here:
                break
            moved, change = there.position - here.position, here.slopes - there.slopes
            pushed = curvature @ moved
            # Powell's damping keeps the curvature positive where the hill is not.
            if (seen := moved @ change) < 0.2 * (expected := moved @ pushed):
                change = pushed + 0.8 * expected / (expected - seen) * (change - pushed)
            curvature = curvature + np.outer(change, change) / (moved @ change)
            curvature -= np.outer(pushed, pushed) / expected
            here = there
        return here

    def _step(self, here: _Place, curvature: Floats) -> Floats:
        """Newton's, for the parameters that it does not press against a bound."""
        low, high = here.position <= self.lower, here.position >= self.upper
        free = ~((low & (here.slopes <= 0)) | (high & (here.slopes >= 0)))
        while True:
            step = np.zeros(len(free))
            step[free] = np.linalg.lstsq(curvature[free][:, free], here.slopes[free], 1e-15)[0]
            if not (pressed := (low & (step < 0)) | (high & (step > 0))).any():
                return step
            free &= ~pressed

    def _search(self, here: _Place, step: Floats, tolerance: float) -> _Place:
        """A place that is higher, and where the slope along `step` has fallen; or else `here`."""
        wall = np.where(step < 0, self.lower, self.upper)
        reach = np.divide(
            wall - here.position, step, out=np.full(len(step), np.inf), where=step != 0
        )
        longest = min(reach.min(), LONGEST_STEP / abs(step).max())
        rise, best, short = here.slopes @ step, here, 0.0
        length, long, beyond = min(1.0, float(longest)), math.inf, here
        for _ in range(MOST_TRIALS):
            there = self.at(np.where(reach <= length, wall, here.position + length * step))
            if there.value < here.value + 1e-4 * length * rise:
                long, beyond = length, there
            elif there.slopes @ step < 0.9 * rise or length == longest:
                return there
            else:
                short, best = length, there
            if long == math.inf:
                length = min(4 * length, longest)
                continue
            if (long - short) * rise < tolerance:
                break
            # Where the two ends' tangents meet is a kink's place, and the middle of a parabola.
            near, far, span = best.slopes @ step, beyond.slopes @ step, long - short
            share = 0.3
            if math.isfinite(beyond.value) and far < near:
                share = 1.05 * float(
                    (beyond.value - best.value - far * span) / ((near - far) * span)
                )
            length = short + span * min(max(share, 0.01), 0.7)
        return best
