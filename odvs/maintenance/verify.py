"""`odvs verify`: checking that every file of a revision is as it was written."""

from odvs.backend import Backend
from odvs.columnar.threads import in_parallel
from odvs.maintenance.results import FileFault, UpkeepError, Verified
from odvs.names import counted
from odvs.storage.maintenance.inventory import (
    CHANGED,
    MISSING,
    Inventory,
    SnapshotFiles,
    StoredFile,
    sha256_of,
    unreadable,
)
from odvs.storage.metadata.table import Snapshot
from odvs.versions.fingerprint import fingerprint

# Taking the inventory has read and checked the other kinds.
_UNREAD = ("order layer", "tombstone file", "data file", "delete file")
_ORDER_LOST = "Its rows are whole, but their order was lost, and odvs repair has written it off."


def verify(backend: Backend, snapshot: Snapshot) -> Verified:
    """Check every file of a snapshot against its recorded SHA-256 and size.

    Damage raises UpkeepError, so a fingerprint that is returned has been proved.
    """
    needed = Inventory().take(snapshot.table, [snapshot])
    recorded = {file.location: needed.recorded_hash(file) for file in list(needed.files.values())}
    found = _check_contents(backend, needed, recorded)
    faults = [
        FileFault(location=location, kind=needed.files[location].kind, problem=problem)
        for location, problem in sorted(needed.faults.items())
    ]
    report = Verified(
        dataset=snapshot.table.display_name,
        version=next(iter(snapshot.versions), None),
        snapshot_id=snapshot.id,
        fingerprint=None if faults else fingerprint(backend, snapshot, found),
        files=len(needed.files),
        faults=faults,
        unrecorded=sorted(location for location, sha256 in recorded.items() if sha256 is None),
        warnings=[_ORDER_LOST] if not faults and snapshot.order_lost else [],
    )
    if faults:
        raise _damage(report)
    return report


def _check_contents(
    backend: Backend, needed: SnapshotFiles, recorded: dict[str, str | None]
) -> dict[str, str]:
    """Hash the files that the inventory has not read, and return each SHA-256 by location.

    What is missing or does not match is added to `needed.faults`.
    """
    files, found = [file for file in needed.files.values() if file.kind in _UNREAD], {}

    def check(file: StoredFile) -> str | None:
        try:
            found[file.location], size = sha256_of(needed.table.files, file.location)
        except OSError as error:
            return MISSING if isinstance(error, FileNotFoundError) else unreadable(error)
        if recorded[file.location] not in (None, found[file.location]):
            return CHANGED
        return None if file.size in (None, size) else "it does not have the recorded size"

    with backend.workspace().track("Verifying", sum(file.size or 0 for file in files)) as advance:
        for file, problem in zip(files, in_parallel(check, files), strict=True):
            needed.faults |= {file.location: problem} if problem else {}
            advance(file.size or 0)
    return found


def _damage(report: Verified) -> UpkeepError:
    """Build the error that lists a report's faults and says how to mend them."""
    lines = "".join(f"\n  {f.kind} {f.location}: {f.problem}" for f in report.faults)
    remedy = "Restore each from a backup of the warehouse."
    if any(fault.kind not in _UNREAD for fault in report.faults):
        remedy += " Then verify again: what a damaged record or manifest lists was not checked."
    if any(fault.kind in ("record", "order layer") for fault in report.faults):
        remedy += " If a record or order layer has no backup, odvs repair goes on without it."
    if any(fault.kind == "tombstone file" for fault in report.faults):
        remedy += " If a tombstone file has no backup, odvs repair goes on without it."
    return UpkeepError(
        f"{report.dataset}@{report.version or report.snapshot_id} has "
        f"{counted(len(report.faults), 'missing or damaged file')}:{lines}",
        remedy,
        report,
    )
