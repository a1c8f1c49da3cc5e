"""Whether chains can be trusted: R-hat, effective sizes and divergences."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from shiftbayes.model.age_rules import Floats

MAX_R_HAT = 1.01
MIN_ESS = 1000
MOST_FAULTS = 6  # that a verdict spells out


class Mixing(NamedTuple):
    """The rank-normalised diagnostics of Vehtari et al. (2021) for one quantity."""

    r_hat: float
    ess: float
    ess_tail: float


class Verdict(NamedTuple):
    converged: bool
    text: str


def mixing(draws: Floats) -> Mixing:
    """From draws of shape (chains, draws)."""
    from arviz_stats.base import array_stats  # a slow import, which maximum likelihood is spared

    # A chain that never moved has no variance; its NaN then fails the verdict.
    with np.errstate(divide="ignore", invalid="ignore"):
        return Mixing(
            float(array_stats.rhat(draws)),
            float(array_stats.ess(draws, method="bulk")),
            float(array_stats.ess(draws, method="tail", prob=(0.05, 0.95))),
        )


def judge(draws: Mapping[str, Floats], divergences: int, typical_rate: float) -> Verdict:
    found = {name: mixing(values) for name, values in draws.items()}
    faults = [f"{divergences} divergences"] if divergences else []
    absurd = 1e20 * max(typical_rate, 1 / typical_rate)  # for a rate and for an age
    for name, one in found.items():
        if abs(np.median(draws[name])) > absurd:
            faults.append(f"{name} runs off to infinity, so its posterior is improper")
        elif not one.r_hat <= MAX_R_HAT:
            faults.append(f"R-hat {one.r_hat:.3f} for {name} (at most {MAX_R_HAT} passes)")
        elif not min(one.ess, one.ess_tail) >= MIN_ESS:
            size = min(one.ess, one.ess_tail)
            faults.append(f"effective size {size:.0f} for {name} ({MIN_ESS:,} are needed)")
    if len(faults) > MOST_FAULTS:
        faults[MOST_FAULTS - 1 :] = [f"and {len(faults) - MOST_FAULTS + 1} more"]
    if faults:
        return Verdict(
            False,
            f"Not converged: {'; '.join(faults)}. Do not use these estimates. Allow more draws, "
            "fix or tie a rate, or give narrower priors.",
        )
    r_hat = max(one.r_hat for one in found.values())
    size = min(min(one.ess, one.ess_tail) for one in found.values())
    return Verdict(
        True,
        f"Converged: R-hat at most {r_hat:.3f}, effective sizes at least {int(size):,}, "
        "no divergences.",
    )
