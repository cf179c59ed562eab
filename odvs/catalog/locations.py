"""Finding the files of a revision or a partition, and registering those of external datasets."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
from pydantic import Field

from odvs.backend import Backend
from odvs.errors import InputError, NotFoundError
from odvs.ingest.slices import window_in
from odvs.ingest.window import Window
from odvs.names import listed, quoted, suggestion
from odvs.registry.database import reading, transaction
from odvs.registry.tables import locations
from odvs.results import Result, SnapshotId
from odvs.sources.locations.uris import public_uri
from odvs.storage.metadata.kept_majors import major_of
from odvs.storage.metadata.table import Snapshot, Table
from odvs.storage.read.skipping import delete_files_of, file_partition, may_belong
from odvs.storage.read.snapshot_reader import LiveFile, SnapshotReader
from odvs.versions.external_datasets import ExternalDataset, dataset_of
from odvs.versions.revisions import range_major, resolve_in
from odvs.versions.window_reads import rows_in_window

Partition = str | Mapping[str, object]
_SCHEMA_VERSION = re.compile(r"([0-9]{1,9})\.([0-9]{1,9})")


class AssetLocation(Result):
    """Where the rows of a revision, or of one of its partitions, are stored.

    The rows are those of `data_files`, less the positions in `delete_files`. `table`, `snapshot_id`
    and `metadata_location` identify them to an Iceberg reader. `partitions` lists the partitions
    that can be asked for.
    """

    dataset: str
    external: bool = False
    schema_version: str | None = None
    partition: str | None = None
    version: str | None = None
    table: str | None = None
    snapshot_id: SnapshotId | None = None
    metadata_location: str | None = None
    data_files: list[str] = Field(default_factory=list)
    delete_files: list[str] = Field(default_factory=list)
    partitions: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)


def locate(backend: Backend, table: Table, at: str, partition: Partition | None) -> AssetLocation:
    """Find the snapshot and files of a table at the revision `at`, or of one partition of it.

    A partition is a delivery's name, a window's start, or values of the table's partition fields.
    """
    snapshot, text = resolve_in(table, at), partition_text(partition)
    delivery = None if text is None else _find_delivery(snapshot, at, text)
    reader = SnapshotReader(delivery or snapshot, backend.workspace())
    snapshot, files = reader.snapshot, reader.files
    partitions = [file_partition(reader, file) for file in files]
    warnings = []
    if text is not None and delivery is None:
        files, exact = _files_of_partition(reader, partitions, text)
        if not exact:
            warnings.append(f"These files also hold rows outside {quoted(text)}. Filter them.")
    kept = table.kept_majors.get(range_major(at) or 0)
    return AssetLocation(
        dataset=table.display_name,
        schema_version=snapshot.schema_version,
        partition=text,
        version=text if delivery else next(iter(snapshot.versions), None),
        table=".".join(backend.catalog.identifier(table.name)),
        snapshot_id=snapshot.id,
        metadata_location=table.metadata_location,
        data_files=[file.entry.data_file.file_path for file in files],
        delete_files=delete_files_of(reader, files),
        partitions=sorted({_partition_path(values) for values in partitions if values}),
        warnings=[*([kept.warning(table.name)] if kept else []), *warnings],
    )


def partition_text(partition: Partition | None) -> str | None:
    """Spell a partition as text: `{"day": "2024-03-01", "shop": 7}` is `day=2024-03-01/shop=7`."""
    return (_partition_path(partition) if isinstance(partition, Mapping) else partition) or None


def _partition_path(values: Mapping[str, object]) -> str:
    """Join partition values as `field=value/...`, with `/`, `=` and `%` escaped."""

    def escaped(value: object) -> str:
        text = "null" if value is None else str(value)
        text = text.lower() if isinstance(value, bool) else text
        return re.sub(r"[/=%]", lambda mark: quote(mark[0], safe=""), text)

    return "/".join(f"{escaped(name)}={escaped(value)}" for name, value in values.items())


def _find_delivery(snapshot: Snapshot, at: str, name: str) -> Snapshot | None:
    """Find the version of this name, which is what a Dagster partition by delivery is.

    Returns None if there is none, and raises NotFoundError if it lies outside the revision `at`.
    """
    table = snapshot.table
    if name not in table.tags:
        return None
    found, major = table.snapshots[table.tags[name]], range_major(at)
    if major is not None and major_of(found.schema_version) != major:
        raise NotFoundError(
            f"Version {quoted(name)} has schema {found.schema_version}, which is not {at}.",
            f"Ask for {table.name}@{major_of(found.schema_version)}.x.",
        )
    if major is None and at != "HEAD" and found.id not in snapshot.reachable():
        raise NotFoundError(f"Version {quoted(name)} is no part of {quoted(at)}.")
    return found


def _files_of_partition(
    reader: SnapshotReader, partitions: list[dict[str, str]], text: str
) -> tuple[list[LiveFile], bool]:
    """Find the files of a window or Iceberg partition, and whether they hold no other rows."""
    if (window := _find_window(reader.snapshot, text)) is not None:
        inside = rows_in_window(reader, reader.addresses, window)
        chosen = np.unique(reader.file_of(inside))
        held = np.isin(reader.file_of(reader.addresses), chosen).sum()
        return [reader.files[at] for at in chosen], bool(held == len(inside))
    wanted = _parse_partition(reader.snapshot, text, partitions)
    pairs = [p for p in zip(reader.files, partitions, strict=True) if may_belong(p[1], wanted)]
    if not pairs:
        known = sorted({_partition_path(values) for values in partitions})
        raise NotFoundError(
            f"There is no partition {quoted(text)}.",
            f"{suggestion(text, known)}The partitions are {listed(known)}.",
        )
    return [file for file, _ in pairs], all(wanted.keys() <= values.keys() for _, values in pairs)


def _find_window(snapshot: Snapshot, key: str) -> Window | None:
    """Find the window that starts at the time `key`, if a commit has loaded it."""
    try:
        # Dagster spells an hour as 2024-03-01-05:00.
        start = datetime.fromisoformat(key)
    except ValueError:
        return None
    for commit in snapshot.ancestry():
        window = window_in(commit.summary.window) if commit.summary else None
        if window and start in (window.start, window.start.replace(tzinfo=None)):
            return window
    return None


def _parse_partition(
    snapshot: Snapshot, text: str, partitions: list[dict[str, str]]
) -> dict[str, str]:
    """Parse `field=value/...` into values by field.

    A table with one field takes a bare value too.
    """
    fields = list(dict.fromkeys(name for values in partitions for name in values))
    if not fields:
        raise NotFoundError(
            f"{quoted(snapshot.table.display_name)} has no partition {quoted(text)}: that is no "
            "version or window of it, and its files are not partitioned.",
            "Leave out --partition.",
        )
    if "=" not in text and len(fields) == 1:
        return {fields[0]: text}
    parts = [part.partition("=") for part in text.split("/")]
    wanted = {unquote(name): unquote(value) for name, mark, value in parts if mark}
    if len(wanted) < len(parts) or wanted.keys() - set(fields):
        raise InputError(
            f"{quoted(text)} is not a partition.",
            f"Write FIELD=VALUE, joined by /. The fields are {listed(fields)}.",
        )
    return wanted


def register_location(
    backend: Backend,
    path: str,
    partition: Partition | None,
    table: str | None,
    snapshot_id: int | str | None,
    metadata_location: str | None,
    data_files: Sequence[str],
    delete_files: Sequence[str],
) -> AssetLocation:
    """Store where one schema version and partition of an external dataset lies.

    This replaces any location that they had. Credentials are removed from the addresses.
    """
    external, key = _location_key(backend, path, partition)
    if not (table or metadata_location or data_files):
        raise InputError("The location is empty.", "Give a table, a metadata file or data files.")
    if snapshot_id is not None and not (
        re.fullmatch(r"-?[0-9]{1,19}", str(snapshot_id)) and abs(int(snapshot_id)) < 1 << 63
    ):
        raise InputError(f"{quoted(snapshot_id)} is not a snapshot id.", "Give a 64-bit number.")
    row = key | {
        "table_name": _without_credentials(table) if table else None,
        "snapshot_id": None if snapshot_id is None else int(snapshot_id),
        "metadata_location": _without_credentials(metadata_location) if metadata_location else None,
        "data_files": _public_uris(data_files),
        "delete_files": _public_uris(delete_files),
    }
    with transaction(backend.settings) as connection:
        connection.execute(locations.delete().filter_by(**key))
        connection.execute(locations.insert().values(row))
    return _location_of_row(external, row)


def remove_location(backend: Backend, path: str, partition: Partition | None) -> AssetLocation:
    """Delete the location of one schema version and partition of an external dataset."""
    external, key = _location_key(backend, path, partition)
    with transaction(backend.settings) as connection:
        row = connection.execute(locations.select().filter_by(**key)).mappings().first()
        connection.execute(locations.delete().filter_by(**key))
    if row is None:
        raise _no_location_error(backend, external)
    return _location_of_row(external, dict(row))


def locations_of(backend: Backend, external: ExternalDataset) -> list[AssetLocation]:
    """List the locations that are registered for an external dataset, newest schema first."""
    query = locations.select().filter_by(namespace=backend.settings.scope, dataset=external.name)
    with reading(backend.settings) as connection:
        rows = [dict(row) for row in connection.execute(query.order_by("partition")).mappings()]
    rows.sort(key=lambda row: [int(n) for n in row["schema_version"].split(".")], reverse=True)
    return [_location_of_row(external, row) for row in rows]


def locate_external(
    backend: Backend, external: ExternalDataset, partition: Partition | None
) -> AssetLocation:
    """Find an external dataset's location for a partition, at the newest schema in its range.

    If none is registered, the dataset's source is its location.
    """
    known, at, text = locations_of(backend, external), external.at, partition_text(partition)
    if at is not None and range_major(at) is None and not _SCHEMA_VERSION.fullmatch(at):
        raise InputError(f"{quoted(at)} is not a schema range.", "Write it as 1.x or 1.2.")
    if not known and at is None and text is None and (source := external.entry.source):
        return AssetLocation(dataset=external.shown, external=True, data_files=[public_uri(source)])
    start = f"{(at or '').removesuffix('.x')}.".lstrip(".")
    in_range = [one for one in known if f"{one.schema_version}.".startswith(start)]
    if (found := next((one for one in in_range if one.partition == text), None)) is None:
        raise _no_location_error(backend, external)
    partitions = sorted({one.partition for one in in_range if one.partition})
    return found.model_copy(update={"partitions": partitions})


def _location_key(
    backend: Backend, path: str, partition: Partition | None
) -> tuple[ExternalDataset, dict[str, Any]]:
    """Find the external dataset of `DATASET@MAJOR.MINOR`, and the primary key of its location."""
    if not isinstance(external := dataset_of(backend, path), ExternalDataset):
        raise InputError(
            f"{quoted(external[0].display_name)} is versioned by ODVS, which knows where it lies.",
            "Only an external dataset takes a location.",
        )
    if (number := _SCHEMA_VERSION.fullmatch((external.at or "1.0").replace(".x", ".0"))) is None:
        raise InputError(f"{quoted(external.at)} is not a schema version.", "Write it as 1.2.")
    return external, {
        "namespace": backend.settings.scope,
        "dataset": external.name,
        "schema_version": f"{int(number[1])}.{int(number[2])}",
        "partition": _require_printable(partition_text(partition) or ""),
    }


def _no_location_error(backend: Backend, external: ExternalDataset) -> NotFoundError:
    """Make the error for a location that is not registered, which lists those that are."""
    known = [
        f"{one.schema_version} {one.partition or ''}".strip()
        for one in locations_of(backend, external)
    ]
    return NotFoundError(
        f"{quoted(external.shown)} has no location for that schema and partition.",
        f"It has {listed(known)}." if known else "Register one with odvs registry location.",
    )


def _public_uris(uris: Sequence[str]) -> list[str]:
    return [_without_credentials(uri) for uri in ([uris] if isinstance(uris, str) else uris)]


def _without_credentials(uri: str) -> str:
    """Remove the credentials from an address, and refuse one that has control characters."""
    # A JDBC driver may take its password after a semicolon.
    return _require_printable(
        public_uri(uri.partition(";")[0] if uri.lower().startswith("jdbc:") else uri)
    )


def _require_printable(text: str) -> str:
    if not text.isprintable():
        raise InputError(f"{quoted(text)} holds a control character.")
    return text


def _location_of_row(external: ExternalDataset, row: dict[str, Any]) -> AssetLocation:
    """Turn a row of the registry's locations into the result that users see."""
    same = ("schema_version", "snapshot_id", "metadata_location", "data_files", "delete_files")
    return AssetLocation(
        dataset=external.shown,
        external=True,
        partition=row["partition"] or None,
        table=row["table_name"],
        **{name: row[name] for name in same},
    )
