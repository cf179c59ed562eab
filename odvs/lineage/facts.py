"""What events are made from. For a commit that landed, its snapshot holds all of it."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

from odvs.lineage.destination import job_namespace
from odvs.settings import Settings
from odvs.storage.metadata.table import Snapshot

# The stamp's place in a commit's provenance.
STAMP_KEY = "lineage"
# Stored in place of the table's location, which a clone or a moved home does not share.
OWN_LOCATION = "."


class Stamp(BaseModel):
    """Who a run is. A commit stores it, so that its events can be made again."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    run_id: str
    job: str
    # The job's, if it was sent anywhere at the time.
    namespace: str | None = None
    started: str | None = None
    # Of the table, unless the run found none.
    location: str | None = None
    parent_run_id: str | None = None
    parent_job: str | None = None

    @property
    def job_namespace(self) -> str:
        return self.namespace or job_namespace()


@dataclass(frozen=True)
class Delivery:
    """What is known so far of the rows. `report` is a commit's report, as JSON has it."""

    source: str | None = None
    report: Mapping[str, Any] = field(default_factory=dict)
    contract: Mapping[str, Any] | None = None
    # The label of each column by its name.
    columns: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def stored_in(cls, snapshot: Snapshot) -> "Delivery":
        if (record := snapshot.record) is None:
            return cls()
        columns = {column.name: column.label for column in snapshot.columns}
        return cls(None, record.provenance, record.rules.contract, columns)


def stamp_of(settings: Settings, snapshot: Snapshot) -> Stamp:
    """A snapshot that has none, such as another engine's, gets the same one every time."""
    table, provenance = snapshot.table, snapshot.record.provenance if snapshot.record else {}
    stated = provenance.get(STAMP_KEY) or {
        "run_id": str(uuid.uuid5(table.raw.metadata.table_uuid, str(snapshot.id))),
        "job": job_name(settings, table.name, "commit" if snapshot.record else "external"),
        "location": OWN_LOCATION,
    }
    if stated.get("location") == OWN_LOCATION:
        stated = stated | {"location": table.raw.location()}
    started = provenance.get("ingested_at") or as_text(snapshot.time)
    return Stamp.model_validate({"started": started} | stated)


def job_name(settings: Settings, table: str, operation: str) -> str:
    return f"{settings.scope}.{table}.{operation}"


def as_text(moment: datetime | None = None) -> str:
    """Now, by default."""
    return (moment or datetime.now(UTC)).isoformat(timespec="milliseconds")
