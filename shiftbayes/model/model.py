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
from shiftbayes.model.age_rules import Floats, birth_table, split_rule
from shiftbayes.model.likelihood import Likelihood, ShiftArrays
from shiftbayes.model.parameters import Parameter, Parameters
from shiftbayes.model.shift import MAIN, PlacedShift, Shift, place
from shiftbayes.trees.dated_tree import DatedTree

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
            crown lineages keep unshifted tips, Pc2). The default is "subclade" with a shift and
            "crown" without.
        sampling: The chance that a living species is in the tree.
        stem_age: Start the process from one lineage at this age, not from two at the crown.
        fixed: Values for parameters that are not to be estimated, such as `{"mu_M": 0}`.
        tied: Parameters that equal another, such as `{"mu_S": "mu_M"}`.

    Attributes:
        parameters: The `Parameters`; `parameters.free_names` lists those to be estimated.
        likelihood: The log-likelihood of the free parameters' vector, as a JAX pytree.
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
        self.condition = check_condition(condition, shifted=bool(shifts))
        self.shifts = tuple(place(shift, tree, self.stem_age) for shift in shifts)

        # Each lineage of the tree begins at a birth: at the origin, or at a split.
        births = np.concatenate([[self.stem_age or tree.crown_age], tree.split_ages()])
        founders = 2 if self.stem_age is None else 1
        self.typical_rate = self._pure_birth_rate(len(births) - founders, births.sum())

        shift_parameters: list[Parameter] = []
        shift_arrays, known_ages = None, []
        for shift in self.shifts:
            self._check_condition_holds(shift)
            clade = tree.clade_nodes(shift.node)
            outside = np.r_[: clade.start, clade.stop : len(tree.ages)]
            births = np.concatenate([births[:1], tree.split_ages(outside)])
            splits = tree.split_ages(clade)
            shift_parameters = self._shift_parameters(shift, splits, births)
            span = (shift.youngest, shift.oldest) if shift.age is None else (shift.age, shift.age)
            shift_arrays = ShiftArrays(split_rule(splits), birth_table(births, *span, shift.oldest))
            known_ages = [] if shift.age is None else [shift.age]

        main_length = births.sum() - sum(shift.youngest for shift in self.shifts) / 2
        main_parameters = self._rates(MAIN, len(births) - founders, main_length)
        self.parameters = Parameters(main_parameters + shift_parameters, fixed or {}, tied or {})

        places = [*self.parameters.free_names, *self.parameters.fixed]
        sources = [places.index(self.parameters.tied.get(n, n)) for n in self.parameters.names]
        sources += [len(places)] * len(known_ages)
        self.likelihood = Likelihood(
            Origin(births[0], np.float64(founders)),  # type: ignore[arg-type]
            np.float64(self.sampling),  # type: ignore[arg-type]
            split_rule(births[founders:]),
            shift_arrays,
            np.array([*self.parameters.fixed.values(), *known_ages], dtype=float),
            sources=tuple(sources),
            condition=self.condition,
        )

    def __repr__(self) -> str:
        settings = ", ".join(f"{key}={value!r}" for key, value in self.settings.items() if value)
        return f"Model({self.tree!r}, {settings})"

    @property
    def settings(self) -> dict[str, Any]:
        """The question in plain values, for the record of a run."""
        return {
            "shifts": [
                {
                    "name": shift.name,
                    "tips": list(shift.tips),
                    "size": shift.size,
                    "age": shift.age,
                    "branch": [shift.youngest, shift.oldest],
                }
                for shift in self.shifts
            ],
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
        the origin, over the conditioning probability; without one it is Nee's. See docs/model.md.
        `params` may repeat fixed and tied parameters if it agrees with the model on them.
        """
        values = self.parameters.free_values(params)
        free = {p.name: p.check(v) for p, v in zip(self.parameters.free, values, strict=True)}
        for name, value in self.parameters.complete(free).items():
            if name in params and finite_number(params[name], name) != value:
                raise InputError(f"{name} is fixed or tied at {value:g}, so leave it out.")
        result = float(_evaluate(self.likelihood, np.array(list(free.values()), dtype=float)))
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
        return jnp.where(jnp.any((free < lower) | (free > upper)), -jnp.inf, self.likelihood(free))

    def _check_condition_holds(self, shift: PlacedShift) -> None:
        if self.condition != "all":
            return
        if self.stem_age is None:
            whole_founder = self.tree.parents[shift.node] == 0 and self.tree.child_counts[0] == 2
        else:
            whole_founder = shift.node == 0
        if whole_founder:
            founder = "crown" if self.stem_age is None else "stem"
            raise InputError(
                f"The tree violates condition 'all', under which every {founder} lineage keeps "
                f"unshifted tips: the shift above {listing(shift.tips)} takes a whole {founder} "
                "lineage. Use condition 'subclade'."
            )

    def _shift_parameters(
        self, shift: PlacedShift, splits: Floats, main_births: Floats
    ) -> list[Parameter]:
        middle = (shift.youngest + shift.oldest) / 2
        rates = self._rates(shift.name, len(splits), splits.sum() + (shift.age or middle))
        if shift.age is not None:
            return rates
        on_branch = main_births[(main_births > shift.youngest) & (main_births < shift.oldest)]
        jumps = tuple(np.unique(on_branch).tolist())
        ends = {"lower": shift.youngest, "upper": shift.oldest}
        return [*rates, Parameter(f"age_{shift.name}", "age", middle, 0, **ends, jumps=jumps)]

    def _rates(self, regime: str, splits: int, length: float) -> list[Parameter]:
        typical = self._pure_birth_rate(splits, length) if splits else self.typical_rate
        return [
            Parameter(f"lambda_{regime}", "speciation", typical, splits),
            Parameter(f"mu_{regime}", "extinction", typical, splits),
        ]

    def _pure_birth_rate(self, splits: int, length: float) -> float:
        # Sampling a fraction f of a pure-birth tree multiplies length per tip by -log(f) / (1 - f).
        thinning = -math.log(self.sampling) / (1 - self.sampling) if self.sampling < 1 else 1.0
        return float(max(splits, 1) * thinning / length)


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
