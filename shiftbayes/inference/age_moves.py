"""Climbing a surface with several unknown ages, across the jumps in each."""

import numpy as np

from shiftbayes.inference.surface import AT_ONCE, Box, Peak, Search, Surface
from shiftbayes.model.age_rules import Floats

MOST_SWEEPS = 100
COARSE = 16


def settle(surface: Surface, start: Floats, box: Box) -> Search[Peak]:
    """Newton's method between jumps, and moves of single ages across them, until neither gains.

    The peak's box is the smooth one that it ended in.
    """
    point = np.clip(start, *box)
    for _ in range(MOST_SWEEPS):
        (peak,) = yield [surface.ascent(point, surface.cell(point, box) if surface.jumpy else box)]
        if not surface.jumpy:
            return peak
        point, value = peak.point.copy(), peak.value
        for index in np.flatnonzero(surface.ages & (box.lower < box.upper)).tolist():
            point[index], value = _best_age(surface, point, value, index)
        if value <= peak.value + 1e-7:
            return peak
    return peak._replace(converged=False)


def _best_age(surface: Surface, point: Floats, value: float, index: int) -> tuple[float, float]:
    """Of the ages on either side of each jump. If there are many, it narrows in on the best."""
    age, best = surface.parameters[index], point[index]
    walls = np.unique([age.lower, *age.jumps, *np.nextafter(age.jumps, 0), age.upper])
    while True:
        few = len(walls) <= AT_ONCE
        tried = np.arange(len(walls)) if few else np.linspace(0, len(walls) - 1, COARSE).astype(int)
        values = surface.values(np.where(np.arange(len(point)) == index, walls[tried, None], point))
        if values[top := values.argmax()] > value:
            best, value = walls[tried[top]], values[top]
        if few:
            return best, value
        centre, reach = np.searchsorted(walls, best), max(len(walls) // COARSE + 1, COARSE)
        walls = walls[max(centre - reach, 0) : centre + reach]
