"""The lineages that an unmapped shift could be on, one at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from shiftbayes.likelihood.runtime import compiled
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.likelihood import Likelihood
from shiftbayes.model.model import Model
from shiftbayes.model.parameters import Parameter
from shiftbayes.model.shift import UnmappedShift

CHUNK = 250


class Explanation(NamedTuple):
    """One term of an unmapped shift's likelihood, which `copies` lineages each contribute."""

    likelihood: Likelihood
    start: Floats
    copies: int
    has_splits: bool


def explanations(model: Model) -> Iterator[Explanation]:
    """The terms of the model's likelihood; none unless its shift is unmapped.

    Their sum may have a mode for each, and a search that starts from each finds them all.
    """
    whole, shift = model.likelihood_function, model.unmapped_shift
    if shift is None:
        return
    question: Any = whole.question

    def only(row: int) -> Likelihood:
        return replace(whole, question=question.only(row))

    def start(parameters: Iterable[Parameter]) -> Floats:
        values = {p.name: p.middle / (4 if p.kind == "extinction" else 1) for p in parameters}
        return np.array([values[name] for name in model.parameters.free_names])

    rows, neutral = np.flatnonzero(question.allowed[:-1]), start(model.parameters.free)
    has_splits = model.tree.child_counts[shift.nodes[rows]] > 0
    if question.allowed[-1]:
        yield Explanation(only(-1), neutral, 1, False)
    if len(lone := rows[~has_splits]):
        yield Explanation(only(lone[0]), neutral, len(lone), False)
    for row in rows[has_splits]:
        given = [shift.on(shift.nodes[row]) if other is shift else other for other in model.shifts]
        yield Explanation(only(row), start(model.lineages.parameters(given, model.laws)), 1, True)


@compiled
def _shares(likelihood: Likelihood, points: jax.Array) -> jax.Array:
    return jax.lax.map(lambda point: likelihood.with_shares(point)[1], points)


def lineage_probabilities(model: Model, shift: UnmappedShift, points: Floats) -> dict[str, Any]:
    """Each lineage's probability of carrying the shift, averaged over rows of free parameters."""
    total = np.zeros(())
    for first in range(0, len(points), CHUNK):
        chunk = points[first : first + CHUNK]
        padded = np.resize(chunk, (CHUNK, points.shape[1]))
        total = total + np.asarray(_shares(model.likelihood_function, padded))[: len(chunk)].sum(0)
    shares = (total / len(points)).tolist()
    rows: list[dict[str, Any]] = []
    for node, share in zip(shift.nodes, shares, strict=False):
        rows.append(model.tree.clade_description(node) | {"probability": share})
    rows.sort(key=lambda row: -row["probability"])
    return {"lineages": rows, "unobserved_probability": shares[-1]}
