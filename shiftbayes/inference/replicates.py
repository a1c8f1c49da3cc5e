"""Trees simulated from a fitted model, and the same question put to each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shiftbayes.errors import InputError, SimulationLimitError
from shiftbayes.model.missing import total_missing
from shiftbayes.model.model import Model
from shiftbayes.model.placement import owners
from shiftbayes.model.sampling import CladeSampling
from shiftbayes.model.shift import MAIN, UnmappedShift
from shiftbayes.simulation.naming import RandomClades
from shiftbayes.simulation.scenario import Event, Scenario, Simulation

MOST_ATTEMPTS = 1000


def scenario_of(model: Model, params: Mapping[str, float]) -> Scenario:
    """The model's process, of the same age and sampling.

    Whatever the likelihood is conditioned on, the tree must allow the model's question: it has both
    crown lineages, and a shift that the question takes as observed has left a tip.
    """
    ages, events = {MAIN: model.oldest[MAIN]}, []
    for shift in model.shifts:
        age = params[f"age_{shift.name}"] if shift.age is None else shift.age
        ages[shift.name] = max(age, 1e-9 * ages[MAIN])  # an estimate may be the present itself
        lineage = shift.lineage if isinstance(shift, UnmappedShift) else "observed"
        if lineage == "unobserved":
            raise InputError("Trees are not simulated for an unobserved shift alone. Use 'any'.")
        events.append(Event(shift.name, shift.parent, ages[shift.name], lineage == "any"))
    return Scenario(
        model.laws,
        params,
        events,
        origin_age=ages[MAIN],
        founders=model.lineages.founders,
        condition="all" if model.condition == "all" else "subclade",
        sampling=_fractions(model, params),
        shared_diversity=model.shared_diversity,
    )


def _fractions(
    model: Model, params: Mapping[str, float]
) -> float | dict[str, float] | RandomClades:
    """Known counts of missing species become the fractions that they imply."""
    fractions = model.fractions
    if model.lineages.named_clades:
        backbone, *clades = fractions.tips_by_clade(params)
        return RandomClades.like([clade for clade in clades if clade[0]], backbone)
    if not total_missing(model.missing):
        numbers = fractions.numbers(fractions.by_regime, params).tolist()
        return dict(zip(model.laws, numbers, strict=True))
    if not isinstance(model.missing, dict):
        return model.lineages.fraction
    regimes = owners(model.shifts, model.tree)[model.tree.tip_nodes]
    tips = np.maximum(np.bincount(regimes, minlength=len(model.missing)), 1).tolist()
    return {
        r: n / (n + missing) for n, (r, missing) in zip(tips, model.missing.items(), strict=True)
    }


def replicates_of(
    models: Sequence[Model], scenario: Scenario, seed: int, number: int
) -> list[Model]:
    """Each model's question about tree `number` of a series.

    Their fractions must be known. A tree that puts shifts of unknown age on one branch may not
    allow it, and is drawn again.
    """
    for attempt in range(MOST_ATTEMPTS):
        run = scenario.run(seed, number, attempt)
        crowded = len({shift.tips for shift in run.shifts}) < len(run.shifts)
        if not (crowded and any(shift.age is None for shift in models[0].shifts)):
            return [_ask_again(model, run) for model in models]
    raise SimulationLimitError(
        "The simulated shifts nearly always share a branch. Give their ages."
    )


def _ask_again(model: Model, run: Simulation) -> Model:
    """A named lineage becomes the one that shifted."""
    tips = {shift.name: shift.tips for shift in run.shifts}
    shifts = [
        shift if shift.lineage else replace(shift, tips=tips[placed.name], age=placed.age)
        for shift, placed in zip(model.arguments["shifts"], model.shifts, strict=True)
    ]
    # Counts of missing species were simulated as fractions, which the model does not have.
    sampling = run.sampling if isinstance(model.sampling, CladeSampling) else model.sampling
    missing: Any = run.missing if isinstance(model.missing, dict) else sum(run.missing.values())
    missing = missing if model.missing is not None and all(model.fractions.by_regime == 1) else None
    return model.replace(tree=run.tree, shifts=shifts, missing=missing, sampling=sampling)
