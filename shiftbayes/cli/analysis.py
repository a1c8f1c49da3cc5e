"""What the analyses share: where they run, and a result delivered."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer

import shiftbayes as sb
from shiftbayes.cli.question import Asked
from shiftbayes.cli.startup import release_memory, use_compile_cache
from shiftbayes.cli.values import given, user_path
from shiftbayes.report.folder import ResultFolder, json_text

NOT_CONVERGED, INTERRUPTED = 3, 130
# In the results' folder: the chains of one search, and finished trees or replicates.
CHAINS, TASKS = "checkpoint.npz", "checkpoint"
MOST_WORKERS = 8  # by default; each needs about a gigabyte


@contextmanager
def begin(
    command: str, flags: Mapping[str, Any], *, replacing: bool = False
) -> Iterator[ResultFolder]:
    """Says how to go on, if the analysis is stopped with work on disk."""
    warnings.simplefilter("ignore", sb.ConvergenceWarning)  # the verdict is printed at the end
    use_compile_cache()  # first, since it also quietens Matplotlib's import
    from shiftbayes.report.saving import results_folder

    out = None if flags["out"] is None else Path(flags["out"])
    folder = results_folder(out, f"shiftbayes-{command}", overwrite=flags["overwrite"] or replacing)
    _spare_the_input(flags, folder)
    try:
        yield folder
    except KeyboardInterrupt:
        print(f"Interrupted.{how_to_go_on(folder)}", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    except sb.InputError as error:
        if (folder.path / TASKS).is_dir():
            raise sb.InputError(f"{error}{how_to_go_on(folder)}") from None
        raise


def _spare_the_input(flags: Mapping[str, Any], folder: ResultFolder) -> None:
    """A user's table may be named like one of ours."""
    from shiftbayes.report.saving import FILES

    named = [flags.get(key) for key in ("tree_file", "model_file", "states")]
    for text in [*(flags.get("sampling") or ()), *(flags.get("rates") or ())]:
        named += [text, text.partition("=")[2], text.partition(":")[2]]
    inputs = {os.path.realpath(user_path(str(text).strip())) for text in named if text}
    for name in FILES:
        if os.path.realpath(folder.path / name) in inputs:
            raise sb.InputError(
                f"The results would replace {folder.path / name}, which this command reads. "
                "Choose another --out."
            )


def how_to_go_on(folder: ResultFolder) -> str:
    hint = f" To go on, repeat the command with --out {folder.path}"
    if (folder.path / TASKS).is_dir():
        return f" Finished work is kept.{hint}."
    return f"{hint} and without --overwrite." * (folder.path / CHAINS).exists()


def runner(flags: Mapping[str, Any], folder: ResultFolder) -> dict[str, Any]:
    """The arguments that say where trees or replicates run."""
    if flags["scheduler"] is not None and flags["workers"]:
        raise sb.InputError("With --scheduler the cluster sets the workers. Leave out --workers.")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = flags["workers"] or min(cores or 1, MOST_WORKERS)
    where = {"scheduler": flags["scheduler"], "workers": workers, "device": flags["device"]}
    return where | {"checkpoint": folder.path / TASKS}


def over_trees(
    analysis: Callable[..., Any],
    asked: Asked,
    flags: Mapping[str, Any],
    folder: ResultFolder,
    **options: Any,
) -> "sb.Results | None":
    """The pooled results; None if there is only one tree."""
    if asked.trees.sample is None:
        if flags["match_clades"]:
            raise sb.InputError("--match-clades is for a sample of trees. Leave it out.")
        if flags["scheduler"] and not (flags.get("bootstrap") or analysis is sb.test):
            raise sb.InputError(
                "--scheduler runs a sample of trees or a bootstrap, and this is one tree. "
                "Leave it out."
            )
        return None
    options |= given(match_clades=flags["match_clades"] and flags["match_clades"].lower())
    options |= runner(flags, folder) | {"seed": flags["seed"]}
    return sb.over_trees(analysis, asked.trees.sample, **asked.settings, **options)


def amended(results: "sb.Results", **fields: Any) -> "sb.Results":
    return replace(results, summary=results.summary | fields)


def finish(folder: ResultFolder, results: "sb.Results", as_json: bool) -> None:
    from shiftbayes.report.saving import write_results
    from shiftbayes.report.terminal import print_results
    from shiftbayes.tasks.shelf import clear

    summary = results.summary
    unfinished = summary["method"] == "search" and not summary["converged"]
    if unfinished:
        results = amended(results, verdict=summary["verdict"] + how_to_go_on(folder))
    release_memory()
    with folder.writing() as scratch:
        write_results(scratch, results)
    if not unfinished:
        clear(folder.path / TASKS, summary["seed"])
    if as_json:
        print(json_text(results.summary), end="")
    else:
        print_results(results)
        print(f"Results are in {folder.path}: open report.html.")
    if not summary["converged"]:
        raise typer.Exit(NOT_CONVERGED)
