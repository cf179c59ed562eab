"""Holds: tags that keep from gc what a lock file pins, or what a pipeline has read."""

import hashlib
import os
import re
import socket
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from odvs.errors import StorageError
from odvs.provenance import Derivation
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.metadata.table import INPUT, PIN, Table
from odvs.storage.write.refs import change_refs, retry_on_conflict
from odvs.versions.revisions import unexpired


def hold(catalog: TableCatalog, lock: Path, dataset: str, snapshot_id: int) -> str | None:
    """Tag a snapshot for a lock file, so that gc keeps it. Returns the hold's name if it is new."""
    name = f"{_hold_prefix(lock)}{snapshot_id}"

    def attempt() -> str | None:
        table = catalog.load(dataset)
        if name in table.holds:
            return None
        # An expired snapshot that is not yet removed comes back with the tag.
        snapshot = table.snapshots.get(snapshot_id) or unexpired(table, snapshot_id)
        change_refs(catalog, table, tags={name: snapshot})
        return name

    return retry_on_conflict(attempt)


def release(catalog: TableCatalog, lock: Path, dataset: str) -> list[str]:
    """Remove all of a lock file's holds on a dataset, and return their names."""
    return remove_holds(catalog, dataset, pins_of(catalog.load(dataset), lock))


def remove_holds(catalog: TableCatalog, dataset: str, names: Collection[str]) -> list[str]:
    """Remove the named holds from a dataset, and return the names of those that it had."""

    def attempt() -> list[str]:
        table = catalog.load(dataset)
        if present := [name for name in names if name in table.holds]:
            change_refs(catalog, table, remove=present)
        return present

    return retry_on_conflict(attempt) if names else []


def pins_of(table: Table, lock: Path | None = None) -> dict[str, int]:
    """Map the names of a table's pin holds to snapshot ids: those of one lock file, or of all."""
    start = PIN if lock is None else _hold_prefix(lock)
    return {name: number for name, number in sorted(table.holds.items()) if name.startswith(start)}


def hold_inputs(
    catalog: TableCatalog, output: str, snapshot_id: int, derivation: Derivation
) -> None:
    """Tag the snapshots from which a commit of `output` was derived, so that gc keeps them."""

    def attempt(dataset: str, held: int) -> None:
        table, (*within, called) = catalog.load(dataset), catalog.identifier(output)
        # The output is named as seen from the held table, so that gc finds it whichever namespace
        # is the store's.
        if within != list(catalog.identifier(table.name)[:-1]):
            called = ".".join([*within, called])
        name = f"{INPUT}{called}@{snapshot_id}@{held}"
        if name not in table.holds:
            # An expired snapshot that is not yet removed comes back with the tag.
            snapshot = table.snapshots.get(held) or unexpired(table, held)
            change_refs(catalog, table, tags={name: snapshot})

    for read in derivation.inputs:
        retry_on_conflict(partial(attempt, read.dataset, read.snapshot_id))


def release_inputs(catalog: TableCatalog, table: Table) -> Table:
    """Remove a table's input holds whose derived commits are gone, and return the new table.

    If a table that may have such a commit cannot be loaded, all the holds stay.
    """
    holds = {name: name.split("@")[1:3] for name in table.holds if name.startswith(INPUT)}
    needed = {snapshot for _, snapshot in holds.values()}
    own = catalog.namespace_of(table.name).name
    outputs = {(output.rpartition(".")[0] or own, output) for output, _ in holds.values()}
    likely = {catalog.name_of(within, output.rpartition(".")[2]) for within, output in outputs}
    # A dataset may have been renamed, so the others are searched too.
    namespaces = {own, *(within for within, _ in outputs)} if holds else ()
    names = [name for within in namespaces for name in catalog.names(catalog.namespace(within))]
    for dataset in sorted(names, key=lambda name: name not in likely):
        if not needed:
            break
        others, unloadable = catalog.load_each([dataset])
        if unloadable:
            # The table that cannot be loaded may be the output.
            return table
        needed -= {str(number) for other in others for number in other.snapshots}
    gone = [name for name, (_, snapshot) in holds.items() if snapshot in needed]
    return catalog.load(table.name) if remove_holds(catalog, table.name, gone) else table


def find_table_with_snapshot(catalog: TableCatalog, dataset: str, snapshot_id: int) -> Table | None:
    """Find the table that has a snapshot: the dataset's own or, after a rename, another.

    Only the dataset's namespace is searched. Returns None if no table has it.
    """
    if (table := catalog.find(dataset)) and snapshot_id in table.snapshots:
        return table
    for name in catalog.names(catalog.namespace_of(dataset)):
        # Another dataset's damage is no fault of this one.
        with suppress(StorageError):
            if (table := catalog.find_stored(name)) and snapshot_id in table.snapshots:
                return table
    return None


def _hold_prefix(lock: Path) -> str:
    """Return the prefix of the names of a lock file's holds.

    It comes from the file's host and path and not its content, so that a copy cannot release the
    original's holds.
    """
    place = hashlib.sha256(os.fsencode(f"{socket.gethostname()}\0{lock}")).hexdigest()
    folder = re.sub(r"[^A-Za-z0-9]+", "-", lock.parent.name)[:40]
    return f"{PIN}{folder}-{place[:12]}@"
