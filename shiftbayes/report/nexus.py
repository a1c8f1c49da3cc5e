"""`tree.nex`: the tree with its rates, in the style of BEAST's summary trees."""

import math
import re
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from shiftbayes.report.contents import tree_of, warnings_of
from shiftbayes.results.results import Results
from shiftbayes.trees.writing import to_newick

SIGNATURE = "#NEXUS\n[Written by shiftbayes"
_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9_.]*")
# Readers split annotations at punctuation, quoted or not.
_UNSAFE = re.compile(r"[^\w .+-]")


def nexus_text(results: Results) -> str:
    tree, summary = tree_of(results), results.summary
    labels = [_quoted(label) for label in tree.labels]
    numbers = [str(number) for number in range(1, tree.tips + 1)]
    stem_age = summary["settings"].get("stem_age")
    newick = to_newick(tree, stem_age=stem_age, comments=_comments(results), labels=numbers)
    lines = [
        SIGNATURE + "".join(f". {mark}" for mark in warnings_of(summary)) + "]",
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


def _quoted(label: str) -> str:
    return label if _PLAIN.fullmatch(label) else "'" + label.replace("'", "''") + "'"


def _comments(results: Results) -> list[str]:
    tree = tree_of(results)
    columns = {"height": tree.ages} | results.branches
    fields = sum((_fields(name, column) for name, column in columns.items()), np.array("", object))
    for name, column in results.tips.items():
        if name != "regime":  # a tip's is its branch's
            fields[tree.tip_nodes] += _fields(name if name == "state" else f"tip_{name}", column)
    # Of several shifts on one branch, the youngest is named.
    shifts = [one for one in results.summary.get("regimes", ()) if one["parent"] and one["age"]]
    shifts.sort(key=lambda one: -one["age"]["estimate"])
    for node, one in {one["node"]: one for one in shifts if one["node"] is not None}.items():
        fields[node] += _field("shift", one["name"]) + _field("shift_age", one["age"]["estimate"])
        fields[node] += _field("shift_probability", one.get("probability"))
    return [f"[&{text[1:]}]" for text in fields]


def _fields(name: str, column: NDArray[Any]) -> NDArray[Any]:
    name = re.sub(r"\W", "_", name)
    if column.dtype == object:
        return np.array([_field(name, value) for value in column], object)
    distinct, places = np.unique(column, return_inverse=True)
    return np.array([_field(name, value) for value in distinct.tolist()], object)[places]


def _field(name: str, value: Any) -> str:
    """With a comma before it. An unknown value is left out, or FigTree would take all for text."""
    if isinstance(value, str):
        text = _UNSAFE.sub(lambda found: quote(found[0], "", errors="replace"), value)
        return f',{name}="{text}"' if text else ""
    if value is None or not math.isfinite(value):
        return ""
    # FigTree takes a number without a point for a category.
    return f",{name}={value:#.6g}" if isinstance(value, float) else f",{name}={value:d}"
