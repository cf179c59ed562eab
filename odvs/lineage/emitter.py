"""Sending events in the background, so that no back end can fail or hold up the work."""

import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import TYPE_CHECKING

from odvs.errors import OdvsError
from odvs.lineage.destination import is_configured

if TYPE_CHECKING:
    from openlineage.client.client import Event

MAX_WAIT_SECONDS = 2.0


class Emitter:
    """A queue of lineage events, which a thread sends in order.

    With no back end configured it does nothing, and imports nothing. `seconds` is all the waiting
    that it may cause its caller, who must `close` it.
    """

    def __init__(self, seconds: float = MAX_WAIT_SECONDS) -> None:
        self.active = is_configured()
        self._allowed = self._left = seconds
        self._queue: SimpleQueue[Event | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._trouble: str | None = None

    def emit(self, make: Callable[[], "Event"]) -> None:
        """Make an event at once and queue it, if there is a back end.

        If `make` raises, the event counts as not sent.
        """
        if not self.active:
            return
        try:
            self._queue.put(make())
            if self._thread is None:
                self._start()
        except Exception as error:
            cause = (
                error.cause.rstrip(".") if isinstance(error, OdvsError) else type(error).__name__
            )
            self._record_trouble(f"an event could not be made ({cause})")

    def close(self) -> str | None:
        """Wait briefly for the queued events, and return why one was not sent, or None."""
        if self._thread is not None:
            self._queue.put(None)
            self._thread.join(self._left)
            if self._thread.is_alive():
                self._record_trouble(
                    f"it is down, or did not answer within {self._allowed:g} seconds"
                )
        return self._trouble

    def _start(self) -> None:
        """Start the thread that sends the events, and wait until it has made its client."""
        # Imported here, since two threads that import one library can see it half made.
        from odvs.lineage.client import LineageClient, UndeliveredError

        made = threading.Event()

        def deliver() -> None:
            """Send the queued events until the queue is closed, and record any failure."""
            try:
                client = LineageClient()
                made.set()
                while (event := self._queue.get()) is not None:
                    try:
                        client.emit(event)
                    except UndeliveredError as error:
                        self._record_trouble(str(error))
                client.close()
            except UndeliveredError as error:
                self._record_trouble(str(error))
            finally:
                made.set()

        # The thread is a daemon, because otherwise a back end that hangs would keep the process
        # from ending.
        thread = threading.Thread(target=deliver, name="odvs-lineage", daemon=True)
        thread.start()
        self._thread, started = thread, time.monotonic()
        # A new client sets environment variables, which is not safe while Arrow's threads run.
        made.wait(self._left)
        self._left = max(0.0, self._left - (time.monotonic() - started))

    def _record_trouble(self, trouble: str) -> None:
        """Remember the first reason why an event was not sent."""
        self._trouble = self._trouble or trouble
