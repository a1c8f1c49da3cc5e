"""Keeping BLAS from threading work that is too small to gain by it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

# The limit holds for the whole process, so two threads could each restore the other's.
_LIMITING = threading.RLock()
_controller = cache(ThreadpoolController)  # finding the libraries takes longer than the work


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On busy cores, each threaded call spins for milliseconds while it waits for its helpers."""
    with _LIMITING, _controller().limit(limits=1, user_api="blas"):
        yield
