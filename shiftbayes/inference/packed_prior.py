"""A prior as an argument of compiled programs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, constraints


class _Layout(NamedTuple):
    places: tuple[int, ...]
    structure: Any

    def filled(self, numbers: Sequence[Any]) -> Any:
        return self.structure.unflatten([numbers[place] for place in self.places])

    def description_for_tracing(self) -> Any:
        return self.filled(range(len(self.places)))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PackedPrior:
    """A NumPyro distribution whose numbers are 64-bit and in the order of their names.

    NumPyro flattens a distribution in the order of a set, which differs between processes. The
    compiled program would differ too, and miss the cache on disk.
    """

    numbers: tuple[Any, ...]
    layout: _Layout = field(metadata={"static": True})

    def unpack(self) -> Any:
        return self.layout.filled(self.numbers)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PackedPriors:
    """Independent priors, stacked by family so that the program does not grow with their number."""

    families: tuple[PackedPrior, ...]
    members: tuple[tuple[int, ...], ...] = field(metadata={"static": True})

    def unpack(self) -> Distribution:
        return _Joint(self)


class _Joint(Distribution):
    support = constraints.real_vector

    def __init__(self, priors: PackedPriors) -> None:
        self.priors = priors
        super().__init__(event_shape=(sum(map(len, priors.members)),), validate_args=False)

    def log_prob(self, value: Array) -> Array:
        each = jax.vmap(lambda prior, one: prior.unpack().log_prob(one))
        groups = zip(self.priors.families, self.priors.members, strict=True)
        return sum(
            (each(family, value[np.array(places)]).sum() for family, places in groups),
            jnp.zeros(()),
        )


def pack_all(priors: Sequence[Any]) -> PackedPriors:
    groups: dict[Any, dict[int, PackedPrior]] = {}
    for place, packed in enumerate(map(pack, priors)):
        leaves, structure = jax.tree.flatten(packed)
        groups.setdefault((structure, *map(np.shape, leaves)), {})[place] = packed
    stacked = (jax.tree.map(lambda *n: np.stack(n), *group.values()) for group in groups.values())
    return PackedPriors(tuple(stacked), tuple(map(tuple, groups.values())))


def pack(prior: Any) -> PackedPrior:
    prior = jax.tree.map(lambda leaf: np.array(leaf, float), prior)
    leaves, structure = jax.tree.flatten(prior)
    own = {id(leaf) for leaf in leaves}
    numbers = {id(leaf): leaf for leaf in jax.tree.leaves(_as_dicts(prior)) if id(leaf) in own}
    places = tuple(list(numbers).index(id(leaf)) for leaf in leaves)
    return PackedPrior(tuple(numbers.values()), _Layout(places, structure))


def _as_dicts(node: Any) -> Any:
    """JAX flattens a dictionary in the order of its keys."""
    return jax.tree.map(
        lambda part: _as_dicts(vars(part)) if isinstance(part, Distribution) else part,
        node,
        is_leaf=lambda part: isinstance(part, Distribution),
    )
