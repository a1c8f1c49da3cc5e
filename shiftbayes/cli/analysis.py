"""Running a fit, saving it and printing it, for `fit` and `demo`."""

import warnings
from collections.abc import Mapping
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import typer

import shiftbayes as sb
from shiftbayes.cli.startup import use_compile_cache
from shiftbayes.report import sentences
from shiftbayes.report.folder import ResultFolder, json_text
from shiftbayes.report.tables import display_rows

if TYPE_CHECKING:
    from shiftbayes.model.model import Model

NOT_CONVERGED = 3
FIT_FILES = ("parameters.csv", "derived.csv", "posterior.nc", "report.html", "result.json")


class Method(StrEnum):
    nuts = "nuts"
    ml = "ml"


def analyse(
    model: "Model",
    method: Method,
    options: Mapping[str, Any],
    folder: ResultFolder,
    *,
    as_json: bool,
    truth: Mapping[str, float] | None = None,
) -> None:
    """`options` go to `sample` or `maximize`, except those that are None."""
    use_compile_cache()
    warnings.simplefilter("ignore", sb.ConvergenceWarning)  # the verdict is printed below
    options = {name: value for name, value in options.items() if value is not None}
    posterior = None
    if method is Method.ml:
        result = _maximum(model, options)
    else:
        posterior = sb.sample(model, **options)
        result = sb.summarize(posterior)
    for name, value in (truth or {}).items():
        result["parameters"][name]["truth"] = value

    from shiftbayes.report.saving import write_fit

    with folder.writing() as scratch:
        write_fit(scratch, model, result, posterior)
    if as_json:
        print(json_text(result), end="")
    else:
        _print(result)
        print(f"Results are in {folder.path}" + ": open report.html." * bool(result["parameters"]))
    if not result["converged"]:
        raise typer.Exit(NOT_CONVERGED)


def _maximum(model: "Model", options: Mapping[str, Any]) -> dict[str, Any]:
    from shiftbayes.inference.summary import summarize_failure

    try:
        return sb.summarize(sb.maximize(model, **options))
    except sb.FitError as error:
        return summarize_failure(model, error, options.get("seed", 0))


def _print(result: Mapping[str, Any]) -> None:
    print(sentences.question(result), *result["tree"]["adjustments"], sep="\n", end="\n\n")
    for section in ("parameters", "derived"):
        if rows := display_rows(result, section):
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            for row in rows:
                print("   ".join(map(str.ljust, row, widths)).rstrip())
            print()
    if result.get("log_likelihood") is not None:
        print(f"Log-likelihood {result['log_likelihood']:.4f}, AIC {result['aic']:.2f}.")
    print(*filter(None, [sentences.finding(result), result["verdict"]]), sep="\n")
