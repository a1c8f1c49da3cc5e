"""A smooth function on [0, 1], held as its values at a few nodes."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray


class Grid:
    """The polynomial through `nodes`. `derivative` takes its values there to its slopes."""

    def __init__(self, nodes: NDArray[np.float64]) -> None:
        gaps = nodes[:, None] - nodes + np.eye(len(nodes))
        self.nodes, self.weights = nodes, 1 / np.prod(4 * gaps, axis=1)
        slopes = self.weights / self.weights[:, None] / gaps
        self.derivative = slopes - np.diag(slopes.sum(axis=1))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def interpolate(grid: Grid, values: Array, points: Array) -> Array:
    """The polynomial at `points`, by the barycentric formula. The nodes are `values`' last axis."""
    return values @ _basis(grid, points)


@interpolate.defjvp
def _interpolate_jvp(grid: Grid, primals: Any, tangents: Any) -> tuple[Array, Array]:
    # A derivative of the matrix would take most of a gradient's time.
    values, points = primals
    basis = _basis(grid, points)
    slopes = (values @ grid.derivative.T) @ basis
    return values @ basis, tangents[0] @ basis + slopes * tangents[1]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _basis(grid: Grid, points: Array) -> Array:
    gaps = points - grid.nodes[:, None]
    terms = grid.weights[:, None] / jnp.where(gaps == 0, 1e-100, gaps)
    return terms * (1 / terms.sum(axis=0))


@_basis.defjvp
def _basis_jvp(grid: Grid, primals: Any, tangents: Any) -> tuple[Array, Array]:
    # The formula's own derivative is 0 / 0 at a node, where two equal ages land.
    basis = _basis(grid, primals[0])
    return basis, (grid.derivative.T @ basis) * tangents[0]
