"""Compiled programs on disk, found without tracing them.

JAX's own cache is keyed by the traced program, and tracing is most of a short command's time. Here
the key describes all that tracing could see: the code, the machine, the function and its arguments'
structure and shapes. Whatever cannot be described in full, such as a user's function, is not kept.
"""

import hashlib
import os
import pickle
import platform
import re
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from types import FunctionType
from typing import Any

import jax
import numpy as np
from jax.experimental.serialize_executable import deserialize_and_load, serialize

MOST_BYTES = 500_000_000
_TRACED = ("jax", "jaxlib", "numpyro", "diffrax", "equinox", "numpy", "scipy")
_TRUSTED = ("shiftbayes", "numpyro")

folder: Path | None = None  # set by the command line, which owns its process


class Undescribable(Exception):
    pass


class KeptProgram:
    """Calls `jitted`, which is `function` with the arguments named `static`."""

    def __init__(self, function: Callable[..., Any], jitted: Any, static: tuple[str, ...]) -> None:
        self._function, self._jitted, self._static = function, jitted, static
        self._loaded: dict[Any, Callable[..., Any]] = {}
        self._lock = threading.Lock()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        static = {name: kwargs.pop(name) for name in self._static if name in kwargs}
        if len(static) < len(self._static):
            names = self._function.__code__.co_varnames
            kwargs |= dict(zip(names, args, strict=False))
            args, static = (), static | {n: kwargs.pop(n) for n in self._static if n in kwargs}
        leaves, structure = jax.tree.flatten((args, kwargs))
        kind = (structure, tuple(map(jax.typeof, leaves)), *static.items())
        if kind not in self._loaded:
            with self._lock:  # chains ask for one program at once
                if kind not in self._loaded:
                    self._loaded[kind] = self._program(kind, args, kwargs, static)
        return self._loaded[kind](*args, **kwargs)

    def _program(self, kind: Any, args: Any, kwargs: Any, static: Mapping[str, Any]) -> Any:
        shapes = [(one.shape, str(one.dtype), one.weak_type) for one in kind[1]]
        try:
            words = repr([_circumstances(), describe([self._function, kind[0], shapes, static])])
        except Undescribable:
            return partial(self._jitted, **static)
        assert folder
        name, digest = self._function.__name__.strip("_<>"), hashlib.sha256(words.encode())
        path = folder / f"{name}-{digest.hexdigest()}.program"
        # A file that is absent, damaged or cannot be written costs only time.
        with suppress(Exception):
            return _load(path, kind[0])
        program = self._jitted.lower(*args, **kwargs, **static).compile()
        with suppress(Exception):
            _keep(path, program)
        return program


def describe(value: Any) -> Any:
    """Plain values that are equal only if `value` traces alike, and the same in every process."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return str(value.dtype), value.shape, value.tobytes()
    if isinstance(value, type):
        return value.__module__, value.__qualname__
    if hasattr(value, "description_for_tracing"):
        return describe(type(value)), describe(value.description_for_tracing())
    if isinstance(value, tuple | list):
        return describe(type(value)), list(map(describe, value))
    if type(value) is dict:
        return [(describe(key), describe(value[key])) for key in sorted(value)]
    if isinstance(value, jax.tree_util.PyTreeDef):
        return describe([value.node_data(), value.children()])
    if isinstance(value, FunctionType) and value.__module__.startswith("shiftbayes."):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        place = value.__module__, value.__qualname__, value.__code__.co_firstlineno
        return place, describe([cells, value.__defaults__, value.__kwdefaults__])
    if type(value).__module__.partition(".")[0] in _TRUSTED and hasattr(value, "__dict__"):
        return describe(type(value)), describe(vars(value))
    raise Undescribable


@cache
def _circumstances() -> list[Any]:
    code = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        code.update(path.read_bytes())
    processor = [platform.machine()]
    try:  # a home folder may be shared by machines with different instructions
        processor += re.findall(r"(?m)^(?:flags|Features).*", Path("/proc/cpuinfo").read_text())[:1]
    except OSError:
        processor.append(platform.node())
    settings = {name: repr(one) for name, one in jax.config.values.items() if "cache" not in name}
    versions = [sys.version, *map(version, _TRACED)]
    return [code.hexdigest(), processor, versions, settings, os.environ.get("XLA_FLAGS")]


def _load(path: Path, arguments: Any) -> Any:
    content = path.read_bytes()
    if hashlib.sha256(content[32:]).digest() != content[:32]:
        raise ValueError(f"{path} is damaged")
    executable, results = pickle.loads(content[32:])
    if b"lapack_" in executable:
        _prepare_lapack()
    program = deserialize_and_load(executable, arguments, results, "cpu", jax.devices("cpu")[:1])
    path.touch()
    return program


@cache
def _prepare_lapack() -> None:
    """JAX finds LAPACK's routines when it first lowers a call to one."""
    jax.jit(jax.lax.linalg.cholesky).lower(np.eye(1))


def _keep(path: Path, program: Any) -> None:
    """A file appears whole, so processes need no lock. The least recently used make room."""
    executable, _, results = serialize(program)
    content = pickle.dumps((executable, results))
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{os.getpid()}-{path.name}")
    scratch.write_bytes(hashlib.sha256(content).digest() + content)
    scratch.replace(path)
    files = sorted(
        (one.stat().st_mtime, one.stat().st_size, one) for one in path.parent.glob("*.program")
    )
    room = MOST_BYTES
    for _, size, one in reversed(files):
        if (room := room - size) < 0:
            one.unlink()
