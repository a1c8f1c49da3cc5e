"""The likelihood ratio of a shift against its null, with a p-value by parametric bootstrap."""

import math
from typing import Any, NamedTuple

import numpy as np

from shiftbayes.errors import SimulationLimitError
from shiftbayes.inference.batches import PointEstimate, maximize_many
from shiftbayes.inference.bootstrap import failure_fault
from shiftbayes.inference.hypotheses import Hypotheses
from shiftbayes.inference.record import fingerprint
from shiftbayes.inference.refits import refits
from shiftbayes.model.age_rules import Floats
from shiftbayes.tasks.running import HERE, Runner

STARTS = 4  # the same for the real tree as for the simulated ones


class LikelihoodRatio(NamedTuple):
    """Both maxima, twice their difference, and how often the null gives as much.

    `p_value` is NaN without replicates. `fault` says why it cannot be trusted, if so.
    """

    log_likelihood: float
    null_log_likelihood: float
    statistic: float
    p_value: float
    replicates: int
    failures: int
    fault: str


def likelihood_ratio(
    question: Hypotheses, replicates: int, seed: int, runner: Runner = HERE
) -> LikelihoodRatio:
    """Rates lie on their bounds and clades are small, so no chi-squared law is assumed.

    An uncertain fraction is held at its prior's median.
    """
    pair = [model.with_known_fractions() for model in (question.shift, question.null)]
    shift, null = maximize_many(pair, starts=STARTS)
    statistic = float(_statistics([shift, null], question)[0])
    observed = (shift.log_likelihood, null.log_likelihood, statistic)
    if math.isnan(statistic) or any(map(math.isnan, null.params.values())):
        return LikelihoodRatio(*observed, math.nan, 0, 0, "the likelihood has no clear maximum")
    if not replicates:
        return LikelihoodRatio(*observed, math.nan, 0, 0, "")

    try:
        with runner.shelf(identity_of(question), seed) as shelf:
            fits = refits(pair, null.params, replicates, STARTS, runner, shelf)
    except SimulationLimitError:
        fault = "the null's trees are too large to simulate, so ask for 0 replicates"
        return LikelihoodRatio(*observed, math.nan, 0, 0, fault)
    simulated = _statistics(fits, question)
    # A fit that failed counts against the shift.
    as_large = np.sum(~(simulated < statistic - 1e-6))
    failures = int(np.isnan(simulated).sum())
    fault = failure_fault(failures, replicates)
    p_value = float((1 + as_large) / (1 + replicates))
    return LikelihoodRatio(*observed, p_value, replicates, failures, fault)


def identity_of(question: Hypotheses) -> list[Any]:
    """Under which its replicates are shelved."""
    return ["test", fingerprint(question.shift), fingerprint(question.null)]


def _statistics(fits: list[PointEstimate], question: Hypotheses) -> Floats:
    """From shift and null in turn. If a nested null is higher, a fit failed."""
    doubled = np.array([fit.log_likelihood for fit in fits]).reshape(-1, 2) @ [2, -2]
    # Where species are counted, each maximum is itself only checked to 1e-4.
    failed = doubled < (-1e-3 if question.shift.hidden_species else -1e-4)
    return np.where(failed, np.nan, np.maximum(doubled, 0)) if question.nested else doubled
