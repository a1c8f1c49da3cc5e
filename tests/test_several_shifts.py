import itertools

import jax
import numpy as np
import pytest

import shiftbayes as sb
from shiftbayes.inference.hypotheses import hypotheses
from shiftbayes.model import layout
from shiftbayes.model.age_rules import AgeRules
from tests import species_counts, twins
from tests.examples import SMALL, clade_near, gradient_by_differences, value_and_gradient
from tests.quadrature import gauss_legendre, log_likelihoods

TREE = sb.parse_tree(SMALL)
MAIN, SAMPLING = (0.3, 0.22), 0.6


def rates_for(model, main=MAIN, shifted=(0.5, 0.2)):
    values = itertools.chain(main, itertools.cycle(shifted))
    return {name: next(values) for name in model.parameters.names if not name.startswith("age")}


def test_eq_c11_summed_literally():
    """Lineages a and c shift at ages 3 and 1. The split above b and c is at 2."""
    tree = sb.parse_tree("(a:5,(b:2,c:2):3);")
    model = sb.Model(tree, [sb.Shift("a", 3), sb.Shift("c", 1)], condition="none")
    size = 45
    first, second, third, late = (
        species_counts.transition(MAIN, d, 4 * size) for d in (2, 2, 1, 1)
    )
    total = 0.0
    m = np.arange(size)
    for m_a, m_b in itertools.product(m, m):
        before = first[1, 1 + m_a] * (1 + m_a) * first[1, 1 + m_b] * (1 + m_b) / (2 + m_a + m_b)
        hidden, on, new = np.ix_(m, m, m)
        between = second[m_a + m_b, hidden] * second[1, 1 + on] * (1 + on)
        between = between * late[1, 1 + new] * (1 + new) / (2 + hidden + on + new)
        total += before * np.sum(between * third[hidden + on + new, 0]) * third[1, 1]
    shifted = twins.sampled(0.5, 0.2, np.array([3, 1]), 1)[1].prod()
    expected = np.log(MAIN[0] * total * shifted)
    assert model.log_likelihood(rates_for(model)) == pytest.approx(expected, abs=1e-10)


@pytest.mark.long
@pytest.mark.parametrize("main", [MAIN, (0.25, 0.0), (0.2, 0.2), (0.1, 0.5)])
@pytest.mark.parametrize("sampling", [1.0, SAMPLING])
@pytest.mark.parametrize("condition", ["none", "subclade", "all"])
def test_nested_shifts_against_species_counts(main, sampling, condition):
    shifts = [sb.Shift(["a", "c"], 7), sb.Shift("h", 3.5), sb.Shift("a", 0.5), sb.Shift("f", 1.5)]
    model = sb.Model(TREE, shifts, condition=condition, sampling=sampling)
    assert [shift.parent for shift in model.shifts] == ["M", "M", "S1", "M"]
    shifted = (0.5, 0.2)
    expected = species_counts.log_regime(main, 10, 2, [8, 4, 2], [7, 3.5, 1.5], sampling)
    expected += species_counts.log_regime(shifted, 7, 1, [6, 3, 1], [0.5], sampling, size=300)
    any_tip, one_tip = twins.sampled(*shifted, np.array([3.5, 0.5, 1.5]), sampling)
    expected += np.log(one_tip).sum()
    if condition != "none":
        species = species_counts.transition(shifted, 6.5, 400)[1, 1:]
        lost = 1 - twins.sampled(*shifted, 0.5, sampling)[0]
        inner = species @ (1 - lost ** np.arange(399)) if condition == "all" else species.sum()
        crown = species_counts.crown_chance(main, 10, [7, 3.5, 1.5], sampling, condition, size=400)
        expected -= np.log(crown * inner * any_tip.prod())
    assert model.log_likelihood(rates_for(model, main)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.long
@pytest.mark.parametrize(
    ("count", "main"), [(36, (0.25, 0.1)), (70, (0.3, 0.05)), (100, (0.1, 0.0))]
)
def test_the_conditioning_of_many_shifts(count, main):
    """With rates so slow that the shifts rarely all find a species, which is the hardest case."""
    tree = sb.simulate({"lambda_M": 0.45, "mu_M": 0}, crown_age=12, seed=3).tree
    rng = np.random.default_rng(1)
    tips = rng.choice(tree.tips, count, replace=False)
    ages = tree.ages[tree.parents[tree.tip_nodes[tips]]] * rng.random(count)
    shifts = [sb.Shift(tree.labels[tip], age) for tip, age in zip(tips, ages, strict=True)]
    free, conditioned = (sb.Model(tree, shifts, condition=c, sampling=0.3) for c in ("none", None))
    rates = rates_for(free, main)
    expected = np.log(species_counts.crown_chance(main, 12, ages, 0.3, "subclade", size=600))
    expected += np.log(twins.sampled(0.5, 0.2, ages, 0.3)[0]).sum()
    found = free.log_likelihood(rates) - conditioned.log_likelihood(rates)
    assert found == pytest.approx(expected, abs=1e-8)


@pytest.mark.long
@pytest.mark.parametrize("condition", ["subclade", "all"])
def test_one_shift_by_the_method_for_several_on_a_huge_tree(plants, condition, float64):
    node, tips = clade_near(plants, 3000)
    model = sb.Model(
        plants, [sb.Shift(tips, plants.ages[node] + 0.1)], condition=condition, sampling=0.06
    )
    question = layout._several(
        model.lineages, model.shifts, condition, AgeRules(model.laws, plants.tips)
    )
    other = type(model.likelihood_function)(
        **vars(model.likelihood_function) | {"question": question}
    )
    for main in [(0.05, 0.0), (2.0, 1.97), (20.0, 20.0), (0.5, 0.1), (0.3, 0.6)]:
        point = np.array([*main, 0.4, 0.3])
        assert jax.jit(lambda f, x: f(x))(other, point) == pytest.approx(
            model.log_likelihood(rates_for(model, main, (0.4, 0.3))), abs=1e-7
        )


@pytest.mark.long
@pytest.mark.parametrize("extinction", [0.0, 0.2, 0.3, 0.6])
def test_gradients_with_unknown_ages(extinction, float64):
    shifts = [sb.Shift(["a", "c"]), sb.Shift("h"), sb.Shift("a"), sb.Shift("e")]
    likelihood = sb.Model(TREE, shifts).likelihood_function
    point = np.array([0.3, extinction, *[0.5, extinction] * 4, 7.2, 3.5, 0.4, 2.6])
    expected = gradient_by_differences(likelihood, point)
    assert value_and_gradient(point, likelihood)[1] == pytest.approx(expected, rel=1e-6, abs=1e-6)


def test_unknown_ages_equal_known_ones_in_any_order():
    tips = (["a", "c"], "h", "a", "e")
    unknown = sb.Model(TREE, [sb.Shift(one) for one in tips])
    for ages in [(7.2, 3.5, 0.4, 2.6), (6, 1, 1, 8), (8, 4, 0.2, 4), (6.5, 2, 0.9, 6.5)]:
        shifts = [
            sb.Shift(one, age, name=f"S{n + 1}")
            for n, (one, age) in enumerate(zip(tips, ages, strict=True))
        ]
        rates = rates_for(unknown)
        value = unknown.log_likelihood(rates | {f"age_S{n + 1}": age for n, age in enumerate(ages)})
        assert sb.Model(TREE, shifts[::-1]).log_likelihood(rates) == pytest.approx(value, abs=1e-10)


@pytest.mark.long
def test_both_crown_branches_and_two_shifts_on_one_branch():
    shifts = [sb.Shift(["a", "e"], 9), sb.Shift(["f", "h"], 5), sb.Shift(["f", "h"], 8)]
    model = sb.Model(TREE, shifts, sampling=SAMPLING)
    assert [shift.parent for shift in model.shifts] == ["M", "S3", "M"]
    shifted = (0.3, 0.2)
    regimes = [(MAIN, 10, 2, [], [9, 8]), (shifted, 9, 1, [8, 6, 3, 1], [])]
    regimes += [(shifted, 8, 1, [], [5]), (shifted, 5, 1, [4, 2], [])]
    expected = sum(species_counts.log_regime(*regime, SAMPLING) for regime in regimes)
    chance = species_counts.crown_chance(MAIN, 10, [9, 8], SAMPLING, "subclade")
    chance *= twins.sampled(*shifted, np.array([9, 5]), SAMPLING)[0].prod()
    chance *= twins.p_and_u(*shifted, 3)[0]
    found = model.log_likelihood(rates_for(model, shifted=shifted))
    assert found == pytest.approx(expected - np.log(chance), abs=1e-9)


@pytest.mark.long
@pytest.mark.parametrize("age", [5.0, 0.7])
def test_an_unnamed_shift_beside_a_named_one(age):
    named = sb.Shift(["a", "b"], 2.5)

    def value(shift, condition="none"):
        model = sb.Model(TREE, [named, shift], condition=condition, sampling=SAMPLING)
        return model.log_likelihood(rates_for(model))

    lineages = [["c", "d"], "e", ["f", "h"]] if age == 5 else "cdefgh"
    observed = np.logaddexp.reduce([value(sb.Shift(tips, age)) for tips in lineages])
    assert value(sb.Shift(lineage="observed", age=age)) == pytest.approx(observed, abs=1e-10)

    shifted = (0.5, 0.2)
    seen, named_seen = twins.sampled(*shifted, np.array([age, 2.5]), SAMPLING)[0]
    unobserved = species_counts.log_regime(MAIN, 10, 2, [8, 6, 4, 3, 2], [2.5], SAMPLING, age)
    unobserved += species_counts.log_regime(shifted, 2.5, 1, [1], [], SAMPLING) + np.log(1 - seen)
    chances = [
        species_counts.crown_chance(MAIN, 10, [2.5, age], SAMPLING, "crown", lost)
        for lost in (None, age)
    ]
    expected = np.logaddexp(observed, unobserved) - np.log(
        named_seen * np.dot([seen, 1 - seen], chances)
    )
    assert value(sb.Shift(lineage="any", age=age), None) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("shifts", "options", "message"),
    [
        ([(["a", "c"], 2), (["a", "b"], 7)], {}, "impossible order: S2 lies inside"),
        ([("h", 2), ("h", 2)], {}, "impossible order"),
        ([("h", 1), ("h", None), ("h", 3)], {}, "impossible order"),
        ([("h", None), ("h", None)], {}, "neither has an age"),
        ([(["f", "g"], 3), ("h", 1)], {"condition": "all"}, "whole crown lineage.*'subclade'"),
        (
            [(["a", "b"], 3), ("a", 0.5), ("b", 0.5)],
            {"condition": "all"},
            "inside S1 leave it none",
        ),
        ([("a", 0.5), ("h", 1)], {"condition": "crown"}, "Use 'subclade'"),
        ([("a", 0.5), ("h", 1)], {"likelihood": "pass-up"}, "Use 'recompute'"),
    ],
)
def test_impossible_shifts(shifts, options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.Model(TREE, [sb.Shift(*shift) for shift in shifts], **options)


def test_any_lineage_at_the_crown_beside_a_named_shift():
    shifts = ([sb.Shift("h", 2), sb.Shift(lineage="any", age=age)] for age in (10, 10 - 1e-9))
    at, near = (sb.Model(TREE, both, sampling=SAMPLING) for both in shifts)
    assert at.log_likelihood(rates_for(at)) == pytest.approx(near.log_likelihood(rates_for(at)))


def test_ages_that_can_close_in_on_a_split_have_no_maximum():
    model = sb.Model(TREE, [sb.Shift(["a", "c"]), sb.Shift(["a", "b"])], condition="all")
    with pytest.raises(sb.FitError, match="S1 and S2 close in"):
        sb.maximize(model)


def test_names_are_distinct():
    with pytest.raises(sb.InputError, match="Two shifts are named 'S2'"):
        sb.Model(TREE, [sb.Shift("a", 0.5, name="S2"), sb.Shift("h", 1)])


@pytest.mark.long
def test_the_program_does_not_grow_with_the_shifts(float64):
    tree = sb.simulate({"lambda_M": 0.45, "mu_M": 0}, crown_age=10, seed=3).tree

    def lines(count):
        model = sb.Model(tree, [sb.Shift(tip) for tip in tree.labels[:count]], condition="none")
        point = np.array([parameter.middle for parameter in model.parameters.free])
        return value_and_gradient.lower(point, model.likelihood_function).as_text().count("\n")

    assert lines(50) < 1.1 * lines(5)


@pytest.mark.long
def test_the_maximum_over_two_unknown_ages():
    truth = {"lambda_M": 0.3, "mu_M": 0, "lambda_S1": 0.9, "mu_S1": 0, "lambda_S2": 1.2, "mu_S2": 0}
    run = sb.simulate(truth, crown_age=10, shift_age=[4, 2.5], seed=4)
    fixed = {name: 0 for name in truth if name.startswith("mu")}
    model = sb.Model(run.tree, [sb.Shift(shift.tips) for shift in run.shifts], fixed=fixed)
    best = sb.maximize(model)
    ages = [model.parameters[f"age_S{n}"] for n in (1, 2)]
    walls = [[age.lower, *age.jumps, *np.nextafter(age.jumps, 0), age.upper] for age in ages]
    assert min(map(len, walls)) > 2
    grid = list(itertools.product(*walls))
    held = (model.replace(fixed=fixed | {"age_S1": one, "age_S2": two}) for one, two in grid)
    values = np.array([fit.log_likelihood for fit in sb.maximize_many(held)])
    assert best.log_likelihood == pytest.approx(values.max(), abs=1e-6)
    high = np.array(grid)[values > values.max() - 1.92]
    for name, column in zip(("age_S1", "age_S2"), high.T, strict=True):
        lower, upper = best.intervals[name]
        assert lower <= column.min() + 0.01
        assert upper >= column.max() - 0.01


@pytest.mark.long
def test_the_posterior_of_two_unknown_ages_against_quadrature():
    shifts = [sb.Shift(["a", "b"]), sb.Shift(["c", "d"])]
    rates = rates_for(sb.Model(TREE, shifts), shifted=(0.9, 0.1))
    model = sb.Model(TREE, shifts, fixed={n: v for n, v in rates.items() if n != "lambda_S1"})
    posterior = sb.summarize(sb.sample(model, seed=1))["parameters"]
    axes = [
        gauss_legendre(edges, 6) for edges in ([0, 0.1, 0.4, 1, 3, 8], [1, 2, 3, 4, 6], [3, 4, 6])
    ]
    points = [one.ravel() for one in np.meshgrid(*(nodes for nodes, _ in axes))]
    weights = np.prod(np.meshgrid(*(weights for _, weights in axes)), axis=0).ravel()
    named = dict(zip(model.parameters.free_names, points, strict=True))
    prior = sb.default_priors(model)["lambda_S1"]
    weights *= np.exp(log_likelihoods(model, named) + np.array(prior.log_prob(points[0])))
    for name, values in named.items():
        error = posterior[name]["sd"] / np.sqrt(posterior[name]["ess"])
        assert posterior[name]["estimate"] == pytest.approx(
            np.average(values, weights=weights), abs=4.5 * error
        )
    evidence = sb.marginal_likelihood(model, seed=1).log_value
    assert evidence == pytest.approx(np.log(weights.sum() / 15), abs=0.02)


def test_a_nested_shift_is_tested_against_its_parent():
    shifts = [sb.Shift(["a", "c"], 7), sb.Shift("h", 3.5), sb.Shift("a", 0.5)]
    model = sb.Model(TREE, shifts)
    one = hypotheses(model, "speciation", ["S3"])
    assert one.shift.parameters.tied == {"mu_S3": "mu_S1"}
    assert one.null.parameters.tied == {"lambda_S3": "lambda_S1", "mu_S3": "mu_S1"}
    assert hypotheses(model, "both").null.parameters.free_names == ("lambda_M", "mu_M")
    shared = hypotheses(model.replace(tied={"mu_S2": "mu_S1"}), "both")
    assert shared.null.parameters.free_names == ("lambda_M", "mu_M")
    with pytest.raises(sb.InputError, match="no shift 'S4'"):
        hypotheses(model, "both", ["S4"])
