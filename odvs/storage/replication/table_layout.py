"""Setting a table's current schema, partitioning and sort order after a fetch, to follow `main`."""

from dataclasses import replace

from pyiceberg.manifest import ManifestContent
from pyiceberg.table import snapshots, update

from odvs.storage.metadata.commit_metadata import CommitMetadata
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.metadata.partitioning import binds
from odvs.storage.metadata.table import MAIN, RECORD_KEY, Snapshot, Table
from odvs.storage.replication.unpack import Unpacker


def layout_updates(
    table: Table | None, unpacker: Unpacker, main: int | None
) -> list[update.TableUpdate]:
    """Build the updates that set the table's layout when a fetch puts `main` on snapshot `main`.

    The table gets the sender's layout, unless another engine has a say in it here. Then it changes
    as it does in a local merge. A new table without `main` takes the layout of its newest snapshot.
    """
    if table is not None and main in (None, table.branches.get(MAIN)):
        number = table.raw.metadata.current_schema_id
        changed = unpacker.layout_ids.updates
        return [update.SetCurrentSchemaUpdate(schema_id=number)] if changed else []
    if table is not None and main in table.snapshots:
        layout = _layout_as_in_merge(table.snapshots[main], unpacker)
        if layout is not None:
            return layout.updates(make_current=True)
    snapshot = unpacker.snapshots[main] if main else unpacker.arrived[-1]
    spec_id, order_id = _layout_ids(table, unpacker, snapshot)
    return [
        update.SetCurrentSchemaUpdate(schema_id=snapshot.schema_id or 0),
        update.SetDefaultSpecUpdate(spec_id=spec_id),
        update.SetDefaultSortOrderUpdate(sort_order_id=order_id),
    ]


def _layout_as_in_merge(theirs: Snapshot, unpacker: Unpacker) -> TableLayout | None:
    """Return the layout that a local merge would give, where another engine has a say in it.

    That is so for its own tables, and for one that it has altered since `main` last moved. For any
    other table the result is None.
    """
    table, head = theirs.table, Head.of_branch(theirs.table, MAIN)
    now = table.raw.spec().spec_id, table.raw.sort_order().order_id
    tip = None if table.is_foreign else head.snapshot
    then = _layout_ids(table, unpacker, tip.raw) if tip else now
    if now == then and not table.is_foreign:
        return None
    layout = TableLayout.of_earlier(Head.at(theirs), head)
    # A clone of another engine's table may have no commit metadata yet by which to tell that the
    # partitioning is new.
    is_new = now[0] != then[0] and binds(table.raw.spec(), layout.schema)
    return replace(layout, spec=table.raw.spec()) if is_new else layout


def _layout_ids(
    table: Table | None, unpacker: Unpacker, snapshot: snapshots.Snapshot
) -> tuple[int, int]:
    """Find the ids of the partition spec and sort order that a snapshot was written with."""
    layout_ids = unpacker.layout_ids
    schema = layout_ids.schemas[snapshot.schema_id or 0]
    metadata = _nearest_metadata(table, unpacker, snapshot)
    spec_ids = [metadata.spec_id] if metadata else []
    if snapshot.summary is None or snapshot.summary[RECORD_KEY] is None:
        # Another engine's partitioning shows only in what it wrote last.
        manifests = [manifest for manifest, _ in unpacker.listings.manifests(snapshot)]
        data = [manifest for manifest in manifests if manifest.content == ManifestContent.DATA]
        newest = sorted(data, key=lambda manifest: manifest.sequence_number)[-1:]
        spec_ids[:0] = [manifest.partition_spec_id for manifest in newest]
    spec_ids = [number for number in spec_ids if binds(layout_ids.specs[number], schema)]
    order = layout_ids.orders.get(metadata.sort_order_id) if metadata else None
    if order is None or not binds(order, schema):
        order = layout_ids.order([])
    return spec_ids[0] if spec_ids else layout_ids.spec([]).spec_id, order.order_id


def _nearest_metadata(
    table: Table | None, unpacker: Unpacker, snapshot: snapshots.Snapshot
) -> CommitMetadata | None:
    """Find the commit metadata of a snapshot, or of its nearest first ancestor that has any."""
    number = snapshot.snapshot_id
    while number in unpacker.snapshots and number not in unpacker.commit_metadata:
        if table is not None and number in table.snapshots:
            return table.snapshots[number].nearest_commit_metadata
        number = unpacker.snapshots[number].parent_snapshot_id or 0
    return unpacker.commit_metadata.get(number)
