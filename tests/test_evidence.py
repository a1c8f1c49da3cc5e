import math

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats
from scipy.special import logsumexp

import shiftbayes as sb
from shiftbayes.inference.hypotheses import hypotheses
from tests.examples import DOLPHINS, RATES, SMALL, clade_near, small_model, table1_model
from tests.quadrature import (
    default_log_prior,
    draws_of,
    gauss_legendre,
    log_evidence,
    log_likelihoods,
    rate_grid,
    wide_grid,
)

DUMMY = {"lambda_S": "lambda_M", "mu_S": "mu_M"}


def assert_equal_to(evidence, expected):
    print(f"difference {evidence.log_value - expected:.4f}, error {evidence.error:.4f}")
    assert evidence.log_value == pytest.approx(expected, abs=min(0.02, 4.5 * evidence.error + 1e-3))


@pytest.mark.parametrize(
    "make", [table1_model, small_model, lambda: small_model(tips="e")], ids=["75", "8", "lone tip"]
)
def test_against_quadrature(make):
    assert_equal_to(sb.marginal_likelihood(make(), seed=1), log_evidence(make()))


@pytest.mark.long
def test_the_cetaceans_against_quadrature(dolphins):
    assert_equal_to(sb.marginal_likelihood(dolphins, seed=1), log_evidence(dolphins))


@pytest.mark.long
def test_the_plants_against_quadrature(plants):
    node, tips = clade_near(plants, 300)
    model = sb.Model(plants, [sb.Shift(tips, plants.ages[node] + 1e-3)], sampling=0.06)
    posterior = sb.sample(model, seed=1)
    expected = -model.log_likelihood(RATES)
    for regime in "MS":
        names = (f"lambda_{regime}", f"mu_{regime}")
        *grid, log_weights = rate_grid(*(draws_of(posterior, name) for name in names))
        log_weights += log_likelihoods(model, RATES | dict(zip(names, grid, strict=True)))
        expected += logsumexp(log_weights + default_log_prior(model, *grid))
    assert_equal_to(sb.marginal_likelihood(model, seed=1), expected)


@pytest.mark.long
def test_an_unknown_age_against_quadrature():
    ages, weights = gauss_legendre([1, 2, 3, 4, 6], 3)
    expected = logsumexp([log_evidence(small_model(age)) for age in ages], b=weights / 5)
    assert_equal_to(sb.marginal_likelihood(small_model(None), seed=1), expected)


@pytest.mark.long
@pytest.mark.parametrize(
    ("prior", "width", "twin"),
    [
        (dist.Normal(0.05, 0.1), 1, stats.truncnorm(-0.5, np.inf, 0.05, 0.1)),
        (dist.LogNormal(-1, 0.4), 2, stats.lognorm(0.8, scale=math.exp(-1))),
    ],
    ids=["cut", "widened"],
)
def test_priors_stay_normalised(prior, width, twin):
    model = sb.Model(sb.parse_tree(SMALL), fixed={"mu_M": 0})
    options = {"priors": {"lambda_M": prior}, "widths": {"lambda_M": width}, "seed": 1}
    expected = math.log(twin.expect(lambda rate: (rate / 0.1) ** 6 * np.exp(-44 * rate)) * 0.1**6)
    assert_equal_to(sb.marginal_likelihood(model, **options), expected)


def test_an_improper_prior_is_refused():
    improper = dist.ImproperUniform(dist.constraints.positive, (), ())
    with pytest.raises(sb.InputError, match="improper"):
        sb.marginal_likelihood(small_model(), priors={"mu_S": improper})


@pytest.mark.long
def test_the_bayes_factor_and_the_ratio_of_a_test():
    model = table1_model()
    tested = sb.test(model, replicates=0, seed=1)
    lambdas, mus, log_prior = wide_grid(model)
    dummy = model.replace(tied=DUMMY)
    null = logsumexp(log_prior + log_likelihoods(dummy, {"lambda_M": lambdas, "mu_M": mus}))
    assert tested.log_bayes_factor == pytest.approx(log_evidence(model) - null, abs=0.02)
    statistic = 2 * (sb.maximize(model).log_likelihood - sb.maximize(dummy).log_likelihood)
    assert tested.likelihood_ratio.statistic == pytest.approx(statistic, abs=1e-8)
    assert math.isnan(tested.p_value)
    # With little sign of a change, room for larger changes only costs.
    factors = [row["log_bayes_factor"] for row in tested.sensitivity]
    assert factors == sorted(factors, reverse=True)

    table = sb.compare({"dummy": dummy, "shift": model}, seed=1)
    rows = {row["model"]: row for row in table}
    odds = math.log(rows["shift"]["probability"] / rows["dummy"]["probability"])
    assert odds == pytest.approx(log_evidence(model) - null, abs=0.02)
    assert table[0]["log_bayes_factor"] == 0 > table[1]["log_bayes_factor"]


@pytest.mark.long
def test_another_tree_seed_and_fraction_compile_nothing(compilations):
    for seed, model in enumerate([small_model(), table1_model(sampling=0.7)]):
        compilations.clear()
        sb.test(model, replicates=5 + seed, seed=seed)
    assert not compilations


@pytest.mark.long
def test_the_dolphins_shifted(whales):
    tested = sb.test(sb.Model(whales, [sb.Shift(DOLPHINS, 14.3)]), replicates=19, seed=1)
    assert tested.converged
    assert tested.log_bayes_factor > 3
    assert tested.p_value == 1 / 20


def test_the_right_nulls():
    named = hypotheses(small_model(), "both")
    assert (named.null.parameters.tied, len(named.null.shifts)) == (DUMMY, 1)
    one = hypotheses(small_model(), "extinction")
    assert one.shift.parameters.tied == {"lambda_S": "lambda_M"}
    assert (one.null.parameters.tied, one.changed) == (DUMMY, ("mu_S",))
    shift = sb.Shift(lineage="any", age=3)
    general = hypotheses(sb.Model(sb.parse_tree(SMALL), [shift], fixed={"mu_M": 0}), "speciation")
    assert (general.null.shifts, general.null.parameters.fixed) == ((), {"mu_M": 0})
    assert general.shift.parameters.free_names == ("lambda_M", "lambda_S")


@pytest.mark.parametrize(
    ("changes", "change", "message"),
    [
        ({}, "turnover", "Unknown change"),
        ({"shifts": []}, "both", "no shift to test"),
        ({"shifts": [sb.Shift(lineage="unobserved", age=2)], "condition": None}, "both", "'any'"),
        ({"fixed": {"mu_S": 0}}, "both", "mu_S must be free"),
        ({"tied": {"mu_S": "mu_M"}}, "extinction", "Free one"),
    ],
)
def test_bad_tests(changes, change, message):
    with pytest.raises(sb.InputError, match=message):
        sb.test(small_model().replace(**changes), change=change)


@pytest.mark.parametrize(
    ("changes", "aspect"),
    [
        ({"shifts": []}, "what they give the probability of"),
        ({"shifts": [sb.Shift("e", 2.5)]}, "what they give the probability of"),
        ({"condition": "all"}, "the conditioning"),
        ({"likelihood": "recompute"}, "the likelihood"),
        ({"sampling": 0.5}, "the sampling fraction"),
        ({"stem_age": 12}, "the stem age"),
        ({"tree": sb.parse_tree(SMALL.replace("f:2,g:2):2", "f:1,g:1):3"))}, "the tree"),
    ],
)
def test_models_that_cannot_be_compared(changes, aspect):
    with pytest.raises(sb.InputError, match=f"differ in {aspect}"):
        sb.compare({"one": small_model(), "other": small_model().replace(**changes)})


def test_any_lineage_can_be_compared_with_no_shift():
    tree = sb.parse_tree(SMALL)
    dummy = sb.Model(tree, [sb.Shift(lineage="any", age=3)], fixed=RATES | {"lambda_S": 0.4})
    none = sb.Model(tree, fixed={"lambda_M": 0.4, "mu_M": 0.1})
    table = sb.compare({"dummy": dummy, "none": none})
    assert [row["probability"] for row in table] == pytest.approx([0.5, 0.5])
