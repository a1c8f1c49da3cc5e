"""A tree and a question about it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from shiftbayes.conditions import check_condition, check_sampling
from shiftbayes.errors import InputError, finite_number, listing
from shiftbayes.likelihood.nee import Origin
from shiftbayes.likelihood.runtime import compiled, require_float64
from shiftbayes.model.layout import Lineages
from shiftbayes.model.likelihood import Likelihood
from shiftbayes.model.parameters import Parameters
from shiftbayes.model.shift import Shift, UnmappedShift, place
from shiftbayes.trees.dated_tree import DatedTree

LIKELIHOODS = ("corrected", "recompute", "pass-up")

_evaluate = compiled(Likelihood.__call__)


class Model:
    """Constant rates of speciation and extinction on a tree, with one shift or none.

    The parameters are `lambda_M` and `mu_M`, and for a shift named S, `lambda_S`, `mu_S` and
    (if its age is unknown) `age_S`. Rates are per lineage and per unit of the tree's time.

    Args:
        tree: From `read_tree`.
        shifts: One `Shift`, or none for the model of Nee et al. (1994).
        condition: What the likelihood is conditioned on: "none"; "crown" (both crown lineages
            leave tips, Pc0); "subclade" (so does the shifted lineage, Pc1); or "all" (and both
            crown lineages keep unshifted tips, Pc2). The default is "subclade" for an
            observed shift, and otherwise "crown".
        sampling: The chance that a living species is in the tree.
        stem_age: Start the process from one lineage at this age, not from two at the crown.
        likelihood: "corrected"; or, for comparison only, the D-E likelihood of BAMM and MEDUSA,
            which is wrong: "recompute" or "pass-up".
        fixed: Values for parameters that are not to be estimated, such as `{"mu_M": 0}`.
        tied: Parameters that equal another, such as `{"mu_S": "mu_M"}`.

    Attributes:
        parameters: The `Parameters`; `parameters.free_names` lists those to be estimated.
        likelihood_function: The log-likelihood of the free parameters' vector, as a JAX pytree.
        typical_rate: The pure-birth rate that would give a tree of this size and length.

    Raises:
        InputError: The tree cannot have come from this model, or a setting is out of range.
    """

    def __init__(
        self,
        tree: DatedTree,
        shifts: Sequence[Shift] = (),
        *,
        condition: str | None = None,
        sampling: float = 1.0,
        stem_age: float | None = None,
        likelihood: str = "corrected",
        fixed: Mapping[str, float] | None = None,
        tied: Mapping[str, str] | None = None,
    ) -> None:
        if not isinstance(tree, DatedTree):
            raise InputError(f"A model needs a tree from read_tree, not {type(tree).__name__}.")
        shifts = [shifts] if isinstance(shifts, Shift) else list(shifts)
        if len(shifts) > 1 or not all(isinstance(shift, Shift) for shift in shifts):
            raise InputError("A model takes one Shift or none. Fit several one at a time.")
        self.tree = tree
        self.sampling = check_sampling(sampling)
        self.stem_age = _check_stem_age(tree, stem_age)
        observed = any(shift.lineage in (None, "observed") for shift in shifts)
        default = None if observed else "crown"
        self.condition = check_condition(condition or default, shifted=bool(shifts))
        self.likelihood = _check_likelihood(likelihood, shifts, observed)
        self.shifts = tuple(place(shift, tree, self.stem_age) for shift in shifts)
        self.arguments: dict[str, Any] = {
            "tree": tree,
            "shifts": tuple(shifts),
            "condition": self.condition,
            "sampling": self.sampling,
            "stem_age": self.stem_age,
            "likelihood": self.likelihood,
            "fixed": dict(fixed or {}),
            "tied": dict(tied or {}),
        }

        self.lineages = Lineages(tree, self.stem_age, self.sampling)
        self.typical_rate = self.lineages.typical_rate
        layout = self.lineages.layout(self.shifts[0] if shifts else None, self.condition)
        self.parameters = Parameters(layout.parameters, fixed or {}, tied or {})

        known_ages = [shift.age for shift in self.shifts if shift.age is not None]
        places = [*self.parameters.free_names, *self.parameters.fixed]
        sources = [places.index(self.parameters.tied.get(n, n)) for n in self.parameters.names]
        self.likelihood_function = Likelihood(
            Origin(self.lineages.births[0], np.float64(self.lineages.founders)),  # type: ignore[arg-type]
            np.float64(self.sampling),  # type: ignore[arg-type]
            layout.main_splits,
            layout.shifted,
            layout.births,
            np.array([*self.parameters.fixed.values(), *known_ages], dtype=float),
            sources=(*sources, *[len(places)] * len(known_ages)),
            condition=self.condition,
            kind=self.likelihood,
        )

    def replace(self, **changes: Any) -> "Model":
        """A model with some of this one's arguments changed."""
        return Model(**self.arguments | changes)

    @property
    def unmapped_shift(self) -> UnmappedShift | None:
        return next((shift for shift in self.shifts if isinstance(shift, UnmappedShift)), None)

    def __repr__(self) -> str:
        settings = ", ".join(f"{key}={value!r}" for key, value in self.settings.items() if value)
        return f"Model({self.tree!r}, {settings})"

    @property
    def settings(self) -> dict[str, Any]:
        """The question in plain values, for the record of a run."""
        return {
            "shifts": [shift.settings for shift in self.shifts],
            "likelihood": self.likelihood,
            "condition": self.condition,
            "sampling": self.sampling,
            "stem_age": self.stem_age,
            "parameters": list(self.parameters.names),
            "fixed": dict(self.parameters.fixed),
            "tied": dict(self.parameters.tied),
        }

    def log_likelihood(self, params: Mapping[str, float]) -> float:
        """The log-likelihood at `params`, which names every free parameter.

        With a shift this is eq. 14 of Laudanno et al. (2021), times lambda for every split after
        the origin, over the conditioning probability; eqs. 21-23 if its lineage is not named.
        Without one it is Nee's. See docs/model.md.
        `params` may repeat fixed and tied parameters if it agrees with the model on them.
        """
        values = self.parameters.free_values(params)
        free = {p.name: p.check(v) for p, v in zip(self.parameters.free, values, strict=True)}
        for name, value in self.parameters.complete(free).items():
            if name in params and finite_number(params[name], name) != value:
                raise InputError(f"{name} is fixed or tied at {value:g}, so leave it out.")
        result = float(
            _evaluate(self.likelihood_function, np.array(list(free.values()), dtype=float))
        )
        if math.isnan(result) or result == math.inf:
            raise InputError(
                f"The likelihood is undefined at these rates: condition {self.condition!r} "
                "cannot be met. Give a positive speciation rate."
            )
        return result

    def jax_log_likelihood(self, params: Mapping[str, ArrayLike]) -> Array:
        """`log_likelihood` as a pure JAX function, for `jit`, `grad`, `vmap` and NumPyro models.

        `params` holds a scalar for each free parameter and nothing else. Outside their ranges the
        result is minus infinity. JAX must be in 64-bit mode.
        """
        require_float64()
        values = self.parameters.free_values(params)
        if bound := [name for name in params if name not in self.parameters.free_names]:
            raise InputError(f"Leave out {listing(bound)}: the model fixes or ties it.")
        if any(jnp.ndim(value) for value in values):
            raise InputError("Each parameter must be a scalar. Use jax.vmap for a batch.")
        free = jnp.array(values, dtype=float)
        lower, upper = (
            np.array([getattr(p, end) for p in self.parameters.free]) for end in ("lower", "upper")
        )
        return jnp.where(
            jnp.any((free < lower) | (free > upper)), -jnp.inf, self.likelihood_function(free)
        )


def _check_likelihood(name: str, shifts: Sequence[Shift], observed: bool) -> str:
    if name not in LIKELIHOODS:
        raise InputError(f"Unknown likelihood {name!r}. Choose from {listing(LIKELIHOODS)}.")
    if name != "corrected" and shifts and not observed:
        raise InputError(
            f"The uncorrected likelihood {name!r} has no term for a shift that left no tip. "
            "Name the clade, or ask about 'observed' lineages."
        )
    return name if shifts else "corrected"  # without a shift they are all Nee's


def _check_stem_age(tree: DatedTree, stem_age: float | None) -> float | None:
    if stem_age is None:
        if tree.tips < 2:
            raise InputError("A tree of one tip has no crown. Give a stem age, or a larger tree.")
        return None
    age = finite_number(stem_age, "The stem age")
    if age < tree.crown_age or age <= 0:
        raise InputError(
            f"The stem age {age:.8g} is not older than the crown, at {tree.crown_age:.8g}. "
            "Give the age at which the clade split from its sister."
        )
    return age
