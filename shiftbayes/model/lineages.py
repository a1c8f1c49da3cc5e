"""A tree's lineages, and what they say of each parameter's size."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shiftbayes.model.fractions import Fractions
from shiftbayes.model.laws import Floats, Laws, RegimeRate
from shiftbayes.model.missing import Missing, missing_in, total_missing
from shiftbayes.model.parameters import Parameter
from shiftbayes.model.placement import Placed, owners
from shiftbayes.model.shift import MAIN, MappedShift
from shiftbayes.trees.dated_tree import DatedTree

_KINDS = {"lambda": "speciation", "mu": "extinction"}


class Lineages:
    """Each begins at a birth: at the origin, or at a split."""

    def __init__(
        self,
        tree: DatedTree,
        stem_age: float | None,
        shifts: Sequence[Placed],
        fractions: Fractions,
        missing: Missing,
    ) -> None:
        self.tree, self.founders = tree, 2 if stem_age is None else 1
        self.fractions, self.missing = fractions, missing
        self.named_clades = fractions.by_node is not None
        codes = (
            fractions.by_node if self.named_clades else fractions.by_regime[owners(shifts, tree)]
        )
        self.tip_fractions = by_tip = fractions.numbers(codes[tree.tip_nodes])
        self.species = float(np.sum(1 / by_tip)) + total_missing(missing)
        even = np.ptp(by_tip) == 0 and not total_missing(missing)
        self.fraction = sampling = float(by_tip[0]) if even else tree.tips / self.species
        starts = fractions.numbers(fractions.by_regime).tolist()
        self.sampling = {
            r: f or sampling for r, f in zip(self.regimes(shifts), starts, strict=True)
        }
        self.births = np.concatenate([[stem_age or tree.crown_age], tree.split_ages()])
        # Sampling a fraction f of a pure-birth tree multiplies length per tip by -log(f) / (1 - f).
        self._thinning = -math.log(sampling) / (1 - sampling) if sampling < 1 else 1.0
        splits = len(self.births) - self.founders
        self.typical_rate = max(splits, 1) * self._thinning / float(self.births.sum())

    def regimes(self, shifts: Sequence[Placed]) -> list[str]:
        return [MAIN, *(shift.name for shift in shifts)]

    def splits_by_regime(self, shifts: Sequence[Placed]) -> list[Floats]:
        """Their ages, oldest first. The main regime's include the crown."""
        regimes = owners(shifts, self.tree)
        return [self.tree.split_ages(np.flatnonzero(regimes == n)) for n in range(len(shifts) + 1)]

    @cached_property
    def terms(self) -> tuple[NDArray[np.intp], Floats]:
        """The splits after the founders, in preorder: nodes, and rows as `AgeRules` takes them."""
        tree = self.tree
        if self.named_clades:
            nodes, weights, codes = self.fractions.terms
            return nodes, np.array([tree.ages[nodes], weights, codes])
        nodes = np.repeat(np.arange(len(tree.ages)), tree.split_counts)
        nodes = nodes[self.founders - 1 :]
        return nodes, np.array([tree.ages[nodes], np.ones(len(nodes))])

    def terms_by_regime(self, shifts: Sequence[Placed]) -> list[Floats]:
        """Oldest first."""
        nodes, terms = self.terms
        order = np.argsort(-terms[0], kind="stable")
        terms, regimes = terms[:, order], owners(shifts, self.tree)[nodes[order]]
        return [terms[:, regimes == number] for number in range(len(shifts) + 1)]

    def with_founders(self, terms: Floats, *, first: bool = True) -> Floats:
        """The main regime's births. Only under even sampling can the `first` be left out."""
        rows = [np.full(2, self.births[0]), np.ones(2), self.fractions.founders]
        count = self.founders - (not first and not self.named_clades)
        return np.hstack([np.array(rows[: len(terms)])[:, :count], terms])

    def parameters(self, shifts: Sequence[Placed], laws: Laws) -> list[Parameter]:
        """Those of each regime's laws, then the uncertain fractions, and then the unknown ages."""
        splits = dict(zip(laws, self.splits_by_regime(shifts), strict=True))
        starts = {MAIN: self.births[0]} | {shift.name: sum(shift.ages) / 2 for shift in shifts}
        parameters: list[Parameter] = []
        for regime, own in splits.items():
            # Half of a shift's stem counts for its parent, which so always has some length.
            lost = sum(
                starts[s.name] for s in shifts if isinstance(s, MappedShift) and s.parent == regime
            )
            length = float(starts[regime] + own.sum() - lost / 2)
            own = own[self.founders - 1 :] if regime == MAIN else own
            typical = len(own) * self._thinning / length if len(own) else self.typical_rate
            oldest = next((s.ages[1] for s in shifts if s.name == regime), self.births[0])
            found = [one for rate in laws[regime] for one in _of_rate(rate, own, typical, oldest)]
            unmapped = any(s.name == regime and not isinstance(s, MappedShift) for s in shifts)
            species = (len(own) + 2) / self.sampling[regime] + missing_in(self.missing, regime)
            for law in (rate.law for rate in laws[regime] if rate.law.diversity):
                size = self.species if law.shared or unmapped else species
                found = [
                    replace(
                        p, law=law.diversity, typical=size if p.kind == "capacity" else p.typical
                    )
                    for p in found
                ]
            parameters += sorted(
                found, key=lambda parameter: parameter.kind in ("slope", "capacity")
            )
        # A shared K stands once, after the rates.
        shared = [parameter for parameter in parameters if parameter.name == "K"]
        parameters = [parameter for parameter in parameters if parameter.name != "K"] + shared[:1]
        parameters += self.fractions.parameters
        unknown = [
            shift for shift in shifts if isinstance(shift, MappedShift) and shift.age is None
        ]
        return parameters + [_age(shift, shifts, splits[shift.parent], laws) for shift in unknown]


def _of_rate(
    rate: RegimeRate, splits: Floats, typical: float, oldest: float
) -> Iterator[Parameter]:
    if function := rate.law.function:
        for name, (lower, upper) in zip(rate.names, function.ranges.values(), strict=True):
            yield Parameter(name, "coefficient", (upper - lower) / 4, len(splits), lower, upper)
    for piece in rate.pieces:
        count = int(np.sum((splits <= piece.old) & ((splits > piece.young) | (piece.young == 0))))
        yield Parameter(piece.level, _KINDS[rate.rate], typical, count)
        if piece.capacity:
            yield Parameter(piece.capacity, "capacity", math.nan, count, lower=1.0)
        if piece.slope:
            corners = rate.law.corners
            span = np.ptp(rate.law.drive(np.append(corners[corners < oldest], [0, oldest])))
            scale = 1 / span if span else 1.0
            yield Parameter(piece.slope, "slope", scale, count, -math.inf, level=piece.level)


def _age(shift: MappedShift, shifts: Sequence[Placed], splits: Floats, laws: Laws) -> Parameter:
    # The likelihood also has a corner where the shift passes a break or a shift of known age.
    breaks = [
        age for r in (shift.parent, shift.name) for rate in laws[r] for age in rate.law.breaks
    ]
    known = [
        other.age for other in shifts if other.parent == shift.parent and other.age is not None
    ]
    passed = np.unique(np.concatenate([splits, breaks, known]))
    return Parameter(
        f"age_{shift.name}",
        "age",
        typical=(shift.youngest + shift.oldest) / 2,
        lower=shift.youngest,
        upper=shift.oldest,
        jumps=tuple(passed[(passed > shift.youngest) & (passed < shift.oldest)].tolist()),
    )
