"""A fit's parameters, as draws."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from shiftbayes.errors import InputError, listing
from shiftbayes.finding.bands import band
from shiftbayes.inference.importance import draw_check
from shiftbayes.inference.maximum_likelihood import Maximum
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.model import Model

if TYPE_CHECKING:
    from xarray import DataTree

Indices = NDArray[np.intp]
BLOCK = 1_000_000  # numbers in one table of draws by ages
COSTLY_DRAWS, DEPENDENT_DRAWS, FEWEST_DRAWS, TIPS_BY_DRAWS = 200, 100, 30, 1_000_000
BALANCE = 0.01  # standard deviations


class Fitted:
    """A posterior, or a maximum as a single draw.

    Attributes:
        values: The draws of every parameter, and the age of every shift. NaN is unidentified.
        points: Rows of the free ones.
        every: The numbers of the draws.
        tops: The age at which the branch above each node begins.
    """

    def __init__(self, fit: "DataTree | Maximum", model: Model) -> None:
        self.model, self.tree, names = model, model.tree, model.parameters.free_names
        self.maximum = fit if isinstance(fit, Maximum) else None
        self.record = fit.record if isinstance(fit, Maximum) else json.loads(fit.attrs["record"])
        _check_model(self.record, model)
        if isinstance(fit, Maximum):
            self.points = np.array([[fit.params[name] for name in names]], float)
        else:
            draws = fit["posterior"].variables
            self.points = np.array([draws[name].to_numpy().ravel() for name in names]).T
        self.every = np.arange(len(self.points))
        values = model.parameters.complete(dict(zip(names, self.points.T, strict=True)))
        values |= {f"age_{s.name}": s.age for s in model.shifts if s.age is not None}
        self.values = {n: np.broadcast_to(one, len(self.points)) for n, one in values.items()}
        self.tops = self.tree.branch_tops(model.lineages.births[0])

    def evenly(self, most: int) -> Indices:
        return np.linspace(0, self.every[-1], min(most, len(self.every))).round().astype(int)

    @property
    def identified(self) -> bool:
        return not np.isnan(self.points).any()

    @cached_property
    def few(self) -> Indices:
        """The draws for what costs several likelihoods each, in order.

        They are taken at random, and exchanged until their means and spreads are those of all.
        """
        most = DEPENDENT_DRAWS if self.model.hidden_species else COSTLY_DRAWS
        count = min(most, max(TIPS_BY_DRAWS // self.tree.tips, FEWEST_DRAWS))
        if len(self.every) <= count:
            return self.every
        ranks = self.points.argsort(axis=0).argsort(axis=0) / len(self.every) - 0.5
        features = np.hstack([self.points, ranks, ranks**2])
        features = (features - features.mean(axis=0)) / np.maximum(features.std(axis=0), 1e-300)
        order = np.random.default_rng(0).permutation(self.every)
        chosen, others = order[:count], order[count:]
        for place in range(count):
            total = features[chosen].sum(axis=0)
            misfits = np.sum((total - features[chosen[place]] + features[others]) ** 2, axis=1)
            if misfits.min() < total @ total:
                best = misfits.argmin()
                chosen[place], others[best] = others[best], chosen[place]
            if np.max(abs(total)) < count * BALANCE:
                break
        return np.sort(chosen)

    @cached_property
    def refined(self) -> Model:
        """The model, made fine enough for the `few` draws."""
        return self.model.refined_for(self.points[self.few], draw_check(self.model).error)

    def spread(self, draws: Floats, parameter: str | None = None) -> dict[str, float]:
        """An estimate and any interval. A maximum has one only if the value is a `parameter`."""
        if self.maximum and parameter in self.maximum.intervals:
            lower, upper = self.maximum.intervals[str(parameter)]
            return {"estimate": float(draws[0]), "lower": lower, "upper": upper}
        return band(draws[:1] if np.all(draws == draws[0]) else draws)


def blocks(draws: Indices, width: int) -> Iterator[Indices]:
    """Few enough at a time for a table with `width` numbers to each."""
    size = max(BLOCK // width, 1)
    return (draws[first : first + size] for first in range(0, len(draws), size))


def _check_model(record: Mapping[str, Any], model: Model) -> None:
    # The trees of one file share its hash.
    tree = model.tree.description
    if any(record["tree"][key] != tree[key] for key in ("sha256", "tips", "crown_age")):
        raise InputError(
            "The fit is of another tree than the model's. Give the model that was fitted."
        )
    settings = json.loads(json.dumps([record["settings"], model.settings]))
    ours = {key: value for key, value in settings[1].items() if key != "hidden_species"}
    if differing := [key for key, value in ours.items() if settings[0].get(key) != value]:
        raise InputError(
            f"The fit is of another model, which differs in its {listing(differing)}. Give the "
            "model that was fitted."
        )
