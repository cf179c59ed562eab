"""`odvs registry register`: adding an entry, with the columns found in its source."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from odvs.backend import Backend
from odvs.catalog.entries import (
    check_source,
    edit,
    refuse_taken_source,
    spelled_terms,
    stored_values,
)
from odvs.catalog.rebuild import index_table
from odvs.columnar.types import UnsupportedTypeError, canonical, type_name
from odvs.errors import InputError, NotFoundError, OdvsError
from odvs.ingest.job import Job
from odvs.ingest.read import ingest
from odvs.ingest.transform import transform
from odvs.lineage.emitter import Emitter
from odvs.lineage.naming import Identity, public_source, without_jdbc
from odvs.lineage.runs import not_sent
from odvs.names import quoted, table_name
from odvs.registry.entry import Edits, Entry, EntryConflictError, GivenField, entry_of
from odvs.registry.model import is_storable
from odvs.registry.records import Records
from odvs.sources.locations.cache import named_path
from odvs.sources.locations.schema_sample import MAX_BYTES, Vet, first_file
from odvs.sources.locations.uris import Uri, public_uri
from odvs.storage.metadata.head import Head
from odvs.tables.create import refuse_revision

if TYPE_CHECKING:
    from openlineage.client.event_v2 import DatasetEvent

_SAMPLE_BYTES = 1 << 20
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
# A line may end within quotes, so a sample is tried with a few different ends.
_CUTS = (1, 2, 3, 5, 8)


def register(
    backend: Backend,
    name: str,
    source: str | None,
    fields: Mapping[str, Any],
    detect: bool,
    vet: Vet | None,
) -> Entry:
    if not (isinstance(name, str) and is_storable(name)):
        raise InputError("The dataset's name holds characters that are not text.")
    # A field that is None was not given, and must not empty what a versioned dataset has.
    fields = {field: value for field, value in fields.items() if value is not None}
    Edits.given(fields)
    if source is None:
        entry = _versioned(backend, name, fields)
    else:
        entry = _external(backend, name, {**fields, "source": source}, detect, vet)
    return entry.warning(*_announce(entry))


def _versioned(backend: Backend, name: str, fields: Mapping[str, Any]) -> Entry:
    if (table := backend.catalog.find(name)) is not None:
        index_table(backend, table)
    elif not backend.registry.entry(table_name(name)).external:
        raise NotFoundError(
            f"There is no dataset {quoted(name)}.",
            "Give the source of an external dataset with --source-uri, or make a versioned one "
            "with odvs ingest.",
        )
    return edit(backend, name, lambda _: fields, None)


def _external(
    backend: Backend, name: str, fields: dict[str, Any], detect: bool, vet: Vet | None
) -> Entry:
    stored, source, warnings = table_name(name), fields["source"], list[str]()
    check_source(source)
    with backend.registry.reading() as records:
        _refuse_taken(records, stored, source)
    if backend.catalog.exists() and (
        table := backend.catalog.find(name) or backend.catalog.find(stored)
    ):
        raise _name_taken(table.display_name, None)
    if backend.catalog.exists():
        refuse_revision(backend, name)
    if detect and not fields.get("schema_fields"):
        fields["schema_fields"], warnings = detect_fields(backend, source, vet)
    values = stored_values(backend, Entry(external=True), Edits.given(fields))
    with backend.registry.writing() as records:
        _refuse_taken(records, stored, source)
        values |= spelled_terms(records, values) | {"display_name": name.strip(), "external": True}
        return records.insert(stored, values).warning(*warnings)


def _refuse_taken(records: Records, name: str, source: str) -> None:
    refuse_taken_source(records, source, None)
    if (row := records.named(name)) and row["hidden"]:
        raise EntryConflictError(
            f"{quoted(name)} is the name of a dropped dataset, which can be restored.",
            "Choose another name, or purge that dataset.",
        )
    if row:
        raise _name_taken(row["display_name"], entry_of(row))


def _name_taken(name: str, entry: Entry | None) -> EntryConflictError:
    kind = "an external" if entry and entry.external else "a versioned"
    return EntryConflictError(
        f"There is {kind} dataset called {quoted(name)} already.",
        "Choose another name. To describe that dataset, leave out the source.",
        entry,
    )


def _announce(entry: Entry) -> list[str]:
    def make() -> "DatasetEvent":
        from odvs.lineage.events import dataset_event

        identity = Identity(entry.ol_namespace or "", entry.ol_name or "")
        columns = [(field.name, field.type, field.description) for field in entry.schema_fields]
        return dataset_event(identity, columns, entry.description, entry.publisher, entry.tags)

    emitter = Emitter()
    emitter.emit(make)
    return [not_sent(trouble, None)] if (trouble := emitter.close()) else []


class _VetoError(BaseException):
    """Carries the caller's refusal past all that handles a source's failures."""


def _to_vet(address: str) -> str:
    """The address without its login. A URL keeps its whole path, which decides where it leads."""
    if (uri := Uri.parse(address)) and uri.kind == "http":
        return f"{uri.scheme}://{re.split('[?#]', uri.address)[0]}"
    return public_uri(address)


def detect_fields(
    backend: Backend, source: str, vet: Vet | None
) -> tuple[list[GivenField], list[str]]:
    """The columns, or else a warning. What `vet` raises is passed on."""

    def vetted(address: str) -> None:
        try:
            if vet is not None:
                vet(_to_vet(address))
        except Exception as error:
            raise _VetoError from error

    try:
        vetted(without_jdbc(public_source(source)))
        columns = _columns(backend, without_jdbc(source), vetted, vet is not None)
        fields = [dict(zip(("name", "type", "description"), c, strict=False)) for c in columns]
        return [GivenField.given(field) for field in fields], []
    except _VetoError as veto:
        refusal = veto.__cause__ or veto
    except (OdvsError, OSError, pa.ArrowException, UnicodeError) as error:
        cause = error.cause if isinstance(error, OdvsError) else f"It cannot be read: {error}"
        return [], [f"The schema was not detected. {cause}"]
    raise refusal


def _columns(backend: Backend, source: str, vet: Vet, plain: bool) -> list[tuple[str | None, ...]]:
    if (uri := Uri.parse(source)) and uri.scheme.startswith("postgres"):
        from odvs.sources.locations.postgres.fetch import table_columns

        return [*table_columns(uri, plain)]
    workspace = backend.workspace()
    with first_file(source, backend.settings, vet) as (name, file):
        start = file.read(4)
        if start == b"PAR1" and file.seekable():
            return _typed(pq.ParquetFile(file).schema_arrow)
        start += file.read(_SAMPLE_BYTES - len(start))
        if len(start) == _SAMPLE_BYTES:
            plain_name = re.sub(r"\.(gz|gzip|zst|zstd)$", "", name, flags=re.I)
            if columns := _from_start(backend, start, named_path(plain_name, workspace)):
                return columns
            start += _rest(file, name)
    (path := named_path(name, workspace)).write_bytes(start)
    return (
        _typed(pq.read_schema(path)) if start.startswith(b"PAR1") else _as_ingested(backend, path)
    )


def _from_start(backend: Backend, start: bytes, path: Path) -> list[tuple[str | None, ...]]:
    """Empty for a format that cannot be read in part."""
    if codec := next((codec for mark, codec in _CODECS.items() if start.startswith(mark)), None):
        with pa.CompressedInputStream(pa.BufferReader(start), codec) as stream:
            start = stream.read(_SAMPLE_BYTES // 2)
    for lines in _CUTS:
        path.write_bytes(start.rsplit(b"\n", lines)[0] + b"\n")
        try:
            return _as_ingested(backend, path) if b"\n" in start else []
        except InputError:
            continue
    return []


def _rest(file: io.BufferedIOBase, name: str) -> bytes:
    size = 0
    if file.seekable():
        size = file.seek(0, io.SEEK_END)
        file.seek(_SAMPLE_BYTES)
    if size > MAX_BYTES or len(rest := file.read(MAX_BYTES)) + _SAMPLE_BYTES > MAX_BYTES:
        raise InputError(f"{name} cannot be read in part, and is over {MAX_BYTES >> 20} MiB.")
    return rest


def _as_ingested(backend: Backend, path: Path) -> list[tuple[str | None, ...]]:
    """The types that a first commit would give, under the file's own headers."""
    job = Job(backend, "detection", path, {"dry_run": True}, frame=False, head=Head())
    batch = transform(job, ingest(job))
    labels = batch.labels
    return [
        (label if label.strip() and labels.count(label) == 1 else field.name, type_name(field.type))
        for label, field in zip(labels, batch.rows.schema, strict=True)
    ]


def _typed(schema: pa.Schema) -> list[tuple[str | None, ...]]:
    def spelled(kind: pa.DataType) -> str:
        try:
            return type_name(canonical(kind))
        except UnsupportedTypeError:
            return str(kind)

    return [(field.name, spelled(field.type)) for field in schema]
