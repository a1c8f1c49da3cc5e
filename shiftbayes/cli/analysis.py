"""What the analyses share: a model from the options, and a result saved and printed."""

import gc
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

import shiftbayes as sb
from shiftbayes.cli.options import parse_lineage, parse_number, parse_pairs, parse_shift
from shiftbayes.cli.startup import use_compile_cache
from shiftbayes.report import sentences
from shiftbayes.report.folder import ResultFolder, json_text
from shiftbayes.report.tables import tables

if TYPE_CHECKING:
    from xarray import DataTree

NOT_CONVERGED = 3
_TABLES = ("parameters", "derived", "lineages", "bootstrap", "predictive", "sensitivity")
_FILES = (*(f"{name}.csv" for name in _TABLES), "posterior.nc", "report.html", "result.json")


def begin(command: str, out: Path | None, overwrite: bool) -> ResultFolder:
    folder = ResultFolder(out, f"shiftbayes-{command}", _FILES, overwrite=overwrite)
    warnings.simplefilter("ignore", sb.ConvergenceWarning)  # the verdict is printed at the end
    use_compile_cache()
    return folder


def model_from(
    tree_file: Path,
    allow_polytomies: bool,
    shift: list[str] | None,
    lineage: str | None,
    fix: list[str] | None,
    tie: list[str] | None,
    **settings: Any,
) -> "sb.Model":
    shifts = [parse_shift(text) for text in shift or ()]
    if lineage is not None:
        if shifts:
            raise sb.InputError("Give either --shift, which names the lineage, or --lineage.")
        shifts = [parse_lineage(lineage)]
    fixed = parse_pairs(fix, "--fix", "mu_M=0")
    tree = sb.read_tree(tree_file, allow_polytomies=allow_polytomies)
    gc.collect()  # DendroPy's nodes refer to each other, and a large tree leaves 50 MB of them
    return sb.Model(
        tree,
        shifts,
        fixed={name: parse_number(text, f"The value of {name}") for name, text in fixed.items()},
        tied=parse_pairs(tie, "--tie", "mu_S=mu_M"),
        **settings,
    )


def priors_from(texts: list[str] | None) -> dict[str, Any]:
    from shiftbayes.cli.prior_syntax import parse_prior

    pairs = parse_pairs(texts, "--prior", "'mu_M=Exponential(10)'")
    return {name: parse_prior(text) for name, text in pairs.items()}


def given(**options: Any) -> dict[str, Any]:
    """The options that were set, so that each default is stated once, in the library."""
    return {name: value for name, value in options.items() if value is not None}


def finish(
    folder: ResultFolder,
    model: "sb.Model",
    result: Mapping[str, Any],
    posterior: "DataTree | None",
    as_json: bool,
) -> None:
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


def _print(result: Mapping[str, Any]) -> None:
    print(sentences.question(result), *result["tree"]["adjustments"], sep="\n", end="\n\n")
    for title, rows in tables(result):
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        print(title, *lines, sep="\n", end="\n\n")
    if result.get("log_likelihood") is not None:
        print(f"Log-likelihood {result['log_likelihood']:.4f}, AIC {result['aic']:.2f}.")
    closing = [*sentences.findings(result), result["verdict"], sentences.caution(result)]
    print(*filter(None, closing), sep="\n")
