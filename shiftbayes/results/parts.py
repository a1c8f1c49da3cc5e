"""What every kind of analysis adds to its summary."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftbayes.finding.bands import named
from shiftbayes.model.age_rules import Floats
from shiftbayes.results.regime_rows import Row
from shiftbayes.results.results import Curves


class Parts(NamedTuple):
    """As in `Results`; the summary's `regimes`; and a `note` on its rates through time."""

    branches: dict[str, NDArray[Any]]
    tips: dict[str, NDArray[Any]]
    curves: dict[str, Curves]
    regimes: list[Row]
    note: str = ""


def moments(draws: Floats) -> Floats:
    """The mean and the variance over the last axis. Draws that are all alike give exactly 0."""
    first = draws[..., :1]
    return np.array([first[..., 0] + (draws - first).mean(axis=-1), (draws - first).var(axis=-1)])


def tip_columns(tips: Floats, *, spread: bool) -> dict[str, NDArray[Any]]:
    """From means and variances, by rate and tip."""
    deviations = named(np.sqrt(np.maximum(tips[1], 0))) if spread else {}
    return named(tips[0]) | {f"{name}_sd": values for name, values in deviations.items()}


def lineages_at(ages: Floats, bottoms: Floats, tops: Floats, groups: Any, count: int) -> Any:
    """By group and age, the branches from whose bottom to before whose top it lies."""
    steps = np.zeros((count, len(ages) + 1), int)
    for ends, change in ((tops, 1), (bottoms, -1)):
        np.add.at(steps, (groups, np.searchsorted(-ages, -ends, "right")), change)
    return steps.cumsum(axis=1)[:, :-1]
