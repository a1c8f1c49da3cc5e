"""Slow twins for diversity dependence: whole matrices, and both crown lineages' numbers."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import expm
from scipy import sparse
from scipy.sparse.linalg import expm_multiply


def law(name, speciation, extinction, capacity):
    """Both rates at n, as DDD defines them."""
    power = jnp.log(speciation / (extinction + 1e-300)) / jnp.log(capacity + 1)
    gap = speciation - extinction
    return {
        "linear_speciation": lambda n: (
            jnp.maximum(speciation - gap * n / capacity, 0),
            extinction,
        ),
        "linear_speciation_zero_at_K": lambda n: (
            jnp.maximum(speciation * (1 - n / capacity), 0),
            extinction,
        ),
        "power_speciation": lambda n: (speciation * (n + 1.0) ** -power, extinction),
        "linear_extinction": lambda n: (speciation, extinction + gap * n / capacity),
        "power_extinction": lambda n: (speciation, extinction * (n + 1.0) ** power),
    }[name]


def log_regime(rates, start, founders, events, sampling=1.0, size=60):
    """Eqs. E1-E6 as printed. An event is an age with "split", "shift", "count" or new rates."""
    hidden, visible, now = np.arange(size), founders, start
    chances = jnp.eye(size)[0]
    for age, event in [*sorted(events, key=lambda one: -one[0]), (0, None)]:
        n = hidden + visible
        speciation, extinction = (rate + 0 * n for rate in rates(n))
        generator = (
            jnp.diag(-n * (speciation + extinction))
            + jnp.diag(((hidden + 2 * visible) * speciation)[:-1], -1)
            + jnp.diag((hidden * extinction)[1:], 1)
        )
        chances, now = expm(generator * (now - age), max_squarings=30) @ chances, age
        if event == "split":
            chances, visible = chances * speciation, visible + 1
        elif event == "shift":
            chances, visible = chances / n, visible - 1
        elif event == "count":
            chances = chances * n
        elif event:
            rates = event
    return jnp.log(chances @ (1 - sampling) ** hidden * sampling**visible)


def log_regime_in_long_doubles(params, start, founders, events, size):
    """Linear speciation by a plain Taylor series, in floats whose range needs no care."""
    speciation, extinction, capacity = params
    hidden, visible, now, log_scale = np.arange(size), founders, start, 0.0
    chances = np.eye(size, dtype=np.longdouble)[0]
    pauses = [(age, None) for age in np.linspace(0, start, 20)]  # or exp(jumps) would overflow
    for age, event in sorted([*events, *pauses], key=lambda one: -one[0]):
        n = hidden + visible
        births = np.maximum(speciation - (speciation - extinction) * n / capacity, 0)
        leaving, span, now = n * (births + extinction), now - age, age
        term, jumps = chances, leaving.max() * span
        for order in range(1, int(jumps + 8 * jumps**0.5 + 12)):
            moved = (leaving.max() - leaving) * term
            moved[1:] += ((hidden + 2 * visible) * births * term)[:-1]
            moved[:-1] += (hidden * extinction * term)[1:]
            term = moved * (span / order)
            chances = chances + term
        log_scale += np.log(chances.max()) - jumps
        chances = chances / chances.max() * {"split": births, "shift": 1 / n, None: 1}[event]
        visible += {"split": 1, "shift": -1, None: 0}[event]
    return float(log_scale + np.log(chances[0]))


def crown_chance(rates, crown_age, shifts, sampling, size=45):
    """That every shift happens and both founders succeed. A shift is (age, whether it counts)."""
    left, right = np.indices((size, size)).reshape(2, -1)
    speciation, extinction = (np.array(rate + 0.0 * left) for rate in rates(left + right))
    generator = sparse.diags(-(left + right) * (speciation + extinction))
    for count, stride in ((left, size), (right, 1)):
        generator += sparse.diags((count * speciation * (count < size - 1))[:-stride], -stride)
        generator += sparse.diags((count * extinction)[stride:], stride)
    chances = np.zeros((size, size, 2, 2))  # the last two say which sides have been given a shift
    chances[1, 1, 0, 0], now = 1, crown_age
    counts = np.arange(size)
    for age, counted in [*sorted(shifts, reverse=True), (0, None)]:
        moved = expm_multiply(generator.tocsc() * (now - age), chances.reshape(size**2, 4))
        chances, now = moved.reshape(chances.shape), age
        if age:
            share = chances / np.maximum(left + right, 1).reshape(size, size, 1, 1)
            chances = np.zeros_like(share)
            for a, b in np.ndindex(2, 2):
                chances[:-1, :, int(a or counted), b] += (share[..., a, b] * counts[:, None])[1:]
                chances[:, :-1, a, int(b or counted)] += (share[..., a, b] * counts)[:, 1:]
    success = np.array([1 - (1 - sampling) ** counts, np.ones(size)])
    return np.einsum("ijab,ai,bj->", chances, success, success)


def stem_survival(rates, age, sampling, size=80):
    n = np.arange(size)
    speciation, extinction = (n * np.array(rate + 0.0 * n) for rate in rates(n))
    generator = np.diag(-speciation - extinction) + np.diag(speciation[:-1], -1)
    final = expm_multiply((generator + np.diag(extinction[1:], 1)) * age, np.eye(size)[1])
    return final @ (1 - (1 - sampling) ** n)
