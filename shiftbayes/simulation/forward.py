"""The birth-death process, event by event, and the tree that its survivors leave."""

import math
import random
from bisect import bisect_left
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shiftbayes.errors import SimulationLimitError
from shiftbayes.model.laws import numbered
from shiftbayes.trees.dated_tree import DatedTree

MAX_WASTED_BRANCHES = 10_000_000


class Rates(NamedTuple):
    speciation: float
    extinction: float

    def next_event(self, age: float, species: int, uniform: Callable[[], float]) -> float:
        total = self.speciation + self.extinction
        return age + math.log(1 - uniform()) / (total * species) if total else -math.inf

    def splits(self, age: float, uniform: Callable[[], float]) -> bool:
        return uniform() * (self.speciation + self.extinction) < self.speciation


class TabledRates:
    """Rates that are exponential in age between `edges`, from their `young` and `old` values there.

    Events are proposed at each cell's highest rate, and thinned to the true one.
    """

    def __init__(self, edges: Any, young: Any, old: Any) -> None:
        ceilings = np.maximum(young, old).sum(axis=0)
        self._hazards = np.append(0, np.cumsum(ceilings * np.diff(edges))).tolist()
        self._edges, self._ceilings = edges.tolist(), ceilings.tolist()
        self._young, self._old = young.tolist(), old.tolist()

    def next_event(self, age: float, species: int, uniform: Callable[[], float]) -> float:
        cell = self._cell(age)
        hazard = self._hazards[cell] + (age - self._edges[cell]) * self._ceilings[cell]
        while (hazard := hazard + math.log(1 - uniform()) / species) > 0:
            cell = min(bisect_left(self._hazards, hazard), len(self._ceilings)) - 1
            age = self._edges[cell] + (hazard - self._hazards[cell]) / self._ceilings[cell]
            if uniform() * self._ceilings[cell] < sum(self._at(age, cell)):
                return age
        return -math.inf

    def splits(self, age: float, uniform: Callable[[], float]) -> bool:
        return Rates(*self._at(age, self._cell(age))).splits(age, uniform)

    def _cell(self, age: float) -> int:
        return bisect_left(self._edges, age, 1, len(self._ceilings)) - 1

    def _at(self, age: float, cell: int) -> list[float]:
        part = (age - self._edges[cell]) / (self._edges[cell + 1] - self._edges[cell])
        part = min(max(part, 0.0), 1.0)
        return [self._young[n][cell] ** (1 - part) * self._old[n][cell] ** part for n in (0, 1)]


Schedule = Rates | TabledRates


class Sampling(NamedTuple):
    regime: str
    fraction: float


ALL = Sampling("", 1.0)


class History:
    """Every branch that has existed, numbered so that parents come first.

    A branch ends when it splits in two or dies. The founders have the parent -1.
    """

    def __init__(self, founders: int, max_species: int, rng: random.Random) -> None:
        self.parents = [-1] * founders
        self.split_ages: dict[int, float] = {}  # read only for branches that have children
        self.unsampled: list[tuple[str, int]] = []  # a regime, and a number of its living species
        self.uniform, self._max_species, self._wasted = rng.random, max_species, 0

    def grow(
        self, start: list[int], rates: Schedule, old: float, young: float, sampling: Sampling = ALL
    ) -> list[int]:
        """Let branches split and die from age `old` to `young`: a sample of those then alive."""
        living, age, uniform, end = list(start), old, self.uniform, self.end
        next_event, splits = rates.next_event, rates.splits
        while living:
            age = next_event(age, len(living), uniform)
            if age <= young:
                break
            end(living, int(uniform() * len(living)), age, splits(age, uniform))
        return self.sample(living, sampling)

    def end(self, living: list[int], place: int, age: float, splits: bool) -> None:
        """The branch at `place` splits or dies."""
        branch, parents = living[place], self.parents
        if not splits:
            living[place] = living[-1]
            living.pop()
            return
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

    def sample(self, living: list[int], sampling: Sampling) -> list[int]:
        uniform, fraction = self.uniform, sampling.fraction
        kept = [branch for branch in living if uniform() < fraction]
        if len(kept) < len(living):
            self.unsampled.append((sampling.regime, len(living) - len(kept)))
        return kept

    def grow_survivors(
        self, branch: int, rates: Schedule, old: float, young: float, sampling: Sampling = ALL
    ) -> list[int]:
        """As `grow` for one branch, but over again until it leaves a descendant."""
        mark = self.mark()
        while not (survivors := self.grow([branch], rates, old, young, sampling)):
            self.rewind(*mark)
        return survivors

    def mark(self) -> tuple[int, int]:
        return len(self.parents), len(self.unsampled)

    def rewind(self, size: int, samples: int, overhead: int = 5) -> None:
        """Forget all since a `mark`, to try again. A run also costs `overhead` branches."""
        self._wasted += len(self.parents) - size + overhead
        del self.parents[size:], self.unsampled[samples:]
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

    def reconstruct(
        self, regimes: dict[int, str], origin_age: float
    ) -> tuple[DatedTree, list[int]]:
        """The tree of the branches in `regimes`, whose names begin the labels; and its tips."""
        children: dict[int, list[int]] = {}
        for branch in sorted(self.ancestors(list(regimes))):
            children.setdefault(self.parents[branch], []).append(branch)
        parents: list[int] = []
        ages: list[float] = []
        tips: list[int] = []
        pending = [(-1, -1)]
        while pending:
            branch, parent = pending.pop()
            while len(children.get(branch, ())) == 1:
                branch = children[branch][0]
            if branch in children:
                pending.extend((child, len(parents)) for child in children[branch])
                ages.append(self.split_ages.get(branch, origin_age))
            else:
                tips.append(branch)
                ages.append(0.0)
            parents.append(parent)
        labels = tuple(numbered(regimes[tip], number) for number, tip in enumerate(tips, 1))
        return DatedTree(np.array(parents), np.array(ages), labels), tips
