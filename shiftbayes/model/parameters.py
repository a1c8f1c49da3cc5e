"""A model's parameters: their ranges and sizes, and which are fixed or tied."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shiftbayes.conditions import check_sampling
from shiftbayes.errors import InputError, finite_number, listing, nearest_names
from shiftbayes.model.diversity_laws import DiversityLaw, check_capacity


@dataclass(frozen=True)
class Parameter:
    """What inference needs to know of a parameter.

    Attributes:
        name: Such as "lambda_M".
        kind: "speciation", "extinction", "slope", "capacity" (K), "coefficient" (of a user's
            function), "fraction" (of sampling), "transition" (between states) or "age".
        typical: A rough size from the tree, in its unit of time. It sets starting points and
            step sizes, never a result.
        splits: How many splits inform it.
        lower, upper: Its range, ends included.
        jumps: Values inside the range, ascending, at which the likelihood is discontinuous. At a
            jump it takes the value from above.
        level: For a slope, the rate that it bends.
        law: The law of diversity dependence that it enters.
    """

    name: str
    kind: str
    typical: float
    splits: int = 0
    lower: float = 0.0
    upper: float = math.inf
    jumps: tuple[float, ...] = ()
    level: str | None = None
    law: DiversityLaw | None = None

    @property
    def is_rate(self) -> bool:
        return self.kind in ("speciation", "extinction", "transition")

    @property
    def is_scale(self) -> bool:
        """Whether it is thought of in multiples."""
        return self.is_rate or self.kind == "capacity"

    @property
    def in_power_law(self) -> bool:
        return self.law is not None and self.law.power

    @property
    def middle(self) -> float:
        """A neutral value."""
        if self.kind == "slope":
            return 0.0
        if self.kind == "capacity":
            return 2 * self.typical
        return (
            self.typical
            if self.is_rate or self.kind == "fraction"
            else (self.lower + self.upper) / 2
        )

    def check(self, value: Any) -> float:
        if self.kind == "capacity":
            return check_capacity(value, self.name)
        if self.kind == "fraction":
            return check_sampling(value, self.name)
        number = finite_number(value, self.name)
        if not self.lower <= number <= self.upper:
            allowed = "must not be negative"
            if not self.is_rate:
                where = "on its branch" if self.kind == "age" else "in its range"
                allowed = f"must lie {where}, from {self.lower:.8g} to {self.upper:.8g}"
            raise InputError(f"{self.name} {allowed}, but is {number:.8g}.")
        return number


def check_name(name: str, known: Sequence[str]) -> str:
    if name not in known:
        nearest = nearest_names(str(name), known)
        hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
        raise InputError(f"The model has no parameter {name!r}. {hint}It has {listing(known, 12)}.")
    return name


class Parameters:
    """All of a model's parameters, each of them free, fixed, or tied to a free one.

    Attributes:
        names: All the names.
        free: The parameters that are estimated.
        fixed: The value of each fixed parameter, and of each that is tied to a fixed one.
        tied: The free parameter that each other one equals.
    """

    def __init__(
        self, every: Sequence[Parameter], fixed: Mapping[str, float], tied: Mapping[str, str]
    ) -> None:
        self._by_name = {parameter.name: parameter for parameter in every}
        self.names = tuple(self._by_name)
        self.fixed = {name: self[name].check(value) for name, value in fixed.items()}
        self.tied: dict[str, str] = {}
        for name in tied:
            if name in fixed:
                raise InputError(f"{name} is both fixed and tied. Choose one.")
            leader = self._follow(name, tied)
            if leader in self.fixed:
                self.fixed[name] = self.fixed[leader]
            else:
                self.tied[name] = leader
        for name, value in self.fixed.items():
            if value == 0 and self[name].kind == "speciation" and self[name].splits:
                raise InputError(f"{name} cannot be fixed at 0, because its regime has splits.")
            if value == 0 and self[name].kind == "age":
                raise InputError(f"{name} cannot be fixed at 0. Give an age before the present.")
        self.free = tuple(
            self._pooled(parameter)
            for parameter in every
            if parameter.name not in self.fixed and parameter.name not in self.tied
        )

    def __getitem__(self, name: str) -> Parameter:
        return self._by_name[check_name(name, self.names)]

    @property
    def free_names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.free)

    def complete(self, free: Mapping[str, Any]) -> dict[str, Any]:
        """Values for all the parameters, from those of the free ones."""
        values = {**free, **self.fixed}
        return {name: values[self.tied.get(name, name)] for name in self.names}

    def free_values(self, params: Mapping[str, Any]) -> list[Any]:
        """The free parameters' values in order. Unknown and missing names are errors."""
        for name in params:
            check_name(name, self.names)
        if missing := [name for name in self.free_names if name not in params]:
            raise InputError(f"No value was given for {listing(missing)}.")
        return [params[name] for name in self.free_names]

    def _follow(self, name: str, tied: Mapping[str, str]) -> str:
        chain = [name]
        while chain[-1] in tied:
            follower, leader = self[chain[-1]], self[tied[chain[-1]]]
            if "age" in (follower.kind, leader.kind):
                raise InputError(
                    f"{follower.name} cannot be tied to {leader.name}: tie rates only."
                )
            if (follower.lower, follower.upper) != (leader.lower, leader.upper):
                raise InputError(
                    f"{follower.name} cannot be tied to {leader.name}, which has another range. "
                    "Tie a rate to a rate, and a slope to a slope."
                )
            if leader.kind == "capacity" and follower.in_power_law != leader.in_power_law:
                raise InputError(
                    f"{follower.name} cannot be tied to {leader.name}: one K cannot serve both a "
                    "linear and a power law. Use one kind."
                )
            if leader.name in chain:
                raise InputError(
                    f"The ties run in a circle: {' = '.join([*chain, leader.name])}. Remove one."
                )
            chain.append(leader.name)
        return chain[-1]

    def _pooled(self, leader: Parameter) -> Parameter:
        """A parameter that others are tied to is informed by their splits too."""
        group = [leader, *(self[name] for name, to in self.tied.items() if to == leader.name)]
        best_known = max(group, key=lambda parameter: parameter.splits)
        laws = sorted((one.law for one in group if one.law), key=lambda law: not law.power)
        return replace(
            leader, typical=best_known.typical, splits=best_known.splits, law=next(iter(laws), None)
        )
