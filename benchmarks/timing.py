"""What the benchmarks share: timing calls and whole processes, and printing tables."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import jax
import numpy as np

from shiftbayes.likelihood.runtime import compiled, in_float64

DATA = Path(__file__).parent.parent / "tests" / "data"
CASES = {case["file"]: case for case in json.loads((DATA / "bench.json").read_text())}
LOOP = 20_000
# A fresh parent, or the child's peak memory would start from this process's.
_PARENT = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:]).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


class Run(NamedTuple):
    """Of a whole process. The memory is that of its largest member."""

    seconds: float
    cpu_seconds: float
    megabytes: float
    printed: str
    converged: bool

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB" + ", not converged" * (
            not self.converged
        )

    @property
    def result(self):
        return json.loads(self.printed)


def seconds_of(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def repeat_value_and_gradient(likelihood, rates):
    def once(_, rates):
        value, gradient = jax.value_and_grad(likelihood)(rates)
        return rates + 1e-20 * (value + gradient)  # so that no turn can be skipped

    return jax.lax.fori_loop(0, LOOP, once, rates)


LOOPS = {
    "as compiled by shiftbayes": compiled(repeat_value_and_gradient),
    "in a plain `jax.jit`": in_float64(jax.jit(repeat_value_and_gradient)),
}


def loop_seconds(loop, model, rates):
    def job():
        loop(model.likelihood_function, np.array(list(rates.values()))).block_until_ready()

    job()
    return seconds_of(job) / LOOP


def process(*program, cache):
    """Run in an empty folder, with the programs that earlier runs left in `cache`."""
    environment = {k: v for k, v in os.environ.items() if "JAX_COMPILATION_CACHE" not in k}
    environment |= {"SHIFTBAYES_CACHE": f"{cache}/jax"}
    with tempfile.TemporaryDirectory() as folder:
        parent = [sys.executable, "-c", _PARENT, sys.executable, *map(str, program)]
        printed = subprocess.check_output(parent, cwd=folder, env=environment, text=True)
    printed, _, last = printed.rstrip().rpartition("\n")
    status, seconds, cpu_seconds, memory = map(float, last.split())
    if status not in (0, 3):
        sys.exit(f"This failed: {program}")
    megabytes = memory * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Run(seconds, cpu_seconds, megabytes, printed, status == 0)


def command(name, *arguments, cache):
    seeded = ["--json", *["--seed", 1] * (name != "check")]
    return process("-m", "shiftbayes", name, *arguments, *seeded * (name != "report"), cache=cache)


def both_runs(*arguments):
    """A command at first use, and with a warm cache."""
    with tempfile.TemporaryDirectory() as cache:
        return [command(*arguments, cache=cache) for _ in range(2)]


def show(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join("absent" if "nan" in cell else cell for cell in row), "|")
    print(flush=True)


def medians(rounds):
    return [median(column) for column in zip(*rounds, strict=True)]


def check_agreement(ours, theirs, tolerance):
    if not math.isnan(theirs) and abs(ours - theirs) > tolerance:
        sys.exit(f"The peer computed something else: {theirs} against {ours}.")
