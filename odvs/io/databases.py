"""A SQLite file or a PostgreSQL database, for the catalog or the registry."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from odvs.errors import StorageError
from odvs.settings import Settings

_LOCK_SECONDS = 60
_CONNECT_SECONDS = 5
# How long a transaction may hold its locks while it sends nothing. The catalog's do no other work.
_IDLE_SECONDS = {"catalog": 30, "registry": 600}


class Database:
    """The one at `uri`, or else the file `default`. `role` and `variable` are for messages."""

    def __init__(
        self, settings: Settings, role: str, variable: str, uri: str | None, default: Path
    ) -> None:
        self._settings = settings
        self._role, self._variable, self._is_default = role, variable, uri is None
        self.url = sa.make_url(uri) if uri else sa.URL.create("sqlite", database=str(default))
        self.path = Path(self.url.database or "") if self.url.drivername == "sqlite" else None

    def __str__(self) -> str:
        # Without the query, which can hold a password too.
        url = self.url
        return str(
            self.path or sa.URL.create("postgresql", None, None, url.host, url.port, url.database)
        )

    def exists(self) -> bool:
        """A server is not asked."""
        return self.path is None or self.path.exists()

    def engine(self, pooled: bool = False) -> sa.Engine:
        """Without a pool, a store that nobody closes holds no connection. A file never has one."""
        if self.path:
            if in_home := self.path.is_relative_to(self._settings.home):
                self._settings.make_home()
            try:
                # Elsewhere, a new folder is as private as a new home.
                self.path.parent.mkdir(0o777 if in_home else 0o700, parents=True, exist_ok=True)
            except OSError as error:
                raise self._failure(error) from error
            waits = {"timeout": _LOCK_SECONDS}
            return sa.create_engine(self.url, poolclass=sa.NullPool, connect_args=waits)
        defaults = {
            "application_name": os.environ.get("PGAPPNAME", "odvs"),
            "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", str(_CONNECT_SECONDS)),
        }
        engine = sa.create_engine(
            self.url.set(drivername="postgresql+psycopg", query={**defaults, **self.url.query}),
            poolclass=sa.QueuePool if pooled else sa.NullPool,
            pool_pre_ping=pooled,
            # Whoever waited for a lock must see what its holder wrote.
            isolation_level="READ COMMITTED",
        )
        _watch_for_silence(engine, _IDLE_SECONDS[self._role])
        return engine

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.SQLAlchemyError as error:
            raise self._failure(getattr(error, "orig", error)) from error

    def _failure(self, error: BaseException) -> StorageError:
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


def _watch_for_silence(engine: sa.Engine, idle_seconds: int) -> None:
    # A store on SQLite never imports psycopg.
    from odvs.io.postgres import IDENTIFY, Connection, Transaction

    @sa.event.listens_for(engine, "do_connect")
    def connect(dialect: object, record: object, args: object, parameters: Any) -> Connection:
        return Connection.open(parameters)

    @sa.event.listens_for(engine, "begin")
    def identify(connection: Any) -> None:
        row = connection.exec_driver_sql(IDENTIFY.format(idle_seconds=idle_seconds)).one()
        connection.connection.driver_connection.current = Transaction(*row[:3])


def may_yet_commit(error: sa.exc.DBAPIError) -> bool:
    """Whether the connection was lost while the server may still be at its transaction."""
    return error.connection_invalidated and not getattr(error.orig, "settled", False)
