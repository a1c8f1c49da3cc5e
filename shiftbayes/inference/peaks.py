"""Where to climb from, so that the highest point of a likelihood is found."""

import numpy as np

from shiftbayes.errors import FitError, InputError
from shiftbayes.inference.age_moves import settle
from shiftbayes.inference.surface import Peak, Search, Surface
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.candidates import explanations
from shiftbayes.model.model import Model

WITHIN_REACH = 10.0  # of log-likelihood: a lineage further below the best cannot make a mode count
MOST_LINEAGES = 12


def _check_bounded(model: Model) -> None:
    """A regime that must split at once, to supply a shift and go on, has next to no chance."""
    for parent in model.shifts if model.condition != "none" else ():
        inside = [shift for shift in model.shifts if shift.parent == parent.name]
        close = [shift for shift in inside if shift.ages[1] >= parent.ages[0]]
        if close and (model.condition == "all" or len(inside) > 1):
            raise FitError(
                f"The likelihood has no maximum: it grows without limit as the ages of "
                f"{parent.name} and {close[0].name} close in on the split between them. Give "
                "their ages, or sample the posterior."
            )


def find_peaks(surface: Surface, starts: int, seed: int) -> Search[list[Peak]]:
    """The maxima that were found, one or more in every box."""
    shift = surface.model.unmapped_shift
    if shift is not None and shift.lineage == "unobserved":
        raise InputError(
            "Maximum likelihood is degenerate for an unobserved shift alone: the tree is likeliest "
            "if the shifted lineage was sure to die, so its extinction runs to infinity. Sample "
            "the posterior, or ask about 'any' lineage."
        )
    _check_bounded(surface.model)
    points = list(_starting_points(surface, starts, seed))
    if shift is not None:
        box = surface.boxes[0]
        terms = yield [
            surface.ascent(surface.point_of(one.start), box, one.likelihood)
            for one in explanations(surface.model)
        ]
        terms.sort(key=lambda peak: -peak.value)
        near = [one for one in terms[:MOST_LINEAGES] if one.value > terms[0].value - WITHIN_REACH]
        climbs = yield [surface.ascent(point, box) for point in [*(p.point for p in near), *points]]
        return _distinct(climbs)
    if not surface.ages.any():
        return _distinct((yield [surface.ascent(point, surface.whole) for point in points]))
    if surface.jumpy:
        # Ages start all young, all old, and then anywhere.
        places = np.random.default_rng(seed).random((starts + 1, len(surface.ages)))
        places[0], places[1] = 0, 1
        lower, upper = (np.where(surface.ages, wall, 0) for wall in surface.whole)
        climbs = []
        for point, place in zip([points[0], *points], places, strict=False):
            start = np.where(surface.ages, lower + place * (upper - lower), point)
            climbs.append((yield from settle(surface, start, surface.whole)))
        return _distinct(climbs)

    # Neighbouring boxes differ little, so only a few need every start.
    numbers = np.arange(len(surface.boxes))
    searched = np.unique(np.linspace(0, numbers[-1], 5).round().astype(int))
    peaks = yield from _climb_boxes(surface, dict.fromkeys(searched.tolist(), points))
    nearest = searched[np.argsort(abs(numbers[:, None] - searched))[:, :2]]
    rest = {int(n): [peaks[near].point for near in nearest[n]] for n in numbers if n not in peaks}
    peaks |= yield from _climb_boxes(surface, rest)
    return list(peaks.values())


def _climb_boxes(surface: Surface, points: dict[int, list[Floats]]) -> Search[dict[int, Peak]]:
    """The highest point of each box, from its rates in `points` and from both ends of its ages."""
    ages = surface.ages
    plan = [
        (number, surface.ascent(np.where(ages, wall, point), surface.boxes[number]))
        for number in points
        for point in points[number]
        for wall in surface.boxes[number]
    ]
    climbs: dict[int, list[Peak]] = {number: [] for number in points}
    for (number, _), peak in zip(plan, (yield [ascent for _, ascent in plan]), strict=True):
        climbs[number].append(peak)
    return {number: _highest(found) for number, found in climbs.items()}


def _distinct(climbs: list[Peak]) -> list[Peak]:
    _highest(climbs)
    return list({round(peak.value, 5): peak for peak in climbs if peak.converged}.values())


def _highest(climbs: list[Peak]) -> Peak:
    top = max(peak.value for peak in climbs)
    if summits := [peak for peak in climbs if peak.converged and peak.value > top - 1e-6]:
        return max(summits, key=lambda peak: peak.value)
    raise still_rising()


def still_rising() -> FitError:
    return FitError(
        "No maximum was found: the likelihood was still rising when the search ended. The tree may "
        "be too small for this model. Fix or tie a rate, or sample the posterior."
    )


def _starting_points(surface: Surface, starts: int, seed: int) -> Floats:
    """From no extinction to more extinction than speciation, with the rates' sizes scattered."""
    rng = np.random.default_rng(seed)
    extinction = np.array([parameter.kind == "extinction" for parameter in surface.parameters])
    turnover = np.linspace(0, 1.5, starts)[:, None]
    scatter = np.exp(turnover * rng.normal(0.5, 0.7, (starts, len(extinction))))
    rates = surface.typical * scatter * np.where(extinction, turnover, 1.0)
    others = surface.middle + surface.typical * turnover * rng.normal(0, 1, scatter.shape)
    if surface.model.dependent:
        # The first start has constant rates; the rest have room for the tree, and a K that acts.
        others = np.where(
            surface.capacities, surface.typical * rng.uniform(0.5, 1, scatter.shape), others
        )
        others[0] *= ~surface.capacities
        rates = surface.typical * np.where(extinction, 0.6 * turnover, scatter + turnover)
    return np.where(surface.rates, rates, others)
