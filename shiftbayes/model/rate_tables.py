"""Each regime's rates, as the likelihood takes them, from the vector of parameters."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shiftbayes.likelihood.rates import ConstantRates, RateLaw
from shiftbayes.likelihood.several_shifts import pick
from shiftbayes.likelihood.varying_rates import Rate, varying_rates
from shiftbayes.model.laws import Floats, Laws, RegimeRate, is_constant

PANELS = 32


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ConstantTable:
    """Where in the vector each regime's two rates are."""

    places: tuple[tuple[int, ...], ...] = field(metadata={"static": True})

    def of(self, values: Array, regime: int | Array) -> RateLaw:
        places = self.places[regime] if isinstance(regime, int) else jnp.array(self.places)[regime]
        return ConstantRates(*(values[place] for place in places))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class VaryingTable:
    """Stacked by regime. In `rates`, a place in the vector stands for each parameter."""

    edges: Array
    rates: tuple[Rate, Rate]

    def of(self, values: Array, regime: int | Array) -> RateLaw:
        def filled(rate: Rate) -> Rate:
            arguments = tuple(values[places] for places in rate.arguments)
            return replace(
                rate, levels=values[rate.levels], slopes=values[rate.slopes], arguments=arguments
            )

        own = pick(self, regime)
        return varying_rates(filled(own.rates[0]), filled(own.rates[1]), own.edges)


def rate_table(
    laws: Laws, oldest: Mapping[str, float], places: Mapping[str | None, int], resolution: int
) -> ConstantTable | VaryingTable:
    """`places[None]` holds a zero. A regime's panels end at its `oldest` start."""
    if is_constant(laws):
        return ConstantTable(
            tuple(tuple(places[r.names[0]] for r in pair) for pair in laws.values())
        )
    corners = [np.union1d(*(rate.law.corners for rate in pair)) for pair in laws.values()]
    count = PANELS + max(_room_for(ages[ages > 0], max(oldest.values())) for ages in corners)
    edges = [_edges(a, oldest[r], count, resolution) for a, r in zip(corners, laws, strict=True)]
    by_rate = (list(rates) for rates in zip(*laws.values(), strict=True))
    speciation, extinction = (_stacked_rate(rates, edges, places) for rates in by_rate)
    return VaryingTable(np.array(edges), (speciation, extinction))  # type: ignore[arg-type]


def _room_for(corners: Floats, origin_age: float) -> int:
    """Those after the origin and up to a quarter more: trees of like age then share a program."""
    inside = int(np.sum(corners < origin_age))
    step = 2 ** max(inside.bit_length() - 3, 0)
    most = max(inside, len(corners) - 1)  # a curve's oldest age is never inside
    return min(step * math.ceil(inside / step), most)


def _edges(corners: Floats, oldest: float, count: int, resolution: int) -> Floats:
    edges = np.union1d(
        np.linspace(0, oldest, PANELS + 1), corners[(corners > 0) & (corners < oldest)]
    )
    edges = np.pad(edges, (0, count + 1 - len(edges)), "edge")
    return np.interp(np.arange(count * resolution + 1) / resolution, np.arange(count + 1), edges)


def _stacked_rate(
    rates: list[RegimeRate], edges: list[Floats], places: Mapping[str | None, int]
) -> Rate:
    users = {rate.law.function: rate for rate in rates if rate.law.function}
    most = max(1, *(len(rate.pieces) for rate in rates))

    def padded(values: list[Any], size: int, filler: Any) -> Any:
        return np.array(values + [filler] * (size - len(values)))

    def one(rate: RegimeRate, edges: Floats) -> Rate:
        pieces, heights, widths = rate.pieces[::-1], rate.law.drive(edges), np.diff(edges)
        return Rate(
            levels=padded([places[piece.level] for piece in pieces], most, places[None]),
            slopes=padded([places[piece.slope] for piece in pieces], most, places[None]),
            breaks=padded([piece.old for piece in pieces[:-1]], most - 1, np.inf),
            heights=heights[:-1],  # type: ignore[arg-type]
            rises=np.diff(heights) / np.where(widths > 0, widths, 1),  # type: ignore[arg-type]
            uses=np.array([function is rate.law.function for function in users], bool),  # type: ignore[arg-type]
            arguments=tuple(
                np.array([places[n] for n in (rate if f is rate.law.function else user).names], int)  # type: ignore[misc]
                for f, user in users.items()
            ),
            functions=tuple(users),
        )

    return jax.tree.map(lambda *leaves: np.stack(leaves), *map(one, rates, edges))
