"""Any analysis over a posterior sample of trees."""

import tempfile
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shiftbayes.batching import MOST_TIPS, batching_of_tasks
from shiftbayes.devices import LARGE, choose, using
from shiftbayes.errors import ConvergenceWarning, FitError, InputError, listing
from shiftbayes.finding.search import search
from shiftbayes.pooling.fitting_trees import FittingTrees
from shiftbayes.pooling.matching import most_credible
from shiftbayes.pooling.named_clades import MATCHES
from shiftbayes.pooling.outcomes import evenly, outcome_of
from shiftbayes.pooling.pooled import pool
from shiftbayes.pooling.question import Question
from shiftbayes.pooling.survey import Survey
from shiftbayes.pooling.tree_table import by_tree, spread_fields, verdict_of
from shiftbayes.results.results import Results
from shiftbayes.seeds import seed_of
from shiftbayes.tasks.packing import Task
from shiftbayes.tasks.running import Runner
from shiftbayes.tasks.shelf import Checkpoint

COMPARED = 100  # trees, among which the one to show is chosen


def over_trees(
    analysis: Callable[..., Any],
    trees: Iterable[Any],
    *,
    match_clades: str = "tips",
    seed: int | None = None,
    scheduler: Any = None,
    workers: int = 1,
    checkpoint: Checkpoint = None,
    progress: bool | None = None,
    device: str = "auto",
    **keywords: Any,
) -> Results:
    """Run one analysis on each tree, and pool the results. See docs/many_trees.md.

    Args:
        analysis: The function `sample`, `maximize`, `test`, `scan` or `search`.
        trees: A `TreeSample`, or any trees that have the same tips.
        match_clades: A named clade is the set of tips that its name spans in most trees. With
            "tips", a tree that lacks it is left out; with "ancestor", what it spans there is used.
        seed: Repeats a run, wherever its trees are analysed.
        scheduler: The address of a Dask scheduler, or a `distributed.Client`.
        workers: Without one, the most processes to use here, if the work is long enough.
        checkpoint: A folder in which finished trees are kept, and from which a run goes on.
        progress: Whether to show a progress bar. By default it shows on a terminal.
        device: "auto", "cpu", "gpu", or such as "gpu:1". See docs/gpu.md.
        keywords: Those of the analysis, and of its `Model`, such as `shifts` and `sampling`. With
            `states`, they are those of a `StateModel`.

    Returns:
        `Results`, whose `summary["trees"]` says which trees were left out and why.

    Raises:
        InputError: The trees are not of one phylogeny, or the question fits none of them.

    Warns:
        ConvergenceWarning: The analysis of a tree failed or did not converge.
    """
    if match_clades not in MATCHES:
        raise InputError(f"Clades are matched by one of {listing(MATCHES)}, not {match_clades!r}.")
    question = Question(analysis, keywords)
    choice_for = partial(choose, device, remote=scheduler is not None)
    choice_for()  # an absent device is refused before the trees are read
    runner = Runner(scheduler, workers, checkpoint, progress)
    with tempfile.TemporaryFile() as spool:
        survey = Survey(trees, spool, progress)
        fitting = FittingTrees(survey, question, match_clades)
        first, among = fitting.places[0], 1 << (len(fitting.places) - 1).bit_length()
        places = {
            f"{survey.numbers[place]}-{survey.tree(place).content_sha256[:16]}": place
            for place in fitting.places
        }
        with runner.shelf([question.identity(survey.tree(first)), among], seed) as shelf:

            def task_of(name: str) -> Task:
                tree, own = survey.tree(places[name]), survey.numbers[places[name]]
                arguments = question, tree, seed_of(shelf.seed, own), among
                return partial(outcome_of, *arguments, first=places[name] == first)

            if analysis is search:  # it may have been given more time
                shelf.discard(n for n in places if n in shelf and _fault(shelf[n])[1])
            with using(choice_for(large=question.batched and len(places) >= LARGE["trees"])):
                most = min(batching_of_tasks().tasks, -(-MOST_TIPS // survey.tree(first).tips))
                runner.run(list(places), task_of, shelf, "Trees", most if question.batched else 1)
            faults = {place: _fault(shelf[name]) for name, place in places.items()}
            if not (names := [name for name in places if not faults[places[name]][0]]):
                raise FitError(f"No tree has a result. In the first: {faults[first][1]}")
            used = [places[name] for name in names]
            compared = evenly(np.arange(len(names)), COMPARED).tolist()
            compared.sort(key=lambda one: survey.crown_ages[used[one]])
            shown = compared[most_credible([shelf[names[one]]["keys"] for one in compared])]
            results, tally = pool(
                lambda one: shelf[names[one]],
                [survey.numbers[place] for place in used],
                *(shown, survey.tree(used[shown])),
                keywords.get("stem_age") or max(survey.crown_ages[place] for place in used),
            )

    columns = by_tree(survey, fitting.causes, faults, used, shelf.seed, results.summary, tally)
    verdict = verdict_of(survey, faults, results.summary)
    described = survey.source | {
        "analysed": len(used),
        "left_out": fitting.left_out,
        "match_clades": match_clades,
        "clades": fitting.clades,
        "shown": survey.numbers[used[shown]],
        "spread": spread_fields(columns),
    }
    if not verdict["converged"]:
        warnings.warn(verdict["verdict"], ConvergenceWarning, stacklevel=2)
    if results.posterior is not None:
        results.posterior.attrs.update(verdict, converged=int(verdict["converged"]))
    summary = verdict | results.summary | {"seed": shelf.seed, "trees": described}
    summary["tree"] = results.summary["tree"] | {"adjustments": survey.adjustments}
    return replace(results, summary=summary, trees=columns)


def _fault(outcome: dict[str, Any]) -> tuple[bool, str]:
    """Whether it failed, and what is wrong with it, if anything."""
    if "error" in outcome:
        return True, outcome["error"]
    return False, outcome["summary"]["verdict"] * (not outcome["summary"]["converged"])
