"""Progress bars on standard error, for long work at a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

Advance = Callable[[float], None]

# No bar appears before this time, because for shorter work it would only flicker.
_QUIET_SECONDS = 0.25


@contextmanager
def progress_bar(label: str, total: float, enabled: bool) -> Iterator[Advance]:
    """Show a progress bar during the block, and yield a function that adds to the amount done.

    The bar appears only if it is enabled, standard error is a terminal, and the work takes a while.
    """
    if not (enabled and sys.stderr.isatty()):
        yield lambda amount: None
        return
    started, done = time.monotonic(), 0.0
    bar: Progress | None = None

    def advance(amount: float) -> None:
        nonlocal bar, done
        done += amount
        if bar is None and time.monotonic() - started > _QUIET_SECONDS:
            bar = _start_bar(label, total)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.stop()


def _start_bar(label: str, total: float) -> "Progress":
    """Draw a bar on standard error, which is erased when it stops."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task(label, total=total)
    bar.start()
    return bar
