"""Which tips of a tree are analysed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shiftbayes.errors import TreeError, listing
from shiftbayes.trees.choices import ROUNDING, Choices
from shiftbayes.trees.clades import common_ancestor, find_tips, look_up_tips
from shiftbayes.trees.dated_tree import DatedTree
from shiftbayes.trees.depths import Branches, fossils
from shiftbayes.trees.pruning import pruned_branches


@dataclass(frozen=True)
class Selection:
    """`staying` has a value for each tip. `stem` is the node at which a chosen clade split off."""

    staying: NDArray[np.bool_]
    notes: list[str]
    stem: int | None


def select(tree: Branches, choices: Choices) -> Selection:
    shape, notes, stem = tree.shape, [], None
    staying = ~_labelled(shape, find_tips(shape, choices.drop))
    extinct = np.zeros(shape.tips, dtype=bool)
    if choices.drop_fossils and staying.sum() > 1:
        # The present is that of the whole tree, or a clade's last fossils would pass for living.
        rest = pruned_branches(tree, staying)[0]
        extinct[staying] = fossils(rest, choices.level_tips)
        notes += _fossil_notes(rest, extinct[staying])
        staying &= ~extinct
    if choices.keep is not None:
        staying &= _labelled(shape, look_up_tips(shape, choices.keep))
    if choices.clade is not None:
        spanning = _labelled(shape, find_tips(shape, choices.clade))
        if spanning.sum() > len(set(choices.clade)):
            check_labels([shape.labels[tip] for tip in np.flatnonzero(spanning)])
        crown = common_ancestor(shape, choices.clade)
        inside = (shape.tip_nodes >= crown) & (shape.tip_nodes < shape.clade_stops[crown])
        staying &= inside
        stem = _stem(shape, crown, ~inside & ~extinct)
    if choices.duplicates == "drop":
        first = {shape.labels[tip]: tip for tip in np.flatnonzero(staying)[::-1].tolist()}
        if repeats := staying.sum() - len(first):
            notes.append(f"Tips that repeated an earlier tip's label were dropped: {repeats}.")
        staying = np.isin(np.arange(shape.tips), list(first.values()))
    return Selection(staying, notes, stem)


def numbered(labels: Sequence[str]) -> tuple[list[str], list[str]]:
    """The labels with a number after each repeat, and a note if there was one."""
    taken = set(labels)
    last: dict[str, int] = {}
    distinct, new = [], []
    for label in labels:
        name = label
        if label and label in last:
            while name in taken:
                last[label] += 1
                name = f"{label}_{last[label]}"
            taken.add(name)
            new.append(name)
        last.setdefault(label, 1)
        distinct.append(name)
    return distinct, [f"Repeated labels were numbered: {listing(new, 3)}."] if new else []


def check_labels(labels: Sequence[str]) -> None:
    if not all(labels):
        raise TreeError("Some tips have no label. Give every tip a name.")
    if len(set(labels)) < len(labels):
        repeated = [label for label, count in Counter(labels).items() if count > 1]
        raise TreeError(
            f"Duplicate tip labels: {listing(repeated)}. If they are different species, use "
            "--duplicates number. If they are samples of one species, keep the first of each with "
            "--duplicates drop (duplicates='number' or 'drop' in Python)."
        )


def _labelled(tree: DatedTree, positions: list[int]) -> NDArray[np.bool_]:
    """The tips at `positions`, and any others with the same labels."""
    labels = {tree.labels[position] for position in positions if position >= 0}
    return np.array([label in labels for label in tree.labels])


def _stem(tree: DatedTree, crown: int, others: NDArray[np.bool_]) -> int | None:
    """The youngest ancestor that the clade shares with any of the `others`."""
    holds_others = tree.holds(others)
    node = crown
    while node >= 0 and not holds_others[node]:
        node = int(tree.parents[node])
    return node if node >= 0 else None


def _fossil_notes(tree: Branches, extinct: NDArray[np.bool_]) -> list[str]:
    if not extinct.any():
        return []
    notes = [f"Tips that end before the present were taken as fossils: {extinct.sum()}."]
    # Where most living tips are exactly level, one that is not may be a very recent fossil.
    doubtful = tree.short(ROUNDING / 100) & ~extinct
    if 0 < 2 * doubtful.sum() < np.sum(~extinct):
        notes.append(
            f"Tips that end only up to {tree.shortfalls[doubtful].max():.2g} early were kept as "
            f"living: {tree.names(doubtful)}. Drop any that are extinct."
        )
    return notes
