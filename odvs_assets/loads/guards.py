"""The guards against a run that would drop, undo or double rows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import odvs
from odvs.orchestration import Listed, LoadedFile, Receipt, file_sha256, quoted
from odvs_assets.declarations.graph import DatasetNode
from odvs_assets.declarations.patterns import SourcePattern
from odvs_assets.loads.receipts import WHOLE, Receipts

_FORCE = "To go ahead, run the partition with `force: true` in the ingest op's config."


class LossError(odvs.RejectedError):
    """The run would drop, undo or double rows, and its sources cannot put that right."""


@dataclass(frozen=True)
class LossGuard:
    """A check that stops a run's commit if it removes or changes a row, and says why."""

    cause: str
    remedy: str

    def stops(self, result: odvs.CommitResult) -> bool:
        """Tell whether a commit with this result must not be made."""
        return bool(result.removed or result.changed)

    def check(self, result: odvs.CommitResult) -> None:
        """Raise LossError if a commit with this result must not be made."""
        if self.stops(result):
            raise LossError(self.cause, f"Nothing was committed. {self.remedy} {_FORCE}")


class _AnyChangeGuard(LossGuard):
    """A guard that also stops a commit which only adds rows."""

    def stops(self, result: odvs.CommitResult) -> bool:
        return bool(result.added) or super().stops(result)


@dataclass(frozen=True)
class _OnHeadGuard(LossGuard):
    """A guard that applies only to a commit on top of `head`.

    A delivery may instead be tagged beside main, and so replace none of its rows.
    """

    head: int

    def stops(self, result: odvs.CommitResult) -> bool:
        """Tell whether to refuse the commit, as the base class does but only on that one head."""
        return result.parent_id == self.head and super().stops(result)


@dataclass(frozen=True)
class _DoublingGuard(LossGuard):
    """A guard against an increment that would add rows a second time.

    It stops one that adds more rows than its files have gained since they were last read.
    """

    rows_before: int
    # A window's file that shares no row with the dataset is a new batch under an old name.
    may_be_new: bool

    def stops(self, result: odvs.CommitResult) -> bool:
        if (function := result.python_transform) and function.rows_given != function.rows_returned:
            # After a filter or a sum, nothing tells the rows that stand for old ones.
            return bool(result.added)
        is_new = self.may_be_new and not result.duplicates and result.rows_read > 1
        return result.added > result.rows_read - self.rows_before and not is_new


def track_moved_files(
    store: odvs.Store,
    receipt: Receipt,
    pattern: SourcePattern,
    source: str,
    found: Sequence[Listed],
) -> Receipt:
    """Update a receipt for its files that were renamed, moved or touched since they were loaded.

    They get the names and stamps that they have now, among those `found`.
    """
    held, present = dict(receipt.files), {file.uri: file for file in found}
    is_declared = not receipt.overridden and receipt.source.endswith(source[len(pattern.root) :])
    hashes: dict[str, str] = {}

    def is_copy(file: Listed, of: LoadedFile) -> bool:
        """Tell whether a listed file has the content of a loaded one."""
        if file.size == of.size and file.uri not in hashes:
            hashes[file.uri] = file_sha256(store, source, file.uri)
        return file.size == of.size and hashes[file.uri] == of.sha256

    for uri, old in receipt.files.items():
        if (file := present.get(uri)) is None or file.stamp == old.stamp:
            continue
        if is_copy(file, old):
            held[uri] = old.model_copy(update={"stamp": file.stamp, "gone": False})
        elif old.gone:
            held[f"{uri} (an earlier file of that name, with {old.rows} rows)"] = held.pop(uri)
    fresh = [file for file in found if file.uri not in held]
    for uri in sorted(held.keys() - present.keys()):
        old = held[uri]
        copies = (file for file in fresh if is_copy(file, old))
        # The whole source has moved, or is in another checkout of the project.
        moved = (
            file
            for file in fresh
            if is_declared and uri.endswith(file.uri[len(pattern.folder) - 1 :])
        )
        has_twin = old.sha256 and any(held[u].sha256 == old.sha256 for u in present.keys() & held)
        if file := next(copies, None):
            held[file.uri] = old.model_copy(update={"stamp": file.stamp, "gone": False})
        elif file := next(moved, None):
            held[file.uri] = old.model_copy(update={"stamp": "", "gone": False})
        elif not (has_twin or old.rows == 0):
            continue
        del held[uri]
    return receipt.model_copy(update={"files": held})


def guard_moved_files(
    store: odvs.Store, receipts: Receipts, source: str, fresh: Sequence[Listed]
) -> Iterator[LossGuard]:
    """Guard against a file whose rows another partition has, from before the file was moved."""

    def identity(stamp: str) -> str:
        # A move keeps the size and the modification time, but not the change time after them.
        return stamp.rpartition("-")[0]

    arrived = {identity(file.stamp): file for file in fresh if file.uri.startswith("file:")}
    for uri, old in receipts.all_files() if arrived else ():
        file = arrived.get(identity(old.stamp))
        is_moved = file and not Path(uri.removeprefix("file://")).exists()
        if file and is_moved and old.rows and file_sha256(store, source, file.uri) == old.sha256:
            yield _AnyChangeGuard(
                f"{file.uri} was loaded into another partition already, as {uri}.",
                "Move it back, or first run that partition without it.",
            )


def guard_unread_files(subject: str, unread: Collection[str], overridden: bool) -> LossGuard:
    """Guard the rows of the files of the partition's last load that this run does not read."""
    names = ", ".join(sorted(unread)[:5]) + (" and others" if len(unread) > 5 else "")
    if overridden:
        return _AnyChangeGuard(
            f"The run would undo an earlier one, which replaced {subject} with {names}.",
            "To keep those rows, put that file in place of the partition's declared ones.",
        )
    return LossGuard(
        f"The run would drop rows of {subject}. They came from {names}, which its source does not "
        "have now.",
        "To keep them, put that back among the partition's files, under any name. If files are "
        "moved away once they are loaded, declare `incremental: true`.",
    )


def guard_edits(node: DatasetNode, receipts: Receipts, partition: str) -> Iterator[LossGuard]:
    """Guard the rows that someone has committed where the run is to write."""
    history, where = receipts.history, WHOLE if node.deliveries_def else partition
    if history and history.head and (edit := receipts.edit_in(where)):
        entry = history.entry(edit)
        author = f" by {entry.author}" if entry.author else ""
        writer = f"Commit {edit}{author} wrote them, at {entry.time:%Y-%m-%d %H:%M %Z}."
        texts = (
            f"The run would drop rows of {subject_of(node, where)} that did not come from its "
            f"sources. {'Their commit has expired.' if history.follows_gap(edit) else writer}",
            "To keep them, make the same change in the sources.",
        )
        yield _OnHeadGuard(*texts, history.head) if node.deliveries_def else LossGuard(*texts)


def guard_reread_increments(
    node: DatasetNode, receipts: Receipts, partition: str, kept: Receipt, read: Collection[str]
) -> Iterator[LossGuard]:
    """Guard what came after the loaded files that an incremental run reads again."""
    history, again = receipts.history, {u: f for u, f in kept.files.items() if u in read}
    if history is None or history.head is None or not again:
        return
    names, since = ", ".join(sorted(again)[:5]), min(f.sequence_number for f in again.values())
    remedy = "Deliver the new and corrected rows in a file of their own."
    rules = history.info(history.head).rules
    # Without the tombstones of `newest_by`, an added row may be one that was deleted since.
    guard = _AnyChangeGuard if rules["delete_when"] and not rules["newest_by"] else LossGuard
    if not rules["key"]:
        yield _DoublingGuard(
            f"{names} was loaded before. Without a key, its changed rows would be added beside "
            "their old forms.",
            "Declare a key, or deliver the new rows in a file of their own.",
            sum(file.rows or 0 for file in again.values()),
            node.calendar is not None,
        )
    elif later := _updates_after(kept.files, since, read):
        yield guard(f"Reading {names} again could undo the updates of {later[0]}.", remedy)
    elif node.deliveries_def and receipts.last_removal() > since:
        yield guard(f"Reading {names} again could undo the updates of a later delivery.", remedy)
    yield from guard_edits(node, receipts, partition)


def subject_of(node: DatasetNode, partition: str) -> str:
    """Name a partition of a dataset, or the whole dataset, for a message."""
    return f"partition {quoted(partition)} of {node.table}" if partition else node.table


def _updates_after(files: Mapping[str, LoadedFile], since: int, read: Collection[str]) -> list[str]:
    """List the unread files that changed or deleted stored rows after sequence number `since`."""
    later = (uri for uri, file in files.items() if file.updated and file.sequence_number > since)
    return [uri for uri in later if uri not in read]
