"""`shiftbayes test`."""

from typing import Annotated, Any

from typer import Context, Option

import shiftbayes as sb
from shiftbayes.cli import analysis, options
from shiftbayes.cli.option_groups import OfTheModel, OfTheRun, OfTheTree, taking
from shiftbayes.cli.question import question_from
from shiftbayes.cli.values import given


@taking(OfTheModel, OfTheTree, OfTheRun)
def test(
    context: Context,
    tree_file: options.TreeFile,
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
    seed: options.Seed = None,
    **shared: Any,
) -> None:
    """Weigh the evidence for a shift against its null.

    It is for a clade or an age that was chosen without looking at the tree. Otherwise use scan.
    """
    flags, lengths = context.params, given(draws=shared["draws"], max_draws=shared["max_draws"])
    if not any(flags[key] for key in ("shift", "lineage", "rates", "epochs", "model_file")):
        raise sb.InputError("Name the shift to test, with --shift TIP,TIP[@AGE] or --lineage.")
    with analysis.begin("test", context.params) as folder:
        asked = question_from(flags)
        priors = asked.parsed_priors()
        chosen = given(change=change.lower(), only=only, replicates=replicates, priors=priors)
        results = analysis.over_trees(sb.test, asked, flags, folder, **chosen, **lengths)
        if results is None:
            tested = sb.test(asked.model(), seed=seed, **chosen, **analysis.runner(flags, folder))
            # A cluster's workers may have a device that this machine lacks.
            lengths |= {} if shared["scheduler"] else {"device": shared["device"]}
            posterior = sb.sample(
                tested.model, priors=priors, seed=tested.record["seed"], **lengths
            )
            results = sb.results_of(posterior, tested.model, test=tested)
        analysis.finish(folder, results, shared["as_json"])
