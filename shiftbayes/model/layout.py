"""How shifts divide a tree's splits between the regimes, as the arrays of a question."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from shiftbayes.errors import InputError, listing
from shiftbayes.likelihood.crown_survival import MOST_SHIFTS
from shiftbayes.likelihood.unmapped import Candidates
from shiftbayes.model.age_rules import AgeRules, BirthTable, size_class, stack_tables
from shiftbayes.model.communities import Limits
from shiftbayes.model.counted_regimes import CountedRegimes, Term
from shiftbayes.model.counting import Counting
from shiftbayes.model.likelihood import Question
from shiftbayes.model.lineages import Lineages
from shiftbayes.model.placement import Placed, owners
from shiftbayes.model.questions import (
    NamedLineage,
    NoShift,
    SeveralShifts,
    UnnamedAmongSeveral,
    UnnamedLineage,
)
from shiftbayes.model.shift import MAIN, MappedShift, UnmappedShift

MOST_CANDIDATES = 512  # where each is a likelihood of its own


def lay_out(
    lineages: Lineages, shifts: Sequence[Placed], condition: str, rules: AgeRules
) -> Question:
    if not shifts:
        return NoShift(rules.splits(*lineages.terms_by_regime(())))
    _check_condition(lineages, shifts, condition)
    if (number := _unmapped(shifts)) is not None:
        return _unnamed(lineages, shifts, number, condition, rules)
    if len(shifts) > 1:
        return _several(lineages, shifts, condition, rules)
    main, shifted = lineages.terms_by_regime(shifts)
    births = _birth_table(lineages, shifts[0], lineages.with_founders(main), rules)
    return NamedLineage(rules.splits(main), rules.splits(shifted), births)


def lay_out_counted(
    lineages: Lineages,
    shifts: Sequence[Placed],
    condition: str,
    rules: AgeRules,
    counting: Counting,
    limits: tuple[Limits, ...],
) -> tuple[CountedRegimes, list[Sequence[Placed]]]:
    """Also the shifts in each of its terms."""
    _check_condition(lineages, shifts, condition)
    number, names = _unmapped(shifts), lineages.regimes(shifts)

    def term(given: Sequence[Placed], hidden: Any) -> Term:
        closed = bool(shifts) and counting.needs_closed_forms
        several = _several(lineages, given, condition, rules, hidden) if closed else None
        return Term(counting.communities(given), several)

    if number is None:
        terms, allowed, choices = term(shifts, None), None, [shifts]
    else:
        allowed = _allowed(lineages, shifts, number, condition)
        terms, choices = _each_lineage(shifts, number, allowed, term)
    parents = tuple(names.index(shift.parent) for shift in shifts)
    return CountedRegimes(terms, allowed, limits, None, number, parents, counting.ending), choices


def _unmapped(shifts: Sequence[Placed]) -> int | None:
    return next((n for n, shift in enumerate(shifts) if isinstance(shift, UnmappedShift)), None)


def _check_condition(lineages: Lineages, shifts: Sequence[Placed], condition: str) -> None:
    if condition == "all" and (fault := _violation(lineages, shifts)):
        raise InputError(f"The tree violates condition 'all', {fault}. Use condition 'subclade'.")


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
    names = lineages.regimes(shifts)
    parents = [names.index(shift.parent) for shift in shifts]
    crown_shifts = parents.count(0) * (lineages.founders == 2 and condition != "none")
    if crown_shifts > MOST_SHIFTS and condition != "all":
        raise InputError(
            f"Condition {condition!r} takes at most {MOST_SHIFTS} shifts out of the main regime, "
            f"not {crown_shifts}. Use condition 'all', or give a stem age."
        )
    splits = lineages.terms_by_regime(shifts)
    births = [lineages.with_founders(splits[0], first=False), *splits[1:]]
    tables = [
        _birth_table(lineages, s, births[p], rules) for s, p in zip(shifts, parents, strict=True)
    ]
    stacked = _stack([rules.splits(terms) for terms in splits])
    return SeveralShifts(np.array(parents), stacked, stack_tables(tables), hidden, crown_shifts)  # type: ignore[arg-type]


def _on(shifts: Sequence[Any], number: int, node: int) -> list[Placed]:
    return [*shifts[:number], shifts[number].on(node), *shifts[number + 1 :]]


def _allowed(lineages: Lineages, shifts: Sequence[Placed], number: int, condition: str) -> Any:
    """Which lineages could carry the unnamed shift, padded, and last whether a hidden one could."""
    shift: Any = shifts[number]
    if shift.lineage != "observed" and condition in ("subclade", "all"):
        raise InputError(
            f"A shift that left no tip violates condition {condition!r}. Use condition "
            "'crown', or ask about 'observed' lineages."
        )

    seen = [shift.lineage != "unobserved"] * len(shift.nodes)
    if condition == "all":
        # Only a lineage that leaves the origin, or is all that named shifts left, can be at fault.
        suspect = (lineages.tree.parents[shift.nodes] <= 0) | (len(shifts) > 1)
        seen = [
            not (s and _violation(lineages, _on(shifts, number, n)))
            for s, n in zip(suspect, shift.nodes, strict=True)
        ]
    if shift.lineage == "observed" and not any(seen):
        raise InputError(
            f"The tree violates condition {condition!r}: no lineage at age {shift.age:.8g} is free "
            "to shift and leave the main regime what it needs. Use condition 'subclade', or "
            "another age."
        )
    rows = size_class(len(seen))
    return np.array([*seen, *[False] * (rows - len(seen)), shift.lineage != "observed"])


def _unnamed(
    lineages: Lineages, shifts: Sequence[Placed], number: int, condition: str, rules: AgeRules
) -> Question:
    shift: Any = shifts[number]
    allowed = _allowed(lineages, shifts, number, condition)
    if len(shifts) == 1:
        (whole,) = lineages.terms_by_regime(())
        return UnnamedLineage(
            rules.splits(whole),
            _candidates(lineages, shift, allowed, rules),
            _birth_table(lineages, shift, lineages.with_founders(whole), rules),
        )
    if lineages.named_clades:
        raise InputError(
            "With named clades, a shift on an unnamed lineage cannot stand beside other shifts. "
            "Name its clade too, or use `search`."
        )

    def term(given: Sequence[Placed], hidden: Any) -> SeveralShifts:
        return _several(lineages, given, condition, rules, hidden)

    return UnnamedAmongSeveral(_each_lineage(shifts, number, allowed, term)[0], allowed, number)


def _candidates(
    lineages: Lineages, shift: UnmappedShift, allowed: Any, rules: AgeRules
) -> Candidates:
    nodes, terms = lineages.terms
    inside = terms[0] <= lineages.tree.ages[shift.nodes].max()
    clades = np.searchsorted(shift.nodes, nodes[inside], side="right") - 1
    found = rules.clades(terms[:, inside], clades, allowed, shift.age)
    if not lineages.named_clades:
        return found
    own: Any = np.resize(lineages.fractions.by_node[shift.nodes], len(found.splits))
    return found._replace(lineage_sampling=own)


def _each_lineage(
    shifts: Sequence[Placed],
    number: int,
    allowed: Any,
    term: Callable[[Sequence[Placed], Any], Any],
) -> tuple[Any, list[Sequence[Placed]]]:
    """A stack of `term`s, the hidden lineages' last, and the shifts in those that are `allowed`."""
    shift: Any = shifts[number]
    if len(rows := np.flatnonzero(allowed[:-1])) > MOST_CANDIDATES:
        raise InputError(
            "Beside named shifts, or where species are counted, an unnamed shift can have at most "
            f"{MOST_CANDIDATES} lineages to choose from, but {len(rows):,} cross age "
            f"{shift.age:g}. Name its clade, or give an older age."
        )
    allowed[-1] &= shift.age < shift.origin_age  # no species is hidden yet at the origin
    hidden = np.arange(len(shifts)) == number
    terms = [term(shifts, hidden)] * len(allowed)
    choices: list[Sequence[Placed]] = [_on(shifts, number, shift.nodes[row]) for row in rows]
    for row, given in zip(rows, choices, strict=True):
        terms[row] = term(given, hidden & False)
    return _stack(terms), choices + [shifts] * bool(allowed[-1] or not choices)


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
