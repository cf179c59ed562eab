"""One dataset's table as it stood when it was loaded: its refs and snapshots."""

import json
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import pairwise
from typing import Any

from pyiceberg import table as iceberg
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import snapshots
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.name_mapping import MappedField
from pyiceberg.table.refs import SnapshotRefType

from odvs.errors import StorageError
from odvs.names import given_name, qualifier, quoted
from odvs.storage.files.table_files import MissingFileError, TableFiles
from odvs.storage.metadata.ancestry import Inherited, Links, bridged, built_on, read_inherited
from odvs.storage.metadata.commit_metadata import (
    CommitMetadata,
    OrderLayer,
    SnapshotSummary,
    check_format,
)
from odvs.storage.metadata.expiry import PARENT, Expiry
from odvs.storage.metadata.kept_majors import KeptMajorProperty, after_other_engine, kept_majors
from odvs.storage.metadata.schemas import Column, columns_of

MAIN = "main"
FORMAT_KEY = "odvs.format"
RECORD_KEY = "odvs.record"
RECORD_HASH_KEY = "odvs.record-sha256"
NAME_PROPERTY = "odvs.name"
# Marks a table of another engine once ODVS has renamed it, and so given it the property above.
FOREIGN_PROPERTY = "odvs.foreign"
# When a snapshot was first made, in milliseconds, if that was in another warehouse.
TIME_KEY = "odvs.time"
# Begins the property that keeps a deleted version's name taken.
DELETED_VERSION = "odvs.deleted-version."
# Begins the hold on a remote's branch, which goes on as REMOTE/BRANCH.
REMOTE_BRANCH = "remote@"
# Begins the hold of a lock file.
PIN = "pin@"
# Begins the property by which a repair writes off a record or order layer. Its path follows.
LOST = "odvs.lost."


class Table:
    def __init__(self, name: str, raw: iceberg.Table) -> None:
        check_format(raw.properties.get(FORMAT_KEY), name)
        self.name = name
        self.raw = raw
        self.files = TableFiles(raw.io, raw.location())
        shown = raw.properties.get(NAME_PROPERTY, name)
        # With its namespace, so that it leads back to this table.
        self.display_name: str = given_name(name, shown) if qualifier(name) else shown
        self.is_foreign = is_foreign(raw.properties)
        self.metadata_location: str = raw.metadata_location
        self.sequence_number: int = raw.metadata.next_sequence_number() - 1
        # ODVS's own refs, such as pins. No version or branch can have an @ in its name.
        self.holds = {n: r.snapshot_id for n, r in raw.metadata.refs.items() if "@" in n}
        refs = [(name, ref) for name, ref in raw.metadata.refs.items() if name not in self.holds]
        self.tags = {
            n: r.snapshot_id for n, r in refs if r.snapshot_ref_type == SnapshotRefType.TAG
        }
        self.branches = {name: ref.snapshot_id for name, ref in refs if name not in self.tags}
        # Also those that have expired and wait for removal. No snapshot's parents are among them.
        self.snapshots = {s.snapshot_id: Snapshot(self, s) for s in raw.metadata.snapshots}
        self.expiry = Expiry(name, raw.metadata)
        # The paths of the records and order layers that were looked for in vain since the load.
        self.missing: list[str] = []
        self._records: dict[int, CommitMetadata] = {}

    def __reduce__(self) -> tuple[object, ...]:
        """For Spark's executors, which read its files and never ask the catalog."""
        return _without_catalog, (self.name, self.raw.metadata, self.metadata_location, self.files)

    def ref(self, name: str) -> "Snapshot | None":
        number = self.tags.get(name, self.branches.get(name, self.holds.get(REMOTE_BRANCH + name)))
        return None if number is None else self.snapshots[number]

    @property
    def deleted_versions(self) -> set[str]:
        names = (name for name in self.raw.properties if name.startswith(DELETED_VERSION))
        return {name.removeprefix(DELETED_VERSION) for name in names}

    @cached_property
    def kept_majors(self) -> dict[int, KeptMajorProperty]:
        return kept_majors(self.raw.properties)

    def kept_on(self, branch: str | None) -> KeptMajorProperty | None:
        """The old major that this branch keeps, if the branch exists."""
        found = (kept for kept in self.kept_majors.values() if kept.branch == branch)
        return next(found, None) if branch != MAIN and branch in self.branches else None

    @cached_property
    def inherited(self) -> list[Inherited]:
        return read_inherited(self.raw.properties)

    @cached_property
    def record_files(self) -> dict[int, tuple[str, str]]:
        """The path and SHA-256 of each commit's record, also of removed ones that left theirs."""
        own = {
            number: (snapshot.raw_summary[RECORD_KEY], snapshot.raw_summary[RECORD_HASH_KEY])
            for number, snapshot in self.snapshots.items()
            if RECORD_KEY in snapshot.raw_summary
        }
        inherited = {entry.snapshot_id: (entry.path, entry.sha256) for entry in self.inherited}
        return inherited | self.expiry.kept_records | own

    @cached_property
    def lost(self) -> dict[str, list[str] | None]:
        """The paths that a repair has written off, each with the key that it could recover."""
        marks = (item for item in self.raw.properties.items() if item[0].startswith(LOST))
        return {name.removeprefix(LOST): json.loads(text)["key"] for name, text in marks}

    def read_record(self, snapshot_id: int | None) -> CommitMetadata | None:
        """Read a commit's record, unless it has none or a repair has written it off."""
        number = snapshot_id or 0
        if (stored := self.record_files.get(number)) is None or stored[0] in self.lost:
            return None
        if number not in self._records:
            self.know_record(number, self.files.read(*stored))
        return self._records[number]

    def record_of(self, snapshot_id: int | None) -> CommitMetadata | None:
        """Read a commit's record, and go on without one that is missing."""
        try:
            return self.read_record(snapshot_id)
        except MissingFileError:
            self.note_missing(self.record_files[snapshot_id or 0][0])
            return None

    def know_record(self, snapshot_id: int, content: bytes) -> None:
        """Remember a record, so that its writer need not read it back."""
        self._records[snapshot_id] = CommitMetadata.model_validate_json(content)

    def note_missing(self, path: str) -> None:
        """Warn of the first record or order layer that is missing. The rows can still be read."""
        self.missing.append(path)
        if len(self.missing) == 1:
            logging.getLogger("odvs").warning("Warning: %s", self._unrepaired())

    def refuse_unrepaired(self) -> None:
        """Refuse a change that was prepared without a missing record or order layer."""
        if self.missing:
            raise self._unrepaired()

    def _unrepaired(self) -> StorageError:
        path = self.missing[0]
        held = "its key, contract, labels and types" if path.endswith(".json") else "the row order"
        return StorageError(
            f"Dataset {quoted(self.display_name)} lacks the file {self.files.absolute(path)}. Its "
            f"rows can be read, but maybe not in their order: that file held {held}.",
            "Restore the file from a backup of the warehouse, or run odvs repair to go on without "
            "it. Until then the dataset takes no commit.",
        )

    @cached_property
    def name_mapping(self) -> list[MappedField]:
        """The field ids of the names in files that were added without ids."""
        return list(self.raw.name_mapping() or ())

    @cached_property
    def specs(self) -> dict[int, PartitionSpec]:
        return self.raw.specs()

    @cached_property
    def tags_by_snapshot(self) -> dict[int, list[str]]:
        names: dict[int, list[str]] = {}
        for name, number in self.tags.items():
            names.setdefault(number, []).append(name)
        return names


@dataclass(frozen=True, eq=False)
class Snapshot:
    table: Table
    raw: snapshots.Snapshot
    # Set where its rows are wanted in another schema than its own, or under another's rules.
    read_in: Schema | None = None
    ruled_by: "Snapshot | None" = None

    def in_schema(self, schema: Schema) -> "Snapshot":
        """The same rows, as that schema reads them."""
        return self if schema == self.schema else replace(self, read_in=schema)

    def or_rules_of(self, other: "Snapshot") -> "Snapshot":
        """Take the rules of `other` if its own are lost, since unknown rules are not none."""
        return replace(self, ruled_by=other) if self.rules_lost else self

    @property
    def id(self) -> int:
        return self.raw.snapshot_id

    @property
    def parent(self) -> "Snapshot | None":
        """The nearest one that has not expired."""
        return self.table.snapshots.get(self._links.parent or 0)

    @property
    def parents(self) -> list["Snapshot"]:
        """Its parent, then a merge's second one. After expired merges there can be more."""
        return [self.table.snapshots[number] for number in self._links.parents]

    @property
    def parent_expired(self) -> bool:
        """Whether its difference from `parent` includes the changes of commits that are gone."""
        relinked = f"{PARENT}{self.id}" in self.table.raw.properties
        return relinked or self._links.parent != self.raw.parent_snapshot_id

    @property
    def expired(self) -> bool:
        return self.id in self.table.expiry.marks

    @cached_property
    def _links(self) -> Links:
        return bridged(self.table.expiry.graph, self.id, self.table.expiry.marks)

    @property
    def time(self) -> datetime:
        return moment_of(int(self.raw_summary.get(TIME_KEY, self.raw.timestamp_ms)))

    @property
    def raw_summary(self) -> dict[str, str]:
        return self.raw.summary.additional_properties if self.raw.summary else {}

    @property
    def operation(self) -> str | None:
        return self.raw.summary.operation.value if self.raw.summary else None

    @property
    def versions(self) -> list[str]:
        """Its names, the one that it was committed under first."""
        first = self.summary.version if self.summary else None
        return sorted(self.table.tags_by_snapshot.get(self.id, []), key=lambda n: (n != first, n))

    def ancestry(self) -> Iterator["Snapshot"]:
        """Itself, then its parent, and so on."""
        snapshot: Snapshot | None = self
        while snapshot is not None:
            yield snapshot
            snapshot = snapshot.parent

    def reachable(self) -> set[int]:
        """The ids of itself and of every snapshot before it, through either parent."""
        found, waiting = {self.id}, [self]
        while waiting:
            fresh = [parent for parent in waiting.pop().parents if parent.id not in found]
            found.update(parent.id for parent in fresh)
            waiting += fresh
        return found

    @cached_property
    def summary(self) -> SnapshotSummary | None:
        """None for a snapshot that another engine made."""
        check_format(self.raw_summary.get(FORMAT_KEY), self.table.name)
        return (
            SnapshotSummary.from_summary(self.raw_summary)
            if RECORD_KEY in self.raw_summary
            else None
        )

    @cached_property
    def commit_metadata(self) -> CommitMetadata | None:
        """None for another engine's snapshot, and for one whose record is lost."""
        return self.table.record_of(self.id) if self.summary else None

    @property
    def layers(self) -> tuple[OrderLayer, ...]:
        """Those of its row order. Spark and other engines store none, and one may be lost."""
        layers = self.commit_metadata.order if self.commit_metadata else ()
        return () if any(layer.path in self.table.lost for layer in layers) else layers

    @property
    def order_lost(self) -> bool:
        """Whether its record is lost, or a repair has written off a layer of its row order."""
        record = self.commit_metadata
        return self.summary is not None and (record is None or record.order != self.layers)

    @property
    def rules_lost(self) -> bool:
        """Whether the record with its rules is lost."""
        owner = next(self.rule_givers(), None)
        return owner is not None and self.table.record_of(owner) is None

    @property
    def recovered_key(self) -> list[str] | None:
        """The key that a repair found for it, if the record with its rules is lost."""
        owner = next(self.rule_givers(), None)
        return self.table.lost.get(self.table.record_files[owner][0]) if owner else None

    @cached_property
    def nearest_record(self) -> CommitMetadata | None:
        """Its own record, or the one that it inherits."""
        return next(filter(None, map(self.table.record_of, self.rule_givers())), None)

    def rule_givers(self) -> Iterator[int]:
        """The ODVS commits from which it has its rules and types, the nearest first."""
        for oldest in self.ancestry():
            if oldest.summary is not None:
                yield oldest.id
        # Another engine may have expired the commits before the oldest.
        table, number = self.table, oldest.raw.sequence_number or 0
        earlier = [entry for entry in table.inherited if entry.sequence_number < number]
        branches = {entry.branch for entry in earlier} & table.branches.keys()
        lines = {b: table.snapshots[table.branches[b]].ancestry() for b in branches}
        own = {b for b, line in lines.items() if any(made.id == self.id for made in line)}
        chosen = own if own and MAIN not in own else {MAIN}
        if oldest.summary is not None:
            yield from (entry.snapshot_id for entry in reversed(earlier) if entry.branch in chosen)
            return
        # It may also have fast-forwarded to another branch, and then dropped that.
        found = [e for e in earlier if e.branch in chosen or e.snapshot_id in oldest._built_on]
        dropped = [entry for entry in earlier if entry.branch not in table.branches]
        fields = {field.field_id for field in oldest.schema.fields}
        for entry in reversed(found or dropped):
            # A table that was replaced by one with other columns starts afresh.
            record = table.record_of(entry.snapshot_id)
            if record is None or any(column.field_id in fields for column in record.columns):
                yield entry.snapshot_id

    @cached_property
    def _built_on(self) -> set[int]:
        return built_on(self.raw, self.table.raw.io)

    @property
    def sources(self) -> list[dict[str, Any]]:
        """The manifest's entry for each file or frame that this very commit read."""
        return (
            list(self.commit_metadata.provenance.get("sources", [])) if self.commit_metadata else []
        )

    @property
    def arrow_metadata(self) -> dict[str, str]:
        """That of the table as a whole, which another engine's snapshot inherits."""
        return self.nearest_record.rules.metadata if self.nearest_record else {}

    @property
    def schema_version(self) -> str:
        """Another engine stores none, so its snapshots go on from the last one that has one."""
        number, line = "1.0", []
        for snapshot in self.ancestry():
            line.append(snapshot)
            if snapshot.summary:
                number = snapshot.summary.schema_version
                break
        for old, new in pairwise(reversed(line)):
            if old.raw.schema_id != new.raw.schema_id:
                number = after_other_engine(number, old.schema, new.schema)
        return number

    @property
    def schema(self) -> Schema:
        if self.read_in is not None:
            return self.read_in
        metadata, number = self.table.raw.metadata, self.raw.schema_id
        return (None if number is None else metadata.schema_by_id(number)) or metadata.schema()

    @cached_property
    def columns(self) -> list[Column]:
        return self.columns_in(self.schema)

    def columns_in(self, schema: Schema) -> list[Column]:
        record = self.nearest_record
        own = self.commit_metadata is not None
        return columns_of(schema, record.columns if record else (), own)


def is_foreign(properties: Mapping[str, str]) -> bool:
    """Whether another engine made the table, so that its settings are not ODVS's to choose."""
    return NAME_PROPERTY not in properties or FOREIGN_PROPERTY in properties


def _without_catalog(name: str, metadata: TableMetadata, location: str, files: TableFiles) -> Table:
    return Table(
        name, iceberg.StaticTable((name,), metadata, location, files.io, NoopCatalog(name))
    )


def moment_of(milliseconds: int) -> datetime:
    seconds, rest = divmod(milliseconds, 1000)
    return datetime.fromtimestamp(seconds, UTC).replace(microsecond=rest * 1000)
