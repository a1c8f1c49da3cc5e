"""DDD and sls, where R already has them."""

import math
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np


@cache
def installed():
    if not shutil.which("Rscript"):
        return False
    probe = ["Rscript", "-e", "library(DDD); library(sls)"]
    return subprocess.run(probe, capture_output=True).returncode == 0


def run(job, model, rates, resolution=0, repeats=1, timeout=None):
    """Seconds for one call, and the log-likelihood; NaN for both if the peers are absent."""
    if not installed():
        return math.nan, math.nan
    tree, (shift,) = model.tree, model.shifts
    clade = tree.clade_nodes(shift.node)
    main = tree.split_ages(np.r_[: clade.start, clade.stop : len(tree.ages)])
    lines = [rates.values(), [shift.age, shift.oldest], main, tree.split_ages(clade)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input.txt")
        path.write_text("".join(" ".join(map(str, line)) + "\n" for line in lines))
        script = Path(__file__).with_name("peers.R")
        command = ["Rscript", script, job, path, str(resolution), str(repeats)]
        printed = subprocess.check_output(
            command, text=True, timeout=timeout, stderr=subprocess.PIPE
        )
    seconds, value = map(float, printed.split()[-2:])
    return seconds, value
