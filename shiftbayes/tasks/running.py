"""Running what is not yet on the shelf. Only a few tasks are in memory at a time."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from shiftbayes.errors import whole_number
from shiftbayes.progress import counted
from shiftbayes.tasks.cluster import cluster
from shiftbayes.tasks.packing import Task, for_a_worker, pack, perform, single_threaded
from shiftbayes.tasks.shelf import Checkpoint, Shelf
from shiftbayes.tasks.workers import Workers, processes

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
        self, names: Sequence[str], task_of: Callable[[str], Task], shelf: Shelf, description: str
    ) -> None:
        """Afterwards `shelf` has the outcome of every name's task."""
        workers = whole_number(self.workers, "The number of workers", 1)
        if not (left := [name for name in names if name not in shelf]):
            return
        if self.scheduler is None:
            outcomes = _here(left, task_of, workers)
        else:
            outcomes = _shared_out(left, task_of, cluster(self.scheduler))
        try:
            for _ in counted(left, len(left), description, self.progress):
                shelf.put(*next(outcomes))
        finally:
            outcomes.close()  # type: ignore[attr-defined]


HERE = Runner()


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
