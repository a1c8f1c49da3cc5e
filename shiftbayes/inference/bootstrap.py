"""The parametric bootstrap that Laudanno et al. (2021) recommend in their Discussion."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from shiftbayes.devices import on_device
from shiftbayes.errors import ConvergenceWarning, FitError, InputError, whole_number
from shiftbayes.inference.batches import STARTS
from shiftbayes.inference.maximum_likelihood import Maximum, maximize
from shiftbayes.inference.record import fingerprint
from shiftbayes.inference.refits import refits
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.model import Model
from shiftbayes.tasks.running import Runner
from shiftbayes.tasks.shelf import Checkpoint

MOST_FAILURES = 0.01  # of the replicates


@dataclass(frozen=True)
class Bootstrap:
    """Estimates from trees that were simulated at the maximum.

    Attributes:
        maximum: The fit to the real tree.
        replicates: Each free parameter's estimates; NaN where a tree does not identify it.
        bias: Their mean minus the real tree's estimate.
        intervals: Their central range, at the level of `maximum`. A slope has no bias and no limits
            if the trees that leave it unknown would fill a tail.
        failures: How many fits found no maximum.
        seed: What repeats this.
    """

    maximum: Maximum
    replicates: dict[str, Floats]
    bias: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    failures: int
    seed: int

    @property
    def fault(self) -> str:
        """Why the replicates cannot be trusted, if so."""
        return failure_fault(self.failures, len(next(iter(self.replicates.values()))))


def failure_fault(failures: int, replicates: int) -> str:
    too_many = failures > MOST_FAILURES * replicates
    return f"{failures} of {replicates} bootstrap fits found no maximum" if too_many else ""


@on_device
def bootstrap(
    model: Model,
    *,
    replicates: int = 1000,
    level: float = 0.95,
    seed: int | None = None,
    scheduler: Any = None,
    workers: int = 1,
    checkpoint: Checkpoint = None,
    progress: bool | None = None,
    device: str = "auto",
) -> Bootstrap:
    """Fit the model, simulate trees from the fit, and fit each of them.

    Args:
        model: What to fit.
        replicates: How many trees to simulate.
        level: The intervals' nominal coverage.
        seed: Repeats a result.
        scheduler: The address of a Dask scheduler for the replicates, or a `distributed.Client`.
        workers: Without one, the most processes to use here, if the work is long enough.
        checkpoint: A folder in which finished replicates are kept, and from which a run goes on.
        progress: Whether to show a progress bar. By default it shows on a terminal.
        device: "auto", "cpu", "gpu", or such as "gpu:1". See docs/gpu.md.

    Raises:
        FitError: The real tree has no maximum, or does not identify a rate.

    Warns:
        ConvergenceWarning: Over 1% of the replicates' fits failed.
    """
    model.refuse_states("bootstrap")
    replicates = whole_number(replicates, "The number of replicates", 1)
    if not model.parameters.free:
        raise InputError("Every parameter is fixed, so there is nothing to bootstrap. Free one.")
    best, model = maximize(model, level=level), model.with_known_fractions()
    if not best.converged:
        raise FitError(f"There is no fit to simulate from. {best.verdict}")
    runner = Runner(scheduler, workers, checkpoint, progress)
    with runner.shelf(["bootstrap", fingerprint(model)], seed) as shelf:
        fits = refits([model], best.params, replicates, STARTS, runner, shelf)
    failures = int(np.isnan([fit.log_likelihood for fit in fits]).sum())
    if fault := failure_fault(failures, replicates):
        warnings.warn(f"Not converged: {fault}.", ConvergenceWarning, stacklevel=3)

    estimates, bias, intervals = {}, {}, {}
    for parameter in model.parameters.free:
        name, bent = parameter.name, parameter.level
        # The slope of a rate that is zero is given as 0, but is no estimate.
        real, *found = (
            np.nan if bent and not params[name] and not params[bent] else params[name]
            for params in (best.params, *(fit.params for fit in fits))
        )
        estimates[name] = values = np.array(found)
        known = values if np.isnan(values).all() else values[~np.isnan(values)]
        bias[name] = float(known.mean()) - real
        # An estimate of K can be infinite, and nothing can be interpolated towards that.
        method: Any = "inverted_cdf" if np.isinf(known).any() else "linear"
        lower, upper = np.quantile(
            known, [(1 - level) / 2, (1 + level) / 2], method=method
        ).tolist()
        intervals[name] = (lower, upper)
        if bent and np.isnan(values).mean() > (1 - level) / 2:
            bias[name], intervals[name] = np.nan, (-np.inf, np.inf)
    return Bootstrap(best, estimates, bias, intervals, failures, shelf.seed)
