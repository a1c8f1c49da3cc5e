"""The simulator and the likelihood share no formula, so their agreement tests both."""

import os

import jax
import numpy as np
import pytest

import shiftbayes as sb
from tests import twins
from tests.examples import NAMES, RATES, small_model

TREES = int(os.environ.get("SHIFTBAYES_SCORE_TREES", "2000"))
MAX_Z = 4  # a right likelihood fails one such comparison in 16,000
TRUTH = np.array([0.5, 0.3, 0.7, 0.25])
PARAMS = dict(zip(NAMES, TRUTH, strict=True))

score_of = jax.jit(jax.grad(lambda rates, likelihood: likelihood(rates)))


def scores(models, truth=TRUTH):
    return np.array([score_of(truth, model.likelihood_function) for model in models])


def z_of_mean(values, expected=0.0):
    values = np.asarray(values, float)
    return (values.mean(axis=0) - expected) / values.std(axis=0, ddof=1) * np.sqrt(len(values))


@pytest.mark.long
@pytest.mark.parametrize(("sampling", "stem_age"), [(1.0, None), (0.4, None), (0.7, 10.0)])
@pytest.mark.parametrize("condition", ["crown", "subclade", "all"])
def test_the_mean_score_is_zero(condition, sampling, stem_age, float64):
    options = {"condition": condition, "sampling": sampling, "stem_age": stem_age}
    origin = {"crown_age": None if stem_age else 10, "shift_age": 4}
    runs = [sb.simulate(PARAMS, **origin, **options, seed=1, replicate=n) for n in range(TREES)]
    # Under `crown` the shift may leave no tip, and such trees have the likelihood of eq. 22.
    lost = [sb.Shift(lineage="unobserved", age=4)]
    assert all(run.shifts for run in runs) == (condition != "crown")
    z = z_of_mean(scores(sb.Model(run.tree, run.shifts or lost, **options) for run in runs))
    print(f"{options}: z = {z.round(2)}")
    assert abs(z).max() < MAX_Z


@pytest.mark.long
@pytest.mark.parametrize(
    ("lineage", "condition"), [("any", "crown"), ("observed", "subclade"), ("observed", "all")]
)
def test_the_mean_score_is_zero_when_the_lineage_is_not_named(lineage, condition, float64):
    options = {"condition": condition, "sampling": 0.7}
    origin = {"crown_age": 10, "shift_age": 4}
    runs = (sb.simulate(PARAMS, **origin, **options, seed=6, replicate=n) for n in range(TREES))
    shifts = [sb.Shift(lineage=lineage, age=4)]
    z = z_of_mean(scores(sb.Model(run.tree, shifts, **options) for run in runs))
    print(f"{lineage}, {options}: z = {z.round(2)}")
    assert abs(z).max() < MAX_Z


@pytest.mark.long
def test_the_score_test_rejects_the_uncorrected_likelihood(float64):
    origin = {"crown_age": 10, "shift_age": 4}
    runs = (sb.simulate(PARAMS, **origin, seed=1, replicate=n) for n in range(TREES))
    z = z_of_mean(scores(sb.Model(run.tree, run.shifts, likelihood="recompute") for run in runs))
    print(f"uncorrected: z = {z.round(2)}")
    assert abs(z).max() > MAX_Z


def test_without_a_shift(float64):
    main = {"lambda_M": 0.5, "mu_M": 0.3}
    runs = [
        sb.simulate(main, crown_age=10, sampling=0.5, seed=2, replicate=n) for n in range(TREES)
    ]
    models = [sb.Model(run.tree, sampling=0.5) for run in runs]
    assert abs(z_of_mean(scores(models, TRUTH[:2]))).max() < MAX_Z
    expected_tips = 2 * 0.5 * np.exp(0.2 * 10) / twins.sampled(0.5, 0.3, 10, 0.5)[0]
    assert abs(z_of_mean([run.tree.tips for run in runs], expected_tips)) < MAX_Z


def test_the_stricter_conditions_are_met_as_often_as_their_probabilities_say():
    log_chance = {
        c: -small_model(4, condition=c).log_likelihood(PARAMS) for c in ("crown", "subclade", "all")
    }
    met = []
    for n in range(2 * TREES):
        run = sb.simulate(PARAMS, crown_age=10, shift_age=4, condition="crown", seed=3, replicate=n)
        halves = [run.tree.clade_labels(node) for node in np.flatnonzero(run.tree.parents == 0)]
        keep_main = all(any(label[0] == "M" for label in half) for half in halves)
        met.append([bool(run.shifts), bool(run.shifts) and keep_main])
    expected = np.exp([log_chance[c] - log_chance["crown"] for c in ("subclade", "all")])
    assert abs(z_of_mean(met, expected)).max() < MAX_Z


def test_seeds_and_the_true_shift():
    def run(**options):
        return sb.simulate(RATES, crown_age=10, shift_age=4, **options)

    first = run()
    assert sb.to_newick(run(seed=first.seed).tree) == sb.to_newick(first.tree)
    assert sb.to_newick(run(seed=first.seed, replicate=1).tree) != sb.to_newick(first.tree)
    (shift,) = sb.Model(first.tree, first.shifts).shifts
    shifted = tuple(label for label in first.tree.labels if label.startswith("S"))
    assert first.tree.clade_labels(shift.node) == shifted
    assert first.tree.crown_age == 10


@pytest.mark.parametrize(
    ("rates", "options", "message"),
    [
        ({"lambda_M": 5}, {"max_species": 1000}, "passed 1,000 species"),
        ({"lambda_M": 0}, {"condition": "all"}, "almost never"),
        ({"mu_S": -1}, {}, "must not be negative"),
        ({}, {"condition": "none"}, "may die out"),
        ({}, {"shift_age": 11}, r"\(0, 10\]"),
        ({}, {"shift_age": None}, "without a shift age"),
        ({}, {"stem_age": 12}, "either a crown age or a stem age"),
        ({}, {"seed": -1}, "seed"),
    ],
)
def test_bad_simulations(rates, options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.simulate(RATES | rates, **{"crown_age": 10, "shift_age": 4, "seed": 1} | options)


NESTED = {"lambda_M": 0.4, "mu_M": 0.25, "lambda_S1": 0.6, "mu_S1": 0.3}
NESTED |= {"lambda_S2": 0.5, "mu_S2": 0.4, "lambda_S3": 0.9, "mu_S3": 0.2}
TRENDS = {"lambda_M": 0.25, "mu_M": 0.2, "lambda_slope_M": 0.1, "mu_slope_M": 0.05}
TRENDS |= {"lambda_S": 0.8, "mu_S": 0.3, "lambda_slope_S": -0.1, "mu_slope_S": -0.2}
STEPS = {
    "lambda_M": 0.3,
    "lambda_slope_M": 0.4,
    "mu_M1": 0.1,
    "mu_M2": 0.4,
    "lambda_S": 0.7,
    "mu_S": 0.2,
}
THREE = {"shift_age": [6, 4, 2.5], "within": {"S3": "S1"}}


@pytest.mark.long
@pytest.mark.parametrize(
    ("truth", "events", "options"),
    [
        (NESTED, THREE, {"condition": "subclade", "sampling": 0.5}),
        (NESTED, THREE, {"condition": "all"}),
        (NESTED, THREE, {"stem_age": 10}),
        (TRENDS, {"shift_age": 4}, {"rates": "exponential", "sampling": 0.6}),
        (
            STEPS,
            {"shift_age": 4},
            {
                "rates": {
                    "lambda_M": sb.Curve([0, 3, 6, 10], [0, 2, -1, 1]),
                    "mu_M": sb.Piecewise([5]),
                }
            },
        ),
    ],
    ids=["nested", "nested, all", "nested, stem", "exponential", "curve and steps"],
)
def test_the_mean_score_is_zero_with_several_shifts_or_varying_rates(
    truth, events, options, float64, request
):
    origin = {} if "stem_age" in options else {"crown_age": 10}
    runs = (
        sb.simulate(truth, **origin, **events, **options, seed=7, replicate=n) for n in range(TREES)
    )
    models = [sb.Model(run.tree, run.shifts, **options) for run in runs]
    z = z_of_mean(scores(models, np.array(models[0].parameters.free_values(truth))))
    print(f"{request.node.callspec.id}: z = {z.round(2)}")
    assert abs(z).max() < MAX_Z
