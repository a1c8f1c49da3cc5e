"""The correction for several shifts in one regime, each on one of all its species then alive."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from shiftbayes.likelihood.collocation import Grid, interpolate
from shiftbayes.likelihood.lineage import Regime, births_per_survivor, log_spread, log_survival
from shiftbayes.likelihood.nee import WeightedAges

GRID = Grid((1 - np.cos(np.linspace(0, np.pi, 32))) / 2)


class Choice(NamedTuple):
    """What one step needs: the equation's terms on the grid, and the map to the last step's grid.

    The grid covers omega = E - x from 0 to a little over E. The product over lineages has its
    nearest pole at -1 / beta, so the nodes are even in log(1 + beta omega).
    """

    lineages: Array  # k
    x: Array
    stretch: Array  # d omega / d node
    known_slope: Array  # of log G, from the lineages that have been born or have left
    sources: Array  # each node's place on the last grid
    carried: Array  # d omega' / d omega, or 0 at a regime's first shift


def choice_terms(
    regime: Regime,
    age: Array,
    previous_age: Array,
    births: WeightedAges,
    departed: Array,
    margin: Array,
) -> tuple[Choice, Array]:
    """The step for a shift at `age`, after `departed` lineages left, and its grid's two scales.

    Its `sources` are still values of omega', for `linked` to place.
    """
    survival = jnp.exp(log_survival(regime, age))
    beta = births_per_survivor(regime.rates.growth(age, births.ages), survival)
    # The margin keeps the grid from closing up without extinction, where E is 0.
    top = lax.stop_gradient(1 - survival + margin)
    pole = lax.stop_gradient(jnp.maximum(beta.max(), 1 / top))
    length = jnp.log1p(pole * top)
    omega = grid_nodes(pole, length)

    span = regime.rates.growth(age, previous_age)
    span_beta = births_per_survivor(span, survival)
    gain = jnp.exp(span.log_growth - 2 * log_spread(span, survival))
    shrink = 1 / (1 + span_beta * omega)
    born = birth_slope(births, beta, omega)
    choice = Choice(
        lineages=births.weights.sum() - departed,
        x=1 - survival - omega,
        stretch=length * (omega + 1 / pole),
        known_slope=jnp.stack([born, 2 * departed * span_beta * shrink]),
        sources=gain * omega * shrink,
        carried=gain * shrink**2,
    )
    return choice, jnp.stack([pole, length])


def younger_birth_slope(regime: Regime, age: Array, scales: Array, births: WeightedAges) -> Array:
    """What further `births`, none older than a step's own, add to its first `known_slope`."""
    survival = jnp.exp(log_survival(regime, age))
    beta = births_per_survivor(regime.rates.growth(age, births.ages), survival)
    return birth_slope(births, beta, grid_nodes(*scales))


def grid_nodes(pole: Array, length: Array) -> Array:
    return (jnp.exp(length * GRID.nodes) - 1) / pole


def birth_slope(births: WeightedAges, beta: Array, omega: Array) -> Array:
    return -2 * (births.weights * beta) @ (1 / (1 + jnp.outer(beta, omega)))


def linked(choice: Choice, previous_scales: Array, first: Array) -> Choice:
    """A step that points at the grid of the one before, unless it is the `first`."""
    pole, length = previous_scales
    omega = jnp.where(first, 0.0, choice.sources)
    stretch = length * (omega + 1 / pole)
    return choice._replace(
        sources=jnp.log1p(pole * omega) / length,
        carried=jnp.where(first, 0.0, choice.carried / stretch),
    )


def choose(slope: Array, choice: Choice, hidden: Array | None = None) -> tuple[Array, Array]:
    """One step: the new slope of log K along the grid, and the log of this shift's factor.

    If the shift is on a `hidden` species, its factor lacks that species' chance to stay hidden.
    """
    born, departed = choice.known_slope
    inherited = (interpolate(GRID, slope, choice.sources)) * choice.carried + departed
    equation = jnp.diag(choice.lineages - choice.x * (born + inherited))
    equation -= (choice.x / choice.stretch)[:, None] * GRID.derivative
    factor = jnp.linalg.solve(equation, jnp.ones(len(slope)))
    if hidden is not None:
        # (1 - k h) / x, with the x cancelled by the equation itself.
        other = -(born + inherited) * factor - GRID.derivative @ factor / choice.stretch
        factor = jnp.where(hidden, other, factor)
    return inherited * choice.stretch + GRID.derivative @ factor / factor, jnp.log(factor[0])


def log_choice_probabilities(choices: Choice, hidden: Array | None) -> Array:
    """Terms, by shift, of log E[prod_j 1 / N(s_j)]: the sums in eq. C10 of Laudanno et al. (2021).

    Let G(x) be the mean of x^(hidden species) times the factors so far, at a shift's age. A
    further 1 / N, with k lineages in the tree, multiplies G by h = int_0^1 z^(k-1) G(z x) dz /
    G(x), which is the regular solution of

        (k + x G' / G) h + x h' = 1

    G is prod_i (1 + beta_i omega)^-2 over all lineages born so far, times a rest K. From one shift
    to the next, K is only composed with omega' = (g(s') / g(s)) omega / (1 + beta omega), and gains
    (1 + beta omega)^2 for each lineage that has left. omega = 0 stands for the present and maps to
    itself, so the result is the product of the h(0), and only the slope of log K is carried.
    """

    def step(slope: Array, one: tuple[Choice, Array | None]) -> tuple[Array, Array]:
        return choose(slope, *one)

    return jax.lax.scan(step, jnp.zeros(len(GRID.nodes)), (choices, hidden))[1]
