"""Rates that depend on the number of species, through time."""

from typing import Any

import numpy as np

from shiftbayes.inference.diversity import AGES, _moments
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.communities import Probes
from shiftbayes.model.diversity_laws import crowding_of
from shiftbayes.model.laws import RegimeRate, epoch_ends, formula_of
from shiftbayes.results.fitted import Fitted, Indices
from shiftbayes.results.regime_rates import RegimeRates

DEPENDENT_NOTE = (
    "A rate that depends on diversity is taken at the mean number of species at each age, extinct "
    "and unsampled ones included, given the tree and the parameters."
)


class Species:
    """The mean numbers by regime, given the tree and each of the fit's `few` draws.

    The tree's own lineages are counted at every age. The others are interpolated between `probes`,
    which are closer towards the present, where those that will die out vanish. If a lineage is
    unnamed, the numbers are averaged over which it is, and are interpolated as a whole.
    """

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, model, draws = fitted, fitted.model, fitted.few
        self.draws, self.probes = draws, fitted.tops[0] * np.linspace(0, 1 - 1e-9, AGES) ** 1.5
        self.splits = model.lineages.splits_by_regime(model.shifts)
        self._others = np.full((len(model.laws), len(draws), AGES), np.nan)
        if fitted.identified:
            probes = Probes(self.probes[::-1], np.zeros((AGES, len(model.laws), 2)))  # type: ignore[arg-type]
            likelihood = fitted.refined.likelihood_function
            found = [_moments(likelihood, probes, fitted.points[draw]) for draw in draws]
            for number, species in enumerate(np.array(found)[:, ::-1, :, 0].transpose(2, 0, 1)):
                self._others[number] = species - self._lineages(number, self.probes, draws)

    def at(self, numbers: list[int], ages: Floats, draws: Indices) -> Floats:
        """Of these regimes together, by draw and age."""
        others = self._others[numbers].sum(axis=0)[np.searchsorted(self.draws, draws)]
        counts = np.array([np.interp(ages, self.probes, row) for row in others])
        return np.maximum(counts + sum(self._lineages(one, ages, draws) for one in numbers), 1.0)

    def _lineages(self, number: int, ages: Floats, draws: Indices) -> Any:
        fitted, model = self._fitted, self._fitted.model
        if model.unmapped_shift:
            return 0
        births = [fitted.tops[0]] * (number == 0), self.splits[number]
        count = np.sum(
            [np.searchsorted(np.negative(one), -ages, "right") for one in births], axis=0
        )
        for place, shift in enumerate(model.shifts, 1):
            if sign := (place == number) - (shift.parent == list(model.laws)[number]):
                count = count + sign * (ages <= fitted.values[f"age_{shift.name}"][draws, None])
        return count


class DependentRates(RegimeRates):
    """Each draw's law at its mean number of species, which is exact while the law is linear."""

    def __init__(self, fitted: Fitted, name: str, species: Species) -> None:
        super().__init__(fitted, name)
        names, model = list(fitted.model.laws), fitted.model
        self._counted = list(range(len(names))) if model.shared_diversity else [names.index(name)]
        self._species, self.draws, self.stepwise = species, species.draws, False
        starts = [fitted.values[f"age_{shift.name}"] for shift in model.shifts]
        known = np.ravel([np.quantile(one, np.linspace(0, 1, 9)) for one in starts])
        splits = [species.splits[number] for number in self._counted]
        self.corners = np.concatenate([self.corners, species.probes, known, *splits])

    def _rate_at(self, rate: RegimeRate, ages: Floats, draws: Indices) -> Floats:
        if not rate.law.is_dependent:
            return super()._rate_at(rate, ages, draws)
        found = np.full((len(draws), len(ages)), np.nan)
        if not self.fitted.identified:
            return found
        counts = self._species.at(self._counted, ages, draws)
        for young in epoch_ends(self.pair)[::-1]:
            law, names = formula_of(self.pair, rate, young)
            values = np.array([self.fitted.values[name][draws] for name in names])
            values = values.reshape(len(names), len(draws))
            if rate.law.diversity:
                values[-1] = crowding_of(values[-1], law.power)
                rates = law(counts, values[..., None])
            else:
                rates = [
                    law.rates(n, row[None])[0] for n, row in zip(counts, values.T, strict=True)
                ]
            found = np.where((ages > young) | (young == 0), rates, found)
        return found

    def parts(self, edges: Floats) -> Indices:
        return np.ones(len(edges) - 1, int)


def dependent_rates(fitted: Fitted) -> dict[str, RegimeRates]:
    """Of the regimes that depend on diversity."""
    if not fitted.model.dependent:
        return {}
    species = Species(fitted)
    return {name: DependentRates(fitted, name, species) for name in fitted.model.dependent}
