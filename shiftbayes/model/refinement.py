"""Checking that a likelihood is computed finely enough, and finding how fine it must be."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from shiftbayes.errors import InputError
from shiftbayes.likelihood.runtime import compiled, in_float64
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.communities import Limits
from shiftbayes.model.likelihood import Likelihood
from shiftbayes.model.limits import RESOLUTION, TooLargeError, limits_of

if TYPE_CHECKING:
    from shiftbayes.model.model import Model

MOST_PANELS = 200_000
DIAGNOSED = 3  # points at which the cause of an error is sought

AnyModel = TypeVar("AnyModel", bound="Model")

evaluate = compiled(Likelihood.__call__)


def finer(
    model: AnyModel, resolution: int, hidden_species: Mapping[str, int] | None = None
) -> AnyModel:
    """The model at no less than `resolution`, and with any new bounds."""
    bounds, resolution = hidden_species or model.hidden_species, max(resolution, model.resolution)
    if (resolution, bounds) == (model.resolution, model.hidden_species):
        return model
    if (key := (resolution, *bounds.values())) not in model.refinements:
        given = {"hidden_species": hidden_species} if hidden_species else {}
        model.refinements[key] = model.replace(resolution=resolution, **given)
    return model.refinements[key]


def precise(model: "Model") -> "Model":
    """Where a value is wanted to many digits, a model that counts species starts finer."""
    several = model.shared_diversity and model.shifts
    return finer(model, 2 if several else 4) if model.hidden_species else model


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
            return finer(model, resolution)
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
def comparison(model: "Model", points: Floats, *rougher: str) -> Floats:
    """Two rows of log-likelihoods: within the model's limits, and with these parts rougher."""
    if rougher not in model.refinements:
        limits = limits_of(model), limits_of(model, *rougher)
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *limits)
        on_device = jax.device_put((model.likelihood_function.within(()), stacked))
        model.refinements[rougher] = jax.tree.flatten(on_device)
    leaves, structure = model.refinements[rougher]
    return np.array([_compare(structure, leaves, row) for row in points]).T


def with_enough_states(model: "Model", points: Floats, tolerance: float) -> tuple["Model", Floats]:
    """Also its values. Fewer states and terms must change them by less than `tolerance`."""
    while True:
        parts = (*model.hidden_species, RESOLUTION)
        fine, rough = comparison(model, points, *parts)
        if (errors := _errors(fine, rough)).max() <= tolerance:
            return model, fine
        worst = points[np.argsort(-errors)[:DIAGNOSED]]
        each = {part: _errors(*comparison(model, worst, part)).max() for part in parts}
        least = min(tolerance / len(parts), max(each.values()))
        factors = {part: 1 + (error >= least) for part, error in each.items()}
        hidden = {name: bound * factors[name] for name, bound in model.hidden_species.items()}
        try:
            model = finer(model, model.resolution * factors[RESOLUTION], hidden)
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
            reserve = finer(model, min(factor, 4) * model.resolution, hidden)

    def attempt(rung: "Model", free: Array, with_gradient: bool, done: Any) -> tuple[Array, ...]:
        # Under `vmap` both branches of a `cond` run, but a budget of nothing skips the loops.
        budget = jnp.where(done, -1.0, max(one.effort.budget for one in limits_of(rung)))
        limits = limits_of(rung, checked=False), limits_of(rung, *rung.hidden_species, RESOLUTION)
        fine, rough = (rung.likelihood_function.within(one, budget=budget) for one in limits)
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
