"""Rates averaged over a search's configurations. A shift adds its change to its whole clade."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftbayes.finding.bands import curve_ages, named, with_net
from shiftbayes.finding.draws import Draws
from shiftbayes.finding.setting import Setting
from shiftbayes.model.age_rules import Floats
from shiftbayes.trees.dated_tree import DatedTree

CURVES = 1000


class Regimes(NamedTuple):
    """A row for each regime of each draw, as in `Draws`."""

    nodes: NDArray[np.intp]
    parents: NDArray[np.intp]
    ages: Floats
    speciation: Floats
    extinction: Floats


def _rates(draws: Draws | Regimes) -> dict[str, Floats]:
    return named(with_net(np.array([draws.speciation, draws.extinction])))


def _changes(draws: Draws | Regimes, values: Floats) -> Floats:
    return values - np.where(draws.nodes < 0, 0.0, values[draws.parents])


def over_clades(tree: DatedTree, nodes: Any, changes: Floats) -> Floats:
    """For each node, the sum of the `changes` at those of the `nodes` whose clades hold it."""
    steps: Any = np.bincount(nodes, changes, len(tree.ages) + 1)
    steps -= np.bincount(tree.clade_stops[nodes], changes, len(steps))
    return np.cumsum(steps, dtype=np.float64)[:-1]


def _at_nodes(setting: Setting, draws: Draws, values: Floats) -> Floats:
    return over_clades(setting.tree, draws.nodes.clip(0), _changes(draws, values)) / len(draws)


def branch_rates(setting: Setting, draws: Draws) -> dict[str, Floats]:
    """The posterior mean of each rate's average along each branch."""
    rows = draws.nodes >= 0
    nodes = draws.nodes[rows]
    before = (setting.tops[nodes] - draws.ages[rows]) / (setting.tops - setting.tree.ages)[nodes]
    return {
        name: _at_nodes(setting, draws, values)
        - np.bincount(nodes, _changes(draws, values)[rows] * before, len(setting.tops)) / len(draws)
        for name, values in _rates(draws).items()
    }


def tip_rates(setting: Setting, draws: Draws) -> dict[str, Floats]:
    """The posterior mean and standard deviation of each rate today."""
    found: dict[str, Floats] = {}
    for name, values in _rates(draws).items():
        mean, square = (
            _at_nodes(setting, draws, values**n)[setting.tree.tip_nodes] for n in (1, 2)
        )
        found |= {name: mean, f"{name}_sd": np.sqrt(np.maximum(square - mean**2, 0))}
    return found


def rate_curves(setting: Setting, draws: Draws | Regimes) -> tuple[Floats, Floats]:
    """Ages, and each rate's mean over the tree's lineages there, by draw, rate and age."""
    tree, ages = setting.tree, curve_ages(setting.origin_age)
    crossing = (tree.ages[:, None] <= ages) & (ages < setting.tops[:, None])
    totals = np.pad(np.cumsum(crossing, axis=0, dtype=np.int32), [(1, 0), (0, 0)])
    changes = np.array([_changes(draws, values) for values in _rates(draws).values()])
    firsts, curves = np.flatnonzero(np.append(draws.nodes, -1) < 0), []
    for draw in range(0, len(firsts) - 1, (len(firsts) - 1) // CURVES + 1):
        rows = slice(firsts[draw], firsts[draw + 1])
        nodes = draws.nodes[rows].clip(0)
        lineages = (totals[tree.clade_stops[nodes]] - totals[nodes]) * (
            ages < draws.ages[rows, None]
        )
        curves.append(changes[:, rows] @ lineages / totals[-1])
    return ages, np.array(curves)
