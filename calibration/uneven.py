"""Named clades: coverage, false shifts, and the error of several shifts in one regime."""

import sys
import warnings
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from scipy import stats
from searches import searched

import shiftbayes as sb

ALPHA = 0.001
TRUTH, CROWN_AGE, CLADES = {"lambda_M": 0.3, "mu_M": 0.18}, 36, 18
# The backbone's fraction, and the share of the lineages that are named.
DESIGNS = ((0.6, 0.6), (0.15, 0.6), (1.0, 1.0))


def uneven_tree(number):
    rng, (backbone, share) = np.random.default_rng([7, number]), DESIGNS[number % len(DESIGNS)]
    clades = sb.RandomClades(rng.uniform(0.05, 1, CLADES), backbone=backbone, share=share)
    return sb.simulate(TRUTH, crown_age=CROWN_AGE, sampling=clades, seed=7, replicate=number)


def one_posterior(number):
    run = uneven_tree(number)
    with warnings.catch_warnings(action="ignore", category=sb.ConvergenceWarning):
        model = sb.Model(run.tree, sampling=run.sampling)
        found = sb.summarize(sb.sample(model, seed=number, progress=False))
    rows = [found["parameters"][name] for name in TRUTH]
    covered = [
        row["lower"] <= true <= row["upper"] for row, true in zip(rows, TRUTH.values(), strict=True)
    ]
    return run.tree.tips, found["converged"], *(row["median"] for row in rows), *covered


def coverage(trees):
    found = np.array(Parallel(-1)(delayed(one_posterior)(number) for number in range(trees)))
    print(
        "| Backbone | Trees | Converged | Median tips | lambda | mu | lambda covered | mu covered |"
    )
    print("|---|---|---|---|---|---|---|---|")
    parts = {one[0]: found[n :: len(DESIGNS)] for n, one in enumerate(DESIGNS)} | {"All": found}
    for name, rows in parts.items():
        tips, _, speciation, extinction = np.median(rows[:, :4], axis=0)
        cells = f"{len(rows)} | {rows[:, 1].sum():.0f} | {tips:.0f} | {speciation:.3f}"
        print(
            f"| {name} | {cells} | {extinction:.3f} |", *(f"{p:.1%} |" for p in rows[:, 4:].mean(0))
        )
    p_values = [stats.binomtest(int(n), trees, 0.95).pvalue for n in found[:, 4:].sum(axis=0)]
    print(f"\nAgainst 95%, p = {p_values[0]:.2g} and {p_values[1]:.2g}.\n", flush=True)
    return min(p_values) > ALPHA


def one_search(number):
    run = uneven_tree(number)
    found = searched(run.tree, sampling=run.sampling, seed=number)
    return bool(found.shifts), found.log_bayes_factor > np.log(20), found.converged


def false_shifts(trees):
    found = np.array(Parallel(-1)(delayed(one_search)(number) for number in range(trees)))
    print("| Trees | With a supported shift | With a Bayes factor over 20 | Converged |")
    print("|---|---|---|---|")
    print(f"| {trees} |", *(f"{n} |" for n in found.sum(axis=0)), end="\n\n", flush=True)
    return found[:, 0].mean() <= 0.05


def one_error(shifts, number):
    """Against the nested integral. Small trees with few lineages are the worst, so most are."""
    sys.path.insert(0, str(Path(__file__).parent.parent))
    from tests import clade_twin

    rng = np.random.default_rng([8, shifts, number])
    while True:
        extinction = 0.3 * rng.choice([0, 0.3, 0.6, 0.9])
        age = min(rng.uniform(2, 4.5) / (0.3 - extinction), rng.uniform(20, 50))
        params = {"lambda_M": 0.3, "mu_M": extinction}
        params |= {
            f"{r}_S{n + 1}": v for n in range(shifts) for r, v in (("lambda", 0.25), ("mu", 0.2))
        }
        fractions = rng.choice([0.003, 0.05, 0.3]) ** rng.random(rng.integers(2, 10))
        clades = sb.RandomClades(
            fractions, backbone=rng.choice([1, 0.6, 0.15]), share=rng.choice([1, 0.5])
        )
        events = {"shift_age": age * rng.uniform(0.05, 0.95, shifts), "sampling": clades}
        try:
            run = sb.simulate(params, crown_age=age, seed=int(rng.integers(2**31)), **events)
        except sb.InputError:  # so sparse a sample hardly ever holds every shift
            continue
        model = sb.Model(run.tree, run.shifts, sampling=run.sampling, condition="none")
        if model.lineages.named_clades and run.tree.tips <= 100:
            break
    rates = {r: clade_twin.constant(params[f"lambda_{r}"], params[f"mu_{r}"]) for r in model.laws}
    exact = clade_twin.log_likelihood(model, rates, step=0.3 if shifts < 4 else 0.45)
    return run.tree.tips, abs(model.log_likelihood(params) - exact)


def errors(trees):
    print(
        "| Shifts | Trees | Median error | 9 in 10 below | Largest | Largest with 20 tips or more |"
    )
    print("|---|---|---|---|---|---|")
    largest = 0.0
    for shifts, count in ((2, trees), (3, trees // 2), (4, trees // 10)):
        tips, found = np.array(Parallel(-1)(delayed(one_error)(shifts, n) for n in range(count))).T
        cells = [*np.quantile(found, [0.5, 0.9, 1]), found[tips >= 20].max(initial=0)]
        print(f"| {shifts} | {count} |", *(f"{cell:.1g} |" for cell in cells), flush=True)
        largest = max(largest, found.max())
    print()
    return largest < 0.1
