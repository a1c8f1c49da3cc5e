"""Posterior predictive checks: does the fitted model make trees like the real one?"""

from typing import TYPE_CHECKING, Any

import numpy as np

from shiftbayes.errors import InputError, SimulationLimitError, whole_number
from shiftbayes.inference.replicates import scenario_of
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.model import Model
from shiftbayes.model.shift import MappedShift
from shiftbayes.progress import counted
from shiftbayes.seeds import resolve_seed
from shiftbayes.trees.dated_tree import DatedTree

if TYPE_CHECKING:
    from xarray import DataTree

AGES = 41
MOST_SKIPPED = 0.01  # of the replicates; more would cut into the 95% range


def posterior_predictive(
    model: Model,
    posterior: "DataTree",
    *,
    replicates: int = 1000,
    seed: int | None = None,
    progress: bool | None = None,
) -> dict[str, Any]:
    """Compare the tree with trees that are each simulated from one draw of the posterior.

    Args:
        model: The model that was sampled.
        posterior: What `sample` returned for it.
        replicates: How many trees to simulate.
        seed: Repeats a result.
        progress: Whether to show a progress bar. By default it shows on a terminal.

    Returns:
        Plain values. `lineages` (through time, at `ages`), `tips` and, for a named lineage,
        `clade_size` (with several shifts, `clade_size_S1` and so on) each have the `observed`
        count, the simulated `median` and 95% range from `lower` to `upper`, and `tail`, the
        two-sided chance of so extreme a count. `skipped` draws were beyond the simulator's limits.

    Raises:
        InputError: Over 1% of the draws were.
    """
    model.refuse_states("posterior_predictive")
    replicates, seed = whole_number(replicates, "The number of replicates", 1), resolve_seed(seed)
    free = model.parameters.free_values(posterior["posterior"].data_vars)  # type: ignore[arg-type]
    draws = np.array([values.to_numpy().ravel() for values in free]).T
    ages = np.linspace(model.stem_age or model.tree.crown_age, 0, AGES)
    lineages, sizes, skipped = [], [], 0
    chosen = np.random.default_rng(seed).choice(draws, replicates)
    for number, draw in enumerate(counted(chosen, replicates, "Simulating", progress)):
        named = dict(zip(model.parameters.free_names, draw, strict=True))
        try:
            run = scenario_of(model, model.parameters.complete(named)).run(seed, number)
        except SimulationLimitError:
            skipped += 1
            if skipped > MOST_SKIPPED * replicates:
                raise InputError(
                    f"Over {MOST_SKIPPED:.0%} of the posterior's draws give a process that is too "
                    "large, or too rarely survives, to simulate. Leave out the predictive check."
                ) from None
            continue
        lineages.append(_lineages_at(run.tree, ages))
        spans = {s.name: [run.tree.label_positions[tip] for tip in s.tips] for s in run.shifts}
        sizes.append({name: span[-1] - span[0] + 1 for name, span in spans.items()})

    check = {
        "replicates": replicates,
        "skipped": skipped,
        "seed": seed,
        "ages": ages.tolist(),
        "lineages": _against(_lineages_at(model.tree, ages), np.array(lineages)),
        "tips": _against(model.tree.tips, np.array(lineages)[:, -1]),
    }
    for shift in model.shifts:
        if isinstance(shift, MappedShift):
            key = "clade_size" + f"_{shift.name}" * (len(model.shifts) > 1)
            check[key] = _against(shift.size, np.array([size[shift.name] for size in sizes]))
    return check


def _lineages_at(tree: DatedTree, ages: Floats) -> np.ndarray:
    return 1 + np.searchsorted(-tree.split_ages(), -ages, side="right")


def _against(observed: Any, simulated: np.ndarray) -> dict[str, Any]:
    lower, median, upper = np.quantile(simulated, [0.025, 0.5, 0.975], axis=0)
    rarer = np.minimum((simulated <= observed).sum(axis=0), (simulated >= observed).sum(axis=0))
    tail = np.minimum(2 * (rarer + 1) / (len(simulated) + 1), 1.0)
    found = {"observed": observed, "median": median, "lower": lower, "upper": upper, "tail": tail}
    return {key: np.asarray(value).tolist() for key, value in found.items()}
