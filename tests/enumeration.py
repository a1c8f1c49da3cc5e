"""The posterior of up to two shifts on a tiny tree, branch by branch, through `Model`."""

import itertools

import numpy as np
import numpyro.distributions as dist
from scipy import stats

import shiftbayes as sb
from tests.quadrature import gauss_legendre, log_likelihoods

MEDIANS = {"lambda_M": 0.25, "mu_M": 0.1, "lambda_S": 0.4, "mu_S": 0.15}
SPREAD = 0.6
PRIORS = {name: dist.LogNormal(np.log(median), SPREAD) for name, median in MEDIANS.items()}


def mean_likelihood(tree, shifts, points, **options):
    """Over the priors, by Sobol' points, times the lengths over which ages are unknown."""
    try:
        model = sb.Model(tree, shifts, **options)
    except sb.InputError as error:
        assert "violates" in str(error)  # noqa: PT017
        return 0.0, None
    free, values, volume = model.parameters.free, {}, 1.0
    for one, levels in zip(free, stats.qmc.Sobol(len(free), rng=1).random(points).T, strict=True):
        if one.kind == "age":
            values[one.name] = one.lower + levels * (one.upper - one.lower)
            volume *= one.upper - one.lower
        else:
            values[one.name] = stats.lognorm.ppf(
                levels, SPREAD, scale=MEDIANS[one.name.rstrip("12")]
            )
    likelihoods = np.exp(log_likelihoods(model, values))
    means = {name: np.average(one, weights=likelihoods) for name, one in values.items()}
    return volume * likelihoods.mean(), (model, means)


def tips_of(tree, node):
    return tree.clade_description(node)["tips"]


def masses(tree, **options):
    """Prior times likelihood, by the branches that have shifts, if one shift is expected."""
    counts, span = stats.nbinom.pmf([0, 1, 2], 4, 0.8), tree.crown_age
    found = {(): counts[0] * mean_likelihood(tree, [], 4096, **options)[0]}
    branches = range(1, len(tree.ages))
    for node in branches:
        one = mean_likelihood(tree, [sb.Shift(tips_of(tree, node))], 4096, **options)[0]
        found[node,] = counts[1] / span * one
    for pair in itertools.combinations(branches, 2):
        two, (model, _) = mean_likelihood(
            tree, [sb.Shift(tips_of(tree, n)) for n in pair], 1024, **options
        )
        parent = 5 / 9 if model.shifts[1].parent == "M" else 4 / 9
        found[pair] = counts[2] * 2 / span**2 * parent * two
    for node in branches:
        tips, ends = tips_of(tree, node), tree.ages[[node, tree.parents[node]]]
        edges = np.unique(tree.ages.clip(*ends))
        two = sum(
            weight * mean_likelihood(tree, [sb.Shift(tips, age), sb.Shift(tips)], 256, **options)[0]
            for age, weight in zip(*gauss_legendre(edges, 2), strict=True)
        )
        found[node, node] = counts[2] * 2 / span**2 * 4 / 9 * two
    return found
