"""Pruning from the tips to the root, a batch of splits at a time, and its gradient."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from shiftbayes.likelihood.state_root import Root, log_at_root, root_weights

BATCH = 16


class Splits(NamedTuple):
    """A tree's splits in two, children before parents, and padded.

    Attributes:
        children: By side and split, the child's row among the splits followed by the tips.
        above: Each split's own branch, as its side times the number of rows plus its parent.
        starts: The first row of each batch. A batch's first rows depend only on earlier batches,
            and its others are computed again by later ones.
        batches, count: How many batches and splits there are. The last split is the root.
        tips: D at each tip.
        floor: Added to each D, of which the sum is 1. A tiny one shows whether underflow mattered.
    """

    children: Any
    above: Any
    starts: Any
    batches: Any
    count: Any
    tips: Any
    floor: Any


@jax.custom_jvp
def prune(branches: Array, root: Root, splits: Splits) -> Array:
    """The log-likelihood, if each split multiplies what its two `branches` make of its children."""
    partials, sums = _upwards(branches, splits)
    return log_at_root(partials[splits.count - 1], root) + _log_scale(sums, splits)


@prune.defjvp
def _prune_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    # Reverse mode would copy every partial at every batch, and need a fixed number of batches.
    branches, root, splits = primals
    partials, sums = _upwards(branches, splits)
    value, (by_partial, by_root) = jax.value_and_grad(log_at_root, (0, 1))(
        partials[splits.count - 1], root
    )
    slope = (_by_branches(branches, partials, sums, by_partial, splits) * tangents[0]).sum()
    slope += sum(jnp.vdot(*pair) for pair in zip(by_root, tangents[1], strict=True))
    return value + _log_scale(sums, splits), slope


def branch_slopes(branches: Array, root: Root, splits: Splits) -> Array:
    """The derivatives of log(sum_i w_i D_i) in `branches`, with the root's weights w held.

    Times `branches`, they are the chances of each pair of states at a branch's top and bottom.
    """
    partials, sums = _upwards(branches, splits)
    weights = root_weights(partial := partials[splits.count - 1], root)
    return _by_branches(branches, partials, sums, weights / (weights @ partial), splits)


def _by_branches(
    branches: Array, partials: Array, sums: Array, at_root: Array, splits: Splits
) -> Array:
    below = jnp.moveaxis(partials[splits.children], -1, 0)
    sisters = _carried(branches, below)[:, ::-1] / sums
    outside = _downwards(branches * sisters[:, None], at_root, splits).T
    outside = jnp.where(jnp.arange(len(sums)) < splits.count, outside[:, None] * sisters, 0.0)
    return outside[:, None] * below


def _carried(matrices: Array, vectors: Array) -> Array:
    terms = [matrices[:, state] * vectors[state] for state in range(len(vectors))]
    return sum(terms[1:], terms[0])


def _log_scale(sums: Array, splits: Splits) -> Array:
    return jnp.log(jnp.where(jnp.arange(len(sums)) < splits.count, sums, 1.0)).sum()


def _upwards(branches: Array, splits: Splits) -> tuple[Array, Array]:
    """Each row's D over its sum, and each split's sum."""
    rows = branches.shape[-1]

    def batch(number: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (partials, sums), start = state, splits.starts[number]
        below = partials[lax.dynamic_slice_in_dim(splits.children, start, BATCH, -1)]
        tops = _carried(
            lax.dynamic_slice_in_dim(branches, start, BATCH, -1), jnp.moveaxis(below, -1, 0)
        )
        joined = tops[:, 0] * tops[:, 1]
        total = sum(joined[1:], joined[0])
        joined = joined / jnp.where(total == 0, 1.0, total) + splits.floor
        return (
            lax.dynamic_update_slice_in_dim(partials, joined.T, start, 0),
            lax.dynamic_update_slice_in_dim(sums, total, start, 0),
        )

    partials = jnp.concatenate([jnp.ones((rows, len(branches))), splits.tips])
    return lax.fori_loop(0, splits.batches, batch, (partials, jnp.ones(rows)))


def _downwards(steps: Array, at_root: Array, splits: Splits) -> Array:
    """The log-likelihood's derivatives in each split's scaled D, from those of its parent."""
    states, rows = len(steps), steps.shape[-1]
    is_root = jnp.arange(rows) == splits.count - 1
    steps = steps.reshape(states, states, -1)[:, :, splits.above].swapaxes(0, 1)
    steps = jnp.where(is_root, jnp.eye(states)[..., None], steps)
    parents = jnp.where(is_root, rows, splits.above % rows)

    def batch(number: Array, outside: Array) -> Array:
        start = splits.starts[splits.batches - 1 - number]
        above = outside[lax.dynamic_slice_in_dim(parents, start, BATCH)]
        found = _carried(lax.dynamic_slice_in_dim(steps, start, BATCH, -1), above.T)
        return lax.dynamic_update_slice_in_dim(outside, found.T, start, 0)

    outside = jnp.concatenate([jnp.zeros((rows, states)), at_root[None]])
    # A batch may hold rows of the next one too, whose parents are then done.
    return lax.fori_loop(0, splits.batches, batch, outside)[:-1]
