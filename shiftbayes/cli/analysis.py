"""What the analyses share: a model from the options, and a result saved and printed."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer

import shiftbayes as sb
from shiftbayes.cli import options
from shiftbayes.cli.model_file import read_model_file
from shiftbayes.cli.startup import use_compile_cache
from shiftbayes.cli.tree_input import sampled_tree_from
from shiftbayes.report.folder import ResultFolder, json_text

NOT_CONVERGED = 3


def begin(command: str, out: Path | None, overwrite: bool) -> ResultFolder:
    warnings.simplefilter("ignore", sb.ConvergenceWarning)  # the verdict is printed at the end
    use_compile_cache()  # first, since it also quietens Matplotlib's import
    from shiftbayes.report.saving import results_folder

    return results_folder(out, f"shiftbayes-{command}", overwrite=overwrite)


def question_from(flags: Mapping[str, Any]) -> tuple["sb.Model", dict[str, str]]:
    """The model, and the priors as text, from the options that `fit` and `test` share."""
    settings = read_model_file(Path(flags["model_file"])) if flags["model_file"] else {}
    settings |= given(**{key: flags[key] for key in ("condition", "stem_age", "likelihood")})
    settings |= given(
        epochs=flags["epochs"] or None, shared_diversity=flags["shared_diversity"] or None
    )
    settings |= given(missing=options.parse_missing(flags["missing"]))
    shifts = [*settings.pop("shifts", ()), *map(options.parse_shift, flags["shift"] or ())]
    shifts += [] if flags["lineage"] is None else [options.parse_lineage(flags["lineage"])]
    settings["rates"] = _overridden(settings.get("rates", {}), options.parse_rates(flags["rates"]))
    for key, pairs in {
        "fixed": options.parse_values(flags["fix"], "--fix"),
        "tied": options.parse_pairs(flags["tie"], "--tie", "mu_S=mu_M"),
        "priors": options.parse_priors(flags["prior"]),
    }.items():
        settings[key] = settings.get(key, {}) | pairs
    priors = settings.pop("priors")
    tree, settings["sampling"], shifts, _ = sampled_tree_from(
        flags, shifts, settings.get("sampling"), settings.pop("drop", ())
    )
    return sb.Model(tree, shifts, **settings), priors


def _overridden(laws: Any, chosen: dict[str, Any]) -> dict[str, Any]:
    """A file's laws and the options', which win even over a key that is more specific."""
    rates = ("lambda", "mu")
    laws = dict.fromkeys(rates, laws) if isinstance(laws, str) else laws
    regimes = {key: law for key, law in laws.items() if key.partition("_")[0] not in rates}
    each = {f"{rate}_{regime}": law for regime, law in regimes.items() for rate in rates}
    each |= {key: law for key, law in laws.items() if key not in regimes}
    return {
        key: law for key, law in each.items() if chosen.keys().isdisjoint(key.split("_", 1))
    } | chosen


def priors_from(texts: Mapping[str, str]) -> dict[str, Any]:
    from shiftbayes.cli.prior_syntax import parse_prior

    return {name: parse_prior(text) for name, text in texts.items()}


def given(**options: Any) -> dict[str, Any]:
    """The options that were set, so that each default is stated once, in the library."""
    return {name: value for name, value in options.items() if value is not None}


def amended(results: "sb.Results", **fields: Any) -> "sb.Results":
    return replace(results, summary=results.summary | fields)


def finish(folder: ResultFolder, results: "sb.Results", as_json: bool) -> None:
    from shiftbayes.report.saving import write_results

    with folder.writing() as scratch:
        write_results(scratch, results)
    if as_json:
        print(json_text(results.summary), end="")
    else:
        _print(results)
        print(f"Results are in {folder.path}: open report.html.")
    if not results.summary["converged"]:
        raise typer.Exit(NOT_CONVERGED)


def _print(results: "sb.Results") -> None:
    from shiftbayes.report.account import account_of

    result, account = results.summary, account_of(results)
    print(account.question, *result["tree"]["adjustments"], sep="\n", end="\n\n")
    for title, rows in account.tables:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        print(title, *lines, sep="\n", end="\n\n")
    if result.get("log_likelihood") is not None:
        print(f"Log-likelihood {result['log_likelihood']:.4f}, AIC {result['aic']:.2f}.")
    closing = [*account.findings, result["verdict"], account.caution]
    print(*filter(None, closing), sep="\n")
