"""The likelihood surface of a model of states, on which each climb is as fine as it must be."""

import math

import numpy as np

from shiftbayes.inference.profile import Interval
from shiftbayes.inference.surface import FASTEST, Ascent, Peak, Surface
from shiftbayes.model.model import Model
from shiftbayes.model.parameters import Parameter

# Of log-likelihood: the error at a maximum, and at a point of a profile; and the gain from letting
# a rate at its wall grow by a factor of e, above which the wall is what holds the profile down.
SUMMIT_ERROR, PROFILE_ERROR, PRESSURE = 1e-6, 1e-4, 0.5
# Changes of state to a split that count as infinitely many. A large tree has splits young enough to
# show faster ones.
FASTEST_TRANSITION, AND_PER_TIP = 30.0, 0.1


def _wall(model: Model, kind: str) -> float:
    transition = min(max(FASTEST_TRANSITION, AND_PER_TIP * model.tree.tips), FASTEST)
    return model.typical_rate * (transition if kind == "transition" else FASTEST)


def about_walls(model: Model) -> str:
    return (
        f" A transition counts as infinite from {_wall(model, 'transition'):.3g}, and another rate "
        f"from {_wall(model, 'speciation'):.3g}. The other numbers hold within those limits."
    )


class StateSurface(Surface):
    """A profile often runs out to fast transitions, and only those climbs pay for more panels."""

    def _range(self, one: Parameter) -> tuple[float, float]:
        return super()._range(one)[0], _wall(self.model, one.kind)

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

        def pressure(peak: Peak) -> float:
            return float((peak.gradient * peak.point)[self.ran_away(peak.point)].sum())

        def is_false(index: int, end: float) -> bool:
            own = [peak for peak in self.held if peak.box.lower[index] == peak.box.upper[index]]
            peak = min(own, key=lambda peak: abs(peak.point[index] - end), default=best)
            return pressure(peak) > pressure(best) + PRESSURE

        found = []
        for index, (lower, upper, identified) in enumerate(intervals):
            lower = 0.0 if is_false(index, lower) else lower
            upper = math.inf if is_false(index, upper) else upper
            follows = upper >= self.whole.upper[index] and self.ran_away(best.point).any()
            found.append(Interval(lower, upper, identified and not follows))
        return found
