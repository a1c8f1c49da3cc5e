"""The record of a run: what it takes to repeat it."""

from typing import Any

from shiftbayes.devices import description
from shiftbayes.inference.priors import describe_prior
from shiftbayes.model.model import Model
from shiftbayes.model.shift import MAIN
from shiftbayes.versions import versions


def run_record(model: Model, method: str, seed: int, **settings: Any) -> dict[str, Any]:
    """Plain values, ready for JSON."""
    return {
        "method": method,
        "uncorrected": model.likelihood != "corrected",
        "tree": model.tree.description,
        "settings": {**model.settings, **settings},
        "seed": seed,
        "versions": dict(versions()),
        "device": description(),
    }


def fingerprint(model: Model) -> list[Any]:
    """Plain values that tell this model from others. A user's function is known by its effect."""
    functions = [rate.law.function for pair in model.laws.values() for rate in pair]
    effects = [one.effect(model.oldest[MAIN]) for one in functions if one]
    return [model.tree.content_sha256, model.settings, _fraction_priors(model), effects]


def _fraction_priors(model: Model) -> dict[str, str]:
    return {name: describe_prior(prior) for name, prior in model.fractions.priors.items()}
