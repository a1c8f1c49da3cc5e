"""Sampling fractions from BAMM's file, MEDUSA's richness table or a spreadsheet."""

import os
from dataclasses import dataclass, field

from shiftbayes.errors import InputError, listing
from shiftbayes.model.sampling_columns import SamplingColumns, sampling_columns
from shiftbayes.model.sampling_table import ListedClade, SamplingTable
from shiftbayes.model.tip_columns import UNKNOWN, name_key, read_rows
from shiftbayes.model.tip_tables import by_tip

_BACKBONE = {"backbone", *map(name_key, UNKNOWN)}


@dataclass(slots=True)
class _Group:
    name: str | None
    tips: dict[str, None] = field(default_factory=dict)
    values: dict[float, int] = field(default_factory=dict)  # each with its first line


def read_sampling(path: str | os.PathLike[str]) -> SamplingTable:
    """Read the sampling fractions of clades. `.on(tree)` places them on a tree.

    The table is one of:

    - BAMM's file: the backbone's fraction on the first line, then tip, clade and fraction.
    - Tip, clade, and either fraction or richness (the clade's total number of species).
    - MEDUSA's: taxon, n.taxa and perhaps exemplar. Each tip is a clade of its own.
    - Tip and fraction. Each largest clade of the tree whose tips share a fraction is a clade.

    Rows whose clade is empty or "backbone" give the backbone's fraction. Otherwise that is 1,
    unless the table has one and the same fraction throughout, which the backbone then has too.

    Args:
        path: A UTF-8 text file.
    """
    columns = sampling_columns(*read_rows(path), path)
    tips, rest, groups = _groups(columns, path)
    richness = columns.richness
    clades = [ListedClade(g.name, tuple(g.tips), _fraction(g, richness, path)) for g in groups]
    backbone = columns.backbone
    if rest.values:
        backbone = _fraction(rest, richness, path)
        if columns.backbone not in (None, backbone):
            raise InputError(
                f"{path} gives the backbone two fractions: {columns.backbone} above the rows, and "
                f"{backbone} on line {min(rest.values.values())}. Keep one, or name that row's "
                "clade."
            )
    if backbone is None:
        if rest.tips and len(clades) > 1 and all(len(clade.tips) == 1 for clade in clades):
            raise InputError(
                f"In {path}, every clade is named once, and {listing(rest.tips)} have neither a "
                "clade nor a number, as when cells were merged. Repeat the clade on each of its "
                "rows, or give the backbone's fraction."
            )
        fractions = {clade.fraction for clade in clades}
        even = len(fractions) == 1 and not (richness or rest.tips)
        backbone = fractions.pop() if even else 1.0
    return SamplingTable(tips, backbone, clades)


def _groups(columns: SamplingColumns, path: object) -> tuple[tuple[str, ...], _Group, list[_Group]]:
    """All the tips, the backbone and the other groups."""
    groups: dict[object, _Group] = {None: _Group("backbone")}
    memberships = []
    names = columns.clades or columns.tips
    keys = {name: name_key(name) for name in set(columns.clades or ())}
    for line, tip, name, value in zip(
        columns.lines, columns.tips, names, columns.values, strict=True
    ):
        key: object
        if tip.casefold() == "backbone" or tip == "NA":
            tip = ""
        if columns.clades is None and tip:
            if value is None:
                raise InputError(f"Line {line} of {path} has no number for {tip!r}. Give it one.")
            key = tip if columns.richness else value
        else:
            key = None if not columns.clades or keys[name] in _BACKBONE else keys[name]
        if key not in groups:
            groups[key] = _Group(name if isinstance(key, str) else None)
        if value is not None:
            groups[key].values.setdefault(value, line)
        if tip:
            groups[key].tips[tip] = None
            memberships.append((line, tip, key if columns.clades else value))
    tips = tuple(by_tip(memberships, path))
    if not tips or not any(group.values for group in groups.values()):
        raise InputError(f"{path} has no tip with a fraction or richness. Add a row for each tip.")
    return tips, groups.pop(None), list(groups.values())


def _fraction(group: _Group, richness: bool, path: object) -> float:
    what = "richness" if richness else "fraction"
    if not group.values:
        raise InputError(
            f"{path} gives no {what} for {group.name!r}, which it lists as a clade. Add one, "
            "or check that its rows have a cell for every column."
        )
    if len(group.values) > 1:
        found = [f"{value:.15g} on line {line}" for value, line in group.values.items()]
        raise InputError(
            f"{path} gives {group.name!r} more than one {what}: {found[0]} and {found[1]}. Repeat "
            "the whole clade's on each of its rows or, if each number is its tip's own, remove "
            "the column of clades."
        )
    ((value, line),) = group.values.items()
    if not group.tips and (richness or group.name != "backbone"):
        raise InputError(
            f"Line {line} of {path} gives a {what} for {group.name!r}, which has no tip. Count "
            "its species with the clade of their nearest sampled relatives, and remove the line."
        )
    if richness and value < len(group.tips):
        raise InputError(
            f"Line {line} of {path} gives {group.name!r} a richness of {value:g}, but it has "
            f"{len(group.tips)} tips. Give its total number of species, those in the tree included."
        )
    return len(group.tips) / value if richness else value
