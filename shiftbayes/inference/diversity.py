"""How many species there were through time, given the tree."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax import Array

from shiftbayes.errors import InputError
from shiftbayes.inference.importance import draw_check
from shiftbayes.likelihood.runtime import compiled
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.communities import Probes
from shiftbayes.model.likelihood import Likelihood
from shiftbayes.model.model import Model

if TYPE_CHECKING:
    from xarray import DataTree

AGES, DRAWS = 31, 40


@compiled
def _moments(likelihood: Likelihood, probes: Probes, free: Array) -> Array:
    def tilted(tilts: Array) -> Array:
        question = replace(likelihood.question, probes=probes._replace(tilts=tilts))  # type: ignore[type-var]
        return replace(likelihood, question=question)(free)

    return jax.jacfwd(tilted)(probes.tilts)


def diversity_through_time(model: Model, fit: "Mapping[str, float] | DataTree") -> dict[str, Any]:
    """The number of species in each regime that counts them, extinct and unsampled ones included.

    Args:
        model: One with diversity dependence, or with counts of missing species.
        fit: Its parameters, such as a maximum's `params`; or what `sample` returned for it.

    Returns:
        Plain values. At `ages`, each of the `regimes` has the mean number of `species` given the
        tree, and its standard deviation `sd`, which for a posterior includes that of the
        parameters. If every shift's lineage is named, it also has its `lineages` in the tree.
    """
    model.refuse_states("diversity_through_time")
    if not model.hidden_species:
        raise InputError("No regime counts its species. Give a law such as linear_speciation.")
    if hasattr(fit, "children"):
        free = model.parameters.free_values(fit["posterior"].data_vars)  # type: ignore[arg-type, union-attr]
        points = np.array([values.to_numpy().ravel() for values in free]).T
        points = points[np.linspace(0, len(points) - 1, DRAWS).astype(int)]
    else:
        model.log_likelihood(fit)  # for its checks
        points = np.array([model.parameters.free_values(fit)], float)
    likelihood = model.refined_for(points, draw_check(model).error).likelihood_function
    ages = np.linspace(model.lineages.births[0], 0, AGES)
    probes = Probes(ages, np.zeros((AGES, len(model.laws), 2)))  # type: ignore[arg-type]
    mean, square = np.mean([_moments(likelihood, probes, point) for point in points], axis=0).T
    middle = dict(zip(model.parameters.free_names, np.median(points, axis=0), strict=True))
    regimes = {}
    for number, name in enumerate(model.laws):
        if name in model.hidden_species:
            deviation = np.sqrt(np.maximum(square[number] - mean[number] ** 2, 0))
            regimes[name] = {"species": mean[number].tolist(), "sd": deviation.tolist()}
            if model.unmapped_shift is None:
                values = model.parameters.complete(middle)
                regimes[name]["lineages"] = _lineages(model, number, values, ages).tolist()
    return {"ages": ages.tolist(), "regimes": regimes}


def _lineages(model: Model, number: int, values: Mapping[str, float], ages: Floats) -> Any:
    name = list(model.laws)[number]
    starts: dict[str, Any] = {s.name: values.get(f"age_{s.name}", s.age) for s in model.shifts}
    births = [starts.get(name, ages[0]), *model.lineages.splits_by_regime(model.shifts)[number]]
    losses = [starts[shift.name] for shift in model.shifts if shift.parent == name]
    gained, lost = (np.less_equal.outer(ages, one).sum(axis=1) for one in (births, losses))
    return gained - lost
