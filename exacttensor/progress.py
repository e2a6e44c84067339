"""Progress bars: on standard error, and only where a person is watching."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol


class Advance(Protocol):
    def __call__(self, note: object = "", steps: int = 1) -> None:
        """Count finished steps, and show `note` beside the bar."""


@contextmanager
def progress_bar(description: str, total: int | None = None, show: bool = True) -> Iterator[Advance]:
    """Yield a function that advances a bar, which is drawn only on a terminal and erased at the end."""
    if not (show and sys.stderr and sys.stderr.isatty()):
        yield lambda note="", steps=1: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(description, total=total, note="")
        yield lambda note="", steps=1: bar.update(task, advance=steps, note=note)
