"""A fit of state-dependent rates, in sentences and as a page."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from shiftbayes.errors import listing
from shiftbayes.report.colours import state_colours
from shiftbayes.report.figures import posterior_figure
from shiftbayes.report.page import image_of, page_from
from shiftbayes.report.sentences import Account
from shiftbayes.report.tables import Result, number, probability, tables
from shiftbayes.report.tree_figure import MOST_VECTOR_TIPS, TreeCanvas

if TYPE_CHECKING:
    from xarray import DataTree

    from shiftbayes.model.state_model import StateModel

FALSE_POSITIVES = (
    "A difference between the states does not show that the trait caused it. Where rates vary for "
    "any other reason, this model often prefers state-dependent rates to constant ones, even for a "
    "trait that has no effect."
)
UNCERTAIN_COLOUR = "#BBBBBB"


def account(result: Result) -> Account:
    return Account(_question(result), tables(result), _findings(result), "")


def _question(result: Result) -> str:
    tree, settings = result["tree"], result["settings"]
    counts = [f"{count:,} in state {name}" for name, count in settings["tips_by_state"].items()]
    counts += [f"{settings['uncertain_tips']:,} uncertain"] * bool(settings["uncertain_tips"])
    root = settings["root"]
    return (
        f"{tree['tips']:,} tips ({', '.join(counts)}), crown age {tree['crown_age']:.6g}. "
        f"{_model_name(result)} with root "
        f"{listing([root]) if isinstance(root, str) else 'weights ' + _by_state(root)}. "
        f"Condition '{settings['condition']}', sampling {_by_state(settings['sampling'])}."
    )


def _model_name(result: Result) -> str:
    return "BiSSE" if len(result["settings"]["states"]) == 2 else "MuSSE"


def _by_state(values: Result) -> str:
    if len(same := set(values.values())) == 1:
        return f"{same.pop():g} in each state"
    return ", ".join(f"{value:g} in state {name}" for name, value in values.items())


def _findings(result: Result) -> list[str]:
    """What was found; nothing if the run cannot be trusted."""
    if not result["converged"]:
        return []
    derived, states = result["derived"], result["settings"]["states"]
    nets = [
        f"{number(derived[f'net_{state}']['estimate'], result)} in state {state}"
        for state in states
        if f"net_{state}" in derived
    ]
    sentences = [f"Net diversification is {', '.join(nets)}."] * bool(nets)
    for state in states[1:]:
        if (
            chance := derived.get(f"change_net_{state}", {}).get("probability_positive")
        ) is not None:
            sentences.append(
                f"The probability that it is higher in state {state} than in state {states[0]} is "
                f"{probability(chance)}."
            )
    return [*filter(None, [" ".join(sentences)]), FALSE_POSITIVES]


def report_html(model: "StateModel", result: Result, posterior: "DataTree | None") -> str:
    colours = state_colours(model.states)
    # A transition has the colour of the state that it leaves.
    owners = [list(model.states)] * 2 + [[state] * len(colours) for state in model.states]
    by_name = {
        name: colours[state]
        for row in zip(model.rate_names, owners, strict=True)
        for name, state in zip(*row, strict=True)
    }
    return page_from(
        "states.html",
        result=result,
        **account(result)._asdict(),
        model_name=_model_name(result),
        tree_image=image_of(_tree_figure(model)),
        posterior_image=None
        if posterior is None
        else image_of(posterior_figure(model, posterior, result, by_name)),
    )


def _tree_figure(model: "StateModel") -> Figure:
    tree = model.tree
    canvas = TreeCanvas(tree, tree.crown_age)
    points = np.hstack([canvas.branches, np.full((len(tree.ages), 1, 2), np.nan)]).reshape(-1, 2)
    canvas.axes.plot(*points.T, color="#555555", **canvas.style)
    known = model.possible.sum(axis=1) == 1
    groups = [
        (f"state {state}", colour, known & tips)
        for (state, colour), tips in zip(
            state_colours(model.states).items(), model.possible.T, strict=True
        )
    ]
    legend = {}
    for label, colour, tips in [*groups, ("uncertain", UNCERTAIN_COLOUR, ~known)]:
        if len(rows := np.flatnonzero(tips)):
            # Each tip is a cell of a strip along the present.
            ends = np.column_stack([rows - 0.5, rows + 0.5, np.full(len(rows), np.nan)]).ravel()
            (legend[label.replace("$", r"\$")],) = canvas.axes.plot(
                np.full(len(ends), 0.007 * tree.crown_age),
                ends,
                color=colour,
                linewidth=7,
                solid_capstyle="butt",
                snap=False,
                rasterized=tree.tips > MOST_VECTOR_TIPS,
            )
    canvas.axes.legend(
        legend.values(),
        legend.keys(),
        ncols=5,
        frameon=False,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        borderaxespad=0,
    )
    return canvas.figure
