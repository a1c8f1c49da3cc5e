import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import distributed
import jax
import numpy as np
import numpyro.distributions as dist
import pytest

import shiftbayes as sb
from shiftbayes.inference import refits
from shiftbayes.pooling.question import Question
from shiftbayes.tasks import cluster, packing, running
from shiftbayes.tasks.running import Runner
from tests.examples import ROOT, table1_model
from tests.test_many_trees import SHIFT, scaled


@pytest.fixture
def scheduler():
    """On loopback, with no worker and no dashboard."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with distributed.LocalCluster(n_workers=0, **options) as local:
        yield local.scheduler_address


@pytest.fixture
def workers(scheduler, tmp_path):
    command = [sys.executable, "-m", "dask", "worker", scheduler, "--host", "127.0.0.1"]
    command += ["--nthreads=1", "--no-nanny", "--no-dashboard", f"--local-directory={tmp_path}"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    environment["JAX_COMPILATION_CACHE_DIR"] = jax.config.values["jax_compilation_cache_dir"]
    environment["JAX_COMPILATION_CACHE_MAX_SIZE"] = str(10**9)
    started = [subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) for _ in "ab"]
    yield started
    for worker in started:
        worker.kill()
        worker.wait()


def same(first, second):
    np.testing.assert_equal(first.summary, second.summary)
    for part in ("branches", "tips", "trees"):
        np.testing.assert_equal(getattr(first, part), getattr(second, part))


@pytest.mark.long
def test_a_cluster_gives_the_same_results_though_a_worker_is_killed(scheduler, workers, tmp_path):
    with jax.enable_x64(True):
        priors = {"mu_M": dist.Exponential(jax.numpy.array(10.1))}  # 32 bits cannot hold it
    trees = scaled(np.linspace(0.97, 1.05, 16))
    run = partial(sb.over_trees, sb.sample, trees, shifts=[SHIFT], priors=priors, seed=1)
    here, finished_at_the_kill = run(), []

    def kill_midway():
        while (done := len(list(tmp_path.glob("kept/*/*.npz")))) < 3:
            time.sleep(0.01)
        workers[0].send_signal(signal.SIGKILL)
        finished_at_the_kill.append(done)

    threading.Thread(target=kill_midway, daemon=True).start()
    there = run(scheduler=scheduler, checkpoint=tmp_path / "kept")
    assert finished_at_the_kill[0] < 12
    same(here, there)
    assert here.posterior["posterior"].equals(there.posterior["posterior"])

    bootstrap = partial(sb.bootstrap, table1_model(), replicates=70, seed=1)
    np.testing.assert_equal(bootstrap(scheduler=scheduler).replicates, bootstrap().replicates)
    with pytest.raises(sb.InputError, match="mu_Q"):
        run(scheduler=scheduler, priors={"mu_Q": dist.Exponential(1.0)})


def test_an_interrupted_run_goes_on_with_its_own_seed(monkeypatch, tmp_path):
    run = partial(sb.over_trees, sb.maximize, scaled(), shifts=[SHIFT])
    results, asked = Question.results, []

    def until_the_third(question, tree, seed):
        asked.append(tree.crown_age)
        if len(asked) == 3:
            raise KeyboardInterrupt
        return results(question, tree, seed)

    monkeypatch.setattr(Question, "results", until_the_third)
    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=tmp_path)
    damaged = min(tmp_path.glob("*/*.npz"))
    damaged.write_bytes(damaged.read_bytes()[:1000])
    resumed = run(checkpoint=tmp_path)
    assert asked[3:] == [asked[0], asked[2]]
    same(resumed, run(seed=resumed.summary["seed"]))

    other = run(checkpoint=tmp_path, seed=resumed.summary["seed"], sampling=0.5)
    assert other.summary["log_likelihood"] != resumed.summary["log_likelihood"]


def test_a_bootstrap_keeps_its_finished_blocks(monkeypatch, tmp_path):
    bootstrap = partial(sb.bootstrap, table1_model(), seed=1)
    bootstrap(replicates=64, checkpoint=tmp_path)
    whole, refit, blocks = bootstrap(replicates=70), refits._refit, []
    monkeypatch.setattr(refits, "_refit", lambda *given: blocks.append(given[3]) or refit(*given))
    np.testing.assert_equal(
        bootstrap(replicates=70, checkpoint=tmp_path).replicates, whole.replicates
    )
    assert blocks == [range(64, 70)]


def test_a_function_that_was_edited_is_another_question():
    def identity(factor):
        law = sb.RateFunction(lambda age, level: factor * level, {"level": (0.1, 1)})
        return Question(sb.sample, {"rates": {"lambda": law}}).identity(scaled()[0])

    assert identity(1) == identity(1) != identity(2)


def process_or_death(name):
    if name == "fatal":
        os._exit(1)
    time.sleep(0.05)
    return os.getpid()


def test_long_work_goes_to_processes_which_end_with_it(monkeypatch):
    monkeypatch.setattr(running, "WORTH_PROCESSES", 0.01)
    runner = Runner(workers=2)
    with runner.shelf("any", 1) as shelf:
        with pytest.raises(sb.InputError, match="worker process died"):
            runner.run(
                [*"abcdef", "fatal"], lambda name: partial(process_or_death, name), shelf, ""
            )
        assert shelf["a"] == os.getpid() != shelf["b"]
        assert not Path(f"/proc/{shelf['b']}").exists()


def test_a_worker_with_other_versions_is_refused():
    pickled, versions, device = packing.for_a_worker(os.getpid)
    assert packing.unpack(packing.perform(pickled, versions, device)) == os.getpid()
    with pytest.raises(sb.InputError, match=r"A worker has jax .* and this machine has 0\.1\."):
        packing.perform(pickled, versions | {"jax": "0.1"}, device)


def test_a_scheduler_without_workers_or_none_at_all(monkeypatch, caplog):
    def run(address):
        with Runner(address).shelf("any", 1) as shelf:
            Runner(address).run(["a"], lambda name: os.getpid, shelf, "")

    for name, seconds in {"NOTICE": 0, "PATIENCE": 1, "CONNECTING": 2}.items():
        monkeypatch.setattr(cluster, name, seconds)
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as local:
        address = local.scheduler_address
        with pytest.raises(sb.InputError, match="has had no worker"):
            run(address)
    assert "Waiting for one" in caplog.text
    with pytest.raises(sb.InputError, match="No Dask scheduler answers"):
        run(address)
