"""Which of a table's snapshots gc keeps."""

import math
import re
from dataclasses import dataclass

from pyiceberg.utils.properties import property_as_int

from odvs.errors import InputError
from odvs.names import quoted
from odvs.storage.metadata import expiry
from odvs.storage.metadata.ancestry import closure, commits_to_keep
from odvs.storage.metadata.table import Table

FOREVER = "forever"
_MIN_SNAPSHOTS = "history.expire.min-snapshots-to-keep"
_MAX_SNAPSHOT_AGE = "history.expire.max-snapshot-age-ms"
_SECONDS = {"h": 60 * 60, "d": 24 * 60 * 60, "w": 7 * 24 * 60 * 60}


@dataclass(frozen=True)
class RetentionPlan:
    """A table's snapshot ids, split into those that gc keeps, removes now, and removes later."""

    table: Table
    retention: str
    kept: set[int]
    # The unwanted snapshots: those to remove now, and those that readers may still be using.
    due: set[int]
    waiting: set[int]

    @classmethod
    def of(cls, table: Table, retention: str | None, at_once: bool) -> "RetentionPlan":
        """Decide which snapshots stay under `retention`, or else under the table's own.

        `at_once` makes all the others due without the day's wait. Marks of expiry play no part in
        what is kept, so a longer retention brings commits back.
        """
        retention = retention or table.raw.properties.get(expiry.RETENTION, FOREVER)
        graph, named, marks = table.expiry.graph, table.expiry.named, table.expiry.marks
        now, seconds = expiry.now(), retention_seconds(retention)
        # Another engine's users may roll forward again to a commit that they rolled back.
        log = table.raw.metadata.snapshot_log if table.is_foreign else ()
        tips = named | (graph.keys() & {entry.snapshot_id for entry in log})
        reached = closure(tips, lambda number: graph[number].parents)
        # A commit's time can be a little ahead of this clock.
        ages = {n: max(now - table.snapshots[n].recorded_at.timestamp(), 0) for n in reached}
        recent = {number for number, age in ages.items() if age < seconds}
        foreign = {number for number, s in table.snapshots.items() if s.summary is None}
        # Those users expire their own snapshots, and may have staged or rolled back some on
        # purpose.
        wanted = named | recent | _retained(table, now) | (foreign if table.is_foreign else set())
        # A commit whose metadata is lost inherits its rules too.
        foreign |= {n for n, (path, _) in table.commit_metadata_files.items() if path in table.lost}
        kept = commits_to_keep(graph, wanted, foreign)
        unwanted = graph.keys() - kept
        waited = {n for n, m in marks.items() if now - m.milliseconds / 1000 > expiry.WAIT_SECONDS}
        due = unwanted if at_once else unwanted & waited
        return cls(table, retention, kept, due, unwanted - due)

    @property
    def expiring(self) -> set[int]:
        """The unwanted snapshots that are not yet marked as expired."""
        return (self.due | self.waiting) - self.table.expiry.marks.keys()


def retention_seconds(text: str) -> float:
    """Parse a retention such as `12h`, `30d`, `4w` or `forever` into seconds."""
    if text == FOREVER:
        return math.inf
    if not (isinstance(text, str) and (found := re.fullmatch(r"([0-9]{1,6})([hdw])", text))):
        raise InputError(
            f"{quoted(text)} is no time for keeping unnamed commits.",
            "Give --keep-unnamed hours, days or weeks, as in 12h, 30d or 4w, or forever.",
        )
    return int(found[1]) * _SECONDS[found[2]]


def _retained(table: Table, now: float) -> set[int]:
    """Find the snapshots that Iceberg's retention settings for each branch promise to keep."""
    properties, kept = table.raw.properties, set()
    for name, tip in table.branches.items():
        ref = table.raw.metadata.refs[name]
        count = ref.min_snapshots_to_keep or property_as_int(properties, _MIN_SNAPSHOTS) or 0
        age = ref.max_snapshot_age_ms or property_as_int(properties, _MAX_SNAPSHOT_AGE) or 0
        for at, snapshot in enumerate(table.snapshots[tip].ancestry() if count or age else ()):
            if at < count or now * 1000 - snapshot.raw.timestamp_ms < age:
                kept.add(snapshot.id)
    return kept
