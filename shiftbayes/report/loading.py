"""Saved results, read back."""

import csv
import json
import os
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from shiftbayes.errors import InputError
from shiftbayes.report.account import account_of
from shiftbayes.report.arrays import ARRAYS, read_arrays
from shiftbayes.report.early_folders import read_early_folder
from shiftbayes.report.folder import check_version, undo_replacing
from shiftbayes.results.results import Results

if TYPE_CHECKING:
    from xarray import DataTree

_DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError, EOFError, RuntimeError)


def load_results(folder: str | os.PathLike[str]) -> Results:
    """What a command or `save_results` wrote to `folder`, for more figures without a rerun.

    A fit that was saved without `arrays.npz` has its summary and posterior, and None for its tree.
    """
    path, part = Path(folder), "result.json"
    path = path.parent if path.name in (part, "report.html") and path.is_file() else path
    try:
        undo_replacing(path)
        if not (path / part).is_file():
            raise InputError(f"{path} holds no {part}. Give the folder that an analysis wrote.")
        summary = json.loads((path / part).read_bytes())
        check_version(summary.pop("format_version"), path)
        if (path / ARRAYS).exists() or "regimes" in summary:
            part = ARRAYS
            results, has_posterior = read_arrays(path, summary)
        else:
            part = "one of its tables"
            results, has_posterior = read_early_folder(path, summary), "sampler" in summary
        part = "result.json"
        account_of(results)  # it reads every field that the report needs
        part = "posterior.nc"
        return replace(results, posterior=_posterior(path / part)) if has_posterior else results
    except InputError:
        raise
    except (*_DAMAGE, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        fault = f"lacks {error}" if isinstance(error, KeyError) else "cannot be read"
        fault = "is missing" if isinstance(error, FileNotFoundError) else fault
        raise InputError(
            f"The results in {path} are damaged: {part} {fault}. Restore the folder from a copy, "
            "or run the analysis again."
        ) from error


def _posterior(path: Path) -> "DataTree":
    from xarray import open_datatree  # a slow import, which a maximum is spared

    with open_datatree(path, engine="netcdf4") as data:
        return data.load()
