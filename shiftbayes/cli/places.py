"""`shiftbayes scan` and `shiftbayes search`."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Exit, Option

import shiftbayes as sb
from shiftbayes.cli import analysis, options
from shiftbayes.cli.analysis import given
from shiftbayes.cli.tree_input import sampled_tree_from
from shiftbayes.report.folder import ResultFolder

INTERRUPTED = 130
CHECKPOINT = "checkpoint.npz"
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


def scan(
    context: Context,
    tree_file: options.TreeFile,
    condition: Condition = None,
    sampling: Sampling = None,
    stem_age: options.StemAge = None,
    prior: Prior = None,
    drop: options.Drop = None,
    drop_unlisted: options.DropUnlisted = False,
    allow_polytomies: options.AllowPolytomies = False,
    seed: Annotated[
        int, Option(metavar="N", min=0, help="Only recorded: a scan is not random.")
    ] = 0,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """One shift, anywhere: the exact probability of each branch."""
    folder = analysis.begin("scan", out, overwrite)
    setting, dropped = _setting(context.params)
    found = sb.scan(**setting)
    _finish(folder, found, context.params, dropped, seed=seed)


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
    drop: options.Drop = None,
    drop_unlisted: options.DropUnlisted = False,
    allow_polytomies: options.AllowPolytomies = False,
    seed: options.Seed = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Any number of shifts, anywhere.

    A search that was interrupted, or ran out of time, goes on when given the same --out.
    """
    unfinished = out is not None and _holds_unfinished_search(out)
    folder = analysis.begin("search", out, overwrite or unfinished)
    checkpoint = folder.path / CHECKPOINT
    hint = f"To go on, repeat the command with --out {folder.path} and without --overwrite."
    try:
        setting, dropped = _setting(context.params)
        found = sb.search(
            **setting,
            **given(expected_shifts=expected_shifts, chains=chains, minutes=minutes),
            max_shifts=max_shifts,
            prior_only=prior_only,
            checkpoint=checkpoint,
            resume=not overwrite,
            seed=seed,
        )
        verdict = found.verdict + f" {hint}" * (not found.converged)
        _finish(folder, found, context.params, dropped, verdict=verdict)
    except KeyboardInterrupt:
        print("Interrupted." + f" {hint}" * checkpoint.exists(), file=sys.stderr)
        raise Exit(INTERRUPTED) from None
    checkpoint.unlink()


def _holds_unfinished_search(out: Path) -> bool:
    """Its results so far may then be replaced, but no others."""
    try:
        result = json.loads((out / "result.json").read_bytes())
        unfinished = result["method"] == "search" and not result["converged"]
    except (OSError, ValueError, KeyError, TypeError):
        unfinished = not (out / "result.json").exists()
    return unfinished and (out / CHECKPOINT).is_file()


def _setting(flags: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Also the tips that were dropped."""
    priors = analysis.priors_from(options.parse_priors(flags["prior"]))
    tree, sampling, _, dropped = sampled_tree_from(flags)
    chosen = given(condition=flags["condition"], stem_age=flags["stem_age"])
    return chosen | {"tree": tree, "sampling": sampling, "priors": priors}, dropped


def _finish(
    folder: ResultFolder, found: Any, flags: Mapping[str, Any], dropped: list[str], **fields: Any
) -> None:
    typed = given(drop=dropped or None, priors=options.parse_priors(flags["prior"]) or None)
    results = analysis.amended(sb.results_of(found), given=typed, **fields)
    analysis.finish(folder, results, flags["as_json"])
