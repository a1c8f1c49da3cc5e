"""Diversity dependence beside DDD."""

import subprocess
from statistics import median

import jax
import peers
from timing import CASES, DATA, both_runs, check_agreement, medians, seconds_of, show

import shiftbayes as sb
from shiftbayes.likelihood.runtime import in_float64

LAW = "linear_speciation"
DDD_CONDITIONS = {"none": 0, "crown": 1, "all": 5}
PATIENCE = 30  # seconds for one of the peer's values


def model_of(name, tree, condition):
    return sb.Model(tree, [sb.Shift(**CASES[name]["shift"])], rates=LAW, condition=condition)


def likelihoods(trees, rounds):
    rows = []
    # DDD's fastest resolution that is accurate to 1e-6; under `all`, 984 tips reach only 1e-4.
    for name, condition, resolution, repeats in [
        ("whales_87.tre", "none", 22, 100),
        ("whales_87.tre", "all", 101, 50),
        ("whales_87.tre", "crown", 101, 20),
        ("sim1000.nwk", "none", 122, 5),
        ("sim1000.nwk", "all", 1440, 2),
        ("sim1000.nwk", "crown", 1440, 1),
    ]:
        model = model_of(name, trees[name], condition)
        rates = {key: float(value) for key, value in CASES[name][LAW]["params"].items()}
        slopes = in_float64(jax.jit(jax.value_and_grad(model.jax_log_likelihood)))
        jobs = (
            lambda model=model, rates=rates: model.log_likelihood(rates),
            lambda slopes=slopes, rates=rates: jax.block_until_ready(slopes(rates)),
        )
        firsts, timings, slower = list(map(seconds_of, jobs)), [], ""
        for _ in range(rounds):
            try:
                given = rates | {"cond": DDD_CONDITIONS[condition]}
                limit = None if repeats > 1 else PATIENCE
                if not slower:
                    seconds, value = peers.run(
                        "DDD_linear", model, given, resolution, repeats, limit
                    )
                    check_agreement(jobs[0](), value, CASES[name][LAW]["tolerance"])
            except subprocess.TimeoutExpired:
                seconds, slower = PATIENCE, "over "
            calls = max(10, 4 * repeats)
            timings.append(
                [seconds, *(median(seconds_of(job) for _ in range(calls)) for job in jobs)]
            )
        theirs, *ours = medians(timings)
        cells = [f"{one * 1e3:.2f} ms ({slower}{theirs / one:,.1f}x)" for one in ours]
        label, compiling = f"{model.tree.tips} tips, `{condition}`", "{:.0f} s and {:.0f} s"
        rows.append([label, f"{slower}{theirs * 1e3:,.1f} ms", *cells, compiling.format(*firsts)])
    show(["Linear speciation", "DDD's value", "Value", "Value and gradient", "Compiling"], rows)


def fits(trees, rounds, folder):
    def fit():
        return sb.maximize(model_of("whales_87.tre", trees["whales_87.tre"], "all"))

    model = model_of("whales_87.tre", trees["whales_87.tre"], "all")
    start = CASES["whales_87.tre"][LAW]["params"] | {"cond": DDD_CONDITIONS["all"]}
    first, timings = seconds_of(fit), []
    for _ in range(rounds):
        theirs, value = peers.run("DDD_linear_ml", model, start, 101)
        check_agreement(fit().log_likelihood, value, 1e-3)
        timings.append([theirs, seconds_of(fit)])
    theirs, ours = medians(timings)
    cells = [f"{theirs:.1f} s", f"{first:.1f} s", f"{ours:.2f} s ({theirs / ours:.1f}x)"]
    show(["Maximum likelihood", "`dd_KI_ML`", "First fit", "Warm"], [["87 tips, `all`", *cells]])

    dolphins = [folder / "whales_87.tre", "--shift", "Orcinus_orca,Delphinus_delphis@14.3211"]
    runs = both_runs("fit", *dolphins, "--rates", LAW, "--condition", "all", "--method", "ml")
    cells = [f"{one} ({theirs / one.seconds:.1f}x)" for one in runs]
    show(["Whole command", "First use", "Warm cache"], [["`fit --method ml`, 87 tips", *cells]])


def run(folder, rounds):
    paths = folder / "whales_87.tre", DATA / "sim1000.nwk"
    trees = {path.name: sb.read_tree(path) for path in paths}
    likelihoods(trees, rounds)
    fits(trees, rounds, folder)
