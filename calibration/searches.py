"""Whether `search` is calibrated, and how often it finds a shift where there is none."""

import warnings

import numpy as np
import numpyro.distributions as dist
from joblib import Parallel, delayed
from scipy import stats

import shiftbayes as sb

ALPHA = 0.001
CROWN_AGE, EXPECTED, SAMPLING, MOST_TIPS = 10, 2, 0.7, 300
PRIORS = {"lambda_M": (0.3, 0.3), "mu_M": (0.1, 0.6), "lambda_S": (0.35, 0.8), "mu_S": (0.12, 0.6)}
TURNOVERS, FRACTIONS = (0.0, 0.5, 0.8, 0.95), (1.0, 0.5, 0.15)


def searched(tree, **options):
    with warnings.catch_warnings(action="ignore", category=sb.ConvergenceWarning):
        return sb.search(tree, minutes=5, progress=False, **options)


def from_the_prior(rng):
    """The number of shifts and a tree. Choosing trees by their size leaves the posterior right."""
    while True:
        count = rng.negative_binomial(4, 4 / (4 + EXPECTED))
        ages, regimes, weights, within = {}, ["M"], [4], {}
        for age in np.sort(rng.uniform(0, CROWN_AGE, count))[::-1]:
            parent, name = rng.choice(len(regimes), p=weights / np.sum(weights)), f"S{len(regimes)}"
            ages[name], within[name] = age, regimes[parent]
            weights[parent] += 1
            regimes.append(name)
            weights.append(4)
        truth = {
            f"{rate}_{regime}": rng.lognormal(np.log(median), spread)
            for regime in regimes
            for rate in ("lambda", "mu")
            for median, spread in [PRIORS[f"{rate}_{regime[0]}"]]
        }
        events = {"shift_age": ages, "within": within, "seed": int(rng.integers(2**31))}
        try:
            run = sb.simulate(
                truth, crown_age=CROWN_AGE, sampling=SAMPLING, max_species=20_000, **events
            )
        except sb.InputError as error:
            if "species, living and extinct" in str(error):
                continue
            return None
        if run.tree.tips <= MOST_TIPS:
            return count, run.tree


def one_rank(number):
    rng = np.random.default_rng([3, number])
    if (drawn := from_the_prior(rng)) is None:
        return [np.nan] * 5
    count, tree = drawn
    priors = {
        name: dist.LogNormal(np.log(median), spread) for name, (median, spread) in PRIORS.items()
    }
    found = searched(tree, priors=priors, sampling=SAMPLING, expected_shifts=EXPECTED, seed=number)
    counts = found.draws.counts
    rank = np.mean(counts < count) + rng.random() * np.mean(counts == count)
    return rank, count, counts.mean(), counts.var(), found.converged


def count_ranks(trees):
    found = np.array(Parallel(-1)(delayed(one_rank)(number) for number in range(trees)))
    ranks, counts, means, variances, converged = found[~np.isnan(found[:, 0])].T
    uniform = stats.kstest(ranks, "uniform").pvalue
    covered = int(np.sum(abs(ranks - 0.5) < 0.475))
    covers = stats.binomtest(covered, len(ranks), 0.95).pvalue
    bias = (means - counts).sum() / np.sqrt(variances.sum())
    # The prior alone would pass those. It fails here: the posterior must follow the truth.
    slope = stats.linregress(means, counts)
    print(
        "| Trees | Converged | Uniform ranks, p | 95% intervals cover | Bias, z | Truth on "
        "posterior mean, slope |"
    )
    print("|---|---|---|---|---|---|")
    cells = f"{uniform:.2g} | {covered / len(ranks):.1%} | {bias:.2f}"
    cells += f" | {slope.slope:.2f} ± {slope.stderr:.2f}"
    print(f"| {len(ranks)} of {trees} | {converged.sum():.0f} | {cells} |\n", flush=True)
    p_values = [
        uniform,
        covers,
        *2 * stats.norm.sf([abs(bias), abs(slope.slope - 1) / slope.stderr]),
    ]
    return min(p_values) > ALPHA and slope.pvalue < ALPHA


def one_constant_tree(number):
    rng = np.random.default_rng([4, number])
    turnover, sampling = TURNOVERS[number % 4], FRACTIONS[number % 3]
    size = np.exp(rng.uniform(np.log(50), np.log(1000)))
    # The age at which two surviving lineages leave that many tips on average, with lambda = 1.
    net = 1 - turnover
    age = np.log1p((size / 2 - 1) * net / sampling) / net
    for replicate in range(1000):
        rates = {"lambda_M": 1, "mu_M": turnover}
        tree = sb.simulate(
            rates, crown_age=age, sampling=sampling, seed=number, replicate=replicate
        ).tree
        if 50 <= tree.tips <= 1000:
            break
    found = searched(tree, sampling=sampling, seed=number)
    return turnover, bool(found.shifts), found.log_bayes_factor > np.log(20), found.converged


def false_shifts(trees):
    found = np.array(Parallel(-1)(delayed(one_constant_tree)(number) for number in range(trees)))
    print(
        "| mu / lambda | Trees | With a supported shift | With a Bayes factor over 20 | Converged |"
    )
    print("|---|---|---|---|---|")
    for turnover in (*TURNOVERS, "All"):
        rows = found if turnover == "All" else found[found[:, 0] == turnover]
        print(f"| {turnover} | {len(rows)} |", *(f"{n:.0f} |" for n in rows[:, 1:].sum(axis=0)))
    print(flush=True)
    return found[:, 1].mean() <= 0.05
