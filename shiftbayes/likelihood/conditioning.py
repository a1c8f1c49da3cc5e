"""The chance that a process with one shift leaves a tree of the kind that was asked for."""

import jax.numpy as jnp
from jax import Array, lax

from shiftbayes.likelihood.elementary import power_series
from shiftbayes.likelihood.lineage import (
    Regime,
    births_per_survivor,
    extinction_chance,
    log_spread,
    log_survival,
)
from shiftbayes.likelihood.nee import Origin


def log_relative_condition(
    main: Regime,
    shifted: Regime,
    origin: Origin,
    age: Array,
    *,
    condition: str,
    observed: bool = True,
) -> Array:
    """log(Pc / V) for a shift at `age`: eqs. 15-17 of Laudanno et al. (2021) in closed form.

        none = 1     crown (Pc0) = w P1 + (1 - w) P2     subclade (Pc1) = w P1     all (Pc2) = w P2

    Here w and W = 1 - q are the chances that a lineage at `age` leaves a sampled tip under the
    shifted and the main rates. P1 is the chance that the shift takes place and that the crown
    lineage without it leaves a tip; P2, that the other one leaves a main-regime tip as well. With p
    (survival), B and beta taken from the origin to `age`, and x = W beta,

        P1 = p^2 W (1 + q beta chi)            P2 = p^2 W x (2 - chi + q beta)
        chi = 4 sum_{n>=3} x^(n-3) / (n (n-1) (n-2))

    From a stem there is no other lineage: P1 = p and P2 = p x. docs/model.md has the derivation.

    The likelihood and Pc share the factor V = W(T)^n w / W, for n lineages at the origin's age T.
    It can be vanishingly small, so it is cancelled by hand, using W(T) = p W (1 + B) / (1 + W B).
    For a shift that is not `observed`, under "none" or "crown", V = W(T)^n.
    """
    log_main, log_shifted = log_survival(main, age), log_survival(shifted, age)
    log_reference = log_shifted if observed else log_main
    if condition == "none":
        return log_main - log_reference - origin.lineages * log_survival(main, origin.age)

    survival = jnp.exp(log_main)
    before = main.rates.growth(age, origin.age)
    beta = births_per_survivor(before, survival)
    log_survivors = log_spread(before, survival)
    chi = _chi(survival * beta, log_survivors)

    # w P1 / V = common * first, and w P2 / V = common * W * second.
    log_common = origin.lineages * (log_survivors - log_spread(before, 1.0))
    crown = origin.lineages == 2
    first = jnp.where(crown, 1 + (1 - survival) * beta * chi, 1.0)
    second = beta * jnp.where(crown, 2 - chi + (1 - survival) * beta, 1.0)

    if condition == "subclade":
        return log_common + jnp.log(first)
    if condition == "all":
        return log_common + log_main + jnp.log(second)
    log_seen, log_lost = log_shifted - log_reference, log_main - log_reference
    larger = lax.stop_gradient(jnp.maximum(log_seen, log_lost))
    lost = extinction_chance(shifted, age) * jnp.exp(log_lost - larger) * second
    return log_common + larger + jnp.log(jnp.exp(log_seen - larger) * first + lost)


def log_first_chance(main: Regime, origin: Origin, age: Array) -> Array:
    """log P1, for a main regime that only one shift leaves."""
    relative = log_relative_condition(main, main, origin, age, condition="subclade")
    return relative + origin.lineages * log_survival(main, origin.age) - log_survival(main, age)


def _chi(x: Array, minus_log_rest: Array) -> Array:
    """The series chi(x) for x in [0, 1], given -log(1 - x), which x itself loses near 1."""
    small = x < 0.1
    series = power_series(x, [4 / (n * (n - 1) * (n - 2)) for n in range(3, 17)])
    large = jnp.where(small, 1.0, x)
    odds = (1 - large) / large
    return jnp.where(small, series, (1 - 2 * odds * (1 - odds * minus_log_rest)) / large)
