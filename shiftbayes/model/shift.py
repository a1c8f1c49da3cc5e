"""A shift in rates, and its place on a tree."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

from shiftbayes.errors import InputError, finite_number, listing
from shiftbayes.trees.clades import common_ancestor
from shiftbayes.trees.dated_tree import DatedTree
from shiftbayes.trees.dating import ROUNDING

MAIN = "M"


@dataclass(frozen=True)
class Shift:
    """A change of rates on the branch above the common ancestor of `tips`.

    Attributes:
        tips: Labels that span the shifted clade. One label means that tip's own branch.
        age: Time before the present, in the tree's unit. If None, it is the parameter
            `age_<name>`, estimated along the branch.
        name: What the regime's parameters end in; "S" by default.
    """

    tips: Sequence[str]
    age: float | None = None
    _: KW_ONLY
    name: str | None = None

    def __post_init__(self) -> None:
        tips = (self.tips,) if isinstance(self.tips, str) else tuple(self.tips)
        if not tips or not all(isinstance(tip, str) and tip for tip in tips):
            raise InputError(f"A shift needs one or more tip labels as text, not {self.tips!r}.")
        object.__setattr__(self, "tips", tuple(str(tip) for tip in tips))
        if self.age is not None:
            object.__setattr__(self, "age", finite_number(self.age, "A shift's age"))
        if self.name is not None and (self.name == MAIN or not re.fullmatch(r"\w+", self.name)):
            raise InputError(
                f"A shift cannot be named {self.name!r}. Use letters, digits and underscores, "
                f"and not {MAIN!r}, which is the main clade."
            )


class PlacedShift(NamedTuple):
    """A shift on the branch above `node`, which runs from age `oldest` to age `youngest`."""

    name: str
    tips: tuple[str, ...]
    size: int
    node: int
    youngest: float
    oldest: float
    age: float | None


def place(shift: Shift, tree: DatedTree, stem_age: float | None) -> PlacedShift:
    """Find the shift's branch, and check that its age lies on it, ends included."""
    node = common_ancestor(tree, shift.tips)
    clade = f"the branch above {listing(shift.tips)}"
    if node:
        oldest = float(tree.ages[tree.parents[node]])
    elif stem_age is not None:
        oldest = stem_age
    else:
        raise InputError(
            f"The common ancestor of {listing(shift.tips)} is the root, so the clade is the whole "
            "tree and no main clade is left. Name tips that span a smaller clade."
        )
    youngest, age = float(tree.ages[node]), shift.age
    if oldest == 0:
        raise InputError(f"A shift cannot lie on {clade}: it is of age 0. Name a larger clade.")
    if age is not None:
        # An end of the branch, as printed below or by another program, is on the branch.
        slack = ROUNDING**2 * oldest
        if age <= 0 or not youngest - slack <= age <= oldest + slack:
            raise InputError(
                f"Age {age:.8g} is off {clade}, which runs from {youngest:.8g} to {oldest:.8g} "
                "before the present. Give a positive age in that range, or none to estimate it."
            )
        # The likelihood jumps at every split, so rounding must not decide a tie with one.
        tied = tree.ages[abs(tree.ages - age) <= 1e-12 * age]
        age = min(max(float(tied.max(initial=age)), youngest), oldest)
    elif youngest == oldest:
        age = oldest
    size = len(tree.clade_labels(node))
    return PlacedShift(shift.name or "S", tuple(shift.tips), size, node, youngest, oldest, age)
