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

from odvs.errors import StorageError, damaged_property
from odvs.names import namespace_prefix, original_name, quoted
from odvs.storage.files.table_files import MissingFileError, TableFiles
from odvs.storage.metadata.ancestry import (
    CommitLinks,
    InheritedMetadata,
    links_skipping,
    named_ancestors,
    read_inherited,
)
from odvs.storage.metadata.commit_metadata import (
    CommitMetadata,
    OrderLayer,
    SnapshotSummary,
    TombstoneFile,
    check_format,
    imported_time,
)
from odvs.storage.metadata.expiry import PARENT, ExpiryState
from odvs.storage.metadata.kept_majors import (
    KeptMajorProperty,
    kept_majors,
    version_after_alteration,
)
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
# Begins the internal ref that tracks a remote's branch. REMOTE/BRANCH follows.
REMOTE_BRANCH = "remote@"
# Begins the internal ref that keeps a commit which a lock file pins.
PIN = "pin@"
# Begins the one that keeps a pipeline's input. OUTPUT@ITS_SNAPSHOT@HELD_SNAPSHOT follows.
INPUT = "input@"
# Begins the property by which a repair gives up a sidecar file as lost. Its path follows.
LOST = "odvs.lost."


class Table:
    """A dataset's Iceberg table as it stood when it was loaded, with its refs and snapshots.

    `raw` is pyiceberg's table. A commit gives a new Table, and leaves this one as it is.
    """

    def __init__(self, name: str, raw: iceberg.Table) -> None:
        check_format(raw.properties.get(FORMAT_KEY), name)
        self.name = name
        self.raw = raw
        self.files = TableFiles(raw.io, raw.location())
        shown = raw.properties.get(NAME_PROPERTY, name)
        # The name includes its namespace, so that it leads back to this table.
        self.display_name: str = original_name(name, shown) if namespace_prefix(name) else shown
        self.is_foreign = is_foreign(raw.properties)
        self.metadata_location: str = raw.metadata_location
        self.sequence_number: int = raw.metadata.next_sequence_number() - 1
        # Holds are ODVS's internal refs, such as pins. No version or branch has an @ in its name.
        self.holds = {n: r.snapshot_id for n, r in raw.metadata.refs.items() if "@" in n}
        refs = [(name, ref) for name, ref in raw.metadata.refs.items() if name not in self.holds]
        self.tags = {
            n: r.snapshot_id for n, r in refs if r.snapshot_ref_type == SnapshotRefType.TAG
        }
        self.branches = {name: ref.snapshot_id for name, ref in refs if name not in self.tags}
        # This includes expired snapshots that await removal, though `Snapshot.parent` skips them.
        self.snapshots = {s.snapshot_id: Snapshot(self, s) for s in raw.metadata.snapshots}
        self.expiry = ExpiryState(name, raw.metadata)
        # The paths of the commit metadata files and order layers found missing since the load.
        self.missing: list[str] = []
        self._commit_metadata: dict[int, CommitMetadata] = {}

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the table without its Iceberg catalog, which Spark's executors never ask."""
        return _without_catalog, (self.name, self.raw.metadata, self.metadata_location, self.files)

    def ref(self, name: str) -> "Snapshot | None":
        """Return the snapshot that a version, a branch or REMOTE/BRANCH points to, or None."""
        number = self.tags.get(name, self.branches.get(name, self.holds.get(REMOTE_BRANCH + name)))
        return None if number is None else self.snapshots[number]

    @property
    def deleted_versions(self) -> set[str]:
        """The names of deleted versions, which can never be used again."""
        names = (name for name in self.raw.properties if name.startswith(DELETED_VERSION))
        return {name.removeprefix(DELETED_VERSION) for name in names}

    @cached_property
    def kept_majors(self) -> dict[int, KeptMajorProperty]:
        """The old major schemas that are kept on branches, by major number."""
        return kept_majors(self.raw.properties)

    def kept_on(self, branch: str | None) -> KeptMajorProperty | None:
        """Return the old major schema that a branch keeps, if the branch exists and keeps one."""
        found = (kept for kept in self.kept_majors.values() if kept.branch == branch)
        return next(found, None) if branch != MAIN and branch in self.branches else None

    @cached_property
    def inherited(self) -> list[InheritedMetadata]:
        """The properties that name the commit metadata of each branch's moves, oldest first."""
        return read_inherited(self.raw.properties)

    @cached_property
    def commit_metadata_files(self) -> dict[int, tuple[str, str]]:
        """The path and SHA-256 of each commit's metadata file, by snapshot id.

        It includes removed commits whose file was kept.
        """
        own = {
            number: (snapshot.raw_summary[RECORD_KEY], snapshot.raw_summary[RECORD_HASH_KEY])
            for number, snapshot in self.snapshots.items()
            if RECORD_KEY in snapshot.raw_summary
        }
        inherited = {entry.snapshot_id: (entry.path, entry.sha256) for entry in self.inherited}
        return inherited | self.expiry.kept_records | own

    @cached_property
    def lost(self) -> dict[str, list[str] | None]:
        """The sidecar files that a repair gave up as lost, each with the key that it recovered."""
        marks = (item for item in self.raw.properties.items() if item[0].startswith(LOST))
        try:
            return {name.removeprefix(LOST): json.loads(text)["key"] for name, text in marks}
        except (ValueError, TypeError, KeyError):
            raise damaged_property(f"{LOST}FILE") from None

    def read_commit_metadata(self, snapshot_id: int | None) -> CommitMetadata | None:
        """Read a commit's metadata file, and raise MissingFileError if it is missing.

        Returns None if the commit has none, or a repair has given it up as lost.
        """
        number = snapshot_id or 0
        if (stored := self.commit_metadata_files.get(number)) is None or stored[0] in self.lost:
            return None
        if number not in self._commit_metadata:
            self.cache_commit_metadata(number, self.files.read(*stored))
        return self._commit_metadata[number]

    def find_commit_metadata(self, snapshot_id: int | None) -> CommitMetadata | None:
        """Read a commit's metadata file, or return None if there is none.

        A missing file is noted, which gives a warning and blocks commits.
        """
        try:
            return self.read_commit_metadata(snapshot_id)
        except MissingFileError:
            self.note_missing(self.commit_metadata_files[snapshot_id or 0][0])
            return None

    def cache_commit_metadata(self, snapshot_id: int, content: bytes) -> None:
        """Parse and cache a commit's metadata file, so that it need not be read again."""
        self._commit_metadata[snapshot_id] = CommitMetadata.model_validate_json(content)

    def note_missing(self, path: str) -> None:
        """Note that a commit metadata file or order layer is missing, and warn the first time.

        The rows can still be read.
        """
        self.missing.append(path)
        if len(self.missing) == 1:
            logging.getLogger("odvs").warning("Warning: %s", self._missing_file_error())

    def refuse_unrepaired(self) -> None:
        """Refuse a change if a commit metadata file or order layer has been found missing."""
        if self.missing:
            raise self._missing_file_error()

    def _missing_file_error(self) -> StorageError:
        """Build the error that names the first missing file, and says how to repair the table."""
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
        """Iceberg's mapping from names to field ids, for files that were added without ids."""
        return list(self.raw.name_mapping() or ())

    @cached_property
    def specs(self) -> dict[int, PartitionSpec]:
        """Every partition spec of the table, by id."""
        return self.raw.specs()

    @cached_property
    def tags_by_snapshot(self) -> dict[int, list[str]]:
        """The version names of each snapshot that has any, by snapshot id."""
        names: dict[int, list[str]] = {}
        for name, number in self.tags.items():
            names.setdefault(number, []).append(name)
        return names


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One commit of a table: Iceberg's snapshot (`raw`), with what ODVS stores about it."""

    table: Table
    raw: snapshots.Snapshot
    # Set where its rows are wanted in another schema than its own, or under another's rules.
    read_in: Schema | None = None
    ruled_by: "Snapshot | None" = None

    def in_schema(self, schema: Schema) -> "Snapshot":
        """Return this snapshot such that its rows are read in another schema."""
        return self if schema == self.schema else replace(self, read_in=schema)

    def or_rules_of(self, other: "Snapshot") -> "Snapshot":
        """Return this snapshot, under the configuration of `other` if its own is lost.

        Unknown rules must not be taken for no rules.
        """
        return replace(self, ruled_by=other) if self.rules_lost else self

    @property
    def id(self) -> int:
        """The snapshot id, which identifies the commit."""
        return self.raw.snapshot_id

    @property
    def parent(self) -> "Snapshot | None":
        """The nearest first-parent ancestor that has not expired, or None."""
        return self.table.snapshots.get(self._links.parent or 0)

    @property
    def parents(self) -> list["Snapshot"]:
        """The first parent, then a merge's second one. After expired merges there can be more."""
        return [self.table.snapshots[number] for number in self._links.parents]

    @property
    def parent_expired(self) -> bool:
        """Whether the original parent is gone, so that a diff from `parent` spans more commits."""
        relinked = f"{PARENT}{self.id}" in self.table.raw.properties
        return relinked or self._links.parent != self.raw.parent_snapshot_id

    @property
    def expired(self) -> bool:
        """Whether gc has marked this snapshot for removal."""
        return self.id in self.table.expiry.marks

    @cached_property
    def _links(self) -> CommitLinks:
        """The links to the nearest ancestors that have not expired."""
        return links_skipping(self.table.expiry.graph, self.id, self.table.expiry.marks)

    @property
    def time(self) -> datetime:
        """The commit's time as users see it: the one that it was given, or else `recorded_at`."""
        given = imported_time(self.raw_summary)
        return self.recorded_at if given is None else time_from_milliseconds(given)

    @property
    def recorded_at(self) -> datetime:
        """The time at which the commit was really made, even if that was in another store."""
        return time_from_milliseconds(int(self.raw_summary.get(TIME_KEY, self.raw.timestamp_ms)))

    @property
    def raw_summary(self) -> dict[str, str]:
        """The entries of Iceberg's snapshot summary, as text and without the operation."""
        return self.raw.summary.additional_properties if self.raw.summary else {}

    @property
    def operation(self) -> str | None:
        """Iceberg's word for what the snapshot did, such as "append" or "overwrite"."""
        return self.raw.summary.operation.value if self.raw.summary else None

    @property
    def versions(self) -> list[str]:
        """The version names of this commit, starting with the one it was committed under."""
        first = self.summary.version if self.summary else None
        return sorted(self.table.tags_by_snapshot.get(self.id, []), key=lambda n: (n != first, n))

    def ancestry(self) -> Iterator["Snapshot"]:
        """Yield this snapshot, then its first parent, and so on back to the oldest."""
        snapshot: Snapshot | None = self
        while snapshot is not None:
            yield snapshot
            snapshot = snapshot.parent

    def reachable(self) -> set[int]:
        """Return the ids of this snapshot and of all its ancestors, through any parent."""
        found, waiting = {self.id}, [self]
        while waiting:
            fresh = [parent for parent in waiting.pop().parents if parent.id not in found]
            found.update(parent.id for parent in fresh)
            waiting += fresh
        return found

    @cached_property
    def summary(self) -> SnapshotSummary | None:
        """The commit's message, author and row counts, or None if another engine made it."""
        check_format(self.raw_summary.get(FORMAT_KEY), self.table.name)
        return (
            SnapshotSummary.from_summary(self.raw_summary)
            if RECORD_KEY in self.raw_summary
            else None
        )

    @cached_property
    def commit_metadata(self) -> CommitMetadata | None:
        """The commit's own metadata, or None if that is lost or another engine made it."""
        return self.table.find_commit_metadata(self.id) if self.summary else None

    @property
    def layers(self) -> tuple[OrderLayer, ...]:
        """The files that store the commit's row order, lowest first.

        There are none if one is lost, or if Spark or another engine wrote the rows.
        """
        layers = self.commit_metadata.order if self.commit_metadata else ()
        return () if any(layer.path in self.table.lost for layer in layers) else layers

    @property
    def tombstones(self) -> tuple[TombstoneFile, ...]:
        """The files of tombstones that the commit has or inherits, without any that are lost."""
        listed = self.nearest_commit_metadata.tombstones if self.nearest_commit_metadata else ()
        return tuple(file for file in listed if file.path not in self.table.lost)

    @property
    def order_lost(self) -> bool:
        """Whether the commit's row order is lost, with its metadata or one of its layers."""
        metadata = self.commit_metadata
        return self.summary is not None and (metadata is None or metadata.order != self.layers)

    @property
    def rules_lost(self) -> bool:
        """Whether the commit metadata that holds this snapshot's configuration is lost."""
        owner = next(self.config_sources(), None)
        return owner is not None and self.table.find_commit_metadata(owner) is None

    @property
    def recovered_key(self) -> list[str] | None:
        """The key that a repair recovered, if the metadata with the configuration is lost."""
        owner = next(self.config_sources(), None)
        return self.table.lost.get(self.table.commit_metadata_files[owner][0]) if owner else None

    @cached_property
    def nearest_commit_metadata(self) -> CommitMetadata | None:
        """The commit's own metadata, or else that of the nearest ancestor that has any."""
        return next(filter(None, map(self.table.find_commit_metadata, self.config_sources())), None)

    def config_sources(self) -> Iterator[int]:
        """Yield the ids of the ODVS commits whose rules and types this snapshot can inherit.

        The nearest comes first, and is the snapshot itself if ODVS made it. Expired commits are
        found through the table's properties.
        """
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
        # That engine may also have fast-forwarded to another branch, and then dropped the branch.
        found = [
            e for e in earlier if e.branch in chosen or e.snapshot_id in oldest._named_ancestors
        ]
        dropped = [entry for entry in earlier if entry.branch not in table.branches]
        fields = {field.field_id for field in oldest.schema.fields}
        for entry in reversed(found or dropped):
            # A table that was replaced by one with other columns starts afresh.
            metadata = table.find_commit_metadata(entry.snapshot_id)
            if metadata is None or any(column.field_id in fields for column in metadata.columns):
                yield entry.snapshot_id

    @cached_property
    def _named_ancestors(self) -> set[int]:
        return named_ancestors(self.raw, self.table.raw.io)

    @property
    def sources(self) -> list[dict[str, Any]]:
        """The provenance of each file or frame that this commit itself read."""
        return (
            list(self.commit_metadata.provenance.get("sources", [])) if self.commit_metadata else []
        )

    @property
    def arrow_metadata(self) -> dict[str, str]:
        """The Arrow metadata of the whole table, which another engine's snapshot inherits."""
        return self.nearest_commit_metadata.rules.metadata if self.nearest_commit_metadata else {}

    @property
    def schema_version(self) -> str:
        """The `major.minor` number of this snapshot's schema.

        Another engine stores none, so its snapshots are numbered on from the last ODVS commit, or
        from 1.0.
        """
        number, line = "1.0", []
        for snapshot in self.ancestry():
            line.append(snapshot)
            if snapshot.summary:
                number = snapshot.summary.schema_version
                break
        for old, new in pairwise(reversed(line)):
            if old.raw.schema_id != new.raw.schema_id:
                number = version_after_alteration(number, old.schema, new.schema)
        return number

    @property
    def schema(self) -> Schema:
        """The Iceberg schema in which the rows are read: the snapshot's own, or `read_in`."""
        if self.read_in is not None:
            return self.read_in
        metadata, number = self.table.raw.metadata, self.raw.schema_id
        return (None if number is None else metadata.schema_by_id(number)) or metadata.schema()

    @cached_property
    def columns(self) -> list[Column]:
        """The snapshot's columns, with their labels and logical types."""
        return self.columns_in(self.schema)

    def columns_in(self, schema: Schema) -> list[Column]:
        """Return the columns of a schema, with the labels and types that this snapshot knows."""
        metadata = self.nearest_commit_metadata
        own = self.commit_metadata is not None
        return columns_of(schema, metadata.columns if metadata else (), own)


def is_foreign(properties: Mapping[str, str]) -> bool:
    """Tell whether another engine made the table, so that its settings are not ODVS's."""
    return NAME_PROPERTY not in properties or FOREIGN_PROPERTY in properties


def _without_catalog(name: str, metadata: TableMetadata, location: str, files: TableFiles) -> Table:
    """Rebuild a pickled table, which can be read but not committed to."""
    return Table(
        name, iceberg.StaticTable((name,), metadata, location, files.io, NoopCatalog(name))
    )


def time_from_milliseconds(milliseconds: int) -> datetime:
    """Convert milliseconds since 1970 to a time in UTC, with no rounding error."""
    seconds, rest = divmod(milliseconds, 1000)
    return datetime.fromtimestamp(seconds, UTC).replace(microsecond=rest * 1000)
