"""An analysis's numbers as CSV, in full precision."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from shiftbayes.report.contents import Summary, branch_tops, seeks_shifts, tree_of
from shiftbayes.results.results import RATES, Results

Columns = Mapping[str, Any]
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')  # some spreadsheets also split at semicolons and tabs


def csv_files(results: Results) -> dict[str, str]:
    """By file name. Each row says whether the run converged, and a fit's names its likelihood."""
    summary = results.summary
    sections = {
        "parameters": _named(summary.get("parameters", {})),
        "derived": _named(summary.get("derived", {})),
        "bootstrap": _named(summary.get("bootstrap", {}).get("parameters", {})),
        "sensitivity": _columns(summary.get("sensitivity", ())),
        "lineages": _lineages(summary),
        "predictive": _predictive(summary),
        "diversity": _diversity(summary),
        "shifts": _columns(map(_candidate, summary.get("candidates", ()))),
        "shift_count": _shift_count(summary),
        "ages": _ages(summary),
        "rates_through_time": _rates_through_time(summary),
        "regimes": _columns(map(_flat, summary.get("regimes", ()))),
        "trees": results.trees,
    }
    if results.branches:
        sections["tips"] = {"tip": tree_of(results).labels} | results.tips
        sections["branches"] = _branches(results)
    labels = {"converged": summary["converged"]}
    if not seeks_shifts(summary):
        kind = summary["settings"]["likelihood"]
        labels["likelihood"] = kind if kind == "corrected" else f"uncorrected ({kind})"
    return {f"{name}.csv": csv_text(table, labels) for name, table in sections.items() if table}


def csv_text(columns: Columns, labels: Mapping[str, Any]) -> str:
    """Every row ends with the `labels`, unless it has its own."""
    labels = {name: value for name, value in labels.items() if name not in columns}
    end = "".join(f",{_cell(value)}" for value in labels.values()) + "\n"
    rows = zip(*map(_cells, columns.values()), strict=True)
    header = ",".join(map(_cell, [*columns, *labels])) + "\n"
    return header + "".join(",".join(row) + end for row in rows)


def as_text(label: str) -> str:
    """A spreadsheet would run a label that starts like a formula."""
    return "'" + label if _FORMULA.match(label) else label


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = as_text(value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _cells(column: Any) -> Iterable[str]:
    if not isinstance(column, np.ndarray) or column.dtype == object:
        return map(_cell, column)
    distinct, places = np.unique(column, return_inverse=True)  # a regime's branches share values
    texts = map(_cell if column.dtype.kind == "U" else str, distinct.tolist())
    return np.array(list(texts), object)[places].tolist()


def _columns(rows: Iterable[Mapping[str, Any]]) -> Columns:
    rows = list(rows)
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def _flat(row: Mapping[str, Any]) -> dict[str, Any]:
    """A clade's `tips` become two cells, and an estimate with its interval three."""
    cells: dict[str, Any] = {}
    for name, value in row.items():
        if name == "tips":
            cells["first_tip"], cells["last_tip"] = (value[0], value[-1]) if value else ("", "")
        elif isinstance(value, Mapping):
            cells |= {f"{name}_{key}": inner for key, inner in value.items()}
        else:
            cells["age_estimate" if name == "age" else name] = value
    return cells


def _named(section: Summary) -> Columns:
    return _columns(_flat({"name": name, **row}) for name, row in section.items())


def _candidate(one: Summary) -> dict[str, Any]:
    first = ("tips", "size", "supported", "probability", "log_bayes_factor", "branches")
    return _flat({key: one[key] for key in first} | {**one, "branches": len(one["branches"])})


def _branches(results: Results) -> Columns:
    tree, tops = tree_of(results), branch_tops(results)
    nodes, labels = np.arange(len(tops)), np.array(tree.labels, object)
    first = tree.first_tips
    columns = {
        "node": nodes,
        "first_tip": labels[first],
        "last_tip": labels[first + tree.clade_sizes - 1],
        "size": tree.clade_sizes,
        "youngest": tree.ages,
        "oldest": tops,
        **results.branches,
        "parent": tree.parents,
    }
    start = 0 if results.summary["settings"].get("stem_age") else 1
    return {name: column[start:] for name, column in columns.items()}


def _lineages(summary: Summary) -> Columns:
    if "lineages" not in summary:
        return {}
    unobserved = {"tips": [], "size": 0, "probability": summary["unobserved_probability"]}
    return _columns(map(_flat, [*summary["lineages"], unobserved]))


def _predictive(summary: Summary) -> Columns:
    check = summary.get("predictive")
    return {"age": check["ages"], **check["lineages"]} if check else {}


def _diversity(summary: Summary) -> Columns:
    return _columns(
        {"regime": name, "age": age} | {key: values[place] for key, values in counts.items()}
        for name, counts in summary.get("diversity", {}).get("regimes", {}).items()
        for place, age in enumerate(summary["diversity"]["ages"])
    )


def _shift_count(summary: Summary) -> Columns:
    if not (count := summary.get("shift_count")):
        return {}
    prior = count["prior"]
    return {"shifts": range(len(prior)), "prior": prior, "probability": count["probabilities"]}


def _ages(summary: Summary) -> Columns:
    if not (age := summary.get("age")):
        return {}
    edges = age["edges"]
    return {"youngest": edges[:-1], "oldest": edges[1:], "probability": age["probabilities"]}


def _rates_through_time(summary: Summary) -> Columns:
    """The whole tree's rows come first, and name no regime."""
    if not (whole := summary.get("rates_through_time")):
        return {}
    return _columns(
        {"age": age}
        | {f"{rate}_{key}": one[place] for rate in RATES for key, one in curves[rate].items()}
        | ({"regime": name} if name else {})
        for name, curves in {"": whole, **whole.get("regimes", {})}.items()
        for place, age in enumerate(curves.get("ages", whole["ages"]))
    )
