"""`shiftbayes report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import shiftbayes as sb
from shiftbayes.cli import options
from shiftbayes.cli.values import given, parse_number


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="The results of an analysis.")],
    figures: Annotated[
        str, Option(metavar="FORMAT", help="pdf writes PDFs beside the SVGs.")
    ] = "svg",
    rate: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="What colours the tree: speciation (default), extinction, net, regime or "
            "probability.",
        ),
    ] = None,
    limits: Annotated[
        str | None,
        Option(metavar="LOW,HIGH", help="The rates at the ends of a linear scale of colours."),
    ] = None,
    colours: Annotated[
        str | None, Option(metavar="NAME", help="A Matplotlib colour map, such as viridis.")
    ] = None,
    labels: Annotated[
        bool | None,
        Option("--labels/--no-labels", help="Name the tips. Default: if there are at most 120."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write a whole copy here, and leave the first folder as it is."),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw the report and the figures of saved results again."""
    from shiftbayes.report.saving import redraw

    style = given(rate=rate and rate.lower(), colours=colours, labels=labels)
    if limits is not None:
        style["limits"] = [parse_number(end, "Each of --limits") for end in limits.split(",")]
    results = sb.load_results(folder)
    folder = folder if folder.is_dir() else folder.parent
    if out is None or out.resolve() == folder.resolve():
        redraw(results, folder, figures.lower(), **style)
    else:
        sb.save_results(results, out, overwrite=overwrite, figures=figures.lower(), **style)
    print(f"Results are in {out or folder}, with {figures.upper()} figures: open report.html.")
