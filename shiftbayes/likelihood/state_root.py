"""How the root's states are weighted, and the conditioning on survival."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from shiftbayes.likelihood.state_panels import StateRates

SQUARINGS = 50


class Root(NamedTuple):
    """The weights are `weights` + `observed` D / sum(D).

    `splitting` is lambda (1 - E)^2 to condition on survival, and otherwise 1.
    """

    weights: Array
    observed: Array
    splitting: Array


def root_weights(partial: Array, root: Root) -> Array:
    """The given weights w_i, or D_i / sum D if they are `observed`."""
    total = partial.sum()
    return root.weights + root.observed * partial / jnp.where(total == 0, 1.0, total)


def log_at_root(partial: Array, root: Root) -> Array:
    """log(sum_i w_i D_i / sum_i w_i splitting_i)."""
    weights = root_weights(partial, root)
    likelihood = weights @ partial
    chance = jnp.where(likelihood == 0, 1.0, weights @ root.splitting)
    return jnp.log(likelihood / chance)


def equilibrium(rates: StateRates) -> Array:
    """The shares of the states that the expected numbers of species approach, from equal ones.

    They are the leading left eigenvector of the growth matrix. Squaring finds it with derivatives.
    """
    identity = jnp.eye(len(rates.speciation))
    net = rates.speciation - rates.extinction
    # The common growth is taken out first, or it would swamp rare transitions.
    growth = rates._replace(
        speciation=net - lax.stop_gradient(net.max()), extinction=0 * net
    ).growth
    pace = 2 * lax.stop_gradient(abs(growth).max())

    def square(matrix: Array, _: None) -> tuple[Array, None]:
        matrix = matrix @ matrix
        return matrix / matrix.sum(), None

    first = identity + growth / jnp.where(pace > 0, pace, 1.0)
    return lax.scan(square, first, length=SQUARINGS)[0].sum(axis=0)
