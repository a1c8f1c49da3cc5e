import numpy as np
import pytest
from scipy import stats

import shiftbayes as sb
from shiftbayes.finding import backbone, bayes_factor, running
from shiftbayes.finding.configuration import Configuration, Rates, Start
from shiftbayes.finding.count_prior import CountPrior
from shiftbayes.finding.pieces import Pieces
from shiftbayes.finding.setting import Setting
from shiftbayes.finding.target import Target
from tests import enumeration
from tests.enumeration import MEDIANS, PRIORS, SPREAD, tips_of
from tests.examples import CLADES, DATA, DOLPHINS, SMALL, random_clades
from tests.quadrature import MAX_Z, assert_mean

TREE = sb.parse_tree(SMALL)


@pytest.fixture
def long_chains(monkeypatch):
    """With the moves for large clades too, which a small tree would go without."""
    monkeypatch.setattr(running, "FIRST_VERDICT", 2000)
    monkeypatch.setattr(backbone, "SMALLEST", 1)


def has_shift(found, node):
    return found.draws.shifted[:, [node]].toarray().reshape(found.draws.counts.shape)


def named_clades():
    """One crown lineage is among them, so that the founders' fractions differ."""
    tree = sb.read_tree(DATA / "sim1000.nwk")
    return [*random_clades(tree, 40, 0.02).clades, sb.Clade(tips_of(tree, 1), 0.01)]


@pytest.mark.long
@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({"sampling": 0.3}, [700, 300, 40, 40, 5, 1, 26]),
        ({"sampling": 0.3, "condition": "all"}, [700, 300, 40, 20, 5, 1, 10]),
        ({"stem_age": 30}, [984, 300, 300, 2, 1, 60, 26]),
        ({"sampling": named_clades()}, [700, 300, 40, 40, 5, 1, 26]),
    ],
    ids=["sampled", "all", "stem", "clades"],
)
def test_the_target_is_the_models_likelihood(options, sizes):
    tree, rng = sb.read_tree(DATA / "sim1000.nwk"), np.random.default_rng(1)
    settings = {"condition": None, "sampling": 1.0, "stem_age": None} | options
    setting = Setting(tree, priors=None, **settings)
    pieces, regimes = Pieces(setting), []
    for node in sorted(int(abs(tree.clade_sizes - size).argmin()) for size in sizes):
        age = rng.uniform(tree.ages[node], setting.tops[node])
        regimes.append(Start(pieces, pieces.at(node, age), age))
    regimes = [Start(pieces, -1, setting.origin_age), *sorted(regimes, key=lambda one: one.order)]
    model = sb.Model(tree, [sb.Shift(tips_of(tree, s.node), s.age) for s in regimes[1:]], **options)
    for _ in range(3):
        rates = rng.exponential(0.4, (len(regimes), 2))
        state = Configuration({s: Rates(*r, 0, 0, 0) for s, r in zip(regimes, rates, strict=True)})
        expected = model.log_likelihood(dict(zip(model.parameters.names, rates.flat, strict=True)))
        found = Target(setting, CountPrior()).weigh(state).log_likelihood
        assert found == pytest.approx(expected, abs=1e-7)


@pytest.mark.long
def test_without_the_likelihood_it_returns_the_prior(long_chains):
    found = sb.search(TREE, priors=PRIORS, expected_shifts=2, prior_only=True, seed=1)
    draws, counts = found.draws, found.draws.counts
    prior = stats.nbinom(4, 4 / 6)
    assert found.shift_count["prior"][:5] == pytest.approx(prior.pmf(range(5)))
    for count in range(5):
        assert_mean(1.0 * (counts == count), prior.pmf(count))
    assert_mean(1.0 * counts, 2)

    def assert_total(values, expected):
        assert_mean(np.bincount(draws.owners, values).reshape(counts.shape), expected)

    shifted = draws.nodes >= 0
    for age in (1, 5, 9):
        assert_total(shifted & (draws.ages < age), 2 * age / 10)
    for name, median in MEDIANS.items():
        rates = draws.speciation if "lambda" in name else draws.extinction
        own, number = (shifted, 2) if "S" in name else (~shifted, 1)
        assert_total(own & (rates < median * np.exp(SPREAD)), number * stats.norm.cdf(1))
    nested = shifted[draws.parents] & (counts.ravel() == 2)[draws.owners]
    assert_total(nested, prior.pmf(2) * 4 / 9)
    assert abs(found.log_bayes_factor) < MAX_Z * found.summary["log_bayes_factor_error"]
    assert not found.shifts


@pytest.mark.long
def test_up_to_two_shifts_against_enumeration(long_chains):
    tree = sb.parse_tree("((((a:0.5,b:0.5):0.5,c:1):1,d:2):8,(e:7,f:7):3);")
    masses = enumeration.masses(tree, sampling=0.6)
    total = sum(masses.values())
    found = sb.search(tree, priors=PRIORS, sampling=0.6, max_shifts=2, seed=1)
    for count in range(3):
        expected = sum(mass for nodes, mass in masses.items() if len(nodes) == count) / total
        assert_mean(1.0 * (found.draws.counts == count), expected)
    for node in range(1, len(tree.ages)):
        expected = sum(mass for nodes, mass in masses.items() if node in nodes) / total
        assert_mean(has_shift(found, node), expected)


@pytest.mark.long
def test_the_prior_favours_branches_that_stand_for_many_species(long_chains):
    found = sb.search(TREE, priors=PRIORS, sampling=CLADES, prior_only=True, max_shifts=1, seed=1)
    for count, expected in enumerate(found.shift_count["prior"]):
        assert_mean(1.0 * (found.draws.counts == count), expected)
    for node, share in list(enumerate(found.setting.shares))[1:]:
        assert_mean(has_shift(found, node), share * found.shift_count["prior"][1])
    even = sb.scan(TREE, priors=PRIORS).setting.shares
    assert found.setting.shares[-1] > 1.5 * even[-1]


@pytest.mark.long
@pytest.mark.parametrize(("bridge", "clades"), [(False, False), (True, False), (True, True)])
def test_limited_to_one_shift_it_agrees_with_scan(bridge, clades, monkeypatch):
    monkeypatch.setattr(bayes_factor, "GOOD_ENOUGH", 0 if bridge else np.inf)
    tree = sb.read_tree(DATA / "table1.nwk")
    options = {"sampling": 0.7, "condition": "all" if bridge else "subclade"}
    options = {"sampling": random_clades(tree, 8, 0.1)} if clades else options
    exact, found = sb.scan(tree, **options), sb.search(tree, max_shifts=1, seed=1, **options)
    error = found.summary["log_bayes_factor_error"]
    assert error < 0.1
    assert found.log_bayes_factor == pytest.approx(exact.log_bayes_factor, abs=MAX_Z * error)
    odds = 0.8 * np.exp(exact.log_bayes_factor)
    chances = exact.branches["given_shift"] * odds / (1 + odds)
    for node in np.argsort(-chances)[:5]:
        assert_mean(has_shift(found, node), chances[node])


@pytest.mark.long
def test_a_shift_so_strong_that_no_draw_lacks_it():
    truth = {"lambda_M": 0.15, "mu_M": 0.02, "lambda_S": 2.5, "mu_S": 0.2}
    run = sb.simulate(truth, crown_age=20, shift_age=2, seed=2)
    exact, found = sb.scan(run.tree), sb.search(run.tree, max_shifts=1, seed=1)
    assert exact.log_bayes_factor > 15
    assert found.shift_count["probabilities"] == [0, 1]
    error = found.summary["log_bayes_factor_error"]
    assert found.log_bayes_factor == pytest.approx(exact.log_bayes_factor, abs=MAX_Z * error)
    assert [one.tips for one in found.shifts] == [list(run.shifts[0].tips)]


@pytest.mark.long
def test_a_cap_that_leaves_room_for_the_stronger_of_two_shifts_only():
    truth = {"lambda_M": 0.2, "lambda_S1": 7, "lambda_S2": 7, "mu_M": 0, "mu_S1": 0, "mu_S2": 0}
    tree = sb.simulate(truth, crown_age=20, shift_age=[0.5, 0.5], seed=1).tree
    assert len(sb.search(tree, seed=1).shifts) == 2
    exact, found = sb.scan(tree), sb.search(tree, max_shifts=1, seed=1)
    assert [one.tips for one in found.shifts] == [exact.shifts[0].tips]
    error = found.summary["log_bayes_factor_error"]
    assert found.log_bayes_factor == pytest.approx(exact.log_bayes_factor, abs=MAX_Z * error)


@pytest.mark.long
def test_averaged_rates_against_a_walk_along_every_branch():
    found = sb.search(TREE, stem_age=12, expected_shifts=3, seed=1)
    tables, tops = found.draws.tables, np.append(12, TREE.ages[TREE.parents[1:]])

    def rate(table, node, age):
        """That of the youngest regime that began on the way to this point."""
        path = [-1, node]
        while path[-1] > 0:
            path.append(TREE.parents[path[-1]])
        return min((row[2], row[3]) for row in table if row[0] in path and row[2] >= age)[1]

    today = np.array([[rate(table, tip, 0) for tip in TREE.tip_nodes] for table in tables])
    assert found.tips["speciation"] == pytest.approx(today.mean(axis=0))
    assert found.tips["speciation_sd"] == pytest.approx(today.std(axis=0))
    for node in (0, 3):
        total = 0.0
        for table in tables:
            edges = np.sort([TREE.ages[node], *table[table[:, 0] == node, 2], tops[node]])
            middles = (edges[1:] + edges[:-1]) / 2
            total += np.average([rate(table, node, a) for a in middles], weights=np.diff(edges))
        assert found.branches["speciation"][node] == pytest.approx(total / len(tables))
    curves = found.summary["rates_through_time"]
    age = curves["ages"][60]
    crossing = np.flatnonzero((TREE.ages < age) & (age < tops))
    means = [
        np.mean([rate(t, n, age) for n in crossing]) for t in tables[:: len(tables) // 1000 + 1]
    ]
    band = [curves["speciation"][key][60] for key in ("estimate", "lower", "upper")]
    assert band == pytest.approx([np.mean(means), *np.quantile(means, [0.025, 0.975])])


@pytest.mark.long
def test_the_dolphins_and_their_model(whales):
    found = sb.search(whales, seed=1)
    assert found.candidates[0].tips == list(DOLPHINS)
    assert [shift.size for shift in found.model().shifts] == [35]
    assert sb.summarize(found)["shift_count"]["ess"] >= 400
    # Its prediction for another prior is what a run under that prior gives.
    (predicted,) = (r for r in found.shift_count["sensitivity"] if r["expected_shifts"] == 0.5)
    other = sb.search(whales, expected_shifts=0.5, seed=2)
    error = np.hypot(
        *(one.draws.counts.std() / one.shift_count["ess"] ** 0.5 for one in (found, other))
    )
    assert predicted["estimate"] == pytest.approx(other.shift_count["estimate"], abs=MAX_Z * error)


def test_a_resumed_search_is_the_uninterrupted_one(tmp_path):
    path = tmp_path / "chains.npz"
    with pytest.warns(sb.ConvergenceWarning, match="more time"):
        assert not sb.search(TREE, minutes=1e-4, checkpoint=path, seed=3).converged
    assert sb.search(TREE, checkpoint=path).summary == sb.search(TREE, seed=3).summary
    for changed, name in [({"sampling": 0.5}, "'sampling'"), ({"seed": 4}, "'seed'")]:
        with pytest.raises(sb.InputError, match=f"another .*{name}"):
            sb.search(TREE, checkpoint=path, **changed)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(sb.InputError, match="not a checkpoint"):
        sb.search(TREE, checkpoint=path)


def test_chains_that_disagree_on_a_place_alone_have_not_converged():
    rng = np.random.default_rng(1)

    def verdict(nodes):
        main = [-1, -1, 10, 1, 1, 0, 0]
        tables = [[np.array([main, [node, 0, 5, 1, 1, 0, 0]])] * 1000 for node in nodes]
        return running.judge(running.Draws(tables, rng.normal(size=(4, 1000)), 15))

    assert verdict([3, 3, 3, 3]).converged
    assert "a branch's probability" in verdict([3, 3, 3, 6]).text


@pytest.mark.parametrize(
    "options", [{"expected_shifts": 0}, {"max_shifts": 0}, {"minutes": -1}, {"chains": 1}], ids=str
)
def test_bad_limits(options):
    with pytest.raises(sb.InputError, match="must be"):
        sb.search(TREE, **options)
