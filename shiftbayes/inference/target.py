"""The posterior density, as a NumPyro model and as samplers see it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpy.typing import NDArray
from numpyro.infer.util import log_density

from shiftbayes.inference.coordinates import Coordinates, coordinates_for
from shiftbayes.inference.floors import floors_for
from shiftbayes.inference.fraction_ridges import RidgeCoordinates, along_ridges
from shiftbayes.inference.packed_prior import PackedPriors, pack_all
from shiftbayes.inference.prior_support import prior_range
from shiftbayes.likelihood.runtime import compiled
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.likelihood import Likelihood
from shiftbayes.model.limits import limits_of
from shiftbayes.model.model import Model

LEAK = 1e-13


class Widening(NamedTuple):
    """Changes each prior's spread. A draw x of a rate becomes centre (x / centre)^power, and one of
    another parameter centre + power (x - centre)."""

    centres: Floats
    powers: Floats
    rates: NDArray[np.bool_]

    def apply(self, values: Any) -> Any:
        where = np.where if isinstance(values, np.ndarray) else jnp.where
        ratios = where(self.rates, values, 1.0) / where(self.rates, self.centres, 1.0)
        straight = self.centres + self.powers * (values - self.centres)
        return where(self.rates, self.centres * ratios**self.powers, straight)

    def undo(self, values: Array) -> tuple[Array, Array]:
        """The draws that became `values`, and the log of the Jacobian."""
        draws = self._replace(powers=1 / self.powers).apply(values)
        ratios = jnp.where(self.rates, draws, 1.0) / jnp.where(self.rates, values, 1.0)
        return draws, jnp.log(ratios / self.powers).sum()


class Target(NamedTuple):
    """A pytree, so that one compiled sampler serves every tree and every prior of one family.

    The free parameters are the rates, in `coordinates`, followed by the unknown ages of shifts.
    """

    likelihood: Likelihood
    priors: PackedPriors
    coordinates: Coordinates | RidgeCoordinates
    age_ranges: Floats
    widening: Widening | None

    @property
    def is_costly(self) -> bool:
        return self.likelihood.is_costly

    def numpyro_model(self) -> None:
        free = numpyro.sample("parameters", self.priors.unpack())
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
        return -log_density(self.numpyro_model, (), {}, {"parameters": values})[0] - log_jacobian

    def __call__(self, point: Array) -> Array:
        """The log of prior times likelihood, as a density of the position and the ages' logits."""
        position, ages, log_jacobian = self.split(point)
        return log_jacobian - self.potential(position, ages)

    def split(self, point: Array) -> tuple[Array, Array, Array]:
        position, logits = jnp.split(point, [len(self.coordinates.unit)])
        youngest, length = self.age_ranges[:, 0], self.age_ranges[:, 1] - self.age_ranges[:, 0]
        log_slopes = jnp.log(length) + logits - 2 * jax.nn.softplus(logits)
        return position, jax.nn.sigmoid(logits) * length + youngest, log_slopes.sum()


@compiled
def parameters_at(target: Target, points: Array) -> Array:
    return jax.vmap(lambda point: target.values(*target.split(point)[:2]))(points)


def target_for(model: Model, priors: Mapping[str, Any], widening: Widening | None = None) -> Target:
    free = model.parameters.free
    rates = [parameter for parameter in free if parameter.kind != "age"]
    ranges = np.array([prior_range(parameter, priors[parameter.name]) for parameter in free])
    if widening:
        ranges = widening.apply(ranges.T).T
    floors, rate_ranges = floors_for(model, ranges[: len(rates)])
    likelihood = model.likelihood_function
    if model.dependent:
        # No floor holds where regimes must have room for a total between them. NUTS would take the
        # edge for a divergence, but turns back from a steep slope.
        likelihood = likelihood.within(limits_of(model, checked=False), leak=np.float64(LEAK))
    return Target(
        likelihood,
        pack_all([priors[parameter.name] for parameter in free]),
        along_ridges(model, coordinates_for(rates, rate_ranges, floors), rate_ranges),
        ranges[len(rates) :],
        widening,
    )
