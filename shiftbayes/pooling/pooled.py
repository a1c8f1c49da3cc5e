"""One `Results` from the outcomes of many trees, which are read one at a time."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from arviz_base import from_dict

from shiftbayes.finding.scan import AGE_BINS
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.shift import MAIN
from shiftbayes.pooling import estimates
from shiftbayes.pooling.averages import Averages, evenly_joined
from shiftbayes.pooling.outcomes import Outcome
from shiftbayes.pooling.places import Places
from shiftbayes.pooling.spread import Row, of_intervals
from shiftbayes.pooling.tally import Tally
from shiftbayes.results.curves import through_time
from shiftbayes.results.regime_rows import regime_row, with_clades
from shiftbayes.results.results import Results
from shiftbayes.trees.dated_tree import DatedTree

_RECORD = ("method", "uncorrected", "tree", "settings", "versions", "device")


def pool(
    outcome_at: Callable[[int], Outcome],
    numbers: list[int],
    shown: int,
    tree: DatedTree,
    oldest: float,
) -> tuple[Results, Tally]:
    """Of the trees with these `numbers`. `tree` is at place `shown`; none predates `oldest`."""
    count, own = len(numbers), outcome_at(shown)
    tally, averages = Tally(count), Averages(tree, own, count)
    places = Places(count, shown, tree, own["keys"])
    kept: dict[str, dict[str, list[Floats]]] = defaultdict(lambda: defaultdict(list))
    edges, younger = np.linspace(0, oldest, AGE_BINS + 1), np.zeros((2, AGE_BINS + 1))
    for place in range(count):
        summary = (outcome := outcome_at(place))["summary"]
        tally.add(place, summary)
        averages.add(place, outcome)
        places.add(place, outcome)
        for group, found in outcome["draws"].items():
            for name, values in found.items():
                kept[group][name].append(values)
        if age := summary.get("age"):
            below = np.append(0, np.cumsum(age["probabilities"]))
            younger[0] += summary["shift_probability"] * np.interp(edges, age["edges"], below)
            younger[1] += np.minimum(edges / age["edges"][-1], 1)
    draws = {
        group: {name: evenly_joined(each) for name, each in found.items() if len(each) == count}
        for group, found in kept.items()
    }

    single, curves = own["summary"], averages.curves
    summary = estimates.fit_fields(single, tally, draws) | estimates.evidence_fields(single, tally)
    regimes = single["regimes"][: 1 if "candidates" in single else None]
    summary["regimes"] = [estimates.regime_row(row, tally, summary) for row in regimes]
    if "candidates" in single:
        summary |= _shifts(places.candidates(), summary["regimes"][0], tree)
    if "lineages" in single:
        summary["lineages"] = places.lineages()
    if "age" in single:
        chances, prior = (np.diff(younger) / younger[:, -1:]).tolist()
        bins = {"edges": edges.tolist(), "probabilities": chances, "prior": prior}
        summary["age"] = of_intervals(tally.ends("age"), weights=tally["shift_probability"]) | bins
    summary |= {k: getattr(averages, k) for k in ("diversity", "rate_posteriors") if single.get(k)}
    summary["rates_through_time"] = through_time(curves) | _note(own)
    summary |= {key: single[key] for key in _RECORD}
    posterior = _posterior(draws, numbers) if draws else None
    return Results(summary, tree, averages.branches, averages.tips, posterior, curves=curves), tally


def _note(own: Outcome) -> Row:
    notes = [
        own["summary"]["rates_through_time"],
        "An age has only the trees in which the curve had begun, so its old end may bend.",
        "Bands hold 95% of the trees' estimates, without the uncertainty of each."
        * (own["summary"]["method"] == "ml"),
    ]
    return {"note": " ".join(filter(None, notes))}


def _shifts(found: list[tuple[Row, list[Row]]], main: Row, tree: DatedTree) -> Row:
    candidates = [one for one, _ in found]
    supported = {f"S{n}": pair for n, pair in enumerate(found, 1) if pair[0]["supported"]}
    nodes = {one["node"]: name for name, (one, _) in supported.items() if one["node"] is not None}
    rows = [main]
    for name, (one, rates) in supported.items():
        around = [n for n in nodes if one["node"] and n < one["node"] < tree.clade_stops[n]]
        known = {key: one[key] for key in ("node", "tips", "size", "age", "probability")}
        rows.append(regime_row(name, rates, parent=nodes[max(around)] if around else MAIN, **known))
    return {
        "shifts": [one for one, _ in supported.values()],
        "candidates": candidates,
        "regimes": with_clades(rows, tree),
    }


def _posterior(draws: estimates.Draws, numbers: list[int]) -> Any:
    """One chain, for trees differ and chains of different trees would look unconverged."""
    groups = {
        group: {name: values[None] for name, values in draws[group].items()}
        for group in ("posterior", "prior")
        if draws.get(group)
    }
    each = next(iter(draws["posterior"].values())).size // len(numbers)
    groups["sample_stats"] = {"tree": np.repeat(numbers, each)[None]}
    return from_dict(groups, sample_dims=["chain", "draw"])
