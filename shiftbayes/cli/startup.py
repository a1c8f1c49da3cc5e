"""What shortens a command's start. Only the command line does this: it owns its process."""

import atexit
import gc
import logging
import os
import warnings

CACHE_BYTES = 500_000_000


def use_compile_cache() -> None:
    """Keep compiled programs on disk. A cache that cannot be used costs time only."""
    import jax
    import platformdirs

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = os.environ.get("SHIFTBAYES_CACHE") or platformdirs.user_cache_dir("shiftbayes")
        jax.config.update("jax_compilation_cache_dir", folder)
        # With a limit, JAX also locks the folder against other processes.
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
    # A search makes thousands of tiny calls, and handing each to another thread doubles its time.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it has a cache too


def collect_garbage_rarely() -> None:
    """Importing and tracing make millions of objects that live on. Checking them takes seconds."""
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
