"""Newton's method within bounds, as one compiled program."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from shiftbayes.likelihood.batched import Batchable
from shiftbayes.likelihood.runtime import compiled

MAX_EVALUATIONS = 300
MAX_STEP = 4.0  # in units of a parameter's present size


class Summit(NamedTuple):
    """Where a climb ended, with the log-likelihood and its derivatives there."""

    point: Array
    value: Array
    gradient: Array
    hessian: Array
    converged: Array


def _climb(likelihood: Callable[[Array], Array], vectors: Array, tolerance: Array) -> Summit:
    """A local maximum in the box from `lower` to `upper`, on its wall exactly if it lies there.

    `vectors` stacks the start, `lower`, `upper` and the parameters' typical sizes; each separate
    argument would cost about as much as an iteration. Equal bounds hold a parameter fixed. The
    climb has converged when a further step promises a gain of less than `tolerance`.
    """
    start, lower, upper, typical = vectors

    def gradient_and_rest(point: Array) -> tuple[Array, tuple[Array, Array]]:
        value, gradient = jax.value_and_grad(likelihood)(point)
        return gradient, (value, gradient)

    def iterate(state: tuple[Summit, Array, Array]) -> tuple[Summit, Array, Array]:
        # One call site serves the start and the line search too, which halves the compile time.
        best, step, evaluations = state
        point = _move(best.point, step, lower, upper)
        hessian, (value, gradient) = jax.jacfwd(gradient_and_rest, has_aux=True)(point)
        next_step = _newton_step(point, gradient, hessian, lower, upper, typical)
        trial = Summit(point, value, gradient, hessian, gradient @ next_step < 2 * tolerance)
        # Next to the summit, the gain is smaller than the rounding in the value.
        higher = value >= best.value - 1e-13 * jnp.abs(best.value) - 1e-12
        better = higher & jnp.isfinite(value + gradient.sum() + hessian.sum())
        best = jax.tree.map(lambda new, old: jnp.where(better, new, old), trial, best)
        return best, jnp.where(better, next_step, (point - best.point) / 4), evaluations + 1

    def unfinished(state: tuple[Summit, Array, Array]) -> Array:
        best, step, evaluations = state
        can_move = (evaluations == 0) | jnp.any(step != 0)
        return ~best.converged & can_move & (evaluations < MAX_EVALUATIONS)

    zeros = jnp.zeros_like(start)
    nowhere = Summit(
        jnp.clip(start, lower, upper), jnp.array(-jnp.inf), zeros, jnp.diag(zeros), jnp.array(False)
    )
    return lax.while_loop(unfinished, iterate, (nowhere, zeros, jnp.array(0)))[0]


def _newton_step(
    point: Array, gradient: Array, hessian: Array, lower: Array, upper: Array, typical: Array
) -> Array:
    """An uphill step, for the parameters that the gradient does not press against a bound."""
    held = ((point <= lower) & (gradient <= 0)) | ((point >= upper) & (gradient >= 0))
    size = jnp.where(held, 0.0, jnp.abs(point) + typical)
    curvatures, axes = jnp.linalg.eigh(-hessian * jnp.outer(size, size))
    slopes = (gradient * size) @ axes
    # Absolute curvatures lead away from a saddle; their floor limits the step where it is flat.
    floor = jnp.maximum(jnp.abs(slopes) / MAX_STEP, 1e-10)
    return size * (axes @ (slopes / jnp.maximum(jnp.abs(curvatures), floor)))


def _move(point: Array, step: Array, lower: Array, upper: Array) -> Array:
    """Follow `step` as far as the first wall. Parameters already on a wall slide along it."""
    wall = jnp.where(step < 0, lower, upper)
    reach = jnp.where((step == 0) | (wall == point), jnp.inf, (wall - point) / step)
    length = jnp.minimum(reach.min(), 1.0)
    return jnp.where(reach <= length, wall, jnp.clip(point + length * step, lower, upper))


def _climb_each(likelihoods: Callable[[Array], Array], vectors: Array, tolerances: Array) -> Summit:
    """`_climb` along the first axis. In turn, as side by side all would wait for the slowest."""
    return lax.map(lambda task: _climb(*task), (likelihoods, vectors, tolerances))


climb = Batchable(_climb)
climb_each = compiled(_climb_each)
