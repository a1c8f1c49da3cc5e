"""Which regimes follow their number of species, and the tree's arrays for them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from shiftbayes.errors import InputError
from shiftbayes.model.age_rules import Floats, size_class
from shiftbayes.model.communities import Community, Formula, Makeup
from shiftbayes.model.laws import Laws, depends_on_diversity, epoch_ends, formula_of
from shiftbayes.model.lineages import Lineages
from shiftbayes.model.missing import missing_in, total_missing
from shiftbayes.model.placement import Placed, owners
from shiftbayes.model.regulation import Regulation
from shiftbayes.model.shift import MAIN, MappedShift, UnmappedShift


def counted_regimes(laws: Laws, lineages: Lineages, shared: bool) -> list[list[str]]:
    """The members of each community. The other regimes keep their closed forms."""
    groups = [
        [regime]
        for regime, pair in laws.items()
        if depends_on_diversity(pair) or missing_in(lineages.missing, regime)
    ]
    if groups and (lineages.named_clades or lineages.fractions.priors):
        raise InputError(
            "Diversity dependence takes a known sampling fraction for each regime, and neither "
            "named clades nor a prior on a fraction. Give numbers, or counts of missing species."
        )
    if shared and len(set(lineages.sampling.values())) > 1:
        raise InputError(
            "Regimes that share one K must share one sampling fraction. Give counts of missing "
            "species by regime, or give each regime its own K."
        )
    return [list(laws)] if shared else groups


class Counting:
    """Lays out the communities. `places` are in the vector, whose first `free` are parameters."""

    def __init__(
        self,
        groups: list[list[str]],
        lineages: Lineages,
        shifts: Sequence[Placed],
        laws: Laws,
        places: Mapping[Any, int],
        free: int,
    ) -> None:
        self.groups, self._lineages, self._laws = groups, lineages, laws
        self._unmapped = any(isinstance(shift, UnmappedShift) for shift in shifts)
        self.makeups = [self._makeup(group, shifts, places, free) for group in groups]

    @property
    def ending(self) -> str:
        missing = self._lineages.missing
        if not total_missing(missing):
            return "fraction"
        return "counts" if isinstance(missing, dict) else "total"

    @property
    def needs_closed_forms(self) -> bool:
        dependent = sum(len(one.regimes) for one in self.makeups if one.dependent)
        return dependent < len(self._laws)

    def communities(self, shifts: Sequence[Placed]) -> tuple[Community, ...]:
        """A shift that is still unmapped is taken to be on no lineage of the tree."""
        lineages, tree = self._lineages, self._lineages.tree
        splits = lineages.splits_by_regime(shifts)
        splits[0] = splits[0][lineages.founders - 1 :]
        tips = np.bincount(owners(shifts, tree)[tree.tip_nodes], minlength=len(splits))
        tops = [s.oldest if isinstance(s, MappedShift) else s.origin_age for s in shifts]
        latest = np.nextafter(np.array([np.inf, *tops]), 0)
        hidden = np.array([False, *(isinstance(shift, UnmappedShift) for shift in shifts)])
        found = []
        for group, makeup in zip(self.groups, self.makeups, strict=True):
            regimes = np.array(makeup.regimes)
            own = [splits[regime] for regime in regimes]
            members = np.repeat(np.arange(len(own)), list(map(len, own)))
            ages = np.concatenate(own)
            # The table of rates is as long as this, and the species never outnumber it.
            most = tree.tips if self._unmapped else len(ages)
            spare = (0, size_class(most + 2, 128, 4) - len(ages))
            missing = np.array([missing_in(lineages.missing, name) for name in group])
            if self.ending == "total":
                missing[1:] = 0
            arrays: Any = (
                np.pad(ages, spare, constant_values=-1),
                np.pad(np.minimum(ages, latest[regimes[members]]), spare, constant_values=-1),
                np.pad(members, spare),
                latest[np.array(makeup.shifts, int) + 1],
                self._breaks(group) if makeup.formulas else np.empty(0),
                hidden if self._unmapped else None,
                tips[regimes],
                missing,
            )
            found.append(Community(*arrays, makeup=makeup))  # type: ignore[misc]
        return tuple(found)

    def needs(self, regulation: Regulation, choices: Iterable[Sequence[Placed]]) -> Regulation:
        """With the species among which it must allow speciation, in the least demanding choice."""
        return regulation._replace(needed=min(self._needed(regulation, one) for one in choices))

    def _needed(self, regulation: Regulation, shifts: Sequence[Placed]) -> int:
        number = next(n for n, group in enumerate(self.groups) if regulation.regime in group)
        group, community = self.groups[number], self.communities(shifts)[number]
        order = np.argsort(-community.moments, kind="stable")
        moments, makeup = community.moments[order], community.makeup
        departures = [
            min(shifts[n].ages[1], latest)
            for n, latest in zip(makeup.shifts, community.latest, strict=True)
            if isinstance(shifts[n], MappedShift) and n + 1 not in makeup.regimes
        ]
        seen = (
            1
            + makeup.crown
            + np.arange(len(order))
            - np.less_equal.outer(moments, departures).sum(1)
        )
        ends = epoch_ends(self._laws[regulation.regime])
        old = min([np.inf, *(end for end in ends if end > regulation.young)])
        inside = (moments <= old) & ((moments > regulation.young) | (regulation.young == 0))
        own = (community.owners[order] == group.index(regulation.regime)) & (moments >= 0)
        needed = int(seen[own & inside].max(initial=0))
        # The missing species were born too. In a sum of regimes, it is not known which bore the
        # last.
        alike = len(group) == 1 or all(
            (law := self._laws[name][0].law.diversity) and not law.balanced for name in group
        )
        known = self.ending == "counts" or len(self.groups) == 1
        if community.missing.any() and alike and known and len(ends) == 1:
            needed = max(needed, int(community.tips.sum() + community.missing.sum()) - 1)
        return needed

    def _breaks(self, group: list[str]) -> Floats:
        return epoch_ends([rate for name in group for rate in self._laws[name]])[:-1]

    def _makeup(
        self, group: list[str], shifts: Sequence[Placed], places: Mapping[Any, int], free: int
    ) -> Makeup:
        pairs, regimes = [self._laws[name] for name in group], list(self._laws)
        leaving = [number for number, shift in enumerate(shifts) if shift.parent in group]
        names = [name for pair in pairs for rate in pair for name in rate.names]
        names += [f"age_{s.name}" for s in shifts if s.parent in group or s.name in group]
        formulas = None
        if not any(rate.law.is_trend for pair in pairs for rate in pair):
            ends = np.append(self._breaks(group), 0.0)

            def formula(pair: Any, rate: int, young: float) -> Formula:
                law, used = formula_of(pair, pair[rate], young)
                return Formula(law, tuple(places[name] for name in used))

            formulas = tuple(
                tuple(tuple(formula(pair, rate, young) for young in ends) for pair in pairs)
                for rate in (0, 1)
            )
        return Makeup(
            regimes=tuple(map(regimes.index, group)),
            shifts=tuple(leaving),
            parents=tuple(group.index(shifts[number].parent) for number in leaving),
            formulas=formulas,
            inputs=tuple(sorted({places[name] for name in names if places[name] < free})),
            crown=group[0] == MAIN and self._lineages.founders == 2,
            dependent=any(map(depends_on_diversity, pairs)),
        )
