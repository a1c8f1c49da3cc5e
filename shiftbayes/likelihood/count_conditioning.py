"""The chance that a community meets its conditioning, when rates depend on diversity."""

from functools import reduce
from operator import add, mul
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from shiftbayes.likelihood.count_grid import CountGrid
from shiftbayes.likelihood.hidden_species import EPOCH, RatesByCount
from shiftbayes.likelihood.uniformization import Effort, apply_exponential, neighbours, reach

ANYTHING, TIPS, NO_TIPS = range(3)  # what a member must leave
JUMPS_A_STEP = 300


class Turns(NamedTuple):
    """A community's shifts and changes of epoch, oldest first, and described as in `Events`.

    A shift that `marks` its crown lineage is sure to leave a tip for it.
    """

    ages: Array
    kinds: Array
    members: Array
    children: Array
    marks: Array


def condition_probability(
    rates: RatesByCount,
    start: Array,
    turns: Turns,
    endings: Array,
    *,
    crown: bool,
    most_marks: int,
    grid: CountGrid,
    effort: Effort,
) -> Array:
    """The chance that every shift finds a species and that each member has its one of `endings`.

    It is the counterpart of eqs. 15-17 of Laudanno et al. (2021). From a `crown`, each of the first
    member's two founders must leave a sampled tip or a marking shift.

    The chance u(n) from n species is carried from the present to the `start`:

        u_n' = n lambda_n (u_(n+1) - u_n) + n mu_n (u_(n-1) - u_n)

    Two founders' shares of n species are uniform, whatever the rates. After a marking shift they
    are a mixture over k, of n species divided uniformly into k blocks, of which the founder without
    a mark holds one and the other the rest. A death empties a given block with the chance
    (k - 1) / (n (n - 1)). So u has a row for each k, and a first one for both founders marked.
    """
    members = len(endings)
    done = [1] * (most_marks > 1)
    blocks = np.array([*done, *range(1, most_marks + 3)] if most_marks else [1 + crown])
    k = blocks.reshape(-1, *[1] * members)

    def along(values: Array, member: int) -> Array:
        return values.reshape(1, *(-1 if one == member else 1 for one in range(members)))

    counts = [along(grid.counts, member) for member in range(members)]
    total = sum(counts[1:], counts[0])
    top = reach(grid.counts, *rates(grid.counts), 2 + len(turns.ages), effort.depth)
    speciation, extinction = (
        table.reshape(members, -1, *total.shape) for table in rates(total.ravel())
    )
    # The chance that a given block has one species, and that this is the one to go.
    pairs = (k - 1) * (counts[0] >= k) / jnp.maximum(counts[0] * (counts[0] - 1), 1)
    keeping, merging = 1 - k * pairs, (k - 1) * pairs

    def stencil(weights: Array, member: int) -> Array:
        before, after = (along(row, member) for row in weights)
        return jnp.stack([before, 1 - before - after, after])

    def applied(weights: Array, chances: Array, member: int) -> Array:
        before, after = neighbours(chances, member + 1)
        return weights[0] * before + weights[1] * chances + weights[2] * after

    free = [(total <= top) & (count < grid.ceiling) for count in counts]
    rises = [stencil(grid.rises, member) for member in range(members)]
    falls = [stencil(grid.falls, member) for member in range(members)]
    slides = [stencil(jnp.stack([grid.slides, 0 * grid.slides]), m) for m in range(members)]
    falls = [jnp.where(*choice) for choice in zip(free, falls, slides, strict=True)]
    exact = total <= top
    for member in range(members):
        exact &= along((grid.rises[1] > 0.999) & (grid.counts < grid.ceiling), member)

    def elapse(chances: Array, span: Array, epoch: Array, marked: Array) -> Array:
        births, deaths = [], []
        for member, count in enumerate(counts):
            born, lost = count * speciation[member, epoch], count * extinction[member, epoch]
            births.append(jnp.where(free[member], born, 0.0))
            deaths.append(jnp.where(free[member], lost, jnp.maximum(lost - born, 0.0)))
        leaving = sum(births) + sum(deaths)
        fastest = effort.longest(lax.stop_gradient(jnp.where(exact, leaving, 0.0)).max())
        moves = [
            born * rises[member] + lost * falls[member]
            for member, (born, lost) in enumerate(zip(births, deaths, strict=True))
        ]
        # Nodes that the process should not reach are slowed to the pace of the others.
        pace = jnp.maximum(
            leaving - sum(move[1] for move in moves), sum(abs(m[0]) + abs(m[2]) for m in moves) / 2
        )
        slowed = pace > 1.001 * fastest
        slowing = jnp.where(slowed, fastest / jnp.where(slowed, pace, 1.0), 1.0)
        jumps = fastest * lax.stop_gradient(span)
        affordable = jumps <= effort.longest(effort.budget)
        steps = jnp.where(affordable, jnp.floor(jumps / JUMPS_A_STEP) + 1, 0.0)
        time = slowing * span / jnp.maximum(steps, 1)
        jumps /= jnp.maximum(steps, 1)
        moves[0] += (keeping - 1) * deaths[0] * falls[0]
        moves = [move * time for move in moves]
        moves[0] = moves[0].at[1].add(jumps - leaving * time)
        merges = marked * merging * deaths[0] * time * falls[0]

        def product(chances: Array) -> Array:
            result = reduce(add, (applied(move, chances, n) for n, move in enumerate(moves)))
            return result + applied(merges, neighbours(chances, 0)[0], 0) if most_marks else result

        def step(_: Array, chances: Array) -> Array:
            # Under `vmap` this runs even for a row that has no steps.
            terms = effort.terms(jnp.where(affordable, jumps, 0.0))
            return apply_exponential(product, chances, terms, effort.longest(terms)) * jnp.exp(
                -jumps
            )

        chances = lax.fori_loop(0, steps.astype(int), step, chances)
        return jnp.where(affordable, chances, jnp.nan)

    def before_shift(chances: Array, turn: Turns, marked: Array) -> Array:
        """`marked` says whether an older shift has left a mark."""
        for member in range(1, members):
            gained = applied(rises[member], chances, member)
            chances = jnp.where(turn.children == member, gained, chances)
        after, n = applied(falls[0], chances, 0), counts[0]
        fewer, more = neighbours(after, 0)
        result = keeping * after + marked * merging * fewer
        if most_marks:
            # The species that shifts is a size-biased pick, which can divide its block in two.
            inside = pairs * ((n - k) * ((n - k - 1) / k * more + 2 * after) + (k - 1) * fewer)
            result = jnp.where(turn.marks, inside + jnp.where(marked, after[0] / k, inside), result)
        result *= n > 0
        for member in range(1, members):
            taken = applied(falls[member], chances, member) * (counts[member] > 0)
            result = jnp.where(turn.members == member, taken, result)
        return result

    # A change of epoch at the present stands for the end, so that every stretch ends in a turn.
    turns = Turns(*map(jnp.append, turns, (0.0, EPOCH, 0, -1, False)))
    earlier, passed = jnp.append(start, turns.ages[:-1]), turns.kinds == EPOCH
    epochs, marked = (jnp.cumsum(flags) - flags for flags in (passed, turns.marks))

    def stretch(chances: Array, one: tuple[Turns, Array, Array, Array]) -> tuple[Array, None]:
        turn, begins, epoch, marks = one
        chances = jnp.where(turn.kinds == EPOCH, chances, before_shift(chances, turn, marks > 0))
        return elapse(chances, begins - turn.ages, epoch, marks > 0), None

    choices = jnp.stack([jnp.ones(len(grid.counts)), grid.sampled[0], grid.unsampled])
    last = [along(choices[ending], member) for member, ending in enumerate(endings)]
    if crown:
        rows = jnp.concatenate([choices[: len(done)], grid.sampled[blocks[len(done) :] - 1]])
        both = (2 * grid.sampled[1] - grid.sampled[0]) * (grid.counts > 1)
        last[0] = jnp.where(turns.marks.any(), rows, both).reshape(
            len(blocks), *counts[0].shape[1:]
        )
    chances = lax.scan(stretch, reduce(mul, last), (turns, earlier, epochs, marked), reverse=True)[
        0
    ]
    row = len(done) + 1 if most_marks else 0
    return chances[(row, 1 + crown, *[0] * (members - 1))]
