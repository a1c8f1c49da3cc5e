"""The numbers of species at which the chance of meeting a conditioning is followed.

That chance nears its limit only as 1 / n, so the numbers cannot simply be cut off. But it is smooth
in 1 / n. The grid has every small number and then ever fewer, and the values at n - 1 and n + 1 are
interpolated through three neighbours, which is exact wherever those are n - 1, n and n + 1.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss


class CountGrid(NamedTuple):
    """u(n + 1) - u(n) is `rises` times the differences to the node before and the node after.

    `falls` does the same for n - 1, and `slides` for n - 1 from the node before alone. Nodes from
    `ceiling` on only slide. At the present, `sampled` has a row for each number of blocks from 1:
    the chance that a given one of them has a sampled species. `unsampled` is the chance that none
    of the n is sampled.
    """

    counts: Any
    rises: Any
    falls: Any
    slides: Any
    ceiling: Any
    sampled: Any
    unsampled: Any


@lru_cache(64)
def count_grid(size: int, exact: int, graded: int, sampling: float, blocks: int) -> CountGrid:
    """`exact` consecutive numbers from 0 and `graded` more, padded to `size`."""
    # The error at n weighs (spacing / n)^2 / n, so the spacing can grow faster than n does.
    power = max(graded / exact, 1.0)
    spread = exact * (1 - np.arange(graded) / graded) ** -power
    counts = np.append(np.arange(exact), np.maximum(np.round(spread), exact + np.arange(graded)))
    counts = np.append(counts, counts[-1] + 1 + np.arange(size - len(counts)))
    before, after = np.append(-1, counts[:-1]), np.append(counts[1:], counts[-1] + 1)

    def distance(others: Any) -> Any:
        """In 1 / (n + 2), up to a factor."""
        return (counts - others) / (others + 2)

    left, right = distance(before), distance(after)

    def weights(target: Any) -> Any:
        at = distance(target)
        return np.array(
            [
                at * (at - right) / (left * (left - right)),
                at * (at - left) / (right * (right - left)),
            ]
        )

    return CountGrid(
        counts,
        weights(counts + 1),
        weights(counts - 1),
        distance(counts - 1) / left,
        counts[exact + graded - 1],
        np.array([_sampled(counts, k, sampling) for k in range(1, blocks + 1)]),
        (1 - sampling) ** counts,
    )


def _sampled(counts: Any, blocks: int, sampling: float) -> Any:
    """A block has 1 + Binomial(n - k, x) of n species among k blocks, with x ~ Beta(1, k - 1)."""
    if sampling == 1:
        return 1.0 * (counts >= blocks)
    log_missed = np.log1p(-sampling)
    if blocks == 1:
        return -np.expm1(counts * log_missed)
    spare = np.maximum(counts - blocks, 0)[:, None]
    end = 45 / np.maximum(sampling * spare, 45)  # a larger block is sure to be sampled
    nodes, weights = leggauss(64)
    shares = end * (nodes + 1) / 2
    chances = -np.expm1(log_missed + spare * np.log1p(-sampling * shares))
    density = (blocks - 1) * (1 - shares) ** (blocks - 2)
    found = (chances * density * end) @ weights / 2 + (1 - end[:, 0]) ** (blocks - 1)
    return found * (counts >= blocks)
