import math

import jax
import numpy as np
import pytest

import shiftbayes as sb
from tests.examples import RATES, SMALL, small_model


def test_default_conditions():
    assert small_model().condition == "subclade"
    assert sb.Model(sb.parse_tree(SMALL)).condition == "crown"


def test_a_shift_names_its_parameters():
    model = sb.Model(sb.parse_tree(SMALL), [sb.Shift(["a", "b"], name="reef")])
    assert model.parameters.names == ("lambda_M", "mu_M", "lambda_reef", "mu_reef", "age_reef")


def test_fixed_and_tied_parameters():
    expected = small_model().log_likelihood(RATES)
    for options, free in [
        ({"fixed": {"mu_M": 0.1}}, ("lambda_M", "lambda_S", "mu_S")),
        ({"tied": {"mu_M": "mu_S"}}, ("lambda_M", "lambda_S", "mu_S")),
        ({"fixed": {"mu_M": 0.1}, "tied": {"mu_S": "mu_M"}}, ("lambda_M", "lambda_S")),
        ({"age": None, "fixed": {"age_S": 2.5}}, tuple(RATES)),
        ({"fixed": RATES}, ()),
    ]:
        model = small_model(**options)
        assert model.parameters.free_names == free
        value = model.log_likelihood({name: RATES[name] for name in free})
        assert value == pytest.approx(expected, abs=1e-12)
        assert model.log_likelihood(RATES) == value


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tips": ["a", "B"]}, "no tip 'B'.*'b'"),
        ({"tips": []}, "one or more tip"),
        ({"tips": ["a", "h"]}, "is the root"),
        ({"age": 6.1}, "from 1 to 6"),
        ({"age": 0.9}, "from 1 to 6"),
        ({"age": 0, "tips": "a"}, "positive age"),
        ({"age": math.nan}, "finite number"),
        ({"sampling": 0}, r"\(0, 1\]"),
        ({"sampling": 60}, r"\(0, 1\]"),
        ({"sampling": math.nan}, "finite number"),
        ({"condition": 2}, "Unknown condition"),
        ({"tips": ["f", "h"], "age": 5, "condition": "all"}, "violates.*'subclade'"),
        ({"tips": ["a", "h"], "age": 11, "stem_age": 12, "condition": "all"}, "violates"),
        ({"stem_age": 9}, "not older than the crown"),
        ({"fixed": {"mu_m": 0}}, "Did you mean 'mu_M'"),
        ({"fixed": {"mu_M": -1}}, "must not be negative"),
        ({"fixed": {"lambda_S": 0}}, "has splits"),
        ({"fixed": {"mu_M": 0}, "tied": {"lambda_S": "mu_M"}}, "has splits"),
        ({"fixed": {"mu_S": 0}, "tied": {"mu_S": "mu_M"}}, "both fixed and tied"),
        ({"tied": {"mu_S": "mu_M", "mu_M": "mu_S"}}, "circle"),
        ({"tied": {"mu_S": "age_S"}, "age": None}, "tie rates only"),
    ],
)
def test_bad_models(options, message):
    with pytest.raises(sb.InputError, match=message):
        small_model(**options)


@pytest.mark.parametrize(
    ("options", "params", "message"),
    [
        ({}, {"lambda_M": 0.3}, "No value was given for 'mu_M'"),
        ({}, RATES | {"age_S": 2}, "no parameter 'age_S'"),
        ({}, RATES | {"mu_S": -0.1}, "mu_S must not be negative"),
        ({"age": None}, RATES | {"age_S": 7}, "from 1 to 6"),
        ({"fixed": {"mu_M": 0}}, RATES, "mu_M is fixed"),
        ({"condition": "all"}, RATES | {"lambda_M": 0}, "undefined"),
    ],
)
def test_bad_parameters(options, params, message):
    with pytest.raises(sb.InputError, match=message):
        small_model(**options).log_likelihood(params)


@pytest.mark.parametrize("named", [False, True], ids=["even", "named clades"])
@pytest.mark.parametrize(
    "shifts",
    [
        [sb.Shift(["a", "b"])],
        [sb.Shift(["a", "b"], 2.5), sb.Shift(["d", "e"])],
        [sb.Shift(lineage="any", age=2.5)],
    ],
    ids=["unknown age", "several", "unnamed"],
)
def test_what_a_program_is_compiled_for_is_alike_on_another_tree(shifts, named):
    def shapes(newick, fraction):
        sampling = sb.CladeSampling([sb.Clade(["d", "e"], fraction / 2)], fraction)
        model = sb.Model(sb.parse_tree(newick), shifts, sampling=sampling if named else fraction)
        leaves, structure = jax.tree.flatten(model.likelihood_function)
        return structure, [(np.shape(leaf), np.result_type(leaf)) for leaf in leaves]

    assert shapes("(((a:1,b:1):2,c:3):4,((d:2,e:2):3,f:5):2);", 1.0) == shapes(
        "((((a:2,b:2):2,c:4):1,g:5):4,((d:1,e:1):5,(f:3,h:3):3):3);", 0.6
    )
