"""Slow twins of the likelihood. They use Nee's p and u, and none of the package's formulas."""

from typing import NamedTuple

import mpmath as mp
import numpy as np


class Case(NamedTuple):
    """`births` has the origin's age once per founder, and then the main regime's splits."""

    births: np.ndarray
    founders: int
    shifted: np.ndarray
    age: float
    sampling: float


def case_of(model, age=None):
    tree, (shift,) = model.tree, model.shifts
    inside = {shift.node}
    main, shifted = [], []
    for node, parent in enumerate(tree.parents.tolist()):
        if parent in inside:
            inside.add(node)
        splits = max(tree.child_counts[node] - 1, 0)
        (shifted if node in inside else main).extend([tree.ages[node]] * splits)
    births = np.array([model.stem_age or tree.crown_age, *sorted(main, reverse=True)])
    founders = 1 if model.stem_age else 2
    return Case(births, founders, np.array(shifted), age or shift.age, model.sampling)


def p_and_u(speciation, extinction, span, exp=np.exp):
    """Eqs. 6 and 7, and 1 - u without its cancellation. Not for speciation = extinction."""
    net = speciation - extinction
    decay = exp(-net * span)
    below = speciation - extinction * decay
    return net / below, speciation * (1 - decay) / below, net * decay / below


def sampled(speciation, extinction, span, sampling, exp=np.exp):
    """The chances of any and of exactly one sampled descendant, by thinning eq. B1."""
    p, u, rest = p_and_u(speciation, extinction, span, exp)
    below = rest + u * sampling
    return p * sampling / below, p * rest * sampling / below**2


def literal(case, rates, terms=400):
    """Eqs. 14-17 as printed, with the sums cut off at `terms`: log L for each conditioning."""
    main, shifted = rates[:2], rates[2:]
    age, sampling = case.age, case.sampling
    survival, lone = sampled(*main, age, sampling)
    w, shifted_lone = sampled(*shifted, age, sampling)
    q, m = 1 - survival, np.arange(terms)

    before, after = case.births[case.births > age], case.births[case.births <= age]
    by_hidden = np.array([1.0])
    for birth in before:
        p, u, _ = p_and_u(*main, birth - age)
        by_hidden = np.convolve(by_hidden, (m + 1) * p * (1 - u) * u**m * q**m)[:terms]
    value = (
        np.log(np.sum(by_hidden / (len(before) + m)))
        + (len(before) - 1) * np.log(lone)
        + np.log(sampled(*main, after, sampling)[1]).sum()
        + np.log(shifted_lone)
        + np.log(sampled(*shifted, case.shifted, sampling)[1] * shifted[0]).sum()
        + (len(case.births) - case.founders) * np.log(main[0])
    )

    p, u, _ = p_and_u(*main, case.births[0] - age)
    right = m + 1
    chance = p * (1 - u) * u**m
    if case.founders == 2:
        left = right[:, None]
        chance = 2 * chance[:, None] * chance * right / (right + left) * (1 - q**left)
    keeps_main = 1 - q ** (right - 1)
    conditions = {
        "none": 1.0,
        "crown": np.sum(chance * (w + (1 - w) * keeps_main)),
        "subclade": np.sum(chance * w),
        "all": np.sum(chance * keeps_main * w),
    }
    return {name: value - np.log(chance) for name, chance in conditions.items()}


def _nodes(scale):
    """A trapezoid rule in logit(v) for an integrand with features down to v = 1 / scale."""
    t = np.arange(-40, 40 + float(mp.log(1 + scale)), 0.375)
    v = 1 / (1 + np.exp(t))
    return v, 0.375 * v / (1 + np.exp(-t))


def precise(case, rates):
    """`literal` with each 1 / n as the integral of z^(n-1), in mpmath at its present precision."""
    # Eqs. 6 and 7 are 0 / 0 at lambda = mu.
    main = (mp.mpf(rates[0]), mp.mpf(rates[1]) + mp.mpf(10) ** -60)
    shifted = (mp.mpf(rates[2]), mp.mpf(rates[3]) + mp.mpf(10) ** -60)
    age, sampling = mp.mpf(case.age), mp.mpf(case.sampling)

    def lone(regime, span):
        return sampled(*regime, mp.mpf(span), sampling, mp.exp)[1]

    def integral(function, scale):
        return mp.fsum(dv * function(1 - mp.mpf(v)) for v, dv in zip(*_nodes(scale), strict=True))

    q = 1 - sampled(*main, age, sampling, mp.exp)[0]
    w = sampled(*shifted, age, sampling, mp.exp)[0]
    before = [p_and_u(*main, mp.mpf(a) - age, mp.exp) for a in case.births if a > case.age]
    choice = integral(
        lambda z: (
            mp.fprod(p * rest / (1 - u * q * z) ** 2 for p, u, rest in before)
            * z ** (len(before) - 1)
        ),
        len(before) / (1 - before[0][1] * q),
    )
    value = (
        choice
        * lone(main, age) ** (len(before) - 1)
        * mp.fprod(lone(main, a) for a in case.births if a <= case.age)
        * lone(shifted, age)
        * mp.fprod(shifted[0] * lone(shifted, a) for a in case.shifted)
        * main[0] ** (len(case.births) - case.founders)
    )

    p, u, rest = before[0]
    if case.founders == 1:
        first, second = p, p - p * rest / (1 - u * q)
    else:

        def left(z):
            return 2 * (p * rest) ** 2 * (z / (1 - u * z) - q * z / (1 - u * q * z))

        first = integral(lambda z: left(z) / (1 - u * z) ** 2, 1 / rest)
        second = integral(lambda z: left(z) * ((1 - u * z) ** -2 - (1 - u * q * z) ** -2), 1 / rest)
    chances = {
        "none": 1,
        "crown": w * first + (1 - w) * second,
        "subclade": w * first,
        "all": w * second,
    }
    return {name: mp.log(value / chance) for name, chance in chances.items()}


def log_lone(regime, ages, sampling):
    """log g in extended precision, for sums over every split of a large tree."""
    speciation, extinction = np.array(regime, np.longdouble)
    return np.log(sampled(speciation, extinction, np.asarray(ages, np.longdouble), sampling)[1])


def nee(births, founders, main, sampling):
    """Eq. B4."""
    return log_lone(main, births, sampling).sum() + (len(births) - founders) * np.log(main[0])


def mean_inverse_species(case, main):
    """c = E[1/N], from every lineage that crosses the shift."""
    survival = sampled(*np.array(main, np.longdouble), case.age, case.sampling)[0]
    spans = (case.births[case.births > case.age] - case.age).astype(np.longdouble)
    _, u, rest = p_and_u(*np.array(main, np.longdouble), spans)
    odds = (u * (1 - survival) / (rest + u * survival)).astype(float)
    v, dv = _nodes(len(odds) + odds.sum())
    logs = -2 * np.log1p(np.outer(v, odds)).sum(axis=1)
    return dv @ (np.exp(logs) * (1 - v) ** (len(odds) - 1))


def plain(case, rates):
    """The unconditioned log-likelihood, with a term for every split."""
    main, shifted = rates[:2], rates[2:]
    return float(
        nee(case.births, case.founders, main, case.sampling)
        - log_lone(main, case.age, case.sampling)
        + nee([case.age, *case.shifted], 1, shifted, case.sampling)
        + np.log(mean_inverse_species(case, main))
    )
