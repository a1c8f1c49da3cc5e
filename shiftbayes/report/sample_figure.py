"""How the estimates differ among the trees of a sample."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from shiftbayes.report.colours import MAIN_COLOUR
from shiftbayes.report.contents import field_of
from shiftbayes.report.drawing import WIDTH, add_axes, add_legend, literal, new_figure, strokes
from shiftbayes.results.results import Results

MOST_PANELS, MOST_TREES = 12, 500
_OTHERS = {
    "log_bayes_factor": "log Bayes factor",
    "shift_count": "number of shifts",
    "lambda_M": "lambda_M",
    "mu_M": "mu_M",
}


def sample_figure(results: Results) -> Figure:
    """Each tree's estimates and intervals against its crown age, over the pooled interval."""
    summary, columns = results.summary, results.trees
    field_of(summary, "trees", "sample of trees")
    rows = summary.get("parameters", {})
    free = {name: name for name, row in rows.items() if not {"fixed", "tied_to"} & set(row)}
    titles = {name: title for name, title in _OTHERS.items() if name not in rows} | free
    names = [name for name in titles if name in columns][:MOST_PANELS] or ["log_likelihood"]
    across = len(names) if len(names) < 3 else 2 if len(names) == 4 else 3
    width, height = WIDTH / across, 2.1
    figure = new_figure(summary, 0.4 + height * math.ceil(len(names) / across))
    legend: dict[str, Any] = {}
    shown = slice(None, None, math.ceil(len(columns["tree"]) / MOST_TREES))
    ages = columns["crown_age"][shown]
    for place, name in enumerate(names):
        row, column = divmod(place, across)
        corner = 0.6 + column * width, 0.6 + row * height
        axes = add_axes(figure, *corner, width - 0.8, height - 0.75)
        if "lower" in (pooled := rows.get(name, {})) and np.isfinite(
            pooled["upper"] - pooled["lower"]
        ):
            ends = pooled["lower"], pooled["upper"]
            legend["pooled interval"] = axes.axhspan(*ends, color="#DDDDDD", lw=0)
        if f"{name}_lower" in columns:
            bars = np.array([[ages, columns[f"{name}_{end}"][shown]] for end in ("lower", "upper")])
            (legend["one tree's interval"],) = axes.plot(
                *strokes(bars.transpose(2, 0, 1)), color=MAIN_COLOUR, lw=0.6, alpha=0.45
            )
        (legend["one tree's estimate"],) = axes.plot(
            ages, columns[name][shown], "o", color=MAIN_COLOUR, markersize=3
        )
        share = f" ({pooled['tree_share']:.0%} from the tree)" if "tree_share" in pooled else ""
        axes.set_title(literal(titles.get(name, name), 20) + share, y=1, fontsize=9)
        axes.set_xlabel("Crown age")
    add_legend(figure, legend)
    return figure
