"""`odvs compact`: committing a branch's rows again, in fewer files and without delete files."""

from functools import lru_cache, partial

from odvs.backend import Backend
from odvs.commit.results import CommitResult
from odvs.commit.transaction import SnapshotContent, Transaction
from odvs.errors import InputError, NotFoundError
from odvs.maintenance.results import Compacted, FileCounts
from odvs.names import listed, quoted
from odvs.storage.maintenance.compaction import Compactor, compaction_layout
from odvs.storage.metadata.commit_metadata import COMPACT
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.table import MAIN, Snapshot, Table
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.versions.revisions import split_revision


def compact(backend: Backend, revision: str) -> Compacted:
    """Rewrite a branch's small files and those with deleted rows, as a commit of the same rows."""
    backend.registry.refuse_newer()
    first, expression = split_revision(backend.catalog, revision)
    branch, workspace = MAIN if expression == "HEAD" else expression, backend.workspace()
    transaction = Transaction(backend, first.name, COMPACT, {})
    # A retry gets the same compactor, which reuses the files that it has written.
    compactor_for = lru_cache(maxsize=1)(partial(Compactor, workspace=workspace))

    def attempt() -> CommitResult:
        tip = _tip(backend.catalog.load(first.name), branch)
        head, old = Head.at(tip), SnapshotReader(tip, workspace)
        transaction.begin(head, branch, "Compact")
        layout = compaction_layout(old)
        difference = compactor_for(transaction.new_files).write(old, layout, head.rules.compression)
        result = transaction.describe(len(old.addresses))
        if difference is None:
            return result.model_copy(update={"status": "unchanged"})
        content = SnapshotContent(tip.columns, head.rules, layout, old, lambda _: difference, None)
        return transaction.commit(result, content)

    result, before = transaction.run(attempt), transaction.tip
    landed = transaction.landed
    after = landed.snapshots[result.snapshot_id] if landed and result.snapshot_id else before
    return Compacted(
        dataset=result.dataset,
        branch=branch,
        status="committed" if landed else "unchanged",
        snapshot_id=after.id,
        rows=result.rows,
        before=_file_counts(before),
        after=_file_counts(after),
        warnings=result.warnings,
    )


def _tip(table: Table, branch: str) -> Snapshot:
    """Return the head of a branch. A version's name, or an unknown one, is refused."""
    if branch in table.branches:
        return table.snapshots[table.branches[branch]]
    known = f"Its branches are {listed(table.branches)}." if table.branches else ""
    if branch in table.tags:
        raise InputError(f"{quoted(branch)} is a version, and a version never changes.", known)
    raise NotFoundError(
        f"Dataset {quoted(table.display_name)} has no branch {quoted(branch)}.", known
    )


def _file_counts(snapshot: Snapshot) -> FileCounts:
    """Read a snapshot's numbers of files, and their size, from its Iceberg summary."""
    summary = snapshot.raw_summary
    return FileCounts(
        data_files=int(summary.get("total-data-files", 0)),
        delete_files=int(summary.get("total-delete-files", 0)),
        size_bytes=int(summary.get("total-files-size", 0)),
    )
