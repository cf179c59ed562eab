"""`verify`: is every file of a revision as it was written?"""

from odvs.backend import Backend
from odvs.columnar.threads import in_parallel
from odvs.maintenance.results import Fault, UpkeepError, Verified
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
_UNREAD = ("order layer", "data file", "delete file")
_ORDER_LOST = "Its rows are whole, but their order was lost, and odvs repair has written it off."


def verify(backend: Backend, snapshot: Snapshot) -> Verified:
    """Raises UpkeepError for damage. So the fingerprint that it returns is proved."""
    stock = Inventory().take(snapshot.table, [snapshot])
    recorded = {file.location: stock.recorded_hash(file) for file in list(stock.files.values())}
    found = _check_contents(backend, stock, recorded)
    faults = [
        Fault(location=location, kind=stock.files[location].kind, problem=problem)
        for location, problem in sorted(stock.faults.items())
    ]
    report = Verified(
        dataset=snapshot.table.display_name,
        version=next(iter(snapshot.versions), None),
        snapshot_id=snapshot.id,
        fingerprint=None if faults else fingerprint(backend, snapshot, found),
        files=len(stock.files),
        faults=faults,
        unrecorded=sorted(location for location, sha256 in recorded.items() if sha256 is None),
        warnings=[_ORDER_LOST] if not faults and snapshot.order_lost else [],
    )
    if faults:
        raise _damage(report)
    return report


def _check_contents(
    backend: Backend, stock: SnapshotFiles, recorded: dict[str, str | None]
) -> dict[str, str]:
    """Adds to the stock's faults, and returns the SHA-256 of each file."""
    files, found = [file for file in stock.files.values() if file.kind in _UNREAD], {}

    def check(file: StoredFile) -> str | None:
        try:
            found[file.location], size = sha256_of(stock.table.files, file.location)
        except OSError as error:
            return MISSING if isinstance(error, FileNotFoundError) else unreadable(error)
        if recorded[file.location] not in (None, found[file.location]):
            return CHANGED
        return None if file.size in (None, size) else "it does not have the recorded size"

    with backend.workspace().track("Verifying", sum(file.size or 0 for file in files)) as advance:
        for file, problem in zip(files, in_parallel(check, files), strict=True):
            stock.faults |= {file.location: problem} if problem else {}
            advance(file.size or 0)
    return found


def _damage(report: Verified) -> UpkeepError:
    lines = "".join(f"\n  {f.kind} {f.location}: {f.problem}" for f in report.faults)
    remedy = "Restore each from a backup of the warehouse."
    if any(fault.kind not in _UNREAD for fault in report.faults):
        remedy += " Then verify again: what a damaged record or manifest lists was not checked."
    if any(fault.kind in ("record", "order layer") for fault in report.faults):
        remedy += " If a record or order layer has no backup, odvs repair goes on without it."
    return UpkeepError(
        f"{report.dataset}@{report.version or report.snapshot_id} has "
        f"{counted(len(report.faults), 'missing or damaged file')}:{lines}",
        remedy,
        report,
    )
