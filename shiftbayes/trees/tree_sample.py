"""A posterior sample of trees, streamed from its file."""

import copy
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Unpack

from shiftbayes.errors import InputError, TreeError, finite_number, whole_number
from shiftbayes.trees.choices import TreeOptions, checked
from shiftbayes.trees.dated_tree import DatedTree
from shiftbayes.trees.formats import entries
from shiftbayes.trees.preparing import prepare
from shiftbayes.trees.unpacking import TreeFile
from shiftbayes.trees.written_tree import Entry

_STARTING_STATE = re.compile(r"(state|gen|rep|iteration|sample)[._ ]?0|(gen|rep)\.1", re.IGNORECASE)


class TreeSample:
    """The trees of a file, read one at a time so that memory does not grow with the file.

    Opening it scans the file once, to count and hash it. Each iteration reads it again, and
    parses only the selected trees. Trees that a running program adds later are not seen.

    Args:
        path: A file as for `read_tree`, or RevBayes' table of trees.
        burn_in: The trees to pass over first: a count, or a share below 1, rounded down.
        thin: Then take the first tree and every `thin`-th after it.
        **options: Those of `read_tree`, for every tree.

    Attributes:
        in_file: The number of complete trees in the file.
        cut_short: Whether an unfinished tree follows them. Each tree's `adjustments` say so too.
        numbers: The selected trees' positions in the file, from 1.
        burn_in: As a count.
        sha256: The hash of the file.
        clade: The tips that select a clade, or None.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        burn_in: float = 0,
        thin: int = 1,
        **options: Unpack[TreeOptions],
    ) -> None:
        self.path = Path(path)
        self.thin = whole_number(thin, "--thin (thin)", 1)
        self._choices = checked(options)
        self.clade = self._choices.clade
        is_count = isinstance(burn_in, Integral)
        burnt = finite_number(burn_in, "--burn-in (burn_in)")
        if burnt < 0 or (burnt >= 1 and not is_count):
            raise InputError(
                f"--burn-in (burn_in) is a whole number of trees or a share below 1, not {burn_in}."
            )

        self._place = self.path.absolute()
        file = TreeFile(path)
        found = entries(file.pieces())
        self._first = next(found)
        self.in_file, self.cut_short = 1, False
        for entry in found:
            self.in_file += not entry.unfinished
            self.cut_short = entry.unfinished
        self.sha256 = file.sha256

        # As a decimal, since 0.29 * 100 is below 29 in binary.
        self.burn_in = int(burnt if is_count else Fraction(str(burn_in)) * self.in_file)
        if self.burn_in >= self.in_file:
            raise InputError(
                f"A burn-in of {self.burn_in:,} leaves none of the file's {self.in_file:,} trees. "
                "Give --burn-in in trees, not generations, or as a share such as 0.1."
            )
        self.numbers = range(self.burn_in + 1, self.in_file + 1, self.thin)

    def __repr__(self) -> str:
        return f"TreeSample({len(self)} of the {self.in_file} trees in {self.path})"

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[DatedTree]:
        return (self._dated(*found) for found in self._entries(self.numbers))

    def tree(self, number: int) -> DatedTree:
        """The tree at this position in the file, from 1, whatever the burn-in and thinning."""
        if whole_number(number, "--tree (the tree's number)", 1) > self.in_file:
            raise InputError(
                f"The file has no tree {number}. Give --tree a number from 1 to {self.in_file}."
            )
        return self._dated(*next(self._entries(range(number, number + 1))))

    def with_clade(self, tips: Sequence[str]) -> "TreeSample":
        """The same trees, with the clade that these tips span selected."""
        other = copy.copy(self)
        other.clade, other._choices = tuple(tips), replace(self._choices, clade=tuple(tips))
        return other

    @cached_property
    def starts_unburnt(self) -> bool:
        """Whether the first selected tree is named as the state that a chain started from."""
        _, entry = next(self._entries(self.numbers[:1]))
        return bool(_STARTING_STATE.fullmatch(entry.name))

    def _entries(self, numbers: range) -> Iterator[tuple[int, Entry]]:
        if numbers[-1] == 1:
            yield 1, self._first
            return
        found = entries(TreeFile(self._place, hashed=False).pieces())
        selected = islice(found, numbers[0] - 1, None, numbers.step)
        for number in numbers:
            if (entry := next(selected, None)) is None:
                raise TreeError(f"{self.path} has lost trees since it was opened. Run again.")
            yield number, entry

    def _dated(self, number: int, entry: Entry) -> DatedTree:
        try:
            tree = prepare(entry.read(), self._choices)
        except InputError as error:
            if self.in_file == 1:
                raise
            raise type(error)(f"Tree {number}: {error}") from None
        notes = tree.adjustments
        if self.cut_short:
            notes += (f"The file ends inside tree {self.in_file + 1}, which was left out.",)
        return replace(tree, adjustments=notes, file_sha256=self.sha256)
