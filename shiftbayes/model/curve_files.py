"""A curve from a table, however a person or a spreadsheet saved it."""

import csv
import math
import os
import re
from collections import Counter

from shiftbayes.errors import InputError, listing
from shiftbayes.files import read_text
from shiftbayes.model.curves import Curve

_AGE_HEADER = re.compile(r"(?<![a-z])(ages?|time|ma|mya|myr|ka|kyr)(?![a-z])", re.IGNORECASE)
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-"}


def read_curve(
    path: str | os.PathLike[str], *, column: str | None = None, smooth: float | None = None
) -> Curve:
    """Read a `Curve` from a table of ages and values, separated by commas, semicolons or spaces.

    Ages are in the column headed age or time, or else in the first. Rows without a value are
    skipped.

    Args:
        path: A UTF-8 text file.
        column: The header of the values, if there is more than one other column.
        smooth: As in `Curve`.
    """
    rows = _split(read_text(path))
    first = next((n for n, (_, cells) in enumerate(rows) if _is_data(cells)), None)
    if first is None:
        raise InputError(f"{path} has no row with an age and a value. Save two columns of numbers.")
    headers = [cells for _, cells in rows[:first] if sum(map(bool, cells)) > 1]
    named = [cells for cells in headers if any(map(_AGE_HEADER.search, cells))]
    header, rows = (named or headers or [[]])[-1], rows[first:]
    age_place, value_place = _columns(header, [cells for _, cells in rows], column, path)

    ages, values = [], []
    for line, cells in rows:
        age, value = (cells[n] if n < len(cells) else "" for n in (age_place, value_place))
        if cells == header or (value.casefold() in _MISSING and (not age or _is_number(age))):
            continue
        if not (_is_number(age) and _is_number(value)):
            raise InputError(
                f"Line {line} of {path} has {listing([age, value])} for an age and a value. "
                "Write both as plain numbers, or remove the line."
            )
        ages.append(_number(age))
        values.append(_number(value))
    return Curve(ages, values, smooth=smooth)


def _split(text: str) -> list[tuple[int, list[str]]]:
    """Numbered rows, cut at the first separator that makes most of them numbers."""
    lines = [(n, line) for n, line in enumerate(text.splitlines(), 1) if line.strip(' \t,;"')]
    lines = [(n, line) for n, line in lines if not line.lstrip().startswith("#")]

    def cut(line: str, separator: str) -> list[str]:
        line = " ".join(line.split()) if separator == " " else line
        return [
            c.strip() for c in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        ]

    def fit(separator: str) -> int:
        return sum(_is_data(cut(line, separator)) for _, line in lines[:200])

    try:
        separator = max("\t;|, ", key=lambda one: (fit(one), one != ","))
        return [(number, cut(line, separator)) for number, line in lines]
    except csv.Error as error:
        raise InputError(f"The curve's file is not a table: {error}.") from None


def _columns(
    header: list[str], rows: list[list[str]], wanted: str | None, path: object
) -> tuple[int, int]:
    width = Counter(map(len, rows)).most_common(1)[0][0]
    # R writes row numbers without a header.
    names = [""] * (width - len(header)) + header if header else [""] * width
    filled = [n for n in range(width) if any(_is_number(r[n]) for r in rows if n < len(r))]
    places = [n for n in filled if names[n]] if len(filled) > 2 and header else filled
    age = next((n for n in places if _AGE_HEADER.search(names[n])), (places or filled)[0])
    others = [n for n in places if n != age]
    if wanted is not None:
        others = [n for n in others if names[n].casefold() == wanted.strip().casefold()]
    if len(others) != 1:
        found = f"the columns {listing(filter(None, names), 10)}" if header else f"{width} columns"
        raise InputError(
            f"{path} has {found}. Keep only the ages and one value, or name the value's header "
            "with `column`."
        )
    return age, others[0]


def _is_data(cells: list[str]) -> bool:
    return sum(map(_is_number, cells)) >= 2


def _is_number(cell: str) -> bool:
    try:
        return math.isfinite(_number(cell))
    except ValueError:
        return False


def _number(cell: str) -> float:
    return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
