"""A fraction for each family beside one global fraction."""

import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from timing import LOOPS, command, loop_seconds, seconds_of, show

import shiftbayes as sb

SNAKES = ["Python_molurus", "Indotyphlops_braminus"]
YOUNG = ["Anolis_carolinensis", "Anolis_porcatus"]
SHIFTED = {"lambda_M": 0.1, "mu_M": 0.03, "lambda_S": 0.2, "mu_S": 0.05}


def gradients(tree, samplings):
    rows = []
    for label, tips in {"No shift": None, "An old shift": SNAKES, "A young shift": YOUNG}.items():
        shifts = []
        if tips:
            shifts = [sb.Shift(tips, sum(sb.Model(tree, [sb.Shift(tips)]).shifts[0].ages) / 2)]
        rates = dict(list(SHIFTED.items())[: 2 + 2 * len(shifts)])
        models = [sb.Model(tree, shifts, sampling=sampling) for sampling in samplings]
        loop = LOOPS["as compiled by shiftbayes"]
        even, named = (1e6 * loop_seconds(loop, model, rates) for model in models)
        rows.append([label, f"{even:.1f} µs", f"{named:.1f} µs ({named / even:.1f}x)"])
    show(["Value and gradient", "One fraction", "By family"], rows)


def calls(tree, samplings):
    jobs = {
        "`log_likelihood`": lambda model: model.log_likelihood({"lambda_M": 0.1, "mu_M": 0.03}),
        "`maximize`": sb.maximize,
        "`sample`": lambda model: sb.sample(model, seed=1, progress=False),
    }
    models, rows = [sb.Model(tree, sampling=sampling) for sampling in samplings], []
    for label, job in jobs.items():
        even, named = (
            1e3 * median(seconds_of(partial(job, model)) for _ in range(7)) for model in models
        )
        rows.append([label, f"{even:.3g} ms", f"{named:.3g} ms ({named / even:.1f}x)"])
    show(["A warm call, no shift", "One fraction", "By family"], rows)


def commands(path, samplings, rounds):
    jobs = {
        "`fit`": ["fit"],
        "`fit --method ml`": ["fit", "--method", "ml"],
        "`fit`, an old shift of unknown age": ["fit", "--shift", ",".join(SNAKES)],
        "`fit`, a young shift of unknown age": ["fit", "--shift", ",".join(YOUNG)],
        "`scan`": ["scan"],
        "`search`, stopped after 20 sweeps": ["search", "--minutes", "0.001"],
    }
    rows = []
    for label, (name, *options) in jobs.items():
        with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
            times = [
                [
                    command(name, path, *options, "--sampling", sampling, cache=cache).seconds
                    for sampling, cache in zip(samplings, (first, second), strict=True)
                ]
                for _ in range(1 + rounds)
            ]
        pairs = times[0], map(median, zip(*times[1:], strict=True))
        rows.append([label, *(f"{a:.1f} s and {b:.1f} s ({b / a:.1f}x)" for a, b in pairs)])
    show(["One fraction, and by family", "First use", "Warm cache"], rows)


def run(folder, rounds):
    path = folder / "squamates_6885.tre"
    tree = sb.read_tree(path)
    # The published numbers have no names. They are in the order of this tree's tips.
    fractions = np.loadtxt(folder / "squamates_6885_clads_fractions.txt")
    overall = tree.tips / np.sum(1 / fractions)
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "families.csv")
        rows = (f"{tip},{one}\n" for tip, one in zip(tree.labels, fractions, strict=True))
        table.write_text("tip,fraction\n" + "".join(rows))
        gradients(tree, [overall, sb.read_sampling(table)])
        calls(tree, [overall, sb.read_sampling(table)])
        commands(path, [str(overall), table], rounds)
