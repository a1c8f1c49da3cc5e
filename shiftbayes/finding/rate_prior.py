"""The prior of one regime's two rates."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from shiftbayes.errors import InputError
from shiftbayes.finding.rate_plane import RatePlane
from shiftbayes.finding.tabulation import by_rates
from shiftbayes.inference.packed_prior import PackedPrior, pack
from shiftbayes.inference.prior_support import prior_range
from shiftbayes.inference.priors import log_mass_in_range, prior_draws
from shiftbayes.likelihood.runtime import compiled, in_float64
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.parameters import Parameter


class RateDensity(NamedTuple):
    """The prior as an argument of compiled programs. `cut` is both ranges and their log mass."""

    speciation: PackedPrior
    extinction: PackedPrior
    cut: Any

    def __call__(self, *rates: Array) -> Array:
        total = -self.cut[4]
        for place, (prior, rate) in enumerate(zip(self[:2], rates, strict=True)):
            inside = (self.cut[2 * place] <= rate) & (rate <= self.cut[2 * place + 1])
            total += jnp.where(inside, prior.unpack().log_prob(rate), -jnp.inf)
        return total


_density = compiled(lambda density, rates: density(*rates))


class RatePrior:
    """From NumPyro distributions for speciation and then extinction, by name."""

    @in_float64
    def __init__(self, priors: Mapping[str, Any], time: float) -> None:
        parameters = [Parameter(name, "speciation", 1.0) for name in priors]
        rng = np.random.default_rng(0)  # these draws only place grids, and measure a cut
        drawn = prior_draws(parameters, priors, rng)
        if improper := [name for name in priors if name not in drawn]:
            raise InputError(
                f"The prior of {improper[0]} is improper, so models with and without a shift "
                "cannot be compared. Give a proper one."
            )
        ranges = [prior_range(one, priors[one.name]) for one in parameters]
        log_mass = sum(log_mass_in_range(one, priors[one.name], rng)[0] for one in parameters)
        speciation, extinction = map(pack, priors.values())
        self.density = RateDensity(speciation, extinction, np.append(ranges, log_mass))
        self.plane = RatePlane(time, *ranges)
        self.draws = np.array(list(drawn.values()))

    def log_density(self, speciation: Floats, extinction: Floats) -> Floats:
        return by_rates(lambda rates: _density(self.density, rates), speciation, extinction)
