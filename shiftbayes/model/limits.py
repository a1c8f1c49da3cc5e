"""How many states a community is computed on."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from shiftbayes.errors import InputError, listing, whole_number
from shiftbayes.likelihood.count_grid import count_grid
from shiftbayes.likelihood.uniformization import Effort
from shiftbayes.model.age_rules import size_class
from shiftbayes.model.communities import Limits, Makeup
from shiftbayes.model.lineages import Lineages
from shiftbayes.model.missing import missing_in
from shiftbayes.model.placement import Placed
from shiftbayes.model.shift import UnmappedShift, check_regimes

if TYPE_CHECKING:
    from shiftbayes.model.model import Model

MOST_HIDDEN, MOST_SHARED_HIDDEN, MOST_STATES = 32_768, 256, 2**21
MOST_WORK = 3e10  # states times jumps: about a minute
ROUGHER, ROUGHER_GRID = 7 / 8, 3 / 4  # of the states, in a check
ALARM = -12.0  # for `log_odds_of_crowding`, which is generous
RESOLUTION = "*"  # among the regimes' names, it stands for the series and the conditioning's grid


class TooLargeError(InputError):
    """A likelihood needs more states than there is time for."""


class _Checked(dict[str, Any]):
    """Bounds that a model took. One derived from it may have lost some of these regimes."""


def check_bounds(given: Any, regimes: Collection[str]) -> Any:
    if not isinstance(given, Mapping) or isinstance(given, _Checked):
        return given
    check_regimes(given, regimes, "Hidden species")
    return _Checked(given)


def hidden_bounds(
    given: Any, groups: list[list[str]], lineages: Lineages, shifts: Sequence[Placed]
) -> dict[str, int]:
    """By regime: as `given`, or else enough for moderate turnover."""
    names = [name for group in groups for name in group]
    chosen = dict(given) if isinstance(given, Mapping) else dict.fromkeys(names, given)
    unmapped = any(isinstance(shift, UnmappedShift) for shift in shifts)
    sizes = dict(
        zip(lineages.regimes(shifts), map(len, lineages.splits_by_regime(shifts)), strict=True)
    )
    bounds = {}
    for group in groups:
        for name in group:
            tips = lineages.tree.tips if unmapped else sizes[name] + 1
            missing = missing_in(lineages.missing, name)
            if chosen.get(name) is None:
                unsampled = missing + 1.5 * tips * (1 / lineages.sampling[name] - 1)
                spare = (30, 16, 8)[min(len(group), 3) - 1]
                wanted = (1.2 * unsampled + 0.14 * tips + spare) / ROUGHER
            else:
                wanted = whole_number(chosen[name], "The bound on hidden species", 1)
            wanted = max(wanted, (missing + 2) / ROUGHER)
            bounds[name] = size_class(math.ceil(wanted), *((32, 2) if len(group) == 1 else (8, 2)))
    return bounds


def limits_of(model: "Model", *rougher: str, checked: bool = True) -> tuple[Limits, ...]:
    """Of each community, with fewer states for the `rougher` regimes, or `RESOLUTION`.

    The shapes stay the same, so that a check compiles nothing.
    """
    counting, bounds, resolution = model.counting, model.hidden_species, model.resolution
    lineages, condition = model.lineages, model.condition
    found = []
    fine = ROUGHER_GRID if RESOLUTION in rougher else 1.0
    for group, makeup in zip(counting.groups, counting.makeups, strict=True):
        shape = tuple(bounds[name] for name in group)
        states, grid = math.prod(shape), None
        if (
            max(shape) > (MOST_HIDDEN if len(group) == 1 else MOST_SHARED_HIDDEN)
            or states > MOST_STATES
        ):
            raise _too_large(group, f"follow {' x '.join(f'{n:,}' for n in shape)} hidden species")
        if makeup.dependent and condition != "none":
            exact, graded = (resolution * nodes for nodes in _nodes(makeup))
            blocks = 2 + makeup.parents.count(0) * (makeup.crown and condition != "all")
            if (cells := blocks * (exact + graded) ** len(group)) > MOST_STATES:
                raise _too_large(group, f"condition on a grid of {cells:,} states")
            sampling = lineages.sampling[group[0]]
            grid = count_grid(
                exact + graded, int(fine * exact), int(fine * graded), sampling, blocks
            )
        species = lineages.tree.tips + sum(shape)
        budget = min(min(resolution, 8) ** 2 * (1e5 + 200 * species), MOST_WORK / states)
        depth = (18 + 3 * min(math.log2(resolution), 7)) * (1 + fine) / 2
        used = [int(bounds[name] * (ROUGHER if name in rougher else 1)) for name in group]
        effort = Effort(
            *np.array([depth, budget, ALARM if set(group) & set(rougher) else np.inf, 0])
        )
        effort = effort if checked and makeup.dependent else replace(effort, alarm=None)
        found.append(Limits(np.array(used), effort, grid, shape))  # type: ignore[arg-type]
    return tuple(found)


def _nodes(makeup: Makeup) -> tuple[int, int]:
    """Exact and graded. Where regimes compete, the chances are less smooth in their numbers."""
    return {1: (16, 32), 2: (32, 16)}.get(len(makeup.regimes), (12, 4))


def _too_large(group: list[str], need: str) -> TooLargeError:
    remedy = "Give each regime its own K" if len(group) > 1 else "Use constant rates and a fraction"
    return TooLargeError(
        f"The likelihood of {listing(group)} would have to {need}, which is past the limit. "
        f"{remedy}, fit a smaller or better sampled clade, or give lower rates or narrower priors."
    )
