"""What becomes of one lineage. Ages run back from the present."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from shiftbayes.likelihood.elementary import fast_log
from shiftbayes.likelihood.rates import Growth, RateLaw


class Regime(NamedTuple):
    """Rates, and the chance that a living species under them is in the tree."""

    rates: RateLaw
    sampling: Array


def log_spread(growth: Growth, chance: ArrayLike) -> Array:
    """log(1 + chance B): given any, the mean number of descendants kept, each with `chance`."""
    scaled = growth.scale + chance * growth.births
    # On one number the fast logarithm gains nothing, and is more to compile.
    return (fast_log if jnp.ndim(scaled) else jnp.log)(scaled) - growth.log_scale


def log_survival(regime: Regime, age: ArrayLike) -> Array:
    """log W, the chance that a lineage alive at `age` has a sampled descendant.

    W = rho exp(R) / (1 + rho B), with R and B from the present to `age` and the sampling
    fraction rho. At rho = 1 this is p of Laudanno et al. (2021), eq. 6.
    """
    log_growth = regime.rates.growth(0.0, age).log_growth
    return jnp.log(regime.sampling) + log_growth + log_alone(regime, age)


def log_alone(regime: Regime, age: ArrayLike) -> Array:
    """log(g / W), the chance that a lineage with sampled descendants has just one.

    g / W = 1 / (1 + rho B), where g is the chance of exactly one sampled descendant. At rho = 1
    this is 1 - u of eq. 7.
    """
    return -log_spread(regime.rates.growth(0.0, age), regime.sampling)


def log_one_descendant(regime: Regime, age: ArrayLike) -> Array:
    """log g, the chance that a lineage alive at `age` has exactly one sampled descendant."""
    return log_survival(regime, age) + log_alone(regime, age)


def survival_chance(regime: Regime, age: ArrayLike) -> Array:
    """W itself, with no logarithm to take for each of many fractions."""
    growth = regime.rates.growth(0.0, age)
    kept = regime.sampling * jnp.exp(growth.log_growth + growth.log_scale)
    return kept / (growth.scale + regime.sampling * growth.births)


def extinction_chance(regime: Regime, age: ArrayLike) -> Array:
    """E = 1 - W, as a ratio of positive terms, so that it is exactly 0 where it should be."""
    growth, sampling = regime.rates.growth(0.0, age), regime.sampling
    lost = (1 - sampling) * growth.scale + sampling * growth.deaths
    return lost / (growth.scale + sampling * growth.births)


def births_per_survivor(growth: Growth, survival: Array) -> Array:
    """beta = B / (1 + W B), for a span that ends where a lineage has the chance W to survive.

    It stays moderate where B overflows or W underflows.
    """
    return growth.births / (growth.scale + survival * growth.births)
