import os
import subprocess
import sys

import jax
import numpy as np
import numpyro.distributions as dist
import pytest

import shiftbayes as sb
from shiftbayes import kept_programs
from shiftbayes.inference.packed_prior import pack
from shiftbayes.kept_programs import Undescribable, describe
from tests.examples import ROOT, small_model

# In a process without JAX's own cache. It prints a likelihood, and how often it traced.
SCRIPT = """
import pathlib, sys, jax, shiftbayes as sb
from shiftbayes import kept_programs
kept_programs.folder, kept_programs.MOST_BYTES = pathlib.Path(sys.argv[1]), int(sys.argv[2])
traces = []
jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: traces.append(event))
tree = sb.parse_tree("((a:1,b:1):1,c:2);")
for condition in sys.argv[3:]:
    print(sb.Model(tree, condition=condition).log_likelihood({"lambda_M": 1, "mu_M": 0.5}))
print(sum("trace" in event for event in traces))
"""


def started(folder, *conditions, room=10**9):
    environment = {name: value for name, value in os.environ.items() if "JAX" not in name}
    words = [sys.executable, "-c", SCRIPT, folder, str(room), *conditions]
    return subprocess.Popen(words, stdout=subprocess.PIPE, env=environment, cwd=ROOT)


def printed(process):
    return list(map(float, process.communicate()[0].split()))


def test_programs_are_shared_bounded_and_never_trusted_when_damaged(tmp_path):
    tree, rates = sb.parse_tree("((a:1,b:1):1,c:2);"), {"lambda_M": 1, "mu_M": 0.5}
    wanted = [sb.Model(tree, condition=one).log_likelihood(rates) for one in ("crown", "none")]
    together = [started(tmp_path, "crown", "none") for _ in range(2)]
    assert [printed(process)[:2] for process in together] == [wanted, wanted]
    assert printed(started(tmp_path, "crown", "none")) == [*wanted, 0]

    files = list(tmp_path.iterdir())
    assert len(files) == 2
    for path in files:
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
    room = int(1.2 * max(path.stat().st_size for path in files))
    *values, traces = printed(started(tmp_path, "crown", "none", room=room))
    assert (values, traces > 0, len(list(tmp_path.iterdir()))) == (wanted, True, 1)


def described(tree):
    return repr(describe(jax.tree.structure(tree)))


def test_questions_that_trace_differently_are_described_differently():
    laws = ("exponential", "linear_speciation", "linear_extinction", "power_speciation")
    models = [small_model(), small_model(None), small_model(condition="all")]
    models += [small_model(tied={"mu_S": to}) for to in ("mu_M", "lambda_M")]
    models += [small_model(rates=law) for law in laws]
    kinds = [
        (jax.tree.structure(m.likelihood_function), described(m.likelihood_function))
        for m in models
    ]
    assert len(set(kinds)) == len(dict(kinds)) == len({words for _, words in kinds}) > 7
    assert described(small_model(3, sampling=0.5).likelihood_function) == described(
        models[0].likelihood_function
    )
    priors = [dist.Gamma(1.0, 2.0), dist.InverseGamma(1.0, 2.0), dist.LogNormal(1.0, 2.0)]
    priors += [dist.TruncatedNormal(1.0, 2.0, **{end: 0.0}) for end in ("low", "high")]
    assert len({described(pack(prior)) for prior in priors}) == len(priors)


def test_a_users_function_is_not_kept(monkeypatch, tmp_path):
    law = sb.RateFunction(lambda age, level: level, {"level": (0.1, 1)})
    with pytest.raises(Undescribable):
        described(small_model(rates={"lambda": law}).likelihood_function)

    def double(values):
        return 2 * values

    monkeypatch.setattr(kept_programs, "folder", tmp_path)
    assert kept_programs.KeptProgram(double, jax.jit(double), ())(np.ones(1)) == 2
    assert not list(tmp_path.iterdir())
