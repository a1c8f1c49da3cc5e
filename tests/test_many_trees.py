import tracemalloc
from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import shiftbayes as sb
from shiftbayes.pooling.averages import Averages
from shiftbayes.pooling.matching import clade_keys, most_credible
from shiftbayes.pooling.question import LENGTHS, Question
from shiftbayes.pooling.spread import of_intervals, range_of
from shiftbayes.pooling.survey import Survey
from shiftbayes.seeds import seed_of
from tests.examples import DATA, SMALL, read_with_children_shuffled

SHIFT = sb.Shift(["S2", "S13"], 4)
SCALES = (0.97, 1.0, 1.05)
# (a, b, c, d) is a clade in all but the last, and a and d span it only in the first two.
FORMS = (
    SMALL,
    "((((a:1,c:1):5,(b:3,d:3):3):2,e:8):2,((f:2,g:2):2,h:4):6);",
    "((((a:1,d:1):5,(c:3,b:3):3):2,e:8):2,((f:2,g:2):2,h:4):6);",
    "((((a:1,b:1):5,(c:3,e:3):3):2,d:8):2,((f:2,g:2):2,h:4):6);",
)


def scaled(scales=SCALES):
    """One tree at several scales, each written in another order."""
    rng = np.random.default_rng(1)
    trees = [read_with_children_shuffled(DATA / "table1.nwk", rng) for _ in scales]
    return [
        replace(tree, ages=tree.ages * scale) for tree, scale in zip(trees, scales, strict=True)
    ]


def by_label(results, column):
    return [
        value for _, value in sorted(zip(results.tree.labels, results.tips[column], strict=True))
    ]


def test_the_pooled_posterior_is_the_mixture_of_each_trees():
    trees = scaled()
    pooled = sb.over_trees(sb.sample, trees, shifts=[SHIFT], seed=5)
    models = [sb.Model(tree, [SHIFT]) for tree in trees]
    own = [sb.sample(m, seed=seed_of(5, n), **LENGTHS) for n, m in enumerate(models, 1)]
    draws = [one["posterior"]["lambda_S"].to_numpy().ravel() for one in own]
    means = np.array([one.mean() for one in draws])
    mixture = np.concatenate([np.tile(one, max(map(len, draws)) // len(one)) for one in draws])
    row = pooled.summary["parameters"]["lambda_S"]

    assert pooled.summary["converged"]
    assert pooled.trees["lambda_S"] == pytest.approx(means, rel=1e-9)
    assert row["estimate"] == pytest.approx(mixture.mean(), rel=1e-9)
    assert row["sd"] == pytest.approx(mixture.std(), rel=1e-3)
    assert row["tree_share"] == pytest.approx(means.var() / mixture.var(), rel=1e-3)
    for end, share in (("lower", 0.025), ("upper", 0.975)):
        assert np.mean(mixture < row[end]) == pytest.approx(share, abs=4 * np.sqrt(0.025 / 7200))
    assert pooled.summary["regimes"][1]["speciation"]["upper"] == row["upper"]
    singles = [sb.results_of(*pair) for pair in zip(own, models, strict=True)]
    assert by_label(pooled, "net") == pytest.approx(
        np.mean([by_label(s, "net") for s in singles], 0)
    )
    shifted = pooled.tips["regime"] == "S"
    assert pooled.tips["speciation_sd"][shifted] == pytest.approx(row["sd"], rel=1e-3)
    assert set(pooled.posterior["sample_stats"]["tree"].to_numpy().ravel()) == {1, 2, 3}


def test_rates_scale_with_the_tree_and_that_is_the_trees_share():
    shift, scales = sb.Shift(SHIFT.tips), np.array([0.5, 1.0, 2.0])
    single = sb.maximize(sb.Model(scaled([1])[0], [shift]))
    pooled = sb.over_trees(sb.maximize, scaled(scales), shifts=[shift], seed=1)
    row = pooled.summary["parameters"]["lambda_S"]
    assert row["estimate"] == pytest.approx(
        single.params["lambda_S"] * np.mean(1 / scales), rel=1e-5
    )
    within = np.mean((np.ptp(single.intervals["lambda_S"]) / 2 / 1.959964 / scales) ** 2)
    between = np.var(single.params["lambda_S"] / scales)
    assert row["tree_share"] == pytest.approx(between / (within + between), rel=1e-3)
    assert pooled.summary["trees"]["shown"] == 2

    same = sb.over_trees(sb.maximize, scaled([1, 1]), shifts=[shift], seed=1).summary
    for name, ends in single.intervals.items():
        row = same["parameters"][name]
        assert (row["lower"], row["upper"]) == pytest.approx(ends, rel=1e-4)
        assert row["tree_share"] < 1e-8


def test_rates_with_one_estimate_keep_their_own_intervals():
    tree, shifts = sb.parse_tree(SMALL), [sb.Shift(["a", "d"], 7)]
    model = sb.Model(tree, shifts)
    single = sb.results_of(sb.maximize(model), model).summary["regimes"]
    assert [row["extinction"]["estimate"] for row in single] == [0, 0]
    pooled = sb.over_trees(sb.maximize, [tree, tree], shifts=shifts, seed=1).summary["regimes"]
    for ours, theirs in zip(pooled, single, strict=True):
        for rate in ("speciation", "extinction", "net"):
            assert ours[rate] == pytest.approx(theirs[rate], rel=1e-4)


def test_intervals_pool_as_normal_laws_do():
    rng = np.random.default_rng(1)
    centres, deviations = rng.normal(size=30), rng.uniform(0.2, 2, 30)
    row = of_intervals([centres, *stats.norm.interval(0.9, centres, deviations)], level=0.9)
    shares = [stats.norm.cdf(row[end], centres, deviations).mean() for end in ("lower", "upper")]
    assert shares == pytest.approx([0.05, 0.95])

    unbounded = of_intervals(np.array([[50, 80, np.inf], [30, 40, 90], [200, np.inf, np.inf]]))
    assert (unbounded["estimate"], unbounded["upper"]) == (80, np.inf)
    assert 30 < unbounded["lower"] < 40
    assert of_intervals(np.array([[0.0, 0.2], [0.0, 0.1], [0.1, 0.3]]))["lower"] == 0


@pytest.mark.parametrize("count", [1, 2, 10, 39, 40, 100, 1000])
def test_the_range_said_to_hold_most_trees_holds_them(count):
    values = np.arange(float(count))
    row = range_of(values)
    assert 0.95 <= np.mean((row["lower"] <= values) & (values <= row["upper"])) < 0.95 + 2 / count


def test_a_constant_rate_is_level_while_every_tree_has_begun():
    tree, ages = sb.parse_tree(SMALL), np.array([1.0, 0.0])

    def outcome(crown, rate):
        curves = {"0": [crown * ages, np.full((1, 3, 2), rate)]}
        return {
            "keys": clade_keys(tree),
            "curves": curves,
            "branches": {},
            "tips": {},
            "summary": {},
        }

    averages = Averages(tree, outcome(10, 1.0), 2)
    for place, one in enumerate([outcome(10, 1.0), outcome(9, 3.0)]):
        averages.add(place, one)
    ages, draws = averages.curves["0"]
    assert np.interp(5, ages[::-1], np.nanmean(draws[:, 0], axis=0)[::-1]) == 2


def test_clades_are_known_by_their_tips():
    trees = list(map(sb.parse_tree, FORMS))
    seen = {
        (key, frozenset(tree.clade_labels(node)))
        for tree in trees
        for node, key in enumerate(clade_keys(tree).tolist())
    }
    assert len(seen) == len({key for key, _ in seen}) == len({tips for _, tips in seen}) < 60
    assert most_credible([clade_keys(trees[n]) for n in (0, 2, 0, 0)]) == 2


@pytest.mark.parametrize("tips", [["a", "d"], ["a", "b", "c", "d"]])
def test_a_tree_without_the_clade_is_left_out_and_counted(tips):
    trees, question = list(map(sb.parse_tree, FORMS)), {"shifts": [sb.Shift(tips, 7)]}
    question["fixed"] = {"lambda_M": 0.3, "mu_M": 0.1, "lambda_S": 0.4, "mu_S": 0.1}
    pooled = sb.over_trees(sb.maximize, trees, **question)
    said = pooled.summary["trees"]
    assert (said["selected"], said["analysed"]) == (4, 3)
    assert said["clades"] == [{"name": "the clade of shift S", "size": 4, "lacking": 1}]
    assert said["left_out"] == [
        {"cause": "the clade of shift S is not monophyletic", "trees": 1, "first": 4}
    ]
    assert list(pooled.trees["status"]) == ["converged"] * 3 + ["left out"]
    # The three differ only in labels, so the third was asked about the same branch.
    assert np.ptp(pooled.trees["log_likelihood"][:3]) < 1e-12
    supports = {
        "".join(sorted(pooled.tree.clade_labels(node))): share
        for node, share in enumerate(pooled.branches["support"])
    }
    assert sorted(supports.values())[:3] == pytest.approx([1 / 3, 1 / 3, 1])


@pytest.mark.long
def test_what_a_name_spans_can_be_taken_in_its_place():
    trees, shift = list(map(sb.parse_tree, FORMS)), sb.Shift(["a", "d"])
    fixed = {"lambda_M": 0.3, "mu_M": 0.1, "lambda_S": 0.4, "mu_S": 0.1}
    pooled = sb.over_trees(sb.maximize, trees, shifts=[shift], fixed=fixed, match_clades="ancestor")
    assert pooled.summary["trees"]["analysed"] == 4
    assert pooled.trees["age_S"][2] <= 8 <= pooled.trees["age_S"][3]


def test_work_is_not_reused_for_a_name_that_agrees_only_in_the_first_tree(tmp_path):
    trees, fixed = [sb.parse_tree(FORMS[n]) for n in (0, 3)], {"lambda_M": 0.3, "mu_M": 0.1}
    options = {"fixed": fixed, "match_clades": "ancestor", "checkpoint": tmp_path, "seed": 1}
    for tips in (["a", "c"], ["a", "d"]):
        sampling = [sb.Clade(tips, 0.2, name="X")]
        pooled = sb.over_trees(sb.maximize, trees, sampling=sampling, **options)
        wanted = [sb.Model(tree, sampling=sampling).log_likelihood(fixed) for tree in trees]
        assert pooled.trees["log_likelihood"] == pytest.approx(wanted)


def test_a_selected_clade_is_matched_by_its_tips(tmp_path):
    (tmp_path / "sample.trees").write_text("\n".join(FORMS))
    sample = sb.TreeSample(tmp_path / "sample.trees", clade=["a", "d"])
    pooled = sb.over_trees(sb.maximize, sample, fixed={"lambda_M": 0.3, "mu_M": 0.1})
    assert sorted(pooled.tree.labels) == list("abcd")
    assert list(pooled.trees["status"]) == ["converged"] * 3 + ["left out"]


@pytest.mark.parametrize(
    ("clade", "ladders"),
    [
        ("abc", ["abdcef", "abcdef", "abdcef"]),  # it is a clade, if seldom
        ("ac", ["abcdef", "abcdef", "adcefb", "aecdfb", "afcdeb"]),  # a, b and c mostly span all
    ],
)
def test_a_selected_clade_need_not_be_in_most_trees(tmp_path, clade, ladders):
    def written(tips):
        """The first three are a thousand times younger than the next split."""
        text, age = tips[0], 0
        for tip, older in zip(tips[1:], (0.001, 0.002, 2, 3, 4), strict=True):
            text, age = f"({text}:{older - age},{tip}:{older})", older
        return text + ";"

    (tmp_path / "sample.trees").write_text("\n".join(map(written, ladders)))
    survey = Survey(sb.TreeSample(tmp_path / "sample.trees", clade=list(clade)))
    assert survey.having == [place for place, tips in enumerate(ladders) if tips == "abcdef"]


def test_an_age_that_is_off_the_branch():
    trees = scaled([1, 0.1, 1.02, 0.2])
    said = sb.over_trees(sb.maximize, trees, shifts=[SHIFT], seed=1).summary["trees"]
    (row,) = said["left_out"]
    assert (row["cause"], row["trees"], row["first"]) == (
        "the age 4 of shift S is off its branch",
        2,
        2,
    )
    with pytest.raises(sb.InputError, match=r"None of the 2 trees fits.*off its branch.*runs from"):
        sb.over_trees(sb.maximize, trees[1::2], shifts=[SHIFT])


@pytest.mark.parametrize(
    ("trees", "keywords", "message"),
    [
        ([], {}, "no trees"),
        ([SMALL, SMALL.replace("h", "z")], {}, "Tree 2 has other tips than tree 1 .'h', 'z'"),
        (["(a:1,b:1);", "(a:500,b:500);"], {}, "not on one scale of time.*--burn-in"),
        (FORMS, {"shifts": [sb.Shift(["a", "zz"])]}, "no tip 'zz'"),
        (FORMS, {"samplin": 0.5}, "takes no 'samplin'.*'sampling'"),
        (FORMS, {"priors": {"mu_Q": dist.Exponential(1.0)}}, "mu_Q"),
        (FORMS, {"match_clades": "names"}, "'tips', 'ancestor'"),
        (FORMS, {"workers": 0}, "number of workers"),
    ],
)
def test_bad_input(trees, keywords, message):
    with pytest.raises(sb.InputError, match=message):
        sb.over_trees(sb.sample, map(sb.parse_tree, trees), **keywords)


def test_one_unconverged_tree_fails_the_verdict():
    with pytest.warns(
        sb.ConvergenceWarning, match=r"in 2 of 2 trees \(1, 2\).*In tree 1: Not conv"
    ):
        pooled = sb.over_trees(sb.sample, scaled()[:2], shifts=[SHIFT], max_draws=100, seed=1)
    assert not pooled.summary["converged"]
    assert set(pooled.trees["status"]) == {"not converged"}


@pytest.mark.long
def test_scans_are_pooled_by_clade():
    fast = sb.read_tree(DATA.parent.parent / "shiftbayes/demo/trees.nwk")
    # The same shape with its labels turned round has the shift on a clade of other tips.
    trees = [fast, fast, replace(fast, labels=fast.labels[::-1])]
    single, pooled = sb.scan(fast), sb.over_trees(sb.scan, trees)
    best, other = pooled.summary["candidates"][:2]
    chance = single.candidates[0].probability
    assert (best["tips"], best["trees"]) == (single.candidates[0].tips, 2)
    assert (best["probability"], other["probability"]) == pytest.approx(
        [2 * chance / 3, chance / 3]
    )
    assert best["supported"] == (2 * chance / 3 >= 0.5)
    assert best["age"] == pytest.approx(single.candidates[0].age)
    assert pooled.summary["log_bayes_factor"] == pytest.approx(single.log_bayes_factor)
    assert pooled.summary["age"]["probabilities"] == pytest.approx(
        single.summary["age"]["probabilities"]
    )
    node = best["node"]
    assert pooled.branches["probability"][node] == pytest.approx(
        2 / 3 * single.branches["probability"][node]
    )
    assert pooled.branches["support"][node] == pytest.approx(2 / 3)


@pytest.mark.long
def test_few_curves_from_each_of_many_scans_give_the_whole_posterior(monkeypatch):
    tree, rng = sb.parse_tree(SMALL), np.random.default_rng(1)
    single, count = sb.results_of(sb.scan(tree)), 256
    monkeypatch.setattr(Question, "results", lambda *_: single)
    monkeypatch.setattr("shiftbayes.pooling.outcomes.POOLED_CURVES", 4 * count)
    trees = [replace(tree, ages=tree.ages * (1 + 1e-9 * rng.random())) for _ in range(count)]
    pooled = sb.over_trees(sb.scan, trees).summary["rates_through_time"]
    for end, curve in single.summary["rates_through_time"]["speciation"].items():
        assert pooled["speciation"][end][-1] == pytest.approx(curve[-1], rel=0.15)


@pytest.mark.long
def test_an_unnamed_lineage_is_pooled_by_clade():
    trees, shift = list(map(sb.parse_tree, FORMS)), sb.Shift(lineage="any", age=7)
    fixed = {"lambda_M": 0.3, "mu_M": 0.1, "lambda_S": 0.4, "mu_S": 0.1}
    summary = sb.over_trees(sb.maximize, trees, shifts=[shift], fixed=fixed).summary
    single = sb.maximize(sb.Model(trees[0], [shift], fixed=fixed)).record
    (four,) = (row["probability"] for row in single["lineages"] if row["size"] == 4)
    pooled = [row["probability"] for row in summary["lineages"] if row["size"] == 4]
    assert pooled == pytest.approx([0.75 * four, 0.25 * four])
    total = sum(row["probability"] for row in summary["lineages"])
    assert total + summary["unobserved_probability"] == pytest.approx(1)


@pytest.mark.long
def test_searches_and_tests_are_pooled():
    trees = scaled()[:2]
    pooled = sb.over_trees(sb.search, trees, seed=1)
    own = [sb.search(tree, seed=seed_of(1, n)).shift_count for n, tree in enumerate(trees, 1)]
    count = pooled.summary["shift_count"]
    assert count["probabilities"][0] == pytest.approx(np.mean([c["probabilities"][0] for c in own]))
    assert count["ess"] == min(c["ess"] for c in own)
    assert sum(count["probabilities"]) == pytest.approx(1)

    tested = sb.over_trees(sb.test, trees, shifts=[SHIFT], replicates=19, seed=1)
    first = sb.test(sb.Model(trees[0], [SHIFT]), replicates=19, seed=seed_of(1, 1))
    assert tested.trees["p_value"][0] == first.p_value
    assert tested.summary["log_bayes_factor"] == pytest.approx(
        tested.trees["log_bayes_factor"].mean()
    )


@pytest.mark.long
def test_memory_does_not_grow_with_the_trees(tmp_path):
    def peak(trees):
        (tmp_path / "sample.trees").write_text((DATA / "sim1000.nwk").read_text() * trees)
        tracemalloc.start()
        with (tmp_path / "spool").open("w+b") as spool:
            Survey(sb.TreeSample(tmp_path / "sample.trees", thin=5), spool)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(300) < 1.2 * peak(100)


def test_a_tree_whose_fit_fails_is_counted_and_reported(monkeypatch, tmp_path):
    results = Question.results

    def failing(question, tree, seed):
        if seed == seed_of(1, 1):
            raise sb.FitError("No maximum was found.")
        return results(question, tree, seed)

    monkeypatch.setattr(Question, "results", failing)
    trees, fixed = list(map(sb.parse_tree, FORMS[:2])), {"lambda_M": 0.3, "mu_M": 0.1}
    with pytest.warns(sb.ConvergenceWarning, match="in 1 of 2 trees.*No maximum"):
        pooled = sb.over_trees(sb.maximize, trees, fixed=fixed, seed=1)
    sb.save_results(pooled, tmp_path / "out")
    loaded = sb.load_results(tmp_path / "out")
    assert list(loaded.trees["status"]) == ["failed", "converged"]
    assert (loaded.summary["status"], loaded.summary["trees"]["shown"]) == ("failed", 2)
