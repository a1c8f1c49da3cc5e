"""One regime's factor of the likelihood, for a search in which the regimes come and go.

`several_shifts` compiles a program for each number of shifts. Here the same steps run in loops
whose lengths are data, so one program serves every configuration, but there is no gradient.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from shiftbayes.likelihood import crown_survival
from shiftbayes.likelihood.conditioning import log_first_chance
from shiftbayes.likelihood.lineage import Regime, log_one_descendant, log_survival
from shiftbayes.likelihood.named_clades import (
    SUMS,
    grid_scales,
    lineage_sums,
    log_founders,
    mixed_choice,
)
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
    """`count` consecutive `numbers`, which go on for at least `CHUNK` more.

    With named clades they are ages, whose weights and then fractions follow, each `stride` further.
    """

    numbers: Array
    first: Array
    count: Array  # type: ignore[assignment]
    stride: Array | None = None

    def at(self, place: Array) -> Array:
        return self.numbers[self.first + place]

    def summed(self, term: Callable[[WeightedAges], Array], padding: Array, start: Array) -> Array:
        def add(chunk: Array, total: Array) -> Array:
            inside = chunk * CHUNK + jnp.arange(CHUNK) < self.count

            def column(offset: Any, filler: Any) -> Array:
                first = self.first + offset + chunk * CHUNK
                return jnp.where(
                    inside, lax.dynamic_slice(self.numbers, (first,), (CHUNK,)), filler
                )

            if self.stride is None:
                return total + term(WeightedAges(column(0, padding), 1.0 * inside))
            columns = column(0, padding), column(self.stride, 0.0), column(2 * self.stride, 1.0)
            return total + term(WeightedAges(*columns))

        return lax.fori_loop(0, (self.count + CHUNK - 1) // CHUNK, add, start)


class NamedClades(NamedTuple):
    """The fractions of a regime's founders, and the lowest of the tree."""

    founders: Array
    sparsest: Array


def log_regime_factor(
    regime: Regime,
    origin: Origin,
    splits: Run,
    shifts: Run,
    earlier: Run,
    *,
    condition: str,
    named: NamedClades | None = None,
) -> Array:
    """A regime's part of eq. C10 of Laudanno et al. (2021), over its part of the conditioning.

        g(T)^n prod_i lambda g(a_i) / prod_j g(s_j) * E[prod_j 1 / N(s_j)] / Pc

    `splits` are the a_i after the `origin` and `shifts` the s_j, both oldest first. `earlier`
    counts the splits before each shift. Conventions are those of `several_shifts_log_density`. If
    the origin is a crown and there are shifts, Pc is left to `log_crown_condition`.
    """

    def even_choice(number: Array, age: Array, births: Run, sums: Array) -> tuple[Any, ...]:
        founders = WeightedAges(origin.age[None], origin.lineages[None])
        margin = 0.1 / (splits.count + origin.lineages)
        previous = shifts.at(jnp.maximum(number - 1, 0))
        choice, scales = choice_terms(regime, age, previous, founders, number, margin)
        born = births.summed(
            partial(younger_birth_slope, regime, age, scales), age, choice.known_slope[0]
        )
        choice = choice._replace(
            lineages=choice.lineages + births.count, known_slope=choice.known_slope.at[0].set(born)
        )
        return choice, scales, sums, regime

    def named_choice(number: Array, age: Array, births: Run, before: Array) -> tuple[Any, ...]:
        assert named is not None
        scales = grid_scales(regime._replace(sampling=named.sparsest), age, origin.age)
        following = shifts.at(jnp.minimum(number + 1, shifts.count - 1))
        term = partial(lineage_sums, regime, age, following, scales)
        halves = jnp.full(2, origin.lineages / 2)
        sums = term(WeightedAges(jnp.full(2, origin.age), halves, named.founders))
        sums = births.summed(term, age, shifts._replace(count=number).summed(term, age, sums))
        lost = regime._replace(sampling=shifts.at(2 * shifts.count + number))
        return mixed_choice(sums, before, scales), scales, sums, lost

    def step(number: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        total, slope, previous_scales, sums = state
        age, births = shifts.at(number), splits._replace(count=earlier.at(number).astype(int))
        choice, scales, sums, lost = (named_choice if named else even_choice)(
            number, age, births, sums
        )
        slope, log_choice = choose(slope, linked(choice, previous_scales, number == 0))
        more = (number < shifts.count - 1) | (condition == "all")
        log_reached, log_left = log_stem_chances(regime, origin.age, age, more)
        log_chance = jnp.where(origin.lineages == 2, 0.0, jnp.where(more, log_left, log_reached))
        return total + log_choice - log_one_descendant(lost, age) - log_chance, slope, scales, sums

    needs_tips = (shifts.count == 0) | ((condition == "all") & (origin.lineages == 1))
    log_founder = log_one_descendant(regime, origin.age)
    log_founder -= jnp.where(needs_tips, log_survival(regime, origin.age), 0.0)
    total = splits.summed(partial(log_splits, regime), origin.age, origin.lineages * log_founder)
    if named:
        total += log_founders(regime, origin, named.founders, condition=condition)
    start: Any = (total, jnp.zeros(len(GRID.nodes)), jnp.ones(2), jnp.ones(SUMS))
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
