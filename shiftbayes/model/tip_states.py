"""The tips' states, and the settings that go by state, checked."""

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftbayes.conditions import check_sampling
from shiftbayes.errors import InputError, finite_number, listing
from shiftbayes.model.sampling import is_uncertain
from shiftbayes.model.tip_tables import match_tips
from shiftbayes.trees.clades import spaced
from shiftbayes.trees.dated_tree import DatedTree

MOST_STATES = 8
ROOTS = ("observed", "flat", "equilibrium")
NO_CLADE_FRACTIONS = (
    "A model of states takes no sampling fractions by clade. The chance E that a lineage leaves no "
    "tip would then differ between two sister clades, so that there is no one E to carry on below "
    "their ancestor, and the likelihood would be wrong (Beaulieu, The Problem with Clade-specific "
    "Sampling Fractions). Give one fraction for the whole tree, or one for each state."
)
NO_UNCERTAIN_FRACTIONS = "A model of states takes no prior on a sampling fraction. Give a number."


def name_of(state: Any) -> str:
    """1, 1.0, True and "1" are one state."""
    state = state.item() if isinstance(state, np.generic) else state
    if isinstance(state, int | float) and float(state).is_integer():
        return str(int(state))
    # These would not do in a parameter's name on the command line, or in netCDF.
    usable = isinstance(state, str) and state.isprintable() and not set(state) & set("=/?")
    if not usable or not state.strip():
        raise InputError(
            f"{state!r} cannot be a state. Give a whole number, or a name without = / or ?. An "
            "unknown state is None, and one of several is a list."
        )
    return state.strip()


def possible_states(
    tree: DatedTree, states: Any, names: Sequence[Any] | None
) -> tuple[tuple[str, ...], NDArray[np.bool_]]:
    """The states' names, and which of them each tip may have."""
    if not hasattr(states, "items"):
        raise InputError(
            "The states must be a mapping from each tip's label to its state, such as "
            f"{{'Orcinus_orca': 1, ...}}, not {type(states).__name__}."
        )
    gone = set(map(spaced, tree.dropped)).difference(map(spaced, tree.labels))
    rows = [
        (str(n), _options(n, state)) for n, state in states.items() if spaced(str(n)) not in gone
    ]
    positions = match_tips(tree, (label for label, _ in rows), "the table of states")
    seen = sorted({name for _, options in rows for name in options}, key=_numbers_first)
    every = seen if names is None else list(map(name_of, names))
    if len(set(every)) < len(every) or not set(seen) <= set(every):
        raise InputError(
            f"state_names must list every state once. It has {listing(every, 10)}, and the tips "
            f"have {listing(seen, 10)}."
        )
    if len(every) < 2:
        raise InputError(
            f"A model of states needs at least two, but the tips have {listing(every) or 'none'}. "
            "Choose a trait that varies. In Python, `state_names` adds states that no tip has."
        )
    if len(every) > MOST_STATES:
        raise InputError(
            f"There are {len(every)} states ({listing(every, 10)}), and the limit is "
            f"{MOST_STATES}. Merge some, or check that the column holds a discrete trait."
        )
    possible = np.ones((tree.tips, len(every)), bool)
    possible[positions] = [[not options or one in options for one in every] for _, options in rows]
    return tuple(every), possible


def _options(label: Any, state: Any) -> set[str]:
    """None of them if the state is unknown, which pandas writes as NaN."""
    if state is None or (isinstance(state, Real) and math.isnan(state)):
        return set()
    if not _is_several(state):
        return {name_of(state)}
    if not len(state) or isinstance(state, Mapping):
        raise InputError(f"Tip {label!r} has the state {state!r}. List its states, or give None.")
    return set(map(name_of, state))


def _is_several(value: Any) -> bool:
    single = isinstance(value, str | bytes) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Collection) and not single


def _numbers_first(name: str) -> tuple[float, str]:
    return (int(name) if name.removeprefix("-").isdecimal() else math.inf, name)


def _by_state(values: Any, names: Sequence[str], what: str) -> list[Any]:
    """From a mapping, or a sequence in the order of the `names`."""
    if hasattr(values, "items"):
        keyed = {name_of(state): value for state, value in values.items()}
        if set(keyed) == set(names) and len(keyed) == len(values):
            return [keyed[name] for name in names]
        given = listing(map(str, values.keys()), 10)
    elif len(values) == len(names) and not isinstance(values, set | frozenset):
        return list(values)
    else:
        given = repr(values)
    raise InputError(f"Give one {what} for each of the states {listing(names, 10)}, not {given}.")


def check_fractions(sampling: Any, names: Sequence[str]) -> dict[str, float]:
    several = _is_several(sampling)
    given = [sampling]
    if several:
        given = [one for _, one in sampling.items()] if hasattr(sampling, "items") else sampling
    for fraction in given:
        if is_uncertain(fraction):
            raise InputError(NO_UNCERTAIN_FRACTIONS)
        if not isinstance(fraction, Real) and getattr(fraction, "shape", None) != ():
            raise InputError(NO_CLADE_FRACTIONS)
    if not several:
        return dict.fromkeys(names, check_sampling(sampling))
    try:
        fractions = _by_state(sampling, names, "sampling fraction")
    except InputError as error:
        if hasattr(sampling, "items") and set(map(str, sampling.keys())).isdisjoint(names):
            raise InputError(f"{error} {NO_CLADE_FRACTIONS}") from None
        raise
    return {
        name: check_sampling(fraction, f"The sampling fraction of state {name}")
        for name, fraction in zip(names, fractions, strict=True)
    }


def check_root(root: Any, names: Sequence[str]) -> str | dict[str, float]:
    """One of `ROOTS`, or each state's weight."""
    if _is_several(root):
        weights = [finite_number(w, "A root weight") for w in _by_state(root, names, "root weight")]
        if min(weights) < 0 or abs(sum(weights) - 1) > 1e-6:
            raise InputError(
                f"The root's weights must not be negative and must add up to 1, but are {weights}."
            )
        return {name: weight / sum(weights) for name, weight in zip(names, weights, strict=True)}
    chosen = root if isinstance(root, str) or root is None else name_of(root)
    if chosen in ROOTS and chosen in names:
        raise InputError(f"{root!r} is both a state and a treatment of the root. Rename the state.")
    if chosen in names:
        return {name: float(name == chosen) for name in names}
    if chosen not in ROOTS:
        raise InputError(
            f"Unknown root {root!r}. Choose from {listing(ROOTS)}, name one of the states "
            f"{listing(names, 10)}, or give a weight for each."
        )
    return str(chosen)
