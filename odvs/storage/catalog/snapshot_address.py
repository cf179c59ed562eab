"""The names and ids by which another process finds a snapshot again."""

from dataclasses import dataclass
from typing import Self

from pyiceberg.schema import Schema

from odvs.errors import NotFoundError, storage_errors
from odvs.names import quoted
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.metadata.table import Snapshot, Table


@dataclass(frozen=True)
class SnapshotAddress:
    """A snapshot's table and id, and the schema in which it is read."""

    table: str
    table_uuid: str
    snapshot_id: int
    # As JSON, unless the snapshot itself names it. The table may not have it, as on a branch.
    schema: str | None

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        """Take the address of a snapshot."""
        is_own = snapshot.read_in is None and snapshot.raw.schema_id is not None
        schema = None if is_own else snapshot.schema.model_dump_json()
        return cls(snapshot.table.name, _uuid(snapshot.table), snapshot.id, schema)

    @storage_errors()
    def load(self, catalog: TableCatalog) -> Snapshot:
        """Load the snapshot, even if it awaits deletion. Raises NotFoundError if it is gone."""
        table = self._load_table(catalog)
        if (snapshot := table.snapshots.get(self.snapshot_id)) is None:
            raise NotFoundError(
                f"Snapshot {self.snapshot_id} of {quoted(table.display_name)} has expired.",
                "Give a commit a version name or a pin, to keep it from odvs gc.",
            )
        if self.schema is None:
            return snapshot
        return snapshot.in_schema(Schema.model_validate_json(self.schema))

    def _load_table(self, catalog: TableCatalog) -> Table:
        """Load the table by its name or, if it has been renamed, look for its UUID."""
        if (table := catalog.find_stored(self.table)) and _uuid(table) == self.table_uuid:
            return table
        for table in catalog.load_each(catalog.names(catalog.namespace_of(self.table)))[0]:
            if _uuid(table) == self.table_uuid:
                return table
        raise NotFoundError(
            f"The dataset {quoted(self.table)} that this version is of is not in its store.",
            "It was dropped, or this machine does not share the store's home or Iceberg catalog.",
        )


def _uuid(table: Table) -> str:
    return str(table.raw.metadata.table_uuid)
