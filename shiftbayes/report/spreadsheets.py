"""A result's numbers as CSV, in full precision."""

import csv
import io
from collections.abc import Mapping
from typing import Any

from shiftbayes.report.tables import Result


def csv_files(result: Result) -> dict[str, str]:
    """By file name. Each row says whether the run converged, and which likelihood it used."""
    sections = {
        "parameters": _named(result["parameters"]),
        "derived": _named(result["derived"]),
        "bootstrap": _named(result.get("bootstrap", {}).get("parameters", {})),
        "sensitivity": result.get("sensitivity", []),
        "lineages": _lineages(result),
        "predictive": _through_time(result),
        "diversity": [
            row
            for name, counts in result.get("diversity", {}).get("regimes", {}).items()
            for ages in [result["diversity"]["ages"]]
            for row in rows_of({"regime": [name] * len(ages), "age": ages, **counts})
        ],
    }
    kind = result["settings"]["likelihood"]
    labels = {
        "converged": result["converged"],
        "likelihood": kind if kind == "corrected" else f"uncorrected ({kind})",
    }
    return {f"{name}.csv": csv_text(rows, labels) for name, rows in sections.items() if rows}


def csv_text(rows: list[dict[str, Any]], labels: dict[str, Any]) -> str:
    """Every row ends with the `labels`."""
    text = io.StringIO()
    columns = dict.fromkeys(column for row in [*rows, labels] for column in row)
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(row | labels for row in rows)
    return text.getvalue()


def rows_of(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def clade_cells(clade: Mapping[str, Any]) -> dict[str, Any]:
    first, last = (as_text(clade["tips"][end]) for end in (0, -1))
    return {"first_tip": first, "last_tip": last, "size": clade["size"]}


def _named(section: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"name": name, **row} for name, row in section.items()]


def _lineages(result: Result) -> list[dict[str, Any]]:
    if "lineages" not in result:
        return []
    unobserved = {"tips": [""], "size": 0, "probability": result["unobserved_probability"]}
    rows = [*result["lineages"], unobserved]
    return [clade_cells(row) | {"probability": row["probability"]} for row in rows]


def as_text(label: str) -> str:
    """A spreadsheet would run a label that starts like a formula."""
    return "'" + label if label.lstrip().startswith(("=", "+", "-", "@")) else label


def _through_time(result: Result) -> list[dict[str, Any]]:
    if "predictive" not in result:
        return []
    columns = {"age": result["predictive"]["ages"], **result["predictive"]["lineages"]}
    return rows_of(columns)
