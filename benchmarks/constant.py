"""Constant rates beside DDD and sls: the likelihood, fits, and many shifts."""

from statistics import median

import jax
import numpy as np
import peers
from timing import (
    CASES,
    DATA,
    LOOPS,
    both_runs,
    check_agreement,
    loop_seconds,
    medians,
    seconds_of,
    show,
)

import shiftbayes as sb
from shiftbayes.likelihood.runtime import in_float64

PLANT_CLADE = ["Quercus_robur", "Fagus_sylvatica"]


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


def fits(trees, rounds, folder):
    sb.maximize(model_of("sim30.nwk", trees["sim30.nwk"], "all"))  # compiles, on another tree
    rows, whole = [], []
    whales = ["fit", folder / "whales_87.tre", "--shift", "Orcinus_orca,Delphinus_delphis@14.3211"]
    whales += ["--condition", "all"]
    for name in ("whales_87.tre", "table1.nwk"):

        def fit(name=name):
            return sb.maximize(model_of(name, trees[name], "all"))

        first, timings = seconds_of(fit), []
        for _ in range(rounds):
            theirs, value = peers.run("sls_ml", model_of(name, trees[name], "all"), {"unused": 0})
            check_agreement(fit().log_likelihood, value, 1e-4)
            timings.append([theirs, median(seconds_of(fit) for _ in range(21))])
            if name == "whales_87.tre":
                runs = [*both_runs(*whales, "--method", "ml"), *both_runs(*whales)]
                whole.append([theirs, *(run.seconds for run in runs)])
        theirs, ours = medians(timings)
        cells = [f"{one * 1e3:.0f} ms ({theirs / one:,.0f}x)" for one in (first, ours)]
        rows.append([f"{trees[name].tips} tips", f"{theirs:.1f} s", *cells])
    show(["Maximum likelihood", "`sls_ml`", "First sight of the tree", "Median"], rows)
    theirs, *ours = medians(whole)
    cells = [f"{one:.1f} s ({theirs / one:.1f}x)" for one in ours]
    rows = [["`fit --method ml`", f"{theirs:.1f} s", *cells[:2]]]
    rows.append(["`fit`, for the posterior", f"{theirs:.1f} s", *cells[2:]])
    show(["Whole command, 87 tips", "`sls_ml`", "First use", "Warm cache"], rows)


def separate_clades(tree, count):
    """Shifts on random clades of 40 to 400 tips, none inside another."""
    sizes, shifts = tree.clade_sizes, []
    taken = np.zeros(len(sizes), bool)
    for node in np.random.default_rng(0).permutation(
        np.flatnonzero((sizes >= 40) & (sizes <= 400))
    ):
        ends, labels = tree.ages[[node, tree.parents[node]]], tree.clade_labels(node)
        if len(shifts) < count and not taken[tree.clade_nodes(node)].any() and ends[0] < ends[1]:
            taken[tree.clade_nodes(node)] = True
            shifts.append(sb.Shift([labels[0], labels[-1]], ends.mean()))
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


def run(folder, rounds):
    paths = [folder / "whales_87.tre", folder / "plants_31749.tre", *DATA.glob("*.nwk")]
    trees = {path.name: sb.read_tree(path) for path in paths}
    likelihoods(trees, rounds)
    fits(trees, rounds, folder)
    many_shifts(trees["plants_31749.tre"], rounds)
