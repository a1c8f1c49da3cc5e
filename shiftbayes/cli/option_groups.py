"""Options that go together. A command that takes a group finds its values in `context.params`."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from shiftbayes.cli import options

Command = Callable[..., None]


class OfTheModel:
    shift: options.Shifts = None
    lineage: options.Lineage = None
    rates: options.Rates = None
    epochs: options.Epochs = None
    shared_diversity: options.SharedDiversity = False
    model_file: options.ModelFile = None
    condition: options.Condition = None
    sampling: options.Sampling = None
    missing: options.Missing = None
    stem_age: options.StemAge = None
    likelihood: options.Likelihood = None
    fix: options.Fix = None
    tie: options.Tie = None
    prior: options.Prior = None
    draws: options.Draws = None
    max_draws: options.MaxDraws = None


class OfTheTree:
    drop: Annotated[
        list[str] | None,
        Option(metavar="TIP,TIP", help="Leave these tips out, such as outgroups. Repeatable."),
    ] = None
    drop_unlisted: Annotated[
        bool, Option("--drop-unlisted", help="Leave out the tips that the table does not list.")
    ] = False
    drop_fossils: Annotated[
        bool, Option("--drop-fossils", help="Leave out the tips that end before the present.")
    ] = False
    clade: Annotated[
        str | None, Option(metavar="TIP,TIP", help="Analyse only the clade that these tips span.")
    ] = None
    level_tips: Annotated[
        float | None,
        Option(
            metavar="SHARE",
            help="Level tip depths that differ by up to this share of the height. Default: 0.001.",
        ),
    ] = None
    duplicates: Annotated[
        str | None, Option(metavar="number|drop", help="What to do with a repeated tip label.")
    ] = None
    allow_polytomies: Annotated[
        bool,
        Option("--allow-polytomies", help="Take any number of unresolved splits as simultaneous."),
    ] = False
    tree: Annotated[
        int | None, Option("--tree", metavar="N", help="Of many trees, use only this one.")
    ] = None
    burn_in: Annotated[
        str | None,
        Option(metavar="N", help="Of many trees, skip the first: a count, or 0.1 or 10%."),
    ] = None
    thin: Annotated[int | None, Option(metavar="N", help="Then use every Nth tree.")] = None


class OfTheRun:
    match_clades: Annotated[
        str | None,
        Option(
            metavar="tips|ancestor",
            help="For a tree of a sample that lacks a named clade. tips (default): leave the tree "
            "out. ancestor: use the clade that the named tips span in it.",
        ),
    ] = None
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Run trees or bootstrap replicates on this Dask cluster."),
    ] = None
    workers: Annotated[
        int | None,
        Option(
            metavar="N", min=1, help="Or in up to N processes here. Default: the cores, up to 8."
        ),
    ] = None
    device: Annotated[
        str,
        Option(metavar="NAME", help="auto, cpu, gpu or gpu:1. auto takes a GPU for large batches."),
    ] = "auto"
    out: options.Out = None
    overwrite: options.Overwrite = False
    as_json: options.Json = False


def taking(*groups: type) -> Callable[[Command], Command]:
    """Show Typer the groups' options in place of the command's `**` parameter."""

    def decorate(command: Any) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        shared = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=getattr(group, name), annotation=kind
            )
            for group in groups
            for name, kind in inspect.get_annotations(group).items()
        ]
        command.__signature__ = inspect.Signature([*own, *shared])
        command.__annotations__ = {one.name: one.annotation for one in (*own, *shared)}
        return command

    return decorate
