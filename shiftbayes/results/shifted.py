"""The rates of a model whose regimes begin at shifts."""

from collections import defaultdict
from typing import Any

import numpy as np

from shiftbayes.finding.bands import curve_ages, named, with_net
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.curves import Curve
from shiftbayes.model.placement import owners
from shiftbayes.model.shift import MAIN, MappedShift
from shiftbayes.results.dependent import DEPENDENT_NOTE, dependent_rates
from shiftbayes.results.fitted import Fitted
from shiftbayes.results.parts import Parts, lineages_at, moments, tip_columns
from shiftbayes.results.regime_rates import RegimeRates, panels_of
from shiftbayes.results.regime_rows import Row, regime_row, with_clades
from shiftbayes.results.results import WHOLE_TREE, Curves
from shiftbayes.results.unnamed import UNNAMED_NOTE, UnnamedLineage

CURVE_DRAWS = 500
STEP_AGES, TREND_AGES, CURVE_AGES = 11, 101, 401


def parts_of_shifts(fitted: Fitted) -> Parts:
    model, tree = fitted.model, fitted.tree
    shown = fitted.few if model.dependent else fitted.evenly(CURVE_DRAWS)
    regimes = {name: RegimeRates(fitted, name) for name in model.laws}
    regimes |= dependent_rates(fitted)
    numbers, ages = owners(model.shifts, tree), curve_ages(fitted.tops[0])
    today = [with_net(one.at(np.zeros(1), one.draws)[..., 0]) for one in regimes.values()]
    branches = _branch_rates(fitted, regimes, numbers)
    tips = np.stack(list(map(moments, today)), axis=-1)[..., numbers[tree.tip_nodes]]
    curve = _tree_curve(fitted, regimes, numbers, ages, shown)
    names, notes = np.array(list(regimes))[numbers], [DEPENDENT_NOTE] * bool(model.dependent)
    columns: dict[str, Any] = {"regime": names}
    if shift := model.unmapped_shift:
        unnamed = UnnamedLineage(fitted, regimes[MAIN], regimes[shift.name], shift)
        unnamed.average(branches, tips, curve, shown)
        columns["probability"] = unnamed.probabilities
        notes.append(UNNAMED_NOTE)
    curves = {WHOLE_TREE: Curves(ages, with_net(curve).swapaxes(0, 1))}
    return Parts(
        named(with_net(branches)) | columns,
        tip_columns(tips, spread=not fitted.maximum) | {"regime": names[tree.tip_nodes]},
        curves | {name: _own_curve(one, shown) for name, one in regimes.items()},
        with_clades(list(map(_row, regimes.values(), today)), tree),
        " ".join(notes),
    )


def _branch_rates(fitted: Fitted, regimes: dict[str, RegimeRates], numbers: Any) -> Floats:
    """By rate and node."""
    bottoms, tops = fitted.tree.ages, fitted.tops
    found = np.empty((2, len(tops)))
    for number, regime in enumerate(regimes.values()):
        nodes, panels = np.flatnonzero(numbers == number), panels_of([regime], 0, regime.oldest)
        values = regime.mean(panels.ages)[:, None]
        found[:, nodes] = panels.means(values, bottoms[nodes], tops[nodes])
    by_branch = defaultdict(list)
    for shift in fitted.model.shifts:
        if isinstance(shift, MappedShift) and tops[shift.node] > bottoms[shift.node]:
            by_branch[shift.node].append(shift)
    for node, shifts in by_branch.items():
        shifts.sort(key=lambda shift: sum(shift.ages))
        passed = [regimes[name] for name in (*(s.name for s in shifts), shifts[-1].parent)]
        ends = [bottoms[node], *(regime.start for regime in passed[:-1]), tops[node]]
        areas = map(RegimeRates.area, passed, ends[:-1], ends[1:])
        found[:, node] = sum(areas) / (tops[node] - bottoms[node])
    return found


def _tree_curve(
    fitted: Fitted, regimes: dict[str, RegimeRates], numbers: Any, ages: Floats, draws: Any
) -> Floats:
    """The mean over the lineages, by rate, draw and age."""
    counts = lineages_at(ages, fitted.tree.ages, fitted.tops, numbers, len(regimes))
    mapped = [shift for shift in fitted.model.shifts if isinstance(shift, MappedShift)]
    total = np.zeros((2, len(draws), len(ages)))
    for lineages, (name, regime) in zip(counts, regimes.items(), strict=True):
        for shift in (one for one in mapped if name in (one.name, one.parent)):
            # Until the shift, its branch belongs to the regime that it left.
            before = np.heaviside(ages - regimes[shift.name].start[draws, None], 1)
            on_branch = (fitted.tree.ages[shift.node] <= ages) & (ages < fitted.tops[shift.node])
            lineages = lineages + np.where(on_branch, before, 0) * (
                1 if name == shift.parent else -1
            )
        total += np.where(lineages == 0, 0, lineages * regime.at(ages, draws))
    return total / counts.sum(axis=0)


def _own_curve(regime: RegimeRates, draws: Any) -> Curves:
    """From its mean age, with an age on each side of every step."""
    starts = regime.start[draws, None]
    start = np.clip(regime.start.mean(), starts.min(), starts.max())
    start = regime.oldest if np.isnan(start) else start
    laws = [rate.law for rate in regime.pair]
    count = STEP_AGES if regime.stepwise else TREND_AGES
    count = CURVE_AGES if any(isinstance(law.driver, Curve) for law in laws) else count
    steps = np.array([age for law in laws for age in (law.function or law).breaks])
    steps = np.append(steps, steps * (1 + 1e-9))
    ages = np.union1d(np.linspace(0, start, count), steps[(steps > 0) & (steps < start)])[::-1]
    rates = np.where(ages <= starts, regime.at(ages, draws), np.nan)
    return Curves(ages, with_net(rates).swapaxes(0, 1))


def _row(regime: RegimeRates, today: Floats) -> Row:
    fitted, name = regime.fitted, regime.name
    rates = [
        fitted.spread(fitted.values[parameter] if parameter else draws, parameter)
        for draws, parameter in zip(today, [*regime.parameters_today, None], strict=True)
    ]
    if (shift := next((one for one in fitted.model.shifts if one.name == name), None)) is None:
        return regime_row(name, rates)
    node = int(shift.node) if isinstance(shift, MappedShift) else None
    age = fitted.spread(regime.start, f"age_{name}")
    return regime_row(name, rates, parent=shift.parent, node=node, age=age)
