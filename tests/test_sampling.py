"""Uneven sampling: a regime's own fraction, named clades, and uncertain fractions."""

import math
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats
from scipy.special import logsumexp

import shiftbayes as sb
from shiftbayes.inference.hypotheses import hypotheses
from shiftbayes.inference.replicates import replicates_of, scenario_of
from shiftbayes.inference.target import target_for
from tests import clade_twin
from tests.examples import (
    CLADES,
    DATA,
    RATES,
    SMALL,
    clade_near,
    gradient_by_differences,
    random_clades,
    read_with_children_shuffled,
    value_and_gradient,
)
from tests.quadrature import log_likelihoods
from tests.twins import sampled

TREE = sb.parse_tree(SMALL)
MAIN = {"lambda_M": 0.4, "mu_M": 0.1}
INSIDE, ABOVE, ON_STEM = sb.Shift("c", 2.5), sb.Shift(["a", "e"], 9), sb.Shift(["a", "b"], 2.5)
STATED_ERROR = 0.02  # in docs/calibration.md, for two shifts
TWO = MAIN | {"lambda_S1": 0.6, "mu_S1": 0.1, "lambda_S2": 0.3, "mu_S2": 0.4}


def pulse(age, top):
    return top / (1 + (age - 4) ** 2)


def params_of(shifts):
    return (MAIN, RATES, TWO)[len(shifts)]


def twin(model, params, **options):
    rates = {r: clade_twin.constant(params[f"lambda_{r}"], params[f"mu_{r}"]) for r in model.laws}
    return clade_twin.log_likelihood(model, rates, **options)


@pytest.mark.parametrize("stem_age", [None, 12])
@pytest.mark.parametrize("shifts", [[], [INSIDE], [ABOVE], [ON_STEM], [ABOVE, INSIDE]], ids=len)
def test_named_clades_against_the_twin(shifts, stem_age):
    model = sb.Model(TREE, shifts, sampling=CLADES, condition="none", stem_age=stem_age)
    params = params_of(shifts)
    assert model.log_likelihood(params) == pytest.approx(twin(model, params), abs=1e-9)


def test_two_shifts_in_one_regime_are_near_the_nested_integral():
    model = sb.Model(TREE, [ON_STEM, sb.Shift("h", 3.5)], sampling=CLADES, condition="none")
    assert model.log_likelihood(TWO) == pytest.approx(twin(model, TWO), abs=STATED_ERROR)


def test_each_founder_is_conditioned_with_its_own_fraction():
    values = [
        sb.Model(TREE, sampling=CLADES, condition=c).log_likelihood(MAIN) for c in ("none", "crown")
    ]
    p, u, rest = clade_twin.p_and_u(0.4, 0.1, 10)
    survival = [p * fraction / (rest + u * fraction) for fraction in (CLADES.backbone, 0.05)]
    assert values[0] - values[1] == pytest.approx(np.log(survival).sum(), abs=1e-12)


def test_the_founder_without_the_shift_needs_a_tip_at_its_own_fraction():
    """Eq. 16's sum, given the side of the shift."""
    params = RATES | {"lambda_M": 0.2, "mu_M": 0.25}
    counts = np.arange(1, 300)
    p, u, rest = clade_twin.p_and_u(0.2, 0.25, 7.5)
    chances = p * rest * u ** (counts - 1)
    for shift, own, opposite in ((ON_STEM, 0.1, 0.05), (sb.Shift("h", 2.5), 0.05, 0.8)):
        lost = 1 - sampled(0.2, 0.25, 2.5, opposite)[0]
        picked = 2 * counts[:, None] / (counts[:, None] + counts)
        expected = (
            sampled(0.6, 0.1, 2.5, own)[0] * chances @ picked @ (chances * (1 - lost**counts))
        )
        plain, conditioned = (
            sb.Model(TREE, [shift], sampling=CLADES, condition=name).log_likelihood(params)
            for name in ("none", "subclade")
        )
        assert plain - conditioned == pytest.approx(math.log(expected), abs=1e-10)


def test_a_polytomy_at_the_crown():
    tree = sb.parse_tree("((a:2,b:2):3,(c:1,d:1,e:1):4,f:5);", allow_polytomies=True)
    sampling = sb.CladeSampling(
        [sb.Clade(["a", "b"], 0.2), sb.Clade("d", 0.1), sb.Clade("f", 1)], 0.6
    )
    model = sb.Model(tree, [sb.Shift(["c", "e"], 1.5)], sampling=sampling, condition="none")
    assert model.log_likelihood(RATES) == pytest.approx(twin(model, RATES), abs=1e-9)


@pytest.mark.long
def test_rates_that_vary():
    laws = {"lambda": "exponential", "mu_M": sb.Piecewise([3.5])}
    model = sb.Model(TREE, [ON_STEM], sampling=CLADES, condition="none", rates=laws)
    params = {"lambda_M": 0.3, "lambda_slope_M": 0.05, "mu_M1": 0.3, "mu_M2": 0.1}
    params |= {"lambda_S": 0.6, "lambda_slope_S": -0.1, "mu_S": 0.2}
    rates = {
        "M": clade_twin.varying(
            lambda age: 0.3 * math.exp(0.05 * age), lambda age: 0.3 if age > 3.5 else 0.1, [3.5]
        ),
        "S": clade_twin.varying(lambda age: 0.6 * math.exp(-0.1 * age), lambda age: 0.2),
    }
    expected = clade_twin.log_likelihood(model, rates)
    assert model.log_likelihood(params) == pytest.approx(expected, abs=1e-8)


@pytest.mark.long
def test_a_curve_and_a_function_of_your_own():
    ages, heights = np.linspace(0, 10, 11), np.arange(11) % 3
    laws = {"lambda_M": sb.Curve(ages, heights), "mu_M": sb.RateFunction(pulse, {"top": (0, 1)})}
    model = sb.Model(TREE, [sb.Shift(["a", "b"])], sampling=CLADES, condition="none", rates=laws)
    params = {"lambda_M": 0.3, "lambda_slope_M": 0.2, "mu_top_M": 0.5, "lambda_S": 0.6, "mu_S": 0.2}
    main = clade_twin.varying(
        lambda age: 0.3 * math.exp(0.2 * np.interp(age, ages, heights)),
        partial(pulse, top=0.5),
        ages,
    )
    rates = {"M": main, "S": clade_twin.constant(0.6, 0.2)}
    expected = clade_twin.log_likelihood(model, rates, {"S": 2.5})
    assert model.log_likelihood(params | {"age_S": 2.5}) == pytest.approx(expected, abs=1e-8)


@pytest.mark.long
@pytest.mark.parametrize("sparsest", [0.1, 0.002])
def test_a_large_tree_is_gridded_without_loss(sparsest):
    tree = sb.read_tree(DATA / "sim5000.nwk")
    sampling = random_clades(tree, 200, sparsest)
    lengths = np.where(tree.child_counts == 0, tree.ages[tree.parents], 0)
    lone = tree.clade_description(int(lengths.argmax()))["tips"]
    model = sb.Model(tree, [sb.Shift(lone)], sampling=sampling, condition="none")
    assert len(model.likelihood_function.question.births.ages[0]) < tree.tips / 2
    for age, rates in ((0.2, RATES), (1.5, RATES | {"lambda_M": 3.0, "mu_M": 2.9})):
        value = model.log_likelihood(rates | {"age_S": age})
        assert value == pytest.approx(twin(model, rates, ages={"S": age}), abs=1e-6)


@pytest.mark.long
@pytest.mark.parametrize(
    "shifts",
    [[], [INSIDE], [ON_STEM, sb.Shift("h", 3.5)], [sb.Shift(lineage="any", age=2.5)]],
    ids=["none", "one", "two", "unnamed"],
)
def test_equal_fractions_are_one_fraction(shifts):
    params = params_of(shifts)
    expected = sb.Model(TREE, shifts, sampling=0.3).log_likelihood(params)
    equal = [replace(clade, fraction=0.3) for clade in CLADES.clades]
    # A fraction that is a parameter takes the road of named clades, whatever its value.
    uncertain = [replace(clade, fraction=dist.Uniform(0, 1)) for clade in CLADES.clades]
    values = {f"sampling_{name}": 0.3 for name in CLADES.names}
    own = [replace(shift, sampling=0.3) for shift in shifts]
    found = [
        sb.Model(TREE, shifts, sampling=sb.CladeSampling(equal, 0.3)).log_likelihood(params),
        sb.Model(TREE, shifts, sampling=sb.CladeSampling(uncertain, 0.3)).log_likelihood(
            params | values
        ),
        sb.Model(TREE, own, sampling=0.3).log_likelihood(params),
    ]
    assert found == pytest.approx([expected] * 3, abs=1e-10)


@pytest.mark.long
def test_swapping_children_changes_nothing():
    tree = sb.read_tree(DATA / "table1.nwk")
    sampling = random_clades(tree, 12, 0.02)
    shifts = [sb.Shift(["S2", "S13"], 4), sb.Shift(clade_near(tree, 5)[1])]
    params = TWO | {"age_S2": sb.Model(tree, shifts).parameters["age_S2"].middle}
    expected = sb.Model(tree, shifts, sampling=sampling).log_likelihood(params)
    for seed in range(3):
        swapped = read_with_children_shuffled(DATA / "table1.nwk", np.random.default_rng(seed))
        found = sb.Model(swapped, shifts, sampling=sampling).log_likelihood(params)
        assert found == pytest.approx(expected, abs=1e-10)


@pytest.mark.long
def test_an_unnamed_lineage_is_the_sum_over_named_ones():
    crossing = (["a", "b"], "c", "d", "e", ["f", "g"], "h")
    named = [
        sb.Model(TREE, [sb.Shift(tips, 2.5)], sampling=CLADES).log_likelihood(RATES)
        for tips in crossing
    ]
    model = sb.Model(TREE, [sb.Shift(lineage="observed", age=2.5)], sampling=CLADES)
    assert model.log_likelihood(RATES) == pytest.approx(logsumexp(named), abs=1e-10)


@pytest.mark.long
def test_a_dummy_shift_on_any_lineage_changes_nothing():
    dummy = sb.Model(TREE, [sb.Shift(lineage="any", age=2.5)], sampling=CLADES)
    found = dummy.log_likelihood(MAIN | {"lambda_S": 0.4, "mu_S": 0.1})
    assert found == pytest.approx(sb.Model(TREE, sampling=CLADES).log_likelihood(MAIN), abs=1e-10)


@pytest.mark.long
@pytest.mark.parametrize("extinction", [0.0, 0.2])
def test_gradients(extinction, float64):
    clades = [replace(CLADES.clades[0], fraction=dist.Beta(2, 2)), *CLADES.clades[1:]]
    model = sb.Model(TREE, [ON_STEM, sb.Shift("h", 3.5)], sampling=sb.CladeSampling(clades))
    point = np.array([0.4, extinction, 0.6, 0.1, 0.3, 0.4, 0.5])
    found = value_and_gradient(point, model.likelihood_function)[1]
    assert found == pytest.approx(
        gradient_by_differences(model.likelihood_function, point), abs=1e-5
    )


@pytest.mark.long
def test_a_regime_that_hides_next_to_nothing(float64):
    tree = sb.read_tree(DATA / "sim5000.nwk")
    rng, tops = np.random.default_rng(1), tree.ages[tree.parents]
    young = np.flatnonzero((tops < 0.5) & (tree.child_counts == 0))[::5]
    clades = [sb.Clade(tree.clade_description(n)["tips"], rng.uniform(0.01, 1)) for n in young]
    old = np.flatnonzero((tops > 2) & (tree.child_counts == 0))[:2]
    shifts = [
        sb.Shift(tree.clade_description(node)["tips"], age)
        for node, age in zip(old, (1.5, 1.0), strict=True)
    ]
    # No species is hidden before the clades begin, so the fractions do not enter the correction.
    even, named = (sb.Model(tree, shifts, sampling=one, condition="none") for one in (1, clades))
    plain = [model.replace(likelihood="recompute") for model in (even, named)]
    for extinction in (0, 1e-7, 1e-6, 1e-5):
        point = np.array([0.4, extinction, 0.6, 0.1, 0.3, 0.4])
        found = [
            np.append(*value_and_gradient(point, model.likelihood_function))
            for model in (even, named, *plain)
        ]
        assert found[1] - found[3] == pytest.approx(found[0] - found[2], abs=1e-5)


def test_known_fractions_are_medians_or_as_fixed():
    clades = [
        sb.Clade("a", dist.Uniform(0.2, 0.4), "Aa / $b$"),
        sb.Clade("c", dist.Beta(2, 2), "C"),
    ]
    model = sb.Model(TREE, sampling=clades, fixed={"sampling_C": 0.9})
    assert model.parameters.free_names == ("lambda_M", "mu_M", "sampling_Aa_b_")
    known = model.with_known_fractions()
    assert [one.fraction for one in known.sampling.clades] == pytest.approx([0.3, 0.9], abs=1e-3)
    assert known.parameters.names == ("lambda_M", "mu_M")


def test_fractions_that_differ_by_rounding():
    sampling = sb.CladeSampling([sb.Clade("a", 0.1 * 0.1)], 0.01)
    expected = sb.Model(TREE, sampling=0.01).log_likelihood(MAIN)
    assert sb.Model(TREE, sampling=sampling).log_likelihood(MAIN) == pytest.approx(expected)


@pytest.mark.long
def test_the_null_keeps_a_shifts_own_fraction():
    model = sb.Model(TREE, [sb.Shift(lineage="any", age=2.5, sampling=0.05)])
    null = hypotheses(model, "both").null
    assert null.log_likelihood(MAIN) == model.log_likelihood(MAIN | {"lambda_S": 0.4, "mu_S": 0.1})


def test_stadlers_transformation_keeps_the_likelihood():
    expected = sb.Model(TREE, sampling=0.8).log_likelihood({"lambda_M": 0.5, "mu_M": 0.3})
    for fraction in (1, 0.8, 0.3, 0.001):
        speciation, extinction = sb.equivalent_rates(0.5, 0.3, 0.8, to=fraction)
        params = {"lambda_M": speciation, "mu_M": extinction}
        found = sb.Model(TREE, sampling=fraction).log_likelihood(params)
        assert found == pytest.approx(expected, abs=1e-10)
    assert sb.equivalent_rates([0.2, 0.4], 0.2, 1, to=0.5)[1] == pytest.approx([0.4, 0.6])
    with pytest.raises(sb.InputError, match=r"negative.*at most 0\.25"):
        sb.equivalent_rates(0.5, 0.1, 0.2)


@pytest.mark.long
def test_a_nested_shift_keeps_its_parents_fraction():
    outer = replace(ABOVE, sampling=0.2)
    found, expected = (
        sb.Model(TREE, [outer, inner], sampling=0.9).log_likelihood(TWO)
        for inner in (INSIDE, replace(INSIDE, sampling=0.2))
    )
    assert found == expected


@pytest.mark.long
def test_a_regimes_own_fraction_where_species_are_counted():
    shifts = [replace(ABOVE, sampling=0.5)]
    counted = sb.Model(TREE, shifts, sampling=0.9, rates={"S": "linear_speciation"})
    expected = sb.Model(TREE, shifts, sampling=0.9).log_likelihood(RATES)
    assert counted.log_likelihood(RATES | {"K_S": math.inf}) == pytest.approx(expected, abs=1e-6)


@pytest.mark.long
def test_the_mean_score_is_zero_with_a_regimes_own_fraction(float64):
    scores = []
    for number in range(400):
        run = sb.simulate(
            RATES, crown_age=7, shift_age=4, sampling={"M": 0.9, "S": 0.2}, seed=1, replicate=number
        )
        model = sb.Model(run.tree, run.shifts, sampling=run.sampling)
        scores.append(value_and_gradient(np.array([*RATES.values()]), model.likelihood_function)[1])
    assert np.all(abs(np.mean(scores, axis=0)) < 4 * stats.sem(scores))


def test_simulated_clades_are_sampled_at_their_fractions():
    clades, tips, missing = sb.RandomClades([0.3] * 3, backbone=0.3, share=0.5), 0, 0
    for number in range(40):
        run = sb.simulate(MAIN, crown_age=15, sampling=clades, seed=1, replicate=number)
        assert set(run.sampling.names) <= {"C1", "C2", "C3"}
        tips, missing = tips + run.tree.tips, missing + run.missing["M"]
    assert stats.binomtest(tips, tips + missing, 0.3).pvalue > 1e-4


def test_a_simulated_clade_gets_the_fraction_of_one_of_its_size():
    rich, poor = 1 - 1e-12, 1.0
    like = sb.RandomClades([poor, poor, poor, rich], richness=[1, 1, 1, 9])
    for number in range(5):
        run = sb.simulate(MAIN, crown_age=15, sampling=like, seed=1, replicate=number)
        clades = sb.Model(run.tree, sampling=run.sampling).settings["clades"]
        assert sum(clade["size"] for clade in clades) == run.tree.tips
        for clade in clades:  # the mean richness, 3, is halfway between the two on a log scale
            assert clade["fraction"] == (rich if clade["size"] > run.tree.tips / 4 else poor)


def test_replicates_have_named_clades_of_their_own():
    model = sb.Model(TREE, [ON_STEM], sampling=CLADES)
    scenario = scenario_of(model, RATES | {"lambda_M": 0.5})
    given = {clade.fraction for clade in CLADES.clades}
    for number in range(5):
        (again,) = replicates_of([model], scenario, 1, number)
        assert again.sampling.backbone == CLADES.backbone
        assert {clade.fraction for clade in again.sampling.clades} <= given
        assert again.lineages.named_clades


@pytest.mark.long
@pytest.mark.parametrize("lowest", [0, 0.4])
def test_the_jacobian_along_a_fractions_ridge(lowest, float64):
    tree = sb.read_tree(DATA / "sim1000.nwk")
    model = sb.Model(tree, [sb.Shift(clade_near(tree, 300)[1])], sampling=dist.Uniform(lowest, 0.9))
    coordinates = target_for(model, sb.default_priors(model)).coordinates
    assert len(coordinates.ridges[0].regimes) == 2
    both = jax.jit(jax.jacfwd(lambda one: (coordinates.to_rates(one),) * 2, has_aux=True))
    for position in np.random.default_rng(1).normal(3, 3, (20, 5)) * [1, 1, 1, 1, 0.2]:
        (jacobian, _), (values, log_jacobian) = both(position)
        assert np.all(values > 0)
        assert lowest < values[-1] < 0.9
        assert log_jacobian == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-5)


@pytest.mark.long
def test_an_uncertain_fraction_against_quadrature():
    tree = sb.read_tree(DATA / "table1.nwk")
    model = sb.Model(tree, sampling=dist.Beta(2, 2))
    priors = {"lambda_M": dist.LogNormal(0, 1), "mu_M": dist.Exponential(2)}
    levels = stats.qmc.Sobol(3, rng=1).random(2**17).T
    draws = stats.lognorm.ppf(levels[0], 1), stats.expon.ppf(levels[1], 0, 0.5)
    values = dict(
        zip(model.parameters.names, (*draws, stats.beta.ppf(levels[2], 2, 2)), strict=True)
    )
    logs = log_likelihoods(model, values)
    weights = np.exp(logs - logs.max())
    found = sb.summarize(sb.sample(model, priors=priors, seed=1))["parameters"]
    for name, row in found.items():
        error = row["sd"] * math.sqrt(1 / row["ess"] + (weights**2).sum() / weights.sum() ** 2)
        expected = np.average(values[name], weights=weights)
        assert row["estimate"] == pytest.approx(expected, abs=4 * error)


UNCERTAIN = dist.Beta(2, 2)
UNNAMED = sb.Shift(lineage="observed", age=3.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sb.Clade("a", 1.5, "Aa"), r"of Aa must be in \(0, 1\]"),
        (lambda: sb.Shift("a", sampling=0), r"must be in \(0, 1\]"),
        (lambda: sb.Model(TREE, sampling=[0.5] * 8), "must name its tips"),
        (lambda: sb.Model(TREE, sampling=[sb.Clade("z", 0.5)]), "no tip 'z'"),
        (lambda: sb.Model(TREE, sampling=[sb.Clade("a", 0.5)] * 2), "one clade"),
        (lambda: sb.Model(TREE, sampling=dist.Uniform(20, 60)), "between 0 and 1"),
        (lambda: sb.Model(TREE, sampling=CLADES, missing=3), "not both"),
        (lambda: sb.Model(TREE, sampling=CLADES, rates="linear_speciation"), "named clades"),
        (lambda: sb.Model(TREE, [replace(INSIDE, sampling=0.5)], sampling=CLADES), "of its own"),
        (lambda: sb.Model(TREE, [INSIDE], sampling=CLADES, likelihood="pass-up"), "daughter"),
        (lambda: sb.Model(TREE, [INSIDE, UNNAMED], sampling=CLADES), "unnamed lineage"),
        (lambda: sb.maximize(sb.Model(TREE, sampling=UNCERTAIN)), "sampling_M"),
        (lambda: sb.scan(TREE, sampling=UNCERTAIN), "known sampling fractions"),
        (lambda: sb.simulate(MAIN, crown_age=1, sampling={"S": 0.5}), "no regime"),
        (lambda: sb.simulate(MAIN, crown_age=1, sampling=CLADES), "RandomClades"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(sb.InputError, match=message):
        call()
