"""`sync`: get exactly the snapshots of a lock file, and prove that they are the pinned ones."""

from pathlib import Path

from odvs.backend import Backend
from odvs.errors import NotFoundError, StorageError
from odvs.maintenance.holds import hold, table_with
from odvs.maintenance.verify import verify
from odvs.pins.lock_file import Pin, read_lock
from odvs.remotes.config import choose
from odvs.remotes.fetch import fetch_snapshots
from odvs.results import Result


class Synced(Result):
    """Every one of `pins` is here and proved. `fetched` names those that were not here before."""

    lock: str
    pins: list[Pin]
    fetched: list[str]


def sync(backend: Backend, lock: Path, remote: str | None) -> Synced:
    """`remote` stands in for the one that an entry names."""
    catalog, pins, fetched = backend.catalog, read_lock(lock), []
    for name, pin in pins.items():
        if (table := table_with(catalog, name, pin.snapshot_id)) is None:
            table = fetch_snapshots(backend, name, _uri(backend, pin, remote), [pin.snapshot_id])
            fetched.append(name)
        # Held first, so that gc cannot take it during the proof.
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
    if remote is None and pin.remote is not None:
        return pin.remote
    try:
        return choose(backend, remote).uri
    except NotFoundError as error:
        raise NotFoundError(
            f"{pin.dataset} has to be fetched. {error.cause}", error.remedy
        ) from None
