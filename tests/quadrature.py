"""Posteriors by direct integration, with SciPy's densities for the priors."""

import itertools

import jax
import numpy as np
from scipy import stats

import shiftbayes as sb


def gauss_legendre(edges, order):
    """Points and weights over each piece between consecutive `edges`."""
    points, weights = np.polynomial.legendre.leggauss(order)
    pieces = [(low, (high - low) / 2) for low, high in itertools.pairwise(edges)]
    return (
        np.concatenate([low + half * (points + 1) for low, half in pieces]),
        np.concatenate([half * weights for _, half in pieces]),
    )


def rate_grid(speciation, extinction):
    """Speciation, extinction and log weights on a grid that reaches far beyond the draws."""

    def axis(draws, least):
        reach = 12 * draws.std()
        return gauss_legendre(
            np.linspace(max(draws.mean() - reach, least), draws.mean() + reach, 7), 20
        )

    (nets, net_weights), (mus, mu_weights) = (
        axis(speciation - extinction, -np.inf),
        axis(extinction, 0),
    )
    lambdas = nets[:, None] + mus
    inside = lambdas > 0
    weights = np.outer(net_weights, mu_weights)
    return lambdas[inside], np.broadcast_to(mus, lambdas.shape)[inside], np.log(weights[inside])


def log_likelihoods(model, params):
    params = dict(zip(params, np.broadcast_arrays(*params.values()), strict=True))
    with jax.enable_x64(True):
        return np.array(jax.lax.map(model.jax_log_likelihood, params))


def default_log_prior(model, speciation, extinction):
    rate = sb.default_priors(model)["mu_M"].scale / 4
    return stats.lognorm.logpdf(speciation, 1.5, scale=rate) + stats.lomax.logpdf(
        extinction, 3, scale=4 * rate
    )
