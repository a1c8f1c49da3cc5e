"""The chance that a process with one shift leaves a tree of the kind that was asked for."""

import jax.numpy as jnp
from jax import Array, lax

from shiftbayes.likelihood.elementary import power_series
from shiftbayes.likelihood.lineage import Regime, births_per_survivor, log_spread, log_survival
from shiftbayes.likelihood.nee import Origin


def log_condition_probability(
    main: Regime, shifted: Regime, origin: Origin, age: Array, *, condition: str
) -> Array:
    """log Pc for a shift at `age`: eqs. 15-17 of Laudanno et al. (2021), summed in closed form.

        crown (Pc0) = w P1 + (1 - w) P2        subclade (Pc1) = w P1        all (Pc2) = w P2

    Here w and W = 1 - q are the chances that a lineage at `age` leaves a sampled tip under the
    shifted and the main rates. P1 is the chance that the shift takes place and that the crown
    lineage without it leaves a tip; P2, that the other one leaves a main-regime tip as well. With p
    (survival), B and beta taken from the origin to `age`, and x = W beta,

        P1 = p^2 W (1 + q beta chi)            P2 = p^2 W x (2 - chi + q beta)
        chi = 4 sum_{n>=3} x^(n-3) / (n (n-1) (n-2))

    From a stem there is no other lineage: P1 = p and P2 = p x. Every term is positive, so nothing
    cancels when survival is rare. docs/model.md has the derivation.
    """
    log_main, log_shifted = log_survival(main, age), log_survival(shifted, age)
    survival = jnp.exp(log_main)
    before = main.rates.growth(age, origin.age)
    beta = births_per_survivor(before, survival)
    chi = _chi(survival * beta, log_spread(before, survival))

    crown = origin.lineages == 2
    log_p = before.log_growth - log_spread(before, 1.0)
    log_common = origin.lineages * log_p + jnp.where(crown, log_main, 0.0)
    # P1 = common * first, and P2 = common * W * second.
    first = jnp.where(crown, 1 + (1 - survival) * beta * chi, 1.0)
    second = beta * jnp.where(crown, 2 - chi + (1 - survival) * beta, 1.0)

    if condition == "subclade":
        return log_common + log_shifted + jnp.log(first)
    if condition == "all":
        return log_common + log_shifted + log_main + jnp.log(second)
    larger = lax.stop_gradient(jnp.maximum(log_main, log_shifted))
    shift_seen = jnp.exp(log_shifted - larger) * first
    shift_lost = (1 - jnp.exp(log_shifted)) * jnp.exp(log_main - larger) * second
    return log_common + larger + jnp.log(shift_seen + shift_lost)


def _chi(x: Array, minus_log_rest: Array) -> Array:
    """The series chi(x) for x in [0, 1], given -log(1 - x), which x itself loses near 1."""
    small = x < 0.1
    series = power_series(x, [4 / (n * (n - 1) * (n - 2)) for n in range(3, 17)])
    large = jnp.where(small, 1.0, x)
    odds = (1 - large) / large
    return jnp.where(small, series, (1 - 2 * odds * (1 - odds * minus_log_rest)) / large)
