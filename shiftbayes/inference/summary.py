"""Estimates and intervals from a posterior or a maximum, as plain values."""

import json
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from shiftbayes.errors import FitError
from shiftbayes.inference.bootstrap import Bootstrap
from shiftbayes.inference.diagnostics import mixing
from shiftbayes.inference.maximum_likelihood import Maximum
from shiftbayes.inference.record import run_record
from shiftbayes.inference.shift_test import ShiftTest
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.model import Model

if TYPE_CHECKING:
    from xarray import DataTree

LEVEL = 0.95


@runtime_checkable
class Summarized(Protocol):
    """A scan or a search."""

    @property
    def summary(self) -> dict[str, Any]: ...


def summarize(fit: "DataTree | Maximum | Bootstrap | ShiftTest | Summarized") -> dict[str, Any]:
    """What `result.json` holds, from the result of any analysis.

    `parameters` has each parameter's `estimate` (posterior mean, or maximum) and its interval
    `lower` to `upper` (equal-tailed 95%, or by profile likelihood). `derived` has the same for the
    net rates and for each shifted rate's change from its parent's.
    """
    if isinstance(fit, Summarized):
        return fit.summary
    if isinstance(fit, Maximum):
        return _of_maximum(fit)
    if isinstance(fit, Bootstrap):
        return _of_bootstrap(fit)
    return _of_test(fit) if isinstance(fit, ShiftTest) else _of_posterior(fit)


def with_test(posterior: dict[str, Any], test: ShiftTest) -> dict[str, Any]:
    """A posterior's summary and a test's as one, which has converged if both have."""
    tested = _of_test(test)
    verdicts = [part for part in (posterior, tested) if not part["converged"]] or [
        posterior,
        tested,
    ]
    return (posterior | tested) | {
        "converged": posterior["converged"] and test.converged,
        "verdict": " ".join(part["verdict"] for part in verdicts),
        "settings": posterior["settings"] | tested["settings"],
    }


def _of_test(test: ShiftTest) -> dict[str, Any]:
    ratio = test.likelihood_ratio._asdict()
    return {
        "converged": test.converged,
        "verdict": test.verdict,
        "log_bayes_factor": test.log_bayes_factor,
        "log_bayes_factor_error": test.log_bayes_factor_error,
        "sensitivity": test.sensitivity,
        "likelihood_ratio": {key: value for key, value in ratio.items() if key != "fault"},
        **test.record,
    }


def _of_bootstrap(fit: Bootstrap) -> dict[str, Any]:
    rows = {
        name: {
            "bias": fit.bias[name],
            "lower": fit.intervals[name][0],
            "upper": fit.intervals[name][1],
            "trees": int(np.sum(~np.isnan(values))),
        }
        for name, values in fit.replicates.items()
    }
    result = _of_maximum(fit.maximum) | {"seed": fit.seed}
    replicates = len(next(iter(fit.replicates.values())))
    result["bootstrap"] = {"replicates": replicates, "failures": fit.failures, "parameters": rows}
    if fit.fault:
        result |= {"converged": False, "verdict": f"Not converged: {fit.fault}."}
    return result


def summarize_failure(model: Model, error: FitError, seed: int) -> dict[str, Any]:
    """The same fields for a search that found no maximum, with no number in them."""
    return {
        "converged": False,
        "status": "failed",
        "verdict": f"Not converged. {error}",
        "log_likelihood": None,
        "aic": None,
        "level": LEVEL,
        "parameters": {},
        "derived": {},
        **run_record(model, "ml", seed),
    }


def _of_maximum(fit: Maximum) -> dict[str, Any]:
    settings = fit.record["settings"]
    estimated = {
        name: {"estimate": fit.params[name], "lower": lower, "upper": upper}
        for name, (lower, upper) in fit.intervals.items()
    }
    derived = derived_values(fit.params, settings)
    return {
        "converged": fit.converged,
        "status": fit.status,
        "verdict": fit.verdict,
        "log_likelihood": fit.log_likelihood,
        "aic": fit.aic,
        "level": settings["level"],
        "parameters": _with_constraints(estimated, settings),
        "derived": {name: {"estimate": value} for name, value in derived.items()},
        **fit.record,
    }


def _of_posterior(fit: "DataTree") -> dict[str, Any]:
    record = json.loads(fit.attrs["record"])
    settings = record["settings"]
    draws = {str(name): values.to_numpy() for name, values in fit["posterior"].data_vars.items()}
    estimated = {
        name: spread_of(values) | mixing(values)._asdict() for name, values in draws.items()
    }
    derived = {
        name: spread_of(values) | {"probability_positive": float(np.mean(values > 0))}
        for name, values in derived_values(draws | settings["fixed"], settings).items()
        if np.ptp(values) > 0
    }
    return {
        "converged": bool(fit.attrs["converged"]),
        "verdict": fit.attrs["verdict"],
        "level": LEVEL,
        "parameters": _with_constraints(estimated, settings),
        "derived": derived,
        **record,
    }


def spread_of(draws: Floats) -> dict[str, float]:
    lower, median, upper = np.quantile(draws, [(1 - LEVEL) / 2, 0.5, (1 + LEVEL) / 2]).tolist()
    mean, deviation = float(draws.mean()), float(draws.std(ddof=1))
    return {"estimate": mean, "lower": lower, "upper": upper, "median": median, "sd": deviation}


def derived_values(values: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Net rates, and changes from the parent or the epoch before. Trends count as of today."""
    rates: dict[str, dict[str, Any]] = {}
    before = {shift["name"]: shift["parent"] for shift in settings.get("shifts", ())}
    if states := settings.get("states"):  # each is compared with the first
        rates = {one: {r: values[f"{r}_{one}"] for r in ("lambda", "mu")} for one in states}
        before = dict.fromkeys(states[1:], states[0])
    for regime, laws in settings.get("rates", {}).items():
        levels = {
            rate: {k: values[name] for k, name in law["levels"].items()}
            for rate, law in laws.items()
        }
        rates[regime] = {rate: list(found.values())[-1] for rate, found in levels.items() if found}
        breaks = {tuple(law["breaks"]) for law in laws.values()} - {()}
        if len(breaks) == 1 and all(law["law"] == "constant" for law in laws.values()):
            labels = max(map(list, levels.values()), key=len)
            before |= {younger: older for older, younger in pairwise(labels)}
            for label in labels:
                rates[label] = {
                    rate: one.get(label, one.get(regime)) for rate, one in levels.items()
                }
    for pair in rates.values():
        if len(pair) == 2:
            pair["net"] = pair["lambda"] - pair["mu"]
    return {f"net_{label}": one["net"] for label, one in rates.items() if "net" in one} | {
        f"change_{rate}_{label}": value - rates[earlier][rate]
        for label, earlier in before.items()
        for rate, value in rates[label].items()
        if rate in rates[earlier]
    }


def _with_constraints(estimated: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    rows = estimated | {
        name: {"estimate": value, "fixed": True} for name, value in settings["fixed"].items()
    }
    for name, leader in settings["tied"].items():
        rows[name] |= {"tied_to": leader}
    return {name: rows[name] for name in settings["parameters"]}
