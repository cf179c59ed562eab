"""Starting, checking and stopping the servers' processes, and rotating their logs."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import odvs
from odvs.up import watchdog
from odvs.up.servers import Server

_MAX_LOG_BYTES = 20_000_000
_LINES_SHOWN = 12


@dataclass(frozen=True)
class RunningServer:
    """A server that was started, with its process and its log file."""

    server: Server
    process: subprocess.Popen[bytes]
    log: Path


class ServerProcesses:
    """The servers' processes, and the watchdog that stops them if `odvs up` is killed.

    Each leads a process group, so that what it starts is stopped with it.
    """

    def __init__(self, logs: Path, environment: dict[str, str], lock: int) -> None:
        self._logs, self._environment = logs, environment
        self.started: list[RunningServer] = []
        logs.mkdir(exist_ok=True)
        # The watchdog shares the lock, so that no new servers start before the old ones have gone.
        self._watchdog = subprocess.Popen(
            [sys.executable, "-P", "-m", watchdog.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            pass_fds=[lock],
            start_new_session=True,
        )

    def start(self, server: Server) -> None:
        """Start a server with a new log, and tell the watchdog about it."""
        log = self._logs / f"{server.name}.log"
        if log.exists():
            _rotate(log)
        with log.open("ab") as output:
            process = subprocess.Popen(
                server.command(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=self._environment,
                start_new_session=True,
            )
        self.started.append(RunningServer(server, process, log))
        assert self._watchdog.stdin is not None
        self._watchdog.stdin.write(b"%d\n" % process.pid)

    def check(self) -> None:
        """Raise an error if a server has ended, and rotate the logs that have grown too large."""
        for child in self.started:
            if (status := child.process.poll()) is not None:
                raise _exit_error(child, status)
            if child.log.exists() and child.log.stat().st_size > _MAX_LOG_BYTES:
                _rotate(child.log)

    def stop(self, hurried: Callable[[], bool]) -> None:
        """Stop every server, without a grace period once `hurried` returns True."""
        watchdog.stop_groups([child.process.pid for child in self.started], hurried)
        for child in self.started:
            child.process.poll()
        with self._watchdog:
            self._watchdog.kill()


def _rotate(log: Path) -> None:
    """Move a log's content to NAME.previous.log, and leave the log empty."""
    # The log is not renamed, because a server may be writing to it.
    shutil.copyfile(log, log.with_suffix(".previous.log"))
    os.truncate(log, 0)


def _exit_error(child: RunningServer, status: int) -> odvs.OdvsError:
    """Return the error for a server that has ended, with the last lines of its log."""
    title = child.server.title
    if status < 0:
        cause = f"The {title} ended by a signal: {signal.strsignal(-status)}."
        return odvs.OdvsError(cause, f"The log is {child.log}.")
    lines = child.log.read_text("utf-8", "replace").splitlines() if child.log.exists() else []
    shown = "".join(f"\n  {line}" for line in lines[-_LINES_SHOWN:])
    kind = odvs.InputError if status == odvs.InputError.exit_status else odvs.OdvsError
    return kind(f"The {title} ended with status {status}.{shown}", f"The log is {child.log}.")
