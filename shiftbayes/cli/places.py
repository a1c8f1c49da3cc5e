"""`shiftbayes scan` and `shiftbayes search`."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

import shiftbayes as sb
from shiftbayes.cli import analysis, options
from shiftbayes.cli.option_groups import OfTheRun, OfTheTree, taking
from shiftbayes.cli.question import Asked
from shiftbayes.cli.sampling import sampled_trees_from
from shiftbayes.cli.values import given, parse_priors
from shiftbayes.report.folder import ResultFolder

Condition = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="subclade (default): both crown lineages and every shifted one leave tips. all: and "
        "each of them keeps tips of its own regime.",
    ),
]
Sampling = Annotated[
    list[str] | None,
    Option(
        metavar="[CLADE=]VALUE",
        help="The share of living species that are in the tree (default 1), or a file of fractions "
        "or richness by clade. CLADE replaces one fraction of the file. Repeatable.",
    ),
]
Prior = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=PRIOR",
        help="Replace the prior of lambda_M, mu_M, lambda_S or mu_S: 'mu_S=Exponential(10)'. "
        "Repeatable.",
    ),
]


@taking(OfTheTree, OfTheRun)
def scan(
    context: Context,
    tree_file: options.TreeFile,
    condition: Condition = None,
    sampling: Sampling = None,
    stem_age: options.StemAge = None,
    prior: Prior = None,
    seed: Annotated[
        int, Option(metavar="N", min=0, help="Only recorded: a scan is not random.")
    ] = 0,
    **shared: Any,
) -> None:
    """One shift, anywhere: the exact probability of each branch."""
    with analysis.begin("scan", context.params) as folder:
        results = _results(sb.scan, context.params, folder, {}, {})
        analysis.finish(folder, analysis.amended(results, seed=seed), shared["as_json"])


@taking(OfTheTree, OfTheRun)
def search(
    context: Context,
    tree_file: options.TreeFile,
    condition: Condition = None,
    sampling: Sampling = None,
    stem_age: options.StemAge = None,
    prior: Prior = None,
    expected_shifts: Annotated[
        float | None, Option(metavar="N", help="The prior's mean number of shifts. Default: 1.")
    ] = None,
    max_shifts: Annotated[
        int | None, Option(metavar="N", help="Allow no more than this. Default: no limit.")
    ] = None,
    prior_only: Annotated[bool, Option("--prior-only", help="Switch the likelihood off.")] = False,
    chains: Annotated[
        int | None, Option(metavar="N", help="Independent chains. Default: 4.")
    ] = None,
    minutes: Annotated[
        float | None, Option(metavar="N", help="The time limit, converged or not. Default: 60.")
    ] = None,
    seed: options.Seed = None,
    **shared: Any,
) -> None:
    """Any number of shifts, anywhere.

    A search that was interrupted, or ran out of time, goes on when given the same --out.
    """
    out, overwrite = shared["out"], shared["overwrite"]
    unfinished = out is not None and _holds_unfinished_search(out)
    with analysis.begin("search", context.params, replacing=unfinished) as folder:
        chosen = given(expected_shifts=expected_shifts, chains=chains, minutes=minutes)
        chosen |= {"max_shifts": max_shifts, "prior_only": prior_only}
        chains_file = folder.path / analysis.CHAINS
        alone = {"checkpoint": chains_file, "resume": not overwrite, "seed": seed}
        results = _results(sb.search, context.params, folder, chosen, alone)
        analysis.finish(folder, results, shared["as_json"])
        if "trees" not in results.summary:
            chains_file.unlink()


def _holds_unfinished_search(out: Path) -> bool:
    """Its results so far may then be replaced, but no others."""
    try:
        result = json.loads((out / "result.json").read_bytes())
        unfinished = result["method"] == "search" and not result["converged"]
    except (OSError, ValueError, KeyError, TypeError):
        unfinished = not (out / "result.json").exists()
    return unfinished and any((out / name).exists() for name in (analysis.CHAINS, analysis.TASKS))


def _results(
    find: Callable[..., Any],
    flags: Mapping[str, Any],
    folder: ResultFolder,
    chosen: dict[str, Any],
    alone: dict[str, Any],
) -> "sb.Results":
    """`alone` are the further arguments for a single tree."""
    trees, sampling, _ = sampled_trees_from(flags)
    settings = given(condition=flags["condition"], stem_age=flags["stem_age"], sampling=sampling)
    asked = Asked(trees, settings, parse_priors(flags["prior"]))
    chosen = chosen | {"priors": asked.parsed_priors()}
    if pooled := analysis.over_trees(find, asked, flags, folder, **chosen):
        return pooled
    results = sb.results_of(
        find(trees.first, **settings, **chosen, **alone, device=flags["device"])
    )
    return analysis.amended(results, given=trees.choices | given(priors=asked.priors or None))
