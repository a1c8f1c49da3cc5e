"""What became of each tree of a sample, and the verdict on them all."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shiftbayes.pooling.estimates import EVIDENCE
from shiftbayes.pooling.spread import Row, range_of
from shiftbayes.pooling.survey import Survey
from shiftbayes.pooling.tally import Tally
from shiftbayes.seeds import seed_of

Faults = Mapping[int, tuple[bool, str]]  # by place: whether it failed, and what is wrong
_SPREAD = ("crown_age", "log_likelihood", "log_bayes_factor", "p_value", "shift_count")


def by_tree(
    survey: Survey,
    causes: Sequence[str],
    faults: Faults,
    used: list[int],
    seed: int,
    summary: Row,
    tally: Tally,
) -> dict[str, Any]:
    """The columns of `trees.csv`. `tally` is of the places `used`."""
    states, notes = ["left out"] * len(causes), list(causes)
    for place, (failed, fault) in faults.items():
        states[place] = "failed" if failed else "not converged" if fault else "converged"
        notes[place] = fault
    columns = {
        "tree": np.array(survey.numbers),
        "crown_age": np.array(survey.crown_ages),
        "status": np.array(states),
        "seed": np.array([seed_of(seed, number) for number in survey.numbers]),
    }
    paths: dict[str, Any] = {n: EVIDENCE[n] for n in _SPREAD if n in EVIDENCE}
    paths["shift_count"] = ("shift_count", "estimate")
    rows = {name: ("parameters", name) for name in summary.get("parameters", ())}
    rows |= {name: ("derived", name) for name in summary.get("derived", ())}
    if not rows:
        rows = {"lambda_M": ("regimes", "M", "speciation"), "mu_M": ("regimes", "M", "extinction")}  # type: ignore[dict-item]
    for name, path in rows.items():
        paths |= {name: (*path, "estimate")}
        paths |= {f"{name}_{end}": (*path, end) for end in ("lower", "upper")}
    for name, path in paths.items():
        if not np.isnan(tally[path]).all():
            columns[name] = np.full(len(causes), np.nan)
            columns[name][used] = tally[path]
    return columns | {"note": np.array(notes)}


def spread_fields(columns: Mapping[str, Any]) -> Row:
    """Over the trees that have a result."""
    used = np.isin(columns["status"], ["converged", "not converged"])
    return {name: range_of(columns[name][used]) for name in _SPREAD if name in columns}


def verdict_of(survey: Survey, faults: Faults, summary: Row) -> Row:
    wrong = [place for place, (_, fault) in faults.items() if fault]
    fields: Row = {"converged": not wrong}
    if summary["method"] == "ml":
        failed = any(failed for failed, _ in faults.values())
        fields["status"] = "failed" if failed else "unidentified" if wrong else "converged"
    if wrong:
        numbers = ", ".join(str(survey.numbers[place]) for place in wrong[:5])
        return fields | {
            "verdict": f"Not converged in {len(wrong):,} of {len(faults):,} trees "
            f"({numbers}{', ...' * (len(wrong) > 5)}), so do not use the pooled numbers. In tree "
            f"{survey.numbers[wrong[0]]}: {faults[wrong[0]][1]}"
        }
    rows = [*summary.get("parameters", {}).values(), summary.get("shift_count", {})]
    rows, details = [row for row in rows if "ess" in row], ""
    if rows:
        r_hat = max(row["r_hat"] for row in rows)
        size = min(min(row["ess"], row.get("ess_tail", np.inf)) for row in rows)
        details = f": R-hat at most {r_hat:.3f}, effective sizes at least {int(size):,}"
    which = f"each of the {len(faults):,} trees" if len(faults) > 1 else "the one tree"
    return fields | {"verdict": f"Converged in {which}{details}."}
