"""The result of a scan or a search, in sentences and tables."""

import math
from collections.abc import Iterator

from shiftbayes.errors import listing
from shiftbayes.report.sentences import Account, claim, exemplars, setting_of
from shiftbayes.report.tables import Result, Table, probability, tables_of

MOST_ROWS, MOST_COUNTS = 15, 12


def account(result: Result, most_rows: int = MOST_ROWS) -> Account:
    return Account(
        _question(result), _tables(result, most_rows), _findings(result), _caution(result)
    )


def _question(result: Result) -> str:
    what = "One shift, anywhere." if result["method"] == "scan" else "Any number of shifts."
    if most := result["settings"].get("max_shifts"):
        what = f"Shifts anywhere, at most {most:,}."
    return setting_of(result, what)


def _caution(result: Result) -> str:
    off = result["settings"].get("prior_only")
    return "PRIOR ONLY: the likelihood was switched off, so this says nothing of the tree." * bool(
        off
    )


def _findings(result: Result) -> list[str]:
    """What was found; nothing if the run cannot be trusted."""
    if not result["converged"]:
        return []
    shifts, factor = result["shifts"], result["log_bayes_factor"]
    number = (
        f"{len(shifts)} shifts are" if len(shifts) > 1 else f"{'One' if shifts else 'No'} shift is"
    )
    sentences = [f"{number} supported."]
    if result["candidates"]:
        best = result["candidates"][0]
        before, after = (best[side] for side in ("before", "after"))
        sentences[0] += (
            f" The best candidate, with probability {probability(best['probability'])}, is at or "
            f"near {listing(best['tips'])} ({best['size']:,} tip{'s' * (best['size'] > 1)}), where "
            f"net diversification goes from {_net(before):.3g} to {_net(after):.3g}."
        )
    what = "a shift somewhere" if result["method"] == "scan" else "one or more shifts"
    assured = math.copysign(max(abs(factor) - 2 * result["log_bayes_factor_error"], 0), factor)
    sentences.append(
        f"{claim(assured, what)}: the log Bayes factor over no shift is {factor:.2f} (numerical "
        f"error {result['log_bayes_factor_error']:.2g})."
    )
    if count := result.get("shift_count"):
        sentences.append(
            f"The number of shifts has the posterior mean {count['estimate']:.3g}, and the 95% "
            f"interval {count['lower']} to {count['upper']}. It counts those too slight to place, "
            f"and rises by {count['slope'] / 10:.2g} if the prior expects a tenth more."
        )
    return sentences + exemplars(result)


def _tables(result: Result, most_rows: int) -> list[Table]:
    left = len(result["candidates"]) - most_rows
    return tables_of(
        {
            "Candidates" + f", without {left} more in shifts.csv" * (left > 0): list(
                _candidates(result)
            )[:most_rows],
            "Number of shifts": _counts(result),
            "Sensitivity to the prior": _sensitivity(result),
            "Most probable configurations": _configurations(result),
        }
    )


def _net(rates: Result) -> float:
    return rates["speciation"] - rates["extinction"]


def _candidates(result: Result) -> Iterator[dict[str, str]]:
    for number, one in enumerate(result["candidates"], 1):
        row = {
            "": f"{number}{' supported' * one['supported']}",
            "clade": ", ".join(one["tips"]),
            "tips": f"{one['size']:,}",
            "probability": probability(one["probability"]),
            "log BF": f"{one['log_bayes_factor']:.1f}",
            "age": f"{one['age']['estimate']:.3g}",
        }
        yield row | {
            rate: f"{one['before'][rate]:.2g} to {after:.2g}"
            for rate, after in one["after"].items()
        }


def _counts(result: Result) -> Iterator[dict[str, str]]:
    if count := result.get("shift_count"):
        chances = count["probabilities"]
        likeliest = sorted(range(len(chances)), key=lambda n: -chances[n])[:MOST_COUNTS]
        for n in sorted({0, *(n for n in likeliest if chances[n] >= 0.005)}):
            before, after = probability(count["prior"][n]), probability(chances[n])
            yield {"shifts": str(n), "prior": before, "posterior": after}


def _sensitivity(result: Result) -> Iterator[dict[str, str]]:
    for row in result.get("shift_count", {}).get("sensitivity", ()):
        cells = {
            "--expected-shifts": f"{row['expected_shifts']:g}",
            "posterior mean": "needs a run",
        }
        if row["estimate"] is not None:
            cells["posterior mean"] = f"{row['estimate']:.3g}"
            cells["P(no shift)"] = probability(row["probabilities"][0])
        yield cells


def _configurations(result: Result) -> Iterator[dict[str, str]]:
    for number, one in enumerate(result.get("configurations", ()), 1):
        names = [str(place + 1) for place in one["candidates"]]
        yield {
            "model file": f"configuration-{number}.toml",
            "probability": probability(one["probability"]),
            "candidates": f"{len(names)} of them"
            if len(names) > 12
            else ", ".join(names) or "none",
        }
