"""Appendix E of Laudanno et al. (2021): the likelihood, by following the hidden species."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from shiftbayes.likelihood.elementary import mean_decay
from shiftbayes.likelihood.rates import RateLaw
from shiftbayes.likelihood.scaled import Scaled
from shiftbayes.likelihood.uniformization import apply_exponential, neighbours, reach

SPLIT, SHIFT, HIDDEN_SHIFT, EPOCH, PAUSE = range(5)
JUMPS_A_STEP = 20  # so that a step's series crosses few blocks
BLOCK, ONE_BLOCK = 32, 128
STEEPEST = 200.0  # between the log scales of neighbouring blocks

# Speciation and extinction at numbers of species, each of shape (members, epochs, counts).
RatesByCount = Callable[[Array], tuple[Array, Array]]


class Events(NamedTuple):
    """What happens in a community, oldest first. Number `count` - 1 is a pause at the present.

    A community is the regimes that count their species together. `members` numbers the one that
    splits or loses a species, and `children` the one that gains it, or is -1. `tilts` are zero;
    the log-likelihood's derivative in them is each member's expected number of species.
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


class Effort(NamedTuple):
    """Series and states are cut at exp(-`depth`). More than `budget` jumps give NaN."""

    depth: Array
    budget: Array


def hidden_species_at_present(
    rates: RatesByCount,
    clock: RateLaw | None,
    start: Start,
    events: Events,
    *,
    shape: tuple[int, ...],
    bounds: Array,
    missing: Array,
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

    Paths that reach `bounds` hidden species are left out, so the result is never too high. `missing`
    is how many must be alive at the present. With a `clock`, which is a law that varies in time,
    the `rates` are 1. Q spans more than a float can, so each block of it has its own scale.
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
    table = jnp.stack(rates(counts))
    peak = visible.sum(axis=1).max()
    top = reach(counts, *table, peak + missing + 1, effort.depth)
    used = counts <= jnp.minimum(top, peak + bounds.sum())
    work = exposures.sum(axis=0) @ jnp.where(used, counts * table, 0).reshape(2, -1).max(axis=1)
    affordable = work <= effort.budget
    inside = (hidden < bounds.reshape(-1, *[1] * len(shape))).all(axis=0)
    blocks = shape[0] // BLOCK if len(shape) == 1 and shape[0] > ONE_BLOCK else 1

    def through(event: Array, state: Scaled) -> Scaled:
        seen = visible[event]
        window = lax.dynamic_slice_in_dim(table[:, :, epochs[event]], seen.sum(), width, axis=2)
        fewer, here, more = (
            window[..., step : step + width - 2] if len(shape) == 1 else window[..., total + step]
            for step in range(3)
        )
        active = inside & (total + seen.sum() <= top)
        lineages = seen.reshape(-1, *[1] * len(shape))
        born, lost = exposures[event]
        leaving = jnp.where(
            active, ((hidden + lineages) * (born * here[0] + lost * here[1])).sum(0), 0
        )
        fastest = lax.stop_gradient(leaving.max())
        # Missing species have to be born, however slow speciation is.
        jumps = fastest + 2 * missing * lax.stop_gradient(spans[event] / start.age)
        steps = jnp.ceil(jumps / JUMPS_A_STEP)
        each = active / jnp.maximum(steps, 1)
        staying = (fastest - leaving) * each
        births = (hidden - 1 + 2 * lineages) * fewer[0] * born * each
        deaths = (hidden + 1) * more[1] * lost * each

        def step(_: Array, state: Scaled) -> Scaled:
            state = _rescaled(state)
            product = _product(staying, births, deaths, state.log)
            return Scaled(
                state.log, apply_exponential(product, state.factor, jumps / steps, effort.depth)
            )

        state = Scaled(state.log - fastest, state.factor * active)
        state = lax.fori_loop(0, steps.astype(int), step, state)

        kind, member = events.kinds[event], events.members[event]
        own = jnp.asarray(hidden)[member]
        choice = 1 / jnp.maximum(own + seen[member], 1) if corrected else 1.0
        factor = jnp.select(
            [kind == SPLIT, kind == SHIFT, kind == HIDDEN_SHIFT],
            [here[0, member] * split_rates[event], choice, own * choice],
            1.0,
        )
        if events.tilts is not None:
            factor *= 1 + jnp.tensordot(events.tilts[event], hidden + lineages, 1)
        state = Scaled(state.log, state.factor * factor)
        if start.hidden is None:
            return _rescaled(state)
        return _rescaled(_moved(state, kind == HIDDEN_SHIFT, events.children[event]))

    first = (total == hidden[0]) & (total == (0 if start.hidden is None else start.hidden))
    state = Scaled(jnp.zeros(blocks), jnp.asarray(first, float))
    state = lax.fori_loop(0, jnp.where(affordable, events.count, 0), through, state)
    log = jnp.repeat(state.log, total.size // blocks).reshape(shape)
    return Scaled(log, jnp.where(affordable, state.factor, jnp.nan))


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


def _rescaled(state: Scaled) -> Scaled:
    """No entry above 1, and no block's scale far below its neighbour's, which would flood it."""
    blocks = np.arange(len(state.log))
    rows = state.factor.reshape(len(blocks), -1)
    highest = jnp.maximum(lax.stop_gradient(rows).max(axis=1), 1e-280)
    if len(blocks) == 1:
        highest = jnp.where(highest > 1e-280, highest, 1.0)
        return Scaled(state.log + jnp.log(highest), state.factor * (1 / highest[0]))
    log = (state.log + jnp.log(highest) - STEEPEST * abs(blocks[:, None] - blocks)).max(axis=1)
    return Scaled(log, (rows * jnp.exp(state.log - log)[:, None]).ravel())


def _ratios(log: Array) -> tuple[Array | float, Array | float]:
    """The scales of each entry's predecessor and successor, over its own."""
    if len(log) == 1:
        return 1.0, 1.0
    before, after = (
        jnp.where(np.arange(BLOCK) == end, jnp.exp(other - log)[:, None], 1.0).ravel()
        for end, other in (
            (0, jnp.append(log[0], log[:-1])),
            (BLOCK - 1, jnp.append(log[1:], log[-1])),
        )
    )
    return before, after


def _product(staying: Array, births: Array, deaths: Array, log: Array) -> Callable[[Array], Array]:
    before, after = _ratios(log)
    births, deaths = births * before, deaths * after

    def product(vector: Array) -> Array:
        result = staying * vector
        for axis in range(vector.ndim):
            fewer, more = neighbours(vector, axis)
            result += births[axis] * fewer + deaths[axis] * more
        return result

    return product


def _moved(state: Scaled, happens: Array, child: Array) -> Scaled:
    """If it `happens`, one hidden species passes from the first member to `child`."""
    moved = neighbours(state.factor, 0)[1] * _ratios(state.log)[1]
    for axis in range(1, moved.ndim):
        moved = jnp.where(child == axis, neighbours(moved, axis)[0], moved)
    return Scaled(state.log, lax.select(happens, moved, state.factor))
