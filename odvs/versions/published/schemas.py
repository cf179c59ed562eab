"""A dataset's versions, and the history of its schema."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import Field

from odvs.columnar.types import type_name
from odvs.pipeline.backend import Backend
from odvs.pipeline.evolution import pair_columns, schema_changes
from odvs.pipeline.results import Result, SchemaChange, SnapshotId
from odvs.storage.head import Head
from odvs.storage.majors import DRAFT, major_of
from odvs.storage.schemas import Column
from odvs.storage.table import MAIN, Snapshot, Table
from odvs.versions.history import ColumnInfo, LogEntry, log_entry
from odvs.versions.published.majors import KeptMajor, majors_of
from odvs.versions.published.subjects import External, dataset_of, subject_of
from odvs.versions.revisions import resolve_in


class SchemaVersion(Result):
    """A schema and the commit that brought it. An alteration that awaits a commit has none."""

    number: str
    snapshot_id: SnapshotId | None
    version: str | None
    time: datetime | None
    # The branch that keeps its major, if it is not on main.
    branch: str | None = None
    breaking: bool
    changes: list[SchemaChange]
    # Those of `changes` that another engine made.
    by_other_engine: list[SchemaChange]
    columns: list[ColumnInfo]


class Versions(Result):
    """Each list is newest first. An external dataset's are empty."""

    dataset: str
    external: bool = False
    versions: list[LogEntry] = Field(default_factory=list)
    schemas: list[SchemaVersion] = Field(default_factory=list)
    kept_majors: list[KeptMajor] = Field(default_factory=list)


def versions(backend: Backend, revision: str) -> Versions:
    """Of a revision: its own line. Of a dataset: main, the kept majors and every named version."""
    if isinstance(found := dataset_of(backend, revision), External):
        subject_of(backend, revision)
        return Versions(dataset=found.shown, external=True)
    table, at = found
    whole, lines = at == "HEAD", dict[int, str | None]()
    if not whole or MAIN in table.branches:
        lines = dict.fromkeys(snapshot.id for snapshot in resolve_in(table, at).ancestry())
    for kept in table.kept_majors.values():
        if whole and kept.branch in table.branches:
            for snapshot in table.snapshots[table.branches[kept.branch]].ancestry():
                lines.setdefault(snapshot.id, kept.branch)
    named = table.tags.values() if whole else ()
    commits = [table.snapshots[number] for number in {*lines, *named}]
    commits.sort(key=lambda snapshot: (snapshot.time, snapshot.raw.sequence_number), reverse=True)
    schemas = (_brought_by(s, lines[s.id]) for s in commits if s.id in lines)
    return Versions(
        dataset=table.display_name,
        versions=[log_entry(snapshot) for snapshot in commits],
        schemas=[s for s in [_awaiting(table) if whole else None, *schemas] if s],
        kept_majors=majors_of(table),
    )


def _brought_by(snapshot: Snapshot, branch: str | None) -> SchemaVersion | None:
    parent, number = snapshot.parent, snapshot.schema_version
    changes: list[SchemaChange] = []
    foreign: list[SchemaChange] = []
    if parent is not None:
        same = (parent.raw.schema_id, parent.schema_version) == (snapshot.raw.schema_id, number)
        # A change of a logical type makes no new Iceberg schema, and on a draft no new number.
        if same and not number.endswith(DRAFT):
            return None
        if snapshot.record is None:
            changes = foreign = _altered(parent.columns, snapshot.columns)
        elif snapshot.parent_expired:
            changes = schema_changes(parent.columns, snapshot.columns)
        else:
            # The commit saw the values, so its own account tells widening from retyping.
            own = [SchemaChange(**c) for c in snapshot.record.provenance.get("schema_changes", [])]
            told = {change.column for change in own}
            found = schema_changes(parent.columns, snapshot.columns)
            foreign = [change for change in found if change.column not in told]
            changes = [*foreign, *own]
        if not changes and parent.schema_version == number:
            return None
    return SchemaVersion(
        number=number,
        snapshot_id=snapshot.id,
        version=next(iter(snapshot.versions), None),
        time=snapshot.time,
        branch=branch,
        breaking=parent is not None and major_of(parent.schema_version) != major_of(number),
        changes=changes,
        by_other_engine=foreign,
        columns=_described(snapshot.columns),
    )


def _awaiting(table: Table) -> SchemaVersion | None:
    """Another engine can alter a table without making a snapshot."""
    head = Head.of_branch(table, MAIN)
    if head.snapshot is None or head.schema == head.snapshot.schema:
        return None
    number = head.schema_version or "1.0"
    if not (changes := _altered(head.snapshot.columns, head.columns)):
        return None
    return SchemaVersion(
        number=number,
        snapshot_id=None,
        version=None,
        time=None,
        breaking=major_of(head.snapshot.schema_version) != major_of(number),
        changes=changes,
        by_other_engine=changes,
        columns=_described(head.columns),
    )


def _altered(old: Sequence[Column], new: Sequence[Column]) -> list[SchemaChange]:
    """To another engine every column has a type, and a new field id is a new column."""
    changes = [change for change in schema_changes(old, new) if change.change != "typed"]
    for before, after in pair_columns(old, new):
        if before.origin != after.origin:
            changes = [change for change in changes if change.column != after.name]
            changes += [*schema_changes([before], []), *schema_changes([], [after])]
    return changes


def _described(columns: Sequence[Column]) -> list[ColumnInfo]:
    return [ColumnInfo(name=c.name, label=c.label, type=type_name(c.type)) for c in columns]
