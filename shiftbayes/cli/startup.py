"""What shortens a command's start. Only the command line does this: it owns its process."""

import atexit
import ctypes
import gc
import logging
import os
import platform
import warnings
from pathlib import Path


def use_compile_cache() -> None:
    """Keep compiled programs on disk. A cache that cannot be used costs time only."""
    import jax
    import platformdirs

    from shiftbayes import kept_programs

    # A search makes thousands of tiny calls, and handing each to another thread doubles its time.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if not jax.config.values["jax_compilation_cache_dir"]:
        folder = os.environ.get("SHIFTBAYES_CACHE") or platformdirs.user_cache_dir("shiftbayes")
        # Never both: a program that came from JAX's cache cannot be saved again.
        if jax.default_backend() == "cpu":
            kept_programs.folder = Path(folder, "programs")
        else:
            jax.config.update("jax_compilation_cache_dir", folder)
            # With a limit, JAX also locks the folder against other processes.
            jax.config.update("jax_compilation_cache_max_size", kept_programs.MOST_BYTES)
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it has a cache too


def let_idle_threads_sleep() -> None:
    """OpenBLAS's would spin after each call, on the cores that JAX needs."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


def release_memory() -> None:
    """glibc keeps what the compiler's threads freed, and the figures would come on top of it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def collect_garbage_rarely() -> None:
    """Importing and tracing make millions of objects that live on. Checking them takes seconds."""
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
