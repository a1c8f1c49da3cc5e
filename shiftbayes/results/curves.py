"""The summary's `rates_through_time`, from draws."""

from collections.abc import Mapping
from typing import Any

from shiftbayes.finding.bands import rate_bands
from shiftbayes.results.results import WHOLE_TREE, Curves


def bands(curves: Curves) -> dict[str, Any]:
    """The `ages`, and for each rate its mean `estimate` and 95% band from `lower` to `upper`.

    At each age the draws that are NaN are left out. A single draw has no band.
    """
    return rate_bands(*curves)


def through_time(curves: Mapping[str, Curves]) -> dict[str, Any]:
    """The `bands` of the whole tree, with those of any `regimes` by name."""
    regimes = {name: bands(one) for name, one in curves.items() if name != WHOLE_TREE}
    return bands(curves[WHOLE_TREE]) | ({"regimes": regimes} if regimes else {})
