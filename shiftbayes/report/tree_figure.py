"""The tree on a time axis, coloured by a rate."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.colors import Colormap
from matplotlib.figure import Figure

from shiftbayes.errors import InputError, listing
from shiftbayes.report import tree_marks
from shiftbayes.report.colours import (
    DISTINCT_COLOURS,
    UNKNOWN_COLOUR,
    Scale,
    colour_map,
    colours_for,
    linear_scale,
    rate_scale,
)
from shiftbayes.report.contents import Floats, regime_names, tree_of
from shiftbayes.report.drawing import TITLES, add_axes, add_legend, literal
from shiftbayes.report.tree_canvas import TreeCanvas
from shiftbayes.results.results import RATES, Results
from shiftbayes.trees.dated_tree import DatedTree

SHADES = 64
KEY_HEIGHT, LEGEND_LINE = 0.5, 0.19


def tree_figure(
    results: Results,
    rate: str = "speciation",
    limits: Sequence[float] | None = None,
    *,
    colours: str | None = None,
    labels: bool | None = None,
) -> Figure:
    """The dated tree, with its shifts marked and each branch in the colour of its mean rate.

    Args:
        results: From `results_of` or `load_results`.
        rate: "speciation", "extinction" or "net". Or, where the analysis has them, "regime" or the
            "probability" of a shift. A branch whose value is unknown is grey.
        limits: The values at the two ends of the colours, which are then linear. By default they
            reach at least half the median either way, and are logarithmic far from it.
        colours: The name of a Matplotlib colour map.
        labels: Whether to name the tips. By default, up to 120 are named.
    """
    tree_of(results)
    choices = [*RATES, *(name for name in ("probability", "regime") if name in results.branches)]
    if rate not in choices:
        raise InputError(f"This tree cannot be coloured by {rate!r}. Choose {listing(choices)}.")
    if rate == "regime" and (limits is not None or colours is not None):
        raise InputError("Regimes have colours of their own. Leave out the limits and the colours.")
    entries = 3 + min(len(regime_names(results.summary)), DISTINCT_COLOURS)
    lines = math.ceil(entries / 5) if rate == "regime" or "state" in results.tips else 1
    top = KEY_HEIGHT if rate != "regime" and has_values(results, rate) else 0.1
    canvas = TreeCanvas(results, top + 0.12 + LEGEND_LINE * lines, labels)
    legend: tree_marks.Legend = {}
    if rate == "regime":
        legend = _colour_regimes(canvas, results)
    else:
        _colour_values(canvas, results, rate, limits, colours)
    legend |= (
        tree_marks.mark_shifts(canvas, results) if "shifts" in results.summary["settings"] else {}
    )
    legend |= tree_marks.mark_unnamed_shift(canvas, results)
    legend |= tree_marks.mark_candidates(canvas, results)
    legend |= tree_marks.mark_states(canvas, results)
    add_legend(canvas.figure, legend, top - 0.05)
    return canvas.figure


def has_values(results: Results, column: str) -> bool:
    return bool(np.isfinite(results.branches.get(column, np.nan)).any())


def _colour_regimes(canvas: TreeCanvas, results: Results) -> tree_marks.Legend:
    regimes, names = results.branches["regime"], regime_names(results.summary)
    canvas.draw(unknown := ~np.isin(regimes, names), unknown, UNKNOWN_COLOUR)
    lines = {
        f"regime {literal(name, 16)}": canvas.draw(regimes == name, regimes == name, colour)
        for name, colour in colours_for(names).items()
    }
    return lines if len(lines) <= DISTINCT_COLOURS else {}


def _colour_values(
    canvas: TreeCanvas,
    results: Results,
    rate: str,
    limits: Sequence[float] | None,
    colours: str | None,
) -> None:
    unknown = np.full(len(canvas.rows), np.nan)
    values, speciation = (results.branches.get(name, unknown) for name in (rate, "speciation"))
    known, chances = np.isfinite(values), rate == "probability"
    shades = colour_map(colours, of_probability=chances)
    scale = None if limits is None else linear_scale(limits)
    if not known.any():
        canvas.draw(~known, ~known, "#555555")
        return
    if scale is None and chances:
        scale = linear_scale((0, max(values[known].max(), 0.1)))
    scale = scale or rate_scale(values[known], speciation[np.isfinite(speciation)])
    steps = np.where(known, _steps(scale, np.nan_to_num(values)), -1)
    at_splits = np.zeros_like(steps) if chances else _at_splits(canvas.tree, steps)
    # The commonest shades go below, or a large tree would hide a small clade.
    usual = np.median(steps[known])
    for step in sorted(np.union1d(steps, at_splits), key=lambda s: (s >= 0, abs(s - usual))):
        colour = UNKNOWN_COLOUR if step < 0 else shades((step + 0.5) / SHADES)
        canvas.draw(steps == step, at_splits == step, colour, 2.5 * step / SHADES * chances)
    title = "Probability of a shift on the branch" if chances else f"{TITLES[rate]} rate"
    _add_key(canvas.figure, scale, shades, values[known], title)


def _steps(scale: Scale, values: Floats) -> Floats:
    # The offset keeps the middle of a scale, where an even tree lies, off the edge of a shade.
    return np.minimum(scale.places(values) * SHADES + 0.25, SHADES - 1).astype(int)


def _at_splits(tree: DatedTree, steps: Floats) -> Floats:
    """The middle shade of the branches that meet there. One with a shift has a mixed shade."""
    lowest, highest = np.full_like(steps, SHADES), np.full_like(steps, -1)
    np.minimum.at(lowest, tree.parents[1:], steps[1:])
    np.maximum.at(highest, tree.parents[1:], steps[1:])
    return np.clip(steps, lowest, highest)


def _add_key(figure: Figure, scale: Scale, shades: Colormap, values: Floats, title: str) -> None:
    key = add_axes(figure, 0.45, 0.1, 3.2, 0.12)
    places = (np.arange(SHADES) + 0.5) / SHADES
    key.imshow(shades(places)[None], extent=(0, 1, 0, 1), aspect="auto", interpolation="none")
    digits = max(2, 1 + math.ceil(math.log10(2 * abs(scale.high) / (scale.high - scale.low) + 1)))
    inner = [float(f"{value:.{digits}g}") for value in scale.values(np.array([0.25, 0.5, 0.75]))]
    ticks = [scale.low, *inner, scale.high]
    texts = [f"{float(f'{tick:.{digits + 1}g}'):g}" for tick in ticks]
    slack = 1e-3 * (scale.high - scale.low)
    texts[0] = "≤ " * bool(values.min() < scale.low - slack) + texts[0]
    texts[-1] = "≥ " * bool(values.max() > scale.high + slack) + texts[-1]
    key.set_xticks(scale.places(ticks), texts)
    key.set_yticks([])
    key.spines[:].set_visible(False)
    key.tick_params(labelsize=7.5, pad=1.5, length=2)
    key.text(1.06, 0.4, title, va="center", fontsize=9)
