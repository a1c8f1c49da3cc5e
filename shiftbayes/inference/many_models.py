"""One analysis of many models, a batch at a time, so that they need little memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TypeVar

from shiftbayes.batching import MOST_TIPS, Batching, batching
from shiftbayes.devices import choose, using
from shiftbayes.model.model import Model

Result = TypeVar("Result")


def batch_by_batch(
    analysis: Callable[[list[Model]], list[Result]],
    models: Iterable[Model],
    device: str,
    large: int,
    size_of: Callable[[Batching], int],
) -> Iterator[Result]:
    """`large` models are worth a GPU. An absent device is refused at once."""
    if_few, if_many = choose(device), choose(device, large=True)

    def results(left: Iterator[Model]) -> Iterator[Result]:
        ahead = deque(_taken(left, large) if if_few != if_many else ())
        choice = if_many if len(ahead) == large else if_few
        left = chain((ahead.popleft() for _ in range(len(ahead))), left)
        while batch := _taken(left, size_of(batching(choice.device.platform))):
            with using(choice):  # not across a yield, where it would hold for the caller's code
                found = analysis(batch)
            yield from found

    return results(iter(models))


def _taken(models: Iterator[Model], most: int) -> list[Model]:
    taken, tips = [], 0
    for model in models:
        taken.append(model)
        tips += model.tree.tips
        if len(taken) == most or tips >= MOST_TIPS:
            break
    return taken
