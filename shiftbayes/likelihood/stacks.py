"""Many calls' arguments as arrays with a row for each call, and their results apart again."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np


class Stack(NamedTuple):
    """Calls whose arguments have one structure and the same shapes. `rows` has their leaves."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]
    places: list[int]
    rows: list[list[Any]]

    def parts(self, size: int) -> list["Stack"]:
        cuts = (slice(first, first + size) for first in range(0, len(self.rows), size))
        return [self._replace(places=self.places[cut], rows=self.rows[cut]) for cut in cuts]

    def arguments(self, size: int) -> Any:
        """Filled up with copies of the first call, so that few sizes are compiled."""
        filled = np.arange(size) * (np.arange(size) < len(self.rows))
        columns = zip(*self.rows, strict=True)
        return self.structure.unflatten([np.array(column)[filled] for column in columns])

    def by_place(self, results: Any) -> dict[int, Any]:
        """Each call's own, as NumPy values."""
        structure: Any
        leaves, structure = jax.tree.flatten(jax.device_get(results))
        rows = map(structure.unflatten, zip(*leaves, strict=True))
        return dict(zip(self.places, rows, strict=False))


def stacks(calls: Iterable[tuple[int, Any]]) -> list[Stack]:
    """From each call's place and arguments."""
    alike: dict[Any, Stack] = {}
    for place, arguments in calls:
        leaves, structure = jax.tree.flatten(arguments)
        kind = structure, tuple(getattr(leaf, "shape", ()) for leaf in leaves)
        stack = alike.setdefault(kind, Stack(*kind, [], []))
        stack.places.append(place)
        stack.rows.append(leaves)
    return list(alike.values())
