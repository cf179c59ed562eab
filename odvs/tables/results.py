"""What the operations on tables report."""

from datetime import datetime
from typing import Literal

from odvs.commit.results import CommitResult
from odvs.results import Result, SnapshotId


class TableColumn(Result):
    """A column of a table, with its Iceberg field id. `label` is its header in the source."""

    name: str
    label: str
    type: str
    field_id: int
    comment: str | None


class TableCommit(CommitResult):
    """The report of `create` or `alter`: the commit, and the table as it is afterwards."""

    action: Literal["create", "alter"]
    columns: list[str]
    partition_by: list[str]
    sort_by: list[str]


class PartitionSpecEntry(Result):
    """One of a table's present or former partition specs."""

    spec_id: int
    fields: list[str]
    current: bool


class HistoryEntry(Result):
    """A time at which `main` moved."""

    made_current_at: datetime
    snapshot_id: SnapshotId
    is_current_ancestor: bool


class SnapshotEntry(Result):
    """One of a table's Iceberg snapshots, with the versions and branches that point to it."""

    snapshot_id: SnapshotId
    parent_id: SnapshotId | None
    committed_at: datetime
    operation: str | None
    refs: list[str]
    schema_id: int
    manifest_list: str
    summary: dict[str, str]


class ManifestEntry(Result):
    """One of a snapshot's manifests, which are the files that list its data or delete files."""

    path: str
    content: Literal["data", "deletes"]
    spec_id: int
    added_snapshot_id: SnapshotId | None
    files: int
    size_bytes: int


class FileEntry(Result):
    """One of a snapshot's data or delete files."""

    path: str
    content: Literal["data", "deletes"]
    spec_id: int
    partition: dict[str, str | None]
    rows: int
    size_bytes: int


class TableSummary(Result):
    """A table's names, size and partitioning, as `table list` shows them.

    `rows` is None where only reading another engine's delete files would tell.

    A table that cannot be read has only its names, and the cause as `error`.
    """

    dataset: str
    table: str
    comment: str | None = None
    snapshot_id: SnapshotId | None = None
    rows: int | None = None
    size_bytes: int = 0
    schema_version: str | None = None
    partition_by: list[str]
    updated_at: datetime | None = None
    error: str | None = None
    # For a dropped table, whose `table` is then the name that it is kept under.
    dropped_at: datetime | None = None


class TableInfo(TableSummary):
    """The report of `table info`: a table's summary, with its columns, snapshots and files.

    `history`, `snapshots` and `layouts` are the table's. The rest is the revision's.
    """

    location: str
    metadata_location: str
    format_version: int
    properties: dict[str, str]
    columns: list[TableColumn]
    key: list[str]
    sort_by: list[str]
    layouts: list[PartitionSpecEntry]
    history: list[HistoryEntry]
    snapshots: list[SnapshotEntry]
    manifests: list[ManifestEntry]
    files: list[FileEntry]


class Renamed(Result):
    """The report of a rename or a restore. `lock` is the lock file whose pin has followed."""

    dataset: str
    table: str
    old_table: str
    lock: str | None = None
    warnings: list[str]


class Dropped(Result):
    """The report of a drop or a purge.

    `kept_as` names the table for a restore or a later purge. The counts are a purge's.
    """

    dataset: str
    table: str
    status: Literal["dropped", "purged", "dry_run"]
    kept_as: str | None = None
    location: str
    deleted_files: int = 0
    freed_bytes: int = 0
    warnings: list[str]
