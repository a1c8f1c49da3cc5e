"""The part of the tree that one regime of a configuration holds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shiftbayes.finding.configuration import Start
from shiftbayes.finding.setting import Setting
from shiftbayes.model.age_rules import Floats


class RegimeTerms:
    """A regime is the clade below its `start`, without the clades of its `children`."""

    def __init__(self, setting: Setting) -> None:
        self._setting, terms, ends = setting, setting.terms, setting.term_ends
        self._firsts, self._stops = ends.tolist()
        self._splits = (
            np.diff(np.append(0, terms[1].cumsum())[ends], axis=0)[0].astype(int).tolist()
        )
        order = np.argsort(terms[0], kind="stable")
        self._ages, self._ranks = terms[0], np.argsort(order).astype(np.int32)
        self._ascending = setting.with_fractions(terms)[:, order]

    def founders(self, start: Start) -> int:
        return self._setting.founders if start.node < 0 else 1

    def count_splits(self, start: Start, children: Sequence[Start]) -> int:
        return self._splits[max(start.node, 0)] - sum(self._splits[one.node] for one in children)

    def packed(self, start: Start, children: Sequence[Start]) -> list[Any]:
        """What `log_regime_factor` takes: the numbers of shifts and of terms, and their runs."""
        shifts = sorted([(child.age, child.node) for child in children], reverse=True)
        ages, setting = [age for age, _ in shifts], self._setting
        if setting.named_clades:
            rows = self._ascending.take(self._own(self._ranks, start, children), axis=1)
            fractions = [setting.fractions[node] for _, node in shifts]
            runs = [[*ages, *[-1.0] * len(ages), *fractions], *rows[:, ::-1]]
            own = rows[0]
        else:
            own = self._own(self._ages, start, children)
            runs = [ages, own[::-1]]
        earlier = len(own) - own.searchsorted(ages, "right") if ages else ()
        return [(len(ages), len(own)), earlier, *runs]

    def lineages(self, start: Start, children: Sequence[Start]) -> Floats:
        """`crossing` for the lineage of each of the regime's shifts, youngest first."""
        shifts = sorted(children, key=lambda child: child.age)
        ages, nodes = np.array([one.age for one in shifts]), [one.node for one in shifts]
        return self.crossing(start, children, ages, nodes, np.arange(1, len(ages) + 1))

    def crossing(
        self, start: Start, children: Sequence[Start], ages: Floats, nodes: Any, kept: Any = None
    ) -> Floats:
        """The regime's lineages in the tree just before `ages`, in units of those above `nodes`.

        A lineage of a sparsely sampled clade stands for more species, and so counts for more.
        `kept` is how many of the shifts have yet to take one, if ties make that unclear.
        """
        setting, shifts = self._setting, sorted((child.age, child.node) for child in children)
        kept = np.searchsorted([age for age, _ in shifts], ages) if kept is None else kept
        if not setting.named_clades:
            splits = self._own(self._ages, start, children)
            born = len(splits) - splits.searchsorted(ages, "right")
            return born + kept + float(self.founders(start) - len(shifts))

        own = self._ascending.take(self._own(self._ranks, start, children), axis=1)
        lost = setting.fractions[[node for _, node in shifts]]
        founders = setting.founder_fractions(start.node)[: self.founders(start)]
        later = own[0].searchsorted(ages, "right")

        def total(power: int) -> Floats:
            born, left = (
                np.append(np.cumsum(one[::-1])[::-1], 0.0)
                for one in (own[1] / own[2] ** power, 1 / lost**power)
            )
            return np.sum(1 / founders**power) + born[later] - left[kept]

        spread = setting.spread(ages)
        return (total(1) + total(0) * spread) / (1 / setting.fractions[nodes] + spread)

    def _own(self, values: Any, start: Start, children: Sequence[Start]) -> Any:
        """Its terms' `values`, ascending."""
        top = max(start.node, 0)
        first, parts = self._firsts[top], []
        for child in children:
            parts.append(values[first : self._firsts[child.node]])
            first = self._stops[child.node]
        own = np.concatenate([*parts, values[first : self._stops[top]]])
        own.sort()
        return own
