"""The kinds of question: a tree's arrays for each, and the likelihood that they go into."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from shiftbayes.likelihood.lineage import Regime, extinction_chance
from shiftbayes.likelihood.nee import Origin, WeightedAges, nee_log_likelihood
from shiftbayes.likelihood.several_shifts import (
    Shifts,
    log_condition_probability,
    pick,
    several_shifts_log_density,
)
from shiftbayes.likelihood.single_shift import single_shift_log_likelihood
from shiftbayes.likelihood.unmapped import Candidates, summed, unmapped_log_likelihood
from shiftbayes.model.age_rules import FEWEST_ROWS, BirthTable
from shiftbayes.model.fractions import decoded
from shiftbayes.model.rate_tables import ConstantTable, VaryingTable

Answer = tuple[Array, Array | None]  # the log-likelihood, and any candidates' shares of it


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Process:
    """What the parameters and the settings make of the model. `values` is a vector or a list.

    `sampling` is by regime, and `uncertain` has the values of the uncertain fractions.
    """

    values: Any
    rates: ConstantTable | VaryingTable
    sampling: Array
    uncertain: Array
    origin: Origin
    age_places: tuple[int, ...] = field(metadata={"static": True})
    condition: str = field(metadata={"static": True})
    likelihood: str = field(metadata={"static": True})

    def at(self, values: Array) -> "Process":
        return replace(self, values=values)

    def regime(self, number: Any) -> Regime:
        return Regime(self.rates.of(self.values, number), self.sampling[number])

    def sampled(self, arrays: Any) -> Any:
        """`arrays` with the values of any uncertain fractions put in."""
        codes = {name: getattr(arrays, name, None) for name in ("sampling", "lineage_sampling")}
        return arrays._replace(
            **{n: decoded(c, self.uncertain, jnp) for n, c in codes.items() if c is not None}
        )

    @property
    def ages(self) -> Any:
        """Of the shifts."""
        if isinstance(self.values, list):
            return [self.values[place] for place in self.age_places]
        return self.values[np.array(self.age_places, int)]

    @property
    def regimes(self) -> Regime:
        return jax.vmap(self.regime)(jnp.arange(len(self.ages) + 1))

    def one_shift(self, function: Callable[..., Any], births: BirthTable, **arrays: Any) -> Any:
        return function(
            *(self.regime(0), self.regime(1), self.origin, self.ages[0]),
            births=self.sampled(births.crossing(self.ages[0])),
            condition=self.condition,
            likelihood=self.likelihood,
            **{name: self.sampled(one) for name, one in arrays.items()},
        )


class NoShift(NamedTuple):
    splits: WeightedAges

    def answer(self, process: Process) -> Answer:
        main, origin, splits = process.regime(0), process.origin, process.sampled(self.splits)
        return nee_log_likelihood(main, origin, splits, condition=process.condition), None


class NamedLineage(NamedTuple):
    main_splits: WeightedAges
    shifted_splits: WeightedAges
    births: BirthTable

    def answer(self, process: Process) -> Answer:
        return process.one_shift(single_shift_log_likelihood, **self._asdict()), None


class UnnamedLineage(NamedTuple):
    splits: WeightedAges
    candidates: Candidates
    births: BirthTable

    def answer(self, process: Process) -> Answer:
        return process.one_shift(unmapped_log_likelihood, **self._asdict())

    @property
    def allowed(self) -> Array:
        return self.candidates.allowed

    def only(self, row: int) -> "UnnamedLineage":
        """With one candidate, or for row -1 the unobserved lineages, in the smallest arrays."""
        ages, weights, splits, _, owners, sampling, own = self.candidates
        alone: Any = np.arange(FEWEST_ROWS) == 0
        if owners is None:
            weights = np.outer(alone, weights[row])  # type: ignore[assignment]
        else:
            weights, owners = weights * (owners == row), 0 * owners
        allowed: Any = np.append(alone & (row >= 0), row < 0)
        own = None if own is None else np.full(FEWEST_ROWS, own[row])  # type: ignore[assignment]
        return self._replace(
            candidates=Candidates(
                ages, weights, alone * splits[row], allowed, owners, sampling, own
            )
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SeveralShifts:
    """`splits` are stacked by regime and the rest by shift. `hidden` marks one on no lineage."""

    parents: Array
    splits: WeightedAges
    births: BirthTable
    hidden: Array | None
    crown_shifts: int = field(metadata={"static": True})

    def answer(self, process: Process) -> Answer:
        return self.log_density(process) - self.log_condition(process), None

    def log_density(self, process: Process, included: Any = None) -> Array:
        shifts = self._shifts(process)
        return several_shifts_log_density(
            *(process.regimes, process.origin, shifts),
            splits=process.sampled(self.splits),
            births=process.sampled(jax.vmap(BirthTable.crossing)(self.births, shifts.ages)),
            likelihood=process.likelihood,
            hidden=self.hidden,
            included=included,
        )

    def log_condition(self, process: Process, optional: int | None = None, **which: Any) -> Array:
        return log_condition_probability(
            *(process.regimes, process.origin, self._shifts(process)),
            condition=process.condition,
            crown_shifts=self.crown_shifts,
            optional=optional,
            **which,
        )

    def _shifts(self, process: Process) -> Shifts:
        ages = jnp.asarray(process.ages)
        return Shifts(self.parents, ages, jnp.minimum(ages, self.births.latest))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class UnnamedAmongSeveral:
    """A sum over the lineages that could carry shift number `unnamed`, the unobserved ones last.

    Each lineage changes the later shifts' factors too, so each term is a likelihood of its own.
    """

    terms: SeveralShifts
    allowed: Array
    unnamed: int = field(metadata={"static": True})

    def answer(self, process: Process) -> Answer:
        def log_term(row: tuple[SeveralShifts, Array]) -> Array:
            return lax.cond(row[1], lambda: row[0].log_density(process), lambda: -jnp.inf)

        logs = lax.map(log_term, (self.terms, self.allowed))
        lost = extinction_chance(process.regime(self.unnamed + 1), process.ages[self.unnamed])
        total, shares = summed(logs[:-1], jnp.where(self.allowed[-1], lost, 0.0), logs[-1])
        optional = self.unnamed if process.condition == "crown" else None
        return total - pick(self.terms, -1).log_condition(process, optional), shares

    def only(self, row: int) -> "UnnamedAmongSeveral":
        allowed: Any = np.arange(len(self.allowed)) == row % len(self.allowed)
        return UnnamedAmongSeveral(self.terms, allowed, self.unnamed)


AtMostOneShift = NoShift | NamedLineage | UnnamedLineage
