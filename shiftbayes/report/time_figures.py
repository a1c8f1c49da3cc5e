"""Figures of rates, species and lineages through time."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from shiftbayes.errors import InputError, listing
from shiftbayes.report.colours import DISTINCT_COLOURS, MAIN_COLOUR, colours_for
from shiftbayes.report.contents import Summary, field_of, regime_names
from shiftbayes.report.drawing import (
    AGE,
    TITLES,
    WIDTH,
    add_axes,
    add_legend,
    literal,
    logarithmic,
    new_figure,
)
from shiftbayes.results.results import RATES, Results

MOST_BANDS = 4
ROW_HEIGHT = 2.55


def rates_figure(results: Results, regimes: Sequence[str] | None = None) -> Figure:
    """Each rate through time, with its band: the mean over the tree's lineages, then by regime.

    Args:
        results: From `results_of` or `load_results`.
        regimes: The names of those in the second row. By default all, if there are several.
    """
    summary = results.summary
    curves = field_of(summary, "rates_through_time", "rates through time")
    own = curves.get("regimes", {})
    if regimes is None:
        regimes = list(own) if len(own) > 1 else []
    regimes = [regimes] if isinstance(regimes, str) else list(regimes)
    if unknown := [name for name in regimes if name not in own]:
        raise InputError(
            f"No curve is named {listing(unknown)}. There are: {listing(own) or 'none'}."
        )
    whole = has_rates(curves) or not regimes
    named = len(regimes) <= DISTINCT_COLOURS
    lines = math.ceil(len(regimes) / 5) if named else 1
    top = 0.1 + ROW_HEIGHT * whole
    figure = new_figure(summary, top + (ROW_HEIGHT + 0.19 * lines + 0.05) * bool(regimes))
    if whole:
        _row(figure, 0.1, curves["ages"], [(curves, "#222222")], "Mean over lineages")
    if regimes:
        colours, kind = colours_for(own), "state" if "states" in summary["settings"] else "regime"
        chosen = [(own[name], colours[name]) for name in regimes]
        _row(figure, top + 0.19 * lines + 0.05, curves["ages"], chosen, f"Rate by {kind}")
        keys = {
            f"{kind} {literal(name, 16)}": Line2D([], [], color=colours[name])
            for name in (regimes if named else regimes[:1])
        }
        if not named:
            keys[f"and {len(regimes) - 1} more, in other colours"] = Line2D([], [], linestyle="")
        add_legend(figure, keys, top - 0.05)
    return figure


def has_rates(curves: Summary) -> bool:
    return any(np.isfinite(curves[rate]["estimate"]).any() for rate in RATES)


def _row(
    figure: Figure, top: float, ages: Any, curves: Sequence[tuple[Summary, str]], label: str
) -> None:
    """The three rates on one scale."""
    width, ends, middles = (WIDTH - 0.75) / 3, [0.0], [0.0]
    row = [add_axes(figure, 0.75 + n * width, top + 0.3, width - 0.2, 1.7) for n in range(3)]
    for axes, rate in zip(row, RATES, strict=True):
        for curve, colour in curves:
            times, values = curve.get("ages", ages), curve[rate]
            middles += values["estimate"]
            if "lower" in values and len(curves) <= MOST_BANDS:
                band = values["lower"], values["upper"]
                axes.fill_between(times, *band, color=colour, alpha=0.17, lw=0)
                ends += [*band[0], *band[1]]
            axes.plot(times, values["estimate"], color=colour, lw=1.4, clip_on=False, zorder=3)
        axes.set(xlim=(ages[0], 0), xlabel=AGE)
        axes.set_title(TITLES[rate], fontsize=10, y=1)
        axes.axhline(0, color="#BBBBBB", lw=0.6, zorder=0)
    lines, bands = (np.array(one)[np.isfinite(one)] for one in (middles, ends))
    # A band that flares up at the origin would flatten everything else.
    reach = 3 * np.abs(lines).max()
    shown = np.append(lines, bands.clip(-reach / 2, reach))
    for axes in row:
        axes.set_ylim(1.05 * shown.min(), 1.05 * shown.max() or 1)
        axes.tick_params(labelleft=axes is row[0])
    row[0].set_ylabel(label)


def diversity_figure(results: Any, diversity: Mapping[str, Any] | None = None) -> Figure:
    """Each regime's number of species through time, above its lineages in the tree.

    Args:
        results: Those of a fit with diversity dependence. Or its `Model`, with `diversity`.
        diversity: From `diversity_through_time`.
    """
    summary = results.summary if isinstance(results, Results) else None
    diversity = diversity or field_of(summary or {}, "diversity", "diversity through time")
    colours = colours_for(regime_names(summary) if summary else results.laws)
    ages, legend = np.array(diversity["ages"]), {}
    figure, axes = _time_axes(summary, ages, math.ceil(len(diversity["regimes"]) / 2))
    for name, counts in diversity["regimes"].items():
        species, spread = np.array(counts["species"]), 2 * np.array(counts["sd"])
        shown, colour, name = species > 0, colours[name], literal(name, 16)
        fewest = np.maximum(species - spread, np.minimum(counts.get("lineages", 0), species))
        axes.fill_between(ages, fewest, species + spread, shown, color=colour, alpha=0.2, lw=0)
        (legend[f"species in {name}"],) = axes.plot(ages[shown], species[shown], color=colour)
        if "lineages" in counts:
            lineages = ages[shown], np.array(counts["lineages"])[shown]
            (legend[f"lineages of {name} in the tree"],) = axes.plot(*lineages, ":", color=colour)
    axes.set(ylim=(0, None), ylabel="Number")
    add_legend(figure, legend, 0.1, columns=4)
    return figure


def predictive_figure(results: Results) -> Figure:
    """The tree's lineages through time, among those of trees simulated from the posterior."""
    check = field_of(results.summary, "predictive", "posterior predictive check")
    ages, lineages = check["ages"], check["lineages"]
    figure, axes = _time_axes(results.summary, ages, 1)
    band = ages, lineages["lower"], lineages["upper"]
    legend = {
        "the tree": axes.plot(ages, lineages["observed"], color="black", zorder=3)[0],
        "95% of simulated trees": axes.fill_between(*band, color=MAIN_COLOUR, alpha=0.2, lw=0),
        "their median": axes.plot(ages, lineages["median"], color=MAIN_COLOUR)[0],
    }
    axes.set(yscale="log", ylabel="Lineages")
    logarithmic(axes.yaxis, max(*lineages["upper"], *lineages["observed"]))
    add_legend(figure, legend, 0.1)
    return figure


def _time_axes(summary: Summary | None, ages: Any, legend_lines: int) -> tuple[Figure, Axes]:
    top = 0.3 + 0.19 * legend_lines
    figure = new_figure(summary, top + 3.35)
    axes = add_axes(figure, 0.75, top, WIDTH - 0.95, 2.8)
    axes.set(xlim=(ages[0], 0), xlabel=AGE)
    return figure, axes
