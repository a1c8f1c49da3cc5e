"""The likelihood with named clades, branch by branch, with a nested integral over the shifts.

Each 1 / N is the integral of z^(N - 1), so every species alive at a shift out of its regime is
multiplied by that shift's z. A stretch of branch then contributes the slope of the generating
function of one species' descendants, at the value that the branch's own fraction gives it.
"""

from functools import cache
from itertools import pairwise

import numpy as np
from scipy.integrate import quad

from tests.twins import p_and_u


def constant(speciation, extinction):
    return lambda age: speciation, lambda young, old: p_and_u(speciation, extinction, old - young)


def varying(speciation, extinction, breaks=()):
    """Eqs. 18-20 by adaptive quadrature, for rates that are functions of age."""

    def integral(function, young, old):
        points = [age for age in breaks if young < age < old] or None
        return quad(function, young, old, points=points, epsabs=1e-13, epsrel=1e-13)[0]

    @cache
    def span(young, old):
        def gain(age):
            return np.exp(integral(lambda one: speciation(one) - extinction(one), young, age))

        births = integral(lambda age: speciation(age) * gain(age), young, old)
        return gain(old) / (1 + births), births / (1 + births), 1 / (1 + births)

    return speciation, span


def branch_fractions(tree, sampling):
    nodes, tips = {}, dict(zip(tree.labels, tree.tip_nodes.tolist(), strict=True))
    for clade in sampling.clades:
        paths = [_path(tree, tips[tip]) for tip in clade.tips]
        nodes[max(set(paths[0]).intersection(*paths))] = clade.fraction
    fractions = []
    for node, parent in enumerate(tree.parents.tolist()):
        fractions.append(nodes.get(node, fractions[parent] if node else sampling.backbone))
    return fractions


def _path(tree, node):
    return [node, *(_path(tree, int(tree.parents[node])) if node else ())]


def log_likelihood(model, rates, ages=None, step=0.3):
    """Unconditioned. `rates` has `constant` or `varying` for each regime."""
    tree, fractions = model.tree, branch_fractions(model.tree, model.sampling)
    ages = {shift.name: shift.age for shift in model.shifts} | (ages or {})
    stretches, regimes, total = {name: [] for name in rates}, [], 0.0
    for node, parent in enumerate(tree.parents.tolist()):
        top = tree.ages[parent] if node else model.stem_age or tree.crown_age
        regime = regimes[parent] if node else "M"
        for shift in sorted(model.shifts, key=lambda shift: -ages[shift.name]):
            if shift.node == node:
                stretches[regime].append((ages[shift.name], top, fractions[node]))
                regime, top = shift.name, ages[shift.name]
        stretches[regime].append((tree.ages[node], top, fractions[node]))
        regimes.append(regime)
        splits = tree.child_counts[node] - 1 - (node == 0 and not model.stem_age)
        total += splits * np.log(rates[regime][0](tree.ages[node])) if splits > 0 else 0.0
        total += np.log(fractions[node]) if not tree.child_counts[node] else 0.0
    for name, own in stretches.items():
        leaving = sorted(ages[shift.name] for shift in model.shifts if shift.parent == name)
        total += _regime(own, leaving, rates[name][1], step)
    return float(total)


def _regime(stretches, shifts, span, step):
    t = np.arange(-3.3, 13, step)
    x = 1e-4 * np.exp(t - np.exp(-t))
    axes = np.ix_(*[x] * len(shifts))
    logs = sum((np.log(dx) for dx in np.ix_(*[step * x * (1 + np.exp(-t))] * len(shifts))), 0.0)

    @cache
    def value(age, fraction):
        """Of the generating function, just above `age` and any shift there."""
        if age == 0:
            return 1 - fraction
        young = max([0, *(one for one in shifts if one < age)])
        (p, u, rest), below = span(young, age), value(young, fraction)
        found = 1 - p + p * rest * below / (1 - u * below)
        for one, axis in zip(shifts, axes, strict=True):
            found = found * np.exp(-axis) if one == age else found
        return found

    for young, old, fraction in stretches:
        crossed = [
            (one, axis) for one, axis in zip(shifts, axes, strict=True) if young <= one < old
        ]
        cuts = [young, *(one for one, _ in crossed), old]
        for bottom, top in pairwise(cuts):
            if top > bottom:
                p, u, rest = span(bottom, top)
                logs = logs + np.log(p * rest) - 2 * np.log(1 - u * value(bottom, fraction))
        logs = logs - sum(axis for _, axis in crossed)
    return np.max(logs) + np.log(np.exp(logs - np.max(logs)).sum())
