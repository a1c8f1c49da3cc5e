"""A quantity through time, such as temperature, that may drive a rate."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftbayes.errors import InputError, finite_number

MOST_AGES = 200_000


class Curve:
    """Values at ages, joined by straight lines. As a rate law, it is

        rate(age) = rate x exp(slope x (curve(age) - curve(0)))

    so that `rate` is the rate at the present.

    Args:
        ages: Before the present, in the tree's unit, in any order. Values at one age are averaged.
        values: One for each age.
        smooth: Replace the curve by its moving average over a window of this width, in time.
    """

    def __init__(self, ages: ArrayLike, values: ArrayLike, *, smooth: float | None = None) -> None:
        try:
            given = np.array([ages, values], dtype=float)
        except (TypeError, ValueError):
            given = np.empty(0)
        if given.ndim != 2 or not np.isfinite(given).all():
            raise InputError("A curve needs two equally long lists of finite numbers.")
        self.ages, places = np.unique(given[0], return_inverse=True)
        if len(self.ages) < 2 or len(self.ages) > MOST_AGES:
            raise InputError(
                f"A curve needs from 2 to {MOST_AGES:,} different ages, not {len(self.ages):,}."
            )
        if self.ages[0] < -1e-3 * self.ages[-1]:
            raise InputError(
                f"The curve has the age {self.ages[0]:g}. Ages run back from the present, so give "
                "them as positive numbers, in the first column."
            )
        self.values = np.bincount(places, given[1]) / np.bincount(places)
        self.smooth = None if smooth is None else finite_number(smooth, "A curve's smoothing")
        if self.smooth is not None:
            self.ages, self.values = _moving_average(self.ages, self.values, self.smooth)

    def __repr__(self) -> str:
        return f"Curve({len(self.ages):,} ages from {self.ages[0]:g} to {self.ages[-1]:g})"

    def change(self, ages: NDArray[np.float64]) -> NDArray[np.float64]:
        """The curve at `ages`, less its value at the present."""
        return np.interp(ages, self.ages, self.values) - np.interp(0.0, self.ages, self.values)

    def check_covers(self, oldest: float, what: str) -> None:
        # Records rarely start at exactly 0, and ages are rounded.
        if self.ages[0] > 1e-3 * oldest or self.ages[-1] < (1 - 1e-6) * oldest:
            raise InputError(
                f"The curve covers ages {self.ages[0]:g} to {self.ages[-1]:g}, but {what} runs "
                f"from 0 to {oldest:g}. Extend the curve, and check that it is in the tree's unit "
                "of time."
            )

    @property
    def description(self) -> dict[str, Any]:
        digest = hashlib.sha256(np.array([self.ages, self.values], "<f8").tobytes()).hexdigest()
        return {"ages": len(self.ages), "smooth": self.smooth, "sha256": digest}


def _moving_average(ages: Any, values: Any, width: float) -> tuple[Any, Any]:
    """Of the joined-up curve, at every quarter of a window. The window is cut off at the ends."""
    steps = 4 * np.ptp(ages) / width if width > 0 else np.inf
    if steps > MOST_AGES:
        raise InputError(
            f"A curve cannot be smoothed over a width of {width:g}. Give a larger one."
        )
    centres = np.linspace(ages[0], ages[-1], int(np.ceil(steps)) + 1)
    ends = np.clip([centres - width / 2, centres + width / 2], ages[0], ages[-1])
    knots = np.union1d(ages, ends)
    heights = np.interp(knots, ages, values)
    areas = np.append(0, np.cumsum(np.diff(knots) * (heights[1:] + heights[:-1]) / 2))
    young, old = np.interp(ends, knots, areas)
    return centres, (old - young) / (ends[1] - ends[0])
