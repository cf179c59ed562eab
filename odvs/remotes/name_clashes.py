"""Names that mean one thing here and another at the remote."""

from collections.abc import Collection, Container, Mapping

from odvs.errors import RejectedError
from odvs.names import namesake_error, original_name, quoted, refers_to, same_name
from odvs.remotes.config import property_name
from odvs.remotes.index import RemoteIndex
from odvs.storage.metadata.table import Table

_DELETED = "a deleted version"
_MAX_SHOWN = 10


def refuse_namesake(dataset: str, stored: str, table: Table | None, index: RemoteIndex) -> None:
    """Refuse a remote's dataset that has only its stored name in common with the one meant."""
    if table is None:
        if not refers_to(dataset, stored, index.dataset):
            raise namesake_error(dataset, stored, index.dataset)
    elif index.snapshots and index.snapshots.keys().isdisjoint(table.snapshots):
        ours, theirs = (
            original_name(stored, table.display_name),
            original_name(stored, index.dataset),
        )
        if not same_name(ours, theirs):
            raise RejectedError(
                f"The remote stores {quoted(theirs)} as {stored}, which is {quoted(ours)} here.",
                "Nothing was changed. Give yours another name with odvs table rename.",
            )


def clashing_names(table: Table | None, index: RemoteIndex) -> dict[str, tuple[str, str]]:
    """Find the branch and version names that mean one thing here and another at the remote.

    Each maps to its two meanings in words, the local one first.
    """
    if table is None:
        return {}
    here = _meanings(table.branches, table.tags, table.deleted_versions)
    there = _meanings(index.branches, index.versions, index.deleted_versions)
    return {n: (here[n], there[n]) for n in sorted(here) if there.get(n, here[n]) != here[n]}


def skipped_names(
    table: Table | None,
    index: RemoteIndex,
    remote: str,
    skip: Collection[str],
    among: Container[str] | None = None,
) -> dict[str, str]:
    """Return the clashing names that the user skips, and refuse any other clash.

    Each name maps to the table property that remembers the choice. If `among` is given, only a
    clash of one of those names is refused.
    """
    clashes, known = clashing_names(table, index), table.raw.properties if table else {}
    skip = [skip] if isinstance(skip, str) else skip
    properties = {name: property_name(remote, f"skip/{name}") for name in clashes}
    skipped = {name: key for name, key in properties.items() if name in skip or key in known}
    refused = [n for n in clashes if n not in skipped and (among is None or n in among)]
    if not refused:
        return skipped
    lines = [f"  {quoted(n)} is {clashes[n][0]} here, and {clashes[n][1]} there" for n in refused]
    first = clashes[refused[0]]
    remedy = "Tag yours under another name, so that it can travel"
    if _DELETED in first:
        remedy = (
            "Delete it here too"
            if first[1] == _DELETED
            else "Delete it there with odvs push --delete"
        )
    raise RejectedError(
        f"A version's name never moves, and these differ from remote {remote}:\n"
        + "\n".join(lines[:_MAX_SHOWN] + ["  and more"] * (len(lines) > _MAX_SHOWN)),
        f"Nothing was changed. {remedy}. With --skip NAME each side keeps its own, from now on.",
    )


def _meanings(
    branches: Collection[str], versions: Mapping[str, int], deleted: Collection[str]
) -> dict[str, str]:
    """Say in words what each name is: a branch, a deleted version, or which snapshot."""
    meanings = dict.fromkeys(deleted, _DELETED) | dict.fromkeys(branches, "a branch")
    return meanings | {name: f"snapshot {number}" for name, number in versions.items()}
