"""`shiftbayes fit`."""

from enum import StrEnum
from typing import Annotated

from typer import Context, Option

import shiftbayes as sb
from shiftbayes.cli import analysis, options
from shiftbayes.cli import states as by_state
from shiftbayes.cli.analysis import given


class Method(StrEnum):
    nuts = "nuts"
    ml = "ml"


def fit(
    context: Context,
    tree_file: options.TreeFile,
    shift: options.Shifts = None,
    lineage: options.Lineage = None,
    rates: options.Rates = None,
    epochs: options.Epochs = None,
    shared_diversity: options.SharedDiversity = False,
    model_file: options.ModelFile = None,
    states: by_state.States = None,
    trait: by_state.Trait = None,
    root: by_state.Root = None,
    method: Annotated[
        Method,
        Option(case_sensitive=False, help="nuts for the posterior, ml for maximum likelihood."),
    ] = Method.nuts,
    condition: options.Condition = None,
    sampling: options.Sampling = None,
    missing: options.Missing = None,
    stem_age: options.StemAge = None,
    likelihood: options.Likelihood = None,
    fix: options.Fix = None,
    tie: options.Tie = None,
    prior: options.Prior = None,
    draws: options.Draws = None,
    max_draws: options.MaxDraws = None,
    predictive: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Check the posterior against N simulated trees."),
    ] = None,
    bootstrap: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Bias and intervals of ml, from N simulated trees."),
    ] = None,
    drop: options.Drop = None,
    drop_unlisted: options.DropUnlisted = False,
    allow_polytomies: options.AllowPolytomies = False,
    seed: options.Seed = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Estimate the rates of shifted clades and of the rest of the tree, or of a trait's states."""
    if method is Method.ml and given(p=prior, d=draws, m=max_draws, c=predictive):
        raise sb.InputError("--prior, --draws, --max-draws and --predictive do nothing with ml.")
    if method is Method.nuts and bootstrap:
        raise sb.InputError("--bootstrap is for maximum likelihood. Add --method ml.")
    by_state.check_options(context.params)
    folder = analysis.begin("fit", out, overwrite)
    model, prior_texts = (by_state if states else analysis).question_from(context.params)
    if method is Method.ml:
        results = _maximum(model, seed, bootstrap)
    else:
        lengths = given(draws=draws, max_draws=max_draws)
        posterior = sb.sample(model, priors=analysis.priors_from(prior_texts), seed=seed, **lengths)
        results = sb.results_of(posterior, model)
        if predictive:
            check = {"replicates": predictive, "seed": results.summary["seed"]}
            results.summary["predictive"] = sb.posterior_predictive(model, posterior, **check)
    analysis.finish(folder, results, as_json)


def _maximum(model: "sb.Model", seed: int | None, replicates: int | None) -> "sb.Results":
    from shiftbayes.inference.summary import summarize_failure

    try:
        if replicates:
            return sb.results_of(sb.bootstrap(model, replicates=replicates, seed=seed), model)
        return sb.results_of(sb.maximize(model, **given(seed=seed)), model)
    except sb.FitError as error:
        return sb.Results(summarize_failure(model, error, seed or 0), model.tree, {}, {})
