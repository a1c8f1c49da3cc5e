"""Time `scan` and `search` beside MEDUSA and BAMM, and print their tables of docs/performance.md.

    python benchmarks/finding.py FOLDER

FOLDER holds the published trees. Run nothing else meanwhile.
"""

import argparse
import json
import math
import tempfile
from pathlib import Path

import finders
from run import DATA, command, show

import shiftbayes as sb


def analysis(*arguments, cache):
    """Wall seconds, CPU seconds, peak megabytes and the result of a whole command."""
    with tempfile.TemporaryDirectory() as out:
        before = finders.child_seconds()
        seconds, memory = command(*arguments, "--seed", "1", "--out", out, cache=cache)
        result = json.loads(Path(out, "result.json").read_text())
    return seconds, finders.child_seconds() - before, memory, result


def beside_the_peers(folder):
    scans, searches = [], []
    for path, generations in [
        (folder / "whales_87.tre", 2_000_000),
        (DATA / "sim1000.nwk", 400_000),
    ]:
        tree = sb.read_tree(path)
        label = f"{tree.tips} tips"
        theirs = finders.medusa(tree).seconds if finders.has_medusa() else math.nan
        with tempfile.TemporaryDirectory() as cache:
            ours = [analysis("scan", path, cache=cache)[0] for _ in range(2)]
        scans.append(
            [label, f"{theirs:.1f} s", *(f"{s:.1f} s ({s / theirs:.2f} of it)" for s in ours)]
        )

        size = seconds = math.nan
        if finders.has_bamm():
            *_, seconds, size = finders.bamm(tree, generations)
        cells = [label, f"{size:.0f} in {seconds:.0f} s"]
        with tempfile.TemporaryDirectory() as cache:
            for _ in range(2):
                wall, cpu, _, result = analysis("search", path, cache=cache)
                own = result["shift_count"]["ess"]
                cells.append(
                    f"{own:.0f} in {cpu:.1f} s ({own / cpu * seconds / size:.0f}x); {wall:.1f} s "
                    "wall"
                )
        searches.append(cells)
    show(["`scan`, wall time", "MEDUSA", "First use", "Warm cache"], scans)
    show(
        ["`search`, effective size of the count in CPU time", "BAMM", "First use", "Warm cache"],
        searches,
    )


def large_trees(folder):
    rows = []
    for name, file, sampling, *more in [
        ("scan", "plants_31749.tre", "0.06"),
        ("search", "fishes_11638.tre", "0.37", "--minutes", "10"),
    ]:
        with tempfile.TemporaryDirectory() as cache:
            wall, _, memory, result = analysis(
                name, folder / file, "--sampling", sampling, *more, cache=cache
            )
        label = f"`{name}`, {result['tree']['tips']:,} tips"
        rows.append(
            [label, f"{wall:.0f} s, {memory:.0f} MB", str(len(result["shifts"])), result["verdict"]]
        )
    show(["Command", "First use", "Supported shifts", "Verdict"], rows)


if __name__ == "__main__":
    parts = {"peers": beside_the_peers, "large": large_trees}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for part in [options.only] if options.only else parts:
        parts[part](options.folder)
