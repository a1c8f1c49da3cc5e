"""Devices. Without a GPU, its batches run on the CPU and its programs are only lowered."""

import json
import os
import re
import threading
from contextlib import contextmanager
from functools import partial

import jax
import numpy as np
import pytest

import shiftbayes as sb
from shiftbayes import batching, devices, turns
from shiftbayes.inference.diagnostics import mixing
from shiftbayes.inference.quasi_newton import value_and_gradient
from shiftbayes.inference.surface import Surface
from shiftbayes.likelihood.batched import Batchable
from shiftbayes.likelihood.runtime import Program
from shiftbayes.seeds import seed_of
from shiftbayes.tasks import packing
from tests.examples import ROOT, small_model, table1_model
from tests.test_many_trees import SHIFT, scaled
from tests.test_package import python
from tests.test_state_inference import MODEL as STATE_MODEL

LINEAR = "linear_speciation"


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(devices, "devices_of", {"cpu": jax.devices("cpu")[:1], "gpu": []}.get)


@contextmanager
def batches_of_a_gpu(**limits):
    """On the CPU. The default device is named so that JAX traces anew."""
    with pytest.MonkeyPatch.context() as patch, jax.default_device(jax.devices("cpu")[0]):
        patch.setitem(batching.BY_PLATFORM, "cpu", batching.BY_PLATFORM["gpu"]._replace(**limits))
        yield


@pytest.fixture(params=["cpu", "gpu"])
def batched(request):
    """Runs an analysis in a GPU's batches, on the CPU or on a real one."""
    if not devices.devices_of(request.param):
        pytest.skip("JAX finds no GPU")

    def run(analysis, *args, **keywords):
        with batches_of_a_gpu(tasks=3):
            found = analysis(*args, **keywords, device=request.param)
            return list(found) if hasattr(found, "__next__") else found

    return run


@pytest.fixture
def rows(monkeypatch):
    """How many calls were put together, each time."""
    counts, together = [], Batchable.together
    monkeypatch.setattr(
        Batchable, "together", lambda *given: counts.append(len(given[1])) or together(*given)
    )
    return counts


def unread():
    pytest.fail("The work began")
    yield


@pytest.mark.parametrize(
    "name",
    ["sample", "maximize", "test", "bootstrap", "marginal_likelihood", "scan", "search", "many"],
)
def test_an_absent_device_is_refused_before_any_work(name, no_gpu):
    many = [sb.maximize_many, sb.sample_many, partial(sb.over_trees, sb.sample)]
    for analysis in many if name == "many" else [getattr(sb, name)]:
        with pytest.raises(sb.InputError, match=r"no GPU.*\[cuda\]"):
            analysis(unread(), device="gpu")


def test_the_names_of_devices(no_gpu):
    assert devices.choose(" CPU") == devices.choose("cpu:0") == devices.choose("Auto")
    assert devices.choose("CUDA:1", remote=True).for_tasks == "gpu:1"
    with pytest.raises(sb.InputError, match=r"no device cpu:1\. JAX finds cpu:0"):
        devices.choose("cpu:1")
    for name in ("tpu", "gpu:", "gpu:-1", "auto:0", "", None, 0):
        with pytest.raises(sb.InputError, match="must be 'auto'"):
            devices.choose(name)


def test_on_a_cluster_it_is_the_worker_that_needs_the_device(no_gpu):
    sent = devices.on_device(lambda **_: packing.for_a_worker(os.getpid))
    with pytest.raises(sb.InputError, match=r"A worker lacks.*\[cuda\]"):
        packing.perform(*sent(device="gpu", scheduler="any"))


TWO_DEVICES = """
import json, threading, jax, numpy as np, shiftbayes as sb
from shiftbayes import devices
from shiftbayes.likelihood.runtime import Program
from shiftbayes.tasks import running
from tests.examples import RATES, table1_model

first, second = jax.devices("cpu")
seen, call, model = set(), Program.__call__, table1_model()
def watched(*args, **static):
    found = call(*args, **static)
    main = threading.current_thread() is threading.main_thread()
    seen.add((jax.tree.leaves(found)[0].device.id, main))
    return found
Program.__call__ = watched
def where(work):
    seen.clear()
    work()
    return {device for device, _ in seen}
"""


def on_two_devices(script):
    flags = os.environ.get("XLA_FLAGS", "") + " --xla_force_host_platform_device_count=2"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XLA_FLAGS", flags)
        python("-c", TWO_DEVICES + script, cwd=ROOT)


@pytest.mark.long
def test_work_runs_on_the_device_that_is_named():
    on_two_devices("""
def work(device):
    seen.clear()
    posterior = sb.sample(model, seed=1, device=device)
    best, many = sb.maximize(model, device=device), list(sb.maximize_many([model], device=device))
    evidence = sb.marginal_likelihood(model, seed=1, device=device)
    assert best.record["device"] == json.loads(posterior.attrs["record"])["device"] == device
    assert sb.results_of(best, model).summary["device"] == device
    return posterior["posterior"]["mu_S"].values, best.params, many, evidence
here, there = work("cpu"), work("cpu:1")
assert seen == {(1, True), (1, False)}, seen
np.testing.assert_equal(here, there)

running.WORTH_PROCESSES = 0
with devices.using(devices.choose("cpu:1")), running.HERE.shelf("", 1) as shelf:
    running.Runner(workers=64).run("abc", lambda _: devices.description, shelf, "")
    assert [shelf[name] for name in "abc"] == ["cpu:1"] * 3
pooled = sb.over_trees(sb.maximize, [model.tree] * 2, device="cpu:1")
assert pooled.summary["device"] == "cpu:1"
""")


def test_auto_chooses_by_the_size_of_the_work():
    """The first device stands in for a GPU that is JAX's default."""
    on_two_devices("""
devices.devices_of = {"gpu": [first], "cpu": [second]}.get
devices.LARGE["replicates"] = 3
value, fixed = lambda: model.log_likelihood(RATES), model.replace(fixed=RATES)
analysis = devices.on_device(lambda **_: value())
assert where(value) == where(lambda: analysis(chains=4, replicates=2)) == {1}
assert where(lambda: analysis(chains=256)) == where(lambda: analysis(replicates=3)) == {0}
assert where(lambda: analysis(chains=256, device="cpu")) == {1}
assert where(lambda: list(sb.maximize_many(iter([fixed] * 2)))) == {1}
fits = sb.maximize_many(iter([fixed] * 4))
assert where(lambda: next(fits)) == {0} and where(value) == {1} and len(list(fits)) == 3
with jax.default_device(second):
    assert where(lambda: analysis(chains=256)) == {1}
with jax.default_device(first):
    assert where(value) == {0} and where(lambda: analysis(device="cpu")) == {1}
assert sb.maximize(fixed, device="gpu").record["device"] == "gpu:0 (cpu)"
""")


def test_tasks_take_turns_and_end_with_an_error():
    served, threads = [], threading.active_count()

    def double(requests):
        served.append(list(requests))
        return [2 * one for one in requests]

    def task(number):
        for _ in range(abs(number)):
            number = turns.ask(double, [number])[0]
        return number if number >= 0 else 1 / 0

    assert turns.in_turns([partial(task, n) for n in (2, 0, 1)]) == [8, 0, 2]
    assert served == [[2, 1], [4]]
    with pytest.raises(ZeroDivisionError):
        turns.in_turns([partial(task, n) for n in (5, -1, 5)])
    assert len(served) == 3
    assert threading.active_count() == threads


def test_batches_are_bounded_by_the_memory_that_they_need(monkeypatch):
    program = Batchable(lambda x: jax.numpy.linalg.inv(jax.numpy.diag(x)).sum())
    calls = [(np.full(100 - n % 2, n + 1.0),) for n in range(40)]
    sizes, call = [], Program.__call__
    monkeypatch.setattr(Program, "__call__", lambda one, x: sizes.append(len(x)) or call(one, x))
    with batches_of_a_gpu(bytes=10**6):
        np.testing.assert_allclose(program.each(calls), [(1 / x).sum() for (x,) in calls])
    assert 1 < max(sizes) <= 10**6 / (8 * 99**2)


@pytest.mark.long
def test_batched_maxima_are_those_found_one_by_one(batched, rows):
    models = [table1_model(scale=scale) for scale in (1, 2, 0.5)] + [small_model()] * 2
    fits = batched(sb.maximize_many, models)
    assert rows == [15]
    for fit, alone in zip(fits, sb.maximize_many(models, device="cpu"), strict=True):
        assert fit.log_likelihood == pytest.approx(alone.log_likelihood, abs=1e-9)
        assert fit.params == pytest.approx(alone.params, rel=1e-5, abs=1e-7, nan_ok=True)


@pytest.mark.long
def test_batched_diversity_dependent_maxima(batched, rows):
    rates = {"lambda_M": 0.8, "mu_M": 0.1, "K_M": 20}
    runs = (sb.simulate(rates, crown_age=12, rates=LINEAR, seed=seed) for seed in (1, 2, 3))
    models = [sb.Model(run.tree, rates=LINEAR) for run in runs]
    fits = batched(sb.maximize_many, models)
    assert max(rows) == 3
    for fit, alone in zip(fits, sb.maximize_many(models, device="cpu"), strict=True):
        assert fit.log_likelihood == pytest.approx(alone.log_likelihood, abs=1e-6)

    # The second point is too costly to compute, and must neither spoil nor hold up the others.
    points = np.array([[0.8, 0.1, 1 / 30], [1e9, 5e8, 1 / 30], [0.5, 0.0, 1 / 60]])
    calls = [(Surface(one).likelihood, row) for one, row in zip(models, points, strict=True)]
    together = batched(devices.on_device(lambda **_: value_and_gradient.each(calls)))
    assert np.isfinite(together).all(axis=1).tolist() == [True, False, True]
    np.testing.assert_allclose(together, value_and_gradient.each(calls), atol=1e-9, rtol=0)


def assert_alike(first, second):
    for name, draws in first["posterior"].data_vars.items():
        pair = draws.values, second["posterior"][name].values
        error = np.sqrt(sum(one.var() / mixing(one).ess for one in pair))
        assert abs(pair[0].mean() - pair[1].mean()) < 4.5 * error, name


@pytest.mark.long
def test_batched_posteriors_are_those_sampled_one_by_one(batched, rows):
    models = [table1_model(None, scale) for scale in (1, 3)]
    lengths = {"warmup": 200, "draws": 100}  # too short, so each goes on as long as it needs
    found = batched(sb.sample_many, models, seed=1, **lengths)
    assert max(rows) == 8
    for number, (model, posterior) in enumerate(zip(models, found, strict=True)):
        record = json.loads(posterior.attrs["record"])
        assert posterior.attrs["converged"]
        assert record["seed"] == seed_of(1, number)
        assert record["sampler"]["draws"] > 100
        assert_alike(posterior, sb.sample(model, seed=2))


@pytest.mark.long
def test_batched_trees_keep_their_own_seeds_and_verdicts(batched, rows, tmp_path):
    trees = scaled(np.linspace(0.97, 1.05, 4))
    keywords = {"shifts": [SHIFT], "seed": 1, "warmup": 200}
    together = batched(sb.over_trees, sb.sample, trees, **keywords, checkpoint=tmp_path)
    alone = sb.over_trees(sb.sample, trees, **keywords)
    assert max(rows) == 12
    assert len(list(tmp_path.glob("*/*.npz"))) == 4
    assert together.summary["converged"]
    np.testing.assert_equal(together.trees["seed"], alone.trees["seed"])
    for name, one in together.summary["parameters"].items():
        draws = alone.posterior["posterior"][name].values
        assert one["estimate"] == pytest.approx(draws.mean(), abs=4.5 * draws.std() / 2000**0.5)
    with pytest.warns(sb.ConvergenceWarning) as caught:
        short = batched(sb.over_trees, sb.sample, trees, **keywords, max_draws=100)
    assert len(caught) == 1
    assert not short.summary["converged"]


@pytest.mark.long
def test_a_batched_scan(batched):
    tree = small_model().tree
    found, alone = batched(sb.scan, tree), sb.scan(tree)
    assert found.log_bayes_factor == pytest.approx(alone.log_bayes_factor, abs=1e-9)
    assert alone.summary["device"] == "cpu"


class LoweredError(Exception):
    """Carries a program's text."""


def counted():
    return small_model(rates=LINEAR)


@pytest.mark.parametrize(
    ("name", "work"),
    [
        ("_climb", lambda: sb.maximize(table1_model())),
        ("many_climb", lambda: list(sb.maximize_many([table1_model()]))),
        pytest.param(
            "many_climb",
            lambda: list(sb.maximize_many([small_model(rates="exponential")])),
            marks=pytest.mark.long,
        ),
        ("many_advance", lambda: sb.sample(table1_model(None))),
        ("many_value_and_gradient", lambda: list(sb.maximize_many([counted()]))),
        ("value_and_gradient|_climb", lambda: sb.maximize(STATE_MODEL)),
        ("_choice_table", lambda: sb.scan(small_model().tree)),
        ("_main_table", lambda: sb.scan(small_model().tree)),
    ],
    ids=["Newton", "climbs", "trends", "NUTS", "diversity", "states", "choices", "scan"],
)
def test_programs_lower_for_cuda(name, work, monkeypatch):
    call = Program.__call__

    def lower(program, *args, **static):
        if not re.fullmatch(name, program.for_others.__name__):
            return call(program, *args, **static)
        with jax.enable_x64(True):
            exported = jax.export.export(program.for_others, platforms=["cuda"])(*args, **static)
        raise LoweredError(exported.mlir_module())

    monkeypatch.setattr(Program, "__call__", lower)
    with batches_of_a_gpu(), pytest.raises(LoweredError) as lowered:
        work()
    text = str(lowered.value)
    targets = set(re.findall(r"custom_call @(\w+)", text))
    assert all(target.startswith("cu") for target in targets), targets
    assert "f64" in text
    assert not re.search(r"xf32>|<f32>", text)
