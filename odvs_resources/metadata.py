"""What a materialization says about a commit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from typing import Any
from urllib.parse import quote, urlencode

import dagster as dg

import odvs
from odvs.orchestration import Scope, Timeline, Window, parse_scope, timeline
from odvs_resources.markdown import as_markdown, text_table

_PREVIEW_ROWS = 10
_MAX_SOURCES = 50
_COUNTS = ("added", "removed", "changed", "duplicates")
_OF_THE_REPORT = ("rows_read", "empty_rows", "stale_rows")
READ = "snapshots_read"
_MAX_COMMITS = 10
_MAX_FILES = 20

# An asset, and the keys of some of its partitions.
AssetPartitions = tuple[dg.AssetKey, Sequence[str | None]]


@dataclass(frozen=True)
class CommitDescription:
    """The metadata and data version with which Dagster shows a commit."""

    metadata: dict[str, Any]
    data_version: str

    def materialization(self, table: str, partition: str | None) -> dg.AssetMaterialization:
        """Make the event that reports the commit, where it is no op's own output."""
        tags = {
            "dagster/data_version": self.data_version,
            "dagster/data_version_is_user_provided": "true",
        }
        return dg.AssetMaterialization([table], None, self.metadata, partition, tags)


def source_key(table: str) -> dg.AssetKey:
    """Make the key of the asset for a dataset's source. The graph shows its last part alone."""
    return dg.AssetKey(["sources", f"{table}__source"])


def describe(
    store: odvs.Store,
    history: Timeline,
    snapshot: int,
    window: Scope | None,
    result: odvs.CommitResult | None = None,
    head: int | None = None,
    assets: Mapping[str, AssetPartitions] | None = None,
) -> CommitDescription:
    """Collect the metadata and data version of a partition, as `snapshot` has it.

    `result` is that of the run, if there was one. `assets` is as for `inputs_read`.

    Dagster shows the last materialization's row count and schema as the asset's own, so they are
    those of `head`, by default the head of main. The data version is the id of the last commit that
    changed the partition's rows.
    """
    changed_by = history.last_change(snapshot, window)
    info = history.info(snapshot)
    head = head or history.head or snapshot
    state = info if head == snapshot else history.info(head)
    report = result.to_dict() if result else (info.provenance or {})
    unchanged = result is not None and result.status == "unchanged"
    [of_partition] = describe_partitions(history, snapshot, [window])
    shown_id = changed_by if unchanged and window and changed_by else snapshot
    parent = history.entry(shown_id).parent_id
    lineage = _column_lineage(info, report, assets or {})
    metadata = {
        # The id is text, because a browser rounds a 64-bit number.
        "snapshot_id": str(shown_id),
        "version": result.version if result and not window else info.version,
        "status": "unchanged" if unchanged else "committed",
        "parent_snapshot_id": parent and str(parent),
        **inputs_read(store, (report.get("derivation") or {}).get("inputs", []), assets),
        "schema_version": info.schema_version,
        **{name: getattr(result or info, name) for name in _COUNTS},
        **{name: report.get(name) for name in _OF_THE_REPORT},
        **({} if result else {"author": info.author, "message": info.message}),
        **of_partition,
        "sources": _sources(report),
        "codec_benchmark": text_table(_codecs(report)),
        "dagster/row_count": state.rows,
        "dagster/column_schema": _column_schema(state, lineage),
        "dagster/column_lineage": lineage,
        "dagster/table_name": f"{store.settings.iceberg_db}.{info.table}",
        "dagster/uri": info.metadata_location.rpartition("/metadata/")[0],
    }
    shown = {name: value for name, value in metadata.items() if value is not None}
    return CommitDescription(shown, str(changed_by or "empty"))


def describe_partitions(
    history: Timeline, snapshot: int, windows: Sequence[Scope | None]
) -> list[dict[str, Any]]:
    """Make the metadata that differs between the partitions of one commit, for each window."""
    return [
        {"preview": text_table(first_rows), "dagster/partition_row_count": count}
        for count, first_rows in history.samples(snapshot, windows, _PREVIEW_ROWS)
    ]


def _sources(report: Mapping[str, Any]) -> dg.TableMetadataValue | None:
    """Make a table of the first files that a commit read, or None if it read none."""
    files = [file for file in report.get("sources", []) if file["uri"]][:_MAX_SOURCES]
    return text_table([{n: file[n] for n in ("uri", "rows", "size", "sha256")} for file in files])


def _codecs(report: Mapping[str, Any]) -> list[dict[str, Any]]:
    """List the codec benchmark's figures from a commit's report, a row for each codec."""
    benchmark = report.get("benchmark") or {"codecs": []}
    return [
        {
            "codec": codec["codec"],
            "ratio": round(codec["ratio"], 2),
            "write MB/s": round(codec["write_mb_per_second"], 1),
            "read MB/s": round(codec["read_mb_per_second"], 1),
            "recommended": codec["codec"] == benchmark["recommendation"],
        }
        for codec in benchmark["codecs"]
    ]


def _column_schema(info: odvs.Info, lineage: dg.TableColumnLineage | None) -> dg.TableSchema:
    """Describe a dataset's columns for Dagster.

    A description says where the column comes from, since the UI draws no column lineage.
    """
    origins, columns = lineage.deps_by_column if lineage else {}, []
    for column in info.columns:
        names = [
            f'"{origin.column_name}"'
            if len(origin.asset_key.path) > 1
            else f"{origin.asset_key.path[0]}.{origin.column_name}"
            for origin in origins.get(column.name, ())
        ]
        notes = ["In the key."] if column.name in (info.rules.get("key") or ()) else []
        if names and names != [f'"{column.name}"']:
            notes.append(f"From {', '.join(names)}.")
        description = as_markdown(" ".join(notes)) or None
        columns.append(dg.TableColumn(column.name, column.type, description))
    return dg.TableSchema(columns)


def _column_lineage(
    info: odvs.Info, report: Mapping[str, Any], assets: Mapping[str, AssetPartitions]
) -> dg.TableColumnLineage | None:
    """Map each column to the input columns or the source's header that it came from."""
    if derivation := report.get("derivation"):
        keys = {table: key for table, (key, _) in assets.items()}
        origins = {
            name: [dg.TableColumnDep(keys.get(table, [table]), column) for table, column in found]
            for name, found in derivation["columns"].items()
        }
    elif any(file["uri"] for file in report.get("sources", [])):
        source = source_key(info.table)
        origins = {c.name: [dg.TableColumnDep(source, c.label or c.name)] for c in info.columns}
        if function := report.get("python_transform"):
            given = {column["name"] for column in function["source_columns"]}
            origins = {name: of for name, of in origins.items() if name in given}
    else:
        return None
    return dg.TableColumnLineage(origins) if origins else None


def snapshots_read(report: Mapping[str, Any]) -> dict[str, str]:
    """Map each input of a derived commit to the id of the snapshot that was read."""
    inputs = (report.get("derivation") or {}).get("inputs", [])
    return {read["dataset"]: read["snapshot_id"] for read in inputs}


def inputs_read(
    store: odvs.Store,
    inputs: Sequence[Mapping[str, Any]],
    assets: Mapping[str, AssetPartitions] | None = None,
) -> dict[str, Any]:
    """Make the metadata for the `inputs` of a derivation: snapshots, files and links.

    `assets` says for a dataset which partitions of which asset were read. Otherwise the asset has
    the dataset's name, and its partitions are found from the commits.
    """
    snapshots, origins, links = {}, [], {}
    for read in inputs:
        table, snapshot = read["dataset"], int(read["snapshot_id"])
        window = parse_scope(read["window"]) if read["window"] else None
        history, commits = timeline(store, table), []
        if history and snapshot in history:
            commits = list(islice(_origins(history, snapshot, window), _MAX_COMMITS))
        # The snapshot that was read has the same rows in the window, but may be another day's.
        snapshots[table] = str(commits[0][0] if window and commits else snapshot)
        for commit, partition, files in commits:
            place = {"dataset": table, "partition": partition, "snapshot_id": str(commit)}
            origins += [place | {"file": file} for file in files[:_MAX_FILES] or [""]]
        key, partitions = (assets or {}).get(table) or (
            dg.AssetKey([table]),
            [partition for _, partition, _ in commits],
        )
        for partition in partitions[:_MAX_COMMITS] or [None]:
            query = f"?{urlencode({'view': 'partitions', 'partition': partition})}"
            link = f"/assets/{'/'.join(map(quote, key.path))}{query if partition else ''}"
            links[f"input {table} {partition or ''}".strip()] = dg.MetadataValue.url(link)
    if not snapshots:
        return {}
    files_read = {"files_read": text_table(origins)} if origins else {}
    return {READ: dg.MetadataValue.json(snapshots), **files_read, **links}


def _origins(
    history: Timeline, snapshot: int, window: Scope | None
) -> Iterator[tuple[int, str | None, list[str]]]:
    """Find the commits that gave the snapshot its rows, each with its partition and files."""
    replaced = set()
    for commit in history.changes(snapshot, window) if window else history.ancestry(snapshot):
        summary = history.note(commit)
        own = parse_scope(summary.window) if summary and summary.window else None
        version = history.entry(commit).version
        partition = _partition_of(own) if own else version and history.delivery_of(version)
        if own in replaced:
            continue
        report = history.provenance(commit)
        yield commit, partition, [file["uri"] for file in report.get("sources", []) if file["uri"]]
        if report.get("incremental") is False:
            if own is None:
                return
            replaced.add(own)


def _partition_of(scope: Scope) -> str:
    """Name the partition that a run committed a window or slice for, without its definition."""
    if not isinstance(scope, Window):
        return str(scope)
    hourly = scope.end - scope.start <= timedelta(hours=1)
    return scope.start.strftime("%Y-%m-%d-%H:%M" if hourly else "%Y-%m-%d")
