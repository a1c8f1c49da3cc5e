"""A posterior with several modes, made to look like one.

The state is a component c of a mixture q that approximates the posterior p, and a standardised
point u in it. Its density is weight_c t(u) p(z) / q(z) at z = centre_c + factor_c u, under which z
has exactly the density p, however poor q is. Every mode then has about the same shape and size in
u, so one step size suits them all, and a fresh draw from q is a move between modes that is often
accepted.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from shiftbayes.inference.mixture import FREEDOM, Mixture, log_student
from shiftbayes.inference.target import Target


class WarpedTarget(NamedTuple):
    """For a target without unknown ages."""

    target: Target
    mixture: Mixture

    def values(self, position: Array, component: Array) -> Array:
        return self.target.values(self._point(position, component), jnp.empty(0))

    def potential(self, position: Array, component: Array) -> Array:
        point = self._point(position, component)
        log_weight = self.target(point) - self.mixture.log_density(point)
        return -log_weight - self.log_proposal(position)

    def log_proposal(self, position: Array) -> Array:
        return log_student(position @ position, len(position))

    def propose(self, key: Array) -> tuple[Array, Array, Array]:
        """A position and a component from q, and a uniform number to judge them by."""
        dimensions = self.mixture.centres.shape[1]
        uniforms = 1 - jax.random.uniform(key, (2 + dimensions + FREEDOM,))
        normals = jax.scipy.special.ndtri(uniforms[2:])
        position = normals[:dimensions] / jnp.sqrt(jnp.mean(normals[dimensions:] ** 2))
        component = jnp.sum(jnp.cumsum(self.mixture.weights)[:-1] < uniforms[0])
        return position, component, uniforms[1]

    def _point(self, position: Array, component: Array) -> Array:
        centres, factors = jnp.asarray(self.mixture.centres), jnp.asarray(self.mixture.factors)
        return centres[component] + factors[component] @ position
