import re

import pytest

import shiftbayes as sb
from shiftbayes.cli.model_file import read_model_file
from shiftbayes.cli.question import _overridden
from tests.examples import ROOT


def test_the_manuals_model_file(tmp_path):
    manual = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    (text,) = re.findall(r"```toml\n(.*?)```", manual, re.S)
    (tmp_path / "temperature.txt").write_text("Age,CO2,Temperature\n0,1,1\n5,1,4\n20,1,2\n")
    saved = "\ufeff" + text.replace("# lambda_r", "lambda_r").replace("\n", "\r\n")
    (tmp_path / "model.toml").write_bytes(saved.encode())
    settings = read_model_file(tmp_path / "model.toml")
    assert settings.pop("priors") == {"lambda_slope_M": "Normal(0, 0.05)"}
    model = sb.Model(sb.read_tree(ROOT / "shiftbayes/demo/trees.nwk"), **settings)
    free = ("lambda_M", "mu_M2", "lambda_slope_M", "lambda_radiation", "lambda_slope_radiation")
    assert (model.parameters.free_names, model.sampling) == (free, 0.9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("samplng = 0.5", "Did you mean 'sampling'"),
        ("[Priors]", "Did you mean 'priors'"),
        ("[shifts.a]\ntip = 'a'", "shift a. Did you mean 'tips'"),
        ("[shifts.a]\ntips = 'a'\nstem_age = 50", "Move it above"),
        ("[[shifts]]\ntips = 'a'\nage = '5'", "age in the shift must be a number"),
        ("[rates]\nmu = {curv = 'a'}", "Did you mean 'curve'"),
        ("[fixed]\nmu_M = 'zero'", r"mu_M in \[fixed\]"),
        ("condition = all", "not valid TOML.*line 1"),
    ],
)
def test_bad_model_files(text, message, tmp_path):
    (tmp_path / "model.toml").write_text(text)
    with pytest.raises(sb.InputError, match=message):
        read_model_file(tmp_path / "model.toml")


def test_options_override_more_specific_laws():
    laws = {"lambda_M": "exponential", "S": "exponential", "mu": "exponential"}
    assert _overridden(laws, {"lambda": "constant"}) == {
        "lambda": "constant",
        "mu": "exponential",
        "mu_S": "exponential",
    }
