"""Which column of a sampling table is which, and what its numbers mean."""

import re
from typing import NamedTuple

from shiftbayes.errors import InputError, listing
from shiftbayes.model.rows import number
from shiftbayes.model.tip_columns import (
    TOP,
    UNKNOWN,
    Column,
    Row,
    heading,
    is_amount,
    is_note,
    is_tip_heading,
    tip_column,
    to_columns,
)

_OF = "of|in|the|per|clade|group|family|genus|species|taxon|taxa|tip"
_is_fraction = heading(
    "fractions?|fracs?|sampling|rho|f|sf|proportions?|prop|probability|probs?|completeness"
    "|percent(age)?|%",
    f"{_OF}|sampled?",
)
_is_richness = heading(
    "richness|diversity|total|(n|no|num|number|#)(of)?(species|spp?|taxa)|speciescount",
    f"{_OF}|n|number|known|described|extant|living|spp",
)
_is_clade = heading("clades?|groups?", "name|id|label|sampling")
_is_rank = heading("(sub|super|infra)?(genus|tribe|family|order|class)|lineage", "name")
_is_exemplar = heading("exemplars?", "tip|name|species")
_is_neutral = heading(r"x|[vx]\d|values?|n")  # R's own, and others that say nothing


class SamplingColumns(NamedTuple):
    lines: list[int]
    tips: list[str]
    clades: list[str] | None
    values: list[float | None]
    richness: bool  # whether the values are numbers of species, and not fractions
    backbone: float | None  # from a line of its own


def sampling_columns(rows: list[Row], separator: str, path: object) -> SamplingColumns:
    if all(all(map(is_amount, row.cells)) for row in rows):
        raise _no_names(path)
    backbone, rows = _first_line(rows, path)
    tests = _is_fraction, _is_richness, _is_clade, _is_rank, _is_exemplar, _is_neutral
    lines, columns = to_columns(rows, separator, lambda name: any(t(name) for t in tests), path)
    headed = any(column.name for column in columns)
    exemplars = next((column for column in columns if _is_exemplar(column.name)), None)
    plain = [one for one in columns if one is not exemplars and not _is_clade(one.name)] or columns
    tips = tip_column([one for one in plain if not _is_fraction(one.name)] or plain)
    if tips.numeric and not is_tip_heading(tips.name) and (backbone is None or len(columns) < 3):
        raise _no_names(path)
    others = [one for one in columns if one is not tips and one is not exemplars]
    if headed:
        values = _value_column(others, path)
        clades = _clade_column([one for one in others if one is not values], values, path)
    else:
        clades, values = _by_position(others, backbone is not None, lines[0], path)

    labels, groups = tips.cells, clades.cells if clades else None
    if exemplars:  # the tip that stands for a taxon, where that is not its own name
        pairs = zip(exemplars.cells, tips.cells, strict=True)
        labels = [taxon if tip.casefold() in UNKNOWN else tip for tip, taxon in pairs]
        groups = groups or tips.cells
    first_lines = dict(zip(reversed(values.cells), reversed(lines), strict=True))
    given = {c: first_lines[c] for c in dict.fromkeys(values.cells) if c.casefold() not in UNKNOWN}
    richness = _holds_richness(values.name, given, backbone is not None, path)
    read = _richness if richness else _fraction
    numbers = {cell: read(cell, line, path) for cell, line in given.items()}
    found = [numbers.get(cell) for cell in values.cells]
    return SamplingColumns(lines, labels, groups, found, richness, backbone)


def _no_names(path: object) -> InputError:
    return InputError(
        f"{path} has numbers but no tip names. Programs order tips differently, so the numbers "
        "could land on the wrong tips unnoticed. Add each tip's label to its row, under the "
        "header 'tip'."
    )


def _first_line(rows: list[Row], path: object) -> tuple[float | None, list[Row]]:
    """BAMM's lone number above the rows, and the rest of the table."""
    for place, (line, cells, _) in enumerate(rows[:TOP]):
        if len(cells) == 1 and is_amount(cells[0]):
            above = [row for row in rows[:place] if len(row.cells) == len(rows[-1].cells)]
            if rest := above + rows[place + 1 :]:
                return _fraction(cells[0], line, path), rest
        elif len(cells) == len(rows[-1].cells) > 1 and any(map(is_amount, cells)):
            break
    return None, rows


def _value_column(columns: list[Column], path: object) -> Column:
    found = [one for one in columns if _is_fraction(one.name) or _is_richness(one.name)]
    found = found or [one for one in columns if one.numeric and _is_neutral(one.name)]
    if len(found) > 1:
        raise InputError(
            f"In {path}, each of the columns {listing(one.name for one in found)} could give the "
            "sampling. Keep one, headed 'fraction' or 'richness'."
        )
    if not found:
        raise InputError(
            f"{path} has no column headed 'fraction' (the share of species that are in the tree) "
            "or 'richness' (the total number of species). Beside the tips it has "
            f"{listing(one.name for one in columns) or 'nothing'}. Add or rename one."
        )
    return found[0]


def _clade_column(columns: list[Column], values: Column, path: object) -> Column | None:
    found = [one for one in columns if _is_clade(one.name)]
    found = found or [one for one in columns if _is_rank(one.name)]
    if len(found) == 1:
        return found[0]
    # To overlook the clades would give each of their tips the whole clade's richness.
    if found := found or [one for one in columns if _could_be_clades(one, values)]:
        raise InputError(
            f"In {path}, the clades could be in {listing(one.name for one in found)}. Head the "
            "one column of clades 'clade', or remove these columns if there is none."
        )
    return None


def _could_be_clades(column: Column, values: Column) -> bool:
    """Whether `column` forms groups, and the values go with them."""
    pairs = zip(column.cells, values.cells, strict=True)
    named = [pair for pair in pairs if pair[0].casefold() not in UNKNOWN]
    groups = len({name for name, _ in named})
    return not (is_note(column.name) or column.numeric) and len(named) > groups == len(set(named))


def _by_position(
    columns: list[Column], bamm: bool, line: int, path: object
) -> tuple[Column | None, Column]:
    if len(columns) == 1:
        return None, columns[0]
    # Outside BAMM's format, a second column of numbers is more likely a count than a clade.
    if columns and (bamm or not columns[0].numeric) and not any(c.numeric for c in columns[2:]):
        return columns[0], columns[1]
    raise InputError(
        f"From line {line}, {path} does not have the columns tip, clade and fraction, or tip and "
        "fraction. Add a header that names them, such as 'tip,clade,fraction' or "
        "'tip,clade,richness', and write numbers with a decimal point."
    )


def _holds_richness(name: str, given: dict[str, int], bamm: bool, path: object) -> bool:
    for cell, line in given.items():
        if not is_amount(cell):
            raise InputError(
                f"Line {line} of {path} has {cell!r} for a fraction or richness. Write a plain "
                "number or, if this is the header, name the columns tip, clade, and fraction or "
                "richness."
            )
        if re.search("%|percent", name.casefold()) and "%" not in cell:
            raise InputError(
                f"Line {line} of {path} has {cell!r} under {name!r}. Divide percentages by 100 "
                "and head the column 'fraction', or write each with its sign, as in 50%."
            )
    if _is_richness(name) or _is_fraction(name) or bamm or any("%" in cell for cell in given):
        return _is_richness(name)
    numbers = [number(cell) for cell in given]
    if max(numbers, default=0) <= 1 or not all(value.is_integer() for value in numbers):
        return False
    if max(numbers) <= 100:
        raise InputError(
            f"The numbers in {path}, such as {max(numbers):g}, may be richnesses or percentages. "
            "For total numbers of species, head their column 'richness', as in 'tip,richness' or "
            "'tip,clade,richness'. Divide percentages by 100 to make them fractions."
        )
    return True


def _fraction(cell: str, line: int, path: object) -> float:
    value = number(cell.rstrip("% "))
    fraction = float(f"{value / 100:.15g}") if "%" in cell else value  # so 7% is exactly 0.07
    if 0 < fraction <= 1:
        return fraction
    remedy = "Give the share of the living species that are in the tree."
    if 1 < value <= 100:
        remedy = "If these are percentages, divide them by 100."
    if fraction > 1 and fraction.is_integer():
        remedy += " If they are numbers of species, head their column 'richness'."
    raise InputError(f"Line {line} of {path} has the fraction {cell!r}, outside (0, 1]. {remedy}")


def _richness(cell: str, line: int, path: object) -> float:
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", cell):
        raise InputError(
            f"Line {line} of {path} has the richness {cell!r}, whose mark may be for thousands or "
            "decimals. Write a whole number in digits alone."
        )
    if "%" in cell or not number(cell).is_integer() or number(cell) < 1:
        raise InputError(
            f"Line {line} of {path} has the richness {cell!r}. Give the total number of species, a "
            "whole number of at least 1, or head the column 'fraction' if it holds fractions."
        )
    return number(cell)
