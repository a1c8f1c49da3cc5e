"""The record of a run: what it takes to repeat it."""

import platform
from functools import cache
from importlib.metadata import version
from typing import Any

from shiftbayes.model.model import Model

_PACKAGES = ("shiftbayes", "jax", "jaxlib", "numpyro", "numpy", "arviz-stats", "dendropy")


def run_record(model: Model, method: str, seed: int, **settings: Any) -> dict[str, Any]:
    """Plain values, ready for JSON."""
    return {
        "method": method,
        "uncorrected": model.likelihood != "corrected",
        "tree": model.tree.description,
        "settings": {**model.settings, **settings},
        "seed": seed,
        "versions": dict(_versions()),
    }


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
