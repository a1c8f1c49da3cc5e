"""The result of a scan or a search, in sentences and tables."""

import math
from collections.abc import Iterator

from shiftbayes.errors import listing
from shiftbayes.report.contents import Summary
from shiftbayes.report.sentences import claim, exemplars, setting_of
from shiftbayes.report.tables import Table, probability, tables_of
from shiftbayes.report.text import counted

TITLE = "Where rates shifted"
MOST_COUNTS = 12


def question(summary: Summary) -> str:
    what = "One shift, anywhere." if summary["method"] == "scan" else "Any number of shifts."
    if most := summary["settings"].get("max_shifts"):
        what = f"Shifts anywhere, at most {most:,}."
    return setting_of(summary, what)


def glossary(summary: Summary) -> str:
    return (
        "A candidate is a group of neighbouring branches that share one shift, named by its "
        "central clade. Its age and rates are posterior means, given that the shift is on that "
        "clade's branch. BF is its Bayes factor. It is supported if its probability is at least "
        "0.5 and its Bayes factor at least 10. Rates are per lineage and per unit of the tree's "
        "time."
    )


def findings(summary: Summary) -> list[str]:
    shifts, factor = summary["shifts"], summary["log_bayes_factor"]
    number = (
        f"{len(shifts)} shifts are" if len(shifts) > 1 else f"{'One' if shifts else 'No'} shift is"
    )
    sentences = [f"{number} supported."]
    if summary["candidates"]:
        best = summary["candidates"][0]
        before, after = (best[side] for side in ("before", "after"))
        sentences[0] += (
            f" The best candidate, with probability {probability(best['probability'])}, is at or "
            f"near {listing(best['tips'])} ({counted(best['size'], 'tip')}), where "
            f"net diversification goes from {_net(before):.3g} to {_net(after):.3g}."
        )
    what = "a shift somewhere" if summary["method"] == "scan" else "one or more shifts"
    assured = math.copysign(max(abs(factor) - 2 * summary["log_bayes_factor_error"], 0), factor)
    sentences.append(
        f"{claim(assured, what)}: the log Bayes factor over no shift is {factor:.2f} (numerical "
        f"error {summary['log_bayes_factor_error']:.2g})."
    )
    if summary["method"] == "scan":
        sentences[-1] += " Unlike a candidate's own, it pays for looking at every branch."
    if count := summary.get("shift_count"):
        sentences.append(
            f"The number of shifts has the posterior mean {count['estimate']:.3g}, and the 95% "
            f"interval {count['lower']} to {count['upper']}. It counts those too slight to place, "
            f"and rises by {count['slope'] / 10:.2g} if the prior expects a tenth more."
        )
    return sentences + exemplars(summary)


def tables(summary: Summary, most_rows: int) -> list[Table]:
    left = len(summary["candidates"]) - most_rows
    return tables_of(
        {
            "Candidates" + f", without {left} more in shifts.csv" * (left > 0): list(
                _candidates(summary)
            )[:most_rows],
            "Number of shifts": _counts(summary),
            "Sensitivity to the prior": _sensitivity(summary),
            "Most probable configurations": _configurations(summary),
        }
    )


def _net(rates: Summary) -> float:
    return rates["speciation"] - rates["extinction"]


def _candidates(summary: Summary) -> Iterator[dict[str, str]]:
    for number, one in enumerate(summary["candidates"], 1):
        row = {
            "": f"{number}{' supported' * one['supported']}",
            "clade": ", ".join(one["tips"]),
            "tips": f"{one['size']:,}",
            "probability": probability(one["probability"]),
            "trees": f"{one['trees']:,}" if "trees" in one else "",
            "log BF": f"{one['log_bayes_factor']:.1f}",
            "age": f"{one['age']['estimate']:.3g}",
        }
        yield row | {
            rate: f"{one['before'][rate]:.2g} to {after:.2g}"
            for rate, after in one["after"].items()
        }


def _counts(summary: Summary) -> Iterator[dict[str, str]]:
    if count := summary.get("shift_count"):
        chances = count["probabilities"]
        likeliest = sorted(range(len(chances)), key=lambda n: -chances[n])[:MOST_COUNTS]
        for n in sorted({0, *(n for n in likeliest if chances[n] >= 0.005)}):
            before, after = probability(count["prior"][n]), probability(chances[n])
            yield {"shifts": str(n), "prior": before, "posterior": after}


def _sensitivity(summary: Summary) -> Iterator[dict[str, str]]:
    for row in summary.get("shift_count", {}).get("sensitivity", ()):
        cells = {
            "--expected-shifts": f"{row['expected_shifts']:g}",
            "posterior mean": "too far to reweight: needs a run",
        }
        if row["estimate"] is not None:
            cells["posterior mean"] = f"{row['estimate']:.3g}"
            cells["P(no shift)"] = probability(row["probabilities"][0])
        yield cells


def _configurations(summary: Summary) -> Iterator[dict[str, str]]:
    for number, one in enumerate(summary.get("configurations", ()), 1):
        names = [str(place + 1) for place in one["candidates"]]
        yield {
            "model file": f"configuration-{number}.toml",
            "probability": probability(one["probability"]),
            "candidates": f"{len(names)} of them"
            if len(names) > 12
            else ", ".join(names) or "none",
        }
