"""Chains side by side, until they have converged or the time is up."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from shiftbayes.finding.chain import Chain
from shiftbayes.finding.convergence import judge
from shiftbayes.finding.draws import Draws
from shiftbayes.inference.diagnostics import Verdict
from shiftbayes.likelihood.runtime import in_float64

FEWEST_SWEEPS, FIRST_VERDICT, LONGER = 20, 500, 1.2
TURN, SAVE_EVERY = 2.0, 15.0  # seconds
# A smaller tree's time goes to Python rather than to the likelihood, and threads only compete.
THREADED_BRANCHES = 4000


def run(
    chains: Sequence[Chain],
    branches: int,
    deadline: float,
    save: Callable[[], None],
    report: Callable[[str, int, int], None],
) -> tuple[Draws, Verdict]:
    """Verdicts come at set lengths, so neither the machine nor an interruption changes a result."""
    interrupted, goal = threading.Event(), FIRST_VERDICT

    def shortest() -> int:
        return min(len(chain.tables) for chain in chains)

    @in_float64
    def take_turn(chain: Chain) -> None:
        end = min(time.monotonic() + TURN, deadline)
        while len(chain.tables) < goal and not interrupted.is_set():
            chain.sweep()
            if time.monotonic() > end:
                return

    while goal < max(len(chain.tables) for chain in chains):
        goal = int(LONGER * goal)
    saved = -SAVE_EVERY
    pool = ThreadPoolExecutor(os.cpu_count() if branches >= THREADED_BRANCHES else 1)
    try:
        while True:
            report("Searching", shortest(), goal)
            list(pool.map(take_turn, chains))
            late = time.monotonic() > deadline and shortest() >= FEWEST_SWEEPS
            if shortest() == goal or late:
                tables = [chain.tables for chain in chains]
                draws = Draws(tables, [chain.log_likelihoods for chain in chains], branches)
                if (verdict := judge(draws)).converged or late:
                    return draws, verdict
                goal = int(LONGER * goal)
            if time.monotonic() > saved + SAVE_EVERY:
                save()
                saved = time.monotonic()
    finally:
        interrupted.set()
        pool.shutdown()
        if shortest():
            save()
