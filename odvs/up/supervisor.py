"""The main loop of `odvs up`: locking the home, choosing ports, and running the servers."""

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
from odvs import extras
from odvs.access import check_binding
from odvs.terminal import print_fields, say
from odvs.up.processes import ServerProcesses
from odvs.up.reloader import Reloader
from odvs.up.servers import HOST, ServerHome, address, dagster_servers, front_ends

_WAIT_SECONDS = 120
# Added to the UI's default port, 3000, these give the ports of `odvs serve` and `odvs explore`.
_PORT_OFFSETS = {"api": 5000, "explorer": 5501}
_FEATURES = {"dagster": extras.DAGSTER_SERVERS, "explorer": extras.EXPLORER, "api": extras.API}


def serve(store: odvs.Store, ui_port: int, front_ports: Mapping[str, int | None]) -> None:
    """Run the servers that are installed until a signal arrives or one of them ends.

    `front_ports` names the wanted front ends, "explorer" and "api", each with its port or None.
    """
    wanted = {"dagster": ui_port, **front_ports}
    given = {name: port for name, port in wanted.items() if _FEATURES[name].installed}
    missing = [_FEATURES[name] for name in wanted if name not in given]
    if not given:
        raise odvs.MissingExtraError(extras.missing_message(*missing))
    if given.keys() & front_ports.keys():
        check_binding(store.settings, HOST)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A script that waits for the addresses reads them from a pipe.
        sys.stdout.reconfigure(line_buffering=True)
    store.settings.make_home()
    home = ServerHome(store.settings.home)
    # The reloader is made before Dagster loads the code, so that it notices changes meanwhile.
    reloader = Reloader(store, address(ui_port)) if "dagster" in given else None
    try:
        with claim_home(home.home) as lock:
            ports = choose_ports(ui_port, given)
            # A second `odvs up` shows the first server's address.
            os.write(lock, f" {address(next(iter(ports.values())))}".encode())
            _run_servers(home, ports, lock, reloader, missing)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise odvs.StorageError(
            f"The servers cannot be run: {error}",
            "Check that the ODVS home can be written and has room, then try again.",
        ) from error


def _run_servers(
    home: ServerHome,
    ports: Mapping[str, int],
    lock: int,
    reloader: Reloader | None,
    missing: list[extras.Feature],
) -> None:
    """Start the servers in order, watch them until a signal or a failure, and stop them all."""
    wanted, environment = front_ends(ports), home.environment()
    if port := ports.get("dagster"):
        wanted = [*dagster_servers(home, port), *wanted]
        home.configure_instance()
        # A URL that is already set is kept: browsers may reach the UI through a tunnel or a proxy.
        environment["ODVS_DAGSTER_URL"] = environment.get("ODVS_DAGSTER_URL") or address(port)
    if missing:
        say(f"Some servers are left out. {extras.missing_message(*missing)}", error=True)
    say(f"Starting. The logs are in {home.logs}.", error=True)
    with _stop_signals() as signals:
        processes = ServerProcesses(home.logs, environment, lock)

        def reached(condition: Callable[[], bool]) -> bool:
            """Wait for a condition, and return False if a signal comes first."""
            while not signals:
                processes.check()
                if condition():
                    return True
                time.sleep(0.25)
            return False

        try:
            for server in wanted:
                processes.start(server)
                if not reached(server.ready):
                    return
            _announce(processes)
            if reloader:
                # In a thread, neither a slow reload nor a silent Iceberg catalog delays Ctrl-C.
                threading.Thread(target=reloader.run, daemon=True).start()
            reached(lambda: False)
        finally:
            if reloader:
                reloader.stop()
            # The terminal may be gone.
            with suppress(OSError):
                say("Stopping." + (" Ctrl-C again stops at once." if signals else ""), error=True)
            processes.stop(hurried=lambda: len(signals) > 1)


def _announce(processes: ServerProcesses) -> None:
    """Print the servers' addresses and log files."""
    started = processes.started
    addresses = [(c.server.title, address(c.server.port)) for c in started if c.server.port]
    say("ODVS is up. Ctrl-C stops it.")
    print_fields([*addresses, ("Logs", "\n".join(str(child.log) for child in started))])


@contextmanager
def _stop_signals() -> Iterator[list[int]]:
    """Collect the signals that ask to stop. They raise nothing, so no started process is lost."""
    received: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM]
    # `nohup` ignores SIGHUP so that the process outlives the terminal, and that must stay so.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def claim_home(home: Path) -> Iterator[int]:
    """Lock a home against a second `odvs up`, and yield the lock's descriptor.

    The lock holds until every process that shares the descriptor has ended.
    """
    home.mkdir(parents=True, exist_ok=True)
    with (home / "up.lock").open("a+", encoding="utf-8") as lock:
        deadline = time.monotonic() + _WAIT_SECONDS
        while not lock_descriptor(lock.fileno(), blocking=False):
            lock.seek(0)
            pid, _, where = lock.read().partition(" ")
            # If the last `odvs up` was killed, its watchdog frees the lock when the servers stop.
            if _process_exists(pid) or time.monotonic() > deadline:
                raise odvs.OdvsError(
                    f"odvs up is already running for {home}, as process {pid}.",
                    f"Open {where or 'it'}, stop that process, or set ODVS_HOME to another folder.",
                )
            time.sleep(0.2)
        lock.truncate(0)
        lock.write(str(os.getpid()))
        lock.flush()
        yield lock.fileno()


def choose_ports(ui_port: int, servers: Mapping[str, int | None]) -> dict[str, int]:
    """Check that the servers' given ports are free, and return a port for each server.

    A front end without one gets the UI's port plus its usual offset, or else any free port.
    """
    given = {
        "--port" if name == "dagster" else f"--{name}-port": n for name, n in servers.items() if n
    }
    if len(set(given.values())) < len(given):
        raise odvs.InputError(f"{' and '.join(given)} must differ.", "Give each its own port.")
    # Every port stays bound until the end, so that none is chosen twice.
    with ExitStack() as held:

        def bind(number: int) -> int:
            return int(held.enter_context(socket.create_server((HOST, number))).getsockname()[1])

        def bind_or_any_free(number: int) -> int:
            try:
                return bind(number if number <= 65535 else 0)
            except OSError:
                return bind(0)

        for option, number in given.items():
            try:
                bind(number)
            except OSError as error:
                raise odvs.OdvsError(
                    f"Port {number} cannot be used: {os.strerror(error.errno or 0)}.",
                    f"Choose another with {option}.",
                ) from None
        return {
            name: n or bind_or_any_free(ui_port + _PORT_OFFSETS[name])
            for name, n in servers.items()
        }


def _process_exists(pid: str) -> bool:
    """Tell whether a process with this id is running."""
    try:
        os.kill(int(pid), 0)
    except (ProcessLookupError, ValueError):
        return False
    except PermissionError:
        pass
    return True
