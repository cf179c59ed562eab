"""Engines and connection pools for the SQLite file or PostgreSQL database of a store."""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.util import LRUCache

from odvs import extras
from odvs.errors import StorageError
from odvs.settings import Settings

_LOCK_SECONDS = 60
_CONNECT_SECONDS = 5
# How long a transaction may hold its locks while it sends nothing. The catalog's do no other work.
_IDLE_TRANSACTION_SECONDS = {"catalog": 30, "registry": 600}
# After this long without use, a pool closes its connections.
IDLE_POOL_SECONDS = 3.0
_SQLITE_STATEMENTS: LRUCache[Any, Any] = LRUCache(500)


class Database:
    """The database of the catalog or the registry: the one at `uri`, or else the file `default`.

    `role` says which of the two it is, and `variable` is the setting that messages point to.
    """

    def __init__(
        self, settings: Settings, role: str, variable: str, uri: str | None, default: Path
    ) -> None:
        self._settings = settings
        self._role, self._variable, self._is_default = role, variable, uri is None
        self.url = sa.make_url(uri) if uri else sa.URL.create("sqlite", database=str(default))
        self.path = Path(self.url.database or "") if self.url.drivername == "sqlite" else None
        if self.path is None:
            extras.POSTGRES.require()

    def __str__(self) -> str:
        # The URL's query is left out, because it can hold a password too.
        url = self.url
        return str(
            self.path or sa.URL.create("postgresql", None, None, url.host, url.port, url.database)
        )

    def exists(self) -> bool:
        """Tell whether the SQLite file exists. A server is taken to, and is not asked."""
        return self.path is None or self.path.exists()

    def engine(self) -> sa.Engine:
        """Return an engine that connects anew for each use, and so holds nothing in between."""
        return self._engine(pooled=False)

    def shared_engine(self) -> sa.Engine:
        """Return an engine that shares this process's pool of connections, if on PostgreSQL."""
        return self._engine(pooled=True)

    def _engine(self, pooled: bool) -> sa.Engine:
        if self.path:
            return _sqlite_engine(self._prepared_url())
        # With the process id in the key, a forked child never takes its parent's connections.
        return _postgres_engine(self._prepared_url(), self._role, pooled, os.getpid())

    def _prepared_url(self) -> sa.URL:
        """Return the URL to connect to, after making the folder of a missing SQLite file."""
        if self.path is None:
            defaults = {
                "application_name": os.environ.get("PGAPPNAME", "odvs"),
                "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", str(_CONNECT_SECONDS)),
            }
            query = {**defaults, **self.url.query}
            return self.url.set(drivername="postgresql+psycopg", query=query)
        if in_home := self.path.is_relative_to(self._settings.home):
            self._settings.make_home()
        try:
            # Elsewhere, a new folder is as private as a new home.
            self.path.parent.mkdir(0o777 if in_home else 0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise self._failure(error) from error
        return self.url

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turn SQLAlchemy's errors into a StorageError with a remedy."""
        try:
            yield
        except sa.exc.SQLAlchemyError as error:
            raise self._failure(getattr(error, "orig", error)) from error

    def _failure(self, error: BaseException) -> StorageError:
        """Build the StorageError for a failure of the database, with the remedy that fits it."""
        # libpq starts with the address again, and ends with a line for each one that it tried.
        reason = str(error).partition("\n")[0].rpartition("FATAL: ")[2].rpartition("failed: ")[2]
        if self.path:
            remedy = "Check that it can be written and that its disk has room"
            remedy += "." if self._is_default else f", and check {self._variable}."
        elif reason.strip().startswith("database") and reason.endswith("does not exist"):
            remedy = f"Create it with createdb, or correct {self._variable}."
        else:
            remedy = f"Check {self._variable}, and that the server is up and lets that user write."
        return StorageError(f"The {self._role} at {self} failed: {reason.strip()}", remedy)


@lru_cache(maxsize=16)
def _postgres_engine(url: sa.URL, role: str, pooled: bool, pid: int) -> sa.Engine:
    """Create an engine for PostgreSQL. Later stores reuse it, and the statements it compiled."""
    engine = sa.create_engine(
        url,
        poolclass=sa.QueuePool if pooled else sa.NullPool,
        pool_pre_ping=pooled,
        # Whoever waited for a lock must see what its holder wrote.
        isolation_level="READ COMMITTED",
    )
    _watch_for_silence(engine, _IDLE_TRANSACTION_SECONDS[role])
    if isinstance(engine.pool, sa.QueuePool):
        _close_when_idle(engine.pool)
    return engine


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    """Create an engine for a SQLite file. All of them share their compiled statements.

    A file is opened for each use, which is cheap and notices that it was moved or deleted.
    """
    dialect = _sqlite_dialect()
    arguments, options = dialect.create_connect_args(url)
    connect = partial(dialect.connect, *arguments, **{**options, "timeout": _LOCK_SECONDS})
    pool = sa.NullPool(connect, dialect=dialect)
    return sa.Engine(pool, dialect, url, execution_options={"compiled_cache": _SQLITE_STATEMENTS})


@cache
def _sqlite_dialect() -> sa.Dialect:
    """Return the one dialect of all SQLite engines, since a statement is compiled for just one."""
    with sa.create_engine("sqlite://", poolclass=sa.NullPool).connect() as connection:
        return connection.dialect


def _close_when_idle(pool: sa.QueuePool) -> None:
    """Close a pool's connections once it is idle, and at exit.

    SQLAlchemy would keep them for ever, and a store has no `close`.
    """
    timer: threading.Timer | None = None
    owner = os.getpid()

    @sa.event.listens_for(pool, "checkin")
    def restart_timer(*_: object) -> None:
        nonlocal timer
        if timer is not None:
            timer.cancel()
        timer = started = threading.Timer(IDLE_POOL_SECONDS, close_if_idle)
        started.daemon = True
        started.start()

    def close_if_idle() -> None:
        if pool.checkedout() > 0:
            restart_timer()
        else:
            pool.dispose()

    @atexit.register
    def close_at_exit() -> None:
        # A forked child would end its parent's sessions.
        if os.getpid() == owner:
            pool.dispose()


def _watch_for_silence(engine: sa.Engine, idle_seconds: int) -> None:
    """Make the engine's connections notice a server that has stopped answering."""
    # A store on SQLite never imports psycopg.
    from odvs.io.postgres import IDENTIFY, ServerTransaction, WatchedConnection

    @sa.event.listens_for(engine, "do_connect")
    def connect(
        dialect: object, record: object, args: object, parameters: Any
    ) -> WatchedConnection:
        return WatchedConnection.open(parameters)

    @sa.event.listens_for(engine, "begin")
    def identify(connection: Any) -> None:
        row = connection.exec_driver_sql(IDENTIFY.format(idle_seconds=idle_seconds)).one()
        connection.connection.driver_connection.current = ServerTransaction(*row[:3])


def may_yet_commit(error: sa.exc.DBAPIError) -> bool:
    """Tell whether a connection was lost while the server may still commit its transaction."""
    return error.connection_invalidated and not getattr(error.orig, "settled", False)
