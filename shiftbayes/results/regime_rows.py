"""The summary's `regimes`."""

from collections.abc import Sequence
from typing import Any

from shiftbayes.finding.bands import named
from shiftbayes.model.shift import MAIN
from shiftbayes.trees.dated_tree import DatedTree

Row = dict[str, Any]


def regime_row(name: str, rates: Sequence[Row], **known: Any) -> Row:
    """`rates` are today's speciation, extinction and net rate, each with its `estimate`."""
    place: Row = {"parent": None, "node": None, "tips": [], "size": None, "own_tips": None}
    return {"name": name, **place, "age": None, **named(rates), **known}


def with_clades(rows: list[Row], tree: DatedTree) -> list[Row]:
    """The main regime and those with a `node` get their `tips`, `size` and `own_tips`."""
    placed = {row["name"]: row for row in rows if row["name"] == MAIN or row["node"] is not None}
    for row in placed.values():
        row |= tree.clade_description(row["node"] or 0)
        row["own_tips"] = row["size"]
    for row in placed.values():
        if row["parent"]:
            placed[row["parent"]]["own_tips"] -= row["size"]
    return rows
