"""All that tables, figures and the report are made from."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftbayes.trees.dated_tree import DatedTree

if TYPE_CHECKING:
    from xarray import DataTree

RATES = ("speciation", "extinction", "net")
WHOLE_TREE = ""  # no regime can have this name


class Curves(NamedTuple):
    """Rates through time.

    Attributes:
        ages: The oldest first.
        draws: By draw, rate in `RATES`, and age; NaN where the regime had not begun. A single draw
            is an estimate without a band.
    """

    ages: NDArray[np.float64]
    draws: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Results:
    """An analysis, ready to be saved or drawn.

    Attributes:
        summary: What `result.json` holds.
        tree: The tree; of a sample of trees, the one that is shown. None only for a fit that was
            saved without it.
        branches: Arrays with an entry for each node, on the branch above it. Its mean `speciation`,
            `extinction` and `net` rate are always there, and are NaN where unknown.
        tips: Those rates today, in the order of the tree's labels; and their `_sd`, if known.
        posterior: ArviZ data, if the analysis drew any.
        trees: Of a sample of trees, arrays with an entry for each.
        curves: The draws behind the summary's `rates_through_time`, for `WHOLE_TREE` and by regime.
            They are not saved.
    """

    summary: dict[str, Any] = field(repr=False)
    tree: DatedTree | None
    branches: dict[str, NDArray[Any]] = field(repr=False)
    tips: dict[str, NDArray[Any]] = field(repr=False)
    posterior: "DataTree | None" = field(default=None, repr=False)
    trees: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False)
    curves: dict[str, Curves] = field(default_factory=dict, repr=False)
