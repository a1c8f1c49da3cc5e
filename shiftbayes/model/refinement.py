"""Checking that a likelihood is computed finely enough, and finding how fine it must be."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from shiftbayes.errors import InputError
from shiftbayes.likelihood.runtime import compiled, in_float64
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.communities import Limits
from shiftbayes.model.likelihood import Likelihood
from shiftbayes.model.limits import RESOLUTION, TooLargeError

if TYPE_CHECKING:
    from shiftbayes.model.model import Model

MOST_PANELS = 200_000
DIAGNOSED = 3  # points at which the cause of an error is sought

evaluate = compiled(Likelihood.__call__)


def _values(likelihood: Likelihood, points: Floats) -> Floats:
    return np.array([evaluate(likelihood, row) for row in points])


def _errors(fine: Floats, rough: Floats) -> Floats:
    """Infinite where only `fine` is a number, and 0 where it is none."""
    errors = np.subtract(fine, rough, out=np.zeros(len(fine)), where=np.isfinite(fine))
    return np.fmin(abs(errors), np.inf)


def with_enough_panels(model: "Model", points: Floats, tolerance: float) -> "Model":
    """Four times as many panels must change the log-likelihood by less than `tolerance`."""
    table: Any = model.likelihood_function.rates

    def values(resolution: int) -> Floats:
        rates = model.rate_table(resolution)
        return _values(dataclasses.replace(model.likelihood_function, rates=rates), points)

    resolution, coarse = model.resolution, values(model.resolution)
    while True:
        fine = values(4 * resolution)
        error = _errors(fine, coarse).max()
        last = 4 * resolution * table.edges.size > MOST_PANELS * model.resolution
        if error <= (max(tolerance, 1e-5) if last else tolerance):
            return model.finer(resolution)
        if last:
            raise InputError(
                f"The rates' integrals over time are still off by {error:.2g} in "
                "log-likelihood at the finest resolution. If a rate function jumps, give "
                "those ages as its `breaks`; otherwise narrow the priors or the ranges of the "
                "slopes."
            )
        resolution, coarse = 4 * resolution, fine


def _abreast(structure: Any, leaves: list[Array], free: Array) -> Array:
    likelihood, stacked = structure.unflatten(leaves)

    def one(limits: tuple[Limits, ...]) -> Array:
        return likelihood.within(limits, abreast="check")(free)

    return jax.vmap(one, axis_name="check")(stacked)


_compare = compiled(_abreast, "structure")


@in_float64
def comparison(likelihood: Likelihood, *limits: tuple[Limits, ...]) -> Callable[[Floats], Floats]:
    """From rows of free parameters to the log-likelihoods within each of the `limits`, at once."""
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *limits)
    leaves, structure = jax.tree.flatten(jax.device_put((likelihood.within(()), stacked)))
    return lambda points: np.array([_compare(structure, leaves, row) for row in points]).T


def with_enough_states(model: "Model", points: Floats, tolerance: float) -> tuple["Model", Floats]:
    """Also its values. Fewer states and terms must change them by less than `tolerance`."""
    while True:
        parts = (*model.hidden_species, RESOLUTION)
        fine, rough = model.comparison(*parts)(points)
        if (errors := _errors(fine, rough)).max() <= tolerance:
            return model, fine
        worst = points[np.argsort(-errors)[:DIAGNOSED]]
        each = {part: _errors(*model.comparison(part)(worst)).max() for part in parts}
        least = min(tolerance / len(parts), max(each.values()))
        factors = {part: 1 + (error >= least) for part, error in each.items()}
        hidden = {name: bound * factors[name] for name, bound in model.hidden_species.items()}
        try:
            model = model.finer(model.resolution * factors[RESOLUTION], hidden)
        except TooLargeError:
            if errors.max() > max(tolerance, 1e-5):
                raise
            return model, fine


def self_checked(model: "Model") -> Callable[[Array], Array]:
    """The log-likelihood for a traced program, which cannot make itself larger.

    It carries a second, far larger likelihood in reserve, and is NaN where that is too small too.
    """
    reserve = model
    for factor in (2, 8):
        with contextlib.suppress(TooLargeError):
            hidden = {name: factor * bound for name, bound in model.hidden_species.items()}
            reserve = model.finer(min(factor, 4) * model.resolution, hidden)

    def attempt(rung: "Model", free: Array, with_gradient: bool, done: Any) -> tuple[Array, ...]:
        # Under `vmap` both branches of a `cond` run, but a budget of nothing skips the loops.
        budget = jnp.where(done, -1.0, max(one.effort.budget for one in rung.limits()))
        fine, rough = (
            rung.likelihood_function.within(rung.limits(*parts, checked=bool(parts)), budget=budget)
            for parts in ((), (*rung.hidden_species, RESOLUTION))
        )
        value, gradient = jax.value_and_grad(fine)(free) if with_gradient else (fine(free), free)
        return value, gradient, jnp.where(value == -jnp.inf, 0.0, abs(value - rough(free)))

    def checked(free: Array, with_gradient: bool) -> tuple[Array, Array]:
        first = attempt(model, free, with_gradient, False)
        done = first[2] <= 1e-5
        value, gradient, error = lax.cond(
            done, lambda: first, lambda: attempt(reserve, free, with_gradient, done)
        )
        return jnp.where(error <= 1e-3, value, jnp.nan), jnp.where(error <= 1e-3, gradient, jnp.nan)

    function = jax.custom_jvp(lambda free: checked(free, False)[0])

    @function.defjvp
    def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        value, gradient = checked(primals[0], True)
        return value, gradient @ tangents[0]

    return jax.jit(function)
