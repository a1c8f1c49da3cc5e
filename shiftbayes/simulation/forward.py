"""One run of the birth-death process, event by event, and the tree that its survivors leave."""

import math
import random
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shiftbayes.errors import InputError
from shiftbayes.trees.dated_tree import DatedTree


class Rates(NamedTuple):
    speciation: float
    extinction: float


@dataclass
class History:
    """Every branch that has existed, numbered so that parents come first.

    A branch ends when it splits in two or dies. The founders have the parent -1.
    """

    max_species: int
    parents: list[int]
    split_ages: dict[int, float] = field(default_factory=dict)
    events: int = 0

    def grow(
        self, living: list[int], rates: Rates, old: float, young: float, rng: random.Random
    ) -> None:
        """Let the `living` branches split and die from age `old` to `young`. Changes `living`."""
        total = rates.speciation + rates.extinction
        age, parents, uniform = old, self.parents, rng.random
        while living and total:
            age += math.log(1 - uniform()) / (total * len(living))
            if age <= young:
                return
            self.events += 1
            place = int(uniform() * len(living))
            branch = living[place]
            if uniform() * total >= rates.speciation:
                living[place] = living[-1]
                living.pop()
                continue
            self.split_ages[branch] = age
            living[place] = len(parents)
            living.append(len(parents) + 1)
            parents += (branch, branch)
            # Dropping large runs and trying again would bias the trees, so this is an error.
            if len(self.split_ages) >= self.max_species:
                raise InputError(
                    f"The process passed {self.max_species:,} species, living and extinct. Lower "
                    "the rates or the age, or raise --max-species (max_species)."
                )

    def ancestors(self, tips: list[int]) -> set[int]:
        """`tips` and every branch that they descend from."""
        found: set[int] = set()
        for branch in tips:
            while branch >= 0 and branch not in found:
                found.add(branch)
                branch = self.parents[branch]
        return found

    def reconstruct(self, prefixes: dict[int, str], origin_age: float) -> DatedTree:
        """The tree of the branches in `prefixes`, each labelled by its prefix and a number."""
        children: dict[int, list[int]] = {}
        for branch in sorted(self.ancestors(list(prefixes))):
            children.setdefault(self.parents[branch], []).append(branch)
        parents: list[int] = []
        ages: list[float] = []
        labels: list[str] = []
        pending = [(-1, -1)]
        while pending:
            branch, parent = pending.pop()
            while len(children.get(branch, ())) == 1:
                branch = children[branch][0]
            if branch in children:
                pending.extend((child, len(parents)) for child in children[branch])
                ages.append(self.split_ages.get(branch, origin_age))
            else:
                labels.append(f"{prefixes[branch]}{len(labels) + 1}")
                ages.append(0.0)
            parents.append(parent)
        return DatedTree(np.array(parents), np.array(ages), tuple(labels))
