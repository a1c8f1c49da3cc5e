"""Simulating and fitting diversity dependence."""

import json
import math
import os
import pickle
import random
from itertools import product

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import shiftbayes as sb
from shiftbayes.inference.hypotheses import hypotheses
from shiftbayes.inference.replicates import replicates_of, scenario_of
from shiftbayes.model.refinement import comparison
from shiftbayes.simulation.competition import CountedRates, compete
from shiftbayes.simulation.forward import History
from tests.examples import DATA, DOLPHINS, small_model
from tests.test_diversity import LINEAR, MAIN, PARAMS, TREE
from tests.test_simulation import MAX_Z, scores, z_of_mean

TREES = int(os.environ.get("SHIFTBAYES_SCORE_TREES", "1000"))
SHARED = {"lambda_M": 0.6, "mu_M": 0.2, "lambda_S": 0.9, "mu_S": 0.1, "K": 6.3}
NESTED = MAIN | {"lambda_S1": 0.9, "mu_S1": 0.2, "K_S1": 6, "lambda_S2": 0.4, "mu_S2": 0.1}
EPOCHS = {"lambda_M1": 0.6, "mu_M1": 0.2, "K_M1": 5.3, "lambda_M2": 0.9, "mu_M2": 0.3, "K_M2": 15.1}


@pytest.mark.parametrize(
    ("params", "events", "options"),
    [
        (PARAMS, {"shift_age": 4}, {"rates": LINEAR, "sampling": 0.7}),
        (PARAMS, {"shift_age": 4}, {"rates": "power_speciation", "condition": "crown"}),
        (
            PARAMS,
            {"shift_age": 4},
            {"rates": "power_extinction", "condition": "all", "stem_age": 10},
        ),
        (SHARED, {"shift_age": 4}, {"rates": LINEAR, "shared_diversity": True}),
        (
            NESTED,
            {"shift_age": [6, 3], "within": {"S2": "S1"}},
            {"rates": {"M": "linear_extinction", "S1": LINEAR}},
        ),
        (EPOCHS, {}, {"rates": "linear_speciation_zero_at_K", "epochs": [4]}),
    ],
)
@pytest.mark.long
def test_the_mean_score_is_zero(params, events, options, float64):
    events = events | {"crown_age": None if "stem_age" in options else 10}
    runs = [sb.simulate(params, **events, **options, seed=1, replicate=n) for n in range(TREES)]
    lost = [sb.Shift(lineage="unobserved", age=4)] if "shift_age" in events else []
    models = (sb.Model(run.tree, run.shifts or lost, hidden_species=32, **options) for run in runs)
    truth = sb.Model(runs[0].tree, runs[0].shifts or lost, **options).parameters.free_values(params)
    z = z_of_mean(scores(models, np.array(truth, float)))
    print(f"{options}, {events}: z = {z.round(2)}")
    assert abs(z).max() < MAX_Z


@pytest.mark.parametrize("name", ["power_speciation", "power_extinction"])
@pytest.mark.long
def test_the_conditioning_of_a_power_law_against_unconditioned_runs(name):
    model, rng, met = small_model(4, rates=name), random.Random(1), []
    rates = {regime: CountedRates(pair, PARAMS) for regime, pair in model.laws.items()}
    for _ in range(10 * TREES):
        history, main, shifted = History(2, 10**6, rng), {"M": [0, 1]}, {"S": []}
        compete(history, main, rates, 10, 4)
        if happened := bool(main["M"]):
            shifted["S"].append(main["M"].pop(rng.randrange(len(main["M"]))))
        compete(history, main, rates, 4, 0)
        compete(history, shifted, rates, 4, 0)
        both = happened and history.ancestors(main["M"] + shifted["S"]) >= {0, 1}
        met.append([both, both and bool(shifted["S"])])
    none, *others = (
        model.replace(condition=condition).log_likelihood(PARAMS)
        for condition in ("none", "crown", "subclade")
    )
    expected = np.exp(none - np.array(others))
    print(f"{name}, Pc0 and Pc1 = {expected.round(4)}: z = {z_of_mean(met, expected).round(2)}")
    assert abs(z_of_mean(met, expected)).max() < MAX_Z


@pytest.mark.long
def test_the_maximum_for_the_cetaceans(whales):
    model = sb.Model(whales, [sb.Shift(DOLPHINS, 14.3211)], rates=LINEAR, condition="all")
    best = sb.maximize(model)
    assert best.log_likelihood >= -264.6591  # DDD 5.2.4 reaches -264.659077
    assert model.log_likelihood(best.params) == pytest.approx(best.log_likelihood, abs=1e-6)
    assert [best.params["K_M"], best.params["K_S"]] == pytest.approx([77.5, 42.4], abs=0.2)


@pytest.mark.long
def test_a_maximum_on_a_kink_and_its_profile():
    """Without extinction, the likelihood rises with K until K is the number of tips."""
    tree = sb.parse_tree("(((a:8,b:8):1,(c:7,d:7):2):1,((e:6,f:6):2.5,g:8.5):1.5);")
    model = sb.Model(tree, rates=LINEAR)
    best = sb.maximize(model)
    assert [best.params["K_M"], best.params["mu_M"]] == pytest.approx([7, 0], abs=1e-4)

    turnovers = np.append(0, np.geomspace(1e-3, 0.9, 40))
    for end in best.intervals["K_M"]:
        grid = [
            (rate, rate * share, end) for rate in np.geomspace(0.3, 3, 50) for share in turnovers
        ]
        highest = comparison(model, np.array(grid))[0].max()
        assert highest == pytest.approx(best.log_likelihood - 1.9207, abs=0.01)


@pytest.mark.long
def test_a_power_law_that_runs_to_no_extinction(whales):
    with pytest.warns(sb.ConvergenceWarning, match="keeps rising on the way to mu_S = 0"):
        best = sb.maximize(
            sb.Model(
                whales,
                [sb.Shift(DOLPHINS, 14.3)],
                rates={"S": "power_extinction"},
                fixed={"lambda_M": 0.08, "mu_M": 0, "lambda_S": 0.26, "K_S": 44},
            ),
            starts=2,
        )
    assert best.intervals["mu_S"][0] == 0 < best.params["mu_S"] < 1e-6


@pytest.mark.long
def test_a_tree_that_speeds_up_has_no_capacity():
    tree = sb.parse_tree(
        "((((a:1,b:1):1,c:2):1,(d:0.5,e:0.5):2.5):7,((f:0.3,g:0.3):1.2,h:1.5):8.5);"
    )
    best = sb.maximize(sb.Model(tree, rates=LINEAR, fixed={"mu_M": 0}))
    constant = sb.maximize(sb.Model(tree, fixed={"mu_M": 0}))
    assert best.converged
    assert best.params["K_M"] == best.intervals["K_M"][1] == math.inf
    assert best.log_likelihood == pytest.approx(constant.log_likelihood, abs=1e-6)


@pytest.mark.parametrize(
    "capacity", [stats.lognorm(1.5, scale=12), stats.uniform(1, 5)], ids=["unbounded", "low"]
)
@pytest.mark.long
def test_the_posterior_and_the_evidence_against_quadrature(capacity):
    """K's floor is well inside its prior, which has a long tail or ends below the tree's size."""
    model = sb.Model(TREE, rates=LINEAR)
    priors = {
        "lambda_M": dist.Uniform(0.05, 1),
        "mu_M": dist.Uniform(0, 0.5),
        "K_M": dist.LogNormal(np.log(12), 1.5) if capacity.median() > 6 else dist.Uniform(1, 6),
    }
    shares = stats.qmc.Sobol(3, seed=1).random_base2(14)
    points = np.column_stack(
        [
            0.05 + 0.95 * shares[:, 0],
            0.5 * shares[:, 1],
            capacity.ppf(shares[:, 2]),
        ]
    )
    points = points[(points[:, 1] < points[:, 0]) & (points[:, 2] > 1)]
    weights = np.exp(comparison(model, points)[0])
    evidence = sb.marginal_likelihood(model, priors=priors, seed=1)
    assert evidence.log_value == pytest.approx(
        np.log(weights.mean()), abs=4 * evidence.error + 0.005
    )

    posterior = sb.sample(model, priors=priors, seed=1)
    assert posterior.attrs["converged"]
    summary = sb.summarize(posterior)["parameters"]
    for name, column in zip(MAIN, points.T, strict=True):
        below = weights @ (column < summary[name]["median"]) / weights.sum()
        assert below == pytest.approx(0.5, abs=MAX_Z * 0.5 / summary[name]["ess"] ** 0.5)
    assert (posterior["prior"]["mu_M"] <= posterior["prior"]["lambda_M"]).all()


def test_a_prior_that_leaves_no_room_for_the_tree():
    model = sb.Model(TREE, rates="linear_speciation_zero_at_K")
    with pytest.raises(sb.InputError, match="K_M is too small for the tree: it can be at most 6"):
        sb.sample(model, priors={"K_M": dist.Uniform(1, 6)})


@pytest.mark.long
def test_sampling_raises_a_bound_that_is_too_small():
    model = sb.Model(
        TREE, rates=LINEAR, sampling=0.3, hidden_species=32, fixed={"mu_M": 0, "K_M": 45}
    )
    posterior = sb.sample(model, seed=1)
    assert json.loads(posterior.attrs["record"])["settings"]["hidden_species"]["M"] > 32
    assert posterior.attrs["converged"]


def test_the_nulls():
    model = small_model(rates=LINEAR)
    dummy = hypotheses(model, "both")
    assert dummy.null.parameters.tied == {"lambda_S": "lambda_M", "mu_S": "mu_M", "K_S": "K_M"}
    assert "separate count" in dummy.null_name
    assert hypotheses(model, "speciation").changed == ("lambda_S", "K_S")
    assert hypotheses(model, "diversity").null.parameters.names == tuple(
        n for n in PARAMS if "K" not in n
    )
    assert hypotheses(model, "diversity", ["S"]).null.dependent == ["M"]
    assert hypotheses(small_model(rates={"S": LINEAR}), "both").null.dependent == []
    assert hypotheses(sb.Model(TREE, rates=LINEAR), "both").null_name == "constant rates"
    assert hypotheses(sb.Model(TREE, rates=LINEAR, epochs=[5]), "both").changed == (
        "lambda_M2",
        "K_M2",
        "mu_M2",
    )
    assert hypotheses(model.replace(shared_diversity=True), "both").null_name == "a dummy shift"
    anywhere = hypotheses(
        model.replace(shifts=[sb.Shift(lineage="any", age=5)], condition=None), "both"
    )
    assert (anywhere.null_name, anywhere.nested) == ("no shift", False)
    for options in ({"shared_diversity": True}, {"tied": {"K_S": "K_M"}}):
        assert hypotheses(model.replace(**options), "diversity").nested
        assert not hypotheses(model.replace(**options), "diversity", ["M"]).nested
    with pytest.raises(sb.InputError, match="none to test"):
        hypotheses(small_model(), "diversity")


def test_replicates_have_their_own_missing_species():
    model = small_model(rates=LINEAR, missing={"M": 3})
    scenario = scenario_of(model, PARAMS)
    again = [replicates_of([model], scenario, 1, number)[0] for number in range(200)]
    assert not any(one.missing["S"] for one in again)
    missing = np.array([one.missing["M"] for one in again])
    tips = np.array([sum(label[0] == "M" for label in one.tree.labels) for one in again])
    assert (missing + tips).max() <= 14  # where speciation stops
    # Six of nine are sampled, and a few more because the tree must have both crown lineages.
    assert 0.2 < missing.sum() / (missing + tips).sum() < 0.36


@pytest.mark.long
def test_the_bootstrap():
    tree = sb.simulate(MAIN | {"mu_M": 0, "K_M": 20}, rates=LINEAR, crown_age=15, seed=1).tree
    fit = sb.bootstrap(sb.Model(tree, rates=LINEAR, fixed={"mu_M": 0}), replicates=30, seed=1)
    assert fit.failures == 0
    assert 15 < fit.intervals["K_M"][0] <= fit.maximum.params["K_M"] <= fit.intervals["K_M"][1] < 40


@pytest.mark.parametrize(
    ("shifts", "options"),
    [
        (
            [sb.Shift(lineage="any", age=4)],
            {"rates": {"S": LINEAR}, "fixed": {"mu_M": 0.1, "mu_S": 0.1, "lambda_S": 0.9}},
        ),
        (
            [sb.Shift(["S1", "S2"], 4)],
            {
                "rates": LINEAR,
                "shared_diversity": True,
                "condition": "none",
                "fixed": {"mu_M": 0, "mu_S": 0},
            },
        ),
        ([], {"missing": 10}),
    ],
    ids=["unnamed", "shared", "counts"],
)
@pytest.mark.long
def test_other_questions_are_maximised_too(shifts, options):
    model = sb.Model(sb.read_tree(DATA / "sim30.nwk"), shifts, **options)
    best = sb.maximize(model, starts=2)
    assert model.log_likelihood(best.params) == pytest.approx(best.log_likelihood, abs=1e-6)
    for name, factor in product(model.parameters.free_names, (0.99, 1.01)):
        nearby = model.log_likelihood(best.params | {name: factor * best.params[name]})
        assert nearby <= best.log_likelihood + 1e-6
    assert pickle.loads(pickle.dumps(model)).settings == model.settings
    regimes = sb.diversity_through_time(model, best.params)["regimes"]
    today = sum(counts["species"][-1] for counts in regimes.values())
    if "lineages" in best.record:
        assert today == pytest.approx(
            sum(c["size"] * c["probability"] for c in best.record["lineages"]), abs=1e-4
        )
    else:
        assert today == pytest.approx(30 + options.get("missing", 0))
