"""The likelihood of a tree and its tips' states, as a JAX pytree."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from shiftbayes.likelihood.runtime import require_float64
from shiftbayes.likelihood.state_branches import Crossings, propagators
from shiftbayes.likelihood.state_panels import StateRates, solve_panels
from shiftbayes.likelihood.state_pruning import Splits, prune
from shiftbayes.likelihood.state_root import Root, equilibrium
from shiftbayes.model.age_rules import Floats


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StateLikelihood:
    """The log-likelihood as a function of the vector of free parameters.

    It is NaN where the rates are far too fast for the panels. Only the sizes of the arrays, and
    whether the root is at equilibrium, are static.

    `places` is as in `StateRates.of`, and points into the free parameters followed by `constants`.
    `root_weights` is None for the equilibrium; it and `observed` are as in `Root`. `conditioned`
    is a NumPy boolean.
    """

    splits: Splits
    crossings: Crossings
    sampling: Floats
    places: Any
    constants: Floats
    root_weights: Floats | None
    observed: Any
    conditioned: Any

    is_costly = True  # as in `Likelihood`

    def __call__(self, free: Array) -> Array:
        require_float64()
        free, me = jnp.asarray(free, float), jax.tree.map(jnp.asarray, self)
        splits = me.splits
        rates = StateRates.of(jnp.concatenate([free, me.constants]), me.places)
        panels = solve_panels(free, me.constants, me.places, me.sampling, me.crossings.edges)
        branches, log_scales = propagators(panels.fundamental, me.crossings, splits.children)
        # A split's lambda goes with its first branch.
        branches *= jnp.column_stack([rates.speciation, jnp.ones(len(branches))])[:, None, :, None]
        survival = panels.survival[:, -1, -1]
        largest = lax.stop_gradient(survival.max())  # its square may underflow
        root = Root(
            equilibrium(rates) if me.root_weights is None else me.root_weights,
            me.observed,
            jnp.where(me.conditioned, rates.speciation * (survival / largest) ** 2, 1.0),
        )
        value = prune(branches, root, splits) + log_scales.sum()
        value -= jnp.where(me.conditioned, 2 * jnp.log(largest), 0.0)
        return value * jnp.where(panels.stable, 1.0, jnp.nan)  # and so is the gradient
