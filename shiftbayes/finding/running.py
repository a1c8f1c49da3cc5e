"""Chains side by side, until they have converged or the time is up."""

import math
import threading
import time
from collections.abc import Callable, Sequence

from shiftbayes.devices import Threads
from shiftbayes.finding.chain import Chain
from shiftbayes.finding.convergence import judge
from shiftbayes.finding.draws import Draws
from shiftbayes.finding.focus import Focus, focus_on
from shiftbayes.finding.tuning import Tuned
from shiftbayes.inference.diagnostics import Verdict
from shiftbayes.likelihood.runtime import in_float64
from shiftbayes.trees.dated_tree import DatedTree

FEWEST_SWEEPS, FIRST_VERDICT, LONGER = 20, 500, 1.2
TURN, SAVE_EVERY = 2.0, 15.0  # seconds
# A smaller tree's time goes to Python rather than to the likelihood, and threads only compete.
THREADED_TIPS = 2000


def run(
    chains: Sequence[Chain],
    tuned: Tuned,
    tree: DatedTree,
    deadline: float,
    save: Callable[[], None],
    report: Callable[[str, int, int], None],
) -> tuple[Draws, Verdict]:
    """Stages end at set lengths, so neither the machine nor an interruption changes a result."""
    interrupted, goal, saved = threading.Event(), FIRST_VERDICT // 4, -math.inf
    focus = Focus([], 0, tuned.backbone)

    def shortest() -> int:
        return min(len(chain.tables) for chain in chains)

    def late() -> bool:
        return time.monotonic() > deadline and FEWEST_SWEEPS <= shortest() <= goal

    @in_float64
    def take_turn(chain: Chain) -> None:
        end = min(time.monotonic() + TURN, deadline)
        while len(chain.tables) < goal and not interrupted.is_set():
            chain.sweep(focus)
            if time.monotonic() > end:
                return

    pool = Threads(len(chains) if tree.tips >= THREADED_TIPS else 1)
    try:
        while True:
            while shortest() < goal and not late():
                report("Searching", shortest(), max(goal, FIRST_VERDICT))
                list(pool.map(take_turn, chains))
                if time.monotonic() > saved + SAVE_EVERY:
                    save()
                    saved = time.monotonic()
            tables = [chain.tables[:goal] for chain in chains]
            draws = Draws(tables, [chain.log_likelihoods for chain in chains], len(tree.ages))
            if (over := late()) or goal >= FIRST_VERDICT:
                verdict = judge(draws)
                if verdict.converged or over:
                    return draws, verdict
            focus = focus_on(draws, tuned, tree)
            goal = min(2 * goal, FIRST_VERDICT) if goal < FIRST_VERDICT else int(LONGER * goal)
    finally:
        interrupted.set()
        pool.shutdown()
        if shortest():
            save()
