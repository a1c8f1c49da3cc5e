"""The rates of a model of states, averaged over the states that each lineage may have had."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from shiftbayes.finding.bands import curve_ages, named, with_net
from shiftbayes.likelihood.runtime import compiled
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.state_layout import bifurcations
from shiftbayes.model.state_likelihood import StateLikelihood
from shiftbayes.results.fitted import Fitted, Indices
from shiftbayes.results.parts import Parts, tip_columns
from shiftbayes.results.regime_rows import regime_row
from shiftbayes.results.results import WHOLE_TREE, Curves

NOTE = (
    "A lineage's rate is averaged over its states, given the tree and the tips. A branch's mean "
    "follows the expected time in each state. Through time, a state's probability along a branch "
    "is taken as the parabola with that mean and with its values at both ends, and any band shows "
    "the uncertainty of the parameters alone."
)
INSTANT = 1e-7  # of the crown age

_histories = compiled(StateLikelihood.histories)


def parts_of_states(fitted: Fitted) -> Parts:
    """The states' chances come from a few draws, and the rates' own moments from all."""
    model: Any = fitted.model
    tree, names, ages = fitted.tree, model.rate_names[:2], curve_ages(fitted.tops[0])
    rates = with_net(np.array([[fitted.values[name] for name in row] for row in names]))
    rates[np.isinf(rates)] = np.nan
    draws = fitted.few
    powers = np.array([rates, rates**2])  # by power, rate, state and draw
    # Centred like this, a tip whose state is known has exactly its state's mean and variance.
    centred = powers[..., draws] + (powers.mean(-1) - powers[..., draws].mean(-1))[..., None]
    branches, tips, curve = np.zeros((3, len(tree.ages))), np.zeros((2, 3, tree.tips)), []
    along = _along_branches(fitted, ages)
    for place, chances in enumerate(_chances(fitted, draws)):
        branches += centred[0, ..., place] @ chances[2] / len(draws)
        today = chances[1][:, tree.tip_nodes]
        tips += np.where(today == 0, 0, centred[..., place, None] * today).sum(-2) / len(draws)
        shares = np.maximum(along @ chances.swapaxes(1, 2).reshape(along.shape[1], -1), 0)
        curve.append(rates[..., draws[place]] @ shares.T / shares.sum(axis=1))
    tips[1] -= tips[0] ** 2
    # Centring can take a rate that is mostly 0 just below it.
    branches, tips[0] = (with_net(np.maximum(one[:2], 0)) for one in (branches, tips[0]))

    curves, rows = {WHOLE_TREE: Curves(ages, np.array(curve))}, []
    for state, own, *parameters in zip(model.states, rates.swapaxes(0, 1), *names, strict=True):
        curves[state] = Curves(np.array([tree.crown_age, 0]), own.T[draws, :, None].repeat(2, -1))
        size = fitted.record["settings"]["tips_by_state"][state]
        spreads = list(map(fitted.spread, own, [*parameters, None]))
        rows.append(regime_row(state, spreads, size=size, own_tips=size))
    kinds, places = np.unique(model.possible, axis=0, return_inverse=True)
    labels = np.array(["/".join(np.array(model.states)[kind]) for kind in kinds])[places.ravel()]
    columns = tip_columns(tips, spread=not fitted.maximum) | {"state": labels}
    return Parts(named(branches), columns, curves, rows, NOTE)


def _chances(fitted: Fitted, draws: Indices) -> Iterator[Floats]:
    """For each draw: at the top of a branch, at its bottom and on average; by state and node."""
    tree, possible = fitted.tree, fitted.model.possible  # type: ignore[attr-defined]
    if not fitted.identified:
        chances = np.full((3, possible.shape[1], len(tree.ages)), np.nan)
        known = possible.sum(axis=1) == 1
        chances[1][:, tree.tip_nodes[known]] = possible[known].T
        yield chances
        return
    splits = bifurcations(tree)
    # The root has no branch, and takes the top of one of its own.
    above = np.full(2 * tree.tips - 1, len(splits.ages) - 1)
    above[splits.children.ravel()] = np.arange(splits.children.size)
    sides, parents = np.divmod(above[splits.nodes], len(splits.ages))
    instant = fitted.tops - tree.ages <= INSTANT * tree.crown_age
    likelihood = fitted.refined.likelihood_function
    for point in fitted.points[draws]:
        chances = np.asarray(_histories(likelihood, point))[:, :, sides, parents].clip(0)
        chances[1, :, 0] = chances[0, :, 0]
        chances[2] = np.where(instant, chances[:2].mean(axis=0), chances[2])
        yield chances / chances.sum(axis=1, keepdims=True)


def _along_branches(fitted: Fitted, ages: Floats) -> csr_array:
    """Takes the branches' values at the top, at the bottom and on average to sums at `ages`."""
    bottoms, tops = fitted.tree.ages, fitted.tops
    rows, nodes = np.nonzero((bottoms <= ages[:, None]) & (ages[:, None] < tops))
    up = (ages[rows] - bottoms[nodes]) / (tops - bottoms)[nodes]
    weights = np.concatenate([up * (3 * up - 2), (1 - up) * (1 - 3 * up), 6 * up * (1 - up)])
    columns = (nodes + len(tops) * np.arange(3)[:, None]).ravel()
    return csr_array((weights, (np.tile(rows, 3), columns)), (len(ages), 3 * len(tops)))
