"""One regime's factor of the likelihood, for a search in which the regimes come and go.

`several_shifts` compiles a program for each number of shifts. Here the same steps run in loops
whose lengths are data, so one program serves every configuration, but there is no gradient.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from shiftbayes.likelihood import crown_survival
from shiftbayes.likelihood.conditioning import log_first_chance
from shiftbayes.likelihood.lineage import Regime, log_one_descendant, log_survival
from shiftbayes.likelihood.nee import Origin, WeightedAges, log_splits
from shiftbayes.likelihood.several_shifts import log_stem_chances
from shiftbayes.likelihood.successive_choices import (
    GRID,
    choice_terms,
    choose,
    linked,
    younger_birth_slope,
)

CHUNK = 128


class Run(NamedTuple):
    """`count` consecutive `numbers`, which go on for at least `CHUNK` more."""

    numbers: Array
    first: Array
    count: Array  # type: ignore[assignment]

    def at(self, place: Array) -> Array:
        return self.numbers[self.first + place]

    def summed(self, term: Callable[[WeightedAges], Array], padding: Array, start: Array) -> Array:
        def add(chunk: Array, total: Array) -> Array:
            ages = lax.dynamic_slice(self.numbers, (self.first + chunk * CHUNK,), (CHUNK,))
            inside = chunk * CHUNK + jnp.arange(CHUNK) < self.count
            return total + term(WeightedAges(jnp.where(inside, ages, padding), 1.0 * inside))

        return lax.fori_loop(0, (self.count + CHUNK - 1) // CHUNK, add, start)


def log_regime_factor(
    regime: Regime, origin: Origin, splits: Run, shifts: Run, earlier: Run, *, condition: str
) -> Array:
    """A regime's part of eq. C10 of Laudanno et al. (2021), over its part of the conditioning.

        g(T)^n prod_i lambda g(a_i) / prod_j g(s_j) * E[prod_j 1 / N(s_j)] / Pc

    `splits` are the a_i after the `origin` and `shifts` the s_j, both oldest first. `earlier`
    counts the splits before each shift. Conventions are those of `several_shifts_log_density`. If
    the origin is a crown and there are shifts, Pc is left to `log_crown_condition`.
    """
    founders = WeightedAges(origin.age[None], origin.lineages[None])
    margin = 0.1 / (splits.count + origin.lineages)

    def step(number: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        total, slope, previous_scales = state
        age, births = shifts.at(number), splits._replace(count=earlier.at(number).astype(int))
        previous = shifts.at(jnp.maximum(number - 1, 0))
        choice, scales = choice_terms(regime, age, previous, founders, number, margin)
        born = births.summed(
            lambda chunk: younger_birth_slope(regime, age, scales, chunk),
            age,
            choice.known_slope[0],
        )
        choice = choice._replace(
            lineages=choice.lineages + births.count, known_slope=choice.known_slope.at[0].set(born)
        )
        slope, log_choice = choose(slope, linked(choice, previous_scales, number == 0))
        more = (number < shifts.count - 1) | (condition == "all")
        log_reached, log_left = log_stem_chances(regime, origin.age, age, more)
        log_chance = jnp.where(origin.lineages == 2, 0.0, jnp.where(more, log_left, log_reached))
        return total + log_choice - log_one_descendant(regime, age) - log_chance, slope, scales

    needs_tips = (shifts.count == 0) | ((condition == "all") & (origin.lineages == 1))
    log_founder = log_one_descendant(regime, origin.age)
    log_founder -= jnp.where(needs_tips, log_survival(regime, origin.age), 0.0)
    total = splits.summed(
        lambda chunk: log_splits(regime, chunk), origin.age, origin.lineages * log_founder
    )
    start: Any = (total, jnp.zeros(len(GRID.nodes)), jnp.ones(2))
    return lax.fori_loop(0, shifts.count, step, start)[0]


def log_crown_condition(
    main: Regime, crown_age: Array, ages: Array, shifts: Array, *, condition: str
) -> Array:
    """The main regime's part of log Pc, when it is left at the first `shifts` of the `ages`."""
    if len(ages) == 1 and condition != "all":
        return log_first_chance(main, Origin(crown_age, jnp.asarray(2.0)), ages[0])
    stages = crown_survival.stages_at(main, crown_age, ages, jnp.arange(len(ages)) >= shifts - 1)
    log_reached, _ = log_stem_chances(main, crown_age, ages[0], jnp.asarray(False))
    return 2 * log_reached + crown_survival.log_both_succeed(stages, shifts, condition)
