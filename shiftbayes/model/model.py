"""A tree and a question about it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from shiftbayes.conditions import check_condition
from shiftbayes.errors import InputError, finite_number, listing, whole_number
from shiftbayes.likelihood.nee import Origin
from shiftbayes.likelihood.runtime import require_float64
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.counting import Counting, counted_regimes
from shiftbayes.model.diversity_laws import crowding_of
from shiftbayes.model.fractions import Fractions
from shiftbayes.model.laws import (
    CONSTANT,
    RATES,
    Laws,
    depends_on_diversity,
    is_constant,
    resolve_laws,
)
from shiftbayes.model.layout import lay_out, lay_out_counted
from shiftbayes.model.likelihood import Likelihood, Question
from shiftbayes.model.limits import check_bounds, hidden_bounds, limits_of
from shiftbayes.model.lineages import Lineages
from shiftbayes.model.missing import check_missing
from shiftbayes.model.parameters import Parameters
from shiftbayes.model.placement import place_all
from shiftbayes.model.rate_tables import ConstantTable, VaryingTable, rate_table
from shiftbayes.model.refinement import (
    evaluate,
    precise,
    self_checked,
    with_enough_panels,
    with_enough_states,
)
from shiftbayes.model.regulation import Regulation, regulations_of
from shiftbayes.model.sampling import CladeSampling, sampling_on
from shiftbayes.model.shift import MAIN, Shift, UnmappedShift
from shiftbayes.model.uneven_rules import rules_for
from shiftbayes.trees.dated_tree import DatedTree
from shiftbayes.trees.reading import as_tree

LIKELIHOODS = ("corrected", "recompute", "pass-up")
_UNUSED = "unused rate"


class Model:
    """Rates of speciation and extinction on a tree, with any number of shifts.

    The parameters are `lambda_M` and `mu_M`, and for a shift named S, `lambda_S`, `mu_S` and
    (if its age is unknown) `age_S`. Rates are per lineage and per unit of the tree's time.

    Args:
        tree: From `read_tree`; a DendroPy tree; or branching times, without shifts or clades.
        shifts: Any number of `Shift`s, nested ones too; none gives the model of Nee et al. (1994).
        rates: The law of every rate: "constant"; "exponential", which is rate x exp(slope x age)
            and adds `lambda_slope_M` and so on; a `Piecewise`; a `Curve`; a `RateFunction`; a law
            of diversity such as "linear_speciation", which adds `K_M`; or a `DiversityFunction`. Or
            a mapping to those from "lambda_M", "M" or "lambda", in that order of precedence.
        shared_diversity: Whether the rates depend on all regimes' species together, with one `K`.
            Otherwise each regime counts only its own.
        epochs: Ages at which the main regime's rates change. Its parameters then end in `M1` (the
            oldest), `M2` and so on.
        condition: What the likelihood is conditioned on: "none"; "crown" (both crown lineages
            leave tips, Pc0); "subclade" (so does every shifted lineage, Pc1); or "all" (and both
            crown lineages and every regime keep tips of their own, Pc2). The default is "subclade"
            for observed shifts, and otherwise "crown".
        sampling: The chance that a living species is in the tree; a NumPyro distribution as its
            prior, which adds `sampling_M`; or for named clades a `CladeSampling`, or a table from
            `read_sampling`. A `Shift` can have its own.
        missing: In place of `sampling`, how many living species are not in the tree: in total, or
            by regime, such as `{"M": 6, "S": 3}`. The conditioning is then on living species,
            sampled or not.
        stem_age: Start the process from one lineage at this age, not from two at the crown.
        likelihood: "corrected"; or, for comparison only, the D-E likelihood of BAMM and MEDUSA,
            which is wrong: "recompute" or "pass-up".
        fixed: Values for parameters that are not to be estimated, such as `{"mu_M": 0}`.
        tied: Parameters that equal another, such as `{"mu_S": "mu_M"}`.
        resolution: Multiplies the panels on which rates are integrated, and the grid on which
            diversity dependence is conditioned. Every method but `jax_log_likelihood` raises it as
            needed.
        hidden_species: The bound on extinct and unsampled species to start from, for all regimes or
            by regime. It is raised in the same way.

    Attributes:
        parameters: The `Parameters`; `parameters.free_names` lists those to be estimated.
        likelihood_function: The log-likelihood of the free parameters' vector, as a JAX pytree.
        typical_rate: The pure-birth rate that would give a tree of this size and length.

    Raises:
        InputError: The tree cannot have come from this model, or a setting is out of range.
    """

    states: tuple[str, ...] = ()  # of a trait, in a `StateModel`

    def __init__(
        self,
        tree: Any,
        shifts: Sequence[Shift] = (),
        *,
        rates: Any = "constant",
        epochs: Sequence[float] = (),
        shared_diversity: bool = False,
        condition: str | None = None,
        sampling: Any = 1.0,
        missing: int | Mapping[str, int] | None = None,
        stem_age: float | None = None,
        likelihood: str = "corrected",
        fixed: Mapping[str, float] | None = None,
        tied: Mapping[str, str] | None = None,
        resolution: int = 1,
        hidden_species: int | Mapping[str, int] | None = None,
    ) -> None:
        tree = as_tree(tree)
        shifts = [shifts] if isinstance(shifts, Shift) else list(shifts)
        if not all(isinstance(shift, Shift) for shift in shifts):
            raise InputError("A model's shifts must be a list of Shift objects.")
        if shifts and not tree.has_topology:
            raise InputError("Branching times do not say where a shift is. Give the tree itself.")
        self.tree = tree
        self.sampling = sampling_on(tree, sampling)
        self.stem_age = _check_stem_age(tree, stem_age)
        observed = all(shift.lineage in (None, "observed") for shift in shifts)
        self.condition = check_condition(condition, shifts=len(shifts), observed=observed)
        named_clades = isinstance(self.sampling, CladeSampling)
        self.likelihood = _check_likelihood(likelihood, shifts, observed, named_clades)
        self.shifts = tuple(place_all(shifts, tree, self.stem_age))
        self.resolution = whole_number(resolution, "The resolution", 1)
        own = [shift.sampling for shift in shifts]
        self.fractions = Fractions(tree, 1 + (stem_age is None), self.sampling, self.shifts, own)
        self.missing = check_missing(missing, self.shifts, self.fractions)
        self.shared_diversity = bool(shared_diversity)
        hidden_species = check_bounds(hidden_species, [MAIN, *(s.name for s in self.shifts)])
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
            "shared_diversity": self.shared_diversity,
            "missing": self.missing,
            "hidden_species": hidden_species,
        }

        self.lineages = Lineages(tree, self.stem_age, self.shifts, self.fractions, self.missing)
        self.typical_rate = self.lineages.typical_rate
        origin_age = self.lineages.births[0]
        self.oldest = {MAIN: float(origin_age)} | {s.name: s.ages[1] for s in self.shifts}
        # With an unknown age every piece of a law is kept, so that replicates have the same names.
        unknown = {shift.name: math.inf for shift in self.shifts if shift.age is None}
        self.laws = resolve_laws(rates, epochs, self.oldest | unknown, self.shared_diversity)
        for regime, pair in self.laws.items():
            for rate in pair:
                rate.check(self.oldest[regime])
        self.dependent = [r for r, pair in self.laws.items() if depends_on_diversity(pair)]
        every = self.lineages.parameters(self.shifts, self.laws)
        self.parameters = Parameters(every, fixed or {}, tied or {})

        known_ages = {f"age_{s.name}": s.age for s in self.shifts if s.age is not None}
        constants: dict[Any, float] = {
            name: crowding_of(value, one.in_power_law) if one.kind == "capacity" else value
            for name, value in self.parameters.fixed.items()
            for one in [self.parameters[name]]
        }
        constants |= known_ages
        constants[None] = 0.0
        if self.dependent:
            constants[_UNUSED] = self.typical_rate
        places = {name: n for n, name in enumerate([*self.parameters.free_names, *constants])}
        self._places = places | {name: places[to] for name, to in self.parameters.tied.items()}
        self.refinements: dict[Any, Any] = {}  # what `refinement` has made of it, slow to remake
        self.likelihood_function = Likelihood(
            Origin(origin_age, np.float64(self.lineages.founders)),  # type: ignore[arg-type]
            self.fractions.by_regime,  # type: ignore[arg-type]
            self.fractions.founders,
            self.fractions.conditioned_with(self.shifts, self.condition),  # type: ignore[arg-type]
            self._question(hidden_species),
            self.rate_table(self.resolution),
            np.array(list(constants.values()), dtype=float),
            age_places=tuple(places[f"age_{shift.name}"] for shift in self.shifts),
            fraction_places=tuple(self._places[name] for name in self.fractions.priors),
            condition=self.condition,
            kind=self.likelihood,
            capacities=tuple(
                (place, one.in_power_law)
                for place, one in enumerate(self.parameters.free)
                if one.kind == "capacity"
            ),
        )

    def _question(self, hidden_species: Any) -> Question:
        lineages, shifts = self.lineages, self.shifts
        arguments = lineages, shifts, self.condition, rules_for(self._closed_laws, lineages)
        groups = counted_regimes(self.laws, lineages, self.shared_diversity)
        self.hidden_species = (
            hidden_bounds(hidden_species, groups, lineages, shifts) if groups else {}
        )
        self.regulations: list[Regulation] = []
        if not groups:
            return lay_out(*arguments)
        if self.likelihood == "pass-up":
            raise InputError("'pass-up' is not defined where species are counted. Use 'recompute'.")
        free = len(self.parameters.free)
        self.counting = Counting(groups, lineages, shifts, self.laws, self._places, free)
        limits = limits_of(self, checked=False)
        question, choices = lay_out_counted(*arguments, self.counting, limits)
        self.regulations = [self.counting.needs(one, choices) for one in regulations_of(self.laws)]
        for regulation in self.regulations:
            regulation.check(self.parameters.fixed)
        return question

    @property
    def _closed_laws(self) -> Laws:
        """Closed forms leave out a regime that depends on diversity, but need some rates for it."""
        return self.laws | {
            regime: tuple(rate._replace(law=CONSTANT) for rate in self.laws[regime])
            for regime in self.dependent
        }

    def rate_table(self, resolution: int) -> ConstantTable | VaryingTable:
        unused = {f"{rate}_{r}": self._places[_UNUSED] for r in self.dependent for rate in RATES}
        return rate_table(self._closed_laws, self.oldest, self._places | unused, resolution)

    def refined_for(self, points: Any, tolerance: float = 1e-6) -> "Model":
        """This model, or if need be a copy with more `resolution` or `hidden_species`.

        At each row of free parameters, the log-likelihood must change by less than `tolerance` with
        four times as many panels, and with an eighth fewer hidden species.

        Raises:
            InputError: Nothing within the limits is enough.
        """
        points, model = np.asarray(points, float), self
        if len(points) and self.varies:
            model = with_enough_panels(model, points, tolerance)
        if len(points) and self.hidden_species:
            model, _ = with_enough_states(model, points, tolerance)
        return model

    def within_reach(self, starts: Floats) -> Floats:
        """Rows of starting values, moved if need be to where this resolution can compute them."""
        return starts

    def replace(self, **changes: Any) -> Self:
        """A model with some of this one's arguments changed."""
        return type(self)(**self.arguments | changes)

    def with_known_fractions(self) -> "Model":
        """Each uncertain fraction as it is fixed, or else at its prior's median."""
        if not (names := self.fractions.priors):
            return self
        free = {parameter.name: parameter.middle for parameter in self.parameters.free}
        sampling, own = self.fractions.known(self.parameters.complete(free))
        pairs = zip(self.arguments["shifts"], own, strict=True)
        return self.replace(
            sampling=sampling,
            shifts=[replace(shift, sampling=fraction) for shift, fraction in pairs],
            **{
                key: {n: value for n, value in self.arguments[key].items() if n not in names}
                for key in ("fixed", "tied")
            },
        )

    @cached_property
    def varies(self) -> bool:
        """Whether any rate depends on time."""
        return not is_constant(self._closed_laws)

    @property
    def unmapped_shift(self) -> UnmappedShift | None:
        return next((shift for shift in self.shifts if isinstance(shift, UnmappedShift)), None)

    def __reduce__(self) -> Any:
        """Built anew, for what it keeps of compiled programs cannot be pickled."""
        return partial(type(self), **self.arguments), ()

    def __repr__(self) -> str:
        settings = ", ".join(f"{key}={value!r}" for key, value in self.settings.items() if value)
        return f"Model({self.tree!r}, {settings})"

    @property
    def settings(self) -> dict[str, Any]:
        """The question in plain values, for the record of a run."""
        return {
            "shifts": [
                shift.settings | own
                for shift, own in zip(self.shifts, self.fractions.shift_settings, strict=True)
            ],
            "rates": {r: {one.rate: one.settings for one in pair} for r, pair in self.laws.items()},
            "likelihood": self.likelihood,
            "condition": self.condition,
            **self.fractions.settings,
            "missing": self.missing,
            "shared_diversity": self.shared_diversity,
            "hidden_species": self.hidden_species,
            "stem_age": self.stem_age,
            "parameters": list(self.parameters.names),
            "fixed": dict(self.parameters.fixed),
            "tied": dict(self.parameters.tied),
        }

    def log_likelihood(self, params: Mapping[str, float]) -> float:
        """The log-likelihood at `params`, which names every free parameter.

        With a shift this is eq. 14 of Laudanno et al. (2021), times lambda for every split after
        the origin, over the conditioning probability; eqs. 21-23 if its lineage is not named.
        With several it is eq. C10, and without one it is Nee's. Where species are counted it is
        eq. E7. See docs/model.md.
        `params` may repeat fixed and tied parameters if it agrees with the model on them.
        """
        point = self._checked_point(params)
        model = with_enough_panels(precise(self), point, 1e-9) if self.varies else precise(self)
        if self.hidden_species:
            return self._counted(float(with_enough_states(model, point, 1e-7)[1][0]))
        result = float(evaluate(model.likelihood_function, point[0]))
        if math.isnan(result) or result == math.inf:
            raise InputError(
                f"The likelihood is undefined at these rates: condition {self.condition!r} cannot "
                "be met, or a rate is negative or absurdly large. Give positive, moderate "
                "speciation."
            )
        return result

    def _checked_point(self, params: Mapping[str, float]) -> Floats:
        """The free parameters' values, as one row."""
        values = self.parameters.free_values(params)
        free = {p.name: p.check(v) for p, v in zip(self.parameters.free, values, strict=True)}
        every = self.parameters.complete(free)
        for name, value in every.items():
            if name in params and params[name] != value:
                raise InputError(f"{name} is fixed or tied at {value:g}, so leave it out.")
        for regulation in self.regulations:
            regulation.check(every)
        return np.array([list(free.values())], dtype=float)

    def refuse_states(self, analysis: str) -> None:
        if self.states:
            raise InputError(
                f"{analysis} cannot take a StateModel. Use sample or maximize for its rates, and "
                "compare to weigh it against one with tied rates."
            )

    def _counted(self, result: float) -> float:
        if math.isfinite(result):
            return result
        names = [name for r in self.hidden_species for rate in self.laws[r] for name in rate.names]
        raise InputError(
            f"The likelihood is zero, or cannot be computed, at these values of "
            f"{listing(dict.fromkeys(names), 12)}: speciation stops, or K is too small, for the "
            "tree and its missing species, or a rate is absurdly large. Give moderate rates and a "
            "larger K."
        )

    def jax_log_likelihood(self, params: Mapping[str, ArrayLike]) -> Array:
        """`log_likelihood` as a pure JAX function, for `jit`, `grad`, `vmap` and NumPyro models.

        `params` holds a scalar for each free parameter and nothing else. Outside their ranges the
        result is minus infinity. JAX must be in 64-bit mode. Where species are counted, the result
        checks itself, and is NaN if it needs over eight times the model's `hidden_species`.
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
        inside = ~jnp.any((free < lower) | (free > upper))
        for regulation in self.regulations:
            inside &= regulation.allows(self.parameters.complete(params))
        return jnp.where(inside, self._traceable(free), -jnp.inf)

    @cached_property
    def _traceable(self) -> Callable[[Array], Array]:
        # The first call may be inside a trace, and making a finer model tries the user's functions.
        with jax.core.eval_context():
            return self_checked(precise(self)) if self.hidden_species else self.likelihood_function


def _check_likelihood(name: str, shifts: Sequence[Shift], observed: bool, clades: bool) -> str:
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
    if name == "pass-up" and clades:
        raise InputError(
            "'pass-up' is not defined for named clades: its value would depend on which daughter's "
            "extinction probability is passed. Leave the likelihood at its default."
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
