"""Matching the rows of a table to the tips of a tree."""

from collections import Counter
from collections.abc import Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from shiftbayes.errors import InputError, listing, nearest_names
from shiftbayes.trees.clades import look_up_tips
from shiftbayes.trees.dated_tree import DatedTree

Value = TypeVar("Value")


def by_tip(rows: Iterable[tuple[int, str, Value]], path: object) -> dict[str, Value]:
    """Each tip's value, from (line, tip, value). A row that merely repeats another is ignored."""
    values: dict[str, Value] = {}
    clashes: dict[str, int] = {}
    for line, tip, value in rows:
        if values.setdefault(tip, value) != value:
            clashes.setdefault(tip, line)
    if clashes:
        raise InputError(
            f"{path} lists tips twice with different values: {listing(clashes)} (the first again "
            f"on line {min(clashes.values())}). Keep one row for each tip, with its whole label "
            "in one cell."
        )
    return values


def match_tips(tree: DatedTree, names: Iterable[str], what: str) -> NDArray[np.intp]:
    """The position in `tree.labels` of each of `names`, which must name every tip once.

    Spaces and underscores match each other. `what` is the table's name in messages, such as
    "the table of states".
    """
    names = list(names)
    positions = look_up_tips(tree, names)
    strays = [name for name, position in zip(names, positions, strict=True) if position < 0]
    listed = set(positions)
    absent = [label for position, label in enumerate(tree.labels) if position not in listed]
    faults = []
    if strays:
        guesses = [(name, nearest_names(name, absent)) for name in strays[:3]]
        hints = ", ".join(f"{near[0]!r} for {name!r}" for name, near in guesses if near)
        faults.append(
            f"Names in {what} that are not tips of the tree ({len(strays)}): {listing(strays)}. "
            + (f"Did you mean {hints}? " if hints else "")
            + "Spell them as the tree does, or remove their rows."
        )
        if strays == names[:1] and not hints:
            faults.append("If that row is the header, call its column of tips 'tip'.")
    if absent:
        faults.append(
            f"Tips of the tree that are not in {what} ({len(absent)}): {listing(absent)}. Add "
            "rows for them, or drop them with --drop-unlisted or --drop (drop_tips in Python)."
        )
    if twice := [tree.labels[n] for n, count in Counter(positions).items() if count > 1 and n >= 0]:
        faults.append(
            f"Tips listed twice in {what}, counting spaces as underscores: {listing(twice)}. "
            "Keep one row for each."
        )
    if faults:
        raise InputError(" ".join(faults))
    return np.array(positions, dtype=np.intp)
