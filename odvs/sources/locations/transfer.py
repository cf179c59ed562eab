"""What all downloads share: trying again, running side by side, and showing progress."""

import logging
import random
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar, cast

from odvs.columnar.workspace import Workspace
from odvs.errors import StorageError
from odvs.progress import Advance

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

CONNECT_SECONDS = 10.0
# The longest silence, not the longest download.
READ_SECONDS = 60.0
ATTEMPTS = 4
THREADS = 8
TRY_LATER = "Check the address and the network, or try again later."

_FIRST_WAIT = 0.5
# The Hub counts requests over five minutes.
_LONGEST_WAIT = 330
_LONGEST_QUIET_WAIT = 10
# In a thread of `fetch_all`, it is set when the downloads are called off.
_stopped: ContextVar[threading.Event | None] = ContextVar("stopped", default=None)


class PassingError(Exception):
    """A failure that may not happen again. `wait` is how long the server asked for."""

    def __init__(self, reason: str, wait: float = 0) -> None:
        super().__init__(reason.rstrip("."))
        self.wait = wait


def retrying(attempt: Callable[[], Outcome], shown: str, verb: str = "fetched") -> Outcome:
    for number in range(1, ATTEMPTS + 1):
        try:
            return attempt()
        except PassingError as error:
            reason, wait = str(error), error.wait
        if wait > _LONGEST_WAIT:
            raise StorageError(
                f"{shown} could not be {verb}: {reason}.",
                f"The server asks to try again in {wait:,.0f} seconds.",
            )
        if number < ATTEMPTS:
            if wait > _LONGEST_QUIET_WAIT:
                logging.getLogger("odvs").warning("Waiting %.0f seconds: %s.", wait, reason)
            sleep(max(wait, _FIRST_WAIT * 2 ** (number - 1) * random.uniform(1, 1.5)))
    raise StorageError(f"{shown} could not be {verb} in {ATTEMPTS} attempts: {reason}.", TRY_LATER)


def sleep(seconds: float) -> None:
    """Wait, unless Ctrl-C or another download's failure calls this one off."""
    if (_stopped.get() or threading.Event()).wait(seconds):
        raise CancelledError


def tracked(label: str, total: float, workspace: Workspace) -> AbstractContextManager[Advance]:
    # Without a total, rich draws a bar that pulses.
    return workspace.track(label, cast(float, total if total > 0 else None))


def save(chunks: Iterable[bytes], path: Path, advance: Advance) -> int:
    """The number of bytes written. A failure takes its progress back."""
    size = 0
    try:
        with path.open("wb") as file:
            for chunk in chunks:
                size += file.write(chunk)
                advance(len(chunk))
    except Exception:
        path.unlink(missing_ok=True)
        advance(-size)
        raise
    return size


def fetch_all(
    items: Sequence[Item], fetch: Callable[[Item, Advance], Path], size: int, workspace: Workspace
) -> list[Path]:
    """Several at a time, under one bar. The first failure, or Ctrl-C, stops the others."""
    lock, stopped = threading.Lock(), threading.Event()
    with tracked("Downloading", size, workspace) as bar:

        def advance(amount: float) -> None:
            if stopped.is_set():
                raise CancelledError
            with lock:
                bar(amount)

        pool = ThreadPoolExecutor(THREADS, initializer=_stopped.set, initargs=(stopped,))
        try:
            futures = [pool.submit(fetch, item, advance) for item in items]
            for future in as_completed(futures):
                future.result()
            return [future.result() for future in futures]
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)
