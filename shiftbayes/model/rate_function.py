"""A rate as the user's own function of age."""

import hashlib
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftbayes.errors import InputError, finite_number


class RateFunction:
    """A rate law of your own.

    Args:
        function: `function(age, **parameters)` gives the rate at one age, using `jax.numpy`.
        parameters: By name, each parameter's lowest and highest value. The rate must not be
            negative anywhere in these ranges. The default priors are uniform on them. In a model, a
            parameter `peak` of the main clade's speciation is `lambda_peak_M`.
        breaks: Ages at which the function jumps or has a corner.
    """

    argument = "age"

    def __init__(
        self,
        function: Callable[..., Any],
        parameters: Mapping[str, tuple[float, float]],
        *,
        breaks: Sequence[float] = (),
    ) -> None:
        self.function, self.ranges = function, {}
        self.breaks = tuple(finite_number(age, "A break") for age in breaks)
        for name, ends in parameters.items():
            if not re.fullmatch(r"\w+", name) or np.shape(ends) != (2,):
                raise InputError(f"Give the parameter {name!r} a plain name and (lowest, highest).")
            lower, upper = (finite_number(end, f"Each end of the range of {name}") for end in ends)
            if lower >= upper:
                raise InputError(f"The range of {name} is empty. Give the lowest value first.")
            self.ranges[name] = (lower, upper)

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", "function")
        return f"{type(self).__name__}({name}, {self.ranges})"

    def __call__(self, ages: Any, values: Any) -> Any:
        """In JAX: the rate at any array of ages, for one vector of the parameters."""
        import jax.numpy as jnp

        named = dict(zip(self.ranges, values, strict=True))
        return jnp.vectorize(lambda age: jnp.asarray(self.function(age, **named), float))(ages)

    def rates(self, ages: NDArray[np.float64], rows: NDArray[np.float64]) -> NDArray[np.float64]:
        """In NumPy, checked: a row of rates for each row of the parameters."""
        try:
            rates = np.asarray(self._compiled(ages, rows))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{self!r} must take {self.argument} and its parameters by name, use jax.numpy, "
                f"and return one number. It failed with: {str(error).splitlines()[0]}"
            ) from error
        if len(bad := np.argwhere(~((rates >= 0) & np.isfinite(rates)))):
            row, place = bad[0]
            values = ", ".join(f"{n} = {v:g}" for n, v in zip(self.ranges, rows[row], strict=True))
            raise InputError(
                f"The rate function gives {rates[row, place]:g} at {self.argument} {ages[place]:g}"
                f"{' with ' * bool(values)}{values}. A rate must be finite and not negative: "
                "narrow the parameters' ranges, or change the function."
            )
        return rates

    def effect(self, oldest: float) -> str:
        """A hash of its rates, which tells it from another function of the same name."""
        return hashlib.sha256(self.check_ranges(oldest).tobytes()).hexdigest()

    def check_ranges(self, oldest: float) -> NDArray[np.float64]:
        """Try the corners of the ranges and points between, so that no fit can walk into a hole."""
        corners = list(itertools.islice(itertools.product(*self.ranges.values()), 256))
        lower, upper = np.array(list(self.ranges.values())).reshape(-1, 2).T
        inside = np.random.default_rng(0).uniform(lower, upper, (128, len(lower)))
        return self.rates(self.tried_at(oldest), np.vstack([corners, inside]))

    def tried_at(self, oldest: float) -> NDArray[np.float64]:
        return np.linspace(0, oldest, 513)

    @cached_property
    def _compiled(self) -> Callable[..., Any]:
        import jax

        from shiftbayes.likelihood.runtime import compiled

        return compiled(jax.vmap(self.__call__, (None, 0)))
