"""The posterior density, as a NumPyro model and as the sampler sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro.infer.util import log_density

from shiftbayes.inference.coordinates import Coordinates, coordinates_for
from shiftbayes.inference.packed_prior import PackedPrior, pack
from shiftbayes.inference.prior_support import prior_range
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.likelihood import Likelihood
from shiftbayes.model.model import Model


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Target:
    """A pytree, so that one compiled sampler serves every tree and every prior of one family.

    The free parameters are the rates, in `coordinates`, followed by the unknown ages of shifts.
    """

    likelihood: Likelihood
    priors: tuple[PackedPrior, ...]
    coordinates: Coordinates
    age_ranges: Floats
    names: tuple[str, ...] = field(metadata={"static": True})

    def numpyro_model(self) -> None:
        sites = zip(self.names, self.priors, strict=True)
        free = [numpyro.sample(name, prior.unpack()) for name, prior in sites]
        numpyro.factor("tree", self.likelihood(jnp.stack(free)))

    def potential(self, position: Array, ages: Array) -> Array:
        """Minus the log posterior density, up to a constant."""
        rates, log_jacobian = self.coordinates.to_rates(position)
        values = dict(zip(self.names, [*rates, *ages], strict=True))
        return -log_density(self.numpyro_model, (), {}, values)[0] - log_jacobian


def target_for(model: Model, priors: Mapping[str, Any]) -> Target:
    rates = [parameter for parameter in model.parameters.free if parameter.kind != "age"]
    ages = [parameter for parameter in model.parameters.free if parameter.kind == "age"]
    ranges = [prior_range(parameter, priors[parameter.name]) for parameter in rates + ages]
    return Target(
        model.likelihood,
        tuple(pack(priors[parameter.name]) for parameter in rates + ages),
        coordinates_for(rates, ranges[: len(rates)]),
        np.array(ranges[len(rates) :], dtype=float).reshape(-1, 2),
        tuple(parameter.name for parameter in rates + ages),
    )
