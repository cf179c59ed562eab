"""Reading a patch, after its checksum has shown that it is whole."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from odvs.columnar.casting import cast_field, from_physical, retype
from odvs.columnar.indices import Indices, Mask, to_mask
from odvs.columnar.rows import Rows
from odvs.columnar.threads import in_parallel
from odvs.columnar.workspace import Workspace
from odvs.errors import InputError
from odvs.storage.metadata.schemas import arrow_schema
from odvs.versions.parse_values import checked_json, from_json, json_members
from odvs.versions.patch.header import (
    ADDED,
    AFTER,
    BEFORE,
    CHECKSUM,
    FORMAT,
    KEPT,
    MAGIC,
    REMOVED,
    PatchHeader,
    as_written,
)
from odvs.versions.user_files import Location, file_path, line_blocks, lines_of

_SIGN = rf"^({KEPT}[1-9]\d{{0,9}}|[{REMOVED}{BEFORE}{AFTER}{ADDED}])$"
_ROWS_START = re.compile(rb"^[^a-z]", re.M)


@dataclass(frozen=True)
class Patch:
    """A parsed patch: its header, and the rows that it lists as they were and are to be."""

    header: PatchHeader
    old: Rows
    new: Rows


def read_patch(location: Location, workspace: Workspace) -> Patch:
    """Read a patch file, and refuse one that is damaged or of a newer format."""
    name = os.fspath(location)
    try:
        file = file_path(location).open("rb")
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.") from error
    with file:
        _check_first_line(file.readline(64), name)
        try:
            _check_sum(file)
            return _parsed(_bodies(file), workspace)
        except (ValueError, RecursionError) as error:
            reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
            raise InputError(
                f"The patch {name} is damaged: {str(reason).removeprefix('Value error, ')}.",
                "Nothing was changed. Get it again, or make it again with odvs diff --output.",
            ) from error


def _check_first_line(line: bytes, name: str) -> None:
    """Refuse a file whose first line is not that of a patch in a format this release reads."""
    found = re.fullmatch(rf"{MAGIC} ([0-9]{{1,9}})\s*", line.decode("utf-8-sig", "replace"))
    if found is None:
        raise InputError(f"{name} is not an ODVS patch.", "odvs diff --output makes one.")
    if int(found[1]) > FORMAT:
        raise InputError(
            f"{name} is a patch of format {found[1]}; this release reads up to {FORMAT}.",
            "Upgrade ODVS.",
        )


def _check_sum(file: IO[bytes]) -> None:
    """Raise ValueError unless a patch ends in the SHA-256 of its other lines."""
    digest, last = hashlib.sha256(), b""
    file.seek(0)
    for block in line_blocks(file):
        block = last + block
        cut = block.rstrip(b"\n").rfind(b"\n") + 1
        digest.update(block[:cut])
        last = block[cut:]
    if not last.startswith(f"{CHECKSUM} ".encode()):
        raise ValueError("its end is missing")
    if last.rstrip(b"\n") != f"{CHECKSUM} {digest.hexdigest()}".encode():
        raise ValueError("its SHA-256 is not the one on its last line")


def _bodies(file: IO[bytes]) -> Iterator[bytes]:
    """Yield a patch's header, and then its rows in blocks of lines.

    No block parts a changed row's two lines.
    """
    held, in_header = b"", True
    file.seek(0)
    for block in line_blocks(file):
        block = held + block
        if (end := block.find(f"\n{CHECKSUM} ".encode())) >= 0:
            block = block[: end + 1]
        if in_header and ((rows := _ROWS_START.search(block)) or end >= 0):
            cut, in_header = rows.start() if rows else len(block), False
            yield block[:cut]
            block = block[cut:]
        # The last two lines wait, or the last one, so that what waits starts with a whole entry.
        cut = len(block) if end >= 0 else 0 if in_header else _last_entry(block)
        if cut:
            yield block[:cut]
        held = block[cut:]


def _last_entry(block: bytes) -> int:
    """Find where a block's last row starts. A changed row takes two lines."""
    last = block.rfind(b"\n", 0, -1) + 1
    return block.rfind(b"\n", 0, max(last - 1, 0)) + 1 if block[last:].startswith(b">") else last


def _parsed(bodies: Iterator[bytes], workspace: Workspace) -> Patch:
    """Parse a patch from its header and its blocks of rows."""
    header = PatchHeader.parse(lines_of(next(bodies)).to_pylist()[1:])
    schemas = [arrow_schema([h.column() for h in side]) for side in (header.old, header.new)]
    parts = [[Rows.empty(schema)] for schema in schemas]
    old, new = schemas
    for sides in in_parallel(lambda body: _rows(header, old, new, lines_of(body)), bodies):
        for part, (block, copies) in zip(parts, sides, strict=True):
            rows = Rows.stage(block.schema, [block], workspace)
            part.append(rows.pick(np.repeat(np.arange(len(rows)), copies)))
    return Patch(header, *(Rows.concat(*part) for part in parts))


def _rows(
    header: PatchHeader, old: pa.Schema, new: pa.Schema, lines: pa.Array
) -> list[tuple[pa.RecordBatch, Indices]]:
    """Parse a patch's lines into the old rows and the new ones, each with its number of copies."""
    signs, texts = _split(lines)
    kept, removed, before, after, added = (
        to_mask(pc.starts_with(signs, sign)) for sign in (KEPT, REMOVED, BEFORE, AFTER, ADDED)
    )
    if not np.array_equal(np.append(False, before), np.append(after, False)):
        raise ValueError(f"a {BEFORE} line and its {AFTER} line are apart")
    copies = np.ones(len(lines), np.int64)
    copies[kept] = pc.ascii_ltrim(signs.filter(kept), KEPT).cast(pa.int64()).to_numpy()
    is_old, is_new = kept | removed | before, kept | after | added
    cells = zip(_members(texts.filter(is_old), old, whole=is_old[is_old]), old, strict=True)
    olds = pa.record_batch([_values(text, field.type) for text, field in cells], old)
    given = _members(pc.if_else(kept, "{}", texts).filter(is_new), new, whole=added[is_new])
    # For each new row, the old one that it takes its other cells from.
    source, was, columns = (np.cumsum(is_old) - 1)[is_new], header.was, []
    for text, field in zip(given, new, strict=True):
        values = _values(text, field.type)
        if field.name in was and len(same := np.flatnonzero(to_mask(text.is_null()))):
            former = old.field(was[field.name].name)
            inherited = olds[former.name].take(source[same])
            if former.type != field.type:
                inherited = cast_field(inherited, former, field.type, retype)
            places = np.arange(len(values))
            places[same] = len(values) + np.arange(len(same))
            values = pa.concat_arrays([values, inherited]).take(places)
        columns.append(values)
    return [(olds, copies[is_old]), (pa.record_batch(columns, new), copies[is_new])]


def _values(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    """Parse one column's JSON texts, as a patch spells them, into values of its type."""
    values = from_json(texts, as_written(kind))
    return values if values.type == kind else from_physical(values, kind, trusted=False)


def _split(lines: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Split a patch's lines into their leading signs and their JSON objects."""
    halves = pc.split_pattern(lines, " ", max_splits=1)
    signs = pc.list_element(halves, 0)
    if len(halves.flatten()) < 2 * len(lines) or pc.match_substring_regex(signs, _SIGN).false_count:
        raise ValueError("a line is neither a row nor a part of the header")
    return signs, checked_json(pc.list_element(halves, 1))


def _members(objects: pa.Array, schema: pa.Schema, whole: Mask) -> list[pa.Array]:
    """Split JSON rows into the schema's columns. Those marked `whole` must have every one."""
    found, others = json_members(objects, schema.names)
    if others or any(text.filter(whole).null_count for text in found):
        raise ValueError("a row does not have the columns of the header")
    return found
