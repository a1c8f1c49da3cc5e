"""A result's numbers as tables, for the terminal and the page."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from shiftbayes.report.contents import Summary
from shiftbayes.report.text import printable
from shiftbayes.results.results import RATES

MOST_LINEAGES = 8


class Table(NamedTuple):
    title: str
    rows: list[list[str]]  # the header first


def number(value: float | None, summary: Summary) -> str:
    """A maximum gets one more digit than a posterior, whose fourth is already Monte Carlo error."""
    if value is None or math.isnan(value):
        return "unknown"
    return f"{value:.5g}" if summary["method"] == "ml" else f"{value:.4g}"


def probability(value: float) -> str:
    """A few thousand draws cannot tell a smaller chance than 0.001 from none."""
    return "> 0.999" if value > 0.999 else "< 0.001" if value < 0.001 else f"{value:.3f}"


def fit_tables(summary: Summary) -> list[Table]:
    sections = {
        "Rates": _estimates(summary, summary["parameters"]),
        "Net rates and changes": _estimates(summary, summary["derived"]),
        "Which lineage shifted": _lineages(summary),
        "Parametric bootstrap": _estimates(
            summary, summary.get("bootstrap", {}).get("parameters", {})
        ),
        "Posterior predictive check": _predictive(summary),
        "Sensitivity to the tested parameters' priors": _sensitivity(summary),
    }
    return tables_of(sections)


def regime_tables(summary: Summary) -> list[Table]:
    """One regime's rates would only repeat the parameters, unless there are none."""
    regimes = summary.get("regimes", ())
    shown = len(regimes) > 1 or "parameters" not in summary
    kind = "States" if "states" in summary["settings"] else "Regimes"
    title = f"{kind}, with {summary.get('level', 0.95):.0%} intervals"
    return tables_of({title: map(_regime, regimes if shown else ())})


def _regime(regime: Summary) -> dict[str, str]:
    def spread(row: Summary | None) -> str:
        if not row or math.isnan(row["estimate"]):
            return ""
        # A narrow page breaks the line before the interval, and not inside it.
        ends = f" ({row['lower']:.3g}\xa0to\xa0{row['upper']:.3g})" if "lower" in row else ""
        return f"{row['estimate']:.3g}{ends}"

    own = regime["own_tips"]
    cells = {"name": regime["name"], "own tips": "" if own is None else f"{own:,.0f}"}
    return cells | {key: spread(regime[key]) for key in ("age", *RATES)}


def tables_of(sections: Mapping[str, Iterable[dict[str, str]]]) -> list[Table]:
    """Those that have rows, without the columns that would be empty."""
    found = []
    for title, section in sections.items():
        rows = list(section)
        longest_first = sorted(rows, key=len)[::-1]
        header = list(dict.fromkeys(column for row in longest_first for column in row))
        header = [column for column in header if any(row.get(column) for row in rows)]
        if rows:
            found.append(
                Table(
                    title, [header, *([printable(row.get(c, "")) for c in header] for row in rows)]
                )
            )
    return found


def _estimates(summary: Summary, section: Summary) -> Iterator[dict[str, str]]:
    for name, row in section.items():
        cells = {"name": name}
        for key, column in {"truth": "true value", "estimate": "estimate", "bias": "bias"}.items():
            if key in row:
                cells[column] = number(row[key], summary)
        if "lower" in row:
            ends = f"{number(row['lower'], summary)} to {number(row['upper'], summary)}"
            cells[f"{summary['level']:.0%} interval"] = ends
        if "tree_share" in row:
            cells["tree"] = f"{row['tree_share']:.0%}"
        if "ess" in row:
            cells |= {"ESS": f"{row['ess']:.0f}", "R-hat": f"{row['r_hat']:.3f}"}
        if "probability_positive" in row:
            cells["P(> 0)"] = probability(row["probability_positive"])
        if "trees" in row:
            cells["trees with an estimate"] = str(row["trees"])
        if "fixed" in row or "tied_to" in row:
            cells["note"] = "fixed" if "fixed" in row else f"= {row['tied_to']}"
        yield cells


def _lineages(summary: Summary) -> Iterator[dict[str, str]]:
    if "lineages" not in summary:
        return
    (shift,) = (one for one in summary["settings"]["shifts"] if "lineage" in one)
    lineages = summary["lineages"]
    rows = [(", ".join(one["tips"]), str(one["size"]), one["probability"]) for one in lineages]
    rows, rest = rows[:MOST_LINEAGES], rows[MOST_LINEAGES:]
    if rest:
        rows.append((f"{len(rest)} other lineages", "", sum(row[2] for row in rest)))
    if shift["lineage"] == "any":
        rows.append(("an unobserved lineage", "0", summary["unobserved_probability"]))
    for clade, size, chance in rows if shift["lineage"] != "unobserved" else ():
        yield {"clade": clade, "tips": size, "probability": probability(chance)}


def _predictive(summary: Summary) -> Iterator[dict[str, str]]:
    counts = {"tips": "tips in the tree", "clade_size": "tips in the clade"}
    counts |= {
        f"clade_size_{s['name']}": f"tips in {s['name']}"
        for s in summary["settings"].get("shifts", ())
    }
    for key, name in counts.items():
        if row := summary.get("predictive", {}).get(key):
            yield {
                "count": name,
                "observed": str(row["observed"]),
                "simulated median": f"{row['median']:.0f}",
                "95% range": f"{row['lower']:.0f} to {row['upper']:.0f}",
                "two-sided tail": probability(row["tail"]),
            }


def _sensitivity(summary: Summary) -> Iterator[dict[str, str]]:
    for row in summary.get("sensitivity", ()):
        yield {
            "width on a log scale": f"x {row['width']:g}",
            "log Bayes factor": f"{row['log_bayes_factor']:.2f}",
            "numerical error": f"{row['error']:.3f}",
        }
