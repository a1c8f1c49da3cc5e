"""Which device does the work. JAX keeps that by thread, so threads and workers must be told."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, wraps
from numbers import Integral
from typing import Any, NamedTuple, ParamSpec, TypeVar

import jax

from shiftbayes.errors import InputError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

AUTO = "auto"
# From these numbers on, "auto" takes a GPU. They are estimates: see docs/gpu.md.
LARGE = {"chains": 256, "replicates": 4096, "trees": 64}


class Choice(NamedTuple):
    """The `device` of this process, and the name of the one that its tasks are to use.

    With `aside`, only batches go to the device, and all else stays on the CPU.
    """

    device: Any
    for_tasks: str
    aside: bool = False

    @property
    def running_on(self) -> Any:
        return (devices_of("cpu") or [self.device])[0] if self.aside else self.device


_choice: ContextVar[Choice | None] = ContextVar("shiftbayes_device", default=None)


@cache
def devices_of(platform: str) -> list[Any]:
    try:
        return jax.local_devices(backend=platform)
    except RuntimeError:
        return []


def _spelled(name: Any) -> str:
    """As "auto", or as a platform and a number."""
    match = isinstance(name, str) and re.fullmatch(
        r"auto|(cpu|gpu|cuda)(?::([0-9]{1,6}))?", name.strip().lower()
    )
    if not match:
        raise InputError(
            f"The device must be 'auto', 'cpu', 'gpu' or a numbered one such as 'gpu:1', not "
            f"{name!r}."
        )
    return f"{match[1].replace('cuda', 'gpu')}:{int(match[2] or 0)}" if match[1] else AUTO


def _named(name: str) -> Any:
    platform, number = name.split(":")
    if int(number) < len(present := devices_of(platform)):
        return present[int(number)]
    if present:
        raise InputError(
            f"There is no device {name}. JAX finds {', '.join(map(_name_of, present))}."
        )
    if platform == "cpu":
        raise InputError("JAX has been set to use no CPU. Add cpu to JAX_PLATFORMS, or unset it.")
    raise InputError(
        "JAX finds no GPU. It needs an NVIDIA card with its driver, and shiftbayes with its cuda "
        "extra: pip install '.[cuda]'. Or choose the device 'cpu' or 'auto'."
    )


def _name_of(device: Any) -> str:
    for platform in ("gpu", "cpu"):
        if device in (present := devices_of(platform)):
            return f"{platform}:{present.index(device)}"
    return AUTO  # a user's own, of another kind


def choose(name: str = AUTO, *, large: bool = False, remote: bool = False) -> Choice:
    """Under "auto", an enclosing choice holds, or the user's `jax.default_device`.

    Args:
        name: As the user gave it.
        large: Whether the work is worth a GPU.
        remote: Whether tasks go to a cluster. It is then the workers that need the device.
    """
    name, enclosing = _spelled(name), _choice.get()
    if remote:
        return Choice(choose().device, enclosing.for_tasks if enclosing and name == AUTO else name)
    if name != AUTO:
        return Choice(_named(name), name)
    if enclosing:
        return enclosing
    if (own := jax.default_device.value) is not None:
        device = devices_of(own)[0] if isinstance(own, str) else own
    else:
        device = ((large and devices_of("gpu")) or devices_of("cpu") or jax.local_devices())[0]
    return Choice(device, _name_of(device))


def chosen() -> Choice:
    """Outside any analysis, it is the choice for small work."""
    return _choice.get() or choose()


def _as_default(device: Any) -> AbstractContextManager[Any]:
    # JAX compiles afresh under each default, even one that names the device it would have taken.
    needless = jax.default_device.value is None and device == jax.local_devices()[0]
    return nullcontext() if needless else jax.default_device(device)


@contextmanager
def using(choice: Choice) -> Iterator[None]:
    token = _choice.set(choice)
    try:
        with _as_default(choice.running_on):
            yield
    finally:
        _choice.reset(token)


def on_device(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run `function` where its keyword `device` says, given any `scheduler` and `LARGE` counts."""

    @wraps(function)
    def wrapped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        given: dict[str, Any] = kwargs
        if "device" not in given and _choice.get() and "scheduler" not in given:
            return function(*args, **kwargs)
        large = any(
            isinstance(given.get(counted), Integral) and given[counted] >= least
            for counted, least in LARGE.items()
        )
        remote = given.get("scheduler") is not None
        with using(choose(given.get("device", AUTO), large=large, remote=remote)):
            return function(*args, **kwargs)

    return wrapped


def description() -> str:
    """Of the device in use, for a record: "cpu", "cpu:1", or "gpu:0" and its make."""
    device = chosen().device
    if (name := _name_of(device)).startswith("cpu"):
        return name.removesuffix(":0")
    return device.device_kind if name == AUTO else f"{name} ({device.device_kind})"


class Threads(ThreadPoolExecutor):
    """A pool whose work runs on the device of the thread that submits it."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        choice = chosen()

        def work() -> Any:
            with using(choice):
                return function(*args, **kwargs)

        return super().submit(work)
