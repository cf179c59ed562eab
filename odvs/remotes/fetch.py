"""`odvs fetch`, and the fetch of single snapshots for pins.

gc links a commit to the nearest ones that stay. If a fetched branch starts in such a gap, its merge
base would lie outside our history, and a merge would bring back what we have changed since. So a
fetch mends those links.
"""

import os
from collections.abc import Callable, Collection, Iterable

from odvs.backend import Backend
from odvs.contracts.constraints import store_constraints
from odvs.errors import NotFoundError, StorageError
from odvs.names import quoted
from odvs.registry.lineage_index import index_fetched
from odvs.remotes.config import choose_remote, normalize_uri, tracked_branches, tracking_tag
from odvs.remotes.graph import CommitGraph
from odvs.remotes.index import RemoteIndex
from odvs.remotes.name_clashes import clashing_names, refuse_namesake, skipped_names
from odvs.remotes.properties import constraints_to_take, description_to_take, majors_to_take
from odvs.remotes.receive import Receiver
from odvs.remotes.results import Transfer
from odvs.remotes.store import RemoteStore
from odvs.storage.metadata.adoption import first_commit_notice
from odvs.storage.metadata.expiry import MERGED, PARENT, format_ids
from odvs.storage.metadata.main_log import log_property
from odvs.storage.metadata.table import DELETED_VERSION, Snapshot, Table
from odvs.storage.replication.commit import RefChanges, apply_ref_changes
from odvs.storage.replication.parents import shallow_snapshots
from odvs.storage.write.refs import retry_on_conflict

# Given the table, the index and the remote's branches, this names the branches to create here.
BranchChooser = Callable[[Table | None, RemoteIndex, dict[str, int]], Iterable[str]]


def fetch(
    backend: Backend,
    dataset: str,
    remote: str | None,
    skip: Collection[str],
    dry_run: bool = False,
    follow: BranchChooser | None = None,
) -> Transfer:
    """Download a dataset's new commits and versions from a remote, and update REMOTE/BRANCH.

    No existing local branch moves. A pull passes `follow` to choose local branches to create, which
    appear in the same commit to the Iceberg catalog. `skip` has clashing names to leave out.
    """
    chosen = choose_remote(backend, remote)
    backend.catalog.refuse_namesake(dataset)
    stored = _stored_name(backend, chosen.uri, dataset)
    receiver = Receiver(backend, chosen.uri, stored)

    def attempt() -> Transfer:
        table, index = receiver.load()
        refuse_namesake(dataset, stored, table, index)
        graph, skipped = CommitGraph(table, index), skipped_names(table, index, chosen.name, skip)
        if table is not None:
            graph.add_removed(table)
        local, seen = dict(table.branches) if table else {}, tracked_branches(table, chosen.name)
        taken = {*skipped, *(table.tags if table else ())}
        versions = {name: at for name, at in index.versions.items() if name not in taken}
        wanted = _missing_snapshots(
            table, index, graph, [*index.branches.values(), *versions.values()]
        )
        if table is None and not wanted:
            raise NotFoundError(
                f"Dataset {quoted(dataset)} has no branch or version at the remote."
            )
        theirs = {name: at for name, at in index.branches.items() if name not in skipped}
        majors, major_branches = majors_to_take(table, index, chosen.name)
        # Without its branch, a kept major's range would name older rows than at the remote.
        made = [
            *(follow(table, index, theirs) if follow else ()),
            *(theirs.keys() & major_branches),
        ]
        moves = {name: theirs[name] for name in made if name not in local}
        tips = {
            tracking_tag(chosen.name, n): index.branches.get(n) for n in {*seen, *index.branches}
        }
        gone = {
            DELETED_VERSION + n: at for n, at in index.deleted_versions.items() if n not in taken
        }
        known = table.raw.properties if table else {}
        properties = {key: at for key, at in gone.items() if key not in known}
        properties |= dict.fromkeys(skipped.values(), "true")
        properties |= majors | log_property(chosen.name, index.main_log)
        rules, warnings = constraints_to_take(backend, receiver.remote_store.name, table, index)
        warnings += first_commit_notice(table) if wanted else []
        if not dry_run:
            links = mended_links(table, index, graph, wanted) if table else {}
            changes = RefChanges(moves, {**versions, **tips}, {**properties, **links, **rules})
            table = receiver.receive(table, index, graph, wanted, changes)
            # A fetched snapshot may come after a gap whose commits this table has.
            if any(index.snapshots[number].removed for number in wanted):
                table = retry_on_conflict(
                    lambda: _mend_links(backend, receiver.remote_store.name, index)
                )
            warnings += _update_registry(backend, table, index, chosen.name, wanted)
        states = [
            graph.state(
                name,
                (local | moves).get(name),
                index.branches.get(name),
                name in moves if follow else index.branches.get(name) != seen.get(name),
            )
            for name in sorted({*index.branches, *seen})
        ]
        return Transfer(
            dataset=table.display_name if table else index.dataset,
            remote=chosen.name,
            uri=chosen.uri,
            commits=len(wanted),
            versions=sorted(versions),
            branches=states,
            files=len(receiver.remote_store.moved),
            bytes=sum(receiver.remote_store.moved),
            warnings=warnings,
        )

    return retry_on_conflict(attempt)


def fetch_snapshots(
    backend: Backend, dataset: str, remote_uri: str | os.PathLike[str], snapshot_ids: Iterable[int]
) -> Table:
    """Download only the given snapshots, with their files and the versions that name them.

    No branch moves, and the caller must hold the snapshots against gc. The remote is not asked if
    all are here. A later fetch brings the history before them.
    """
    numbers, table = set(snapshot_ids), backend.catalog.find_stored(dataset)
    if table is not None and numbers <= table.snapshots.keys():
        return table
    if not numbers:
        return backend.catalog.load(dataset)
    receiver = Receiver(backend, normalize_uri(remote_uri), dataset)

    def attempt() -> Table:
        table, index = receiver.load()
        refuse_namesake(dataset, dataset, table, index)
        present = set(table.snapshots if table else ())
        if lacking := numbers - present - index.snapshots.keys():
            raise NotFoundError(
                f"The remote {receiver.remote_store.uri} has no snapshot {min(lacking)} of "
                f"{quoted(dataset)}.",
                "Push the dataset from the store that has it.",
            )
        wanted: set[int] = set()
        fresh = numbers - present
        with receiver.remote_store.reading():
            while fresh:
                wanted |= fresh
                # Another engine's snapshot takes its labels and sort columns from those before it.
                bundles = receiver.remote_store.bundles(index, fresh)
                parents = {bundle.links.parent for bundle in bundles if bundle.record is None}
                fresh = {n for n in index.snapshots if n in parents} - present - wanted
        clashes = clashing_names(table, index)
        tags = {n: at for n, at in index.versions.items() if at in numbers and n not in clashes}
        rules, _ = constraints_to_take(backend, receiver.remote_store.name, table, index)
        changes = RefChanges(tags={**tags}, properties=rules)
        landed = receiver.receive(table, index, CommitGraph(table, index), wanted, changes)
        if table is None or rules:
            _update_registry(backend, landed, index, None, wanted)
        return landed

    return retry_on_conflict(attempt)


def mended_links(
    table: Table, index: RemoteIndex, graph: CommitGraph, arriving: Collection[int]
) -> dict[str, str | None]:
    """Return the table properties that link commits to ancestors which are stored again.

    gc links a commit past the parents that it removes, and a fetch may bring those back.
    """
    stored, expiry = {*table.snapshots, *arriving}, table.expiry
    properties: dict[str, str | None] = {}
    for number in {*expiry.properties(PARENT), *expiry.properties(MERGED)} & table.snapshots.keys():
        snapshot, links = table.snapshots[number], expiry.graph[number]
        nearest = graph.nearest(number, stored)
        if nearest <= set(links.parents):
            continue
        first = _first_parent(snapshot, index, stored)
        if first is None or (links.parent and links.parent not in graph.reach([first])):
            first = links.parent
        older = graph.reach(before for n in nearest for before in graph.nearest(n, stored))
        is_own = first == snapshot.raw.parent_snapshot_id
        properties[f"{PARENT}{number}"] = None if is_own else format_ids([first])
        properties[f"{MERGED}{number}"] = format_ids(sorted(nearest - older - {first}))
    return properties


def _stored_name(backend: Backend, uri: str, dataset: str) -> str:
    """Find the name under which a dataset is stored here, or will be once it is cloned.

    A clone keeps a name that no new dataset here would get, as `Orders` or `sales.orders`.
    """
    stored, text = backend.catalog.stored_name(dataset), dataset.strip()
    if stored == text or backend.catalog.find_stored(stored):
        return stored
    index, _ = RemoteStore(backend.settings, uri, text).read_index()
    return stored if index is None else text


def _missing_snapshots(
    table: Table | None, index: RemoteIndex, graph: CommitGraph, tips: list[int]
) -> set[int]:
    """Find the snapshots to download: the tips and their ancestors that the table lacks.

    The search stops at a snapshot that is here, since gc has removed what lay behind it on purpose.
    Only one that was fetched without its parents is looked behind.
    """
    if table is not None:
        unfinished = shallow_snapshots(table) & table.snapshots.keys() & index.snapshots.keys()
        tips = tips + [parent for n in unfinished for parent in index.snapshots[n].parents]
    return graph.reach(tips, stop=table.snapshots if table else ())


def _mend_links(backend: Backend, name: str, index: RemoteIndex) -> Table:
    """Commit the links that `mended_links` finds for the table as it is now."""
    table = backend.catalog.load(name)
    (graph := CommitGraph(table, index)).add_removed(table)
    links = mended_links(table, index, graph, ())
    return apply_ref_changes(backend.catalog, table, RefChanges(properties=links))


def _update_registry(
    backend: Backend, table: Table, index: RemoteIndex, remote: str | None, fetched: Collection[int]
) -> list[str]:
    """Bring the registry up to date after a fetch, and return warnings.

    The versions have landed by now, so a storage failure is only a warning.
    """
    try:
        taken = description_to_take(table, backend.registry.entry(table.name), index, remote or "")
        backend.registry.record(table, taken.values.get("description"), taken.values.get("tags"))
        index_fetched(backend.settings, table, fetched)
        for name in {table.name, *backend.registry.referring_to(table.name)}:
            store_constraints(backend, name)
        if remote and (changes := RefChanges(properties=taken.properties)).updates(table):
            retry_on_conflict(
                lambda: apply_ref_changes(
                    backend.catalog, backend.catalog.load(table.name), changes
                )
            )
    except StorageError as error:
        return [f"The versions are stored, but the description and tags are not. {error.cause}"]
    return taken.warnings


def _first_parent(snapshot: Snapshot, index: RemoteIndex, stored: Collection[int]) -> int | None:
    """Follow a snapshot's first parents, as the remote knows them, to the nearest stored one."""
    parent = snapshot.raw.parent_snapshot_id
    if parent not in stored and parent not in index.snapshots:
        parent = _indexed_parent(index, snapshot.id)
    while parent is not None and parent not in stored:
        parent = _indexed_parent(index, parent)
    return parent


def _indexed_parent(index: RemoteIndex, number: int) -> int | None:
    listed = index.snapshots.get(number)
    return listed.parents[0] if listed and listed.parents else None
