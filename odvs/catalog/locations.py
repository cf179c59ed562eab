"""From an asset path, a dataset with a schema range and a partition, to its files."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
from pydantic import Field

from odvs.backend import Backend
from odvs.errors import InputError, NotFoundError
from odvs.ingest.window import Window
from odvs.names import listed, quoted, suggestion
from odvs.registry.database import reading, transaction
from odvs.registry.tables import locations
from odvs.results import Result, SnapshotId
from odvs.sources.locations.uris import public_uri
from odvs.storage.metadata.kept_majors import major_of
from odvs.storage.metadata.table import Snapshot, Table
from odvs.storage.read.skipping import delete_files_of, may_belong, partition_of
from odvs.storage.read.snapshot_reader import LiveFile, SnapshotReader
from odvs.versions.external_datasets import External, dataset_of
from odvs.versions.revisions import range_major, resolve_in
from odvs.versions.windows import rows_in_window

Partition = str | Mapping[str, object]
_NUMBER = re.compile(r"([0-9]{1,9})\.([0-9]{1,9})")


class AssetLocation(Result):
    """The rows are those of `data_files` less the positions in `delete_files`.

    `partitions` lists the values that could be asked for.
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
    snapshot, text = resolve_in(table, at), partition_text(partition)
    delivery = None if text is None else _delivery(snapshot, at, text)
    contents = SnapshotReader(delivery or snapshot, backend.workspace())
    snapshot, files = contents.snapshot, contents.files
    partitions = [partition_of(contents, file) for file in files]
    warnings = []
    if text is not None and delivery is None:
        files, exact = _files_in(contents, partitions, text)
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
        delete_files=delete_files_of(contents, files),
        partitions=sorted({_spelled(values) for values in partitions if values}),
        warnings=[*([kept.warning(table.name)] if kept else []), *warnings],
    )


def partition_text(partition: Partition | None) -> str | None:
    """`{"day": "2024-03-01", "shop": 7}` is `day=2024-03-01/shop=7`."""
    return (_spelled(partition) if isinstance(partition, Mapping) else partition) or None


def _spelled(values: Mapping[str, object]) -> str:
    def escaped(value: object) -> str:
        text = "null" if value is None else str(value)
        text = text.lower() if isinstance(value, bool) else text
        return re.sub(r"[/=%]", lambda mark: quote(mark[0], safe=""), text)

    return "/".join(f"{escaped(name)}={escaped(value)}" for name, value in values.items())


def _delivery(snapshot: Snapshot, at: str, name: str) -> Snapshot | None:
    """The version of that name, which is what a Dagster partition by delivery is."""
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


def _files_in(
    contents: SnapshotReader, partitions: list[dict[str, str]], text: str
) -> tuple[list[LiveFile], bool]:
    """The files, and whether they hold no other rows."""
    if (window := _window(contents.snapshot, text)) is not None:
        inside = rows_in_window(contents, contents.addresses, window)
        chosen = np.unique(contents.file_of(inside))
        held = np.isin(contents.file_of(contents.addresses), chosen).sum()
        return [contents.files[at] for at in chosen], bool(held == len(inside))
    wanted = _values(contents.snapshot, text, partitions)
    pairs = [p for p in zip(contents.files, partitions, strict=True) if may_belong(p[1], wanted)]
    if not pairs:
        known = sorted({_spelled(values) for values in partitions})
        raise NotFoundError(
            f"There is no partition {quoted(text)}.",
            f"{suggestion(text, known)}The partitions are {listed(known)}.",
        )
    return [file for file, _ in pairs], all(wanted.keys() <= values.keys() for _, values in pairs)


def _window(snapshot: Snapshot, key: str) -> Window | None:
    """The window that starts at this time, if a run has filled it."""
    try:
        # Dagster spells an hour as 2024-03-01-05:00.
        start = datetime.fromisoformat(key)
    except ValueError:
        return None
    for commit in snapshot.ancestry():
        if commit.summary and commit.summary.window:
            window = Window.from_text(commit.summary.window)
            if start in (window.start, window.start.replace(tzinfo=None)):
                return window
    return None


def _values(snapshot: Snapshot, text: str, partitions: list[dict[str, str]]) -> dict[str, str]:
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
    """It replaces the one of the same schema version and partition."""
    external, key = _key(backend, path, partition)
    if not (table or metadata_location or data_files):
        raise InputError("The location is empty.", "Give a table, a metadata file or data files.")
    if snapshot_id is not None and not (
        re.fullmatch(r"-?[0-9]{1,19}", str(snapshot_id)) and abs(int(snapshot_id)) < 1 << 63
    ):
        raise InputError(f"{quoted(snapshot_id)} is not a snapshot id.", "Give a 64-bit number.")
    row = key | {
        "table_name": _public(table) if table else None,
        "snapshot_id": None if snapshot_id is None else int(snapshot_id),
        "metadata_location": _public(metadata_location) if metadata_location else None,
        "data_files": _all_public(data_files),
        "delete_files": _all_public(delete_files),
    }
    with transaction(backend.settings) as connection:
        connection.execute(locations.delete().filter_by(**key))
        connection.execute(locations.insert().values(row))
    return _describe(external, row)


def remove_location(backend: Backend, path: str, partition: Partition | None) -> AssetLocation:
    external, key = _key(backend, path, partition)
    with transaction(backend.settings) as connection:
        row = connection.execute(locations.select().filter_by(**key)).mappings().first()
        connection.execute(locations.delete().filter_by(**key))
    if row is None:
        raise _missing(backend, external)
    return _describe(external, dict(row))


def locations_of(backend: Backend, external: External) -> list[AssetLocation]:
    """Newest schema first."""
    query = locations.select().filter_by(namespace=backend.settings.scope, dataset=external.name)
    with reading(backend.settings) as connection:
        rows = [dict(row) for row in connection.execute(query.order_by("partition")).mappings()]
    rows.sort(key=lambda row: [int(n) for n in row["schema_version"].split(".")], reverse=True)
    return [_describe(external, row) for row in rows]


def locate_external(
    backend: Backend, external: External, partition: Partition | None
) -> AssetLocation:
    """Of the newest schema in the range. With none registered, the source is the location."""
    known, at, text = locations_of(backend, external), external.at, partition_text(partition)
    if at is not None and range_major(at) is None and not _NUMBER.fullmatch(at):
        raise InputError(f"{quoted(at)} is not a schema range.", "Write it as 1.x or 1.2.")
    if not known and at is None and text is None and (source := external.entry.source):
        return AssetLocation(dataset=external.shown, external=True, data_files=[public_uri(source)])
    start = f"{(at or '').removesuffix('.x')}.".lstrip(".")
    in_range = [one for one in known if f"{one.schema_version}.".startswith(start)]
    if (found := next((one for one in in_range if one.partition == text), None)) is None:
        raise _missing(backend, external)
    partitions = sorted({one.partition for one in in_range if one.partition})
    return found.model_copy(update={"partitions": partitions})


def _key(
    backend: Backend, path: str, partition: Partition | None
) -> tuple[External, dict[str, Any]]:
    if not isinstance(external := dataset_of(backend, path), External):
        raise InputError(
            f"{quoted(external[0].display_name)} is versioned by ODVS, which knows where it lies.",
            "Only an external dataset takes a location.",
        )
    if (number := _NUMBER.fullmatch((external.at or "1.0").replace(".x", ".0"))) is None:
        raise InputError(f"{quoted(external.at)} is not a schema version.", "Write it as 1.2.")
    return external, {
        "namespace": backend.settings.scope,
        "dataset": external.name,
        "schema_version": f"{int(number[1])}.{int(number[2])}",
        "partition": _printable(partition_text(partition) or ""),
    }


def _missing(backend: Backend, external: External) -> NotFoundError:
    known = [
        f"{one.schema_version} {one.partition or ''}".strip()
        for one in locations_of(backend, external)
    ]
    return NotFoundError(
        f"{quoted(external.shown)} has no location for that schema and partition.",
        f"It has {listed(known)}." if known else "Register one with odvs registry location.",
    )


def _all_public(uris: Sequence[str]) -> list[str]:
    return [_public(uri) for uri in ([uris] if isinstance(uris, str) else uris)]


def _public(uri: str) -> str:
    # A JDBC driver may take its password after a semicolon.
    return _printable(public_uri(uri.partition(";")[0] if uri.lower().startswith("jdbc:") else uri))


def _printable(text: str) -> str:
    if not text.isprintable():
        raise InputError(f"{quoted(text)} holds a control character.")
    return text


def _describe(external: External, row: dict[str, Any]) -> AssetLocation:
    same = ("schema_version", "snapshot_id", "metadata_location", "data_files", "delete_files")
    return AssetLocation(
        dataset=external.shown,
        external=True,
        partition=row["partition"] or None,
        table=row["table_name"],
        **{name: row[name] for name in same},
    )
