"""Maximum likelihood for many models at once, without intervals."""

import itertools
import math
from collections.abc import Iterable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from shiftbayes.batching import batching
from shiftbayes.devices import LARGE, Threads, chosen, using
from shiftbayes.errors import FitError, InputError
from shiftbayes.inference.many_models import batch_by_batch
from shiftbayes.inference.newton import climb, climb_each
from shiftbayes.inference.peaks import find_peaks
from shiftbayes.inference.surface import TOLERANCE, Ascent, Peak, Search, Surface
from shiftbayes.likelihood.stacks import Stack, stacks
from shiftbayes.model.model import Model
from shiftbayes.turns import in_turns

STARTS = 3
KINKED_TOLERANCE = 1e-7


class PointEstimate(NamedTuple):
    """Every parameter's estimate, and the maximum. What is unidentified or failed is NaN."""

    params: dict[str, float]
    log_likelihood: float


def maximize_many(
    models: Iterable[Model], *, starts: int = STARTS, device: str = "auto"
) -> Iterator[PointEstimate]:
    """The maximum of each model, in order. A fit that fails gives NaN, and the rest go on.

    Models are taken a batch at a time, so a generator of them needs little memory. `device` is
    "auto", "cpu", "gpu", or such as "gpu:1".
    """
    fit = partial(_fit_batch, starts=starts)
    return batch_by_batch(fit, models, device, LARGE["replicates"], attrgetter("models"))


def _fit_batch(models: list[Model], starts: int) -> list[PointEstimate]:
    surfaces = list(map(_surface_of, models))
    searches = {n: find_peaks(s, starts, 0) for n, s in enumerate(surfaces) if s.parameters}
    with Threads(2) as pool:
        found = _run_together(searches, pool)
    with using(chosen()._replace(aside=batching().side_by_side)):
        fits = [_estimate(surface, found.get(number)) for number, surface in enumerate(surfaces)]
        return [_checked(model, fit, starts) for model, fit in zip(models, fits, strict=True)]


def _surface_of(model: Model) -> Surface:
    model.refuse_states("maximize_many")
    return Surface(model)


def _checked(model: Model, fit: PointEstimate, starts: int) -> PointEstimate:
    """Fitted again if it was computed too coarsely."""
    point = model.parameters.free_values(fit.params)
    try:
        finer = model if np.isnan(point).any() else model.refined_for([point], 1e-4)
    except InputError:
        return PointEstimate(dict.fromkeys(fit.params, math.nan), math.nan)
    return fit if finer is model else _fit_batch([finer], starts)[0]


def _run_together(searches: dict[int, Search[list[Peak]]], pool: Threads) -> dict[int, list[Peak]]:
    found: dict[int, list[Peak]] = {}
    replies: dict[int, Any] = dict.fromkeys(searches)
    while replies:
        wanted = {}
        for number, reply in replies.items():
            try:
                wanted[number] = searches[number].send(reply)
            except StopIteration as end:
                found[number] = end.value
            except FitError:
                continue
        peaks = iter(_climb_all(list(itertools.chain(*wanted.values())), pool))
        replies = {number: [next(peaks) for _ in ascents] for number, ascents in wanted.items()}
    return found


def _climb_all(ascents: list[Ascent], pool: Threads) -> list[Peak]:
    calls, costly = {}, {}
    for place, ascent in enumerate(ascents):
        if ascent.likelihood.is_costly:
            costly[place] = partial(ascent.run, KINKED_TOLERANCE)
        else:
            calls[place] = ascent.likelihood, ascent.vectors
    if (limits := batching()).side_by_side:
        found = climb.each([(*call, TOLERANCE) for call in calls.values()])
        summits, tasks, kinked = dict(zip(calls, found, strict=True)), iter(costly.values()), []
        while some := list(itertools.islice(tasks, limits.tasks)):
            kinked += in_turns(some)
    else:
        running = [pool.submit(task) for task in costly.values()]
        summits, kinked = _one_after_another(calls, pool), [one.result() for one in running]
    peaks = {place: Peak(ascents[place].box, *summit) for place, summit in summits.items()}
    peaks |= zip(costly, kinked, strict=True)
    return [peaks[place] for place in range(len(ascents))]


def _one_after_another(calls: dict[int, Any], pool: Threads) -> dict[int, Any]:
    def run(part: Stack, size: int) -> dict[int, Any]:
        # Padding is done after one evaluation.
        tolerances = np.where(np.arange(size) < len(part.rows), TOLERANCE, np.inf)
        return part.by_place(climb_each(*part.arguments(size), tolerances))

    running, limits = [], batching()
    for stack in stacks(calls.items()):
        size = min(max(limits.bytes // sum(leaf.nbytes for leaf in stack.rows[0]), 1), limits.calls)
        running += [pool.submit(run, part, size) for part in stack.parts(size)]
    return {place: summit for batch in running for place, summit in batch.result().items()}


def _estimate(surface: Surface, peaks: list[Peak] | None) -> PointEstimate:
    parameters = surface.model.parameters
    if not parameters.free:
        return PointEstimate(parameters.complete({}), surface.model.log_likelihood({}))
    if peaks is None:
        return PointEstimate(dict.fromkeys(parameters.names, math.nan), math.nan)
    best = max(peaks, key=lambda peak: peak.value)
    idle = surface.idle(best.point)
    loose = (_flat(best, abs(best.point) + surface.typical) | surface.ran_away(best.point)) & ~idle
    # An age or a crowding is bounded, so where the likelihood is flat in it any value will do.
    bounded = surface.ages | surface.capacities
    flat = set(itertools.compress(parameters.free_names, loose & ~bounded))
    # Extinction that could as well be infinite would hide any speciation in its regime.
    flat |= {name.replace("mu_", "lambda_", 1) for name in flat}
    point = np.where([name in flat for name in parameters.free_names], np.nan, best.point * ~idle)
    return PointEstimate(parameters.complete(surface.estimates(point)), float(best.value))


def _flat(peak: Peak, size: np.ndarray) -> np.ndarray:
    """Which parameters lie along a direction in which the likelihood neither slopes nor curves."""
    loose = abs(peak.gradient * size) < 1e-4
    curvature = np.where(np.outer(loose, loose), peak.hessian * np.outer(size, size), 0.0)
    curvatures, axes = np.linalg.eigh(curvature + np.diag(1.0 * ~loose))
    return (axes[:, abs(curvatures) < 1e-4] ** 2).sum(axis=1) > 0.01
