"""The likelihood of a tree with one shift, on a named branch."""

import jax.numpy as jnp
from jax import Array

from shiftbayes.likelihood.conditioning import log_relative_condition
from shiftbayes.likelihood.lineage import (
    Regime,
    log_alone,
    log_one_descendant,
    log_spread,
    log_survival,
)
from shiftbayes.likelihood.lineage_choice import log_choice_probability
from shiftbayes.likelihood.nee import Origin, WeightedAges, log_splits, nee_log_likelihood


def single_shift_log_likelihood(
    main: Regime,
    shifted: Regime,
    origin: Origin,
    age: Array,
    *,
    main_splits: WeightedAges,
    shifted_splits: WeightedAges,
    births: WeightedAges,
    condition: str,
    likelihood: str = "corrected",
) -> Array:
    """Eq. 14 of Laudanno et al. (2021), for a shift at age s on one branch of the tree.

        L = g_M(T)^n prod_M lambda_M g_M(a_i) * g_S(s) / g_M(s) * prod_S lambda_S g_S(a_i) * c / Pc

    The products run over each regime's splits after the origin; c is `log_choice_probability` of
    `births`, and Pc the conditioning probability. Unlike eq. 14 as printed, there is a factor
    lambda for every split. There is no factorial, no power of two and no factor k_s.

    The D-E likelihoods (eqs. 1-5), which the paper shows to be wrong, differ in c alone.
    "recompute" has c = 1. "pass-up" also carries the shifted clade's extinction probability up the
    path from s to the origin, which with B over that span makes c = ((1 + W_M B) / (1 + W_S B))^2.
    """
    return (
        nee_log_likelihood(main, origin, main_splits, condition="crown")
        + log_splits(shifted, shifted_splits)
        + log_shift_factor(
            main, shifted, origin, age, births, condition=condition, likelihood=likelihood
        )
    )


def log_shift_factor(
    main: Regime,
    shifted: Regime,
    origin: Origin,
    age: Array,
    births: WeightedAges,
    *,
    condition: str,
    likelihood: str,
) -> Array:
    """log(W_M(T)^n g_S(s) c / (g_M(s) Pc)): the part of eq. 14 that is alike on every branch."""
    # The factors W here are the V that `log_relative_condition` leaves out of Pc.
    factor = (
        log_alone(shifted, age)
        - log_alone(main, age)
        - log_relative_condition(main, shifted, origin, age, condition=condition)
    )
    if births.sampling is not None:  # the main regime loses a lineage of the shift's named clade
        factor += log_one_descendant(main, age)
        factor -= log_one_descendant(main._replace(sampling=shifted.sampling), age)
    if likelihood == "corrected":
        return factor + log_choice_probability(main, age, births)
    if likelihood == "pass-up":
        path = main.rates.growth(age, origin.age)
        own, passed = (log_spread(path, jnp.exp(log_survival(one, age))) for one in (main, shifted))
        return factor + 2 * (own - passed)
    return factor
