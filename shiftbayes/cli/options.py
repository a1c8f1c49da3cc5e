"""Options that several commands take, and the small languages of their values."""

import csv
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from shiftbayes.errors import InputError

if TYPE_CHECKING:
    from shiftbayes.model.shift import Shift

TreeFile = Annotated[
    Path,
    Argument(metavar="TREE", help="A dated tree, or a sample of trees: Newick, NEXUS or NeXML."),
]
Out = Annotated[
    Path | None,
    Option(
        metavar="DIR", help="Folder for the results. Default: a new one, named for the command."
    ),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results in the folder.")]
Seed = Annotated[int | None, Option(metavar="N", help="Repeat a run. The seed is always recorded.")]
Sampling = Annotated[
    list[str] | None,
    Option(
        metavar="[WHICH=]VALUE",
        help="The share of living species that are in the tree (default 1), a prior on it such as "
        "'Beta(12,8)', or a file of fractions or richness by clade. WHICH gives one regime (S) or "
        "one clade of the file its own, or with --states one state. Repeatable.",
    ),
]
Missing = Annotated[
    list[str] | None,
    Option(
        metavar="[REGIME=]N",
        help="In place of --sampling, how many living species are not in the tree: in total, or "
        "repeated by regime, such as M=6.",
    ),
]
SharedDiversity = Annotated[
    bool, Option("--shared-diversity", help="One K limits all regimes' species together.")
]
ModelFile = Annotated[
    Path | None,
    Option("--model", metavar="FILE", help="A model in TOML. Options add to it, and override it."),
]
Rates = Annotated[
    list[str] | None,
    Option(
        metavar="[WHICH=]LAW",
        help="How rates depend on time: constant, exponential, piecewise:AGE,AGE or curve:FILE. "
        "Or on diversity: linear_speciation, linear_speciation_zero_at_K, power_speciation, "
        "linear_extinction or power_extinction. "
        "WHICH is a rate (lambda, mu), a regime (M) or both (lambda_M). Repeatable.",
    ),
]
Epochs = Annotated[
    list[float] | None,
    Option("--epoch", metavar="AGE", help="The main clade's rates change at this age. Repeatable."),
]
Condition = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="What must leave tips. crown: both crown lineages. subclade: the shifted lineage "
        "too. all: and both crown lineages keep unshifted tips. none: nothing. "
        "Default: subclade for an observed shift, otherwise crown.",
    ),
]
StemAge = Annotated[
    float | None, Option(metavar="AGE", help="Start from one lineage at this age, not the crown.")
]
Shifts = Annotated[
    list[str] | None,
    Option(
        "--shift",
        metavar="TIP,TIP[@AGE]",
        help="A shift on the branch above these tips' common ancestor. Without an age, the age is "
        "estimated. Repeatable.",
    ),
]
Lineage = Annotated[
    str | None,
    Option(
        metavar="WHICH@AGE",
        help="A shift at this age, on an observed, unobserved or any lineage.",
    ),
]
Likelihood = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="For comparison, the uncorrected likelihood of BAMM and MEDUSA: recompute or pass-up.",
    ),
]
Fix = Annotated[
    list[str] | None, Option(metavar="NAME=VALUE", help="Fix a parameter: mu_M=0. Repeatable.")
]
Tie = Annotated[
    list[str] | None, Option(metavar="NAME=NAME", help="Tie two rates: mu_S=mu_M. Repeatable.")
]
Prior = Annotated[
    list[str] | None,
    Option(metavar="NAME=PRIOR", help="Replace a prior: 'mu_M=Exponential(10)'. Repeatable."),
]
Draws = Annotated[
    int | None, Option(metavar="N", help="Draws a chain before the first verdict. Default: 1000.")
]
MaxDraws = Annotated[
    int | None, Option(metavar="N", help="The most draws a chain. Default: 32000.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON and nothing else.")]


def given(**options: Any) -> dict[str, Any]:
    """The options that were set, so that each default is stated once, in the library."""
    return {name: value for name, value in options.items() if value is not None}


def parse_shift(text: str) -> "Shift":
    """TIP,TIP[@AGE]. A label with a comma or an @ in it goes in double quotes."""
    from shiftbayes.model.shift import Shift

    dated = re.fullmatch(r'(.*)@([^@"]*)', text, re.DOTALL)
    if not (tips := parse_tips(dated[1] if dated else text)):
        raise InputError(f"--shift {text!r} names no tip. Write TIP,TIP or TIP,TIP@AGE.")
    age = parse_number(dated[2], "The age after @ in --shift") if dated else None
    return Shift(tips, age)


def parse_tips(text: str) -> list[str]:
    cells = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]


def parse_lineage(text: str) -> "Shift":
    from shiftbayes.model.shift import Shift

    which, dated, age = text.partition("@")
    if not dated:
        raise InputError(f"--lineage {text!r} has no age. Write it as --lineage any@14.3.")
    return Shift(
        lineage=which.strip().lower(), age=parse_number(age, "The age after @ in --lineage")
    )


def parse_rates(texts: Iterable[str] | None) -> dict[str, Any]:
    """[WHICH=]LAW, as `Model`'s mapping."""
    import shiftbayes as sb
    from shiftbayes.model.laws import NAMED_LAWS

    laws: dict[str, Any] = {}
    for text in texts or ():
        named = re.fullmatch(r"\s*(\w+)\s*=(.*)", text, re.DOTALL)
        kind, _, detail = (part.strip() for part in (named[2] if named else text).partition(":"))
        law: Any = kind
        if kind.lower() == "curve" and detail:
            law = sb.read_curve(user_path(detail))
        elif kind.lower() == "piecewise" and detail:
            law = sb.Piecewise(
                [parse_number(age, "Each age in --rates") for age in detail.split(",")]
            )
        elif detail or kind.lower() not in map(str.lower, NAMED_LAWS):
            raise InputError(
                f"Cannot read --rates {text!r}. The law is {', '.join(NAMED_LAWS)}, "
                "piecewise:AGE,AGE or curve:FILE, as in --rates lambda_M=exponential."
            )
        for key in [named[1]] if named else ["lambda", "mu"]:
            if key in laws:
                raise InputError(f"--rates gives {key} two laws. Write lambda=LAW and mu=LAW.")
            laws[key] = law
    return laws


def user_path(text: str) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111  # pathlib's fails for an unknown user


def parse_missing(texts: Sequence[str] | None) -> int | dict[str, int] | None:
    def count(text: str) -> int:
        if not text.strip().isdecimal():
            raise InputError(
                f"--missing takes a whole number of species, such as 12, not {text!r}."
            )
        return int(text)

    if texts and len(texts) == 1 and "=" not in texts[0]:
        return count(texts[0])
    pairs = parse_pairs(texts, "--missing", "M=6 --missing S=3, or give one total")
    return {regime: count(text) for regime, text in pairs.items()} or None


def parse_values(texts: Iterable[str] | None, option: str) -> dict[str, float]:
    pairs = parse_pairs(texts, option, "mu_M=0")
    return {name: parse_number(text, f"The value of {name}") for name, text in pairs.items()}


def parse_priors(texts: Iterable[str] | None) -> dict[str, str]:
    return parse_pairs(texts, "--prior", "'mu_M=Exponential(10)'")


def parse_number(text: str, what: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{what} must be a number such as 14.3, not {text!r}.") from None


def parse_pairs(texts: Iterable[str] | None, option: str, example: str) -> dict[str, str]:
    """The values of a repeated NAME=VALUE option."""
    pairs = {}
    for text in texts or ():
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise InputError(f"Cannot read {option} {text!r}. Write it as {option} {example}.")
        if name in pairs:
            raise InputError(f"{option} names {name} twice. Give it once.")
        pairs[name] = value
    return pairs
