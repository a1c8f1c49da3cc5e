"""Coordinates for an uncertain sampling fraction, which the tree trades against the rates."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shiftbayes.inference.coordinates import Coordinates
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.model import Model

FEWEST_SPLITS = 10  # with fewer, the priors leave no ridge to speak of


class Ridge(NamedTuple):
    """The places of a fraction, and of the two rates of each regime that is sampled at it."""

    fraction: int
    regimes: tuple[tuple[int, int], ...]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RidgeCoordinates:
    """A tree fixes lambda rho and lambda - mu, and nothing else (Stadler 2013).

    That ridge is thin and curved in the rates. So `plain` gives those two in their place, and the
    fraction as a share of the range in which mu is not negative.
    """

    plain: Coordinates
    ridges: tuple[Ridge, ...] = field(metadata={"static": True})

    @property
    def unit(self) -> Floats:
        return self.plain.unit

    def to_rates(self, position: Array) -> tuple[Array, Array]:
        values, log_jacobian = self.plain.to_rates(position)
        for place, regimes in self.ridges:
            births, deaths = np.array(regimes).T
            lowest, width, unit = (
                self.plain.anchor[place],
                self.plain.width[place],
                self.unit[deaths],
            )
            # Even the prior's lowest fraction would not allow a net rate above this.
            excess = (values[deaths] - values[births] / jnp.maximum(lowest, 1e-100)) / unit
            net = values[deaths] - unit * jax.nn.softplus(excess)
            highest = 1 / jnp.maximum((net / values[births]).max(), 1 / (lowest + width))
            shrink = (highest - lowest) / width
            fraction = lowest + (values[place] - lowest) * shrink
            speciation = values[births] / fraction
            values = values.at[place].set(fraction).at[births].set(speciation)
            values = values.at[deaths].set(jnp.maximum(speciation - net, 0.0))
            log_jacobian += jnp.log(shrink) - (jax.nn.softplus(excess) + jnp.log(fraction)).sum()
        return values, log_jacobian

    def near(self, rates: Floats) -> Floats:
        """Roughly: it is a place to start."""
        rates = rates.copy()
        for place, regimes in self.ridges:
            births, deaths = np.array(regimes).T
            rates[deaths] = np.maximum(rates[births] - rates[deaths], 0.0)
            rates[births] *= rates[place]
        return self.plain.near(rates)


def along_ridges(
    model: Model, plain: Coordinates, ranges: Floats
) -> Coordinates | RidgeCoordinates:
    """`plain`, unless some regime has an uncertain fraction, and two rates that are free."""
    if not any(one.kind == "fraction" for one in model.parameters.free):
        return plain
    parameters, names = model.parameters, list(model.parameters.free_names)
    found: dict[int, list[tuple[int, int]]] = {}
    taken: set[str] = set()
    for code, pair in zip(model.fractions.by_regime, model.laws.values(), strict=True):
        if code >= 0 or model.lineages.named_clades or any(len(r.pieces) != 1 for r in pair):
            continue
        own = [str(model.fractions.shown(code)), *(rate.pieces[0].level for rate in pair)]
        own = [parameters.tied.get(name, name) for name in own]
        if len(set(own) & set(names) - taken) < 3:
            continue
        fraction, birth, death = map(names.index, own)
        unbounded = np.all(ranges[[birth, death]] == [0, math.inf])
        if unbounded and parameters.free[birth].splits >= FEWEST_SPLITS:
            found.setdefault(fraction, []).append((birth, death))
            taken |= set(own[1:])
            plain.direction[death] = 0  # a net rate has no end
            plain.unit[birth] *= parameters.free[fraction].typical
    ridges = tuple(Ridge(fraction, tuple(regimes)) for fraction, regimes in found.items())
    return RidgeCoordinates(plain, ridges) if ridges else plain
