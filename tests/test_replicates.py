"""Batches of fits, the bootstraps and the predictive check."""

import math
import warnings

import numpy as np
import pytest
from scipy import stats

import shiftbayes as sb
from shiftbayes.inference.hypotheses import hypotheses
from shiftbayes.inference.likelihood_ratio import likelihood_ratio
from tests.examples import RATES, small_model, table1_model


@pytest.mark.long
def test_a_batch_gives_what_single_fits_do():
    runs = [
        sb.simulate(RATES, crown_age=9, shift_age=3, condition="all", seed=1, replicate=n)
        for n in range(70)
    ]
    models = [sb.Model(run.tree, run.shifts, condition="all") for run in runs]
    models.insert(3, small_model(fixed=RATES))
    unidentified = 0
    for model, estimate in zip(models, sb.maximize_many(iter(models)), strict=True):
        with warnings.catch_warnings(action="ignore", category=sb.ConvergenceWarning):
            best = sb.maximize(model)
        assert estimate.log_likelihood == pytest.approx(best.log_likelihood, abs=1e-7)
        assert estimate.params == pytest.approx(best.params, abs=1e-4, nan_ok=True)
        unidentified += not best.converged
    assert unidentified


@pytest.mark.long
def test_the_bootstrap_of_pure_birth_against_a_closed_form():
    tree = sb.simulate({"lambda_M": 0.25, "mu_M": 0}, crown_age=10, seed=2).tree
    found = sb.bootstrap(sb.Model(tree, fixed={"mu_M": 0}), replicates=2000, seed=1)
    # Under pure birth, the estimate is the number of splits over the length.
    others = (
        sb.simulate(found.maximum.params, crown_age=10, seed=9, replicate=n) for n in range(4000)
    )
    expected = [(run.tree.tips - 2) / (10 + run.tree.split_ages().sum()) for run in others]
    estimates, truth = found.replicates["lambda_M"], found.maximum.params["lambda_M"]
    assert stats.ks_2samp(estimates, expected).pvalue > 1e-5
    error = np.std(expected) * math.sqrt(1 / 2000 + 1 / 4000)
    assert found.bias["lambda_M"] == pytest.approx(np.mean(expected) - truth, abs=4.5 * error)
    lower, upper = found.intervals["lambda_M"]
    assert np.mean((lower <= estimates) & (estimates <= upper)) == pytest.approx(0.95, abs=0.002)


@pytest.mark.long
def test_p_values_are_uniform_under_a_dummy_shift():
    """A quick version of the check in calibration/."""
    dummy = {"lambda_M": 0.4, "mu_M": 0.1, "lambda_S": 0.4, "mu_S": 0.1}
    p_values = []
    for number in range(80):
        run = sb.simulate(dummy, crown_age=10, shift_age=6, seed=1, replicate=number)
        question = hypotheses(sb.Model(run.tree, run.shifts), "both")
        p_values.append(likelihood_ratio(question, 9, number).p_value)
    assert np.mean(p_values) == pytest.approx(0.55, abs=4 * math.sqrt(0.0825 / 80))


@pytest.mark.long
def test_an_unknown_age_has_a_p_value_where_the_null_is_flat_in_it():
    dummy = {"lambda_M": 0.3, "mu_M": 0.05, "lambda_S": 0.3, "mu_S": 0.05}
    run = sb.simulate(dummy, crown_age=10, shift_age=5, seed=1)
    question = hypotheses(sb.Model(run.tree, [sb.Shift(run.shifts[0].tips)]), "both")
    assert next(sb.maximize_many([question.null])).params["mu_M"] == 0
    ratio = likelihood_ratio(question, 19, 1)
    assert (ratio.replicates, ratio.fault) == (19, "")


@pytest.mark.long
def test_trees_too_large_to_simulate_give_no_p_value():
    model = small_model(fixed={"lambda_M": 3, "mu_M": 0})
    ratio = likelihood_ratio(hypotheses(model, "both"), 10, 1)
    assert math.isnan(ratio.p_value)
    assert "too large" in ratio.fault


@pytest.mark.long
def test_the_predictive_check_passes_the_truth_and_catches_a_misfit():
    model = table1_model()
    check = sb.posterior_predictive(model, sb.sample(model, seed=1), replicates=400, seed=1)
    lineages = check["lineages"]
    assert (lineages["observed"][0], lineages["observed"][-1]) == (2, 75)
    assert check["clade_size"]["observed"] == model.shifts[0].size
    assert min(check["tips"]["tail"], check["clade_size"]["tail"]) > 0.05

    # All the splits are early, which constant rates cannot give.
    tree = model.tree
    burst = sb.DatedTree(tree.parents, np.where(tree.ages > 0, 9 + tree.ages / 10, 0), tree.labels)
    misfit = sb.Model(burst, [sb.Shift(["S2", "S13"], 9.4)])
    check = sb.posterior_predictive(misfit, sb.sample(misfit, seed=1), replicates=400, seed=1)
    assert min(check["lineages"]["tail"]) < 0.01


@pytest.mark.long
def test_a_likelihood_without_an_upper_bound_gives_no_estimate():
    """The D-E likelihood counts every hidden species, so on two tips it grows with turnover."""
    tree = sb.parse_tree("((a:1,b:1):9,c:10);")
    model = sb.Model(tree, [sb.Shift(["a", "b"], 7)], likelihood="recompute")
    assert math.isnan(next(sb.maximize_many([model])).params["lambda_M"])
