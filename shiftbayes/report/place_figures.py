"""Figures of a scan or a search."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from shiftbayes.finding.scan import Scan
from shiftbayes.finding.search import Search
from shiftbayes.report.colours import MAIN_COLOUR, SHIFT_COLOUR
from shiftbayes.report.tables import Result
from shiftbayes.report.tree_figure import TreeCanvas
from shiftbayes.trees.clades import common_ancestor

MOST_NAMES = 20
NARROWEST = 3.0  # a scale spans at least this factor, so that an even tree looks even


def coloured_tree_figure(found: Scan | Search) -> Figure:
    """Branches by their speciation rate, or in a scan by their probability; and the candidates."""
    tree, canvas = found.setting.tree, TreeCanvas(found.setting.tree, found.setting.origin_age)
    if isinstance(found, Search):
        values, title = found.branches["speciation"], "Speciation rate, averaged over the posterior"
        low, high = np.quantile(values, [0.005, 0.995])
        spare = np.sqrt(max(NARROWEST * low / high, 1))
        scale: Normalize = LogNorm(low / spare, high * spare)
        shades = [MAIN_COLOUR, "#9AA0A6", SHIFT_COLOUR, "#7A0000"]
    else:
        values, title = found.branches["probability"], "Probability of the shift"
        scale, shades = Normalize(0, max(values.max(), 0.1)), ["#9AA0A6", SHIFT_COLOUR, "#7A0000"]
    order, colours = np.argsort(values), LinearSegmentedColormap.from_list("rates", shades)
    lines = LineCollection(
        list(canvas.branches[order]), array=values[order], cmap=colours, norm=scale, **canvas.style
    )
    canvas.axes.add_collection(lines, autolim=False)
    height = canvas.figure.get_figheight()
    key = canvas.figure.add_axes((0.03, 1 - 0.14 / height, 0.3, 0.09 / height))
    canvas.figure.colorbar(lines, key, orientation="horizontal")
    if isinstance(scale, LogNorm):
        key.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        key.xaxis.set_minor_formatter(NullFormatter())
    key.xaxis.set_major_formatter("{x:g}")
    key.tick_params(labelsize=7, pad=1)
    key.text(1.03, 0.5, title, transform=key.transAxes, va="center", fontsize=8)
    size = 7 if len(found.candidates) <= MOST_NAMES else 4
    for number, finding in enumerate(found.candidates, 1):
        node, age = common_ancestor(tree, finding.tips), finding.age["estimate"]
        if finding.supported or number <= MOST_NAMES:
            face = "black" if finding.supported else "white"
            canvas.axes.plot([age], [canvas.rows[node]], "ko", mfc=face, markersize=size, zorder=4)
        if number <= MOST_NAMES:
            canvas.name(str(number), age, node)
    return canvas.figure


def age_figure(result: Result) -> Figure:
    """The posterior of the shift's age, given that there is one."""
    edges, chances = result["age"]["edges"], result["age"]["probabilities"]
    figure = Figure(figsize=(8.5, 2.6), layout="constrained")
    axes = figure.add_subplot()
    axes.stairs(chances, edges, fill=True, color=SHIFT_COLOUR, label="posterior")
    axes.axhline(1 / len(chances), color="black", lw=1.2, label="prior")
    axes.set(xlim=(edges[-1], 0), yticks=[], xlabel="Age of the shift")
    axes.spines[["left", "right", "top"]].set_visible(False)
    axes.legend(frameon=False)
    return figure


def count_figure(result: Result) -> Figure:
    count = result["shift_count"]
    figure, numbers = Figure(figsize=(8.5, 2.6), layout="constrained"), range(len(count["prior"]))
    axes = figure.add_subplot()
    axes.bar(numbers, count["probabilities"], color=SHIFT_COLOUR, label="posterior")
    axes.plot(numbers, count["prior"], "k.", label="prior", clip_on=False)
    axes.set(xlabel="Number of shifts", ylabel="Probability")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["right", "top"]].set_visible(False)
    figure.legend(frameon=False, loc="outside right upper")
    return figure


def through_time_figure(result: Result) -> Figure:
    """Each rate's mean over the tree's lineages, with its 95% band."""
    curves, figure = result["rates_through_time"], Figure(figsize=(8.5, 3), layout="constrained")
    titles = {"speciation": "Speciation", "extinction": "Extinction", "net": "Net diversification"}
    panels = figure.subplots(1, 3, sharey=True)
    for axes, (name, title) in zip(panels, titles.items(), strict=True):
        band = (curves["ages"], curves[name]["lower"], curves[name]["upper"])
        axes.fill_between(*band, color=MAIN_COLOUR, alpha=0.2, lw=0)
        axes.plot(curves["ages"], curves[name]["estimate"], color=MAIN_COLOUR)
        axes.axhline(0, color="grey", lw=0.5)
        axes.set(xlim=(curves["ages"][0], 0), title=title, xlabel="Age before the present")
        axes.spines[["right", "top"]].set_visible(False)
    return figure
