"""`arrays.npz`: the tree, the columns and whatever else `result.json` cannot hold exactly."""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from shiftbayes.report.folder import FORMAT_VERSION, check_version
from shiftbayes.results.results import Results
from shiftbayes.trees.dated_tree import DatedTree

ARRAYS = "arrays.npz"
_TABLES = ("branches", "tips", "trees")


def write_arrays(folder: Path, results: Results) -> None:
    """Text goes in the JSON `index`, since NumPy would pickle it or trim it."""
    arrays: dict[str, Any] = {}
    index: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "not_finite": list(_not_finite(results.summary, [])),
        "posterior": results.posterior is not None,
        "tree": None,
    }
    if (tree := results.tree) is not None:
        arrays |= {"parents": tree.parents, "ages": tree.ages}
        index["tree"] = [tree.labels, tree.adjustments, tree.file_sha256]
    for table in _TABLES:
        index[table] = {}
        for name, column in getattr(results, table).items():
            if column.dtype == object:
                index[table][name] = column.tolist()
            else:
                index[table][name] = f"{table}_{len(index[table])}"
                arrays[index[table][name]] = column
    arrays["index"] = np.frombuffer(json.dumps(index).encode(), np.uint8)
    np.savez_compressed(folder / ARRAYS, **arrays)


def read_arrays(folder: Path, summary: dict[str, Any]) -> tuple[Results, bool]:
    """The results without their posterior, and whether they had one."""
    with (folder / ARRAYS).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        index = json.loads(arrays["index"].tobytes())
        check_version(index["format_version"], folder)
        branches, tips, trees = (
            {
                name: arrays[one] if isinstance(one, str) else np.array(one, object)
                for name, one in index[table].items()
            }
            for table in _TABLES
        )
        tree = None
        if index["tree"]:
            labels, adjustments, sha256 = index["tree"]
            shape = arrays["parents"], arrays["ages"]
            tree = DatedTree(*shape, tuple(labels), tuple(adjustments), sha256)
    for *path, last, value in index["not_finite"]:
        holder = summary
        for key in path:
            holder = holder[key]
        if holder[last] is not None:
            raise ValueError(f"{ARRAYS} is from another run than result.json")
        holder[last] = value
    return Results(summary, tree, branches, tips, trees=trees), index["posterior"]


def _not_finite(value: Any, path: list[Any]) -> Iterator[list[Any]]:
    """The keys that lead to each number that strict JSON lacks, and then the number."""
    for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
        if isinstance(inner, float) and not math.isfinite(inner):
            yield [*path, key, inner]
        elif isinstance(inner, dict | list | tuple):
            yield from _not_finite(inner, [*path, key])
