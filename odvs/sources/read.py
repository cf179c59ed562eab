"""Reading every file of a source into one table."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from odvs.columnar.casting import LossyCastError, arrange
from odvs.columnar.indices import starts_of
from odvs.columnar.logical import logical_of, with_logical_type
from odvs.columnar.logical_changes import contradicts, describe, merge_logical
from odvs.columnar.rows import Rows
from odvs.columnar.types import type_name, widen
from odvs.columnar.workspace import Workspace
from odvs.errors import InputError
from odvs.names import listed, quoted, snake_case, units_differ
from odvs.sources.arrow.ipc_and_orc import read_arrow, read_orc
from odvs.sources.arrow.read import read_parquet
from odvs.sources.containers import UnpackedFile, unpack
from odvs.sources.csv.read import read_csv
from odvs.sources.decoding import read_text
from odvs.sources.excel.read import read_sheet
from odvs.sources.formats import binary_format, text_format
from odvs.sources.json.columns import json_columns, record_keys
from odvs.sources.json.records import read_json_array, read_json_lines
from odvs.sources.json.wrappers import unwrap_records
from odvs.sources.limits import check_columns
from odvs.sources.locations.found import FetchedFile
from odvs.sources.locations.hive import Partition, with_partitions
from odvs.sources.locations.saved_datasets import refuse_other_split
from odvs.sources.manifest import Format, RowPositions, SourceFile, SourceRows, positional_names
from odvs.sources.options import ReadOptions
from odvs.sources.untyped_text import shared_spelling

_READERS: dict[Format, Callable[[Path, ReadOptions, Workspace], SourceRows]] = {
    "csv": read_csv,
    "parquet": read_parquet,
    "arrow": read_arrow,
    "orc": read_orc,
    "json": read_json_array,
    "jsonl": read_json_lines,
    "excel": read_sheet,
}
# A header, and how many equal ones stand before it in its file.
_Heading = tuple[str, int]


@dataclass(frozen=True)
class FileRows:
    """The rows of one file or archive member, with its manifest entry and its folders' values."""

    read: SourceRows
    name: str
    entry: SourceFile
    partition: Partition
    # For one of an increment's several JSON files: the keys that its records have.
    keys: tuple[str, ...] = ()


def read_source(
    uri: str, found: list[FetchedFile], options: ReadOptions, workspace: Workspace
) -> tuple[SourceRows, list[SourceFile]]:
    """Read a source's fetched files into one table. Return it and the files' manifest entries.

    `uri` is the source's name in messages.
    """
    parts: list[FileRows] = []
    for file in found:
        parts += read_file(file, options, workspace, alone=len(found) == 1)
        refuse_mixed([parts[0], parts[-1]], uri)
    return as_table(parts, uri, workspace), [part.entry for part in parts]


def read_file(
    file: FetchedFile, options: ReadOptions, workspace: Workspace, alone: bool
) -> Iterator[FileRows]:
    """Unpack, read and hash one fetched file, and yield the rows of each file that it holds.

    `alone` is whether the source has no other file. A file that changes meanwhile is refused.
    """
    path = file.path
    try:
        before = path.stat()
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    with ThreadPoolExecutor(1) as pool:
        digest = pool.submit(_sha256, path, before.st_size)
        contents = unpack(path, options, workspace)
        alone &= len(contents) == 1
        reads = [_read_unpacked(content, options, workspace, alone) for content in contents]
    after = path.stat()
    if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
        raise InputError(
            f"{path.name} changed while it was being read.", "Try again when it is complete."
        )
    for content, (read, kind) in zip(contents, reads, strict=True):
        if content.path != path:
            content.path.unlink()
        refuse_other_split(file, read)
        entry = SourceFile(
            uri=file.uri,
            format=kind,
            rows=len(read.rows),
            size=after.st_size,
            sha256=digest.result(),
            read_options=content.options | read.options,
            notes=read.notes,
        )
        by_keys = options.incremental and not alone and kind in ("json", "jsonl")
        keys = record_keys(read.rows) if by_keys else ()
        yield FileRows(read, content.path.name, entry, file.partition, keys)


def refuse_mixed(parts: list[FileRows], uri: str) -> None:
    """Refuse a source whose files differ in format. JSON and JSON Lines count as one."""
    formats = sorted({part.entry.format for part in parts})
    if len(formats) > 1 and formats != ["json", "jsonl"]:
        raise InputError(
            f"{uri} matches files of different formats: {', '.join(formats)}.",
            "Narrow the pattern to one format.",
        )


def as_table(parts: list[FileRows], uri: str, workspace: Workspace) -> SourceRows:
    """Join the rows of a source's files into one table, splitting JSON records into columns."""
    whole = concat_parts(parts, workspace)
    if not _is_json(parts):
        return whole
    names = {part.name for part in parts}
    rows, keys = json_columns(whole.rows, names.pop() if len(names) == 1 else uri, workspace)
    partitions, counts = [part.partition for part in parts], [len(p.read.rows) for p in parts]
    name_of = dict(zip(keys, rows.names, strict=True))
    headings = {name_of[key]: own for key, own in whole.headings.items() if key in name_of}
    whole = replace(whole, rows=rows, headers=keys, headings=headings)
    return with_partitions(whole, partitions, counts, {})


def concat_parts(parts: list[FileRows], workspace: Workspace) -> SourceRows:
    """Join the rows of a source's files, leaving JSON as one column of records.

    Other formats also gain the columns that their `name=value` folders give.
    """
    reads = [part.read for part in parts]
    if not _is_json(parts):
        stored = {h: f for r in reads for h, f in zip(r.headers, r.rows.schema, strict=True)}
        reads = [with_partitions(p.read, [p.partition], [len(p.read.rows)], stored) for p in parts]
    whole = concat_by_header(reads, [part.name for part in parts], workspace)
    return replace(whole, headings=_uneven_keys(parts)) if _is_json(parts) else whole


def concat_by_header(parts: list[SourceRows], files: list[str], workspace: Workspace) -> SourceRows:
    """Join the rows of several files, matching columns by header and widening their types.

    A column that a file lacks is null there.
    """
    if len(parts) == 1:
        return parts[0]
    headings: list[list[_Heading]] = []
    warnings = [warning for part in parts for warning in part.warnings]
    fields: dict[_Heading, pa.Field] = {}
    for part, file in zip(parts, files, strict=True):
        headings.append(own := _match_earlier(_headings(part.headers), list(fields)))
        warnings += [
            f"The headers {quoted(first)} and {quoted(header)} are read as one column."
            for (first, _), header in zip(own, part.headers, strict=True)
            if first != header
        ]
        for heading, field in zip(own, part.rows.schema, strict=True):
            known = fields.setdefault(heading, field)
            if (wide := widen(known.type, field.type)) is None:
                raise InputError(
                    f"Column {quoted(heading[0])} is {type_name(field.type)} in {file}, but "
                    f"{type_name(known.type)} in the files before it.",
                    "Ingest files of different types separately.",
                )
            fields[heading] = _shared_field(known, field, heading[0], file).with_type(wide)
    check_columns(len(fields), "these files together")
    names = positional_names(len(fields))
    schema = pa.schema([f.with_name(n) for f, n in zip(fields.values(), names, strict=True)])
    aligned, own_headers = [], []
    for part, own, file in zip(parts, headings, files, strict=True):
        place = {heading: at for at, heading in enumerate(own)}
        if lacking := [heading[0] for heading in fields if heading not in place]:
            warnings.append(f"{file} lacks {listed(lacking)}, so its rows give no value there.")
        places = [place.get(heading) for heading in fields]
        own_headers.append([None if at is None else part.headers[at] for at in places])
        try:
            aligned.append(arrange(part.rows, places, schema, workspace))
        except LossyCastError as error:
            raise InputError(f"{file} does not fit the other files: {error}.") from error
    first_rows = starts_of([len(part.rows) for part in parts])
    return SourceRows(
        rows=Rows.concat(*aligned),
        headers=[header for header, _ in fields],
        places=RowPositions.concat([part.places for part in parts], first_rows),
        warnings=list(dict.fromkeys(warnings)),
        metadata=_shared_metadata([part.metadata for part in parts]),
        headings={
            name: list(headers)
            for name, headers in zip(names, zip(*own_headers, strict=True), strict=True)
            if len(set(headers)) > 1
        },
    )


def _uneven_keys(parts: list[FileRows]) -> dict[str, list[str | None]]:
    """Map each key that some of the JSON files lack to a list: per file, the key or None."""
    own = [set(part.keys) for part in parts]
    return {
        key: [key if key in keys else None for keys in own]
        for key in dict.fromkeys(key for part in parts for key in part.keys)
        if not all(key in keys for keys in own)
    }


def _is_json(parts: list[FileRows]) -> bool:
    """Tell whether a source's files, which share one format, are JSON or JSON Lines."""
    return parts[0].entry.format in ("json", "jsonl")


def _read_unpacked(
    content: UnpackedFile, options: ReadOptions, workspace: Workspace, alone: bool
) -> tuple[SourceRows, Format]:
    """Detect the format of an unpacked file and read it. Return its rows and that format."""

    def read_decoded(path: Path) -> tuple[SourceRows, Format]:
        kind = text_format(path, options.source_type)
        read = _READERS[kind](path, options, workspace)
        if kind == "csv":
            return read, kind
        inner = unwrap_records(read, path, options, workspace, alone)
        return inner, "json" if "records_key" in inner.options else kind

    if kind := binary_format(content.path, options.source_type):
        read = _READERS[kind](content.path, options, workspace)
    else:
        (read, kind), encoding = read_text(content.path, options, workspace, read_decoded)
        read = replace(read, options=read.options | {"encoding": encoding})
    return replace(read, warnings=content.warnings + read.warnings), kind


def _sha256(path: Path, size: int) -> str:
    """Return the SHA-256 of a file of `size` bytes, in hex."""
    # The reads are larger than those of hashlib.file_digest, because each one waits for the GIL.
    digest, block = hashlib.sha256(), memoryview(bytearray(min(size, 8 << 20)))
    with path.open("rb") as file:
        while length := file.readinto(block):
            digest.update(block[:length])
    return digest.hexdigest()


def _shared_field(first: pa.Field, other: pa.Field, header: str, file: str) -> pa.Field:
    """Return the field for a column that two files share, or refuse contradicting logical types."""
    old, new = logical_of(first), logical_of(other)
    if first is other or old is None or new is None:
        return shared_spelling(first, other)
    if contradicts(old, new):
        raise InputError(
            f"Column {quoted(header)} is {describe(new, old)} in {file}, but "
            f"{describe(old, new)} in the files before it.",
            "Ingest files of different types separately.",
        )
    return (
        other if pa.types.is_null(first.type) else with_logical_type(first, merge_logical(old, new))
    )


def _shared_metadata(own: list[dict[str, str] | None]) -> dict[str, str] | None:
    """Return the entries of table metadata on which all the files agree."""
    if own[0] is None:
        return None
    return {k: v for k, v in own[0].items() if all((each or {}).get(k) == v for each in own)}


def _headings(headers: list[str]) -> list[_Heading]:
    """Pair each header with the number of equal ones before it, so that repeats stay apart."""
    seen: Counter[str] = Counter()
    headings = []
    for header in headers:
        headings.append((header, seen[header]))
        seen[header] += 1
    return headings


def _match_earlier(own: list[_Heading], earlier: list[_Heading]) -> list[_Heading]:
    """Replace a file's headings with those of earlier files that differ only in spelling.

    `order_id` goes under an earlier file's `Order ID`, as it would in a later version.
    """
    free: dict[str, list[_Heading]] = {}
    known, present = set(earlier), set(own)
    for heading in earlier:
        if heading not in present and (name := snake_case(heading[0])):
            free.setdefault(name, []).append(heading)
    matched = []
    for heading in own:
        alike = [] if heading in known else free.get(snake_case(heading[0]), [])
        same = len(alike) == 1 and not units_differ(alike[0][0], heading[0])
        matched.append(alike.pop() if same else heading)
    return matched
