"""Tasks and their outcomes as bytes. An outcome is never a pickle, so reading one runs no code."""

import io
import json
import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle
import jax
import numpy as np
from threadpoolctl import threadpool_limits

from shiftbayes.devices import choose, chosen, using
from shiftbayes.errors import InputError
from shiftbayes.versions import PACKAGES, versions

Task = Callable[[], Any]  # its outcome is plain values and arrays, nested in any way
_ARRAY = "\0array"


def pack(outcome: Any) -> bytes:
    arrays: list[np.ndarray] = []

    def set_aside(array: Any) -> dict[str, int]:
        arrays.append(np.asarray(array))
        return {_ARRAY: len(arrays) - 1}

    file, text = io.BytesIO(), json.dumps(outcome, default=set_aside)
    np.savez(file, *arrays, text=np.frombuffer(text.encode(), np.uint8))
    return file.getvalue()


def unpack(packed: bytes) -> Any:
    with np.load(io.BytesIO(packed)) as file:
        return json.loads(
            file["text"].tobytes(),
            object_hook=lambda one: file[f"arr_{one[_ARRAY]}"] if _ARRAY in one else one,
        )


def single_threaded() -> threadpool_limits:
    """BLAS rounds by its number of threads, and a result must not depend on where it was made."""
    import scipy.linalg  # noqa: F401  # it has a BLAS of its own, limited only if loaded

    return threadpool_limits(1, "blas")


def for_a_worker(task: Task) -> tuple[bytes, dict[str, str], str]:
    """The arguments of `perform`."""
    return cloudpickle.dumps(task), versions(), chosen().for_tasks


def perform(pickled: bytes, wanted: dict[str, str], device: str) -> bytes:
    """What a worker does."""
    if other := [name for name in PACKAGES if versions()[name] != wanted[name]]:
        raise InputError(
            f"A worker has {other[0]} {versions()[other[0]]}, and this machine has "
            f"{wanted[other[0]]}. Install the same versions on both."
        )
    single_threaded()  # for good, since the worker's other threads may be amid tasks
    try:
        choice = choose(device)
    except InputError as error:
        raise InputError(f"A worker lacks the device. {error}") from None
    with using(choice):
        with jax.enable_x64(True):  # or the numbers of a prior would be cut to 32 bits
            task = pickle.loads(pickled)
        return pack(task())
