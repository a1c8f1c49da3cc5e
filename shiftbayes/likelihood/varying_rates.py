"""Rates that change through time, integrated panel by panel."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from shiftbayes.likelihood.rates import ConstantRates, Growth

MANY_PANELS = 2000  # so many are narrow, and get a rule of two points in place of four


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rate:
    """level exp(slope driver), or the one of `functions` that it `uses`, with its `arguments`.

    The level and slope change at `breaks`, and are listed youngest first. The driver is linear on
    each panel, from `heights` at its young edge.
    """

    levels: Array
    slopes: Array
    breaks: Array
    heights: Array
    rises: Array
    uses: Array
    arguments: tuple[Array, ...]
    functions: tuple[Callable[[Array, Array], Array], ...] = field(metadata={"static": True})

    def at(self, age: Array, panel: Array, edge: Array) -> Array:
        level, slope = self.levels[0], self.slopes[0]
        if len(self.breaks):
            piece = (self.breaks < age[..., None]).sum(axis=-1)
            level, slope = self.levels[piece], self.slopes[piece]
        rate = level * jnp.exp(slope * (self.heights[panel] + self.rises[panel] * (age - edge)))
        for used, function, values in zip(self.uses, self.functions, self.arguments, strict=True):
            # Where it is not used it may be undefined, which would spoil the gradient.
            own = function(
                jnp.where(used, age, 0.0), jnp.where(used, values, lax.stop_gradient(values))
            )
            rate = jnp.where(used, jnp.where(own < 0, jnp.nan, own), rate)
        return rate


class _Integrals(NamedTuple):
    """`Growth` without its scale."""

    log_growth: Array
    births: Array
    deaths: Array


class VaryingRates(NamedTuple):
    """Eqs. 18-20 of Laudanno et al. (2021), by a Gauss rule on panels between `edges`.

    The rule needs rates that are smooth on a panel, so every break must be an edge. It is exact
    for rates that are constant on a panel, however large. exp(R) overflows past R = 700.
    """

    speciation: Rate
    extinction: Rate
    edges: Array
    panels: _Integrals
    from_present: _Integrals

    def speciation_at(self, age: ArrayLike) -> Array:
        panel = self._panel_of(age)
        return self.speciation.at(jnp.asarray(age), panel, self.edges[panel])

    def growth(self, young: ArrayLike, old: ArrayLike) -> Growth:
        """`young` is one age."""
        rates, totals = self[:3], self.from_present
        if not (isinstance(young, float) and young == 0):
            first, places = self._panel_of(young), np.arange(len(self.edges) - 1)
            head = _integrate(*rates, first, young, self.edges[first + 1])
            parts = (
                jnp.where(places > first, whole, jnp.where(places == first, part, 0.0))
                for whole, part in zip(self.panels, head, strict=True)
            )
            totals = _accumulate(_Integrals(*parts))
        panel = self._panel_of(old)
        edge = self.edges[panel]
        tail = _integrate(*rates, panel, jnp.where(edge < young, young, edge), old)
        log_growth, births, deaths = (total[panel] for total in totals)
        gain, zeros = jnp.exp(log_growth), jnp.zeros_like(births)
        births, deaths = births + gain * tail.births, deaths + gain * tail.deaths
        return Growth(log_growth + tail.log_growth, zeros, zeros + 1, births, deaths)

    def _panel_of(self, age: ArrayLike) -> Array:
        """An age on an edge belongs to the younger panel."""
        method = "compare_all" if len(self.edges) < 200 else "scan"
        return jnp.searchsorted(self.edges[1:-1], lax.stop_gradient(age), method=method)


def varying_rates(speciation: Rate, extinction: Rate, edges: Array) -> VaryingRates:
    panels = _integrate(speciation, extinction, edges, slice(None), edges[:-1], edges[1:])
    return VaryingRates(speciation, extinction, edges, panels, _accumulate(panels))


def _integrate(
    speciation: Rate,
    extinction: Rate,
    edges: Array,
    panel: Array | slice,
    young: ArrayLike,
    old: ArrayLike,
) -> _Integrals:
    """Within one panel. The nodes are the first axis."""
    span = jnp.subtract(old, young)
    nodes, weights, to_partial = _gauss_rule(2 if len(edges) > MANY_PANELS else 4)
    place: Any = (young + nodes.reshape(-1, *[1] * span.ndim) * span, panel, edges[:-1][panel])
    births, deaths = speciation.at(*place), extinction.at(*place)
    net = (births - deaths) * span
    log_growth = _mean(weights, net)
    # The rule gives only the ratio to the integral at a constant net rate, which is known.
    top = lax.stop_gradient(jnp.maximum(log_growth * nodes[0], log_growth * nodes[-1]))
    gains = jnp.exp(jnp.stack([_mean(row, net) for row in to_partial]) - top)
    steady = ConstantRates(jnp.ones(()), 1 - log_growth).growth(0.0, 1.0)
    by_rule = _mean(weights, jnp.exp(jnp.multiply.outer(nodes, log_growth) - top))
    exposure = span * steady.births / (steady.scale * by_rule)
    return _Integrals(log_growth, *(exposure * _mean(weights, gains * r) for r in (births, deaths)))


def _mean(weights: Any, values: Array) -> Any:
    """Written out, a sum of so few terms fuses with its neighbours."""
    return sum(weight * values[node] for node, weight in enumerate(weights))


def _gauss_rule(size: int) -> tuple[Any, Any, Any]:
    """On [0, 1]: nodes, weights, and the weights for the integral up to each node."""
    nodes, weights = np.polynomial.legendre.leggauss(size)
    powers = np.vander((nodes + 1) / 2, size + 1, increasing=True)
    to_partial = powers[:, 1:] / np.arange(1, size + 1) @ np.linalg.inv(powers[:, :-1])
    return powers[:, 1], weights / 2, to_partial


def _accumulate(panels: _Integrals) -> _Integrals:
    """From the youngest edge to each panel's young edge."""

    def before(parts: Array) -> Array:
        return jnp.cumsum(jnp.append(0.0, parts[:-1]))

    log_growth = before(panels.log_growth)
    gain = jnp.exp(log_growth)
    return _Integrals(log_growth, before(gain * panels.births), before(gain * panels.deaths))
