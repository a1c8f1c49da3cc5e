"""The likelihood surface of a model of states, on which each climb is as fine as it must be."""

import numpy as np

from shiftbayes.inference.surface import FASTEST, Ascent, Peak, Surface
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.parameters import Parameter

# Of log-likelihood: at a maximum, and at a point of a profile.
SUMMIT_ERROR, PROFILE_ERROR = 1e-6, 1e-4


class StateSurface(Surface):
    """A profile often runs out to fast transitions, and only those climbs pay for more panels."""

    def _range(self, one: Parameter) -> tuple[float, float]:
        return super()._range(one)[0], FASTEST * max(one.typical, self.model.typical_rate)

    def _climb(self, ascent: Ascent, tolerance: float) -> Peak:
        error = max(SUMMIT_ERROR, min(100 * tolerance, PROFILE_ERROR))
        start = np.clip(ascent.start, *ascent.box)
        model = self.model.refined_for([start], PROFILE_ERROR)
        while True:
            peak = ascent._replace(likelihood=model.likelihood_function, start=start).run(tolerance)
            if (finer := model.refined_for([peak.point], error)) is model:
                return peak
            model, start = finer, peak.point

    def cut_short(self, uppers: Floats) -> Floats:
        """Upper ends are infinite where the profile fell only because another rate met its wall."""
        points = np.array([peak.point for peak in self.held])
        nearest = points[abs(points - uppers).argmin(axis=0)]
        return np.where(self.ran_away(nearest).any(axis=1), np.inf, uppers)
