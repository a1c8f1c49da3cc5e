"""The long statistical checks. Prints the tables of docs/calibration.md, and fails if one does.

python calibration/run.py [--trees N] [CHECK ...]
"""

import argparse
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import ranks
import rejections
import searches
import uneven


def scores(module, trees):
    """The quick tests' score checks, on many more trees."""
    command = [sys.executable, "-m", "pytest", f"tests/{module}", "-k", "score or runs", "-qrP"]
    environment = os.environ | {"SHIFTBAYES_SCORE_TREES": str(20 * trees)}
    root = Path(__file__).parent.parent
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    print(*sorted(line for line in done.stdout.splitlines() if "z = [" in line), "", sep="\n")
    return done.returncode == 0


CHECKS = {
    "scores": partial(scores, "test_simulation.py"),
    "diversity-scores": lambda trees: scores("test_diversity_inference.py", trees // 2),
    "ranks": partial(ranks.check, ranks.ORDINARY),
    "sparse-ranks": partial(ranks.check, ranks.SPARSE),
    # These posteriors take several seconds each.
    "nested-ranks": lambda trees: ranks.check(ranks.NESTED, 3 * trees // 10),
    "trend-ranks": lambda trees: ranks.check(ranks.TRENDS, 3 * trees // 10),
    "diversity-ranks": lambda trees: ranks.check(ranks.CAPACITIES, 3 * trees // 10),
    "rejections": rejections.check,
    "count-ranks": lambda trees: searches.count_ranks(3 * trees // 10),
    "false-shifts": lambda trees: searches.false_shifts(2 * trees // 5),
    "uneven-coverage": lambda trees: uneven.coverage(trees + 10),
    "uneven-false-shifts": lambda trees: uneven.false_shifts(6 * trees // 25),
    "uneven-errors": uneven.errors,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"of {', '.join(CHECKS)}")
    parser.add_argument("--trees", type=int, default=500)
    options = parser.parse_args()
    failed = [name for name in options.checks or CHECKS if not CHECKS[name](options.trees)]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
