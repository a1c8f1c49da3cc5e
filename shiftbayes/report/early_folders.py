"""Results that were saved without `arrays.npz`, rebuilt from their other files."""

import csv
import math
import re
import tomllib
from pathlib import Path
from typing import Any

import numpy as np

from shiftbayes.report.contents import seeks_shifts
from shiftbayes.report.spreadsheets import as_text
from shiftbayes.results.results import RATES, Results
from shiftbayes.trees.dated_tree import DatedTree

# Under these keys, a null was a number that JSON lacks.
_NUMBERS = {"log_bayes_factor", "log_bayes_factor_error", "error", "statistic", "p_value", "slope"}
_NUMBERS |= {"ess", "ess_tail", "r_hat", "speciation", "extinction", "lower", "upper"}
_NOT_VALUES = ("node", "first_tip", "last_tip", "size", "youngest", "oldest", "tip", "converged")


def read_early_folder(folder: Path, summary: dict[str, Any]) -> Results:
    bootstrap = summary.get("bootstrap", {}).get("parameters")
    for name in ("parameters", "derived", "bootstrap"):
        _restore_rows(bootstrap if name == "bootstrap" else summary.get(name), folder, name)
    _restore_numbers(summary)
    if not seeks_shifts(summary):
        return Results(summary, None, {}, {})
    rows = _rows(folder, "branches")
    if rows[0]["node"] != "0":  # a crown has no branch, and so no row
        root = {"size": summary["tree"]["tips"], "youngest": summary["tree"]["crown_age"]}
        zeros = dict.fromkeys(("probability", "probability_error", "given_shift", "prior"), 0)
        rows.insert(0, {name: (root | zeros).get(name, math.nan) for name in rows[0]})
    tree = _tree(rows, summary["tree"])
    tips = _rows(folder, "tips") if summary["method"] == "search" else [{}] * tree.tips
    if len(tips) != tree.tips:
        raise ValueError("tips.csv is cut short")
    if given := _given(folder):
        summary["given"] = given
    return Results(summary, tree, _values(rows), _values(tips))


def _rows(folder: Path, name: str) -> list[dict[str, Any]]:
    with (folder / f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def _restore_rows(section: dict[str, Any] | None, folder: Path, name: str) -> None:
    """The table tells an infinite value from an unknown one."""
    if section and any(None in row.values() for row in section.values()):
        for row, cells in zip(section.values(), _rows(folder, name), strict=True):
            row |= {key: float(cells[key]) for key, value in row.items() if value is None}


def _restore_numbers(value: Any) -> None:
    if isinstance(value, dict):
        value |= {key: math.nan for key in _NUMBERS & value.keys() if value[key] is None}
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        _restore_numbers(inner)


def _tree(rows: list[dict[str, Any]], description: dict[str, Any]) -> DatedTree:
    """The rows are in preorder, so the clades' sizes give the shape."""
    parents, labels, unfinished = [], list[str](), list[tuple[int, int]]()
    for node, row in enumerate(rows):
        while unfinished and unfinished[-1][1] == len(labels):
            unfinished.pop()
        parents.append(unfinished[-1][0] if node else -1)
        if (size := int(row["size"])) > 1:
            unfinished.append((node, len(labels) + size))
        else:
            cell = row["first_tip"]
            labels.append(cell[1:] if cell == as_text(cell[1:]) else cell)
    if len(labels) != description["tips"]:
        raise ValueError("branches.csv is cut short")
    ages = np.array([float(row["youngest"]) for row in rows])
    adjustments = tuple(description["adjustments"])
    return DatedTree(np.array(parents), ages, tuple(labels), adjustments, description["sha256"])


def _values(rows: list[dict[str, Any]]) -> dict[str, Any]:
    names = dict.fromkeys(name for name in [*rows[0], *RATES] if name not in _NOT_VALUES)
    return {name: np.array([float(row.get(name, math.nan)) for row in rows]) for name in names}


def _given(folder: Path) -> dict[str, Any]:
    """The dropped tips and typed priors, which only a search's model files recorded."""
    given: dict[str, Any] = {}
    for path in sorted(folder.glob("configuration-[1-5].toml")):
        settings = tomllib.loads(path.read_text(encoding="utf-8"))
        given |= {"drop": settings["drop"]} if "drop" in settings else {}
        for name, text in settings.get("priors", {}).items():
            given.setdefault("priors", {})[re.sub(r"\d+$", "", name)] = text
    return given
