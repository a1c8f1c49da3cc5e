"""Trees simulated from a fitted model, and the same question put to each."""

from collections.abc import Mapping
from dataclasses import replace

from shiftbayes.errors import InputError
from shiftbayes.model.model import Model
from shiftbayes.model.shift import MAIN, MappedShift
from shiftbayes.simulation.conditioned import Simulation, simulate


def simulate_from(model: Model, params: Mapping[str, float], seed: int, number: int) -> Simulation:
    """Tree `number` of a series from the model's process, of the same age and sampling.

    Whatever the likelihood is conditioned on, the tree must allow the model's question: it has both
    crown lineages, and a shift that the question takes as observed has left a tip.
    """
    rates = {name: params[name] for name in (f"lambda_{MAIN}", f"mu_{MAIN}")}
    condition, age = "crown", None
    for shift in model.shifts:
        rates |= {f"{rate}_S": params[f"{rate}_{shift.name}"] for rate in ("lambda", "mu")}
        age = params[f"age_{shift.name}"] if shift.age is None else shift.age
        age = max(age, 1e-9 * model.lineages.births[0])  # an estimate may be the present itself
        if isinstance(shift, MappedShift) or shift.lineage == "observed":
            condition = "all" if model.condition == "all" else "subclade"
        elif shift.lineage == "unobserved":
            raise InputError("Trees are not simulated for an unobserved shift alone. Use 'any'.")
    return simulate(
        rates,
        crown_age=model.tree.crown_age if model.stem_age is None else None,
        stem_age=model.stem_age,
        shift_age=age,
        condition=condition,
        sampling=model.sampling,
        seed=seed,
        replicate=number,
    )


def ask_again(model: Model, run: Simulation) -> Model:
    """The model's question about a simulated tree. A named lineage becomes the one that shifted."""
    shifts = [
        shift if shift.lineage else replace(shift, tips=run.shifts[0].tips, age=placed.age)
        for shift, placed in zip(model.arguments["shifts"], model.shifts, strict=True)
    ]
    return model.replace(tree=run.tree, shifts=shifts)
