"""The entry point for whatever writes a dataset.

    run = Run.begin(settings, catalog, "orders", "merge", table)
    run.start()
    ...  # store run.stamp_to_store() in the snapshot's provenance
    run.complete(snapshot_id)  # or run.fail(error)
    warnings = run.close()

None of it raises, and with no back end configured none of it costs anything.
"""

import re
import shlex
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from odvs.errors import OdvsError
from odvs.lineage.destination import job_namespace
from odvs.lineage.emitter import Emitter
from odvs.lineage.facts import OWN_LOCATION, RunProgress, job_name, stamp_of, timestamp_text
from odvs.names import quoted
from odvs.provenance import RunStamp
from odvs.settings import Settings
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.metadata.table import Table

if TYPE_CHECKING:
    from openlineage.client.event_v2 import RunEvent

    from odvs.lineage.events import CommitEvents

_QUOTED = re.compile(r"""["](?:\\.|[^"\\])*"|(?<!\w)'.*'""")


@dataclass
class Run:
    """The lineage reporting of one attempt to change a dataset.

    Keep `delivery` up to date, because a failure is reported with what it holds.
    """

    settings: Settings
    catalog: TableCatalog
    table: str
    stamp: RunStamp
    emitter: Emitter
    delivery: RunProgress = RunProgress()  # noqa: RUF009

    @classmethod
    def begin(
        cls,
        settings: Settings,
        catalog: TableCatalog,
        name: str,
        operation: str,
        table: Table | None,
        emitter: Emitter | None = None,
    ) -> "Run":
        """Make a run with a new id, and send nothing yet.

        `table` is the dataset as it stands, if it exists.
        """
        emitter = emitter or Emitter()
        stamp = RunStamp(
            run_id=str(uuid.uuid4()),
            job=job_name(settings, name, operation),
            namespace=job_namespace() if emitter.active else None,
            started=timestamp_text(),
            location=table.raw.location() if table else None,
        )
        return cls(settings, catalog, name, stamp, emitter)

    def stamp_to_store(self) -> RunStamp:
        """Give the stamp as a snapshot keeps it, without the table's location."""
        return self.stamp.model_copy(update={"location": self.stamp.location and OWN_LOCATION})

    def start(self) -> None:
        """Send the START event."""
        self._emit(lambda events: events.start())

    def complete(self, snapshot_id: int, version: str | None = None) -> None:
        """Send the COMPLETE event.

        The snapshot is this run's own, or one that had the content already.
        """

        def make(events: "CommitEvents") -> "RunEvent":
            snapshot = self.catalog.load(self.table).snapshots[snapshot_id]
            if stamp_of(self.settings, snapshot).run_id == self.stamp.run_id:
                return events.committed(snapshot)
            return events.unchanged(snapshot, self.delivery, version)

        self._emit(make)

    def fail(self, error: BaseException) -> None:
        """Send FAIL for an error, or ABORT for an interrupt."""
        self.end("FAIL" if isinstance(error, Exception) else "ABORT", self.explain(error))

    def explain(self, error: BaseException) -> str:
        """Word an error for the back end, without secrets or values from rows.

        Only ODVS's own messages are known to hold no secret, so any other error gives just its
        class. A contract's failures are also kept in `delivery`, for the event.
        """
        message = error.cause if isinstance(error, OdvsError) else type(error).__name__
        if validation := getattr(error, "validation", None):
            report = {**self.delivery.report, "validation": validation.to_dict()}
            self.delivery = replace(self.delivery, report=report)
            return _without_rows(message)
        names = {quoted(name) for pair in self.delivery.columns.items() for name in pair}
        # A message quotes the cell or key at fault, and the back end is not to see rows.
        return _QUOTED.sub(lambda text: text[0] if text[0] in names else '"…"', message)

    def end(self, state: str, message: str) -> None:
        """Send the event of a run that made no commit. `state` is FAIL or ABORT."""
        self._emit(lambda events: events.failed(state, self.delivery, message))

    def close(self) -> list[str]:
        """Wait briefly for the back end, and return a warning if it did not take every event."""
        trouble = self.emitter.close()
        return [not_sent_warning(trouble, self.table)] if trouble else []

    def _emit(self, make: Callable[["CommitEvents"], "RunEvent"]) -> None:
        """Queue the event that `make` builds. Nothing is imported unless there is a back end."""

        def made() -> "RunEvent":
            from odvs.lineage.events import CommitEvents

            return make(CommitEvents(self.settings, self.catalog, self.table, self.stamp))

        self.emitter.emit(made)


def emit_parent(
    emitter: Emitter,
    state: str,
    stamp: RunStamp,
    engine: tuple[str, str],
    tags: Mapping[str, str],
    message: str | None = None,
) -> None:
    """Send an event of an orchestrator's own run.

    `engine` is the orchestrator's name and version.
    """

    def make() -> "RunEvent":
        from odvs.lineage.events import orchestrator_event

        return orchestrator_event(state, stamp, engine, tags, message)

    emitter.emit(make)


def _without_rows(message: str) -> str:
    """Remove from a contract's error its sample rows, which are the lines indented furthest."""
    return "\n".join(line for line in message.split("\n") if not line.startswith("    "))


def not_sent_warning(trouble: str, table: str | None) -> str:
    """Word the warning that events were not sent, with the command that sends them again."""
    cause = f"The lineage back end did not take every event: {trouble}."
    if table is None:
        return cause
    return f"{cause} To send the dataset's commits again: odvs lineage send {shlex.quote(table)}"
