"""`odvs sync`: getting the snapshots of a lock file, and proving that they are the pinned ones."""

from pathlib import Path

from odvs.backend import Backend
from odvs.errors import NotFoundError, StorageError
from odvs.maintenance.holds import find_table_with_snapshot, hold
from odvs.maintenance.verify import verify
from odvs.pins.lock_file import Pin, read_lock
from odvs.remotes.config import choose_remote
from odvs.remotes.fetch import fetch_snapshots
from odvs.results import Result


class Synced(Result):
    """The report of `sync`.

    Every one of `pins` is here and verified, and `fetched` names the datasets that had to be
    downloaded.
    """

    lock: str
    pins: list[Pin]
    fetched: list[str]


def sync(backend: Backend, lock: Path, remote: str | None) -> Synced:
    """Fetch a lock file's missing snapshots, hold them all, and verify their fingerprints.

    `remote` stands in for the one that an entry names.
    """
    catalog, pins, fetched = backend.catalog, read_lock(lock), []
    for name, pin in pins.items():
        if (table := find_table_with_snapshot(catalog, name, pin.snapshot_id)) is None:
            table = fetch_snapshots(backend, name, _uri(backend, pin, remote), [pin.snapshot_id])
            fetched.append(name)
        # The snapshot is held first, so that gc cannot take it while it is verified.
        hold(catalog, lock, table.name, pin.snapshot_id)
        found = verify(backend, table.snapshots[pin.snapshot_id]).fingerprint
        if found != pin.fingerprint:
            raise StorageError(
                f"Snapshot {pin.snapshot_id} of {name} has the fingerprint {found}, but "
                f"{lock.name} has {pin.fingerprint}.",
                "These are not the rows that were pinned. Check the lock file and the remote.",
            )
    return Synced(lock=str(lock), pins=list(pins.values()), fetched=fetched)


def _uri(backend: Backend, pin: Pin, remote: str | None) -> str:
    """Choose where to fetch a pin from: the given remote, the pin's own, or the default one."""
    if remote is None and pin.remote is not None:
        return pin.remote
    try:
        return choose_remote(backend, remote).uri
    except NotFoundError as error:
        raise NotFoundError(
            f"{pin.dataset} has to be fetched. {error.cause}", error.remedy
        ) from None
