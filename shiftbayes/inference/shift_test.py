"""Is the shift real?"""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shiftbayes.devices import on_device
from shiftbayes.errors import ConvergenceWarning, whole_number
from shiftbayes.inference.evidence import marginal_likelihood
from shiftbayes.inference.hypotheses import hypotheses
from shiftbayes.inference.likelihood_ratio import LikelihoodRatio, identity_of, likelihood_ratio
from shiftbayes.inference.priors import resolve_priors
from shiftbayes.inference.record import run_record
from shiftbayes.model.model import Model
from shiftbayes.progress import counted
from shiftbayes.tasks.running import Runner
from shiftbayes.tasks.shelf import Checkpoint

WIDTHS = (0.5, 1.0, 2.0)


@dataclass(frozen=True)
class ShiftTest:
    """The evidence for a shift against its null.

    Attributes:
        model: The shift that was tested, with the rates that were not to change tied.
        null: The dummy shift, or for `lineage="any"` the model without it; or constant rates.
        log_bayes_factor: Natural log; positive values favour the shift.
        log_bayes_factor_error: Its Monte Carlo standard error.
        sensitivity: The same two, with the changed rates' priors at half, once and twice their
            `width` on a log scale.
        likelihood_ratio: Its `statistic`, bootstrap `p_value` and both maxima.
        converged: Whether all of these can be trusted.
        verdict: That, as a sentence.
        record: The tree, settings, seed and versions.
    """

    model: Model
    null: Model
    log_bayes_factor: float
    log_bayes_factor_error: float
    sensitivity: list[dict[str, float]]
    likelihood_ratio: LikelihoodRatio
    converged: bool
    verdict: str
    record: dict[str, Any]

    @property
    def p_value(self) -> float:
        return self.likelihood_ratio.p_value


@on_device
def test(
    model: Model,
    *,
    change: str = "both",
    only: Sequence[str] = (),
    priors: Mapping[str, Any] | None = None,
    replicates: int = 1000,
    seed: int | None = None,
    scheduler: Any = None,
    workers: int = 1,
    checkpoint: Checkpoint = None,
    progress: bool | None = None,
    device: str = "auto",
) -> ShiftTest:
    """Test the model's shifts by a Bayes factor and by a likelihood ratio.

    Both assume that the clade and the age were chosen without looking at the tree. A clade that was
    picked because it stands out will be supported too often.

    Args:
        model: A model with shifts; or without, to test rates that vary against constant ones.
        change: Which rates may differ after it: "speciation", "extinction" or "both". Or
            "diversity", to test diversity dependence against constant rates, with the same shifts.
        only: The names of the shifts to test, or for "diversity" of the regimes. The rest stay as
            they are in the null. By default all are tested together.
        priors: As in `sample`. They must be proper.
        replicates: Trees to simulate under the null for the p-value; 0 for none.
        seed: Repeats a result.
        scheduler: The address of a Dask scheduler for the replicates, or a `distributed.Client`.
        workers: Without one, the most processes to use here, if the work is long enough.
        checkpoint: A folder in which finished replicates are kept, and from which a run goes on.
        progress: Whether to show a progress bar. By default it shows on a terminal.
        device: "auto", "cpu", "gpu", or such as "gpu:1". See docs/gpu.md.

    Warns:
        ConvergenceWarning: A Bayes factor is imprecise, or the p-value cannot be trusted.
    """
    model.refuse_states("test")
    replicates = whole_number(replicates, "The number of replicates", 0)
    only = [only] if isinstance(only, str) else list(only)
    question = hypotheses(model, change, only)
    chosen = resolve_priors(question.shift, priors or {})
    leaders = question.shift.parameters.tied
    change = question.change or change
    common = [
        n for n in question.null.parameters.free_names if n in question.shift.parameters.names
    ]
    shared = {name: chosen[leaders.get(name, name)] for name in common}
    scalable = [n for n in question.changed if question.shift.parameters[n].kind != "coefficient"]

    runner = Runner(scheduler, workers, checkpoint, progress)
    with runner.shelf(identity_of(question), seed) as shelf:
        seed = shelf.seed

    sensitivity, faults = [], []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # they go into the one verdict
        null = marginal_likelihood(question.null, priors=shared, seed=seed + 1)
        for width in counted(WIDTHS, len(WIDTHS), "Bayes factors", progress):
            widths = dict.fromkeys(scalable, width)
            shift = marginal_likelihood(question.shift, priors=chosen, widths=widths, seed=seed)
            error = math.hypot(shift.error, null.error)
            factor = shift.log_value - null.log_value
            sensitivity.append({"width": width, "log_bayes_factor": factor, "error": error})
            if not (shift.converged and null.converged):
                faults.append(
                    f"the log Bayes factor at width {width:g} has an error of {error:.2g}"
                )
    ratio = likelihood_ratio(question, replicates, seed, runner)

    stated = sensitivity[WIDTHS.index(1.0)]
    verdict = "The test's integrals and fits converged."
    if faults := faults + [ratio.fault] * bool(ratio.fault):
        verdict = f"Not converged: {'; '.join(faults)}."
        warnings.warn(verdict, ConvergenceWarning, stacklevel=3)
    return ShiftTest(
        model=question.shift,
        null=question.null,
        log_bayes_factor=stated["log_bayes_factor"],
        log_bayes_factor_error=stated["error"],
        sensitivity=sensitivity,
        likelihood_ratio=ratio,
        converged=not faults,
        verdict=verdict,
        record={"null": question.null_name}
        | run_record(question.shift, "test", seed, change=change, only=only, replicates=replicates),
    )


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would run it for anyone who imports it
