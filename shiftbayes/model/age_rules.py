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
from shiftbayes.likelihood.unmapped import Candidates
from shiftbayes.model.blas import one_blas_thread
from shiftbayes.model.laws import Floats, Laws

SPLIT_NODES = 128
BIRTH_NODES = 48
BLOCK = 16
FEWEST_ROWS = 64
MOST_BREAKS = 7


@cache
def chebyshev(nodes: int) -> tuple[Floats, Floats]:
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
        points, self.coefficients = chebyshev(nodes)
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
    sampling: Array | None = None

    def crossing(self, age: Array) -> WeightedAges:
        """The births before `age`. A split at that very age comes after the shift."""
        cut = jnp.minimum(age, self.latest)
        row = jnp.sum(self.floors[1:] > cut)
        ages, weights = jnp.asarray(self.ages)[row], jnp.asarray(self.weights)[row]
        before = ages > cut
        sampling = None if self.sampling is None else jnp.asarray(self.sampling)[row]
        return WeightedAges(jnp.where(before, ages, age), jnp.where(before, weights, 0.0), sampling)


def stack_tables(tables: Sequence[BirthTable]) -> BirthTable:
    shape = np.max([table.ages.shape for table in tables], axis=0)

    def padded(array: Any, filler: float) -> Any:
        widths = [(0, wanted - size) for wanted, size in zip(shape, np.shape(array), strict=False)]
        return np.pad(array, widths, constant_values=filler) if widths else array

    columns = zip(zip(*tables, strict=True), (-np.inf, 0, 0, 0, 1), strict=True)
    stacked: Any = (
        np.stack([padded(array, filler) for array in arrays])
        for arrays, filler in columns
        if arrays[0] is not None
    )
    return BirthTable(*stacked)


def size_class(count: int, smallest: int = FEWEST_ROWS, factor: int = 8) -> int:
    """Few distinct shapes mean few compilations."""
    while smallest < count:
        smallest *= factor
    return smallest


class AgeRules:
    """The rules that suit a model's laws, on a tree of so many tips.

    Terms are rows of ages, oldest first, and of their weights.
    """

    def __init__(self, laws: Laws, tips: int) -> None:
        every = [rate.law for pair in laws.values() for rate in pair]
        self._breaks = np.unique(np.concatenate([law.corners for law in every]))
        self._exact = len(self._breaks) > MOST_BREAKS or any(law.function for law in every)
        self._all = size_class(tips, SPLIT_NODES, 4)

    def splits(self, terms: Floats) -> WeightedAges:
        """The rule for a regime's splits."""
        top = terms[0].max(initial=0.0)
        return WeightedAges(*self._split_rule(terms, -1e-3 * top if top else -1.0))

    def birth_table(
        self, births: Floats, youngest: float, oldest: float, branch_top: float, origin_age: float
    ) -> BirthTable:
        """The table for shift ages from `youngest` to `oldest`."""
        latest, ages = np.nextafter(branch_top, 0), births[0]
        certain = len(ages) if self._exact else int(np.sum(ages > min(oldest, latest)))
        on_branch = births[:, certain:][:, ages[certain:] > youngest]
        block = 0 if youngest == oldest or self._exact else self._block(on_branch.shape[1])
        blocks = on_branch.shape[1] // max(block, BLOCK) + 1
        width = self._birth_width(certain + on_branch.shape[1])
        rows = size_class(blocks) if block else 1

        floors, table = np.full(rows, -np.inf), padding(births, rows, width + block)
        older = births[:, :certain]
        for row in range(blocks):
            older = older[:, older[1] != 0]
            floors[row] = older[0].min(initial=origin_age)
            table[:, row, :width] = self._birth_rule(older, width)
            recent = on_branch[:, row * block : (row + 1) * block]
            table[:, row, width : width + recent.shape[1]] = recent
            older = table[:, row]
        return BirthTable(floors, table[0], table[1], latest, *table[2:])  # type: ignore[arg-type]

    def crossings(self, births: Floats, ages: Floats) -> WeightedAges:
        """A row for each of the ascending `ages`: the `births` before it, as in `birth_table`."""
        width, older, seen = self._birth_width(births.shape[1]), births[:, :0], 0
        rules = padding(births, len(ages), width + BLOCK)
        for row, count in reversed(list(enumerate(np.searchsorted(-births[0], -ages)))):
            older = np.hstack([older, births[:, seen:count]])
            if older.shape[1] > rules.shape[2]:
                older = self._birth_rule(older, width)
                older = older[:, older[1] != 0]
            rules[0, row], seen = ages[row], count
            rules[:, row, : older.shape[1]] = older
        return WeightedAges(*rules)

    def clades(
        self, terms: Floats, owners: NDArray[np.intp], allowed: Any, age: float
    ) -> Candidates:
        """From the terms of the clades that cross `age`, each with its clade's number.

        For smooth rates the weights come from Chebyshev interpolation, which needs twice a Gauss
        rule's nodes but can share them.
        """
        (ages, counts), rows = terms[:2], len(allowed) - 1
        splits: Any = np.bincount(owners, counts, rows).astype(float)
        if self._exact or len(self._breaks) or len(terms) > 2:
            table = padding(terms, self._all)
            table[:, : len(ages)] = terms
            padded: Any = np.pad(owners, (0, self._all - len(ages)))
            return Candidates(table[0], table[1], splits, allowed, padded, *table[2:])

        grid = AgeGrid(age, -1e-3 * age, 2 * SPLIT_NODES)
        # Splits at the present are left to their number, which is exact however steep the summand.
        polynomials = grid.polynomials(ages, counts * (ages > 0))
        moments = np.column_stack([np.bincount(owners, one, rows) for one in polynomials])
        return Candidates(grid.ages, moments @ grid.coefficients, splits, allowed)  # type: ignore[arg-type]

    def _split_rule(self, terms: Floats, pole: float) -> Floats:
        return self._rule(terms[0], terms[1], SPLIT_NODES, pole)

    def _block(self, births: int) -> int:
        return BLOCK

    def _birth_width(self, births: int) -> int:
        return self._width(BIRTH_NODES)

    def _birth_rule(self, terms: Floats, width: int) -> Floats:
        return self._rule(terms[0], terms[1], BIRTH_NODES, birth_pole(terms[0]))

    def _width(self, nodes: int) -> int:
        return self._all if self._exact else nodes * (len(self._breaks) + 1)

    def _rule(self, ages: Floats, weights: Floats, nodes: int, pole: float) -> Floats:
        """Ages and weights, padded to one width."""
        found: Any = (ages, weights)
        if len(ages) > self._width(nodes):
            pieces = np.searchsorted(self._breaks, ages)
            insides = (pieces == piece for piece in range(len(self._breaks) + 1))
            with one_blas_thread():
                found = np.hstack(
                    [_gauss_rule(ages[one], weights[one], nodes, pole) for one in insides]
                )
        rule = np.zeros((2, self._width(nodes)))
        rule[:, : len(found[0])] = found
        return rule


def padding(like: Floats, *shape: int) -> Floats:
    """Terms of no weight. Their fraction, if they have one, is 1."""
    return np.multiply.outer([0.0, 0.0, 1.0][: len(like)], np.ones(shape))


def birth_pole(ages: Floats) -> float:
    return float(ages.min(initial=np.inf) - 0.03 * ages.max(initial=0.0))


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
