"""What all downloads share: trying again, running side by side, and showing progress."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar, cast

from odvs.columnar.workspace import Workspace
from odvs.errors import StorageError
from odvs.io.retry import MAX_RETRY_AFTER, Backoff, TransientError, retry
from odvs.progress import Advance

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

CONNECT_SECONDS = 10.0
# The longest silence, not the longest download.
READ_SECONDS = 60.0
BACKOFF = Backoff(attempts=4, first=0.75, cap=3, jitter=1 / 3)
THREADS = 8
TRY_LATER = "Check the address and the network, or try again later."

# In a thread of `fetch_all`, it is set when the downloads are called off.
_stopped: ContextVar[threading.Event | None] = ContextVar("stopped", default=None)


def retry_transfer(attempt: Callable[[], Outcome], shown: str, verb: str = "fetched") -> Outcome:
    """Call `attempt` again after each TransientError, and report the last as a StorageError."""
    try:
        return retry(attempt, BACKOFF, sleep=sleep)
    except TransientError as error:
        if error.retry_after > MAX_RETRY_AFTER:
            raise StorageError(
                f"{shown} could not be {verb}: {error}.",
                f"The server asks to try again in {error.retry_after:,.0f} seconds.",
            ) from None
        raise StorageError(
            f"{shown} could not be {verb} in {BACKOFF.attempts} attempts: {error}.", TRY_LATER
        ) from None


def sleep(seconds: float) -> None:
    """Wait between attempts, unless Ctrl-C or another download's failure calls this one off."""
    if (_stopped.get() or threading.Event()).wait(seconds):
        raise CancelledError


def progress_bar(label: str, total: float, workspace: Workspace) -> AbstractContextManager[Advance]:
    """Show a progress bar while the block runs. A total of 0 or less means that it is unknown."""
    # Without a total, rich draws a bar that pulses.
    return workspace.track(label, cast(float, total if total > 0 else None))


def save_chunks(chunks: Iterable[bytes], path: Path, advance: Advance) -> int:
    """Write chunks to a file and return its size.

    A failure deletes the file and takes its progress back.
    """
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
    """Download several items at a time, under one progress bar, and return their paths in order.

    The first failure, or Ctrl-C, stops them all.
    """
    lock, stopped = threading.Lock(), threading.Event()
    with progress_bar("Downloading", size, workspace) as bar:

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
