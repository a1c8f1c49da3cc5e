"""The places of shifts, pooled over trees that need not share their clades."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from shiftbayes.finding.findings import LISTED_PROBABILITY, Group
from shiftbayes.model.age_rules import Floats
from shiftbayes.pooling.matching import Keys
from shiftbayes.pooling.outcomes import Outcome
from shiftbayes.pooling.spread import Row, of_intervals
from shiftbayes.results.results import RATES
from shiftbayes.trees.dated_tree import DatedTree

ALIKE = 0.8  # of the tips that either of two clades has
_ENDS = ("estimate", "lower", "upper")


class Sighting(NamedTuple):
    """One tree's candidate. `numbers` has the ends of its age and `RATES`, and the rates before."""

    tree: int
    keys: list[int]
    probability: float
    log_bayes_factor: float
    numbers: Floats


class Places:
    """`add` each of `trees` outcomes in turn. `tree`, at place `shown`, has these `keys`."""

    def __init__(self, trees: int, shown: int, tree: DatedTree, keys: Keys) -> None:
        self._shown, self._tree = shown, tree
        self._nodes = {key: node for node, key in enumerate(keys.tolist())}
        self._trees, self._sightings = trees, list[Sighting]()
        self._chances: Counter[int] = Counter()
        self._clades: dict[int, Row] = {}
        self._members: dict[int, Any] = {}

    def add(self, place: int, outcome: Outcome) -> None:
        summary = outcome["summary"]
        self._count(outcome["lineage_keys"], summary.get("lineages", ()))
        regimes = {row["name"]: row for row in summary["regimes"]}
        each = summary.get("candidates", ()), outcome["candidate_keys"], outcome["candidate_tips"]
        for number, (one, keys, members) in enumerate(zip(*each, strict=True), 1):
            self._count(keys, one["branches"])
            self._members.setdefault(keys[0], members)
            after = one["after"] | {"net": one["after"]["speciation"] - one["after"]["extinction"]}
            own = regimes.get(f"S{number}", {})
            rows = [one["age"], *(own.get(rate, {}) | {"estimate": after[rate]} for rate in RATES)]
            rows += [{"estimate": one["before"][rate]} for rate in RATES[:2]]
            numbers = np.array([[row.get(end, np.nan) for end in _ENDS] for row in rows])
            self._sightings.append(
                Sighting(place, keys, one["probability"], one["log_bayes_factor"], numbers)
            )

    def lineages(self) -> list[Row]:
        """Of an unnamed shift: each clade's probability, which is 0 in a tree that lacks it."""
        return [self._branch(key) for key, _ in self._chances.most_common()]

    def candidates(self) -> list[tuple[Row, list[Row]]]:
        """The best first, each with its rates after the shift.

        The clade that is the centre of the most probability begins a candidate. From each tree it
        takes the candidate that has a branch of that very clade, or else whose central clade shares
        80% of the tips. Its `node` is that of the shown tree, if that has either.
        """
        totals: Counter[int] = Counter()
        for one in self._sightings:
            totals[one.keys[0]] += one.probability  # type: ignore[assignment]
        left, found = self._sightings, []
        members = np.array([self._members[key] for key in totals])
        nodes, shown = self._nodes, self._shown
        for key, _ in totals.most_common():
            if not any(one.keys[0] == key for one in left):
                continue
            shared, either = (
                np.bitwise_count(way(members, self._members[key])).sum(axis=1)
                for way in (np.bitwise_and, np.bitwise_or)
            )
            likeness = dict(zip(totals, (shared / either).tolist(), strict=True))
            near = [one for one in left if key in one.keys or likeness[one.keys[0]] >= ALIKE]
            near.sort(key=lambda one: (key in one.keys, one.probability))
            taken = {one.tree: one for one in near}
            left = [one for one in left if taken.get(one.tree) is not one]
            node = nodes.get(key, nodes[taken[shown].keys[0]] if shown in taken else None)
            found.append(self._candidate(key, node, list(taken.values())))
        found.sort(key=lambda one: (not one[0]["supported"], -one[0]["probability"]))
        listed = [one for one in found if one[0]["probability"] >= LISTED_PROBABILITY]
        return listed or found[:1]

    def _candidate(self, key: int, node: int | None, seen: list[Sighting]) -> tuple[Row, list[Row]]:
        chances = np.array([one.probability for one in seen])
        factor = float(np.median([one.log_bayes_factor for one in seen]))
        group = Group([], float(chances.sum() / self._trees), factor)
        columns = np.array([one.numbers for one in seen]).transpose(1, 2, 0)
        rows = [of_intervals(ends, weights=chances + 1e-300) for ends in columns]
        age, *after = ({end: row[end] for end in _ENDS if end in row} for row in rows[:4])
        keys = sorted({k for one in seen for k in one.keys} - {key}, key=self._chances.__getitem__)
        likely = [k for k in keys[::-1] if self._chances[k] >= 0.01 * chances.sum()]
        return self._clades[key] | {
            "probability": group.probability,
            "log_bayes_factor": factor,
            "supported": group.supported,
            "trees": len(seen),
            "node": node,
            "branches": list(map(self._branch, [key, *likely])),
            "age": age,
            "before": {rate: row["estimate"] for rate, row in zip(RATES, rows[4:], strict=False)},
            "after": {rate: row["estimate"] for rate, row in zip(RATES[:2], after, strict=False)},
        }, after

    def _count(self, keys: list[int], clades: Any) -> None:
        for key, clade in zip(keys, clades, strict=True):
            self._chances[key] += clade["probability"]
            named = self._tree.clade_description(self._nodes[key]) if key in self._nodes else clade
            self._clades.setdefault(key, {"tips": named["tips"], "size": named["size"]})

    def _branch(self, key: int) -> Row:
        return self._clades[key] | {"probability": self._chances[key] / self._trees}
