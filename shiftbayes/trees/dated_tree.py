"""A dated tree as arrays."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False, repr=False)
class DatedTree:
    """A rooted tree whose tips are all at the present.

    Nodes are numbered in preorder, so the root is node 0, a parent precedes its children, and
    every clade is a run of consecutive nodes. A node may have more than two children.

    Attributes:
        parents: Each node's parent; -1 for the root.
        ages: Each node's age before the present, in the tree's own unit; 0 for tips.
        labels: The tips' labels, exactly as written, in the order of `tip_nodes`.
        adjustments: What reading changed or left out, a sentence each.
        file_sha256: The hash of the file that the tree came from, if any.
        dropped: The labels of the source that the tree no longer has.
        has_topology: False for a tree of branching times, whose shape and labels mean nothing.
    """

    parents: NDArray[np.intp]
    ages: NDArray[np.float64]
    labels: tuple[str, ...]
    adjustments: tuple[str, ...] = ()
    file_sha256: str | None = None
    dropped: tuple[str, ...] = ()
    has_topology: bool = True

    def __post_init__(self) -> None:
        self.parents.setflags(write=False)
        self.ages.setflags(write=False)

    def __repr__(self) -> str:
        return f"DatedTree({self.tips} tips, crown age {self.crown_age:g})"

    @property
    def tips(self) -> int:
        """The number of tips."""
        return len(self.labels)

    @property
    def crown_age(self) -> float:
        return float(self.ages[0])

    @cached_property
    def child_counts(self) -> NDArray[np.intp]:
        return np.bincount(self.parents[1:], minlength=len(self.parents))

    @cached_property
    def split_counts(self) -> NDArray[np.intp]:
        """A node with n children is n - 1 splits."""
        return np.maximum(self.child_counts - 1, 0)

    @cached_property
    def tip_nodes(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.child_counts == 0)

    @cached_property
    def label_positions(self) -> dict[str, int]:
        return {label: position for position, label in enumerate(self.labels)}

    @cached_property
    def clade_sizes(self) -> NDArray[np.intp]:
        """The number of tips below each node."""
        sizes = (self.child_counts == 0).astype(int).tolist()
        parents = self.parents.tolist()
        for node in range(len(parents) - 1, 0, -1):
            sizes[parents[node]] += sizes[node]
        return np.array(sizes)

    @cached_property
    def first_tips(self) -> NDArray[np.intp]:
        """Where each node's clade begins among the `labels`."""
        return np.searchsorted(self.tip_nodes, np.arange(len(self.parents)))

    @cached_property
    def clade_stops(self) -> NDArray[np.intp]:
        """The node that follows each clade. A clade ends with a tip."""
        return self.tip_nodes[self.first_tips + self.clade_sizes - 1] + 1

    def branch_tops(self, origin_age: float) -> NDArray[np.float64]:
        """The age at which each node's branch begins, which for the root is `origin_age`."""
        return np.append(origin_age, self.ages[self.parents[1:]])

    def holds(self, tips: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Whether each node's clade has any of the marked tips."""
        marked, nodes = self.tip_nodes[tips], np.arange(len(self.parents))
        return np.searchsorted(marked, self.clade_stops) > np.searchsorted(marked, nodes)

    def children(self, node: int) -> list[int]:
        found, child = [], node + 1
        while child < self.clade_stops[node]:
            found.append(child)
            child = int(self.clade_stops[child])
        return found

    def clade_nodes(self, node: int) -> slice:
        """`node` and all its descendants."""
        return slice(node, int(self.clade_stops[node]))

    def clade_description(self, node: int) -> dict[str, Any]:
        """The `size` of the clade, and one or two `tips` that span it."""
        first, size = int(self.first_tips[node]), int(self.clade_sizes[node])
        ends = self.labels[first], self.labels[first + size - 1]
        return {"tips": list(ends[: min(size, 2)]), "size": size}

    def clade_labels(self, node: int) -> tuple[str, ...]:
        """The tips that descend from `node`. The first and the last span the clade."""
        first = self.first_tips[node]
        return self.labels[first : first + self.clade_sizes[node]]

    def split_ages(self, nodes: slice | NDArray[np.intp] = slice(None)) -> NDArray[np.float64]:
        """Ages of the splits at `nodes`, oldest first."""
        return np.sort(np.repeat(self.ages[nodes], self.split_counts[nodes]))[::-1]

    @property
    def content_sha256(self) -> str:
        """A hash of the shape, ages and labels, which a tree without a file has too."""
        arrays = self.parents.astype("<i8").tobytes() + self.ages.astype("<f8").tobytes()
        return hashlib.sha256(arrays + "\0".join(self.labels).encode()).hexdigest()

    @property
    def description(self) -> dict[str, Any]:
        """Plain values for the record of a run."""
        return {
            "tips": self.tips,
            "crown_age": self.crown_age,
            "sha256": self.file_sha256 or self.content_sha256,
            "adjustments": list(self.adjustments),
        }
