"""Figures of the parameters: posteriors against priors, or estimates with intervals."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from shiftbayes.errors import InputError
from shiftbayes.report.colours import MAIN_COLOUR, colours_for
from shiftbayes.report.contents import Floats, Summary, draws_of, field_of, regime_names
from shiftbayes.report.drawing import (
    WIDTH,
    add_axes,
    add_legend,
    literal,
    logarithmic,
    new_figure,
    panels,
)
from shiftbayes.results.results import Results

BINS, PRIOR_STEP = 40, 4  # fewer of the prior's draws fall there, so its bins are wider
_KINDS = {"age": "Age", "K": "Carrying capacity", "sampling": "Sampling fraction"}
_KINDS |= {"q": "Rate of change of state"}


def posterior_figure(results: Results) -> Figure:
    """Each parameter's posterior, against its prior and any known true value."""
    summary = results.summary
    draws, priors = draws_of(results), draws_of(results, "prior")
    draws.pop("shift_count", None)  # it has a figure of its own
    densities = {} if draws else summary.get("rate_posteriors", {})
    if not (names := [*draws, *densities]):
        raise InputError("These results hold no posterior. For a maximum, use estimates_figure.")
    figure, grid = panels(summary, len(names))
    legend: dict[str, Any] = {"posterior": Patch(color=MAIN_COLOUR, alpha=0.7, lw=0)}
    for axes, name in zip(grid, names, strict=True):
        colour, truth = (
            _colour(summary, name),
            summary.get("parameters", {}).get(name, {}).get("truth"),
        )
        if draws:
            legend |= _histogram(axes, name, draws[name], priors.get(name), colour, truth)
        else:
            legend |= _density(axes, densities[name], colour)
        if truth is not None:
            legend["true value"] = axes.axvline(truth, color="black", linestyle="--")
        axes.set(xlabel=literal(name, 26), ylim=(0, None))
    add_legend(figure, legend)
    return figure


def _histogram(
    axes: Axes, name: str, draws: Floats, prior: Floats | None, colour: str, truth: float | None
) -> dict[str, Any]:
    draws = draws[np.isfinite(draws)]
    if not len(draws):
        return {}
    shown = [*np.quantile(draws, [0.0005, 0.995]), *([] if truth is None else [truth])]
    low, high = min(shown), max(shown)
    if high - low <= 1e-9 * abs(high):  # chains that never moved
        low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
    # The tree may leave a tail unbounded, and the bulk would then fill one bar.
    wide = low > 0 and high > (5 * low if name.startswith("K_") else 30 * np.median(draws))
    edges = (np.geomspace if wide else np.linspace)(low, high, BINS + 1)
    shares = np.histogram(draws, edges)[0] / draws.size
    axes.fill_between(edges, [*shares, 0], step="post", color=colour, alpha=0.7, lw=0)
    if wide:
        axes.set_xscale("log")
        logarithmic(axes.xaxis, high / low)
    if prior is None:
        return {}
    coarse = edges[::PRIOR_STEP]
    shares = np.histogram(prior, coarse)[0] / prior.size / PRIOR_STEP
    return {"prior": axes.step(coarse, [*shares, shares[-1]], "k", where="post", lw=1.1)[0]}


def _density(axes: Axes, curve: Summary, colour: str) -> dict[str, Any]:
    values, posterior, prior = (np.array(curve[key]) for key in ("values", "posterior", "prior"))
    mass = np.cumsum(np.nan_to_num(posterior) * np.gradient(values))
    shown = slice(np.searchsorted(mass, 0.99 * mass[-1]) + 2)  # a long tail would hide the bulk
    values, posterior, prior = values[shown], posterior[shown], prior[shown]
    axes.fill_between(values, posterior, color=colour, alpha=0.7, lw=0)
    axes.set_ylim(0, 1.1 * min(np.nanmax([posterior, prior]), 2 * np.nanmax(posterior)))
    return {"prior": axes.plot(values, prior, color="black", lw=1.1)[0]}


def estimates_figure(results: Results) -> Figure:
    """Each parameter's estimate and interval. Those of one kind share an axis."""
    summary, kinds = results.summary, dict[str, dict[str, Summary]]()
    for name, row in field_of(summary, "parameters", "estimates of parameters").items():
        kinds.setdefault(_kind(summary, name), {})[name] = row
    heights = [0.1 + 0.24 * len(rows) for rows in kinds.values()]
    figure, top = new_figure(summary, 0.25 + sum(heights) + 0.6 * len(kinds)), 0.25
    left = 0.3 + 0.075 * max(len(literal(name, 30)) for name in summary["parameters"])
    for (kind, rows), height in zip(kinds.items(), heights, strict=True):
        axes = add_axes(figure, left, top, WIDTH - left - 0.4, height)
        _intervals(axes, summary, rows)
        axes.set_xlabel(kind)
        top += height + 0.6
    return figure


def _intervals(axes: Axes, summary: Summary, rows: dict[str, Summary]) -> None:
    ends = [
        row.get(key, math.nan) for row in rows.values() for key in ("lower", "estimate", "upper")
    ]
    finite = [0.0, *filter(math.isfinite, ends)]
    spare = 0.06 * (max(finite) - min(finite)) or 1
    low, high = min(finite) - spare * (min(finite) < 0 or -math.inf in ends), max(finite) + spare
    for place, (name, row) in enumerate(rows.items()):
        style: Any = {"color": _colour(summary, name), "clip_on": False, "zorder": 3}
        if "lower" in row:
            axes.plot(np.clip([row["lower"], row["upper"]], low, high), [place] * 2, **style)
            for end, edge, arrow in ((row["lower"], low, "<"), (row["upper"], high, ">")):
                if math.isinf(end):
                    axes.plot([edge], [place], arrow, **style)
        face = "white" if row.get("fixed") else style["color"]
        axes.plot([row["estimate"]], [place], "o", mfc=face, **style)
    axes.set(xlim=(low, high), ylim=(len(rows) - 0.4, -0.6))
    axes.set_yticks(range(len(rows)), [literal(name, 30) for name in rows])
    axes.tick_params(axis="y", length=0, pad=8, labelsize=9)


def _kind(summary: Summary, name: str) -> str:
    """Parameters of one kind have one unit."""
    start = name.partition("_")[0]
    laws = summary["settings"].get("rates", {}).values()
    levels = {one for pair in laws for law in pair.values() for one in law["levels"].values()}
    if name in levels or (start in ("lambda", "mu") and not laws):
        return "Rate"
    return _KINDS.get(start) or literal(name.rpartition("_")[0] or name)


def _colour(summary: Summary, name: str) -> str:
    """That of its regime or state. A transition has that of the state that it leaves."""
    colours = colours_for(regime_names(summary))
    for owner in sorted(colours, key=len, reverse=True):
        if name.startswith(f"q_{owner}_") if name.startswith("q_") else name.endswith(f"_{owner}"):
            return colours[owner]
    return MAIN_COLOUR
