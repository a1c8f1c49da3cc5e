"""Time shiftbayes beside DDD and sls, and print the tables of docs/performance.md.

    python benchmarks/run.py FOLDER

FOLDER holds the PUBLISHED files. Run nothing else meanwhile. Each round times a peer
and then shiftbayes, so that a change in the machine's speed reaches both; medians are printed.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import jax
import numpy as np
import peers

import shiftbayes as sb
from shiftbayes.likelihood.runtime import compiled, in_float64

DATA = Path(__file__).parent.parent / "tests" / "data"
CASES = {case["file"]: case for case in json.loads((DATA / "bench.json").read_text())}
PUBLISHED = ("whales_87.tre", "plants_31749.tre", "fishes_11638.tre", "paleotemperature.txt")
LOOP = 20_000
PLANT_CLADE = ["Quercus_robur", "Fagus_sylvatica"]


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


def command(*arguments, cache):
    """Wall seconds and peak megabytes of a whole command."""
    with tempfile.TemporaryDirectory() as folder:
        places = {"SHIFTBAYES_CACHE": f"{cache}/jax", "MPLCONFIGDIR": f"{cache}/matplotlib"}
        # A fresh parent, or the child's peak memory would start from this process's.
        probe = (
            "import resource, subprocess, sys, time; start = time.perf_counter();"
            "done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL);"
            "assert done.returncode == 0 or (done.returncode, sys.argv[2]) == (3, 'search');"
            "print(time.perf_counter() - start,"
            "resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        program = [sys.executable, "-c", probe, Path(sys.executable).with_name("shiftbayes")]
        printed = subprocess.check_output(
            [*program, *arguments], cwd=folder, env=os.environ | places
        )
    seconds, memory = map(float, printed.split())
    return seconds, memory * (1 if sys.platform == "darwin" else 1024) / 1e6


def show(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join("absent" if "nan" in cell else cell for cell in row), "|")
    print(flush=True)


def medians(rounds):
    return [median(column) for column in zip(*rounds, strict=True)]


def check_agreement(ours, theirs, tolerance):
    if not math.isnan(theirs) and abs(ours - theirs) > tolerance:
        sys.exit(f"The peer computed something else: {theirs} against {ours}.")


def model_of(name, tree, condition):
    return sb.Model(tree, [sb.Shift(**CASES[name]["shift"])], condition=condition)


def likelihoods(trees, rounds):
    rows = []
    # Each peer's fastest resolution that is accurate to 1e-6.
    for name, peer, condition, resolution, repeats in [
        ("whales_87.tre", "DDD", "none", 22, 100),
        ("whales_87.tre", "sls", "all", 106, 50),
        ("sim1000.nwk", "DDD", "none", 122, 5),
    ]:
        model, rates = model_of(name, trees[name], condition), CASES[name]["params"]
        timings = []
        for _ in range(rounds):
            seconds, value = peers.run(peer, model, rates, resolution, repeats)
            check_agreement(model.log_likelihood(rates), value, 1e-5)
            timings.append([seconds, *(loop_seconds(one, model, rates) for one in LOOPS.values())])
        theirs, *ours = medians(timings)
        cells = [f"{one * 1e6:.1f} µs ({theirs / one:,.0f}x)" for one in ours]
        rows.append(
            [f"{model.tree.tips} tips, `{condition}`", f"{peer} {theirs * 1e3:.1f} ms", *cells]
        )
    show(["Likelihood", "Peer's value", *(f"Value and gradient {one}" for one in LOOPS)], rows)

    small = model_of("whales_87.tre", trees["whales_87.tre"], "all")
    shift = sb.Shift(PLANT_CLADE)
    (placed,) = sb.Model(trees["plants_31749.tre"], [shift]).shifts
    shift = sb.Shift(PLANT_CLADE, (placed.youngest + placed.oldest) / 2)
    large = sb.Model(trees["plants_31749.tre"], [shift], condition="all", sampling=0.06)
    loop, rates = next(iter(LOOPS.values())), CASES["whales_87.tre"]["params"]
    first, second = medians(
        [loop_seconds(loop, model, rates) for model in (small, large)] for _ in range(rounds)
    )
    print(f"31,749 tips cost {second / first:.2f} times what 87 tips do.\n")
    return shift


def fits(trees, rounds, folder):
    sb.maximize(model_of("sim30.nwk", trees["sim30.nwk"], "all"))  # compiles, on another tree
    rows, whole = [], []
    whales = ["fit", folder / "whales_87.tre", "--shift", "Orcinus_orca,Delphinus_delphis@14.3211"]
    for name in ("whales_87.tre", "table1.nwk"):

        def fit(name=name):
            return sb.maximize(model_of(name, trees[name], "all"))

        first, timings = seconds_of(fit), []
        for _ in range(rounds):
            theirs, value = peers.run("sls_ml", model_of(name, trees[name], "all"), {"unused": 0})
            check_agreement(fit().log_likelihood, value, 1e-4)
            timings.append([theirs, median(seconds_of(fit) for _ in range(21))])
            if name == "whales_87.tre":
                with tempfile.TemporaryDirectory() as cache:
                    whole.append([theirs, *(command(*whales, cache=cache)[0] for _ in range(2))])
        theirs, ours = medians(timings)
        cells = [f"{one * 1e3:.0f} ms ({theirs / one:,.0f}x)" for one in (first, ours)]
        rows.append([f"{trees[name].tips} tips", f"{theirs:.1f} s", *cells])
    show(["Maximum likelihood", "`sls_ml`", "First sight of the tree", "Median"], rows)
    theirs, *ours = medians(whole)
    cells = [f"{one:.1f} s ({one / theirs:.2f} of it)" for one in ours]
    show(["`fit`", "`sls_ml`", "First use", "Warm cache"], [["87 tips", f"{theirs:.1f} s", *cells]])


def separate_clades(tree, count, known=True):
    """Shifts on random clades of 40 to 400 tips, none inside another."""
    sizes, shifts = tree.clade_sizes, []
    taken = np.zeros(len(sizes), bool)
    for node in np.random.default_rng(0).permutation(
        np.flatnonzero((sizes >= 40) & (sizes <= 400))
    ):
        ends, labels = tree.ages[[node, tree.parents[node]]], tree.clade_labels(node)
        if len(shifts) < count and not taken[tree.clade_nodes(node)].any() and ends[0] < ends[1]:
            taken[tree.clade_nodes(node)] = True
            shifts.append(sb.Shift([labels[0], labels[-1]], ends.mean() if known else None))
    return shifts


def many_shifts(plants, rounds):
    rows = []
    for condition in ("none", "all", "subclade"):
        jobs, firsts = [], []
        for count in (5, 50):
            model = sb.Model(
                plants, separate_clades(plants, count), condition=condition, sampling=0.06
            )
            point = np.array([2 * one.typical for one in model.parameters.free])
            call = in_float64(jax.jit(jax.value_and_grad(model.likelihood_function)))
            jobs.append(lambda call=call, point=point: jax.block_until_ready(call(point)))
            firsts.append(seconds_of(jobs[-1]))
        few, many = medians(
            [median(seconds_of(job) for _ in range(20)) for job in jobs] for _ in range(5 * rounds)
        )
        cells = [f"{few * 1e3:.2f} ms", f"{many * 1e3:.2f} ms ({many / few:.1f}x)"]
        rows.append([f"`{condition}`", *cells, "{:.1f} s and {:.1f} s".format(*firsts)])
    show(["Value and gradient, one call", "5 shifts", "50 shifts", "Compiling"], rows)


def shift_flags(shifts):
    texts = (",".join(shift.tips) + (f"@{shift.age}" if shift.age else "") for shift in shifts)
    return [word for text in texts for word in ("--shift", text)]


def commands(folder, plant_shift, rounds):
    whales = ["fit", folder / "whales_87.tre", "--shift", "Orcinus_orca,Delphinus_delphis"]
    plants = ["fit", folder / "plants_31749.tre", "--sampling", "0.06", "--shift"]
    clade = ",".join(plant_shift.tips)
    rates = "--lambda-M 0.4 --mu-M 0.1 --lambda-S 0.6 --mu-S 0.1 --shift-age 4 --crown-age 10"
    dolphins = [*whales[1:-1], f"{whales[-1]}@14.3"]
    unnamed = [folder / "whales_87.tre", "--lineage", "any@14.3"]
    fishes = ["fit", folder / "fishes_11638.tre", "--sampling", "0.37"]
    dated, undated = (
        shift_flags(separate_clades(sb.read_tree(fishes[1]), 10, k)) for k in (True, False)
    )
    temperature = f"lambda=curve:{folder / 'paleotemperature.txt'}"
    rows = []
    for label, arguments in {
        "`test`, 87 tips, 1,000 replicates": ["test", *dolphins],
        "`test --lineage any`, 87 tips, 1,000 replicates": ["test", *unnamed],
        "`fit --lineage any`, 87 tips": ["fit", *unnamed],
        "`fit`, 87 tips, age unknown": whales,
        "`fit --method ml`, 87 tips, age unknown": [*whales, "--method", "ml"],
        "`fit`, 31,749 tips": [*plants, f"{clade}@{plant_shift.age}"],
        "`fit`, 31,749 tips, age unknown": [*plants, clade],
        "`fit --method ml`, 31,749 tips": [*plants, f"{clade}@{plant_shift.age}", "--method", "ml"],
        "`fit`, 11,638 tips, 10 shifts": [*fishes, *dated],
        "`fit`, 11,638 tips, 10 shifts, ages unknown": [*fishes, *undated],
        "`fit --rates exponential`, 87 tips": ["fit", *dolphins, "--rates", "exponential"],
        "`fit`, 87 tips, a curve of 17,062 ages": [*whales[:2], "--rates", temperature],
        "`check`, 31,749 tips": ["check", folder / "plants_31749.tre"],
        "`simulate`, 1,000 small trees": ["simulate", *rates.split(), "--trees", "1000"],
    }.items():
        with tempfile.TemporaryDirectory() as cache:
            runs = [command(*arguments, cache=cache) for _ in range(2)]
        rows.append([label, *(f"{seconds:.1f} s, {memory:.0f} MB" for seconds, memory in runs)])
    show(["Command, one run each", "First use", "Warm cache"], rows)
    seconds = median(command("--help", cache=os.devnull)[0] for _ in range(3 * rounds))
    print(f"`shiftbayes --help` takes {seconds:.2f} s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(f"Python {sys.version.split()[0]}, JAX {jax.__version__}, {os.cpu_count()} cores.\n")
    if not peers.installed():
        print("R with DDD and sls is absent, so there are no ratios.\n")
    published = [options.folder / name for name in PUBLISHED[:2]]
    trees = {path.name: sb.read_tree(path) for path in [*published, *DATA.glob("*.nwk")]}
    plant_shift = likelihoods(trees, options.rounds)
    fits(trees, options.rounds, options.folder)
    many_shifts(trees["plants_31749.tre"], options.rounds)
    commands(options.folder, plant_shift, options.rounds)


if __name__ == "__main__":
    main()
