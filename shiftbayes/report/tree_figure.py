"""The tree on a time axis."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from shiftbayes.model.age_rules import Floats
from shiftbayes.model.model import Model
from shiftbayes.model.placement import owners
from shiftbayes.model.shift import MAIN, UnmappedShift
from shiftbayes.report.colours import regime_colours
from shiftbayes.trees.dated_tree import DatedTree

MOST_LABELS = 120
MOST_VECTOR_TIPS = 2000


class TreeCanvas:
    """Axes with the tips' labels, and where each branch goes on them."""

    def __init__(self, tree: DatedTree, origin_age: float) -> None:
        labelled = tree.tips <= MOST_LABELS
        height = max(2.8, 1.1 + 0.105 * tree.tips) if labelled else 7.5
        self.figure = Figure(figsize=(8.5, height))
        right = 0.76 if labelled else 0.98
        self.axes = axes = self.figure.add_axes(
            (0.02, 0.55 / height, right - 0.02, 1 - 0.9 / height)
        )
        self.rows = rows = _rows(tree)
        tops = np.concatenate([[origin_age], tree.ages[tree.parents[1:]]])
        top_rows = np.concatenate([rows[:1], rows[tree.parents[1:]]])
        # Each branch as three points of age and row, from its parent round the corner to its node.
        self.branches = np.array([[tops, top_rows], [tops, rows], [tree.ages, rows]]).transpose(
            2, 0, 1
        )
        self.style: dict[str, Any] = {
            "linewidth": float(np.clip(14 / math.sqrt(tree.tips), 0.25, 1.3)),
            "rasterized": tree.tips > MOST_VECTOR_TIPS,
        }
        for row, label in enumerate(tree.labels if labelled else ()):
            # parse_math is off so that a label with dollar signs stays text.
            axes.text(-0.008 * origin_age, row, label, va="center", fontsize=6.5, parse_math=False)
        margin = max(1, 0.01 * tree.tips)
        axes.set(xlim=(1.02 * origin_age, 0), ylim=(tree.tips - 1 + margin, -margin), yticks=[])
        axes.set_xlabel("Age before the present")
        axes.spines[["left", "right", "top"]].set_visible(False)

    def name(self, text: str, age: float, node: int) -> None:
        box = {"facecolor": "white", "alpha": 0.8, "pad": 0.5, "linewidth": 0}
        place: Any = {"xytext": (-4, 4), "textcoords": "offset points", "ha": "right", "bbox": box}
        self.axes.annotate(text, (age, self.rows[node]), fontsize=8, zorder=5, **place)


def tree_figure(model: Model, result: Mapping[str, Any]) -> Figure:
    """Each regime in its own colour, and the shifts marked."""
    tree, canvas = model.tree, TreeCanvas(model.tree, model.oldest[MAIN])
    axes, rows = canvas.axes, canvas.rows
    colours = regime_colours(shift.name for shift in model.shifts)
    regimes, tops, legend = owners(model.shifts, tree), dict[int, int](), dict[str, Any]()
    for shift in sorted(model.shifts, key=lambda shift: -sum(shift.ages)):
        colour = colours[shift.name]
        if isinstance(shift, UnmappedShift):
            legend["age of the shift"] = axes.axvline(shift.age, color="black", linestyle=":")
            chances = {row["tips"][0]: row["probability"] for row in result["lineages"]}
            areas = [160 * chances[tree.clade_labels(node)[0]] for node in shift.nodes]
            marks = (np.full(len(areas), shift.age), rows[shift.nodes], areas, colour)
            legend["area: probability of being the one"] = axes.scatter(
                *marks, linewidths=0, zorder=4
            )
            continue
        estimate = result["parameters"].get(f"age_{shift.name}", {"estimate": shift.age})
        age, row = estimate["estimate"], rows[shift.node]
        # The branch starts in the regime that its oldest shift leaves.
        regimes[shift.node] = tops.setdefault(shift.node, list(colours).index(shift.parent))
        axes.plot(
            [age, tree.ages[shift.node]], [row, row], color=colour, zorder=3.5, **canvas.style
        )
        if "lower" in estimate:
            ends = [estimate["lower"], estimate["upper"]]
            (bar,) = axes.plot(ends, [row, row], "k", lw=6, alpha=0.25, solid_capstyle="butt")
            legend[f"{result['level']:.0%} interval of its age"] = bar
        (legend["shift"],) = axes.plot([age], [row], "o", color="black", markersize=6, zorder=4)
        canvas.name(shift.name, age, shift.node)
    for number, (name, colour) in enumerate(colours.items()):
        gaps = np.full((np.sum(regimes == number), 1, 2), np.nan)
        points = np.hstack([canvas.branches[regimes == number], gaps]).reshape(-1, 2)
        # The main regime goes below, or a large tree would hide a small clade.
        axes.plot(*points.T, color=colour, zorder=2 + (name != MAIN), **canvas.style)
    (legend[f"main clade ({MAIN})"],) = axes.plot([], [], color=colours[MAIN], linewidth=2)
    place: Any = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
    axes.legend(legend.values(), legend.keys(), ncols=4, frameon=False, **place)
    return canvas.figure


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
