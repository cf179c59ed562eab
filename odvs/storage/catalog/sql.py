"""A catalog in SQLite or PostgreSQL, in the tables that Iceberg's JDBC catalog uses.

Each holds a metadata file that this catalog does not point to. So before a first commit writes its
own, it notes the name in a property of the namespace. The transaction that creates the table
removes the note: one that is left proves that the commit has not landed.
"""

import copy
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property

import sqlalchemy as sa
from pyiceberg.catalog.sql import IcebergNamespaceProperties, IcebergTables, SqlCatalog
from pyiceberg.catalog.sql import IcebergNamespaceProperties as Properties
from pyiceberg.exceptions import CommitFailedException, TableAlreadyExistsError
from pyiceberg.table import CommitTableResponse, StagedTable, Table

from odvs.errors import StorageError
from odvs.io.databases import may_yet_commit
from odvs.settings import Settings
from odvs.storage.catalog.config import CatalogConfig
from odvs.storage.catalog.service import CatalogCommit, CatalogService, Identifier, is_overtaken
from odvs.storage.files.file_io import USE_WAREHOUSE_IO, WarehouseIO
from odvs.storage.files.table_files import TableFiles
from odvs.storage.metadata.adoption import drops_old_metadata
from odvs.storage.pyiceberg_private import SqlHooks

_TABLES = (IcebergTables.__tablename__, IcebergNamespaceProperties.__tablename__)
_PREFIX = "odvs.unborn."


class UnbornNote:
    """Whatever commits through `engine` removes it. After a failure it is left to gc."""

    def __init__(self, engine: sa.Engine, catalog: str, namespace: str) -> None:
        self._plain, self._catalog, self._namespace = engine, catalog, namespace
        self._name: str | None = None
        self.engine = engine.execution_options()
        sa.event.listen(self.engine, "commit", self._delete)

    def write(self, metadata_file: str) -> None:
        self._name = note_name(metadata_file)
        row = sa.insert(Properties).values(
            catalog_name=self._catalog,
            namespace=self._namespace,
            property_key=self._name,
            property_value=str(int(time.time() * 1000)),
        )
        with self._plain.begin() as connection:
            connection.execute(row)

    def _delete(self, connection: sa.Connection) -> None:
        # The name has a UUID in it.
        connection.execute(sa.delete(Properties).where(Properties.property_key == self._name))


class _SqlCatalog(SqlHooks, SqlCatalog):
    # Set on a copy that lasts for one commit.
    sent: CatalogCommit | None = None
    unborn: UnbornNote | None = None

    def __init__(self, name: str, engine: sa.Engine, properties: dict[str, str]) -> None:
        self._engine, self._is_set_up = engine, False
        # The real URI stays out of the properties, which are handed on to every table.
        super().__init__(name, uri="sqlite://", **properties)

    def prepare_database(self) -> None:
        """pyiceberg's own would create tables for a mere reader, and warn of Java's layout."""
        self.engine = self._engine

    def is_set_up(self) -> bool:
        if not self._is_set_up:
            with self.engine.connect() as connection:
                if all(map(sa.inspect(connection).has_table, _TABLES)):
                    columns = connection.exec_driver_sql(f"SELECT * FROM {_TABLES[0]} LIMIT 0")
                    # Java leaves that column out until the catalog is to hold views.
                    self.use_layout("iceberg_type" in set(columns.keys()))
                    self._is_set_up = True
        return self._is_set_up

    def loaded_table(self, metadata_location: str | None) -> Table | None:
        if self.sent and self.sent.table.metadata_location == metadata_location:
            return self.sent.table
        return None

    def before_writing_metadata(self, metadata_path: str) -> None:
        if self.unborn:
            self.unborn.write(metadata_path)
        # pyiceberg tells nobody the name of this file unless the commit lands.
        if self.sent:
            self.sent.metadata_files.append(metadata_path)


class SqlService(CatalogService):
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

    def is_clash(self, error: Exception) -> bool:
        # A failure to connect has no statement.
        asked = isinstance(error, sa.exc.DBAPIError) and error.statement is not None
        return asked and not getattr(error, "connection_invalidated", False)

    def files_for_new_table(self, identifier: Identifier, location: str | None) -> TableFiles:
        assert location is not None, "only a REST catalog chooses locations"
        return TableFiles(WarehouseIO(self.properties), location)

    def commit(self, sent: CatalogCommit) -> CommitTableResponse | None:
        catalog = copy.copy(self.iceberg)
        catalog.sent = sent
        if isinstance(sent.table, StagedTable):
            catalog.unborn = UnbornNote(
                catalog.engine, self._name, ".".join(sent.table.name()[:-1])
            )
            catalog.engine = catalog.unborn.engine
        with self.errors():
            try:
                done = catalog.commit_table(sent.table, sent.requirements, sent.updates)
            except (CommitFailedException, TableAlreadyExistsError):
                return None
            except ValueError as error:
                # How pyiceberg reports a commit that landed on another branch meanwhile.
                if is_overtaken(error) or "already exists" in str(error):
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

    def pointers(self, namespace: str) -> dict[str, str]:
        columns = sa.select(IcebergTables.table_name, IcebergTables.metadata_location)
        with self.errors(), self.iceberg.engine.connect() as connection:
            rows = connection.execute(
                columns.where(*self._rows_of(namespace)).order_by("table_name")
            )
            return {name: location for name, location in rows if location}

    def swap_pointer(self, identifier: Identifier, old: str, new: str) -> bool:
        change = sa.update(IcebergTables).where(
            *self._rows_of(".".join(identifier[:-1])),
            IcebergTables.table_name == identifier[-1],
            IcebergTables.metadata_location == old,
        )
        values = change.values(metadata_location=new, previous_metadata_location=None)
        with self.errors(), self.iceberg.engine.begin() as connection:
            return connection.execute(values).rowcount == 1

    def _rows_of(self, namespace: str) -> list[sa.ColumnElement[bool]]:
        return [
            IcebergTables.catalog_name == self._name,
            IcebergTables.table_namespace == namespace,
        ]


def note_name(metadata_file: str) -> str:
    return _PREFIX + metadata_file.rpartition("/")[2]


def notes_before(properties: Mapping[str, str], seconds: float) -> set[str]:
    """The names of those that are older."""
    notes = {name: text for name, text in properties.items() if name.startswith(_PREFIX)}
    return {name for name, text in notes.items() if text.isdecimal() and int(text) / 1000 < seconds}
