"""The bounds that a law of diversity dependence sets on one parameter, given the others."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from shiftbayes.errors import InputError
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.model import Model
from shiftbayes.model.regulation import Regulation


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Floors:
    """Speciation is above extinction, and K high enough for the tree.

    `places` has each rule's lambda, mu and K, among the sampled values followed by `fixed`.
    """

    fixed: Floats
    needed: Floats
    least_turnovers: Floats  # mu / lambda, for the highest K that is allowed
    rules: tuple[Regulation, ...] = field(metadata={"static": True})
    places: tuple[tuple[int, ...], ...] = field(metadata={"static": True})

    def narrowed(self, kind: str, values: Any, lower: Any, upper: Any) -> tuple[Any, Any]:
        """The ranges of each "speciation" or "capacity", cut to what the `values` allow."""
        xp, numbers = values.__array_namespace__(), np.arange(len(values))
        every = xp.concatenate([values, self.fixed])
        rows = zip(self.rules, self.needed, self.least_turnovers, self.places, strict=True)
        for rule, needed, turnover, (birth, death, capacity) in rows:
            if kind == "capacity":
                floor = rule._replace(needed=needed).floor(every[birth], every[death])
                lower = xp.where(numbers == capacity, xp.maximum(lower, floor), lower)
            elif rule.law.balanced and birth != death:
                lower = xp.where(numbers == birth, xp.maximum(lower, every[death]), lower)
                ceiling = every[death] / xp.maximum(turnover, 1e-100)
                upper = xp.where(
                    (numbers == birth) & (turnover > 0), xp.minimum(upper, ceiling), upper
                )
        return lower, upper


def binding_rules(model: Model) -> list[Regulation]:
    """With K fixed at infinity, a law asks for nothing."""
    return [r for r in model.regulations if model.parameters.fixed.get(r.capacity) != np.inf]


def floors_for(model: Model, ranges: Floats) -> tuple[Floors | None, Floats]:
    """Also the sampled `ranges`, with extinction's cut to what some speciation allows."""
    if not (rules := binding_rules(model)):
        return None, ranges
    parameters = model.parameters
    names = [*parameters.free_names[: len(ranges)], *parameters.fixed]
    places = [tuple(names.index(parameters.tied.get(n, n)) for n in rule.names) for rule in rules]
    ends = np.vstack([ranges, np.repeat(list(parameters.fixed.values()), 2).reshape(-1, 2)])
    turnovers = []
    for rule, (birth, death, capacity) in zip(rules, places, strict=True):
        turnovers.append(
            1 - ends[capacity, 1] / rule.needed if rule.needed and rule.law.has_ceiling else 0
        )
        if rule.law.balanced and birth != death and death < len(ranges):
            ends[death] = np.clip(
                ends[death], max(turnovers[-1], 0) * ends[birth, 0], ends[birth, 1]
            )
        slowest = max(ends[birth, 0], 1e-100)
        if ends[capacity, 1] <= rule.floor(slowest, min(ends[death, 1], slowest)):
            raise InputError(
                f"{rule.capacity} is too small for the tree: it can be at most "
                f"{ends[capacity, 1]:g}, "
                f"but regime {rule.regime} had to speciate among {rule.needed:,} species. Allow a "
                f"higher {rule.capacity}."
            )
    return Floors(
        np.array(list(parameters.fixed.values()), float),
        np.array([rule.needed for rule in rules], float),
        np.maximum(turnovers, 0.0),
        tuple(rule._replace(needed=0) for rule in rules),
        tuple(places),
    ), ends[: len(ranges)]
