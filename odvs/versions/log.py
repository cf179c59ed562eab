"""A dataset's history without its rows: `log`, `info`, the commit graph and undone commits."""

from datetime import datetime
from itertools import islice
from typing import Any, Literal

from odvs.backend import Backend
from odvs.columnar.types import type_name
from odvs.errors import InputError
from odvs.results import Result, SnapshotId
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.table import INPUT, MAIN, PIN, Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.versions.revisions import resolve, resolve_in, split_revision

# No branch can have this name.
NO_BRANCH = "~"
# The actions that commit an earlier state again, with the files that it had.
_REUSING_FILES = ("restore", "undo", "redo")


class LogEntry(Result):
    """One commit in a dataset's log: its names, author, message and row counts.

    For a snapshot of another engine the counts are Iceberg's own, where it has them.
    """

    listed_fields = (
        *("versions", "branches", "time", "author", "message", "action"),
        *("rows", "added", "removed", "changed", "added_bytes", "snapshot_id"),
    )

    dataset: str
    version: str | None
    versions: list[str]
    branches: list[str]
    snapshot_id: SnapshotId
    parent_id: SnapshotId | None
    time: datetime
    author: str | None = None
    message: str | None = None
    run_id: str | None = None
    # What made it, if no delivery did, and the commit that it merged, reverted or restored.
    action: str | None = None
    other: SnapshotId | None = None
    # Whether its author let it exceed the contract's bounds on a change.
    large_change: bool = False
    rows: int | None
    added: int | None
    removed: int | None
    changed: int | None = None
    duplicates: int | None = None
    # The size of the data and delete files that it wrote. None if its engine did not record that.
    added_bytes: int | None
    schema_version: str
    made_by_odvs: bool


class ColumnInfo(Result):
    """A column's name, its label (the header in its source) and the name of its type."""

    name: str
    label: str
    type: str


class Hold(Result):
    """A tag that keeps a commit from gc, for a lock file or for a pipeline that has read it.

    `holder` is the name of the lock file's folder, or the dataset that the pipeline makes.
    """

    kind: Literal["pin", "pipeline"]
    holder: str
    name: str


class Info(LogEntry):
    """A commit in full: its log entry, columns, files, holds, rules and provenance.

    `rules` are what the dataset remembers; `provenance` is the report of the commit.
    """

    rows: int
    table: str
    description: str | None
    tags: list[str]
    metadata_location: str
    columns: list[ColumnInfo]
    data_files: int
    delete_files: int
    size_bytes: int
    holds: list[Hold]
    rules: dict[str, Any]
    provenance: dict[str, Any] | None


class GraphCommit(LogEntry):
    """A log entry with its parents, for drawing the graph of commits.

    `lane` is the first branch, main first, whose own line it lies on, or else `NO_BRANCH`.
    """

    lane: str
    parent_ids: list[SnapshotId]


def log(backend: Backend, revision: str, limit: int | None) -> list[LogEntry]:
    """List a revision and the commits before it, newest first, following first parents."""
    if limit is not None and limit < 0:
        raise InputError("The limit cannot be negative.")
    table, expression = split_revision(backend.catalog, revision)
    # Another engine may have made the table, and written nothing yet.
    if not table.snapshots and expression in ("HEAD", MAIN):
        return []
    line = resolve_in(table, expression).ancestry()
    return [log_entry(snapshot) for snapshot in islice(line, limit)]


def info(backend: Backend, revision: str) -> Info:
    """Describe the commit that a revision names."""
    return describe(backend, resolve(backend.catalog, revision))


def describe(backend: Backend, snapshot: Snapshot) -> Info:
    """Describe a snapshot in full, with the registry's description and tags of its dataset."""
    table, entry, summary = snapshot.table, log_entry(snapshot), snapshot.raw_summary
    described = backend.registry.entry(table.name)
    rows = entry.rows
    if rows is None:
        rows = len(SnapshotReader(snapshot, backend.workspace()).addresses)
    return Info(
        **entry.model_dump(exclude={"rows"}),
        rows=rows,
        table=table.name,
        description=described.description,
        tags=list(described.tags),
        metadata_location=table.metadata_location,
        columns=[
            ColumnInfo(name=column.name, label=column.label, type=type_name(column.type))
            for column in snapshot.columns
        ],
        data_files=int(summary.get("total-data-files", 0)),
        delete_files=int(summary.get("total-delete-files", 0)),
        size_bytes=int(summary.get("total-files-size", 0)),
        holds=_holds_on(snapshot),
        rules=Head.at(snapshot).rules.model_dump(mode="json", exclude={"metadata"}),
        provenance=snapshot.commit_metadata.provenance if snapshot.commit_metadata else None,
    )


def log_entry(snapshot: Snapshot) -> LogEntry:
    """Make a snapshot's log entry from its summary, without opening a file."""
    table, raw, summary = snapshot.table, snapshot.raw_summary, snapshot.summary
    if summary is not None:
        facts = summary.model_dump(exclude={"version", "window", "delivery"}, exclude_none=True)
    else:
        has_deletes = raw.get("total-delete-files", "0") != "0"
        facts = {
            "rows": None if has_deletes else raw.get("total-records"),
            "added": raw.get("added-records", 0),
            "removed": sum(
                int(raw.get(name, 0)) for name in ("deleted-records", "added-position-deletes")
            ),
            "message": snapshot.operation,
            "schema_version": snapshot.schema_version,
        }
    return LogEntry(
        dataset=table.display_name,
        version=next(iter(snapshot.versions), None),
        versions=snapshot.versions,
        branches=[name for name, number in table.branches.items() if number == snapshot.id],
        snapshot_id=snapshot.id,
        parent_id=snapshot.parent.id if snapshot.parent else None,
        time=snapshot.time,
        added_bytes=_added_bytes(snapshot),
        made_by_odvs=summary is not None,
        **facts,
    )


def commit_graph(backend: Backend, dataset: str) -> list[GraphCommit]:
    """List the commits of all branches and versions, newest first. No row is read."""
    table = backend.catalog.load(dataset)
    lanes: dict[int, str] = {}
    for branch in sorted(table.branches, key=lambda name: (name != MAIN, name)):
        for snapshot in table.snapshots[table.branches[branch]].ancestry():
            lanes.setdefault(snapshot.id, branch)
    reached: set[int] = set()
    for tip in [*table.branches.values(), *table.tags.values()]:
        if tip not in reached:
            reached |= table.snapshots[tip].reachable()
    snapshots = sorted(
        (table.snapshots[number] for number in reached), key=_sequence_number, reverse=True
    )
    return [
        GraphCommit(
            **dict(log_entry(snapshot)),
            lane=lanes.get(snapshot.id, NO_BRANCH),
            parent_ids=[parent.id for parent in snapshot.parents],
        )
        for snapshot in snapshots
    ]


def taken_back_by(tip: Snapshot, commit: int) -> Snapshot | None:
    """Find the undo, restore or revert that took back a commit, unless its changes came back."""
    here: Snapshot | None = tip
    reverted: set[int] = set()
    while here is not None and here.id != commit:
        summary, after = here.summary, here.parent
        other = here.table.snapshots.get(summary.other or 0) if summary else None
        if summary and other and here.id not in reverted:
            if summary.action == "revert":
                reverted.add(other.id)
                if _has(other, commit) and not _has(other.parent, commit):
                    return here
            elif summary.action in ("undo", "redo", "restore"):
                if not _has(other, commit):
                    return here if _has(here, commit) else None
                after = other
        here = after
    return None


def in_effect(tip: Snapshot, commit: int) -> bool:
    """Tell whether a commit is in the history of `tip`, and has not been taken back."""
    return _has(tip, commit) and taken_back_by(tip, commit) is None


def _added_bytes(snapshot: Snapshot) -> int | None:
    """Read from a snapshot's summary the size of the data and delete files that it wrote."""
    raw, summary = snapshot.raw_summary, snapshot.summary
    # Iceberg counts as added the files that a restore or a cherry-pick takes from another snapshot.
    if (summary and summary.action in _REUSING_FILES) or "source-snapshot-id" in raw:
        return 0
    if "added-files-size" in raw:
        return int(raw["added-files-size"])
    files = (raw.get(f"added-{kind}-files", "0") for kind in ("data", "delete"))
    return 0 if raw and all(number == "0" for number in files) else None


def _holds_on(snapshot: Snapshot) -> list[Hold]:
    """List the holds that lock files and pipelines have on a commit."""
    holds = []
    for name, number in sorted(snapshot.table.holds.items()):
        if number == snapshot.id and name.startswith((PIN, INPUT)):
            holder = name.split("@")[1]
            if name.startswith(PIN):
                holds.append(Hold(kind="pin", holder=holder.rpartition("-")[0], name=name))
            else:
                holds.append(Hold(kind="pipeline", holder=holder, name=name))
    return holds


def _sequence_number(snapshot: Snapshot) -> int:
    return snapshot.raw.sequence_number or 0


def _has(snapshot: Snapshot | None, commit: int) -> bool:
    """Tell whether a commit is the snapshot itself or one of its ancestors."""
    return snapshot is not None and commit in snapshot.reachable()
