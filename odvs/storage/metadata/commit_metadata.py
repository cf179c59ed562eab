"""What ODVS stores about a commit, beyond what Iceberg does.

docs/reference/storage.md has the format.
"""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from odvs.errors import NewerFormatError
from odvs.ingest_options import DatasetRules, ReadRules

FORMAT = 2
# The action of a commit that changes only files.
COMPACT = "compact"
# The action of a commit that an UPDATE, DELETE, INSERT or MERGE made.
STATEMENT = "sql"
# The action of a commit that only records that the large changes before it are meant.
ACCEPT = "accept"
# The actions that neither add nor remove a row.
KEEPING_ROWS = (COMPACT, ACCEPT, "alter")
TOMBSTONES_SUFFIX = "-tombstones.parquet"


class _FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True)


class DatasetConfig(_FrozenModel, DatasetRules, ReadRules):
    """What a dataset remembers from one commit to the next. Columns go by stored name."""

    # The Arrow metadata of the whole table. Each character stands for one byte.
    metadata: dict[str, str] = Field(default_factory=dict)


class ColumnMetadata(_FrozenModel):
    """What a commit stores about one column, beyond its Iceberg field."""

    field_id: int
    name: str
    label: str
    # The column's first field id, which follows it when retyping gives it another.
    origin: int
    # The field ids within the column that have held no value, and so have no type yet.
    untyped: tuple[int, ...] = ()
    # By field id, the types that Iceberg's do not tell: json, uuid, durations and nanoseconds.
    types: dict[int, str] = {}
    logical: str | None = None
    spelling: str | None = None


class OrderLayer(_FrozenModel):
    """A reference to one file of a commit's row order.

    read/row_order.py has the format. `weight` estimates the file's size, in runs of rows.
    """

    path: str
    sha256: str
    weight: int


class TombstoneFile(_FrozenModel):
    """A reference to one file of a version's tombstones, which commit/tombstones.py reads."""

    path: str
    sha256: str
    rows: int
    # The names that the file's columns have in this commit. The last is the newest-by column.
    columns: tuple[str, ...]
    # The type and the greatest value of that column, if its values are counts of something.
    latest: tuple[str, int] | None = None


class CommitMetadata(_FrozenModel):
    """The JSON file of one commit: its columns, configuration, row order and provenance.

    The snapshot's summary names it, and messages call it the record. Paths are relative to the
    table.
    """

    format: int = FORMAT
    dataset: str
    columns: tuple[ColumnMetadata, ...]
    rules: DatasetConfig
    spec_id: int
    sort_order_id: int
    order: tuple[OrderLayer, ...]
    tombstones: tuple[TombstoneFile, ...] = ()
    # The SHA-256 of each file that this commit wrote.
    files: dict[str, str]
    # This stays plain JSON, so that reading rows never depends on its model, which is in
    # odvs/provenance.py.
    provenance: dict[str, Any]

    @property
    def sidecars(self) -> tuple[OrderLayer | TombstoneFile, ...]:
        """The other files of ODVS's own that the commit needs: order layers and tombstones."""
        return *self.order, *self.tombstones


class SnapshotSummary(_FrozenModel):
    """The part of a commit that the log shows.

    It is stored in Iceberg's snapshot summary, so a log opens no file.
    """

    version: str | None = None
    message: str | None = None
    author: str | None = None
    # The time that an imported commit was given, in milliseconds. Iceberg's own timestamp stays the
    # real one: its log must run forwards, and every engine's expiry goes by it.
    committed_at: int | None = None
    run_id: str | None = None
    # The only window whose rows the commit could change, and the delivery that it stores.
    window: str | None = None
    delivery: str | None = None
    # merge, revert, restore, undo, redo, apply, sql or compact; None for rows that were delivered.
    action: str | None = None
    # A merge's second parent, the commit that a revert undoes, or the one that is restored.
    other: int | None = None
    # True if it exceeds a bound of the contract, and its author allowed that.
    large_change: bool | None = None
    schema_version: str
    rows: int
    added: int
    removed: int
    changed: int
    duplicates: int

    def to_summary(self) -> dict[str, str]:
        """Convert the fields that are set to `odvs.*` entries of an Iceberg snapshot summary."""
        fields = self.model_dump(exclude_none=True)
        return {_summary_key(name): str(value) for name, value in fields.items()}

    @classmethod
    def from_summary(cls, summary: dict[str, str]) -> "SnapshotSummary":
        """Parse the `odvs.*` entries of an Iceberg snapshot summary."""
        return cls.model_validate({n: summary.get(_summary_key(n)) for n in cls.model_fields})


def imported_time(summary: Mapping[str, str]) -> int | None:
    """Read from an Iceberg snapshot summary the time that an imported commit was given, if any."""
    text = summary.get(_summary_key("committed_at"))
    return None if text is None else int(text)


def _summary_key(field: str) -> str:
    return "odvs." + field.replace("_", "-")


def check_format(number: str | None, dataset: str) -> None:
    """Refuse a dataset whose ODVS format number is newer than this release can read."""
    if number is not None and not (number.isdecimal() and int(number) <= FORMAT):
        raise NewerFormatError(
            f"Dataset {dataset} is in ODVS format {number}; this release reads up to {FORMAT}.",
            "Upgrade ODVS. Nothing was changed.",
        )
