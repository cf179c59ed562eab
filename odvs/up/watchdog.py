"""Stopping process groups. As a program, it does so when `odvs up` has been killed.

It reads the groups' ids from a pipe, whose other end closes when `odvs up` is gone.
"""

import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

_GRACE_SECONDS = 30


def stop_groups(groups: Sequence[int], hurried: Callable[[], bool] = lambda: False) -> None:
    """Send each process group SIGTERM, and SIGKILL after the grace period.

    They are stopped in reverse order, so that the daemon starts no run on a code server that is
    stopping. The waiting ends early once `hurried` returns True.
    """
    for group in reversed(groups):
        _signal_group(group, signal.SIGTERM)
        deadline = time.monotonic() + _GRACE_SECONDS
        while _has_members(group) and time.monotonic() < deadline and not hurried():
            time.sleep(0.05)
        _signal_group(group, signal.SIGKILL)
        deadline = time.monotonic() + 2
        while _has_members(group) and time.monotonic() < deadline:
            time.sleep(0.05)


def _has_members(group: int) -> bool:
    """Tell whether any process of a group is still running."""
    # A child that has ended stays a member until it is waited for.
    with suppress(ChildProcessError):
        while os.waitpid(-group, os.WNOHANG)[0]:
            pass
    return _signal_group(group, 0)


def _signal_group(group: int, number: int) -> bool:
    """Send a signal to a process group, and tell whether there was one to receive it."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


if __name__ == "__main__":
    stop_groups([int(line) for line in sys.stdin])
