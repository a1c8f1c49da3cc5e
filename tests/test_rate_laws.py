from itertools import pairwise

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.integrate import cumulative_trapezoid, solve_ivp

import shiftbayes as sb
from shiftbayes.inference.hypotheses import hypotheses
from tests.examples import (
    DATA,
    RATES,
    SMALL,
    gradient_by_differences,
    small_model,
    table1_model,
    value_and_gradient,
)
from tests.quadrature import gauss_legendre, log_likelihoods

TREE = sb.parse_tree(SMALL)
ZIGZAG = sb.Curve([12, 0, 2.2, 5, 5, 7.7], [0, 1, 3, 0, 1, 2.5])
SLOPES = {"lambda_slope_M": 0.1, "mu_slope_M": -0.2, "lambda_slope_S": -0.1, "mu_slope_S": 0.3}


def nee_by_ode(tree, speciation, extinction, sampling, breaks=()):
    """The D-E equations, which are right without a shift."""

    def slopes(age, state):
        birth, death, lost = speciation(age), extinction(age), state[0]
        return [(1 - lost) * (death - birth * lost), 2 * birth * lost - birth - death]

    ages, state, found = np.unique([0, *tree.ages, *breaks]), [1 - sampling, np.log(sampling)], {}
    for young, old in pairwise(ages):
        inside = (np.nextafter(young, old), old)
        state = found[old] = solve_ivp(slopes, inside, state, "DOP853", rtol=1e-13, atol=1e-14).y[
            :, -1
        ]
    crown, *splits = tree.split_ages()
    total = sum(np.log(speciation(age)) + found[age][1] for age in splits)
    return total + 2 * (found[crown][1] - np.log(1 - found[crown][0]))


def test_each_law_against_the_differential_equations():
    def zigzag(age):
        return np.interp(age, [0, 2.2, 5, 7.7, 12], [0, 2, -0.5, 1.5, -1])

    model = sb.Model(TREE, rates={"lambda": ZIGZAG, "mu": sb.Piecewise([1.5, 7])}, sampling=0.4)
    params = {"lambda_M": 0.3, "lambda_slope_M": 0.8, "mu_M1": 2.0, "mu_M2": 0.0, "mu_M3": 0.4}
    laws = (lambda a: 0.3 * np.exp(0.8 * zigzag(a)), lambda a: 2.0 * (a > 7) + 0.4 * (a <= 1.5))
    expected = nee_by_ode(TREE, *laws, 0.4, [1.5, 2.2, 5, 7, 7.7])
    assert model.log_likelihood(params) == pytest.approx(expected, abs=1e-8)


@pytest.mark.long
def test_a_narrow_pulse_is_resolved_by_refining():
    pulse = sb.RateFunction(
        lambda age, size: size * jnp.exp(-(((age - 5) / 0.1) ** 2)), {"size": (0, 20)}
    )
    model = sb.Model(TREE, rates={"mu": pulse})
    expected = nee_by_ode(
        TREE, lambda a: 0.3, lambda a: 9 * np.exp(-(((a - 5) / 0.1) ** 2)), 1, [5]
    )
    assert model.log_likelihood({"lambda_M": 0.3, "mu_size_M": 9}) == pytest.approx(
        expected, abs=1e-8
    )
    assert model.refined_for([[0.3, 9]]).resolution > 1


@pytest.mark.long
def test_breaks_on_a_large_tree_lose_nothing():
    tree = sb.read_tree(DATA / "sim5000.nwk")
    age, labels = tree.crown_age / 5, tree.clade_labels(3)
    steps = sb.RateFunction(
        lambda a, old, young: jnp.where(a > age, old, young),
        {"old": (0, 1), "young": (0, 1)},
        breaks=[age],
    )
    shifts = [sb.Shift([labels[0], labels[-1]]), sb.Shift(tree.labels[-1])]
    compressed, exact = (
        sb.Model(tree, shifts, rates={"lambda_M": law}, sampling=0.2)
        for law in (sb.Piecewise([age]), steps)
    )
    rest = {one.name: one.middle for one in exact.parameters.free[2:]}
    value = exact.log_likelihood(rest | {"lambda_old_M": 0.7, "lambda_young_M": 0.4})
    assert compressed.log_likelihood(rest | {"lambda_M1": 0.7, "lambda_M2": 0.4}) == pytest.approx(
        value, abs=1e-7
    )


@pytest.mark.long
@pytest.mark.parametrize(
    "rates", [RATES, {"lambda_M": 40, "mu_M": 39.5, "lambda_S": 0.1, "mu_S": 90}]
)
def test_no_slope_or_a_flat_curve_gives_constant_rates(rates):
    expected = small_model().log_likelihood(rates)
    level = small_model(rates="exponential").log_likelihood(rates | dict.fromkeys(SLOPES, 0))
    flat = small_model(rates=sb.Curve([0, 10], [7, 7])).log_likelihood(rates | SLOPES)
    assert [level, flat] == pytest.approx([expected] * 2, abs=1e-9)


@pytest.mark.long
@settings(max_examples=15)
@given(
    st.floats(0.1, 9.9), st.floats(0.05, 1), st.floats(-0.3, 0.3), st.floats(0, 0.6), st.booleans()
)
def test_eq_24_holds_when_rates_vary(age, sampling, slope, extinction, curve):
    options = {"rates": ZIGZAG if curve else "exponential", "sampling": sampling}
    main = {"lambda_M": 0.4, "mu_M": extinction, "lambda_slope_M": slope, "mu_slope_M": 0.1}
    dummy = {name[:-1] + "S": value for name, value in main.items()}
    shifted = sb.Model(TREE, [sb.Shift(lineage="any", age=age)], **options)
    expected = sb.Model(TREE, **options).log_likelihood(main)
    assert shifted.log_likelihood(main | dummy) == pytest.approx(expected, abs=1e-8)


@pytest.mark.long
def test_gradients(float64):
    likelihood = small_model(
        None, rates={"lambda": ZIGZAG, "mu": "exponential"}
    ).likelihood_function
    point = np.array([0.3, 0.0, 0.2, -0.1, 0.5, 0.2, -0.3, 0.1, 2.6])
    expected = gradient_by_differences(likelihood, point)
    assert value_and_gradient(point, likelihood)[1] == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.long
def test_the_maximum_of_pure_birth_in_two_epochs():
    tree = table1_model().tree
    best = sb.maximize(sb.Model(tree, epochs=[3], fixed={"mu_M1": 0, "mu_M2": 0}))
    births = np.append(tree.crown_age, tree.split_ages())
    old = (np.sum(births > 3) - 2) / np.maximum(births - 3, 0).sum()
    young = np.sum(births <= 3) / np.minimum(births, 3).sum()
    assert [best.params["lambda_M1"], best.params["lambda_M2"]] == pytest.approx([old, young])
    change = sb.summarize(best)["derived"]["change_net_M2"]["estimate"]
    assert change == pytest.approx(young - old)


@pytest.mark.long
def test_a_slope_against_quadrature():
    model = sb.Model(table1_model().tree, rates={"lambda": "exponential"}, fixed={"mu_M": 0.05})
    axes = [gauss_legendre(np.linspace(*ends, 12), 6) for ends in ((0.1, 1.2), (-0.5, 0.4))]
    rate, slope = (one.ravel() for one in np.meshgrid(*(nodes for nodes, _ in axes)))
    weights = np.prod(np.meshgrid(*(weights for _, weights in axes)), axis=0).ravel()
    logs = log_likelihoods(model, {"lambda_M": rate, "lambda_slope_M": slope})
    weights *= np.exp(logs + np.array(sb.default_priors(model)["lambda_M"].log_prob(rate), float))
    for width in (2, 1):
        mass = weights * stats.norm(0, width * 0.15).pdf(slope)
        found = sb.marginal_likelihood(model, widths={"lambda_slope_M": width}, seed=1)
        assert found.log_value == pytest.approx(np.log(mass.sum()), abs=0.02)
    row = sb.summarize(sb.sample(model, seed=1))["parameters"]["lambda_slope_M"]
    assert row["estimate"] == pytest.approx(
        np.average(slope, weights=mass), abs=4.5 * row["sd"] / np.sqrt(row["ess"])
    )
    best = sb.maximize(model)
    assert best.log_likelihood == pytest.approx(logs.max(), abs=0.05)
    high = slope[logs > best.log_likelihood - 1.92]
    assert best.intervals["lambda_slope_M"] == pytest.approx((high.min(), high.max()), abs=0.02)


def test_the_nulls_of_rates_that_vary():
    through_time = hypotheses(sb.Model(TREE, rates={"lambda": "exponential"}, epochs=[5]), "both")
    assert through_time.null.parameters.free_names == ("lambda_M1", "mu_M1")
    inherited = hypotheses(small_model(5.5, epochs=[5, 7]), "both")
    assert inherited.null.parameters.free_names == tuple(
        f"{r}_M{n}" for r in ("lambda", "mu") for n in (1, 2, 3)
    )
    assert inherited.null.parameters.tied["lambda_S2"] == "lambda_M2"
    assert not inherited.nested


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rates": sb.Curve([0, 8], [1, 2])}, "covers ages 0 to 8, but the tree runs from 0 to 10"),
        ({"rates": sb.Curve([1, 20], [1, 2])}, "covers ages 1 to 20"),
        ({"rates": sb.RateFunction(lambda age, b: 1 - b * age, {"b": (0, 0.2)})}, "not negative"),
        ({"rates": sb.RateFunction(lambda age: np.exp(age), {})}, "use jax.numpy"),
        ({"rates": "linear"}, "Unknown rate law"),
        ({"rates": {"lambda_s": "exponential"}}, "'lambda_S'"),
        ({"epochs": [10]}, "the tree begins at 10"),
        ({"epochs": [2, 2]}, "positive and different"),
        ({"rates": "exponential", "tied": {"mu_slope_M": "mu_M"}}, "a slope to a slope"),
    ],
)
def test_bad_laws(options, message):
    with pytest.raises(sb.InputError, match=message):
        small_model(**options)


@pytest.mark.parametrize(
    "text",
    [
        '"Age" "Temperature"\r\n2.5 7\r\n0 1\r\n0 2\r\n',
        "\ufeffage,value\n0,1.5\n\n2.5,7\n,\n",
        "Ocean cores, 2021\n\nTemp;Age (Ma)\n1,5;0\n7;2,5\nNA;3\n",
        "0\t1,5\n2,5\t7\n",
        '"Age" "T"\n"1" 0 1.5\n"2" 2.5 7\n',
        '"","age","t"\n"1",0,1.5\n"2",2.5,7\n',
        "# a comment 1 2\n  0    1.5\n  2.5  7e0\n",
        "0, 1.5\n2.5, 7\n",
    ],
)
def test_curves_as_people_save_them(text, tmp_path):
    (tmp_path / "curve").write_bytes(text.encode())
    curve = sb.read_curve(tmp_path / "curve")
    assert (curve.ages.tolist(), curve.values.tolist()) == ([0, 2.5], [1.5, 7])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age,t,co2\n0,1,2\n5,1,2\n", "'age', 't', 'co2'.*column"),
        ("age,t\n0,1\n5,warm\n", "Line 3"),
        ("age,t\n0,1\n-5,2\n", "positive numbers"),
        ("age,t\n", "no row"),
        ("Age,Temp,CO2\n0,14,280,\n5,12,300,\n", "'Age', 'Temp', 'CO2'.*column"),
        ("age,t\n0,14,280\n5,12,300\n", "has 2 names.*3 columns"),
        ("Sea level Age\n14 0\n12 5\n", "has 3 names.*2 columns"),
        ('age,co2\n0,280\n5,"1,100"\n', "Line 3.*thousands"),
        ("age\tco2\n0\t280.5\n5\t1,10\n", "Line 3.*thousands"),
        ("Age (ka),t\n0,1\n800,2\n", "thousands of years"),
    ],
)
def test_bad_curves(text, message, tmp_path):
    (tmp_path / "curve").write_text(text)
    with pytest.raises(sb.InputError, match=message):
        sb.read_curve(tmp_path / "curve")


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("Age (Ma)  Temp  d18O\n0 1 8\n5 2 9\n", "Temp"),
        ("Age,sea\n0,1,Holocene\n5,2,Miocene\n", None),
        ("Age\tsea\n0\t1\t\n5\t2\t\n", None),
        ("Sea level (1 Myr mean),Age\n1,0\n2,5\n", None),
        ("Age Sea level\n0 1\n5 2\n", None),
    ],
)
def test_headers_that_do_not_line_up(text, column, tmp_path):
    (tmp_path / "curve").write_text(text)
    curve = sb.read_curve(tmp_path / "curve", column=column)
    assert (list(curve.ages), list(curve.values)) == ([0, 5], [1, 2])


@pytest.mark.long
def test_a_slope_that_could_be_anything_limits_nothing(whales):
    model = sb.Model(whales, rates={"mu": "exponential"})
    found = sb.bootstrap(model, replicates=20, seed=1)
    pulse = model.log_likelihood({"lambda_M": 0.11, "mu_M": 5, "mu_slope_M": -50})
    assert pulse > found.maximum.log_likelihood - 1.92
    assert found.maximum.intervals["mu_M"] == (0, np.inf)
    assert np.isnan(found.replicates["mu_slope_M"][found.replicates["mu_M"] == 0]).all()
    assert found.intervals["mu_slope_M"] == (-np.inf, np.inf)


@pytest.mark.long
def test_trees_of_like_age_share_a_curves_program(compilations):
    ages = np.linspace(0, 20, 201)
    params = {"lambda_M": 0.4, "lambda_slope_M": 0.3, "mu_M": 0.1}

    def value(crown_age, known):
        tree = sb.parse_tree(f"((a:4,b:4):{crown_age - 4},c:{crown_age});")
        model = sb.Model(tree, rates={"lambda": sb.Curve(known, np.sin(known))})
        return model.log_likelihood(params)

    unpadded = value(10, ages[:101])
    assert value(10, ages) == pytest.approx(unpadded, abs=1e-12)
    compilations.clear()
    assert value(10.45, ages) != value(9.85, ages)
    assert not compilations


def test_smoothing_averages_over_time():
    ages = np.linspace(0, 10, 2001)
    curve = sb.Curve(ages, ages + np.sin(2 * np.pi * ages), smooth=1)
    assert curve.values[2:-2] == pytest.approx(curve.ages[2:-2], abs=1e-9)


@pytest.mark.long
def test_the_temperature_record_drives_the_cetaceans(whales, published):
    curve = sb.read_curve(published("paleotemperature.txt"))
    best = sb.maximize(sb.Model(whales, rates={"lambda": curve}, fixed={"mu_M": 0}))
    # Under pure birth the likelihood is a plain sum, here on a grid far finer than the record.
    ages, splits = np.linspace(0, whales.crown_age, 2_000_001), whales.split_ages()
    table = np.loadtxt(published("paleotemperature.txt"), skiprows=1)
    knots, places = np.unique(table[:, 0], return_inverse=True)
    means = np.bincount(places, table[:, 1]) / np.bincount(places)

    def log_rate(age):
        return np.log(best.params["lambda_M"]) + best.params["lambda_slope_M"] * (
            np.interp(age, knots, means) - means[0]
        )

    exposure = np.interp(
        [splits[0], *splits], ages, cumulative_trapezoid(np.exp(log_rate(ages)), ages, initial=0)
    )
    assert best.converged
    assert best.log_likelihood == pytest.approx(
        log_rate(splits[1:]).sum() - exposure.sum(), abs=1e-5
    )
