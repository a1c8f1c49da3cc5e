"""The exact posterior of a configuration. Only regimes that a move changed are weighed again."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from shiftbayes.finding.configuration import Configuration, Start
from shiftbayes.finding.count_prior import WEIGHT, CountPrior, log_parent_weight
from shiftbayes.finding.rate_prior import RateDensity
from shiftbayes.finding.regime_terms import RegimeTerms
from shiftbayes.finding.setting import Setting
from shiftbayes.finding.tabulation import regime_of
from shiftbayes.likelihood.crown_survival import MOST_SHIFTS
from shiftbayes.likelihood.nee import Origin
from shiftbayes.likelihood.one_regime import (
    CHUNK,
    NamedClades,
    Run,
    log_crown_condition,
    log_regime_factor,
)
from shiftbayes.likelihood.runtime import compiled
from shiftbayes.model.age_rules import Floats, size_class

BATCH = 32
_HEAD = 11
_ROOMS = (1, 8, 32, MOST_SHIFTS)  # for shifts out of the main regime


@cache
def _program(
    structure: Any, shapes: tuple[Any, ...], condition: str, named_clades: bool
) -> Callable[[Floats], Array]:
    """It takes one array, which begins with the priors' numbers: each argument slows every call."""
    ends = np.cumsum([0, *map(math.prod, shapes)])

    def weigh_regimes(numbers: Array) -> Array:
        parts = zip(pairwise(ends), shapes, strict=True)
        priors = structure.unflatten([numbers[a:b].reshape(shape) for (a, b), shape in parts])
        return _weigh(priors, numbers, int(ends[-1]), condition, named_clades)

    return compiled(weigh_regimes)


def _weigh(
    priors: Sequence[RateDensity], numbers: Array, begin: int, condition: str, named_clades: bool
) -> Array:
    """From `begin`: the count of regimes, and for each a head and then `RegimeTerms.packed`."""
    columns = 3 if named_clades else 1

    def one(place: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        first, results = state
        head = lax.dynamic_slice(numbers, (first,), (_HEAD,))
        regime, is_main = regime_of(head[:2], head[2]), head[5] > 0
        shifts, splits = head[9].astype(int), head[10].astype(int)
        earlier = Run(numbers, first + _HEAD, shifts)
        leaving = Run(numbers, earlier.first + shifts, shifts, shifts if named_clades else None)
        own = Run(
            numbers, leaving.first + columns * shifts, splits, splits if named_clades else None
        )
        log_likelihood = log_regime_factor(
            *(regime, Origin(head[3], head[4]), own, leaving, earlier),
            condition=condition,
            named=NamedClades(head[6:8], head[8]) if named_clades else None,
        )
        log_prior = jnp.where(is_main, priors[0](*head[:2]), priors[1](*head[:2]))
        found = jnp.stack([log_likelihood, log_prior])
        return own.first + columns * splits, results.at[place].set(found)

    return lax.fori_loop(0, numbers[begin].astype(int), one, (begin + 1, jnp.zeros((BATCH, 2))))[1]


def _crown(numbers: Array, condition: str) -> Array:
    main, shifts = regime_of(numbers[:2], numbers[2]), numbers[4].astype(int)
    return log_crown_condition(main, numbers[3], numbers[5:], shifts, condition=condition)


_weigh_crown = compiled(_crown, "condition")


class Target:
    """The likelihood is a product over regimes, and so is the prior but for the count's."""

    def __init__(self, setting: Setting, count_prior: CountPrior) -> None:
        self.setting, self.count_prior = setting, count_prior
        densities = setting.main_prior.density, setting.shifted_prior.density
        leaves, structure = jax.tree.flatten(densities)
        self._priors = np.concatenate(leaves, axis=None)
        self._program = _program(
            structure, tuple(map(np.shape, leaves)), setting.condition, setting.named_clades
        )
        self.terms, self._sparsest = RegimeTerms(setting), setting.fractions.min()
        numbers = len(setting.model.lineages.terms[0]) * (3 if setting.named_clades else 1)
        self._room = size_class(numbers + 4 * CHUNK + BATCH * _HEAD, 2048)

    def weigh(self, new: Configuration, old: Configuration | None = None) -> Configuration:
        """Fill in `new`'s factors and posterior, from `old`'s where a regime is the same."""
        changed = new.starts
        if old is not None:
            rates, children = old.rates, old.children
            new.factors = {
                start: old.factors[start]
                for start, own in new.rates.items()
                if rates.get(start) is own and children[start] == new.children[start]
            }
            changed = [start for start in changed if start not in new.factors]
        log_count = self.log_count(new)
        if log_count > -math.inf:
            for first in range(0, len(changed), BATCH):
                batch = changed[first : first + BATCH]
                new.factors |= zip(batch, self._factors(new, batch), strict=True)
            total = log_count + sum(map(sum, new.factors.values()))
            new.log_posterior = total if math.isfinite(total) else -math.inf
        return new

    def count_splits(self, state: Configuration, start: Start) -> int:
        return self.terms.count_splits(start, state.children[start])

    def log_count(self, state: Configuration) -> float:
        return self.count_prior.log_density(len(state.starts) - 1, self.setting.origin_age)

    def _factors(self, state: Configuration, starts: Sequence[Start]) -> list[tuple[float, float]]:
        setting, parts = self.setting, list[Any]([self._priors, [len(starts)]])
        for start in starts:
            is_main = start.node < 0
            sampling = setting.conditioned_with[0] if is_main else setting.fractions[start.node]
            founders = setting.founder_fractions() if is_main else (sampling, sampling)
            head = (*state.rates[start][:2], sampling, start.age, self.terms.founders(start))
            parts.append([*head, is_main, *founders, self._sparsest])
            parts += self.terms.packed(start, state.children[start])
        used = sum(map(len, parts))
        numbers = np.empty(size_class(used + CHUNK, self._room))
        np.concatenate(parts, out=numbers[:used])
        found = np.asarray(self._program(numbers)).tolist()
        return [
            (
                own + self._log_rest(state, start),
                prior + log_parent_weight(len(state.children[start])),
            )
            for start, (own, prior) in zip(starts, found, strict=False)
        ]

    def _log_rest(self, state: Configuration, start: Start) -> float:
        """What `log_regime_factor` leaves: the conditioning from a crown, and its violation."""
        setting, children = self.setting, state.children[start]
        if children and setting.condition == "all" and not self._keeps_tips(state, start):
            return -math.inf
        if not children or self.terms.founders(start) == 1:
            return 0.0
        if len(children) > MOST_SHIFTS:
            return -math.inf  # `check_room` makes sure that this shapes no answer
        ages = sorted([child.age for child in children], reverse=True)
        ages += ages[-1:] * (next(room for room in _ROOMS if room >= len(ages)) - len(ages))
        logs = []
        for sampling in {setting.conditioned_with[child.node] for child in children}:
            head = (*state.rates[start][:2], sampling, start.age, len(children))
            logs.append(-float(_weigh_crown(np.array([*head, *ages]), setting.condition)))
        # The mean of one or two, as in `Likelihood`.
        return max(logs) + math.log((1 + math.exp(-abs(logs[0] - logs[-1]))) / 2)

    def _keeps_tips(self, state: Configuration, start: Start) -> bool:
        tree, nodes = self.setting.tree, [child.node for child in state.children[start]]
        if self.terms.founders(start) == 1:
            return self.count_splits(state, start) >= len(nodes)
        founders = np.flatnonzero(tree.parents == 0)
        sides = np.searchsorted(founders, nodes, "right") - 1
        lost = np.bincount(sides, tree.clade_sizes[nodes], len(founders))
        return bool(np.sum(tree.clade_sizes[founders] > lost) >= 2)


class PriorTarget(Target):
    """With the likelihood switched off, a shift takes any of its parent's lineages in the tree.

    A regime that has none left is passed over, so counts, ages and rates keep their prior exactly.
    """

    def _factors(self, state: Configuration, starts: Sequence[Start]) -> list[tuple[float, float]]:
        priors = (prior for _, prior in super()._factors(state, starts))
        return [(0.0, prior) for prior in priors]

    def _log_rest(self, state: Configuration, start: Start) -> float:
        return 0.0

    def log_count(self, state: Configuration) -> float:
        total, exhausted = super().log_count(state), []
        for start, children in state.children.items():
            if children:
                total -= np.log(self.terms.lineages(start, children)).sum()
                if self.terms.founders(start) + self.count_splits(state, start) == len(children):
                    exhausted.append((min(child.age for child in children), len(children) + WEIGHT))
        for rank, age in enumerate(sorted((s.age for s in state.starts[1:]), reverse=True)):
            absent = sum(weight for end, weight in exhausted if end > age)
            total -= math.log1p(-absent / ((WEIGHT + 1) * rank + WEIGHT))
        return float(total)
