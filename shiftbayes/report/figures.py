"""Figures, as Matplotlib objects that leave pyplot's state alone."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from shiftbayes.model.age_rules import Floats
from shiftbayes.model.model import Model
from shiftbayes.model.shift import MAIN, UnmappedShift
from shiftbayes.trees.dated_tree import DatedTree

if TYPE_CHECKING:
    from xarray import DataTree

MAIN_COLOUR, SHIFT_COLOUR = "#0072B2", "#D55E00"
MOST_LABELS = 120
MOST_VECTOR_TIPS = 2000


def tree_figure(model: Model, result: Mapping[str, Any]) -> Figure:
    """The tree on a time axis, with the shift and its clade marked."""
    tree = model.tree
    labelled = tree.tips <= MOST_LABELS
    height = max(2.8, 1.1 + 0.105 * tree.tips) if labelled else 7.5
    figure = Figure(figsize=(8.5, height))
    right = 0.76 if labelled else 0.98
    axes = figure.add_axes((0.02, 0.55 / height, right - 0.02, 1 - 0.9 / height))
    rows = _rows(tree)
    origin = model.stem_age or tree.crown_age
    tops = np.concatenate([[origin], tree.ages[tree.parents[1:]]])
    top_rows = np.concatenate([rows[:1], rows[tree.parents[1:]]])
    bottoms = tree.ages.copy()
    in_main = np.ones(len(rows), bool)
    style: dict[str, Any] = {
        "linewidth": float(np.clip(14 / math.sqrt(tree.tips), 0.25, 1.3)),
        "rasterized": tree.tips > MOST_VECTOR_TIPS,
    }

    def draw(nodes: Any, colour: str, label: str) -> None:
        gaps = np.full(len(rows), np.nan)
        ages = np.column_stack([tops, tops, bottoms, gaps])[nodes]
        places = np.column_stack([top_rows, rows, rows, gaps])[nodes]
        on_top = colour == SHIFT_COLOUR  # or a large tree would hide a small clade
        axes.plot(ages.ravel(), places.ravel(), color=colour, zorder=2 + on_top, **style)
        axes.plot([], [], color=colour, linewidth=2, label=label)

    for shift in model.shifts:
        if isinstance(shift, UnmappedShift):
            axes.axvline(shift.age, color="black", linestyle=":", label="age of the shift")
            chances = {row["tips"][0]: row["probability"] for row in result["lineages"]}
            areas = [160 * chances[tree.clade_labels(node)[0]] for node in shift.nodes]
            marks = (np.full(len(areas), shift.age), rows[shift.nodes], areas, SHIFT_COLOUR)
            axes.scatter(*marks, linewidths=0, zorder=4, label="area: probability of being the one")
            continue
        clade = tree.clade_nodes(shift.node)
        in_main[clade.start + 1 : clade.stop] = False
        estimate = result["parameters"].get(f"age_{shift.name}", {"estimate": shift.age})
        age, row = estimate["estimate"], rows[shift.node]
        draw(slice(clade.start + 1, clade.stop), SHIFT_COLOUR, f"shifted clade ({shift.name})")
        axes.plot([age, shift.youngest], [row, row], color=SHIFT_COLOUR, **style)
        bottoms[shift.node] = age
        if "lower" in estimate:
            ends = [estimate["lower"], estimate["upper"]]
            label = f"{result['level']:.0%} interval of its age"
            axes.plot(ends, [row, row], "k", lw=6, alpha=0.25, solid_capstyle="butt", label=label)
        axes.plot([age], [row], "o", color="black", markersize=6, label="shift", zorder=4)
    draw(in_main, MAIN_COLOUR, f"main clade ({MAIN})")

    if labelled:
        for row, label in enumerate(tree.labels):
            # parse_math is off so that a label with dollar signs stays text.
            axes.text(-0.008 * origin, row, label, va="center", fontsize=6.5, parse_math=False)
    margin = max(1, 0.01 * tree.tips)
    axes.set(xlim=(1.02 * origin, 0), ylim=(tree.tips - 1 + margin, -margin), yticks=[])
    axes.set_xlabel("Age before the present")
    axes.spines[["left", "right", "top"]].set_visible(False)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, borderaxespad=0)
    return figure


def _rows(tree: DatedTree) -> Floats:
    """Tips take consecutive rows, and every other node the middle of its children's."""
    parents = tree.parents.tolist()
    rows = (np.cumsum(tree.child_counts == 0) - 1.0).tolist()
    last_child: dict[int, int] = {}
    for node in reversed(range(len(parents))):
        if node in last_child:
            rows[node] = (rows[node + 1] + rows[last_child[node]]) / 2
        last_child.setdefault(parents[node], node)
    return np.array(rows)


def posterior_figure(posterior: "DataTree", result: Mapping[str, Any]) -> Figure:
    """Each parameter's posterior, against its prior and any known true value."""
    names = [str(name) for name in posterior["posterior"].data_vars]
    lines = math.ceil(len(names) / 2)
    height = 0.4 + 2.1 * lines
    figure = Figure(figsize=(8.5, height))
    margins = {"left": 0.02, "right": 0.98, "top": 1 - 0.4 / height, "bottom": 0.55 / height}
    grid = figure.add_gridspec(lines, 2, hspace=0.5, wspace=0.08, **margins)
    legend: dict[str, Any] = {}
    for place, name in enumerate(names):
        axes = figure.add_subplot(grid[place])
        draws = posterior["posterior"][name].to_numpy().ravel()
        truth = result["parameters"][name].get("truth")
        shown = [*np.quantile(draws, [0.0005, 0.995]), *([] if truth is None else [truth])]
        edges = np.linspace(min(shown), max(shown), 41)
        colour = MAIN_COLOUR if name.endswith(f"_{MAIN}") else SHIFT_COLOUR
        axes.stairs(_shares(draws, edges), edges, fill=True, color=colour, alpha=0.8)
        if "prior" in posterior.children and name in posterior["prior"].data_vars:
            coarse = edges[::4]
            shares = _shares(posterior["prior"][name].to_numpy().ravel(), coarse) / 4
            legend["prior"] = axes.stairs(shares, coarse, baseline=None, color="black", lw=1.2)
        if truth is not None:
            legend["true value"] = axes.axvline(truth, color="black", linestyle="--")
        axes.set(xlabel=name, yticks=[])
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.spines[["left", "right", "top"]].set_visible(False)
    figure.legend(legend.values(), legend.keys(), loc="upper left", ncols=2, frameon=False)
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
