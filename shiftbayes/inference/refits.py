"""Maxima on trees simulated from a fit, in blocks that can run anywhere."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from shiftbayes.batching import batching_of_tasks
from shiftbayes.inference.batches import PointEstimate, maximize_many
from shiftbayes.inference.replicates import replicates_of, scenario_of
from shiftbayes.model.model import Model
from shiftbayes.tasks.packing import Task
from shiftbayes.tasks.running import Runner
from shiftbayes.tasks.shelf import Shelf


def refits(
    models: Sequence[Model],
    params: Mapping[str, float],
    replicates: int,
    starts: int,
    runner: Runner,
    shelf: Shelf,
) -> list[PointEstimate]:
    """Each of `models` in turn, on each tree that is simulated from the last of them at `params`.

    A tree depends only on the shelf's seed and on its own number.
    """
    limits = batching_of_tasks()
    size = limits.costly_models if any(model.hidden_species for model in models) else limits.models
    blocks = [range(replicates)[first : first + size] for first in range(0, replicates, size)]
    named = {f"{block.start}-{block.stop}": block for block in blocks}

    def task_of(name: str) -> Task:
        return partial(_refit, models, params, shelf.seed, named[name], starts)

    runner.run(list(named), task_of, shelf, f"Bootstrap, in blocks of {size}")
    return [PointEstimate(*fit) for name in named for fit in shelf[name]]


def _refit(
    models: Sequence[Model], params: Mapping[str, float], seed: int, numbers: range, starts: int
) -> list[Any]:
    scenario = scenario_of(models[-1], params)
    asked = (model for n in numbers for model in replicates_of(models, scenario, seed, n))
    return list(maximize_many(asked, starts=starts))
