"""The chance that both crown lineages leave tips, when several shifts take species from them.

A lineage that survives has a geometric number of descendants, with mean 1 + B. Call such a family a
block. The main regime is always a number of independent blocks with one B, which is random:

- Over time, each block survives with the chance sigma, and B becomes B' + exp(R) B.
- At a shift among m blocks, the factor 1 / N turns B into B times the largest of m uniform numbers.
  One block, at random, then gives way to two, each of which exists with the chance u = B / (1 + B).

So the chance of success is a smooth function of B for each number of blocks. It is carried from the
youngest shift to the oldest, on a grid in (B / largest B)^(1/4). docs/model.md has the derivation.
"""

from functools import cache, partial
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray
from scipy.special import comb, roots_jacobi

from shiftbayes.likelihood.collocation import Grid, interpolate
from shiftbayes.likelihood.lineage import Regime, log_spread, log_survival
from shiftbayes.likelihood.rates import Growth

MOST_SHIFTS = 100  # past this, rounding shows when speciation is slow


@cache
def _grid(nodes: int) -> Grid:
    return Grid(np.append((roots_jacobi(nodes - 1, 1, 3)[0] + 1) / 2, 1.0))


class Stage(NamedTuple):
    """A shift and the time from it to the next, or to the present, at each node of the grid."""

    doubling: Array  # u
    log_survival: Array  # of a block
    targets: Array  # each node's place on the next grid


def stages_at(main: Regime, origin_age: Array, ages: Array, last: Array) -> Stage:
    """For shifts at `ages`, oldest first. Any that follow the `last` are padding."""
    # The more shifts must find a species, the more steeply their chance rises with B.
    grid = _grid(8 * max(4, -(-len(ages) // 10)))
    next_ages = jnp.where(last, ages, jnp.roll(ages, -1))
    return jax.vmap(partial(_stage, grid, main, origin_age))(ages, next_ages, last)


def _stage(
    grid: Grid, main: Regime, origin_age: Array, age: Array, next_age: Array, last: Array
) -> Stage:
    shares = grid.nodes**4
    before, after = main.rates.growth(age, origin_age), main.rates.growth(next_age, origin_age)
    log_growth = after.log_growth - before.log_growth
    inherited = _ratio(before, after, log_growth)
    fractions = 1 - inherited * (1 - shares)
    log_size, log_sampled = log_spread(before, shares), log_survival(main, age)
    to_next = log_growth - log_spread(after, fractions)
    to_present = log_sampled - log_spread(before, jnp.exp(log_sampled) * shares)
    births = before.births * shares
    return Stage(
        births / (before.scale + births),
        log_size + jnp.where(last, to_present, to_next),
        jnp.where(last, grid.nodes, jnp.sqrt(jnp.sqrt(fractions))),
    )


def _ratio(before: Growth, after: Growth, log_growth: Array) -> Array:
    """exp(R) B / (B' + exp(R) B), which is 0 / 0 if both shifts are at the origin."""
    scaled = before.births * jnp.exp(log_growth + after.log_scale - before.log_scale)
    return scaled / jnp.where(after.births > 0, after.births, 1.0)


def log_both_keep_tips(stages: Stage) -> Array:
    """For condition "all", given that both lineages are alive at the first shift.

    They stay two blocks, since a shift that leaves both alive has the weight u (1 + 1 / (N + 1)).
    """
    chance, log_scales = lax.scan(_keeping_step, jnp.ones_like(stages[0][0]), stages, reverse=True)
    return jnp.log(chance[-1]) + log_scales.sum()


def _keeping_step(later: Array, one: Stage) -> tuple[Array, Array]:
    top, nodes, u = lax.stop_gradient(one.log_survival.max()), len(later), one.doubling
    chance = interpolate(_grid(nodes), later, one.targets) * jnp.exp(2 * (one.log_survival - top))
    return _rescaled(u * chance + (u * (1 - u) * chance) @ _averages(3, nodes)[2] / 2, 2 * top)


def log_both_leave_descendants(stages: Stage, lost: Array | None = None) -> Array:
    """For condition "subclade", given that both lineages are alive at the first shift.

    A lineage succeeds if it has a main-regime tip or is given a shift. With T the chance that every
    shift finds a species, and S that one named lineage succeeds as well, this is 2 S - T. A shift
    that is `lost` leaves no tip, and so is no success; there can be one, beside others.
    """
    shifts = len(stages.targets)
    chances = _start_of_descendants(stages.log_survival[-1], shifts, lost is not None)

    def step(later: Array, one: tuple[Stage, Array, Array | None]) -> tuple[Array, Array]:
        return _descendants_step(later, *one)

    # Earlier shifts have fewer blocks, so many shifts are taken in runs of falling size.
    ends = [
        end for end in (shifts, 7 * shifts // 10, 4 * shifts // 10) if end > 12 or end == shifts
    ]
    steps, log_scale = (stages, np.arange(shifts) == shifts - 1, lost), jnp.zeros(())
    for end, start in pairwise([*ends, 0]):
        run = jax.tree.map(itemgetter(slice(start, end)), steps)
        chances, log_scales = lax.scan(step, chances, run, reverse=True)
        chances, log_scale = chances[: start - end], log_scale + log_scales.sum()
    return _end_of_descendants(chances) + log_scale


def log_both_succeed(stages: Stage, shifts: Array, condition: str) -> Array:
    """Either of those, without a gradient, for a number of `shifts` not known in advance."""
    keeping, log_tips = condition == "all", stages.log_survival[shifts - 1]

    def step(done: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        one = jax.tree.map(itemgetter(shifts - 1 - done), stages)
        chances, log_scale = (
            _keeping_step(state[0], one) if keeping else _descendants_step(state[0], one, done == 0)
        )
        return chances, state[1] + log_scale

    start = jnp.ones_like(log_tips) if keeping else _start_of_descendants(log_tips, len(stages[0]))
    chances, log_scale = lax.fori_loop(0, shifts, step, (start, jnp.zeros(())))
    return log_scale + (jnp.log(chances[-1]) if keeping else _end_of_descendants(chances))


def _start_of_descendants(log_tips: Array, shifts: int, any_lost: bool = False) -> Array:
    """The chances after the last shift, by number of blocks m, part r, and node.

    Part r is the chance that r named blocks all succeed, so that part 0 is T and part 1 is S. It is
    multiplied by the ways of picking them from the m, because all parts then lose blocks alike.
    """
    one = jnp.exp(log_tips)
    parts = jnp.stack([jnp.ones_like(one), one, one**2][: 2 + any_lost])
    return comb(np.arange(shifts + 3)[:, None, None], np.arange(len(parts))[:, None]) * parts


def _end_of_descendants(chances: Array) -> Array:
    chance = chances[2, 1, -1] - chances[2, 0, -1]
    # If only one shift counts, 2 S - T can be smaller than its rounding error.
    return jnp.log(jnp.maximum(chance, 1e-300) if chances.shape[1] > 2 else chance)


def _descendants_step(
    later: Array, one: Stage, last: Array, lost: Array | None = None
) -> tuple[Array, Array]:
    """From before the next shift to before this one, and the log of a factor taken out."""
    nodes = len(one.targets)
    chances = _thinned(
        interpolate(_grid(nodes), later, one.targets), jnp.where(last, 0.0, one.log_survival)
    )
    blocks, named = np.arange(len(later))[:, None, None], np.arange(later.shape[1])[:, None]
    ways = comb(blocks, named)
    chances /= np.maximum(ways, 1)
    u, padded = one.doubling, jnp.pad(chances, ((1, 1), (0, 0), (0, 0)))
    same, more = 2 * u * (1 - u) * chances, u**2 * padded[2:]
    doubled = (1 - u) ** 2 * padded[:-2] + same + more
    taken = doubled[:, :1]
    if lost is not None:
        # A named block that loses a species succeeds if either of its successors does.
        either = same[:, 1:2] + 2 * more[:, 1:2] - more[:, 2:]
        taken = jnp.where(lost, either, doubled[:, [0, 0, 1]])
    mixed = ways * (doubled + named / np.maximum(blocks, 1) * (taken - doubled))
    return _rescaled(mixed @ _averages(len(later), nodes), 0.0)


def _rescaled(chances: Array, log_scale: Any) -> tuple[Array, Array]:
    largest = lax.stop_gradient(chances.max())
    return chances * (1 / largest), log_scale + jnp.log(largest)


@jax.custom_jvp
def _thinned(chances: Array, log_survival: Array) -> Array:
    """The mean over how many of i blocks survive: a binomial, with another sigma at each node."""
    return _binomial_mean(chances, log_survival)


@_thinned.defjvp
def _thinned_jvp(primals: tuple[Array, Array], tangents: Any) -> tuple[Array, Array]:
    thinned = _thinned(*primals)
    return thinned, _binomial_mean(tangents[0], primals[1]) + _slopes(thinned) * tangents[1]


def _slopes(thinned: Array) -> Array:
    """The derivative of a binomial mean in log sigma."""
    return (thinned - jnp.roll(thinned, 1, axis=0)) * np.arange(len(thinned))[:, None, None]


def _binomial_mean(chances: Array, log_survival: Array) -> Array:
    """Pascal's triangle between two diagonal matrices, so that one product serves all nodes.

    The odds are infinite at sigma = 1, so a fixed "thinning" by 1 + excess is split off first.
    """
    size = len(chances)
    counts, excess = np.arange(size)[:, None], max(np.exp(-690 / size), 1e-10)
    pascal = comb(counts, counts.T)
    if excess < 1e-5:
        chances += excess * _slopes(chances)
    else:
        powers = (1 + excess) ** counts.T * (-excess) ** np.maximum(counts - counts.T, 0)
        chances = jnp.tensordot(pascal * powers, chances, 1)
    rounding = lax.stop_gradient(jnp.maximum(log_survival, 0.0))
    log_kept = log_survival - rounding - np.log1p(excess)
    log_lost = jnp.log(-jnp.expm1(log_kept))
    odds, losses = (jnp.exp(counts * log)[:, None] for log in (log_kept - log_lost, log_lost))
    return losses * (pascal @ (odds * chances).reshape(size, -1)).reshape(chances.shape)


@cache
def _averages(size: int, nodes: int) -> NDArray[np.float64]:
    """Matrix m, from the right, averages over B times the largest of m uniform numbers."""
    powers = 4.0 * np.arange(1, size)[:, None, None]
    equations = powers * np.eye(nodes) + _grid(nodes).nodes * _grid(nodes).derivative.T
    return np.concatenate([np.zeros_like(equations[:1]), powers * np.linalg.inv(equations)])
