"""One shift, on any branch at any age, by deterministic integration."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import eye_array
from scipy.special import expit, logsumexp

from shiftbayes.devices import on_device
from shiftbayes.errors import ConvergenceWarning, InputError, listing
from shiftbayes.finding.age_panels import AgePanels
from shiftbayes.finding.findings import Finding, Group, finding_of, groups_of
from shiftbayes.finding.one_shift import Integrands
from shiftbayes.finding.rate_integrals import RateIntegrals
from shiftbayes.finding.scan_rates import Places, ScanAverages, ScanRates, shares_of_ages
from shiftbayes.finding.setting import Setting
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.model import Model
from shiftbayes.progress import progress_bar
from shiftbayes.trees.dated_tree import DatedTree

LARGEST_ERROR = 0.05
AGE_BINS = 100


@dataclass(frozen=True, eq=False)
class Scan:
    """The evidence for one shift anywhere. Probabilities give one shift and none even prior odds.

    Attributes:
        log_bayes_factor: Of one shift, wherever it is, over none.
        shifts: The supported `Finding`s; there is at most one.
        candidates: Those and the weaker ones, the best first.
        branches: Arrays with an entry for each node of the tree, on the branch above it: the
            `probability` of the shift, the same `given_shift`, its `prior` probability, and the
            `log_bayes_factor` of a shift there over no shift.
        converged: Whether the integrals passed their checks; `verdict` says so in words.
        summary: What `result.json` holds, with the posterior of the shift's `age`, and the
            `rate_posteriors` given that it is on the best candidate's branch.
        rates: Averaged over no shift and every branch. `results_of` lays them out.
    """

    log_bayes_factor: float
    shifts: list[Finding]
    converged: bool
    verdict: str
    candidates: list[Finding] = field(repr=False)
    branches: dict[str, Floats] = field(repr=False)
    summary: dict[str, Any] = field(repr=False)
    setting: Setting = field(repr=False)
    rates: ScanRates = field(repr=False)

    def model(self) -> Model:
        """The best candidate as a shift of unknown age, for `sample` or `maximize`."""
        return self.setting.model.replace(
            shifts=[self.candidates[0].shift], condition=self.setting.condition
        )


@on_device
def scan(
    tree: DatedTree,
    *,
    condition: str | None = None,
    sampling: Any = 1.0,
    stem_age: float | None = None,
    priors: Mapping[str, Any] | None = None,
    progress: bool | None = None,
    device: str = "auto",
) -> Scan:
    """Integrate eq. 14 over the shift's branch, its age and all four rates.

    The age is uniform over the tree's whole span. The branch needs no prior, since the likelihood
    holds the chance that its lineage is picked. See docs/finding.md.

    Args:
        tree: From `read_tree`.
        condition: "subclade", the default, or "all".
        sampling: As in `Model`: a number, or named clades. Fractions must be known.
        stem_age: As in `Model`. The stem can then have the shift too.
        priors: NumPyro distributions for any of `lambda_M`, `mu_M`, `lambda_S` and `mu_S`.
        progress: Whether to show a progress bar. By default it shows on a terminal.
        device: "auto", "cpu", "gpu", or such as "gpu:1". See docs/gpu.md.
    """
    setting = Setting(
        tree, condition=condition, sampling=sampling, stem_age=stem_age, priors=priors
    )
    found, tree = _Integrated(setting, progress), setting.tree
    probability = float(expit(found.log_bayes_factor))
    given_shift = np.exp(found.by_branch - found.log_bayes_factor)
    with np.errstate(divide="ignore", invalid="ignore"):
        branches = {
            "probability": probability * given_shift,
            "given_shift": given_shift,
            "prior": setting.shares / 2,
            "log_bayes_factor": found.by_branch - np.log(setting.shares),
        }
    chances, outcomes = branches["probability"], eye_array(len(given_shift), format="csc")
    groups = groups_of(tree, outcomes, chances, lambda share: share / 2, setting.shares, 1e-12)
    best = int(given_shift.argmax())
    groups = groups or [Group([best], float(chances[best]), 0.0)]
    candidates = [found.finding(group, chances) for group in groups]
    shifts = [finding for finding in candidates if finding.supported]

    error = found.null_error + float(given_shift @ found.errors) + found.unresolved
    converged = error <= LARGEST_ERROR
    verdict = f"Converged: half as fine a grid changes the log Bayes factor by at most {error:.2g}."
    if not converged:
        remedy = "Give priors that have no spike or corner."
        if tree.ages[groups[0].branches[0]] < 0.01 / setting.rate and candidates[0].size > 2:
            remedy = (
                f"The splits above {listing(candidates[0].tips)} are at or next to the present. If "
                "those tips are samples of one species, keep only one."
            )
        verdict = (
            f"Not converged: half as fine a grid changes the log Bayes factor by {error:.2g}. Do "
            f"not use these numbers. {remedy}"
        )
        warnings.warn(verdict, ConvergenceWarning, stacklevel=3)
    rates, densities = found.rates(groups[0].branches[0])
    summary = {
        "converged": converged,
        "verdict": verdict,
        "log_bayes_factor": found.log_bayes_factor,
        "log_bayes_factor_error": error,
        "shift_probability": probability,
        "shifts": list(map(asdict, shifts)),
        "candidates": list(map(asdict, candidates)),
        "age": found.age_posterior(),
        "rate_posteriors": densities,
        **setting.record("scan", 0),
    }
    verdicts = found.log_bayes_factor, shifts, converged, verdict
    return Scan(*verdicts, candidates, branches, summary, setting, rates)


class _Integrated:
    """The Bayes factor, divided among the pieces of `AgePanels`."""

    def __init__(self, setting: Setting, progress: bool | None) -> None:
        self._setting, tree = setting, setting.tree
        panels, integrands = AgePanels(setting, _allowed(setting)), Integrands(setting)
        self._branches, self._young, self._old, places = panels.pieces()
        if not len(places):
            raise InputError(
                "No branch can have a shift and leave every founding lineage unshifted tips. "
                "Use condition 'subclade'."
            )
        self._null = RateIntegrals(integrands.without_shift())
        log_null, self.null_error = float(self._null.logs[0]), float(self._null.errors[0])
        ages, done = (panels.ages, 2 * panels.first, 2 * panels.stop), 0
        with progress_bar(progress) as report:

            def count(more: int) -> None:
                nonlocal done
                done += more
                report("Integrating", done, 2 * int(np.sum(panels.stop > panels.first)))

            self._regimes = [
                RateIntegrals(integrand(*ages), count)
                for integrand in (integrands.main, integrands.shifted)
            ]
        self.errors = sum(regime.errors for regime in self._regimes)
        logs = self._regimes[0].logs + self._regimes[1].logs
        self._logs, self._middles = panels.integrals(logs, self._young, self._old, places)
        self._logs -= log_null + np.log(setting.origin_age)
        self.by_branch = np.full(len(tree.ages), -np.inf)
        np.logaddexp.at(self.by_branch, self._branches, self._logs)
        self.log_bayes_factor = float(logsumexp(self.by_branch))
        # The panels cannot follow a posterior that piles up in the youngest.
        self.unresolved = float(np.exp(self._logs[places == 0] - self.log_bayes_factor).sum())

    def finding(self, group: Group, probabilities: Floats) -> Finding:
        """Its Bayes factor is that of a shift on these branches over no shift."""
        best, shares = group.branches[0], self._setting.shares[group.branches]
        pieces = np.flatnonzero(self._branches == best)
        chances = np.exp(self._logs[pieces] - self.by_branch[best])
        at_ages = shares_of_ages(chances, self._middles[pieces])
        factor = float(logsumexp(self.by_branch[group.branches]) - np.log(shares.sum()))
        return finding_of(
            *(group._replace(log_bayes_factor=factor), self._setting.tree, probabilities),
            self._age(pieces, chances)[0],
            *(regime.mean_rates(best, at_ages) for regime in self._regimes),
        )

    def rates(self, best: int) -> tuple[ScanRates, dict[str, Any]]:
        """The averaged rates, and the `rate_posteriors` given a shift on the `best` branch."""
        chances = np.exp(self._logs - self.log_bayes_factor)
        places = Places(self._branches, self._young, self._old, self._middles, chances)
        averages = ScanAverages(self._setting, places, self._null, self._regimes)
        return averages.rates(float(expit(self.log_bayes_factor)), best)

    def age_posterior(self) -> dict[str, Any]:
        chances = np.exp(self._logs - self.log_bayes_factor)
        pieces = np.flatnonzero(chances > 1e-12)
        (mean, lower, upper), ages, below = self._age(pieces, chances[pieces])
        edges = np.linspace(0, self._setting.origin_age, AGE_BINS + 1)
        bins = np.diff(np.interp(edges, ages, below))
        spread = {"estimate": mean, "lower": lower, "upper": upper}
        return spread | {"edges": edges.tolist(), "probabilities": bins.tolist()}

    def _age(self, pieces: Any, chances: Floats) -> tuple[list[float], Floats, Floats]:
        """The mean and the 95% interval; and ages with the chance to be younger than each."""
        young, old = self._young[pieces], self._old[pieces]
        ages, places = np.unique([young, old], return_inverse=True)
        density = chances / np.maximum(old - young, 1e-9 * self._setting.origin_age)
        steps = np.bincount(places.ravel(), np.append(density, -density))
        below = np.append(0, np.cumsum(np.maximum(np.cumsum(steps)[:-1], 0) * np.diff(ages)))
        below /= below[-1]
        ends = np.interp([0.025, 0.975], below, ages)
        return [float(np.average(young + old, weights=chances) / 2), *ends.tolist()], ages, below


def _allowed(setting: Setting) -> np.ndarray:
    """Under "all", a shift cannot take a whole founding lineage."""
    tree = setting.tree
    if setting.condition != "all":
        return np.ones(len(tree.ages), bool)
    spare = setting.founders == 1 or tree.child_counts[0] > 2
    return tree.parents >= (0 if spare else 1)
