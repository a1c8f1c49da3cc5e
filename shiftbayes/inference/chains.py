"""Several chains side by side on the available cores, or in one program on a GPU."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from shiftbayes.inference.chain import CHUNK, Sampled, advance, begin
from shiftbayes.likelihood.batched import kept_ready
from shiftbayes.model.age_rules import Floats


class Chains:
    """A chain from each of `starts`. Each has its own random stream, whatever its thread."""

    def __init__(
        self,
        target: Sampled,
        starts: Sequence[tuple[Floats, Any]],
        streams: Sequence[np.random.Generator],
        *,
        warmup: int,
        acceptance: float,
    ) -> None:
        self._target = kept_ready(target)
        self._warmup, self._acceptance = warmup, np.float64(acceptance)
        self._chunks: list[list[dict[str, NDArray]]] = [[] for _ in streams]
        calls = [
            (self._target, *start, rng.integers(2**32, size=2, dtype=np.uint32))
            for start, rng in zip(starts, streams, strict=True)
        ]
        self._chains = begin.each(calls, warmup=warmup)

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
            self._advance(pool)
        report(total, total)
        return {
            key: np.stack(
                [np.concatenate([chunk[key] for chunk in chunks]) for chunks in self._chunks]
            )[:, first:total]
            for key in self._chunks[0][0]
        }

    def _advance(self, pool: Executor) -> None:
        calls = [(self._target, chain, self._acceptance) for chain in self._chains]
        for index, (chain, chunk) in enumerate(advance.each(calls, pool, warmup=self._warmup)):
            self._chains[index] = chain
            self._chunks[index].append(jax.device_get(chunk))
