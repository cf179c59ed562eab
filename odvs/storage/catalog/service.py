"""What ODVS needs from a kind of catalog, beyond pyiceberg's own calls."""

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
    """One catalog commit, and what is known of it if it fails."""

    table: IcebergTable
    requirements: tuple[update.TableRequirement, ...]
    updates: tuple[update.TableUpdate, ...]
    # Those that this process wrote for it.
    metadata_files: list[str] = field(default_factory=list)
    # It failed before the catalog was asked to change anything.
    never_left: bool = False
    # The catalog was asked and gave no verdict, so it may still be at work.
    unanswered: bool = False

    def shows_in(self, table: Table) -> bool:
        if added := [u.snapshot for u in self.updates if isinstance(u, update.AddSnapshotUpdate)]:
            return added[0].snapshot_id in table.snapshots
        # Not where they point: a branch may have moved on already.
        names = {u.ref_name for u in self.updates if isinstance(u, update.SetSnapshotRefUpdate)}
        return names <= table.raw.metadata.refs.keys()


def is_overtaken(error: Exception) -> bool:
    """Whether a catalog refused an update because snapshots have come or gone meanwhile."""
    signs = ("sequence number", "unknown snapshot", "Statistics with snapshot id")
    return any(sign in str(error) for sign in signs)


class CatalogService(ABC):
    @property
    @abstractmethod
    def iceberg(self) -> Catalog:
        """Connected at first use, which belongs within `errors`. Connecting changes nothing."""

    @abstractmethod
    def errors(self) -> AbstractContextManager[None]:
        """Reports its failures as a StorageError."""

    @abstractmethod
    def files_for_new_table(self, identifier: Identifier, location: str | None) -> TableFiles:
        """`location` is None where the catalog chooses."""

    @abstractmethod
    def commit(self, sent: CatalogCommit) -> CommitTableResponse | None:
        """None if another writer came first."""

    def exists(self) -> bool:
        """False for a SQLite catalog that has never been made. No server is asked."""
        return True

    def is_set_up(self) -> bool:
        """Whether it can be asked for namespaces and tables."""
        return True

    def set_up(self) -> None:
        """Make what `is_set_up` finds missing."""
        return

    def require_versions(self) -> None:
        """Before a change: refuse a catalog that cannot keep a table's versions."""
        return

    def is_clash(self, error: Exception) -> bool:
        """Whether this may come of another process setting the catalog up at the same time."""
        return False

    def pointers(self, namespace: str) -> dict[str, str]:
        """Each table's metadata file, which is not opened. A REST catalog lists none."""
        return {}
