"""What `verify`, `compact`, `gc` and `repair` report."""

from datetime import datetime
from typing import Literal

from odvs.errors import StorageError
from odvs.results import Result, SnapshotId


class Fault(Result):
    location: str
    kind: str
    problem: str


class Verified(Result):
    """`unrecorded` are the files without a recorded hash. With faults there is no fingerprint."""

    dataset: str
    version: str | None
    snapshot_id: SnapshotId
    fingerprint: str | None
    files: int
    faults: list[Fault]
    unrecorded: list[str]
    warnings: list[str]


class Files(Result):
    data_files: int
    delete_files: int
    size_bytes: int


class Compacted(Result):
    dataset: str
    branch: str
    status: Literal["committed", "unchanged"]
    snapshot_id: SnapshotId
    rows: int
    before: Files
    after: Files
    warnings: list[str]


class CollectedDataset(Result):
    """`waiting` snapshots have expired, and a run from `due` on removes them all."""

    dataset: str
    keep_unnamed: str
    expired: list[SnapshotId]
    removed: list[SnapshotId]
    waiting: list[SnapshotId]
    waiting_bytes: int
    due: datetime | None
    pins: dict[str, SnapshotId]


class Collected(Result):
    """After a dry run, what would be done. `failures` has the reason for each part left undone."""

    dry_run: bool
    datasets: list[CollectedDataset]
    deleted_files: list[str]
    freed_bytes: int
    warnings: list[str]
    failures: list[str]


class Repaired(Result):
    """`former_home` is None unless the home was moved or copied. The files go by location.

    `protected_files` counts those that another engine's clean-up would have taken for orphans.
    """

    home: str
    former_home: str | None
    datasets: list[str]
    protected_files: int
    lost_files: list[str]
    found_files: list[str]
    warnings: list[str]


class UpkeepError(StorageError):
    """`verify` found damage, or `gc` or `repair` left work undone. `report` has the rest."""

    def __init__(self, cause: str, remedy: str, report: Verified | Collected | Repaired) -> None:
        super().__init__(cause, remedy)
        self.report = report
        self.args = (cause, remedy, report)
