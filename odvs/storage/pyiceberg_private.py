"""Every use of pyiceberg's private names.

Each `...Hooks` class is a mixin that goes before one of pyiceberg's catalogs among a class's
bases. It overrides that catalog's private methods, and calls public ones that the class supplies.
"""

from abc import abstractmethod
from typing import Any, TypeVar

from pyiceberg.io import FileIO
from pyiceberg.manifest import (
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    ManifestWriterV2,
    _inherit_from_manifest,
)
from pyiceberg.table import Table, Transaction
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.typedef import EMPTY_DICT, Properties

from odvs.storage.files.avro import ManifestOutput, parse_manifest

LoadedTable = TypeVar("LoadedTable", bound=Table)
# This stands in for the catalog's class. Importing all three real ones would load boto3 and
# requests on every run.
_Catalog: Any = object


def live_entries(manifest: ManifestFile, content: bytes) -> list[ManifestEntry]:
    """Decode a manifest's live entries, with the numbers that they inherit from its list."""
    live = (e for e in parse_manifest(content) if e.status != ManifestEntryStatus.DELETED)
    return [_inherit_from_manifest(entry, manifest) for entry in live]


class DataManifestWriter(ManifestWriterV2):
    """A writer for a manifest of data files, which compresses its entries together."""

    def new_writer(self) -> ManifestOutput:
        partition = self._spec.partition_type(self._schema)
        return ManifestOutput(self._output_file, partition, self._meta)


class DeleteManifestWriter(DataManifestWriter):
    """A writer for a manifest of delete files, which pyiceberg lacks."""

    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return {**super()._meta, "content": "deletes"}


def table_of(transaction: Transaction) -> Table:
    """Return the table that a transaction began with, which is a staged one if it creates it."""
    return transaction._table


class MetastoreHooks(_Catalog):
    """Hooks for the Iceberg catalogs whose client writes the metadata file: SQL and Glue."""

    @abstractmethod
    def before_writing_metadata(self, metadata_path: str) -> None:
        """Take note of the metadata file that a commit is about to write."""

    def _write_metadata(self, metadata: TableMetadata, io: FileIO, metadata_path: str) -> None:
        self.before_writing_metadata(metadata_path)
        super()._write_metadata(metadata, io, metadata_path)


class SqlHooks(MetastoreHooks):
    """Hooks into the set-up and table loading of pyiceberg's SqlCatalog."""

    @abstractmethod
    def prepare_database(self) -> None:
        """Attach the database at the end of the constructor, where pyiceberg would make tables."""

    @abstractmethod
    def loaded_table(self, metadata_location: str | None) -> Table | None:
        """Return the table with this metadata file, or None to have pyiceberg read the file."""

    def set_has_type_column(self, has_type_column: bool) -> None:
        """Tell pyiceberg whether the catalog's table has the column `iceberg_type`."""
        self._schema_version = "v1" if has_type_column else "v0"

    def _init_catalog(self) -> None:
        self.prepare_database()

    def _convert_orm_to_iceberg(self, orm_table: Any) -> Any:
        loaded = self.loaded_table(orm_table.metadata_location)
        return loaded or super()._convert_orm_to_iceberg(orm_table)


class GlueHooks(MetastoreHooks):
    """Hooks into pyiceberg's GlueCatalog. An entry is Glue's record of a table."""

    @abstractmethod
    def before_loading(self, glue_table: Any) -> None:
        """Inspect a table's Glue entry before pyiceberg reads its metadata file."""

    @abstractmethod
    def entry_to_send(self, table_input: Any) -> Any:
        """Return what an update sends in place of the entry that pyiceberg has made."""

    def get_entry(self, database_name: str, table_name: str) -> Any:
        """Fetch a table's entry from Glue."""
        return self._get_glue_table(database_name, table_name)

    def create_entry(self, database_name: str, table_name: str, table_input: Any) -> None:
        """Create a table's entry in Glue."""
        self._create_glue_table(database_name, table_name, table_input)

    def update_entry(
        self, database_name: str, table_name: str, table_input: Any, version_id: str
    ) -> None:
        """Replace a table's entry in Glue, if it still has the given version."""
        super()._update_glue_table(database_name, table_name, table_input, version_id)

    def load_entry(self, glue_table: Any) -> Any:
        """Load the Iceberg table that a Glue entry points to."""
        self.before_loading(glue_table)
        return super()._convert_glue_to_iceberg(glue_table)

    def _convert_glue_to_iceberg(self, glue_table: Any) -> Any:
        return self.load_entry(glue_table)

    def _update_glue_table(
        self, database_name: str, table_name: str, table_input: Any, version_id: str
    ) -> None:
        self.update_entry(database_name, table_name, self.entry_to_send(table_input), version_id)


class RestHooks(_Catalog):
    """Hooks into the HTTP session, file access and table loading of pyiceberg's RestCatalog."""

    @abstractmethod
    def prepare_session(self, session: Any) -> None:
        """Configure a session of `requests` before its first request."""

    @abstractmethod
    def file_io(self, properties: Properties) -> FileIO:
        """Return the FileIO for a table that has these properties."""

    @abstractmethod
    def after_loading(self, table: LoadedTable) -> LoadedTable:
        """Adjust and return a table, or a staged table, that the server has answered with."""

    def _config_headers(self, session: Any) -> None:
        super()._config_headers(session)
        self.prepare_session(session)

    def _load_file_io(
        self, properties: Properties = EMPTY_DICT, location: str | None = None
    ) -> FileIO:
        return self.file_io(properties)

    def _response_to_table(self, identifier: Any, response: Any) -> Any:
        return self.after_loading(super()._response_to_table(identifier, response))

    def _response_to_staged_table(self, identifier: Any, response: Any) -> Any:
        return self.after_loading(super()._response_to_staged_table(identifier, response))
