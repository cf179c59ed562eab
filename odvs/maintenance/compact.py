"""`compact`: the head of a branch again, in tidier files."""

from odvs.backend import Backend
from odvs.commit.transaction import current_user
from odvs.errors import InputError, NotFoundError, StorageError
from odvs.maintenance.results import Compacted, Files
from odvs.names import listed, quoted
from odvs.storage.maintenance.compaction import Compactor, same_shape
from odvs.storage.metadata.adoption import first_commit_notice
from odvs.storage.metadata.commit_metadata import COMPACT, SnapshotSummary
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.table import MAIN, Snapshot, Table
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.write.commit import Draft, Publisher
from odvs.storage.write.refs import retry_on_conflict
from odvs.versions.revisions import split_revision

_NO_SOURCE = {"sources": [], "incremental": False, "source": None}


def compact(backend: Backend, revision: str) -> Compacted:
    backend.registry.refuse_newer()
    first, expression = split_revision(backend.catalog, revision)
    branch, workspace = MAIN if expression == "HEAD" else expression, backend.workspace()
    publisher = Publisher(backend.catalog, first.name, first.display_name, Head(first))
    compactor = Compactor(publisher.new_files, workspace)

    def attempt() -> tuple[SnapshotReader, Table | None]:
        tip = _tip(backend.catalog.load(first.name), branch)
        head, old = Head.at(tip), SnapshotReader(tip, workspace)
        shape = same_shape(old)
        if (difference := compactor.write(old, shape, head.rules.compression)) is None:
            return old, None
        # The rows still come from where they came from, which diff and Dagster ask the head.
        provenance = tip.record.provenance if tip.record else _NO_SOURCE
        content = tip.columns, head.rules, _note(old), provenance
        return old, publisher.publish(Draft(head, old, branch, shape, difference, *content))

    try:
        old, table = retry_on_conflict(attempt)
    finally:
        publisher.abandon()
    new = table.snapshots[publisher.snapshot_id] if table else old.snapshot
    return Compacted(
        dataset=first.display_name,
        branch=branch,
        status="committed" if table else "unchanged",
        snapshot_id=new.id,
        rows=len(old.addresses),
        before=_files(old.snapshot),
        after=_files(new),
        warnings=[*first_commit_notice(first), *_register(backend, table)] if table else [],
    )


def _tip(table: Table, branch: str) -> Snapshot:
    if branch in table.branches:
        return table.snapshots[table.branches[branch]]
    known = f"Its branches are {listed(table.branches)}." if table.branches else ""
    if branch in table.tags:
        raise InputError(f"{quoted(branch)} is a version, and a version never changes.", known)
    raise NotFoundError(
        f"Dataset {quoted(table.display_name)} has no branch {quoted(branch)}.", known
    )


def _note(old: SnapshotReader) -> SnapshotSummary:
    return SnapshotSummary(
        message="Compact",
        author=current_user(),
        action=COMPACT,
        schema_version=old.snapshot.schema_version,
        rows=len(old.addresses),
        added=0,
        removed=0,
        changed=0,
        duplicates=0,
    )


def _files(snapshot: Snapshot) -> Files:
    summary = snapshot.summary
    return Files(
        data_files=int(summary.get("total-data-files", 0)),
        delete_files=int(summary.get("total-delete-files", 0)),
        size_bytes=int(summary.get("total-files-size", 0)),
    )


def _register(backend: Backend, table: Table) -> list[str]:
    try:
        backend.registry.record(table, None, None)
    except StorageError as error:
        return [f"The commit is stored, but the registry does not show it. {error.cause}"]
    return []
