"""Profile-likelihood intervals."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from shiftbayes.errors import FitError
from shiftbayes.inference.age_moves import settle
from shiftbayes.inference.peaks import still_rising
from shiftbayes.inference.surface import Box, Peak, Surface

FAR = 1e4  # a rate this many times its estimate and its typical size counts as infinite
FLAT = 1e-3  # a smaller fall in log-likelihood from the maximum to there counts as none
MAX_STEPS = 100
MOST_RESTARTS = 20


class _HigherPeakError(Exception):
    """A walk along a profile came upon a point above the supposed maximum."""

    def __init__(self, point: np.ndarray) -> None:
        self.point = point


class Interval(NamedTuple):
    lower: float
    upper: float
    identified: bool


def profile_fall(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2) ** 2 / 2


def profile_intervals(
    surface: Surface, peaks: list[Peak], level: float
) -> tuple[Peak, list[Interval]]:
    """The maximum, and each parameter's range over which the others keep the likelihood high.

    High means within half the chi-squared quantile of the maximum. `peaks` has the local maxima of
    every box. One parameter's walk may come upon a mode that the others' missed, or a higher one.
    """
    fall = profile_fall(level)
    for _ in range(MOST_RESTARTS):
        best, surface.held = max(peaks, key=lambda peak: peak.value), []
        try:
            found = [
                _interval(surface, peaks, n, best, best.value - fall)
                for n in range(len(best.point))
            ]
        except _HigherPeakError as higher:
            box = surface.whole if surface.jumpy else surface.cell(higher.point, surface.whole)
            peaks = [*peaks, surface.run(settle(surface, higher.point, box))]
            if not peaks[-1].converged:
                break
            continue
        lower, upper, _ = np.array(found).T
        slack = 1e-2 * np.minimum(upper - lower, surface.typical)
        strays = [
            peak._replace(box=surface.cell(peak.point, surface.whole))
            for peak in surface.held
            if peak.value > best.value - fall
            and np.any((peak.point < lower - slack) | (peak.point > upper + slack))
        ]
        if not strays:
            return best, found
        peaks = peaks + strays
    raise still_rising()


def _interval(
    surface: Surface, peaks: list[Peak], index: int, best: Peak, cutoff: float
) -> Interval:
    """The parameter is not identified if the likelihood is as high at infinity."""
    top = best.value
    high = [peak for peak in peaks if peak.value > cutoff]
    ends, identified = [], True
    for side in (-1, 1):
        high.sort(key=lambda peak: (peak is not best, -side * peak.point[index]))
        end = best.point[index]
        for peak in high:
            box = surface.whole if surface.jumpy else peak.box
            wall = (box.lower if side < 0 else box.upper)[index]
            if side * wall <= side * end:
                continue
            # Another box matters only if it is still high at the end found so far.
            beyond = side * peak.point[index] >= side * end
            inside = peak if beyond else _hold(surface, peak, box, index, end, top)
            if inside.value > cutoff:
                end, value = _walk(surface, inside, box, index, side, top, cutoff)
                endless = math.isinf(end) or surface.ran_away(np.full(len(best.point), end))[index]
                identified &= not (endless and value > top - FLAT)
        ends.append(float(end))
    return Interval(ends[0], ends[1], identified)


def _walk(
    surface: Surface, inside: Peak, box: Box, index: int, side: int, top: float, cutoff: float
) -> tuple[float, float]:
    """Move outwards until the profile crosses `cutoff` or meets a wall: the place and the value."""
    size = abs(inside.point[index]) + surface.typical[index]
    wall = (box.lower if side < 0 else box.upper)[index]
    limit = FAR * size if math.isinf(wall) else wall
    rough = (
        surface.jumpy and surface.ages[index]
    )  # its slope between jumps says nothing of its trend
    latest, outside, begun = inside, None, inside.point[index]
    for _ in range(MAX_STEPS):
        here = inside.point[index]
        if here == limit:
            return wall, inside.value
        target = latest.point[index] + _predicted_move(latest, index, side, top, cutoff)
        if rough:
            target = limit if outside is None else (here + outside) / 2
        elif outside is None:
            longest = 3 * (abs(here) + surface.typical[index])
            move = side * (target - here)
            move = min(move if move > 0 else math.inf, longest)
            target = here + side * move if move < side * (limit - here) else limit
        elif not side * here < side * target < side * outside:
            target = (here + outside) / 2
        nearest = latest if abs(latest.value - cutoff) < 1 else inside
        latest = _hold(surface, nearest, box, index, target, top)
        if rough and outside is not None and abs(target - here) < 1e-3 * abs(limit - begun):
            return target, cutoff
        if abs(latest.value - cutoff) < 3e-3 and not rough:
            # So near, the error of one more Newton step is too small to be worth a climb.
            crossing = target + _predicted_move(latest, index, side, top, cutoff)
            if (
                abs(crossing - target) < 0.01 * abs(target - begun)
                and side * crossing < side * limit
            ):
                return crossing, cutoff
        if target in (here, outside):
            return target, latest.value
        if latest.value > cutoff:
            inside = latest
        else:
            outside = target
    raise FitError(f"The interval of {surface.parameters[index].name} could not be found.")


def _predicted_move(peak: Peak, index: int, side: int, top: float, cutoff: float) -> float:
    """How far the parameter is from the cutoff; NaN if the profile gives no hint."""
    fall, slope = top - peak.value, peak.gradient[index]
    if fall > 1e-6:
        # Newton's method on the root of the fall, which is nearly linear in the parameter.
        if side * slope >= 0 or math.isinf(fall):
            return math.nan
        return 2 * (fall - math.sqrt(fall * (top - cutoff))) / slope
    curvature = max(-peak.hessian[index] @ _ridge(peak, index), 0.0)
    steepness = abs(slope) + math.sqrt(slope**2 + 2 * curvature * (top - cutoff))
    return side * 2 * (top - cutoff) / steepness if steepness else math.nan


def _ridge(peak: Peak, index: int) -> np.ndarray:
    """How all parameters move when parameter `index` moves by one and the others stay optimal."""
    others = (peak.box.lower < peak.point) & (peak.point < peak.box.upper)
    others[index] = False
    direction = np.zeros(len(others))
    direction[index] = 1.0
    # Scaled by the point, so that rates and ages are comparable whatever the unit of time.
    size = abs(peak.point[others])
    curvature = peak.hessian[others][:, others] * np.outer(size, size)
    direction[others] = -size * np.linalg.lstsq(curvature, peak.hessian[others, index] * size)[0]
    return direction


def _hold(surface: Surface, near: Peak, box: Box, index: int, value: float, top: float) -> Peak:
    """The highest point of `box` at which parameter `index` has `value`."""
    held = Box(box.lower.copy(), box.upper.copy())
    held.lower[index] = held.upper[index] = value
    along_ridge = near.point + (value - near.point[index]) * _ridge(near, index)
    along_ridge = np.where(surface.rates, np.maximum(along_ridge, near.point / 2), along_ridge)
    along_ridge = np.where(surface.ages & surface.jumpy, near.point, along_ridge)
    for start in (along_ridge, near.point, surface.middle):
        peak = surface.run(settle(surface, start, held), tolerance=1e-6)
        if peak.value > top + FLAT:
            raise _HigherPeakError(peak.point)
        if peak.converged:
            surface.held.append(peak)
            return peak
    if peak.value == -math.inf:
        return peak
    raise FitError(
        f"The likelihood could not be maximised at {surface.parameters[index].name} = {value:g}, "
        "so its interval is unknown. Fix or tie a rate, or sample the posterior."
    )
