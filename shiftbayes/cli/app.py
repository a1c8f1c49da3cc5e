"""The `shiftbayes` command."""

import io
import sys
from typing import Annotated

import typer

import shiftbayes
from shiftbayes.cli.check import check
from shiftbayes.cli.demo import demo
from shiftbayes.cli.fit import fit
from shiftbayes.cli.places import scan, search
from shiftbayes.cli.report import report
from shiftbayes.cli.shift_test import test
from shiftbayes.cli.simulate import simulate
from shiftbayes.cli.startup import collect_garbage_rarely, let_idle_threads_sleep

BAD_INPUT = 2

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    # Plain help prints in a third of the time, and leaves the brackets of TIP,TIP[@AGE] alone.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, check, fit, test, scan, search, report, simulate):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"shiftbayes {shiftbayes.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Estimate shifts in speciation and extinction rates on a dated phylogeny.

    Start with `check TREE`, and then `search TREE`. Each command takes --help.

    Exit status: 0 done, 2 bad input, 3 results written but not converged.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # labels may hold any letter
    collect_garbage_rarely()
    let_idle_threads_sleep()
    try:
        app(prog_name="shiftbayes")
    except (shiftbayes.InputError, shiftbayes.FitError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
