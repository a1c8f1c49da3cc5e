"""How likelihoods are run: compiled and in 64 bits, without changing the host's JAX settings."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp

from shiftbayes import kept_programs
from shiftbayes.devices import chosen, devices_of, on_device

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def in_float64(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run `function` with JAX in 64-bit mode. Threads that it starts need this again."""

    @wraps(function)
    def wrapped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with jax.enable_x64(True):
            return function(*args, **kwargs)

    return wrapped


class Program:
    """`jax.jit` for a whole program, in 64-bit mode on the chosen device. It cannot be nested."""

    def __init__(self, function: Callable[..., Any], static_argnames: tuple[str, ...]) -> None:
        jit = partial(jax.jit, function, static_argnames=static_argnames)
        # XLA leaves AVX-512 unused unless asked, and the likelihood takes half the time with it.
        self.for_cpu = jit(compiler_options={"xla_cpu_prefer_vector_width": 512})
        self.for_others = jit()
        self._kept = kept_programs.KeptProgram(function, self.for_cpu, static_argnames)

    @on_device
    @in_float64
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        kept = kept_programs.folder and [chosen().running_on] == devices_of("cpu")[:1]
        return (self._kept if kept else self._jitted())(*args, **kwargs)

    @on_device
    @in_float64
    def memory(self, *args: Any, **kwargs: Any) -> int:
        """The bytes that such a call needs, by the compiler's account."""
        needs = self._jitted().lower(*args, **kwargs).compile().memory_analysis()
        return needs.argument_size_in_bytes + needs.temp_size_in_bytes + needs.output_size_in_bytes

    def _jitted(self) -> Any:
        return self.for_cpu if chosen().running_on.platform == "cpu" else self.for_others


def compiled(function: Callable[..., Any], *static_argnames: str) -> Callable[..., Any]:
    return Program(function, static_argnames)


def differentiated_forwards(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """`function(point, data)`, with its derivatives in the short vector `point` taken forwards.

    Reverse mode cannot pass a loop whose length is data. Given the whole Jacobian, it need not.
    """
    wrapped = jax.custom_jvp(function)

    @wrapped.defjvp
    def _(primals: tuple[Any, Any], tangents: tuple[Any, Any]) -> tuple[Any, Any]:
        point, data = primals
        values, slopes = jax.vmap(
            lambda direction: jax.jvp(lambda one: function(one, data), (point,), (direction,)),
            out_axes=(None, -1),
        )(jnp.eye(len(point)))
        return values, jax.tree.map(lambda slope: slope @ tangents[0], slopes)

    return wrapped


def require_float64() -> None:
    """Refuse to trace in 32-bit mode, where a log-likelihood keeps too few digits."""
    if jax.dtypes.canonicalize_dtype(float).itemsize < 8:
        raise RuntimeError(
            "The likelihood needs 64-bit floats. Call numpyro.enable_x64() or "
            "jax.config.update('jax_enable_x64', True) first."
        )
