"""Showing how far a call has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from margrave.extras import require
from margrave.results.progress import Progress

Listener: TypeAlias = Callable[[Progress], object]
# True draws a bar on standard error.
ProgressOption: TypeAlias = bool | Listener


@contextmanager
def listening(option: ProgressOption) -> Iterator[Listener]:
    if callable(option):
        yield option
    elif not option:
        yield lambda _: None
    else:
        yield from _bar()


def _bar() -> Iterator[Listener]:
    require("cli", "rich")
    from rich import console, progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("starting", total=None)

        def show(news: Progress) -> None:
            # rich has no call that makes a known total unknown again.
            bar.tasks[0].total = None if news.fraction is None else 1
            bar.update(task, description=news.stage, completed=news.fraction or 0)

        yield show
