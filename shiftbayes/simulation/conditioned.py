"""Trees from the paper's model, drawn until one meets the conditioning."""

import random
from collections.abc import Mapping
from dataclasses import dataclass

from shiftbayes.conditions import check_condition, check_sampling
from shiftbayes.errors import InputError, finite_number, listing, whole_number
from shiftbayes.model.shift import Shift
from shiftbayes.seeds import resolve_seed
from shiftbayes.simulation.forward import History, Rates
from shiftbayes.trees.dated_tree import DatedTree

MAX_SPECIES = 1_000_000


@dataclass(frozen=True)
class Simulation:
    """A simulated tree and its truth.

    Attributes:
        tree: The sampled survivors. Labels start with their regime, M or S.
        shifts: The true shift, ready for `Model`. Empty if there was none, or if it left no tip,
            which only `condition="crown"` allows.
        condition: The conditioning that was applied.
        seed: With `replicate`, what repeats this tree.
    """

    tree: DatedTree
    shifts: tuple[Shift, ...]
    condition: str
    seed: int
    replicate: int


def simulate(
    params: Mapping[str, float],
    *,
    crown_age: float | None = None,
    stem_age: float | None = None,
    shift_age: float | None = None,
    condition: str | None = None,
    sampling: float = 1.0,
    seed: int | None = None,
    replicate: int = 0,
    max_species: int = MAX_SPECIES,
) -> Simulation:
    """Simulate the forward process of Laudanno et al. (2021).

    At `shift_age`, one of the species then alive is picked at random and takes the shifted rates.
    Runs are repeated until one meets the conditioning.

    Args:
        params: `lambda_M` and `mu_M`, and with a shift `lambda_S` and `mu_S`.
        crown_age: Start from two lineages at this age.
        stem_age: Or start from one.
        shift_age: The age of the shift; None for no shift.
        condition: "crown", "subclade" or "all", with the meaning and default that `Model` has.
        sampling: The chance that a living species is in the tree.
        seed: The same seed and `replicate` give the same tree.
        replicate: The number of this tree in a series. Each has its own random stream.
        max_species: A run that passes this many species, living and extinct, is an error.

    Raises:
        InputError: A setting is out of range, a run is too large, or the conditioning is too rare.
    """
    origin_age, founders = _check_origin(crown_age, stem_age)
    if shift_age is not None and not 0 < finite_number(shift_age, "The shift age") <= origin_age:
        raise InputError(
            f"The shift age {shift_age:g} is outside the tree. Give one in (0, {origin_age:g}]."
        )
    main, *shifted = _check_rates(params, "M" if shift_age is None else "MS")
    condition = check_condition(condition, shifted=bool(shifted))
    if condition == "none":
        raise InputError(
            "With condition 'none' the process may die out and leave no tree. "
            "Simulate under 'crown', 'subclade' or 'all'."
        )
    sampling, seed = check_sampling(sampling), resolve_seed(seed)
    max_species = whole_number(max_species, "The limit on species", 2)
    rng = random.Random(f"{seed}/{whole_number(replicate, 'The replicate', 0)}")

    # A part of the process that is independent of the rest, and has to survive, is repeated on its
    # own. That gives the same trees as repeating whole runs, and far sooner when survival is rare.
    history = History(founders, max_species, rng)

    def from_founders(young: float, kept: float) -> list[int]:
        return [
            branch
            for founder in range(founders)
            for branch in history.grow_survivors(founder, main, origin_age, young, kept)
        ]

    shifted_tips: list[int] = []
    if shift_age is None:
        tips = from_founders(0.0, sampling)
    while shift_age is not None:
        living = from_founders(shift_age, 1.0)
        chosen = living.pop(int(rng.random() * len(living)))
        tips = history.grow(living, main, shift_age, 0.0, sampling)
        if condition == "crown":
            shifted_tips = history.grow([chosen], shifted[0], shift_age, 0.0, sampling)
        counted = {"crown": shifted_tips, "subclade": [chosen], "all": []}[condition]
        if history.ancestors(tips + counted).issuperset(range(founders)):
            if condition != "crown":
                shifted_tips = history.grow_survivors(chosen, shifted[0], shift_age, 0.0, sampling)
            break
        history.rewind(founders)

    prefixes = dict.fromkeys(tips, "M") | dict.fromkeys(shifted_tips, "S")
    tree = history.reconstruct(prefixes, origin_age)
    clade = [label for label in tree.labels if label.startswith("S")]
    span = list(dict.fromkeys(clade[:1] + clade[-1:]))
    return Simulation(tree, (Shift(span, shift_age),) if span else (), condition, seed, replicate)


def _check_origin(crown_age: float | None, stem_age: float | None) -> tuple[float, int]:
    if (crown_age is None) == (stem_age is None):
        raise InputError("Give either a crown age or a stem age.")
    age = finite_number(crown_age if stem_age is None else stem_age, "The tree's age")
    if age <= 0:
        raise InputError(f"The tree's age must be positive, not {age:g}.")
    return age, 2 if stem_age is None else 1


def _check_rates(params: Mapping[str, float], regimes: str) -> list[Rates]:
    names = [f"{rate}_{regime}" for regime in regimes for rate in ("lambda", "mu")]
    if set(params) != set(names):
        kind = "with" if len(regimes) > 1 else "without"
        raise InputError(
            f"A simulation {kind} a shift age takes the rates {listing(names)}, "
            f"but was given {listing(params) or 'none'}."
        )
    values = [finite_number(params[name], name) for name in names]
    if negative := [name for name, value in zip(names, values, strict=True) if value < 0]:
        raise InputError(f"Rates must not be negative: {listing(negative)}.")
    return [Rates(*values[first : first + 2]) for first in range(0, len(values), 2)]
