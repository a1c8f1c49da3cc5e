"""A result's numbers as rows, for the terminal, the page and CSV."""

import csv
import io
import math
from collections.abc import Mapping
from typing import Any

_CSV_COLUMNS = (
    *("estimate", "lower", "upper", "median", "sd", "ess", "ess_tail", "r_hat"),
    *("probability_positive", "fixed", "tied_to", "truth"),
)


def number(value: float | None, result: Mapping[str, Any]) -> str:
    """A maximum gets one more digit than a posterior, whose fourth is already Monte Carlo error."""
    if value is None or math.isnan(value):
        return "unknown"
    return f"{value:.5g}" if result["method"] == "ml" else f"{value:.4g}"


def display_rows(result: Mapping[str, Any], section: str) -> list[list[str]]:
    """The header and the rows of `result[section]`, without the columns that would be empty."""
    interval = f"{result['level']:.0%} interval"
    rows = []
    for name, row in result[section].items():
        cells = {"name": name, "estimate": number(row["estimate"], result)}
        if "truth" in row:
            cells["true value"] = number(row["truth"], result)
        if "lower" in row:
            cells[interval] = f"{number(row['lower'], result)} to {number(row['upper'], result)}"
        if "ess" in row:
            cells |= {"ESS": f"{row['ess']:.0f}", "R-hat": f"{row['r_hat']:.3f}"}
        if "probability_positive" in row:
            cells["P(> 0)"] = probability(row["probability_positive"])
        if "fixed" in row or "tied_to" in row:
            cells["note"] = "fixed" if "fixed" in row else f"= {row['tied_to']}"
        rows.append(cells)
    order = ("name", "true value", "estimate", interval, "ESS", "R-hat", "P(> 0)", "note")
    header = [column for column in order if any(column in row for row in rows)]
    return [header, *([row.get(column, "") for column in header] for row in rows)] if rows else []


def probability(value: float) -> str:
    """A few thousand draws cannot tell a smaller chance than 0.001 from none."""
    return "> 0.999" if value > 0.999 else "< 0.001" if value < 0.001 else f"{value:.3f}"


def csv_text(result: Mapping[str, Any], section: str) -> str:
    """`result[section]` in full precision. Each row says whether the run converged."""
    rows = result[section]
    columns = [column for column in _CSV_COLUMNS if any(column in row for row in rows.values())]
    text = io.StringIO()
    writer = csv.DictWriter(text, ["name", *columns, "converged"], lineterminator="\n")
    writer.writeheader()
    for name, row in rows.items():
        writer.writerow({"name": name, **row, "converged": result["converged"]})
    return text.getvalue()
