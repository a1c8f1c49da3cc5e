"""Finding tips and clades from the names of tips."""

import unicodedata
from collections.abc import Iterable, Sequence

from shiftbayes.errors import InputError, listing, nearest_names
from shiftbayes.trees.dated_tree import DatedTree


def common_ancestor(tree: DatedTree, names: Iterable[str]) -> int:
    """The youngest node that all the named tips descend from; for one name, the tip itself."""
    nodes = tree.tip_nodes[find_tips(tree, list(names))].tolist()
    first, ancestor = min(nodes), max(nodes)
    while ancestor > first:
        ancestor = int(tree.parents[ancestor])
    return ancestor


def spaced(name: str) -> str:
    """`name` as it looks. Tree viewers show underscores as spaces, so people type either."""
    return unicodedata.normalize("NFKC", name).replace("_", " ")


def look_up_tips(tree: DatedTree, names: Sequence[str]) -> list[int]:
    """Each name's position in `tree.labels`; -1 if it fits no tip, or more than one."""
    if names and not tree.has_topology:
        raise InputError(
            "Branching times have no tips or clades to name. Give the tree itself, or ask about a "
            "shift on an unnamed lineage."
        )
    exact = tree.label_positions
    alike: dict[str, int] = {}
    if not all(name in exact for name in names):
        for label, position in exact.items():
            key = spaced(label)
            alike[key] = -1 if key in alike else position
    return [exact[name] if name in exact else alike.get(spaced(name), -1) for name in names]


def find_tips(tree: DatedTree, names: Sequence[str]) -> list[int]:
    """As `look_up_tips`, where every name must be a tip."""
    positions = look_up_tips(tree, names)
    if -1 not in positions:
        return positions
    name = names[positions.index(-1)]
    if nearest := nearest_names(name, tree.labels):
        raise InputError(f"The tree has no tip {name!r}. The nearest names: {listing(nearest)}.")
    raise InputError(f"The tree has no tip {name!r}. Use its labels: {listing(tree.labels, 3)}.")
