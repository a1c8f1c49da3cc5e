"""Where a tree's branches, labels and marks go on a figure."""

import math
import unicodedata
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from shiftbayes.errors import InputError
from shiftbayes.report.contents import Floats, branch_tops, tree_of
from shiftbayes.report.drawing import AGE, WIDTH, add_axes, literal, new_figure, strokes
from shiftbayes.results.results import Results
from shiftbayes.trees.dated_tree import DatedTree

USUAL_LABELS, MOST_LABELS = 120, 1800  # the latter fill the tallest page that PDF allows
MOST_VECTOR_TIPS = 2000
STRIP = 0.14  # the width kept between the tips and their labels for their states


class TreeCanvas:
    """Axes of age and row, with the tips' labels, under a `header` that is left free."""

    def __init__(self, results: Results, header: float, labels: bool | None) -> None:
        self.tree = tree = tree_of(results)
        if labels and tree.tips > MOST_LABELS:
            raise InputError(f"At most {MOST_LABELS:,} tips can be labelled, not {tree.tips:,}.")
        labelled = tree.tips <= USUAL_LABELS if labels is None else labels
        names = [literal(label, 56) for label in tree.labels] if labelled else []
        size = 9 if tree.tips <= 25 else 8 if tree.tips <= 50 else 6.5
        widest = max(map(_letter_widths, names), default=1)
        size = min(size, 3.2 * 72 / widest)
        gap = 0.05 + STRIP * ("state" in results.tips)
        self._width = WIDTH - 0.4 - gap - widest * size / 72
        self._height = (
            max(2.0, size * 1.2 / 72 * tree.tips) if labelled else min(8, 2 + tree.tips / 25)
        )
        self.figure = new_figure(results.summary, header + self._height + 0.55)
        self.axes = axes = add_axes(self.figure, 0.3, header, self._width, self._height)
        self.rows, tops = _rows(tree), branch_tops(results)
        self._oldest, margin = 1.02 * tops[0], max(0.7, 0.012 * tree.tips)
        self.ages_per_inch = self._oldest / self._width
        self._rows_per_inch = (tree.tips - 1 + 2 * margin) / self._height
        self._named: list[tuple[float, float, float]] = []
        axes.set(xlim=(self._oldest, 0), ylim=(tree.tips - 1 + margin, -margin), yticks=[])
        axes.set_xlabel(AGE)
        axes.spines["left"].set_visible(False)
        for row, name in enumerate(names):
            axes.text(-gap * self.ages_per_inch, row, name, va="center_baseline", fontsize=size)

        # A branch is a level line, and the split at its end an upright one.
        ages, rows = tree.ages, self.rows
        first, last = rows.copy(), rows.copy()
        np.minimum.at(first, tree.parents[1:], rows[1:])
        np.maximum.at(last, tree.parents[1:], rows[1:])
        self._level = np.array([[tops, rows], [ages, rows]]).transpose(2, 0, 1)
        self._upright = np.array([[ages, first], [ages, last]]).transpose(2, 0, 1)

    def draw(self, branches: Any, splits: Any, colour: Any, least_width: float = 0) -> Line2D:
        """These nodes' branches and splits, together for speed. Returns a key for a legend."""
        tree, level, upright = self.tree, self._level, self._upright
        width = max(least_width, float(np.clip(18 / math.sqrt(tree.tips), 0.3, 1.5)))
        branches = branches & (level[:, 0, 0] > tree.ages)  # one of no length would leave a nub
        # A large tree needs hairlines, in which its few deep branches would be lost.
        deep = tree.clade_sizes > tree.tips / 100
        for nodes, thickness in ((~deep, width), (deep, max(width, 0.8))):
            points = [level[branches & nodes], upright[splits & nodes & (tree.child_counts > 0)]]
            if any(map(len, points)):
                self.line(np.vstack(points), color=colour, linewidth=thickness)
        return Line2D([], [], color=colour)

    def line(self, points: Floats, **style: Any) -> Line2D:
        many = self.tree.tips > MOST_VECTOR_TIPS
        line = Line2D(*strokes(points), rasterized=many, snap=False, clip_on=False, **style)
        return self.axes.add_line(line)

    def claim_room(self, age: float, node: int, width: float) -> bool:
        """Whether a name of this width fits here, beside those that came before it."""
        x, y = age / self.ages_per_inch, self.rows[node] / self._rows_per_inch
        if any(abs(x - a) < (width + w) / 2 and abs(y - b) < 0.15 for a, b, w in self._named):
            return False
        self._named.append((x, y, width))
        return True

    def name(self, text: str, age: float, node: int) -> None:
        """Above a mark and to its left, or where that would leave the figure, to its right."""
        text = literal(text, 24)
        width = _letter_widths(text) * 8 / 72
        side = 1 if age + width * self.ages_per_inch < self._oldest else -1
        if self.claim_room(age + side * width / 2 * self.ages_per_inch, node, width):
            self.axes.annotate(
                text,
                (age, self.rows[node]),
                xytext=(-4 * side, 4),
                textcoords="offset points",
                ha="right" if side > 0 else "left",
                bbox={"facecolor": "white", "alpha": 0.85, "pad": 0.5, "linewidth": 0},
                fontsize=8,
                zorder=4,
            )


def _letter_widths(text: str) -> float:
    """A little over the text's width, in units of the font's size."""

    def width(letter: str) -> float:
        if letter in "MWmw@%…" or unicodedata.east_asian_width(letter) in "WF":
            return 1.0
        return 0.42 if letter in "fijlrt .," else 0.75 if letter.isupper() else 0.65

    return sum(map(width, text))


def _rows(tree: DatedTree) -> Floats:
    """Tips take consecutive rows, and every other node the middle of its children's."""
    parents = tree.parents.tolist()
    rows = (np.cumsum(tree.child_counts == 0) - 1.0).tolist()
    last_child: dict[int, int] = {}
    for node in reversed(range(len(parents))):
        if node in last_child:
            rows[node] = (rows[node + 1] + rows[last_child[node]]) / 2
        last_child.setdefault(parents[node], node)
    return np.array(rows)
