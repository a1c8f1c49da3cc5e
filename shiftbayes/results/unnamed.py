"""Rates averaged over which lineage shifted."""

from collections.abc import Iterator

import numpy as np

from shiftbayes.finding.bands import curve_ages, with_net
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.candidates import CHUNK, _shares
from shiftbayes.model.shift import UnmappedShift
from shiftbayes.results.fitted import Fitted, Indices, blocks
from shiftbayes.results.parts import lineages_at
from shiftbayes.results.regime_rates import RegimeRates, panels_of

UNNAMED_NOTE = (
    "Each draw's rates are averaged over which lineage shifted, so any band shows the uncertainty "
    "of the parameters alone."
)
MOST_VALUES = 20_000_000  # of draws times ages


class UnnamedLineage:
    """In a draw, a candidate's clade has the `shifted` rates with that draw's chance of it.

    Attributes:
        probabilities: By node, that its branch has the shift.
    """

    def __init__(
        self, fitted: Fitted, main: RegimeRates, shifted: RegimeRates, shift: UnmappedShift
    ) -> None:
        self._fitted, self._regimes, self._shift, tree = fitted, (main, shifted), shift, fitted.tree
        firsts = tree.tip_nodes[tree.first_tips[shift.nodes]]
        chances = {
            tree.tip_nodes[tree.label_positions[row["tips"][0]]]: row["probability"]
            for row in fitted.record["lineages"]
        }
        self.probabilities = np.zeros(len(tree.ages))
        self.probabilities[shift.nodes] = [chances[first] for first in firsts]
        nodes = np.arange(len(tree.ages))
        clades = np.searchsorted(shift.nodes, nodes, "right") - 1
        inside = nodes < np.append(tree.clade_stops[shift.nodes], 0)[clades]
        self._nodes, self._clades = nodes[inside], clades[inside]

    def average(self, branches: Floats, tips: Floats, curve: Floats, shown: Indices) -> None:
        """Change these, which have the main regime's rates. The `curve` is of `shown` draws."""
        fitted, shift, (main, _) = self._fitted, self._shift, self._regimes
        if not self.probabilities.any():
            return
        nodes, clades, count = self._nodes, self._clades, len(shift.nodes)
        bottoms, tops, ages = (
            fitted.tree.ages[nodes],
            fitted.tops[nodes],
            curve_ages(fitted.tops[0]),
        )
        below = lineages_at(ages, bottoms, tops, clades, count) * (ages < shift.age)
        below = below / lineages_at(ages, fitted.tree.ages, fitted.tops, 0, 1)
        panels = panels_of(self._regimes, 0, shift.age)
        few = fitted.model.hidden_species or len(fitted.every) * len(panels.ages) > MOST_VALUES
        used = shown if few else fitted.every
        rates, powers = np.zeros((2, count, len(panels.ages))), np.zeros((2, 3, count))
        for draws, shares in self._shares(used):
            for rows in blocks(np.arange(len(draws)), len(panels.ages)):
                rates += _mixed(shares[rows], *self._at(panels.ages, draws[rows]))
            today = [with_net(one) for one in self._at(np.zeros(1), draws)]
            powers += _mixed(shares, *(np.array([one, one**2]) for one in today))[..., 0]
            drawn = np.isin(draws, shown)
            before, after = self._at(ages, draws[drawn])
            changes = np.where(ages < shift.age, shares[drawn] @ below * (after - before), 0)
            curve[:, np.searchsorted(shown, draws[drawn])] += changes

        ends = np.minimum(tops, shift.age)
        means = panels.means(rates / len(used), bottoms, ends, clades)
        if (split := tops > shift.age).any():
            older = panels_of([main], shift.age, tops.max())
            earlier = older.means(main.mean(older.ages)[:, None], shift.age, tops[split])
            part = (shift.age - bottoms[split]) / (tops - bottoms)[split]
            means[:, split] = part * means[:, split] + (1 - part) * earlier
        branches[:, nodes] = means
        powers /= len(used)
        powers[1] -= powers[0] ** 2
        is_tip = fitted.tree.child_counts[nodes] == 0
        tips[..., np.searchsorted(fitted.tree.tip_nodes, nodes[is_tip])] = powers[
            ..., clades[is_tip]
        ]

    def _at(self, ages: Floats, draws: Indices) -> list[Floats]:
        return [regime.at(ages, draws) for regime in self._regimes]

    def _shares(self, draws: Indices) -> Iterator[tuple[Indices, Floats]]:
        """Some of the draws at a time, with a row of the candidates' chances for each."""
        fitted, nodes = self._fitted, self._shift.nodes
        if fitted.maximum:  # whose estimates may be NaN
            yield draws, self.probabilities[None, nodes]
            return
        likelihood = fitted.refined.likelihood_function
        for some in np.split(draws, range(CHUNK, len(draws), CHUNK)):
            shares = _shares(likelihood, fitted.points[np.resize(some, CHUNK)])
            yield some, np.asarray(shares)[: len(some), : len(nodes)]


def _mixed(shares: Floats, before: Floats, after: Floats) -> Floats:
    """Summed over the draws, which are the last axis but one. The candidates take their place."""
    return (1 - shares).T @ before + shares.T @ after
