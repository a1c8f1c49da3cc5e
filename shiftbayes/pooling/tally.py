"""The numbers in many trees' summaries, as one array for each."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from shiftbayes.model.age_rules import Floats

Path = tuple[str | int, ...]
FIELDS = (
    *("converged", "parameters", "derived", "log_likelihood", "aic", "unobserved_probability"),
    *("log_bayes_factor", "log_bayes_factor_error", "sensitivity", "likelihood_ratio"),
    *("shift_probability", "shift_count", "sampler"),
)


class Tally:
    """`tally["parameters", "mu_M", "estimate"]` has an entry for each tree, or NaN."""

    def __init__(self, trees: int) -> None:
        self._trees, self._columns = trees, dict[Path, Floats]()

    def add(self, place: int, summary: Mapping[str, Any]) -> None:
        kept = {field: summary[field] for field in FIELDS if field in summary}
        kept["regimes"] = {row["name"]: row for row in summary["regimes"]}
        kept["age"] = {
            key: summary.get("age", {}).get(key) for key in ("estimate", "lower", "upper")
        }
        for path, value in _numbers(kept, ()):
            if path not in self._columns:
                self._columns[path] = self[path]
            self._columns[path][place] = value

    def __getitem__(self, path: Path | str) -> Floats:
        found = self._columns.get((path,) if isinstance(path, str) else path)
        return np.full(self._trees, np.nan) if found is None else found

    def ends(self, *path: str) -> list[Floats]:
        return [self[*path, key] for key in ("estimate", "lower", "upper")]

    def lists(self, *path: str | int) -> Floats:
        """By tree and place in the list, with zeros after the end of a shorter one."""
        length = sum(one[:-1] == path for one in self._columns)
        return np.nan_to_num([self[*path, place] for place in range(length)]).T


def _numbers(value: Any, path: Path) -> Iterator[tuple[Path, float]]:
    if isinstance(value, int | float):
        yield path, value
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _numbers(inner, (*path, key))
