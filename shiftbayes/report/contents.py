"""What tables and figures all need to know of an analysis."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftbayes.errors import InputError
from shiftbayes.results.results import Results
from shiftbayes.trees.dated_tree import DatedTree

Summary = Mapping[str, Any]
Floats = NDArray[np.float64]


def seeks_shifts(summary: Summary) -> bool:
    return summary["method"] in ("scan", "search")


def warnings_of(summary: Summary) -> list[str]:
    """For a figure or a tree file, which may be seen without the report."""
    marks = {
        "NOT CONVERGED": not summary["converged"],
        "UNCORRECTED LIKELIHOOD": summary["uncorrected"],
        "PRIOR ONLY": summary["settings"].get("prior_only"),
    }
    return [mark for mark, applies in marks.items() if applies]


def regime_names(summary: Summary) -> list[str]:
    """The main one first; or the states."""
    settings = summary["settings"]
    return list(settings.get("states") or settings.get("rates") or ("M", "S"))


def tree_of(results: Results) -> DatedTree:
    if results.tree is None:
        raise InputError(
            "These results were saved without their tree, by an earlier version of shiftbayes. "
            "Run the analysis again to draw it."
        )
    return results.tree


def branch_tops(results: Results) -> Floats:
    """The age at which each node's branch begins. The root's has a length only with a stem."""
    tree = tree_of(results)
    origin = max(results.summary["settings"].get("stem_age") or 0, tree.crown_age)
    return tree.branch_tops(origin)


def field_of(summary: Summary, key: str, what: str) -> Any:
    """For a figure that not every analysis has."""
    if not summary.get(key):
        raise InputError(f"These results hold no {what}, so that figure cannot be drawn.")
    return summary[key]


def draws_of(results: Results, group: str = "posterior") -> dict[str, Floats]:
    """By chain and draw. A tied parameter would only repeat its leader."""
    if results.posterior is None or group not in results.posterior.children:
        return {}
    tied = results.summary["settings"].get("tied", {})
    found = results.posterior[group].data_vars.items()
    return {str(name): one.to_numpy() for name, one in found if name not in tied and one.ndim == 2}
