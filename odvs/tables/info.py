"""`table info` and `table list`: describing tables as Iceberg stores them."""

from datetime import UTC, datetime
from typing import Any

from odvs.backend import Backend
from odvs.columnar.types import type_name
from odvs.errors import OdvsError, storage_errors
from odvs.storage.catalog.table_catalog import DROPPED, TableCatalog, former_name
from odvs.storage.maintenance.lifecycle import COMMENT
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.table import MAIN, Snapshot, Table
from odvs.storage.read import inspection
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.tables.results import (
    FileEntry,
    HistoryEntry,
    ManifestEntry,
    PartitionSpecEntry,
    SnapshotEntry,
    TableColumn,
    TableInfo,
    TableSummary,
)
from odvs.versions.log import log_entry
from odvs.versions.revisions import resolve_in, split_revision


def list_tables(backend: Backend, dropped: bool) -> list[TableSummary]:
    """Summarize each of the store's tables, or each dropped one."""
    catalog = backend.catalog
    names = [name for name in catalog.stored_names() if bool(DROPPED.fullmatch(name)) == dropped]
    return list(filter(None, (_summarize(catalog, name) for name in names)))


def _summarize(catalog: TableCatalog, name: str) -> TableSummary | None:
    """Summarize a table, or return None if it is gone. An unreadable one gives the cause."""
    try:
        with storage_errors():
            table = catalog.find_stored(name)
            return (
                TableSummary(**_summary_fields(table, Head.of_branch(table, MAIN)))
                if table
                else None
            )
    except OdvsError as error:
        return TableSummary(
            dataset=former_name(name), table=name, partition_by=[], error=error.cause
        )


def describe_table(backend: Backend, revision: str) -> TableInfo:
    """Describe a revision's columns, manifests and files, and its table's history and layouts."""
    table, expression = split_revision(backend.catalog, revision)
    # The table's own schema is ahead of main's snapshot after another engine has altered it.
    current = expression in ("HEAD", MAIN)
    head = Head.of_branch(table, MAIN) if current else Head.at(resolve_in(table, expression))
    reader = SnapshotReader(head.snapshot, backend.workspace()) if head.snapshot else None
    summary, main = _summary_fields(table, head), table.ref(MAIN)
    if reader is not None and summary["rows"] is None:
        summary["rows"] = len(reader.undeleted())
    line = {snapshot.id for snapshot in main.ancestry()} if main else set()
    comments = {field.field_id: field.doc for field in head.schema.fields} if head.schema else {}
    return TableInfo(
        **summary,
        location=table.files.location,
        metadata_location=table.metadata_location,
        format_version=table.raw.metadata.format_version,
        properties=table.raw.properties,
        columns=[
            TableColumn(
                name=column.name,
                label=column.label,
                type=type_name(column.type),
                field_id=column.field_id or 0,
                comment=comments.get(column.field_id or 0),
            )
            for column in head.columns
        ],
        key=list(head.rules.key),
        sort_by=list(head.rules.sort_columns),
        layouts=[PartitionSpecEntry(**layout) for layout in inspection.layouts(table)],
        history=[
            HistoryEntry(made_current_at=_time(at), snapshot_id=n, is_current_ancestor=n in line)
            for at, n in table.expiry.main_log.items()
        ],
        snapshots=[
            _snapshot_entry(snapshot)
            for snapshot in sorted(table.snapshots.values(), key=lambda s: s.time)
            if not snapshot.expired
        ],
        manifests=[ManifestEntry(**m) for m in inspection.manifests(reader)] if reader else [],
        files=[FileEntry(**file) for file in inspection.files(reader)] if reader else [],
    )


def _summary_fields(table: Table, head: Head) -> dict[str, Any]:
    """Collect the fields of a `TableSummary` for a table at this head."""
    snapshot, dropped = head.snapshot, DROPPED.fullmatch(table.name)
    return {
        "dataset": former_name(table.name)
        if dropped and table.display_name == table.name
        else table.display_name,
        "table": table.name,
        "comment": table.raw.properties.get(COMMENT) or None,
        "snapshot_id": snapshot.id if snapshot else None,
        "rows": log_entry(snapshot).rows if snapshot else 0,
        "size_bytes": int(snapshot.raw_summary.get("total-files-size", 0)) if snapshot else 0,
        "schema_version": head.schema_version,
        "partition_by": list(head.rules.partition_columns),
        "updated_at": snapshot.time if snapshot else _time(table.raw.metadata.last_updated_ms),
        "dropped_at": _time(int(dropped["time"])) if dropped else None,
    }


def _snapshot_entry(snapshot: Snapshot) -> SnapshotEntry:
    """Describe a snapshot for `table info`."""
    branches = [name for name, number in snapshot.table.branches.items() if number == snapshot.id]
    return SnapshotEntry(
        snapshot_id=snapshot.id,
        parent_id=snapshot.parent.id if snapshot.parent else None,
        committed_at=snapshot.time,
        operation=snapshot.operation,
        refs=[*snapshot.versions, *branches],
        schema_id=snapshot.schema.schema_id,
        manifest_list=snapshot.raw.manifest_list,
        summary=snapshot.raw_summary,
    )


def _time(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)
