"""A model's likelihood as a JAX pytree, so that compiled programs take it as an argument."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from shiftbayes.likelihood.named_clades import crown_fraction, log_founders
from shiftbayes.likelihood.nee import Origin
from shiftbayes.likelihood.runtime import require_float64
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.communities import Limits
from shiftbayes.model.counted_regimes import CountedRegimes
from shiftbayes.model.diversity_laws import crowding_of
from shiftbayes.model.fractions import CROWN, decoded
from shiftbayes.model.questions import (
    Answer,
    AtMostOneShift,
    Process,
    SeveralShifts,
    UnnamedAmongSeveral,
)
from shiftbayes.model.rate_tables import ConstantTable, VaryingTable

Question = AtMostOneShift | SeveralShifts | UnnamedAmongSeveral | CountedRegimes


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Likelihood:
    """The log-likelihood as a function of the vector of free parameters, in their range.

    What depends on the tree, the sampling fraction or a fixed value is an array of constant shape.
    Only the kind of question is static, so only a new kind compiles a new program.

    The three arrays of fractions are as in `Fractions`. `rates` and the other places point into the
    free parameters followed by `constants`. The laws take each K as its crowding; `capacities` has
    the place of each free K that is not given as one, and whether its law is a power law.
    """

    origin: Origin
    sampling: Array
    founders: Array | None
    conditioned_with: Array | None
    question: Question
    rates: ConstantTable | VaryingTable
    constants: Floats
    age_places: tuple[int, ...] = field(metadata={"static": True})
    fraction_places: tuple[int, ...] = field(metadata={"static": True})
    condition: str = field(metadata={"static": True})
    kind: str = field(metadata={"static": True})
    capacities: tuple[tuple[int, bool], ...] = field(metadata={"static": True})

    @property
    def is_costly(self) -> bool:
        """Whether it is too slow for second derivatives, and worth a thread."""
        return isinstance(self.question, CountedRegimes)

    def within(self, limits: tuple[Limits, ...], **effort: Any) -> "Likelihood":
        """One that counts species, with other `limits`, and any changes to their `Effort`."""
        limits = tuple(replace(one, effort=replace(one.effort, **effort)) for one in limits)
        return replace(self, question=replace(self.question, limits=limits))  # type: ignore[type-var]

    def __call__(self, free: Array) -> Array:
        return self.with_shares(free)[0]

    def with_shares(self, free: Array) -> Answer:
        """Also each candidate's share of the likelihood, if a shift is unmapped."""
        require_float64()
        free = jnp.asarray(free, float)
        for place, power in self.capacities:
            free = free.at[place].set(crowding_of(free[place], power, jnp))
        parts = free, jnp.asarray(self.constants)
        # As scalars, constants stay out of the derivatives; as a vector, the program stays short.
        few = isinstance(self.rates, ConstantTable) and isinstance(self.question, AtMostOneShift)
        values: Any = [*parts[0], *parts[1]] if few else jnp.concatenate(parts)
        settings = self.age_places, self.condition, self.kind
        uncertain = jnp.array([values[place] for place in self.fraction_places])
        sampling = jnp.asarray(decoded(self.sampling, uncertain, jnp))
        process = Process(values, self.rates, sampling, uncertain, self.origin, *settings)
        if self.founders is None:
            return self.question.answer(process)
        founders = decoded(self.founders, uncertain, jnp)

        def given(crown: Array) -> Answer:
            own = replace(process, sampling=jnp.where(self.sampling == CROWN, crown, sampling))
            value, shares = self.question.answer(own)
            both = self.condition in ("crown", "all")
            value += log_founders(own.regime(0), self.origin, founders, surviving=both)
            return value, shares

        if self.conditioned_with is None:
            return given(crown_fraction(founders))
        crowns = decoded(self.conditioned_with, uncertain, jnp)
        if len(crowns) == 1:
            return given(crowns[0])
        # With shifts on both sides, the mean makes the densities of all the cases add up to one.
        return jax.nn.logsumexp(jax.vmap(given)(crowns)[0], b=0.5), None
