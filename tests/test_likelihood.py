import json
import math

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shiftbayes as sb
from shiftbayes.likelihood.elementary import fast_log
from tests import twins
from tests.examples import (
    CONDITIONS,
    DATA,
    NAMES,
    RATES,
    SMALL,
    clade_near,
    read_with_children_shuffled,
    small_model,
    table1_model,
    value_and_gradient,
)

REFERENCE = [
    case
    for name in ("single", "unmapped", "uncorrected", "several", "varying", "sampling")
    for case in json.loads((DATA / f"{name}.json").read_text())
]
BENCH = json.loads((DATA / "bench.json").read_text())


def named(rates):
    return dict(zip(NAMES, rates, strict=True))


@pytest.mark.parametrize("case", REFERENCE, ids=lambda case: case["id"])
def test_reference_values(case):
    options = {
        key: case[key]
        for key in ("condition", "sampling", "likelihood", "rates", "epochs")
        if key in case
    }
    shifts = [sb.Shift(**shift) for shift in case["shifts"]]
    value = sb.Model(sb.parse_tree(case["newick"]), shifts, **options).log_likelihood(
        case["params"]
    )
    assert type(value) is float
    assert value == pytest.approx(case["log_likelihood"], abs=case["tolerance"])


@pytest.mark.parametrize("case", BENCH, ids=lambda case: case["file"])
def test_benchmark_values(case, request):
    path = DATA / case["file"]
    tree = sb.read_tree(path) if path.exists() else request.getfixturevalue("whales")
    for condition, expected in case["log_likelihood"].items():
        model = sb.Model(tree, [sb.Shift(**case["shift"])], condition=condition)
        assert model.log_likelihood(case["params"]) == pytest.approx(
            expected, abs=case["tolerance"]
        )


def test_pure_birth_worked_by_hand():
    # All species are seen: 3 are alive at the shift. The regimes have 7 and 1.5 units of branch.
    tree = sb.parse_tree("(((a:0.5,b:0.5):1.5,c:2):1,d:3);")
    model = sb.Model(tree, [sb.Shift(["a", "b"], 1)], condition="none")
    expected = math.log(0.3 * 0.7 / 3) - 0.3 * 7 - 0.7 * 1.5
    assert model.log_likelihood(named([0.3, 0, 0.7, 0])) == pytest.approx(expected, abs=1e-13)


@given(
    speciation=st.tuples(st.floats(0.05, 0.3), st.floats(0.05, 1)),
    turnover=st.tuples(*[st.floats(0, 0.9) | st.floats(1.1, 2)] * 2),
    age=st.floats(1, 5.99),
    sampling=st.just(1.0) | st.floats(0.1, 1),
    stem_age=st.none() | st.floats(10, 11),
)
def test_the_papers_sums(speciation, turnover, age, sampling, stem_age):
    rates = [
        rate * factor for rate, t in zip(speciation, turnover, strict=True) for factor in (1, t)
    ]
    for condition in CONDITIONS:
        model = small_model(age, condition=condition, sampling=sampling, stem_age=stem_age)
        expected = twins.literal(twins.case_of(model), rates, terms=600)[condition]
        assert model.log_likelihood(named(rates)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("stem_age", [None, 12.0])
@pytest.mark.parametrize("sampling", [1.0, 0.3])
def test_nee(sampling, stem_age):
    founders = 1 if stem_age else 2
    births = [stem_age or 10, 10, 8, 6, 4, 3, 2, 1]
    unconditioned = float(twins.nee(births, founders, (0.4, 0.3), sampling))
    survival = twins.sampled(0.4, 0.3, births[0], sampling)[0] ** founders
    for condition, chance in {"none": 1, "crown": survival, None: survival}.items():
        options = {"condition": condition, "sampling": sampling, "stem_age": stem_age}
        value = sb.Model(sb.parse_tree(SMALL), **options).log_likelihood(
            {"lambda_M": 0.4, "mu_M": 0.3}
        )
        assert value == pytest.approx(unconditioned - math.log(chance), abs=1e-12)


CORNERS = {
    "no extinction": ([0.4, 0, 0.7, 0], 1.0, None),
    "no extinction, sampled": ([0.4, 0, 0.7, 0], 0.2, None),
    "critical": ([0.4, 0.4, 0.7, 0.7], 1.0, None),
    "critical, from a stem": ([0.4, 0.4, 0.7, 0.7], 0.5, 13.0),
    "nearly critical": ([0.4, 0.4 - 1e-9, 0.7, 0.7 + 1e-7], 0.5, None),
    "declining": ([0.3, 0.9, 0.2, 1.5], 1.0, None),
    "collapsing": ([0.5, 30, 0.2, 90], 0.7, None),
    "exploding": ([40, 5, 120, 1], 0.7, None),
    "exploding, from a stem": ([30, 5, 120, 1], 0.7, 13.0),
    "huge turnover": ([2000, 1999.9, 500, 500.2], 1.0, None),
    "sparse": ([1.5, 0.2, 2, 1], 1e-5, None),
    "slow": ([1e-7, 3e-8, 1e-6, 2e-6], 1.0, None),
}


@pytest.mark.parametrize("corner", CORNERS)
def test_corners_against_mpmath(corner, float64):
    rates, sampling, stem_age = CORNERS[corner]
    options = {"sampling": sampling, "stem_age": stem_age}
    case = twins.case_of(small_model(**options))
    with mp.workdps(260):
        step = mp.mpf(10) ** -30
        expected = twins.precise(case, rates)
        moved = [
            twins.precise(case, [rate + step * (i == j) for j, rate in enumerate(rates)])
            for i in range(4)
        ]
        slopes = {c: [float((one[c] - expected[c]) / step) for one in moved] for c in CONDITIONS}
    for condition in CONDITIONS:
        model = small_model(condition=condition, **options)
        value, gradient = value_and_gradient(np.array(rates, float), model.likelihood_function)
        assert value == pytest.approx(float(expected[condition]), abs=1e-9)
        assert gradient == pytest.approx(slopes[condition], rel=1e-8, abs=1e-8)


@pytest.mark.long
@pytest.mark.parametrize("condition", CONDITIONS)
def test_gradient_and_hessian_against_finite_differences(condition, float64):
    model = table1_model(age=None, condition=condition, sampling=0.6)
    age = model.parameters["age_S"]
    point = np.array([0.45, 0.2, 0.7, 0.3, (age.lower + (*age.jumps, age.upper)[0]) / 2])
    gradient_of = jax.jit(jax.grad(model.likelihood_function))
    hessian = jax.jit(jax.hessian(model.likelihood_function))(point)

    def value_of(point):
        return model.log_likelihood(dict(zip(model.parameters.names, point, strict=True)))

    for index, step in enumerate(np.eye(5) * 1e-5):
        slope = (value_of(point + step) - value_of(point - step)) / 2e-5
        curvature = (gradient_of(point + step) - gradient_of(point - step)) / 2e-5
        assert gradient_of(point)[index] == pytest.approx(slope, rel=1e-6, abs=1e-6)
        assert np.array(hessian[index]) == pytest.approx(np.array(curvature), rel=1e-6, abs=1e-6)


def test_a_lone_tip_at_absurd_extinction():
    """Given that it survives, a lineage that cannot split in time leaves one tip for certain."""
    model = small_model(tips="e")
    certain = model.log_likelihood(named([0.3, 0.1, 0, 0]))
    assert model.log_likelihood(named([0.3, 0.1, 1, 1e18])) == pytest.approx(certain, abs=1e-12)


def test_no_speciation_with_splits_is_impossible():
    assert small_model().log_likelihood(named([0.3, 0.1, 0, 0.1])) == -math.inf


def test_fast_log(float64):
    x = np.exp(np.random.default_rng(1).uniform(-700, 700, 5000))
    x = np.concatenate([x, np.linspace(0.5, 2, 5000), [1.0]])
    assert np.array(jax.jit(fast_log)(x)) == pytest.approx(np.log(x), rel=4.5e-16, abs=0)
    assert np.isnan(jax.jit(fast_log)(np.array([np.nan, np.inf]))).all()


def large_tree_rates(crown_age):
    """Net rates up to 300 and speciation up to 10,000 per crown age."""
    for net in (-300, -10, 0.1, 10, 60, 300):
        for speciation in (1, 100, 10_000):
            main = np.array([speciation + max(net, 0), speciation - min(net, 0)]) / crown_age
            yield [*main, *(1.3 * main)]


@pytest.mark.parametrize("sampling", [1.0, 0.06, 0.001])
@pytest.mark.parametrize("source", ["simulated", "plants"])
def test_compressed_sums_equal_the_plain_ones(source, sampling, request):
    is_simulated = source == "simulated"
    tree = sb.read_tree(DATA / "sim5000.nwk") if is_simulated else request.getfixturevalue(source)
    for size in (5, tree.tips // 10):
        node, tips = clade_near(tree, size)
        shift = sb.Shift(tips, (tree.ages[node] + tree.ages[tree.parents[node]]) / 2)
        model = sb.Model(tree, [shift], condition="none", sampling=sampling)
        case = twins.case_of(model)
        for rates in large_tree_rates(tree.crown_age):
            expected = twins.plain(case, rates)
            assert model.log_likelihood(named(rates)) == pytest.approx(expected, abs=1e-7)


def test_an_unknown_age_gives_the_plain_sums_all_along_its_branch():
    tree = sb.read_tree(DATA / "sim5000.nwk")
    longest = np.argmax(tree.ages[tree.parents[tree.tip_nodes]])
    model = sb.Model(tree, [sb.Shift(tree.labels[longest])], condition="none", sampling=0.3)
    age = model.parameters["age_S"]
    assert len(age.jumps) > 4000
    ages = [*age.jumps[::173], *age.jumps[-18:-14], *np.linspace(0, age.upper, 12)[1:-1]]
    for value in ages:
        expected = twins.plain(twins.case_of(model, value), list(RATES.values()))
        assert model.log_likelihood(RATES | {"age_S": value}) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(("end", "inside"), [(1, 1 + 1e-10), (6, 6 - 1e-10), (3, 3 + 1e-10)])
def test_branch_ends_and_ties_take_the_limit_from_inside_or_above(end, inside):
    expected = small_model(inside).log_likelihood(RATES)
    assert small_model(end).log_likelihood(RATES) == pytest.approx(expected, abs=1e-8)
    unknown = small_model(None).log_likelihood(RATES | {"age_S": end})
    assert unknown == pytest.approx(expected, abs=1e-8)


def test_rounding_does_not_decide_a_tie():
    tree = sb.parse_tree("(((a:0.1,b:0.1):0.2,c:0.3):0.7,(d:0.2,e:0.2):0.8);")
    assert tree.ages[1] > 0.3
    tied, above = (sb.Model(tree, [sb.Shift(["d", "e"], age)]) for age in (0.3, 0.3 + 1e-10))
    assert tied.log_likelihood(RATES) == pytest.approx(above.log_likelihood(RATES), abs=1e-8)


def test_a_polytomy_is_the_limit_of_short_branches():
    shift = sb.Shift("d", 1.5)
    collapsed = sb.parse_tree("((a:2,b:2,c:2):1,(d:2.5,e:2.5):0.5,f:3);", allow_polytomies=True)
    resolved = sb.parse_tree(
        "((((a:2,b:2):1e-9,c:2):1,(d:2.5,e:2.5):0.5):1e-9,f:3);", allow_polytomies=True
    )
    values = [sb.Model(tree, [shift]).log_likelihood(RATES) for tree in (collapsed, resolved)]
    assert values[0] == pytest.approx(values[1], abs=1e-7)


@pytest.mark.parametrize("condition", CONDITIONS)
def test_swapping_children_changes_nothing(condition):
    rng = np.random.default_rng(2)
    original = sb.read_tree(DATA / "sim1000.nwk")
    swapped = read_with_children_shuffled(DATA / "sim1000.nwk", rng)
    assert swapped.labels != original.labels
    models = [
        sb.Model(tree, [sb.Shift(["S85", "S15"], 8)], condition=condition, sampling=0.5)
        for tree in (original, swapped)
    ]
    assert models[0].log_likelihood(RATES) == models[1].log_likelihood(RATES)


@pytest.mark.parametrize("scale", [1000, 1e-6, 1e9])
@pytest.mark.parametrize("condition", CONDITIONS)
def test_the_unit_of_time_only_rescales_the_density(condition, scale):
    rates = {name: rate / scale for name, rate in RATES.items()}
    scaled = table1_model(scale=scale, condition=condition).log_likelihood(rates)
    expected = table1_model(condition=condition).log_likelihood(RATES) - 73 * math.log(scale)
    assert scaled == pytest.approx(expected, abs=1e-10)


def test_the_public_jax_function(float64):
    model = small_model(None)
    batch = {name: jnp.array([rate, 2 * rate, rate, rate]) for name, rate in RATES.items()}
    batch |= {"age_S": jnp.array([2.5, 5, 7, 2.5]), "mu_M": jnp.array([0.1, 0.2, 0.1, -0.1])}
    values = jax.jit(jax.vmap(model.jax_log_likelihood))(batch)
    for index in (0, 1):
        expected = model.log_likelihood({name: batch[name][index] for name in batch})
        assert values[index] == pytest.approx(expected, abs=1e-12)
    assert values[2:].tolist() == [-math.inf, -math.inf]


def test_the_public_jax_function_refuses_32_bits():
    with pytest.raises(RuntimeError, match="64-bit"):
        small_model().jax_log_likelihood(RATES)
