"""The posterior by NUTS, run until its diagnostics pass."""

import contextlib
import json
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from arviz_base import from_dict
from xarray import DataTree

from shiftbayes.devices import Threads, on_device
from shiftbayes.errors import ConvergenceWarning, InputError, whole_number
from shiftbayes.inference.chains import Chains
from shiftbayes.inference.diagnostics import judge
from shiftbayes.inference.importance import draw_check, fit_mixture
from shiftbayes.inference.priors import (
    describe_prior,
    ordered_draws,
    prior_draws,
    resolve_priors,
    spread_starts,
)
from shiftbayes.inference.record import run_record
from shiftbayes.inference.target import Target, target_for
from shiftbayes.inference.warping import WarpedTarget
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.candidates import lineage_probabilities
from shiftbayes.model.model import Model
from shiftbayes.progress import progress_bar
from shiftbayes.seeds import resolve_seed

# Divergences start the run afresh with the next acceptance rate, and so with shorter steps.
ACCEPTANCE_RATES = (0.9, 0.97, 0.995, 0.999)
MAX_DRAWS = 32_000


@on_device
def sample(
    model: Model,
    *,
    priors: Mapping[str, Any] | None = None,
    seed: int | None = None,
    chains: int = 4,
    warmup: int = 500,
    draws: int = 1000,
    max_draws: int = MAX_DRAWS,
    progress: bool | None = None,
    device: str = "auto",
) -> DataTree:
    """Sample the posterior of the model's free parameters.

    The run has converged when every R-hat is at most 1.01, every bulk and tail effective size at
    least 1,000, and no draw diverged. Until then the chains are doubled in length, up to
    `max_draws`; after a divergence they are run again with shorter steps, up to three times.

    Args:
        model: What to fit.
        priors: NumPyro distributions by parameter name, in place of `default_priors`. Each is cut
            to its parameter's range.
        seed: Repeats a run. By default a fresh one is drawn and recorded.
        chains: How many chains to run, each in a thread.
        warmup: Iterations of adaptation for each chain, which are not kept.
        draws: Draws for each chain before the first verdict.
        max_draws: The most draws for each chain.
        progress: Whether to show a progress bar. By default it shows on a terminal.
        device: "auto", "cpu", "gpu", or such as "gpu:1". See docs/gpu.md.

    Returns:
        ArviZ data with the groups `posterior`, `sample_stats` and `prior`. Its `attrs` hold
        `converged` (1 or 0), `verdict` (a sentence) and `record` (JSON text).

    Warns:
        ConvergenceWarning: The limits were reached before the diagnostics passed.
    """
    free = model.parameters.free
    if not free:
        raise InputError("Every parameter is fixed, so there is nothing to sample. Free one.")
    chains = whole_number(chains, "The number of chains", 2)
    warmup = whole_number(warmup, "The warm-up", 20)
    max_draws = whole_number(max_draws, "The limit on draws", 10)
    first_draws = min(whole_number(draws, "The number of draws", 10), max_draws)
    seed = resolve_seed(seed)
    resolved = resolve_priors(model, priors or {})
    target = target_for(model, resolved)
    prior_rng, *streams = np.random.default_rng(seed).spawn(1 + chains)
    lengths: dict[str, Any] = {
        "chains": chains,
        "warmup": warmup,
        "draws": draws,
        "max_draws": max_draws,
    }
    finer, check = model, draw_check(model)

    with Threads(chains) as pool, progress_bar(progress) as report:
        drawn = prior_draws(free, resolved, prior_rng)
        with contextlib.suppress(NotImplementedError):  # an improper prior has no draws
            drawn |= ordered_draws(model, resolved, prior_rng)[0]
        starts = spread_starts(free, drawn, chains, prior_rng)
        sampled = _prepare(model, target, starts, prior_rng)
        for attempt, acceptance in enumerate(ACCEPTANCE_RATES):
            run = Chains(*sampled, streams, warmup=warmup, acceptance=acceptance)
            # So that a whole run is seldom wasted, the pilot is held to a stricter error.
            if (model.hidden_species or model.states) and not attempt:
                finer = model.refined_for(run.pilot(pool), check.error / 2)
                if finer is not model:
                    break
            length = first_draws
            label = "Sampling again, with shorter steps" if attempt else "Sampling"
            while True:
                statistics = run.run_to(length, pool, partial(report, label))
                values = np.moveaxis(statistics.pop("draws"), -1, 0)
                posterior = dict(zip(model.parameters.free_names, values, strict=True))
                divergences = int(statistics["diverging"].sum())
                verdict = judge(posterior, divergences, model.typical_rate)
                if verdict.converged or divergences or length == max_draws:
                    break
                length = min(2 * length, max_draws)
            if model.states:  # the fastest draws show whether too few panels held the chains back
                rows = values.reshape(len(free), -1).T
                finer = model.refined_for(rows[rows.argmax(axis=0)], check.error)
            if not divergences or finer is not model:
                break

    if finer is model:
        points = values.reshape(len(free), -1).T
        finer = model.refined_for(prior_rng.choice(points, check.draws), check.error)
    if finer is not model:
        return sample(finer, priors=priors, seed=seed, progress=progress, **lengths)
    if not verdict.converged:
        warnings.warn(verdict.text, ConvergenceWarning, stacklevel=3)
    record = run_record(
        model,
        "nuts",
        seed,
        priors={name: describe_prior(one) for name, one in resolved.items()},
        chains=chains,
        warmup=warmup,
        draws=first_draws,
        max_draws=max_draws,
    )
    record["sampler"] = {"draws": length, "acceptance": acceptance, "divergences": divergences}
    if shift := model.unmapped_shift:
        del statistics["lp"]  # it is the warped density, which would pass for the posterior's
        record |= lineage_probabilities(model, shift, points)
    prior = {name: one[None] for name, one in drawn.items()}
    data = _to_arviz(model, posterior, prior, statistics)
    data.attrs.update(
        converged=int(verdict.converged), verdict=verdict.text, record=json.dumps(record)
    )
    return data


def _prepare(
    model: Model, target: Target, starts: Floats, rng: np.random.Generator
) -> tuple[Target | WarpedTarget, list[tuple[Floats, Any]]]:
    """What the chains move on, and where each begins."""
    if model.unmapped_shift is None:
        rates, starts = len(target.coordinates.unit), model.within_reach(starts)
        return target, [(target.coordinates.near(row[:rates]), row[rates:]) for row in starts]
    mixture = fit_mixture(model, target, starts, rng)
    components = rng.choice(len(mixture.weights), len(starts), p=mixture.weights)
    warped = WarpedTarget(target, mixture)
    return warped, list(zip(rng.normal(size=starts.shape), components, strict=True))


def _to_arviz(
    model: Model, posterior: dict[str, Any], prior: dict[str, Any], statistics: dict[str, Any]
) -> DataTree:
    def with_ties(draws: dict[str, Any]) -> dict[str, Any]:
        leaders = {name: model.parameters.tied.get(name, name) for name in model.parameters.names}
        return {name: draws[leader] for name, leader in leaders.items() if leader in draws}

    groups = {"posterior": with_ties(posterior), "sample_stats": statistics}
    if prior:
        groups["prior"] = with_ties(prior)
    return from_dict(groups, sample_dims=["chain", "draw"])
