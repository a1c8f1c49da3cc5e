"""The likelihood surface of a model of states, on which each climb is as fine as it must be."""

import math

import numpy as np

from shiftbayes.inference.profile import Interval
from shiftbayes.inference.surface import FASTEST, Ascent, Peak, Surface
from shiftbayes.model.parameters import Parameter

# Of log-likelihood: the error at a maximum, and at a point of a profile; and the gain from letting
# a rate at its wall grow by a factor of e, above which the wall is what holds the profile down.
SUMMIT_ERROR, PROFILE_ERROR, PRESSURE = 1e-6, 1e-4, 0.05
# So many changes of state to a split leave next to no trace, and count as infinitely many.
FASTEST_TRANSITION = 30.0


class StateSurface(Surface):
    """A profile often runs out to fast transitions, and only those climbs pay for more panels."""

    def _range(self, one: Parameter) -> tuple[float, float]:
        multiple = FASTEST_TRANSITION if one.kind == "transition" else FASTEST
        return super()._range(one)[0], multiple * self.model.typical_rate

    def _climb(self, ascent: Ascent, tolerance: float) -> Peak:
        error = PROFILE_ERROR if np.any(ascent.box.lower == ascent.box.upper) else SUMMIT_ERROR
        start = np.clip(ascent.start, *ascent.box)
        model = self.model.refined_for([start], PROFILE_ERROR)
        while True:
            peak = ascent._replace(likelihood=model.likelihood_function, start=start).run(tolerance)
            if (finer := model.refined_for([peak.point], error)) is model:
                return peak
            model, start = finer, peak.point

    def without_walls(self, best: Peak, intervals: list[Interval]) -> list[Interval]:
        """An end is left open if the profile fell there only because another rate met its wall."""

        def is_false(index: int, end: float) -> bool:
            own = [peak for peak in self.held if peak.box.lower[index] == peak.box.upper[index]]
            peak = min(own, key=lambda peak: abs(peak.point[index] - end), default=best)
            return bool((peak.gradient * peak.point)[self.ran_away(peak.point)].sum() > PRESSURE)

        found = []
        for index, (lower, upper, identified) in enumerate(intervals):
            lower = 0.0 if is_false(index, lower) else lower
            upper = math.inf if is_false(index, upper) else upper
            follows = upper >= self.whole.upper[index] and self.ran_away(best.point).any()
            found.append(Interval(lower, upper, identified and not follows))
        return found
