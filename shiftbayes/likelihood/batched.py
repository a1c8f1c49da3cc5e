"""Programs whose calls run one by one on a CPU, and side by side on a GPU."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple

import jax
from jax import lax

from shiftbayes.batching import batching
from shiftbayes.devices import chosen, using
from shiftbayes.likelihood.runtime import Program, in_float64
from shiftbayes.likelihood.stacks import Stack, stacks
from shiftbayes.turns import ask, taking_turns

FEWEST, GROWTH = 4, 8  # a batch has 4, 32, 256, ... calls, for each size is compiled anew
MAPPED_AT_ONCE = 512


class Batchable:
    """As `compiled`. Keywords are static. Among tasks that take turns, calls are put together."""

    def __init__(self, function: Callable[..., Any], *static_argnames: str) -> None:
        def side_by_side(*args: Any, **static: Any) -> Any:
            return jax.vmap(partial(function, **static))(*args)

        side_by_side.__name__ = f"many_{function.__name__.lstrip('_')}"  # for profiles
        self._one = Program(function, static_argnames)
        self._many = Program(side_by_side, static_argnames)
        self._bytes: dict[Any, int] = {}

    def __call__(self, *args: Any, **static: Any) -> Any:
        return self.each([args], **static)[0] if taking_turns() else self._one(*args, **static)

    def each(self, calls: Sequence[Any], pool: Executor | None = None, **static: Any) -> list[Any]:
        """The result for each tuple of arguments. One by one, they are shared out to `pool`."""
        if batching().side_by_side and calls:
            return ask(_Server(self, tuple(static.items())), calls)

        def finished(args: Any) -> Any:
            return jax.block_until_ready(self._one(*args, **static))

        return list((pool.map if pool else map)(finished, calls))

    def together(self, calls: Sequence[Any], static: dict[str, Any]) -> list[Any]:
        results: dict[int, Any] = {}
        with using(chosen()._replace(aside=False)):
            for stack in stacks(enumerate(calls)):
                size = self._size(stack, static)
                for part in stack.parts(size):
                    results |= part.by_place(self._many(*part.arguments(size), **static))
        return [results[place] for place in range(len(calls))]

    def _size(self, stack: Stack, static: dict[str, Any]) -> int:
        size, limits = FEWEST, batching()
        while 2 * size < len(stack.rows):
            size *= GROWTH
        if size == FEWEST:
            return size
        kind = chosen().device, stack.structure, stack.shapes, *static.items()
        if kind not in self._bytes:
            few = stack.parts(FEWEST)[0].arguments(FEWEST)
            self._bytes[kind] = self._many.memory(*few, **static) // FEWEST + 1
        return min(size, limits.calls, max(limits.bytes // self._bytes[kind], 1))


class _Server(NamedTuple):
    program: Batchable
    static: tuple[tuple[str, Any], ...]

    def __call__(self, requests: Sequence[Any]) -> list[Any]:
        return self.program.together(requests, dict(self.static))


@in_float64
def kept_ready(data: Any) -> Any:
    """An argument of many calls. It is copied to the device once, unless it is to be stacked."""
    return data if batching().side_by_side else jax.device_put(data)


def mapped(function: Any, rows: Any) -> Any:
    """`lax.map`, with rows side by side if the program is being traced for a GPU."""
    side_by_side = batching(chosen().running_on.platform).side_by_side
    return lax.map(function, rows, batch_size=MAPPED_AT_ONCE if side_by_side else None)
