"""The sampling fraction of every regime and branch.

Arrays hold a known fraction as itself, and uncertain fraction number k as -k - 1, so that both
kinds pass through the same rules. `decoded` puts the parameters' values in.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftbayes.errors import InputError, listing
from shiftbayes.model.laws import Floats
from shiftbayes.model.parameters import Parameter
from shiftbayes.model.placement import Placed
from shiftbayes.model.sampling import CladeSampling, Fraction, is_uncertain, median_fraction
from shiftbayes.model.shift import MAIN, MappedShift
from shiftbayes.trees.clades import common_ancestor
from shiftbayes.trees.dated_tree import DatedTree

CROWN = 0.0  # in place of a regime's fraction: the one that the main regime is conditioned with


def decoded(codes: Any, uncertain: Any, xp: Any = np) -> Any:
    if not len(uncertain):
        return codes
    return xp.where(codes < 0, uncertain[xp.maximum(-codes - 1, 0).astype(int)], codes)


class Terms(NamedTuple):
    """The splits after the founders, with the clades' stems as signed terms, in preorder."""

    nodes: NDArray[np.intp]
    weights: Floats
    codes: Floats


class Fractions:
    """`own` has each shift's fraction, or None if it keeps that of its branch.

    Attributes:
        priors: Of the uncertain fractions, by their parameters' names.
        by_regime: The fraction with which each regime begins.
        by_node: That of the branch above each node, if named clades make them differ.
        founders: Then also those of the two founding lineages; a stem counts twice.
    """

    def __init__(
        self,
        tree: DatedTree,
        founders: int,
        sampling: Fraction | CladeSampling,
        shifts: Sequence[Placed] = (),
        own: Sequence[Fraction | None] = (),
    ) -> None:
        self._tree, self._founders = tree, founders
        self.priors: dict[str, Any] = {}
        self._given = (
            sampling if isinstance(sampling, CladeSampling) else CladeSampling((), sampling)
        )
        self._backbone = main = self._code(self._given.backbone, MAIN)
        self._clades = self._placed_clades()
        self.by_node: Any = None
        self.founders: Any = None
        if self._clades:
            self._groups = np.zeros(len(tree.ages), int)
            for node, number in sorted((node, n) for n, node in enumerate(self._clades, 1)):
                self._groups[node : tree.clade_stops[node]] = number
            self._codes = np.array([main, *(code for _, code in self._clades.values())])
            by_node = self._codes[self._groups]
            first = by_node[tree.parents == 0] if founders == 2 else by_node[:1]
            main = float(first[0])
            if np.any(by_node[founders - 1 :] != main):
                self.by_node, self.founders = by_node, np.array([first.min(), first.max()])
        self._shifts = [
            None if f is None else self._code(f, s.name) for s, f in zip(shifts, own, strict=True)
        ]
        self.by_regime = self._by_regime(main, shifts)
        self.medians = {name: median_fraction(prior, name) for name, prior in self.priors.items()}

    def _code(self, fraction: Fraction, owner: str) -> float:
        if not is_uncertain(fraction):
            return fraction
        # netCDF takes no slash in a name, and Matplotlib reads dollars as maths.
        if (name := "sampling_" + re.sub(r"\W+", "_", owner)) in self.priors:
            raise InputError(f"Two uncertain fractions would be called {name}. Rename the clade.")
        self.priors[name] = fraction
        return -float(len(self.priors))

    def _placed_clades(self) -> dict[int, tuple[str, float]]:
        placed: dict[int, tuple[str, float]] = {}
        for name, clade in zip(self._given.names, self._given.clades, strict=True):
            node = common_ancestor(self._tree, clade.tips)
            if node in placed:
                raise InputError(
                    f"The clades {listing([placed[node][0], name])} have the same common ancestor, "
                    "so they are one clade. Give it once."
                )
            placed[node] = name, self._code(clade.fraction, name)
        return placed

    def _by_regime(self, main: float, shifts: Sequence[Placed]) -> Floats:
        own = {
            s.name: code for s, code in zip(shifts, self._shifts, strict=True) if code is not None
        }
        if own and self._clades:
            raise InputError(
                f"Shift {next(iter(own))} has a sampling fraction of its own, and so do named "
                "clades. Name its clade among them, with that fraction, and leave it off the shift."
            )
        if self.by_node is not None:
            named = (self.by_node[s.node] if isinstance(s, MappedShift) else CROWN for s in shifts)
            return np.array([CROWN, *named])
        own[MAIN], parents = main, {shift.name: shift.parent for shift in shifts}
        codes = [main]
        for name in parents:
            while name not in own:
                name = parents[name]
            codes.append(own[name])
        return np.array(codes)

    def opposite(self, nodes: Any) -> Floats:
        """The fraction of the founder from which each node does not descend."""
        children = np.flatnonzero(self._tree.parents == 0)
        own = self.by_node[children[np.searchsorted(children, nodes, "right") - 1]]
        return np.where(own == self.founders[1], *self.founders)

    def conditioned_with(self, shifts: Sequence[Placed], condition: str) -> Floats | None:
        """Under "subclade" only a founder that may have no shift needs a tip: one such, or both."""
        nodes = [s.node for s in shifts if isinstance(s, MappedShift) and s.parent == MAIN]
        if self.by_node is None or condition != "subclade":
            return None
        return np.unique(self.opposite(nodes)) if nodes else self.founders[:1]

    def numbers(self, codes: Any, params: Mapping[str, float] | None = None) -> Floats:
        """With uncertain fractions as in `params`, or else at their priors' medians."""
        values = [(params or {}).get(name, median) for name, median in self.medians.items()]
        return decoded(np.asarray(codes, float), np.array(values))

    def tips_by_clade(self, params: Mapping[str, float]) -> list[tuple[int, float]]:
        """The backbone and then each clade, as its own number of tips and its fraction."""
        tips = np.bincount(self._groups[self._tree.tip_nodes], minlength=len(self._codes))
        return list(zip(tips.tolist(), self.numbers(self._codes, params).tolist(), strict=True))

    def known(self, params: Mapping[str, float]) -> tuple[Any, list[float | None]]:
        """The model's `sampling` and the shifts' own, with `numbers` in place of priors."""

        def number(code: float) -> float:
            return float(self.numbers(code, params))

        pairs = zip(self._given.clades, self._clades.values(), strict=True)
        clades = [replace(clade, fraction=number(code)) for clade, (_, code) in pairs]
        backbone = number(self._backbone)
        own = [None if code is None else number(code) for code in self._shifts]
        return CladeSampling(clades, backbone) if clades else backbone, own

    @property
    def parameters(self) -> list[Parameter]:
        return [
            Parameter(name, "fraction", median, upper=1.0) for name, median in self.medians.items()
        ]

    @property
    def terms(self) -> Terms:
        tree, codes = self._tree, self.by_node
        inner, pair = np.flatnonzero(tree.child_counts)[self._founders - 1 :], self._founders == 2
        # A branch adds g at its top and takes it away at its bottom.
        nodes = np.concatenate([tree.parents[1:], inner, [0, 0] * pair]).astype(np.intp)
        every = np.concatenate([codes[1:], codes[inner], self.founders[: 2 * pair]])
        levels, kinds = np.unique(every, return_inverse=True)
        keys, places = np.unique(nodes * len(levels) + kinds, return_inverse=True)
        weights = np.bincount(places, np.where(np.arange(len(nodes)) < len(codes) - 1, 1.0, -1.0))
        nodes, kinds = np.divmod(keys[weights != 0], len(levels))
        return Terms(nodes, weights[weights != 0], levels[kinds])

    def shown(self, code: float) -> float | str:
        """A number, or the name of a parameter."""
        return float(code) if code >= 0 else list(self.priors)[int(-code) - 1]

    @property
    def settings(self) -> dict[str, Any]:
        """`sampling` is that of the backbone. A shift's own is among `shift_settings`."""
        clades = [
            {"name": name, **self._tree.clade_description(node), "fraction": self.shown(code)}
            for node, (name, code) in self._clades.items()
        ]
        return {"sampling": self.shown(self._backbone), "clades": clades}

    @property
    def description(self) -> str:
        """Short, and the same for models that sample their main regime or their clades alike."""
        if self.by_node is None:
            return str(self.shown(self.by_regime[0]))
        return f"named clades {hashlib.sha256(self.by_node.tobytes()).hexdigest()[:12]}"

    @property
    def shift_settings(self) -> list[dict[str, Any]]:
        return [{} if code is None else {"sampling": self.shown(code)} for code in self._shifts]
