"""Priors: the defaults, the checks on a user's own, and draws from them."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from shiftbayes.errors import InputError
from shiftbayes.inference.floors import binding_rules
from shiftbayes.inference.packed_prior import PackedPrior, pack
from shiftbayes.inference.prior_support import is_cut, outside_range, prior_range
from shiftbayes.likelihood.runtime import compiled, in_float64
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.model import Model
from shiftbayes.model.parameters import Parameter, check_name

PRIOR_DRAWS = 4000
MAX_BATCHES = 500
_INNER_PARTS = (
    *("base_dist", "transforms"),
    *("mixing_distribution", "component_distribution", "component_distributions"),
)


class Lomax(dist.Distribution):
    """Like the exponential, with a heavier tail: P(X > x) = (1 + x / scale)^-concentration."""

    arg_constraints = {"concentration": constraints.positive, "scale": constraints.positive}  # noqa: RUF012
    support = constraints.nonnegative

    def __init__(self, concentration: float, scale: float, *, validate_args: bool = False) -> None:
        self.concentration, self.scale = concentration, scale
        super().__init__(validate_args=validate_args)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.scale * jnp.expm1(
            jax.random.exponential(key, sample_shape) / self.concentration
        )

    def log_prob(self, value: Array) -> Array:
        tail = (self.concentration + 1) * jnp.log1p(value / self.scale)
        return jnp.log(self.concentration / self.scale) - tail


@in_float64
def default_priors(model: Model) -> dict[str, Any]:
    """A NumPyro distribution for each free parameter.

    With m the speciation rate of the whole tree without a shift, which carries the tree's unit of
    time, every regime has

        speciation ~ LogNormal(log m, 1.5)      95% between m / 19 and 19 m
        extinction ~ Lomax(3, 4 m)              highest at zero, median 1.04 m, 95% below 6.9 m
        transition ~ Exponential(1 / m)         between states; mean m, 95% below 3 m
        slope ~ Normal(0, 1.5 / span)           over its driver's span, as far as a rate from m
        K ~ LogNormal(log N, 2)                 for N living species, 95% between N / 50 and 50 N

    A shift's age is uniform on its branch, and a `RateFunction`'s parameter on its range. An
    uncertain sampling fraction has the prior that the model was given.
    """
    return priors_around(model, overall_rates(model)[0])


@in_float64
def priors_around(model: Model, rate: float) -> dict[str, Any]:
    """`default_priors`, where m is `rate`."""

    def prior(parameter: Parameter) -> Any:
        if parameter.kind == "speciation":
            return dist.LogNormal(math.log(rate), 1.5, validate_args=False)
        if parameter.kind == "extinction":
            return Lomax(3.0, 4 * rate)
        if parameter.kind == "transition":
            # A heavy tail would send a trait with no signal to rates that need countless panels.
            return dist.Exponential(1 / rate, validate_args=False)
        if parameter.kind == "capacity":
            return dist.LogNormal(math.log(model.lineages.species), 2.0, validate_args=False)
        if parameter.kind == "fraction":
            return model.fractions.priors[parameter.name]
        if parameter.kind == "slope":
            return dist.Normal(0.0, 1.5 * parameter.typical, validate_args=False)
        return dist.Uniform(parameter.lower, parameter.upper, validate_args=False)

    return {parameter.name: prior(parameter) for parameter in model.parameters.free}


def overall_rates(model: Model) -> tuple[float, float]:
    """The maximum without a shift. Speciation is a multiple of the pure-birth rate, to two digits.

    Under high turnover it is many times the pure-birth rate. A prior centred on that would make
    every small clade look like a fall in speciation. So rough a value needs no gradient, which
    spares the compiling of one.
    """
    sampling: Any = model.lineages.fraction
    if model.lineages.named_clades:
        sampling = model.with_known_fractions().sampling
    whole = Model(model.tree, sampling=sampling, stem_age=model.stem_age)
    unit = whole.typical_rate

    # Bounds are mirrors here, because a simplex collapses against a wall.
    def multiple(point: Floats) -> float:
        return math.exp(min(abs(point[0]), 10))

    def misfit(point: Floats) -> float:
        speciation, net = unit * multiple(point), unit * point[1]
        return -whole.log_likelihood({"lambda_M": speciation, "mu_M": abs(speciation - net)})

    options = {"initial_simplex": [[0, 1], [1, 1], [0.5, 0]], "xatol": 1e-3, "fatol": math.inf}
    from scipy.optimize import minimize  # a slow import, which maximum likelihood is spared

    best = minimize(misfit, [0, 1], method="Nelder-Mead", options=options)
    speciation = unit * float(f"{multiple(best.x):.2g}")
    return speciation, abs(speciation - unit * best.x[1])


@in_float64
def resolve_priors(model: Model, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults with `chosen` in their place, checked."""
    free = model.parameters.free_names
    priors = dict.fromkeys(free) if set(free) <= set(chosen) else default_priors(model)
    for name, prior in chosen.items():
        if check_name(name, model.parameters.names) not in priors:
            raise InputError(f"{name} is fixed or tied, so it takes no prior. Leave it out.")
        priors[name] = checked_prior(name, prior)
    return priors


def checked_prior(name: str, prior: Any) -> Any:
    if not isinstance(prior, dist.Distribution) or prior.support.is_discrete or prior.shape():
        raise InputError(
            f"The prior of {name} must be a continuous NumPyro distribution of one number, "
            "such as numpyro.distributions.Exponential(10)."
        )
    return prior


def describe_prior(part: Any) -> str:
    """A distribution as one would write it, such as "Exponential(rate=10)"."""
    if isinstance(part, list | tuple):
        return f"[{', '.join(map(describe_prior, part))}]"
    if isinstance(part, dist.ImproperUniform):
        return f"ImproperUniform({getattr(part.support, 'base_constraint', part.support)})"
    if isinstance(part, dist.Distribution):
        is_named = isinstance(part, dist.TransformedDistribution) and part.arg_constraints
        names = [*part.arg_constraints, *([] if is_named else _INNER_PARTS)]
    elif isinstance(part, dist.transforms.Transform):
        names = [name for name in vars(part) if name[0] != "_" and name != "domain"]
    else:
        numbers = [f"{number:.6g}" for number in np.ravel(part)]
        return numbers[0] if len(numbers) == 1 else f"[{', '.join(numbers)}]"
    arguments = [f"{n}={describe_prior(getattr(part, n))}" for n in names if hasattr(part, n)]
    return f"{type(part).__name__}({', '.join(arguments)})"


@compiled
def _draw(prior: PackedPrior, entropy: Array) -> Array:
    key = jax.random.wrap_key_data(entropy, impl="threefry2x32")
    return prior.unpack().sample(key, (PRIOR_DRAWS,))


def prior_draws(
    parameters: Sequence[Parameter], priors: Mapping[str, Any], rng: np.random.Generator
) -> dict[str, Floats]:
    """Draws from each prior, cut to its parameter's range. An improper prior has none."""
    drawn = {}
    for parameter in parameters:
        with contextlib.suppress(NotImplementedError):
            kept, _ = _draw_in_range(parameter, priors[parameter.name], PRIOR_DRAWS, rng)
            drawn[parameter.name] = kept[:PRIOR_DRAWS]
    return drawn


def log_mass_in_range(
    parameter: Parameter, prior: Any, rng: np.random.Generator
) -> tuple[float, float]:
    """The log of the share of the prior that is left by the cut, and its standard error."""
    if not is_cut(parameter, prior):
        return 0.0, 0.0
    kept, tried = _draw_in_range(parameter, prior, 100 * PRIOR_DRAWS, rng)
    return math.log(len(kept) / tried), math.sqrt(1 / len(kept) - 1 / tried)


def ordered_draws(
    model: Model, priors: Mapping[str, Any], rng: np.random.Generator, widening: Any = None
) -> tuple[dict[str, Floats], float, float]:
    """Draws of the rates whose laws need mu < lambda, given that; its log chance; and the error."""
    parameters, rules = model.parameters, [r for r in binding_rules(model) if r.law.balanced]
    names = {parameters.tied.get(name, name) for rule in rules for name in rule.names[:2]}
    if not rules:
        return {}, 0.0, 0.0
    columns = np.ones((100 * PRIOR_DRAWS, len(parameters.free)))
    for place, one in enumerate(parameters.free):
        if one.name in names:
            drawn, _ = _draw_in_range(one, priors[one.name], len(columns), rng)
            columns[:, place] = np.resize(drawn, len(columns))
    columns = widening.apply(columns) if widening else columns
    values = parameters.complete(dict(zip(parameters.free_names, columns.T, strict=True)))
    kept = np.ones(len(columns), bool)
    for rule in rules:
        kept &= values[rule.extinction] <= values[rule.speciation]
    if not kept.any():
        raise InputError(
            f"The priors leave next to no chance that {rules[0].extinction} is below "
            f"{rules[0].speciation}, as the law {rules[0].law.name} needs. Choose priors that do."
        )
    ordered = {
        n: np.resize(values[n][kept], PRIOR_DRAWS) for n in names if n in parameters.free_names
    }
    return ordered, math.log(kept.mean()), math.sqrt(1 / kept.sum() - 1 / len(kept))


def prior_median(parameter: Parameter, prior: Any, rng: np.random.Generator) -> float:
    return float(np.median(_draw_in_range(parameter, prior, 100 * PRIOR_DRAWS, rng)[0]))


def _draw_in_range(
    parameter: Parameter, prior: Any, wanted: int, rng: np.random.Generator
) -> tuple[Floats, int]:
    lower, upper = prior_range(parameter, prior)
    packed, batches = pack(prior), list[Floats]()
    while sum(map(len, batches)) < wanted and len(batches) < MAX_BATCHES:
        batch = np.asarray(_draw(packed, rng.integers(2**32, size=2, dtype=np.uint32)))
        batches.append(batch[(lower <= batch) & (batch <= upper)])
    if len(kept := np.concatenate(batches)) < PRIOR_DRAWS:
        raise outside_range(parameter)
    return kept, len(batches) * PRIOR_DRAWS


def spread_starts(
    parameters: Sequence[Parameter],
    drawn: Mapping[str, Floats],
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """Rows of starting values, each in its own slice of each prior, to find separate modes."""
    columns = []
    for parameter in parameters:
        levels = (rng.permutation(count) + 0.5) / count
        if parameter.name in drawn:
            columns.append(np.quantile(drawn[parameter.name], levels))
        else:
            ends = parameter.middle + parameter.typical * np.array([-1, 1])
            bottom, top = np.clip(ends, parameter.lower, parameter.upper)
            columns.append(bottom + levels * (top - bottom))
    return np.column_stack(columns)
