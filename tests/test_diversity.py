"""The likelihood where species are counted."""

import json
import math
import os
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import nbinom

import shiftbayes as sb
from shiftbayes.model.diversity_laws import DIVERSITY_LAWS
from shiftbayes.model.refinement import comparison, finer, precise
from tests import diversity_twins as twins
from tests.examples import DATA, RATES, SMALL, small_model

CASES = json.loads((DATA / "diversity.json").read_text())
BENCH = {case["tips"]: case for case in json.loads((DATA / "bench.json").read_text())}
TREE = sb.parse_tree(SMALL)
LINEAR = "linear_speciation"
PARAMS = {"lambda_M": 0.6, "mu_M": 0.2, "K_M": 9.3, "lambda_S": 0.9, "mu_S": 0.1, "K_S": 4.2}
MAIN = {name: value for name, value in PARAMS.items() if name.endswith("M")}
MAIN_SPLITS = [(age, "split") for age in (8, 6, 4, 3, 2)]
SHIFTS = [sb.Shift(["a", "b"], 2.5), sb.Shift(["f", "h"], 7), sb.Shift(["f", "g"], 3.5)]
THREE = RATES | {"lambda_S1": 0.7, "mu_S1": 0.3, "lambda_S2": 0.5, "mu_S2": 0.1}
THREE = {k: v for k, v in THREE.items() if k[-1] != "S"} | {"lambda_S3": 0.3, "mu_S3": 0.4}


def rates_of(name, params, regime):
    return twins.law(name, *(params[f"{one}_{regime}"] for one in ("lambda", "mu", "K")))


def bench_model(tips, published, **options):
    case = BENCH[tips]
    tree = sb.read_tree(published(case["file"]) if tips == 87 else DATA / case["file"])
    return sb.Model(tree, [sb.Shift(**case["shift"])], rates=LINEAR, **options), case[LINEAR]


def with_capacities(params, capacity):
    return params | {f"K_{name[3:]}": capacity for name in params if name.startswith("mu_")}


@pytest.mark.long
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_reference_values(case):
    keys = ("condition", "rates", "missing", "likelihood", "stem_age", "shared_diversity")
    shifts = [sb.Shift(**shift) for shift in case["shifts"]]
    model = sb.Model(
        sb.parse_tree(case["newick"]), shifts, **{k: case[k] for k in keys if k in case}
    )
    expected = pytest.approx(case["log_likelihood"], abs=case["tolerance"])
    assert model.log_likelihood(case["params"]) == expected


@pytest.mark.parametrize(
    ("tips", "condition"), [(30, "none"), (87, "none"), (984, "none"), (984, "all")]
)
def test_benchmark_values(tips, condition, request):
    published = request.getfixturevalue("published") if tips == 87 else None
    model, case = bench_model(tips, published, condition=condition)
    expected = pytest.approx(case["log_likelihood"][condition], abs=1e-6)
    assert model.log_likelihood(case["params"]) == expected


@pytest.mark.long
@pytest.mark.skipif(np.finfo(np.longdouble).maxexp < 2000, reason="no long doubles")
def test_a_tree_on_which_q_spans_more_than_a_float():
    """Every term is positive, so the listed value, which is 0.73 lower, lacks some of them."""
    model, case = bench_model(4993, None, condition="none")
    values, (main, shifted) = (
        list(case["params"].values()),
        model.lineages.splits_by_regime(model.shifts),
    )
    events = [(age, "split") for age in main[1:]] + [(10, "shift")]
    expected = twins.log_regime_in_long_doubles(values[:3], main[0], 2, events, 500)
    expected += twins.log_regime_in_long_doubles(
        values[3:], 10, 1, [(a, "split") for a in shifted], 80
    )
    assert model.log_likelihood(case["params"]) == pytest.approx(expected, abs=1e-6)
    assert expected > case["log_likelihood"]["none"]


@pytest.mark.long
def test_a_larger_bound_is_never_worse_and_a_small_one_is_raised():
    model, case = bench_model(984, None, condition="none", hidden_species={"M": 32})
    point, exact = [list(case["params"].values())], case["log_likelihood"]["none"]
    errors = [
        exact - comparison(finer(model, 4, {"M": bound, "S": 64}), np.array(point, float))[0, 0]
        for bound in (32, 64, 128, 256, 2048)
    ]
    assert errors[0] > 10
    assert np.all(np.diff(errors) < 1e-8)
    assert abs(errors[-1]) < 1e-7
    assert model.log_likelihood(case["params"]) == pytest.approx(exact, abs=1e-7)


@pytest.mark.long
@pytest.mark.parametrize("name", DIVERSITY_LAWS)
def test_value_and_gradient_against_the_dense_exponential(name, float64):
    model = small_model(None, rates=name, sampling=0.7, condition="none")

    def twin(params):
        events = [*MAIN_SPLITS, (2.5, "shift")]
        main = twins.log_regime(rates_of(name, params, "M"), 10, 2, events, 0.7)
        return main + twins.log_regime(rates_of(name, params, "S"), 2.5, 1, [(1, "split")], 0.7)

    value, gradient = jax.jit(jax.value_and_grad(precise(model).likelihood_function))(
        np.array([*PARAMS.values(), 2.5])
    )
    expected, slopes = jax.value_and_grad(twin)(PARAMS)
    assert value == pytest.approx(float(expected), abs=1e-8)
    assert gradient[:-1].tolist() == pytest.approx([float(slopes[one]) for one in PARAMS], abs=1e-7)


@pytest.mark.long
def test_a_clade_wide_change_and_the_number_of_species(float64):
    params = {"lambda_M1": 0.5, "mu_M1": 0.1, "K_M1": 20, "lambda_M2": 0.9, "mu_M2": 0.3, "K_M2": 7}
    model = sb.Model(TREE, rates=LINEAR, epochs=[5], condition="none")
    events = [*MAIN_SPLITS, (1, "split"), (5, rates_of(LINEAR, params, "M2"))]

    def twin(*extra):
        return float(twins.log_regime(rates_of(LINEAR, params, "M1"), 10, 2, [*events, *extra]))

    assert model.log_likelihood(params) == pytest.approx(twin(), abs=1e-8)
    found = sb.diversity_through_time(model, params)
    age, counts = found["ages"][11], found["regimes"]["M"]
    mean, square = (np.exp(twin(*[(age, "count")] * power) - twin()) for power in (1, 2))
    assert [counts["species"][11], counts["sd"][11]] == pytest.approx(
        [mean, (square - mean**2) ** 0.5], abs=1e-5
    )
    assert counts["lineages"][::30] == pytest.approx(counts["species"][::30]) == [2, 8]


@pytest.mark.long
@pytest.mark.parametrize("name", DIVERSITY_LAWS)
def test_constant_rates_are_the_limit_of_a_large_capacity(name):
    model, expected = small_model(rates=name), small_model().log_likelihood(RATES)
    far, further, limit = (
        model.log_likelihood(with_capacities(RATES, capacity)) - expected
        for capacity in ((1e150, 1e300, math.inf) if "power" in name else (1e5, 2e5, math.inf))
    )
    assert further / far == pytest.approx(0.5, abs=0.02)  # as 1 / log K, or as 1 / K
    assert abs(limit) < 1e-7


@pytest.mark.parametrize(
    ("shifts", "dependent", "options"),
    [
        (SHIFTS, ["M", "S2"], {"sampling": 0.6}),
        (SHIFTS, ["S2", "S3"], {"stem_age": 11}),
        ([SHIFTS[0], sb.Shift(lineage="any", age=3.5)], ["M"], {"sampling": 0.8}),
        ([SHIFTS[0], sb.Shift(lineage="unobserved", age=5)], ["S2"], {}),
        ([sb.Shift(lineage="any", age=5, name="S1")], ["S1"], {"stem_age": 11}),
        ([sb.Shift(lineage="observed", age=5, name="S1")], ["M", "S1"], {"condition": "all"}),
        ([sb.Shift(lineage="any", age=5, name="S1")], ["M", "S1"], {"shared_diversity": True}),
    ],
)
@pytest.mark.long
def test_every_question_has_that_limit(shifts, dependent, options):
    constant = sb.Model(TREE, shifts, **options | {"shared_diversity": False})
    params = {name: THREE[name] / 2 for name in constant.parameters.names}
    model = sb.Model(TREE, shifts, rates=dict.fromkeys(dependent, LINEAR), **options)
    capacities = {name: math.inf for name in model.parameters.names if name[0] == "K"}
    assert model.log_likelihood(params | capacities) == pytest.approx(
        constant.log_likelihood(params), abs=2e-7
    )


@pytest.mark.long
def test_that_limit_where_the_process_outgrows_the_grid():
    case = BENCH[984]
    model, _ = bench_model(984, None, condition="crown")
    value = model.log_likelihood(with_capacities(case["params"], math.inf))
    assert value == pytest.approx(case["log_likelihood"]["crown"], abs=2e-7)


@pytest.mark.parametrize("name", ["linear_speciation", "power_extinction"])
@pytest.mark.long
def test_the_conditioning_against_both_founders_numbers(name, float64):
    def log_chance(shifts, condition, params):
        both = (
            sb.Model(TREE, shifts, rates=rates, condition=c, sampling=0.6)
            for c in ("none", condition)
        )
        return np.subtract(*(model.log_likelihood(params) for model in both))

    rates, main = name, rates_of(name, PARAMS, "M")
    seen = twins.stem_survival(rates_of(name, PARAMS, "S"), 2.5, 0.6)
    first, second = (twins.crown_chance(main, 10, [(2.5, counts)], 0.6) for counts in (True, False))
    expected = np.log(seen * first + (1 - seen) * second)
    assert log_chance(SHIFTS[:1], "crown", PARAMS) == pytest.approx(expected, abs=1e-7)

    rates, shifts = {"M": name}, [*SHIFTS[:2], sb.Shift(["e"], 5)]
    pure_birth = {
        f"{rate}_S{n}": 0.5 * (rate == "lambda") for rate in ("lambda", "mu") for n in (1, 2, 3)
    }
    survival = np.prod([0.6 / (0.6 + 0.4 * np.exp(-0.5 * shift.age)) for shift in shifts])
    expected = np.log(survival * twins.crown_chance(main, 10, [(s.age, True) for s in shifts], 0.6))
    assert log_chance(shifts, "subclade", MAIN | pure_birth) == pytest.approx(expected, abs=1e-7)


@pytest.mark.long
def test_with_one_capacity_a_dummy_shift_is_neutral():
    """Eq. 24 holds again if the shifted species still competes with the rest."""
    ties = {"lambda_S": "lambda_M", "mu_S": "mu_M"}
    shift = [sb.Shift(lineage="any", age=5)]
    shared = sb.Model(TREE, shift, rates=LINEAR, shared_diversity=True, tied=ties, sampling=0.8)
    expected = sb.Model(TREE, rates=LINEAR, sampling=0.8).log_likelihood(MAIN)
    assert shared.log_likelihood({"lambda_M": 0.6, "mu_M": 0.2, "K": 9.3}) == pytest.approx(
        expected, abs=1e-7
    )
    decoupled = sb.Model(TREE, shift, rates=LINEAR, tied=ties | {"K_S": "K_M"}, sampling=0.8)
    assert abs(decoupled.log_likelihood(MAIN) - expected) > 0.01


@pytest.mark.long
def test_counts_of_missing_species_add_up_to_a_fraction():
    options = {"condition": "none", "hidden_species": 64}
    logs = [small_model(missing=m, **options).log_likelihood(RATES) for m in range(1, 31)]
    logs = [small_model(**options).log_likelihood(RATES), *logs]
    # The chance of sampling 8 of 8 + m species is rho times a negative binomial one.
    total = logsumexp(logs + nbinom.logpmf(np.arange(31), 9, 0.85)) - np.log(0.85)
    assert total == pytest.approx(
        small_model(sampling=0.85, **options).log_likelihood(RATES), abs=1e-8
    )


@pytest.mark.long
def test_a_function_of_your_own():
    def falling(n, top, room):
        return top * jnp.maximum(1 - n / room, 0)

    own = sb.DiversityFunction(falling, {"top": (0, 5), "room": (1, 100)})
    value = sb.Model(TREE, rates={"lambda": own}).log_likelihood(
        {"lambda_top_M": 0.6, "lambda_room_M": 9.3, "mu_M": 0.2}
    )
    assert value == pytest.approx(
        sb.Model(TREE, rates="linear_speciation_zero_at_K").log_likelihood(MAIN)
    )
    with pytest.raises(sb.InputError, match=r"gives -\S+ at n \d+ with top"):
        sb.Model(
            TREE,
            rates={"lambda": sb.DiversityFunction(lambda n, top: top - n / 99, {"top": (1, 2)})},
        )


@pytest.mark.long
def test_the_traceable_likelihood_checks_itself(float64):
    model = sb.Model(TREE, rates=LINEAR, hidden_species=32, condition="none")
    rows = np.array(
        [
            [0.6, 0.2, 9.3],
            [0.6, 0.0, 1e9],
            [2, 1.9, 1e9],
            [12, 11.9, 1e9],
            [0.6, 0.2, 4],
            [0.2, 0.6, 9],
        ]
    )
    each = jax.jit(jax.vmap(jax.value_and_grad(model.jax_log_likelihood)))
    values, slopes = each(dict(zip(MAIN, rows.T, strict=True)))

    def exact(row):
        return model.log_likelihood(dict(zip(MAIN, row, strict=True)))

    assert values[:3].tolist() == pytest.approx(list(map(exact, rows[:3])), abs=1e-5)
    step = np.array([0, 1e-6, 0])
    expected = [(exact(row + step) - exact(row)) / 1e-6 for row in rows[:2]]
    assert slopes["mu_M"][:2].tolist() == pytest.approx(expected, abs=1e-3)
    assert np.isnan(values[3])
    assert values[4:].tolist() == [-np.inf, -np.inf]


@pytest.mark.parametrize(
    ("options", "changes", "message"),
    [
        ({}, {"K_M": 3}, r"K_M = 3 is too small .* above 3\.33"),
        ({"missing": {"S": 5}}, {}, r"K_S = 4\.2 is too small .* among 6 species"),
        ({}, {"K_S": 0}, "K_S is a number of species"),
        ({}, {"mu_S": 1}, "cannot take mu_S = 1 above lambda_S"),
        ({"rates": "power_extinction"}, {"mu_M": 0}, "cannot take mu_M = 0"),
        ({"rates": "linear_speciation_zero_at_K", "fixed": {"K_M": 5}}, {}, "K_M = 5 is too small"),
        ({"rates": {"mu": LINEAR}}, {}, "is a law of lambda"),
        ({"rates": {"lambda": LINEAR, "mu": "exponential"}}, {}, "cannot also follow a trend"),
        ({"rates": {"lambda": LINEAR, "mu": "linear_extinction"}}, {}, "Both rates"),
        ({"rates": "constant", "shared_diversity": True}, {}, "needs rates that depend"),
        ({"rates": {"M": LINEAR, "S": "power_speciation"}, "tied": {"K_S": "K_M"}}, {}, "one K"),
        ({"missing": 3, "sampling": 0.5}, {}, "not both"),
        ({"missing": {"X": 3}}, {}, "'X', which is no regime"),
        ({"hidden_species": {"X": 64}}, {}, "'X', which is no regime"),
        ({"missing": -1}, {}, "whole number"),
        ({"missing": 10**6}, {}, "past the limit"),
        ({"likelihood": "pass-up"}, {}, "not defined"),
    ],
)
def test_bad_input(options, changes, message):
    with pytest.raises(sb.InputError, match=message):
        small_model(**{"rates": LINEAR} | options).log_likelihood(PARAMS | changes)


def test_a_bound_does_not_keep_its_shift_in_the_model():
    model = small_model(rates=LINEAR, hidden_species={"M": 100, "S": 100})
    assert model.replace(shifts=[], condition="crown").hidden_species == {"M": 128}


@pytest.mark.long
def test_histories_that_fill_a_distant_capacity_are_not_missed(float64):
    """Bounds from 56 to 100 all give one value, which is 64 too low."""
    tree = sb.parse_tree("((a:29,b:29):1,(c:29,d:29):1);")
    params = {"lambda_M": 2.0, "mu_M": 0.5, "K_M": 120.0}
    expected = twins.log_regime_in_long_doubles(params.values(), 30, 2, [(29, "split")] * 2, 162)
    model = sb.Model(tree, rates=LINEAR, condition="none")
    assert model.log_likelihood(params) == pytest.approx(expected, abs=1e-7)
    assert float(model.jax_log_likelihood(params)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("name", ["linear_speciation", "power_speciation", "linear_extinction"])
def test_a_bound_that_passes_its_check_is_enough(name):
    rng, passed = np.random.default_rng(1), 0
    for _ in range(int(os.environ.get("SHIFTBAYES_BOUND_TREES", "8"))):
        newick, ages = (
            "t",
            np.sort(30 - 30 * rng.uniform(0.03, 1) * rng.random(rng.integers(3, 30))),
        )
        for number, (young, old) in enumerate(pairwise([0, *ages])):
            newick = f"({newick}:{old - young},t{number}:{old})"
        options = {"rates": name, "condition": "none", "sampling": rng.choice([1, 0.9, 0.7])}
        model = sb.Model(sb.parse_tree(newick + ";"), hidden_species=64, **options)
        speciation = np.exp(rng.uniform(np.log(0.1), np.log(1.5), 12))
        points = np.column_stack(
            [speciation, speciation * rng.uniform(0.03, 0.9, 12), rng.uniform(40, 250, 12)]
        )
        fine, rough = comparison(model, points, "M")
        exact = comparison(finer(model, 1, {"M": 512}), points[abs(fine - rough) < 1e-5])
        passed += exact.size // 2
        assert not exact.size or fine[abs(fine - rough) < 1e-5] == pytest.approx(exact[0], abs=1e-5)
    print(passed)
    assert passed > 5


@pytest.mark.long
def test_a_shared_capacity_on_a_large_tree():
    case = BENCH[984]
    model, _ = bench_model(
        984, None, condition="none", shared_diversity=True, hidden_species={"M": 256, "S": 32}
    )
    value = comparison(model, np.array([[*case["params"].values(), np.inf]]))[0, 0]
    assert value == pytest.approx(case["log_likelihood"]["none"], abs=1e-5)


@pytest.mark.long
def test_a_function_of_your_own_can_be_traced(float64):
    law = sb.DiversityFunction(lambda n, top: top / n, {"top": (0, 5)})
    model = sb.Model(TREE, rates={"lambda": law}, condition="none")
    params = {"lambda_top_M": 2.0, "mu_M": 0.2}
    traced = float(jax.jit(model.jax_log_likelihood)(params))
    assert traced == pytest.approx(model.log_likelihood(params), abs=1e-5)
