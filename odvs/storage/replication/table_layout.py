"""The table's own schema, partitioning and sort order after a fetch. They follow `main`."""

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
    """Give the table the sender's layout, unless another engine has a say in it here.

    Then `main` moves as it does in a local merge. A new table without `main` takes the layout of
    its newest snapshot.
    """
    if table is not None and main in (None, table.branches.get(MAIN)):
        number = table.raw.metadata.current_schema_id
        changed = unpacker.numbering.updates
        return [update.SetCurrentSchemaUpdate(schema_id=number)] if changed else []
    if table is not None and main in table.snapshots:
        shape = _shape_under_others(table.snapshots[main], unpacker)
        if shape is not None:
            return shape.updates(make_current=True)
    snapshot = unpacker.snapshots[main] if main else unpacker.arrived[-1]
    spec_id, order_id = _layout_of(table, unpacker, snapshot)
    return [
        update.SetCurrentSchemaUpdate(schema_id=snapshot.schema_id or 0),
        update.SetDefaultSpecUpdate(spec_id=spec_id),
        update.SetDefaultSortOrderUpdate(sort_order_id=order_id),
    ]


def _shape_under_others(theirs: Snapshot, unpacker: Unpacker) -> TableLayout | None:
    """Give a local merge's shape, on a team's table or one that was altered since `main` moved."""
    table, head = theirs.table, Head.of_branch(theirs.table, MAIN)
    now = table.raw.spec().spec_id, table.raw.sort_order().order_id
    tip = None if table.is_foreign else head.snapshot
    then = _layout_of(table, unpacker, tip.raw) if tip else now
    if now == then and not table.is_foreign:
        return None
    shape = TableLayout.of_earlier(Head.at(theirs), head)
    # A clone of a team's table may have no record yet by which to tell a new partitioning.
    is_new = now[0] != then[0] and binds(table.raw.spec(), shape.schema)
    return replace(shape, spec=table.raw.spec()) if is_new else shape


def _layout_of(
    table: Table | None, unpacker: Unpacker, snapshot: snapshots.Snapshot
) -> tuple[int, int]:
    """Find the ids of the partition spec and sort order that a snapshot was written with."""
    numbering = unpacker.numbering
    schema = numbering.schemas[snapshot.schema_id or 0]
    record = _nearest_record(table, unpacker, snapshot)
    spec_ids = [record.spec_id] if record else []
    if snapshot.summary is None or snapshot.summary[RECORD_KEY] is None:
        # Another engine's partitioning shows only in what it wrote last.
        manifests = [manifest for manifest, _ in unpacker.listings.manifests(snapshot)]
        data = [manifest for manifest in manifests if manifest.content == ManifestContent.DATA]
        newest = sorted(data, key=lambda manifest: manifest.sequence_number)[-1:]
        spec_ids[:0] = [manifest.partition_spec_id for manifest in newest]
    spec_ids = [number for number in spec_ids if binds(numbering.specs[number], schema)]
    order = numbering.orders.get(record.sort_order_id) if record else None
    if order is None or not binds(order, schema):
        order = numbering.order([])
    return spec_ids[0] if spec_ids else numbering.spec([]).spec_id, order.order_id


def _nearest_record(
    table: Table | None, unpacker: Unpacker, snapshot: snapshots.Snapshot
) -> CommitMetadata | None:
    number = snapshot.snapshot_id
    while number in unpacker.snapshots and number not in unpacker.records:
        if table is not None and number in table.snapshots:
            return table.snapshots[number].nearest_record
        number = unpacker.snapshots[number].parent_snapshot_id or 0
    return unpacker.records.get(number)
