"""Every clade's splits as weights on one grid of ages, so that a regime's are a difference."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from shiftbayes.finding.setting import Setting
from shiftbayes.finding.tabulation import by_age_and_rates
from shiftbayes.model.age_rules import AgeGrid, Floats


class CladeWeights:
    """A function's sum over the splits `inside` a clade is those weights times its `table`."""

    def __init__(self, setting: Setting, nodes: int, moment: float) -> None:
        self._sampling, tree = setting.sampling, setting.tree
        self.grid = AgeGrid(setting.origin_age, -moment, nodes)
        splitting = np.flatnonzero(setting.split_counts)
        terms = self.grid.polynomials(tree.ages[splitting], setting.split_counts[splitting])
        self._totals = np.zeros((len(splitting) + 1, nodes))
        for degree, values in enumerate(terms):
            np.cumsum(values, out=self._totals[1:, degree])
        self._ends = np.searchsorted(splitting, [np.arange(len(tree.ages)), tree.clade_stops])

    def inside(self, branches: Any) -> Floats:
        first, stop = self._ends[:, branches]
        return self._totals[stop] - self._totals[first]

    def outside(self, branches: Any) -> Floats:
        return self._totals[-1] - self.inside(branches)

    def table(self, function: Callable[..., Any], *rates: Floats) -> Floats:
        values = by_age_and_rates(partial(function, self._sampling), self.grid.ages, *rates)
        return self.grid.coefficients @ values
