"""A progress bar on standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

Item = TypeVar("Item")


@contextmanager
def progress_bar(show: bool | None) -> Iterator[Callable[[str, int, int | None], None]]:
    """Yields `report(description, done, total)`. By default the bar shows only on a terminal."""
    if not (sys.stderr.isatty() if show is None else show):
        yield lambda description, done, total: None
        return
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda description, done, total: bar.update(
            task, description=description, completed=done, total=total
        )


def counted(
    items: Iterable[Item], total: int | None, description: str, show: bool | None
) -> Iterator[Item]:
    """`items`, with a bar that counts them as they are taken."""
    with progress_bar(show) as report:
        for done, item in enumerate(items):
            report(description, done, total)
            yield item
