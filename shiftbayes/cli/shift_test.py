"""`shiftbayes test`."""

from typing import Annotated

from typer import Context, Option

import shiftbayes as sb
from shiftbayes.cli import analysis, options
from shiftbayes.cli.analysis import given


def test(
    context: Context,
    tree_file: options.TreeFile,
    shift: options.Shifts = None,
    lineage: options.Lineage = None,
    rates: options.Rates = None,
    epochs: options.Epochs = None,
    shared_diversity: options.SharedDiversity = False,
    model_file: options.ModelFile = None,
    change: Annotated[
        str,
        Option(
            metavar="RATES",
            help="What may have changed: speciation, extinction or both. Or diversity, to "
            "test diversity dependence against constant rates.",
        ),
    ] = "both",
    only: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Test this shift, such as S2, and not all. Repeatable."),
    ] = None,
    replicates: Annotated[
        int | None,
        Option(metavar="N", help="Trees simulated for the p-value; 0 for none. Default: 1000."),
    ] = None,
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
    drop: options.Drop = None,
    drop_unlisted: options.DropUnlisted = False,
    allow_polytomies: options.AllowPolytomies = False,
    seed: options.Seed = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Weigh the evidence for a shift against its null."""
    if not (shift or lineage or rates or epochs or model_file):
        raise sb.InputError("Name the shift to test, with --shift TIP,TIP[@AGE] or --lineage.")
    folder = analysis.begin("test", out, overwrite)
    model, prior_texts = analysis.question_from(context.params)
    priors = analysis.priors_from(prior_texts)
    chosen = given(only=only, replicates=replicates)
    tested = sb.test(model, change=change.lower(), priors=priors, seed=seed, **chosen)
    lengths = given(draws=draws, max_draws=max_draws)
    posterior = sb.sample(tested.model, priors=priors, seed=tested.record["seed"], **lengths)
    analysis.finish(folder, sb.results_of(posterior, tested.model, test=tested), as_json)
