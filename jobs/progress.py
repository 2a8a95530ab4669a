"""Progress on standard error: a bar while a step runs, and its time when it ends."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    _console.print(message)


@contextmanager
def step(title: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show a step. The body reports how many of `total` items are done through the function that it is given."""
    counter = [MofNCompleteColumn()] if total else []
    columns = [TextColumn("{task.description}", markup=False), BarColumn(), *counter, TimeElapsedColumn()]
    start = time.perf_counter()
    with Progress(*columns, console=_console, transient=True, disable=not _console.is_terminal) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done: bar.update(task, completed=done)
    say(f"{time.perf_counter() - start:6.1f} s  {title}")
