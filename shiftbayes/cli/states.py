"""`shiftbayes fit --states`: its options, and the model that they describe."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from shiftbayes.cli.question import Asked
from shiftbayes.cli.tree_input import trees_from
from shiftbayes.cli.values import given, parse_number, parse_pairs, parse_priors, parse_values
from shiftbayes.errors import InputError

States = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="A table of the tips' states. Fits rates by state: BiSSE or MuSSE."
    ),
]
Trait = Annotated[
    str | None, Option(metavar="COLUMN", help="The column of --states, if it has several traits.")
]
Root = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="With --states, the root's state: observed (default), flat, equilibrium, one state, "
        "or weights such as A=0.3,B=0.7.",
    ),
]

_NOT_WITH_STATES = {
    "shift": "--shift",
    "lineage": "--lineage",
    "rates": "--rates",
    "epochs": "--epoch",
    "shared_diversity": "--shared-diversity",
    "model_file": "--model",
    "missing": "--missing",
    "stem_age": "--stem-age",
    "likelihood": "--likelihood",
    "predictive": "--predictive",
    "bootstrap": "--bootstrap",
}


def check_options(flags: Mapping[str, Any]) -> None:
    """Refuse those that would be ignored."""
    if flags["states"] is None:
        if flags["trait"] is not None or flags["root"] is not None:
            raise InputError(
                "--trait and --root do nothing without --states. Add a table of states."
            )
        return
    unused = [
        option
        for key, option in _NOT_WITH_STATES.items()
        if flags[key] or isinstance(flags[key], float)
    ]
    if unused:
        raise InputError(
            f"--states cannot be combined with {' or '.join(unused)}. It fits constant rates for "
            "each state, from the crown and without shifts. Leave one of them out."
        )


def question_from(flags: Mapping[str, Any]) -> Asked:
    from shiftbayes.model.state_files import read_states

    condition = (flags["condition"] or "crown").lower()
    if condition not in ("crown", "none"):
        raise InputError(f"With --states the condition is 'crown' or 'none', not {condition!r}.")
    settings = given(
        sampling=_sampling(flags["sampling"]),
        root=_root(flags["root"]),
        fixed=parse_values(flags["fix"], "--fix"),
        tied=parse_pairs(flags["tie"], "--tie", "q_1_0=q_0_1"),
    )
    states = read_states(flags["states"], column=flags["trait"])
    settings |= {"states": states, "condition_on_survival": condition == "crown"}
    return Asked(trees_from(flags, states), settings, parse_priors(flags["prior"]))


def _sampling(texts: Sequence[str] | None) -> float | dict[str, float] | None:
    from shiftbayes.model.tip_states import NO_CLADE_FRACTIONS, NO_UNCERTAIN_FRACTIONS

    def fraction(text: str) -> float:
        try:
            return float(text)
        except ValueError:
            reason = NO_UNCERTAIN_FRACTIONS if text.endswith(")") else NO_CLADE_FRACTIONS
            raise InputError(f"--sampling {text!r} is not a number. {reason}") from None

    if not texts:
        return None
    if whole := [fraction(text) for text in texts if "=" not in text]:
        if len(texts) > 1:
            raise InputError(
                "Give --sampling one fraction for all, or STATE=FRACTION for each state."
            )
        return whole[0]
    pairs = parse_pairs(texts, "--sampling", "STATE=0.5")
    return {state: fraction(text) for state, text in pairs.items()}


def _root(text: str | None) -> str | dict[str, float] | None:
    if text is None or "=" not in text:
        return text
    pairs = parse_pairs(text.split(","), "--root", "A=0.3,B=0.7")
    return {state: parse_number(one, "A weight in --root") for state, one in pairs.items()}
