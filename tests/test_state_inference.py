"""Fitting BiSSE, from Python and from the command line."""

import csv
import json
import math
import subprocess
import sys

import numpy as np
import numpyro.distributions as dist
import pytest
import xarray
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

import shiftbayes as sb
from shiftbayes.cli.app import app
from tests import state_twin

RATES = [0.3, 0.6], [0.05, 0.05], [[0, 0.1], [0.1, 0]]
TREE, STATES = state_twin.simulate(RATES, [1, 0.7], 8.0, 0, np.random.default_rng(3))
# Two free parameters throughout, so that the tests share their programs.
FIXED = {"lambda_0": 0.3, "mu_0": 0.05, "mu_1": 0.05}
SETTINGS = {"sampling": [1, 0.7], "fixed": FIXED, "tied": {"q_1_0": "q_0_1"}}
MODEL = sb.StateModel(TREE, STATES, **SETTINGS)
OPTIONS = [f"--fix={name}={value}" for name, value in FIXED.items()]
OPTIONS += ["--tie", "q_1_0=q_0_1", "--sampling", "0=1", "--sampling", "1=0.7"]


def at(speciation, transition, model=MODEL):
    return model.log_likelihood({"lambda_1": abs(speciation), "q_0_1": abs(transition)})


def test_the_maximum_and_its_intervals():
    best = sb.maximize(MODEL)
    options = {"xatol": 1e-7, "fatol": 1e-10}
    plain = minimize(lambda x: -at(*x), [0.5, 0.1], method="Nelder-Mead", options=options)
    assert best.converged
    assert best.log_likelihood == pytest.approx(-plain.fun, abs=1e-6)
    assert [best.params["lambda_1"], best.params["q_1_0"]] == pytest.approx(plain.x, rel=1e-3)
    for end in best.intervals["q_0_1"]:
        profile = minimize(lambda x, end=end: -at(x[0], end), [0.5], method="Nelder-Mead")
        assert best.log_likelihood + profile.fun == pytest.approx(1.9207, abs=1e-3)


@pytest.mark.long
def test_a_trait_without_signal_has_no_finite_transition():
    alternating = {label: number % 2 for number, label in enumerate(TREE.labels)}
    model = MODEL.replace(states=alternating)
    with pytest.warns(sb.ConvergenceWarning, match="does not identify q_0_1.*counts as infinite"):
        best = sb.maximize(model, starts=2)
    assert best.intervals["q_0_1"][1] == math.inf
    expected = at(best.params["lambda_1"], 30 * model.typical_rate, model)
    assert best.log_likelihood == pytest.approx(expected, abs=1e-6)


@pytest.fixture(scope="module")
def grid():
    """Points, and the log of each one's prior mass times likelihood."""
    priors = sb.default_priors(MODEL)
    logs = np.linspace(-3, 1, 30), np.linspace(-7, 1.5, 40)
    points = np.exp(np.stack(np.meshgrid(*logs), -1).reshape(-1, 2))
    masses = np.array([at(*point) for point in points]) + np.log(points).sum(axis=1)
    for prior, values in zip(priors.values(), points.T, strict=True):
        masses += np.asarray(prior.log_prob(values))
    return points, masses + sum(np.log(one[1] - one[0]) for one in logs)


@pytest.mark.long
def test_the_marginal_likelihood(grid):
    found = sb.marginal_likelihood(MODEL, seed=1)
    assert found.log_value == pytest.approx(logsumexp(grid[1]), abs=4 * found.error)


def test_only_models_of_the_same_states_are_compared():
    other = MODEL.replace(states=STATES | {TREE.labels[0]: None})
    for rival in (other, sb.Model(TREE), MODEL.replace(sampling=1)):
        with pytest.raises(sb.InputError, match="cannot be compared"):
            sb.compare({"states": MODEL, "rival": rival})


@pytest.mark.parametrize(
    "analysis",
    [
        sb.test,
        sb.bootstrap,
        lambda model: sb.posterior_predictive(model, None),
        lambda model: sb.diversity_through_time(model, {}),
        lambda model: list(sb.maximize_many([model])),
    ],
)
def test_what_cannot_take_states_says_so(analysis):
    with pytest.raises(sb.InputError, match="cannot take a StateModel"):
        analysis(MODEL)


@pytest.mark.long
def test_priors_beyond_the_first_panels_refine_them():
    priors = {"lambda_1": dist.LogNormal(-0.5, 0.5), "q_0_1": dist.LogNormal(math.log(12), 0.05)}
    assert not MODEL.is_accurate(np.array([0.6, 12.0]), 1.0)
    with pytest.warns(sb.ConvergenceWarning, match="effective size|R-hat"):
        posterior = sb.sample(MODEL, priors=priors, seed=1, chains=2, warmup=100, max_draws=100)
    result = sb.summarize(posterior)
    assert result["sampler"]["divergences"] == 0
    # So far out, the likelihood is all but flat beside this prior.
    row = result["parameters"]["q_0_1"]
    assert row["estimate"] == pytest.approx(12, abs=4 * 0.6 / math.sqrt(row["ess"]))


@pytest.fixture
def command(tmp_path):
    (tmp_path / "tree.nwk").write_text(sb.to_newick(TREE))
    rows = "".join(f"{tip},x,{state}\n" for tip, state in STATES.items())
    (tmp_path / "traits.csv").write_text("tip,other,habit\n" + rows)
    files = [tmp_path / "tree.nwk", "--states", tmp_path / "traits.csv", "--trait", "habit"]
    return list(map(str, ["fit", *files, "--out", tmp_path / "out"]))


def run(*arguments):
    program = [sys.executable, "-m", "shiftbayes", *arguments]
    done = subprocess.run(program, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.long
def test_the_posterior_and_its_files(command, grid, tmp_path):
    printed, out = run(*command, *OPTIONS, "--seed", "1", "--draws", "600"), tmp_path / "out"
    result = json.loads((out / "result.json").read_text())
    for name, mean in zip(("lambda_1", "q_0_1"), softmax(grid[1]) @ grid[0], strict=True):
        row = result["parameters"][name]
        assert row["estimate"] == pytest.approx(mean, abs=4 * row["sd"] / math.sqrt(row["ess"]))
    draws = xarray.load_datatree(out / "posterior.nc")["posterior"]
    derived = {
        row["name"]: row for row in csv.DictReader((out / "derived.csv").read_text().split())
    }
    assert float(derived["change_net_1"]["estimate"]) == pytest.approx(
        draws["lambda_1"].mean().item() - 0.3
    )
    assert result["settings"]["sampling"] == {"0": 1, "1": 0.7}
    for text in (printed, (out / "report.html").read_text(encoding="utf-8")):
        assert "does not show that the trait caused it" in text


@pytest.mark.long
def test_maximum_likelihood_from_the_command_line(command):
    options = ["--method", "ml", "--root", "1=0.2,0=0.8", "--condition", "none", "--json"]
    gone, *kept = TREE.labels
    result = json.loads(run(*command, *OPTIONS, *options, "--drop", gone))
    tree, states = sb.drop_tips(TREE, [gone]), {tip: STATES[tip] for tip in kept}
    model = MODEL.replace(tree=tree, states=states, root=[0.8, 0.2], condition_on_survival=False)
    estimates = (result["parameters"][name]["estimate"] for name in ("lambda_1", "q_0_1"))
    assert result["log_likelihood"] == pytest.approx(at(*estimates, model), abs=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--shift", "t0,t1", "--stem-age", "0"], "--shift or --stem-age"),
        (["--method", "ml", "--bootstrap", "5"], "--bootstrap"),
        (["--condition", "all"], "'crown' or 'none'"),
        (["--sampling", "clades.txt"], "sister clades"),
        (["--sampling", "t0,t1=0.5"], "sister clades"),
        (["--sampling", "Beta(2,2)"], "no prior"),
        (["--sampling", "0.5", "--sampling", "1=0.5"], "one fraction for all"),
        (["--root", "2"], "Unknown root"),
    ],
)
def test_options_that_are_refused(command, options, message, monkeypatch):
    monkeypatch.setattr("shiftbayes.cli.analysis.use_compile_cache", lambda: None)
    with pytest.raises(sb.InputError, match=message):
        app([*command, *options], standalone_mode=False)


def test_a_root_needs_states():
    with pytest.raises(sb.InputError, match="without --states"):
        app(["fit", "tree.nwk", "--root", "flat"], standalone_mode=False)
