"""`tree.nex`: the tree with its rates, in the style of BEAST's summary trees.

Every annotation is a number, since one word among them makes treeio read them all as text. So
regimes and states are numbered, and comments at the top of the file name them.
"""

import math
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from shiftbayes.report.contents import tree_of, warnings_of
from shiftbayes.results.results import Results
from shiftbayes.trees.writing import to_newick

SIGNATURE = "#NEXUS\n[Written by shiftbayes"
_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9_.]*")
_UNSAFE_IN_COMMENTS = re.compile(r"[^\w .+-]")


def nexus_text(results: Results) -> str:
    tree, summary = tree_of(results), results.summary
    labels = [_quoted(label) for label in tree.labels]
    numbers = [str(number) for number in range(1, tree.tips + 1)]
    names = _Numbering(regime["name"] for regime in summary.get("regimes", ()))
    comments, stem_age = _comments(results, names), summary["settings"].get("stem_age")
    newick = to_newick(tree, stem_age=stem_age, comments=comments, labels=numbers)
    lines = [
        SIGNATURE + "".join(f". {mark}" for mark in warnings_of(summary)) + "]",
        *(f"[{number} stands for {_in_comment(name)}]" for name, number in names.items()),
        "Begin taxa;",
        f"\tDimensions ntax={tree.tips};",
        "\tTaxlabels",
        *(f"\t\t{label}" for label in labels),
        "\t\t;",
        "End;",
        "Begin trees;",
        "\tTranslate",
        ",\n".join(f"\t\t{number} {label}" for number, label in zip(numbers, labels, strict=True)),
        "\t\t;",
        f"tree shiftbayes = [&R] {newick}",
        "End;",
    ]
    return "\n".join(lines) + "\n"


class _Numbering(dict[str, int]):
    """From 1, in the order of the rows of `regimes.csv`. A further name takes the next number."""

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__((name, number) for number, name in enumerate(names, 1))

    def __missing__(self, name: str) -> int:
        return self.setdefault(name, len(self) + 1)


def _quoted(label: str) -> str:
    return label if _PLAIN.fullmatch(label) else "'" + label.replace("'", "''") + "'"


def _in_comment(name: str) -> str:
    return _UNSAFE_IN_COMMENTS.sub(lambda found: quote(found[0], "", errors="replace"), name)


def _comments(results: Results, names: _Numbering) -> list[str]:
    tree = tree_of(results)
    fields = _fields("branch", np.arange(len(tree.ages)), names) + _fields(
        "height", tree.ages, names
    )
    for key, column in results.branches.items():
        fields += _fields(key, column, names)
    for key, column in results.tips.items():
        if key != "regime":  # a tip's is its branch's
            fields[tree.tip_nodes] += _fields(
                key if key == "state" else f"tip_{key}", column, names
            )
    # Of several shifts on one branch, the youngest is given.
    shifts = [one for one in results.summary.get("regimes", ()) if one["parent"] and one["age"]]
    shifts.sort(key=lambda one: -one["age"]["estimate"])
    for node, one in {one["node"]: one for one in shifts if one["node"] is not None}.items():
        fields[node] += _field("shift", one["name"], names)
        fields[node] += _field("shift_age", float(one["age"]["estimate"]), names)
        fields[node] += _field("shift_probability", one.get("probability"), names)
    return [f"[&{text[1:]}]" for text in fields]


def _fields(key: str, column: NDArray[Any], names: _Numbering) -> NDArray[Any]:
    key = re.sub(r"\W", "_", key)
    if column.dtype == object:
        return np.array([_field(key, value, names) for value in column], object)
    distinct, places = np.unique(column, return_inverse=True)
    return np.array([_field(key, value, names) for value in distinct.tolist()], object)[places]


def _field(key: str, value: Any, names: _Numbering) -> str:
    """With a comma before it; nothing for an unknown value."""
    if isinstance(value, str):
        value = names[value] if value else None
    if value is None or not math.isfinite(value):
        return ""
    # FigTree takes a number without a point for a category.
    return f",{key}={value:#.6g}" if isinstance(value, float) else f",{key}={value:d}"
