"""A tree whose rates depend on a discrete trait: BiSSE and MuSSE."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import permutations
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from shiftbayes.errors import InputError, listing, whole_number
from shiftbayes.likelihood.runtime import compiled
from shiftbayes.likelihood.state_panels import StateRates, solve_panels
from shiftbayes.likelihood.state_root import equilibrium
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.model import Model
from shiftbayes.model.parameters import Parameter, Parameters
from shiftbayes.model.refinement import finer
from shiftbayes.model.state_changes import fewest_changes, possible_at_root
from shiftbayes.model.state_layout import bifurcations, crossings_of, locate, panel_edges, splits_of
from shiftbayes.model.state_likelihood import StateLikelihood
from shiftbayes.model.tip_states import check_fractions, check_root, possible_states
from shiftbayes.trees.reading import as_tree

FINER, FINEST = 4, 256  # of resolution
VALUE_ERROR, TRACED_ERROR, EXTINCTION_ERROR = 1e-7, 1e-4, 1e-8
UNDERFLOW = 1e-290

_evaluate = compiled(StateLikelihood.__call__)
_solve, _equilibrium = compiled(solve_panels), compiled(equilibrium)


@jax.jit
def _checked(fine: StateLikelihood, rough: StateLikelihood, free: Array) -> Array:
    """NaN, and so is its gradient, where the error may be above `TRACED_ERROR`."""
    value = fine(free)
    error = abs(value - rough(lax.stop_gradient(free)))
    return value * jnp.where(error <= TRACED_ERROR, 1.0, jnp.nan)


class StateModel(Model):
    """Rates of speciation and extinction that depend on the state of a trait.

    This is BiSSE (Maddison et al. 2007) for two states and MuSSE for up to eight.
    The parameters are `lambda_<state>`, `mu_<state>` and `q_<from>_<to>`. Against age t, the chance
    E_i that a lineage in state i leaves no tip, and the density D_i of its clade, follow

        dE_i/dt = mu_i - (lambda_i + mu_i) E_i + lambda_i E_i^2 + sum_j q_ij (E_j - E_i)
        dD_i/dt = -(lambda_i + mu_i) D_i + 2 lambda_i E_i D_i + sum_j q_ij (D_j - D_i)

    from E_i = 1 - f_i, and from D_i = f_i in each state that a tip may have. Every split, the root
    too, multiplies its daughters' D_i and lambda_i; a polytomy is simultaneous splits. The
    likelihood is sum_i w_i D_i at the root, and conditioning divides it by
    sum_i w_i lambda_i (1 - E_i)^2. These are diversitree's conventions.

    Args:
        tree: From `read_tree`.
        states: Each tip's state by label: a whole number or a name; None if it is unknown; or a
            collection, if it is one of those.
        sampling: The chance f that a living species is in the tree: one for all, a mapping by
            state, or a sequence in the order of `states`. Fractions by clade are refused.
        root: The weights w. "observed" is D_i / sum D; "flat" is equal; "equilibrium" is the shares
            that the states approach under the rates. Or one state, or weights as in `sampling`.
        condition_on_survival: Whether to condition on both crown lineages leaving tips.
        fixed, tied: As in `Model`.
        state_names: All the states in order, if some are at no tip. By default they are sorted.
        resolution: Multiplies the panels of time. Every method raises it as needed, except
            `jax_log_likelihood`, which is NaN where it cannot vouch for an error below 1e-4.

    Attributes:
        states: The states' names, as text.
        possible: By tip and state, whether the tip may have it.

    Raises:
        InputError: The states cannot have come from this model, or a setting is out of range.
    """

    def __init__(
        self,
        tree: Any,
        states: Mapping[str, Any],
        *,
        sampling: float | Sequence[float] | Mapping[Any, float] = 1.0,
        root: Any = "observed",
        condition_on_survival: bool = True,
        fixed: Mapping[str, float] | None = None,
        tied: Mapping[str, str] | None = None,
        state_names: Sequence[Any] | None = None,
        resolution: int = 1,
    ) -> None:
        tree = as_tree(tree)
        if not isinstance(condition_on_survival, bool | np.bool_):
            raise InputError(
                f"condition_on_survival is True or False, not {condition_on_survival!r}."
            )
        self.states, self.possible = possible_states(tree, states, state_names)
        self.state_sampling = check_fractions(sampling, self.states)
        self.root = check_root(root, self.states)
        fractions = np.array(list(self.state_sampling.values()))
        shares = (self.possible / self.possible.sum(axis=1)[:, None]).mean(axis=0)
        # The tree without its trait gives the rates' rough sizes.
        overall = min(1 / float(shares @ (1 / fractions)), 1.0)
        super().__init__(
            tree, condition="crown" if condition_on_survival else "none", sampling=overall
        )
        self.resolution = whole_number(resolution, "The resolution", 1)
        if self.resolution > FINEST:
            raise InputError(f"The resolution can be at most {FINEST}, not {resolution}.")
        self.arguments = {
            "tree": tree,
            "states": dict(states.items()),
            "sampling": self.state_sampling,
            "root": self.root,
            "condition_on_survival": bool(condition_on_survival),
            "fixed": dict(fixed or {}),
            "tied": dict(tied or {}),
            "state_names": self.states,
            "resolution": self.resolution,
        }
        self._splits = bifurcations(tree)
        self.parameters = Parameters(self._every(shares, fixed or {}), fixed or {}, tied or {})
        free, known = self.parameters.free_names, self.parameters.fixed
        places = {name: place for place, name in enumerate([*free, *known])}
        places |= {name: places[leader] for name, leader in self.parameters.tied.items()}
        weights = [(self.root == "flat") / len(fractions)] * len(fractions)
        if isinstance(self.root, dict):
            weights = list(self.root.values())
        self.likelihood_function: Any = StateLikelihood(
            splits_of(self._splits, self.possible * fractions),
            crossings_of(self._splits, self.resolution),
            fractions,
            np.array([[places.get(n, len(free) + len(known)) for n in r] for r in self.rate_names]),
            np.array([*known.values(), 0.0]),
            None if self.root == "equilibrium" else np.array(weights),
            np.float64(self.root == "observed"),
            np.bool_(condition_on_survival),
        )
        if not self._can_arise():
            raise InputError(
                "The tips' states cannot arise under this model: the root's state, or rates fixed "
                "at 0, rule them out, or tips at no distance from each other differ. Free a rate, "
                "or choose another root."
            )

    @property
    def rate_names(self) -> list[list[str]]:
        """As `StateRates.of` lays them out."""
        rates = [[f"{rate}_{state}" for state in self.states] for rate in ("lambda", "mu")]
        return rates + [[f"q_{a}_{b}" * (a != b) for b in self.states] for a in self.states]

    def _every(self, shares: Floats, fixed: Mapping[str, float]) -> list[Parameter]:
        transitions = [f"q_{a}_{b}" for a, b in permutations(self.states, 2)]
        if len(set(transitions)) < len(transitions):
            raise InputError(
                f"The states {listing(self.states, 10)} give two transitions the same name. Take "
                "the underscores out of them."
            )
        every = [
            # Any state may be without splits, as long as another has them.
            Parameter(name, kind, self.typical_rate, 0 if name in fixed else int(splits))
            for kind, names in zip(("speciation", "extinction"), self.rate_names, strict=False)
            for name, splits in zip(names, shares * (self.tree.tips - 2), strict=True)
        ]
        changes = fewest_changes(self._splits, self.possible)
        typical = max(changes, 1) / float(self.lineages.births.sum()) / (len(self.states) - 1)
        each = changes // len(transitions)
        return every + [Parameter(name, "transition", typical, each) for name in transitions]

    def _can_arise(self, point: Floats | None = None) -> bool:
        """At these free parameters, or at any."""
        likelihood = self.likelihood_function
        free = np.ones(len(self.parameters.free)) if point is None else point
        rates: Any = StateRates.of(np.append(free, likelihood.constants), likelihood.places)
        found = possible_at_root(
            self._splits, self.possible, rates.speciation > 0, rates.transition > 0
        )
        if isinstance(self.root, dict):
            found = found & (likelihood.root_weights > 0)
        elif self.root == "equilibrium" and point is not None and not found.all():
            found = found & (np.asarray(_equilibrium(rates)) > 0)
        return bool(found.any())

    @cached_property
    def _rough(self) -> StateLikelihood:
        """With over ten times the error, which the difference so bounds, and with no underflow."""
        fine = self.likelihood_function
        return replace(
            fine,
            crossings=crossings_of(self._splits, self.resolution, rough=True),
            splits=fine.splits._replace(floor=np.float64(UNDERFLOW)),
        )

    def is_accurate(self, point: Floats, tolerance: float) -> bool:
        """Whether the log-likelihood at these free parameters is within `tolerance`."""
        fine, rough = (
            float(_evaluate(one, point)) for one in (self.likelihood_function, self._rough)
        )
        return abs(fine - rough) <= tolerance + 1e-12 * abs(rough) or not self._can_arise(point)

    def refined_for(self, points: Any, tolerance: float = 1e-6) -> "StateModel":
        """This model, or if need be a copy with more `resolution`.

        At each row of free parameters, the log-likelihood must change by less than `tolerance` with
        30% fewer panels.

        Raises:
            InputError: Nothing within the limits is enough.
        """
        model = self
        for point in np.asarray(points, float):
            while not model.is_accurate(point, tolerance):
                model = model._next_finer(point)
        return model

    def _next_finer(self, point: Floats) -> "StateModel":
        if self.resolution == FINEST:
            values = zip(self.parameters.free_names, point, strict=True)
            where = ", ".join(f"{name} = {value:.3g}" for name, value in values) or "these rates"
            raise InputError(
                f"The likelihood cannot be computed at {where}: a rate is too fast for so old a "
                "tree, or a state's chance is too small for a 64-bit number. Give moderate rates "
                "above 0, or narrower priors."
            )
        return finer(self, min(FINER * self.resolution, FINEST))

    def within_reach(self, starts: Floats) -> Floats:
        starts = np.array(starts, float)
        for point in starts:
            while point.max() > self.typical_rate and not self.is_accurate(point, 1.0):
                point /= 2
        return starts

    def __repr__(self) -> str:
        shown = ("states", "sampling", "root", "condition", "fixed", "tied")
        settings = ", ".join(f"{key}={value!r}" for key in shown if (value := self.settings[key]))
        return f"StateModel({self.tree!r}, {settings})"

    @property
    def settings(self) -> dict[str, Any]:
        """The question in plain values, for the record of a run."""
        known = self.possible.sum(axis=1) == 1
        counts = self.possible[known].sum(axis=0).tolist()
        return {
            "states": list(self.states),
            "tips_by_state": dict(zip(self.states, counts, strict=True)),
            "uncertain_tips": int(np.sum(~known)),
            "states_sha256": hashlib.sha256(self.possible.tobytes()).hexdigest(),
            "root": self.root,
            "likelihood": self.likelihood,
            "condition": self.condition,
            "sampling": self.state_sampling,
            "parameters": list(self.parameters.names),
            "fixed": dict(self.parameters.fixed),
            "tied": dict(self.parameters.tied),
        }

    def log_likelihood(self, params: Mapping[str, float]) -> float:
        """The log-likelihood at `params`, which names every free parameter, to within 1e-7.

        It is minus infinity if rates of 0 rule out the tips' states.
        """
        point = self._checked_point(params)[0]
        if (self.root == "equilibrium" or not point.all()) and not self._can_arise(point):
            return -math.inf
        return float(_evaluate(self.refined_for([point], VALUE_ERROR).likelihood_function, point))

    @cached_property
    def _traceable(self) -> Callable[[Array], Array]:
        return partial(_checked, self.likelihood_function, self._rough)

    def extinction_probabilities(self, params: Mapping[str, float], ages: ArrayLike) -> Floats:
        """E: the chance that a lineage at each of `ages` leaves no tip. The last axis is its state.

        It does not depend on the tree, so the ages may be older than the crown.
        """
        point, ages = self._checked_point(params)[0], np.asarray(ages)
        if ages.dtype.kind not in "iuf" or not np.all(np.isfinite(ages) & (ages >= 0)):
            raise InputError("The ages must be finite numbers, and not negative.")
        model, likelihood = self, self.likelihood_function
        oldest = float(ages.max(initial=0)) or self.tree.crown_age

        def survival(rough: bool) -> Floats:
            edges = panel_edges(oldest, oldest, model.resolution, rough)
            rates = point, likelihood.constants, likelihood.places
            found = _solve(*rates, likelihood.sampling, edges)
            panels, weights = locate(edges, ages.ravel())
            values = np.where(found.stable, found.survival, np.nan)
            return np.einsum("snm,nm->ns", values[:, panels], weights)

        while not np.all(abs((fine := survival(False)) - survival(True)) <= EXTINCTION_ERROR):
            model = model._next_finer(point)
        return np.clip(1 - fine, 0, 1).reshape(*ages.shape, len(self.states))
