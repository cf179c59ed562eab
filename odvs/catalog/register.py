"""`odvs registry register`: adding an entry, and detecting the columns of an external source."""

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
    edit_entry,
    glossary_spellings,
    refuse_taken_source,
    stored_values,
)
from odvs.catalog.rebuild import index_table
from odvs.columnar.types import UnsupportedTypeError, canonical, type_name
from odvs.errors import InputError, MissingExtraError, NotFoundError, OdvsError
from odvs.ingest.job import Job
from odvs.ingest.read import ingest
from odvs.ingest.transform import transform
from odvs.lineage.emitter import Emitter
from odvs.lineage.naming import Identity, public_source, without_jdbc
from odvs.lineage.runs import not_sent_warning
from odvs.names import quoted, table_name
from odvs.registry.entry import Edits, Entry, EntryConflictError, GivenField, entry_of
from odvs.registry.model import is_storable
from odvs.registry.records import EntryRows
from odvs.sources.locations.cache import named_path
from odvs.sources.locations.schema_sample import MAX_BYTES, AddressCheck, open_first_file
from odvs.sources.locations.uris import Uri, public_uri
from odvs.storage.metadata.head import Head
from odvs.tables.create import refuse_revision

if TYPE_CHECKING:
    from openlineage.client.event_v2 import DatasetEvent

_SAMPLE_BYTES = 1 << 20
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
# A line may end within quotes, so a sample is tried with a few different ends.
_LINES_TO_CUT = (1, 2, 3, 5, 8)


def register_dataset(
    backend: Backend,
    name: str,
    source: str | None,
    fields: Mapping[str, Any],
    detect: bool,
    vet: AddressCheck | None,
) -> Entry:
    """Add an external dataset to the registry or, without a source, describe one that exists.

    The entry is also announced to OpenLineage, if that is set up.
    """
    if not (isinstance(name, str) and is_storable(name)):
        raise InputError("The dataset's name holds characters that are not text.")
    # A field that is None was not given, and must not empty what a versioned dataset has.
    fields = {field: value for field, value in fields.items() if value is not None}
    Edits.given(fields)
    if source is None:
        entry = _register_existing(backend, name, fields)
    else:
        entry = _register_external(backend, name, {**fields, "source": source}, detect, vet)
    return entry.warning(*_emit_dataset_event(entry))


def detect_fields(
    backend: Backend, source: str, vet: AddressCheck | None
) -> tuple[list[GivenField], list[str]]:
    """Read the start of a source to find its columns, and return them with any warnings.

    A source that cannot be read gives no columns and one warning. `vet` is called with each address
    before it is opened, and what it raises is passed on.
    """

    def vetted(address: str) -> None:
        try:
            if vet is not None:
                vet(_address_to_vet(address))
        except Exception as error:
            raise _VetoError from error

    try:
        vetted(without_jdbc(public_source(source)))
        columns = _source_columns(backend, without_jdbc(source), vetted, vet is not None)
        fields = [dict(zip(("name", "type", "description"), c, strict=False)) for c in columns]
        return [GivenField.given(field) for field in fields], []
    except _VetoError as veto:
        refusal = veto.__cause__ or veto
    except MissingExtraError:
        raise
    except (OdvsError, OSError, pa.ArrowException, UnicodeError) as error:
        cause = error.cause if isinstance(error, OdvsError) else f"It cannot be read: {error}"
        return [], [f"The schema was not detected. {cause}"]
    raise refusal


def _register_existing(backend: Backend, name: str, fields: Mapping[str, Any]) -> Entry:
    """Index a dataset that exists, and apply the given edits to its entry."""
    if (table := backend.catalog.find(name)) is not None:
        index_table(backend, table)
    elif not backend.registry.entry(table_name(name)).external:
        raise NotFoundError(
            f"There is no dataset {quoted(name)}.",
            "Give the source of an external dataset with --source-uri, or make a versioned one "
            "with odvs ingest.",
        )
    return edit_entry(backend, name, lambda _: fields, None)


def _register_external(
    backend: Backend, name: str, fields: dict[str, Any], detect: bool, vet: AddressCheck | None
) -> Entry:
    """Add the entry of an external dataset, with the columns of its source if `detect` is set."""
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
        values |= glossary_spellings(records, values) | {
            "display_name": name.strip(),
            "external": True,
        }
        return records.insert(stored, values).warning(*warnings)


def _refuse_taken(records: EntryRows, name: str, source: str) -> None:
    """Raise EntryConflictError if another entry, even a hidden one, has the name.

    The same goes for a visible entry that has the source.
    """
    refuse_taken_source(records, source, None)
    if (row := records.named(name)) and row["hidden"]:
        raise EntryConflictError(
            f"{quoted(name)} is the name of a dropped dataset, which can be restored.",
            "Choose another name, or purge that dataset.",
        )
    if row:
        raise _name_taken(row["display_name"], entry_of(row))


def _name_taken(name: str, entry: Entry | None) -> EntryConflictError:
    """Make the error for a name that another dataset has."""
    kind = "an external" if entry and entry.external else "a versioned"
    return EntryConflictError(
        f"There is {kind} dataset called {quoted(name)} already.",
        "Choose another name. To describe that dataset, leave out the source.",
        entry,
    )


def _emit_dataset_event(entry: Entry) -> list[str]:
    """Send an entry to OpenLineage as a dataset event, and return a warning if that fails."""

    def make() -> "DatasetEvent":
        from odvs.lineage.events import dataset_event

        identity = Identity(entry.ol_namespace or "", entry.ol_name or "")
        columns = [(field.name, field.type, field.description) for field in entry.schema_fields]
        return dataset_event(identity, columns, entry.description, entry.publisher, entry.tags)

    emitter = Emitter()
    emitter.emit(make)
    return [not_sent_warning(trouble, None)] if (trouble := emitter.close()) else []


class _VetoError(BaseException):
    """Carries a refusal by the caller's `vet` past the handlers of a source's own failures."""


def _address_to_vet(address: str) -> str:
    """Remove the login from an address, before `vet` is shown it.

    A URL keeps its whole path, which decides where it leads.
    """
    if (uri := Uri.parse(address)) and uri.kind == "http":
        return f"{uri.scheme}://{re.split('[?#]', uri.address)[0]}"
    return public_uri(address)


def _source_columns(
    backend: Backend, source: str, vet: AddressCheck, plain: bool
) -> list[tuple[str | None, ...]]:
    """Read the name and type of each column of a PostgreSQL table or a source's first file.

    A table's columns also have their comments.
    """
    if (uri := Uri.parse(source)) and uri.scheme.startswith("postgres"):
        from odvs.sources.locations.postgres.fetch import table_columns

        return [*table_columns(uri, plain)]
    workspace = backend.workspace()
    with open_first_file(source, backend.settings, vet) as (name, file):
        start = file.read(4)
        if start == b"PAR1" and file.seekable():
            return _columns_of_schema(pq.ParquetFile(file).schema_arrow)
        start += file.read(_SAMPLE_BYTES - len(start))
        if len(start) == _SAMPLE_BYTES:
            plain_name = re.sub(r"\.(gz|gzip|zst|zstd)$", "", name, flags=re.I)
            if columns := _columns_from_sample(backend, start, named_path(plain_name, workspace)):
                return columns
            start += _read_rest(file, name)
    (path := named_path(name, workspace)).write_bytes(start)
    return (
        _columns_of_schema(pq.read_schema(path))
        if start.startswith(b"PAR1")
        else _columns_as_ingested(backend, path)
    )


def _columns_from_sample(
    backend: Backend, start: bytes, path: Path
) -> list[tuple[str | None, ...]]:
    """Infer columns from the first bytes of a file, which are written to `path` to be read.

    Returns none for a format that cannot be read in part.
    """
    if codec := next((codec for mark, codec in _CODECS.items() if start.startswith(mark)), None):
        with pa.CompressedInputStream(pa.BufferReader(start), codec) as stream:
            start = stream.read(_SAMPLE_BYTES // 2)
    for lines in _LINES_TO_CUT:
        path.write_bytes(start.rsplit(b"\n", lines)[0] + b"\n")
        try:
            return _columns_as_ingested(backend, path) if b"\n" in start else []
        except InputError:
            continue
    return []


def _read_rest(file: io.BufferedIOBase, name: str) -> bytes:
    """Read what follows the sample in a file, and refuse a file that is too large for that."""
    size = 0
    if file.seekable():
        size = file.seek(0, io.SEEK_END)
        file.seek(_SAMPLE_BYTES)
    if size > MAX_BYTES or len(rest := file.read(MAX_BYTES)) + _SAMPLE_BYTES > MAX_BYTES:
        raise InputError(f"{name} cannot be read in part, and is over {MAX_BYTES >> 20} MiB.")
    return rest


def _columns_as_ingested(backend: Backend, path: Path) -> list[tuple[str | None, ...]]:
    """List a file's columns under its own headers, with the types of a first ingest."""
    job = Job(backend, "detection", path, {"dry_run": True}, frame=False, head=Head())
    batch = transform(job, ingest(job))
    labels = batch.labels
    return [
        (label if label.strip() and labels.count(label) == 1 else field.name, type_name(field.type))
        for label, field in zip(labels, batch.rows.schema, strict=True)
    ]


def _columns_of_schema(schema: pa.Schema) -> list[tuple[str | None, ...]]:
    """List the name and type of each field of an Arrow schema, in ODVS's spelling if it has one."""

    def spelled(kind: pa.DataType) -> str:
        try:
            return type_name(canonical(kind))
        except UnsupportedTypeError:
            return str(kind)

    return [(field.name, spelled(field.type)) for field in schema]
