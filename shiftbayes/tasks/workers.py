"""Workers as processes of this machine."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import jax

from shiftbayes import kept_programs
from shiftbayes.devices import chosen
from shiftbayes.errors import InputError

_INHERITED = (
    "jax_compilation_cache_dir",
    "jax_compilation_cache_max_size",
    "jax_persistent_cache_min_compile_time_secs",
    "jax_cpu_enable_async_dispatch",
    "jax_num_cpu_devices",
    "jax_platforms",
)


class Workers(NamedTuple):
    """`capacity()` is how many tasks can run at once now. It raises if none ever will."""

    executor: Executor
    capacity: Callable[[], int]


@contextmanager
def processes(count: int) -> Iterator[Workers]:
    """They end with the context, or with this process however it ends."""
    context = multiprocessing.get_context("spawn")  # JAX's threads do not survive a fork
    lifeline, held = context.Pipe(duplex=False)
    settings = {name: jax.config.values[name] for name in _INHERITED}
    if chosen().device.platform == "cpu":
        settings["jax_platforms"] = "cpu"  # or each would hold some of a GPU's memory
    executor = ProcessPoolExecutor(
        count, context, _start, (lifeline, settings, kept_programs.folder)
    )
    try:
        yield Workers(executor, lambda: count)
    except BrokenProcessPool:
        raise InputError(
            "A worker process died, perhaps for want of memory. Run again with fewer --workers. "
            'A script that asks for workers needs `if __name__ == "__main__":` around its work.'
        ) from None
    finally:
        held.close()
        executor.shutdown(cancel_futures=True)


def _start(lifeline: Any, settings: dict[str, Any], programs: Any) -> None:
    def end_with_the_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_the_parent, daemon=True).start()
    # By default a process takes three quarters of a GPU's memory, and a second would not fit.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    kept_programs.folder = programs
    for name, value in settings.items():
        jax.config.update(name, value)
