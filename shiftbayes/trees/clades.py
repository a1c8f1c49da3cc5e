"""Finding a clade from the names of its tips."""

from collections.abc import Iterable

from shiftbayes.errors import InputError, listing, nearest_names
from shiftbayes.trees.dated_tree import DatedTree


def common_ancestor(tree: DatedTree, names: Iterable[str]) -> int:
    """The youngest node that all the named tips descend from; for one name, the tip itself."""
    nodes = [int(tree.tip_nodes[_find_tip(tree.label_positions, name)]) for name in names]
    first, ancestor = min(nodes), max(nodes)
    while ancestor > first:
        ancestor = int(tree.parents[ancestor])
    return ancestor


def _find_tip(positions: dict[str, int], name: str) -> int:
    if name in positions:
        return positions[name]
    # Tree viewers show underscores as spaces, so people type either.
    spaced = name.replace("_", " ")
    alike = [label for label in positions if label.replace("_", " ") == spaced]
    if len(alike) == 1:
        return positions[alike[0]]
    if nearest := alike or nearest_names(name, positions):
        raise InputError(f"The tree has no tip {name!r}. The nearest names: {listing(nearest)}.")
    raise InputError(f"The tree has no tip {name!r}. Use its labels: {listing(positions, 3)}.")
