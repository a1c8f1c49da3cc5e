"""Whether the chains agree."""

import numpy as np
from matplotlib.figure import Figure

from shiftbayes.errors import InputError
from shiftbayes.report.colours import colours_for
from shiftbayes.report.contents import Floats, draws_of
from shiftbayes.report.drawing import WIDTH, add_axes, add_legend, literal, new_figure, strokes
from shiftbayes.results.results import Results

MOST_ROWS, MOST_CHAINS, TRACE_POINTS, RANK_BINS = 10, 8, 150, 10


def chains_figure(results: Results) -> Figure:
    """Each chain's trace, and the histogram of its ranks among all the draws.

    It shows at most eight chains, and the ten parameters with the highest R-hat.
    """
    if not (draws := draws_of(results)):
        raise InputError("These results hold no chains, so that figure cannot be drawn.")
    if "tree_log_likelihood" in (statistics := draws_of(results, "sample_stats")):
        draws["log-likelihood"] = statistics["tree_log_likelihood"]
    rows = results.summary.get("parameters", {})
    r_hats = [rows.get(name, {}).get("r_hat", 1) for name in draws]
    worst = np.argsort(np.nan_to_num(r_hats, nan=np.inf))[-MOST_ROWS:]
    names = [name for place, name in enumerate(draws) if place in worst]
    chains, length = draws[names[0]][:MOST_CHAINS].shape

    height, left = 0.55 * len(names), 0.3 + 0.075 * max(len(literal(name, 24)) for name in names)
    figure, width = new_figure(results.summary, height + 1.05), WIDTH - left - 3
    traces = add_axes(figure, left, 0.5, width, height)
    ranks = add_axes(figure, left + width + 0.3, 0.5, 2.55, height)
    kept = np.unique(np.linspace(0, length - 1, TRACE_POINTS).astype(int))
    heights = np.array([_scaled(draws[name])[:, kept] for name in names])
    bars = np.array([_rank_shares(draws[name]) for name in names])
    floors, legend = np.arange(len(names))[:, None] + 0.92, {}
    for chain, colour in colours_for(range(chains)).items():
        points = np.dstack(np.broadcast_arrays(kept + 1, floors - 0.84 * heights[:, chain]))
        traces.plot(*strokes(points), color=colour, lw=0.6, alpha=0.8)
        edges = chain + np.repeat(np.linspace(0.06, 0.94, RANK_BINS + 1), 2)
        for floor, shares in zip(floors, bars[:, chain], strict=True):
            outline = floor - 0.42 * np.pad(np.repeat(np.minimum(shares, 2.2), 2), 1)
            (legend[f"chain {chain + 1}"],) = ranks.fill(edges, outline, color=colour, lw=0)
    ranks.hlines(floors - 0.42, 0, chains, color="black", lw=0.5, linestyle="--")
    traces.set(xlim=(1, max(length, 2)), ylim=(len(names), 0), xlabel="Draw")
    traces.set_yticks(np.arange(len(names)) + 0.5, [literal(name, 24) for name in names])
    traces.tick_params(axis="y", length=0, labelsize=9)
    ranks.set(xlim=(0, chains), ylim=(len(names), 0), xticks=[], yticks=[])
    ranks.set_xlabel("Ranks within each chain")
    ranks.spines[:].set_visible(False)
    add_legend(figure, legend, 0.12, columns=MOST_CHAINS)
    return figure


def _scaled(draws: Floats) -> Floats:
    draws = np.nan_to_num(draws.astype(float), posinf=0, neginf=0)
    low, high = np.quantile(draws, [0.001, 0.999])
    return np.clip((draws - low) / (high - low), 0, 1) if high > low else np.full(draws.shape, 0.5)


def _rank_shares(draws: Floats) -> Floats:
    """By chain and bin; 1 throughout if the chains agree. A count's ties are broken at random."""
    order = np.lexsort([np.random.default_rng(0).random(draws.size), draws.ravel()])
    bins = (np.argsort(order) * RANK_BINS // draws.size).reshape(draws.shape)
    counts = np.array([np.bincount(chain, minlength=RANK_BINS) for chain in bins])
    return counts * RANK_BINS / draws.shape[1]
