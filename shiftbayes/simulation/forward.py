"""The birth-death process, event by event, and the tree that its survivors leave."""

import math
import random
from typing import NamedTuple

import numpy as np

from shiftbayes.errors import SimulationLimitError
from shiftbayes.trees.dated_tree import DatedTree

MAX_WASTED_BRANCHES = 10_000_000


class Rates(NamedTuple):
    speciation: float
    extinction: float


class History:
    """Every branch that has existed, numbered so that parents come first.

    A branch ends when it splits in two or dies. The founders have the parent -1.
    """

    def __init__(self, founders: int, max_species: int, rng: random.Random) -> None:
        self.parents = [-1] * founders
        self.split_ages: dict[int, float] = {}  # read only for branches that have children
        self._max_species, self._rng, self._wasted = max_species, rng, 0

    def grow(
        self, start: list[int], rates: Rates, old: float, young: float, sampling: float = 1.0
    ) -> list[int]:
        """Let branches split and die from age `old` to `young`: a sample of those then alive."""
        total = rates.speciation + rates.extinction
        living, age, parents, uniform = list(start), old, self.parents, self._rng.random
        while living and total:
            age += math.log(1 - uniform()) / (total * len(living))
            if age <= young:
                break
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
            if len(parents) >= 2 * self._max_species:
                raise SimulationLimitError(
                    f"The process passed {self._max_species:,} species, living and extinct. Lower "
                    "the rates or the age, or raise --max-species (max_species)."
                )
        return [branch for branch in living if uniform() < sampling]

    def grow_survivors(
        self, branch: int, rates: Rates, old: float, young: float, sampling: float = 1.0
    ) -> list[int]:
        """As `grow` for one branch, but over again until it leaves a descendant."""
        size = len(self.parents)
        while not (survivors := self.grow([branch], rates, old, young, sampling)):
            self.rewind(size)
        return survivors

    def rewind(self, size: int) -> None:
        """Forget all but the first `size` branches, to try again."""
        self._wasted += len(self.parents) - size + 5  # even a run without a split takes time
        del self.parents[size:]
        if self._wasted > MAX_WASTED_BRANCHES:
            raise SimulationLimitError(
                "The process almost never meets the conditioning. Raise speciation or sampling, "
                "or lower extinction or the age."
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
