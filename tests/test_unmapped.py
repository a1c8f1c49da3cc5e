"""Eqs. 21-24, and the D-E likelihoods."""

import json

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.special import logsumexp, softmax

import shiftbayes as sb
from tests import twins
from tests.examples import DATA, NAMES, RATES, SMALL, small_model
from tests.quadrature import assert_moments, draws_of, log_evidence, log_likelihoods, wide_grid

rate = st.floats(0.01, 3)


def unmapped(tree, lineage, age, **options):
    return sb.Model(tree, [sb.Shift(lineage=lineage, age=age)], **options)


def each_lineage(model):
    """The same shift, named on each lineage in turn."""
    (shift,) = model.shifts
    for node in shift.nodes:
        labels = model.tree.clade_labels(node)
        yield model.replace(shifts=[sb.Shift([labels[0], labels[-1]], shift.age)])


def two_halves():
    """A slow and a fast crown lineage. Either could be the shifted one, so there are two modes."""
    halves = []
    for name, speciation, seed in [("a", 0.25, 4), ("b", 0.45, 3)]:
        tree = sb.simulate({"lambda_M": speciation, "mu_M": 0}, stem_age=10, seed=seed).tree
        halves.append(sb.to_newick(tree, stem_age=10).replace("M", name).rstrip(";"))
    return sb.parse_tree(f"({','.join(halves)});")


@pytest.mark.long
@given(
    seed=st.integers(0, 10**6),
    speciation=rate,
    extinction=st.just(0.0) | rate,
    critical=st.booleans(),
    sampling=st.just(1.0) | st.floats(0.01, 1),
    age=st.floats(0.01, 8),
    condition=st.sampled_from(["none", "crown"]),
    stem=st.booleans(),
)
def test_a_dummy_shift_on_any_lineage_is_nees_model(
    seed, speciation, extinction, critical, sampling, age, condition, stem
):
    origin = {"stem_age" if stem else "crown_age": 8}
    tree = sb.simulate({"lambda_M": 0.6, "mu_M": 0.25}, **origin, seed=seed).tree
    options = {"condition": condition, "sampling": sampling, "stem_age": origin.get("stem_age")}
    main = {"lambda_M": speciation, "mu_M": speciation if critical else extinction}
    dummy = dict(zip(NAMES, [*main.values()] * 2, strict=True))
    nee = sb.Model(tree, **options).log_likelihood(main)
    assert unmapped(tree, "any", age, **options).log_likelihood(dummy) == pytest.approx(
        nee, abs=1e-10
    )


@pytest.mark.parametrize("rates", [[0.4, 0.1, 0.6, 0.1], [3, 2.9, 0.05, 4], [0.3, 0, 20, 0]])
@pytest.mark.parametrize(("name", "age"), [("sim30.nwk", 4), ("sim5000.nwk", 14)])
def test_observed_is_the_sum_over_named_lineages(name, age, rates):
    model = unmapped(sb.read_tree(DATA / name), "observed", age, sampling=0.7)
    params = dict(zip(NAMES, rates, strict=True))
    expected = logsumexp([one.log_likelihood(params) for one in each_lineage(model)])
    assert model.log_likelihood(params) == pytest.approx(expected, abs=1e-8)


def test_splits_at_the_present_and_no_speciation():
    tree = sb.parse_tree("(((a:0,b:0):6,c:6):4,((d:2,e:2):5,f:7):3);")
    model = unmapped(tree, "observed", 5)
    for shifted in ([0.2, 1e20], [0, 0.1]):
        params = dict(zip(NAMES, [0.2, 0.05, *shifted], strict=True))
        expected = logsumexp([one.log_likelihood(params) for one in each_lineage(model)])
        assert model.log_likelihood(params) == pytest.approx(expected, abs=1e-10)
    assert unmapped(sb.parse_tree(SMALL), "observed", 9).log_likelihood(params) == -np.inf


@pytest.mark.long
def test_a_maximum_just_off_zero_speciation():
    tree = sb.simulate({"lambda_M": 0.25, "mu_M": 0.05}, crown_age=10, seed=2, replicate=11).tree
    model = unmapped(tree, "observed", 3)
    best = sb.maximize(model)
    assert best.log_likelihood >= model.log_likelihood(
        best.params | {"lambda_S": 0.0217, "mu_S": 0}
    )


def test_all_leaves_out_a_whole_crown_lineage():
    model = unmapped(sb.parse_tree(SMALL), "observed", 7, condition="all")
    named = [small_model(7, tips, condition="all") for tips in (["a", "d"], ["e"])]
    expected = logsumexp([one.log_likelihood(RATES) for one in named])
    assert model.log_likelihood(RATES) == pytest.approx(expected, abs=1e-11)


def test_without_extinction_no_shift_can_hide():
    tree, rates = sb.parse_tree(SMALL), dict(zip(NAMES, [0.3, 0.2, 40, 0], strict=True))
    values = [
        unmapped(tree, lineage, 2.5, condition="none").log_likelihood(rates)
        for lineage in ("unobserved", "observed", "any")
    ]
    assert values[0] == -np.inf
    assert values[2] == values[1] < -80


@pytest.mark.long
@pytest.mark.parametrize("point", [[0.4, 0, 0.7, 0], [0.4, 0.4, 0.7, 0.7], [0.3, 0.5, 0.2, 1.5]])
def test_gradients_against_finite_differences(point, float64):
    model = unmapped(sb.parse_tree(SMALL), "any", 2.5)
    gradient = jax.jit(jax.grad(lambda free, f: f(free)))(
        np.array(point), model.likelihood_function
    )
    for index, step in enumerate(np.eye(4) * 1e-6):
        # One-sided and of second order, since a rate may be at zero.
        values = [
            model.log_likelihood(dict(zip(NAMES, point + n * step, strict=True))) for n in range(3)
        ]
        assert gradient[index] == pytest.approx(np.dot(values, [-1.5, 2, -0.5]) / 1e-6, abs=1e-6)


@pytest.mark.parametrize("likelihood", ["recompute", "pass-up"])
def test_the_d_e_likelihoods_against_their_differential_equations(likelihood):
    main, shifted, sampling = (0.4, 0.3), (0.9, 0.2), 0.8

    def up(state, rates, length):
        def slopes(_, state):
            (d, e), (speciation, extinction) = state, rates
            total = speciation + extinction
            return [(2 * speciation * e - total) * d, extinction - total * e + speciation * e**2]

        return solve_ivp(slopes, (0, length), state, rtol=1e-11, atol=1e-14).y[:, -1]

    def join(followed, sister, speciation):
        return [followed[0] * sister[0] * speciation, followed[1]]

    tip = [sampling, 1 - sampling]
    cherry = join(*[up(tip, shifted, 1)] * 2, shifted[0])
    path = up(cherry, shifted, 1)
    if likelihood == "recompute":
        path[1] = up(tip, main, 2)[1]
    path = join(up(path, main, 1), up(tip, main, 3), main[0])
    expected = np.log(up(path, main, 2)[0] * up(tip, main, 5)[0])

    options = {"condition": "none", "sampling": sampling, "likelihood": likelihood}
    model = sb.Model(
        sb.parse_tree("(((a:1,b:1):2,c:3):2,d:5);"), [sb.Shift(["a", "b"], 2)], **options
    )
    params = dict(zip(NAMES, main + shifted, strict=True))
    assert model.log_likelihood(params) == pytest.approx(expected, abs=1e-8)


def test_the_correction_is_the_mean_inverse_number_of_species():
    corrected, uncorrected = (small_model(likelihood=name) for name in ("corrected", "recompute"))
    expected = np.log(twins.mean_inverse_species(twins.case_of(corrected), (0.4, 0.1)))
    difference = corrected.log_likelihood(RATES) - uncorrected.log_likelihood(RATES)
    assert difference == pytest.approx(expected, abs=1e-11)


@pytest.mark.long
def test_the_sampler_weighs_separate_modes():
    model = unmapped(two_halves(), "observed", 10)
    named = list(each_lineage(model))
    expected = softmax([log_evidence(one) for one in named])
    assert 0.1 < expected[0] < 0.9
    posterior = sb.sample(model, seed=1, draws=3000)
    found = {row["tips"][0]: row for row in sb.summarize(posterior)["lineages"]}
    ess = min(row["ess"] for row in sb.summarize(posterior)["parameters"].values())
    for one, chance in zip(named, expected, strict=True):
        error = np.sqrt(chance * (1 - chance) / ess)
        assert found[one.shifts[0].tips[0]]["probability"] == pytest.approx(chance, abs=4.5 * error)
    total = logsumexp([log_evidence(one) for one in named])
    assert sb.marginal_likelihood(model, seed=1).log_value == pytest.approx(total, abs=0.02)


@pytest.mark.parametrize("lineage", ["any", "unobserved"])
@pytest.mark.long
def test_hidden_and_observed_modes_against_quadrature(lineage):
    tree, fixed = sb.read_tree(DATA / "table1.nwk"), {"lambda_M": 0.45, "mu_M": 0.25}
    model = unmapped(tree, lineage, 4, fixed=fixed)
    lambdas, mus, log_prior = wide_grid(unmapped(tree, lineage, 4))
    grid = {"lambda_S": lambdas, "mu_S": mus}
    log_weights = log_prior + log_likelihoods(model, grid)
    posterior = sb.sample(model, seed=1, draws=3000)
    for name, points in grid.items():
        assert_moments(np.log(draws_of(posterior, name)), np.log(points), log_weights)
    hidden = log_prior + log_likelihoods(unmapped(tree, "unobserved", 4, fixed=fixed), grid)
    chance = np.exp(logsumexp(hidden) - logsumexp(log_weights))
    record = json.loads(posterior.attrs["record"])
    error = np.sqrt(chance * (1 - chance) / 1000) + 1e-12  # the verdict vouches for 1,000 draws
    assert record["unobserved_probability"] == pytest.approx(chance, abs=4.5 * error)
    evidence = sb.marginal_likelihood(model, seed=1)
    assert evidence.log_value == pytest.approx(logsumexp(log_weights), abs=0.02)


def test_the_maximum_is_that_of_the_best_mode():
    model = unmapped(two_halves(), "observed", 10)
    best = sb.maximize(model, level=0.99)
    modes = [sb.maximize(one) for one in each_lineage(model)]
    assert best.log_likelihood >= max(model.log_likelihood(mode.params) for mode in modes) - 1e-9
    assert best.log_likelihood <= logsumexp([mode.log_likelihood for mode in modes])
    assert all(mode.log_likelihood > best.log_likelihood - 6.635 / 2 for mode in modes)
    lower, upper = best.intervals["lambda_S"]
    assert all(lower < mode.params["lambda_S"] < upper for mode in modes)


@pytest.mark.long
def test_it_finds_the_dolphins(whales):
    likeliest = sb.maximize(unmapped(whales, "any", 14.3)).record["lineages"][0]
    assert (likeliest["size"], round(likeliest["probability"], 3)) == (35, 1)


def test_default_conditions():
    conditions = {"observed": "subclade", "unobserved": "crown", "any": "crown"}
    for lineage, condition in conditions.items():
        assert unmapped(sb.parse_tree(SMALL), lineage, 2).condition == condition


@pytest.mark.parametrize(
    ("lineage", "age", "options", "message"),
    [
        ("some", 2, {}, "Unknown lineage"),
        ("any", None, {}, "needs an age"),
        ("any", 11, {}, "from 0 to 10"),
        ("any", 2, {"condition": "subclade"}, "violates"),
        ("observed", 9, {"condition": "all"}, "violates"),
        ("any", 2, {"likelihood": "recompute"}, "no term"),
        ("observed", 2, {"likelihood": "bamm"}, "Unknown likelihood"),
        ("unobserved", 2, {}, "degenerate"),
    ],
)
def test_bad_questions(lineage, age, options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.maximize(unmapped(sb.parse_tree(SMALL), lineage, age, **options))
