"""The corrected likelihood of a tree with one observed shift."""

from jax import Array

from shiftbayes.likelihood.conditioning import log_relative_condition
from shiftbayes.likelihood.lineage import Regime, log_alone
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
) -> Array:
    """Eq. 14 of Laudanno et al. (2021), for a shift at age s on one branch of the tree.

        L = g_M(T)^n prod_M lambda_M g_M(a_i) * g_S(s) / g_M(s) * prod_S lambda_S g_S(a_i) * c / Pc

    The products run over each regime's splits after the origin. All but c / Pc is the D-E
    likelihood; c is `log_choice_probability` of `births`, and Pc the conditioning probability.
    Unlike eq. 14 as printed, there is a factor lambda for every split. There is no factorial, no
    power of two and no factor k_s.
    """
    # The factors W in g_M(T)^n g_S(s) / g_M(s) are the V that the last term leaves out of Pc.
    return (
        nee_log_likelihood(main, origin, main_splits, condition="crown")
        + log_alone(shifted, age)
        - log_alone(main, age)
        + log_splits(shifted, shifted_splits)
        + log_choice_probability(main, age, births)
        - log_relative_condition(main, shifted, origin, age, condition=condition)
    )
