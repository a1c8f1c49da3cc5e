"""Maximum likelihood for many models at once, without intervals."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from shiftbayes.devices import LARGE, Choice, Threads, choose, using
from shiftbayes.errors import FitError, InputError
from shiftbayes.inference.newton import climb_each
from shiftbayes.inference.peaks import find_peaks
from shiftbayes.inference.surface import TOLERANCE, Ascent, Peak, Search, Surface
from shiftbayes.model.model import Model

STARTS = 3
MODELS_AT_ONCE = 64
CLIMBS_AT_ONCE = 32
BYTES_AT_ONCE = 2**25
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
    return _fits(iter(models), starts, choose(device), choose(device, large=True))


def _fits(
    models: Iterator[Model], starts: int, if_few: Choice, if_many: Choice
) -> Iterator[PointEstimate]:
    ahead = deque(itertools.islice(models, LARGE["replicates"] * (if_few != if_many)))
    choice = if_many if len(ahead) == LARGE["replicates"] else if_few
    models = itertools.chain((ahead.popleft() for _ in range(len(ahead))), models)
    with Threads(2) as pool:
        while batch := list(itertools.islice(models, MODELS_AT_ONCE)):
            with using(choice):  # not across a yield, where it would hold for the caller's code
                fits = _fit_batch(batch, starts, pool)
            yield from fits


def _fit_batch(models: list[Model], starts: int, pool: Threads) -> list[PointEstimate]:
    surfaces = list(map(_surface_of, models))
    searches = {n: find_peaks(s, starts, 0) for n, s in enumerate(surfaces) if s.parameters}
    found = _run_together(searches, pool)
    return [_checked(s.model, _estimate(s, found.get(n)), starts) for n, s in enumerate(surfaces)]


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
    return fit if finer is model else next(maximize_many([finer], starts=starts))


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
    alike: dict[Any, list[tuple[int, list[Any]]]] = {}
    single = {}
    for place, ascent in enumerate(ascents):
        if ascent.likelihood.is_costly:
            single[place] = pool.submit(ascent.run, KINKED_TOLERANCE)
            continue
        leaves, structure = jax.tree.flatten((ascent.likelihood, ascent.vectors))
        alike.setdefault((structure, *(leaf.shape for leaf in leaves)), []).append((place, leaves))

    def run(structure: Any, batch: list[tuple[int, list[Any]]], size: int) -> dict[int, Peak]:
        padded = [leaves for _, leaves in batch + batch[:1] * (size - len(batch))]
        stacked = structure.unflatten([np.array(parts) for parts in zip(*padded, strict=True)])
        # Padding is done after one evaluation.
        tolerances = np.where(np.arange(size) < len(batch), TOLERANCE, np.inf)
        summits = zip(*jax.device_get(climb_each(*stacked, tolerances)), strict=True)
        return {n: Peak(ascents[n].box, *one) for (n, _), one in zip(batch, summits, strict=False)}

    running = []
    for (structure, *_), group in alike.items():
        size = min(
            max(BYTES_AT_ONCE // sum(leaf.nbytes for leaf in group[0][1]), 1), CLIMBS_AT_ONCE
        )
        running += [
            pool.submit(run, structure, group[first : first + size], size)
            for first in range(0, len(group), size)
        ]
    peaks = {place: peak for batch in running for place, peak in batch.result().items()}
    peaks |= {place: climb.result() for place, climb in single.items()}
    return [peaks[place] for place in range(len(ascents))]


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
