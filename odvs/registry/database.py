"""Opening the registry's database and keeping its tables up to date."""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from odvs.errors import NewerFormatError
from odvs.io.databases import Database
from odvs.registry.tables import REVISION, VERSION_TABLE, metadata
from odvs.settings import Settings

# Alembic keeps the running migration in module state.
_MIGRATING = threading.Lock()
_ADVISORY_LOCK = int.from_bytes(b"odvs.reg")
# After this the connections close, so a store that nobody closes holds none.
IDLE_SECONDS = 3.0
_MAX_ENGINES = 8


def exists(settings: Settings) -> bool:
    """False for a SQLite registry that has never been made. It creates nothing."""
    return _database(settings).exists()


@contextmanager
def transaction(settings: Settings) -> Iterator[sa.Connection]:
    """Racing processes migrate and write in turn: each takes the registry's one lock at once."""
    database = _database(settings)
    with database.errors(), shared_engine(database, settings.registry_uri).begin() as connection:
        if database.path:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.exec_driver_sql("SET LOCAL lock_timeout = '60s'")
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})")
        _migrate(connection, database)
        yield connection


@contextmanager
def reading(settings: Settings) -> Iterator[sa.Connection]:
    """One consistent view, which takes the lock only if the registry must be migrated first.

    A registry that has never been made reads as empty, and is not made.
    """
    database = _database(settings)
    with database.errors(), shared_engine(database, settings.registry_uri).connect() as connection:
        if database.path:
            connection.exec_driver_sql("BEGIN")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        if (found := _revision(connection, database)) == REVISION:
            yield connection
            return
    with _empty() if found == "0" else transaction(settings) as connection:
        yield connection


@contextmanager
def _empty() -> Iterator[sa.Connection]:
    with sa.create_engine("sqlite://", poolclass=sa.NullPool).connect() as connection:
        metadata.create_all(connection, checkfirst=False)
        yield connection


def _database(settings: Settings) -> Database:
    path = settings.registry_path or settings.home / "registry"
    file = path if path.suffix in (".db", ".sqlite", ".sqlite3") else path / "registry.db"
    return Database(settings, "registry", "ODVS_REGISTRY_URI", settings.registry_uri, file)


def _revision(connection: sa.Connection, database: Database) -> str:
    found = "0"
    if sa.inspect(connection).has_table(VERSION_TABLE):
        found = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar_one()
    if not found.isdecimal() or int(found) > int(REVISION):
        raise NewerFormatError(
            f"The registry at {database} is in format {found}; this release reads up to "
            f"{REVISION}.",
            "Upgrade ODVS.",
        )
    return found


def _migrate(connection: sa.Connection, database: Database) -> None:
    found = _revision(connection, database)
    if found == "0":
        _create(connection)
    elif found != REVISION:
        upgrade(connection)


def upgrade(connection: sa.Connection) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "odvs.registry:migrations")
    with _MIGRATING:
        command.upgrade(settings, "head")


def _create(connection: sa.Connection) -> None:
    """What the migrations would make. Loading Alembic would slow a store's first commit."""
    metadata.create_all(connection, checkfirst=False)
    version = sa.Table(
        VERSION_TABLE,
        sa.MetaData(),
        sa.Column("version_num", sa.String(32)),
        sa.PrimaryKeyConstraint("version_num", name=f"{VERSION_TABLE}_pkc"),
    )
    version.create(connection)
    connection.execute(version.insert().values(version_num=REVISION))


class _Shared:
    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine
        self._timer: threading.Timer | None = None

    def touch(self) -> None:
        if isinstance(self.engine.pool, sa.QueuePool):
            if self._timer is not None:
                self._timer.cancel()
            self._timer = threading.Timer(IDLE_SECONDS, self._close_if_idle)
            self._timer.daemon = True
            self._timer.start()

    def _close_if_idle(self) -> None:
        with _lock:
            if self._timer is not threading.current_thread():
                return
            if isinstance(pool := self.engine.pool, sa.QueuePool) and pool.checkedout():
                self.touch()
            else:
                self.engine.dispose()


_lock = threading.Lock()
# The last used is at the end.
_engines: dict[str, _Shared] = {}


def shared_engine(database: Database, uri: str | None) -> sa.Engine:
    """A SQLite file is opened for each use, which is cheap and notices that it was deleted."""
    key = uri or str(database)
    with _lock:
        shared = _engines.pop(key, None)
        if shared is None or not database.exists():
            shared = _Shared(database.engine(pooled=True))
        _engines[key] = shared
        shared.touch()
        if len(_engines) > _MAX_ENGINES:
            # Its timer still closes it.
            del _engines[next(iter(_engines))]
    return shared.engine


@atexit.register
def _close_all() -> None:
    for shared in list(_engines.values()):
        shared.engine.dispose()


def _leave_to_the_parent() -> None:
    global _lock
    _lock = threading.Lock()
    while _engines:
        _engines.popitem()[1].engine.dispose(close=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_the_parent)
