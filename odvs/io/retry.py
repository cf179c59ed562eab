"""Trying a failed call again, with growing random waits and any wait that a server asks for."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from tenacity import RetryCallState

Outcome = TypeVar("Outcome")

# The Hugging Face Hub counts requests over five minutes.
MAX_RETRY_AFTER = 330
_MAX_SILENT_WAIT = 10


class TransientError(Exception):
    """A failure that may not happen again. `retry_after` is the seconds that the server asks."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason.rstrip("."))
        self.retry_after = retry_after


@dataclass(frozen=True)
class Backoff:
    """How often a call is tried, and how long to wait in between.

    The wait starts at `first` seconds and doubles up to `cap`. A random part of each, up to the
    share `jitter`, is left out, so that rivals do not come back together.
    """

    attempts: int
    first: float
    cap: float
    jitter: float = 1


def retry(
    attempt: Callable[[], Outcome],
    backoff: Backoff,
    when: Callable[[BaseException], bool] = lambda error: isinstance(error, TransientError),
    sleep: Callable[[float], None] = time.sleep,
) -> Outcome:
    """Call `attempt` until it returns, trying again after each error that `when` accepts.

    The last error is raised when the attempts are used up, or when a server asks for a wait of
    more than `MAX_RETRY_AFTER` seconds.
    """
    # Imported late, because most commands that only read never get here.
    import tenacity

    growing = tenacity.wait_exponential(backoff.first, backoff.cap)
    jittered = tenacity.wait_random_exponential(backoff.first, backoff.cap)

    def wait(state: "RetryCallState") -> float:
        own = (1 - backoff.jitter) * growing(state) + backoff.jitter * jittered(state)
        error = _error_of(state)
        return max(own, error.retry_after) if isinstance(error, TransientError) else own

    def stop(state: "RetryCallState") -> bool:
        return state.attempt_number >= backoff.attempts or state.upcoming_sleep > MAX_RETRY_AFTER

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(when),
        wait=wait,
        stop=stop,
        before_sleep=_announce_long_wait,
        sleep=sleep,
        reraise=True,
    )(attempt)


def _error_of(state: "RetryCallState") -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _announce_long_wait(state: "RetryCallState") -> None:
    """Log a warning before a wait that is long enough to look like a hang."""
    if (seconds := state.upcoming_sleep) > _MAX_SILENT_WAIT:
        logging.getLogger("odvs").warning("Waiting %.0f seconds: %s.", seconds, _error_of(state))
