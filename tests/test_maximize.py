import math

import numpy as np
import pytest
from scipy.optimize import minimize

import shiftbayes as sb
from shiftbayes.inference.surface import Ascent
from tests.examples import DATA, DOLPHINS, NAMES, RATES, SMALL, small_model, table1_model

HALF_CHI_SQUARED = 1.920729410347062


def by_scipy(model, held):
    """The maximum over the rates that are not held, found without our optimiser or gradients."""
    names = [name for name in NAMES if name in model.parameters.free_names and name not in held]

    def minus(values):
        return -model.log_likelihood(held | dict(zip(names, values, strict=True)))

    bounds = [(1e-6 if "lambda" in name else 0, None) for name in names]
    options = {"method": "L-BFGS-B", "bounds": bounds, "options": {"ftol": 1e-14, "gtol": 1e-7}}
    return -min(minimize(minus, np.full(len(names), x), **options).fun for x in (0.2, 1.5))


def test_the_cetaceans(whales):
    best = sb.maximize(sb.Model(whales, [sb.Shift(DOLPHINS, 14.3)], condition="all"))
    assert best.params["lambda_M"] == pytest.approx(0.07643, abs=5e-6)
    assert best.params["lambda_S"] == pytest.approx(0.21727, abs=5e-6)
    assert best.params["mu_M"] == best.params["mu_S"] == 0
    assert best.log_likelihood == pytest.approx(-270.6228, abs=5e-5)
    assert best.aic == 8 - 2 * best.log_likelihood
    assert (best.status, best.converged) == ("converged", True)


def test_the_maximum_that_sls_finds():
    best = sb.maximize(table1_model(condition="all"))
    assert best.log_likelihood == pytest.approx(-139.475915, abs=1e-5)


def test_pure_birth_has_a_closed_form():
    model = sb.Model(sb.parse_tree(SMALL), fixed={"mu_M": 0})
    best = sb.maximize(model, level=0.9)
    assert best.params == {"lambda_M": pytest.approx(6 / 44), "mu_M": 0}
    assert best.aic == 2 - 2 * best.log_likelihood
    for end in best.intervals["lambda_M"]:
        fall = best.log_likelihood - (6 * math.log(end) - 44 * end)
        assert fall == pytest.approx(2.705543 / 2, abs=1e-5)


@pytest.mark.parametrize("replicate", range(6))
def test_maxima_and_intervals_against_scipy(replicate):
    truth = dict(zip(NAMES, (0.8, 0.55, 1.5, 0.8), strict=True))
    options = {"condition": "all", "sampling": 0.6}
    run = sb.simulate(truth, crown_age=10, shift_age=5, **options, seed=4, replicate=replicate)
    model = sb.Model(run.tree, run.shifts, **options)
    best = sb.maximize(model)
    assert best.log_likelihood == pytest.approx(model.log_likelihood(best.params), abs=1e-10)
    assert best.log_likelihood == pytest.approx(by_scipy(model, {}), abs=1e-6)
    for name, (lower, upper) in best.intervals.items():
        assert lower <= best.params[name] < upper
        for end in (lower, upper):
            fall = best.log_likelihood - by_scipy(model, {name: end})
            if end == 0:
                assert fall < HALF_CHI_SQUARED
            else:
                assert fall == pytest.approx(HALF_CHI_SQUARED, abs=1e-4)


@pytest.mark.long
def test_an_unknown_age_against_a_grid_of_known_ones():
    tree = sb.read_tree(DATA / "sim30.nwk")
    model = sb.Model(tree, [sb.Shift(["S1", "S2"])], condition="all")
    best, age = sb.maximize(model), model.parameters["age_S"]
    assert age.jumps
    grid = [*np.linspace(age.lower, age.upper, 25), *age.jumps, *(np.array(age.jumps) - 1e-9)]
    fits = [sb.maximize(sb.Model(tree, [sb.Shift(["S1", "S2"], s)], condition="all")) for s in grid]
    values = np.array([fit.log_likelihood for fit in fits])
    assert best.log_likelihood == pytest.approx(values.max(), abs=1e-5)
    high = np.array(grid)[values > best.log_likelihood - HALF_CHI_SQUARED]
    spacing = (age.upper - age.lower) / 24
    assert best.intervals["age_S"] == pytest.approx((high.min(), high.max()), abs=spacing)
    for name in ("lambda_M", "lambda_S"):
        upper = best.intervals[name][1]
        profile = max(by_scipy(model, {name: upper, "age_S": s}) for s in [grid[0], *grid[24:]])
        assert best.log_likelihood - profile == pytest.approx(HALF_CHI_SQUARED, abs=1e-3)


@pytest.mark.long
def test_tied_rates():
    model = table1_model(tied={"mu_S": "mu_M"})
    best = sb.maximize(model)
    assert best.params["mu_S"] == best.params["mu_M"]
    assert best.intervals["mu_S"] == best.intervals["mu_M"]
    assert best.aic == pytest.approx(6 - 2 * by_scipy(model, {}), abs=1e-5)


@pytest.mark.parametrize("scale", [1000, 1e-6])
def test_the_unit_of_time_only_rescales_the_fit(scale):
    best, scaled = (sb.maximize(table1_model(scale=s, condition="all")) for s in (1, scale))
    for name in NAMES:
        assert scaled.params[name] * scale == pytest.approx(best.params[name], rel=1e-5)
        interval = np.array(scaled.intervals[name]) * scale
        assert interval == pytest.approx(best.intervals[name], rel=1e-5)


def test_a_new_tree_compiles_nothing(compilations):
    sb.maximize(table1_model(condition="all"))
    compilations.clear()
    for crown_age, sampling in [(9, 1.0), (14, 0.5), (25, 0.9)]:
        options = {"condition": "all", "sampling": sampling}
        run = sb.simulate(RATES, crown_age=crown_age, shift_age=6, seed=5, **options)
        assert sb.maximize(sb.Model(run.tree, run.shifts, **options)).converged
    assert run.tree.tips > 500
    assert not compilations
    # The count does see a compilation: no other test asks this question.
    small_model(fixed={"lambda_S": 1, "mu_S": 1}).log_likelihood({"lambda_M": 1, "mu_M": 1})
    assert compilations


def test_rates_that_the_tree_cannot_identify_have_no_estimate():
    with pytest.warns(sb.ConvergenceWarning, match="lambda_S and mu_S"):
        best = sb.maximize(small_model(tips="e", condition="all"))
    assert (best.status, best.converged) == ("unidentified", False)
    assert math.isnan(best.params["mu_S"])
    assert best.intervals["mu_S"] == (0, math.inf)


def test_an_unknown_age_does_not_hide_that(whales):
    with pytest.warns(sb.ConvergenceWarning):
        best = sb.maximize(sb.Model(whales, [sb.Shift("Sousa_chinensis")], condition="all"))
    assert math.isnan(best.params["mu_S"])


def test_a_search_that_does_not_converge_raises(monkeypatch):
    run = Ascent.run
    monkeypatch.setattr(Ascent, "run", lambda *args: run(*args)._replace(converged=False))
    with pytest.raises(sb.FitError, match="No maximum"):
        sb.maximize(table1_model(condition="all"))
