"""The history of a dataset's schema, and old major schemas that are kept on a branch."""

from collections.abc import Sequence
from datetime import UTC, date, datetime

from pydantic import Field

from odvs.backend import Backend
from odvs.columnar.types import type_name
from odvs.commit.ref_names import require_free
from odvs.errors import InputError, NotFoundError, RejectedError
from odvs.names import quoted
from odvs.provenance import SchemaChange, provenance_of
from odvs.results import Result, SnapshotId
from odvs.schema.evolution import pair_columns, schema_changes
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.kept_majors import DRAFT, KEPT_MAJOR, KeptMajorProperty, major_of
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import MAIN, Snapshot, Table
from odvs.storage.replication.commit import RefChanges, apply_ref_changes
from odvs.storage.write.refs import retry_on_conflict
from odvs.versions.external_datasets import ExternalDataset, dataset_of, resolve_any_dataset
from odvs.versions.log import ColumnInfo, LogEntry, log_entry
from odvs.versions.revisions import newest_of_major, range_major, resolve_in, split_revision


class SchemaVersion(Result):
    """One version of a dataset's columns, what changed in it, and the commit that brought it.

    `number` is its `major.minor`, and `breaking` is true if the major changed. If another engine
    altered the table and nothing has been committed since, `snapshot_id` and `time` are null.
    """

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


class KeptMajor(Result):
    """An old major schema version that a dataset keeps on a branch, for readers who still need it.

    `snapshot_id` is the commit that `DATASET@MAJOR.x` reads, and `warning` is what its readers are
    told. `ended` is true once it has been retired, and `overdue` if its date has passed without
    that.
    """

    dataset: str
    major: int
    branch: str
    retires: date
    notice: str | None
    ended: bool
    overdue: bool
    snapshot_id: SnapshotId | None
    schema_version: str | None
    warning: str


class Versions(Result):
    """A dataset's commits, schema versions and kept major versions, each newest first.

    The lists of an external dataset are empty.
    """

    dataset: str
    external: bool = False
    versions: list[LogEntry] = Field(default_factory=list)
    schemas: list[SchemaVersion] = Field(default_factory=list)
    kept_majors: list[KeptMajor] = Field(default_factory=list)


def list_versions(backend: Backend, revision: str) -> Versions:
    """List the commits, schema versions and kept majors of a dataset or a revision.

    For a revision, the commits are itself and its ancestors. For a dataset, they are those of main
    and of the kept majors, and every named version.
    """
    if isinstance(found := dataset_of(backend, revision), ExternalDataset):
        resolve_any_dataset(backend, revision)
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
    schemas = (_schema_version_at(s, lines[s.id]) for s in commits if s.id in lines)
    return Versions(
        dataset=table.display_name,
        versions=[log_entry(snapshot) for snapshot in commits],
        schemas=[s for s in [_uncommitted_schema_version(table) if whole else None, *schemas] if s],
        kept_majors=list_kept_majors(table),
    )


def _schema_version_at(snapshot: Snapshot, branch: str | None) -> SchemaVersion | None:
    """Describe the schema version that a commit brought, or return None if it changed no column."""
    parent, number = snapshot.parent, snapshot.schema_version
    changes: list[SchemaChange] = []
    foreign: list[SchemaChange] = []
    if parent is not None:
        same = (parent.raw.schema_id, parent.schema_version) == (snapshot.raw.schema_id, number)
        # A change of a logical type makes no new Iceberg schema, and on a draft no new number.
        if same and not number.endswith(DRAFT):
            return None
        if snapshot.commit_metadata is None:
            changes = foreign = _changes_by_other_engine(parent.columns, snapshot.columns)
        elif snapshot.parent_expired:
            changes = schema_changes(parent.columns, snapshot.columns)
        else:
            # The commit saw the values, so its own account tells widening from retyping.
            own = provenance_of(snapshot).schema_changes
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
        columns=_column_infos(snapshot.columns),
    )


def _uncommitted_schema_version(table: Table) -> SchemaVersion | None:
    """Describe a change of columns that came after main's last commit, if there is one.

    Another engine can alter a table without making a snapshot.
    """
    head = Head.of_branch(table, MAIN)
    if head.snapshot is None or head.schema == head.snapshot.schema:
        return None
    number = head.schema_version or "1.0"
    if not (changes := _changes_by_other_engine(head.snapshot.columns, head.columns)):
        return None
    return SchemaVersion(
        number=number,
        snapshot_id=None,
        version=None,
        time=None,
        breaking=major_of(head.snapshot.schema_version) != major_of(number),
        changes=changes,
        by_other_engine=changes,
        columns=_column_infos(head.columns),
    )


def _changes_by_other_engine(old: Sequence[Column], new: Sequence[Column]) -> list[SchemaChange]:
    """List the changes that another engine made between two sets of columns.

    To another engine every column has a type, and a new field id is a new column.
    """
    changes = [change for change in schema_changes(old, new) if change.change != "typed"]
    for before, after in pair_columns(old, new):
        if before.origin != after.origin:
            changes = [change for change in changes if change.column != after.name]
            changes += [*schema_changes([before], []), *schema_changes([], [after])]
    return changes


def _column_infos(columns: Sequence[Column]) -> list[ColumnInfo]:
    return [ColumnInfo(name=c.name, label=c.label, type=type_name(c.type)) for c in columns]


def list_kept_majors(table: Table) -> list[KeptMajor]:
    """Describe the major schema versions that a table keeps, newest first."""
    return [
        _describe_kept_major(table, kept)
        for _, kept in sorted(table.kept_majors.items(), reverse=True)
    ]


def keep_major(
    backend: Backend,
    revision: str,
    retires: date | str | None,
    notice: str | None,
    branch: str | None,
) -> KeptMajor:
    """Keep the major schema version `DATASET@N.x` on a branch, or change how it is kept.

    An argument that is None stays as it was. The branch and the table's property land in one commit
    to the Iceberg catalog.
    """
    day = None if retires is None else _parse_date(retires)

    def attempt() -> KeptMajor:
        table, major = _parse_major(backend, revision)
        newest, old = _newest_of_old_major(table, major), table.kept_majors.get(major)
        if (when := day or (old.retires if old and not old.ended else None)) is None:
            raise InputError(f"Schema {major}.x needs a retirement date.", "Pass --retires DATE.")
        kept = KeptMajorProperty(
            major=major,
            branch=branch if branch is not None else old.branch if old else f"schema-{major}",
            retires=when,
            notice=(old.notice if old else None) if notice is None else notice.strip() or None,
        )
        if kept.branch in table.branches:
            _require_branch_of_major(table, kept, newest)
            return _store_kept_major(backend, table, kept, {})
        require_free(table, kept.branch, "branch")
        return _store_kept_major(backend, table, kept, {kept.branch: newest.id})

    return retry_on_conflict(attempt)


def end_major(backend: Backend, revision: str) -> KeptMajor:
    """Retire the kept major schema version `DATASET@N.x` today.

    Its branch stays, so that the range does not fall back to older rows.
    """

    def attempt() -> KeptMajor:
        table, major = _parse_major(backend, revision)
        if (kept := table.kept_majors.get(major)) is None:
            raise NotFoundError(
                f"Schema {major}.x of {quoted(table.display_name)} is not kept on a branch.",
                f"odvs registry major --dataset {table.name} lists those that are.",
            )
        ending = {"ended": True, "retires": datetime.now(UTC).date()}
        return _store_kept_major(
            backend, table, kept if kept.ended else kept.model_copy(update=ending), {}
        )

    return retry_on_conflict(attempt)


def _parse_major(backend: Backend, revision: str) -> tuple[Table, int]:
    """Split `DATASET@N.x` into the dataset's table and the major number."""
    table, at = split_revision(backend.catalog, revision)
    if (major := range_major(at)) is None:
        raise InputError(f"{quoted(revision)} names no major schema.", f"Write {table.name}@1.x.")
    return table, major


def _newest_of_old_major(table: Table, major: int) -> Snapshot:
    """Find the newest commit of a major schema version, and refuse the one that main still has."""
    current = Head.of_branch(table, MAIN).schema_version or "1.0"
    if (newest := newest_of_major(table, major)) is None:
        raise NotFoundError(
            f"No commit of {quoted(table.display_name)} has schema {major}.x.",
            f"The head has schema {current}.",
        )
    if major_of(current) == major:
        raise RejectedError(
            f"Schema {major}.x is still that of main.",
            "Commit the breaking change first, with --allow-breaking.",
        )
    return newest


def _require_branch_of_major(table: Table, kept: KeptMajorProperty, newest: Snapshot) -> None:
    """Refuse a branch that is main, or does not go on from the major's newest commit and schema.

    Any other branch would give out a minor number twice.
    """
    tip = table.snapshots[table.branches[kept.branch]]
    fits = tip.schema_version == newest.schema_version and newest.id in tip.reachable()
    if kept.branch == MAIN or not fits:
        raise RejectedError(
            f"Branch {quoted(kept.branch)} does not go on from the newest commit of "
            f"{kept.major}.x, with schema {newest.schema_version}.",
            "Name a new branch with --branch.",
        )


def _store_kept_major(
    backend: Backend, table: Table, kept: KeptMajorProperty, branches: dict[str, int]
) -> KeptMajor:
    """Write a kept major's property and any new branch to the table in one commit."""
    described = {f"{KEPT_MAJOR}{kept.major}": kept.model_dump_json()}
    names = RefChanges(branches={**branches}, properties={**described})
    return _describe_kept_major(apply_ref_changes(backend.catalog, table, names), kept)


def _parse_date(given: date | str) -> date:
    """Turn a date, a time or ISO text into a plain date, or raise InputError."""
    if isinstance(given, date):
        return date(given.year, given.month, given.day)
    try:
        return date.fromisoformat(given)
    except (TypeError, ValueError):
        raise InputError(f"{quoted(given)} is not a date.", "Write it as 2027-06-30.") from None


def _describe_kept_major(table: Table, kept: KeptMajorProperty) -> KeptMajor:
    """Turn a table's property for a kept major into the result that users see."""
    newest = newest_of_major(table, kept.major)
    return KeptMajor(
        dataset=table.display_name,
        **kept.model_dump(exclude={"format"}),
        overdue=kept.overdue and not kept.ended,
        snapshot_id=newest.id if newest else None,
        schema_version=newest.schema_version if newest else None,
        warning=kept.warning(table.name),
    )
