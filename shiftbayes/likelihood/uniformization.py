"""The exponential of a birth-death generator, applied to a vector."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax


def apply_exponential(
    product: Callable[[Array], Array], vector: Array, jumps: Array, depth: Array
) -> Array:
    """exp(P) `vector` by its Taylor series, where `product` multiplies by P.

    With P = t (A + c I) and c the highest rate of leaving a state, no term is negative, so nothing
    cancels. The terms are then weighted like a Poisson law of mean `jumps` = c t, and the series
    ends where about exp(-`depth`) of it is left.
    """
    terms = jnp.ceil(jumps + jnp.sqrt(2 * depth * jumps) + depth / 5).astype(int)
    return lax.fori_loop(
        0, terms, lambda done, inner: vector + product(inner) * (1 / (terms - done)), vector
    )


def neighbours(array: Array, axis: int) -> tuple[Array, Array]:
    """Each entry's predecessor and successor along `axis`, with zeros past the ends."""
    padded = jnp.pad(array, [(int(one == axis),) * 2 for one in range(array.ndim)])
    size = array.shape[axis]
    before, after = (lax.slice_in_dim(padded, first, first + size, axis=axis) for first in (0, 2))
    return before, after


def reach(
    counts: Array, speciation: Array, extinction: Array, visible: Array, depth: Array
) -> Array:
    """The number of species past which the process has a chance below exp(-`depth`).

    The rates are given at `counts`, in any number of rows, and the most generous row decides. At
    balance, beside k `visible` lineages, one more hidden species than m has the odds
    (m + 2 k) lambda / ((m + 1) mu). Unreachable states would cost the most, since a law of
    extinction is fastest there.
    """
    speciation, extinction = lax.stop_gradient((speciation, extinction))
    hidden = jnp.maximum(counts - visible, 0)
    odds = (hidden + 2 * visible) * speciation / ((hidden + 1) * extinction + 1e-100)
    steps = jnp.where(speciation > 0, jnp.log(odds), -1e6) * jnp.diff(counts, append=counts[-1])
    height = jnp.cumsum(jnp.where(counts >= visible, steps, 0.0), axis=-1)
    fall = jnp.maximum(lax.cummax(height, height.ndim - 1), 0) - height
    return jnp.where(fall > depth, counts + 1, jnp.inf).min(axis=-1).max()
