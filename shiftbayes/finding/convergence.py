"""Whether a search can be trusted: the number of shifts, their places and the likelihood."""

import numpy as np

from shiftbayes.errors import InputError
from shiftbayes.finding.draws import Draws
from shiftbayes.inference.diagnostics import MAX_R_HAT, Verdict
from shiftbayes.likelihood.crown_survival import MOST_SHIFTS
from shiftbayes.model.age_rules import Floats

MIN_ESS, MAX_BRANCH_ERROR = 400, 0.03


def mixing_of(values: Floats) -> dict[str, float]:
    """Rank-normalised, as in Vehtari et al. (2021). A count may truly never vary."""
    from arviz_stats.base import array_stats

    if np.ptp(values) == 0:
        return {"ess": float(values.size), "r_hat": 1.0}
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "ess": float(array_stats.ess(1.0 * values, method="bulk")),
            "r_hat": float(array_stats.rhat(1.0 * values, method="z_scale")),
        }


def check_room(draws: Draws) -> None:
    """The conditioning from a crown has a limit, which a posterior must stay well clear of."""
    main = draws.nodes < 0
    if np.bincount(draws.owners, ~main & main[draws.parents]).max() > 0.9 * MOST_SHIFTS:
        raise InputError(
            f"The search came near {MOST_SHIFTS} shifts out of the main regime, which is the most "
            "that can be conditioned on from a crown. Give a stem age."
        )


def judge(draws: Draws) -> Verdict:
    found = {
        "the number of shifts": mixing_of(draws.counts),
        "the likelihood": mixing_of(draws.log_likelihoods),
    }
    faults, error = [], draws.probabilities()[1].max()
    for name, one in found.items():
        if not one["r_hat"] <= MAX_R_HAT:
            faults.append(f"R-hat {one['r_hat']:.3f} for {name} (at most {MAX_R_HAT} passes)")
        elif not one["ess"] >= MIN_ESS:
            faults.append(f"effective size {one['ess']:.0f} for {name} ({MIN_ESS} are needed)")
    if error > MAX_BRANCH_ERROR:
        faults.append(
            f"a branch's probability has the error {error:.3f} (at most {MAX_BRANCH_ERROR} passes)"
        )
    if faults:
        return Verdict(
            False,
            f"Not converged: {'; '.join(faults)}. Do not use these numbers. Allow more time.",
        )
    r_hat, size = max(o["r_hat"] for o in found.values()), min(o["ess"] for o in found.values())
    return Verdict(
        True,
        f"Converged: R-hat at most {r_hat:.3f} and effective sizes at least {int(size):,} for the "
        f"number of shifts and the likelihood; branch probabilities have errors up to {error:.3f}.",
    )
