"""The differential equations of state-dependent diversification, solved on panels of time.

They are those of Maddison et al. (2007), as diversitree has them for more states. With
S = 1 - E, which keeps its digits where survival is unlikely, and the generator Q:

    dS/dt = (lambda - mu - lambda S) S + Q S        S(0) = f
    dD/dt = (lambda - mu - 2 lambda S) D + Q D

S does not depend on the tree, and D is linear. So one fundamental matrix Phi to a panel, which is
the identity at the panel's middle, serves every branch that passes through it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import diffrax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import chebyshev

from shiftbayes.likelihood.runtime import differentiated_forwards

NODES = -np.cos(np.linspace(0, np.pi, 12))  # of a panel, from its young end at -1
ITERATIONS = 16
STIFFEST = 5.0  # a panel's width times its fastest rate; beyond it, the solver's step is unstable

_TO_SERIES = np.linalg.inv(chebyshev.chebvander(NODES, len(NODES) - 1))
_FROM_MIDDLE = chebyshev.chebval(NODES, chebyshev.chebint(_TO_SERIES))


class StateRates(NamedTuple):
    """`transition[i, j]` is the rate from state i to j, with zeros on the diagonal."""

    speciation: Array
    extinction: Array
    transition: Array

    @classmethod
    def of(cls, values: Any, places: Any) -> "StateRates":
        """`places` points into `values`: a row for lambda, one for mu, and then the transitions."""
        table = values[places]
        return cls(table[0], table[1], table[2:])

    @property
    def growth(self) -> Array:
        """diag(lambda - mu) + Q, which moves the expected number of species in each state."""
        net = self.speciation - self.extinction
        return self.transition + jnp.diag(net - self.transition.sum(axis=1))


class Panels(NamedTuple):
    """By state, (state,) panel and node. `stable` is false if the panels are far too wide."""

    survival: Array
    fundamental: Array
    stable: Array


def interpolation_weights(positions: Any) -> Any:
    """Rows that take values at the `NODES` to those at `positions`, which are from -1 to 1."""
    return chebyshev.chebvander(positions, len(NODES) - 1) @ _TO_SERIES


def product(left: Array, right: Array) -> Array:
    """Of many small matrices, whose rows and columns are the first two axes."""
    terms = [left[:, state, None] * right[None, state] for state in range(len(right))]
    return sum(terms[1:], terms[0])


def solve_panels(
    free: Array,
    constants: Array,
    places: Array,
    sampling: Array,
    edges: Array,
    tilts: Array | None = None,
) -> Panels:
    """Between consecutive `edges`. The rates are `StateRates.of` `free` followed by `constants`.

    `tilts` weigh a history along a branch by exp(tilts @ its time in each state).
    """
    rates = StateRates.of(jnp.concatenate([free, constants]), places)
    middles, widths = (edges[1:] + edges[:-1]) / 2, jnp.diff(edges)
    solve = differentiated_forwards(_survival) if len(free) else _survival
    survival = solve(free, (constants, places, sampling, middles)).T

    # Picard's iteration spreads from every middle at once. S is the first column, beside Phi.
    states, growth = len(sampling), rates.growth
    identity = jnp.broadcast_to(jnp.eye(states)[..., None], (states, states, len(widths)))
    start = jnp.concatenate([survival[:, None], identity], axis=1)[..., None]
    losses = rates.speciation[:, None] * np.array([1.0] + [2.0] * states)

    def misfit(solution: Array) -> Array:
        slopes = product(growth[..., None, None], solution)
        slopes -= losses[..., None, None] * solution[:, :1] * solution
        if tilts is not None:
            slopes += (tilts[:, None] * (np.arange(states + 1) > 0))[..., None, None] * solution
        return solution - start - (slopes * widths[:, None] / 2) @ _FROM_MIDDLE

    # Derivatives come from the equations, so that no iterate need be kept.
    solution = lax.custom_root(
        misfit,
        start + np.zeros(len(NODES)),
        _iterate,
        lambda linear, wanted: _iterate(lambda guess: linear(guess) - wanted, wanted),
    )
    own = rates.speciation[:, None] * (1 - 2 * survival) - rates.extinction[:, None]
    fastest = abs(own) + 2 * rates.transition.sum(axis=1)[:, None]
    return Panels(solution[:, 0], solution[:, 1:], jnp.all(fastest * widths <= STIFFEST))


def _iterate(misfit: Callable[[Array], Array], first: Array) -> Array:
    return lax.scan(lambda guess, _: (guess - misfit(guess), None), first, length=ITERATIONS)[0]


def _survival(free: Array, data: tuple[Array, ...]) -> Array:
    """S at each of `ages`, by a step of Prince and Dormand's eighth-order method to each.

    `diffeqsolve` checks its input by callbacks, and JAX caches no program with those on disk.
    """
    constants, places, sampling, ages = data
    rates = StateRates.of(jnp.concatenate([free, constants]), places)

    def slope(age: Any, survival: Array, coefficients: tuple[Array, Array]) -> Array:
        growth, speciation = coefficients
        return product(growth, survival[:, None])[:, 0] - speciation * survival**2

    term, solver = diffrax.ODETerm(slope), diffrax.Dopri8(scan_kind="lax")
    coefficients = rates.growth, rates.speciation

    def step(state: tuple[Array, Any], span: Array) -> tuple[tuple[Array, Any], Array]:
        survival, _, _, memory, _ = solver.step(
            term, span[0], span[1], state[0], coefficients, state[1], made_jump=False
        )
        return (survival, memory), survival

    spans = jnp.column_stack([jnp.append(0.0, ages[:-1]), ages])
    memory = solver.init(term, spans[0, 0], spans[0, 1], sampling, coefficients)
    return lax.scan(step, (sampling, memory), spans)[1]
