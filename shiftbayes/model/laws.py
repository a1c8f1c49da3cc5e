"""How each regime's rates depend on time or on diversity, and what their parameters are called."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftbayes.errors import InputError, finite_number, listing, nearest_names
from shiftbayes.model.curves import Curve
from shiftbayes.model.diversity_laws import DIVERSITY_LAWS, DiversityFunction, DiversityLaw
from shiftbayes.model.rate_function import RateFunction
from shiftbayes.model.shift import MAIN

RATES = ("lambda", "mu")
NAMED_LAWS = ("constant", "exponential", *DIVERSITY_LAWS)
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Piecewise:
    """A rate that is constant between `ages`. Its parameters are numbered from the oldest, 1."""

    ages: Sequence[float]


class Piece(NamedTuple):
    """From age `old` to `young` the rate is `level` x exp(`slope` x driver); both are names."""

    young: float
    old: float
    label: str
    level: str
    slope: str | None
    capacity: str | None = None


@dataclass(frozen=True)
class Law:
    """Any law. `driver` is "age", a `Curve` or nothing; `breaks` are oldest first.

    A law of `diversity` belongs to the rate that it changes. If `shared`, its K is every regime's.
    """

    breaks: tuple[float, ...] = ()
    driver: str | Curve | None = None
    function: RateFunction | None = None
    diversity: DiversityLaw | None = None
    shared: bool = False

    @property
    def is_dependent(self) -> bool:
        """Whether it depends on diversity."""
        return self.diversity is not None or isinstance(self.function, DiversityFunction)

    @property
    def is_trend(self) -> bool:
        """Whether it changes with time between its breaks."""
        return bool(self.driver or self.function) and not self.is_dependent

    def drive(self, ages: Floats) -> Floats:
        return self.driver.change(ages) if isinstance(self.driver, Curve) else ages

    @property
    def corners(self) -> Floats:
        """The ages at which the rate is not smooth."""
        knots = self.driver.ages if isinstance(self.driver, Curve) else ()
        return np.concatenate([self.breaks, knots, self.function.breaks if self.function else ()])


CONSTANT = Law()


class RegimeRate(NamedTuple):
    """A law as it serves one `rate` ("lambda" or "mu") of a regime that began by age `start`."""

    law: Law
    rate: str
    regime: str
    start: float

    @property
    def pieces(self) -> list[Piece]:
        """Oldest first, without those that ended before the regime began."""
        if self.law.function:
            return []
        ends, pieces = [np.inf, *self.law.breaks, 0.0], []
        for number, (old, young) in enumerate(pairwise(ends), 1):
            label = numbered(self.regime, number) if self.law.breaks else self.regime
            slope = f"{self.rate}_slope_{label}" if self.law.driver else None
            capacity = ("K" if self.law.shared else f"K_{label}") if self.law.diversity else None
            pieces.append(Piece(young, old, label, f"{self.rate}_{label}", slope, capacity))
        return [piece for piece in pieces if piece.young < self.start]

    @property
    def names(self) -> list[str]:
        if self.law.function:
            return [f"{self.rate}_{name}_{self.regime}" for name in self.law.function.ranges]
        return [name for p in self.pieces for name in (p.level, p.slope, p.capacity) if name]

    def at(self, ages: Floats, values: Mapping[str, float]) -> Floats:
        """The rate itself. At a break it is the younger piece's."""
        if self.law.function:
            return self.law.function.rates(
                ages, np.array([[values[n] for n in self.names]], float)
            )[0]
        rates, driver = np.zeros(len(ages)), self.law.drive(ages)
        for piece in self.pieces:
            inside, slope = ages <= piece.old, values[piece.slope] if piece.slope else 0.0
            rates[inside] = values[piece.level] * np.exp(slope * driver[inside])
        return rates

    def check(self, oldest: float) -> None:
        if isinstance(self.law.driver, Curve):
            what = "the tree" if self.regime == MAIN else f"regime {self.regime}"
            self.law.driver.check_covers(oldest, what)
        if self.law.function:
            self.law.function.check_ranges(oldest)
        if self.regime == MAIN and self.law.breaks and self.law.breaks[0] >= oldest:
            raise InputError(
                f"The rates cannot change at age {self.law.breaks[0]:g}: the tree begins at "
                f"{oldest:g}. Give a younger age."
            )

    @property
    def settings(self) -> dict[str, Any]:
        """Plain values, for the record of a run."""
        law, driver = self.law, self.law.driver
        kind = "curve" if isinstance(driver, Curve) else "exponential" if driver else "constant"
        kind = law.diversity.name if law.diversity else kind
        return {
            "law": repr(law.function) if law.function else kind,
            "breaks": list(law.breaks),
            "levels": {piece.label: piece.level for piece in self.pieces},
            **({"diversity": True} if law.is_dependent else {}),
            **({"curve": driver.description} if isinstance(driver, Curve) else {}),
        }


Laws = dict[str, tuple[RegimeRate, ...]]  # by regime, speciation and then extinction


def numbered(name: str, number: int) -> str:
    """M1, but S1_1: a name that ends in a digit is kept apart from the number."""
    return f"{name}{'_' * name[-1].isdigit()}{number}"


def resolve_laws(
    rates: Any, epochs: Sequence[float], starts: Mapping[str, float], shared: bool = False
) -> Laws:
    """From `Model`'s arguments, and each regime's oldest start."""
    chosen = dict(rates) if isinstance(rates, Mapping) else dict.fromkeys(RATES, rates)
    keys = [*RATES, *starts, *(f"{rate}_{regime}" for regime in starts for rate in RATES)]
    for key in chosen:
        if key not in keys:
            raise InputError(
                f"A rate law was given for {key!r}, which is no rate or regime. Use one such as "
                f"{listing(nearest_names(str(key), keys) or keys)}."
            )
    ages, laws = _ages(epochs), {}
    chosen = {key: _law(law) for key, law in chosen.items()}
    _check_keys(chosen)
    for regime, start in starts.items():
        pair = []
        for rate in RATES:
            key = next((key for key in (f"{rate}_{regime}", regime, rate) if key in chosen), None)
            law = CONSTANT if key is None else chosen[key]
            if law.diversity:
                law = replace(law, shared=shared) if law.diversity.rate == rate else CONSTANT
            if ages and regime == MAIN:
                if law.breaks or law.function:
                    raise InputError(f"The law of {rate}_{MAIN} cannot be combined with epochs.")
                law = replace(law, breaks=ages)
            pair.append(RegimeRate(law, rate, regime, start))
        laws[regime] = tuple(pair)
    _check_diversity(laws, shared)
    names = [name for pair in laws.values() for rate in pair for name in rate.names]
    if twice := [name for name in names if names.count(name) > 1 and name != "K"]:
        raise InputError(f"Two parameters would be called {twice[0]!r}. Rename a shift.")
    return laws


def parameter_names(laws: Laws) -> list[str]:
    return list(dict.fromkeys(n for pair in laws.values() for rate in pair for n in rate.names))


def depends_on_diversity(rates: Iterable[RegimeRate]) -> bool:
    return any(rate.law.is_dependent for rate in rates)


def epoch_ends(rates: Iterable[RegimeRate]) -> Floats:
    """The ages at which any of these rates' pieces end, oldest first, and so 0 last."""
    return np.unique([0.0, *(piece.young for rate in rates for piece in rate.pieces)])[::-1]


def formula_of(pair: Sequence[RegimeRate], rate: RegimeRate, young: float) -> tuple[Any, list[str]]:
    """A rate as a function of n, or None, and its parameters, just before the age `young`."""

    def piece(one: RegimeRate) -> Piece:
        return next(piece for piece in one.pieces if piece.young <= young)

    if rate.law.function:
        return rate.law.function, rate.names
    if rate.law.diversity:
        return rate.law.diversity, [*(piece(one).level for one in pair), str(piece(rate).capacity)]
    return None, [piece(rate).level]


def _check_keys(chosen: Mapping[str, Law]) -> None:
    for key, law in chosen.items():
        rate = key.partition("_")[0]
        elsewhere = any(other == law for k, other in chosen.items() if not k.startswith(rate))
        if law.diversity and rate in RATES and rate != law.diversity.rate and not elsewhere:
            raise InputError(
                f"{law.diversity.name} is a law of {law.diversity.rate}, but was given for "
                f"{key}. Give it for {law.diversity.rate}, or for a regime."
            )


def _check_diversity(laws: Laws, shared: bool) -> None:
    for regime, pair in laws.items():
        if any(rate.law.is_trend for rate in pair) and (shared or depends_on_diversity(pair)):
            raise InputError(
                f"Regime {regime} counts its species, so its rates cannot also follow a trend in "
                "time. Keep the other rate constant, or use epochs."
            )
        if all(r.law.is_dependent for r in pair) and any(r.law.diversity for r in pair):
            raise InputError(
                f"Both rates of regime {regime} depend on diversity, but a named law keeps the "
                "other rate constant. Give one law, or a DiversityFunction for each rate."
            )
    every = [rate for pair in laws.values() for rate in pair]
    if shared and not depends_on_diversity(every):
        raise InputError(
            "Shared diversity needs rates that depend on it. Give a law such as linear_speciation."
        )
    if shared and len({rate.law.diversity.power for rate in every if rate.law.diversity}) > 1:
        raise InputError("One K cannot serve both a linear and a power law. Use one kind.")


def is_constant(laws: Laws) -> bool:
    return all(rate.law == CONSTANT for pair in laws.values() for rate in pair)


def _law(given: Any) -> Law:
    if isinstance(given, Law):
        return given
    if isinstance(given, Piecewise):
        return Law(breaks=_ages(given.ages))
    if isinstance(given, Curve):
        return Law(driver=given)
    if isinstance(given, RateFunction):
        return Law(function=given)
    named = {"constant": CONSTANT, "exponential": Law(driver="age")}
    named |= {name.lower(): Law(diversity=law) for name, law in DIVERSITY_LAWS.items()}
    if not isinstance(given, str) or given.lower() not in named:
        raise InputError(
            f"Unknown rate law {given!r}. Choose from {listing(NAMED_LAWS, 10)}, or give a "
            "Piecewise, a Curve, a RateFunction or a DiversityFunction."
        )
    return named[given.lower()]


def _ages(given: Any) -> tuple[float, ...]:
    ages = [] if given is None else [given] if np.ndim(given) == 0 else given
    ages = sorted((finite_number(age, "The age of a change") for age in ages), reverse=True)
    if ages and (ages[-1] <= 0 or len(set(ages)) < len(ages)):
        raise InputError(f"The ages of changes must be positive and different, not {given!r}.")
    return tuple(ages)
