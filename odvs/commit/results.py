"""What a commit reports. Front ends render these, and `to_dict` gives the JSON."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import field_validator
from pydantic_core import from_json, to_json

from odvs.contracts.results import Validation
from odvs.results import Result, SnapshotId
from odvs.schema.evolution import SchemaChange
from odvs.sources.manifest import SourceFile


class TransformReport(Result):
    """`changed` counts the headers, cells, rows or columns that `unit` names."""

    name: str
    changed: int
    unit: str
    details: dict[str, str | int] = {}


class CodecResult(Result):
    codec: str
    bytes: int
    ratio: float
    write_seconds: float
    read_seconds: float
    write_mb_per_second: float
    read_mb_per_second: float


class Benchmark(Result):
    """Ratios and speeds are relative to `raw_bytes`, the sample's size as Arrow."""

    sample_rows: int
    raw_bytes: int
    codecs: list[CodecResult]
    recommendation: str
    reason: str
    dataset: str | None = None
    step_seconds: dict[str, float] | None = None


class InputRead(Result):
    """One dataset as a query read it. `dataset` is its stored name."""

    dataset: str
    snapshot_id: SnapshotId
    version: str | None
    window: str | None = None


class Derivation(Result):
    """`columns` gives the dataset and column that each column of the result comes from."""

    sql: str
    inputs: list[InputRead]
    columns: dict[str, list[tuple[str, str]]]
    # The columns that it used in any way, by the revision that it asked for. None is all.
    reads: dict[str, list[str] | None] = {}
    # The steps and inputs, if a pipeline made the rows.
    recipe: dict[str, Any] | None = None
    # The value of each parameter that the query has, as JSON spells it.
    parameters: dict[str, Any] = {}

    @field_validator("parameters")
    @classmethod
    def _as_json(cls, given: dict[str, Any]) -> Any:
        return from_json(to_json(given, bytes_mode="hex", inf_nan_mode="strings", fallback=str))


class Report(Result):
    """What became of a delivery: `rows_read` = `rows_kept` + duplicates + empty + stale rows."""

    sources: list[SourceFile]
    derivation: Derivation | None = None
    ingested_at: str
    transforms: list[TransformReport] = []
    # For each column, the cells that were read as null because of the word that they held.
    null_words: dict[str, int] = {}
    rows_read: int
    rows_kept: int
    duplicates: int = 0
    empty_rows: int = 0
    stale_rows: int = 0
    validation: Validation | None = None
    benchmark: Benchmark | None = None
    warnings: list[str] = []


class CommitResult(Report):
    """`status` is `unchanged` when an existing snapshot has this content already."""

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
    # Of data and delete files.
    bytes_written: int


@dataclass(frozen=True)
class Counts:
    added: int
    removed: int = 0
    changed: int = 0
    duplicates: int = 0
    stale: int = 0
