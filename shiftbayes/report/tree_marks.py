"""Shifts and states on a drawn tree. Each function returns its entries of the legend."""

from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from shiftbayes.report.colours import UNKNOWN_COLOUR, colours_for
from shiftbayes.report.drawing import literal
from shiftbayes.report.tree_canvas import STRIP, TreeCanvas
from shiftbayes.results.results import Results
from shiftbayes.trees.clades import common_ancestor

MOST_CANDIDATES = 20  # a weaker one is marked only if it is supported
Legend = dict[str, Any]


def mark_shifts(canvas: TreeCanvas, results: Results) -> Legend:
    """Those whose lineage was named."""
    legend: Legend = {}
    for regime in results.summary.get("regimes", ()):
        node, age = regime["node"], regime["age"]
        if not regime["parent"] or node is None or not age:
            continue
        age = {end: _on_branch(canvas, node, value) for end, value in age.items()}
        if age.get("lower", 0) < age.get("upper", 0):
            ends = [age["lower"], age["upper"]], [canvas.rows[node]] * 2
            (bar,) = canvas.axes.plot(*ends, "k", lw=6, alpha=0.25, solid_capstyle="butt")
            legend[f"{results.summary['level']:.0%} interval of its age"] = bar
        legend = {"shift": _dot(canvas, age["estimate"], node, 6, "black")} | legend
        canvas.name(regime["name"], age["estimate"], node)
    return legend


def mark_unnamed_shift(canvas: TreeCanvas, results: Results) -> Legend:
    legend: Legend = {}
    for shift in results.summary["settings"].get("shifts", ()):
        if "lineage" not in shift:
            continue
        legend["age of the shift"] = canvas.axes.axvline(shift["age"], color="k", ls=":", lw=1)
        chances = results.branches.get("probability", np.zeros(0))
        if len(nodes := np.flatnonzero(chances > 1e-3)):
            places = np.full(len(nodes), shift["age"]), canvas.rows[nodes]
            canvas.axes.scatter(*places, 160 * chances[nodes], "black", linewidths=0, zorder=4)
            legend["area: probability of being the lineage that shifted"] = _key("black")
    return legend


def mark_candidates(canvas: TreeCanvas, results: Results) -> Legend:
    """Each has its number in the tables, unless a better one's is in the way."""
    legend: Legend = {}
    for number, one in enumerate(results.summary.get("candidates", ()), 1):
        if number > MOST_CANDIDATES and not one["supported"]:
            continue
        node = one["node"] if "node" in one else common_ancestor(canvas.tree, one["tips"])
        if node is None:  # pooled from trees other than this one
            continue
        age = _on_branch(canvas, node, one["age"]["estimate"])
        face, ink = ("black", "white") if one["supported"] else ("white", "black")
        legend["supported shift" if one["supported"] else "weaker candidate"] = _key(face)
        if number < 100 and canvas.claim_room(age, node, 0.15):
            _dot(canvas, age, node, 11, face).set_zorder(5)
            centred: Any = {"ha": "center", "va": "center_baseline", "zorder": 6}
            canvas.axes.text(age, canvas.rows[node], str(number), c=ink, size=6.5, **centred)
        else:
            _dot(canvas, age, node, 4, face)
    return legend


def mark_states(canvas: TreeCanvas, results: Results) -> Legend:
    """Each tip is a cell of a strip along the present."""
    if "state" not in results.tips:
        return {}
    states, names = results.tips["state"], results.summary["settings"]["states"]
    groups = [(f"state {literal(n, 18)}", c, states == n) for n, c in colours_for(names).items()]
    legend: Legend = {}
    for label, colour, tips in [*groups, ("uncertain", UNKNOWN_COLOUR, ~np.isin(states, names))]:
        if len(rows := np.flatnonzero(tips)):
            ends = rows[:, None] + [-0.5, 0.5]
            cells = np.dstack([np.full(ends.shape, -0.65 * STRIP * canvas.ages_per_inch), ends])
            legend[label] = canvas.line(cells, color=colour, linewidth=7, solid_capstyle="butt")
    return legend


def _on_branch(canvas: TreeCanvas, node: int, age: float) -> float:
    """An age that was pooled over trees may lie beyond this tree's branch."""
    ages = canvas.tree.ages
    return float(np.clip(age, ages[node], ages[canvas.tree.parents[node]] if node else np.inf))


def _dot(canvas: TreeCanvas, age: float, node: int, size: float, face: str) -> Line2D:
    edge = "white" if face == "black" else "black"
    style: Any = {"mfc": face, "mec": edge, "mew": 0.6, "zorder": 4.5, "clip_on": False}
    return canvas.axes.plot([age], [canvas.rows[node]], "o", markersize=size, **style)[0]


def _key(face: str) -> Line2D:
    return Line2D([], [], linestyle="", marker="o", mfc=face, mec="black", mew=0.6)
