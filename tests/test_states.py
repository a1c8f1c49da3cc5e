"""The likelihood of BiSSE and MuSSE."""

import json
import math
import pickle
import subprocess
import sys

import jax
import numpy as np
import numpyro.distributions as dist
import pytest

import shiftbayes as sb
from shiftbayes.model.state_files import read_states
from tests import state_twin
from tests.examples import DATA, value_and_gradient
from tests.state_twin import params_of

CASES = json.loads((DATA / "states.json").read_text())
TREE, STATES = sb.parse_tree(CASES[0]["newick"]), CASES[0]["states"]
RATES = ([0.3, 0.6], [0.1, 0.2], [[0, 0.08], [0.15, 0]])
PARAMS = params_of(*RATES)
NOTE = params_of([0.1, 0.2], [0.03, 0.03], [[0, 0.01], [0.01, 0]])


def ladder(ages):
    text, below = "t0", 0.0
    for number, age in enumerate(ages, 1):
        text, below = f"({text}:{age - below!r},t{number}:{age!r})", age
    return sb.parse_tree(text + ";", allow_polytomies=True)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_reference(case):
    settings = {key: case[key] for key in ("sampling", "root", "condition_on_survival")}
    model = sb.StateModel(sb.parse_tree(case["newick"]), case["states"], **settings)
    found = model.log_likelihood(
        params_of(case["speciation"], case["extinction"], case["transition"])
    )
    assert found == pytest.approx(case["log_likelihood"], abs=case["tolerance"])


def test_diversitree_agrees_on_a_thousand_tips():
    """Its make.bisse, version 0.10.1, with the stepper rk8pd and a tolerance of 1e-9."""
    model = sb.StateModel(
        sb.read_tree(DATA / "states1000.nwk"), read_states(DATA / "states1000.csv")
    )
    assert model.log_likelihood(NOTE) == pytest.approx(-3162.68574394629, abs=1e-7)


def test_the_extinction_probabilities_of_beaulieus_note():
    tree, states = sb.parse_tree("(L:20,(A:10,B:10):10);"), {"L": 0, "A": 0, "B": 1}

    def extinction(sampling, ages):
        model = sb.StateModel(tree, states, sampling=sampling)
        return model.extinction_probabilities(NOTE, ages)

    def by_the_right_clade(sampling):
        return extinction(1 - extinction(sampling, 10), 10)

    left = extinction(0.5, 20)
    assert left == pytest.approx([0.3453536, 0.1793776], abs=1e-6)
    assert by_the_right_clade(0.5) == pytest.approx(left, abs=1e-9)
    assert by_the_right_clade(0.25) == pytest.approx([0.4846120, 0.2302622], abs=1e-6)
    assert extinction([0.5, 0.25], [[0, 0, 0]]) == pytest.approx(np.full((1, 3, 2), [0.5, 0.75]))


def test_extinction_is_refined_far_beyond_the_crown():
    ages = np.array([0.01, 3, 400])
    params = params_of([2, 2], [2, 2], [[0, 0.5], [0.5, 0]])
    found = sb.StateModel(TREE, STATES).extinction_probabilities(params, ages)
    assert found[:, 1] == pytest.approx(2 * ages / (1 + 2 * ages), abs=1e-8)


@pytest.mark.parametrize(
    ("rates", "sampling", "root"),
    [
        (RATES, [0.8, 0.5], "equilibrium"),
        (([0.3, 0.3], [0.1, 0.1], [[0, 1e-9], [3e-9, 0]]), [1, 1], "equilibrium"),
        (([0.3, 0.6], [0.1, 0.2], [[0, 25], [9, 0]]), [1, 0.1], "observed"),
        (([20, 31], [19.9, 32], [[0, 0.1], [0.4, 0]]), [1, 1], "flat"),
        (([4, 0.6], [0.1, 0.2], [[0, 0.08], [0.15, 0]]), [1e-9, 1e-4], "observed"),
        (([0.3, 0], [0, 0], [[0, 0.08], [0, 0]]), [1, 1], [1, 0]),
        (([0.1, 0.2], [3, 9], [[0, 1e-7], [1, 0]]), [1, 1], [0.3, 0.7]),
    ],
    ids=["equilibrium", "rare", "fast", "turnover", "sparse", "zeros", "decline"],
)
def test_the_twin_agrees(rates, sampling, root):
    states = STATES | {"t5": None, "t4": (0, 1)}
    found = sb.StateModel(TREE, states, sampling=sampling, root=root)
    expected = state_twin.log_likelihood(TREE, states, rates, sampling, root)
    assert found.log_likelihood(params_of(*rates)) == pytest.approx(expected, abs=1e-7)


def test_ordered_states_on_short_branches_and_polytomies():
    tree = ladder([1e-7, 1e-3, 0.5, 0.5, 0.5, 0.5 + 1e-9, 2.0, 2.0])
    states = dict(zip(tree.labels, [0, 2, 0, (0, 2), 2, None, 0, 1, 2], strict=True))
    rates = [0.2, 0.5, 0.8], [0, 0.3, 0.2], [[0, 0.05, 0], [0.1, 0, 0.07], [0, 0.12, 0]]
    expected = state_twin.log_likelihood(tree, states, rates, [0.9, 0.6, 0.4], conditioned=False)
    model = sb.StateModel(tree, states, sampling=[0.9, 0.6, 0.4], condition_on_survival=False)
    assert model.log_likelihood(params_of(*rates)) == pytest.approx(expected, abs=1e-7)


def test_the_order_of_children_changes_nothing():
    rng = np.random.default_rng(1)

    def shuffled(node):
        children = rng.permutation(TREE.children(node)).tolist()
        lengths = [float(TREE.ages[node] - TREE.ages[child]) for child in children]
        inner = ",".join(map("{}:{!r}".format, map(shuffled, children), lengths))
        return f"({inner})" if children else TREE.clade_labels(node)[0]

    trees = [TREE, *(sb.parse_tree(shuffled(0) + ";") for _ in range(5))]
    assert len({tree.labels for tree in trees}) == 6
    values = [sb.StateModel(t, STATES, sampling=[0.8, 0.3]).log_likelihood(PARAMS) for t in trees]
    assert np.ptp(values) < 1e-12


def test_equal_rates_give_nees_likelihood():
    tree = sb.read_tree(DATA / "sim5000.nwk")
    model = sb.StateModel(tree, dict.fromkeys(tree.labels), sampling=0.4, state_names="ab")
    params = dict(zip(model.parameters.names, [0.5, 0.5, 0.3, 0.3, 0.02, 0.3], strict=True))
    expected = sb.Model(tree, sampling=0.4).log_likelihood({"lambda_M": 0.5, "mu_M": 0.3})
    assert model.log_likelihood(params) == pytest.approx(expected, abs=1e-7)


def test_a_large_polytomy_does_not_underflow():
    labels = [f"t{number}" for number in range(5000)]
    tree = sb.parse_tree(f"({','.join(f'{one}:1' for one in labels)});", allow_polytomies=True)
    states = {label: int(number < 2500) for number, label in enumerate(labels)}
    found = sb.StateModel(tree, states).log_likelihood(
        params_of([0.5, 0.5], [0.3, 0.3], [[0, 0.01], [0.01, 0]])
    )
    changed = -math.expm1(-0.02) / 2
    expected = sb.Model(tree).log_likelihood({"lambda_M": 0.5, "mu_M": 0.3})
    assert found == pytest.approx(expected + 2500 * math.log(changed * (1 - changed)), abs=1e-7)


def test_underflow_that_matters_is_an_error():
    """Without transitions the young splits favour one state by far more than exp(745)."""
    tree = ladder(np.linspace(1e-4, 1e-3, 60).tolist())
    model = sb.StateModel(tree, dict.fromkeys(tree.labels), root=1, state_names=[0, 1])
    model = model.replace(resolution=256)  # spares compiling every resolution on the way
    with pytest.raises(sb.InputError, match="too small for a 64-bit"):
        model.log_likelihood(params_of([1, 1e-7], [0, 0], np.zeros((2, 2))))


def test_states_that_cannot_arise():
    still = params_of([0.3, 0.6], [0.1, 0.2], np.zeros((2, 2)))
    assert sb.StateModel(TREE, STATES).log_likelihood(still) == -math.inf
    at_equilibrium = sb.StateModel(TREE, STATES, root="equilibrium")
    assert at_equilibrium.log_likelihood(PARAMS | {"q_1_0": 0}) == -math.inf
    with pytest.raises(sb.InputError, match="cannot arise"):
        sb.StateModel(TREE, STATES, root=1, fixed={"q_1_0": 0})


@pytest.mark.long
@pytest.mark.parametrize("root", ["observed", "equilibrium"])
@pytest.mark.parametrize("zeros", [[], [2, 3, 5]])
def test_gradients_on_a_ladder(root, zeros, float64):
    tree = ladder(np.linspace(0.1, 6, 40).tolist())
    states = {label: number // 3 % 2 for number, label in enumerate(tree.labels)}
    model = sb.StateModel(tree, states, root=root)
    point = np.array([0.6, 0.3, 0.1, 0.2, 0.08, 0.15])
    point[zeros] = 0

    def at(point):
        return model.log_likelihood(dict(zip(PARAMS, point, strict=True)))

    value, gradient = value_and_gradient(point, model.likelihood_function)
    steps = 1e-6 * np.eye(6)
    expected = [(4 * at(point + h) - at(point + 2 * h) - 3 * at(point)) / 2e-6 for h in steps]
    assert value == pytest.approx(at(point), abs=1e-10)
    assert gradient == pytest.approx(expected, rel=1e-5, abs=1e-5)


@pytest.mark.long
def test_the_mean_score_is_zero(float64):
    rng, scores = np.random.default_rng(2), []
    rates = [0.5, 0.9], [0.2, 0.3], [[0, 0.3], [0.2, 0]]
    point = np.array(list(params_of(*rates).values()))
    for _ in range(2000):
        tree, states = state_twin.simulate(rates, [0.8, 0.4], 2.0, 0, rng)
        model = sb.StateModel(tree, states, sampling=[0.8, 0.4], root=0, state_names=[0, 1])
        scores.append(value_and_gradient(point, model.likelihood_function)[1])
    errors = np.std(scores, axis=0) / math.sqrt(len(scores))
    assert np.all(abs(np.mean(scores, axis=0)) < 4 * errors)


@pytest.mark.long
def test_the_jax_likelihood_checks_itself(float64):
    model = sb.StateModel(TREE, STATES)
    transitions = [0.08, *np.geomspace(3, 30, 8), -0.1]
    batch = {name: np.full(10, value) for name, value in PARAMS.items()}
    batch["q_0_1"] = np.array(transitions)
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(model.jax_log_likelihood)))(batch)
    exact = np.array([model.log_likelihood(PARAMS | {"q_0_1": q}) for q in transitions[:-1]])
    refused = np.isnan(values[:-1])
    assert list(refused[[0, 1, -1]]) == [False, False, True]
    assert np.array_equal(np.isnan(gradients["mu_1"][:-1]), refused)
    assert np.all(refused | (abs(values[:-1] - exact) < 1e-4))
    assert values[-1] == -math.inf
    moved = model.log_likelihood(PARAMS | {"mu_1": 0.2 + 1e-6})
    assert gradients["mu_1"][0] == pytest.approx((moved - exact[0]) / 1e-6, rel=1e-4)


def test_names_and_settings_by_state():
    names = {0: "sea", 1: "land"}
    model = sb.StateModel(
        TREE,
        {tip: names[state] for tip, state in STATES.items()},
        sampling={"sea": 0.6, "land": 0.9},
        root="sea",
    )
    params = {"lambda_sea": 0.5, "lambda_land": 0.4, "mu_sea": 0.45, "mu_land": 0}
    params |= {"q_sea_land": 0.08, "q_land_sea": 0.15}
    copy = pickle.loads(pickle.dumps(model))
    assert copy.states == ("land", "sea")
    assert copy.log_likelihood(params) == pytest.approx(CASES[2]["log_likelihood"], abs=1e-7)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sampling": sb.CladeSampling([sb.Clade(["t5", "t6"], 0.25)], 0.5)}, "sister clades"),
        ({"sampling": [sb.Clade(["t5"], 0.25), sb.Clade(["t6"], 0.5)]}, "sister clades"),
        ({"sampling": "fractions.txt"}, "sister clades"),
        ({"sampling": dict.fromkeys(STATES, 0.5)}, "sister clades"),
        ({"sampling": {("t5", "t6"): 0.5}}, "sister clades"),
        ({"sampling": dist.Beta(2, 2)}, "no prior"),
        ({"sampling": {0: 0.5}}, "for each of the states"),
        ({"sampling": [0.5, 0]}, "of state 1 must be in"),
        ({"root": [0.5, 0.6]}, "add up to 1"),
        ({"root": 2}, "Unknown root"),
        ({"states": list(STATES.values())}, "mapping"),
        ({"states": STATES | {"t5": 0.5}}, "cannot be a state"),
        ({"states": STATES | {"t5": "?"}}, "is None"),
        ({"states": STATES | {"t55": 0}}, "t55"),
        ({"states": dict.fromkeys(STATES, 1)}, "at least two"),
        ({"states": {tip: tip for tip in STATES}}, "limit is 8"),
        ({"states": STATES | {"t5": "0_0"}}, "same name"),
        ({"state_names": [0, 2]}, "every state once"),
        ({"condition_on_survival": "none"}, "True or False"),
    ],
)
def test_bad_input(settings, message):
    with pytest.raises(sb.InputError, match=message):
        sb.StateModel(TREE, **{"states": STATES} | settings)


def test_other_models_do_not_load_the_ode_library():
    script = "import sys, shiftbayes.cli.app, shiftbayes.report.saving, shiftbayes as sb; "
    script += "sb.sample, sb.summarize; print('diffrax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
