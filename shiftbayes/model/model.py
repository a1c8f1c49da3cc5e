"""A tree and a question about it."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from shiftbayes.conditions import check_condition, check_sampling
from shiftbayes.errors import InputError, finite_number, listing, whole_number
from shiftbayes.likelihood.nee import Origin
from shiftbayes.likelihood.runtime import compiled, require_float64
from shiftbayes.model.age_rules import AgeRules
from shiftbayes.model.laws import is_constant, resolve_laws
from shiftbayes.model.layout import lay_out
from shiftbayes.model.likelihood import Likelihood
from shiftbayes.model.lineages import Lineages
from shiftbayes.model.parameters import Parameters
from shiftbayes.model.placement import place_all
from shiftbayes.model.rate_tables import rate_table
from shiftbayes.model.shift import MAIN, Shift, UnmappedShift
from shiftbayes.trees.dated_tree import DatedTree

LIKELIHOODS = ("corrected", "recompute", "pass-up")
MOST_PANELS = 200_000

_evaluate = compiled(Likelihood.__call__)


class Model:
    """Rates of speciation and extinction on a tree, with any number of shifts.

    The parameters are `lambda_M` and `mu_M`, and for a shift named S, `lambda_S`, `mu_S` and
    (if its age is unknown) `age_S`. Rates are per lineage and per unit of the tree's time.

    Args:
        tree: From `read_tree`.
        shifts: Any number of `Shift`s, nested ones too; none gives the model of Nee et al. (1994).
        rates: The law of every rate: "constant"; "exponential", which is rate x exp(slope x age)
            and adds `lambda_slope_M` and so on; a `Piecewise`; a `Curve`; or a `RateFunction`. Or a
            mapping to those from "lambda_M", "M" or "lambda", in that order of precedence.
        epochs: Ages at which the main regime's rates change. Its parameters then end in `M1` (the
            oldest), `M2` and so on.
        condition: What the likelihood is conditioned on: "none"; "crown" (both crown lineages
            leave tips, Pc0); "subclade" (so does every shifted lineage, Pc1); or "all" (and both
            crown lineages and every regime keep tips of their own, Pc2). The default is "subclade"
            for observed shifts, and otherwise "crown".
        sampling: The chance that a living species is in the tree.
        stem_age: Start the process from one lineage at this age, not from two at the crown.
        likelihood: "corrected"; or, for comparison only, the D-E likelihood of BAMM and MEDUSA,
            which is wrong: "recompute" or "pass-up".
        fixed: Values for parameters that are not to be estimated, such as `{"mu_M": 0}`.
        tied: Parameters that equal another, such as `{"mu_S": "mu_M"}`.
        resolution: Multiplies the panels on which rates are integrated. Every method but
            `jax_log_likelihood` raises it as needed.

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
        rates: Any = "constant",
        epochs: Sequence[float] = (),
        condition: str | None = None,
        sampling: float = 1.0,
        stem_age: float | None = None,
        likelihood: str = "corrected",
        fixed: Mapping[str, float] | None = None,
        tied: Mapping[str, str] | None = None,
        resolution: int = 1,
    ) -> None:
        if not isinstance(tree, DatedTree):
            raise InputError(f"A model needs a tree from read_tree, not {type(tree).__name__}.")
        shifts = [shifts] if isinstance(shifts, Shift) else list(shifts)
        if not all(isinstance(shift, Shift) for shift in shifts):
            raise InputError("A model's shifts must be a list of Shift objects.")
        self.tree = tree
        self.sampling = check_sampling(sampling)
        self.stem_age = _check_stem_age(tree, stem_age)
        observed = all(shift.lineage in (None, "observed") for shift in shifts)
        self.condition = check_condition(condition, shifts=len(shifts), observed=observed)
        self.likelihood = _check_likelihood(likelihood, shifts, observed)
        self.shifts = tuple(place_all(shifts, tree, self.stem_age))
        self.resolution = whole_number(resolution, "The resolution", 1)
        self.arguments: dict[str, Any] = {
            "tree": tree,
            "shifts": tuple(shifts),
            "rates": rates,
            "epochs": epochs,
            "condition": self.condition,
            "sampling": self.sampling,
            "stem_age": self.stem_age,
            "likelihood": self.likelihood,
            "fixed": dict(fixed or {}),
            "tied": dict(tied or {}),
            "resolution": self.resolution,
        }

        self.lineages = Lineages(tree, self.stem_age, self.sampling)
        self.typical_rate = self.lineages.typical_rate
        origin_age = self.lineages.births[0]
        self.oldest = {MAIN: float(origin_age)} | {s.name: s.ages[1] for s in self.shifts}
        # With an unknown age every piece of a law is kept, so that replicates have the same names.
        unknown = {shift.name: math.inf for shift in self.shifts if shift.age is None}
        self.laws = resolve_laws(rates, epochs, self.oldest | unknown)
        for regime, pair in self.laws.items():
            for rate in pair:
                rate.check(self.oldest[regime])
        rules = AgeRules(self.laws, tree.tips)
        question = lay_out(self.lineages, self.shifts, self.condition, rules)
        every = self.lineages.parameters(self.shifts, self.laws)
        self.parameters = Parameters(every, fixed or {}, tied or {})

        known_ages = {f"age_{s.name}": s.age for s in self.shifts if s.age is not None}
        constants: dict[Any, float] = {**self.parameters.fixed, **known_ages, None: 0.0}
        places = {name: n for n, name in enumerate([*self.parameters.free_names, *constants])}
        self._places = places | {name: places[to] for name, to in self.parameters.tied.items()}
        self.likelihood_function = Likelihood(
            Origin(origin_age, np.float64(self.lineages.founders)),  # type: ignore[arg-type]
            np.float64(self.sampling),  # type: ignore[arg-type]
            question,
            rate_table(self.laws, self.oldest, self._places, self.resolution),
            np.array(list(constants.values()), dtype=float),
            age_places=tuple(places[f"age_{shift.name}"] for shift in self.shifts),
            condition=self.condition,
            kind=self.likelihood,
        )

    def refined_for(self, points: Any, tolerance: float = 1e-6) -> "Model":
        """This model, or a copy of higher `resolution` if its integrals over time need one.

        At each row of free parameters, four times as many panels must change the log-likelihood by
        less than `tolerance`.

        Raises:
            InputError: No resolution is enough.
        """
        table: Any = self.likelihood_function.rates
        if not self.varies or not len(points):
            return self

        def values(resolution: int) -> np.ndarray:
            rates = rate_table(self.laws, self.oldest, self._places, resolution)
            likelihood = dataclasses.replace(self.likelihood_function, rates=rates)
            return np.array([_evaluate(likelihood, row) for row in np.asarray(points, float)])

        resolution, coarse = self.resolution, values(self.resolution)
        while True:
            fine = values(4 * resolution)
            known = np.isfinite(fine)
            error = np.nan_to_num(abs(fine[known] - coarse[known]), nan=np.inf).max(initial=0.0)
            last = 4 * resolution * table.edges.size > MOST_PANELS * self.resolution
            if error <= (max(tolerance, 1e-5) if last else tolerance):
                return (
                    self if resolution == self.resolution else self.replace(resolution=resolution)
                )
            if last:
                raise InputError(
                    f"The rates' integrals over time are still off by {error:.2g} in "
                    "log-likelihood at the finest resolution. If a rate function jumps, give "
                    "those ages as its `breaks`; otherwise narrow the priors or the ranges of the "
                    "slopes."
                )
            resolution, coarse = 4 * resolution, fine

    def replace(self, **changes: Any) -> "Model":
        """A model with some of this one's arguments changed."""
        return Model(**self.arguments | changes)

    @property
    def varies(self) -> bool:
        """Whether any rate depends on time."""
        return not is_constant(self.laws)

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
            "rates": {r: {one.rate: one.settings for one in pair} for r, pair in self.laws.items()},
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
        With several it is eq. C10, and without one it is Nee's. See docs/model.md.
        `params` may repeat fixed and tied parameters if it agrees with the model on them.
        """
        values = self.parameters.free_values(params)
        free = {p.name: p.check(v) for p, v in zip(self.parameters.free, values, strict=True)}
        for name, value in self.parameters.complete(free).items():
            if name in params and finite_number(params[name], name) != value:
                raise InputError(f"{name} is fixed or tied at {value:g}, so leave it out.")
        point = np.array(list(free.values()), dtype=float)
        result = float(_evaluate(self.refined_for(point[None], 1e-9).likelihood_function, point))
        if math.isnan(result) or result == math.inf:
            raise InputError(
                f"The likelihood is undefined at these rates: condition {self.condition!r} cannot "
                "be met, or a rate is negative or absurdly large. Give positive, moderate "
                "speciation."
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
    if name == "pass-up" and len(shifts) > 1:
        raise InputError(
            "'pass-up' is not defined for several shifts, whose extinction probabilities would "
            "meet at a node. Use 'recompute'."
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
