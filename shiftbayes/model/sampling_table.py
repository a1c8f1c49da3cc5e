"""A table of sampling fractions, and its clades on a tree."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from shiftbayes.errors import InputError, listing
from shiftbayes.model.sampling import Clade, CladeSampling
from shiftbayes.model.tip_tables import match_tips
from shiftbayes.trees.clades import common_ancestor, spaced
from shiftbayes.trees.dated_tree import DatedTree


class ListedClade(NamedTuple):
    """All the tips of a clade. Without a name: all the tips that have one fraction."""

    name: str | None
    tips: tuple[str, ...]
    fraction: float


@dataclass(frozen=True, repr=False)
class SamplingTable:
    """What `read_sampling` found. It needs no tree, so one table serves a sample of trees.

    Attributes:
        tips: Every label in the table, the backbone's too.
        backbone: The fraction of the lineages outside the clades.
        clades: In the table's order. Where it names none, only a tree can tell how many clades
            the tips of one fraction form.
    """

    tips: tuple[str, ...]
    backbone: float
    clades: list[ListedClade]

    def __repr__(self) -> str:
        return f"SamplingTable({len(self.tips)} tips, backbone {self.backbone:g})"

    def without(self, dropped: Iterable[str]) -> "SamplingTable":
        """For a tree that lost these tips. A named clade must go whole, or its fraction changes."""
        gone = set(map(spaced, dropped))

        def kept(tips: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(tip for tip in tips if spaced(tip) not in gone)

        clades = [clade._replace(tips=kept(clade.tips)) for clade in self.clades]
        for old, new in zip(self.clades, clades, strict=True):
            if old.name is not None and 0 < len(new.tips) < len(old.tips):
                raise InputError(
                    f"Some tips of {old.name!r} were dropped, which may change its sampling "
                    "fraction. Remove their rows from the table, and check the fraction."
                )
        return SamplingTable(kept(self.tips), self.backbone, [one for one in clades if one.tips])

    def on(self, tree: DatedTree) -> CladeSampling:
        """The clades on `tree`, which must have the table's tips, but for those that it dropped.

        Raises:
            InputError: The tips differ, or a named clade is not monophyletic.
        """
        table = self.without(tree.dropped) if tree.dropped else self
        matched = match_tips(tree, table.tips, "the sampling table").tolist()
        positions = dict(zip(table.tips, matched, strict=True))
        # The tips of a clade are consecutive, so its first and last tip identify it.
        lasts: list[list[int]] = [[] for _ in tree.labels]  # for each first tip, the largest first
        for first, size in zip(tree.first_tips.tolist(), tree.clade_sizes.tolist(), strict=True):
            lasts[first].append(first + size - 1)

        clades, broken = [], {}
        for name, tips, fraction in table.clades:
            members = sorted(positions[tip] for tip in tips)
            spans = _largest_clades(members, lasts)
            if name is not None and len(spans) > 1:
                broken[name] = members
            elif name is not None or len(tips) < tree.tips or fraction != self.backbone:
                for first, last in spans:
                    ends = tree.labels[first], tree.labels[last]
                    clades.append(Clade(ends[: 1 + (last > first)], fraction, name))
        if broken:
            raise InputError(_not_monophyletic(tree, broken))
        return CladeSampling(clades, self.backbone)


def _largest_clades(members: list[int], lasts: list[list[int]]) -> list[tuple[int, int]]:
    """The first and last tip of each largest clade that holds only `members`, which are sorted."""
    spans, place = [], 0
    while place < len(members):
        first = members[place]
        for last in lasts[first]:
            end = place + last - first
            if end < len(members) and members[end] == last:
                break
        spans.append((first, last))
        place = end + 1
    return spans


def _not_monophyletic(tree: DatedTree, broken: dict[str, list[int]]) -> str:
    details = []
    for name, members in list(broken.items())[:3]:
        own = [tree.labels[position] for position in members]
        inside = set(own)
        others = [tip for tip in tree.clade_labels(common_ancestor(tree, own)) if tip not in inside]
        details.append(f"The common ancestor of {name!r} also leads to {listing(others)}.")
    return (
        f"Groups in the sampling table that are not monophyletic in the tree ({len(broken)}): "
        f"{listing(broken, 10)}. {' '.join(details)} Split each into clades, merge it with the "
        "groups of the intruding tips, or leave its clade empty (or write 'backbone') so that its "
        "tips take the backbone's fraction."
    )
