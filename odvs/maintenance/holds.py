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
from odvs.storage.metadata.table import PIN, Table
from odvs.storage.write.refs import change_refs, retry_on_conflict
from odvs.versions.revisions import unexpired

# It goes on as OUTPUT@ITS_SNAPSHOT@HELD_SNAPSHOT.
_INPUT = "input@"


def hold(catalog: TableCatalog, lock: Path, dataset: str, snapshot_id: int) -> str | None:
    """Hold a stored snapshot for this lock file. Returns the hold's name if it is new."""
    name = f"{_holder(lock)}{snapshot_id}"

    def attempt() -> str | None:
        table = catalog.load(dataset)
        if name in table.holds:
            return None
        # One that has expired and is not yet removed comes back with the tag.
        snapshot = table.snapshots.get(snapshot_id) or unexpired(table, snapshot_id)
        change_refs(catalog, table, tags={name: snapshot})
        return name

    return retry_on_conflict(attempt)


def release(catalog: TableCatalog, lock: Path, dataset: str) -> list[str]:
    """Remove all of this lock file's holds on the dataset."""
    return remove_holds(catalog, dataset, pins_of(catalog.load(dataset), lock))


def remove_holds(catalog: TableCatalog, dataset: str, names: Collection[str]) -> list[str]:
    def attempt() -> list[str]:
        table = catalog.load(dataset)
        if present := [name for name in names if name in table.holds]:
            change_refs(catalog, table, remove=present)
        return present

    return retry_on_conflict(attempt) if names else []


def pins_of(table: Table, lock: Path | None = None) -> dict[str, int]:
    """The snapshot of each hold: of that lock file, or of any."""
    start = PIN if lock is None else _holder(lock)
    return {name: number for name, number in sorted(table.holds.items()) if name.startswith(start)}


def _holder(lock: Path) -> str:
    """From the file's place and not its content, so that a copy cannot release the original's."""
    place = hashlib.sha256(os.fsencode(f"{socket.gethostname()}\0{lock}")).hexdigest()
    folder = re.sub(r"[^A-Za-z0-9]+", "-", lock.parent.name)[:40]
    return f"{PIN}{folder}-{place[:12]}@"


def hold_inputs(
    catalog: TableCatalog, output: str, snapshot_id: int, derivation: Derivation
) -> None:
    def attempt(dataset: str, held: int) -> None:
        table, (*within, called) = catalog.load(dataset), catalog.identifier(output)
        # As seen from the held table, so that gc finds it whichever namespace is the store's.
        if within != list(catalog.identifier(table.name)[:-1]):
            called = ".".join([*within, called])
        name = f"{_INPUT}{called}@{snapshot_id}@{held}"
        if name not in table.holds:
            # One that has expired and is not yet removed comes back with the tag.
            snapshot = table.snapshots.get(held) or unexpired(table, held)
            change_refs(catalog, table, tags={name: snapshot})

    for read in derivation.inputs:
        retry_on_conflict(partial(attempt, read.dataset, read.snapshot_id))


def release_inputs(catalog: TableCatalog, table: Table) -> Table:
    """Remove the table's holds for outputs that are gone. Returns it as it is then."""
    holds = {name: name.split("@")[1:3] for name in table.holds if name.startswith(_INPUT)}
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
            # It may be the output.
            return table
        needed -= {str(number) for other in others for number in other.snapshots}
    gone = [name for name, (_, snapshot) in holds.items() if snapshot in needed]
    return catalog.load(table.name) if remove_holds(catalog, table.name, gone) else table


def table_with(catalog: TableCatalog, dataset: str, snapshot_id: int) -> Table | None:
    """The table that has the snapshot: that dataset's, unless it was renamed."""
    if (table := catalog.find(dataset)) and snapshot_id in table.snapshots:
        return table
    for name in catalog.names(catalog.namespace_of(dataset)):
        # Another dataset's damage is no fault of this one.
        with suppress(StorageError):
            if (table := catalog.find_stored(name)) and snapshot_id in table.snapshots:
                return table
    return None
