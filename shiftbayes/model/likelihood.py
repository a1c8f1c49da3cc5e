"""A model's likelihood as a JAX pytree, so that compiled programs take it as an argument."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shiftbayes.likelihood.lineage import Regime
from shiftbayes.likelihood.nee import Origin
from shiftbayes.likelihood.runtime import require_float64
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.questions import Answer, AtMostOneShift, Process, Question
from shiftbayes.model.rate_tables import ConstantTable, VaryingTable


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Likelihood:
    """The log-likelihood as a function of the vector of free parameters, in their range.

    What depends on the tree, the sampling fraction or a fixed value is an array of constant shape.
    Only the kind of question is static, so only a new kind compiles a new program.

    `rates` and `age_places` point into the free parameters followed by `constants`.
    """

    origin: Origin
    sampling: Array
    question: Question
    rates: ConstantTable | VaryingTable
    constants: Floats
    age_places: tuple[int, ...] = field(metadata={"static": True})
    condition: str = field(metadata={"static": True})
    kind: str = field(metadata={"static": True})

    def __call__(self, free: Array) -> Array:
        return self.with_shares(free)[0]

    def with_shares(self, free: Array) -> Answer:
        """Also each candidate's share of the likelihood, if a shift is unmapped."""
        require_float64()
        parts = jnp.asarray(free, float), jnp.asarray(self.constants)
        # As scalars, constants stay out of the derivatives; as a vector, the program stays short.
        few = isinstance(self.rates, ConstantTable) and isinstance(self.question, AtMostOneShift)
        values: Any = [*parts[0], *parts[1]] if few else jnp.concatenate(parts)
        process = Process(
            lambda number: Regime(self.rates.of(values, number), self.sampling),
            self.origin,
            [values[place] for place in self.age_places]
            if few
            else values[np.array(self.age_places, int)],
            self.condition,
            self.kind,
        )
        return self.question.answer(process)
