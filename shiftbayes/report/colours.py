"""A colour for each regime or state, and a scale of colours for a rate."""

from collections.abc import Iterable, Sequence
from itertools import chain, cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, LinearSegmentedColormap, ListedColormap

from shiftbayes.errors import InputError, finite_number
from shiftbayes.report.contents import Floats

# Okabe and Ito's, which colour-blind readers can tell apart, and then three of Tol's.
MAIN_COLOUR, SHIFT_COLOUR, UNKNOWN_COLOUR = "#0072B2", "#D55E00", "#A8ADB3"
_SHIFT_COLOURS = (
    SHIFT_COLOUR,
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#882255",
    "#999933",
    "#332288",
)
DISTINCT_COLOURS = 1 + len(_SHIFT_COLOURS)
OUTLYING = 0.005  # the share of branches that may lie beyond each end of a scale


def colours_for(names: Iterable[Any]) -> dict[Any, str]:
    """No other has the first one's."""
    return dict(zip(names, chain([MAIN_COLOUR], cycle(_SHIFT_COLOURS)), strict=False))


class Scale(NamedTuple):
    """Linear within about `width` of `centre` and logarithmic beyond, from `low` to `high`."""

    low: float
    high: float
    centre: float
    width: float

    def places(self, values: Any) -> Floats:
        """From 0 to 1."""
        low, high = self._bent(self.low), self._bent(self.high)
        return np.clip((self._bent(values) - low) / (high - low), 0, 1)

    def values(self, places: Floats) -> Floats:
        low, high = self._bent(self.low), self._bent(self.high)
        return self.centre + self.width * np.sinh(low + places * (high - low))

    def _bent(self, values: Any) -> Floats:
        return np.arcsinh((np.asarray(values) - self.centre) / self.width)


def rate_scale(rates: Floats, speciation: Floats) -> Scale:
    """It reaches at least half the median rate either way, so that an even tree looks even.

    Extinction and net rates may be near zero, so speciation sets a floor to that reach.
    """
    low, centre, high = np.quantile(rates, [OUTLYING, 0.5, 1 - OUTLYING]).tolist()
    typical = float(np.median(speciation)) if len(speciation) else 0.0
    width = max(abs(centre), typical / 5) / 2 or high - low or 1.0
    least = max(centre - width, 0.0) if low >= 0 else centre - width
    return Scale(min(low, least), max(high, centre + width), centre, width)


def linear_scale(limits: Sequence[float]) -> Scale:
    ends = [finite_number(end, "A limit of the colours") for end in np.ravel(np.array(limits, "O"))]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise InputError(f"The colours' limits must be two numbers, the lower first, not {limits}.")
    return Scale(ends[0], ends[1], ends[0], 1e6 * (ends[1] - ends[0]))


def colour_map(name: str | None, *, of_probability: bool) -> Colormap:
    if name is not None:
        if name not in colormaps:
            raise InputError(f"Matplotlib has no colour map {name!r}. Try 'viridis' or 'coolwarm'.")
        return colormaps[name]
    if of_probability:
        return LinearSegmentedColormap.from_list("", [UNKNOWN_COLOUR, SHIFT_COLOUR, "#7A0000"])
    # Its yellow end is too pale for thin lines on white.
    return ListedColormap(colormaps["plasma"](np.linspace(0, 0.82, 256)))
