"""Figures, as Matplotlib objects that leave pyplot's state alone."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from shiftbayes.model.age_rules import Floats
from shiftbayes.model.model import Model
from shiftbayes.report.colours import MAIN_COLOUR, regime_colours

if TYPE_CHECKING:
    from xarray import DataTree

CURVE_DRAWS, CURVE_AGES = 400, 400


def posterior_figure(
    model: Model,
    posterior: "DataTree",
    result: Mapping[str, Any],
    own_colours: Mapping[str, str] | None = None,
) -> Figure:
    """Each parameter's posterior, against its prior and any known true value.

    It has its regime's colour, unless there are `own_colours` by name.
    """
    names = [str(name) for name in posterior["posterior"].data_vars]
    colours = regime_colours(shift.name for shift in model.shifts)
    regimes = {f"age_{regime}": regime for regime in model.laws}
    regimes |= {n: rate.regime for pair in model.laws.values() for rate in pair for n in rate.names}
    columns = 2 if len(names) <= 6 else 4
    lines = math.ceil(len(names) / columns)
    height = 0.4 + (2.1 if columns == 2 else 1.5) * lines
    figure = Figure(figsize=(8.5, height))
    margins = {"left": 0.02, "right": 0.98, "top": 1 - 0.4 / height, "bottom": 0.55 / height}
    grid = figure.add_gridspec(lines, columns, hspace=0.3 + 0.1 * columns, wspace=0.12, **margins)
    legend: dict[str, Any] = {}
    for place, name in enumerate(names):
        axes = figure.add_subplot(grid[place])
        draws = posterior["posterior"][name].to_numpy().ravel()
        truth = result["parameters"][name].get("truth")
        shown = [*np.quantile(draws, [0.0005, 0.995]), *([] if truth is None else [truth])]
        wide = model.parameters[name].kind == "capacity"  # the tree may leave its tail unbounded
        edges = (np.geomspace if wide else np.linspace)(min(shown), max(shown), 41)
        colour = colours.get(regimes.get(name, name.removeprefix("sampling_")), MAIN_COLOUR)
        colour = own_colours[name] if own_colours else colour
        axes.stairs(_shares(draws, edges), edges, fill=True, color=colour, alpha=0.8)
        if "prior" in posterior.children and name in posterior["prior"].data_vars:
            coarse = edges[::4]
            shares = _shares(posterior["prior"][name].to_numpy().ravel(), coarse) / 4
            legend["prior"] = axes.stairs(shares, coarse, baseline=None, color="black", lw=1.2)
        if truth is not None:
            legend["true value"] = axes.axvline(truth, color="black", linestyle="--")
        axes.set(xlabel=name.replace("$", r"\$"), yticks=[])
        if wide and edges[-1] > 5 * edges[0]:
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(
                LogLocator(subs=(1, 3) if edges[-1] < 300 * edges[0] else (1,))
            )
            axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.minorticks_off()
        else:
            axes.xaxis.set_major_locator(MaxNLocator(7 - columns))
        axes.spines[["left", "right", "top"]].set_visible(False)
    figure.legend(legend.values(), legend.keys(), loc="upper left", ncols=2, frameon=False)
    return figure


def rates_figure(model: Model, result: Mapping[str, Any], posterior: "DataTree | None") -> Figure:
    """Each regime's rates against age: the maximum, or the posterior's median and 95% band."""
    rows = [{name: row["estimate"] for name, row in result["parameters"].items()}]
    if posterior is not None:
        draws = {str(name): one.to_numpy().ravel() for name, one in posterior["posterior"].items()}
        places = np.linspace(0, len(next(iter(draws.values()))) - 1, CURVE_DRAWS).astype(int)
        rows = [rows[0] | {name: one[place] for name, one in draws.items()} for place in places]
    figure = Figure(figsize=(8.5, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    colours, highest = regime_colours(shift.name for shift in model.shifts), 0.0
    for regime, pair in model.laws.items():
        start = result["parameters"].get(f"age_{regime}", {"estimate": model.oldest[regime]})
        ages = np.linspace(0, start["estimate"], CURVE_AGES)
        for axes, rate in zip(panels, pair, strict=True):
            if (
                regime in model.dependent
                or not np.isfinite([rows[0][name] for name in rate.names]).all()
            ):
                continue
            lower, middle, upper = np.quantile(
                [rate.at(ages, row) for row in rows], [0.025, 0.5, 0.975], axis=0
            )
            axes.fill_between(ages, lower, upper, color=colours[regime], alpha=0.2, lw=0)
            axes.plot(ages, middle, color=colours[regime], lw=1.2, label=regime)
            # A band that flares up at the origin would flatten everything else.
            highest = max(highest, min(upper.max(), 3 * middle.max()))
    for axes, title in zip(panels, ("Speciation", "Extinction"), strict=True):
        axes.set(xlim=(max(model.oldest.values()), 0), title=title, xlabel="Age before the present")
        axes.spines[["right", "top"]].set_visible(False)
    panels[0].set(ylim=(0, 1.05 * highest or 1), ylabel="Rate")
    if model.shifts and highest:
        figure.legend(
            *panels[0].get_legend_handles_labels(), loc="outside right upper", frameon=False
        )
    return figure


def diversity_figure(model: Model, diversity: Mapping[str, Any]) -> Figure:
    """From `diversity_through_time`: each regime's species, above its lineages in the tree."""
    figure = Figure(figsize=(8.5, 4), layout="constrained")
    axes, ages = figure.add_subplot(), np.array(diversity["ages"])
    colours = regime_colours(shift.name for shift in model.shifts)
    for name, counts in diversity["regimes"].items():
        species, spread = np.array(counts["species"]), 2 * np.array(counts["sd"])
        shown, colour = species > 0, colours[name]
        band = (
            np.maximum(species - spread, np.minimum(counts.get("lineages", 0), species)),
            species + spread,
        )
        axes.fill_between(ages, *band, where=shown, color=colour, alpha=0.2, lw=0)
        axes.plot(ages[shown], species[shown], color=colour, label=f"species in {name}")
        if "lineages" in counts:
            lineages = np.array(counts["lineages"])[shown]
            axes.plot(
                ages[shown], lineages, ":", color=colour, label=f"lineages of {name} in the tree"
            )
    axes.set(xlim=(ages[0], 0), ylim=(0, None), xlabel="Age before the present", ylabel="Number")
    axes.spines[["right", "top"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def predictive_figure(result: Mapping[str, Any]) -> Figure:
    """The tree's lineages through time, among those of trees from the posterior."""
    ages, lineages = result["predictive"]["ages"], result["predictive"]["lineages"]
    figure = Figure(figsize=(8.5, 4), layout="constrained")
    axes = figure.add_subplot()
    band = (ages, lineages["lower"], lineages["upper"])
    axes.fill_between(*band, color=MAIN_COLOUR, alpha=0.2, lw=0, label="95% of simulated trees")
    axes.plot(ages, lineages["median"], color=MAIN_COLOUR, label="their median")
    axes.plot(ages, lineages["observed"], color="black", label="the tree")
    axes.set(xlim=(ages[0], 0), yscale="log", xlabel="Age before the present", ylabel="Lineages")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.spines[["right", "top"]].set_visible(False)
    axes.legend(frameon=False)
    return figure


def _shares(draws: Floats, edges: Floats) -> Floats:
    return np.histogram(draws, edges)[0] / len(draws)
