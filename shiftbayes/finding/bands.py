"""Means and 95% bands of draws, some of which may be unknown."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
AGES = 101
ENDS = {"lower": 0.025, "upper": 0.975}


def curve_ages(origin_age: float) -> Floats:
    """Oldest first, from just after the origin, when there are lineages."""
    return np.linspace(origin_age * (1 - 1e-9), 0, AGES)


def with_net(rates: Floats) -> Floats:
    """From speciation and extinction along the first axis."""
    return np.array([rates[0], rates[1], rates[0] - rates[1]])


def named(rates: Any) -> dict[str, Any]:
    return dict(zip(("speciation", "extinction", "net"), rates, strict=True))


def band(draws: Floats) -> dict[str, Any]:
    """Over the first axis, leaving out NaN, as plain values. One draw has only an `estimate`."""
    ordered = np.array(np.moveaxis(draws, 0, -1), order="C")
    ordered.sort()  # NaN comes last. NumPy's own nanquantile takes a column at a time, and warns.
    counts = np.sum(~np.isnan(ordered), axis=-1, keepdims=True)
    last, least = np.maximum(counts - 1, 0), ordered[..., :1]
    with np.errstate(invalid="ignore"):
        # Measured from the least, a rate that is fixed keeps its last digit.
        found = {"estimate": least + np.nansum(ordered - least, axis=-1, keepdims=True) / counts}
        for end, share in ENDS.items() if len(draws) > 1 else ():
            place, part = np.divmod(last * share, 1)
            below, above = (
                np.take_along_axis(ordered, np.minimum(place.astype(int) + step, last), -1)
                for step in (0, 1)
            )
            found[end] = below + part * (above - below)
    return {key: values[..., 0].tolist() for key, values in found.items()}


def rate_bands(ages: Floats, draws: Floats) -> dict[str, Any]:
    """`rates_through_time`, from rates by draw, rate and age."""
    return {"ages": ages.tolist()} | named(map(band, draws.swapaxes(0, 1)))
