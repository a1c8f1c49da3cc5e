"""One pass over a sample of trees, to check that they can be pooled and to keep them on disk."""

import pickle
import re
from array import array
from collections import Counter
from collections.abc import Iterable
from typing import IO, Any

import numpy as np

from shiftbayes.errors import InputError, TreeError, listing
from shiftbayes.pooling.matching import clade_keys
from shiftbayes.progress import counted
from shiftbayes.trees.clades import spaced
from shiftbayes.trees.dated_tree import DatedTree
from shiftbayes.trees.reading import as_tree
from shiftbayes.trees.tree_sample import TreeSample

WIDEST_AGES = 100  # times the youngest crown; no one dating is so uncertain
_PARTICULARS = re.compile(r"""'[^']*'|"[^"]*"|\d[\d.,e+-]*""")  # labels and numbers


class Survey:
    """Trees are kept in the file `spool`, so that memory holds only a few numbers for each.

    Attributes:
        numbers: Each tree's position in its file or list, from 1. All else goes by place here.
        crown_ages: Each tree's.
        lacking: The trees that lack a selected clade, which is matched as in `NamedClades`.
        sample: Any `TreeSample`, selecting that clade in each tree that has it.
        adjustments: A sentence for each kind, with the number of trees that had it.
        source: Plain values that describe the sample.
    """

    def __init__(
        self,
        trees: Iterable[Any],
        spool: IO[bytes] | None = None,
        progress: bool | None = None,
    ) -> None:
        sample = trees if isinstance(trees, TreeSample) else None
        self._spool, self.sample = spool, sample
        self.numbers = sample.numbers if sample else range(1, 2**62)
        usual = self._read(trees, progress)
        if sample and self.lacking:
            # The name spans other tips in some trees that have the clade, but its list cannot.
            self.sample = sample.with_clade(sample.tree(self.numbers[usual]).labels)
            self._read(self.sample, progress)
        self._check_scale()
        count = len(self.numbers)
        self.source = {"in_file": count, "burn_in": 0, "thin": 1, "starts_unburnt": False}
        if sample:
            self.source = {key: getattr(sample, key) for key in self.source}
        self.source |= {"selected": count}

    def _read(self, trees: Iterable[Any], progress: bool | None) -> int:
        """Returns the first tree that is not `lacking`."""
        sample, spool = self.sample, self._spool
        self._offsets, self.crown_ages, selections = array("q"), array("d"), array("Q")
        named = set(map(spaced, sample.clade or ())) if sample else set()
        kinds, examples = Counter[str](), dict[str, tuple[int, str]]()
        first, total, whole = None, len(sample) if sample else None, None
        for number, given in zip(
            self.numbers, counted(trees, total, "Reading", progress), strict=False
        ):
            tree = as_tree(given)
            if spool:
                self._offsets.append(spool.tell())
                pickle.dump(tree, spool)
            keys, first = clade_keys(tree), first or tree
            self.crown_ages.append(tree.crown_age)
            for note in tree.adjustments:
                kinds[kind := _PARTICULARS.sub("", note)] += 1
                examples.setdefault(kind, (number, note))
            selections.append(keys[0])
            if len(named) > 2 and named.issuperset(map(spaced, tree.labels)):
                whole = selections[-1]
            if keys[0] != selections[0] and not named:
                raise TreeError(_other_tips(tree, number, first, self.numbers[0]))
        if first is None:
            raise InputError("There are no trees to analyse. Give at least one.")
        self.numbers = self.numbers[: len(self.crown_ages)]
        self.adjustments = [
            f"In tree {number:,}{f' and {kinds[kind] - 1:,} more' * (kinds[kind] > 1)}: {note}"
            for kind, (number, note) in examples.items()
        ]
        wanted = Counter(selections).most_common(1)[0][0] if whole is None else whole
        self.lacking = [place for place, key in enumerate(selections) if key != wanted]
        return selections.index(wanted)

    @property
    def having(self) -> list[int]:
        """The trees that are not `lacking`."""
        return np.delete(np.arange(len(self.numbers)), self.lacking).tolist()

    def tree(self, place: int) -> DatedTree:
        assert self._spool
        self._spool.seek(self._offsets[place])
        return pickle.load(self._spool)

    def _check_scale(self) -> None:
        young, old = (end(self.having, key=self.crown_ages.__getitem__) for end in (min, max))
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
