"""Figures of a scan's age and of a search's number of shifts."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from shiftbayes.report.colours import SHIFT_COLOUR
from shiftbayes.report.contents import field_of
from shiftbayes.report.drawing import WIDTH, add_axes, add_legend, new_figure
from shiftbayes.results.results import Results


def shift_age_figure(results: Results) -> Figure:
    """From a scan: the posterior of the shift's age, given that there is one, against its prior."""
    age = field_of(results.summary, "age", "posterior of a scan's age")
    edges, chances = age["edges"], age["probabilities"]
    prior = age.get("prior", np.full(len(chances), 1 / len(chances)))  # uniform, in one tree
    figure, axes = _probability_axes(results, "Age of the shift")
    legend = {
        "posterior": axes.stairs(chances, edges, fill=True, color=SHIFT_COLOUR, alpha=0.7, lw=0),
        "prior": axes.stairs(prior, edges, baseline=None, color="black", lw=1.1),
    }
    axes.set_xlim(edges[-1], 0)
    add_legend(figure, legend)
    return figure


def shift_count_figure(results: Results) -> Figure:
    """From a search: the posterior of the number of shifts, against its prior."""
    count = field_of(results.summary, "shift_count", "posterior of the number of shifts")
    figure, axes = _probability_axes(results, "Number of shifts")
    numbers, bars = np.arange(len(count["prior"])), count["probabilities"]
    legend = {
        "posterior": axes.bar(numbers, bars, color=SHIFT_COLOUR, alpha=0.7),
        "prior": axes.plot(numbers, count["prior"], "k.", clip_on=False)[0],
    }
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.set_xlim(-0.6 - len(numbers) / 100, len(numbers) - 0.4)
    add_legend(figure, legend)
    return figure


def _probability_axes(results: Results, label: str) -> tuple[Figure, Axes]:
    figure = new_figure(results.summary, 2.6)
    axes = add_axes(figure, 0.75, 0.4, WIDTH - 0.95, 1.65)
    axes.set(xlabel=label, ylabel="Probability")
    return figure, axes
