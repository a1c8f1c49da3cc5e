"""Rate laws. A law supplies two integrals, and every likelihood is written in terms of them."""

from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from shiftbayes.likelihood.elementary import mean_decay


class Growth(NamedTuple):
    """The birth-death process between two ages.

        R = int_young^old (lambda - mu)        B = int_young^old lambda(a) exp(R(young, a)) da

    A lineage alive at `old` leaves exp(R) species at `young` on average, and 1 + B if it leaves
    any (Laudanno et al. 2021, eqs. 18-20). B can overflow, so it is held as `births / scale`.
    `deaths / scale` is the same integral of mu.
    """

    log_growth: Array  # R
    log_scale: Array
    scale: Array
    births: Array
    deaths: Array


class RateLaw(Protocol):
    """Speciation and extinction rates that do not depend on diversity. Must be a JAX pytree."""

    def speciation_at(self, age: ArrayLike) -> Array: ...

    def growth(self, young: ArrayLike, old: ArrayLike) -> Growth: ...


class ConstantRates(NamedTuple):
    """Rates per lineage and unit of time: R = r d and B = lambda expm1(r d) / r over a span d."""

    speciation: Array
    extinction: Array

    def speciation_at(self, age: ArrayLike) -> Array:
        return self.speciation

    def growth(self, young: ArrayLike, old: ArrayLike) -> Growth:
        span = jnp.subtract(old, young)
        net = self.speciation - self.extinction
        # One test picks both forms, so their derivatives agree at r = 0; abs and max would not.
        growing = net > 0
        magnitude = jnp.where(growing, net, -net) * span
        exposure = span * mean_decay(magnitude)
        return Growth(
            log_growth=net * span,
            log_scale=jnp.where(growing, -magnitude, 0.0),
            scale=jnp.where(growing, jnp.exp(-magnitude), 1.0),
            births=self.speciation * exposure,
            deaths=self.extinction * exposure,
        )
