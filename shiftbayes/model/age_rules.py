"""Any number of ages as a fixed number of weighted ones.

Every sum over splits in the likelihood is of a smooth function of age, so the Gauss rule of the
ages' own distribution gives it almost to rounding. All trees then have data of one shape: the cost
does not grow with the tree, and one compiled program serves them all. Rates with breaks get a rule
for each smooth piece, and rates that follow a curve or a user's function keep every age.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from shiftbayes.likelihood.nee import WeightedAges
from shiftbayes.model.laws import Laws
from shiftbayes.trees.dated_tree import DatedTree

Floats = NDArray[np.float64]

SPLIT_NODES = 128
BIRTH_NODES = 48
BLOCK = 16
FEWEST_ROWS = 64
MOST_BREAKS = 7


@cache
def _chebyshev(nodes: int) -> tuple[Floats, Floats]:
    """The points, and the matrix that takes values there to Chebyshev coefficients."""
    angles = np.pi * (np.arange(nodes) + 0.5) / nodes
    matrix = 2 / nodes * np.cos(np.outer(np.arange(nodes), angles))
    matrix[0] /= 2
    return np.cos(angles), matrix


class AgeGrid:
    """Chebyshev interpolation in log(age - pole), whose weights add up over any sets of ages.

    `coefficients` takes a function's values at `ages` to the coefficients of its `polynomials`.
    """

    def __init__(self, oldest: float, pole: float, nodes: int) -> None:
        self._pole, self._low, self._high = pole, np.log(-pole), np.log(oldest - pole)
        points, self.coefficients = _chebyshev(nodes)
        self.ages = np.exp(self._low + (points + 1) * (self._high - self._low) / 2) + pole

    def places(self, ages: Floats) -> Floats:
        """From -1 at the present to 1 at the oldest age."""
        return 2 * (np.log(ages - self._pole) - self._low) / (self._high - self._low) - 1

    def polynomials(self, ages: Floats, counts: Any) -> Iterator[Floats]:
        """Each in turn at `ages`, times their `counts`."""
        places = self.places(ages)
        previous, current = counts * places, 1.0 * counts
        for _ in self.ages:
            yield current
            previous, current = current, 2 * places * current - previous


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


def stack_tables(tables: Sequence[BirthTable]) -> BirthTable:
    shape = np.max([table.ages.shape for table in tables], axis=0)

    def padded(array: Any, filler: float) -> Any:
        widths = [(0, wanted - size) for wanted, size in zip(shape, np.shape(array), strict=False)]
        return np.pad(array, widths, constant_values=filler) if widths else array

    columns = zip(zip(*tables, strict=True), (-np.inf, 0, 0, 0), strict=True)
    return BirthTable(*(np.stack([padded(a, fill) for a in arrays]) for arrays, fill in columns))  # type: ignore[arg-type]


def size_class(count: int, smallest: int = FEWEST_ROWS, factor: int = 8) -> int:
    """Few distinct shapes mean few compilations."""
    while smallest < count:
        smallest *= factor
    return smallest


class AgeRules:
    """The rules that suit a model's laws, on a tree of so many tips."""

    def __init__(self, laws: Laws, tips: int) -> None:
        every = [rate.law for pair in laws.values() for rate in pair]
        self._breaks = np.unique(np.concatenate([law.corners for law in every]))
        rough = len(self._breaks) > MOST_BREAKS or any(law.function for law in every)
        self._exact = rough
        self._all = size_class(tips, SPLIT_NODES, 4)

    def splits(self, ages: Floats) -> WeightedAges:
        """The rule for a regime's splits."""
        top = ages.max(initial=0.0)
        pole = -1e-3 * top if top else -1.0
        return WeightedAges(*self._rule(ages, np.ones(len(ages)), SPLIT_NODES, pole))

    def birth_table(
        self, births: Floats, youngest: float, oldest: float, branch_top: float, origin_age: float
    ) -> BirthTable:
        """The table for shift ages from `youngest` to `oldest`. `births` is sorted oldest first."""
        latest = np.nextafter(branch_top, 0)
        certain = len(births) if self._exact else int(np.sum(births > min(oldest, latest)))
        on_branch = births[certain:][births[certain:] > youngest]
        block = 0 if youngest == oldest or self._exact else BLOCK
        blocks, nodes = len(on_branch) // BLOCK + 1, self._width(BIRTH_NODES)
        rows = size_class(blocks) if block else 1

        floors = np.full(rows, -np.inf)
        ages, weights = np.zeros((2, rows, nodes + block))
        older, counts = births[:certain], np.ones(certain)
        for row in range(blocks):
            older, counts = older[counts > 0], counts[counts > 0]
            floors[row] = older.min(initial=origin_age)
            pole = floors[row] - 0.03 * older.max(initial=0.0)
            ages[row, :nodes], weights[row, :nodes] = self._rule(older, counts, BIRTH_NODES, pole)
            recent = on_branch[row * block : (row + 1) * block]
            ages[row, nodes : nodes + len(recent)] = recent
            weights[row, nodes : nodes + len(recent)] = 1
            older, counts = ages[row], weights[row]
        return BirthTable(floors, ages, weights, latest)  # type: ignore[arg-type]

    def crossings(self, births: Floats, ages: Floats) -> WeightedAges:
        """A row for each of the ascending `ages`: the `births` before it, as in `birth_table`."""
        rules = np.zeros((2, len(ages), BIRTH_NODES + BLOCK))
        older, counts, seen = np.zeros(0), np.zeros(0), 0
        for row, count in reversed(list(enumerate(np.searchsorted(-births, -ages)))):
            older, counts = (
                np.append(older, births[seen:count]),
                np.append(counts, np.ones(count - seen)),
            )
            if len(older) > rules.shape[2]:
                pole = older.min() - 0.03 * older.max()
                older, counts = _gauss_rule(older, counts, BIRTH_NODES, pole)
            rules[0, row], seen = ages[row], count
            rules[:, row, : len(older)] = older, counts
        return WeightedAges(*rules)

    def clades(
        self, tree: DatedTree, clades: NDArray[np.intp], age: float
    ) -> tuple[Floats, Floats, Floats, NDArray[np.intp] | None]:
        """The ages, weights, numbers of splits and owners of `Candidates`.

        The clades, in preorder, are those that cross `age`. For smooth rates the weights come from
        Chebyshev interpolation, which needs twice a Gauss rule's nodes but can share them.
        """
        nodes = np.flatnonzero(tree.child_counts)
        nodes = nodes[tree.ages[nodes] <= tree.ages[clades].max()]
        owners, rows = np.searchsorted(clades, nodes, side="right") - 1, size_class(len(clades))
        counts = tree.child_counts[nodes] - 1.0
        splits = np.bincount(owners, counts, rows).astype(float)
        if self._exact or len(self._breaks):
            room = (0, self._all - len(nodes))
            return (
                np.pad(tree.ages[nodes], room),
                np.pad(counts, room),
                splits,
                np.pad(owners, room),
            )

        grid = AgeGrid(age, -1e-3 * age, 2 * SPLIT_NODES)
        # Splits at the present are left to their number, which is exact however steep the summand.
        terms = grid.polynomials(tree.ages[nodes], counts * (tree.ages[nodes] > 0))
        moments = np.column_stack([np.bincount(owners, one, rows) for one in terms])
        return grid.ages, moments @ grid.coefficients, splits, None

    def _width(self, nodes: int) -> int:
        return self._all if self._exact else nodes * (len(self._breaks) + 1)

    def _rule(self, ages: Floats, weights: Floats, nodes: int, pole: float) -> Floats:
        """Ages and weights, padded to one width."""
        found: Any = (ages, weights)
        if len(ages) > self._width(nodes):
            pieces = np.searchsorted(self._breaks, ages)
            insides = (pieces == piece for piece in range(len(self._breaks) + 1))
            found = np.hstack(
                [_gauss_rule(ages[one], weights[one], nodes, pole) for one in insides]
            )
        rule = np.zeros((2, self._width(nodes)))
        rule[:, : len(found[0])] = found
        return rule


def _gauss_rule(ages: Floats, weights: Floats, nodes: int, pole: float) -> tuple[Floats, Floats]:
    """`nodes` ages and weights that sum polynomials in log(age - pole) as the given ones do.

    In that variable the summands are equally smooth whether the rates are slow or fast. Few ages
    are kept as they are.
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
    return ages, weights
