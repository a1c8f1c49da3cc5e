"""A mixture of Student's t distributions that approximates a posterior."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shiftbayes.model.age_rules import Floats

FREEDOM = 4  # tails heavier than the posterior's keep importance weights bounded
COMPONENTS = 32
PRIOR_POINTS = 20  # how many effective points a component's old shape counts for


def log_student(squared_distance: Array, dimensions: int) -> Array:
    """The log density of the standard multivariate t distribution."""
    power = (FREEDOM + dimensions) / 2
    constant = math.lgamma(power) - math.lgamma(FREEDOM / 2)
    constant -= dimensions / 2 * math.log(FREEDOM * math.pi)
    return constant - power * jnp.log1p(squared_distance / FREEDOM)


class Mixture(NamedTuple):
    """Component c is `centres[c] + factors[c] @ u`, for a standard t vector u."""

    weights: Floats
    centres: Floats
    factors: Floats
    inverse_factors: Floats
    log_scales: Floats

    def log_terms(self, point: Array) -> tuple[Array, Array]:
        """Each component's log weighted density at `point`, and its squared distance from there."""
        standard = (self.inverse_factors * (point - self.centres)[:, None, :]).sum(axis=-1)
        distances = (standard**2).sum(axis=-1)
        return log_student(distances, len(point)) + self.log_scales, distances

    def log_density(self, point: Array) -> Array:
        return jax.nn.logsumexp(self.log_terms(point)[0])

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        components = rng.choice(len(self.weights), count, p=self.weights)
        standard = rng.normal(size=(count, self.centres.shape[1]))
        standard /= np.sqrt(rng.chisquare(FREEDOM, (count, 1)) / FREEDOM)
        return self.centres[components] + np.einsum(
            "nij,nj->ni", self.factors[components], standard
        )

    def refitted(self, points: Floats, shares: Floats, distances: Floats) -> "Mixture":
        """One step of weighted EM. `shares` divides each point's weight among the components."""
        masses = shares.sum(axis=0) + 1e-300
        shares = shares / masses
        effective = 1 / np.maximum((shares**2).sum(axis=0), 1e-300) * (masses > 1e-200)
        trust = effective / (effective + PRIOR_POINTS)
        pulls = shares * (FREEDOM + points.shape[1]) / (FREEDOM + distances)
        offsets = points[:, None, :] - self.centres
        moves = np.einsum("nc,nci->ci", pulls, offsets) / (pulls.sum(axis=0)[:, None] + 1e-300)
        offsets -= moves
        spreads = np.einsum("nci,ncj->cij", pulls[:, :, None] * offsets, offsets)
        old = self.factors @ self.factors.transpose(0, 2, 1)
        return mixture_of(
            0.97 * masses / masses.sum() + 0.03 / len(masses),  # no component is given up
            self.centres + trust[:, None] * moves,
            old + trust[:, None, None] * (spreads - old),
        )


def mixture_of(weights: Floats, centres: Floats, covariances: Floats) -> Mixture:
    factors = np.linalg.cholesky(covariances).astype(float)
    weights = weights / weights.sum()
    log_scales = np.log(weights) - np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
    return Mixture(weights, centres, factors, np.linalg.inv(factors), log_scales)
