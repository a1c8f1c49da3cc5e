"""Means of a rate between any two ages, from its values at a few."""

from functools import cache
from typing import Any

import numpy as np

from shiftbayes.model.age_rules import Floats


@cache
def _gauss(order: int) -> tuple[Floats, Any]:
    """Nodes on [0, 1], and the matrix from values there to a polynomial's coefficients."""
    nodes = (1 + np.polynomial.legendre.leggauss(order)[0]) / 2
    return nodes, np.linalg.inv(np.vander(nodes, increasing=True)).T


class Panels:
    """Between ascending `edges`, a rate is the polynomial through `order` of the `ages`."""

    def __init__(self, edges: Floats, order: int) -> None:
        self._edges, self._widths = edges, np.diff(edges)
        nodes, self._to_powers = _gauss(order)
        self.ages = (edges[:-1, None] + self._widths[:, None] * nodes).ravel()

    def means(self, values: Floats, young: Any, old: Any, rows: Any = 0) -> Floats:
        """By rate and span, from `values` by rate, row and age. Each span takes one of the `rows`.

        A span of no length has the rate there, and at an edge the younger panel's. A rate that is
        NaN in a panel spoils only the spans that enter it.
        """
        edges, order = self._edges, len(self._to_powers)
        young, old, rows = np.broadcast_arrays(young, old, rows)
        powers = values.reshape(*values.shape[:2], -1, order) @ self._to_powers
        last = np.clip(np.searchsorted(edges, old) - 1, 0, len(edges) - 2)
        first = np.clip(np.searchsorted(edges, young, "right") - 1, 0, last)
        found = self._within(
            powers[:, rows, first], first, young, np.minimum(old, edges[first + 1])
        )
        if (long := first < last).any():
            young, old, rows, first, last = (one[long] for one in (young, old, rows, first, last))
            areas = powers @ (1 / np.arange(1, order + 1)) * self._widths
            between, unknown = (
                totals[:, rows, last - 1] - totals[:, rows, first]
                for totals in np.cumsum([np.nan_to_num(areas), np.isnan(areas)], axis=-1)
            )
            oldest = self._within(powers[:, rows, last], last, edges[last], old)
            ends = found[:, long] * (edges[first + 1] - young) + oldest * (old - edges[last])
            found[:, long] = np.where(unknown, np.nan, (between + ends) / (old - young))
        return found

    def _within(self, powers: Floats, panels: Any, young: Floats, old: Floats) -> Floats:
        # (b^(k+1) - a^(k+1)) / (b - a) is summed term by term, so a short branch keeps its digits.
        a, b = ((end - self._edges[panels]) / self._widths[panels] for end in (young, old))
        total, terms, highest = powers[..., 0].copy(), 1.0, 1.0
        for power in range(1, powers.shape[-1]):
            highest = highest * b
            terms = terms * a + highest
            total += powers[..., power] * terms / (power + 1)
        return total
