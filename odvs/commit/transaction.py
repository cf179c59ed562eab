"""What every kind of commit does around its write."""

import getpass
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TypeVar

from odvs.backend import Backend
from odvs.commit.results import CommitResult, Report
from odvs.errors import ConflictError, NewerFormatError, RejectedError, StorageError
from odvs.lineage.runs import Run
from odvs.registry.counters import Outcome, count_commit
from odvs.registry.derived import derivation_of, index_commit, index_sources
from odvs.storage.metadata.table import MAIN, Table
from odvs.storage.write.refs import CommitConflictError

Landed = TypeVar("Landed", bound=CommitResult)
NOTED = ("version", "schema_version", "rows", "added", "removed", "changed", "duplicates")
PROVENANCE = {*Report.model_fields, "schema_changes"}


def register(
    backend: Backend,
    table: Table,
    result: Landed,
    description: str | None = None,
    tags: Sequence[str] | None = None,
) -> Landed:
    try:
        changes = result.schema_changes if result.branch == MAIN else []
        renamed = {c.old: c.new for c in changes if c.change == "renamed" and c.old and c.new}
        backend.registry.record(table, description, tags, renamed)
        made = table.snapshots.get(result.snapshot_id or 0)
        if made and made.note and (made.note.run_id or (result.derivation and derivation_of(made))):
            index_commit(backend.settings, made, result.branch)
        elif made and result.status == "committed":
            index_sources(backend.settings, made, [source.uri for source in result.sources])
    except StorageError as error:
        # The commit stands, so this must not read as its failure.
        warning = f"The version is stored, but its description and tags are not. {error.cause}"
        return result.model_copy(update={"warnings": [*result.warnings, warning]})
    return result


def current_user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return None


def report_failure(lineage: Run, error: BaseException) -> None:
    lineage.fail(error)
    # There is no result to carry the warning.
    for warning in lineage.close():
        logging.getLogger("odvs").warning("Warning: %s", warning)


@contextmanager
def counting(
    backend: Backend, name: str, skip: bool = False, since: str | None = None
) -> Iterator[Callable[[Landed], Landed]]:
    """Counts an error that leaves the block, and a result that is passed to what it yields.

    `since` is the ISO time at which an earlier process began the commit.
    """
    started = datetime.fromisoformat(since) if since else datetime.now(UTC)

    def note(outcome: Outcome, **amounts: int) -> None:
        if skip:
            return
        seconds = max((datetime.now(UTC) - started).total_seconds(), 0)
        try:
            with backend.registry.writing() as records:
                count_commit(records, name, outcome, seconds, amounts)
        except StorageError as error:
            # The commit's own outcome stands, and it warns of the registry itself.
            logging.getLogger("odvs").debug("The commit was not counted. %s", error.cause)

    def count(result: Landed) -> Landed:
        note(
            "committed" if result.status == "committed" else "unchanged",
            rows_read=result.rows_read,
            rows_added=result.added,
            rows_removed=result.removed,
            rows_changed=result.changed,
            bytes_written=result.bytes_written,
        )
        return result

    try:
        yield count
    except (CommitConflictError, NewerFormatError):
        raise
    except Exception as error:
        note("rejected" if isinstance(error, RejectedError | ConflictError) else "failed")
        raise
