"""The posterior density, as a NumPyro model and as samplers see it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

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


class Widening(NamedTuple):
    """Changes each prior's spread: a draw x becomes centre (x / centre)^power."""

    centres: Floats
    powers: Floats

    def apply(self, values: Any) -> Any:
        return self.centres * (values / self.centres) ** self.powers

    def undo(self, values: Array) -> tuple[Array, Array]:
        """The draws that became `values`, and the log of the Jacobian."""
        draws = Widening(self.centres, 1 / self.powers).apply(values)
        return draws, jnp.log(draws / (values * self.powers)).sum()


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
    widening: Widening | None
    names: tuple[str, ...] = field(metadata={"static": True})

    def numpyro_model(self) -> None:
        sites = zip(self.names, self.priors, strict=True)
        free = jnp.stack([numpyro.sample(name, prior.unpack()) for name, prior in sites])
        numpyro.factor(
            "tree", self.likelihood(self.widening.apply(free) if self.widening else free)
        )

    def values(self, position: Array, ages: Array) -> Array:
        return jnp.concatenate([self.coordinates.to_rates(position)[0], ages])

    def potential(self, position: Array, ages: Array) -> Array:
        """Minus the log of prior times likelihood, as a density of `position` and `ages`."""
        values, log_jacobian = self.values(position, ages), self.coordinates.to_rates(position)[1]
        if self.widening:
            values, log_stretch = self.widening.undo(values)
            log_jacobian += log_stretch
        sites = dict(zip(self.names, values, strict=True))
        return -log_density(self.numpyro_model, (), {}, sites)[0] - log_jacobian

    def __call__(self, point: Array) -> Array:
        """The log of prior times likelihood, as a density of the position and the ages' logits."""
        position, logits = jnp.split(point, [len(self.coordinates.lower)])
        youngest, length = self.age_ranges[:, 0], self.age_ranges[:, 1] - self.age_ranges[:, 0]
        log_slopes = jnp.log(length) + logits - 2 * jax.nn.softplus(logits)
        ages = jax.nn.sigmoid(logits) * length + youngest
        return log_slopes.sum() - self.potential(position, ages)


def target_for(model: Model, priors: Mapping[str, Any], widening: Widening | None = None) -> Target:
    free = model.parameters.free
    rates = [parameter for parameter in free if parameter.kind != "age"]
    ranges = np.array([prior_range(parameter, priors[parameter.name]) for parameter in free])
    if widening:
        ranges = widening.apply(ranges.T).T
    return Target(
        model.likelihood_function,
        tuple(pack(priors[parameter.name]) for parameter in free),
        coordinates_for(rates, ranges[: len(rates)]),
        ranges[len(rates) :],
        widening,
        model.parameters.free_names,
    )
