"""From the branches' probabilities to a short list of shifts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array

from shiftbayes.model.age_rules import Floats
from shiftbayes.model.shift import Shift
from shiftbayes.trees.dated_tree import DatedTree

SUPPORTED_PROBABILITY, SUPPORTED_BAYES_FACTOR = 0.5, 10.0
LISTED_PROBABILITY, LISTED_BAYES_FACTOR = 0.05, 3.0
# A neighbour joins a finding if it has this share of the best branch's probability, and this share
# of its own comes when no member has a shift.
NEIGHBOUR, EXCLUSIVE = 0.02, 0.7
REACH = 2


class Group(NamedTuple):
    """Branches that share one shift, the central one first."""

    branches: list[int]
    probability: float
    log_bayes_factor: float

    @property
    def supported(self) -> bool:
        strong = self.log_bayes_factor >= np.log(SUPPORTED_BAYES_FACTOR)
        return bool(strong and self.probability >= SUPPORTED_PROBABILITY)


@dataclass(frozen=True)
class Finding:
    """A shift on one branch or a neighbour. Its age and rates are given that it is on that branch.

    Attributes:
        tips: Labels that span the clade of the most central branch.
        size: The number of tips in that clade.
        probability: That any of the `branches` has a shift.
        log_bayes_factor: The posterior odds of that over its prior odds.
        supported: Whether the probability is at least 0.5, and the Bayes factor at least 10.
        branches: The `tips`, `size` and `probability` of each.
        age: The posterior mean, `estimate`, and the 95% interval from `lower` to `upper`.
        before: The posterior means of the `speciation` and `extinction` that the shift left.
        after: Those of the regime that it began.
    """

    tips: list[str]
    size: int
    probability: float
    log_bayes_factor: float
    supported: bool
    branches: list[dict[str, Any]]
    age: dict[str, float]
    before: dict[str, float]
    after: dict[str, float]

    @property
    def shift(self) -> Shift:
        """For a `Model`, with its age left to be estimated."""
        return Shift(self.tips)


def finding_of(
    group: Group, tree: DatedTree, probabilities: Floats, age: Any, before: Any, after: Any
) -> Finding:
    branches: list[dict[str, Any]] = [
        tree.clade_description(node) | {"probability": float(probabilities[node])}
        for node in group.branches
    ]
    rates = ("speciation", "extinction")
    return Finding(
        *(branches[0]["tips"], branches[0]["size"], *group[1:], group.supported, branches),
        dict(zip(("estimate", "lower", "upper"), map(float, age), strict=True)),
        *(dict(zip(rates, map(float, pair), strict=True)) for pair in (before, after)),
    )


def log_odds_ratio(posterior: Any, prior: Any, least: float) -> Any:
    """A probability is taken to be at least `least` from 1, which is all that is known of it."""
    posterior = np.minimum(posterior, 1 - least)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(posterior) - np.log1p(-posterior) - np.log(prior) + np.log1p(-prior)


def groups_of(
    tree: DatedTree,
    shifted: csc_array,
    weights: Floats,
    prior: Callable[[Any], Any],
    shares: Floats,
    least: float,
) -> list[Group]:
    """The best first. Row i of `shifted` marks the branches of an outcome of chance `weights[i]`.

    `prior` gives the chance of a shift on branches whose `shares` have a given sum.
    """
    probabilities = weights @ shifted
    raised = log_odds_ratio(probabilities, prior(shares), least) >= np.log(LISTED_BAYES_FACTOR)
    free, neighbours = raised.copy(), _Neighbours(tree)
    seeds = np.flatnonzero(raised & (probabilities >= LISTED_PROBABILITY / 10))
    groups = []
    for seed in seeds[np.argsort(-probabilities[seeds], kind="stable")].tolist():
        if not free[seed]:
            continue
        members, covered, near = list[int](), np.zeros(len(weights), bool), {seed}
        while near:
            near.remove(branch := max(near, key=lambda one: (probabilities[one], -one)))
            outcomes = shifted.indices[shifted.indptr[branch] : shifted.indptr[branch + 1]]
            if weights[outcomes] @ ~covered[outcomes] >= EXCLUSIVE * probabilities[branch]:
                members.append(branch)
                free[branch], covered[outcomes] = False, True
                enough = NEIGHBOUR * probabilities[seed]
                near |= {b for b in neighbours.of(branch) if free[b] and probabilities[b] >= enough}
        chance = min(float(weights @ covered), 1.0)
        factor = float(log_odds_ratio(chance, prior(shares[members].sum()), least))
        groups.append(Group(_central_first(tree, members, probabilities), chance, factor))
    groups.sort(
        key=lambda group: (not group.supported, -group.probability, -group.log_bayes_factor)
    )
    return [group for group in groups if group.probability >= LISTED_PROBABILITY]


def _central_first(tree: DatedTree, branches: list[int], probabilities: Floats) -> list[int]:
    """The clade that is expected to differ from the shifted one by the fewest tips, then the rest.

    The most probable branch is often merely the longest, at one end of the group.
    """
    nodes = np.array(sorted(branches, key=lambda branch: -probabilities[branch]))
    sizes = tree.clade_sizes[nodes]
    holds = (nodes[:, None] <= nodes) & (nodes < tree.clade_stops[nodes][:, None])
    differences = np.where(holds | holds.T, abs(sizes[:, None] - sizes), sizes[:, None] + sizes)
    central = int(np.argmin(differences @ probabilities[nodes]))
    return [int(nodes[central]), *np.delete(nodes, central).tolist()]


class _Neighbours:
    """Branches that meet at a node are one step apart. A branch of no length is part of a node."""

    def __init__(self, tree: DatedTree) -> None:
        parents, ages = tree.parents.tolist(), tree.ages.tolist()
        self._ends, self._meeting = [(0, -1)], {0: [0], -1: [0]}
        for node, parent in list(enumerate(parents))[1:]:
            above = self._ends[parent][0]
            below = node if ages[node] < ages[parent] else above
            self._ends.append((below, above))
            for end in {below, above} if below != above else ():
                self._meeting.setdefault(end, []).append(node)

    def of(self, branch: int) -> Iterator[int]:
        found = {branch}
        for _ in range(REACH):
            found = {b for one in found for end in self._ends[one] for b in self._meeting[end]}
        return iter(found)
