"""Where a prior is defined. Compiled, NumPyro's densities are not zero outside their support."""

import math
from typing import Any

import numpy as np
import numpyro.distributions as dist

from shiftbayes.errors import InputError
from shiftbayes.likelihood.runtime import in_float64
from shiftbayes.model.parameters import Parameter


@in_float64
def prior_range(parameter: Parameter, prior: Any) -> tuple[float, float]:
    """Where both the parameter and its prior are defined. The prior is cut to this range."""
    ranges = {(max(parameter.lower, low), min(parameter.upper, high)) for low, high in _ends(prior)}
    if len(ranges) > 1:
        raise InputError(
            f"The prior of {parameter.name} mixes distributions with different ranges, so its "
            "density has jumps that the sampler cannot follow. Mix distributions of one range."
        )
    lower, upper = ranges.pop()
    if not lower < upper:
        raise outside_range(parameter)
    return lower, upper


@in_float64
def is_cut(parameter: Parameter, prior: Any) -> bool:
    return any(low < parameter.lower or high > parameter.upper for low, high in _ends(prior))


def outside_range(parameter: Parameter) -> InputError:
    return InputError(
        f"The prior of {parameter.name} has next to no mass in that parameter's range, "
        f"{parameter.lower:.8g} to {parameter.upper:.8g}. Choose one that does."
    )


def _ends(prior: Any) -> list[tuple[float, float]]:
    """The ends of the support of each part of a mixture, or of the one distribution."""
    if isinstance(prior, dist.MixtureGeneral):
        return [ends for part in prior.component_distributions for ends in _ends(part)]
    if isinstance(prior, dist.TransformedDistribution) and not prior.arg_constraints:
        # NumPyro gives the range of the last transform, whatever went into it.
        found = _ends(prior.base_dist)
        for transform in prior.transforms:
            found = [one for ends in found for one in _transformed(ends, transform)]
        return found
    support = getattr(prior.support, "base_constraint", prior.support)
    lower = float(getattr(support, "lower_bound", -math.inf))
    return [(lower, float(getattr(support, "upper_bound", math.inf)))]


def _transformed(ends: tuple[float, float], transform: Any) -> list[tuple[float, float]]:
    if isinstance(transform, dist.transforms.AbsTransform):
        low, high = ends
        sides = [(max(low, 0.0), high), (max(-high, 0.0), -low)]
        return [(low, high) for low, high in sides if low < high]
    first, second = (float(transform(np.float64(end))) for end in ends)
    return [(min(first, second), max(first, second))]
