"""The pooled fields of a summary that concern the whole tree."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from shiftbayes.model.age_rules import Floats
from shiftbayes.pooling.spread import Row, of_intervals, of_posteriors, range_of
from shiftbayes.pooling.tally import Tally

Draws = Mapping[str, Mapping[str, Floats]]  # by group and name
# Each is given as its median over the trees.
EVIDENCE = {
    "log_likelihood": ("log_likelihood",),
    "aic": ("aic",),
    "log_bayes_factor": ("log_bayes_factor",),
    "log_bayes_factor_error": ("log_bayes_factor_error",),
    "p_value": ("likelihood_ratio", "p_value"),
}


def fit_fields(shown: Row, tally: Tally, draws: Draws) -> Row:
    """Of a posterior or a maximum. `shown` is one tree's summary."""
    if "parameters" not in shown:
        return {}
    fields: Row = {"level": shown["level"], "parameters": {}, "derived": {}}
    for field, group in (("parameters", "posterior"), ("derived", "derived")):
        for name, own in shown[field].items():
            row = {key: own[key] for key in ("fixed", "tied_to") if key in own}
            if "fixed" in own:
                row = own
            elif name in draws.get(group, {}):
                row = _of_draws(draws[group][name], tally, (field, name), own) | row
            else:
                row = of_intervals(tally.ends(field, name), level=shown["level"]) | row
            fields[field][name] = row
    if "unobserved_probability" in shown:
        fields["unobserved_probability"] = float(tally["unobserved_probability"].mean())
    return fields


def _of_draws(draws: Floats, tally: Tally, path: tuple[str, str], own: Row) -> Row:
    """The diagnostics are those of the worst tree."""
    row = of_posteriors(draws, tally[*path, "estimate"], tally[*path, "sd"])
    ways: Row = {
        "r_hat": np.max,
        "ess": np.min,
        "ess_tail": np.min,
        "probability_positive": np.mean,
    }
    return row | {key: float(way(tally[*path, key])) for key, way in ways.items() if key in own}


def regime_row(own: Row, tally: Tally, fields: Row) -> Row:
    """`own` is the shown tree's. A rate that is itself a parameter keeps that one's numbers."""
    twins = [
        (tally.ends(field, name), row)
        for field in ("parameters", "derived")
        for name, row in fields.get(field, {}).items()
    ]
    row = dict(own)
    for key in ("age", "speciation", "extinction", "net")[own["age"] is None :]:
        ends = tally.ends("regimes", own["name"], key)
        # The estimates alone would not tell: two rates may both be 0 in every tree.
        alike = (
            one for its, one in twins if np.allclose(its, ends, rtol=1e-9, atol=0, equal_nan=True)
        )
        found = next(alike, None) or of_intervals(ends, level=fields.get("level", 0.95))
        row[key] = {end: found[end] for end in ("estimate", "lower", "upper") if end in found}
    return row


def evidence_fields(shown: Row, tally: Tally) -> Row:
    def medians(own: Row, *path: str | int) -> Row:
        return {key: range_of(tally[*path, key])["median"] for key in own}

    fields = medians({key: None for key in EVIDENCE if key in shown})
    if ratio := shown.get("likelihood_ratio"):
        fields["likelihood_ratio"] = medians(ratio, "likelihood_ratio") | {
            "replicates": ratio["replicates"],
            "failures": int(tally["likelihood_ratio", "failures"].sum()),
        }
        rows = enumerate(shown["sensitivity"])
        fields["sensitivity"] = [medians(row, "sensitivity", place) for place, row in rows]
        fields["null"] = shown["null"]
    if "shift_probability" in shown:
        fields["shift_probability"] = float(tally["shift_probability"].mean())
    if "shift_count" in shown:
        fields["shift_count"] = _shift_count(shown["shift_count"], tally)
    return fields


def _shift_count(own: Row, tally: Tally) -> Row:
    each, means = tally.lists("shift_count", "probabilities"), tally["shift_count", "estimate"]
    chances, counts = each.mean(axis=0), np.arange(each.shape[1])
    lower, upper = np.searchsorted(chances.cumsum(), [0.025, 0.975]).tolist()
    variance = chances @ (counts - means.mean()) ** 2
    return {
        "probabilities": chances.tolist(),
        "prior": tally.lists("shift_count", "prior").max(axis=0).tolist(),
        "estimate": float(means.mean()),
        "lower": lower,
        "upper": upper,
        "ess": float(tally["shift_count", "ess"].min()),
        "r_hat": float(tally["shift_count", "r_hat"].max()),
        "slope": float(tally["shift_count", "slope"].mean()),
        "tree_share": float(means.var() / variance) if variance else 0.0,
        "sensitivity": [
            _under_another_prior(row, tally, ("shift_count", "sensitivity", place))
            for place, row in enumerate(own["sensitivity"])
        ],
    }


def _under_another_prior(own: Row, tally: Tally, path: Any) -> Row:
    """Unknown unless every tree's draws can tell."""
    if np.isnan(mean := float(tally[*path, "estimate"].mean())):
        return own | {"estimate": None, "probabilities": None}
    chances = tally.lists(*path, "probabilities").mean(axis=0)
    return own | {"estimate": mean, "probabilities": chances.tolist()}
