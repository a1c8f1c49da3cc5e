"""A shift at a given age, on a lineage that is not named."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from shiftbayes.likelihood.conditioning import log_relative_condition
from shiftbayes.likelihood.lineage import Regime, extinction_chance, log_one_descendant
from shiftbayes.likelihood.lineage_choice import hidden_choice_per_loss
from shiftbayes.likelihood.nee import Origin, WeightedAges, nee_log_likelihood
from shiftbayes.likelihood.single_shift import log_shift_factor


class Candidates(NamedTuple):
    """The lineages that could carry the shift.

    A smooth f sums over lineage j's splits to splits[j] f(0) + weights[j] @ (f(ages) - f(0)).
    `allowed` has an entry for each lineage, and a last one for all unobserved lineages together.
    """

    ages: Array
    weights: Array
    splits: Array
    allowed: Array


def unmapped_log_likelihood(
    main: Regime,
    shifted: Regime,
    origin: Origin,
    age: Array,
    *,
    splits: WeightedAges,
    candidates: Candidates,
    births: WeightedAges,
    condition: str,
    likelihood: str,
) -> tuple[Array, Array]:
    """Eqs. 21-23 of Laudanno et al. (2021): log L, and each candidate's share of L.

        L = (L_Nee / Pc) (c sum_j r_j + (1 - k c) E_S(s) / E_M(s))

    L_Nee has the main rates on all the tree's `splits`. r_j is the likelihood of lineage j's clade
    from s under the shifted rates, over that under the main ones. The sum is eq. 21, the other term
    is eq. 22, and both together are eq. 23; `candidates.allowed` says which terms count.
    Conventions are those of `single_shift_log_likelihood`.
    """

    def log_clades(regime: Regime) -> Array:
        """sum_i log(lambda(a_i) g(a_i)) for each candidate."""
        at_present = regime.rates.speciation_at(0.0)
        # Weights have both signs, so they must never meet log 0.
        trend = jnp.maximum(regime.rates.speciation_at(candidates.ages), 1e-300)
        trend /= jnp.maximum(at_present, 1e-300)
        change = jnp.log(trend / regime.sampling) + log_one_descendant(regime, candidates.ages)
        level = candidates.splits * jnp.log(at_present * regime.sampling)
        return jnp.where(candidates.splits > 0, level, 0.0) + candidates.weights @ change

    factor = log_shift_factor(
        main, shifted, origin, age, births, condition=condition, likelihood=likelihood
    )
    observed = log_clades(shifted) - log_clades(main) + factor
    observed = jnp.where(candidates.allowed[:-1], observed, -jnp.inf)

    # E_S stays out of the logarithm: it is 0 without extinction, yet has a gradient there.
    lost, log_rest = jnp.zeros(()), jnp.zeros(())
    if condition in ("none", "crown"):
        lost = jnp.where(candidates.allowed[-1], extinction_chance(shifted, age), 0.0)
        log_rest = jnp.log(hidden_choice_per_loss(main, age, births)) - log_relative_condition(
            main, shifted, origin, age, condition=condition, observed=False
        )
    largest = lax.stop_gradient(jnp.maximum(observed.max(), log_rest + jnp.log(lost)))
    largest = jnp.where(largest == -jnp.inf, 0.0, largest)
    unobserved = lost * jnp.exp(jnp.minimum(log_rest - largest, 700.0))
    terms = jnp.append(jnp.exp(observed - largest), unobserved)
    total = terms.sum()
    nee = nee_log_likelihood(main, origin, splits, condition="crown")
    return nee + largest + jnp.log(total), terms / total
