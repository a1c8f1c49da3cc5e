"""A tree as the arrays that the likelihood of states takes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftbayes.likelihood.state_branches import Crossings
from shiftbayes.likelihood.state_panels import interpolation_weights
from shiftbayes.likelihood.state_pruning import BATCH, Splits
from shiftbayes.model.age_rules import Floats, size_class
from shiftbayes.trees.dated_tree import DatedTree

PANELS = 32  # at resolution 1
GRADED_SHARE, GRADED_FROM = 0.35, 0.005  # of the panels, and of the crown age
ROUGH_SHARE = 0.7


class Bifurcations(NamedTuple):
    """The splits in two, children first. A child below 0 is tip -1 - child.

    `nodes` has each of the tree's nodes as such a child.
    """

    children: NDArray[np.intp]
    ages: Floats
    nodes: NDArray[np.intp]


def bifurcations(tree: DatedTree) -> Bifurcations:
    """A polytomy becomes a balanced clade whose inner branches have no length."""
    waiting: dict[int, list[int]] = {}
    pairs: list[tuple[int, int]] = []
    ages, nodes, heights = [], [], dict[int, int]()
    tip, rng = -tree.tips, np.random.default_rng(0)
    for node, parent in reversed(list(enumerate(tree.parents.tolist()))):
        if (queue := waiting.pop(node, None)) is None:
            queue, tip = [tip], tip + 1
        if len(queue) > 2:  # hundreds of tips of one state in a row would underflow the others
            rng.shuffle(queue)
        for place in range(0, 2 * len(queue) - 2, 2):
            left, right = queue[place : place + 2]
            heights[len(pairs)] = 1 + max(heights.get(left, 0), heights.get(right, 0))
            queue.append(len(pairs))
            pairs.append((left, right))
            ages.append(tree.ages[node])
        waiting.setdefault(parent, []).append(queue[-1])
        nodes.append(queue[-1])
    order = np.argsort(list(heights.values()), kind="stable")
    places = np.argsort(order)
    children, by_node = (
        np.where(one < 0, one, places[np.maximum(one, 0)])
        for one in (np.array(pairs)[order].T, np.array(nodes[::-1]))
    )
    return Bifurcations(children, np.array(ages)[order], by_node)


def splits_of(tree: Bifurcations, tips: Floats) -> Splits:
    count = len(tree.ages)
    rows = _rows(tree)
    starts = [0]
    for split, youngest in enumerate(tree.children.max(axis=0).tolist()):
        if youngest >= starts[-1] or split == starts[-1] + BATCH:
            starts.append(split)
    children = np.full((2, rows), rows)
    children[:, :count] = np.where(tree.children < 0, rows - 1 - tree.children, tree.children)
    above = np.zeros(rows, int)
    above[children[children < rows]] = np.flatnonzero(children < rows)
    return Splits(
        children.astype(np.int32),
        above.astype(np.int32),
        np.resize(np.minimum(starts, rows - BATCH), rows).astype(np.int32),
        np.int32(len(starts)),
        np.int32(count),
        np.resize(tips, (rows + 1, tips.shape[1])),
        np.float64(0),
    )


def panel_edges(oldest: float, youngest: float, resolution: int, rough: bool = False) -> Floats:
    """Narrower towards the present, where E changes fastest and branches are shortest.

    `rough` ones are fewer, and padded with empty panels so that one program serves both.
    """
    panels = PANELS * resolution
    used = round(ROUGH_SHARE * panels) if rough else panels
    shares = np.append(0, np.geomspace(1e-6, 1, 2000))
    graded = np.log1p(shares / GRADED_FROM) / np.log1p(1 / GRADED_FROM)
    progress = GRADED_SHARE * graded + (1 - GRADED_SHARE) * shares
    # Several changes of state on a tip's short branch need a panel of about its own length.
    first = oldest * np.interp(1 / used, progress, shares)
    steep = first / 16.0 ** np.arange(PANELS // 4, 0, -1)
    steep = steep[steep > youngest]
    edges = oldest * np.interp(np.linspace(0, 1, used - len(steep) + 1), progress, shares)
    return np.concatenate([[0], steep, edges[1:-1], np.full(panels - used + 1, oldest)])


def locate(edges: Floats, ages: Floats) -> tuple[NDArray[np.intp], Floats]:
    """Each age's panel, and the weights that interpolate there."""
    panels = np.maximum(np.searchsorted(edges, ages) - 1, 0)
    positions = 2 * (ages - edges[panels]) / np.diff(edges)[panels] - 1
    # Equal ages must get equal weights to the last digit, wherever they stand in the product.
    positions, repeats = np.unique(positions, return_inverse=True)
    return panels, interpolation_weights(positions)[repeats]


def crossings_of(tree: Bifurcations, resolution: int, rough: bool = False) -> Crossings:
    rows, count = _rows(tree), PANELS * resolution
    edges = panel_edges(tree.ages[-1], tree.ages[tree.ages > 0].min(), resolution, rough)
    panels, weights = locate(edges, np.pad(tree.ages, (0, rows + 1 - len(tree.ages))))
    bottoms = panels[np.where(tree.children < 0, rows, tree.children)]
    lengths = panels[: len(tree.ages)] - bottoms
    spans, which = np.unique((bottoms * count + lengths)[lengths > 0], return_inverse=True)
    identity = count + min(count * (count - 1) // 2, 2 * rows)
    passages = np.full((2, rows), identity)
    passages[:, : len(tree.ages)][lengths > 0] = count + which

    # The first rows double their reach in each round, and the spans collect their binary digits.
    factors = np.full(((count - 1).bit_length(), 2, identity + 1), identity)
    own, (firsts, lengths) = np.arange(count), np.divmod(spans, count)
    for digit, (later, earlier) in enumerate(factors):
        earlier[:] = np.arange(identity + 1)
        later[:count] = np.minimum(own + 2**digit, count - 1)
        reached = firsts + lengths % 2**digit
        later[count : count + len(spans)] = np.where(lengths >> digit & 1, reached, identity)
    return Crossings(edges, np.int32(panels), weights, np.int32(factors), np.int32(passages))


def _rows(tree: Bifurcations) -> int:
    return size_class(len(tree.ages), 64, 2)
