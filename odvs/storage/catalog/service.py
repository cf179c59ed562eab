"""What ODVS needs from each kind of Iceberg catalog, beyond pyiceberg's own calls."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from pyiceberg.catalog import Catalog
from pyiceberg.table import CommitTableResponse, update
from pyiceberg.table import Table as IcebergTable

from odvs.storage.files.table_files import TableFiles
from odvs.storage.metadata.table import Table

# The levels of a namespace, and then a table's name.
Identifier = tuple[str, ...]


@dataclass
class CatalogCommit:
    """One request to the Iceberg catalog to change a table, and what is known if it fails."""

    table: IcebergTable
    requirements: tuple[update.TableRequirement, ...]
    updates: tuple[update.TableUpdate, ...]
    # The metadata files that this process wrote for the commit.
    metadata_files: list[str] = field(default_factory=list)
    # Whether it failed before the catalog was asked to change anything.
    never_left: bool = False
    # Whether the catalog was asked and gave no verdict, so that the commit may still land.
    unanswered: bool = False

    def shows_in(self, table: Table) -> bool:
        """Tell whether a freshly loaded table has this commit's snapshot, or else its refs."""
        if added := [u.snapshot for u in self.updates if isinstance(u, update.AddSnapshotUpdate)]:
            return added[0].snapshot_id in table.snapshots
        # Only the names are compared, because a branch may have moved on already.
        names = {u.ref_name for u in self.updates if isinstance(u, update.SetSnapshotRefUpdate)}
        return names <= table.raw.metadata.refs.keys()


def is_snapshot_conflict(error: Exception) -> bool:
    """Tell whether an update was refused because snapshots have come or gone meanwhile."""
    signs = ("sequence number", "unknown snapshot", "Statistics with snapshot id")
    return any(sign in str(error) for sign in signs)


class CatalogService(ABC):
    """The operations that differ between SQL, REST and Glue catalogs."""

    @property
    @abstractmethod
    def iceberg(self) -> Catalog:
        """pyiceberg's catalog object.

        It connects at first use, so use it within `errors`. Connecting changes nothing.
        """

    @abstractmethod
    def errors(self) -> AbstractContextManager[None]:
        """Return a context that reports the Iceberg catalog's failures as StorageError."""

    @abstractmethod
    def files_for_new_table(self, identifier: Identifier, location: str | None) -> TableFiles:
        """Return access to the files of a table that is about to be created.

        `location` is None if the Iceberg catalog chooses it.
        """

    @abstractmethod
    def commit(self, sent: CatalogCommit) -> CommitTableResponse | None:
        """Send a commit to the Iceberg catalog, and return None if another writer came first.

        After a failure, `sent` says whether the commit may still land.
        """

    def exists(self) -> bool:
        """Tell whether the Iceberg catalog exists, without asking any server.

        Only a SQLite catalog that was never made does not.
        """
        return True

    def is_set_up(self) -> bool:
        """Tell whether the Iceberg catalog is ready to be asked for namespaces and tables."""
        return True

    def set_up(self) -> None:
        """Create the Iceberg catalog's own database tables, if it needs any and lacks them."""
        return

    def require_versions(self) -> None:
        """Refuse to change an Iceberg catalog that cannot keep tags and branches, as Nessie."""
        return

    def is_set_up_race(self, error: Exception) -> bool:
        """Tell whether an error may come from another process doing the same set-up at once."""
        return False

    def table_names(self, namespace: str) -> list[str]:
        """List the names of a namespace's tables, or raise NoSuchNamespaceError."""
        return [name for *_, name in self.iceberg.list_tables(namespace)]

    def namespace_properties(self, namespace: str) -> dict[str, str]:
        """Read a namespace's properties, or raise NoSuchNamespaceError."""
        return self.iceberg.load_namespace_properties(namespace)

    def pointers(self, namespace: str) -> dict[str, str]:
        """Return the location of each table's metadata file, by table name, without opening it.

        A REST catalog gives none.
        """
        return {}
