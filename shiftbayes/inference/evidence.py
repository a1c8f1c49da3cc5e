"""Marginal likelihoods, and the comparison of models by them."""

import math
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from shiftbayes.devices import on_device
from shiftbayes.errors import ConvergenceWarning, InputError, finite_number
from shiftbayes.inference.importance import BATCH, draw_check, fit_mixture, weigh
from shiftbayes.inference.priors import (
    log_mass_in_range,
    ordered_draws,
    prior_draws,
    prior_median,
    resolve_priors,
    spread_starts,
)
from shiftbayes.inference.target import Widening, parameters_at, target_for
from shiftbayes.model.missing import total_missing
from shiftbayes.model.model import Model
from shiftbayes.model.parameters import check_name
from shiftbayes.model.shift import MappedShift
from shiftbayes.seeds import resolve_seed

WANTED_ERROR = 0.003
LARGEST_ERROR = 0.02
FEWEST_BATCHES, MOST_BATCHES = 5, 100


class Evidence(NamedTuple):
    """A log marginal likelihood (natural log), with its Monte Carlo standard error."""

    log_value: float
    error: float

    @property
    def converged(self) -> bool:
        return self.error <= LARGEST_ERROR


@on_device
def marginal_likelihood(
    model: Model,
    *,
    priors: Mapping[str, Any] | None = None,
    widths: Mapping[str, float] | None = None,
    seed: int | None = None,
    device: str = "auto",
) -> Evidence:
    """The likelihood averaged over the prior, by adaptive importance sampling.

    Args:
        model: Any model.
        priors: As in `sample`. They must be proper.
        widths: By rate or slope, a factor for its prior's spread about the median; for a rate,
            on a log scale.
        seed: Repeats a result.
        device: "auto", "cpu", "gpu", or such as "gpu:1". See docs/gpu.md.

    Warns:
        ConvergenceWarning: The standard error could not be brought below 0.02.
    """
    resolved, free = resolve_priors(model, priors or {}), model.parameters.free
    if not free:
        return Evidence(model.log_likelihood({}), 0.0)
    rng = np.random.default_rng(resolve_seed(seed))
    drawn = prior_draws(free, resolved, rng)
    if improper := [name for name in resolved if name not in drawn]:
        raise InputError(
            f"The prior of {improper[0]} is improper, so there is no marginal likelihood. "
            "Give a proper one."
        )
    widths = {
        check_name(name, model.parameters.free_names): width
        for name, width in (widths or {}).items()
    }
    if any(
        finite_number(width, "A width") <= 0
        or model.parameters[name].kind in ("age", "coefficient", "fraction")
        for name, width in widths.items()
    ):
        raise InputError("Widths must be positive, and only a rate, a slope or a K takes one.")
    powers = np.array([widths.get(parameter.name, 1.0) for parameter in free])
    centres = [
        one.typical if power == 1 else prior_median(one, resolved[one.name], rng)
        for one, power in zip(free, powers, strict=True)
    ]
    widening = Widening(np.array(centres), powers, np.array([one.is_scale for one in free]))
    target = target_for(model, resolved, widening)
    starts = model.within_reach(widening.apply(spread_starts(free, drawn, 4, rng)))
    mixture = fit_mixture(model, target, starts, rng)

    log_weights, check = np.empty(0), draw_check(model)
    for batch in range(1, MOST_BATCHES + 1):
        points = mixture.draw(BATCH, rng)
        log_weights = np.append(log_weights, weigh(target, mixture, points)[0])
        weights = np.exp(log_weights - log_weights.max())
        if batch == 1 and (model.varies or model.hidden_species or model.states):
            draws = parameters_at(target, rng.choice(points, check.draws, p=softmax(log_weights)))
            if (finer := model.refined_for(draws, check.error)) is not model:
                return marginal_likelihood(finer, priors=priors, widths=widths, seed=seed)
        error = float(weights.std() / weights.mean() / math.sqrt(len(weights)))
        if batch >= FEWEST_BATCHES and error <= WANTED_ERROR:
            break
    cuts = [log_mass_in_range(one, resolved[one.name], rng) for one in free]
    masses, errors = np.array([*cuts, ordered_draws(model, resolved, rng, widening)[1:]]).T
    log_value = float(log_weights.max() + np.log(weights.mean()) - masses.sum())
    evidence = Evidence(log_value, math.hypot(error, *errors))
    if not evidence.converged:
        message = (
            f"Not converged: the log marginal likelihood has an error of {evidence.error:.2g}."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return evidence


def compare(
    models: Mapping[str, Model],
    *,
    priors: Mapping[str, Mapping[str, Any]] | None = None,
    seed: int | None = None,
) -> list[dict[str, Any]]:
    """A table of models by marginal likelihood, best first. `pandas.DataFrame` takes it as it is.

    Each row has the `model`'s name, its number of `parameters`, its `likelihood`, the
    `log_marginal_likelihood` and its `error`, the `log_bayes_factor` against the best model, and
    the model's `probability` if all were equally likely beforehand.

    Args:
        models: By name.
        priors: By model name, each as in `sample`.
        seed: Repeats a result.

    Raises:
        InputError: The models' likelihoods are not of the same data, or not conditioned alike.
    """
    if len(models) < 2 or not set(priors or {}) <= set(models):
        raise InputError("Give two or more models by name, and any priors under the same names.")
    (first, reference), *others = ((name, _footing(model)) for name, model in models.items())
    for name, footing in others:
        for aspect, value in footing.items():
            if value != reference[aspect]:
                raise InputError(
                    f"Models {first!r} and {name!r} cannot be compared: they differ in {aspect} "
                    f"({reference[aspect]} and {value}). Make that the same. The null for a named "
                    "or an observed lineage is the same shift with its rates tied to the main ones."
                )
    seed = resolve_seed(seed)
    found = {
        name: marginal_likelihood(model, priors=(priors or {}).get(name), seed=seed + place)
        for place, (name, model) in enumerate(models.items())
    }
    ranked = sorted(found, key=lambda name: -found[name].log_value)
    probabilities = softmax([found[name].log_value for name in ranked])
    return [
        {
            "model": name,
            "parameters": len(models[name].parameters.free),
            "likelihood": models[name].likelihood,
            "log_marginal_likelihood": found[name].log_value,
            "error": found[name].error,
            "log_bayes_factor": found[name].log_value - found[ranked[0]].log_value,
            "probability": float(probability),
        }
        for name, probability in zip(ranked, probabilities, strict=True)
    ]


def _footing(model: Model) -> dict[str, Any]:
    """What two likelihoods must share for their ratio to mean anything."""
    # A shift on any lineage at all says nothing of the data but the tree (eq. 24).
    settings = model.settings
    outcomes = [f"the states {settings['states_sha256'][:12]}"] if model.states else []
    for shift in model.shifts:
        if isinstance(shift, MappedShift):
            first = model.tree.clade_labels(shift.node)[0]
            outcomes.append(f"a shift above the {shift.size} tips from {first}")
        elif shift.lineage != "any":
            outcomes.append(f"an {shift.lineage} shift")
    # For such a shift beside named ones, "crown" asks what "subclade" asks without it.
    condition = (
        "subclade" if model.condition == "crown" and len(model.shifts) > 1 else model.condition
    )
    return {
        "the tree": model.tree.content_sha256[:12],
        "what they give the probability of": " and ".join(sorted(outcomes)) or "the tree alone",
        "the conditioning": condition,
        "the likelihood": model.likelihood,
        "the sampling fraction": settings["sampling"]
        if model.states
        else model.fractions.description,
        "the missing species": model.missing if total_missing(model.missing) else 0,
        "the stem age": model.stem_age,
    }
