"""The chains' configurations after warm-up, as flat arrays."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array

from shiftbayes.finding.configuration import COLUMNS
from shiftbayes.model.age_rules import Floats

WARM_UP = 0.2  # of each chain


class Draws:
    """A row for each regime of each draw, the main one first.

    Attributes:
        counts: The number of shifts, by chain and draw.
        log_likelihoods: Likewise.
        tables: Each draw's `Configuration.table`, chain after chain.
        owners: Each row's draw, counted in that order.
        nodes: The branch of its shift; -1 for a main regime.
        parents: The row of the regime that it left; a main regime's own.
        ages, speciation, extinction: Its start and its rates.
    """

    def __init__(
        self,
        tables: Sequence[Sequence[Floats]],
        log_likelihoods: Sequence[Sequence[float]],
        branches: int,
    ) -> None:
        length = min(map(len, tables))
        kept = slice(length - int((1 - WARM_UP) * length / 2) * 2, length)
        self.tables = [table for chain in tables for table in chain[kept]]
        self.log_likelihoods = np.array([chain[kept] for chain in log_likelihoods])
        sizes = np.array(list(map(len, self.tables)))
        self.counts, self._branches = sizes.reshape(len(tables), -1) - 1, branches
        self.owners = np.repeat(np.arange(len(sizes)), sizes)
        columns = dict(zip(COLUMNS, np.concatenate(self.tables).T, strict=True))
        self.nodes = columns["node"].astype(int)
        self.parents = (np.cumsum(sizes) - sizes)[self.owners] + columns["parent"].clip(0).astype(
            int
        )
        self.ages, self.speciation, self.extinction = (columns[name] for name in COLUMNS[2:5])

    def __len__(self) -> int:
        return self.counts.size

    @cached_property
    def shifted(self) -> csc_array:
        """Draws by branches, with a 1 for one or more shifts."""
        rows = self.nodes >= 0
        places = (self.owners[rows], self.nodes[rows])
        found = csc_array((np.ones(rows.sum()), places), (len(self), self._branches))
        found.data[:] = 1.0
        return found

    def probabilities(self) -> tuple[Floats, Floats]:
        """Each branch's, and its standard error from the differences between half chains."""
        halves = np.repeat(np.eye(2 * len(self.counts)), self.counts.shape[1] // 2, axis=1)
        means = halves @ self.shifted / (self.counts.shape[1] // 2)
        return means.mean(axis=0), means.std(axis=0, ddof=1) / np.sqrt(len(means))
