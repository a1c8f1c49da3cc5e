"""A shift in rates, and its place on a tree."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftbayes.errors import InputError, finite_number, listing
from shiftbayes.model.sampling import Fraction, check_fraction
from shiftbayes.trees.clades import common_ancestor
from shiftbayes.trees.dated_tree import DatedTree

MAIN = "M"
LINEAGES = ("observed", "unobserved", "any")


@dataclass(frozen=True)
class Shift:
    """A change of rates on the branch above the common ancestor of `tips`, or on an unnamed one.

    Attributes:
        tips: Labels that span the shifted clade. One label means that tip's own branch.
        age: Time before the present, in the tree's unit. If None, it is the parameter
            `age_<name>`, estimated along the branch.
        lineage: In place of `tips`, and with an age: "observed" for any lineage of the tree
            (eq. 21), "unobserved" for one that left no tip (eq. 22), or "any" (eq. 23).
        name: What the regime's parameters end in; By default it is "S", or "S1", "S2", ...
            in a model with several shifts.
        sampling: The chance that a living species of the new regime is in the tree, or a NumPyro
            distribution as its prior. By default it is that of the lineage before the shift.
    """

    tips: Sequence[str] = ()
    age: float | None = None
    _: KW_ONLY
    lineage: str | None = None
    name: str | None = None
    sampling: Fraction | None = None

    def __post_init__(self) -> None:
        tips = (self.tips,) if isinstance(self.tips, str) else tuple(self.tips or ())
        if self.lineage is not None:
            self._check_lineage(tips)
        elif not tips or not all(isinstance(tip, str) and tip for tip in tips):
            raise InputError(f"A shift needs one or more tip labels as text, not {self.tips!r}.")
        object.__setattr__(self, "tips", tuple(str(tip) for tip in tips))
        if self.age is not None:
            object.__setattr__(self, "age", finite_number(self.age, "A shift's age"))
        if self.name is not None:
            check_shift_name(self.name)
        if self.sampling is not None:
            fraction = check_fraction(self.sampling, "A shift's sampling fraction")
            object.__setattr__(self, "sampling", fraction)

    def _check_lineage(self, tips: tuple[str, ...]) -> None:
        if self.lineage not in LINEAGES:
            raise InputError(f"Unknown lineage {self.lineage!r}. Choose from {listing(LINEAGES)}.")
        if tips:
            raise InputError("A shift takes either tips or a lineage, not both.")
        if self.age is None:
            raise InputError(f"A shift on {self.lineage!r} lineages needs an age. Give one.")


def check_shift_name(name: str) -> str:
    if (
        not isinstance(name, str)
        or name in (MAIN, "lambda", "mu")
        or not re.fullmatch(r"\w+", name)
    ):
        raise InputError(
            f"A shift cannot be named {name!r}. Use letters, digits and underscores, and neither "
            f"{MAIN!r}, which is the main clade, nor the name of a rate."
        )
    return name


def default_names(shifts: int) -> list[str]:
    return ["S"] if shifts == 1 else [f"S{number + 1}" for number in range(shifts)]


def check_regimes(given: Iterable[str], regimes: Collection[str], what: str) -> None:
    if unknown := [name for name in given if name not in regimes]:
        raise InputError(
            f"{what} were given for {unknown[0]!r}, which is no regime. The model has "
            f"{listing(regimes)}."
        )


def names_of(shifts: Sequence[Shift]) -> list[str]:
    return [one.name or name for one, name in zip(shifts, default_names(len(shifts)), strict=True)]


class MappedShift(NamedTuple):
    """A shift out of regime `parent`, on the branch above `node`, between two ages."""

    name: str
    tips: tuple[str, ...]
    size: int
    node: int
    youngest: float
    oldest: float
    age: float | None
    parent: str = MAIN

    @property
    def ages(self) -> tuple[float, float]:
        """The youngest and the oldest age that it can have."""
        return (self.youngest, self.oldest) if self.age is None else (self.age, self.age)

    @property
    def settings(self) -> dict[str, Any]:
        place = {"tips": list(self.tips), "size": self.size, "age": self.age}
        branch = [self.youngest, self.oldest]
        return {"name": self.name, "parent": self.parent, **place, "branch": branch}


class UnmappedShift(NamedTuple):
    """A shift at `age`, which the branches above `nodes` cross."""

    name: str
    lineage: str
    nodes: NDArray[np.intp]
    age: float
    origin_age: float
    parent: str = MAIN

    @property
    def ages(self) -> tuple[float, float]:
        return self.age, self.age

    @property
    def settings(self) -> dict[str, Any]:
        return {"name": self.name, "parent": self.parent, "lineage": self.lineage, "age": self.age}

    def on(self, node: int) -> MappedShift:
        """As a term of the likelihood's sum, with no labels and no size."""
        return MappedShift(self.name, (), 0, node, 0.0, self.origin_age, self.age)


def place(
    shift: Shift, name: str, tree: DatedTree, stem_age: float | None
) -> MappedShift | UnmappedShift:
    """Find the shift's branch or branches, and check its age."""
    if shift.lineage is not None and shift.age is not None:
        origin = stem_age or tree.crown_age
        age = _age_on(tree, shift.age, "the tree", 0.0, origin)
        cut = min(age, float(np.nextafter(origin, 0)))
        nodes = np.flatnonzero((tree.ages <= cut) & (cut < tree.branch_tops(origin)))
        return UnmappedShift(name, shift.lineage, nodes, age, origin)

    node = common_ancestor(tree, shift.tips)
    branch = f"the branch above {listing(shift.tips)}"
    if node:
        oldest = float(tree.ages[tree.parents[node]])
    elif stem_age is not None:
        oldest = stem_age
    else:
        raise InputError(
            f"The common ancestor of {listing(shift.tips)} is the root, so the clade is the whole "
            "tree and no main clade is left. Name tips that span a smaller clade."
        )
    if oldest == 0:
        raise InputError(f"A shift cannot lie on {branch}: it is of age 0. Name a larger clade.")
    youngest = float(tree.ages[node])
    known = oldest if youngest == oldest else None
    if shift.age is not None:
        known = _age_on(tree, shift.age, branch, youngest, oldest)
    size = len(tree.clade_labels(node))
    return MappedShift(name, tuple(shift.tips), size, node, youngest, oldest, known)


def _age_on(tree: DatedTree, age: float, what: str, youngest: float, oldest: float) -> float:
    # An end of the range, as printed below or by another program, is inside it.
    slack = 1e-6 * oldest
    if age <= 0 or not youngest - slack <= age <= oldest + slack:
        raise InputError(
            f"Age {age:.8g} is off {what}, which runs from {youngest:.8g} to {oldest:.8g} "
            "before the present. Give a positive age in that range."
        )
    # The likelihood jumps at every split, so rounding must not decide a tie with one.
    tied = tree.ages[abs(tree.ages - age) <= 1e-12 * age]
    return min(max(float(tied.max(initial=age)), youngest), oldest)
