"""An analysis's files."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from shiftbayes.errors import InputError, listing
from shiftbayes.report.arrays import ARRAYS, write_arrays
from shiftbayes.report.drawing import rendered
from shiftbayes.report.folder import ResultFolder, json_text
from shiftbayes.report.gallery import figures_of
from shiftbayes.report.model_files import configuration_files
from shiftbayes.report.nexus import SIGNATURE, nexus_text
from shiftbayes.report.page import report_html
from shiftbayes.report.spreadsheets import csv_files
from shiftbayes.results.results import Results

FORMATS = ("svg", "pdf")
FIGURES = (
    *("tree", "shift_probabilities", "rates", "diversity", "shift_count", "shift_age"),
    *("posterior", "estimates", "predictive", "chains", "sample"),
)
_TABLES = (
    *("parameters", "derived", "bootstrap", "sensitivity", "lineages", "predictive", "diversity"),
    *(
        "shifts",
        "shift_count",
        "ages",
        "rates_through_time",
        "regimes",
        "tips",
        "branches",
        "trees",
    ),
)
_DRAWN = (*(f"{name}.{kind}" for name in FIGURES for kind in FORMATS), "report.html")
# All that any analysis may write, so that none of an earlier one's stays on beside the new ones.
FILES = (
    *(f"{name}.csv" for name in _TABLES),
    *(f"configuration-{number}.toml" for number in range(1, 6)),
    *("tree.nex", "posterior.nc", ARRAYS, *_DRAWN, "result.json"),
)


def save_results(
    results: Results,
    folder: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    figures: str = "svg",
    **tree_style: Any,
) -> None:
    """Write the report, figures, tables and all that `load_results` needs. See docs/results.md.

    Args:
        results: From `results_of` or `load_results`.
        folder: It gets all of the files or none.
        overwrite: Whether to replace the results that it holds. Other files are left alone.
        figures: "svg" or "pdf".
        tree_style: `rate`, `limits`, `colours` and `labels`, as in `tree_figure`.
    """
    if not isinstance(results, Results):
        raise InputError(f"Cannot save a {type(results).__name__}. Pass it to results_of first.")
    _check_format(figures)
    with results_folder(Path(folder), "", overwrite=overwrite).writing() as scratch:
        write_results(scratch, results, figures, **tree_style)


def results_folder(path: Path | None, default: str, *, overwrite: bool) -> ResultFolder:
    """A `ResultFolder` for `FILES`. A tree.nex that is not ours may be the user's only copy."""
    tree_file = (path or Path(default)) / "tree.nex"
    if (path or overwrite) and os.access(tree_file, os.R_OK) and tree_file.is_file():
        with tree_file.open("rb") as file:
            if file.read(len(SIGNATURE)) != SIGNATURE.encode():
                raise InputError(
                    f"The results would replace {tree_file}, which shiftbayes did not write. "
                    "Choose another --out, or rename that file."
                )
    return ResultFolder(path, default, FILES, overwrite=overwrite)


def write_results(scratch: Path, results: Results, figures: str = "svg", **tree_style: Any) -> None:
    """Into the scratch folder of a `results_folder`."""
    _draw(scratch, results, [figures], tree_style)
    texts = {"result.json": json_text(results.summary)}
    texts |= csv_files(results) | configuration_files(results.summary)
    if results.branches:
        texts["tree.nex"] = nexus_text(results)
    for name, text in texts.items():
        (scratch / name).write_bytes(text.encode(errors="backslashreplace"))
    write_arrays(scratch, results)
    if results.posterior is not None:
        try:
            results.posterior.to_netcdf(scratch / "posterior.nc", engine="netcdf4")
        except RuntimeError as error:  # how netCDF reports a full disk
            raise OSError(f"posterior.nc could not be written ({error})") from None


def redraw(results: Results, folder: Path, figures: str, **tree_style: Any) -> None:
    """Replace only the report and the figures. A format already there is kept up to date."""
    _check_format(figures)
    there = {Path(name).suffix[1:] for name in _DRAWN[:-1] if (folder / name).exists()}
    with ResultFolder(folder, "", _DRAWN, overwrite=True).writing() as scratch:
        _draw(scratch, results, there | {figures}, tree_style)


def _draw(scratch: Path, results: Results, formats: Collection[str], style: dict[str, Any]) -> None:
    images = [(plate, rendered(plate.figure, "svg")) for plate in figures_of(results, **style)]
    for plate, svg in images:
        for kind in formats:
            content = svg if kind == "svg" else rendered(plate.figure, kind)
            (scratch / f"{plate.name}.{kind}").write_bytes(content)
    (scratch / "report.html").write_bytes(report_html(results, images).encode())


def _check_format(figures: str) -> None:
    if figures not in FORMATS:
        raise InputError(f"Figures cannot be written as {figures!r}. Choose {listing(FORMATS)}.")
