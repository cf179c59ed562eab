"""Starting the servers, waiting for a signal, and stopping them."""

import io
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import lock_descriptor

import odvs
from odvs.access import check_binding
from odvs.terminal import print_fields, say
from odvs.up.processes import Children
from odvs.up.reloader import Reloader
from odvs.up.servers import HOST, Site, address, front_ends, servers

_WAIT_SECONDS = 120
# From 3000, these lead to the ports that the two have by themselves.
_DISTANCES = {"api": 5000, "explorer": 5501}


def serve(store: odvs.Store, port: int, fronts: Mapping[str, int | None]) -> None:
    """Run the servers until a signal arrives or one of them ends.

    `fronts` has those of the explorer and the API that are wanted, with any port given.
    """
    if fronts:
        check_binding(store.settings, HOST)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A script that waits for the addresses reads them from a pipe.
        sys.stdout.reconfigure(line_buffering=True)
    store.settings.make_home()
    site = Site(store.settings.home)
    # Before the code loads, so that what changes meanwhile is noticed.
    reloader = Reloader(store, address(port))
    try:
        with claim_home(site.home, port) as lock:
            _serve(site, port, choose_ports(port, fronts), lock, reloader)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise odvs.StorageError(
            f"The servers cannot be run: {error}",
            "Check that the ODVS home can be written and has room, then try again.",
        ) from error


def _serve(site: Site, port: int, fronts: Mapping[str, int], lock: int, reloader: Reloader) -> None:
    wanted = [*servers(site, port), *front_ends(fronts)]
    site.configure_instance()
    say(f"Starting. The logs are in {site.logs}.", error=True)
    with _stop_signals() as signals:
        environment = site.environment()
        # One that is set already is where browsers reach the UI, through a tunnel or a proxy.
        environment["ODVS_DAGSTER_URL"] = environment.get("ODVS_DAGSTER_URL") or address(port)
        children = Children(site.logs, environment, lock)

        def reached(condition: Callable[[], bool]) -> bool:
            """Wait for a condition, and return False if a signal comes first."""
            while not signals:
                children.check()
                if condition():
                    return True
                time.sleep(0.25)
            return False

        try:
            for server in wanted:
                children.start(server)
                if not reached(server.ready):
                    return
            _announce(children)
            # A thread, so that neither a slow reload nor a silent catalog delays Ctrl-C.
            threading.Thread(target=reloader.run, daemon=True).start()
            reached(lambda: False)
        finally:
            reloader.stop()
            # The terminal may be gone.
            with suppress(OSError):
                say("Stopping." + (" Ctrl-C again stops at once." if signals else ""), error=True)
            children.stop(hurried=lambda: len(signals) > 1)


def _announce(children: Children) -> None:
    started = children.started
    addresses = [(c.server.title, address(c.server.port)) for c in started if c.server.port]
    say("ODVS is up. Ctrl-C stops it.")
    print_fields([*addresses, ("Logs", "\n".join(str(child.log) for child in started))])


@contextmanager
def _stop_signals() -> Iterator[list[int]]:
    """Collect the signals that ask to stop. They raise nothing, so no started process is lost."""
    received: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM]
    # `nohup` asks to outlive the terminal by ignoring this one.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def claim_home(home: Path, port: int) -> Iterator[int]:
    """Lock a home against a second `odvs up`, and yield the lock's descriptor.

    The lock holds until every process that shares the descriptor has ended.
    """
    home.mkdir(parents=True, exist_ok=True)
    with (home / "up.lock").open("a+", encoding="utf-8") as lock:
        deadline = time.monotonic() + _WAIT_SECONDS
        while not lock_descriptor(lock.fileno(), blocking=False):
            lock.seek(0)
            pid, _, where = lock.read().partition(" ")
            # The servers of one that was killed are being stopped, which is worth waiting for.
            if _exists(pid) or time.monotonic() > deadline:
                raise odvs.OdvsError(
                    f"odvs up is already running for {home}, as process {pid}.",
                    f"Open {where}, stop that process, or set ODVS_HOME to another folder.",
                )
            time.sleep(0.2)
        lock.truncate(0)
        lock.write(f"{os.getpid()} {address(port)}")
        lock.flush()
        yield lock.fileno()


def choose_ports(port: int, fronts: Mapping[str, int | None]) -> dict[str, int]:
    """Check that the given ports are free, and return one for each of `fronts`.

    One that is not given keeps its distance from the UI's, or else is any that is free.
    """
    given = {"--port": port} | {f"--{name}-port": n for name, n in fronts.items() if n}
    if len(set(given.values())) < len(given):
        raise odvs.InputError(f"{' and '.join(given)} must differ.", "Give each its own port.")
    # All are held until the end, so that none is chosen twice.
    with ExitStack() as held:

        def take(number: int) -> int:
            return int(held.enter_context(socket.create_server((HOST, number))).getsockname()[1])

        def near(number: int) -> int:
            try:
                return take(number if number <= 65535 else 0)
            except OSError:
                return take(0)

        for option, number in given.items():
            try:
                take(number)
            except OSError as error:
                raise odvs.OdvsError(
                    f"Port {number} cannot be used: {os.strerror(error.errno or 0)}.",
                    f"Choose another with {option}.",
                ) from None
        return {name: n or near(port + _DISTANCES[name]) for name, n in fronts.items()}


def _exists(pid: str) -> bool:
    try:
        os.kill(int(pid), 0)
    except (ProcessLookupError, ValueError):
        return False
    except PermissionError:
        pass
    return True
