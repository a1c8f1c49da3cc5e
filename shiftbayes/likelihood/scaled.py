"""Numbers that may be too small for a float, or exactly zero with a gradient."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax


class Scaled(NamedTuple):
    """exp(`log`) x `factor`. A zero is held in `factor`, where its derivative stays finite."""

    log: Array
    factor: Array

    def times(self, other: "Scaled") -> "Scaled":
        return Scaled(self.log + other.log, self.factor * other.factor)

    def sum(self, axis: int | None = None) -> "Scaled":
        log, factor = lax.stop_gradient((self.log, self.factor))
        top = (log + jnp.log(factor)).max(axis, keepdims=True)
        top = jnp.where(top == -jnp.inf, log.max(axis, keepdims=True), top)
        top = jnp.where(top == -jnp.inf, 0.0, top)
        # Only beside a factor of zero can the exponent be so large.
        terms = self.factor * jnp.exp(jnp.minimum(self.log - top, 600.0))
        return Scaled(jnp.squeeze(top, axis), terms.sum(axis))

    @property
    def logarithm(self) -> Array:
        return self.log + jnp.log(self.factor)
