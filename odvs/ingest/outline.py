"""The types with which both engines describe the version that a delivery would make."""

from dataclasses import dataclass, field

import pyarrow as pa

from odvs.columnar.rows import Rows
from odvs.commit.results import RowCounts
from odvs.commit.tombstones import Tombstones
from odvs.schema.evolution import Evolution
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.partitioning import PartitionColumn
from odvs.storage.metadata.schemas import arrow_schema
from odvs.storage.read.snapshot_reader import SnapshotReader


@dataclass(frozen=True)
class Outline:
    """The columns and partitioning of the version that a delivery would make."""

    evolution: Evolution
    partition_by: list[PartitionColumn]
    # The new name of each renamed column, by its name in the head.
    new_names: dict[str, str]

    @property
    def schema(self) -> pa.Schema:
        """The Arrow schema of the new version."""
        return arrow_schema(self.evolution.columns)

    def renamed(self, old: Rows) -> Rows:
        """Give the head's rows the column names of the new version."""
        return old.rename([self.new_names.get(name, name) for name in old.names])


@dataclass(frozen=True)
class Candidate(Outline):
    """The version that a delivery would make, with how it differs from the head.

    Each engine's subclass adds the rows themselves.
    """

    parent: SnapshotReader | None
    counts: RowCounts
    rows: int
    parent_rows: int
    # Whether it has the parent's rows and no others, and in their order if it has an order.
    same_rows: bool
    # None unless the delivery adds to the head's tombstones.
    tombstones: Tombstones | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class CachedComparison:
    """A candidate, with the delivered rows and the head that it was built from."""

    rows: Rows
    head: Head
    candidate: Candidate
