"""Named clades are drawn on the tree of the living species, and then sampled."""

import random
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from shiftbayes.conditions import check_sampling
from shiftbayes.errors import InputError, finite_number
from shiftbayes.model.sampling import Clade, CladeSampling
from shiftbayes.trees.dated_tree import DatedTree


@dataclass(frozen=True)
class RandomClades:
    """Uneven sampling for `simulate`.

    The tree of the living species is cut at the age at which it has `len(fractions) / share`
    lineages. As many of them as there are fractions, picked at random, are the named clades.

    Attributes:
        fractions: One for each clade.
        backbone: The fraction of all other species.
        share: How many of the lineages at the cut are named.
        by_size: Whether the largest clade gets the first fraction, and so on. Otherwise a fraction
            has nothing to do with its clade's size.
    """

    fractions: Sequence[float]
    _: KW_ONLY
    backbone: float = 1.0
    share: float = 1.0
    by_size: bool = False

    def __post_init__(self) -> None:
        if np.ndim(self.fractions) != 1 or not len(self.fractions):
            raise InputError("RandomClades needs a list with a sampling fraction for each clade.")
        if not 0 < finite_number(self.share, "The share of named lineages") <= 1:
            raise InputError(f"The share of named lineages must be in (0, 1], not {self.share:g}.")
        object.__setattr__(self, "fractions", tuple(map(check_sampling, self.fractions)))
        object.__setattr__(self, "backbone", check_sampling(self.backbone))

    @classmethod
    def like(
        cls, clades: Sequence[tuple[int, float]], backbone: tuple[int, float]
    ) -> "RandomClades":
        """After a real tree's clades and backbone, each as its number of tips and its fraction.

        Large clades are often the worst sampled, so fractions keep their clades' rank in richness.
        """
        ranked = sorted(((tips / fraction, fraction) for tips, fraction in clades), reverse=True)
        named = sum(species for species, _ in ranked)
        share = named / (named + backbone[0] / backbone[1])
        return cls([one[1] for one in ranked], backbone=backbone[1], share=share, by_size=True)

    def draw(self, living: DatedTree, rng: random.Random) -> tuple[Any, Any]:
        """For each tip: the number of its clade or -1, and whether it is sampled."""
        splits, wanted = living.split_ages(), round(len(self.fractions) / self.share)
        cut = splits[wanted - 1] if wanted <= len(splits) else 0.0
        tops = np.append(np.inf, living.ages[living.parents[1:]])
        crossing = np.flatnonzero((living.ages <= cut) & (cut < tops)).tolist()
        count = min(len(self.fractions), max(round(self.share * len(crossing)), 1))
        nodes = rng.sample(crossing, len(self.fractions) if wanted <= len(crossing) else count)
        numbers = sorted(rng.sample(range(len(self.fractions)), len(nodes)))
        if self.by_size:
            nodes.sort(key=lambda node: -living.clade_sizes[node])
        clades = np.full(len(living.ages), -1)
        for number, node in zip(numbers, nodes, strict=True):
            clades[node : living.clade_stops[node]] = number
        clades = clades[living.tip_nodes]
        luck = np.array([rng.random() for _ in clades])
        return clades, luck < np.append(self.fractions, self.backbone)[clades]

    def found_in(self, tree: DatedTree, clades: Sequence[int]) -> CladeSampling:
        """From each sampled tip's clade. A clade without a tip is not known to the analysis."""
        members: dict[int, list[str]] = {}
        for label, number in zip(tree.labels, clades, strict=True):
            members.setdefault(number, []).append(label)
        named = [
            Clade(list(dict.fromkeys([tips[0], tips[-1]])), self.fractions[n], f"C{n + 1}")
            for n, tips in sorted(members.items())
            if n >= 0
        ]
        return CladeSampling(named, self.backbone)
