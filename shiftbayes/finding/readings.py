"""What a search's draws say of the shifts' number and places."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from shiftbayes.finding.convergence import mixing_of
from shiftbayes.finding.count_prior import CountPrior
from shiftbayes.finding.draws import Draws
from shiftbayes.finding.findings import Finding, Group, finding_of, groups_of, log_odds_ratio
from shiftbayes.finding.setting import Setting
from shiftbayes.model.age_rules import Floats

PRIOR_FACTORS, FEWEST_EFFECTIVE = (0.1, 0.5, 1.0, 2.0, 10.0), 50
FEWEST_DRAWS, CONFIGURATIONS = 10, 5


def shift_count(draws: Draws, prior: CountPrior) -> dict[str, Any]:
    counts, mixing = draws.counts.ravel(), mixing_of(draws.counts)
    lower, upper = np.quantile(counts, [0.025, 0.975], method="inverted_cdf").tolist()
    chances = np.bincount(counts, minlength=2) / len(counts)
    return {
        "probabilities": chances.tolist(),
        "prior": prior.probabilities(np.arange(len(chances))).tolist(),
        "estimate": float(counts.mean()),
        "lower": lower,
        "upper": upper,
        **mixing,
        # The derivative of the posterior mean in log(expected), which holds however many there are.
        "slope": float(counts.var() * (1 - prior.ratio)),
        "sensitivity": [
            _reweighted(
                counts, prior, replace(prior, expected=factor * prior.expected), mixing["ess"]
            )
            for factor in PRIOR_FACTORS
        ],
    }


def _reweighted(counts: Any, prior: CountPrior, other: CountPrior, size: float) -> dict[str, Any]:
    """The posterior under an `other` prior; None where too few of the draws would carry it."""
    weights = softmax(counts * np.log(other.ratio / prior.ratio))
    known = min(size / len(counts), 1) / (weights @ weights) >= FEWEST_EFFECTIVE
    chances = np.bincount(counts, weights)
    found = {"estimate": float(weights @ counts), "probabilities": chances.tolist()}
    return {"expected_shifts": other.expected} | (found if known else dict.fromkeys(found))


def branch_evidence(setting: Setting, draws: Draws, prior: CountPrior) -> dict[str, Floats]:
    chances, errors = draws.probabilities()
    before = np.where(setting.shares > 0, prior.of_branches(setting.shares), 0.0)
    factors = log_odds_ratio(chances.clip(0.5 / len(draws)), before, 0.5 / len(draws))
    # One stray draw on a short branch would look like strong evidence.
    known = np.maximum(chances, before) * len(draws) >= FEWEST_DRAWS
    return {
        "probability": chances,
        "probability_error": errors,
        "prior": before,
        "log_bayes_factor": np.where(known, factors, np.nan),
    }


def findings_of(
    setting: Setting, draws: Draws, prior: CountPrior
) -> tuple[list[Finding], list[dict[str, Any]]]:
    """The candidates, and the most probable combinations of them."""
    weights, chances = np.full(len(draws), 1 / len(draws)), draws.probabilities()[0]
    groups = groups_of(
        setting.tree, draws.shifted, weights, prior.of_branches, setting.shares, weights[0] / 2
    )
    rates, candidates = np.array([draws.speciation, draws.extinction]), []
    for group in groups:
        rows = np.flatnonzero(draws.nodes == group.branches[0])
        age = [draws.ages[rows].mean(), *np.quantile(draws.ages[rows], [0.025, 0.975])]
        before, after = (rates[:, these].mean(axis=1) for these in (draws.parents[rows], rows))
        candidates.append(finding_of(group, setting.tree, chances, age, before, after))
    return candidates, _configurations(draws, groups, candidates)


def _configurations(
    draws: Draws, groups: list[Group], candidates: list[Finding]
) -> list[dict[str, Any]]:
    present = np.zeros((len(draws), len(groups)), bool)
    for place, group in enumerate(groups):
        present[:, place] = draws.shifted[:, group.branches].sum(axis=1) > 0
    seen = Counter(tuple(np.flatnonzero(row).tolist()) for row in present)
    # In a large tree no combination comes twice, and the one of likelier shifts goes first.
    odds = log_odds_ratio(present.mean(axis=0), 0.5, 0.5 / len(draws))
    best = sorted(seen, key=lambda places: (-seen[places], -odds[list(places)].sum()))
    return [
        {
            "probability": seen[places] / len(draws),
            "candidates": list(places),
            "shifts": [{"tips": candidates[n].tips, "size": candidates[n].size} for n in places],
        }
        for places in best[:CONFIGURATIONS]
    ]
