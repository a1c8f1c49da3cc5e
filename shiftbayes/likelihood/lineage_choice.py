"""The correction: a shift falls on one of all the species then alive, seen in the tree or not."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from shiftbayes.likelihood.elementary import fast_log, mean_decay
from shiftbayes.likelihood.lineage import Regime, births_per_survivor, survival_chance
from shiftbayes.likelihood.nee import WeightedAges

_GRID = np.linspace(0.0, 1.0, 56)
_LOWER_LIMIT = -3.5  # of t; the integral below it is under 1e-15 of the whole


def log_choice_probability(regime: Regime, age: Array, births: WeightedAges) -> Array:
    """log c = log E[1/N], where N species are alive at `age`, given the tree.

    `births` holds the birth ages a_i of the k lineages of the tree that cross `age`; the crown
    counts twice. Writing 1/N as the integral of z^(N-1) turns the k-fold sum in eq. 14 of
    Laudanno et al. (2021) into

        c = int_0^1 z^(k-1) prod_i (1 + b_i (1 - z))^-2 dz,      b_i = (1 - W) beta_i

    with W at `age`, and beta_i from `age` to a_i. Lineage i has 2 b_i hidden companions on
    average. With z = exp(-x) and x = exp(t - exp(-t)) / E[N], the integrand falls off
    double-exponentially in t at both ends, so a trapezoid rule of fixed length is exact to rounding
    for most purposes (see docs/model.md).
    """
    _, hidden, nodes = _quadrature(regime, age, births)
    return _log_integral(hidden, nodes)


def hidden_choice_per_loss(regime: Regime, age: Array, births: WeightedAges, fates: Any) -> Array:
    """(1 - k c) / (1 - W): the chance that a hidden species is picked, over that of hiding.

    Both vanish without extinction, so 1 - W is cancelled inside the integral of eq. 22:

        int_0^1 z^k prod_i (1 + b_i (1 - z))^-2 sum_i 2 beta_i / (1 + b_i (1 - z)) dz

    The terms of that sum are multiplied by `fates`: one number, or with named clades one each.
    """
    beta, hidden, nodes = _quadrature(regime, age, births)
    rise = 2 * (nodes.counts * beta * fates) @ (1 / (1 + jnp.outer(hidden, nodes.v)))
    return (nodes.weights * (1 - nodes.v)) @ (_product(hidden, nodes) * rise)


def _quadrature(regime: Regime, age: Array, births: WeightedAges) -> tuple[Array, Array, "_Nodes"]:
    """beta, b, and the nodes."""
    survival = survival_chance(births.under(regime), age)
    beta = births_per_survivor(regime.rates.growth(age, births.ages), survival)
    hidden = (1 - survival) * beta
    lineages = jnp.sum(births.weights)

    # The integral does not depend on where the nodes lie, so neither does its gradient.
    mean_species = lax.stop_gradient(lineages + 2 * births.weights @ hidden)
    width = jnp.log(36 * mean_species / lineages) + 0.1 - _LOWER_LIMIT
    t = _LOWER_LIMIT + width * _GRID
    x = jnp.exp(t - jnp.exp(-t)) / mean_species
    dx = x * (1 + jnp.exp(-t)) * width * _GRID[1]

    return beta, hidden, _Nodes(births.weights, x * mean_decay(x), dx * jnp.exp(-lineages * x))


# Automatic differentiation would carry a lineages-by-nodes matrix for every parameter, which
# doubles the cost of a Hessian. The rules below need only products of one matrix with vectors.


class _Nodes(NamedTuple):
    """What does not vary with the rates: the lineages' weights, 1 - z, and z^(k-1) dz."""

    counts: Array
    v: Array
    weights: Array


@jax.custom_jvp
def _log_integral(b: Array, nodes: _Nodes) -> Array:
    return jnp.log(nodes.weights @ _product(b, nodes))


@_log_integral.defjvp
def _log_integral_jvp(primals: tuple[Array, _Nodes], tangents: Any) -> tuple[Array, Array]:
    b, nodes = primals
    terms = nodes.weights * _product(b, nodes)
    total = terms.sum()
    slopes = -2 * nodes.counts * _mean_slopes(b, nodes.v, terms / total)
    return jnp.log(total), slopes @ tangents[0]


@jax.custom_jvp
def _product(b: Array, nodes: _Nodes) -> Array:
    """prod_i (1 + b_i v)^-2 at each node."""
    return jnp.exp(-2 * (nodes.counts @ fast_log(1 + jnp.outer(b, nodes.v))))


@_product.defjvp
def _product_jvp(primals: tuple[Array, _Nodes], tangents: Any) -> tuple[Array, Array]:
    b, nodes = primals
    product = _product(b, nodes)
    return product, -2 * product * ((nodes.counts * tangents[0]) @ _slopes(b, nodes.v))


@jax.custom_jvp
def _mean_slopes(b: Array, v: Array, shares: Array) -> Array:
    return _slopes(b, v) @ shares


@_mean_slopes.defjvp
def _mean_slopes_jvp(primals: tuple[Array, Array, Array], tangents: Any) -> tuple[Array, Array]:
    b, v, shares = primals
    slopes = _slopes(b, v)
    return slopes @ shares, slopes @ tangents[2] - (slopes**2 @ shares) * tangents[0]


def _slopes(b: Array, v: Array) -> Array:
    """The derivative of log(1 + b_i v_j) in b_i."""
    return v / (1 + jnp.outer(b, v))
