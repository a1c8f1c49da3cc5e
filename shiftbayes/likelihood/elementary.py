"""Elementary functions in the forms that the likelihoods need: fast, with sound gradients."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


def power_series(x: Array, coefficients: Sequence[float]) -> Array:
    """sum_n coefficients[n] x^n. Unlike `jnp.polyval` it has no loop, so it fuses."""
    total = jnp.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


@jax.custom_jvp
def fast_log(x: Array) -> Array:
    """The logarithm of positive, normal float64 numbers, to two units in the last place.

    XLA's CPU backend takes float64 logarithms one at a time, and they are most of the
    likelihood's work. This is plain arithmetic, which it vectorises: with x = 2^e m and m near 1,
    log x = e log 2 + 2 artanh((m - 1) / (m + 1)).
    """
    bits = lax.bitcast_convert_type(x, jnp.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = lax.bitcast_convert_type(bits - (exponent << 52), jnp.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    artanh = ratio * power_series(ratio * ratio, [1 / (2 * n + 1) for n in range(10)])
    # x - x keeps an overflow or a NaN from passing for a number.
    return exponent.astype(jnp.int32).astype(jnp.float64) * math.log(2) + 2 * artanh + (x - x)


@fast_log.defjvp
def _fast_log_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return fast_log(primals[0]), tangents[0] / primals[0]


@jax.custom_jvp
def mean_decay(x: Array) -> Array:
    """(1 - exp(-x)) / x for x >= 0, which is 1 at 0."""
    near_zero = x < 0.1
    series = power_series(-x, [1 / math.factorial(n + 1) for n in range(10)])
    return jnp.where(near_zero, series, (1 - jnp.exp(-x)) / jnp.where(near_zero, 1.0, x))


@mean_decay.defjvp
def _mean_decay_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (x,) = primals
    value, near_zero = mean_decay(x), x < 0.1
    series = power_series(-x, [-(n + 1) / math.factorial(n + 2) for n in range(10)])
    slope = jnp.where(near_zero, series, (jnp.exp(-x) - value) / jnp.where(near_zero, 1.0, x))
    return value, slope * tangents[0]
