"""Which figures an analysis has, with their titles and captions."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from shiftbayes.report.chain_figure import MOST_ROWS, chains_figure
from shiftbayes.report.contents import draws_of, seeks_shifts
from shiftbayes.report.drawing import TITLES
from shiftbayes.report.parameter_figures import estimates_figure, posterior_figure
from shiftbayes.report.place_figures import shift_age_figure, shift_count_figure
from shiftbayes.report.sample_figure import sample_figure
from shiftbayes.report.sentences import varies
from shiftbayes.report.time_figures import (
    MOST_BANDS,
    diversity_figure,
    has_rates,
    predictive_figure,
    rates_figure,
)
from shiftbayes.report.tree_figure import has_values, tree_figure
from shiftbayes.results.results import Results


class Plate(NamedTuple):
    """A figure of the report. Its `name` is its file's, and is one of `saving.FIGURES`."""

    name: str
    title: str
    caption: str
    figure: Figure
    diagnostic: bool = False


def figures_of(results: Results, **tree_style: Any) -> Iterator[Plate]:
    """In the report's order. `tree_style` holds arguments of `tree_figure`."""
    summary = results.summary
    if results.tree is not None or tree_style:
        yield from _trees(results, tree_style)
    curves = summary.get("rates_through_time")
    if curves and any(map(has_rates, [curves, *curves.get("regimes", {}).values()])):
        yield Plate("rates", "Rates through time", _rates_caption(results), rates_figure(results))
    if "diversity" in summary:
        caption = (
            "The mean number of species given the tree, with those that died out or were not "
            "sampled, and two standard deviations either way."
        )
        yield Plate("diversity", "Diversity through time", caption, diversity_figure(results))
    yield from _parameters(results)
    if "trees" in summary:
        caption = (
            "Where the points scatter as widely as their intervals reach, the tree is as great a "
            "source of uncertainty as its data. An outlying tree may belong to the burn-in."
        )
        yield Plate("sample", "From tree to tree", caption, sample_figure(results))
    if check := summary.get("predictive"):
        caption = (
            f"From {check['replicates']:,} draws of the posterior, of which {check['skipped']:,} "
            "were beyond the simulator's limits. Where the tree leaves the band, the model does "
            "not describe it."
        )
        figure = predictive_figure(results)
        yield Plate("predictive", "Lineages through time", caption, figure, diagnostic=True)
    if "sampler" in summary and draws_of(results):
        caption = (
            "On the left, each chain's draws, thinned. On the right, how each chain's draws rank "
            "among all. Chains that agree overlap, and their bars are level with the dashed line."
        )
        if len(draws_of(results)) > MOST_ROWS:
            caption += f" These are the {MOST_ROWS} parameters with the highest R-hat."
        yield Plate("chains", "Chains", caption, chains_figure(results), diagnostic=True)


def _trees(results: Results, style: dict[str, Any]) -> Iterator[Plate]:
    seeks, chances = seeks_shifts(results.summary), "The probability of a shift on each branch."
    usual = "probability" if seeks and not has_values(results, "speciation") else "speciation"
    rate = style.get("rate", usual)
    figure = tree_figure(results, **style | {"rate": rate})
    caption = chances if rate == "probability" else "Each branch has the colour of its regime."
    if rate in TITLES:
        known = np.isfinite(results.branches.get(rate, [np.nan, np.nan])[1:])
        caption = f"Each branch has the colour of its mean {TITLES[rate].lower()} rate"
        caption += ", averaged over where shifts may be." if seeks else "."
        caption += " It is grey where that is unknown." * (not known.all())
        if style.get("limits") is None:
            caption += " The scale is linear near the median rate, and logarithmic far from it."
        if not known.any():
            caption = "These results do not give the branches' rates."
    marks = " Circles are the candidates, by their numbers in the table."
    caption += marks * bool(results.summary.get("candidates"))
    caption += " The strip shows the tips' states." * ("state" in results.tips)
    if trees := results.summary.get("trees"):
        caption += (
            f" This is tree {trees['shown']:,}. A branch's rate is averaged over the trees that "
            "have its clade, and pooled ages are drawn no further than the ends of their branch."
        )
    yield Plate("tree", "Tree", caption, figure)
    if seeks and rate != "probability":
        figure = tree_figure(results, "probability", labels=style.get("labels"))
        yield Plate("shift_probabilities", "Where shifts may be", chances, figure)


def _rates_caption(results: Results) -> str:
    curves = results.summary["rates_through_time"]
    regimes = curves.get("regimes", {})
    banded = any("lower" in one["speciation"] for one in [curves, *regimes.values()])
    sentences = [
        "The black curves are means over the tree's lineages at each age." * has_rates(curves),
        "Bands hold 95% of the posterior." * (banded and results.summary["method"] != "ml"),
        "The regimes' own bands are in rates_through_time.csv."
        * (banded and len(regimes) > MOST_BANDS),
        curves.get("note", ""),
        "A tree of living species cannot tell these curves from infinitely many others (Louca and "
        "Pennell 2020). They hold only among the laws that were fitted." * varies(results.summary),
    ]
    return " ".join(filter(None, sentences))


def _parameters(results: Results) -> Iterator[Plate]:
    summary = results.summary
    if "shift_count" in summary:
        caption = "It counts shifts that are too slight to place, and so follows its prior in part."
        yield Plate("shift_count", "Number of shifts", caption, shift_count_figure(results))
    if "age" in summary:
        caption = "Given that there is a shift, wherever it is."
        yield Plate("shift_age", "Age of the shift", caption, shift_age_figure(results))
    if draws_of(results) or summary.get("rate_posteriors"):
        caption = (
            "Each prior is drawn on its posterior's scale, and may reach far beyond the panel. A "
            "posterior that follows its prior has learnt little from the tree."
        )
        if "rate_posteriors" in summary:
            best = "each tree's own best" if "trees" in summary else "the best"
            caption = f"Given that the shift is on {best} candidate's branch. {caption}"
        yield Plate("posterior", "Priors and posteriors", caption, posterior_figure(results))
    elif summary.get("parameters"):
        caption = (
            f"Estimates with {summary['level']:.0%} intervals. An arrow is an interval without an "
            "end, and an open circle a fixed value."
        )
        yield Plate("estimates", "Estimates", caption, estimates_figure(results))
