"""Changing branches, tags and properties, and sending any update to the Iceberg catalog.

This also has the retry after a conflict with another writer, and the fence that forces one.
"""

import copy
import json
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeVar

from pyiceberg import table as iceberg
from pyiceberg.io import FileIO
from pyiceberg.serializers import Compressor
from pyiceberg.table import snapshots, update
from pyiceberg.table.metadata import TableMetadata, TableMetadataV2, TableMetadataV3
from pyiceberg.table.refs import SnapshotRefType

from odvs.errors import CommitOutcomeUnknownError, StorageError
from odvs.io.retry import Backoff, retry
from odvs.storage.catalog.service import CatalogCommit
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.files.table_files import TableFiles
from odvs.storage.metadata.ancestry import InheritedMetadata, inheritance_changes
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.layout import TableLayout, wrong_format_version
from odvs.storage.metadata.table import (
    DELETED_VERSION,
    FORMAT_KEY,
    MAIN,
    RECORD_HASH_KEY,
    RECORD_KEY,
    Snapshot,
    Table,
)

Result = TypeVar("Result")
_CONFLICT_BACKOFF = Backoff(attempts=200, first=0.02, cap=1)
# A thousand years. A ref with no age of its own takes the table's history.expire.max-ref-age-ms.
_LASTING_RETENTION = {"max-ref-age-ms": 1000 * 365 * 24 * 60 * 60 * 1000}
# ODVS cannot make these updates to a table of Iceberg format version 3.
_STRUCTURAL_UPDATES = (
    update.AddSnapshotUpdate,
    update.RemoveSnapshotsUpdate,
    update.AddSchemaUpdate,
    update.AddPartitionSpecUpdate,
    update.AddSortOrderUpdate,
)
# These are all the metadata fields that the other updates change.
_PATCHED_FIELDS = {
    *("refs", "properties", "last_updated_ms", "metadata_log", "snapshot_log"),
    *("current_snapshot_id", "current_schema_id", "default_spec_id", "default_sort_order_id"),
}


class CommitConflictError(Exception):
    """A signal that another writer changed the table first. Nothing of this attempt is visible."""


def retry_on_conflict(attempt: Callable[[], Result]) -> Result:
    """Call `attempt`, which loads the table itself, until no other writer comes first."""
    try:
        return retry(attempt, _CONFLICT_BACKOFF, lambda e: isinstance(e, CommitConflictError))
    except CommitConflictError:
        raise StorageError(
            f"Other writers came first {_CONFLICT_BACKOFF.attempts} times in a row.",
            "Nothing was committed. Try again when the dataset is less busy.",
        ) from None


def fast_forward_property(branch: str, snapshot_id: int | str = "") -> str:
    """Name the property that says where a branch was before its fast-forward to this snapshot."""
    return f"odvs.forwarded.{branch}@{snapshot_id}"


def change_refs(
    catalog: TableCatalog,
    table: Table,
    branches: Mapping[str, Snapshot] | None = None,
    tags: Mapping[str, Snapshot] | None = None,
    remove: Sequence[str] = (),
    properties: Mapping[str, str] | None = None,
) -> Table:
    """Set and remove branches and tags, and set properties, in one Iceberg catalog commit.

    Returns the changed table. Raises CommitConflictError if one of these refs has changed since
    `table` was loaded.
    """
    branches, tags = branches or {}, tags or {}
    updates = [set_ref(table, name, SnapshotRefType.BRANCH, s.id) for name, s in branches.items()]
    updates += [set_ref(table, name, SnapshotRefType.TAG, s.id) for name, s in tags.items()]
    updates += [update.RemoveSnapshotRefUpdate.model_validate({"ref-name": n}) for n in remove]
    gone = {DELETED_VERSION + n: str(table.tags[n]) for n in remove if n in table.tags}
    changes: dict[str, str | None] = {**(properties or {}), **gone}
    moves = (
        p for p in table.raw.properties if p.startswith(tuple(map(fast_forward_property, remove)))
    )
    changes |= dict.fromkeys([*moves, *(e.name for e in table.inherited if e.branch in remove)])
    changes |= _inheritance_for_main(table) if remove else {}
    for name, snapshot in branches.items():
        changes |= inheritance_properties(table, name, snapshot.raw, table.sequence_number)
    updates += property_updates(table, changes)
    updates += _fence_for(table, {name: s.id for name, s in {**branches, **tags}.items()})
    requirements = refs_unmoved(table, [*branches, *tags, *remove])
    if MAIN in branches:
        # The table's own schema, partitioning and sort order follow main.
        layout = TableLayout.of_earlier(Head.at(branches[MAIN]), Head.of_branch(table, MAIN))
        updates += layout.updates(make_current=True)
        requirements += layout.requirements()
    else:
        requirements.append(update.AssertTableUUID(uuid=table.raw.metadata.table_uuid))
    sent = CatalogCommit(table.raw, tuple(requirements), tuple(updates))
    try:
        return send_commit(catalog, table.name, sent)
    except StorageError as error:
        wanted = {name: snapshot.id for name, snapshot in {**branches, **tags}.items()}
        return refs_after_failure(catalog, table.name, sent, wanted | dict.fromkeys(remove), error)


def send_commit(catalog: TableCatalog, name: str, sent: CatalogCommit) -> Table:
    """Send a commit to the Iceberg catalog, and return the table as it then stands.

    Raises CommitConflictError if another writer came first.
    """
    raw = sent.table = copy.copy(sent.table)
    if isinstance(raw.metadata, TableMetadataV2):
        raw.metadata = _SharedHistoryMetadata.model_construct(**dict(raw.metadata))
    elif isinstance(raw.metadata, TableMetadataV3):
        raw.metadata = _writable_v3_metadata(
            raw.metadata, sent.updates, raw.io, raw.metadata_location
        )
    done = catalog.service.commit(sent)
    if done is None:
        TableFiles(raw.io, raw.location()).remove(sent.metadata_files)
        raise CommitConflictError
    return Table(
        name, iceberg.Table(raw.name(), done.metadata, done.metadata_location, raw.io, raw.catalog)
    )


def send_updates(
    catalog: TableCatalog,
    table: Table,
    updates: Sequence[update.TableUpdate],
    requirements: Sequence[update.TableRequirement] = (),
) -> Table:
    """Commit updates to a table, unless another table has taken its name meanwhile."""
    same = update.AssertTableUUID(uuid=table.raw.metadata.table_uuid)
    return send_commit(
        catalog, table.name, CatalogCommit(table.raw, (same, *requirements), tuple(updates))
    )


def set_ref(
    table: Table | None, name: str, kind: SnapshotRefType, snapshot_id: int
) -> update.TableUpdate:
    """Build the update that points a branch or tag at a snapshot.

    A ref that exists keeps its retention, and a new one outlasts other engines' expiry.
    """
    old = table.raw.metadata.refs.get(name) if table else None
    retention = old.model_dump() if old else {} if name == MAIN else _LASTING_RETENTION
    fields = {"ref-name": name, "type": kind, "snapshot-id": snapshot_id}
    return update.SetSnapshotRefUpdate.model_validate(retention | fields)


def property_updates(
    table: Table | None, changes: Mapping[str, str | None]
) -> list[update.TableUpdate]:
    """Build the updates for those property changes that are not in effect yet.

    A value of None removes the property.
    """
    old = table.raw.properties if table else {}
    changed = {name: text for name, text in changes.items() if old.get(name) != text}
    updates: list[update.TableUpdate] = []
    if values := {name: text for name, text in changed.items() if text is not None}:
        updates.append(update.SetPropertiesUpdate(updates=values))
    if unset := sorted(changed.keys() - values.keys()):
        updates.append(update.RemovePropertiesUpdate(removals=unset))
    return updates


def inheritance_properties(
    table: Table | None, branch: str, snapshot: snapshots.Snapshot, sequence_number: int
) -> dict[str, str | None]:
    """Return the property changes that record a branch's move to an ODVS commit.

    They name its metadata file, so that other engines' later snapshots inherit the dataset's
    configuration even after the commit has expired.
    """
    summary = snapshot.summary.additional_properties if snapshot.summary else {}
    if RECORD_KEY not in summary or "@" in branch:
        return {}
    file = summary[RECORD_HASH_KEY], summary[RECORD_KEY]
    new = InheritedMetadata(branch, sequence_number, snapshot.snapshot_id, *file)
    stored = table.snapshots.values() if table else ()
    foreign = [s.raw.sequence_number or 0 for s in stored if RECORD_KEY not in s.raw_summary]
    published = _inheritance_for_main(table) if table and branch != MAIN else {}
    return inheritance_changes(table.inherited if table else (), new, foreign) | published


def lasting_ref_updates(table: Table | None) -> dict[str, update.TableUpdate]:
    """Build updates that protect an earlier release's tags from other engines' expiry, by name.

    Those versions and internal refs were made with no maximum age of their own.
    """
    if table is None or FORMAT_KEY not in table.raw.properties:
        return {}
    named = {s.raw_summary.get("odvs.version") for s in table.snapshots.values()}
    return {
        name: set_ref(None, name, SnapshotRefType.TAG, ref.snapshot_id)
        for name, ref in table.raw.metadata.refs.items()
        if ref.snapshot_ref_type == SnapshotRefType.TAG and ref.max_ref_age_ms is None
        if name in table.holds or name in named or not table.is_foreign
    }


def refs_unmoved(table: Table | None, names: Sequence[str]) -> list[update.TableRequirement]:
    """Build the assertions that each of these refs is where it was, or still does not exist."""
    if table is None:
        return []
    places = {name: ref.snapshot_id for name, ref in table.raw.metadata.refs.items()}
    # A table without snapshots accepts an assertion on main alone.
    asserted = dict.fromkeys(names) if table.snapshots else [MAIN]
    return [update.AssertRefSnapshotId(ref=n, snapshot_id=places.get(n)) for n in asserted]


def fence(table: Table) -> list[update.TableUpdate]:
    """Build updates that use up the table's next sequence number, and change nothing else.

    Iceberg cannot assert that a property is unchanged or that no ref is new. But every catalog
    refuses a used sequence number, so of the commits and fences that start from one state of a
    table, only the first lands.
    """
    stored = next(iter(table.snapshots.values()), None)
    # ODVS adds snapshots to version 2 tables alone.
    if stored is None or table.raw.metadata.format_version != 2:
        return []
    probe = stored.raw.model_copy(
        update={
            "snapshot_id": secrets.randbits(62) + 1,
            # The number of a snapshot without a parent is not checked.
            "parent_snapshot_id": stored.id,
            "sequence_number": table.sequence_number + 1,
            "timestamp_ms": max(int(time.time() * 1000), table.raw.metadata.last_updated_ms + 1),
        }
    )
    removal = update.RemoveSnapshotsUpdate.model_validate({"snapshot-ids": [probe.snapshot_id]})
    return [update.AddSnapshotUpdate(snapshot=probe), removal]


def fence_off(catalog: TableCatalog, table: Table) -> None:
    """Make the commits that are under way on the table start again."""
    send_updates(catalog, table, fence(table))


def refs_after_failure(
    catalog: TableCatalog,
    name: str,
    sent: CatalogCommit,
    wanted: Mapping[str, int | None],
    error: StorageError,
) -> Table:
    """Reload the table after a change of refs failed, and return it if the change landed.

    Otherwise `error` is raised, or CommitOutcomeUnknownError if it cannot be told. `wanted` has
    each ref's snapshot id, or None for one that was to be removed.
    """
    if sent.never_left:
        raise error
    unknown = CommitOutcomeUnknownError(
        f"The catalog failed, and the change may or may not have landed: {error.cause}",
        f"When it is back, look at odvs branch {name} and odvs tag {name}.",
    )
    try:
        found = catalog.find(name)
    except (StorageError, OSError):
        raise unknown from error
    if found is not None:
        places = found.tags | found.branches | found.holds
        # Another writer may have moved a branch on already.
        earlier = {entry.metadata_file for entry in found.raw.metadata.metadata_log}
        if earlier.intersection(sent.metadata_files) or all(
            places.get(ref) == number for ref, number in wanted.items()
        ):
            return found
    if sent.unanswered:
        raise unknown from error
    raise error


def _inheritance_for_main(table: Table) -> dict[str, str | None]:
    """Return the `odvs.inherited.*` property that main lacks, if any.

    It lacks one if another engine has moved it to a branch's commit.
    """
    main = table.ref(MAIN)
    source_id = next(main.config_sources(), None) if main else None
    entries = {entry.branch: entry for entry in table.inherited if entry.snapshot_id == source_id}
    if MAIN in entries or not entries:
        return {}
    entry = next(iter(entries.values()))._replace(branch=MAIN)
    return {entry.name: entry.value}


def _fence_for(table: Table, refs: Mapping[str, int | None]) -> list[update.TableUpdate]:
    """Build a fence if setting these refs could race with a new constraint or with gc's removal."""
    moves = any(table.branches.get(name, number) != number for name, number in refs.items())
    revives = not table.expiry.marks.keys().isdisjoint(refs.values())
    return fence(table) if moves or revives else []


class _SharedHistoryMetadata(TableMetadataV2):
    """Table metadata whose deep copies share its snapshots, logs and refs.

    pyiceberg copies the metadata deeply at each commit, which a long history makes slow.
    """

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        frozen = (*self.snapshots, *self.snapshot_log, *self.statistics, *self.refs.values())
        return super().__deepcopy__({id(part): part for part in frozen} | (memo or {}))


def _writable_v3_metadata(
    metadata: TableMetadataV3, updates: Sequence[update.TableUpdate], io: FileIO, location: str
) -> TableMetadata:
    """Wrap version 3 metadata so that it is saved as the file at `location` plus the changes.

    Whatever else version 3 keeps there stays, whether pyiceberg knows it or not. Updates to
    snapshots, schemas, specs and sort orders are refused.
    """
    if any(isinstance(change, _STRUCTURAL_UPDATES) for change in updates):
        raise wrong_format_version(3)

    class Patched(TableMetadataV3):
        """Version 3 metadata that is serialized as the stored file with the changed fields."""

        def model_dump_json(self, *_: Any, **__: Any) -> str:
            with io.new_input(location).open() as file:
                stored = json.load(Compressor.get_compressor(location).stream_decompressor(file))
            return json.dumps(stored | self.model_dump(mode="json", include=_PATCHED_FIELDS))

    return Patched.model_construct(**dict(metadata))
