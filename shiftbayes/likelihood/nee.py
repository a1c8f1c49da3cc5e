"""The likelihood of a tree with no shift."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from shiftbayes.likelihood.lineage import Regime, log_alone, log_one_descendant, log_survival


class WeightedAges(NamedTuple):
    """Stands in for a set of ages: a smooth f sums over them to weights @ f(ages).

    Padding has weight zero and comes last. With named clades each age has its own `sampling`
    fraction, and weights may be negative.
    """

    ages: Array
    weights: Array
    sampling: Array | None = None

    def under(self, regime: Regime) -> Regime:
        return regime if self.sampling is None else regime._replace(sampling=self.sampling)


class Origin(NamedTuple):
    """Where the process starts: two lineages at the crown, or one at the stem."""

    age: Array
    lineages: Array


def log_splits(regime: Regime, splits: WeightedAges) -> Array:
    """sum_i log(lambda(a_i) g(a_i)): each split starts a branch that runs to the present."""
    # A regime without splits has a likelihood, and a gradient, at lambda = 0 too.
    speciation = regime.rates.speciation_at(splits.ages)
    used = splits.weights != 0
    speciation = jnp.where(used if jnp.ndim(speciation) else used[0], speciation, 1)
    terms = jnp.log(speciation) + log_one_descendant(splits.under(regime), splits.ages)
    return splits.weights @ jnp.where(used, terms, 0.0)


def nee_log_likelihood(
    regime: Regime, origin: Origin, splits: WeightedAges, *, condition: str
) -> Array:
    """The likelihood of Nee et al. (1994), as in Laudanno et al. (2021), eq. B4.

        L = g(T)^n prod_i lambda(a_i) g(a_i)

    for n lineages at the origin's age T and later splits at ages a_i, with no factorial and no
    power of two. `condition="crown"` divides by W(T)^n; `"none"` does not.
    """
    founders = log_alone(regime, origin.age)
    if condition == "none":
        founders += log_survival(regime, origin.age)
    return origin.lineages * founders + log_splits(regime, splits)
