"""What shiftbayes raises and warns about."""

import difflib
import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """A tree, model or setting cannot be used. The message names the cause and the remedy."""


class TreeError(InputError):
    """A file does not hold a usable dated tree."""


class SimulationLimitError(InputError):
    """A process is too large to simulate, or too rarely meets its conditioning."""


class FitError(RuntimeError):
    """No maximum of the likelihood was found, so there is no estimate."""


class ConvergenceWarning(UserWarning):
    """A result was returned, but its checks did not pass."""


def nearest_names(name: str, known: Iterable[str]) -> list[str]:
    """Up to three of `known` that are spelled most like `name`, whatever the letter case."""
    spellings: dict[str, list[str]] = {}
    for candidate in known:
        spellings.setdefault(candidate.casefold(), []).append(candidate)
    close = difflib.get_close_matches(name.casefold(), spellings, n=3)
    close += [key for key in spellings if key.startswith(name.casefold()) and key not in close]
    return [spelling for key in close for spelling in spellings[key]][:3]


def listing(names: Iterable[str], most: int = 5) -> str:
    """Quoted names for a message, cut short when there are many."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def finite_number(value: Any, what: str) -> float:
    """`value` as a float, or an `InputError` that calls it `what`."""
    number = value.item() if getattr(value, "shape", None) == () else value
    if isinstance(number, bool) or not isinstance(number, Real) or not math.isfinite(number):
        raise InputError(f"{what} must be a finite number, not {value!r}.")
    return float(number)


def whole_number(value: Any, what: str, least: int) -> int:
    """`value` as an int of at least `least`, or an `InputError` that calls it `what`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{what} must be a whole number of at least {least}, not {value!r}.")
    return int(value)
