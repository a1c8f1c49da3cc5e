"""The clades that a question names, and what a name means in a sample of trees."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from shiftbayes.errors import InputError
from shiftbayes.model.sampling import Clade, CladeSampling, sampling_on
from shiftbayes.model.shift import Shift, names_of
from shiftbayes.pooling.matching import clade_keys, places_of
from shiftbayes.trees.clades import common_ancestor
from shiftbayes.trees.dated_tree import DatedTree

MATCHES = ("tips", "ancestor")


class NamedClades:
    """Those of the shifts and of a `CladeSampling` among a model's `keywords`.

    A name is a few tips that span a clade, and they may span another in the next tree. Its clade is
    the set of tips that they span most often; or themselves, if they are three or more and form a
    clade in any tree. Once every tree has been `count`ed, that set can be found in each.
    """

    def __init__(self, keywords: Mapping[str, Any]) -> None:
        shifts, sampling = keywords.get("shifts", ()), keywords.get("sampling")
        self.shifts = [shifts] if isinstance(shifts, Shift) else list(shifts)
        if not all(isinstance(shift, Shift) for shift in self.shifts):
            raise InputError("The shifts must be a list of Shift objects.")
        first = sampling[0] if isinstance(sampling, list | tuple) and sampling else sampling
        self._sampling = CladeSampling(())
        if isinstance(first, Clade | CladeSampling):
            self._sampling = sampling_on(None, sampling)  # type: ignore[arg-type]
        self._spans = [one.tips for one in (*self.shifts, *self._sampling.clades) if one.tips]
        pairs = zip(names_of(self.shifts), self.shifts, strict=True)
        self.names = [f"the clade of shift {name}" for name, shift in pairs if shift.tips]
        self.names += [f"the sampling clade {name}" for name in self._sampling.names]
        self._counts = [Counter[tuple[int, int]]() for _ in self._spans]

    def count(self, tree: DatedTree) -> None:
        keys = clade_keys(tree)
        for tips, counts in zip(self._spans, self._counts, strict=True):
            with suppress(InputError):  # the model says which tip is absent
                node = common_ancestor(tree, tips)
                counts[int(keys[node]), int(tree.clade_sizes[node])] += 1

    def settle(self) -> None:
        """After the counting. Only the chosen clades are kept."""
        for tips, counts in zip(self._spans, self._counts, strict=True):
            whole = [clade for clade in counts if clade[1] == len(set(tips)) > 2]
            chosen = (whole or [clade for clade, _ in counts.most_common(1)])[:1]
            counts.clear()
            counts.update(chosen)

    @property
    def sizes(self) -> list[int]:
        return [size for counts in self._counts for _, size in counts]

    @property
    def identity(self) -> list[Any]:
        """Names that span one clade in the first tree may differ in the next."""
        return [list(map(list, self._spans)), list(map(list, self._counts))]

    def nodes_in(self, tree: DatedTree) -> list[int]:
        """-1 for a clade that it lacks. None at all, if a name fitted no tree."""
        if not (self._counts and all(self._counts)):
            return []
        wanted = np.array([key for counts in self._counts for key, _ in counts], np.uint64)
        return places_of(wanted, clade_keys(tree)).tolist()

    def keywords_on(self, tree: DatedTree) -> dict[str, Any]:
        """Each name as it spans its clade here. Where the tree lacks the clade, it is as given."""
        nodes = iter(self.nodes_in(tree))

        def respanned(named: Sequence[Any]) -> list[Any]:
            found = []
            for one in named:
                node = next(nodes, -1) if one.tips else -1
                if node >= 0 and common_ancestor(tree, one.tips) != node:
                    one = replace(one, tips=tree.clade_description(node)["tips"])
                found.append(one)
            return found

        keywords: dict[str, Any] = {"shifts": respanned(self.shifts)} if self.shifts else {}
        if clades := respanned(self._sampling.clades):
            keywords["sampling"] = replace(self._sampling, clades=clades)
        return keywords
