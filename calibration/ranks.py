"""Simulation-based calibration of `sample`.

If the rates come from the prior and the tree from the rates, the true value's rank among the
posterior's draws is uniform. That must hold for the corrected likelihood. To show that the check
has power, it must fail for the uncorrected one where the two differ much.
"""

import warnings
from typing import NamedTuple

import numpy as np
import numpyro.distributions as dist
from joblib import Parallel, delayed
from scipy import stats

import shiftbayes as sb


class Setting(NamedTuple):
    """`main` has the median and the log-scale deviation of each main rate's log-normal prior."""

    main: dict[str, tuple[float, float]]
    shift_age: float
    sampling: float
    exposes_the_uncorrected: bool


SHIFTED = {"lambda_S": (0.7, 0.3), "mu_S": (0.25, 0.5)}
ORDINARY = Setting({"lambda_M": (0.5, 0.3), "mu_M": (0.3, 0.35)}, 4, 0.5, False)
# The correction matters most where most species at the shift are hidden.
SPARSE = Setting({"lambda_M": (0.4, 0.35), "mu_M": (0.05, 0.5)}, 1, 0.02, True)
LIKELIHOODS = ("corrected", "recompute")
ALPHA = 0.001  # for each of eight comparisons


def one_tree(setting, number):
    spreads = setting.main | SHIFTED
    rng = np.random.default_rng([1, number])
    truth = {name: rng.lognormal(np.log(mid), spread) for name, (mid, spread) in spreads.items()}
    priors = {name: dist.LogNormal(np.log(mid), spread) for name, (mid, spread) in spreads.items()}
    run = sb.simulate(
        truth,
        crown_age=10,
        shift_age=setting.shift_age,
        sampling=setting.sampling,
        seed=1,
        replicate=number,
    )
    rows = []
    for likelihood in LIKELIHOODS:
        model = sb.Model(run.tree, run.shifts, sampling=setting.sampling, likelihood=likelihood)
        with warnings.catch_warnings(action="ignore", category=sb.ConvergenceWarning):
            posterior = sb.sample(model, priors=priors, seed=number, progress=False)
        ranks = [float((posterior["posterior"][name] < truth[name]).mean()) for name in truth]
        rows.append([*ranks, posterior.attrs["converged"]])
    return rows


def check(setting, trees):
    found = np.array(Parallel(-1)(delayed(one_tree)(setting, number) for number in range(trees)))
    print("| Likelihood | Rate | Mean rank | Uniform ranks, p | 95% intervals cover | p |")
    print("|---|---|---|---|---|---|")
    passed = {}
    for likelihood, table in zip(LIKELIHOODS, found.transpose(1, 2, 0), strict=True):
        p_values = []
        for name, ranks in zip(setting.main | SHIFTED, table[:-1], strict=True):
            covered = int(np.sum(abs(ranks - 0.5) < 0.475))
            uniform = stats.kstest(ranks, "uniform").pvalue
            covers = stats.binomtest(covered, trees, 0.95).pvalue
            p_values += [uniform, covers]
            cells = f"{ranks.mean():.3f} | {uniform:.2g} | {covered / trees:.1%} | {covers:.2g}"
            print(f"| `{likelihood}` | {name} | {cells} |")
        passed[likelihood] = min(p_values) > ALPHA
    print(f"\n{found[..., -1].sum():.0f} of {2 * trees} runs converged.\n", flush=True)
    return passed["corrected"] and not (setting.exposes_the_uncorrected and passed["recompute"])
