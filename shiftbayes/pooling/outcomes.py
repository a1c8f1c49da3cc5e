"""The task for one tree, and what is kept of its results."""

import warnings
from typing import Any

import numpy as np

from shiftbayes.errors import ConvergenceWarning, FitError, InputError
from shiftbayes.inference.summary import derived_values
from shiftbayes.model.age_rules import Floats
from shiftbayes.pooling.matching import clade_keys, label_order
from shiftbayes.pooling.question import Question
from shiftbayes.results.results import Results
from shiftbayes.trees.clades import common_ancestor
from shiftbayes.trees.dated_tree import DatedTree

POOLED_DRAWS, POOLED_CURVES = 2**17, 2**12  # at most, from all trees together

Outcome = dict[str, Any]


def evenly(values: Any, most: int, phase: float = 0.5) -> Any:
    count = min(max(most, 1), len(values))
    return values[((np.arange(count) + phase) * len(values) / count).astype(int)]


def outcome_of(
    question: Question, tree: DatedTree, seed: int, among: int, *, first: bool
) -> Outcome:
    """For one of `among` trees. An error in the `first` is the question's, and is raised."""
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            results = question.results(tree, seed)
    except (FitError, InputError) as error:
        if first and isinstance(error, InputError):
            raise
        return {"error": str(error)}
    summary, keys, order = results.summary, clade_keys(tree), label_order(tree)

    def key_of(clade: dict[str, Any]) -> int:
        return int(keys[common_ancestor(tree, clade["tips"])])

    candidates = summary.get("candidates", ())
    # A scan's draws are at the same quantiles in every tree, so each tree must keep others.
    phase = int(tree.content_sha256[:8], 16) / 2**32
    return {
        "summary": summary | {"rates_through_time": summary["rates_through_time"].get("note")},
        "keys": keys,
        "branches": results.branches,
        "tips": {name: values[order] for name, values in results.tips.items()},
        "curves": {
            name: [ages, evenly(draws, POOLED_CURVES // among, phase)]
            for name, (ages, draws) in results.curves.items()
        },
        "draws": {
            group: {name: evenly(one.ravel(), POOLED_DRAWS // among) for name, one in found.items()}
            for group, found in _draws(results).items()
        },
        "lineage_keys": list(map(key_of, summary.get("lineages", ()))),
        "candidate_keys": [list(map(key_of, one["branches"])) for one in candidates],
        "candidate_tips": [_members(tree, one["tips"], order) for one in candidates],
    }


def _draws(results: Results) -> dict[str, dict[str, Floats]]:
    if (posterior := results.posterior) is None:
        return {}
    groups = {
        group: {str(name): one.to_numpy() for name, one in posterior[group].data_vars.items()}
        for group in ("posterior", "prior")
        if group in posterior.children
    }
    if names := results.summary.get("derived"):
        settings = results.summary["settings"]
        derived = derived_values(groups["posterior"] | settings["fixed"], settings)
        groups["derived"] = {name: derived[name] for name in names}
    return groups


def _members(tree: DatedTree, tips: list[str], order: list[int]) -> Any:
    """A bit for each tip."""
    node = common_ancestor(tree, tips)
    places = np.array(order) - tree.first_tips[node]
    return np.packbits((places >= 0) & (places < tree.clade_sizes[node]))
