"""The two factors of eq. 14, and Nee's likelihood, as integrands over their regime's rates."""

from functools import partial

import numpy as np
from jax import Array, lax

from shiftbayes.finding.clade_weights import CladeWeights
from shiftbayes.finding.rate_integrals import Indices, Integrand, RateIntegrals
from shiftbayes.finding.setting import Setting
from shiftbayes.finding.tabulation import alone_table, by_age_and_rates, regime_of, split_table
from shiftbayes.likelihood.conditioning import log_relative_condition
from shiftbayes.likelihood.lineage import log_alone
from shiftbayes.likelihood.lineage_choice import log_choice_probability
from shiftbayes.likelihood.nee import Origin, WeightedAges
from shiftbayes.likelihood.runtime import compiled
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.uneven_rules import rules_for

CHOICES = 512


def _main_table(
    origin: Origin, sampling: Array, ages: Array, rates: Array, condition: str
) -> Array:
    main = regime_of(rates, sampling)
    # Under "subclade" and "all" the shifted rates cancel from the conditioning.
    conditioned = log_relative_condition(main, main, origin, ages, condition=condition)
    return origin.lineages * log_alone(main, origin.age) - log_alone(main, ages) - conditioned


main_table = compiled(_main_table, "condition")


@compiled
def _choice_table(sampling: Array, rows: Array, births: WeightedAges) -> Array:
    def one(row: tuple[Array, WeightedAges]) -> Array:
        return log_choice_probability(regime_of(row[0][1:], sampling), row[0][0], row[1])

    return lax.map(one, (rows, births))


class Integrands:
    def __init__(self, setting: Setting) -> None:
        self._setting, self._weights = setting, CladeWeights(setting, 160, setting.moment)
        self._splits = partial(self._weights.table, split_table)

    def log_evidence_without_shift(self) -> tuple[float, float]:
        """And its error."""
        setting = self._setting

        def founders(_: Indices, *rates: Floats) -> Floats:
            return setting.founders * self._alone(np.array([setting.origin_age]), *rates)

        first, stop = np.array([[0], [1]])
        found = RateIntegrals(
            Integrand(setting.main_prior, self._weights.inside, self._splits, first, stop, founders)
        )
        return float(found.logs[0]), float(found.errors[0])

    def shifted(self, ages: Floats, first: Indices, stop: Indices) -> Integrand:
        """g_S(s) / W_S(s), times lambda_S g_S for each split of the clade."""

        def log_factor(places: Indices, *rates: Floats) -> Floats:
            return self._alone(ages[places], *rates)

        prior = self._setting.shifted_prior
        return Integrand(prior, self._weights.inside, self._splits, first, stop, log_factor)

    def main(self, ages: Floats, first: Indices, stop: Indices) -> Integrand:
        """All the rest of eq. 14."""
        setting = self._setting
        origin = Origin(np.float64(setting.origin_age), np.float64(setting.founders))  # type: ignore[arg-type]
        table = partial(main_table, origin, setting.sampling, condition=setting.condition)
        lineages = setting.model.lineages
        every = lineages.with_founders(*lineages.terms_by_regime(()))
        births = rules_for(setting.model.laws, lineages).crossings(every, ages)

        def log_factor(places: Indices, *rates: Floats) -> Floats:
            return by_age_and_rates(table, ages[places], *rates)

        def log_choice(places: Indices, *rates: Floats) -> Floats:
            pairs = np.indices((len(places), len(rates[0]))).reshape(2, -1)
            values = []
            for at, rate in np.resize(pairs.T, (-(-pairs.shape[1] // CHOICES), CHOICES, 2)).mT:
                rows = np.column_stack([ages[places[at]], rates[0][rate], rates[1][rate]])
                crossing = WeightedAges(births.ages[places[at]], births.weights[places[at]])
                values.append(_choice_table(setting.sampling, rows, crossing))
            return np.concatenate(values)[: pairs.shape[1]].reshape(len(places), -1)

        prior = setting.main_prior
        return Integrand(
            prior, self._weights.outside, self._splits, first, stop, log_factor, log_choice
        )

    def _alone(self, ages: Floats, *rates: Floats) -> Floats:
        return by_age_and_rates(partial(alone_table, self._setting.sampling), ages, *rates)
