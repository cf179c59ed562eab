"""The facts that lineage events are made from. A commit's snapshot holds all of its own."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from odvs.provenance import Provenance, RunStamp, provenance_of
from odvs.settings import Settings
from odvs.storage.metadata.table import Snapshot

# Stored in place of the table's location, which a clone or a moved home does not share.
OWN_LOCATION = "."


@dataclass(frozen=True)
class RunProgress:
    """What is known so far of a run's rows. `report` is JSON, to pass between processes."""

    source: str | None = None
    report: Mapping[str, Any] = field(default_factory=dict)
    contract: Mapping[str, Any] | None = None
    # The label of each column by its name.
    columns: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def provenance(self) -> Provenance:
        """The report, parsed."""
        return Provenance.model_validate(self.report)

    @classmethod
    def stored_in(cls, snapshot: Snapshot) -> "RunProgress":
        """Read what a snapshot records of the run that made it. Another engine's has nothing."""
        if (metadata := snapshot.commit_metadata) is None:
            return cls()
        columns = {column.name: column.label for column in snapshot.columns}
        return cls(None, metadata.provenance, metadata.rules.contract, columns)


def stamp_of(settings: Settings, snapshot: Snapshot) -> RunStamp:
    """Find the run that made a snapshot. One that stores none gets the same one every time."""
    table, provenance = snapshot.table, provenance_of(snapshot)
    stamp = provenance.lineage or RunStamp(
        run_id=str(uuid.uuid5(table.raw.metadata.table_uuid, str(snapshot.id))),
        job=job_name(settings, table.name, "commit" if snapshot.commit_metadata else "external"),
        location=OWN_LOCATION,
    )
    location = table.raw.location() if stamp.location == OWN_LOCATION else stamp.location
    started = stamp.started or provenance.ingested_at or timestamp_text(snapshot.time)
    return stamp.model_copy(update={"location": location, "started": started})


def job_name(settings: Settings, table: str, operation: str) -> str:
    """Name the OpenLineage job that does this operation to this dataset."""
    return f"{settings.scope}.{table}.{operation}"


def timestamp_text(moment: datetime | None = None) -> str:
    """Write a time, by default now, in ISO 8601 to the millisecond."""
    return (moment or datetime.now(UTC)).isoformat(timespec="milliseconds")
