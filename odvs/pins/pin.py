"""`odvs pin` and `odvs unpin`, and resolving a dataset's name through a lock file."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from odvs.backend import Backend
from odvs.errors import InputError, NotFoundError
from odvs.maintenance.holds import find_table_with_snapshot, hold, pins_of, release, remove_holds
from odvs.names import listed, quoted, refers_to, suggestion, table_name
from odvs.pins.lock_file import Pin, editing_lock_file, read_lock, write_lock
from odvs.remotes.config import choose_remote
from odvs.results import Result
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.metadata.table import Snapshot
from odvs.versions.fingerprint import fingerprint, remember_fingerprint
from odvs.versions.revisions import resolve_in, split_revision


class Pinned(Result):
    """The report of `pin` or `unpin`: the entries written or removed, and the holds released."""

    lock: str
    pins: list[Pin]
    released: list[str]
    warnings: list[str]


def pin(backend: Backend, revisions: Sequence[str], lock: Path, remote: str | None) -> Pinned:
    """Write revisions into a lock file, and hold their snapshots so that gc keeps them.

    Earlier pins stay held, since older commits of the project still have them in the file.
    """
    catalog, chosen = backend.catalog, _resolve_pins(backend, revisions)
    named = None if remote is None else choose_remote(backend, remote).uri
    with editing_lock_file(lock):
        old = read_lock(lock, missing_ok=True)
        chosen = {_lock_key(catalog, name, old): entry for name, entry in chosen.items()}
        for name, entry in chosen.items():
            uri = named or (old[name].remote if name in old else None) or _shared_remote(backend)
            chosen[name] = entry.model_copy(update={"dataset": name, "remote": uri})
        # The holds come before the file, so that a crash can leave a hold too many but never one
        # too few.
        made: dict[str, str | None] = {}
        try:
            for name, entry in chosen.items():
                made[name] = hold(catalog, lock, name, entry.snapshot_id)
                remember_fingerprint(backend, name, entry.snapshot_id, entry.fingerprint)
            write_lock(lock, old | chosen)
        except Exception:
            for name, new in made.items():
                remove_holds(catalog, name, [new] if new else [])
            raise
    return Pinned(lock=str(lock), pins=list(chosen.values()), released=[], warnings=[])


def unpin(backend: Backend, datasets: Sequence[str], lock: Path, named: str | None) -> Pinned:
    """Remove datasets from a lock file, and release all its holds on them.

    Without `datasets`, that is all that the file has. If `named` is given, only that hold is
    released, and the file is left alone.
    """
    catalog = backend.catalog
    if named is not None:
        released = _release_named(catalog, datasets, named)
        return Pinned(lock=str(lock), pins=[], released=released, warnings=[])
    with editing_lock_file(lock):
        old = read_lock(lock, missing_ok=bool(datasets))
        entries = (_entry_name(catalog, given, old) for given in datasets)
        names = list(dict.fromkeys(entries)) or list(old)
        tables = {name: table for name in names if (table := catalog.find(name))}
        for given in datasets:
            # A hold may have outlasted its entry, or the whole file.
            name = _entry_name(catalog, given, old)
            catalog.refuse_namesake(
                given if _lock_key(catalog, given, old) == name else given.rpartition("@")[0]
            )
            if name not in old and not (name in tables and pins_of(tables[name], lock)):
                raise _not_pinned(given, lock, old, "")
        if gone := [old[name] for name in names if name in old]:
            write_lock(lock, {name: entry for name, entry in old.items() if name not in names})
        released = [held for name in tables for held in release(catalog, lock, name)]
    warnings = [
        f"Another lock file still holds that snapshot of {entry.dataset}. If its project has moved "
        f"or is gone, run: odvs unpin {entry.dataset} --hold {held}"
        for entry in gone
        if entry.dataset in tables
        for held, number in pins_of(tables[entry.dataset]).items()
        if number == entry.snapshot_id and held not in released
    ]
    return Pinned(lock=str(lock), pins=gone, released=released, warnings=warnings)


def pinned_revision(catalog: TableCatalog, lock: Path | None, revision: str) -> str:
    """Turn a dataset's bare name into `DATASET@SNAPSHOT_ID`, as the lock file pins it.

    A revision with an @ is returned as it is, and so is any without a lock file. A name that has no
    pin raises NotFoundError.
    """
    if lock is None or not isinstance(revision, str):
        return revision
    pins, dataset = read_lock(lock), revision.rpartition("@")[0]
    # A dataset's own name may hold an @.
    if dataset.strip() and (catalog.find(dataset) or _lock_key(catalog, dataset, pins) in pins):
        return revision
    if (entry := pins.get(_lock_key(catalog, revision, pins))) is None:
        remedy = "odvs pin adds one, and DATASET@HEAD reads the newest commit without a pin."
        raise _not_pinned(revision, lock, pins, remedy)
    snapshot = pinned_snapshot(catalog, entry)
    if not refers_to(revision, entry.dataset, snapshot.table.display_name):
        raise _not_pinned(revision, lock, pins, "")
    if str(snapshot.id) in snapshot.table.tags | snapshot.table.branches:
        raise InputError(f"A version or branch of {entry.dataset} is named {snapshot.id}.")
    return f"{snapshot.table.name}@{snapshot.id}"


def pinned_snapshot(catalog: TableCatalog, entry: Pin) -> Snapshot:
    """Find the snapshot that a pin names, even after a rename, or raise NotFoundError."""
    table = find_table_with_snapshot(catalog, entry.dataset, entry.snapshot_id) or catalog.find(
        entry.dataset
    )
    snapshot = table.snapshots.get(entry.snapshot_id) if table else None
    if snapshot is None or snapshot.expired:
        version = f" ({quoted(entry.version)})" if entry.version else ""
        lacks = "has no such dataset" if table is None else "does not have it, or it has expired"
        raise NotFoundError(
            f"The lock file pins snapshot {entry.snapshot_id}{version} of {entry.dataset}, but "
            f"this store {lacks}.",
            f"Fetch it from {entry.remote or 'a remote'} with odvs sync, or pin another.",
        )
    return snapshot


def _shared_remote(backend: Backend) -> str | None:
    """Return the default remote's URI if it is on S3, or else None.

    A folder's path may mean nothing on another machine.
    """
    try:
        uri = choose_remote(backend, None).uri
    except NotFoundError:
        return None
    return uri if uri.startswith("s3://") else None


def _resolve_pins(backend: Backend, revisions: Sequence[str]) -> dict[str, Pin]:
    """Resolve revisions into pins without a remote, by dataset. Each dataset may have only one."""
    if not revisions:
        raise InputError("There is nothing to pin.", "Name a revision, such as orders@v1.")
    chosen: dict[str, Pin] = {}
    for revision in revisions:
        table, expression = split_revision(backend.catalog, revision)
        snapshot = resolve_in(table, expression)
        if table.name in chosen and chosen[table.name].snapshot_id != snapshot.id:
            raise InputError(
                f"A lock file pins one revision of {quoted(table.display_name)}.",
                "Put the other in a second file with --lock.",
            )
        chosen[table.name] = Pin(
            dataset=table.name,
            version=expression if expression in table.tags else next(iter(snapshot.versions), None),
            snapshot_id=snapshot.id,
            fingerprint=fingerprint(backend, snapshot),
        )
    return chosen


def _lock_key(catalog: TableCatalog, dataset: str, pins: Mapping[str, Pin]) -> str:
    """Return the name under which a lock file has, or would have, a dataset's entry.

    The store may not have its table or namespace yet.
    """
    if dataset in pins and not catalog.find(dataset):
        return dataset
    stored = catalog.stored_name(dataset)
    # An entry has its namespace if it was written under another ODVS_ICEBERG_DB.
    full = ".".join(catalog.identifier(stored))
    return full if stored not in pins and full in pins else stored


def _entry_name(catalog: TableCatalog, given: str, pins: Mapping[str, Pin]) -> str:
    """Return the entry's name for a dataset given alone, or with its pinned version or id."""
    if not isinstance(given, str):
        raise InputError(f"{given!r} is not a dataset.", 'Give text, such as "orders".')
    dataset, _, expression = given.rpartition("@")
    entry = pins.get(_lock_key(catalog, dataset, pins)) if dataset.strip() else None
    is_pinned = entry is not None and expression in (entry.version, str(entry.snapshot_id))
    return _lock_key(catalog, dataset if is_pinned else given, pins)


def _release_named(catalog: TableCatalog, datasets: Sequence[str], name: str) -> list[str]:
    """Release one pin hold by its name, whichever lock file made it."""
    if len(datasets) != 1:
        raise InputError("--hold needs the one dataset that has the hold.")
    table = catalog.load(_entry_name(catalog, datasets[0], {}))
    if name not in (known := pins_of(table)):
        raise NotFoundError(
            f"Dataset {quoted(table.display_name)} has no hold {quoted(name)}.",
            f"It has {listed(known) or 'none'}.",
        )
    return remove_holds(catalog, table.name, [name])


def _not_pinned(given: str, lock: Path, pins: Mapping[str, Pin], remedy: str) -> NotFoundError:
    """Build the error for a dataset that the lock file does not pin, with those that it does."""
    known = f"{suggestion(table_name(given), pins)}It pins {listed(pins) or 'nothing'}."
    return NotFoundError(f"{lock} has no pin of {quoted(given)}.", f"{known} {remedy}".strip())
