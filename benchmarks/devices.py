"""Time batched work on a GPU beside two CPU cores, and check that they agree.

    python benchmarks/devices.py [--scale 0.01] [--cpu-share 0.1] [--jobs posteriors fits]

Without a GPU it times the CPU alone. Run nothing else meanwhile.
"""

import argparse
import math
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from typing import NamedTuple

import jax
import numpy as np
from timing import show

import shiftbayes as sb
from shiftbayes import devices
from shiftbayes.batching import batching
from shiftbayes.inference.quasi_newton import value_and_gradient
from shiftbayes.likelihood.batched import Batchable
from shiftbayes.model.likelihood import Likelihood

SHIFTED = {"lambda_M": 0.4, "mu_M": 0.1, "lambda_S": 0.8, "mu_S": 0.1}
COUNTED = {"lambda_M": 0.8, "mu_M": 0.1, "K_M": 40}
LAW = "linear_speciation"
TREES = 512  # that differ; longer jobs go through them again
TOLERANCE = 1e-9


def shifted(number):
    run = sb.simulate(SHIFTED, crown_age=10, shift_age=4, seed=1, replicate=number)
    return sb.Model(run.tree, run.shifts)


def counted(number):
    run = sb.simulate(COUNTED, crown_age=15, rates=LAW, seed=1, replicate=number)
    return sb.Model(run.tree, rates=LAW)


def points(models):
    for model in models:
        rates = COUNTED | {"K_M": 60} if model.dependent else SHIFTED
        yield model.likelihood_function, np.array(model.parameters.free_values(rates), float)


def posteriors(models):
    drawn = sb.sample_many(models, seed=1, warmup=300, draws=600)  # as `over_trees` has them
    return [bool(one.attrs["converged"]) for one in drawn]


def fits(models):
    return [fit.log_likelihood for fit in sb.maximize_many(models)]


def gradients(models):
    with devices.Threads(2) as pool:
        return [
            float(np.asarray(row)[-1])
            for row in value_and_gradient.each(list(points(models)), pool)
        ]


class Job(NamedTuple):
    """`tolerance` is for what `work` returns, if that can be compared."""

    count: int
    model: object
    work: object
    target: int
    tolerance: float | None


JOBS = {
    "posteriors": Job(4096, shifted, posteriors, 50, None),
    "fits": Job(100_000, shifted, fits, 50, TOLERANCE),
    "diversity-gradients": Job(16_384, counted, gradients, 20, TOLERANCE),
    # A climb along a kink stops where a fresh start gains less than 1e-6.
    "diversity-fits": Job(1024, counted, fits, 20, 1e-4),
}


class Timing(NamedTuple):
    """Seconds for each model. `python` is the share of the thread that hands out the work."""

    device: str
    seconds: float
    python: float
    results: list
    log_likelihoods: np.ndarray


def timed(name, count, device):
    job = JOBS[name]
    distinct = [job.model(number) for number in range(min(count, TREES))]
    models = list(islice(cycle(distinct), count))
    with devices.using(devices.choose(device)):
        # A GPU compiles a program for each size of batch, so it rehearses the whole job.
        job.work(models if batching().side_by_side else models[:8])
        start, start_python = time.perf_counter(), time.thread_time()
        results = job.work(models)
        seconds, python = time.perf_counter() - start, time.thread_time() - start_python
        values = np.array(Batchable(Likelihood.__call__).each(list(points(distinct))))
        return Timing(devices.description(), seconds / count, python / count, results, values)


def on_two_cores():
    jax.config.update("jax_platforms", "cpu")
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


def apart(function, *arguments, start=None):
    """In a fresh process, since JAX counts the cores and takes the GPU's memory only once."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), start) as pool:
        return pool.submit(function, *arguments).result()


def is_present(device):
    try:
        devices.choose(device)
    except sb.InputError as error:
        print(f"{error} Only the CPU is timed.\n", flush=True)
        return False
    return True


def difference(first, second):
    """The largest, over what both did. It is infinite if only one of them failed."""
    first, second = np.array(list(zip(first, second, strict=False))).T
    failed = np.isnan(first) & np.isnan(second)
    return np.nan_to_num(abs(first - second)[~failed], nan=np.inf).max(initial=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1.0, help="of each job's size")
    parser.add_argument("--cpu-share", type=float, default=1.0, help="of that, for the CPU")
    parser.add_argument("--jobs", nargs="+", choices=list(JOBS), default=list(JOBS))
    parser.add_argument("--device", default="gpu")
    options = parser.parse_args()
    present, rows, faults = apart(is_present, options.device), [], []
    for name in options.jobs:
        job = JOBS[name]
        count = math.ceil(job.count * options.scale)
        cpu_count = math.ceil(count * options.cpu_share)
        cpu = apart(timed, name, cpu_count, "cpu", start=on_two_cores)
        row = [name, f"{cpu_count:,}", f"{1e3 * cpu.seconds:.3g}", f"{1e3 * cpu.python:.3g}"]
        if present:
            gpu = apart(timed, name, count, options.device)
            gap = difference(cpu.log_likelihoods, gpu.log_likelihoods)
            if gap > TOLERANCE:
                faults.append(f"The log-likelihoods of {name} differ by {gap:.2g}.")
            if job.tolerance and difference(cpu.results, gpu.results) > job.tolerance:
                faults.append(f"The results of {name} differ by more than {job.tolerance:g}.")
            if not job.tolerance:
                for one in (cpu, gpu):
                    print(f"{np.mean(one.results):.1%} converged on {one.device}.\n")
            ratio = f"{cpu.seconds / gpu.seconds:.3g}x ({job.target}x)"
            row += [gpu.device, f"{count:,}", f"{1e3 * gpu.seconds:.3g}", ratio, f"{gap:.1e}"]
        rows.append(row)
        print(*row, sep=", ", file=sys.stderr)  # a long run may be cut short
    header = ["Job", "Models", "Two cores, ms each", "Python, ms each"]
    header += [
        "Device",
        "Models",
        "ms each",
        "Speed-up (target)",
        "Log-likelihoods differ by",
    ] * present
    show(header, rows)
    sys.exit(" ".join(faults) or None)


if __name__ == "__main__":
    main()
