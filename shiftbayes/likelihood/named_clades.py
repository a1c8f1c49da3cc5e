"""Named clades: each branch has the extinction probability of its own clade's sampling fraction.

A branch contributes g(top) / g(bottom), so a clade's stem at age t adds log g(t) with its own
fraction, and takes log g(t) with the fraction around it away. The likelihoods take those terms as
`WeightedAges` with signed weights and a `sampling` each. Nothing is passed rootward. This file has
what such terms cannot say: the founders, and several shifts in one regime. See docs/sampling.md.
"""

import jax.numpy as jnp
from jax import Array, lax

from shiftbayes.likelihood.lineage import (
    Regime,
    births_per_survivor,
    extinction_chance,
    log_alone,
    log_one_descendant,
    survival_chance,
)
from shiftbayes.likelihood.nee import Origin, WeightedAges
from shiftbayes.likelihood.successive_choices import GRID, Choice, birth_slope, grid_nodes

SUMS = 4 + len(GRID.nodes)  # in `lineage_sums`
_NONE_HIDDEN = 1e-30  # a mean over no hidden species at all is never used, but must be a number


def crown_fraction(founders: Array) -> Array:
    """The one fraction with which the main regime is conditioned on its shifts."""
    return jnp.sqrt(founders[0] * founders[1])


def log_founders(main: Regime, origin: Origin, founders: Array, *, condition: str) -> Array:
    """What gives each founding lineage its own fraction in place of `main`'s, in g and in Pc."""
    term = log_one_descendant if condition == "none" else log_alone
    each = term(main._replace(sampling=founders), origin.age)
    return origin.lineages * (each.mean() - term(main, origin.age))


def grid_scales(sparsest: Regime, age: Array, start: Array) -> Array:
    """For a grid in v = 1 - z, at a shift from a regime that began at `start`."""
    beta = births_per_survivor(sparsest.rates.growth(age, start), survival_chance(sparsest, age))
    pole = jnp.maximum(extinction_chance(sparsest, age) * beta, 1.0)
    return lax.stop_gradient(jnp.stack([pole, jnp.log1p(pole)]))


def lineage_sums(
    regime: Regime, age: Array, next_age: Array, scales: Array, births: WeightedAges
) -> Array:
    """All that `mixed_choice` needs of the lineages at a shift. It adds up over `births`.

    These are k; the variance of the hidden species' number, that times their mean number of
    descendants at `next_age`, and times their chance of any; and the slope of log G on the grid.
    """
    own = births.under(regime)
    beta = births_per_survivor(regime.rates.growth(age, births.ages), survival_chance(own, age))
    lost, lost_later = (extinction_chance(own, one) for one in (age, next_age))
    span = regime.rates.growth(next_age, age)
    spread = span.scale + survival_chance(own, next_age) * span.births
    mean = lost_later * jnp.exp(span.log_growth + 2 * span.log_scale) / spread**2
    chance = mean / (1 + lost_later * span.births / spread)
    variances = births.weights * beta * (1 + lost * beta)
    totals = [births.weights.sum(), *(variances @ one for one in (lost, mean, chance))]
    return jnp.append(jnp.stack(totals), birth_slope(births, lost * beta, grid_nodes(*scales)))


def mixed_choice(sums: Array, previous_sums: Array, scales: Array) -> Choice:
    """A step of `log_choice_probabilities`, for hidden species of several fractions.

    The distribution of N at each shift is exact, and so is the result for one shift or one
    fraction. How N depends on the N of earlier shifts is not: each clade's hidden species would
    need a map of their own from one shift to the next. They share the mean one, weighted so that
    the covariance of successive N is exact.
    """
    variance, mean, chance = previous_sums[1:4] + _NONE_HIDDEN
    v, born = grid_nodes(*scales), sums[4:]
    shrink = 1 / (1 + (mean / chance - 1) * v)
    return Choice(
        lineages=sums[0],
        x=1 - v,
        stretch=scales[1] * (v + 1 / scales[0]),
        known_slope=jnp.stack([born, jnp.zeros_like(born)]),
        sources=mean / variance * v * shrink,
        carried=mean / variance * shrink**2,
    )
