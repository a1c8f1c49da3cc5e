"""The likelihood surface as smooth boxes, each of which Newton's method can climb."""

from bisect import bisect_right
from collections.abc import Generator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from numpy.typing import NDArray

from shiftbayes.errors import InputError
from shiftbayes.inference.newton import climb
from shiftbayes.inference.quasi_newton import climb_kinked
from shiftbayes.likelihood.runtime import compiled, in_float64
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.diversity_laws import capacity_of, crowding_of
from shiftbayes.model.likelihood import Likelihood
from shiftbayes.model.model import Model
from shiftbayes.model.parameters import Parameter

TOLERANCE = 1e-12
STEEPEST = 12.0  # a slope that changes its rate by a factor of exp(12) counts as infinite
FASTEST = (
    200.0  # and so does this multiple of its typical size, for a rate where species are counted
)
AT_ONCE = 64

Result = TypeVar("Result")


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

    likelihood: Any  # or a posterior's `Target`
    start: Floats
    box: Box
    typical: Floats

    @property
    def vectors(self) -> Floats:
        return np.array([self.start, *self.box, self.typical])

    def run(self, tolerance: float = TOLERANCE) -> Peak:
        """Stops when less than `tolerance` of log-likelihood is left to gain."""
        method = climb_kinked if self.likelihood.is_costly else climb
        summit = method(self.likelihood, self.vectors, tolerance)
        found: Any = [np.asarray(part)[()] for part in summit]
        return Peak(self.box, *found)


# Yields the climbs that it needs next and is sent their ends, so that many trees can share a batch.
Search = Generator[list[Ascent], list[Peak], Result]


class Surface:
    """A model's log-likelihood over its free parameters.

    It jumps wherever an unknown age passes a split of the shift's parent. With one such age,
    `boxes` are the smooth stretches in order. Several would make too many, so the surface is then
    `jumpy`, and its one box is all of it.

    A point holds each K as its crowding, so that an infinite K is a bound like any other.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.parameters = model, model.parameters.free
        if uncertain := [one.name for one in self.parameters if one.kind == "fraction"]:
            raise InputError(
                f"Maximum likelihood cannot take an uncertain fraction, {uncertain[0]}: other "
                "rates would fit as well at another one. Give a number, or sample the posterior."
            )
        likelihood = model.likelihood_function
        self.likelihood = likelihood if model.states else replace(likelihood, capacities=())
        self.typical = self.point_of([parameter.typical for parameter in self.parameters])
        self.middle = self.point_of([parameter.middle for parameter in self.parameters])
        self.ages, self.rates, self.slopes, self.capacities, self._positive = (
            np.array([test(parameter) for parameter in self.parameters], bool)
            for test in (
                lambda p: p.kind == "age",
                lambda p: p.is_rate,
                lambda p: p.kind == "slope",
                lambda p: p.kind == "capacity",
                lambda p: p.is_rate and p.in_power_law,
            )
        )
        self.jumpy = self.ages.sum() > 1
        self.whole = Box(*np.array([self._range(one) for one in self.parameters]).reshape(-1, 2).T)
        self.held: list[Peak] = []  # the highest points found with one parameter held
        self.boxes = [self.whole]
        if self.ages.sum() == 1:
            starts = [self.whole.lower[-1], *self.parameters[-1].jumps]
            self.boxes = [self.cell(np.full(len(self.ages), age), self.whole) for age in starts]

    def point_of(self, values: Any) -> Floats:
        pairs = zip(self.parameters, values, strict=True)
        return np.array(
            [crowding_of(v, p.in_power_law) if p.kind == "capacity" else v for p, v in pairs], float
        )

    def values_of(self, point: Floats) -> Floats:
        pairs = zip(self.parameters, point, strict=True)
        return np.array(
            [capacity_of(v, p.in_power_law) if p.kind == "capacity" else v for p, v in pairs], float
        )

    def cell(self, point: Floats, box: Box) -> Box:
        """The smooth part of `box` that holds `point`."""
        lower, upper = box.lower.copy(), box.upper.copy()
        for index in np.flatnonzero(self.ages):
            jumps = self.parameters[index].jumps
            place = bisect_right(jumps, point[index])
            lower[index] = max([lower[index], *jumps[max(place - 1, 0) : place]])
            upper[index] = min([upper[index], *np.nextafter(jumps[place : place + 1], 0)])
        return Box(lower, upper)

    def ascent(self, start: Floats, box: Box, term: Likelihood | None = None) -> Ascent:
        """On the whole likelihood, or on one `term` of it."""
        likelihood = self.likelihood if term is None else replace(term, capacities=())
        # A power law sees its rates' logarithms.
        return Ascent(
            likelihood, start, box, np.where(self._positive, self.whole.lower, self.typical)
        )

    def run(self, search: Search[Result], tolerance: float = TOLERANCE) -> Result:
        """Make a search's climbs one by one, copying the arrays to the device only once."""
        try:
            ascents = next(search)
            while True:
                ascents = search.send([self._climb(ascent, tolerance) for ascent in ascents])
        except StopIteration as end:
            return end.value

    def values(self, points: Floats) -> Floats:
        """At up to `AT_ONCE` points."""
        padded = np.resize(points, (AT_ONCE, len(self.typical)))
        found = np.asarray(_values(self._on_device, padded, len(points)))[: len(points)]
        return np.where(np.isnan(found), -np.inf, found)

    def estimates(self, point: Floats) -> dict[str, float]:
        """The free parameters by name. One that stopped at a wall of ours is at its own bound."""
        lower, upper = (np.array([getattr(p, end) for p in self.parameters]) for end in Box._fields)
        values = np.where((point <= self.whole.lower) & ~self._positive, lower, point)
        values = np.where(point >= self.whole.upper, upper, values)
        values = np.where(self.capacities, self.values_of(point), values)
        return dict(zip(self.model.parameters.free_names, values.tolist(), strict=True))

    def idle(self, point: Floats) -> NDArray[np.bool_]:
        """Which could be anything: the slopes of rates that are zero, and a declining clade's K."""
        parameters = self.model.parameters
        values = parameters.complete(self.estimates(point))
        slopes = [parameters[name] for name in parameters.names if parameters[name].level]
        busy = {parameters.tied.get(one.name, one.name) for one in slopes if values[str(one.level)]}
        busy |= {
            parameters.tied.get(one.capacity, one.capacity)
            for one in self.model.regulations
            if not (one.law.balanced and values[one.extinction] >= values[one.speciation])
        }
        return (self.slopes | self.capacities) & [one.name not in busy for one in self.parameters]

    def ran_away(self, point: Floats) -> NDArray[np.bool_]:
        """Which are so absurd that the climb ended only at a wall, or for want of digits."""
        walled = (self.slopes | self.rates) & (abs(point) >= self.whole.upper)
        return walled | self.rates & (point > 1e6 * self.typical)

    def vanishing(self, point: Floats) -> NDArray[np.bool_]:
        """Which rates of a power law are as near to the 0 that it cannot take as a climb goes."""
        return self._positive & (point <= self.whole.lower)

    def _range(self, one: Parameter) -> tuple[float, float]:
        if one.kind == "slope":
            return -STEEPEST * one.typical, STEEPEST * one.typical
        if one.kind == "capacity":
            return 0.0, float(crowding_of(one.lower, one.in_power_law))
        upper = FASTEST * one.typical if one.is_rate and self.model.hidden_species else one.upper
        # Speciation that a split may rest on stops just short of 0, where there is no gradient.
        needed = one.splits or self.model.unmapped_shift or len(self.model.shifts) > 1
        positive = (one.kind == "speciation" and needed) or (one.is_rate and one.in_power_law)
        return 1e-6 * one.typical if positive else one.lower, upper

    def _climb(self, ascent: Ascent, tolerance: float) -> Peak:
        if ascent.likelihood is self.likelihood:
            ascent = ascent._replace(likelihood=self._on_device)
        return ascent.run(tolerance)

    @cached_property
    @in_float64
    def _on_device(self) -> Likelihood:
        return jax.device_put(self.likelihood)


@compiled
def _values(likelihood: Likelihood, points: jax.Array, count: int) -> jax.Array:
    def fill(row: int, found: jax.Array) -> jax.Array:
        return found.at[row].set(likelihood(points[row]))

    return jax.lax.fori_loop(0, count, fill, points[:, 0])
