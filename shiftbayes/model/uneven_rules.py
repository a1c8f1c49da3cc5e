"""`AgeRules` for named clades, whose terms have signed weights and a sampling fraction each.

Every summand is smooth in the logarithm of the fraction too. So many terms are interpolated onto a
grid of ages and a few levels of the fraction, and the cost stops growing with the tree.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from shiftbayes.model.age_rules import (
    BLOCK,
    SPLIT_NODES,
    AgeRules,
    Floats,
    birth_pole,
    chebyshev,
    padding,
    size_class,
)
from shiftbayes.model.laws import Laws
from shiftbayes.model.lineages import Lineages

SPLIT_ERROR = 1e-10  # of a term
# The same, and the number of ages. The births' errors average, and do not add up.
BIRTHS, ROUGH_BIRTHS = (1e-5, 60), (1e-3, 22)


class Levels:
    """A few fractions, from which a function of any of the `codes` is interpolated to `error`."""

    def __init__(self, codes: Floats, error: float) -> None:
        distinct = np.unique(codes)
        self._exact, known, self._count = distinct, np.log(distinct[distinct > 0]), 0
        if len(known) > 1:
            self._middle, self._reach = (known[-1] + known[0]) / 2, (known[-1] - known[0]) / 2
            # log(1 + rho B) is analytic as far as pi from the real line of log rho.
            count = math.ceil(-math.log(error) / math.asinh(math.pi / self._reach))
            if count < len(known):
                self._exact, self._count = distinct[distinct < 0], count
        self.codes = self._exact
        if self._count:
            grid = np.exp(self._middle + self._reach * chebyshev(self._count)[0])
            self.codes = np.append(self._exact, grid)

    def __len__(self) -> int:
        return len(self.codes)

    def shares(self, codes: Floats) -> Floats:
        """A row for each code, with its weight on each level. Every row sums to 1."""
        exact = 1.0 * (codes[:, None] == self._exact)
        if not self._count:
            return exact
        places = (np.log(abs(codes)) - self._middle) / self._reach
        spread = chebvander(places, self._count - 1) @ chebyshev(self._count)[1]
        return np.hstack([exact, np.where(codes[:, None] > 0, spread, 0.0)])


class UnevenRules(AgeRules):
    """For a tree with terms of these `codes`. Terms are three rows: ages, weights and codes."""

    def __init__(self, laws: Laws, tips: int, codes: Floats, *, rough: bool) -> None:
        super().__init__(laws, tips)
        self._split_levels = Levels(codes, SPLIT_ERROR)
        error, self._birth_grid = ROUGH_BIRTHS if rough else BIRTHS
        self._birth_levels = Levels(codes, error)
        self._all = size_class(len(codes), SPLIT_NODES, 4)
        self._terms = len(codes)

    def _split_rule(self, terms: Floats, pole: float) -> Floats:
        """A Gauss rule at the first level, and a grid for the other levels' differences from it."""
        levels = self._split_levels
        width = self._fitting(self._terms, (len(levels) + 1) * SPLIT_NODES, 512)
        if terms.shape[1] > width:
            ages, places = np.unique(terms[0], return_inverse=True)
            counts = np.bincount(places, terms[1]).astype(float)
            even = self._rule(ages[counts > 0], counts[counts > 0], SPLIT_NODES, pole)
            grid = self._gridded(terms, levels, SPLIT_NODES, pole)
            grid[1, 0] -= grid[1].sum(axis=0)
            first = np.full(even.shape[1], levels.codes[0])
            terms = np.hstack([np.vstack([even, first]), grid.reshape(3, -1)])
        return _padded(terms, width)

    def _birth_width(self, births: int) -> int:
        return (
            self._fitting(births + BLOCK, len(self._birth_levels) * self._birth_grid + BLOCK, 128)
            - BLOCK
        )

    def _birth_rule(self, terms: Floats, width: int) -> Floats:
        if terms.shape[1] > width:
            pole = birth_pole(terms[0])
            terms = self._gridded(terms, self._birth_levels, self._birth_grid, pole).reshape(3, -1)
        return _padded(terms, width)

    def _fitting(self, terms: int, gridded: int, smallest: int) -> int:
        most = math.inf if self._exact else gridded * (len(self._breaks) + 1)
        # Small trees, of which a bootstrap has many, get few classes. Large ones get little padding.
        size = int(min(terms, most))
        return size_class(size, smallest, 4) if size <= 512 else size_class(size, 512, 2)

    def _gridded(self, terms: Floats, levels: Levels, nodes: int, pole: float) -> Floats:
        """Three tables by level and age, with a grid for each smooth piece of the rates."""
        pieces, (points, coefficients) = np.searchsorted(self._breaks, terms[0]), chebyshev(nodes)
        tables: list[Any] = []
        for piece in np.unique(pieces):
            ages, weights, codes = terms[:, pieces == piece]
            logs = np.log(ages - pole)
            low, reach = logs.min(), np.ptp(logs) / 2
            polynomials = chebvander((logs - low) / (reach or 1.0) - 1, nodes - 1)
            grid = np.clip(np.exp(low + (points + 1) * reach) + pole, ages.min(), ages.max())
            spread = (weights * levels.shares(codes).T) @ polynomials @ coefficients
            tables.append(np.broadcast_arrays(grid, spread, levels.codes[:, None]))
        return np.concatenate(tables, axis=2)


def rules_for(laws: Laws, lineages: Lineages, *, rough: bool = False) -> AgeRules:
    """`rough` births are enough for an integral over all branches and rates."""
    if not lineages.named_clades:
        return AgeRules(laws, lineages.tree.tips)
    codes = lineages.with_founders(lineages.terms[1])[2]
    return UnevenRules(laws, lineages.tree.tips, codes, rough=rough)


def _padded(terms: Floats, width: int) -> Floats:
    rule = padding(terms, width)
    rule[:, : terms.shape[1]] = terms
    return rule
