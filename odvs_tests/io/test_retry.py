"""The one retry: which errors are tried again, how often, and after what waits."""

import pytest

from odvs import StorageError
from odvs.io.retry import MAX_RETRY_AFTER, Backoff, TransientError, retry
from odvs.storage.write import refs


def failing(*errors):
    """A call that raises each of these in turn, and then returns."""
    waiting = list(errors)

    def attempt():
        if waiting:
            raise waiting.pop(0)
        return "done"

    return attempt


@pytest.mark.parametrize("jitter", [0, 0.5, 1])
def test_waits_double_up_to_the_cap_less_their_jitter(jitter):
    waits, attempt = [], failing(*[TransientError("busy")] * 5)
    assert retry(attempt, Backoff(6, 1, 6, jitter), sleep=waits.append) == "done"
    longest = [1, 2, 4, 6, 6]
    assert all(n * (1 - jitter) <= wait <= n for wait, n in zip(waits, longest, strict=True))
    assert (waits == longest) == (jitter == 0)


def test_the_last_error_is_raised_with_no_wait_after_it():
    waits, attempt = [], failing(*map(TransientError, "abcd"))
    with pytest.raises(TransientError, match="c"):
        retry(attempt, Backoff(3, 1, 1), sleep=waits.append)
    assert len(waits) == 2


@pytest.mark.parametrize(
    "error", [ValueError(), KeyboardInterrupt(), TransientError("busy", MAX_RETRY_AFTER + 1)]
)
def test_another_error_or_too_long_a_wait_is_raised_at_once(error):
    with pytest.raises(type(error)):
        retry(failing(error), Backoff(3, 1, 1), sleep=pytest.fail)


def test_a_servers_wait_outranks_the_cap_and_a_long_one_is_announced(caplog):
    waits, attempt = [], failing(TransientError("busy", 5), TransientError("full", 60))
    retry(attempt, Backoff(3, 1, 1), sleep=waits.append)
    assert (waits, caplog.messages) == ([5, 60], ["Waiting 60 seconds: full."])


def test_conflicts_without_end_are_a_storage_error(monkeypatch):
    monkeypatch.setattr(refs, "_CONFLICT_BACKOFF", Backoff(3, 0, 0))
    assert refs.retry_on_conflict(failing(*[refs.CommitConflictError()] * 2)) == "done"
    with pytest.raises(StorageError, match="came first 3 times"):
        refs.retry_on_conflict(failing(*[refs.CommitConflictError()] * 3))
