"""Reading every file of a source into one table."""

import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from odvs.columnar.workspace import Workspace
from odvs.errors import InputError
from odvs.sources.arrow_files import read_arrow, read_orc
from odvs.sources.containers import Content, unpack
from odvs.sources.decoding import read_text
from odvs.sources.delimited import read_csv
from odvs.sources.formats import binary_format, text_format
from odvs.sources.hive import Partition, with_partitions
from odvs.sources.json_columns import json_columns, record_keys
from odvs.sources.json_records import read_json_array, read_json_lines
from odvs.sources.json_wrappers import unwrapped
from odvs.sources.locations import Found
from odvs.sources.manifest import Format, Read, SourceFile
from odvs.sources.options import ReadOptions
from odvs.sources.saved_datasets import refuse_other_split
from odvs.sources.sheets import read_sheet
from odvs.sources.typed import read_parquet
from odvs.sources.uniting import unite

_READERS: dict[Format, Callable[[Path, ReadOptions, Workspace], Read]] = {
    "csv": read_csv,
    "parquet": read_parquet,
    "arrow": read_arrow,
    "orc": read_orc,
    "json": read_json_array,
    "jsonl": read_json_lines,
    "excel": read_sheet,
}


@dataclass(frozen=True)
class Part:
    read: Read
    name: str
    entry: SourceFile
    partition: Partition
    # For one of an increment's several JSON files: the keys that its records have.
    keys: tuple[str, ...] = ()


def read_source(
    uri: str, found: list[Found], options: ReadOptions, workspace: Workspace
) -> tuple[Read, list[SourceFile]]:
    """`uri` is the source's name in messages."""
    parts: list[Part] = []
    for file in found:
        parts += read_file(file, options, workspace, alone=len(found) == 1)
        refuse_mixed([parts[0], parts[-1]], uri)
    return as_table(parts, uri, workspace), [part.entry for part in parts]


def refuse_mixed(parts: list[Part], uri: str) -> None:
    formats = sorted({part.entry.format for part in parts})
    if len(formats) > 1 and formats != ["json", "jsonl"]:
        raise InputError(
            f"{uri} matches files of different formats: {', '.join(formats)}.",
            "Narrow the pattern to one format.",
        )


def as_table(parts: list[Part], uri: str, workspace: Workspace) -> Read:
    whole = united(parts, workspace)
    if not _is_json(parts):
        return whole
    names = {part.name for part in parts}
    rows, keys = json_columns(whole.rows, names.pop() if len(names) == 1 else uri, workspace)
    partitions, counts = [part.partition for part in parts], [len(p.read.rows) for p in parts]
    name_of = dict(zip(keys, rows.names, strict=True))
    headings = {name_of[key]: own for key, own in whole.headings.items() if key in name_of}
    whole = replace(whole, rows=rows, headers=keys, headings=headings)
    return with_partitions(whole, partitions, counts, {})


def united(parts: list[Part], workspace: Workspace) -> Read:
    """JSON is still one column of records."""
    reads = [part.read for part in parts]
    if not _is_json(parts):
        stored = {h: f for r in reads for h, f in zip(r.headers, r.rows.schema, strict=True)}
        reads = [with_partitions(p.read, [p.partition], [len(p.read.rows)], stored) for p in parts]
    whole = unite(reads, [part.name for part in parts], workspace)
    return replace(whole, headings=_uneven_keys(parts)) if _is_json(parts) else whole


def _uneven_keys(parts: list[Part]) -> dict[str, list[str | None]]:
    """For each key that some of the JSON files lack: the key for each file, or None."""
    own = [set(part.keys) for part in parts]
    return {
        key: [key if key in keys else None for keys in own]
        for key in dict.fromkeys(key for part in parts for key in part.keys)
        if not all(key in keys for keys in own)
    }


def _is_json(parts: list[Part]) -> bool:
    return parts[0].entry.format in ("json", "jsonl")


def read_file(
    file: Found, options: ReadOptions, workspace: Workspace, alone: bool
) -> Iterator[Part]:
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
        reads = [_read_content(content, options, workspace, alone) for content in contents]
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
        yield Part(read, content.path.name, entry, file.partition, keys)


def _read_content(
    content: Content, options: ReadOptions, workspace: Workspace, alone: bool
) -> tuple[Read, Format]:
    def read_decoded(path: Path) -> tuple[Read, Format]:
        kind = text_format(path, options.source_type)
        read = _READERS[kind](path, options, workspace)
        if kind == "csv":
            return read, kind
        inner = unwrapped(read, path, options, workspace, alone)
        return inner, "json" if "records_key" in inner.options else kind

    if kind := binary_format(content.path, options.source_type):
        read = _READERS[kind](content.path, options, workspace)
    else:
        (read, kind), encoding = read_text(content.path, options, workspace, read_decoded)
        read = replace(read, options=read.options | {"encoding": encoding})
    return replace(read, warnings=content.warnings + read.warnings), kind


def _sha256(path: Path, size: int) -> str:
    # Larger reads than hashlib.file_digest makes, because each one waits for the GIL.
    digest, block = hashlib.sha256(), memoryview(bytearray(min(size, 8 << 20)))
    with path.open("rb") as file:
        while length := file.readinto(block):
            digest.update(block[:length])
    return digest.hexdigest()
