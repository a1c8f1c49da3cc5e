"""The exponential of a birth-death generator, applied to a vector."""

from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jax import Array, lax

from shiftbayes.likelihood.elementary import fast_log

MOST_TERMS = 1024


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Effort:
    """Series and states are cut at exp(-`depth`). More than `budget` jumps give NaN.

    So do `log_odds_of_crowding` above any `alarm`. Speciation keeps the share `leak` of its first
    rate where a law would stop it. Likelihoods that `vmap` runs along the axis named `abreast`
    share their loops.
    """

    depth: Array
    budget: Array
    alarm: Array | None
    leak: Array
    abreast: str | None = field(default=None, metadata={"static": True})

    def terms(self, jumps: Array) -> Array:
        """The series' terms are weighted like a Poisson law of mean `jumps`."""
        return jnp.ceil(jumps + jnp.sqrt(2 * self.depth * jumps) + self.depth / 5).astype(int)

    def longest(self, length: Array) -> Array:
        return lax.pmax(1 * length, self.abreast) if self.abreast else length


def apply_exponential(
    product: Callable[[Array], Array], vector: Array, terms: Array, most_terms: Array
) -> Array:
    """exp(P) `vector` by `terms` of its Taylor series, where `product` multiplies by P.

    With P = t (A + c I) and c the highest rate of leaving a state, no term is negative, so nothing
    cancels. c t is the mean number of jumps. The loop's length is `most_terms`.
    """
    inverses = 1 / jnp.maximum(jnp.arange(MOST_TERMS + 2.0), 1)

    def horner(term: Array, inner: Array) -> Array:
        inverse = lax.dynamic_index_in_dim(inverses, term, 0, False, allow_negative_indices=False)
        return vector + product(inner) * jnp.where(term <= terms, inverse, 0.0)

    return lax.while_loop(
        lambda state: state[0] > 0,
        lambda state: (state[0] - 1, horner(*state)),
        (most_terms, vector),
    )[1]


def neighbours(array: Array, axis: int) -> tuple[Array, Array]:
    """Each entry's predecessor and successor along `axis`, with zeros past the ends."""
    before, after = (
        lax.pad(
            array,
            0.0,
            [(step * (one == axis), -step * (one == axis), 0) for one in range(array.ndim)],
        )
        for step in (1, -1)
    )
    return before, after


def reach(
    counts: Array, speciation: Array, extinction: Array, visible: Array | int, depth: Array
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
    steps = jnp.where(speciation > 0, fast_log(odds + 1e-100), -1e6) * jnp.diff(
        counts, append=counts[-1]
    )
    height = jnp.cumsum(jnp.where(counts >= visible, steps, 0.0), axis=-1)
    fall = jnp.maximum(lax.cummax(height, height.ndim - 1), 0) - height
    return jnp.where(fall > depth, counts + 1, jnp.inf).min(axis=-1).max()
