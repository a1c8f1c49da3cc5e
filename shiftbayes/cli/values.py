"""The small languages of the options' values."""

import csv
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftbayes.errors import InputError

if TYPE_CHECKING:
    from shiftbayes.model.shift import Shift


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
