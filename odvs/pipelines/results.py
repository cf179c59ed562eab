"""What the operations on pipelines report."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from pydantic import Field, field_serializer

from odvs.io.yaml import format_yaml
from odvs.pipelines.definition import Definition
from odvs.provenance import InputRead
from odvs.results import Result, SnapshotId

State = Literal["waiting", "queued", "running", "succeeded", "failed", "cancelled"]
Trigger = Literal["schedule", "change", "request", "direct", "dagster"]

_DAEMON_SILENCE = timedelta(minutes=2)


class Pipeline(Result):
    """`key` is its stored name. `upstream` has the datasets behind each that it publishes.

    `definition` is None if this release cannot read it, and `problem` then says why.
    """

    name: str
    key: str
    revision: int
    paused: bool
    definition: Definition | None
    upstream: dict[str, list[str]]
    created_at: datetime
    updated_at: datetime
    updated_by: str | None
    problem: str | None = None
    warnings: list[str] = Field(default_factory=list)

    @field_serializer("definition", when_used="json")
    def _as_stored(self, definition: Definition | None) -> dict[str, Any] | None:
        return definition.to_dict() if definition else None

    def to_yaml(self) -> str:
        """With its revision, which `update` holds against the stored one."""
        fields = self.definition.to_dict() if self.definition else {"name": self.name}
        return format_yaml({"revision": self.revision} | fields)


class Checked(Result):
    """`problems` keep it from being saved. `waiting_for` is what a run would wait for now."""

    valid: bool
    problems: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    upstream: dict[str, list[str]] = Field(default_factory=dict)
    waiting_for: list[str] = Field(default_factory=list)
    next_due: datetime | None = None


class PreviewColumn(Result):
    name: str
    type: str
    # Each is a dataset and its column.
    origins: list[tuple[str, str]]


class Preview(Result):
    """The first rows of a step's result, as text. `more` says that there are others."""

    step: str
    columns: list[PreviewColumn]
    rows: list[list[str | None]]
    more: bool
    inputs: list[InputRead]


class Published(Result):
    """`status` is `unchanged` if the dataset had these rows already."""

    dataset: str
    snapshot_id: SnapshotId
    status: str
    rows: int
    added: int
    removed: int
    changed: int
    warnings: list[str] = Field(default_factory=list)


class PipelineRun(Result):
    """`revision` is that of the definition which ran, or which was current when it fell due."""

    id: str
    pipeline: str
    revision: int
    trigger: Trigger
    state: State
    due_at: datetime
    started_at: datetime | None = None
    ended_at: datetime | None = None
    waiting_for: list[str] = Field(default_factory=list)
    inputs: list[InputRead] = Field(default_factory=list)
    outputs: list[Published] = Field(default_factory=list)
    error: str | None = None
    dagster_run_id: str | None = None


class Status(Result):
    """`problem` is what would refuse it now. `checked_at` is when a daemon last looked at it."""

    name: str
    key: str
    revision: int
    state: Literal["idle", "paused", "waiting", "queued", "running", "failed", "broken"]
    paused: bool
    publishes: list[str]
    waiting_for: list[str]
    next_due: datetime | None
    problem: str | None
    checked_at: datetime | None
    runs: list[PipelineRun]

    @property
    def lacks_daemon(self) -> bool:
        """Whether it has work for a daemon, and none has looked at it lately."""
        silent = not self.checked_at or datetime.now(UTC) - self.checked_at > _DAEMON_SILENCE
        return silent and bool(self.next_due or self.state in ("waiting", "queued"))


class Rebuilt(Result):
    """`notes` say what has changed since, such as the version of an application."""

    dataset: str
    snapshot_id: SnapshotId
    pipeline: str
    revision: int
    inputs: list[InputRead]
    same: bool
    fingerprint: str
    rebuilt_fingerprint: str
    rows: int
    notes: list[str]
