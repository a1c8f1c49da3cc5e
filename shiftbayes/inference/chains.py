"""Several chains side by side on the available cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from shiftbayes.inference.chain import CHUNK, Sampled, advance, begin
from shiftbayes.likelihood.runtime import in_float64
from shiftbayes.model.age_rules import Floats


class Chains:
    """A chain from each of `starts`. Each has its own random stream, whatever its thread."""

    @in_float64
    def __init__(
        self,
        target: Sampled,
        starts: Sequence[tuple[Floats, Any]],
        streams: Sequence[np.random.Generator],
        *,
        warmup: int,
        acceptance: float,
    ) -> None:
        self._target = jax.device_put(target)
        self._warmup, self._acceptance = warmup, np.float64(acceptance)
        self._chunks: list[list[dict[str, NDArray]]] = [[] for _ in streams]
        self._chains = [
            begin(self._target, *start, rng.integers(2**32, size=2, dtype=np.uint32), warmup=warmup)
            for start, rng in zip(starts, streams, strict=True)
        ]

    def run_to(
        self, draws: int, pool: Executor, report: Callable[[int, int], None]
    ) -> dict[str, NDArray]:
        """Continue to `draws` after warm-up: all those draws and their statistics, by chain."""
        return self._between(self._warmup, self._warmup + draws, pool, report)

    def pilot(self, pool: Executor) -> Floats:
        """Rows of parameters from the warm-up, soon after the chains have found the posterior."""
        draws = self._between(CHUNK, 2 * CHUNK, pool, lambda done, total: None)["draws"]
        return draws.reshape(-1, draws.shape[-1])

    def _between(
        self, first: int, total: int, pool: Executor, report: Callable[[int, int], None]
    ) -> dict[str, NDArray]:
        while (done := CHUNK * len(self._chunks[0])) < total:
            report(done, total)
            list(pool.map(self._advance, range(len(self._chains))))
        report(total, total)
        return {
            key: np.stack(
                [np.concatenate([chunk[key] for chunk in chunks]) for chunks in self._chunks]
            )[:, first:total]
            for key in self._chunks[0][0]
        }

    def _advance(self, index: int) -> None:
        self._chains[index], chunk = advance(
            self._target, self._chains[index], self._acceptance, warmup=self._warmup
        )
        self._chunks[index].append(jax.device_get(chunk))
