"""Maximum likelihood from several starts."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from shiftbayes.errors import (
    ConvergenceWarning,
    FitError,
    InputError,
    finite_number,
    whole_number,
)
from shiftbayes.inference.profile import profile_interval
from shiftbayes.inference.record import run_record
from shiftbayes.inference.surface import Peak, Surface, floor
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.model import Model
from shiftbayes.seeds import resolve_seed


@dataclass(frozen=True)
class Maximum:
    """A maximum-likelihood fit.

    Attributes:
        params: Every parameter's value, fixed and tied ones too; NaN if it is not identified.
        log_likelihood: The maximum.
        intervals: The profile-likelihood interval of each parameter that is not fixed.
        aic: Akaike's criterion, counting the free parameters.
        status: "converged", or "unidentified" if a rate could as well be infinite.
        verdict: The status as a sentence.
        record: The tree, settings, seed and versions.
    """

    params: dict[str, float]
    log_likelihood: float
    intervals: dict[str, tuple[float, float]]
    aic: float
    status: str
    verdict: str
    record: dict[str, Any]

    @property
    def converged(self) -> bool:
        return self.status == "converged"


def maximize(model: Model, *, level: float = 0.95, starts: int = 8, seed: int = 0) -> Maximum:
    """Find the maximum of the likelihood, with profile-likelihood intervals.

    Args:
        model: What to fit.
        level: The intervals' nominal coverage.
        starts: How many starting points to climb from.
        seed: Scatters the starting points.

    Raises:
        FitError: No maximum was found.

    Warns:
        ConvergenceWarning: The data do not identify a rate. Its estimate is then NaN.
    """
    if not 0 < finite_number(level, "The level") < 1:
        raise InputError(f"The level must be between 0 and 1, such as 0.95, not {level:g}.")
    starts, seed = whole_number(starts, "The number of starts", 1), resolve_seed(seed)
    estimates, intervals = {}, {}
    if model.parameters.free:
        surface = Surface(model)
        peaks = _highest_points(surface, _starting_points(surface, starts, seed))
        best = max(peaks, key=lambda peak: peak.value)
        log_likelihood = float(best.value)
        for index, parameter in enumerate(model.parameters.free):
            *ends, identified = profile_interval(surface, peaks, index, level)
            estimate, lower, upper = (
                parameter.lower if value <= floor(parameter) else float(value)
                for value in (best.point[index], *ends)
            )
            estimates[parameter.name] = estimate if identified else math.nan
            intervals[parameter.name] = (lower, upper)
    else:
        log_likelihood = model.log_likelihood({})

    status, verdict = "converged", f"Converged: the highest maximum from {starts} starts."
    if loose := [name for name, value in estimates.items() if math.isnan(value)]:
        status = "unidentified"
        verdict = (
            f"Not converged: the tree does not identify {' and '.join(loose)}, for the likelihood "
            "is as high at infinite rates. Fix or tie a rate, or sample the posterior."
        )
        warnings.warn(verdict, ConvergenceWarning, stacklevel=2)
    return Maximum(
        params=model.parameters.complete(estimates),
        log_likelihood=log_likelihood,
        intervals={
            name: interval
            for name, interval in model.parameters.complete(intervals).items()
            if name not in model.parameters.fixed
        },
        aic=2 * len(estimates) - 2 * log_likelihood,
        status=status,
        verdict=verdict,
        record=run_record(model, "ml", seed, level=level, starts=starts),
    )


def _starting_points(surface: Surface, starts: int, seed: int) -> Floats:
    """From no extinction to more extinction than speciation, with the rates' sizes scattered."""
    rng = np.random.default_rng(seed)
    shape = (starts, len(surface.parameters))
    extinction = np.array([parameter.kind == "extinction" for parameter in surface.parameters])
    turnover = np.linspace(0, 1.5, starts)[:, None]
    scatter = np.exp(turnover * rng.normal(0.5, 0.7, shape))
    return surface.typical * scatter * np.where(extinction, turnover, 1.0)


def _highest_points(surface: Surface, starts: Floats) -> list[Peak]:
    """The highest point of every box."""
    ages = np.array([parameter.kind == "age" for parameter in surface.parameters])
    # Neighbouring boxes differ little, so only a few need every start.
    searched = set(np.linspace(0, len(surface.boxes) - 1, 5).round())
    peaks: list[Peak] = []
    for number, box in enumerate(surface.boxes):
        points = [*(starts if number in searched else ()), *(peak.point for peak in peaks[-1:])]
        if ages.any():
            points = [np.where(ages, wall, point) for point in points for wall in box]
        climbs = [surface.climb(point, box) for point in points]
        highest = max(peak.value for peak in climbs)
        summits = [peak for peak in climbs if peak.converged and peak.value > highest - 1e-6]
        if not summits:
            raise FitError(
                "No maximum was found: the likelihood was still rising when the search ended. "
                "The tree may be too small for this model. Fix or tie a rate, or sample the "
                "posterior."
            )
        peaks.append(max(summits, key=lambda peak: peak.value))
    return peaks
