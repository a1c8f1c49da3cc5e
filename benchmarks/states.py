"""BiSSE beside diversitree."""

import math
import shutil
import subprocess
from functools import cache
from pathlib import Path
from statistics import median

import jax
import numpy as np
from timing import DATA, both_runs, check_agreement, medians, seconds_of, show

import shiftbayes as sb
from shiftbayes.likelihood.runtime import compiled, in_float64
from shiftbayes.model.state_files import read_states

TREE, STATES = DATA / "states1000.nwk", DATA / "states1000.csv"
RATES = {"lambda_0": 0.1, "lambda_1": 0.2, "mu_0": 0.03, "mu_1": 0.03, "q_0_1": 0.01, "q_1_0": 0.01}
# Of diversitree's five steppers, none is clearly faster at any tolerance that is accurate to 1e-6.
STEPPER, TOLERANCE = "rk8pd", 1e-6


@cache
def installed():
    probe = ["Rscript", "-e", "library(diversitree)"]
    return shutil.which("Rscript") and subprocess.run(probe, capture_output=True).returncode == 0


def peer(job, repeats=1):
    """Seconds for one call, and the log-likelihood; NaN for both if diversitree is absent."""
    if not installed():
        return math.nan, math.nan
    arguments = job, TREE, STATES, STEPPER, TOLERANCE, repeats, *RATES.values()
    program = ["Rscript", Path(__file__).with_suffix(".R"), *map(str, arguments)]
    printed = subprocess.check_output(program, text=True, stderr=subprocess.PIPE)
    seconds, value = map(float, printed.split()[-2:])
    return seconds, value


def likelihoods(model, rounds):
    public = in_float64(jax.jit(jax.value_and_grad(model.jax_log_likelihood)))
    inner = compiled(jax.value_and_grad(lambda point, likelihood: likelihood(point)))
    point = np.array(list(RATES.values()))
    jobs = {
        "Value, with its check": ("value", lambda: model.log_likelihood(RATES)),
        "Value and gradient, with its check": ("gradient", lambda: public(RATES)),
        "Value and gradient, as in NUTS": (
            "gradient",
            lambda: inner(point, model.likelihood_function),
        ),
    }
    rows = []
    for label, (name, job) in jobs.items():

        def finished(job=job):
            return jax.block_until_ready(job())

        first, timings = seconds_of(finished), []
        for _ in range(rounds):
            theirs, value = peer(name, 20 if name == "value" else 4)
            check_agreement(float(jax.tree.leaves(job())[0]), value, 1e-6)
            timings.append([theirs, median(seconds_of(finished) for _ in range(200))])
        theirs, ours = medians(timings)
        cells = f"{theirs * 1e3:.0f} ms", f"{ours * 1e3:.2f} ms ({theirs / ours:.0f}x)"
        rows.append([label, *cells, f"{first:.0f} s"])
    show([f"BiSSE, {model.tree.tips:,} tips", "diversitree", "shiftbayes", "Compiling"], rows)


def fits(model):
    first, ours = (seconds_of(lambda: sb.maximize(model)) for _ in range(2))
    theirs, value = peer("ml")
    check_agreement(sb.maximize(model).log_likelihood, value, 1e-2)
    header = ["`find.mle`: one start, no intervals", "`maximize`: 8 starts and intervals", "Warm"]
    show(header, [[f"{seconds:.1f} s" for seconds in (theirs, first, ours)]])

    runs = both_runs("fit", TREE, "--states", STATES, "--method", "ml")
    cells = [f"{one} ({theirs / one.seconds:.1f}x)" for one in runs]
    show(["Whole command", "First use", "Warm cache"], [["`fit --states --method ml`", *cells]])


def run(folder, rounds):
    model = sb.StateModel(sb.read_tree(TREE), read_states(STATES))
    likelihoods(model, rounds)
    fits(model)
