"""What the operations on tables report."""

from datetime import datetime
from typing import Literal

from odvs.commit.results import CommitResult
from odvs.results import Result, SnapshotId


class TableColumn(Result):
    name: str
    label: str
    type: str
    field_id: int
    comment: str | None


class TableCommit(CommitResult):
    """Of `create` and `alter`: the commit, and the table as it is afterwards."""

    action: Literal["create", "alter"]
    columns: list[str]
    partition_by: list[str]
    sort_by: list[str]


class Layout(Result):
    spec_id: int
    fields: list[str]
    current: bool


class HistoryEntry(Result):
    """A time at which `main` moved."""

    made_current_at: datetime
    snapshot_id: SnapshotId
    is_current_ancestor: bool


class SnapshotEntry(Result):
    snapshot_id: SnapshotId
    parent_id: SnapshotId | None
    committed_at: datetime
    operation: str | None
    refs: list[str]
    schema_id: int
    manifest_list: str
    summary: dict[str, str]


class ManifestEntry(Result):
    path: str
    content: Literal["data", "deletes"]
    spec_id: int
    added_snapshot_id: SnapshotId | None
    files: int
    size_bytes: int


class FileEntry(Result):
    path: str
    content: Literal["data", "deletes"]
    spec_id: int
    partition: dict[str, str | None]
    rows: int
    size_bytes: int


class TableSummary(Result):
    """`rows` is None where only reading another engine's delete files would tell.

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
    """`history`, `snapshots` and `layouts` are the table's. The rest is the revision's."""

    location: str
    metadata_location: str
    format_version: int
    properties: dict[str, str]
    columns: list[TableColumn]
    key: list[str]
    sort_by: list[str]
    layouts: list[Layout]
    history: list[HistoryEntry]
    snapshots: list[SnapshotEntry]
    manifests: list[ManifestEntry]
    files: list[FileEntry]


class Renamed(Result):
    """Also of a restore. `lock` is the lock file whose pin has followed."""

    dataset: str
    table: str
    old_table: str
    lock: str | None = None
    warnings: list[str]


class Dropped(Result):
    """`kept_as` names the table for a restore or a later purge. The counts are a purge's."""

    dataset: str
    table: str
    status: Literal["dropped", "purged", "dry_run"]
    kept_as: str | None = None
    location: str
    deleted_files: int = 0
    freed_bytes: int = 0
    warnings: list[str]
