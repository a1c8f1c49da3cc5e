"""Priors as text, such as Exponential(10) or LogNormal(loc=-2, scale=1)."""

import ast
from typing import Any

import numpyro.distributions as dist

from shiftbayes.errors import InputError, listing, nearest_names
from shiftbayes.inference.priors import Lomax
from shiftbayes.likelihood.runtime import in_float64

_FAMILIES = {name: getattr(dist, name) for name in dist.__all__ if name[0].isupper()}
_FAMILIES["Lomax"] = Lomax


@in_float64
def parse_prior(text: str) -> Any:
    """A NumPyro distribution from its name and numbers. The text is never run as code."""
    try:
        call = ast.parse(text, mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError("not a call")
        numbers = [float(ast.literal_eval(argument)) for argument in call.args]
        named = {str(one.arg): float(ast.literal_eval(one.value)) for one in call.keywords}
    except (SyntaxError, ValueError, TypeError):
        raise InputError(
            f"Cannot read the prior {text!r}. Write a NumPyro distribution with numbers, "
            "such as 'Exponential(10)'."
        ) from None
    family = call.func.id
    if family not in _FAMILIES:
        nearest = nearest_names(family, _FAMILIES) or ["Exponential", "Gamma", "LogNormal"]
        raise InputError(f"NumPyro has no distribution {family!r}. Try {listing(nearest)}.")
    try:
        return _FAMILIES[family](*numbers, **named, validate_args=True)
    except (AssertionError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"The prior {text!r} has wrong arguments: {error}") from None
