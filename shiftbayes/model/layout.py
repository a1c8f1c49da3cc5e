"""How a shift divides a tree's splits between the regimes, as arrays and as parameters."""

import math
from typing import NamedTuple

import numpy as np

from shiftbayes.errors import InputError, listing
from shiftbayes.likelihood.nee import WeightedAges
from shiftbayes.likelihood.unmapped import Candidates
from shiftbayes.model.age_rules import BirthTable, Floats, birth_table, clade_rules, split_rule
from shiftbayes.model.parameters import Parameter
from shiftbayes.model.shift import MAIN, MappedShift, UnmappedShift
from shiftbayes.trees.dated_tree import DatedTree


class Layout(NamedTuple):
    parameters: list[Parameter]
    main_splits: WeightedAges
    shifted: WeightedAges | Candidates | None = None
    births: BirthTable | None = None


class Lineages:
    """A tree's lineages. Each begins at a birth: at the origin, or at a split."""

    def __init__(self, tree: DatedTree, stem_age: float | None, sampling: float) -> None:
        self.tree, self.founders = tree, 2 if stem_age is None else 1
        self.births = np.concatenate([[stem_age or tree.crown_age], tree.split_ages()])
        # Sampling a fraction f of a pure-birth tree multiplies length per tip by -log(f) / (1 - f).
        self._thinning = -math.log(sampling) / (1 - sampling) if sampling < 1 else 1.0
        self._splits, self._length = len(self.births) - self.founders, float(self.births.sum())
        self.typical_rate = max(self._splits, 1) * self._thinning / self._length

    def layout(self, shift: MappedShift | UnmappedShift | None, condition: str) -> Layout:
        if isinstance(shift, MappedShift):
            return self._mapped(shift, condition)
        main = self._rates(MAIN, self._splits, self._length)
        splits = split_rule(self.births[self.founders :])
        if shift is None:
            return Layout(main, splits)
        allowed = [
            shift.lineage != "unobserved" and not (condition == "all" and self._is_founder(node))
            for node in shift.nodes
        ]
        if shift.lineage != "observed" and condition in ("subclade", "all"):
            raise InputError(
                f"A shift that left no tip violates condition {condition!r}. Use condition "
                "'crown', or ask about 'observed' lineages."
            )
        if shift.lineage == "observed" and not any(allowed):
            raise self._takes_a_founder(f"at age {shift.age:.8g}")
        ages, weights, counts = clade_rules(self.tree, shift.nodes, shift.age)
        padding = [False] * (len(weights) - len(allowed))
        mask = np.array([*allowed, *padding, shift.lineage != "observed"])
        return Layout(
            main + self._rates(shift.name, 0, 0.0),
            splits,
            Candidates(ages, weights, counts, mask),  # type: ignore[arg-type]
            birth_table(self.births, shift.age, shift.age, self.births[0]),
        )

    def rates_given(self, name: str, node: int, age: float) -> list[Parameter]:
        """Both regimes' rates, for a shift at `age` on the branch above `node`."""
        splits = self.tree.split_ages(self.tree.clade_nodes(node))
        length = float(splits.sum()) + age
        # Half the stem counts for the main regime, which so has some length whatever the shift.
        main = self._rates(MAIN, self._splits - len(splits), self._length - length + age / 2)
        return main + self._rates(name, len(splits), length)

    def _mapped(self, shift: MappedShift, condition: str) -> Layout:
        if condition == "all" and self._is_founder(shift.node):
            raise self._takes_a_founder(f"above {listing(shift.tips)}")
        clade = self.tree.clade_nodes(shift.node)
        outside = np.r_[: clade.start, clade.stop : len(self.tree.ages)]
        births = np.concatenate([self.births[:1], self.tree.split_ages(outside)])
        ends = (shift.youngest, shift.oldest) if shift.age is None else (shift.age, shift.age)
        parameters = self.rates_given(shift.name, shift.node, sum(ends) / 2)
        if shift.age is None:
            parameters.append(_age(shift, births))
        return Layout(
            parameters,
            split_rule(births[self.founders :]),
            split_rule(self.tree.split_ages(clade)),
            birth_table(births, *ends, shift.oldest),
        )

    def _rates(self, regime: str, splits: int, length: float) -> list[Parameter]:
        typical = splits * self._thinning / length if splits else self.typical_rate
        return [
            Parameter(f"lambda_{regime}", "speciation", typical, splits),
            Parameter(f"mu_{regime}", "extinction", typical, splits),
        ]

    def _is_founder(self, node: int) -> bool:
        if self.founders == 1:
            return node == 0
        return bool(self.tree.parents[node] == 0 and self.tree.child_counts[0] == 2)

    def _takes_a_founder(self, where: str) -> InputError:
        founder = "crown" if self.founders == 2 else "stem"
        return InputError(
            f"The tree violates condition 'all', under which every {founder} lineage keeps "
            f"unshifted tips: the shift {where} takes a whole {founder} lineage. "
            "Use condition 'subclade'."
        )


def _age(shift: MappedShift, births: Floats) -> Parameter:
    passed = births[(births > shift.youngest) & (births < shift.oldest)]
    return Parameter(
        f"age_{shift.name}",
        "age",
        typical=(shift.youngest + shift.oldest) / 2,
        lower=shift.youngest,
        upper=shift.oldest,
        jumps=tuple(np.unique(passed).tolist()),
    )
