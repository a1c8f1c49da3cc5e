"""Whether a bound on hidden species may hide a second kind of history.

Usually the hidden species stay few. But they can also fill the capacity, where the tree's lineages
pay nothing for not splitting, and then die back. Between the two, a larger bound changes nothing,
so comparing two bounds cannot tell that such histories count.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from shiftbayes.likelihood.elementary import fast_log

COUNTS = np.geomspace(1, 1e7, 192)
SETTLING = 2.0  # logistic growth takes this many more e-foldings to come within a tenth of n


def log_odds_of_crowding(
    rates: Callable[[Array], tuple[Array, Array]],
    visible: Array,
    spans: Array,
    splits: Array,
    epochs: Array,
    *,
    last: Array,
    missing: Array,
    sampling: Array,
    bound: Array,
) -> Array:
    """A generous estimate of the log weight of such histories past the `bound`, against the others.

    Each stretch has k `visible` lineages, a span and an epoch, and may end in a split. While the
    community is at its capacity n, a stretch gains k (lambda_k - mu_k) for each unit of time, and a
    split loses lambda_n / lambda_k. Growing there gains as much again, and at most k log(n / k).
    Dying back costs lambda / mu for each species, or 1 / (1 - rho) if it is left unsampled at the
    end of the `last` stretch. The best run of stretches counts, among those that begin early
    enough to grow to n; without that time there is no second kind.
    """
    speciation, extinction = (rate + 1e-100 for rate in rates(jnp.asarray(COUNTS)))
    growth, log_births = (speciation - extinction).max(axis=0), fast_log(speciation.max(axis=0))
    odds = jnp.maximum(fast_log(speciation / extinction).max(axis=0), 0)
    falling = (growth[:, 1:] <= 0) & (growth[:, :-1] > 0)
    place, rows = falling.argmax(axis=1), np.arange(len(growth))
    before, after = growth[rows, place], growth[rows, place + 1]
    capacity = jnp.asarray(COUNTS)[place] * (1 + (COUNTS[1] - 1) * before / (before - after))
    # A community that always declines is as good as at a capacity of 1.
    capacity = jnp.where(falling.any(axis=1), capacity, jnp.where(growth[:, 0] > 0, np.inf, 1.0))
    log_crowded = fast_log(extinction.max(axis=0))[rows, place + 1]

    def cost(each: Array) -> Array:
        """From each count up to the capacity, as a lower sum."""
        steps = each[:, 1:] * np.diff(COUNTS) * (COUNTS[1:] <= capacity[:, None])
        return jnp.pad(lax.cumsum(steps, 1, reverse=True), [(0, 0), (0, 1)])

    def node(count: Array) -> Array:
        found = jnp.ceil(fast_log(jnp.maximum(count, 1.0)) / np.log(COUNTS[1]))
        return jnp.minimum(found, len(COUNTS) - 1).astype(int)

    here, full, stretches = node(visible), capacity[epochs], np.arange(len(spans))
    unsampled = cost(jnp.minimum(odds, -jnp.log1p(-sampling)))[
        epochs[last], node(visible[last] + missing)
    ]
    leaving = jnp.where(stretches == last, unsampled, cost(odds)[epochs, here])
    waiting = visible * spans * jnp.maximum(growth[epochs, jnp.maximum(here - 1, 0)], 0)
    losses = splits * jnp.minimum(log_crowded[epochs] - log_births[epochs, here], 0)
    possible = jnp.isfinite(full) & (stretches <= last)
    full = jnp.where(possible, full, 1.0)
    log_room = fast_log(jnp.maximum(full / jnp.maximum(visible, 1), 1))
    in_time = (spans.sum() - jnp.cumsum(spans) + spans) * growth.max() >= log_room + SETTLING
    cut_off = possible & in_time & (visible + bound < full + 2 * jnp.sqrt(full))

    def best_run(gains: Array, bonus: Array | float) -> Array:
        totals = jnp.cumsum(jnp.where(possible, gains + losses, -1e6))
        entering = jnp.where(cut_off, bonus - jnp.append(0, totals[:-1]), -np.inf)
        return (lax.cummax(entering) + totals - losses - leaving).max()

    return jnp.minimum(best_run(waiting, visible * log_room), best_run(2 * waiting, 0.0))
