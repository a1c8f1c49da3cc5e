"""One pass over a sample of trees, to check that they can be pooled and to keep them on disk."""

import pickle
from array import array
from collections.abc import Iterable
from typing import IO, Any

import numpy as np

from shiftbayes.errors import InputError, TreeError, listing
from shiftbayes.pooling.matching import clade_keys
from shiftbayes.progress import counted
from shiftbayes.trees.dated_tree import DatedTree
from shiftbayes.trees.reading import as_tree
from shiftbayes.trees.tree_sample import TreeSample

WIDEST_AGES = 100  # times the youngest crown; no one dating is so uncertain


class Survey:
    """Trees are kept in the file `spool`, so that memory holds only a few numbers for each.

    Attributes:
        numbers: Each tree's position in its file or list, from 1. All else goes by place here.
        crown_ages: Each tree's.
        selections: The key of each tree's tips. They can differ only where a clade was selected.
        source: Plain values that describe the sample.
    """

    def __init__(
        self,
        trees: Iterable[Any],
        spool: IO[bytes] | None = None,
        progress: bool | None = None,
    ) -> None:
        sample = trees if isinstance(trees, TreeSample) else None
        self._spool, self._offsets = spool, array("q")
        self.crown_ages, self.selections = array("d"), array("Q")
        self.numbers = sample.numbers if sample else range(1, 2**62)
        first, total = None, len(sample) if sample else None
        for number, given in zip(
            self.numbers, counted(trees, total, "Reading", progress), strict=False
        ):
            tree = as_tree(given)
            if spool:
                self._offsets.append(spool.tell())
                pickle.dump(tree, spool)
            keys, first = clade_keys(tree), first or tree
            self.crown_ages.append(tree.crown_age)
            self.selections.append(keys[0])
            if keys[0] != self.selections[0] and not (sample and sample.clade):
                raise TreeError(_other_tips(tree, number, first, self.numbers[0]))
        if first is None:
            raise InputError("There are no trees to analyse. Give at least one.")
        self.numbers = self.numbers[: len(self.crown_ages)]
        self._check_scale()
        count = len(self.numbers)
        self.source = {"in_file": count, "burn_in": 0, "thin": 1, "starts_unburnt": False}
        self.source = {key: getattr(sample, key, value) for key, value in self.source.items()}
        self.source |= {"selected": count}

    def tree(self, place: int) -> DatedTree:
        assert self._spool
        self._spool.seek(self._offsets[place])
        return pickle.load(self._spool)

    def _check_scale(self) -> None:
        young, old = int(np.argmin(self.crown_ages)), int(np.argmax(self.crown_ages))
        if self.crown_ages[old] > WIDEST_AGES * self.crown_ages[young]:
            raise TreeError(
                f"The trees are not on one scale of time: tree {self.numbers[young]} has the crown "
                f"age {self.crown_ages[young]:.3g}, and tree {self.numbers[old]} has "
                f"{self.crown_ages[old]:.3g}. If the first trees are from before the chain "
                "settled, skip them with --burn-in. Otherwise the sample is not dated: calibrate "
                "it, or analyse one tree with --tree N."
            )


def _other_tips(tree: DatedTree, number: int, first: DatedTree, first_number: int) -> str:
    odd = sorted(set(tree.labels) ^ set(first.labels))
    return (
        f"Tree {number} has other tips than tree {first_number} ({listing(odd, 3)}), so the trees "
        "are not a sample of one phylogeny. Analyse one of them with --tree N."
    )
