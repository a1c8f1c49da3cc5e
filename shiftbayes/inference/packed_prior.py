"""A prior as an argument of compiled programs."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from numpyro.distributions import Distribution


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PackedPrior:
    """A NumPyro distribution whose numbers are 64-bit and in the order of their names.

    NumPyro flattens a distribution in the order of a set, which differs between processes. The
    compiled program would differ too, and miss the cache on disk.
    """

    numbers: tuple[Any, ...]
    places: tuple[int, ...] = field(metadata={"static": True})
    structure: Any = field(metadata={"static": True})

    def unpack(self) -> Any:
        return self.structure.unflatten([self.numbers[place] for place in self.places])


def pack(prior: Any) -> PackedPrior:
    prior = jax.tree.map(lambda leaf: np.array(leaf, float), prior)
    leaves, structure = jax.tree.flatten(prior)
    own = {id(leaf) for leaf in leaves}
    numbers = {id(leaf): leaf for leaf in jax.tree.leaves(_as_dicts(prior)) if id(leaf) in own}
    places = tuple(list(numbers).index(id(leaf)) for leaf in leaves)
    return PackedPrior(tuple(numbers.values()), places, structure)


def _as_dicts(node: Any) -> Any:
    """JAX flattens a dictionary in the order of its keys."""
    return jax.tree.map(
        lambda part: _as_dicts(vars(part)) if isinstance(part, Distribution) else part,
        node,
        is_leaf=lambda part: isinstance(part, Distribution),
    )
