"""The posteriors of many models. On a GPU, all their chains run in one program."""

import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any

from xarray import DataTree

from shiftbayes.batching import batching
from shiftbayes.devices import LARGE
from shiftbayes.inference.many_models import batch_by_batch
from shiftbayes.inference.posterior import sample
from shiftbayes.model.model import Model
from shiftbayes.seeds import resolve_seed, seed_of
from shiftbayes.turns import in_turns


def sample_many(
    models: Iterable[Model], *, seed: int | None = None, device: str = "auto", **options: Any
) -> Iterator[DataTree]:
    """What `sample` gives for each model, in order, each with its own verdict and warning.

    Args:
        models: Any number. A generator of them needs little memory.
        seed: Repeats a run. Each model's own seed follows from it and from the model's place.
        device: "auto", "cpu", "gpu", or such as "gpu:1". See docs/gpu.md.
        options: The other keywords of `sample`, but for `progress`.
    """
    seeds = map(partial(seed_of, resolve_seed(seed)), itertools.count())

    def posteriors(batch: list[Model]) -> list[DataTree]:
        tasks = [partial(sample, one, seed=next(seeds), progress=False, **options) for one in batch]
        return in_turns(tasks) if batching().side_by_side else [task() for task in tasks]

    return batch_by_batch(posteriors, models, device, LARGE["trees"], attrgetter("tasks"))
