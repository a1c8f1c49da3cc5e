"""`shiftbayes test`."""

from typing import Annotated

from typer import Option

import shiftbayes as sb
from shiftbayes.cli import analysis, options
from shiftbayes.cli.analysis import given


def test(
    tree_file: options.TreeFile,
    shift: options.Shifts = None,
    lineage: options.Lineage = None,
    change: Annotated[
        str, Option(metavar="RATES", help="What may have changed: speciation, extinction or both.")
    ] = "both",
    replicates: Annotated[
        int | None,
        Option(metavar="N", help="Trees simulated for the p-value; 0 for none. Default: 1000."),
    ] = None,
    condition: options.Condition = None,
    sampling: options.Sampling = 1.0,
    stem_age: options.StemAge = None,
    likelihood: options.Likelihood = "corrected",
    fix: options.Fix = None,
    tie: options.Tie = None,
    prior: options.Prior = None,
    draws: options.Draws = None,
    max_draws: options.MaxDraws = None,
    allow_polytomies: options.AllowPolytomies = False,
    seed: options.Seed = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Weigh the evidence for a shift against its null."""
    from shiftbayes.inference.summary import with_test

    if not shift and lineage is None:
        raise sb.InputError("Name the shift to test, with --shift TIP,TIP[@AGE] or --lineage.")
    folder = analysis.begin("test", out, overwrite)
    settings = given(
        condition=condition, sampling=sampling, stem_age=stem_age, likelihood=likelihood
    )
    model = analysis.model_from(tree_file, allow_polytomies, shift, lineage, fix, tie, **settings)
    priors = analysis.priors_from(prior)
    tested = sb.test(
        model, change=change.lower(), priors=priors, seed=seed, **given(replicates=replicates)
    )
    lengths = given(draws=draws, max_draws=max_draws)
    posterior = sb.sample(tested.model, priors=priors, seed=tested.record["seed"], **lengths)
    analysis.finish(
        folder, tested.model, with_test(sb.summarize(posterior), tested), posterior, as_json
    )
