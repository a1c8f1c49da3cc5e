import json
import math

import numpy as np
import numpyro.distributions as dist
import pytest
from arviz_stats.base import array_stats
from scipy import stats

import shiftbayes as sb
from shiftbayes.inference.diagnostics import judge
from shiftbayes.inference.priors import describe_prior
from tests import twins
from tests.examples import NAMES, RATES, SMALL, clade_near, small_model, table1_model
from tests.quadrature import (
    MAX_Z,
    assert_mean,
    assert_moments,
    default_log_prior,
    draws_of,
    gauss_legendre,
    log_likelihoods,
    rate_grid,
)

LOG_UNIFORM = dist.TransformedDistribution(
    dist.Uniform(math.log(0.2), math.log(0.4)), dist.transforms.ExpTransform()
)
TWO_RANGES = dist.MixtureGeneral(
    dist.Categorical(np.array([0.5, 0.5])), [dist.Uniform(0, 1), dist.Uniform(2, 3)]
)


def assert_converged_and_equal_to_quadrature(model):
    posterior = sb.sample(model, seed=1)
    assert posterior.attrs["converged"] == 1
    assert not posterior["sample_stats"]["diverging"].any()
    for name in NAMES:
        assert array_stats.rhat(draws_of(posterior, name)) <= 1.01
        assert array_stats.ess(draws_of(posterior, name)) >= 1000
    # Under `subclade` the two regimes are independent, so each is an integral in two dimensions.
    for regime in "MS":
        speciation, extinction = (draws_of(posterior, f"{r}_{regime}") for r in ("lambda", "mu"))
        lambdas, mus, log_weights = rate_grid(speciation, extinction)
        grid = {f"lambda_{regime}": lambdas, f"mu_{regime}": mus}
        log_weights += log_likelihoods(model, RATES | grid) + default_log_prior(model, lambdas, mus)
        assert_moments(speciation, lambdas, log_weights)
        assert_moments(extinction, mus, log_weights)
        assert_moments(speciation - extinction, lambdas - mus, log_weights)


def test_a_simulated_tree_against_quadrature():
    assert_converged_and_equal_to_quadrature(table1_model())


def test_the_cetaceans_against_quadrature(dolphins):
    assert_converged_and_equal_to_quadrature(dolphins)


@pytest.mark.long
@pytest.mark.parametrize("size", [100, 3000])
def test_the_plants_against_quadrature(plants, size):
    node, tips = clade_near(plants, size)
    age = (plants.ages[node] + plants.ages[plants.parents[node]]) / 2
    assert_converged_and_equal_to_quadrature(sb.Model(plants, [sb.Shift(tips, age)], sampling=0.06))


@pytest.mark.long
@pytest.mark.parametrize("free_rate", [True, False])
def test_an_unknown_age_against_quadrature(free_rate):
    fixed = {name: rate for name, rate in RATES.items() if not (free_rate and name == "lambda_S")}
    model = small_model(None, fixed=fixed)
    priors = {"lambda_S": dist.Uniform(0, 3)} if free_rate else {}
    posterior = sb.sample(model, priors=priors, seed=1, draws=4000)
    ages, age_weights = gauss_legendre([1, 2, 3, 4, 6], 6)
    rates, rate_weights = gauss_legendre([0, 3], 16) if free_rate else ([0.6], [1.0])
    log_weights = np.log(np.outer(age_weights, rate_weights)) + [
        [
            twins.literal(twins.case_of(model, age), [0.4, 0.1, rate, 0.1], 250)["subclade"]
            for rate in rates
        ]
        for age in ages
    ]
    ages, rates = np.meshgrid(ages, rates, indexing="ij")
    assert_moments(draws_of(posterior, "age_S"), ages, log_weights)
    assert_moments(1.0 * (draws_of(posterior, "age_S") > 4), ages > 4, log_weights)
    if free_rate:
        assert_moments(draws_of(posterior, "lambda_S"), rates, log_weights)


def test_a_conjugate_prior_gives_the_known_posterior():
    model = sb.Model(sb.parse_tree(SMALL), fixed={"mu_M": 0})
    posterior = sb.sample(model, priors={"lambda_M": dist.Gamma(2, 5)}, seed=1)
    draws, exact = draws_of(posterior, "lambda_M"), stats.gamma(2 + 6, scale=1 / (5 + 44))
    for level in (0.05, 0.5, 0.95):
        assert_mean(1.0 * (draws < exact.ppf(level)), level)
    priors = json.loads(posterior.attrs["record"])["settings"]["priors"]
    assert priors == {"lambda_M": "Gamma(concentration=2, rate=5)"}


@pytest.mark.long
@pytest.mark.parametrize(
    ("prior", "twin"),
    [
        (dist.Normal(0.05, 0.1), stats.truncnorm(-0.5, np.inf, 0.05, 0.1)),
        (dist.TruncatedNormal(0.1, 0.2, low=0.15, high=0.5), stats.truncnorm(0.25, 2, 0.1, 0.2)),
        (LOG_UNIFORM, stats.loguniform(0.2, 0.4)),
        (dist.FoldedDistribution(dist.Uniform(-0.4, -0.2)), stats.uniform(0.2, 0.2)),
    ],
    ids=["with negative values", "bounded", "transformed", "folded"],
)
def test_other_priors_are_cut_to_the_range(prior, twin):
    model = sb.Model(sb.parse_tree(SMALL), fixed={"mu_M": 0})
    posterior = sb.sample(model, priors={"lambda_M": prior}, seed=1)
    rates, weights = gauss_legendre(twin.ppf([0, 1 - 1e-12]), 60)
    log_weights = np.log(weights) + twin.logpdf(rates) + 6 * np.log(rates) - 44 * rates
    assert_moments(draws_of(posterior, "lambda_M"), rates, log_weights)
    assert stats.kstest(posterior["prior"]["lambda_M"][0], twin.cdf).pvalue > 1e-5


@pytest.mark.parametrize("extinction", [0, 0.5, 5, 30])
def test_default_priors_centre_on_the_whole_trees_speciation(extinction):
    rates = {"lambda_M": extinction + 0.4, "mu_M": extinction}
    model = sb.Model(sb.simulate(rates, crown_age=10, sampling=0.5, seed=1).tree, sampling=0.5)
    median = np.exp(sb.default_priors(model)["lambda_M"].loc)
    # The ratio to the pure-birth rate is rounded to two digits.
    assert median == pytest.approx(sb.maximize(model).params["lambda_M"], rel=0.06)


def test_the_prior_draws_and_the_record():
    model = table1_model()
    posterior = sb.sample(model)
    rate = sb.default_priors(model)["mu_M"].scale / 4
    priors = {"lambda_S": stats.lognorm(1.5, scale=rate), "mu_M": stats.lomax(3, scale=4 * rate)}
    for name, prior in priors.items():
        assert stats.kstest(posterior["prior"][name][0], prior.cdf).pvalue > 1e-6
    record = json.loads(posterior.attrs["record"])
    assert record["tree"]["tips"] == 75
    assert record["versions"]["shiftbayes"] == sb.__version__
    again = sb.sample(model, seed=record["seed"])
    assert again["posterior"].equals(posterior["posterior"])
    assert not np.array_equal(*draws_of(posterior, "lambda_M")[:2])
    assert draws_of(posterior, "lambda_M").dtype == np.float64


def test_the_unit_of_time_only_rescales_the_posterior(compilations):
    original = sb.sample(table1_model(), seed=1)
    compilations.clear()
    scaled = sb.sample(table1_model(scale=1000), seed=1)
    assert not compilations
    for name in NAMES:
        prior = scaled["prior"][name].to_numpy() * 1000
        assert prior == pytest.approx(original["prior"][name].to_numpy(), rel=1e-12)
        first, second = draws_of(original, name), draws_of(scaled, name) * 1000
        for power in (1, 2):
            errors = [array_stats.mcse(draws**power, method="mean") for draws in (first, second)]
            assert abs((first**power).mean() - (second**power).mean()) < MAX_Z * np.hypot(*errors)


def test_it_keeps_going_until_the_checks_pass():
    posterior = sb.sample(table1_model(), seed=1, draws=50)
    assert posterior.attrs["verdict"].startswith("Converged")
    assert posterior["posterior"].sizes["draw"] >= 400


def test_it_stops_at_its_limit_and_says_so():
    with pytest.warns(sb.ConvergenceWarning, match="Not converged"):
        posterior = sb.sample(table1_model(), seed=1, max_draws=120)
    assert posterior.attrs["converged"] == 0
    assert posterior["posterior"].sizes["draw"] == 120


def test_divergences_start_it_again_with_shorter_steps(monkeypatch):
    monkeypatch.setattr("shiftbayes.inference.posterior.ACCEPTANCE_RATES", (0.05, 0.95))
    posterior = sb.sample(table1_model(), seed=1)
    sampler = json.loads(posterior.attrs["record"])["sampler"]
    assert (sampler["acceptance"], sampler["divergences"]) == (0.95, 0)


@pytest.mark.long
def test_an_improper_prior_keeps_its_bounds_and_an_improper_posterior_fails():
    model = small_model(tips="e", fixed={"lambda_M": 0.4, "mu_M": 0.1, "lambda_S": 0.6})
    bounded = dist.ImproperUniform(dist.constraints.interval(0.2, 0.4), (), ())
    draws = draws_of(sb.sample(model, priors={"mu_S": bounded}, seed=1), "mu_S")
    assert 0.2 <= draws.min() < draws.max() <= 0.4
    unbounded = dist.ImproperUniform(dist.constraints.positive, (), ())
    with pytest.warns(sb.ConvergenceWarning, match="improper"):
        sb.sample(model, priors={"mu_S": unbounded}, seed=1, max_draws=1000)


def test_the_record_states_a_composed_prior_in_full():
    assert describe_prior(LOG_UNIFORM) == (
        "TransformedDistribution(base_dist=Uniform(low=-1.60944, high=-0.916291), "
        "transforms=[ExpTransform()])"
    )


def test_each_fault_fails_the_verdict():
    good = np.random.default_rng(1).normal(size=(4, 2000))
    assert judge({"x": good}, 0, 1.0).converged
    for draws, divergences, fault in [
        (good, 3, "3 divergences"),
        (good + np.arange(4)[:, None], 0, "R-hat"),
        (good[:, :200], 0, "effective size"),
        (np.ones((4, 2000)), 0, "R-hat nan"),
    ]:
        verdict = judge({"x": draws}, divergences, 1.0)
        assert not verdict.converged
        assert fault in verdict.text


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"lambda_s": dist.Exponential(1)}, "Did you mean 'lambda_S'"),
        ({"mu_M": dist.Exponential(1)}, "fixed or tied"),
        ({"mu_S": 0.1}, "NumPyro distribution"),
        ({"mu_S": dist.Poisson(1)}, "continuous"),
        ({"mu_S": dist.Exponential(np.ones(2))}, "of one number"),
        ({"mu_S": TWO_RANGES}, "different ranges"),
        ({"mu_S": dist.Uniform(-2, -1)}, "no mass"),
        ({"mu_S": dist.Normal(-20, 1)}, "no mass"),
    ],
)
def test_bad_priors(priors, message):
    with pytest.raises(sb.InputError, match=message):
        sb.sample(small_model(fixed={"mu_M": 0}), priors=priors)
