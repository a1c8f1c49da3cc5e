"""Telling the same clade in different trees, by its tips."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from shiftbayes.trees.dated_tree import DatedTree

Keys = NDArray[np.uint64]


def clade_keys(tree: DatedTree) -> Keys:
    """For each node, the sum of its tips' 64-bit hashes. Two clades agree by chance 1 in 1e19."""
    order = label_order(tree)
    hashes = np.zeros(tree.tips + 1, np.uint64)
    hashes[1:][order] = _hashes(tuple(tree.labels[tip] for tip in order))
    totals, firsts = np.cumsum(hashes), tree.first_tips
    return totals[firsts + tree.clade_sizes] - totals[firsts]


def label_order(tree: DatedTree) -> list[int]:
    """The tips in an order that all trees of a sample share."""
    return sorted(range(tree.tips), key=tree.labels.__getitem__)


def places_of(wanted: Keys, keys: Keys) -> NDArray[np.intp]:
    """Where each of `wanted` is among `keys`, or -1."""
    order = np.argsort(keys)
    places = order[np.searchsorted(keys, wanted, sorter=order) % len(keys)]
    return np.where(keys[places] == wanted, places, -1)


def most_credible(trees: Sequence[Keys]) -> int:
    """The tree whose clades have the highest product of frequencies among these.

    They come in order of age, and it is one of the middle half, so that its age is typical too.
    """
    keys, counts = np.unique(np.concatenate(trees), return_counts=True)
    shares, quarter = np.log(counts / len(trees)), (len(trees) + 1) // 4
    middle = trees[quarter : len(trees) - quarter]
    return quarter + int(np.argmax([shares[np.searchsorted(keys, one)].sum() for one in middle]))


@lru_cache(1)
def _hashes(labels: tuple[str, ...]) -> Keys:
    digests = (hashlib.blake2b(label.encode(), digest_size=8).digest() for label in labels)
    return np.frombuffer(b"".join(digests), "<u8")
