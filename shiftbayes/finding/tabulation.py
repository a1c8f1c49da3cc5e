"""Pieces of the likelihood over many ages and rates, in blocks of one compiled shape."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from shiftbayes.likelihood.lineage import Regime, log_alone, log_one_descendant
from shiftbayes.likelihood.rates import ConstantRates
from shiftbayes.likelihood.runtime import compiled
from shiftbayes.model.age_rules import Floats

AGES, RATES = 32, 2304


def by_rates(function: Callable[[Floats], Any], speciation: Floats, extinction: Floats) -> Floats:
    """`function` takes two rows of rates, and gives values along its last axis."""
    rates = np.pad([speciation, extinction], [(0, 0), (0, -len(speciation) % RATES)], "edge")
    blocks = [function(block) for block in np.hsplit(rates, rates.shape[1] // RATES)]
    return np.concatenate(blocks, axis=-1)[..., : len(speciation)]


def by_age_and_rates(
    function: Callable[..., Any],
    sampling: Any,
    ages: Floats,
    speciation: Floats,
    extinction: Floats,
) -> Floats:
    """A row for each age. `function` takes columns of fractions and ages, and two rows of rates."""
    if not len(ages):
        return np.zeros((0, len(speciation)))
    rows = np.arange(len(ages) + -len(ages) % AGES).clip(max=len(ages) - 1).reshape(-1, AGES, 1)
    columns = list(zip(np.broadcast_to(sampling, len(ages))[rows], ages[rows], strict=True))

    def at_all_ages(rates: Floats) -> Floats:
        return np.concatenate([function(*column, rates) for column in columns])[: len(ages)]

    return by_rates(at_all_ages, speciation, extinction)


def regime_of(rates: Any, sampling: Any) -> Regime:
    return Regime(ConstantRates(rates[0], rates[1]), sampling)


@compiled
def alone_table(sampling: Array, ages: Array, rates: Array) -> Array:
    """log(g / W): what a regime that begins at each age gains, and its parent loses."""
    return log_alone(regime_of(rates, sampling), ages)


@compiled
def split_table(sampling: Array, ages: Array, rates: Array) -> Array:
    """log(lambda g): what a split at each age adds."""
    return jnp.log(rates[0]) + log_one_descendant(regime_of(rates, sampling), ages)
