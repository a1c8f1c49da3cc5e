"""A scan's rates, averaged over no shift and a shift on every branch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shiftbayes.finding.averages import Regimes, over_clades, rate_curves
from shiftbayes.finding.bands import ENDS, with_net
from shiftbayes.finding.rate_integrals import Cloud, Indices, RateIntegrals, RatePosterior
from shiftbayes.finding.setting import NAMES, Setting
from shiftbayes.inference.packed_prior import pack
from shiftbayes.inference.priors import log_mass_in_range
from shiftbayes.likelihood.runtime import compiled, in_float64
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.parameters import Parameter

NEGLIGIBLE = 1e-6  # the probability of all the branches that are left out
DRAWS, DENSITY_VALUES = 750, 61

_log_density = compiled(lambda packed, values: packed.unpack().log_prob(values))


class Places(NamedTuple):
    """The pieces of `AgePanels`: their branches and ends, and their `chances` given a shift."""

    branches: Indices
    young: Floats
    old: Floats
    middles: Floats
    chances: Floats


class ScanRates(NamedTuple):
    """Speciation, extinction and the net rate.

    Attributes:
        branches: Their posterior means along each branch, by rate and node.
        tips: Their means and variances today, by rate and tip.
        curves: As from `rate_curves`.
        main: The main regime's, each with its `estimate`, `lower` and `upper`.
        shifted: Those after a shift on the best branch.
    """

    branches: Floats
    tips: Floats
    curves: tuple[Floats, Floats]
    main: list[dict[str, float]]
    shifted: list[dict[str, float]]


def shares_of_ages(chances: Floats, middles: Floats) -> Floats:
    """Each piece's chance, divided between the two ages of its panel."""
    return (chances[:, None] * np.column_stack([1 - middles, middles])).ravel()


class ScanAverages:
    """From the integrals without a shift, and those of the main and the shifted regime with one."""

    def __init__(
        self, setting: Setting, places: Places, null: RateIntegrals, regimes: list[RateIntegrals]
    ) -> None:
        self._setting, self._places, self._null, self._regimes = setting, places, null, regimes

    def rates(self, probability: float, best: int) -> tuple[ScanRates, dict[str, Any]]:
        """Given the `probability` of a shift. Also the densities, if it is on the `best` branch."""
        setting, places, tree = self._setting, self._places, self._setting.tree
        by_branch = np.bincount(places.branches, places.chances)
        order = np.argsort(by_branch)
        branches = order[np.cumsum(by_branch[order]) > NEGLIGIBLE]
        chances = places.chances * np.isin(places.branches, branches)
        chances /= chances.sum()
        # Evenly spread, not random, so that a scan needs no seed.
        levels = np.outer([1 / DRAWS, *np.sqrt([2, 3, 5, 7])], np.arange(DRAWS) + 0.5) % 1
        has_shift = levels[0] < probability
        below = np.cumsum(chances)
        pieces = np.searchsorted(below, below[-1] * levels[0, has_shift] / probability)
        picks = 2 * pieces + (levels[1, has_shift] < places.middles[pieces])

        bottoms, tops = tree.ages[places.branches], setting.tops[places.branches]
        before = (tops - (places.young + places.old) / 2) / (tops - bottoms)
        shares = np.array([shares_of_ages(chances * one, places.middles) for one in (1, before)])
        main, shifted = (
            regime.posterior(branches, shares, picks, own[has_shift])
            for regime, own in zip(self._regimes, levels[2:4], strict=True)
        )
        null = self._null.posterior(
            np.zeros(1, int), np.ones((1, 1)), np.zeros(DRAWS, int), levels[2]
        )

        overall = probability * main.sums[0].sum(axis=0) + (1 - probability) * null.sums[0, 0]
        changes, nodes = probability * (shifted.sums - main.sums), np.arange(len(tree.ages))
        sums = [over_clades(tree, nodes, one) for one in changes[0].reshape(len(nodes), -1).T]
        at_nodes = overall[..., None] + np.reshape(sums, (2, 3, -1))
        tips = at_nodes[..., tree.tip_nodes]
        tips[1] -= tips[0] ** 2

        ages = places.young[pieces] + levels[4, has_shift] * (places.old - places.young)[pieces]
        drawn = _regimes_of(has_shift, places.branches[pieces], ages, null, main, shifted)
        weights = (1 - probability) * null.cloud.weights, probability * main.cloud.weights
        either = Cloud(np.hstack([null.cloud.rates, main.cloud.rates]), np.hstack(weights))
        on_best = self._given(best)
        found = ScanRates(
            at_nodes[0] - changes[1, :, 0].T,
            tips,
            rate_curves(setting, drawn),
            _intervals(either, overall[0]),
            _intervals(on_best[1].cloud, on_best[1].sums[0, best, 0]),
        )
        return found, self._densities(on_best)

    def _given(self, branch: int) -> list[RatePosterior]:
        chances = self._places.chances * (self._places.branches == branch)
        shares = shares_of_ages(chances / chances.sum(), self._places.middles)[None]
        none = np.zeros(0, int), np.zeros(0)
        return [regime.posterior(np.array([branch]), shares, *none) for regime in self._regimes]

    def _densities(self, regimes: Sequence[RatePosterior]) -> dict[str, Any]:
        found = {}
        for place, name in enumerate(NAMES):
            (rates, weights), rate = regimes[place // 2].cloud, place % 2
            lower, upper = _quantiles(rates[rate], weights, [1e-4, 0.999])
            values, step = np.linspace(lower, upper, DENSITY_VALUES, retstep=True)
            # Each point is shared between the two nearest values; an end has only one side.
            inside = (lower <= rates[rate]) & (rates[rate] < upper)
            below, part = np.divmod((rates[rate, inside] - lower) / step, 1)
            nearest = np.minimum(np.append(below, below + 1).astype(int), len(values) - 1)
            masses = np.bincount(nearest, np.append(1 - part, part) * np.tile(weights[inside], 2))
            masses[[0, -1]] *= 2
            found[name] = {
                "values": values.tolist(),
                "posterior": (masses / step).tolist(),
                "prior": _prior_density(name, self._setting.priors[name], values).tolist(),
            }
        return found


def _regimes_of(
    has_shift: Any,
    nodes: Indices,
    ages: Floats,
    null: RatePosterior,
    main: RatePosterior,
    shifted: RatePosterior,
) -> Regimes:
    owners = np.repeat(np.arange(len(has_shift)), 1 + has_shift)
    parents = np.searchsorted(owners, owners)
    rows, rates = np.flatnonzero(parents < np.arange(len(owners))), null.draws[:, owners]
    rates[:, rows - 1], rates[:, rows] = main.draws, shifted.draws
    found = Regimes(np.full(len(owners), -1), parents, np.full(len(owners), np.inf), *rates)
    found.nodes[rows], found.ages[rows] = nodes, ages
    return found


@in_float64
def _prior_density(name: str, prior: Any, values: Floats) -> Floats:
    """Cut to positive rates."""
    log_mass, _ = log_mass_in_range(
        Parameter(name, "speciation", 1.0), prior, np.random.default_rng(0)
    )
    return np.exp(np.asarray(_log_density(pack(prior), values)) - log_mass)


def _quantiles(values: Floats, weights: Floats, levels: Sequence[float]) -> list[float]:
    order = np.argsort(values)
    below = np.cumsum(weights[order]) - weights[order] / 2
    return np.interp(levels, below / weights.sum(), values[order]).tolist()


def _intervals(cloud: Cloud, means: Floats) -> list[dict[str, float]]:
    ends = (_quantiles(one, cloud.weights, [*ENDS.values()]) for one in with_net(cloud.rates))
    return [
        {"estimate": mean} | dict(zip(ENDS, pair, strict=True))
        for mean, pair in zip(means.tolist(), ends, strict=True)
    ]
