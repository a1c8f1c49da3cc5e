"""The Bayes factor of any shifts over none, also when the chains never were without a shift."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logsumexp

from shiftbayes.finding.chain import Chain
from shiftbayes.finding.configuration import Configuration
from shiftbayes.finding.convergence import mixing_of
from shiftbayes.finding.draws import Draws
from shiftbayes.finding.one_shift import Integrands
from shiftbayes.finding.target import PriorTarget, Target
from shiftbayes.finding.tuning import Tuned

GOOD_ENOUGH, BRIDGE_DRAWS = 0.15, 400


def log_bayes_factor(
    draws: Draws, target: Target, tuned: Tuned, rng: np.random.Generator
) -> tuple[float, float]:
    """And its standard error. It is from the draws' share without a shift, if that will do."""
    some = draws.counts > 0
    share, log_odds, error = float(some.mean()), math.nan, math.inf
    if 0 < share < 1:
        log_odds = math.log(share / (1 - share))
        error = 1 / math.sqrt(share * (1 - share) * mixing_of(some * 1.0)["ess"])
    if error > GOOD_ENOUGH:
        log_mass, other_error = _log_mass_of_shifts(draws, target, tuned, rng)
        if other_error < error:
            flat = isinstance(target, PriorTarget)
            log_null = 0.0 if flat else Integrands(target.setting).log_evidence_without_shift()[0]
            log_odds, error = log_mass - log_null, other_error
    none = float(target.count_prior.probabilities(0))
    return log_odds - math.log((1 - none) / none), error


def _log_mass_of_shifts(
    draws: Draws, target: Target, tuned: Tuned, rng: np.random.Generator
) -> tuple[float, float]:
    """Bridge sampling (Meng and Wong 1996) between the posterior and the guide."""

    def log_weight(state: Configuration) -> float:
        (origin, main), *shifts = state.rates.items()
        if not shifts or state.log_posterior == -math.inf:
            return -math.inf
        whole = tuned.guide.pieces.whole
        proposed = tuned.guide.log_density(whole, origin, main, dict(shifts), {}, given=False)
        return state.log_posterior - proposed

    tables = [table for table in draws.tables if len(table) > 1]
    restored = Chain(target, tuned, rng).restored
    own = np.array([log_weight(restored(t)) for t in tables[:: len(tables) // BRIDGE_DRAWS + 1]])
    guided = np.array([log_weight(target.weigh(tuned.draw(rng))) for _ in range(BRIDGE_DRAWS)])
    every = np.append(own, guided)
    if not np.isfinite(guided).any():
        return math.nan, math.inf
    low = float(logsumexp(guided) - math.log(len(guided)))
    if not np.isfinite(own).any():
        return low, math.sqrt(np.sum(np.exp(2 * (guided - low))) - len(guided)) / len(guided)

    def shares(log_mass: float) -> np.ndarray:
        return expit(every - log_mass + math.log(len(own) / len(guided)))

    ends = np.quantile(every[np.isfinite(every)], [0, 1]) + np.array([-20, 20])
    log_mass = float(brentq(lambda guess: shares(guess).sum() - len(own), *ends))
    overlap = max(float(shares(log_mass) @ (1 - shares(log_mass))), 1e-300)
    error = math.sqrt(max(1 / overlap - 1 / len(own) - 1 / len(guided), 0.0))
    # Without any overlap, the truth still lies between what each side says alone.
    gap = abs(float(np.mean(own[np.isfinite(own)])) - low) / 2
    return log_mass, error if error < 1 else min(error, max(gap, 1.0))
