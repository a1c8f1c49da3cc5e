import ast
import os
import re
import subprocess
import sys

import pytest

import shiftbayes as sb
from tests.examples import ROOT

LAYERS = [{"trees", "likelihood", "tasks"}, {"model"}, {"simulation"}, {"inference"}, {"finding"}]
LAYERS += [{"results"}, {"pooling"}, {"report"}, {"cli"}]


def python(*arguments, **options):
    environment = {name: value for name, value in os.environ.items() if "JAX" not in name}
    environment["JAX_COMPILATION_CACHE_DIR"] = os.environ["SHIFTBAYES_CACHE"] + "-scripts"
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, env=environment, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_imports_run_one_way():
    height = {package: place for place, layer in enumerate(LAYERS) for package in layer}
    seen = set()
    for path in (ROOT / "shiftbayes").glob("*/*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("shiftbayes."):
                seen.add((path.parent.name, node.module.split(".")[1]))
    crossings = {(user, used) for user, used in seen if used in height and used != user}
    assert crossings
    assert all(height[used] < height[user] for user, used in crossings), crossings


def test_every_public_name_exists():
    assert all(callable(getattr(sb, name)) for name in sb.__all__)


def test_help_loads_no_numerical_library():
    loaded = python("-c", "import sys, shiftbayes.cli.app; print(*sys.modules)").split()
    assert "typer" in loaded
    assert not {"numpy", "jax", "dendropy", "matplotlib"} & set(loaded)


def test_the_host_program_is_left_alone():
    script = """
import gc, os, sys, warnings
import arviz_base, arviz_stats, dendropy, jax, numpyro
def state():
    return (dict(jax.config.values), dict(os.environ), list(warnings.filters),
            gc.get_threshold(), sys.getrecursionlimit())
before = state()
from shiftbayes import *
Model(parse_tree("((a:1,b:1):1,c:2);")).log_likelihood({"lambda_M": 1, "mu_M": 0})
print(state() == before, jax.numpy.ones(1).dtype)
"""
    assert python("-c", script).split() == ["True", "float32"]


@pytest.mark.long
def test_the_example_model(tmp_path):
    printed = python(ROOT / "models" / "single_shift.py", cwd=tmp_path)
    lower, upper = map(float, re.search(r"95% interval (\S+) to (\S+)", printed).groups())
    assert lower < 3 < upper  # the tree was simulated with three times the speciation


@pytest.mark.long
def test_the_generalized_example(tmp_path):
    lines = python(ROOT / "models" / "generalized.py", cwd=tmp_path).splitlines()
    assert re.fullmatch(r"S\d+ to S\d+ .*", lines[1])  # the lineage that did shift comes first
    assert lines[-2].startswith("a shift")


@pytest.mark.long
def test_the_hierarchical_example(tmp_path):
    printed = python(ROOT / "models" / "several_shifts.py", cwd=tmp_path)
    lower, upper = map(float, re.search(r"95% interval (\S+) to (\S+)", printed).groups())
    assert lower < 3 < upper


@pytest.mark.long
def test_the_environmental_example(tmp_path):
    printed = python(ROOT / "models" / "environmental_driver.py", cwd=tmp_path)
    lower, upper = map(float, re.search(r"95% interval (\S+) to (\S+)", printed).groups())
    assert 0 < lower < 0.2 < upper
    assert printed.splitlines()[-3].startswith("temperature")


@pytest.mark.long
def test_the_diversity_example(tmp_path):
    printed = python(ROOT / "models" / "diversity_dependent.py", cwd=tmp_path)
    lower, upper = map(float, re.search(r"95% interval (\S+) to (\S+)", printed).groups())
    assert 15 < lower < 30 < upper < 60
    assert printed.splitlines()[-2].startswith("diversity dependence")
