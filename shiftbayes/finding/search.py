"""The posterior of the number, places, ages and rates of shifts."""

import math
import os
import time
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from shiftbayes.devices import on_device
from shiftbayes.errors import ConvergenceWarning, InputError, finite_number, whole_number
from shiftbayes.finding import averages, readings
from shiftbayes.finding.bands import rate_bands
from shiftbayes.finding.bayes_factor import log_bayes_factor
from shiftbayes.finding.chain import Chain
from shiftbayes.finding.checkpoint import Checkpoint
from shiftbayes.finding.convergence import check_room, mixing_of
from shiftbayes.finding.count_prior import CountPrior
from shiftbayes.finding.draws import Draws
from shiftbayes.finding.findings import Finding
from shiftbayes.finding.running import run
from shiftbayes.finding.setting import Setting
from shiftbayes.finding.target import PriorTarget, Target
from shiftbayes.finding.tuning import tune
from shiftbayes.inference.diagnostics import Verdict
from shiftbayes.likelihood.runtime import in_float64
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.model import Model
from shiftbayes.model.shift import Shift
from shiftbayes.progress import progress_bar
from shiftbayes.seeds import resolve_seed
from shiftbayes.trees.dated_tree import DatedTree

if TYPE_CHECKING:
    from xarray import DataTree


@dataclass(frozen=True, eq=False)
class Search:
    """The posterior over configurations of shifts.

    Attributes:
        log_bayes_factor: Of one or more shifts over none.
        shifts: The supported `Finding`s, the best first.
        candidates: Those, and then the weaker ones.
        shift_count: The posterior `probabilities` of 0, 1, 2, ... shifts, beside their `prior`.
        configurations: The most probable combinations of the candidates.
        branches: Arrays with an entry for each node of the tree, on the branch above it: the
            `probability` of a shift and its `probability_error`, `prior` and `log_bayes_factor`;
            and the model-averaged `speciation`, `extinction` and `net` rates.
        tips: Those rates today, and their `_sd`, in the order of the tree's labels.
        converged: Whether the chains passed their checks; `verdict` says so in words.
        summary: What `result.json` holds, with the `rates_through_time`.
    """

    log_bayes_factor: float
    shifts: list[Finding]
    converged: bool
    verdict: str
    candidates: list[Finding] = field(repr=False)
    shift_count: dict[str, Any] = field(repr=False)
    configurations: list[dict[str, Any]] = field(repr=False)
    branches: dict[str, Floats] = field(repr=False)
    tips: dict[str, Floats] = field(repr=False)
    summary: dict[str, Any] = field(repr=False)
    setting: Setting = field(repr=False)
    draws: Draws = field(repr=False)

    def model(self, rank: int = 0) -> Model:
        """One of the `configurations`, with its ages unknown, for `sample` or `maximize`."""
        if whole_number(rank, "The rank", 0) >= len(self.configurations):
            raise InputError(f"The ranks run from 0 to {len(self.configurations) - 1}, not {rank}.")
        shifts = [Shift(one["tips"]) for one in self.configurations[rank]["shifts"]]
        return self.setting.model.replace(shifts=shifts, condition=self.setting.condition)

    @cached_property
    def posterior(self) -> "DataTree":
        """ArviZ data. The group `shifts` has a row for each shift of each draw."""
        from arviz_base import from_dict
        from xarray import Dataset

        draws, shape = self.draws, self.draws.counts.shape
        main, rows = draws.nodes < 0, draws.nodes >= 0
        rates = {"lambda_M": draws.speciation[main], "mu_M": draws.extinction[main]}
        groups = {
            "posterior": {"shift_count": draws.counts}
            | {n: v.reshape(shape) for n, v in rates.items()},
            "sample_stats": {"tree_log_likelihood": draws.log_likelihoods},
        }
        prior = dict(zip(rates, self.setting.main_prior.draws[:, None], strict=True))
        data = from_dict(groups | {"prior": prior}, sample_dims=["chain", "draw"])
        columns = dict(zip(("in_chain", "in_draw"), np.divmod(draws.owners, shape[1]), strict=True))
        columns |= {"node": draws.nodes, "age": draws.ages}
        columns |= {"speciation": draws.speciation, "extinction": draws.extinction}
        data["shifts"] = Dataset({name: ("shift", one[rows]) for name, one in columns.items()})
        data.attrs.update(converged=int(self.converged), verdict=self.verdict)
        return data


@on_device
@in_float64
def search(
    tree: DatedTree,
    *,
    condition: str | None = None,
    sampling: Any = 1.0,
    stem_age: float | None = None,
    priors: Mapping[str, Any] | None = None,
    expected_shifts: float = 1.0,
    max_shifts: int | None = None,
    prior_only: bool = False,
    chains: int = 4,
    minutes: float = 60.0,
    checkpoint: str | os.PathLike[str] | None = None,
    resume: bool = True,
    seed: int | None = None,
    progress: bool | None = None,
    device: str = "auto",
) -> Search:
    """Sample configurations of shifts under the corrected likelihood. See docs/finding.md.

    Args:
        tree: From `read_tree`.
        condition: "subclade", the default, or "all".
        sampling: As in `Model`: a number, or named clades. Fractions must be known.
        stem_age: As in `Model`. The stem can then have shifts too.
        priors: NumPyro distributions for any of `lambda_M` and `mu_M`, and of `lambda_S` and
            `mu_S`, which hold for every shift.
        expected_shifts: The mean of the prior on the number of shifts.
        max_shifts: Cut that prior off here. By default there is no limit.
        prior_only: Switch the likelihood off.
        chains: How many independent chains to run.
        minutes: Stop after this long, converged or not.
        checkpoint: A file in which the chains are kept as they run.
        resume: Whether to go on from that file, if it exists, or to replace it.
        seed: Repeats a run. By default a fresh one is drawn and recorded.
        progress: Whether to show a progress bar. By default it shows on a terminal.
        device: "auto", "cpu", "gpu", or such as "gpu:1". See docs/gpu.md.

    Warns:
        ConvergenceWarning: The time ran out first.
    """
    deadline = time.monotonic() + 60 * _positive(minutes, "The time limit in minutes", math.inf)
    most = math.inf if max_shifts is None else whole_number(max_shifts, "The most shifts", 1)
    prior = CountPrior(_positive(expected_shifts, "The expected number of shifts", 1000), most)
    setting = Setting(
        tree, condition=condition, sampling=sampling, stem_age=stem_age, priors=priors
    )
    tree = setting.tree
    options = {
        "expected_shifts": prior.expected,
        "max_shifts": max_shifts and int(max_shifts),
        "prior_only": bool(prior_only),
        "chains": whole_number(chains, "The number of chains", 2),
    }
    saved = None
    if checkpoint is not None:
        identity = setting.record("search", 0, **options)["settings"] | {
            "tree": tree.content_sha256
        }
        saved = Checkpoint(Path(checkpoint), identity, seed, resume=resume)
    seed = resolve_seed(saved.seed if saved else seed)
    target = (PriorTarget if prior_only else Target)(setting, prior)
    for_guide, for_evidence, *streams = np.random.default_rng(seed).spawn(2 + chains)

    with progress_bar(progress) as report:
        tuned = tune(target, for_guide, lambda done, total: report("Preparing", done, total))
        walkers = [Chain(target, tuned, stream) for stream in streams]
        if not (saved and saved.restore(walkers)):
            for number, chain in enumerate(walkers):
                chain.begin(bare=number == 0)

        def save() -> None:
            if saved:
                saved.save(walkers, seed)

        draws, verdict = run(walkers, tuned, tree, deadline, save, report)
        if setting.founders == 2 and not prior_only:
            check_room(draws)
        report("Summarising", 0, 1)
        factor, error = log_bayes_factor(draws, target, tuned, for_evidence)
    if verdict.converged and not math.isfinite(factor):
        verdict = Verdict(
            False,
            "Not converged: no proposal kept under the cap on the number of shifts, so the chains "
            "may all have missed the best places. Raise the cap, or use a scan for one shift.",
        )
    if not verdict.converged:
        warnings.warn(verdict.text, ConvergenceWarning, stacklevel=3)

    candidates, configurations = readings.findings_of(setting, draws, prior)
    shifts = [finding for finding in candidates if finding.supported]
    branches, count = (
        readings.branch_evidence(setting, draws, prior),
        readings.shift_count(draws, prior),
    )
    summary = {
        "converged": verdict.converged,
        "verdict": verdict.text,
        "log_bayes_factor": factor,
        "log_bayes_factor_error": error,
        "shifts": list(map(asdict, shifts)),
        "candidates": list(map(asdict, candidates)),
        "shift_count": count,
        "configurations": configurations,
        "rates_through_time": rate_bands(*averages.rate_curves(setting, draws)),
        "sampler": {
            "draws": draws.counts.shape[1],
            "log_likelihood": mixing_of(draws.log_likelihoods),
            "largest_branch_error": float(branches["probability_error"].max()),
        },
        **setting.record("search", seed, **options),
    }
    branches |= averages.branch_rates(setting, draws)
    return Search(
        *(factor, shifts, *verdict, candidates, count, configurations, branches),
        *(averages.tip_rates(setting, draws), summary, setting, draws),
    )


def _positive(value: Any, what: str, most: float) -> float:
    if not 0 < (number := finite_number(value, what)) <= most:
        limit = f" and at most {most:,}" * math.isfinite(most)
        raise InputError(f"{what} must be positive{limit}, not {number:g}.")
    return number
