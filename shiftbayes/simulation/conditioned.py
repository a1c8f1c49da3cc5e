"""Trees from the paper's model, from settings that a user gives."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shiftbayes.conditions import check_condition, check_sampling
from shiftbayes.errors import InputError, finite_number, listing, whole_number
from shiftbayes.model.diversity_laws import check_capacity
from shiftbayes.model.laws import Laws, parameter_names, resolve_laws
from shiftbayes.model.regulation import regulations_of
from shiftbayes.model.sampling import CladeSampling, is_uncertain
from shiftbayes.model.shift import MAIN, check_shift_name, default_names
from shiftbayes.seeds import resolve_seed
from shiftbayes.simulation.naming import RandomClades
from shiftbayes.simulation.scenario import MAX_SPECIES, Event, Scenario, Simulation


def simulate(
    params: Mapping[str, float],
    *,
    crown_age: float | None = None,
    stem_age: float | None = None,
    shift_age: float | Sequence[float] | Mapping[str, float] | None = None,
    within: Mapping[str, str] | None = None,
    rates: Any = "constant",
    epochs: Sequence[float] = (),
    shared_diversity: bool = False,
    condition: str | None = None,
    sampling: float | Mapping[str, float] | RandomClades = 1.0,
    seed: int | None = None,
    replicate: int = 0,
    max_species: int = MAX_SPECIES,
) -> Simulation:
    """Simulate the forward process of Laudanno et al. (2021).

    At each shift's age, one of the species of its parent regime is picked at random and takes the
    shifted rates. Runs are repeated until one meets the conditioning.

    Args:
        params: Every parameter of the rates, named as in `Model`.
        crown_age: Start from two lineages at this age.
        stem_age: Or start from one.
        shift_age: The age of shift S; a list for S1, S2, ...; or ages by name.
        within: The parent of each nested shift, such as `{"S2": "S1"}`. Others leave the main
            regime.
        rates: As in `Model`.
        epochs: As in `Model`.
        shared_diversity: As in `Model`.
        condition: "crown", "subclade" or "all", with the meaning and default that `Model` has.
        sampling: The chance that a living species is in the tree; that by regime, such as
            `{"M": 0.9, "S": 0.2}`, where a shift that is left out keeps its parent's; or
            `RandomClades`.
        seed: The same seed and `replicate` give the same tree.
        replicate: The number of this tree in a series. Each has its own random stream.
        max_species: A run that passes this many species, living and extinct, is an error.

    Raises:
        InputError: A setting is out of range, a run is too large, or the conditioning is too rare.
    """
    origin_age, founders = _check_origin(crown_age, stem_age)
    starts = {MAIN: origin_age} | _check_ages(shift_age, origin_age)
    condition = check_condition(condition, shifts=len(starts) - 1)
    if condition == "none":
        raise InputError(
            "With condition 'none' the process may die out and leave no tree. "
            "Simulate under 'crown', 'subclade' or 'all'."
        )
    laws = resolve_laws(rates, epochs, starts, bool(shared_diversity))
    values = _check_params(params, laws, starts)
    events = _events(starts, within or {}, optional=condition == "crown")
    scenario = Scenario(
        laws,
        values,
        events,
        origin_age=origin_age,
        founders=founders,
        condition=condition,
        sampling=_check_sampling(sampling, events),
        shared_diversity=bool(shared_diversity),
        max_species=whole_number(max_species, "The limit on species", 2),
    )
    return scenario.run(resolve_seed(seed), whole_number(replicate, "The replicate", 0))


def _check_origin(crown_age: float | None, stem_age: float | None) -> tuple[float, int]:
    if (crown_age is None) == (stem_age is None):
        raise InputError("Give either a crown age or a stem age.")
    age = finite_number(crown_age if stem_age is None else stem_age, "The tree's age")
    if age <= 0:
        raise InputError(f"The tree's age must be positive, not {age:g}.")
    return age, 2 if stem_age is None else 1


def _check_ages(given: Any, origin_age: float) -> dict[str, float]:
    if not isinstance(given, Mapping):
        ages = [] if given is None else [given] if np.ndim(given) == 0 else given
        given = dict(zip(default_names(len(ages)), ages, strict=True))
    for age in given.values():
        if not 0 < finite_number(age, "The shift age") <= origin_age:
            raise InputError(
                f"The shift age {age:g} is outside the tree. Give one in (0, {origin_age:g}]."
            )
    return {check_shift_name(name): float(age) for name, age in given.items()}


def _events(starts: dict[str, float], within: Mapping[str, str], *, optional: bool) -> list[Event]:
    for name, parent in within.items():
        if name == MAIN or name not in starts or parent not in starts:
            raise InputError(
                f"Cannot put {name!r} within {parent!r}. The regimes: {listing(starts)}."
            )
        if parent != MAIN and starts[name] >= starts[parent]:
            raise InputError(
                f"The shifts are in an impossible order: {name} is within {parent}, so it must be "
                f"the younger, but their ages are {starts[name]:g} and {starts[parent]:g}."
            )
    return [Event(n, within.get(n, MAIN), age, optional) for n, age in starts.items() if n != MAIN]


def _check_sampling(given: Any, events: list[Event]) -> dict[str, float] | RandomClades:
    if isinstance(given, RandomClades):
        return given
    if isinstance(given, CladeSampling) or hasattr(given, "on") or is_uncertain(given):
        raise InputError(
            "A simulation needs known fractions, and its tips have no names yet. Give a number, "
            "numbers by regime, or RandomClades."
        )
    given = given if isinstance(given, Mapping) else {MAIN: given}
    fractions = {MAIN: check_sampling(given.get(MAIN, 1.0))}
    for event in sorted(events, key=lambda event: -event.age):
        fractions[event.name] = check_sampling(given.get(event.name, fractions[event.parent]))
    if unknown := [name for name in given if name not in fractions]:
        raise InputError(
            f"A sampling fraction was given for {unknown[0]!r}, which is no regime. The simulation "
            f"has {listing(fractions)}."
        )
    return fractions


def _check_params(
    params: Mapping[str, float], laws: Laws, starts: dict[str, float]
) -> dict[str, float]:
    if set(params) != set(names := parameter_names(laws)):
        kind = "with" if len(laws) > 1 else "without"
        raise InputError(
            f"This simulation, {kind} a shift age, takes the parameters {listing(names, 20)}, "
            f"but was given {listing(params, 20) or 'none'}."
        )
    regulations = regulations_of(laws)
    values = {
        name: check_capacity(params[name], name) for name in {r.capacity for r in regulations}
    }
    values |= {name: finite_number(params[name], name) for name in names if name not in values}
    for rate in (rate for pair in laws.values() for rate in pair):
        if not rate.law.function:  # which is checked at these values alone, as it is tabled
            rate.check(starts[rate.regime])
        if negative := [piece.level for piece in rate.pieces if values[piece.level] < 0]:
            raise InputError(f"Rates must not be negative: {listing(negative)}.")
    for regulation in regulations:
        regulation.check(values)
    return values
