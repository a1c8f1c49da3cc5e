"""Time every feature, beside each peer that is installed, for docs/performance.md.

    python benchmarks/run.py FOLDER [PART ...]

FOLDER holds the published trees. Run nothing else meanwhile. Each round times a peer and then
shiftbayes, so that a change in the machine's speed reaches both; medians are printed.
"""

import argparse
import os
import sys
from pathlib import Path

import constant
import diversity
import features
import finding
import jax
import many_trees
import states
import uneven

PARTS = {
    "features": features.run,
    "constant": constant.run,
    "diversity": diversity.run,
    "states": states.run,
    "finding": finding.run,
    "uneven": uneven.run,
    "reading": many_trees.reading,
    "trees": many_trees.run,
    "long": features.long_jobs,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("parts", nargs="*", help=f"Of {', '.join(PARTS)}. Default: all.")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"There is no part {min(unknown)!r}.")
    print(f"Python {sys.version.split()[0]}, JAX {jax.__version__}, {os.cpu_count()} cores.\n")
    for part in options.parts or PARTS:
        print(f"## {part}\n", flush=True)
        PARTS[part](options.folder, options.rounds)
