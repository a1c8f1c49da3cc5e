"""A model's likelihood as a JAX pytree, so that compiled programs take it as an argument."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from shiftbayes.likelihood.lineage import Regime
from shiftbayes.likelihood.nee import Origin, WeightedAges, nee_log_likelihood
from shiftbayes.likelihood.rates import ConstantRates
from shiftbayes.likelihood.runtime import require_float64
from shiftbayes.likelihood.single_shift import single_shift_log_likelihood
from shiftbayes.model.age_rules import BirthTable, Floats


class ShiftArrays(NamedTuple):
    splits: WeightedAges
    births: BirthTable


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Likelihood:
    """The log-likelihood as a function of the vector of free parameters, in their range.

    What depends on the tree, the sampling fraction or a fixed value is an array of constant shape.
    Only the question is static, so only a new question compiles a new program.

    `sources` says where lambda_M, mu_M and, with a shift, its two rates and its age are found in
    the free parameters followed by `constants`.
    """

    origin: Origin
    sampling: Array
    main_splits: WeightedAges
    shift: ShiftArrays | None
    constants: Floats
    sources: tuple[int, ...] = field(metadata={"static": True})
    condition: str = field(metadata={"static": True})

    def __call__(self, free: Array) -> Array:
        require_float64()
        known = [*jnp.asarray(free, float), *jnp.asarray(self.constants)]
        values = [known[source] for source in self.sources]
        main = Regime(ConstantRates(*values[:2]), self.sampling)
        if self.shift is None:
            return nee_log_likelihood(main, self.origin, self.main_splits, condition=self.condition)
        age = values[4]
        return single_shift_log_likelihood(
            main,
            Regime(ConstantRates(*values[2:4]), self.sampling),
            self.origin,
            age,
            main_splits=self.main_splits,
            shifted_splits=self.shift.splits,
            births=self.shift.births.crossing(age),
            condition=self.condition,
        )
