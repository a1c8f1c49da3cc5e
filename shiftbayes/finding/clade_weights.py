"""Every clade's splits as weights on one grid of ages, so that a regime's are a difference."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shiftbayes.finding.setting import Setting
from shiftbayes.finding.tabulation import by_age_and_rates
from shiftbayes.model.age_rules import AgeGrid, Floats
from shiftbayes.model.uneven_rules import Levels


class CladeWeights:
    """A function's sum over the splits `inside` a clade is those weights times its `table`.

    With named clades, the function's changes from the first level of the fraction to each other one
    are on a coarser grid. `error` is that of a term between the levels.
    """

    def __init__(self, setting: Setting, nodes: int, moment: float, error: float) -> None:
        terms, self._ends = setting.terms, setting.term_ends
        self._levels = Levels(setting.fractions, error)
        self._grid, self._coarse = (
            AgeGrid(setting.origin_age, -moment, size) for size in (nodes, nodes // 2)
        )
        ages, weights, fractions = np.hstack([[[0], [0], [1]], setting.with_fractions(terms)])
        self._totals = self.at(ages, fractions)
        self._totals *= weights[:, None]
        np.cumsum(self._totals, axis=0, out=self._totals)

    def at(self, ages: Floats, fractions: Floats) -> Floats:
        """A row of weights for each age, which give the function's value there."""
        angles = np.arccos(self._grid.places(ages).clip(-1, 1))
        fine = np.cos(np.outer(angles, range(len(self._grid.ages))))
        shares = self._levels.shares(fractions).T[1:, :, None]
        coarse = fine[:, : len(self._coarse.ages)]
        return np.hstack([fine, *(share * coarse for share in shares)])

    def inside(self, branches: Any) -> Floats:
        first, stop = self._ends[:, branches]
        return self._totals[stop] - self._totals[first]

    def outside(self, branches: Any) -> Floats:
        return self._totals[-1] - self.inside(branches)

    def table(self, function: Callable[..., Any], *rates: Floats) -> Floats:
        first, others = self._levels.codes[0], self._levels.codes[1:]
        fine = self._grid.coefficients @ by_age_and_rates(function, first, self._grid.ages, *rates)
        if not len(others):
            return fine
        ages = self._coarse.ages
        base, *values = (by_age_and_rates(function, f, ages, *rates) for f in (first, *others))
        return np.vstack([fine, *(self._coarse.coefficients @ (one - base) for one in values)])
