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
    """`priors` has each rate's median and log-scale deviation, and each slope's mean and deviation.

    `events` go to `simulate`, `options` to both it and `Model`, and `lengths` to `sample`.
    """

    priors: dict[str, tuple[float, float]]
    events: dict
    options: dict
    likelihoods: tuple[str, ...] = ("corrected",)
    exposes_the_uncorrected: bool = False
    lengths: tuple = ()


BOTH = ("corrected", "recompute")
# With eight parameters a converged run takes half a minute, and a rank needs far fewer draws.
SHORT = (("chains", 2), ("warmup", 200), ("draws", 200), ("max_draws", 200))
SHIFTED = {"lambda_S": (0.7, 0.3), "mu_S": (0.25, 0.5)}
MAIN = {"lambda_M": (0.5, 0.3), "mu_M": (0.3, 0.35)}
ORDINARY = Setting(MAIN | SHIFTED, {"shift_age": 4}, {"sampling": 0.5}, BOTH)
# The correction matters most where most species at the shift are hidden.
SPARSE = Setting(
    {"lambda_M": (0.4, 0.35), "mu_M": (0.05, 0.5)} | SHIFTED,
    {"shift_age": 1},
    {"sampling": 0.02},
    BOTH,
    True,
)
NESTED = Setting(
    MAIN | {f"{name}{number}": prior for number in (1, 2, 3) for name, prior in SHIFTED.items()},
    {"shift_age": [6, 4, 2.5], "within": {"S3": "S1"}},
    {"sampling": 0.5},
    lengths=SHORT,
)
TRENDS = Setting(
    {"lambda_M": (0.35, 0.25), "mu_M": (0.2, 0.35)}
    | SHIFTED
    | {f"{rate}_slope_{regime}": (0, 0.06) for regime in "MS" for rate in ("lambda", "mu")},
    {"shift_age": 4},
    {"rates": "exponential", "sampling": 0.5},
    lengths=SHORT,
)
CAPACITIES = Setting(
    {"lambda_M": (0.6, 0.3), "mu_M": (0.15, 0.5), "K_M": (15, 0.5)}
    | {"lambda_S": (1.0, 0.3), "mu_S": (0.2, 0.5), "K_S": (10, 0.5)},
    {"shift_age": 5},
    {"rates": "linear_speciation", "sampling": 0.8},
    lengths=SHORT,
)
ALPHA = 0.001  # for each comparison


def from_the_priors(setting, rng):
    truth, priors = {}, {}
    for name, (middle, spread) in setting.priors.items():
        if "slope" in name:
            truth[name], priors[name] = rng.normal(middle, spread), dist.Normal(middle, spread)
        else:
            truth[name] = rng.lognormal(np.log(middle), spread)
            priors[name] = dist.LogNormal(np.log(middle), spread)
    # With a carrying capacity, the prior is cut to mu < lambda.
    regimes = [name[2:] for name in truth if name.startswith("K_")]
    if any(truth[f"mu_{regime}"] > truth[f"lambda_{regime}"] for regime in regimes):
        return from_the_priors(setting, rng)
    return truth, priors


def one_tree(setting, number):
    truth, priors = from_the_priors(setting, np.random.default_rng([1, number]))
    run = sb.simulate(
        truth, crown_age=10, **setting.events, **setting.options, seed=1, replicate=number
    )
    rows = []
    for likelihood in setting.likelihoods:
        model = sb.Model(run.tree, run.shifts, likelihood=likelihood, **setting.options)
        with warnings.catch_warnings(action="ignore", category=sb.ConvergenceWarning):
            posterior = sb.sample(
                model, priors=priors, seed=number, progress=False, **dict(setting.lengths)
            )
        ranks = [float((posterior["posterior"][name] < truth[name]).mean()) for name in truth]
        rows.append([*ranks, posterior.attrs["converged"]])
    return rows


def check(setting, trees):
    found = np.array(Parallel(-1)(delayed(one_tree)(setting, number) for number in range(trees)))
    print("| Likelihood | Rate | Mean rank | Uniform ranks, p | 95% intervals cover | p |")
    print("|---|---|---|---|---|---|")
    passed = {}
    for likelihood, table in zip(setting.likelihoods, found.transpose(1, 2, 0), strict=True):
        p_values = []
        for name, ranks in zip(setting.priors, table[:-1], strict=True):
            covered = int(np.sum(abs(ranks - 0.5) < 0.475))
            uniform = stats.kstest(ranks, "uniform").pvalue
            covers = stats.binomtest(covered, trees, 0.95).pvalue
            p_values += [uniform, covers]
            cells = f"{ranks.mean():.3f} | {uniform:.2g} | {covered / trees:.1%} | {covers:.2g}"
            print(f"| `{likelihood}` | {name} | {cells} |")
        passed[likelihood] = min(p_values) > ALPHA
    if not setting.lengths:
        print(
            f"\n{found[..., -1].sum():.0f} of {found[..., -1].size} runs converged.\n", flush=True
        )
    return passed["corrected"] and not (setting.exposes_the_uncorrected and passed["recompute"])
