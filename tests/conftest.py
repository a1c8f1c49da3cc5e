import gc
import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

import shiftbayes as sb
from tests.examples import DOLPHINS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compile_cache(tmp_path_factory):
    """A fresh cache that the workers and their commands share, and never the user's own."""
    base = tmp_path_factory.getbasetemp()
    folder = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "compiled")
    os.environ["SHIFTBAYES_CACHE"] = folder
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_compilation_cache_max_size", 10**9)


@pytest.fixture(autouse=True)
def few_programs():
    """Each compiled kernel is mapped into memory, and Linux allows a process 65,530 mappings."""
    yield
    mappings = Path("/proc/self/maps")
    if mappings.exists() and mappings.read_bytes().count(b"\n") > 35_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def published():
    """The path of a published tree."""
    if not (folder := os.environ.get("SHIFTBAYES_TREES")):
        pytest.skip("SHIFTBAYES_TREES does not name a folder of published trees")
    return lambda name: Path(folder).resolve() / name


@pytest.fixture(scope="session")
def whales(published):
    return sb.read_tree(published("whales_87.tre"))


@pytest.fixture(scope="session")
def dolphins(whales):
    return sb.Model(whales, [sb.Shift(DOLPHINS, 14.3)])


@pytest.fixture(scope="session")
def plants(published):
    return sb.read_tree(published("plants_31749.tre"))


@pytest.fixture
def compilations():
    """A list that grows whenever JAX traces or compiles a program."""
    events = []

    def listen(event, duration, **_):
        if event.startswith("/jax/core/compile/"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)
