"""Simulation-based calibration of `sample`.

If the rates come from the prior and the tree from the rates, the true value's rank among the
posterior's draws is uniform. That must hold for the corrected likelihood, and fail without it.
"""

import warnings

import numpy as np
import numpyro.distributions as dist
from joblib import Parallel, delayed
from scipy import stats

import shiftbayes as sb

# The median and the log-scale deviation of each log-normal prior.
PRIORS = {"lambda_M": (0.5, 0.3), "mu_M": (0.3, 0.35), "lambda_S": (0.7, 0.3), "mu_S": (0.25, 0.5)}
LIKELIHOODS = ("corrected", "recompute")
ALPHA = 0.001  # for each of eight comparisons


def one_tree(number):
    rng = np.random.default_rng([1, number])
    truth = {name: rng.lognormal(np.log(mid), spread) for name, (mid, spread) in PRIORS.items()}
    priors = {name: dist.LogNormal(np.log(mid), spread) for name, (mid, spread) in PRIORS.items()}
    run = sb.simulate(truth, crown_age=10, shift_age=4, sampling=0.5, seed=1, replicate=number)
    rows = []
    for likelihood in LIKELIHOODS:
        model = sb.Model(run.tree, run.shifts, sampling=0.5, likelihood=likelihood)
        with warnings.catch_warnings(action="ignore", category=sb.ConvergenceWarning):
            posterior = sb.sample(model, priors=priors, seed=number, progress=False)
        ranks = [float((posterior["posterior"][name] < truth[name]).mean()) for name in PRIORS]
        rows.append([*ranks, posterior.attrs["converged"]])
    return rows


def check(trees):
    found = np.array(Parallel(-1)(delayed(one_tree)(number) for number in range(trees)))
    print("| Likelihood | Rate | Mean rank | Uniform ranks, p | 95% intervals cover | p |")
    print("|---|---|---|---|---|---|")
    passed = {}
    for likelihood, table in zip(LIKELIHOODS, found.transpose(1, 2, 0), strict=True):
        p_values = []
        for name, ranks in zip(PRIORS, table[:-1], strict=True):
            covered = int(np.sum(abs(ranks - 0.5) < 0.475))
            uniform = stats.kstest(ranks, "uniform").pvalue
            covers = stats.binomtest(covered, trees, 0.95).pvalue
            p_values += [uniform, covers]
            cells = f"{ranks.mean():.3f} | {uniform:.2g} | {covered / trees:.1%} | {covers:.2g}"
            print(f"| `{likelihood}` | {name} | {cells} |")
        passed[likelihood] = min(p_values) > ALPHA
    print(f"\n{found[..., -1].sum():.0f} of {2 * trees} runs converged.\n", flush=True)
    return passed["corrected"] and not passed["recompute"]
