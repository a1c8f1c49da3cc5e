"""The files of a fit."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftbayes.model.model import Model
from shiftbayes.report import states
from shiftbayes.report.folder import json_text
from shiftbayes.report.page import report_html
from shiftbayes.report.spreadsheets import csv_files

if TYPE_CHECKING:
    from xarray import DataTree


def write_fit(
    folder: Path, model: Model, result: Mapping[str, Any], posterior: "DataTree | None"
) -> None:
    """A fit that found no maximum has no estimates, and gets `result.json` alone."""
    texts = {"result.json": json_text(result)}
    if result["parameters"]:
        texts |= csv_files(result)
        page: Any = states.report_html if model.states else report_html
        texts["report.html"] = page(model, result, posterior)
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    if posterior is not None:
        posterior.to_netcdf(folder / "posterior.nc", engine="netcdf4")
