"""What the tips' states alone say of the changes between them."""

import numpy as np
from numpy.typing import NDArray

from shiftbayes.model.state_layout import Bifurcations

Flags = NDArray[np.bool_]


def fewest_changes(tree: Bifurcations, possible: Flags) -> int:
    """By Fitch's parsimony."""
    tips, splits, changes = _as_bits(possible), list[int](), 0
    for pair in tree.children.T.tolist():
        left, right = (tips[-1 - child] if child < 0 else splits[child] for child in pair)
        splits.append(left & right or left | right)
        changes += not left & right
    return changes


def possible_at_root(
    tree: Bifurcations, possible: Flags, splitting: Flags, changing: Flags
) -> Flags:
    """The states from which the tips can come, given which rates are above zero."""
    states = len(splitting)
    reaches = np.linalg.matrix_power(changing | np.eye(states, dtype=bool), states)
    sets = np.arange(2**states)[:, None] >> np.arange(states) & 1 > 0
    sources, can_split = _as_bits(sets @ reaches.T), _as_bits(splitting[None])[0]
    tips, splits, ages = _as_bits(possible), list[int](), tree.ages.tolist()
    for age, pair in zip(ages, tree.children.T.tolist(), strict=True):
        found = can_split
        for child in pair:
            below, bottom = (tips[-1 - child], 0) if child < 0 else (splits[child], ages[child])
            found &= sources[below] if age > bottom else below
        splits.append(found)
    return sets[splits[-1]]


def _as_bits(rows: Flags) -> list[int]:
    return (rows @ 2 ** np.arange(rows.shape[1])).tolist()
