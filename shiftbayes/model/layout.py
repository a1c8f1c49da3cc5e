"""How shifts divide a tree's splits between the regimes, as the arrays of a question."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from shiftbayes.errors import InputError, listing
from shiftbayes.likelihood.crown_survival import MOST_SHIFTS
from shiftbayes.likelihood.unmapped import Candidates
from shiftbayes.model.age_rules import AgeRules, BirthTable, size_class, stack_tables
from shiftbayes.model.lineages import Lineages
from shiftbayes.model.placement import Placed, owners
from shiftbayes.model.questions import (
    NamedLineage,
    NoShift,
    Question,
    SeveralShifts,
    UnnamedAmongSeveral,
    UnnamedLineage,
)
from shiftbayes.model.shift import MAIN, MappedShift, UnmappedShift

MOST_CANDIDATES = 512  # beside named shifts


def lay_out(
    lineages: Lineages, shifts: Sequence[Placed], condition: str, rules: AgeRules
) -> Question:
    if not shifts:
        return NoShift(rules.splits(lineages.births[lineages.founders :]))
    if condition == "all" and (fault := _violation(lineages, shifts)):
        raise InputError(f"The tree violates condition 'all', {fault}. Use condition 'subclade'.")
    for number, shift in enumerate(shifts):
        if isinstance(shift, UnmappedShift):
            return _unnamed(lineages, shifts, number, condition, rules)
    if len(shifts) > 1:
        return _several(lineages, shifts, condition, rules)
    main, shifted = lineages.splits_by_regime(shifts)
    births = _birth_table(lineages, shifts[0], np.append(lineages.births[0], main), rules)
    return NamedLineage(rules.splits(main[lineages.founders - 1 :]), rules.splits(shifted), births)


def _birth_table(lineages: Lineages, shift: Placed, births: Any, rules: AgeRules) -> BirthTable:
    top = shift.oldest if isinstance(shift, MappedShift) else lineages.births[0]
    return rules.birth_table(births, *shift.ages, top, lineages.births[0])


def _several(
    lineages: Lineages,
    shifts: Sequence[Placed],
    condition: str,
    rules: AgeRules,
    hidden: Any = None,
) -> SeveralShifts:
    names = [MAIN, *(shift.name for shift in shifts)]
    parents = [names.index(shift.parent) for shift in shifts]
    crown_shifts = parents.count(0) * (lineages.founders == 2 and condition != "none")
    if crown_shifts > MOST_SHIFTS and condition != "all":
        raise InputError(
            f"Condition {condition!r} takes at most {MOST_SHIFTS} shifts out of the main regime, "
            f"not {crown_shifts}. Use condition 'all', or give a stem age."
        )
    splits = lineages.splits_by_regime(shifts)
    tables = [
        _birth_table(lineages, s, splits[p], rules) for s, p in zip(shifts, parents, strict=True)
    ]
    splits[0] = splits[0][lineages.founders - 1 :]
    stacked = _stack([rules.splits(ages) for ages in splits])
    return SeveralShifts(np.array(parents), stacked, stack_tables(tables), hidden, crown_shifts)  # type: ignore[arg-type]


def _unnamed(
    lineages: Lineages, shifts: Sequence[Placed], number: int, condition: str, rules: AgeRules
) -> Question:
    shift: Any = shifts[number]
    if shift.lineage != "observed" and condition in ("subclade", "all"):
        raise InputError(
            f"A shift that left no tip violates condition {condition!r}. Use condition "
            "'crown', or ask about 'observed' lineages."
        )

    def given(node: int) -> list[Placed]:
        return [*shifts[:number], shift.on(node), *shifts[number + 1 :]]

    seen = [shift.lineage != "unobserved"] * len(shift.nodes)
    if condition == "all":
        # Only a lineage that leaves the origin, or is all that named shifts left, can be at fault.
        suspect = (lineages.tree.parents[shift.nodes] <= 0) | (len(shifts) > 1)
        seen = [
            not (s and _violation(lineages, given(n)))
            for s, n in zip(suspect, shift.nodes, strict=True)
        ]
    if shift.lineage == "observed" and not any(seen):
        raise InputError(
            f"The tree violates condition {condition!r}: no lineage at age {shift.age:.8g} is free "
            "to shift and leave the main regime what it needs. Use condition 'subclade', or "
            "another age."
        )
    rows = size_class(len(seen))
    allowed = np.array([*seen, *[False] * (rows - len(seen)), shift.lineage != "observed"])
    if len(shifts) == 1:
        ages, weights, counts, split_owners = rules.clades(lineages.tree, shift.nodes, shift.age)
        return UnnamedLineage(
            rules.splits(lineages.births[lineages.founders :]),
            Candidates(ages, weights, counts, allowed, split_owners),  # type: ignore[arg-type]
            _birth_table(lineages, shift, lineages.births, rules),
        )

    if sum(seen) > MOST_CANDIDATES:
        raise InputError(
            f"Beside named shifts, an unnamed one can have at most {MOST_CANDIDATES} lineages to "
            f"choose from, but {sum(seen):,} cross age {shift.age:g}. Name its clade, or give an "
            "older age."
        )
    allowed[-1] &= shift.age < shift.origin_age  # no species is hidden yet at the origin
    hidden = np.arange(len(shifts)) == number
    terms = [_several(lineages, shifts, condition, rules, hidden)] * (rows + 1)
    for row in np.flatnonzero(seen):
        terms[row] = _several(lineages, given(shift.nodes[row]), condition, rules, hidden & False)
    return UnnamedAmongSeveral(_stack(terms), allowed, number)  # type: ignore[arg-type]


def _stack(alike: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *alike)


def _violation(lineages: Lineages, shifts: Sequence[Placed]) -> str:
    """Why the named shifts do not leave every regime and every founder a tip of its own, if so."""
    tree = lineages.tree
    regimes = owners(shifts, tree)[tree.tip_nodes]
    founders = np.flatnonzero(tree.parents == 0) if lineages.founders == 2 else np.zeros(1, int)
    keeping = np.unique(np.searchsorted(founders, tree.tip_nodes[regimes == 0], side="right"))
    if len(keeping) < lineages.founders:
        founder = "crown" if lineages.founders == 2 else "stem"
        names = listing(s.name for s in shifts if isinstance(s, MappedShift) and s.parent == MAIN)
        return (
            f"under which every {founder} lineage keeps unshifted tips: a whole {founder} lineage "
            f"is taken by the shifts ({names})"
        )
    for shift, tips in zip(
        shifts, np.bincount(regimes, minlength=len(shifts) + 1)[1:], strict=True
    ):
        if isinstance(shift, MappedShift) and not tips:
            return (
                f"under which every regime keeps tips: the shifts inside {shift.name} leave it none"
            )
    return ""
