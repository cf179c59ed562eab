"""The results that the methods of `store.pipelines` return."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from pydantic import Field, field_serializer

from odvs.io.yaml import format_yaml
from odvs.pipelines.definition import Definition
from odvs.provenance import InputRead
from odvs.results import Result, SnapshotId

State = Literal["waiting", "queued", "running", "succeeded", "failed", "cancelled"]
Trigger = Literal["schedule", "change", "request", "direct", "dagster"]

_DAEMON_TIMEOUT = timedelta(minutes=2)


class Pipeline(Result):
    """A saved pipeline.

    `key` is its stored name, and `revision` rises with each change to its definition. `upstream`
    maps each dataset that it publishes to the datasets that this depends on. If this release cannot
    read the definition, `definition` is null and `problem` says why.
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
        """Return the definition as YAML, to edit and pass to `update`.

        The text includes the revision, by which `update` notices someone else's change.
        """
        fields = self.definition.to_dict() if self.definition else {"name": self.name}
        return format_yaml({"revision": self.revision} | fields)


class Checked(Result):
    """The result of checking a pipeline's definition without saving it.

    `problems` prevent saving, and `warnings` do not. `upstream` maps each dataset that it would
    publish to the datasets that this depends on. `waiting_for` lists the inputs that do not exist
    yet.
    """

    valid: bool
    problems: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    upstream: dict[str, list[str]] = Field(default_factory=dict)
    waiting_for: list[str] = Field(default_factory=list)
    next_due: datetime | None = None


class PreviewColumn(Result):
    """A column of a step's result, with the dataset columns that its values come from."""

    name: str
    type: str
    # Each origin is a pair of a dataset's name and a column's.
    origins: list[tuple[str, str]]


class Preview(Result):
    """The first rows of a step's result, as text.

    `more` is true if further rows exist, and `inputs` lists the commits that were read.
    """

    step: str
    columns: list[PreviewColumn]
    rows: list[list[str | None]]
    more: bool
    inputs: list[InputRead]


class Published(Result):
    """What a pipeline's run committed to one dataset.

    `status` is `committed`, or `unchanged` if the dataset had these rows already. `rows` is the
    total, and `added`, `removed` and `changed` count the rows that differ from the commit before.
    """

    dataset: str
    snapshot_id: SnapshotId
    status: str
    rows: int
    added: int
    removed: int
    changed: int
    warnings: list[str] = Field(default_factory=list)


class PipelineRun(Result):
    """One run of a pipeline: what started it, its state, and what it read and published.

    `revision` is that of the definition which ran or, before the run starts, which was current when
    it fell due.
    """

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
    """The present state of a pipeline, with its latest runs, newest first.

    `problem` says why its definition would be refused now, and `checked_at` is when a daemon last
    looked at it.
    """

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
        """Whether the pipeline has work for a daemon, and none has looked at it for two minutes."""
        silent = not self.checked_at or datetime.now(UTC) - self.checked_at > _DAEMON_TIMEOUT
        return silent and bool(self.next_due or self.state in ("waiting", "queued"))


class Rebuilt(Result):
    """The result of building a version again from its recorded steps and inputs.

    `same` is true if the rebuilt rows have the version's fingerprint. `notes` name the steps whose
    application now comes from another package or release.
    """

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
