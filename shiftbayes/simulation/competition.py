"""The birth-death process when the rates depend on how many species there are."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from shiftbayes.model.diversity_laws import crowding_of
from shiftbayes.model.laws import RegimeRate, epoch_ends, formula_of
from shiftbayes.simulation.forward import History


class CountedRates:
    """A regime's rates by the number of species, tabled as far as the process has got."""

    def __init__(self, pair: tuple[RegimeRate, ...], params: Mapping[str, float]) -> None:
        self._pair, self._params = pair, params
        self._tables: dict[float, list[list[float]]] = {young: [] for young in epoch_ends(pair)}

    def epoch_end(self, age: float) -> float:
        return next(young for young in self._tables if young < age)

    def at(self, species: int, young: float) -> list[float]:
        """Speciation and extinction in the epoch that ends at `young`."""
        if species >= len(self._tables[young]):
            counts = np.arange(256.0 * 8 ** math.ceil(math.log(1 + species // 256, 8) + 1e-9))
            columns = [self._column(rate, counts, young) for rate in self._pair]
            self._tables[young] = np.column_stack(columns).tolist()
        return self._tables[young][species]

    def _column(self, rate: RegimeRate, counts: Any, young: float) -> Any:
        law, names = formula_of(self._pair, rate, young)
        values = [self._params[name] for name in names]
        if rate.law.function:
            return law.rates(counts, np.array([values], float))[0]
        if law is None:
            return np.full(len(counts), values[0])
        return law(counts, [*values[:2], crowding_of(values[2], law.power)])


def compete(
    history: History,
    living: Mapping[str, list[int]],
    rates: Mapping[str, CountedRates],
    old: float,
    young: float,
) -> None:
    """Let each regime's `living` branches split and die from `old` to `young`, in place."""
    age, uniform = old, history.uniform
    while age > young:
        ends = {name: rates[name].epoch_end(age) for name in living}
        stop = max(young, *ends.values())
        while True:
            species = sum(map(len, living.values()))
            chances = [
                len(branches) * rate
                for name, branches in living.items()
                for rate in rates[name].at(species, ends[name])
            ]
            total = sum(chances)
            if not total or (age := age + math.log(1 - uniform()) / total) <= stop:
                break
            event, left = 0, uniform() * total
            while event < len(chances) - 1 and (left := left - chances[event]) >= 0:
                event += 1
            branches = list(living.values())[event // 2]
            history.end(branches, int(uniform() * len(branches)), age, splits=event % 2 == 0)
        age = stop
