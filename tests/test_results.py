"""The rates on branches, at tips, in regimes and through time."""

import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid, trapezoid
from scipy.stats import lognorm, qmc

import shiftbayes as sb
from shiftbayes.inference.record import run_record
from shiftbayes.results.curves import bands
from shiftbayes.results.fitted import Fitted
from shiftbayes.results.results import RATES, WHOLE_TREE, Curves
from shiftbayes.trees.clades import common_ancestor
from tests import diversity_twins
from tests.enumeration import MEDIANS, PRIORS, SPREAD, tips_of
from tests.examples import CLADES, SMALL
from tests.quadrature import gauss_legendre, log_likelihoods
from tests.rate_twin import posterior_of, state_chances, walk, with_net
from tests.state_twin import params_of

TREE = sb.parse_tree(SMALL)
# The branch above (a, b, c) has no length.
SIMULTANEOUS = sb.DatedTree(
    np.array([-1, 0, 1, 2, 3, 3, 2, 1, 0]), np.array([10.0, 6, 6, 2, 0, 0, 0, 0, 0]), tuple("abcde")
)
POLYTOMY = sb.DatedTree(
    np.array([-1, 0, 1, 1, 1, 1, 0]), np.r_[8.0, 3, np.zeros(5)], tuple("abcde")
)
KNOTS = np.linspace(0, 13, 14)
CURVE = sb.Curve(KNOTS, 3 * np.sin(KNOTS))
PULSE = sb.RateFunction(
    lambda age, height: height * jnp.exp(-((age - 4) ** 2) / 2) + 0.1 * (age > 7),
    {"height": (0, 2)},
    breaks=[7],
)
AB, AD, FG = ["a", "b"], ["a", "d"], ["f", "g"]


def made_up(model, count=8):
    rng = np.random.default_rng(1)
    ranges = {"slope": (-0.4, 0.4), "speciation": (0.3, 0.9), "capacity": (9, 20)}
    ranges |= dict.fromkeys(["extinction", "transition"], (0.02, 0.25))
    free = model.parameters.free
    return {p.name: rng.uniform(*ranges.get(p.kind, (p.lower, p.upper)), count) for p in free}


def each_of(model, draws):
    for row in zip(*draws.values(), strict=True):
        yield model.parameters.complete(dict(zip(draws, row, strict=True)))


def maximum_of(model, params, intervals=None):
    record = run_record(model, "ml", 0, level=0.95)
    intervals = dict.fromkeys(params, (0.0, math.inf)) | (intervals or {})
    return sb.Maximum(model.parameters.complete(params), 0, intervals, 0, "converged", "", record)


def columns(table, ending=""):
    return np.array([table[rate + ending] for rate in RATES])


def walked(model, values, ages, rates=None, extra=()):
    def by_law(name, ages):
        return [rate.at(ages, values) for rate in model.laws[name]]

    named = [s for s in model.shifts if s is not model.unmapped_shift]
    shifts = [(s.name, s.node, values.get(f"age_{s.name}", s.age)) for s in named]
    corners = np.concatenate([rate.law.corners for pair in model.laws.values() for rate in pair])
    origin = model.stem_age or model.tree.crown_age
    return walk(model.tree, origin, [*shifts, *extra], rates or by_law, ages, corners)


@pytest.mark.parametrize(
    ("tree", "shifts", "options"),
    [
        (TREE, [], {"rates": "exponential", "stem_age": 13}),
        (TREE, [(AB, None)], {"fixed": {"lambda_M": 0.3}, "tied": {"mu_S": "mu_M"}}),
        (TREE, [(AB, None), (AD, 7), (FG, None)], {"rates": "exponential", "epochs": [5, 2.5]}),
        (TREE, [(AB, 4.5), (AB, None)], {"rates": {"lambda": sb.Piecewise([3, 5.5])}}),
        (TREE, [(["a", "h"], None), (AB, 2), (AB, 5)], {"rates": {"mu": CURVE}, "stem_age": 13}),
        (TREE, [(AB, None)], {"rates": {"lambda": PULSE}}),
        (SIMULTANEOUS, [("d", 3)], {"rates": "exponential"}),
    ],
    ids=["stem", "tied", "nested", "one branch", "curve", "function", "no length"],
)
def test_a_posterior_against_a_walk_along_every_branch(tree, shifts, options):
    model = sb.Model(tree, [sb.Shift(*shift) for shift in shifts], **options)
    draws = made_up(model)
    found = sb.results_of(posterior_of(model, draws), model)
    ages, curves = found.curves[WHOLE_TREE]
    each = [walked(model, values, ages[::10]) for values in each_of(model, draws)]
    branches, tips, expected = map(np.array, zip(*each, strict=True))
    assert columns(found.branches) == pytest.approx(branches.mean(axis=0), rel=1e-6)
    assert columns(found.tips) == pytest.approx(tips.mean(axis=0))
    assert columns(found.tips, "_sd") == pytest.approx(tips.std(axis=0))
    assert curves[..., ::10] == pytest.approx(expected)
    for row in found.summary["regimes"]:
        own = found.tips["regime"] == row["name"]
        assert row["own_tips"] == own.sum()
        for rate, values in zip(RATES, tips[..., own.argmax()].T, strict=True) if own.any() else ():
            ends = np.quantile(values, [0.025, 0.975]) if np.ptp(values) else []
            assert list(row[rate].values()) == pytest.approx([values.mean(), *ends])


def test_a_curve_with_thousands_of_corners():
    ages = np.linspace(0, 10, 3000)
    model = sb.Model(TREE, rates={"lambda": sb.Curve(ages, 4 * np.sin(5 * ages))})
    draws, fine = made_up(model), np.linspace(1, 6, 100_001)
    rates = [model.laws["M"][0].at(fine, values) for values in each_of(model, draws)]
    found = sb.results_of(posterior_of(model, draws), model).branches["speciation"][3]
    assert found == pytest.approx(trapezoid(np.mean(rates, axis=0), fine) / 5, rel=1e-6)


def test_a_regimes_own_curve_has_its_steps_and_begins_at_its_shift():
    model = sb.Model(TREE, [sb.Shift(AB)], epochs=[3.33])
    draws = made_up(model)
    found = sb.results_of(posterior_of(model, draws), model)
    main, shifted = found.summary["rates_through_time"]["regimes"].values()
    around = np.interp([3.32999, 3.33001], main["ages"][::-1], main["speciation"]["estimate"][::-1])
    assert around == pytest.approx([draws["lambda_M2"].mean(), draws["lambda_M1"].mean()])
    start, row = draws["age_S"].mean(), found.summary["regimes"][1]
    assert [shifted["ages"][0], row["age"]["estimate"]] == pytest.approx([start, start])
    begun = draws["lambda_S"][draws["age_S"] >= start]
    assert shifted["speciation"]["estimate"][0] == pytest.approx(begun.mean())
    assert [row[key] for key in ("parent", "node", "tips", "size")] == ["M", 3, AB, 2]


def test_what_a_maximum_leaves_unknown_spoils_nothing_else():
    model = sb.Model(TREE, [sb.Shift(AB, 2), sb.Shift(FG, 3)], epochs=[7])
    params = {name: values[0] for name, values in made_up(model).items()}
    params |= {"lambda_M1": math.nan, "mu_S2": math.inf}
    found = sb.results_of(maximum_of(model, params, {"lambda_S1": (0.1, 2.0)}), model)
    assert np.flatnonzero(np.isnan(found.branches["speciation"])).tolist() == [0, 1, 2, 9, 10]
    assert np.flatnonzero(np.isnan(found.branches["extinction"])).tolist() == [11, 12, 13]
    assert found.branches["speciation"][3] == pytest.approx(
        0.2 * params["lambda_S1"] + 0.8 * params["lambda_M2"]
    )
    curve = found.summary["rates_through_time"]
    assert np.array_equal(np.isnan(curve["speciation"]["estimate"]), np.array(curve["ages"]) > 7)
    assert [list(curve["net"]), list(found.tips)] == [["estimate"], [*RATES, "regime"]]
    row = found.summary["regimes"][1]
    assert row["speciation"] == {"estimate": params["lambda_S1"], "lower": 0.1, "upper": 2.0}
    assert row["net"] == {"estimate": params["lambda_S1"] - params["mu_S1"]}


@pytest.mark.long
@pytest.mark.parametrize(
    ("named", "lineage"),
    [([], "any"), pytest.param([sb.Shift(FG, 3)], "observed", marks=pytest.mark.long)],
)
def test_an_unnamed_lineage_is_each_candidate_by_its_likelihood(named, lineage):
    options = {"condition": "none", "sampling": 0.6}
    model = sb.Model(TREE, [*named, sb.Shift(lineage=lineage, age=3.5, name="U")], **options)
    draws, nodes = made_up(model), model.unmapped_shift.nodes
    terms = [
        model.replace(shifts=[*named, sb.Shift(tips_of(TREE, n), 3.5, name="U")]) for n in nodes
    ]
    shares = np.exp([log_likelihoods(t, draws) - log_likelihoods(model, draws) for t in terms])
    rows = [
        {"tips": tips_of(TREE, n), "probability": p}
        for n, p in zip(nodes, shares.mean(1), strict=True)
    ]
    found = sb.results_of(posterior_of(model, draws, lineages=rows[::-1]), model)
    ages, curves = found.curves[WHOLE_TREE]
    branches = tips = squares = 0
    for values, own, curve in zip(each_of(model, draws), shares.T, curves, strict=True):
        places = [[], *([("U", node, 3.5)] for node in nodes)]
        each = [walked(model, values, ages[::10], extra=place) for place in places]
        on, today, through = (np.stack(one, axis=-1) for one in zip(*each, strict=True))
        weights = np.append(1 - own.sum(), own)
        assert curve[:, ::10] == pytest.approx(through @ weights)
        branches, tips = branches + on @ weights / 8, tips + today @ weights / 8
        squares = squares + today**2 @ weights / 8
    assert columns(found.branches) == pytest.approx(branches)
    assert columns(found.tips) == pytest.approx(tips)
    assert columns(found.tips, "_sd") == pytest.approx(np.sqrt(squares - tips**2))
    assert found.branches["probability"][nodes] == pytest.approx(shares.mean(axis=1))


@pytest.mark.long
def test_diversity_dependence_against_the_mean_rate_over_all_numbers_of_species():
    model = sb.Model(TREE, [sb.Shift(FG, 3)], rates={"M": "linear_speciation"}, sampling=0.8)
    params = {"lambda_M": 0.6, "mu_M": 0.2, "K_M": 12.0, "lambda_S": 0.4, "mu_S": 0.1}
    found = sb.results_of(maximum_of(model, params), model)

    law, size = diversity_twins.law("linear_speciation", 0.6, 0.2, 12.0), 20
    events = [(3, "shift"), *((age, "split") for age in (8, 6, 4, 3, 1))]

    def speciation(age):
        logs = [
            diversity_twins.log_regime(law, 10, 2, [*events, (age, event)], 0.8, size)
            for event in ("count", None)
        ]
        return 0.6 - 0.4 * np.exp(logs[0] - logs[1]) / 12

    with jax.enable_x64(True):
        ages, weights = gauss_legendre(np.array([0.0, 1, 3, 4]), 2)
        branch, today = weights @ list(map(speciation, ages)) / 4, speciation(0)
    assert found.branches["speciation"][14] == pytest.approx(branch, rel=1e-3)
    assert found.tips["speciation"] == pytest.approx(
        np.where(found.tips["regime"] == "S", 0.4, today)
    )
    assert found.branches["speciation"][0] == pytest.approx(0.6 - 0.4 * 2 / 12)
    assert found.summary["diversity"] == sb.diversity_through_time(model, params)
    assert "mean number of species" in found.summary["rates_through_time"]["note"]


@pytest.mark.long
def test_without_extinction_or_missing_species_the_lineages_are_the_species():
    laws = {"lambda": "linear_speciation_zero_at_K"}
    model = sb.Model(TREE, [sb.Shift(AB, 2.5)], rates=laws, shared_diversity=True, epochs=[5])
    zero = {name: 0.0 for name in model.parameters.names if name.startswith("mu")}
    model = model.replace(fixed=zero)
    draws = made_up(model)
    found, expected = sb.results_of(posterior_of(model, draws), model), []
    for values in each_of(model, draws):

        def rates(name, ages, values=values):
            species = 1 + np.sum(TREE.split_ages() >= ages[0])
            label = name if name == "S" else "M1" if ages[0] > 5 else "M2"
            return values[f"lambda_{label}"] * (1 - species / values["K"]), 0

        expected.append(walk(TREE, 10, [("S", 3, 2.5)], rates, [0], [*TREE.ages, 5])[0])
    assert columns(found.branches) == pytest.approx(np.mean(expected, axis=0), rel=1e-5)


@pytest.mark.parametrize(
    ("tree", "root", "error"),
    [(TREE, "observed", 0.01), (POLYTOMY, [0.2, 0.8], 0.03)],
)
def test_states_against_pruning_with_each_state_held(tree, root, error):
    given = dict(zip("abcdefgh", [1, 1, 0, None, 0, 1, 0, 0], strict=True))
    states, sampling = {tip: given[tip] for tip in tree.labels}, [0.9, 0.5]
    rates = [0.2, 0.6], [0.15, 0.05], [[0, 0.1], [0.25, 0]]
    model = sb.StateModel(tree, states, sampling=sampling, root=root)
    found = sb.results_of(maximum_of(model, params_of(*rates)), model)
    chances, table = (
        state_chances(tree, states, rates, sampling, root),
        with_net(np.array(rates[:2])),
    )
    tops, means = [tree.crown_age, *tree.ages[tree.parents[1:]]], [chances(0, None)]
    for node in range(1, len(tops)):
        ages, weights = gauss_legendre(np.array([tree.ages[node], tops[node]]), 7)
        means.append(weights @ [chances(node, age) for age in ages] / weights.sum())
    assert columns(found.branches) == pytest.approx(table @ np.transpose(means), rel=1e-5)
    today = np.transpose([chances(node, 0) for node in tree.tip_nodes])
    assert columns(found.tips) == pytest.approx(table @ today, rel=1e-6)
    ages, (curve,) = found.curves[WHOLE_TREE]
    for age, ours in list(zip(ages, curve.T, strict=True))[::20]:
        crossing = np.flatnonzero((tree.ages <= age) & (age < np.array(tops)))
        shares = np.mean([chances(node, age) for node in crossing], axis=0)
        assert ours == pytest.approx(table @ shares, abs=error)  # of the parabolas
    assert found.tips["state"].tolist()[:5] == ["1", "1", "0", "0/1", "0"]


def test_a_tip_of_known_state_has_that_states_posterior():
    model = sb.StateModel(TREE, dict(zip("abcdefgh", [1, 1, 0, None, 0, 1, 0, 0], strict=True)))
    draws = made_up(model, 1000)
    found = sb.results_of(posterior_of(model, draws), model)
    assert found.tips["speciation"][0] == pytest.approx(draws["lambda_1"].mean())
    assert found.tips["net_sd"][2] == pytest.approx(np.std(draws["lambda_0"] - draws["mu_0"]))
    assert [(row["name"], row["size"]) for row in found.summary["regimes"]] == [("0", 4), ("1", 3)]
    params = {name: values[0] for name, values in draws.items()} | {"lambda_0": math.nan}
    unknown = sb.results_of(maximum_of(model, params), model)
    assert np.isnan(unknown.branches["speciation"]).all()
    assert np.isnan(unknown.tips["speciation"]).tolist() == (unknown.tips["state"] != "1").tolist()


@pytest.mark.long
@pytest.mark.parametrize(
    "options",
    [{"stem_age": 13}, pytest.param({"sampling": CLADES}, marks=pytest.mark.long)],
    ids=["stem", "clades"],
)
def test_a_scan_against_weighted_draws_from_the_prior(options):
    scan, count = sb.scan(TREE, priors=PRIORS, **options), 2**13
    found, origin = sb.results_of(scan), options.get("stem_age", 10)
    tops, levels = (
        np.array([origin, *TREE.ages[TREE.parents[1:]]]),
        qmc.Sobol(5, rng=1).random(count).T,
    )
    prior = {
        name: lognorm.ppf(one, SPREAD, scale=median)
        for (name, median), one in zip(MEDIANS.items(), levels, strict=False)
    }
    main, shifted = (with_net(np.array([prior[f"lambda_{r}"], prior[f"mu_{r}"]])) for r in "MS")
    null = sb.Model(TREE, **options)
    weights = [np.exp(log_likelihoods(null, {n: prior[n] for n in ("lambda_M", "mu_M")}))]
    shares, by_node = [np.zeros((count, len(tops)))], {}
    for node in np.flatnonzero(tops > TREE.ages):
        length, model = (
            tops[node] - TREE.ages[node],
            null.replace(shifts=[sb.Shift(tips_of(TREE, node))], condition="subclade"),
        )
        ages = {"age_S": TREE.ages[node] + levels[4] * length}
        by_node[node] = np.exp(log_likelihoods(model, prior | ages)) * length / origin
        shares.append(np.zeros((count, len(tops))))
        shares[-1][:, TREE.clade_nodes(node)], shares[-1][:, node] = 1, levels[4]
    weights = np.array([*weights, *by_node.values()])
    weights /= weights.sum()

    def mean(shares, power=1):
        changed = np.einsum("bd,bdn,rd->rn", weights, shares, shifted**power - main**power)
        return changed + (main**power @ weights.sum(axis=0))[:, None]

    today = np.array(shares)[..., TREE.tip_nodes] > 0
    assert columns(found.branches) == pytest.approx(mean(shares), abs=3e-4)
    assert columns(found.tips) == pytest.approx(mean(today), abs=3e-4)
    deviations = np.sqrt(mean(today, 2) - mean(today) ** 2)
    assert columns(found.tips, "_sd") == pytest.approx(deviations, rel=0.02)
    (row,), curve = found.summary["regimes"], found.summary["rates_through_time"]
    for rate, values, tips in zip(RATES, main, mean(today), strict=True):
        ends = np.quantile(values, [0.025, 0.975], weights=weights.sum(0), method="inverted_cdf")
        assert [row[rate]["lower"], row[rate]["upper"]] == pytest.approx(ends, abs=3e-3)
        assert curve[rate]["estimate"][-1] == pytest.approx(tips.mean(), abs=4e-3)
    best = by_node[common_ancestor(TREE, scan.candidates[0].tips)]
    for name, density in found.summary["rate_posteriors"].items():
        values = np.array(density["values"])
        below = cumulative_trapezoid(density["posterior"], values, initial=0)
        assert below == pytest.approx((prior[name] < values[:, None]) @ best / best.sum(), abs=0.01)
        assert density["prior"] == pytest.approx(lognorm.pdf(values, SPREAD, scale=MEDIANS[name]))


@pytest.mark.long
def test_a_searchs_supported_shifts_are_its_regimes():
    search = sb.search(TREE, prior_only=True, seed=1)
    chosen = [(AB, True), (["c", "d"], False), (AD, True)]
    age = {"estimate": 1.0, "lower": 0.0, "upper": 2.0}
    candidates = [sb.Finding(tips, 0, 0.9, 3.0, good, [], age, {}, {}) for tips, good in chosen]
    found = sb.results_of(replace(search, candidates=candidates))
    rows = found.summary["regimes"]
    assert [[row[key] for key in ("name", "parent", "node", "own_tips")] for row in rows] == [
        ["M", None, None, 4],
        ["S1", "S3", 3, 2],
        ["S3", "M", 2, 2],
    ]
    shifts = [table[table[:, 0] == 3] for table in search.draws.tables]
    youngest = [one[one[:, 2].argmin(), 3] for one in shifts if len(one)]
    assert rows[1]["speciation"]["estimate"] == pytest.approx(np.mean(youngest))
    assert found.summary["rates_through_time"] == search.summary["rates_through_time"]
    prior, drawn = (found.posterior[group]["mu_M"].mean() for group in ("prior", "posterior"))
    assert float(prior) == pytest.approx(float(drawn), rel=0.15)


def test_the_few_draws_stand_for_all():
    model = sb.Model(TREE, [sb.Shift(AB)])
    draws = {name: values**3 for name, values in made_up(model, 4000).items()}
    fitted = Fitted(posterior_of(model, draws), model)
    every, few = fitted.points, fitted.points[np.unique(fitted.few)]
    assert len(few) == 200
    assert abs((few.mean(axis=0) - every.mean(axis=0)) / every.std(axis=0)).max() < 0.015
    assert few.std(axis=0) == pytest.approx(every.std(axis=0), rel=0.04)


def test_bands_leave_out_what_is_unknown():
    draws = np.random.default_rng(1).normal(size=(9, 3, 4))
    draws[:4, :, 1], draws[1:, :, 2], draws[:, :, 3] = np.nan, np.nan, np.nan
    found = np.array(list(bands(Curves(np.arange(4.0), draws))["extinction"].values()))
    known = draws[:, 1, :3]
    expected = [np.nanmean(known, axis=0), *np.nanquantile(known, [0.025, 0.975], axis=0)]
    assert found[:, :3] == pytest.approx(np.array(expected))
    assert np.isnan(found[:, 3]).all()


def test_the_model_must_be_the_one_that_was_fitted():
    tree = replace(TREE, file_sha256="of a file of many trees")
    model = sb.Model(tree, [sb.Shift(AB, 2)])
    posterior = posterior_of(model, made_up(model))
    for other, message in [
        (None, "Give its model too"),
        (model.replace(tree=TREE), "another tree"),
        (model.replace(tree=replace(tree, ages=1.1 * tree.ages)), "another tree"),
        (model.replace(shifts=[sb.Shift(FG, 2)]), "differs in its 'shifts'"),
        (model.replace(rates="exponential"), "'parameters'"),
    ]:
        with pytest.raises(sb.InputError, match=message):
            sb.results_of(posterior, other)
    with pytest.raises(sb.InputError, match="not this dict"):
        sb.results_of({}, model)


def test_nothing_is_compiled(compilations):
    model = sb.Model(TREE, [sb.Shift(AB)], rates={"lambda": "exponential", "mu": CURVE})
    posterior = posterior_of(model, made_up(model))
    compilations.clear()
    sb.results_of(posterior, model)
    assert not compilations
