"""Several shifts on one tree: their names, and which regime each one leaves."""

from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from shiftbayes.errors import InputError
from shiftbayes.model.shift import MAIN, MappedShift, Shift, UnmappedShift, names_of, place
from shiftbayes.trees.clades import common_ancestor
from shiftbayes.trees.dated_tree import DatedTree

Placed = MappedShift | UnmappedShift
MOST_SHIFTS = 1000


def place_all(shifts: Sequence[Shift], tree: DatedTree, stem_age: float | None) -> list[Placed]:
    """In the order given. A shift inside another's clade, or later on its branch, is nested."""
    if len(shifts) > MOST_SHIFTS:
        raise InputError(f"A model takes at most {MOST_SHIFTS:,} shifts, not {len(shifts):,}.")
    names = names_of(shifts)
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two shifts are named {twice[0]!r}. Give each its own name.")
    if sum(shift.lineage is not None for shift in shifts) > 1:
        raise InputError("Only one shift can be on an unnamed lineage. Name the others' clades.")
    if len(shifts) > 1:
        _check_nested_ages(dict(zip(names, shifts, strict=True)), tree)
    placed = {n: place(shift, n, tree, stem_age) for n, shift in zip(names, shifts, strict=True)}

    mapped = sorted(
        (s for s in placed.values() if isinstance(s, MappedShift)), key=lambda s: s.node
    )
    enclosing: list[tuple[str, int]] = []
    for node, group in groupby(mapped, key=lambda shift: shift.node):
        enclosing = [(name, stop) for name, stop in enclosing if node < stop]
        for shift in _along_branch(list(group)):
            placed[shift.name] = shift._replace(parent=enclosing[-1][0] if enclosing else MAIN)
            enclosing.append((shift.name, tree.clade_nodes(node).stop))
    if mapped:
        for name, one in placed.items():
            if isinstance(one, UnmappedShift):
                placed[name] = _beside(one, mapped, tree)
    return list(placed.values())


def owners(shifts: Sequence[Placed], tree: DatedTree) -> NDArray[np.intp]:
    """Each node's regime: 0 for the main one, and j + 1 for shift j."""
    regimes = np.zeros(len(tree.ages), np.intp)
    mapped = [(s, number) for number, s in enumerate(shifts, 1) if isinstance(s, MappedShift)]
    for shift, number in sorted(mapped, key=lambda one: (one[0].node, -sum(one[0].ages))):
        regimes[tree.clade_nodes(shift.node)] = number
    return regimes


def _check_nested_ages(shifts: dict[str, Shift], tree: DatedTree) -> None:
    dated = [
        (common_ancestor(tree, s.tips), s.age, n) for n, s in shifts.items() if s.tips and s.age
    ]
    for node, age, name in dated:
        stop = tree.clade_nodes(node).stop
        for inner, inner_age, inner_name in dated:
            if node < inner < stop and inner_age > age:
                raise InputError(
                    f"The shifts are in an impossible order: {inner_name} lies inside the clade of "
                    f"{name}, so it must be the younger, but their ages are {inner_age:g} and "
                    f"{age:g}. Check that the ages are not swapped."
                )


def _along_branch(shifts: list[MappedShift]) -> list[MappedShift]:
    """Oldest first. If an age is unknown, that is the order in which they were given."""
    if all(shift.age is not None for shift in shifts):
        shifts.sort(key=lambda shift: -shift.ages[0])
    for place_, (older, younger) in enumerate(pairwise(shifts)):
        if older.age is None and younger.age is None:
            raise InputError(
                f"Shifts {older.name} and {younger.name} are on one branch, and neither has an "
                "age. Give one of them an age, or remove one."
            )
        if older.age is None:
            shifts[place_] = older = shifts[place_]._replace(youngest=younger.ages[0])
        if younger.age is None:
            shifts[place_ + 1] = younger = younger._replace(oldest=older.ages[0])
        if sum(older.ages) <= sum(younger.ages) or any(
            s.youngest >= s.oldest for s in (older, younger)
        ):
            raise InputError(
                f"Shifts {older.name} and {younger.name} are on one branch in an impossible order. "
                "List the older first, and give them different ages."
            )
    return shifts


def _beside(shift: UnmappedShift, mapped: list[MappedShift], tree: DatedTree) -> UnmappedShift:
    """The unnamed lineage is one of the main regime's, from which no named shift descends."""
    if any(one.age is None for one in mapped):
        raise InputError(
            "Beside a shift on an unnamed lineage, every shift needs an age. Give them."
        )
    free = owners(mapped, tree) == 0
    for one in mapped:
        node = one.node
        while node >= 0:
            free[node], node = False, tree.parents[node]
    return shift._replace(nodes=shift.nodes[free[shift.nodes]])
