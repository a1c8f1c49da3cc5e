"""Maximum likelihood from several starts."""

import math
import warnings
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from shiftbayes.devices import on_device
from shiftbayes.errors import (
    ConvergenceWarning,
    InputError,
    finite_number,
    whole_number,
)
from shiftbayes.inference.peaks import find_peaks
from shiftbayes.inference.profile import FLAT, Interval, profile_fall, profile_intervals
from shiftbayes.inference.record import run_record
from shiftbayes.inference.state_surface import StateSurface, about_walls
from shiftbayes.inference.surface import STEEPEST, Peak, Surface
from shiftbayes.model.candidates import lineage_probabilities
from shiftbayes.model.model import Model
from shiftbayes.model.refinement import precise
from shiftbayes.seeds import resolve_seed

# Points of the profiles are checked down to this multiple of the intervals' fall, to this error.
CHECKED_FALL, CHECKED_ERROR = 1.5, 1e-2


@dataclass(frozen=True)
class Maximum:
    """A maximum-likelihood fit.

    Attributes:
        params: Every parameter's value, fixed and tied ones too; NaN if it is not identified.
            The slope of a rate that is 0 is given as 0. An infinite K means constant rates.
        log_likelihood: The maximum.
        intervals: The profile-likelihood interval of each parameter that is not fixed.
        aic: Akaike's criterion, counting the free parameters.
        status: "converged", or "unidentified" if a rate could as well be infinite, or runs to
            a 0 that its law cannot take.
        verdict: The status as a sentence.
        record: The tree, settings, seed and versions. For an unmapped shift, also the `lineages`
            and the `unobserved_probability`, at the estimates.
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


@on_device
def maximize(
    model: Model,
    *,
    level: float = 0.95,
    starts: int = 8,
    seed: int = 0,
    device: str = "auto",
) -> Maximum:
    """Find the maximum of the likelihood, with profile-likelihood intervals.

    Args:
        model: What to fit.
        level: The intervals' nominal coverage.
        starts: How many starting points to climb from.
        seed: Scatters the starting points.
        device: "auto", "cpu", "gpu", or such as "gpu:1". See docs/gpu.md.

    Raises:
        FitError: No maximum was found.
        InputError: The shift is on an unobserved lineage, for which there is none.

    Warns:
        ConvergenceWarning: The data do not identify a rate. Its estimate is then NaN.
    """
    if not 0 < finite_number(level, "The level") < 1:
        raise InputError(f"The level must be between 0 and 1, such as 0.95, not {level:g}.")
    starts, seed = whole_number(starts, "The number of starts", 1), resolve_seed(seed)
    estimates, intervals, idle, steep, vanishing = {}, {}, [], [], {}
    if model.parameters.free:
        surface, best, found = _verified_maximum(precise(model), level, starts, seed)
        model, log_likelihood, point = surface.model, float(best.value), best.point
        lowers, uppers, identified = np.array(found).T
        known = np.where(identified * ~surface.ran_away(point), point, math.nan)
        estimates = surface.estimates(np.where(surface.idle(point), 0.0, known))
        idle = list(compress(estimates, surface.idle(point) & surface.slopes))
        ends = zip(*(surface.estimates(end).values() for end in (lowers, uppers)), strict=True)
        intervals = {name: (min(two), max(two)) for name, two in zip(estimates, ends, strict=True)}
        steep = [p for p in surface.parameters if p.level and np.isinf(intervals[p.name]).any()]
        # A rate that is packed into an instant can have any size, so the slope's wall set its ends.
        for bent in {model.parameters.tied.get(str(p.level), str(p.level)) for p in steep}:
            intervals |= {bent: (0.0, math.inf)} if bent in intervals else {}
        for name in compress(estimates, surface.vanishing(lowers)):
            intervals[name] = (0.0, intervals[name][1])
        gains = zip(estimates, -best.gradient * point, strict=True)  # from dividing a rate by e
        vanishing = dict(compress(gains, surface.vanishing(point)))
        point = surface.values_of(point)
    else:
        log_likelihood, point = model.log_likelihood({}), np.empty(0)
    record = run_record(model, "ml", seed, level=level, starts=starts)
    if shift := model.unmapped_shift:
        record |= lineage_probabilities(model, shift, point[None])

    status, verdict = "converged", f"Converged: the highest maximum from {starts} starts."
    if idle:
        verdict += f" A rate of 0 has no slope, so {' and '.join(idle)} could be anything."
    if unlimited := [name for name, value in estimates.items() if value == math.inf]:
        verdict += f" An infinite {' and '.join(unlimited)} fits best, which means constant rates."
    if vanishing:
        verdict += (
            f" A power law cannot take {' and '.join(vanishing)} = 0, so the search stopped just "
            "short; K may depend on where."
        )
    if steep:
        verdict += (
            f" The tree allows an infinite {' and '.join(one.name for one in steep)}; the other "
            f"numbers hold while no rate changes by more than a factor of exp({STEEPEST:g})."
        )
    if loose := [name for name, value in estimates.items() if math.isnan(value)]:
        status = "unidentified"
        verdict = (
            f"Not converged: the tree does not identify {' and '.join(loose)}, for the likelihood "
            "is as high at infinite values. Fix or tie a parameter, or sample the posterior."
        )
    elif rising := [name for name, gain in vanishing.items() if gain > FLAT]:
        status = "unidentified"
        verdict = (
            f"Not converged: the likelihood keeps rising on the way to {' and '.join(rising)} = 0, "
            "which a power law cannot take. Fix that rate, use a linear law, or sample the "
            "posterior."
        )
    if model.states and np.isinf(list(intervals.values())).any():
        verdict += about_walls(model)
    if status != "converged":
        warnings.warn(verdict, ConvergenceWarning, stacklevel=3)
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
        record=record,
    )


def _verified_maximum(
    model: Model, level: float, starts: int, seed: int
) -> tuple[Surface, Peak, list[Interval]]:
    """Found again on a finer model, until that makes no difference."""
    if model.states:
        own = StateSurface(model)
        best, intervals = profile_intervals(own, own.run(find_peaks(own, starts, seed)), level)
        return own, best, own.without_walls(best, intervals)
    while True:
        surface = Surface(model)
        peaks = surface.run(find_peaks(surface, starts, seed))
        # Intervals cost more than the maximum, so too few hidden species are caught before them.
        finer = (
            _fine_enough(surface, max(peaks, key=lambda peak: peak.value))
            if model.hidden_species
            else model
        )
        if finer is model:
            best, intervals = profile_intervals(surface, peaks, level)
            finer = _fine_enough(surface, best)
        if finer is model and model.hidden_species:
            near = [
                peak.point
                for peak in surface.held
                if peak.value > best.value - CHECKED_FALL * profile_fall(level)
            ]
            finer = model.refined_for(list(map(surface.values_of, near)), CHECKED_ERROR)
        if finer is model:
            return surface, best, intervals
        model = finer


def _fine_enough(surface: Surface, peak: Peak) -> Model:
    if surface.ran_away(peak.point).any():
        return surface.model
    return surface.model.refined_for([surface.values_of(peak.point)])
