"""A model's likelihood as a JAX pytree, so that compiled programs take it as an argument."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from shiftbayes.likelihood.lineage import Regime
from shiftbayes.likelihood.nee import Origin, WeightedAges, nee_log_likelihood
from shiftbayes.likelihood.rates import ConstantRates
from shiftbayes.likelihood.runtime import require_float64
from shiftbayes.likelihood.single_shift import single_shift_log_likelihood
from shiftbayes.likelihood.unmapped import Candidates, unmapped_log_likelihood
from shiftbayes.model.age_rules import BirthTable, Floats


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Likelihood:
    """The log-likelihood as a function of the vector of free parameters, in their range.

    What depends on the tree, the sampling fraction or a fixed value is an array of constant shape.
    Only the question is static, so only a new question compiles a new program.

    `shifted` holds a mapped shift's splits, or an unmapped one's candidates. `sources` says where
    lambda_M, mu_M and, with a shift, its two rates and its age are found in the free parameters
    followed by `constants`.
    """

    origin: Origin
    sampling: Array
    main_splits: WeightedAges
    shifted: WeightedAges | Candidates | None
    births: BirthTable | None
    constants: Floats
    sources: tuple[int, ...] = field(metadata={"static": True})
    condition: str = field(metadata={"static": True})
    kind: str = field(metadata={"static": True})

    def __call__(self, free: Array) -> Array:
        return self.with_shares(free)[0]

    def with_shares(self, free: Array) -> tuple[Array, Array | None]:
        """Also each candidate's share of the likelihood, if the shift is unmapped."""
        require_float64()
        known = [*jnp.asarray(free, float), *jnp.asarray(self.constants)]
        values = [known[source] for source in self.sources]
        main = Regime(ConstantRates(*values[:2]), self.sampling)
        if self.shifted is None or self.births is None:
            nee = nee_log_likelihood(main, self.origin, self.main_splits, condition=self.condition)
            return nee, None
        shift = (main, Regime(ConstantRates(*values[2:4]), self.sampling), self.origin, values[4])
        options: dict[str, Any] = {
            "births": self.births.crossing(values[4]),
            "condition": self.condition,
            "likelihood": self.kind,
        }
        if isinstance(self.shifted, Candidates):
            return unmapped_log_likelihood(
                *shift, splits=self.main_splits, candidates=self.shifted, **options
            )
        options |= {"main_splits": self.main_splits, "shifted_splits": self.shifted}
        return single_shift_log_likelihood(*shift, **options), None
