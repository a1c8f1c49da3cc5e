"""A shift at a given age, on a lineage that is not named."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from shiftbayes.likelihood.conditioning import log_relative_condition
from shiftbayes.likelihood.lineage import (
    Regime,
    extinction_chance,
    log_one_descendant,
    log_survival,
)
from shiftbayes.likelihood.lineage_choice import hidden_choice_per_loss
from shiftbayes.likelihood.nee import Origin, WeightedAges, nee_log_likelihood
from shiftbayes.likelihood.single_shift import log_shift_factor


class Candidates(NamedTuple):
    """The lineages that could carry the shift.

    A smooth f sums over lineage j's splits to splits[j] f(0) + weights[j] @ (f(ages) - f(0)). For
    rates that are not smooth, `ages` are the splits themselves, each with one weight and its owner.
    `allowed` has an entry for each lineage, and a last one for all unobserved lineages together.
    With named clades, `sampling` has the fraction of each age, and `lineage_sampling` of each
    lineage.
    """

    ages: Array
    weights: Array
    splits: Array
    allowed: Array
    owners: Array | None = None
    sampling: Array | None = None
    lineage_sampling: Array | None = None

    def sums(self, values: Array) -> Array:
        if self.owners is None:
            return self.weights @ values
        return jax.ops.segment_sum(self.weights * values, self.owners, len(self.splits))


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

    terms = WeightedAges(candidates.ages, candidates.weights, candidates.sampling)

    def log_stems(sampling: Array) -> Array:
        """What of `log_shift_factor` depends on the shifted lineage's fraction."""
        before, after = (one._replace(sampling=sampling) for one in (main, shifted))
        needed = log_survival(after, age) if condition in ("subclade", "all") else 0.0
        return log_one_descendant(after, age) - log_one_descendant(before, age) - needed

    def log_clades(regime: Regime) -> Array:
        """sum_i log(lambda(a_i) g(a_i)) for each candidate."""
        # Weights have both signs, so they must never meet log 0.
        rates = [regime.rates.speciation_at(ages) for ages in (0.0, candidates.ages)]
        at_present, trend = (jnp.log(jnp.maximum(rate, 1e-150)) for rate in rates)
        level = at_present + jnp.log(regime.sampling)
        change = trend - level + log_one_descendant(terms.under(regime), terms.ages)
        impossible = (candidates.splits > 0) & (rates[0] == 0) & jnp.all(rates[1] == 0)
        return jnp.where(impossible, -jnp.inf, candidates.splits * level + candidates.sums(change))

    factor = log_shift_factor(
        main, shifted, origin, age, births, condition=condition, likelihood=likelihood
    )
    if candidates.lineage_sampling is not None:
        factor += log_stems(candidates.lineage_sampling) - log_stems(main.sampling)
    observed = log_clades(shifted) - log_clades(main) + factor
    observed = jnp.where(candidates.allowed[:-1], observed, -jnp.inf)

    lost, log_rest = jnp.zeros(()), jnp.zeros(())
    if condition in ("none", "crown"):
        fates = extinction_chance(births.under(shifted), age)
        lost = jnp.where(
            candidates.allowed[-1], hidden_choice_per_loss(main, age, births, fates), 0
        )
        log_rest = -log_relative_condition(
            main, shifted, origin, age, condition=condition, observed=False
        )
    total, shares = summed(observed, lost, log_rest)
    return nee_log_likelihood(main, origin, splits, condition="crown") + total, shares


def summed(observed: Array, lost: Array, log_rest: Array) -> tuple[Array, Array]:
    """log(sum exp(observed) + lost exp(log_rest)), and each term's share.

    `lost` stays out of the logarithm: it is 0 without extinction, yet has a gradient there.
    """
    largest = lax.stop_gradient(jnp.maximum(observed.max(), log_rest + jnp.log(lost)))
    largest = jnp.where(largest == -jnp.inf, 0.0, largest)
    unobserved = lost * jnp.exp(jnp.minimum(log_rest - largest, 700.0))
    terms = jnp.append(jnp.exp(observed - largest), unobserved)
    total = terms.sum()
    return largest + jnp.log(total), terms / total
