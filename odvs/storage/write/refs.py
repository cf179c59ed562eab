"""Making, moving and removing branches and tags, without a new snapshot."""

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
from odvs.storage.metadata.ancestry import Inherited, with_entry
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
_LASTING = {"max-ref-age-ms": 1000 * 365 * 24 * 60 * 60 * 1000}
_ADDITIONS = (
    update.AddSnapshotUpdate,
    update.RemoveSnapshotsUpdate,
    update.AddSchemaUpdate,
    update.AddPartitionSpecUpdate,
    update.AddSortOrderUpdate,
)
# All that the other updates change.
_CHANGING = {
    *("refs", "properties", "last_updated_ms", "metadata_log", "snapshot_log"),
    *("current_snapshot_id", "current_schema_id", "default_spec_id", "default_sort_order_id"),
}


class CommitConflictError(Exception):
    """Another writer changed the table first. Nothing of this attempt is visible."""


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
    """All in one catalog commit, if none of these names has changed since `table` was loaded."""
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
    changes |= _published(table) if remove else {}
    for name, snapshot in branches.items():
        changes |= inheritance(table, name, snapshot.raw, table.sequence_number)
    updates += property_updates(table, changes)
    updates += _fence_for(table, {name: s.id for name, s in {**branches, **tags}.items()})
    requirements = refs_unmoved(table, [*branches, *tags, *remove])
    if MAIN in branches:
        # The table's own schema, partitioning and sort order follow main.
        shape = TableLayout.of_earlier(Head.at(branches[MAIN]), Head.of_branch(table, MAIN))
        updates += shape.updates(make_current=True)
        requirements += shape.requirements()
    else:
        requirements.append(update.AssertTableUUID(uuid=table.raw.metadata.table_uuid))
    sent = CatalogCommit(table.raw, tuple(requirements), tuple(updates))
    try:
        return send(catalog, table.name, sent)
    except StorageError as error:
        wanted = {name: snapshot.id for name, snapshot in {**branches, **tags}.items()}
        return refs_after_failure(catalog, table.name, sent, wanted | dict.fromkeys(remove), error)


class _SharingHistory(TableMetadataV2):
    """pyiceberg copies the metadata deeply at each commit, which a long history makes slow."""

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        frozen = (*self.snapshots, *self.snapshot_log, *self.statistics, *self.refs.values())
        return super().__deepcopy__({id(part): part for part in frozen} | (memo or {}))


def send(catalog: TableCatalog, name: str, sent: CatalogCommit) -> Table:
    raw = sent.table = copy.copy(sent.table)
    if isinstance(raw.metadata, TableMetadataV2):
        raw.metadata = _SharingHistory.model_construct(**dict(raw.metadata))
    elif isinstance(raw.metadata, TableMetadataV3):
        raw.metadata = writable(raw.metadata, sent.updates, raw.io, raw.metadata_location)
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
    """Commit the updates in the catalog, unless another table has taken this one's name."""
    same = update.AssertTableUUID(uuid=table.raw.metadata.table_uuid)
    return send(
        catalog, table.name, CatalogCommit(table.raw, (same, *requirements), tuple(updates))
    )


def set_ref(
    table: Table | None, name: str, kind: SnapshotRefType, snapshot_id: int
) -> update.TableUpdate:
    """A ref that exists keeps its retention, and a new one outlasts other engines' expiry."""
    old = table.raw.metadata.refs.get(name) if table else None
    retention = old.model_dump() if old else {} if name == MAIN else _LASTING
    fields = {"ref-name": name, "type": kind, "snapshot-id": snapshot_id}
    return update.SetSnapshotRefUpdate.model_validate(retention | fields)


def property_updates(
    table: Table | None, changes: Mapping[str, str | None]
) -> list[update.TableUpdate]:
    """Build the updates for what is not so already. None removes a property."""
    old = table.raw.properties if table else {}
    changed = {name: text for name, text in changes.items() if old.get(name) != text}
    updates: list[update.TableUpdate] = []
    if values := {name: text for name, text in changed.items() if text is not None}:
        updates.append(update.SetPropertiesUpdate(updates=values))
    if unset := sorted(changed.keys() - values.keys()):
        updates.append(update.RemovePropertiesUpdate(removals=unset))
    return updates


def inheritance(
    table: Table | None, branch: str, snapshot: snapshots.Snapshot, sequence_number: int
) -> dict[str, str | None]:
    """Give the property changes for a branch that moves to the snapshot at that sequence number."""
    summary = snapshot.summary.additional_properties if snapshot.summary else {}
    if RECORD_KEY not in summary or "@" in branch:
        return {}
    record = summary[RECORD_HASH_KEY], summary[RECORD_KEY]
    new = Inherited(branch, sequence_number, snapshot.snapshot_id, *record)
    stored = table.snapshots.values() if table else ()
    foreign = [s.raw.sequence_number or 0 for s in stored if RECORD_KEY not in s.raw_summary]
    published = _published(table) if table and branch != MAIN else {}
    return with_entry(table.inherited if table else (), new, foreign) | published


def _published(table: Table) -> dict[str, str | None]:
    """Give main an entry of its own, if another engine has moved it to a branch's commit."""
    main = table.ref(MAIN)
    giver = next(main.rule_givers(), None) if main else None
    entries = {entry.branch: entry for entry in table.inherited if entry.snapshot_id == giver}
    if MAIN in entries or not entries:
        return {}
    entry = next(iter(entries.values()))._replace(branch=MAIN)
    return {entry.name: entry.value}


def ageing_refs(table: Table | None) -> dict[str, update.TableUpdate]:
    """The versions and holds that an earlier release made, each with what makes it last."""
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
    """Each is where it was, or is still free."""
    if table is None:
        return []
    places = {name: ref.snapshot_id for name, ref in table.raw.metadata.refs.items()}
    # A table without snapshots accepts an assertion on main alone.
    asserted = dict.fromkeys(names) if table.snapshots else [MAIN]
    return [update.AssertRefSnapshotId(ref=n, snapshot_id=places.get(n)) for n in asserted]


def fence(table: Table) -> list[update.TableUpdate]:
    """Updates that use up the table's next sequence number, and change nothing else.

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


def _fence_for(table: Table, refs: Mapping[str, int | None]) -> list[update.TableUpdate]:
    """A fence, if setting these refs could race with a new constraint or with gc's removal."""
    moves = any(table.branches.get(name, number) != number for name, number in refs.items())
    revives = not table.expiry.marks.keys().isdisjoint(refs.values())
    return fence(table) if moves or revives else []


def refs_after_failure(
    catalog: TableCatalog,
    name: str,
    sent: CatalogCommit,
    wanted: Mapping[str, int | None],
    error: StorageError,
) -> Table:
    """The table, if the change landed. `wanted` has None for a ref that it removes."""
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


def writable(
    metadata: TableMetadataV3, updates: Sequence[update.TableUpdate], io: FileIO, location: str
) -> TableMetadata:
    """The metadata, such that it is written as the file at `location` with just those changes.

    So whatever else version 3 keeps there stays, whether pyiceberg knows it or not.
    """
    if any(isinstance(change, _ADDITIONS) for change in updates):
        raise wrong_format_version(3)

    class Patched(TableMetadataV3):
        def model_dump_json(self, *_: Any, **__: Any) -> str:
            with io.new_input(location).open() as file:
                stored = json.load(Compressor.get_compressor(location).stream_decompressor(file))
            return json.dumps(stored | self.model_dump(mode="json", include=_CHANGING))

    return Patched.model_construct(**dict(metadata))
