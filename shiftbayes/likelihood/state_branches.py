"""The matrix that carries D up each branch, from the panels' fundamental matrices."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from shiftbayes.likelihood.state_panels import product


class Crossings(NamedTuple):
    """Where a tree lies on the panels.

    Attributes:
        edges: The panels' ends, from the present to the crown.
        panels, weights: For each split and lastly for the present, its panel, and the weights that
            interpolate there.
        factors: Rounds of products in a table of matrices: row n becomes row [round, 0, n] times
            row [round, 1, n]. At first, row n leads from the middle of panel n to that of the next,
            and the rows after those hold the identity.
        passages: For each branch, the row that ends up leading from its bottom's panel to its
            top's. It is the last row if they are the same.
    """

    edges: Any
    panels: Any
    weights: Any
    factors: Any
    passages: Any


def propagators(fundamental: Array, crossings: Crossings, children: Array) -> tuple[Array, Array]:
    """Phi(top) x passage x Phi(bottom)^-1, by state, state, side and split; and its log scale."""
    at_splits = (fundamental[:, :, crossings.panels] * crossings.weights).sum(axis=-1)
    tops = at_splits[:, :, None, :-1]
    bottoms = at_splits[:, :, jnp.minimum(children, children.shape[1])]
    table, log_scales = _passages(fundamental, crossings.factors)
    # Within a panel only the change is computed, so that a very short branch keeps its digits.
    within = crossings.passages == len(log_scales) - 1
    change = product(tops, table[:, :, crossings.passages]) - within * bottoms
    identity = jnp.eye(len(fundamental))[..., None, None]
    return within * identity + product(change, _inverse(bottoms)), log_scales[crossings.passages]


def _passages(fundamental: Array, factors: Array) -> tuple[Array, Array]:
    states, rows = len(fundamental), factors.shape[-1]
    steps = product(_inverse(fundamental[:, :, 1:, 0]), fundamental[:, :, :-1, -1])
    rest = jnp.broadcast_to(jnp.eye(states)[..., None], (states, states, rows - steps.shape[-1]))

    def multiply(state: tuple[Array, Array], pairs: Array) -> tuple[tuple[Array, Array], None]:
        both = state[0][:, :, pairs]
        table = product(both[:, :, 0], both[:, :, 1])
        scales = lax.stop_gradient(table).max(axis=(0, 1))
        return (table / scales, state[1][pairs].sum(axis=0) + jnp.log(scales)), None

    return lax.scan(multiply, (jnp.concatenate([steps, rest], -1), jnp.zeros(rows)), factors)[0]


def _inverse(matrices: Array) -> Array:
    """By Gauss-Jordan elimination. Half a stable panel from the identity, no pivot is small."""
    states = len(matrices)
    numbers = jnp.arange(states).reshape(-1, *[1] * (matrices.ndim - 1))
    for state in range(states):
        in_row, in_column = numbers == state, numbers.swapaxes(0, 1) == state
        row = jnp.where(in_column, 1.0, matrices[None, state]) / matrices[state, state]
        others = jnp.where(in_column, 0.0, matrices) - matrices[:, state, None] * row
        matrices = jnp.where(in_row, row, others)
    return matrices
