"""Rates averaged over a search's configurations. A shift adds its change to its whole clade."""

from typing import Any

import numpy as np

from shiftbayes.finding.draws import Draws
from shiftbayes.finding.setting import Setting
from shiftbayes.model.age_rules import Floats

AGES, CURVES = 101, 1000


def _rates(draws: Draws) -> dict[str, Floats]:
    net = draws.speciation - draws.extinction
    return {"speciation": draws.speciation, "extinction": draws.extinction, "net": net}


def _changes(draws: Draws, values: Floats) -> Floats:
    return values - np.where(draws.nodes < 0, 0.0, values[draws.parents])


def _at_nodes(setting: Setting, draws: Draws, values: Floats) -> Floats:
    nodes, changes, size = draws.nodes.clip(0), _changes(draws, values), len(setting.tops) + 1
    steps = np.bincount(nodes, changes, size)
    steps -= np.bincount(setting.tree.clade_stops[nodes], changes, size)
    return np.cumsum(steps)[:-1] / len(draws)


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


def rates_through_time(setting: Setting, draws: Draws) -> dict[str, Any]:
    """Each rate's mean over the tree's lineages at each age: its posterior mean and 95% band."""
    tree, ages = setting.tree, np.linspace(setting.origin_age * (1 - 1e-9), 0, AGES)
    crossing = (tree.ages[:, None] <= ages) & (ages < setting.tops[:, None])
    totals = np.pad(np.cumsum(crossing, axis=0, dtype=np.int32), [(1, 0), (0, 0)])
    changes = np.array([_changes(draws, values) for values in _rates(draws).values()])
    firsts, curves = np.flatnonzero(np.append(draws.nodes, -1) < 0), []
    for draw in range(0, len(draws), len(draws) // CURVES + 1):
        rows = slice(firsts[draw], firsts[draw + 1])
        nodes = draws.nodes[rows].clip(0)
        lineages = (totals[tree.clade_stops[nodes]] - totals[nodes]) * (
            ages < draws.ages[rows, None]
        )
        curves.append(changes[:, rows] @ lineages / totals[-1])
    found = {"estimate": np.mean(curves, axis=0)}
    found["lower"], found["upper"] = np.quantile(curves, [0.025, 0.975], axis=0)
    return {"ages": ages.tolist()} | {
        name: {key: values[place].tolist() for key, values in found.items()}
        for place, name in enumerate(_rates(draws))
    }
