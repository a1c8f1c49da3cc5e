"""The likelihood of a tree with any number of shifts, nested ones too."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from shiftbayes.likelihood import crown_survival
from shiftbayes.likelihood.conditioning import log_first_chance
from shiftbayes.likelihood.lineage import (
    Regime,
    extinction_chance,
    log_one_descendant,
    log_spread,
    log_survival,
)
from shiftbayes.likelihood.named_clades import grid_scales, lineage_sums, mixed_choice
from shiftbayes.likelihood.nee import Origin, WeightedAges, log_splits
from shiftbayes.likelihood.successive_choices import (
    Choice,
    choice_terms,
    linked,
    log_choice_probabilities,
)


class Shifts(NamedTuple):
    """Shift j starts regime j + 1 from a species of regime `parents[j]`; regime 0 is the main one.

    `moments` order the shifts of one parent. They are the ages, but for ties with a split.
    """

    parents: Array
    ages: Array
    moments: Array


class _Sequence(NamedTuple):
    """The shifts by parent, oldest first."""

    order: Array
    parents: Array
    ages: Array
    starts: Array  # the age at which the parent began
    first: Array
    last: Array


def pick(stacked: Any, index: Any) -> Any:
    """The same `index` of every array in a pytree."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf)[index], stacked)


def _in_sequence(shifts: Shifts, origin: Origin) -> _Sequence:
    order = jnp.lexsort((-lax.stop_gradient(shifts.moments), shifts.parents))
    parents, ages, _ = pick(shifts, order)
    differs, edge = parents[1:] != parents[:-1], jnp.ones(1, bool)
    starts = jnp.append(origin.age, shifts.ages)[parents]
    return _Sequence(
        order, parents, ages, starts, jnp.append(edge, differs), jnp.append(differs, edge)
    )


def several_shifts_log_density(
    regimes: Regime,
    origin: Origin,
    shifts: Shifts,
    *,
    splits: WeightedAges,
    births: WeightedAges,
    likelihood: str,
    hidden: Array | None = None,
    included: Array | None = None,
) -> Array:
    """Eq. C10 of Laudanno et al. (2021), for each regime in turn, without conditioning.

        L = prod_r  g_r(s_r) prod_i lambda_r g_r(a_i) / prod_j g_r(s_j) * E[prod_j 1 / N_r(s_j)]

    Regime r begins at s_r (the main one once for each founder), has `splits` at the a_i, and loses
    a lineage at each s_j. N_r counts its species. The "recompute" likelihood lacks the last factor.
    Conventions are those of `single_shift_log_likelihood`.

    Every argument is stacked by regime or by shift. A shift's `births` are its parent's before it,
    without the first; with named clades the main regime's have it. A `hidden` shift is on no
    lineage of the tree, and its factor E(s) is left out. So are the factors of any regimes that are
    not `included`.
    """
    sequence = _in_sequence(shifts, origin)

    def log_handover(parent: Array, child: Array, age: Array) -> Array:
        old, new = pick(regimes, parent), pick(regimes, child)
        if births.sampling is not None:  # the lineage stays in its named clade
            old = old._replace(sampling=new.sampling)
        gained = _kept(included, child, log_one_descendant(new, age))
        return gained - _kept(included, parent, log_one_descendant(old, age))

    handovers = jax.vmap(log_handover)(
        shifts.parents, 1 + jnp.arange(len(shifts.ages)), shifts.ages
    )
    total = (
        origin.lineages * _kept(included, 0, log_one_descendant(pick(regimes, 0), origin.age))
        + _kept(included, slice(None), jax.vmap(log_splits)(regimes, splits)).sum()
        + (handovers if hidden is None else jnp.where(hidden, 0.0, handovers)).sum()
    )
    if likelihood != "corrected":
        return total

    births = pick(births, sequence.order)
    hidden = None if hidden is None else hidden[sequence.order]
    earlier = jnp.tril(sequence.parents[:, None] == sequence.parents, -1)
    steps = _even_choices if births.sampling is None else _mixed_choices
    choices, scales = steps(
        regimes, sequence, births, earlier if hidden is None else earlier & ~hidden
    )
    choices = jax.vmap(linked)(choices, jnp.roll(scales, 1, axis=0), sequence.first)
    logs = log_choice_probabilities(choices, hidden)
    return total + _kept(included, sequence.parents, logs).sum()


def _even_choices(
    regimes: Regime, sequence: _Sequence, births: WeightedAges, departed: Array
) -> tuple[Choice, Array]:
    births = WeightedAges(
        jnp.column_stack([births.ages, sequence.starts]),
        jnp.column_stack([births.weights, jnp.ones(len(sequence.ages))]),
    )
    previous = jnp.where(sequence.first, sequence.ages, jnp.roll(sequence.ages, 1))
    margin = 0.1 / births.weights.sum(axis=1).max()
    return jax.vmap(choice_terms, (0, 0, 0, 0, 0, None))(
        pick(regimes, sequence.parents), sequence.ages, previous, births, departed.sum(1), margin
    )


def _mixed_choices(
    regimes: Regime, sequence: _Sequence, births: WeightedAges, departed: Array
) -> tuple[Choice, Array]:
    parents, ages = pick(regimes, sequence.parents), sequence.ages
    left = jnp.broadcast_to(regimes.sampling[sequence.order + 1], departed.shape)
    births = WeightedAges(
        jnp.column_stack([births.ages, sequence.starts, jnp.where(departed, ages, ages[:, None])]),
        jnp.column_stack([births.weights, sequence.parents > 0, -1.0 * departed]),
        sampling := jnp.column_stack([births.sampling, parents.sampling, left]),  # type: ignore[list-item]
    )
    sparsest = parents._replace(sampling=sampling.min(axis=1))
    scales = jax.vmap(grid_scales)(sparsest, ages, sequence.starts)
    following = jnp.where(sequence.last, ages, jnp.minimum(jnp.roll(ages, -1), ages))
    sums = jax.vmap(lineage_sums)(parents, ages, following, scales, births)
    return jax.vmap(mixed_choice)(sums, jnp.roll(sums, 1, axis=0), scales), scales


def _kept(included: Array | None, regimes: Any, logs: Array) -> Array:
    return logs if included is None else jnp.where(jnp.asarray(included)[regimes], logs, 0.0)


def log_condition_probability(
    regimes: Regime,
    origin: Origin,
    shifts: Shifts,
    *,
    condition: str,
    crown_shifts: int,
    optional: int | None = None,
    lost: bool = False,
    included: Array | None = None,
) -> Array:
    """The log of the chance that every shift finds a species, and that `condition` holds.

    Regimes are independent, so it is a product. A lineage that survives from a regime's start has a
    geometric number of descendants, and still has once a shift has taken one of them, if any are
    left; that has the chance u. So a regime that starts from one lineage contributes

        all: W prod_j u_j          subclade: p prod_{j < last} u_j, or W without shifts

    where p is survival to its last shift. From a crown, the main regime's factor is in
    `crown_survival`; `crown_shifts` counts its shifts, and is 0 from a stem. The condition "crown"
    is "subclade", except that shift number `optional` need leave no tip, or is taken to
    be `lost`. The factors of any regimes that are not `included` are left out; if the main one is
    among them, `crown_shifts` must be 0.
    """
    if condition == "none":
        return jnp.zeros(())
    sequence = _in_sequence(shifts, origin)
    starts = jnp.append(origin.age, shifts.ages)
    indices = jnp.arange(len(starts))
    log_tips = jax.vmap(log_survival)(regimes, starts)
    counted = indices != (0 if crown_shifts else -1)
    if condition != "all":
        counted &= ~jnp.any(indices[:, None] == shifts.parents, axis=1)
    if optional is not None:
        counted &= indices != optional + 1

    by_stem = sequence.parents >= bool(crown_shifts)
    more = by_stem & (~sequence.last | (condition == "all"))
    parents = pick(regimes, sequence.parents)
    log_reached, log_left = jax.vmap(log_stem_chances)(
        parents, sequence.starts, sequence.ages, more
    )
    total = _kept(included, indices, jnp.where(counted, log_tips, 0.0)).sum()
    by_shift = log_left + jnp.where(by_stem & ~more, log_reached, 0.0)
    total += _kept(included, sequence.parents, by_shift).sum()
    if not crown_shifts:
        return total
    if crown_shifts == 1 and condition != "all":
        return total + log_first_chance(pick(regimes, 0), origin, sequence.ages[0])

    ages, last = sequence.ages[:crown_shifts], sequence.last[:crown_shifts]
    stages = crown_survival.stages_at(pick(regimes, 0), origin.age, ages, last)
    total += 2 * log_reached[0]
    if condition == "all":
        return total + crown_survival.log_both_keep_tips(stages)
    if optional is None:
        return total + crown_survival.log_both_leave_descendants(stages)
    unseen = sequence.order[:crown_shifts] == optional
    if lost:
        return total + crown_survival.log_both_leave_descendants(stages, unseen)
    both = unseen & jnp.array([[False], [True]])
    logs = jax.vmap(crown_survival.log_both_leave_descendants, (None, 0))(stages, both)
    extinct = extinction_chance(pick(regimes, optional + 1), shifts.ages[optional])
    return total + logs[0] + jnp.log(1 + extinct * jnp.expm1(logs[1] - logs[0]))


def log_stem_chances(regime: Regime, start: Array, age: Array, more: Array) -> tuple[Array, Array]:
    """log p from `start` to `age`; and log u, or 0 unless `more` species are needed."""
    growth = regime.rates.growth(age, start)
    log_size = log_spread(growth, 1.0)
    log_left = jnp.log(jnp.where(more, growth.births, 1.0)) - growth.log_scale - log_size
    return growth.log_growth - log_size, jnp.where(more, log_left, 0.0)
