"""The correction: a shift falls on one of all the species then alive, seen in the tree or not."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from shiftbayes.likelihood.elementary import fast_log, mean_decay
from shiftbayes.likelihood.lineage import Regime, births_per_survivor, log_survival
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
    survival = jnp.exp(log_survival(regime, age))
    hidden = (1 - survival) * births_per_survivor(regime.rates.growth(age, births.ages), survival)
    lineages = jnp.sum(births.weights)

    # The integral does not depend on where the nodes lie, so neither does its gradient.
    mean_species = lax.stop_gradient(lineages + 2 * births.weights @ hidden)
    width = jnp.log(36 * mean_species / lineages) + 0.1 - _LOWER_LIMIT
    t = _LOWER_LIMIT + width * _GRID
    x = jnp.exp(t - jnp.exp(-t)) / mean_species
    dx = x * (1 + jnp.exp(-t)) * width * _GRID[1]

    one_minus_z = x * mean_decay(x)
    log_product = births.weights @ fast_log(1 + jnp.outer(hidden, one_minus_z))
    return jnp.log(dx @ jnp.exp(-lineages * x - 2 * log_product))
