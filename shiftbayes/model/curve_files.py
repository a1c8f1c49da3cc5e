"""A curve from a table, however a person or a spreadsheet saved it."""

import os
import re

from shiftbayes.errors import InputError, listing
from shiftbayes.files import read_text
from shiftbayes.model.curves import Curve
from shiftbayes.model.rows import (
    MISSING,
    SEPARATORS,
    SPREADSHEET_ERROR,
    cut,
    is_number,
    number,
    numbered_lines,
)

Rows = list[tuple[int, list[str]]]
_AGE_WORD, _AGE_HEADER, _THOUSANDS_OF_YEARS = (
    re.compile(rf"(?<![a-z])({words})(?![a-z])", re.IGNORECASE)
    for words in ("ages?|time", "ages?|time|ma|mya|myr|ka|kyr", "ka|kyr")
)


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
    header, rows = _header(rows, first)
    age_place, value_place = _columns(header, [cells for _, cells in rows], column, path)

    for place in (age_place, value_place):
        _check_commas([(line, cells[place]) for line, cells in rows if place < len(cells)], path)

    ages, values = [], []
    for line, cells in rows:
        age, value = (cells[n] if n < len(cells) else "" for n in (age_place, value_place))
        if cells == header or (value.casefold() in MISSING and (not age or is_number(age))):
            continue
        if not (is_number(age) and is_number(value)):
            raise InputError(
                f"Line {line} of {path} has {listing([age, value])} for an age and a value. "
                "Write both as plain numbers, or remove the line."
            )
        ages.append(number(age))
        values.append(number(value))
    return Curve(ages, values, smooth=smooth)


def _header(rows: Rows, first: int) -> tuple[list[str], Rows]:
    """The header, if any, and the rows of data. Faulty ones may precede the `first` sound one."""
    above = [n for n in range(first) if sum(map(bool, rows[n][1])) > 1]
    named = [n for n in above if any(map(_AGE_HEADER.search, rows[n][1]))]
    worded = [n for n in above if not any(map(is_number, rows[n][1]))]
    place = (named or worded or [-1])[-1]

    def is_faulty(cells: list[str]) -> bool:
        """Without a header above it, a word and a number may be a title."""
        lacks_one = any(c.casefold() in MISSING or re.match(SPREADSHEET_ERROR, c) for c in cells)
        return any(map(is_number, cells)) and (place >= 0 or lacks_one)

    faulty = [row for row in rows[place + 1 : first] if is_faulty(row[1])]
    return rows[place][1] if place >= 0 else [], faulty + rows[first:]


def _split(text: str) -> Rows:
    """Numbered rows, cut at the first separator that makes most of them numbers."""
    lines = numbered_lines(text)

    def cells(line: str, separator: str) -> list[str]:
        found = cut(line, separator)
        if separator == " ":  # a unit in brackets belongs to the word before it
            return re.sub(r"\n(?=[(\[])", " ", "\n".join(found)).split("\n")
        return found

    def fit(separator: str) -> int:
        return sum(_is_data(cells(line, separator)) for _, line in lines[:200])

    separator = max(SEPARATORS, key=lambda one: (fit(one), one != ","))
    return [(n, cells(line, separator)) for n, line in lines]


def _columns(
    header: list[str], rows: list[list[str]], wanted: str | None, path: object
) -> tuple[int, int]:
    width = max(len(header), *(len(row) for row in rows if _is_data(row)))
    names = _names(header, rows, width, path)
    filled = [n for n in range(width) if any(is_number(r[n]) for r in rows if n < len(r))]
    places = [n for n in filled if names[n]] if len(filled) > 2 and header else filled
    headed = (n for words in (_AGE_WORD, _AGE_HEADER) for n in places if words.search(names[n]))
    age = next(headed, (places or filled)[0])
    if _THOUSANDS_OF_YEARS.search(names[age]):
        raise InputError(
            f"The ages in {path} are headed {names[age]!r}, in thousands of years. Convert them to "
            "the tree's unit if that differs, and head the column 'age'."
        )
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


def _names(header: list[str], rows: list[list[str]], width: int, path: object) -> list[str]:
    """A header for each column; an empty one where there is none."""
    rows = [row for row in rows if _is_data(row)]
    first = [row[0] for row in rows]
    row_names = len(set(first)) == len(first) and all(
        not is_number(cell) or (cell.isdigit() and int(cell) > 0) for cell in first
    )
    numbers_beyond = any(is_number(cell) for row in rows for cell in row[len(header) :])
    if len(header) == width - 1 and numbers_beyond and row_names:  # as R writes them
        return ["", *header]
    names_beyond = len(header) > max(map(len, rows)) and any(map(_AGE_HEADER.search, header[1:]))
    if header and (numbers_beyond or names_beyond or len(header) > max(map(len, rows)) > 2):
        raise InputError(
            f"The header of {path} has {len(header)} names, {listing(header, 10)}, but its rows "
            f"have {max(map(len, rows))} columns. Give each column one name, without spaces."
        )
    return header + [""] * (width - len(header))


def _check_commas(column: list[tuple[int, str]], path: object) -> None:
    """A comma is a decimal one only if it cannot be separating thousands."""
    numbers = [(line, cell) for line, cell in column if is_number(cell)]
    commas = [(line, cell) for line, cell in numbers if "," in cell]
    grouped = all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for _, cell in commas)
    if commas and (grouped or any("." in cell for _, cell in numbers)):
        raise InputError(
            f"Line {commas[0][0]} of {path} has {commas[0][1]!r}, whose comma may mark thousands "
            "or decimals. Write numbers with a decimal point, and no other mark."
        )


def _is_data(cells: list[str]) -> bool:
    return sum(map(is_number, cells)) >= 2
