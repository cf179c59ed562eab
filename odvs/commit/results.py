"""What a commit reports. Front ends render these, and `to_dict` gives the JSON."""

from dataclasses import dataclass
from typing import Literal

from odvs import notebook
from odvs.names import counted
from odvs.provenance import Report, SchemaChange
from odvs.results import SnapshotId


class CommitResult(Report):
    """What a commit did: the snapshot that it ended on, and the rows and columns that changed.

    `status` is `unchanged` when an existing snapshot has this content already.
    """

    dataset: str
    table: str
    status: Literal["committed", "unchanged", "dry_run"]
    branch: str
    version: str | None
    snapshot_id: SnapshotId | None
    parent_id: SnapshotId | None
    rows: int
    added: int
    removed: int
    changed: int
    schema_version: str
    schema_changes: list[SchemaChange]
    # The size of the new data and delete files.
    bytes_written: int

    def _repr_html_(self) -> str:
        counts = f"{self.added:,} added, {self.removed:,} removed, {self.changed:,} changed"
        values = notebook.filled_fields(self)
        report = {name: values.pop(name) for name in Report.model_fields if name in values}
        said = ("dataset", "status", "rows", "added", "removed", "changed")
        return notebook.page(
            self.dataset,
            f"{self.status.replace('_', ' ')}: {counted(self.rows, 'row')}, {counts}",
            notebook.fields({name: value for name, value in values.items() if name not in said}),
            *(notebook.line(f"Warning: {warning}") for warning in self.warnings),
            notebook.folded("What was read and checked", notebook.fields(report)),
        )


@dataclass(frozen=True)
class RowCounts:
    """How many rows a commit adds, removes and changes, and how many delivered ones it drops.

    A stale row is one that loses to a newer row with its key.
    """

    added: int
    removed: int = 0
    changed: int = 0
    duplicates: int = 0
    stale: int = 0
