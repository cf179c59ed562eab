"""What `verify`, `compact`, `gc` and `repair` report."""

from datetime import datetime
from typing import Literal

from odvs.errors import StorageError
from odvs.results import Result, SnapshotId


class FileFault(Result):
    """A missing or damaged file that `verify` found, with its kind and what is wrong with it."""

    location: str
    kind: str
    problem: str


class Verified(Result):
    """The report of `verify` on one revision.

    `unrecorded` lists the files without a recorded hash. If there are faults, there is no
    fingerprint.
    """

    dataset: str
    version: str | None
    snapshot_id: SnapshotId
    fingerprint: str | None
    files: int
    faults: list[FileFault]
    unrecorded: list[str]
    warnings: list[str]


class FileCounts(Result):
    """The numbers of a snapshot's data and delete files, and their total size."""

    data_files: int
    delete_files: int
    size_bytes: int


class Compacted(Result):
    """The report of `compact`, with the branch's numbers of files before and after."""

    dataset: str
    branch: str
    status: Literal["committed", "unchanged"]
    snapshot_id: SnapshotId
    rows: int
    before: FileCounts
    after: FileCounts
    warnings: list[str]


class CollectedDataset(Result):
    """What `gc` did to one dataset's snapshots.

    The `waiting` ones have expired, and a run from the time `due` on removes them all.
    """

    dataset: str
    keep_unnamed: str
    expired: list[SnapshotId]
    removed: list[SnapshotId]
    waiting: list[SnapshotId]
    waiting_bytes: int
    due: datetime | None
    pins: dict[str, SnapshotId]


class Collected(Result):
    """The report of `gc`: what it deleted or, after a dry run, what it would delete.

    `failures` has the reason for each part that was left undone.
    """

    dry_run: bool
    datasets: list[CollectedDataset]
    deleted_files: list[str]
    freed_bytes: int
    warnings: list[str]
    failures: list[str]


class Repaired(Result):
    """The report of `repair`: the datasets that it changed, and the files lost or found again.

    `former_home` is None unless the home was moved or copied. Files are given by location.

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
    """The error for damage that `verify` found, or work that `gc` or `repair` left undone.

    `report` has the command's full result.
    """

    def __init__(self, cause: str, remedy: str, report: Verified | Collected | Repaired) -> None:
        super().__init__(cause, remedy)
        self.report = report
        self.args = (cause, remedy, report)
