"""A colour for each regime, or each state."""

from collections.abc import Iterable
from itertools import cycle

from shiftbayes.model.shift import MAIN

# Okabe and Ito's, which colour-blind readers can tell apart, and then three of Tol's.
MAIN_COLOUR, SHIFT_COLOUR = "#0072B2", "#D55E00"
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


def state_colours(states: Iterable[str]) -> dict[str, str]:
    return dict(zip(states, (MAIN_COLOUR, *_SHIFT_COLOURS), strict=False))


def regime_colours(shifts: Iterable[str]) -> dict[str, str]:
    return {MAIN: MAIN_COLOUR} | dict(zip(shifts, cycle(_SHIFT_COLOURS)))
