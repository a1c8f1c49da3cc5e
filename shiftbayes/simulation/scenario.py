"""A process with all its settings, run until it meets the conditioning."""

import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shiftbayes.errors import InputError
from shiftbayes.model.laws import CONSTANT, Laws, RegimeRate
from shiftbayes.model.shift import MAIN, Shift
from shiftbayes.simulation.forward import History, Rates, Schedule, TabledRates
from shiftbayes.trees.dated_tree import DatedTree

MAX_SPECIES = 1_000_000
FUNCTION_CELLS = 4096  # only a user's function is not exactly exponential between its corners


@dataclass(frozen=True)
class Simulation:
    """A simulated tree and its truth.

    Attributes:
        tree: The sampled survivors. Labels start with their regime, such as M or S.
        shifts: The true shifts, ready for `Model`. One that left no tip, which only
            `condition="crown"` allows, is left out.
        condition: The conditioning that was applied.
        seed: With `replicate`, what repeats this tree.
    """

    tree: DatedTree
    shifts: tuple[Shift, ...]
    condition: str
    seed: int
    replicate: int


class Event(NamedTuple):
    """At `age`, a species of `parent` starts regime `name`; if `optional`, it may die out."""

    name: str
    parent: str
    age: float
    optional: bool = False


class Scenario:
    """Every setting but the seed. They are taken as checked."""

    def __init__(
        self,
        laws: Laws,
        params: Mapping[str, float],
        events: list[Event],
        *,
        origin_age: float,
        founders: int,
        condition: str,
        sampling: float,
        max_species: int = MAX_SPECIES,
    ) -> None:
        self.events, self.condition, self.sampling = events, condition, sampling
        self.origin_age, self.founders, self.max_species = origin_age, founders, max_species
        self._starts = {MAIN: origin_age} | {event.name: event.age for event in events}
        self._rates = {
            name: _schedule(laws[name], params, age) for name, age in self._starts.items()
        }

    def run(self, seed: int, replicate: int, attempt: int = 0) -> Simulation:
        rng = random.Random(f"{seed}/{replicate}" + f"/{attempt}" * bool(attempt))
        history = History(self.founders, self.max_species, rng)
        tips = self._regime(MAIN, list(range(self.founders)), history, rng)
        tree, regimes = history.reconstruct(tips, self.origin_age)
        shifts = []
        for event in self.events:
            inside = self._descendants(event.name)
            clade = [
                label for label, one in zip(tree.labels, regimes, strict=True) if one in inside
            ]
            if span := list(dict.fromkeys(clade[:1] + clade[-1:])):
                shifts.append(Shift(span, event.age, name=event.name))
        return Simulation(tree, tuple(shifts), self.condition, seed, replicate)

    def _regime(
        self, name: str, founders: list[int], history: History, rng: random.Random
    ) -> dict[int, str]:
        """The tips of a regime and of those inside it.

        A part of the process that is independent of the rest, and has to survive, is repeated on
        its own. That gives the same trees as repeating whole runs, and far sooner when survival is
        rare.
        """
        rates, size = self._rates[name], len(history.parents)
        events = sorted((e for e in self.events if e.parent == name), key=lambda event: -event.age)
        ages = [self._starts[name], *(event.age for event in events), 0.0]
        kept = [1.0] * len(events) + [self.sampling]
        while True:
            living = [
                branch
                for founder in founders
                for branch in history.grow_survivors(founder, rates, ages[0], ages[1], kept[0])
            ]
            chosen: list[int] = []
            while living and len(chosen) < len(events):
                chosen.append(living.pop(int(rng.random() * len(living))))
                step = len(chosen)
                living = history.grow(living, rates, ages[step], ages[step + 1], kept[step])
            tips, needed = dict.fromkeys(living, name), {}
            for event, branch in zip(events, chosen, strict=False):
                if event.optional:
                    left = history.grow(
                        [branch], self._rates[event.name], event.age, 0, self.sampling
                    )
                    tips |= dict.fromkeys(left, event.name)
                else:
                    needed[branch] = event.name
            counted = [*tips] if self.condition == "all" else [*tips, *needed]
            if len(chosen) == len(events) and (
                not events or history.ancestors(counted).issuperset(founders)
            ):
                break
            history.rewind(size)
        for branch, inner in needed.items():
            tips |= self._regime(inner, [branch], history, rng)
        return tips

    def _descendants(self, name: str) -> set[str]:
        return {name}.union(*(self._descendants(e.name) for e in self.events if e.parent == name))


def _schedule(pair: tuple[RegimeRate, ...], params: Mapping[str, float], start: float) -> Schedule:
    if all(rate.law == CONSTANT for rate in pair):
        return Rates(*(params[rate.names[0]] for rate in pair))
    corners = np.concatenate([rate.law.corners for rate in pair])
    cells = FUNCTION_CELLS if any(rate.law.function for rate in pair) else 32
    edges = np.union1d(np.linspace(0, start, cells + 1), corners[(corners > 0) & (corners < start)])
    inset = 1e-9 * np.diff(edges)  # a jump at an edge belongs to neither cell
    with np.errstate(over="ignore"):
        young, old = (
            np.array([rate.at(ages, params) for rate in pair])
            for ages in (np.nextafter(edges[:-1] + inset, np.inf), edges[1:] - inset)
        )
    if not np.isfinite(young + old).all():
        raise InputError(f"A rate of regime {pair[0].regime} overflows. Give a smaller slope.")
    return TabledRates(edges, young, old)
