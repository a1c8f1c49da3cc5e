"""Appendix E of Laudanno et al. (2021): the likelihood, by following the hidden species."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from shiftbayes.likelihood.blocks import block_counts, ratios, rescaled, spread
from shiftbayes.likelihood.crowded_paths import log_odds_of_crowding
from shiftbayes.likelihood.elementary import mean_decay
from shiftbayes.likelihood.rates import RateLaw
from shiftbayes.likelihood.scaled import Scaled
from shiftbayes.likelihood.uniformization import Effort, apply_exponential, neighbours, reach

SPLIT, SHIFT, HIDDEN_SHIFT, EPOCH, PAUSE = range(5)
JUMPS_A_STEP = 20  # so that a step's series crosses few blocks
EVENTS_AT_ONCE, STATES_AT_ONCE = 32, 2**13

# Speciation and extinction at numbers of species, each of shape (members, epochs, counts).
RatesByCount = Callable[[Array], tuple[Array, Array]]


class Events(NamedTuple):
    """What happens in a community, oldest first. Number `count` - 1 is a pause at the present.

    A community is the regimes that count their species together. `members` numbers the one that
    splits or loses a species, and `children` the one that gains it, or is -1. `tilts` are zero;
    the log-likelihood's derivatives in them are the means of each member's number of species, and
    of its square.
    """

    ages: Array
    kinds: Array
    members: Array
    children: Array
    tilts: Array | None
    count: Array  # type: ignore[assignment]


class Start(NamedTuple):
    """The first member's species at the start. `hidden` is None if every shift is visible."""

    age: Array
    visible: Array
    hidden: Array | None


class _Stretch(NamedTuple):
    """The time before an event, in equal `steps`, and the event's `factor`.

    `moves` has the diagonal plus `shift`, then each member's births, then each one's deaths.
    """

    moves: Array
    factor: Array
    shift: Array
    steps: Array
    terms: Array
    most_terms: Array


def hidden_species_at_present(
    rates: RatesByCount,
    clock: RateLaw | None,
    start: Start,
    events: Events,
    *,
    shape: tuple[int, ...],
    bounds: Array,
    missing: Array,
    sampling: Array,
    effort: Effort,
    corrected: bool,
) -> Scaled:
    """Q at the present (eqs. E1 and E5), with an axis for each member's hidden species.

    Q_m is the density of the tree so far together with m hidden species. With k visible lineages
    and n species in the community, between events (eqs. E2 and E3)

        Q_m' = (m - 1 + 2 k) lambda_(n-1) Q_(m-1) + (m + 1) mu_(n+1) Q_(m+1)
               - (m + k) (lambda_n + mu_n) Q_m

    summed over the members. A split multiplies by lambda_n (eq. E4), and a shift by 1 / (k + m)
    (eq. E6) unless the likelihood is not `corrected`. A shift of a hidden species takes Q_m to
    Q_(m-1) m / (k + m). There is no factorial and no power of two.

    Paths that reach `bounds` hidden species are left out, so the result is never too high.
    `missing` is how many must be alive at the present. With a `clock`, which is a law that varies
    in time, the `rates` are 1. Q spans more than a float can, so each block of it has its own
    scale.
    """
    members, hidden = np.arange(len(shape)), np.indices(shape)
    total = hidden.sum(axis=0)
    left = (events.members[:, None] == members) * (
        (events.kinds == SPLIT).astype(int) - (events.kinds == SHIFT)
    )[:, None]
    changes = left + (events.children[:, None] == members) * (events.kinds == SHIFT)[:, None]
    visible = jnp.cumsum(changes, axis=0) - changes + start.visible * (members == 0)
    passed = (events.kinds == EPOCH).astype(int)
    epochs = jnp.cumsum(passed) - passed
    spans, exposures, split_rates = _exposures(clock, start.age, events.ages)

    # The table begins at n = -1, so that every state has two neighbours in it.
    width = int(total.max()) + 3
    counts = jnp.maximum(jnp.arange(len(events.ages) + width) - 1.0, 0)
    speciation, extinction = rates(counts)
    table = jnp.stack([speciation + effort.leak * speciation[..., :1], extinction])
    peak = visible.sum(axis=1).max()
    top = reach(counts, table[0], table[1], peak + missing + 1, effort.depth)
    used = counts <= jnp.minimum(top, peak + bounds.sum())
    work = exposures.sum(axis=0) @ jnp.where(used, counts * table, 0).reshape(2, -1).max(axis=1)
    affordable = work <= effort.budget
    inside = (hidden < bounds.reshape(-1, *[1] * len(shape))).all(axis=0)

    def stretch(event: Array) -> _Stretch:
        seen, kind, member = visible[event], events.kinds[event], events.members[event]
        window = lax.dynamic_slice_in_dim(table[:, :, epochs[event]], seen.sum(), width, axis=2)
        fewer, here, more = (
            window[..., step : step + width - 2] if len(shape) == 1 else window[..., total + step]
            for step in range(3)
        )
        active = inside & (total + seen.sum() <= top)
        lineages = seen.reshape(-1, *[1] * len(shape))
        born, lost = exposures[event]
        leaving = active * ((hidden + lineages) * (born * here[0] + lost * here[1])).sum(axis=0)
        fastest = effort.longest(lax.stop_gradient(leaving).max())
        # Missing species have to be born, however slow speciation is.
        jumps = fastest + 2 * missing * lax.stop_gradient(spans[event] / start.age)
        steps = jnp.floor(jumps / JUMPS_A_STEP) + 1
        births = (hidden - 1 + 2 * lineages) * fewer[0] * born
        moves = jnp.concatenate([(fastest - leaving)[None], births, (hidden + 1) * more[1] * lost])

        own = jnp.asarray(hidden)[member] if len(shape) > 1 else hidden[0]
        choice = 1 / jnp.maximum(own + seen[member], 1) if corrected else 1.0
        factor = jnp.where(kind == SPLIT, here[0, member] * split_rates[event], 1.0)
        factor *= jnp.where(kind == SHIFT, choice, jnp.where(kind == HIDDEN_SHIFT, own * choice, 1))
        if events.tilts is not None:
            powers = jnp.stack([hidden + lineages, (hidden + lineages) ** 2], axis=1)
            factor *= 1 + jnp.tensordot(events.tilts[event], powers, 2)
        factor *= total + seen.sum() + (kind == SPLIT) <= top
        terms = effort.terms(jumps / steps)
        return _Stretch(
            moves * (active / steps), factor, fastest, steps, terms, effort.longest(terms)
        )

    # Stretches are prepared together, as a loop pays more for an operation than for its size.
    together = min(max(STATES_AT_ONCE // total.size, 1), EVENTS_AT_ONCE)
    count = jnp.where(effort.longest(affordable), events.count, 0)

    def through(batch: Array, state: Scaled) -> Scaled:
        numbers = batch * together + np.arange(together)
        ready = jax.vmap(stretch)(jnp.minimum(numbers, len(events.ages) - 1))

        def step(progress: tuple[Scaled, Array, Array]) -> tuple[Scaled, Array, Array]:
            state, row, done = progress
            one = jax.tree.map(lambda rows: lax.dynamic_index_in_dim(rows, row, 0, False), ready)
            product = _product(one.moves, state.log)
            vector = apply_exponential(product, state.factor, one.terms, one.most_terms)
            last = done + 1 >= one.steps
            state = Scaled(state.log, vector * jnp.where(last, one.factor, 1.0))
            if start.hidden is not None:
                event = batch * together + row
                happens = last & (events.kinds[event] == HIDDEN_SHIFT)
                state = _moved(state, happens, events.children[event])
            return rescaled(state), row + last, jnp.where(last, 0, done + 1)

        rows = (numbers < count).sum()
        state = Scaled(state.log - jnp.where(numbers < count, ready.shift, 0).sum(), state.factor)
        return lax.while_loop(
            lambda progress: progress[1] < rows, step, (state, 0 * rows, 0 * rows)
        )[0]

    first = (total == hidden[0]) & (total == (0 if start.hidden is None else start.hidden))
    state = Scaled(jnp.zeros(block_counts(shape)), jnp.asarray(first, float))
    state = lax.fori_loop(0, (count + together - 1) // together, through, state)
    sound = count > 0
    if effort.alarm is not None:
        odds = log_odds_of_crowding(
            *(rates, visible.sum(axis=1), spans, events.kinds == SPLIT, epochs),
            last=events.count - 1,
            missing=missing,
            sampling=sampling,
            bound=bounds.min(),
        )
        sound &= odds <= effort.alarm
    return Scaled(spread(state.log, shape), jnp.where(sound, state.factor, jnp.nan))


def _exposures(clock: RateLaw | None, start: Array, ages: Array) -> tuple[Array, Array, Array]:
    """The time before each event, what multiplies the two rates over it, and a split's rate.

    Between two ages, a law that varies in time moves Q exactly as the constant rates do that have
    the same R and B.
    """
    earlier = jnp.append(start, ages[:-1])
    spans = earlier - ages
    if clock is None:
        return spans, jnp.column_stack([spans, spans]), jnp.ones(len(ages))
    growth = lax.map(lambda ends: clock.growth(*ends), (ages, earlier), batch_size=32)
    rising = growth.log_growth > 0
    mean = mean_decay(jnp.where(rising, growth.log_growth, -growth.log_growth))
    mean *= jnp.exp(jnp.where(rising, growth.log_growth, 0.0) + growth.log_scale)
    exposures = jnp.column_stack([growth.births, growth.deaths]) / mean[:, None]
    return spans, exposures, jnp.broadcast_to(clock.speciation_at(ages), ages.shape)


def _moved(state: Scaled, happens: Array, child: Array) -> Scaled:
    """If it `happens`, one hidden species passes from the first member to `child`."""
    shape = state.factor.shape
    moved = neighbours(state.factor, 0)[1] * ratios(state.log, shape, 0)[1]
    for axis in range(1, len(shape)):
        gained = neighbours(moved, axis)[0] * ratios(state.log, shape, axis)[0]
        moved = jnp.where(child == axis, gained, moved)
    return Scaled(state.log, lax.select(happens, moved, state.factor))


def _product(moves: Array, log: Array) -> Callable[[Array], Array]:
    shape = moves.shape[1:]
    if log.size > 1:
        before, after = zip(*(ratios(log, shape, axis) for axis in range(len(shape))), strict=True)
        moves *= jnp.stack([jnp.broadcast_to(one, shape) for one in (1.0, *before, *after)])

    def product(vector: Array) -> Array:
        result = moves[0] * vector
        for axis in range(vector.ndim):
            fewer, more = neighbours(vector, axis)
            result += moves[1 + axis] * fewer + moves[1 + vector.ndim + axis] * more
        return result

    return product
