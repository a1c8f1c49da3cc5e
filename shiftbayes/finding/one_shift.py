"""The two factors of eq. 14, and Nee's likelihood, as integrands over their regime's rates."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jax import Array

from shiftbayes.finding.clade_weights import CladeWeights
from shiftbayes.finding.rate_integrals import Indices, Integrand, RateIntegrals, Table
from shiftbayes.finding.setting import Setting
from shiftbayes.finding.tabulation import (
    alone_table,
    by_age_and_rates,
    by_rates,
    regime_of,
    split_table,
)
from shiftbayes.likelihood.batched import mapped
from shiftbayes.likelihood.conditioning import log_relative_condition
from shiftbayes.likelihood.lineage import log_alone, log_one_descendant, log_survival
from shiftbayes.likelihood.lineage_choice import log_choice_probability
from shiftbayes.likelihood.named_clades import log_founders
from shiftbayes.likelihood.nee import Origin, WeightedAges
from shiftbayes.likelihood.runtime import compiled
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.uneven_rules import rules_for

CHOICES = 512


def _origin_term(origin: Origin, founders: Array, rates: Array) -> Array:
    """log(g / W) of the founders."""
    return origin.lineages * log_alone(regime_of(rates, founders[:, None]), origin.age).mean(axis=0)


def _main_table(
    origin: Origin, founders: Array, sampling: Array, ages: Array, rates: Array, condition: str
) -> Array:
    """The last axis of `sampling` has the shifted branch's fraction, and the conditioning's."""
    own, main = (regime_of(rates, sampling[..., place]) for place in (0, 1))
    # Under "subclade" and "all" the shifted rates cancel from the conditioning.
    conditioned = log_relative_condition(main, main, origin, ages, condition=condition)
    lost = log_one_descendant(own, ages) - log_survival(main, ages)
    start = log_founders(main, origin, founders, surviving=condition == "all")
    return start + origin.lineages * log_alone(main, origin.age) - lost - conditioned


main_table, origin_table = compiled(_main_table, "condition"), compiled(_origin_term)


@compiled
def _choice_table(sampling: Array, rows: Array, births: WeightedAges) -> Array:
    def one(row: tuple[Array, WeightedAges]) -> Array:
        return log_choice_probability(regime_of(row[0][1:], sampling), row[0][0], row[1])

    return mapped(one, (rows, births))


class Integrands:
    def __init__(self, setting: Setting) -> None:
        self._setting, self._weights = setting, CladeWeights(setting, 160, setting.moment, 1e-5)
        self._splits = partial(self._weights.table, split_table)
        origin: Any = np.float64(setting.origin_age), np.float64(setting.founders)
        self._founders = Origin(*origin), setting.founder_fractions()

    def log_evidence_without_shift(self) -> tuple[float, float]:
        """And its error."""
        found = RateIntegrals(self.without_shift())
        return float(found.logs[0]), float(found.errors[0])

    def without_shift(self) -> Integrand:
        """Nee's likelihood, as one branch at one age."""

        def founders(_: Indices, *rates: Floats) -> Floats:
            return by_rates(partial(origin_table, *self._founders), *rates)[None]

        prior, (first, stop) = self._setting.main_prior, np.array([[0], [1]])
        return Integrand(prior, self._weights.inside, self._splits, first, stop, 1, founders)

    def shifted(self, ages: Floats, first: Indices, stop: Indices) -> Integrand:
        """g_S(s) / W_S(s), times lambda_S g_S for each split of the clade."""
        factor = _by_fraction(alone_table, self._setting.fractions, ages, first, stop)
        return Integrand(self._setting.shifted_prior, self._weights.inside, self._splits, *factor)

    def main(self, ages: Floats, first: Indices, stop: Indices) -> Integrand:
        """All the rest of eq. 14."""
        setting, lineages = self._setting, self._setting.model.lineages
        table = partial(main_table, *self._founders, condition=setting.condition)
        every = lineages.with_founders(*lineages.terms_by_regime(()))
        births = rules_for(setting.model.laws, lineages, rough=True).crossings(every, ages)

        def log_choice(places: Indices, *rates: Floats) -> Floats:
            pairs = np.indices((len(places), len(rates[0]))).reshape(2, -1)
            values = []
            for at, rate in np.resize(pairs.T, (-(-pairs.shape[1] // CHOICES), CHOICES, 2)).mT:
                rows = np.column_stack([ages[places[at]], rates[0][rate], rates[1][rate]])
                crossing = jax.tree.map(itemgetter(places[at]), births)
                values.append(_choice_table(setting.fractions[0], rows, crossing))
            return np.concatenate(values)[: pairs.shape[1]].reshape(len(places), -1)

        fractions = np.column_stack([setting.fractions, setting.conditioned_with])
        factor = _by_fraction(table, fractions, ages, first, stop)
        weights = self._weights.outside
        return Integrand(setting.main_prior, weights, self._splits, *factor, log_choice)


def _by_fraction(
    table: Callable[..., Any], by_branch: Floats, ages: Floats, first: Indices, stop: Indices
) -> tuple[Indices, Indices, int, Table]:
    """An `Integrand`'s numbers of ages and its factor, for a table of fraction and age."""
    fractions, kinds = np.unique(by_branch, axis=0, return_inverse=True)
    offsets = kinds.ravel() * len(ages)

    def log_factor(places: Indices, *rates: Floats) -> Floats:
        kind, age = np.divmod(places, len(ages))
        return by_age_and_rates(table, fractions[kind], ages[age], *rates)

    return first + offsets, stop + offsets, len(ages), log_factor
