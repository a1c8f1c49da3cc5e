"""The bounds that a law of diversity dependence sets on one parameter, given the others."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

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
    rules: tuple[Regulation, ...] = field(metadata={"static": True})
    places: tuple[tuple[int, ...], ...] = field(metadata={"static": True})

    def under(self, kind: str, values: Any, anchors: Any) -> Any:
        """`anchors`, raised for each "speciation" or "capacity" to what the `values` allow."""
        xp = values.__array_namespace__()
        every = xp.concatenate([values, self.fixed])
        for rule, needed, (birth, death, capacity) in zip(
            self.rules, self.needed, self.places, strict=True
        ):
            if kind == "capacity":
                place, floor = (
                    capacity,
                    rule._replace(needed=needed).floor(every[birth], every[death]),
                )
            elif rule.law.balanced and birth != death:
                place, floor = birth, every[death]
            else:
                continue
            anchors = xp.where(np.arange(len(values)) == place, xp.maximum(anchors, floor), anchors)
        return anchors


def binding_rules(model: Model) -> list[Regulation]:
    """With K fixed at infinity, a law asks for nothing."""
    return [r for r in model.regulations if model.parameters.fixed.get(r.capacity) != np.inf]


def floors_for(model: Model, ranges: Floats) -> tuple[Floors | None, Floats]:
    """Also the sampled `ranges`, with extinction's cut to the highest speciation."""
    if not (rules := binding_rules(model)):
        return None, ranges
    parameters, ranges = model.parameters, ranges.copy()
    names = [*parameters.free_names[: len(ranges)], *parameters.fixed]
    places = [tuple(names.index(parameters.tied.get(n, n)) for n in rule.names) for rule in rules]
    highest = [*ranges[:, 1], *parameters.fixed.values()]
    for rule, (birth, death, _) in zip(rules, places, strict=True):
        if rule.law.balanced and death < len(ranges):
            ranges[death, 1] = min(ranges[death, 1], highest[birth])
    return Floors(
        np.array(list(parameters.fixed.values()), float),
        np.array([rule.needed for rule in rules], float),
        tuple(rule._replace(needed=0) for rule in rules),
        tuple(places),
    ), ranges
