"""An Iceberg catalog in SQLite or PostgreSQL, in the tables that Iceberg's JDBC catalog uses.

A killed first commit leaves a folder that looks like another catalog's table: each holds a metadata
file that this catalog does not point to. So before a first commit writes that file, it puts a
marker with the file's name in a property of the namespace. The transaction that creates the table
removes the marker, so one that is left proves to gc that the commit has not landed.
"""

import copy
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from pyiceberg.catalog.sql import IcebergNamespaceProperties, IcebergTables, SqlCatalog
from pyiceberg.exceptions import (
    CommitFailedException,
    NoSuchNamespaceError,
    TableAlreadyExistsError,
)
from pyiceberg.table import CommitTableResponse, StagedTable, Table

from odvs.errors import StorageError
from odvs.io.databases import may_yet_commit
from odvs.settings import Settings
from odvs.storage.catalog.config import CatalogConfig
from odvs.storage.catalog.service import (
    CatalogCommit,
    CatalogService,
    Identifier,
    is_snapshot_conflict,
)
from odvs.storage.files.file_io import USE_WAREHOUSE_IO, WarehouseIO
from odvs.storage.files.table_files import TableFiles
from odvs.storage.metadata.adoption import drops_old_metadata
from odvs.storage.pyiceberg_private import SqlHooks

_TABLES = (IcebergTables.__tablename__, IcebergNamespaceProperties.__tablename__)
_MARKER_PREFIX = "odvs.unborn."
# All columns, because only a catalog that may hold views has `iceberg_type`.
_TABLES_IN = sa.text(
    f"SELECT * FROM {_TABLES[0]} WHERE catalog_name = :catalog AND table_namespace = :namespace"
)
_PROPERTIES_OF = sa.text(
    f"SELECT * FROM {_TABLES[1]} WHERE catalog_name = :catalog AND namespace = :namespace"
)


class FirstCommitMarker:
    """A namespace property that marks a table's first commit as not yet landed.

    Any transaction that commits through `engine` removes it. After a failure it is left for gc.
    """

    def __init__(self, engine: sa.Engine, catalog: str, namespace: str) -> None:
        self._plain, self._catalog, self._namespace = engine, catalog, namespace
        self._name: str | None = None
        self.engine = engine.execution_options()
        sa.event.listen(self.engine, "commit", self._delete)

    def write(self, metadata_file: str) -> None:
        """Store the marker for a metadata file, with the time, in a transaction of its own."""
        self._name = first_commit_marker(metadata_file)
        row = sa.insert(IcebergNamespaceProperties).values(
            catalog_name=self._catalog,
            namespace=self._namespace,
            property_key=self._name,
            property_value=str(int(time.time() * 1000)),
        )
        with self._plain.begin() as connection:
            connection.execute(row)

    def _delete(self, connection: sa.Connection) -> None:
        """Remove the marker within the transaction that is being committed."""
        # The name alone identifies the row, because it has a UUID in it.
        connection.execute(
            sa.delete(IcebergNamespaceProperties).where(
                IcebergNamespaceProperties.property_key == self._name
            )
        )


class _SqlCatalog(SqlHooks, SqlCatalog):
    """pyiceberg's SQL catalog on ODVS's database engine, which notes the files that it writes."""

    # These are set only on a copy of the catalog that lasts for one commit.
    sent: CatalogCommit | None = None
    marker: FirstCommitMarker | None = None

    def __init__(self, name: str, engine: sa.Engine, properties: dict[str, str]) -> None:
        self._engine, self._is_set_up = engine, False
        # The real URI stays out of the properties, which are handed on to every table.
        super().__init__(name, uri="sqlite://", **properties)

    def prepare_database(self) -> None:
        """Use ODVS's database engine, and create nothing.

        pyiceberg's own set-up would create tables for a mere reader, and warn of Java's layout.
        """
        self.engine = self._engine

    def is_set_up(self) -> bool:
        """Tell whether the database has the catalog's tables, and adapt to their columns if so."""
        if not self._is_set_up:
            with self.engine.connect() as connection:
                if all(map(sa.inspect(connection).has_table, _TABLES)):
                    columns = connection.exec_driver_sql(f"SELECT * FROM {_TABLES[0]} LIMIT 0")
                    # Java leaves that column out until the catalog is to hold views.
                    self.set_has_type_column("iceberg_type" in set(columns.keys()))
                    self._is_set_up = True
        return self._is_set_up

    def load_table(self, identifier: str | Identifier) -> Table:
        """Load a table, again if other writers' commits have just superseded its metadata file."""
        try:
            return super().load_table(identifier)
        except FileNotFoundError:
            return super().load_table(identifier)

    def loaded_table(self, metadata_location: str | None) -> Table | None:
        if self.sent and self.sent.table.metadata_location == metadata_location:
            return self.sent.table
        return None

    def before_writing_metadata(self, metadata_path: str) -> None:
        if self.marker:
            self.marker.write(metadata_path)
        # pyiceberg tells nobody the name of this file unless the commit lands.
        if self.sent:
            self.sent.metadata_files.append(metadata_path)


class SqlService(CatalogService):
    """An Iceberg catalog in a SQLite or PostgreSQL database."""

    def __init__(self, settings: Settings, config: CatalogConfig) -> None:
        self._name = config.name
        self.database = config.database(settings)
        self.properties = config.properties | USE_WAREHOUSE_IO

    @cached_property
    def iceberg(self) -> _SqlCatalog:
        catalog = _SqlCatalog(self._name, self.database.engine(), self.properties)
        catalog.is_set_up()
        return catalog

    def exists(self) -> bool:
        return self.database.exists()

    def is_set_up(self) -> bool:
        # A file that cannot be reached is a failure, and only a missing one an empty catalog.
        try:
            if self.database.path:
                self.database.path.stat()
        except FileNotFoundError:
            return False
        except OSError:
            pass
        return self.iceberg.is_set_up()

    def set_up(self) -> None:
        if not self.is_set_up():
            self.iceberg.create_tables()
            self.iceberg.is_set_up()

    def errors(self) -> AbstractContextManager[None]:
        return self.database.errors()

    def is_set_up_race(self, error: Exception) -> bool:
        # A failure to connect has no statement.
        asked = isinstance(error, sa.exc.DBAPIError) and error.statement is not None
        return asked and not getattr(error, "connection_invalidated", False)

    def files_for_new_table(self, identifier: Identifier, location: str | None) -> TableFiles:
        assert location is not None, "only a REST catalog chooses locations"
        return TableFiles(WarehouseIO(self.properties), location)

    def commit(self, sent: CatalogCommit) -> CommitTableResponse | None:
        """Write a new metadata file and point the table at it, or return None after a conflict.

        Metadata files that have left the table's log are then deleted, if the table allows it.
        """
        catalog = copy.copy(self.iceberg)
        catalog.sent = sent
        if isinstance(sent.table, StagedTable):
            catalog.marker = FirstCommitMarker(
                catalog.engine, self._name, ".".join(sent.table.name()[:-1])
            )
            catalog.engine = catalog.marker.engine
        with self.errors():
            try:
                done = catalog.commit_table(sent.table, sent.requirements, sent.updates)
            except (CommitFailedException, TableAlreadyExistsError):
                return None
            except ValueError as error:
                # pyiceberg raises this when a commit has landed on another branch meanwhile.
                if is_snapshot_conflict(error) or "already exists" in str(error):
                    return None
                raise
            except (StorageError, OSError):
                sent.never_left = True
                raise
            except sa.exc.DBAPIError as error:
                sent.never_left = not sent.metadata_files
                sent.unanswered = may_yet_commit(error) and not sent.never_left
                raise
        # Each metadata file repeats the whole history, so keeping them all grows quadratically.
        logged = {entry.metadata_file for entry in done.metadata.metadata_log}
        earlier = {entry.metadata_file for entry in sent.table.metadata.metadata_log}
        if drops_old_metadata(done.metadata.properties):
            TableFiles(sent.table.io, done.metadata.location).remove(earlier - logged)
        return done

    def table_names(self, namespace: str) -> list[str]:
        rows = self._read(_TABLES_IN, namespace)
        return [row["table_name"] for row in rows if row.get("iceberg_type") in ("TABLE", None)]

    def namespace_properties(self, namespace: str) -> dict[str, str]:
        rows = self._read(_PROPERTIES_OF, namespace)
        return {row["property_key"]: row["property_value"] for row in rows}

    def _read(self, query: sa.TextClause, namespace: str) -> list[Any]:
        """Read rows about a namespace, or raise NoSuchNamespaceError if it does not exist.

        pyiceberg would first connect to ask whether it does, which any row already shows.
        """
        namespace = self.iceberg.namespace_to_string(namespace, NoSuchNamespaceError)
        with self.iceberg.engine.connect() as connection:
            found = connection.execute(query, {"catalog": self._name, "namespace": namespace})
            rows = list(found.mappings())
        if not (rows or self.iceberg.namespace_exists(namespace)):
            raise NoSuchNamespaceError(namespace)
        return rows

    def pointers(self, namespace: str) -> dict[str, str]:
        columns = sa.select(IcebergTables.table_name, IcebergTables.metadata_location)
        with self.errors(), self.iceberg.engine.connect() as connection:
            rows = connection.execute(
                columns.where(*self._rows_of(namespace)).order_by("table_name")
            )
            return {name: location for name, location in rows if location}

    def swap_pointer(self, identifier: Identifier, old: str, new: str) -> bool:
        """Point a table at another metadata file if it still has `old`, and tell whether it did."""
        change = sa.update(IcebergTables).where(
            *self._rows_of(".".join(identifier[:-1])),
            IcebergTables.table_name == identifier[-1],
            IcebergTables.metadata_location == old,
        )
        values = change.values(metadata_location=new, previous_metadata_location=None)
        with self.errors(), self.iceberg.engine.begin() as connection:
            return connection.execute(values).rowcount == 1

    def _rows_of(self, namespace: str) -> list[sa.ColumnElement[bool]]:
        """Build the SQL conditions that select a namespace's tables."""
        return [
            IcebergTables.catalog_name == self._name,
            IcebergTables.table_namespace == namespace,
        ]


def first_commit_marker(metadata_file: str) -> str:
    """Name the namespace property that marks a first commit's metadata file as not landed."""
    return _MARKER_PREFIX + metadata_file.rpartition("/")[2]


def markers_older_than(properties: Mapping[str, str], seconds: float) -> set[str]:
    """Return the names of the first-commit markers written before a time, in seconds since 1970."""
    markers = {name: text for name, text in properties.items() if name.startswith(_MARKER_PREFIX)}
    return {
        name for name, text in markers.items() if text.isdecimal() and int(text) / 1000 < seconds
    }
