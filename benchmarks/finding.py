"""`scan` and `search` beside MEDUSA and BAMM."""

import math

import finders
from timing import DATA, both_runs, show

import shiftbayes as sb


def run(folder, rounds):
    scans, searches = [], []
    for path, generations in [
        (folder / "whales_87.tre", 2_000_000),
        (DATA / "sim1000.nwk", 400_000),
    ]:
        tree = sb.read_tree(path)
        label = f"{tree.tips} tips"
        theirs = finders.medusa(tree).seconds if finders.has_medusa() else math.nan
        ours = [one.seconds for one in both_runs("scan", path)]
        scans.append([label, f"{theirs:.1f} s", *(f"{s:.1f} s ({theirs / s:.1f}x)" for s in ours)])

        size = seconds = math.nan
        if finders.has_bamm():
            *_, seconds, size = finders.bamm(tree, generations)
        cells = [label, f"{size:.0f} in {seconds:.0f} s"]
        for one in both_runs("search", path):
            own, cpu = one.result["shift_count"]["ess"], one.cpu_seconds
            cells.append(f"{own:.0f} in {cpu:.1f} s ({own / cpu * seconds / size:,.0f}x)")
        searches.append(cells)
    show(["`scan`, wall time", "MEDUSA", "First use", "Warm cache"], scans)
    show(
        ["`search`, effective size of the count in CPU time", "BAMM", "First use", "Warm cache"],
        searches,
    )
