from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy.sparse import csc_array

import shiftbayes as sb
from shiftbayes.finding.findings import groups_of
from tests.enumeration import PRIORS, mean_likelihood, tips_of
from tests.examples import CLADES, DATA, DOLPHINS, SMALL, random_clades, read_with_children_shuffled

TREE = sb.parse_tree(SMALL)


@pytest.mark.long
@pytest.mark.parametrize(
    "options",
    [
        {"sampling": 0.4},
        {"sampling": CLADES},
        {"condition": "all"},
        {"stem_age": 13},
        {"stem_age": 13, "condition": "all"},
    ],
    ids=["sampled", "clades", "all", "stem", "stem all"],
)
def test_every_branch_against_its_own_integral(options):
    found = sb.scan(TREE, priors=PRIORS, **options)
    null, span = mean_likelihood(TREE, [], 2**14, **options)[0], options.get("stem_age", 10)
    expected, details = np.zeros(len(TREE.ages)), {}
    for node in range("stem_age" not in options, len(TREE.ages)):
        tips = tips_of(TREE, node)
        expected[node], details[*tips] = mean_likelihood(TREE, [sb.Shift(tips)], 2**14, **options)
    factors = found.branches["given_shift"] * np.exp(found.log_bayes_factor)
    assert factors == pytest.approx(expected / span / null, rel=5e-3)
    best = found.candidates[0]
    means = details[*best.tips][1]
    estimates = [*best.before.values(), *best.after.values(), best.age["estimate"]]
    assert estimates == pytest.approx(list(means.values()), rel=5e-3)
    assert sum(found.summary["age"]["probabilities"]) == pytest.approx(1)
    assert found.converged
    assert not found.shifts


def against_importance_sampling(tree, nodes, found, **options):
    null = sb.marginal_likelihood(sb.Model(tree, **options), seed=1)
    for node in nodes:
        one = sb.marginal_likelihood(
            sb.Model(tree, [sb.Shift(tips_of(tree, node))], **options), seed=1
        )
        length = tree.ages[tree.parents[node]] - tree.ages[node]
        expected = one.log_value - null.log_value + np.log(length / tree.crown_age)
        ours = found.branches["log_bayes_factor"][node] + np.log(2 * found.branches["prior"][node])
        assert ours == pytest.approx(expected, abs=0.005 + 4 * np.hypot(one.error, null.error))


@pytest.mark.long
def test_a_thousand_tips():
    tree = sb.read_tree(DATA / "sim1000.nwk")
    found = sb.scan(tree)
    (shift,) = found.shifts
    assert shift.size == sum(label.startswith("S") for label in tree.labels)
    assert all(tip.startswith("S") for tip in shift.tips)
    best = found.branches["probability"].argmax()
    against_importance_sampling(tree, [best, 1, tree.tip_nodes[500]], found)


@pytest.mark.long
def test_a_thousand_tips_in_named_clades():
    tree = sb.read_tree(DATA / "sim1000.nwk")
    sampling = random_clades(tree, 40, 0.02)
    found = sb.scan(tree, sampling=sampling)
    assert found.branches["prior"].sum() == pytest.approx(0.5)
    best = found.branches["probability"].argmax()
    against_importance_sampling(tree, [best, tree.tip_nodes[500]], found, sampling=sampling)


@pytest.mark.long
def test_priors_that_end():
    priors = {"lambda_S": dist.Uniform(0.1, 0.7), "mu_S": dist.Normal(0.1, 0.2)}
    priors |= {"mu_M": dist.Uniform(0, 0.1)}
    found, shift = sb.scan(TREE, priors=priors), sb.Shift(["a", "c"])
    one = sb.marginal_likelihood(sb.Model(TREE, [shift]), priors=priors, seed=1).log_value
    null = sb.marginal_likelihood(sb.Model(TREE), priors={"mu_M": priors["mu_M"]}, seed=1).log_value
    ours = np.log(found.branches["given_shift"][2]) + found.log_bayes_factor
    assert ours == pytest.approx(one - null + np.log(2 / 10), abs=0.02)


def test_the_dolphins(whales):
    found = sb.scan(whales)
    assert found.candidates[0].tips == list(DOLPHINS)
    assert found.model().shifts[0].size == 35


@pytest.mark.long
def test_neither_the_unit_of_time_nor_the_order_of_children_matters():
    tree = sb.read_tree(DATA / "sim30.nwk")
    other = read_with_children_shuffled(DATA / "sim30.nwk", np.random.default_rng(1))
    first, second = sb.scan(tree), sb.scan(replace(other, ages=other.ages * 1e6))
    assert second.log_bayes_factor == pytest.approx(first.log_bayes_factor, abs=1e-3)
    chances = [np.sort(one.branches["probability"]) for one in (first, second)]
    assert chances[1] == pytest.approx(chances[0], rel=5e-3)


def test_neighbours_are_one_finding_only_if_they_exclude_each_other():
    def groups(*outcomes):
        shifted = np.zeros((len(outcomes), len(TREE.ages)))
        for row, nodes in enumerate(outcomes):
            shifted[row, nodes] = 1
        shares, weights = np.full(len(TREE.ages), 1e-3), np.full(len(outcomes), 1 / len(outcomes))
        found = groups_of(TREE, csc_array(shifted), weights, lambda share: share, shares, 0.01)
        return [(sorted(one.branches), one.probability, one.supported) for one in found]

    assert groups([2], [3], [1], []) == [([1, 2, 3], 0.75, True)]
    assert groups([2, 3], [2], [3], []) == [([2], 0.5, True), ([3], 0.5, True)]
    assert groups([4], [12], [], []) == [([4], 0.25, False), ([12], 0.25, False)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"condition": "none"}, "Use 'subclade' or 'all'"),
        ({"priors": {"lambda_s": dist.Exponential(1)}}, "Did you mean 'lambda_S'"),
        ({"priors": {"mu_S": dist.ImproperUniform(dist.constraints.positive, (), ())}}, "improper"),
        ({"sampling": 37}, "such as 0.6"),
    ],
)
@pytest.mark.parametrize("method", ["scan", "search"])
def test_bad_settings(method, options, message):
    with pytest.raises(sb.InputError, match=message):
        getattr(sb, method)(TREE, **options)


@pytest.mark.long
@pytest.mark.parametrize("method", ["scan", "search"])
@pytest.mark.parametrize("named", [False, True], ids=["even", "named clades"])
@pytest.mark.filterwarnings("ignore::shiftbayes.ConvergenceWarning")
def test_another_tree_seed_and_fraction_compile_nothing(method, named, compilations):
    other = sb.parse_tree("(((a:1,b:1):2,c:3):4,((d:2,e:2):3,f:5):2);")
    for seed, (tree, fraction) in enumerate([(TREE, 0.8), (other, 1.0)]):
        compilations.clear()
        clades = sb.CladeSampling([sb.Clade(["a", "b"], fraction / 2)], fraction)
        limits = {"seed": seed, "chains": 2, "minutes": 1e-9} if method == "search" else {}
        getattr(sb, method)(tree, sampling=clades if named else fraction, **limits)
    assert not compilations


def test_two_tips():
    tree = sb.parse_tree("(a:1,b:1);")
    assert sb.scan(tree).branches["given_shift"] == pytest.approx([0, 0.5, 0.5])
    with pytest.raises(sb.InputError, match="No branch"):
        sb.scan(tree, condition="all")
