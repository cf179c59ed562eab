"""A PostgreSQL connection that tells a server at work from one that has fallen silent.

A relay can keep a socket open and pass nothing on, so neither TCP's keepalives nor the server's
own timeouts end the wait. A plain time limit would also cut off a long sort or a wait for a lock.
So after each spell of silence, a second connection asks the server what our transaction is doing.
"""

import math
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from decimal import Decimal
from enum import Enum, auto
from typing import Any, NamedTuple, Self, TypeVar

import psycopg
from psycopg import pq
from psycopg.abc import PQGen

Result = TypeVar("Result")

# A pooler hides the server's process, and changes it between transactions. The limit frees the
# locks of a transaction whose client was cut off, which the server would hold for ever.
IDENTIFY = """
    SELECT pg_backend_pid(), extract(epoch FROM now())::numeric,
        extract(epoch FROM pg_postmaster_start_time())::numeric,
        set_config('idle_in_transaction_session_timeout', '{idle_seconds}s', true)
"""
_OURS = "pid = %(pid)s AND extract(epoch FROM xact_start)::numeric = %(began)s"
# Where the server does not show its activity, or is another replica, nothing speaks against it.
_LOOK = f"""
    SELECT extract(epoch FROM pg_postmaster_start_time())::numeric = %(server)s,
        pg_is_in_recovery(), bool_or({_OURS}),
        bool_or({_OURS} AND state = 'active' AND wait_event_type IS DISTINCT FROM 'Client'
            OR coalesce(state, 'disabled') = 'disabled')
    FROM pg_catalog.pg_stat_activity WHERE pid = %(pid)s
"""
_END = f"SELECT pg_terminate_backend(pid) FROM pg_catalog.pg_stat_activity WHERE {_OURS}"
# An answer may be on its way at the first look that finds the transaction idle.
_LOOKS = 2
# A transaction's first statement cannot be looked for, and may wait in a pooler's queue.
_SPELLS_IN_QUEUE = 4
_ENDING_POLLS, _ENDING_POLL_SECONDS = 20, 0.05

# A command goes on after a silence, to look up its outcome and to write to the registry. So for a
# while, or until it answers, that server gets only a short time for each new attempt.
_HURRIED_SECONDS, _SUSPECT_SECONDS = 2, 60
_suspect_until: dict[tuple[object, object], float] = {}


class SilenceError(psycopg.OperationalError):
    """The error for a server that has stopped answering.

    `settled` is true if the transaction is known to be over, so that it cannot commit later.
    """

    def __init__(self, settled: bool = False) -> None:
        super().__init__("the server stopped answering")
        self.settled = settled


class ServerTransaction(NamedTuple):
    """The identity of a transaction on the server, from the first columns of IDENTIFY.

    These are its process id, the time that it began, and the time that its server started.
    """

    pid: int
    began: Decimal
    server: Decimal


class _State(Enum):
    """What a second connection finds a silent transaction to be doing."""

    WORKING = auto()
    STALLED = auto()
    OVER = auto()
    UNKNOWN = auto()


class WatchedConnection(psycopg.Connection[Any]):
    """A psycopg connection that raises SilenceError instead of waiting on a silent server for ever.

    Its user must run IDENTIFY first in each transaction, and set `current` from the result.
    """

    current: ServerTransaction | None = None
    # The host and port, and the `connect_timeout`, as they were asked for.
    address: tuple[object, object]
    spell_seconds: float
    is_probe = False

    @classmethod
    def open(cls, parameters: Mapping[str, Any], is_probe: bool = False) -> Self:
        """Connect with libpq's parameters, and any keywords of psycopg's `connect`."""
        address = parameters.get("host"), parameters.get("port")
        hurried = _is_suspect(address) and not is_probe
        limit: dict[str, Any] = {"connect_timeout": _HURRIED_SECONDS} if hurried else {}
        try:
            # A pooler may give each transaction a server connection that lacks what was prepared.
            connection = cls.connect(prepare_threshold=None, **{**parameters, **limit})
        except psycopg.errors.ConnectionTimeout:
            if not is_probe:
                _mark_suspect(address)
            raise
        connection.address, connection.is_probe = address, is_probe
        # The timeout says how long the server may take over a trifle, and 0 is for ever.
        seconds = float(parameters["connect_timeout"])
        connection.spell_seconds = seconds if seconds > 0 else math.inf
        return connection

    def wait(self, gen: PQGen[Result], *args: Any, **options: Any) -> Result:
        """Run one exchange with the server under a `Watchdog`, and close if it falls silent.

        psycopg makes every exchange through this method.
        """
        if self.pgconn.transaction_status == pq.TransactionStatus.IDLE:
            self.current = None
        try:
            return super().wait(self._watched(gen), *args, **options)
        except SilenceError:
            self.close()
            raise

    def _watched(self, exchange: PQGen[Result]) -> PQGen[Result]:
        """Pass on one of psycopg's exchanges, and tell a watchdog the result of each poll."""
        watchdog = Watchdog(self)
        try:
            wanted = next(exchange)
            while True:
                # Several times a second, psycopg reports that nothing is ready.
                ready = yield wanted
                watchdog.note(heard=bool(ready))
                wanted = exchange.send(ready)
        except StopIteration as done:
            return done.value


class Watchdog:
    """A timer on one exchange with the server, which gives up if the server has fallen silent."""

    def __init__(self, connection: WatchedConnection) -> None:
        self._connection = connection
        self._since, self._strikes = time.monotonic(), 0

    def note(self, heard: bool) -> None:
        """Record whether a poll of the socket heard anything.

        Call it after each poll. Raises SilenceError once the server is found to have stopped.
        """
        if heard:
            _suspect_until.pop(self._connection.address, None)
            self._since, self._strikes = time.monotonic(), 0
        elif time.monotonic() - self._since >= _spell_seconds(self._connection):
            self._strikes += 1
            self._judge()
            self._since = time.monotonic()

    def _judge(self) -> None:
        """Decide, after a spell of silence, whether to go on waiting or to raise SilenceError."""
        connection = self._connection
        if connection.current is None:
            hurried = connection.is_probe or _is_suspect(connection.address)
            if hurried or self._strikes >= _SPELLS_IN_QUEUE:
                self._give_up(settled=True)
            return
        is_last = self._strikes >= _LOOKS
        state = _look(connection, connection.current, end_stalled=is_last)
        if state is _State.WORKING:
            self._strikes = 0
        elif is_last:
            self._give_up(settled=state is _State.OVER)

    def _give_up(self, settled: bool) -> None:
        """Mark the server as suspect, unless this is a probe, and raise SilenceError."""
        if not self._connection.is_probe:
            _mark_suspect(self._connection.address)
        raise SilenceError(settled)


def _is_suspect(address: tuple[object, object]) -> bool:
    """Tell whether a server has lately fallen silent, and has not answered since."""
    return time.monotonic() < _suspect_until.get(address, -math.inf)


def _mark_suspect(address: tuple[object, object]) -> None:
    """Note that a server has fallen silent, so that it gets less time for the next minute."""
    # The time is not extended, since a server that is merely far away would then never get its full
    # time again.
    if not _is_suspect(address):
        _suspect_until[address] = time.monotonic() + _SUSPECT_SECONDS


def _spell_seconds(connection: WatchedConnection) -> float:
    """Return how long a connection may be silent before the watchdog looks into it."""
    hurried = connection.current is None and _is_suspect(connection.address)
    return _HURRIED_SECONDS if hurried and not connection.is_probe else connection.spell_seconds


def _look(
    connection: WatchedConnection, transaction: ServerTransaction, end_stalled: bool
) -> _State:
    """Open a second connection, and ask the server what a transaction is doing.

    With `end_stalled`, one that has stalled is terminated, so that it cannot commit later.
    """
    # These parameters name the very server that was reached, of several hosts or addresses.
    parameters = {o.keyword.decode(): o.val.decode() for o in connection.pgconn.info if o.val}
    limit = math.ceil(connection.spell_seconds)
    try:
        probe = WatchedConnection.open(
            parameters | {"connect_timeout": limit, "autocommit": True}, True
        )
    except psycopg.Error as error:
        # A server that refuses a login, as when it has too many, is alive. libpq gives no code for
        # that.
        return _State.WORKING if "FATAL" in str(error) else _State.UNKNOWN
    with closing(probe), suppress(psycopg.Error):
        state = _state(probe, transaction)
        if end_stalled and state is _State.STALLED:
            probe.execute(_END, transaction._asdict())
            for _ in range(_ENDING_POLLS):
                if _state(probe, transaction) is _State.OVER:
                    return _State.OVER
                time.sleep(_ENDING_POLL_SECONDS)
        return state
    return _State.UNKNOWN


def _state(probe: WatchedConnection, transaction: ServerTransaction) -> _State:
    """Look a transaction up in the server's pg_stat_activity."""
    [(same_server, replica, is_open, working)] = probe.execute(_LOOK, transaction._asdict())
    if not same_server:
        return _State.WORKING if replica else _State.UNKNOWN
    if working:
        return _State.WORKING
    return _State.STALLED if is_open else _State.OVER
