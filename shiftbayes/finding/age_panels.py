"""The integral over a shift's age, along every branch."""

import numpy as np

from shiftbayes.finding.rate_integrals import Indices
from shiftbayes.finding.setting import Setting
from shiftbayes.model.age_rules import Floats

GROWTH = 1.03  # of the number of lineages within a panel
_GAUSS = 0.5 + np.array([-1, 1]) / np.sqrt(12)


class AgePanels:
    """The likelihood jumps at every split, by about the factor by which the lineages grow.

    So old splits are edges, and between edges the likelihood times the number of lineages is taken
    as exponential in age, through its values at two `ages`.

    Attributes:
        edges: Ascending.
        first, stop: The panels that each branch runs through; none if it cannot have a shift.
    """

    def __init__(self, setting: Setting, allowed: np.ndarray) -> None:
        births, origin = setting.births, setting.origin_age
        ranks = GROWTH ** np.arange(np.log(len(births)) / np.log(GROWTH) + 1)
        splits = births[np.minimum(ranks.astype(int), len(births)) - 1]
        young = np.geomspace(setting.moment, origin, int(4 * np.log(origin / setting.moment)))
        self.edges = np.unique(np.concatenate([splits, young, np.linspace(0, origin, 41)]))
        # Without this, rounding would leave a sliver whose two ages give no slope.
        self.edges = self.edges[np.diff(self.edges, append=np.inf) > 1e-9 * origin]
        self.edges[0] = 0.0
        self.ages = (self.edges[:-1, None] + np.diff(self.edges)[:, None] * _GAUSS).ravel()
        self._setting = setting
        self.first = np.searchsorted(self.edges[:-1], setting.tree.ages, "right") - 1
        usable = allowed & (setting.shares > 0)
        self.stop = np.where(usable, np.searchsorted(self.edges, setting.tops), self.first)

    def pieces(self) -> tuple[Indices, Floats, Floats, Indices]:
        """Each branch's part of each panel in turn: the branch, the part's ends, and the panel."""
        counts = self.stop - self.first
        branches = np.repeat(np.arange(len(counts)), counts)
        panels = np.arange(len(branches)) + np.repeat(self.stop - np.cumsum(counts), counts)
        young = np.maximum(self.edges[panels], self._setting.tree.ages[branches])
        old = np.minimum(self.edges[panels + 1], self._setting.tops[branches])
        return branches, young, old, panels

    def integrals(
        self, logs: Floats, young: Floats, old: Floats, panels: Indices
    ) -> tuple[Floats, Floats]:
        """The log integral over each piece, from the log integrand at its panel's two ages.

        Also the second age's share in it, for the mean of something else that is known at both.
        """
        lineages = np.searchsorted(-self._setting.births, -self.ages)
        ages, logs = self.ages.reshape(-1, 2)[panels], logs.reshape(-1, 2)
        logs = logs + np.log(lineages).reshape(-1, 2)[panels]
        span, rise = np.diff(ages)[:, 0], np.diff(logs)[:, 0]
        middle = ((young + old) / 2 - ages[:, 0]) / span
        half = np.maximum(abs(rise) * (old - young) / span / 2, 1e-8)
        log_mean = logs[:, 0] + rise * middle + half + np.log(-np.expm1(-2 * half) / (2 * half))
        exposure = np.maximum(self._setting.exposure(young, old), 1e-300)
        return log_mean + np.log(exposure), middle
