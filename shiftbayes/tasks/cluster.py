"""Workers of a Dask cluster. Its scheduler gives a lost worker's tasks to the others."""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

from shiftbayes.errors import InputError
from shiftbayes.tasks.workers import Workers

CONNECTING, NOTICE, PATIENCE = 10, 5, 1800  # seconds


@contextmanager
def cluster(scheduler: Any) -> Iterator[Workers]:
    """From the scheduler's address, or from a `distributed.Client`, which is left open."""
    try:
        import distributed
    except ImportError:
        raise InputError(
            "A scheduler needs Dask. Install shiftbayes with its extra: pip install '.[dask]'."
        ) from None
    with ExitStack() as stack:
        client = scheduler
        if not isinstance(scheduler, distributed.Client):
            try:
                client = distributed.Client(
                    str(scheduler), timeout=CONNECTING, set_as_default=False
                )
            except (OSError, ValueError):
                raise InputError(
                    f"No Dask scheduler answers at {scheduler!r}. Start one with `dask scheduler`, "
                    "and give the address that it prints, such as tcp://127.0.0.1:8786."
                ) from None
            stack.callback(client.close)
        executor = client.get_executor(pure=False)
        stack.callback(executor.shutdown, wait=False)
        try:
            yield Workers(executor, _Census(client))
        except distributed.KilledWorker:
            raise InputError(
                "One task was on several workers when they died, perhaps for want of memory. "
                "Give each worker more, and run again."
            ) from None
        except (OSError, CancelledError) as error:
            raise InputError(
                f"The Dask scheduler was lost ({type(error).__name__}). Restart it, and run again."
            ) from None


class _Census:
    """The cluster's threads. There may be none for a time, while workers wait in a queue."""

    def __init__(self, client: Any) -> None:
        self._client, self._seen, self._told = client, time.monotonic(), False

    def __call__(self) -> int:
        if self._client.status != "running":
            raise ConnectionError
        if threads := sum(self._client.nthreads().values()):
            self._seen, self._told = time.monotonic(), False
        elif (waited := time.monotonic() - self._seen) > PATIENCE:
            raise InputError(
                f"The Dask scheduler has had no worker for {PATIENCE // 60} minutes. Start some "
                "with `dask worker`, and run again."
            )
        elif waited > NOTICE and not self._told:
            self._told = True
            logging.getLogger(__name__).warning(
                "The Dask scheduler has no worker. Waiting for one."
            )
        return threads
