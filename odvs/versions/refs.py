"""`branch` and `tag`: listing, creating and deleting branches and versions."""

from contextlib import suppress
from datetime import datetime

from odvs.backend import Backend
from odvs.commit.ref_names import RefKind, require_free, require_ref
from odvs.errors import InputError, NotFoundError, RejectedError, StorageError
from odvs.names import counted, quoted
from odvs.results import Result, ResultList, SnapshotId
from odvs.storage.metadata.table import MAIN, Snapshot, Table
from odvs.storage.write.refs import change_refs, retry_on_conflict
from odvs.versions.revisions import resolve, resolve_in


class Ref(Result):
    """A branch or a version, and the commit that it points to.

    `ahead` and `behind` count the commits that it has and `main` lacks, and the reverse.
    """

    dataset: str
    name: str
    kind: RefKind
    snapshot_id: SnapshotId
    time: datetime
    message: str | None
    ahead: int
    behind: int


def branch(
    backend: Backend, dataset: str, name: str | None, start: str | None, delete: bool, force: bool
) -> Ref | list[Ref]:
    """Create or delete a branch, or list the dataset's branches if no name is given.

    A new branch starts at the revision `start`, or else at the head of `main`.
    """
    if name is None and (delete or start):
        raise InputError("The branch has no name.", "Give it after the dataset.")
    if name is None:
        return ResultList(_list(backend, dataset, "branch"))
    if delete:
        return _delete(backend, dataset, name, "branch", force)
    return _create_branch(backend, dataset, name, start)


def tag(
    backend: Backend, revision: str, name: str | None, delete: bool, force: bool
) -> Ref | list[Ref]:
    """Give a commit a version name, delete a version, or list the versions if no name is given."""
    if not delete:
        return (
            ResultList(_list(backend, revision, "version"))
            if name is None
            else _create_tag(backend, revision, name)
        )
    if name is None:
        if "@" not in revision:
            raise InputError("The version has no name.", "Give it after the dataset.")
        revision, _, name = revision.rpartition("@")
    return _delete(backend, revision, name, "version", force)


def resolve_within(backend: Backend, table: Table, revision: str) -> Snapshot:
    """Resolve a revision that must belong to `table`, with or without the dataset's name."""
    if "@" not in revision:
        try:
            return resolve_in(table, revision)
        except NotFoundError:
            if (other := backend.catalog.find(revision)) is None or other.name != table.name:
                raise
    if (snapshot := resolve(backend.catalog, revision)).table.name != table.name:
        raise InputError(f"{quoted(revision)} is no revision of {quoted(table.display_name)}.")
    return snapshot


def _list(backend: Backend, dataset: str, kind: RefKind) -> list[Ref]:
    """List a dataset's branches or its versions, newest first."""
    table = backend.catalog.load(dataset)
    names = table.branches if kind == "branch" else table.tags
    refs = [_describe(table.snapshots[number], name, kind) for name, number in names.items()]
    return sorted(refs, key=lambda ref: (ref.time, ref.name), reverse=True)


def _create_branch(backend: Backend, dataset: str, name: str, start: str | None) -> Ref:
    """Create a branch at the revision `start`, or else at the head of `main`."""

    def attempt() -> Ref:
        table = backend.catalog.load(dataset)
        snapshot = resolve_within(backend, table, start or "HEAD")
        require_free(table, name, "branch")
        change_refs(backend.catalog, table, branches={name: snapshot})
        return _describe(snapshot, name, "branch")

    return retry_on_conflict(attempt)


def _create_tag(backend: Backend, revision: str, name: str) -> Ref:
    """Give a commit a version name. If it has that name already, nothing changes."""

    def attempt() -> Ref:
        snapshot = resolve(backend.catalog, revision)
        if snapshot.table.tags.get(name) != snapshot.id:
            require_free(snapshot.table, name, "version")
            _update_registry(
                backend, change_refs(backend.catalog, snapshot.table, tags={name: snapshot})
            )
        return _describe(snapshot, name, "version")

    return retry_on_conflict(attempt)


def _delete(backend: Backend, dataset: str, name: str, kind: RefKind, force: bool) -> Ref:
    """Delete a branch or version. Without `force`, refuse if nothing else holds its commits."""

    def attempt() -> Ref:
        table = backend.catalog.load(dataset)
        snapshot = require_ref(table, name, kind)
        if name == MAIN:
            raise RejectedError("main cannot be deleted.")
        if not force and (lost := _count_unshared_commits(snapshot, name)):
            raise RejectedError(
                f"{kind.title()} {quoted(name)} has {counted(lost, 'commit')} that no other "
                "branch or version has.",
                "Merge or tag them first, or pass --force. odvs gc will then remove them.",
            )
        _update_registry(backend, change_refs(backend.catalog, table, remove=[name]))
        return _describe(snapshot, name, kind)

    return retry_on_conflict(attempt)


def _update_registry(backend: Backend, table: Table) -> None:
    """Update the registry, which shows the head's version.

    If the registry is down, the next commit catches up.
    """
    with suppress(StorageError):
        backend.registry.record(table, None, None)


def _count_unshared_commits(snapshot: Snapshot, name: str) -> int:
    """Count the commits that the ref `name` reaches, and no other ref does."""
    table, lost = snapshot.table, snapshot.reachable()
    for other, number in (table.branches | table.tags | table.holds).items():
        if lost and other != name:
            lost -= table.snapshots[number].reachable()
    return len(lost)


def _describe(snapshot: Snapshot, name: str, kind: RefKind) -> Ref:
    """Describe a branch or version, with its distance from `main`."""
    main = snapshot.table.ref(MAIN)
    own, mains = snapshot.reachable(), main.reachable() if main else set()
    return Ref(
        dataset=snapshot.table.display_name,
        name=name,
        kind=kind,
        snapshot_id=snapshot.id,
        time=snapshot.time,
        message=snapshot.summary.message if snapshot.summary else None,
        ahead=len(own - mains),
        behind=len(mains - own),
    )
