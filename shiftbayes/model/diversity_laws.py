"""How a rate depends on n, the number of living species. NumPy and JAX arrays both serve."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shiftbayes.errors import InputError, finite_number
from shiftbayes.model.rate_function import RateFunction

MOST_SPECIES = 10**9  # at which a user's function is tried


def _linear_speciation(xp: Any, n: Any, speciation: Any, extinction: Any, crowding: Any) -> Any:
    return _not_negative(xp, speciation - _surplus(xp, speciation, extinction) * n * crowding)


def _zero_at_capacity(xp: Any, n: Any, speciation: Any, extinction: Any, crowding: Any) -> Any:
    return speciation * _not_negative(xp, 1 - n * crowding)


def _power_speciation(xp: Any, n: Any, speciation: Any, extinction: Any, crowding: Any) -> Any:
    return speciation * xp.exp(-_power(xp, n, speciation, extinction, crowding))


def _linear_extinction(xp: Any, n: Any, speciation: Any, extinction: Any, crowding: Any) -> Any:
    return extinction + _surplus(xp, speciation, extinction) * n * crowding


def _power_extinction(xp: Any, n: Any, speciation: Any, extinction: Any, crowding: Any) -> Any:
    return extinction * xp.exp(xp.minimum(_power(xp, n, speciation, extinction, crowding), 200.0))


def _not_negative(xp: Any, rate: Any) -> Any:
    # Unlike `maximum`, this gives the whole derivative at 0.
    return xp.where(rate >= 0, rate, 0.0)


def _surplus(xp: Any, speciation: Any, extinction: Any) -> Any:
    return _not_negative(xp, speciation - extinction)


def _power(xp: Any, n: Any, speciation: Any, extinction: Any, crowding: Any) -> Any:
    log_ratio = xp.log(speciation + 1e-100) - xp.log(extinction + 1e-100)
    return _not_negative(xp, log_ratio) * crowding * xp.log1p(n)


class DiversityLaw(NamedTuple):
    """The law of one `rate`, given n, lambda, mu and the crowding, which is 0 if K is infinite.

    If it is `balanced`, speciation equals extinction at K. That takes lambda > mu: a clade that
    declines from the start has no K, and keeps its rates.
    """

    name: str
    rate: str
    formula: Callable[..., Any]
    power: bool = False
    balanced: bool = True

    def __call__(self, counts: Any, values: Any) -> Any:
        return self.formula(counts.__array_namespace__(), counts, *values)

    @property
    def has_ceiling(self) -> bool:
        """Whether speciation stops altogether at some number of species."""
        return self.rate == "lambda" and not self.power


DIVERSITY_LAWS = {
    law.name: law
    for law in (
        DiversityLaw("linear_speciation", "lambda", _linear_speciation),
        DiversityLaw("linear_speciation_zero_at_K", "lambda", _zero_at_capacity, balanced=False),
        DiversityLaw("power_speciation", "lambda", _power_speciation, power=True),
        DiversityLaw("linear_extinction", "mu", _linear_extinction),
        DiversityLaw("power_extinction", "mu", _power_extinction, power=True),
    )
}


def check_capacity(value: Any, name: str) -> float:
    """Infinity is allowed, and means constant rates."""
    number = value if isinstance(value, float) and value == np.inf else finite_number(value, name)
    if number < 1:
        raise InputError(
            f"{name} is a number of species, so it must be at least 1, not {number:g}."
        )
    return float(number)


def crowding_of(capacity: Any, power: bool, xp: Any = np) -> Any:
    """1 / K, or 1 / log(1 + K) for a power law. The rates are smooth in it, down to 0."""
    return 1 / (xp.log1p(capacity) if power else capacity)


def capacity_of(crowding: float, power: bool) -> float:
    with np.errstate(divide="ignore", over="ignore"):
        inverse = 1 / np.float64(crowding)
        return float(np.expm1(inverse) if power else inverse)


class DiversityFunction(RateFunction):
    """A law of diversity dependence of your own, for one rate.

    Args:
        function: `function(n, **parameters)` gives the rate when the regime has n living species,
            using `jax.numpy`.
        parameters: As in `RateFunction`. The rate must not be negative at any n.
    """

    argument = "n"

    def __init__(
        self, function: Callable[..., Any], parameters: dict[str, tuple[float, float]]
    ) -> None:
        super().__init__(function, parameters)

    def __call__(self, ages: Any, values: Any) -> Any:
        """The rate at n = 0 is never used, and 1 / n is a natural law."""
        return super().__call__(ages + (ages == 0), values)

    def tried_at(self, oldest: float) -> Any:
        return np.unique(np.geomspace(1, MOST_SPECIES, 513).round())
