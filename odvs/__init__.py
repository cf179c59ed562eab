"""ODVS: version control for tables, on plain Apache Iceberg.

Start with `odvs.open`, which returns a `Store` with a method for each command:

    store = odvs.open()
    store.dataset("orders").commit(frame, version="v1", key=["order_id"])
    frame = store.read("orders@v1").to_pandas()

To find your way in the source, read store.py first: each method leads to its feature's package.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from odvs.errors import (
    CommitOutcomeUnknownError,
    ConflictError,
    InputError,
    MissingExtraError,
    NotFoundError,
    OdvsError,
    ReadOnlyError,
    RejectedError,
    RetirementWarning,
    StorageError,
)

if TYPE_CHECKING:
    from odvs.client import RegisteredDataset, RegistryClient
    from odvs.commit.results import CommitResult
    from odvs.contracts.results import ContractError
    from odvs.dataset import Dataset
    from odvs.drift.results import ColumnDrift
    from odvs.lineage.history import LineageSent
    from odvs.maintenance.results import Collected, Compacted, Repaired, UpkeepError, Verified
    from odvs.pins.pin import Pinned
    from odvs.pins.sync import Synced
    from odvs.provenance import Benchmark
    from odvs.remotes.results import BranchState, Remote, Transfer
    from odvs.sql.result import QueryResult
    from odvs.sql.statements.commit import StatementResult
    from odvs.store import Store, open
    from odvs.versions.blame.api import KeyBlame
    from odvs.versions.blame.results import Blame
    from odvs.versions.changes.api import ChangePage, Changes, ChangesExported
    from odvs.versions.diff.result import Diff
    from odvs.versions.export import Exported
    from odvs.versions.log import Info, LogEntry
    from odvs.versions.read import Version
    from odvs.versions.refs import Ref
    from odvs.versions.results import MergeResult
    from odvs.versions.working_copy.checkout import CheckedOut
    from odvs.versions.working_copy.commit import Committed
    from odvs.versions.working_copy.status import FileStatus

__all__ = [
    "Benchmark",
    "Blame",
    "BranchState",
    "ChangePage",
    "Changes",
    "ChangesExported",
    "CheckedOut",
    "Collected",
    "ColumnDrift",
    "CommitOutcomeUnknownError",
    "CommitResult",
    "Committed",
    "Compacted",
    "ConflictError",
    "ContractError",
    "Dataset",
    "Diff",
    "Exported",
    "FileStatus",
    "Info",
    "InputError",
    "KeyBlame",
    "LineageSent",
    "LogEntry",
    "MergeResult",
    "MissingExtraError",
    "NotFoundError",
    "OdvsError",
    "Pinned",
    "QueryResult",
    "ReadOnlyError",
    "Ref",
    "RegisteredDataset",
    "RegistryClient",
    "RejectedError",
    "Remote",
    "Repaired",
    "RetirementWarning",
    "StatementResult",
    "StorageError",
    "Store",
    "Synced",
    "Transfer",
    "UpkeepError",
    "Verified",
    "Version",
    "open",
]

# Arrow and pyiceberg take a second to import, which `odvs --help` must not pay.
_LOADED_ON_USE = {
    "odvs.client": ["RegisteredDataset", "RegistryClient"],
    "odvs.commit.results": ["CommitResult"],
    "odvs.contracts.results": ["ContractError"],
    "odvs.dataset": ["Dataset"],
    "odvs.drift.results": ["ColumnDrift"],
    "odvs.lineage.history": ["LineageSent"],
    "odvs.maintenance.results": ["Collected", "Compacted", "Repaired", "UpkeepError", "Verified"],
    "odvs.pins.pin": ["Pinned"],
    "odvs.pins.sync": ["Synced"],
    "odvs.provenance": ["Benchmark"],
    "odvs.remotes.results": ["BranchState", "Remote", "Transfer"],
    "odvs.sql.result": ["QueryResult"],
    "odvs.sql.statements.commit": ["StatementResult"],
    "odvs.store": ["Store", "open"],
    "odvs.versions.blame.api": ["KeyBlame"],
    "odvs.versions.blame.results": ["Blame"],
    "odvs.versions.changes.api": ["ChangePage", "Changes", "ChangesExported"],
    "odvs.versions.diff.result": ["Diff"],
    "odvs.versions.export": ["Exported"],
    "odvs.versions.results": ["MergeResult"],
    "odvs.versions.log": ["Info", "LogEntry"],
    "odvs.versions.read": ["Version"],
    "odvs.versions.refs": ["Ref"],
    "odvs.versions.working_copy.checkout": ["CheckedOut"],
    "odvs.versions.working_copy.commit": ["Committed"],
    "odvs.versions.working_copy.status": ["FileStatus"],
}


def __getattr__(name: str) -> Any:
    """Import a public name from its module, or look up `__version__`, when it is asked for."""
    if name == "__version__":
        from importlib.metadata import version

        return version("odvs")
    for module, names in _LOADED_ON_USE.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'odvs' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
