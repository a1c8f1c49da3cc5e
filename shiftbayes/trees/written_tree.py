"""A tree as its source gives it, before any selection or dating."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from shiftbayes.errors import TreeError

MOST_TIPS = 1_000_000
MOST_LEVELS = 1_000_000


@dataclass(frozen=True)
class WrittenTree:
    """Nodes are in preorder, as in `DatedTree`, but may have one child.

    Attributes:
        parents: Each node's parent; -1 for the root.
        lengths: The length of the branch above each node, or None.
        labels: The tips' labels, which may be empty or repeated.
        notes: What reading has to say so far, a sentence each.
        unrooted: Whether the source says that the tree is unrooted.
    """

    parents: Sequence[int]
    lengths: Sequence[float | None]
    labels: Sequence[str]
    notes: tuple[str, ...] = ()
    unrooted: bool = False


class Entry(NamedTuple):
    """A tree that was found in a file. Only `read` parses it, so passing over it costs little.

    `unfinished` marks a tree inside which the file ends.
    """

    name: str
    read: Callable[[], WrittenTree]
    unfinished: bool = False


def check_size(tips: int, inner_nodes: int) -> None:
    if tips > MOST_TIPS:
        raise TreeError(
            f"The tree has more than {MOST_TIPS:,} tips. Save the clade to analyse in its own file."
        )
    if inner_nodes > MOST_LEVELS:
        raise TreeError(
            f"The tree is nested more than {MOST_LEVELS:,} levels deep, or has that many inner "
            "nodes. Check that the file is a tree."
        )


def in_preorder(root: object, describe: Callable, *, unrooted: bool = False) -> WrittenTree:
    """From linked nodes. `describe(node)` gives a node's children, branch length and label."""
    parents: list[int] = []
    lengths, labels = [], []
    pending = [(root, -1)]
    while pending:
        node, parent = pending.pop()
        children, length, label = describe(node)
        pending.extend((child, len(parents)) for child in reversed(children))
        parents.append(parent)
        lengths.append(length)
        if not children:
            labels.append(label)
    check_size(len(labels), len(parents) - len(labels))
    return WrittenTree(parents, lengths, labels, unrooted=unrooted)
