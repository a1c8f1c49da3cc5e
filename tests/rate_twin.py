"""The rates on a tree the slow way: each branch in each draw, from each regime's own formula."""

import json
from itertools import pairwise

import numpy as np
from arviz_base import from_dict
from scipy.integrate import solve_ivp

from shiftbayes.inference.record import run_record
from tests.quadrature import gauss_legendre


def posterior_of(model, draws, **record):
    """As from `sample`, with these draws of the free parameters in two chains."""
    every = model.parameters.complete(draws)
    kept = {n: np.reshape(v, (2, -1)) for n, v in every.items() if n not in model.parameters.fixed}
    data = from_dict({"posterior": kept}, sample_dims=["chain", "draw"])
    record = json.dumps(run_record(model, "nuts", 0) | record)
    data.attrs.update(converged=1, verdict="Made up.", record=record)
    return data


def walk(tree, origin, shifts, rates, ages, corners=()):
    """On each branch, at each tip and over the lineages at `ages`; speciation, extinction and net.

    A shift is (name, node, age), and `rates(name, ages)` gives a regime's two.
    """
    tops = [origin, *tree.ages[tree.parents[1:]]]

    def at(node, age):
        while node >= 0:
            older = [(start, name) for name, on, start in shifts if on == node and start > age]
            if older:
                return np.ravel(rates(min(older)[1], np.array([age])))
            node = tree.parents[node]
        return np.ravel(rates("M", np.array([age])))

    branches = []
    for node, (bottom, top) in enumerate(zip(tree.ages, tops, strict=True)):
        cuts = np.clip([bottom, top, *corners, *(age for *_, age in shifts)], bottom, top)
        if bottom == top:
            branches.append(at(node, bottom))
            continue
        points, weights = gauss_legendre(np.unique(cuts), 12)
        branches.append(weights @ [at(node, age) for age in points] / (top - bottom))
    tips = [at(node, 0.0) for node in tree.tip_nodes]
    curve = [
        np.mean([at(n, age) for n, top in enumerate(tops) if tree.ages[n] <= age < top], axis=0)
        for age in ages
    ]
    return [with_net(np.transpose(one)) for one in (branches, tips, curve)]


def with_net(rates):
    return np.array([*rates, rates[0] - rates[1]])


def state_chances(tree, states, rates, sampling, root):
    """A function of a node and an age on its branch, by holding the state there and pruning."""
    birth, death, change = (np.array(one, float) for one in rates)
    count, generator = len(birth), change - np.diag(change.sum(axis=1))

    def slopes(_, both):
        alive, matrix = both[:count], both[count:].reshape(count, count)
        own = np.diag(birth * (1 - 2 * alive) - death) + generator
        return np.r_[alive * (birth * (1 - alive) - death) + generator @ alive, *(own @ matrix)]

    start = np.r_[sampling, *np.eye(count)]
    solved = solve_ivp(
        slopes, (0, tree.crown_age), start, rtol=1e-11, atol=1e-14, dense_output=True
    )

    def carried(density, *ages, held=1.0):
        for number, pair in enumerate(pairwise(ages)):
            young, old = (solved.sol(age)[count:].reshape(count, count) for age in pair)
            density = old @ np.linalg.solve(young, density * (held if number else 1.0))
        return density

    def pruned(node, place=None, age=None, held=1.0):
        if not (children := tree.children(node)):
            given = states[tree.clade_labels(node)[0]]
            return np.isin(range(count), range(count) if given is None else given) * start[:count]
        density = birth ** (len(children) - 1)
        for child in children:
            ages = [tree.ages[child], *[age] * int(child == place), tree.ages[node]]
            density = density * carried(pruned(child, place, age, held), *ages, held=held)
        return density

    whole = pruned(0)
    weights = whole if root == "observed" else np.array(root)

    def chances(node, age):
        found = [
            weights @ (pruned(0, node, age, one) if node else whole * one) for one in np.eye(count)
        ]
        return np.array(found) / (weights @ whole)

    return chances
