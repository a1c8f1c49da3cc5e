"""Shifts in speciation and extinction rates on dated phylogenies."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shiftbayes.errors import ConvergenceWarning, FitError, InputError, TreeError

if TYPE_CHECKING:
    from shiftbayes.finding.findings import Finding
    from shiftbayes.finding.scan import Scan, scan
    from shiftbayes.finding.search import Search, search
    from shiftbayes.inference.batches import maximize_many
    from shiftbayes.inference.bootstrap import Bootstrap, bootstrap
    from shiftbayes.inference.diversity import diversity_through_time
    from shiftbayes.inference.evidence import Evidence, compare, marginal_likelihood
    from shiftbayes.inference.maximum_likelihood import Maximum, maximize
    from shiftbayes.inference.posterior import sample
    from shiftbayes.inference.posteriors import sample_many
    from shiftbayes.inference.predictive import posterior_predictive
    from shiftbayes.inference.priors import default_priors
    from shiftbayes.inference.shift_test import ShiftTest, test
    from shiftbayes.inference.summary import summarize
    from shiftbayes.model.curve_files import read_curve
    from shiftbayes.model.curves import Curve
    from shiftbayes.model.diversity_laws import DiversityFunction
    from shiftbayes.model.laws import Piecewise
    from shiftbayes.model.model import Model
    from shiftbayes.model.rate_function import RateFunction
    from shiftbayes.model.sampling import Clade, CladeSampling
    from shiftbayes.model.sampling_files import read_sampling
    from shiftbayes.model.shift import Shift
    from shiftbayes.model.stadler import equivalent_rates
    from shiftbayes.model.state_files import read_states
    from shiftbayes.model.state_model import StateModel
    from shiftbayes.pooling.over_trees import over_trees
    from shiftbayes.report.chain_figure import chains_figure
    from shiftbayes.report.loading import load_results
    from shiftbayes.report.parameter_figures import estimates_figure, posterior_figure
    from shiftbayes.report.place_figures import shift_age_figure, shift_count_figure
    from shiftbayes.report.sample_figure import sample_figure
    from shiftbayes.report.saving import save_results
    from shiftbayes.report.time_figures import diversity_figure, predictive_figure, rates_figure
    from shiftbayes.report.tree_figure import tree_figure
    from shiftbayes.results.building import results_of
    from shiftbayes.results.results import Results
    from shiftbayes.simulation.conditioned import simulate
    from shiftbayes.simulation.naming import RandomClades
    from shiftbayes.simulation.scenario import Simulation
    from shiftbayes.trees.dated_tree import DatedTree
    from shiftbayes.trees.pruning import drop_tips
    from shiftbayes.trees.reading import as_tree, parse_tree, read_tree, read_trees
    from shiftbayes.trees.tree_sample import TreeSample
    from shiftbayes.trees.writing import to_newick

# Imported on first use: JAX takes a second to load, and `--help` needs none of it.
_MODULES = {
    "Bootstrap": "inference.bootstrap",
    "Clade": "model.sampling",
    "CladeSampling": "model.sampling",
    "Curve": "model.curves",
    "DatedTree": "trees.dated_tree",
    "DiversityFunction": "model.diversity_laws",
    "Evidence": "inference.evidence",
    "Finding": "finding.findings",
    "Maximum": "inference.maximum_likelihood",
    "Model": "model.model",
    "Piecewise": "model.laws",
    "RandomClades": "simulation.naming",
    "RateFunction": "model.rate_function",
    "Results": "results.results",
    "Scan": "finding.scan",
    "Search": "finding.search",
    "Shift": "model.shift",
    "ShiftTest": "inference.shift_test",
    "Simulation": "simulation.scenario",
    "StateModel": "model.state_model",
    "TreeSample": "trees.tree_sample",
    "as_tree": "trees.reading",
    "bootstrap": "inference.bootstrap",
    "chains_figure": "report.chain_figure",
    "compare": "inference.evidence",
    "default_priors": "inference.priors",
    "diversity_figure": "report.time_figures",
    "diversity_through_time": "inference.diversity",
    "drop_tips": "trees.pruning",
    "equivalent_rates": "model.stadler",
    "estimates_figure": "report.parameter_figures",
    "load_results": "report.loading",
    "marginal_likelihood": "inference.evidence",
    "maximize": "inference.maximum_likelihood",
    "maximize_many": "inference.batches",
    "over_trees": "pooling.over_trees",
    "parse_tree": "trees.reading",
    "posterior_figure": "report.parameter_figures",
    "posterior_predictive": "inference.predictive",
    "predictive_figure": "report.time_figures",
    "rates_figure": "report.time_figures",
    "read_curve": "model.curve_files",
    "read_sampling": "model.sampling_files",
    "read_states": "model.state_files",
    "read_tree": "trees.reading",
    "read_trees": "trees.reading",
    "results_of": "results.building",
    "sample": "inference.posterior",
    "sample_many": "inference.posteriors",
    "sample_figure": "report.sample_figure",
    "save_results": "report.saving",
    "scan": "finding.scan",
    "search": "finding.search",
    "shift_age_figure": "report.place_figures",
    "shift_count_figure": "report.place_figures",
    "simulate": "simulation.conditioned",
    "summarize": "inference.summary",
    "test": "inference.shift_test",
    "to_newick": "trees.writing",
    "tree_figure": "report.tree_figure",
}

__all__ = [
    "Bootstrap",
    "Clade",
    "CladeSampling",
    "ConvergenceWarning",
    "Curve",
    "DatedTree",
    "DiversityFunction",
    "Evidence",
    "Finding",
    "FitError",
    "InputError",
    "Maximum",
    "Model",
    "Piecewise",
    "RandomClades",
    "RateFunction",
    "Results",
    "Scan",
    "Search",
    "Shift",
    "ShiftTest",
    "Simulation",
    "StateModel",
    "TreeError",
    "TreeSample",
    "as_tree",
    "bootstrap",
    "chains_figure",
    "compare",
    "default_priors",
    "diversity_figure",
    "diversity_through_time",
    "drop_tips",
    "equivalent_rates",
    "estimates_figure",
    "load_results",
    "marginal_likelihood",
    "maximize",
    "maximize_many",
    "over_trees",
    "parse_tree",
    "posterior_figure",
    "posterior_predictive",
    "predictive_figure",
    "rates_figure",
    "read_curve",
    "read_sampling",
    "read_states",
    "read_tree",
    "read_trees",
    "results_of",
    "sample",
    "sample_figure",
    "sample_many",
    "save_results",
    "scan",
    "search",
    "shift_age_figure",
    "shift_count_figure",
    "simulate",
    "summarize",
    "test",
    "to_newick",
    "tree_figure",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
