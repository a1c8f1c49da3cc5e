"""A process with all its settings, run until it meets the conditioning."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from shiftbayes.errors import InputError
from shiftbayes.model.laws import CONSTANT, Laws, RegimeRate, depends_on_diversity
from shiftbayes.model.sampling import CladeSampling
from shiftbayes.model.shift import MAIN, Shift
from shiftbayes.simulation.competition import CountedRates, compete
from shiftbayes.simulation.forward import ALL, History, Rates, Sampling, Schedule, TabledRates
from shiftbayes.simulation.naming import RandomClades, named_clades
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
        missing: By regime, how many living species are not in the tree.
        sampling: Ready for `Model`: the main regime's fraction, or the named clades.
    """

    tree: DatedTree
    shifts: tuple[Shift, ...]
    condition: str
    seed: int
    replicate: int
    missing: dict[str, int] = field(default_factory=dict)
    sampling: float | CladeSampling = 1.0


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
        sampling: float | Mapping[str, float] | RandomClades,
        shared_diversity: bool = False,
        max_species: int = MAX_SPECIES,
    ) -> None:
        self.events, self.condition, self.shared = events, condition, shared_diversity
        self._naming = sampling if isinstance(sampling, RandomClades) else None
        fractions: Any = sampling
        if not isinstance(sampling, Mapping):
            fractions = dict.fromkeys(laws, 1.0 if self._naming else sampling)
        self._samplings = {name: Sampling(name, fractions[name]) for name in laws}
        self.origin_age, self.founders, self.max_species = origin_age, founders, max_species
        self._starts = {MAIN: origin_age} | {event.name: event.age for event in events}
        self._counted = {
            name: CountedRates(pair, params)
            for name, pair in laws.items()
            if shared_diversity or depends_on_diversity(pair)
        }
        self._rates = {
            name: _schedule(laws[name], params, age)
            for name, age in self._starts.items()
            if name not in self._counted
        }

    def run(self, seed: int, replicate: int, attempt: int = 0) -> Simulation:
        rng = random.Random(f"{seed}/{replicate}" + f"/{attempt}" * bool(attempt))
        history = History(self.founders, self.max_species, rng)
        sampling: Any = self._samplings[MAIN].fraction
        if self._naming:
            tips, clades, fractions = self._named_and_sampled(self._naming, history, rng)
        else:
            tips = self._regime(MAIN, list(range(self.founders)), history, rng)
        tree, branches = history.reconstruct(tips, self.origin_age)
        if self._naming:
            sampling = named_clades(
                tree, [clades[branch] for branch in branches], fractions, self._naming.backbone
            )
        regimes = [tips[branch] for branch in branches]
        shifts = []
        for event in self.events:
            inside = self._descendants(event.name)
            clade = [
                label for label, one in zip(tree.labels, regimes, strict=True) if one in inside
            ]
            if span := list(dict.fromkeys(clade[:1] + clade[-1:])):
                own, before = (self._samplings[one].fraction for one in (event.name, event.parent))
                fraction = None if own == before else own
                shifts.append(Shift(span, event.age, name=event.name, sampling=fraction))
        missing = dict.fromkeys(self._starts, 0)
        for regime, count in history.unsampled:
            missing[regime] += count
        return Simulation(tree, tuple(shifts), self.condition, seed, replicate, missing, sampling)

    def _named_and_sampled(
        self, naming: RandomClades, history: History, rng: random.Random
    ) -> tuple[dict[int, str], dict[int, int], list[float]]:
        """Each tip's regime and clade, and the clades' fractions.

        The living species must meet the conditioning first, or no sample of them could.
        """
        founders, mark = list(range(self.founders)), history.mark()
        while True:
            living = self._regime(MAIN, founders, history, rng)
            tree, branches = history.reconstruct(living, self.origin_age)
            clades, fractions = naming.draw(tree, rng)
            kept = [rng.random() for _ in clades] < np.append(fractions, naming.backbone)[clades]
            tips = {branch: living[branch] for branch in compress(branches, kept)}
            found = set(tips.values())
            needed = (
                {event.name} if self.condition == "all" else self._descendants(event.name)
                for event in self.events
                if not event.optional
            )
            if self._succeeded({MAIN: founders}, tips, {}, history) and all(
                names & found for names in needed
            ):
                history.unsampled += [(living[branch], 1) for branch in compress(branches, ~kept)]
                return tips, dict(zip(branches, clades.tolist(), strict=True)), fractions
            history.rewind(*mark, overhead=200)

    def _regime(
        self, name: str, founders: list[int], history: History, rng: random.Random
    ) -> dict[int, str]:
        """The tips of a regime and of those inside it.

        A part of the process that is independent of the rest, and has to survive, is repeated on
        its own. That gives the same trees as repeating whole runs, and far sooner when survival is
        rare.
        """
        if name in self._counted:
            return self._community(name, founders, history, rng)
        rates, mark = self._rates[name], history.mark()
        events = sorted((e for e in self.events if e.parent == name), key=lambda event: -event.age)
        ages = [self._starts[name], *(event.age for event in events), 0.0]
        kept = [ALL] * len(events) + [self._samplings[name]]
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
                    tips |= self._unconditioned(event, branch, history)
                else:
                    needed[branch] = event.name
            if len(chosen) == len(events) and (
                not events or self._succeeded({name: founders}, tips, needed, history)
            ):
                break
            history.rewind(*mark)
        for branch, inner in needed.items():
            tips |= self._regime(inner, [branch], history, rng)
        return tips

    def _community(
        self, name: str, founders: list[int], history: History, rng: random.Random
    ) -> dict[int, str]:
        """As `_regime`, for competitors. No part of them can be repeated alone."""
        members = list(self._starts) if self.shared else [name]
        events = sorted((e for e in self.events if e.parent in members), key=lambda e: -e.age)
        mark = history.mark()
        while True:
            living, age, chosen = {name: list(founders)}, self._starts[name], dict[Event, int]()
            for event in events:
                compete(history, living, self._counted, age, event.age)
                if not (source := living.get(event.parent)):
                    break
                age, chosen[event] = event.age, source.pop(int(rng.random() * len(source)))
                living |= {event.name: [chosen[event]]} if self.shared else {}
            if len(chosen) == len(events):
                compete(history, living, self._counted, age, 0.0)
                tips = {
                    tip: regime
                    for regime, branches in living.items()
                    for tip in history.sample(branches, self._samplings[regime])
                }
                outside = {} if self.shared else chosen
                needed = {branch: e.name for e, branch in outside.items() if not e.optional}
                for event in (event for event in outside if event.optional):
                    tips |= self._unconditioned(event, chosen[event], history)
                inner = {e.name: [b] for e, b in chosen.items() if self.shared and not e.optional}
                if self._succeeded({name: founders} | inner, tips, needed, history):
                    break
            history.rewind(*mark)
        for branch, child in needed.items():
            tips |= self._regime(child, [branch], history, rng)
        return tips

    def _succeeded(
        self,
        founders: Mapping[str, list[int]],
        tips: Mapping[int, str],
        needed: Mapping[int, str],
        history: History,
    ) -> bool:
        """Whether each regime's founders left what they must. `needed` shifts will leave tips."""
        for name, branches in founders.items():
            own = [tip for tip, regime in tips.items() if regime == name]
            counted = own if self.condition == "all" else [*tips, *needed]
            if not history.ancestors(counted).issuperset(branches):
                return False
        return True

    def _unconditioned(self, event: Event, branch: int, history: History) -> dict[int, str]:
        """The tips, if any, of a shift that has none inside it."""
        name, sampling = event.name, self._samplings[event.name]
        if name not in self._counted:
            return dict.fromkeys(
                history.grow([branch], self._rates[name], event.age, 0, sampling), name
            )
        living = {name: [branch]}
        compete(history, living, self._counted, event.age, 0.0)
        return dict.fromkeys(history.sample(living[name], sampling), name)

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
