"""Rates that give the same trees under another sampling fraction."""

from typing import Any

import numpy as np

from shiftbayes.errors import InputError


def equivalent_rates(speciation: Any, extinction: Any, sampling: Any, *, to: Any = 1.0) -> Any:
    """The transformation of Stadler (2013), for numbers or for arrays such as posterior draws.

        lambda' = lambda rho / rho'        mu' = mu - lambda (1 - rho / rho')

    Constant rates (lambda, mu) sampled at rho, and (lambda', mu') sampled at rho', give every tree
    the same likelihood, if it is conditioned on survival. So a tree cannot estimate its fraction.

    Args:
        speciation, extinction: The rates at the fraction `sampling`.
        to: The other fraction.

    Returns:
        Speciation and extinction at the fraction `to`.

    Raises:
        InputError: No process has them, because extinction would be negative.
    """
    try:
        births, deaths, old, new = np.broadcast_arrays(
            *(np.asarray(one, float) for one in (speciation, extinction, sampling, to))
        )
    except (TypeError, ValueError):
        raise InputError("Rates and fractions must be numbers, or arrays of one shape.") from None
    if not np.all((old > 0) & (old <= 1) & (new > 0) & (new <= 1)):
        raise InputError("Both sampling fractions must be in (0, 1], such as 0.6 for 60%.")
    if not np.all((births >= 0) & (deaths >= 0) & np.isfinite(births + deaths)):
        raise InputError("Speciation and extinction must be finite, and not negative.")
    equivalent = births * old / new
    lost = equivalent - (births - deaths)
    if np.any(negative := lost < -1e-12 * births):
        highest = np.min((births * old)[negative] / (births - deaths)[negative])
        raise InputError(
            "At so high a fraction extinction would be negative, so no process gives the same "
            f"trees. Choose a fraction of at most {highest:.6g}."
        )
    return equivalent[()], np.maximum(lost, 0.0)[()]
