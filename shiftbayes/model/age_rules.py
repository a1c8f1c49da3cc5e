"""Any number of ages as a fixed number of weighted ones.

Every sum over splits in the likelihood is of a smooth function of age, so the Gauss rule of the
ages' own distribution gives it almost to rounding. All trees then have data of one shape: the cost
does not grow with the tree, and one compiled program serves them all.
"""

from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from shiftbayes.likelihood.nee import WeightedAges
from shiftbayes.trees.dated_tree import DatedTree

Floats = NDArray[np.float64]

SPLIT_NODES = 128
BIRTH_NODES = 48
BLOCK = 16
FEWEST_ROWS = 64


def split_rule(ages: Floats) -> WeightedAges:
    """The rule for a regime's splits."""
    top = ages.max(initial=0.0)
    rule = _gauss_rule(ages, np.ones(len(ages)), SPLIT_NODES, pole=-1e-3 * top if top else -1.0)
    return WeightedAges(*rule)  # type: ignore[arg-type]


def clade_rules(
    tree: DatedTree, clades: NDArray[np.intp], age: float
) -> tuple[Floats, Floats, Floats]:
    """One grid of ages, a row of weights on it for each clade's splits, and their numbers.

    The clades, in preorder, are those that cross `age`. The weights come from Chebyshev
    interpolation, which needs twice a Gauss rule's nodes but can share them.
    """
    nodes = np.flatnonzero(tree.child_counts)
    nodes = nodes[tree.ages[nodes] <= tree.ages[clades].max()]
    owners, counts = np.searchsorted(clades, nodes, side="right") - 1, tree.child_counts[nodes] - 1
    pole = -1e-3 * age
    low, high = np.log(-pole), np.log(age - pole)
    places = 2 * (np.log(tree.ages[nodes] - pole) - low) / (high - low) - 1

    moments = np.empty((_size_class(len(clades)), 2 * SPLIT_NODES))
    # Splits at the present are left to their number, which is exact however steep the summand.
    current = 1.0 * counts * (tree.ages[nodes] > 0)
    previous = current * places
    for degree in range(2 * SPLIT_NODES):
        moments[:, degree] = np.bincount(owners, current, len(moments))
        previous, current = current, 2 * places * current - previous
    grid, from_moments = _chebyshev(2 * SPLIT_NODES)
    ages = np.exp(low + (grid + 1) * (high - low) / 2) + pole
    return ages, moments @ from_moments, np.bincount(owners, counts, len(moments)).astype(float)


@cache
def _chebyshev(nodes: int) -> tuple[Floats, Floats]:
    """The points, and the matrix that takes values there to Chebyshev coefficients."""
    angles = np.pi * (np.arange(nodes) + 0.5) / nodes
    matrix = 2 / nodes * np.cos(np.outer(np.arange(nodes), angles))
    matrix[0] /= 2
    return np.cos(angles), matrix


class BirthTable(NamedTuple):
    """The birth ages of the lineages that cross a shift, wherever on its branch it is.

    Row j holds a Gauss rule for the births from the origin down to `floors[j]`, and then the next
    `BLOCK` births as they are. A shift of known age needs one row and no block.
    """

    floors: Array
    ages: Array
    weights: Array
    latest: Array  # just below the branch's top: the split that began the branch always counts

    def crossing(self, age: Array) -> WeightedAges:
        """The births before `age`. A split at that very age comes after the shift."""
        cut = jnp.minimum(age, self.latest)
        row = jnp.sum(self.floors[1:] > cut)
        ages, weights = jnp.asarray(self.ages)[row], jnp.asarray(self.weights)[row]
        before = ages > cut
        return WeightedAges(jnp.where(before, ages, age), jnp.where(before, weights, 0.0))


def birth_table(births: Floats, youngest: float, oldest: float, branch_top: float) -> BirthTable:
    """The table for shift ages from `youngest` to `oldest`. `births` is sorted oldest first."""
    latest = np.nextafter(branch_top, 0)
    certain = int(np.sum(births > min(oldest, latest)))
    on_branch = births[certain:][births[certain:] > youngest]
    block = 0 if youngest == oldest else BLOCK
    blocks = len(on_branch) // BLOCK + 1
    rows = _size_class(blocks) if block else 1

    floors = np.full(rows, -np.inf)
    ages, weights = np.zeros((2, rows, BIRTH_NODES + block))
    older, older_weights = births[:certain], np.ones(certain)
    for row in range(blocks):
        floors[row] = older[older_weights > 0].min()
        pole = floors[row] - 0.03 * births[0]
        rule = _gauss_rule(
            older[older_weights > 0], older_weights[older_weights > 0], BIRTH_NODES, pole
        )
        recent = on_branch[row * block : (row + 1) * block]
        filled = BIRTH_NODES + len(recent)
        ages[row, :filled] = np.concatenate([rule[0], recent])
        weights[row, :filled] = np.concatenate([rule[1], np.ones(len(recent))])
        older, older_weights = ages[row], weights[row]
    return BirthTable(floors, ages, weights, latest)  # type: ignore[arg-type]


def _size_class(rows: int) -> int:
    """Few distinct shapes mean few compilations."""
    size = FEWEST_ROWS
    while size < rows:
        size *= 8
    return size


def _gauss_rule(ages: Floats, weights: Floats, nodes: int, pole: float) -> tuple[Floats, Floats]:
    """`nodes` ages and weights that sum polynomials in log(age - pole) as the given ones do.

    In that variable the summands are equally smooth whether the rates are slow or fast. Few ages
    are kept as they are, and padded.
    """
    if len(ages) > nodes:
        values, jacobi = np.log(ages - pole), np.zeros((nodes, nodes))
        # Lanczos. Its vectors lose orthogonality, but the rule keeps its accuracy regardless.
        previous, current, norm = np.zeros(len(ages)), np.sqrt(weights / weights.sum()), 0.0
        for size in range(1, nodes + 1):
            following = values * current - norm * previous
            jacobi[size - 1, size - 1] = mean = following @ current
            following -= mean * current
            norm = float(np.sqrt(following @ following))
            if size == nodes or norm < 1e-12:  # the ages take only `size` distinct values
                break
            jacobi[size, size - 1] = norm
            previous, current = current, following / norm
        roots, vectors = np.linalg.eigh(jacobi[:size, :size])
        ages = np.clip(np.exp(roots) + pole, ages.min(), ages.max())
        weights = vectors[0] ** 2 * weights.sum()
        heaviest_first = np.argsort(-weights)
        ages, weights = ages[heaviest_first], weights[heaviest_first]
    padding = np.zeros(nodes - len(ages))
    return np.concatenate([ages, padding]), np.concatenate([weights, padding])
