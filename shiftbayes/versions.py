"""The versions that a result depends on."""

import platform
from functools import cache
from importlib.metadata import version

PACKAGES = ("shiftbayes", "jax", "jaxlib", "numpyro", "numpy", "arviz-stats", "dendropy")


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
