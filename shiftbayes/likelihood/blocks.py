"""Arrays that span more than a float can: a `Scaled` with a log for each block of entries."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from shiftbayes.likelihood.scaled import Scaled

BLOCK = 32
STEEPEST = 200.0  # between the logs of neighbouring blocks


def block_counts(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A short axis needs only one. Ranges multiply, so with several axes it must be shorter."""
    return tuple(size // BLOCK if size > (128 if len(shape) == 1 else 64) else 1 for size in shape)


def spread(log: Array, shape: tuple[int, ...]) -> Array:
    """Each entry's log."""
    for axis, size in enumerate(shape):
        log = jnp.repeat(log, size // log.shape[axis], axis)
    return log


def rescaled(state: Scaled) -> Scaled:
    """No entry above 1, and no block's log far below its neighbour's, which would flood it."""
    blocks, shape = state.log.shape, state.factor.shape
    tiles = [n for count, size in zip(blocks, shape, strict=True) for n in (count, size // count)]
    highest = lax.stop_gradient(state.factor).reshape(tiles).max(tuple(range(1, len(tiles), 2)))
    if state.log.size == 1:
        highest = jnp.where(highest > 1e-280, highest, 1.0)
        return Scaled(state.log + jnp.log(highest), state.factor * (1 / highest))
    places = np.indices(blocks).reshape(len(blocks), -1)
    apart = abs(places[:, :, None] - places[:, None]).sum(axis=0)
    own = (state.log + jnp.log(jnp.maximum(highest, 1e-280))).ravel()
    log = (own - STEEPEST * apart).max(axis=1).reshape(blocks)
    return Scaled(log, state.factor * spread(jnp.exp(state.log - log), shape))


def ratios(log: Array, shape: tuple[int, ...], axis: int) -> list[Array | float]:
    """The scales of each entry's predecessor and successor along `axis`, over its own."""
    if log.shape[axis] == 1:
        return [1.0, 1.0]
    place, blocks = np.indices(shape, sparse=True)[axis] % BLOCK, np.arange(log.shape[axis])
    others = (jnp.take(log, (blocks + step).clip(0, blocks[-1]), axis) for step in (-1, 1))
    return [
        jnp.where(place == end, spread(jnp.exp(other - log), shape), 1.0)
        for end, other in zip((0, BLOCK - 1), others, strict=True)
    ]
