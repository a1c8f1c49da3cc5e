"""A result's numbers as tables, for the terminal and the page."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

Result = Mapping[str, Any]
MOST_LINEAGES = 8


class Table(NamedTuple):
    title: str
    rows: list[list[str]]  # the header first


def number(value: float | None, result: Result) -> str:
    """A maximum gets one more digit than a posterior, whose fourth is already Monte Carlo error."""
    if value is None or math.isnan(value):
        return "unknown"
    return f"{value:.5g}" if result["method"] == "ml" else f"{value:.4g}"


def probability(value: float) -> str:
    """A few thousand draws cannot tell a smaller chance than 0.001 from none."""
    return "> 0.999" if value > 0.999 else "< 0.001" if value < 0.001 else f"{value:.3f}"


def tables(result: Result) -> list[Table]:
    sections = {
        "Rates": _estimates(result, result["parameters"]),
        "Net rates and changes": _estimates(result, result["derived"]),
        "Which lineage shifted": _lineages(result),
        "Parametric bootstrap": _estimates(
            result, result.get("bootstrap", {}).get("parameters", {})
        ),
        "Posterior predictive check": _predictive(result),
        "Sensitivity to the tested parameters' priors": _sensitivity(result),
    }
    return tables_of(sections)


def tables_of(sections: Mapping[str, Iterable[dict[str, str]]]) -> list[Table]:
    """Those that have rows, without the columns that would be empty."""
    found = []
    for title, section in sections.items():
        rows = list(section)
        header = list(
            dict.fromkeys(column for row in sorted(rows, key=len)[::-1] for column in row)
        )
        if rows:
            found.append(
                Table(title, [header, *([row.get(c, "") for c in header] for row in rows)])
            )
    return found


def _estimates(result: Result, section: Result) -> Iterator[dict[str, str]]:
    for name, row in section.items():
        cells = {"name": name}
        for key, column in {"truth": "true value", "estimate": "estimate", "bias": "bias"}.items():
            if key in row:
                cells[column] = number(row[key], result)
        if "lower" in row:
            ends = f"{number(row['lower'], result)} to {number(row['upper'], result)}"
            cells[f"{result['level']:.0%} interval"] = ends
        if "ess" in row:
            cells |= {"ESS": f"{row['ess']:.0f}", "R-hat": f"{row['r_hat']:.3f}"}
        if "probability_positive" in row:
            cells["P(> 0)"] = probability(row["probability_positive"])
        if "trees" in row:
            cells["trees with an estimate"] = str(row["trees"])
        if "fixed" in row or "tied_to" in row:
            cells["note"] = "fixed" if "fixed" in row else f"= {row['tied_to']}"
        yield cells


def _lineages(result: Result) -> Iterator[dict[str, str]]:
    if "lineages" not in result:
        return
    (shift,) = (one for one in result["settings"]["shifts"] if "lineage" in one)
    lineages = result["lineages"]
    rows = [(", ".join(one["tips"]), str(one["size"]), one["probability"]) for one in lineages]
    rows, rest = rows[:MOST_LINEAGES], rows[MOST_LINEAGES:]
    if rest:
        rows.append((f"{len(rest)} other lineages", "", sum(row[2] for row in rest)))
    if shift["lineage"] == "any":
        rows.append(("an unobserved lineage", "0", result["unobserved_probability"]))
    for clade, size, chance in rows if shift["lineage"] != "unobserved" else ():
        yield {"clade": clade, "tips": size, "probability": probability(chance)}


def _predictive(result: Result) -> Iterator[dict[str, str]]:
    counts = {"tips": "tips in the tree", "clade_size": "tips in the clade"}
    counts |= {
        f"clade_size_{s['name']}": f"tips in {s['name']}"
        for s in result["settings"].get("shifts", ())
    }
    for key, name in counts.items():
        if row := result.get("predictive", {}).get(key):
            yield {
                "count": name,
                "observed": str(row["observed"]),
                "simulated median": f"{row['median']:.0f}",
                "95% range": f"{row['lower']:.0f} to {row['upper']:.0f}",
                "two-sided tail": probability(row["tail"]),
            }


def _sensitivity(result: Result) -> Iterator[dict[str, str]]:
    for row in result.get("sensitivity", ()):
        yield {
            "width on a log scale": f"x {row['width']:g}",
            "log Bayes factor": f"{row['log_bayes_factor']:.2f}",
            "numerical error": f"{row['error']:.3f}",
        }
