"""Importance sampling from a mixture that is fitted to every mode of a posterior."""

import os
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.special import logsumexp, softmax

from shiftbayes.devices import Threads
from shiftbayes.errors import FitError
from shiftbayes.inference.mixture import COMPONENTS, Mixture, mixture_of
from shiftbayes.inference.surface import Ascent, Box
from shiftbayes.inference.target import Target
from shiftbayes.likelihood.batched import mapped
from shiftbayes.likelihood.runtime import compiled
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.candidates import explanations
from shiftbayes.model.model import Model

BATCH = 4096
ROUNDS = 10
PARTS = 16  # of a batch, for the cores, if species are counted


class DrawCheck(NamedTuple):
    """A log-likelihood must be within `error` at each of so many `draws` of a posterior."""

    draws: int
    error: float


def draw_check(model: Model) -> DrawCheck:
    """A bound on hidden species errs only in a posterior's tail, so more draws are tried."""
    if model.states:  # and so do too few panels, where a transition is fast
        return DrawCheck(1000, 1e-3)
    return (
        DrawCheck(400, 1e-2) if model.hidden_species and not model.varies else DrawCheck(100, 1e-3)
    )


class _Mode(NamedTuple):
    centre: Floats
    covariance: Floats
    log_mass: float
    essential: bool


@compiled
def _evaluate(target: Target, mixture: Mixture, points: Array) -> tuple[Array, tuple[Array, Array]]:
    return mapped(target, points), jax.vmap(mixture.log_terms)(points)


def weigh(target: Target, mixture: Mixture, points: Floats) -> tuple[Floats, Floats, Floats]:
    """The points' log importance weights, and the mixture's `log_terms` at each."""

    def evaluate(part: Floats) -> list[Floats]:
        return jax.device_get(jax.tree.leaves(_evaluate(target, mixture, part)))

    with Threads(os.cpu_count()) as pool:
        parts = pool.map(evaluate, np.split(points, PARTS if target.is_costly else 1))
    log_posterior, log_terms, distances = map(np.concatenate, zip(*parts, strict=True))
    # Far out in the mixture's tails a rate overflows, and the posterior is nothing.
    log_posterior = np.where(np.isnan(log_posterior), -np.inf, log_posterior)
    return log_posterior - logsumexp(log_terms, axis=1), log_terms, distances


def fit_mixture(model: Model, target: Target, starts: Floats, rng: np.random.Generator) -> Mixture:
    """Laplace's approximation at each mode, refined by rounds of importance sampling.

    The search for modes begins at the rates in each row of `starts`, and at each lineage that could
    carry an unmapped shift.
    """
    found = [
        _mode(target._replace(likelihood=one.likelihood), one.start, one.copies, not one.has_splits)
        for one in explanations(model)
    ]
    found += [_mode(target, start, 1, False) for start in starts]
    modes = sorted(filter(None, found), key=lambda mode: (not mode.essential, -mode.log_mass))
    if not modes:
        raise FitError("The posterior has no mode that could be found. Check the priors.")

    # Spare components become scattered copies of the heavier modes, to take up their skew.
    modes = modes[: COMPONENTS * 3 // 4]
    masses = softmax([mode.log_mass for mode in modes])
    places = [*range(len(modes)), *rng.choice(len(modes), COMPONENTS - len(modes), p=masses)]
    covariances = np.array([modes[place].covariance for place in places])
    centres = np.array([modes[place].centre for place in places])
    scatter = np.linalg.cholesky(covariances) @ rng.normal(size=(*centres.shape, 1))
    centres[len(modes) :] += scatter[len(modes) :, :, 0]
    weights = (masses / np.bincount(places))[places] + 0.3 / COMPONENTS
    mixture = mixture_of(weights, centres, covariances)

    for _ in range(ROUNDS):
        points = mixture.draw(BATCH, rng)
        log_weights, log_terms, distances = weigh(target, mixture, points)
        weights = np.exp(log_weights - log_weights.max())
        # Cutting off the few largest weights keeps one lucky point from taking over.
        weights = np.minimum(weights, weights.mean() * np.sqrt(BATCH))
        mixture = mixture.refitted(points, weights[:, None] * softmax(log_terms, axis=1), distances)
        # A round that counts species takes seconds, and can gain little once the weights are even.
        if target.is_costly and weights.std() < 0.6 * weights.mean():
            break
    return mixture


def _mode(target: Target, start: Floats, copies: int, essential: bool) -> _Mode | None:
    """Ages stay at the middle of their branch, where the likelihood's jumps cannot mislead."""
    rates, ages = len(target.coordinates.unit), len(target.age_ranges)
    point = np.append(target.coordinates.near(start[:rates]), np.zeros(ages))
    reach = np.append(np.full(rates, np.inf), np.zeros(ages))
    summit = Ascent(target, point, Box(-reach, reach), np.ones(len(point))).run(1e-4)
    if not np.isfinite(summit.value):
        return None
    precision = np.eye(len(point)) / 2
    precision[:rates, :rates] = -summit.hessian[:rates, :rates]
    curvatures, axes = np.linalg.eigh(precision)
    curvatures = np.maximum(abs(curvatures), 1e-2 / (1 + summit.point @ summit.point))
    log_mass = summit.value - np.log(curvatures).sum() / 2 + np.log(copies)
    return _Mode(summit.point, (axes / curvatures) @ axes.T, float(log_mass), essential)
