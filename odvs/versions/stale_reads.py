"""Refusing to replace what others have committed since a frame or file was read."""

from collections.abc import Collection, Iterator, Sequence

from odvs.backend import Backend
from odvs.columnar.indices import NONE
from odvs.commit.results import CommitResult
from odvs.engines.local.comparison import compare
from odvs.errors import RejectedError
from odvs.ingest.engine import compared_rows
from odvs.ingest.job import Job
from odvs.names import counted, quoted
from odvs.read_log import FOR_FILES, FOR_FRAMES, FOR_SOME_ROWS, ReadEvent, ReadKind
from odvs.storage.metadata.table import Snapshot
from odvs.versions.frame_origins import EditBase, FrameOrigin, set_pandas_origin
from odvs.versions.log import in_effect
from odvs.versions.window_reads import differing_rows


class StaleReadError(RejectedError):
    """The branch has moved since it was read, and the commit would undo that."""


def refuse_stale_commit(
    job: Job, origin: FrameOrigin, result: CommitResult | None = None, remedy: str | None = None
) -> None:
    """Refuse a delivery that would replace rows which others have changed since it was read.

    An increment or a window replaces only some rows, so the job must have built its candidate.
    """
    head, request = job.head.snapshot, job.request
    if head is None or job.version_taken or job.target.behind:
        return
    if result and request.incremental and not (request.window or result.changed or result.removed):
        return
    sources = _sources(job.backend, origin, head, request.branch, _read_kinds(job))
    unseen = _unseen(job.backend, origin, head, request.branch, sources)
    if not unseen or (
        request.partial and not any(_overlaps(job, *run) for run in _commit_ranges(unseen))
    ):
        return
    if remedy is None:
        base = _base_among(sources, head) if job.frame else None
        merge = f'commit the frame with base="{base.id}" to merge its edits, or ' if base else ""
        remedy = f"Read all of the branch again, or {merge}pass force=True to overwrite that work."
    raise StaleReadError(
        _stale_cause(head, request.branch, unseen), f"Nothing was committed. {remedy}"
    )


def refuse_stale_head(
    backend: Backend, head: Snapshot, branch: str, undone: Collection[int] | None
) -> None:
    """Refuse to take back unread commits of others: those in `undone`, or else any."""
    origin, own = FrameOrigin.of(), backend.read_log.fast_forwards
    sources = _sources(backend, origin, head, branch, FOR_FILES)
    unseen = _unseen(backend, origin, head, branch, sources)
    unseen = [c for c in unseen if c.id not in backend.read_log.own_statements]
    if undone is not None:
        unseen = [c for c in unseen if c.id in undone and (branch, c.id) not in own]
    if unseen:
        raise StaleReadError(
            _stale_cause(head, branch, unseen),
            "Nothing was committed. Read all of the branch again, or pass force=True. revert "
            "undoes one commit and keeps the others.",
        )


def base_as_read(
    backend: Backend, origin: FrameOrigin, head: Snapshot, branch: str
) -> Snapshot | None:
    """Find the commit of `branch` that a frame was made from, in order to merge it into `head`."""
    return _base_among(_sources(backend, origin, head, branch, FOR_FRAMES), head)


def remember_commit(
    job: Job, frame: object, origin: FrameOrigin, result: CommitResult, force: bool
) -> None:
    """Remember a commit that was not merged, as what its frame is made from henceforth."""
    backend, head, branch = job.backend, job.head.snapshot, result.branch
    if result.status == "committed" and result.snapshot_id:
        origin.read_log.own_commits.add(result.snapshot_id)
    if result.status == "dry_run" or job.request.partial or job.version_taken or job.target.behind:
        return
    if head is not None and result.status == "committed":
        unchecked = not (job.frame or _sources(backend, origin, head, branch, FOR_FILES))
        if force or unchecked:
            backend.read_log.record_overwrite(head, branch)
    if job.frame is None or job.landed is None:
        return
    if made := job.landed.snapshots.get(result.snapshot_id or 0):
        written = [ReadEvent(branch, made)]
        origin.read_log.add(written, ReadKind.WRITTEN)
        set_pandas_origin(frame, origin.committed(branch, made.id, EditBase(made)))
        # The store's older frames may still lack commits of others, and this one must not hide it.
        older = backend.read_log.sources(made, branch, FOR_FRAMES)
        if not _unseen(backend, origin, made, branch, older):
            backend.read_log.add(written, ReadKind.WRITTEN)


def _read_kinds(job: Job) -> Collection[ReadKind]:
    """Return the kinds of read that the job's delivery may have been made from."""
    if job.frame is None:
        return FOR_FILES
    return FOR_SOME_ROWS if job.request.partial else FOR_FRAMES


def _sources(
    backend: Backend,
    origin: FrameOrigin,
    head: Snapshot,
    branch: str,
    read_kinds: Collection[ReadKind],
) -> list[ReadEvent]:
    """List the reads that a delivery may have been made from, the likeliest first.

    The delivery's own origin decides. Without one, the store's read log does.
    """
    table = head.table
    own = [
        each
        for each in origin.read_log.sources(head, branch, FOR_FRAMES)
        # Another store may have a dataset of the same name.
        if each.snapshot.table.raw.metadata.table_uuid == table.raw.metadata.table_uuid
    ]
    return own or backend.read_log.sources(head, branch, read_kinds)


def _unseen(
    backend: Backend, origin: FrameOrigin, head: Snapshot, branch: str, sources: Sequence[ReadEvent]
) -> list[Snapshot]:
    """List others' commits that `head` has and the first of `sources` lacks, oldest first."""
    if not sources:
        return []
    unseen = backend.read_log.unseen(head, branch, sources[0].snapshot)
    # Another store may have committed the same frame.
    return [c for c in unseen if c.parent_expired or c.id not in origin.read_log.own_commits]


def _base_among(sources: Sequence[ReadEvent], head: Snapshot) -> Snapshot | None:
    """Pick the first of the reads that can be the base of a merge into `head`.

    A commit of the frame itself is a base only while the head has its edits.
    """
    usable = (s for s in sources if s.how != ReadKind.WRITTEN or in_effect(head, s.snapshot.id))
    return next((each.snapshot for each in usable), None)


def _commit_ranges(commits: Sequence[Snapshot]) -> Iterator[tuple[Snapshot | None, Snapshot]]:
    """Give the snapshot before each unbroken line of commits, and the last of the line."""
    numbers = {commit.id for commit in commits}
    parents = {commit.parent.id for commit in commits if commit.parent}
    for last in commits:
        if last.id not in parents:
            yield next((s for s in last.ancestry() if s.id not in numbers), None), last


def _overlaps(job: Job, old: Snapshot | None, new: Snapshot) -> bool:
    """Tell whether a change between two snapshots touches the job's window or delivered keys."""
    window, key = job.request.window, job.request.key or job.head.rules.key
    if window is None and not key:
        return False
    changed = (rows for _, rows in differing_rows(old, new, window, job.workspace))
    # Spark's rows are not here to be compared.
    if window is not None or job.engine != "local":
        return any(map(len, changed))
    given = compared_rows(job)
    return any(
        not set(key) <= set(rows.names) & set(given.names)
        or (compare(rows.select(key), given.select(key), (), job.workspace).partner != NONE).any()
        for rows in changed
        if len(rows)
    )


def _stale_cause(head: Snapshot, branch: str, unseen: Sequence[Snapshot]) -> str:
    """Word the error's cause: how many commits are unread, and who made the last and when."""
    last = unseen[-1]
    author = f" by {quoted(last.summary.author)}" if last.summary and last.summary.author else ""
    return (
        f"Branch {quoted(branch)} of {quoted(head.table.display_name)} has "
        f"{counted(len(unseen), 'commit')} that this store has not read, the last{author} at "
        f"{last.time.isoformat(timespec='seconds')}. This would undo that work."
    )
