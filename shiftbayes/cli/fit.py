"""`shiftbayes fit`."""

from enum import StrEnum
from typing import Annotated, Any

from typer import Context, Option

import shiftbayes as sb
from shiftbayes.cli import analysis, options
from shiftbayes.cli import states as by_state
from shiftbayes.cli.option_groups import OfTheModel, OfTheRun, OfTheTree, taking
from shiftbayes.cli.question import question_from
from shiftbayes.cli.values import given
from shiftbayes.report.folder import ResultFolder


class Method(StrEnum):
    nuts = "nuts"
    ml = "ml"


@taking(OfTheModel, OfTheTree, OfTheRun)
def fit(
    context: Context,
    tree_file: options.TreeFile,
    states: by_state.States = None,
    trait: by_state.Trait = None,
    root: by_state.Root = None,
    method: Annotated[
        Method,
        Option(case_sensitive=False, help="nuts for the posterior, ml for maximum likelihood."),
    ] = Method.nuts,
    predictive: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Check the posterior against N simulated trees."),
    ] = None,
    bootstrap: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Bias and intervals of ml, from N simulated trees."),
    ] = None,
    seed: options.Seed = None,
    **shared: Any,
) -> None:
    """Estimate the rates of shifted clades and of the rest.

    Without --shift the whole tree has one pair of rates. With --states each state has its own.
    """
    flags, lengths = context.params, given(draws=shared["draws"], max_draws=shared["max_draws"])
    if method is Method.ml and (shared["prior"] or lengths or predictive):
        raise sb.InputError("--prior, --draws, --max-draws and --predictive do nothing with ml.")
    if method is Method.nuts and bootstrap:
        raise sb.InputError("--bootstrap is for maximum likelihood. Add --method ml.")
    by_state.check_options(flags)
    with analysis.begin("fit", context.params) as folder:
        asked = by_state.question_from(flags) if states else question_from(flags)
        if asked.trees.sample and (bootstrap or predictive):
            raise sb.InputError(
                "--bootstrap and --predictive need one tree. Choose it with --tree N."
            )
        if method is Method.ml:
            results = analysis.over_trees(sb.maximize, asked, flags, folder)
            results = results or _maximum(asked.model(), flags, folder)
        else:
            chosen = lengths | {"priors": asked.parsed_priors()}
            results = analysis.over_trees(sb.sample, asked, flags, folder, **chosen)
            chosen |= {"seed": seed, "device": shared["device"]}
            results = results or _posterior(asked.model(), chosen, predictive)
        analysis.finish(folder, results, shared["as_json"])


def _posterior(model: "sb.Model", chosen: dict[str, Any], predictive: int | None) -> "sb.Results":
    results = sb.results_of(posterior := sb.sample(model, **chosen), model)
    if predictive:
        check = {"replicates": predictive, "seed": results.summary["seed"]}
        results.summary["predictive"] = sb.posterior_predictive(model, posterior, **check)
    return results


def _maximum(model: "sb.Model", flags: dict[str, Any], folder: ResultFolder) -> "sb.Results":
    from shiftbayes.inference.summary import summarize_failure

    chosen = given(seed=flags["seed"], device=flags["device"])
    try:
        if flags["bootstrap"]:
            chosen |= analysis.runner(flags, folder) | {"replicates": flags["bootstrap"]}
            return sb.results_of(sb.bootstrap(model, **chosen), model)
        return sb.results_of(sb.maximize(model, **chosen), model)
    except sb.FitError as error:
        return sb.Results(summarize_failure(model, error, flags["seed"] or 0), model.tree, {}, {})
