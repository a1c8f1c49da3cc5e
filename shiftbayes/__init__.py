"""Shifts in speciation and extinction rates on dated phylogenies."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shiftbayes.errors import ConvergenceWarning, FitError, InputError, TreeError

if TYPE_CHECKING:
    from shiftbayes.inference.maximum_likelihood import Maximum, maximize
    from shiftbayes.inference.posterior import sample
    from shiftbayes.inference.priors import default_priors
    from shiftbayes.inference.summary import summarize
    from shiftbayes.model.model import Model
    from shiftbayes.model.shift import Shift
    from shiftbayes.simulation.conditioned import Simulation, simulate
    from shiftbayes.trees.dated_tree import DatedTree
    from shiftbayes.trees.reading import parse_tree, read_tree, read_trees
    from shiftbayes.trees.writing import to_newick

# Imported on first use: JAX takes a second to load, and `--help` needs none of it.
_MODULES = {
    "DatedTree": "trees.dated_tree",
    "Maximum": "inference.maximum_likelihood",
    "Model": "model.model",
    "Shift": "model.shift",
    "Simulation": "simulation.conditioned",
    "default_priors": "inference.priors",
    "maximize": "inference.maximum_likelihood",
    "parse_tree": "trees.reading",
    "read_tree": "trees.reading",
    "read_trees": "trees.reading",
    "sample": "inference.posterior",
    "simulate": "simulation.conditioned",
    "summarize": "inference.summary",
    "to_newick": "trees.writing",
}

__all__ = [
    "ConvergenceWarning",
    "DatedTree",
    "FitError",
    "InputError",
    "Maximum",
    "Model",
    "Shift",
    "Simulation",
    "TreeError",
    "default_priors",
    "maximize",
    "parse_tree",
    "read_tree",
    "read_trees",
    "sample",
    "simulate",
    "summarize",
    "to_newick",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
