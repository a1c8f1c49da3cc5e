"""Posteriors by direct integration, with SciPy's densities for the priors."""

import itertools

import jax
import numpy as np
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import logsumexp

import shiftbayes as sb
from tests.examples import RATES

MAX_Z = 4.5  # a right sampler fails one such comparison in 150,000


def draws_of(posterior, name):
    return posterior["posterior"][name].to_numpy()


def assert_mean(values, expected):
    assert abs(values.mean() - expected) < MAX_Z * array_stats.mcse(values, method="mean")


def assert_moments(draws, points, log_weights):
    """The draws' mean and variance are those of the weighted points, within Monte Carlo error."""
    weights = np.exp(log_weights - log_weights.max())
    mean = np.average(points, weights=weights)
    assert_mean(draws, mean)
    assert_mean((draws - mean) ** 2, np.average((points - mean) ** 2, weights=weights))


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


_at_each = jax.jit(lambda likelihood, points: jax.lax.map(likelihood, points))


def log_likelihoods(model, params):
    points = np.broadcast_arrays(*(params[name] for name in model.parameters.free_names))
    with jax.enable_x64(True):
        return np.array(_at_each(model.likelihood_function, np.column_stack(points)))


def default_log_prior(model, speciation, extinction):
    rate = sb.default_priors(model)["mu_M"].scale / 4
    return stats.lognorm.logpdf(speciation, 1.5, scale=rate) + stats.lomax.logpdf(
        extinction, 3, scale=4 * rate
    )


def wide_grid(model, step=0.1):
    """One regime's rates on an even grid of logarithms, with log weights that hold the prior."""
    rate = sb.default_priors(model)["mu_M"].scale / 4
    logs = np.meshgrid(np.arange(-9, 7, step / 2), np.arange(-12, 7, step))
    lambdas, mus = (rate * np.exp(one.ravel()) for one in logs)
    return (
        lambdas,
        mus,
        np.log(lambdas * mus * step**2 / 2) + default_log_prior(model, lambdas, mus),
    )


def log_evidence(model):
    """Under `subclade` or `all` the likelihood is a product over the regimes."""
    lambdas, mus, log_weights = wide_grid(model)
    total = -model.log_likelihood(RATES)
    for regime in "MS":
        grid = {f"lambda_{regime}": lambdas, f"mu_{regime}": mus}
        total += logsumexp(log_weights + log_likelihoods(model, RATES | grid))
    return total
