"""How a commit came about: the report that it gives, and the provenance that it stores.

Storage keeps a provenance as JSON in the commit's metadata file. `provenance_of` reads it back.
"""

import textwrap
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError, field_validator
from pydantic_core import from_json, to_json

from odvs.errors import NewerFormatError
from odvs.names import quoted
from odvs.results import Result, SnapshotId
from odvs.sources.manifest import SourceFile
from odvs.storage.metadata.table import Snapshot

# Begins the place of a row that the dataset has already.
STORED_ROW = "the stored row"
# The rules of a contract that bound a change, and not the version that results.
MAX_REMOVED, MAX_CHANGED, MAX_DRIFT = "max_removed_fraction", "max_changed_fraction", "max_drift"
_MESSAGE_LENGTH = 200


class Sample(Result):
    """One row that breaks a rule: where it is, and the value at fault."""

    place: str
    value: str | None
    # The first cells of its row, cut short.
    row: dict[str, str | None] = {}


class RuleFailure(Result):
    """A rule of a contract, or a constraint, that failed, with a count and sample rows."""

    rule: str
    column: str | None
    severity: Literal["error", "warning"]
    count: int
    message: str
    samples: list[Sample] = []

    @property
    def in_stored_rows(self) -> bool:
        """Whether one of the samples is a row that the dataset had before this commit."""
        return any(sample.place.startswith(STORED_ROW) for sample in self.samples)

    @property
    def is_about_change(self) -> bool:
        """Whether the rule bounds the size of a change, and not the version that results."""
        return self.rule in (MAX_REMOVED, MAX_CHANGED, MAX_DRIFT)

    def __str__(self) -> str:
        subject = "" if self.column is None else f"{quoted(self.column)} "
        lines = [f"{subject}{self.rule}: {self.message}"]
        for sample in self.samples:
            value = "null" if sample.value is None else quoted(sample.value)
            lines.append(f"    {sample.place}: {value}")
        return "\n".join(lines)


class Validation(Result):
    """The outcome of checking a contract and constraints: how many rules, and which failed."""

    rules: int
    failures: list[RuleFailure]

    @property
    def errors(self) -> list[RuleFailure]:
        """The failures that stop a commit, as opposed to the warnings."""
        return [failure for failure in self.failures if failure.severity == "error"]


class SchemaChange(Result):
    """One change to a dataset's columns, with the old and new type or name.

    `annotated` is a change of the logical type alone, as of a zone or of class names.
    """

    change: Literal[
        "added", "dropped", "renamed", "widened", "retyped", "typed", "annotated", "reordered"
    ]
    column: str | None = None
    old: str | None = None
    new: str | None = None

    def __str__(self) -> str:
        if self.column is None:
            return "reordered the columns"
        what = " to ".join(part for part in (self.old, self.new) if part)
        return f"{self.change} {quoted(self.column)} ({what})"


class TransformReport(Result):
    """What one cleaning transform of an ingest changed.

    `changed` counts the headers, cells, rows or columns that `unit` names.
    """

    name: str
    changed: int
    unit: str
    details: dict[str, str | int] = {}


class SourceColumn(Result):
    """A column as a Python transform was given it. `type` is its Arrow type, serialized."""

    name: str
    label: str
    type: str
    spelling: str | None = None


class PythonTransformReport(Result):
    """The user's function that made a commit's rows, and the SHA-256 of its source.

    The name is only a record, and is never imported.
    """

    function: str
    sha256: str
    rows_given: int
    rows_returned: int
    # The next source is read in these, since the dataset's columns are the function's.
    source_columns: list[SourceColumn]


class CodecResult(Result):
    """The size and speed of one compression codec on a sample of rows."""

    codec: str
    bytes: int
    ratio: float
    write_seconds: float
    read_seconds: float
    write_mb_per_second: float
    read_mb_per_second: float


class Benchmark(Result):
    """A comparison of the compression codecs on a sample of rows, with the one recommended.

    Ratios and speeds are relative to `raw_bytes`, the sample's size as Arrow.
    """

    sample_rows: int
    raw_bytes: int
    codecs: list[CodecResult]
    recommendation: str
    reason: str
    dataset: str | None = None
    step_seconds: dict[str, float] | None = None


class InputRead(Result):
    """The commit of one dataset that was read. `dataset` is its stored name."""

    dataset: str
    snapshot_id: SnapshotId
    version: str | None
    window: str | None = None


class Derivation(Result):
    """What a commit's rows were made from: the datasets that were read, and the SQL if any.

    `columns` gives the dataset and column that each column of the result comes from.
    """

    sql: str | None
    inputs: list[InputRead]
    columns: dict[str, list[tuple[str, str]]]
    # The columns that it used in any way, by the revision that it asked for. None is all.
    reads: dict[str, list[str] | None] = {}
    # The steps and inputs, if a pipeline made the rows.
    recipe: dict[str, Any] | None = None
    # The value of each parameter that the query has, as JSON spells it.
    parameters: dict[str, Any] = {}

    @property
    def sql_as_message(self) -> str:
        """The SQL on one short line, which is the message of a statement that is given none."""
        return textwrap.shorten(self.sql or "", _MESSAGE_LENGTH, placeholder=" …")

    @field_validator("parameters")
    @classmethod
    def _as_json(cls, given: dict[str, Any]) -> Any:
        """Convert the parameters to JSON values, as they will read back once stored."""
        return from_json(to_json(given, bytes_mode="hex", inf_nan_mode="strings", fallback=str))


class Report(Result):
    """What an ingest read, cleaned, dropped and checked.

    `rows_read` is the sum of `rows_kept` and the duplicate, empty and stale rows, unless a
    Python transform has changed the number of rows.
    """

    sources: list[SourceFile]
    derivation: Derivation | None = None
    ingested_at: str
    transforms: list[TransformReport] = []
    python_transform: PythonTransformReport | None = None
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

    @property
    def is_query_result(self) -> bool:
        """Whether a query or a pipeline made the rows, as opposed to a file or a user's frame."""
        return self.derivation is not None and self.derivation.sql is not None


class RunStamp(BaseModel):
    """The identity of an OpenLineage run.

    A commit stores it, so that the run's events can be made again.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    run_id: str
    job: str
    # The job's namespace, if its events were sent anywhere at the time.
    namespace: str | None = None
    started: str | None = None
    # The table's location, unless the run found no table.
    location: str | None = None
    parent_run_id: str | None = None
    parent_job: str | None = None


class Provenance(Report):
    """What a commit stores about how it was made.

    Every field has a default, since what is stored differs by action and by release. A compaction
    stores the provenance of the commit before it.
    """

    sources: list[SourceFile] = []
    ingested_at: str = ""
    rows_read: int = 0
    rows_kept: int = 0
    schema_changes: list[SchemaChange] = []
    # Whether the rows were added to the head's.
    incremental: bool = False
    # Of an ingest: the engine that ran it, and the path, glob or URI that it was given.
    engine: str | None = None
    source: str | None = None
    # The description and tags that the commit was given, from which a registry can be rebuilt.
    description: str | None = None
    tags: Sequence[str] | None = None
    lineage: RunStamp | None = None

    def to_record(self) -> dict[str, JsonValue]:
        """Return the JSON to store, without the optional parts that the commit lacks."""
        optional = ("engine", "description", "tags", "python_transform")
        absent = {name for name in optional if getattr(self, name) is None}
        record = self.model_dump(mode="json", exclude={*absent, "lineage"})
        if self.lineage is not None:
            record["lineage"] = self.lineage.model_dump(exclude_none=True)
        return record


def provenance_of(snapshot: Snapshot | None) -> Provenance:
    """Read how a commit was made from its metadata.

    The result is empty for no commit, for another engine's, or if the metadata is lost.
    """
    metadata = snapshot.commit_metadata if snapshot else None
    try:
        return Provenance.model_validate(metadata.provenance if metadata else {})
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise NewerFormatError(
            f"A commit records a value for {field} that this release does not know.",
            "A later release has written it. Upgrade ODVS.",
        ) from None
