"""Running what is not yet on the shelf. Only a few tasks are in memory at a time."""

import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shiftbayes.errors import ConvergenceWarning, whole_number
from shiftbayes.progress import counted
from shiftbayes.tasks.cluster import cluster
from shiftbayes.tasks.packing import Task, for_a_worker, pack, perform, single_threaded, unpack
from shiftbayes.tasks.shelf import Checkpoint, Shelf
from shiftbayes.tasks.workers import Workers, processes
from shiftbayes.turns import in_turns

WORTH_PROCESSES = 30.0  # seconds of work left; each process takes several to start

Outcomes = Iterator[tuple[str, bytes]]


class Runner(NamedTuple):
    """Where tasks run: on the `scheduler`'s cluster, or in at most `workers` processes here."""

    scheduler: Any = None
    workers: int = 1
    checkpoint: Checkpoint = None
    progress: bool | None = False

    @contextmanager
    def shelf(self, identity: Any, seed: int | None) -> Iterator[Shelf]:
        """Without a checkpoint, the work is kept only until the context ends."""
        with tempfile.TemporaryDirectory(prefix="shiftbayes-") as scratch:
            yield Shelf(Path(self.checkpoint or scratch), identity, seed)

    def run(
        self,
        names: Sequence[str],
        task_of: Callable[[str], Task],
        shelf: Shelf,
        description: str,
        at_once: int = 1,
    ) -> None:
        """Afterwards `shelf` has the outcome of every name's task. `at_once` of them take turns."""
        workers = whole_number(self.workers, "The number of workers", 1)
        if not (left := [name for name in names if name not in shelf]):
            return
        groups = {left[n]: left[n : n + at_once] for n in range(0, len(left), at_once)}

        def group_of(first: str) -> Task:
            return partial(_packed_in_turns, list(map(task_of, groups[first])))

        work = list(groups), group_of if at_once > 1 else task_of
        if self.scheduler is None:
            outcomes = _here(*work, workers)
        else:
            outcomes = _shared_out(*work, cluster(self.scheduler))
        each = _ungrouped(outcomes, groups) if at_once > 1 else outcomes
        try:
            for _ in counted(left, len(left), description, self.progress):
                shelf.put(*next(each))
        finally:
            outcomes.close()  # type: ignore[attr-defined]


HERE = Runner()


def _packed_in_turns(tasks: Sequence[Task]) -> list[Any]:
    def packed(task: Task) -> Any:
        return np.frombuffer(pack(task()), np.uint8)

    # Outcomes hold their verdicts. A task's own filter would be undone when another one ends.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return in_turns([partial(packed, task) for task in tasks])


def _ungrouped(outcomes: Outcomes, groups: dict[str, list[str]]) -> Outcomes:
    for first, packed in outcomes:
        yield from zip(groups[first], map(bytes, unpack(packed)), strict=True)


def _here(names: Sequence[str], task_of: Callable[[str], Task], workers: int) -> Outcomes:
    """In this process, until a task's time shows that more processes would pay."""
    for done, name in enumerate(names, 1):
        start, start_busy = time.perf_counter(), time.process_time()
        with single_threaded():
            packed = pack(task_of(name)())
        seconds, busy = time.perf_counter() - start, time.process_time() - start_busy
        yield name, packed
        left = len(names) - done
        count = min(round(workers / max(busy / seconds, 1)), left)
        # The first task's time may be that of compiling.
        if count > 1 and seconds * (left if done > 1 else 1) > WORTH_PROCESSES:
            yield from _shared_out(names[done:], task_of, processes(count))
            return


def _shared_out(
    names: Sequence[str], task_of: Callable[[str], Task], place: AbstractContextManager[Workers]
) -> Outcomes:
    waiting, running, left = iter(names), dict[Future[bytes], str](), len(names)
    with place as workers:
        while left:
            for name in islice(waiting, max(2 * workers.capacity() + 2 - len(running), 0)):
                running[workers.executor.submit(perform, *for_a_worker(task_of(name)))] = name
            finished = wait(running, timeout=1, return_when=FIRST_COMPLETED).done
            # What succeeded is kept before a failure is raised.
            for future in sorted(
                finished, key=lambda one: one.cancelled() or bool(one.exception())
            ):
                yield running.pop(future), future.result()
                left -= 1
