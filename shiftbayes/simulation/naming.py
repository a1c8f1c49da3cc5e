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
        richness: A number of species for each fraction. Each clade then gets the fraction of the
            one nearest to it in size, relative to the mean, as large clades are often the worst
            sampled. Otherwise a fraction has nothing to do with its clade's size.
    """

    fractions: Sequence[float]
    _: KW_ONLY
    backbone: float = 1.0
    share: float = 1.0
    richness: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if np.ndim(self.fractions) != 1 or not len(self.fractions):
            raise InputError("RandomClades needs a list with a sampling fraction for each clade.")
        if not 0 < finite_number(self.share, "The share of named lineages") <= 1:
            raise InputError(f"The share of named lineages must be in (0, 1], not {self.share:g}.")
        if self.richness is not None:
            richness = tuple(finite_number(n, "A richness") for n in np.ravel(self.richness))
            if len(richness) != len(self.fractions) or min(richness) <= 0:
                raise InputError("RandomClades needs a positive richness for each fraction.")
            object.__setattr__(self, "richness", richness)
        object.__setattr__(self, "fractions", tuple(map(check_sampling, self.fractions)))
        object.__setattr__(self, "backbone", check_sampling(self.backbone))

    @classmethod
    def like(
        cls, clades: Sequence[tuple[int, float]], backbone: tuple[int, float]
    ) -> "RandomClades":
        """After a real tree's clades and backbone, each as its number of tips and its fraction."""
        richness = [tips / fraction for tips, fraction in clades]
        share = sum(richness) / (sum(richness) + backbone[0] / backbone[1])
        fractions = [fraction for _, fraction in clades]
        return cls(fractions, backbone=backbone[1], share=share, richness=richness)

    def draw(self, living: DatedTree, rng: random.Random) -> tuple[Any, list[float]]:
        """For each tip, the number of its clade or -1; and each clade's fraction."""
        splits, wanted = living.split_ages(), round(len(self.fractions) / self.share)
        cut = splits[wanted - 1] if wanted <= len(splits) else 0.0
        tops = living.branch_tops(np.inf)
        crossing = np.flatnonzero((living.ages <= cut) & (cut < tops)).tolist()
        count = min(len(self.fractions), max(round(self.share * len(crossing)), 1))
        nodes = rng.sample(crossing, len(self.fractions) if wanted <= len(crossing) else count)
        places = sorted(rng.sample(range(len(self.fractions)), len(nodes)))
        if self.richness is not None:
            sizes = living.clade_sizes[nodes]
            own, given = (np.log(one / np.mean(one)) for one in (sizes, np.array(self.richness)))
            gaps = (abs(given - size) for size in own)
            places = [rng.choice(np.flatnonzero(gap == gap.min()).tolist()) for gap in gaps]
        clades = np.full(len(living.ages), -1)
        for number, node in enumerate(nodes):
            clades[node : living.clade_stops[node]] = number
        return clades[living.tip_nodes], [self.fractions[place] for place in places]


def named_clades(
    tree: DatedTree, clades: Sequence[int], fractions: Sequence[float], backbone: float
) -> CladeSampling:
    """From each sampled tip's clade. A clade without a tip is not known to the analysis."""
    members: dict[int, list[str]] = {}
    for label, number in zip(tree.labels, clades, strict=True):
        members.setdefault(number, []).append(label)
    named = [
        Clade(list(dict.fromkeys([tips[0], tips[-1]])), fractions[number], f"C{number + 1}")
        for number, tips in sorted(members.items())
        if number >= 0
    ]
    return CladeSampling(named, backbone)
