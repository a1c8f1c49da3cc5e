"""The likelihood of a tree and its tips' states, as a JAX pytree."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from shiftbayes.likelihood.runtime import require_float64
from shiftbayes.likelihood.state_branches import Crossings, propagators
from shiftbayes.likelihood.state_panels import StateRates, solve_panels
from shiftbayes.likelihood.state_pruning import Splits, branch_slopes, prune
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
        me = jax.tree.map(jnp.asarray, self)
        branches, root, log_scale, stable = me._factors(free)
        value = prune(branches, root, me.splits) + log_scale
        return value * jnp.where(stable, 1.0, jnp.nan)  # and so is the gradient

    def histories(self, free: Array) -> Array:
        """Given the tree and the tips: each state's chance at a branch's top and at its bottom, and
        the time expected in it along the branch. By these three, state, side and split.

        The time is the log-likelihood's derivative in that branch's tilt, see `solve_panels`.
        """
        me, states = jax.tree.map(jnp.asarray, self), len(self.sampling)

        def tilted(tilts: Array) -> tuple[Array, Any]:
            factors = me._factors(free, tilts)
            return factors[0], factors[:2]

        by_tilt, (branches, root) = jax.jacfwd(tilted, has_aux=True)(jnp.zeros(states))
        slopes = branch_slopes(branches, root, me.splits)
        pairs, times = slopes * branches, (slopes[..., None] * by_tilt).sum(axis=(0, 1))
        return jnp.array([pairs.sum(axis=1), pairs.sum(axis=0), jnp.moveaxis(times, -1, 0)])

    def _factors(self, free: Array, tilts: Array | None = None) -> tuple[Array, Root, Array, Array]:
        """What `prune` takes, the log of what was scaled out, and whether the panels are stable."""
        require_float64()
        free, crossings = jnp.asarray(free, float), self.crossings
        given: Any = self.constants, self.places, self.sampling, crossings.edges, tilts
        rates = StateRates.of(jnp.concatenate([free, self.constants]), self.places)
        panels = solve_panels(free, *given)
        branches, log_scales = propagators(panels.fundamental, crossings, self.splits.children)
        # A split's lambda goes with its first branch.
        branches *= jnp.column_stack([rates.speciation, jnp.ones(len(branches))])[:, None, :, None]
        survival = panels.survival[:, -1, -1]
        largest = lax.stop_gradient(survival.max())  # its square may underflow
        root = Root(
            equilibrium(rates) if self.root_weights is None else jnp.asarray(self.root_weights),
            self.observed,
            jnp.where(self.conditioned, rates.speciation * (survival / largest) ** 2, 1.0),
        )
        log_scale = log_scales.sum() - jnp.where(self.conditioned, 2 * jnp.log(largest), 0.0)
        return branches, root, log_scale, panels.stable
