"""Opening the registry's database and keeping its tables up to date."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from odvs.errors import NewerFormatError, StorageError
from odvs.io.databases import Database
from odvs.registry.tables import REVISION, VERSION_TABLE, metadata
from odvs.settings import Settings

# Alembic keeps the running migration in module state.
_MIGRATING = threading.Lock()
_ADVISORY_LOCK = int.from_bytes(b"odvs.reg")
# This is the format of the first release, where the migrations start.
_BASELINE = 6


def exists(settings: Settings) -> bool:
    """Tell whether the registry has been made, without making it. One on a server counts."""
    return _database(settings).exists()


@contextmanager
def transaction(settings: Settings) -> Iterator[sa.Connection]:
    """Open a write transaction, creating or migrating the registry first if it needs that.

    It takes the registry's one lock at once, so racing processes migrate and write in turn.
    """
    database = _database(settings)
    with database.errors(), database.shared_engine().begin() as connection:
        if database.path:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.exec_driver_sql("SET LOCAL lock_timeout = '60s'")
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})")
        _migrate(connection, database)
        yield connection


@contextmanager
def reading(settings: Settings) -> Iterator[sa.Connection]:
    """Open one consistent view, which takes the lock only if the registry must be migrated first.

    A registry that has never been made reads as empty, and is not made.
    """
    database = _database(settings)
    with database.errors(), database.shared_engine().connect() as connection:
        if database.path:
            connection.exec_driver_sql("BEGIN")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        if (found := _revision(connection, database)) == REVISION:
            yield connection
            return
    with _empty_registry() if found == "0" else transaction(settings) as connection:
        yield connection


@contextmanager
def _empty_registry() -> Iterator[sa.Connection]:
    """Open a registry that has the tables but no rows, in memory."""
    with sa.create_engine("sqlite://", poolclass=sa.NullPool).connect() as connection:
        metadata.create_all(connection, checkfirst=False)
        yield connection


def _database(settings: Settings) -> Database:
    """Locate the registry's database: the server that the settings name, or a SQLite file."""
    path = settings.registry_path or settings.home / "registry"
    file = path if path.suffix in (".db", ".sqlite", ".sqlite3") else path / "registry.db"
    return Database(settings, "registry", "ODVS_REGISTRY_URI", settings.registry_uri, file)


def _revision(connection: sa.Connection, database: Database) -> str:
    """Return the number of the registry's format, or "0" if it has no tables.

    A format that this release cannot read is refused.
    """
    found = "0"
    if sa.inspect(connection).has_table(VERSION_TABLE):
        found = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar_one()
    if not found.isdecimal() or int(found) > int(REVISION):
        raise NewerFormatError(
            f"The registry at {database} is in format {found}; this release reads up to "
            f"{REVISION}.",
            "Upgrade ODVS.",
        )
    if 0 < int(found) < _BASELINE:
        raise StorageError(
            f"The registry at {database} is in format {found}, from before the first release; "
            f"this release reads {_BASELINE} to {REVISION}.",
            "Open it once with the first release of ODVS, which upgrades it. Or set "
            "ODVS_REGISTRY_URI to a new database and run odvs registry rebuild, which brings back "
            "the versioned datasets but not people's edits.",
        )
    return found


def _migrate(connection: sa.Connection, database: Database) -> None:
    """Create the registry's tables, or upgrade them if they are in an older format."""
    found = _revision(connection, database)
    if found == "0":
        _create(connection)
    elif found != REVISION:
        upgrade(connection)


def upgrade(connection: sa.Connection) -> None:
    """Run the migrations that the registry lacks."""
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "odvs.registry:migrations")
    with _MIGRATING:
        command.upgrade(settings, "head")


def _create(connection: sa.Connection) -> None:
    """Create what the migrations would, without Alembic, which would slow a first commit."""
    metadata.create_all(connection, checkfirst=False)
    version = sa.Table(
        VERSION_TABLE,
        sa.MetaData(),
        sa.Column("version_num", sa.String(32)),
        sa.PrimaryKeyConstraint("version_num", name=f"{VERSION_TABLE}_pkc"),
    )
    version.create(connection)
    connection.execute(version.insert().values(version_num=REVISION))
