"""Rows, cells and numbers from the text of a table."""

import csv
import math
import re

from shiftbayes.errors import InputError

SEPARATORS = "\t;|, "
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-"}
SPREADSHEET_ERROR = r"#(?:N/A|NAME\?|(?:DIV/0|VALUE|REF|NUM|NULL)!)"
_ASIDE = re.compile(rf"\s*(?:(?!{SPREADSHEET_ERROR})#|```|sep=)")


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """The lines that are not empty, comments, code fences or Excel's "sep=" line."""
    lines = [(n, line) for n, line in enumerate(text.splitlines(), 1) if line.strip(' \t,;"')]
    return [(n, line) for n, line in lines if not _ASIDE.match(line)]


def cut(line: str, separator: str) -> list[str]:
    """The cells up to the last filled one. A space as the separator means any white space."""
    line = " ".join(line.split()) if separator == " " else line
    cells = line.split(separator)
    if '"' in line:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"The file is not a table: {error}. Save it as CSV.") from None
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def is_number(cell: str) -> bool:
    try:
        return "_" not in cell and math.isfinite(number(cell))
    except ValueError:
        return False


def number(cell: str) -> float:
    return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
