"""Writing a patch."""

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.casting import conform
from odvs.columnar.exact import differs, text_bytes
from odvs.columnar.indices import NONE, Indices, Mask
from odvs.columnar.rows import Rows
from odvs.columnar.text import joined_text, json_objects, to_json
from odvs.columnar.threads import in_parallel
from odvs.errors import InputError
from odvs.versions.patches.excerpt import Excerpt
from odvs.versions.patches.header import (
    ADDED,
    AFTER,
    BEFORE,
    CHECKSUM,
    KEPT,
    MAGIC,
    REMOVED,
    Header,
    as_written,
)
from odvs.versions.user_files import Location, draft_of, file_path, put_in_place


def require_room(output: Location) -> None:
    """`--output sales.csv` is a slip that would cost the file."""
    if os.fspath(output) == "-" or not (path := file_path(output)).is_file():
        return
    with path.open("rb") as file:
        start = file.read(2 * len(MAGIC))
    if start and MAGIC.encode() not in start:
        raise InputError(
            f"{os.fspath(output)} exists, and is not a patch.", "Remove it, or name another file."
        )


def write_patch(header: Header, old: Rows, new: Rows, part: Excerpt, output: Location) -> None:
    digest = hashlib.sha256()
    with _opened(output) as file:
        for content in _content(header, old, new, part):
            digest.update(content)
            file.write(content)
        file.write(f"{CHECKSUM} {digest.hexdigest()}\n".encode())


@contextmanager
def _opened(output: Location) -> Iterator[IO[bytes]]:
    if os.fspath(output) == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    path = file_path(output)
    with draft_of(path) as draft:
        with draft.open("xb") as file:
            yield file
        put_in_place(draft, path)


def _content(header: Header, old: Rows, new: Rows, part: Excerpt) -> Iterator[bytes]:
    yield "".join(header.lines()).encode()
    listed = old.pick(part.old_places)

    def old_lines(span: tuple[int, int]) -> pa.Array:
        at = slice(*span)
        return _old_lines(header, listed.block(*span), new, part.new_places[at], part.copies[at])

    def added_lines(block: pa.RecordBatch, _: int) -> pa.Array:
        return joined_text(f"{ADDED} ", _objects(block), "\n")

    for blocks in (in_parallel(old_lines, listed.spans()), new.pick(part.added).drain(added_lines)):
        for lines in blocks:
            yield text_bytes(lines).tobytes()


def _old_lines(
    header: Header, block: pa.RecordBatch, new: Rows, places: Indices, copies: Indices
) -> pa.Array:
    changed = (places != NONE) & (copies == 0)
    counts = joined_text(KEPT, pa.array(copies).cast(pa.string()))
    signs = pc.if_else(copies > 0, counts, pc.if_else(changed, BEFORE, REMOVED))
    ends = pa.repeat("", len(block))
    if changed.any():
        after = new.pick(places[changed]).block(0, len(block))
        cells = _new_cells(header, block.filter(changed), after)
        ends = pc.replace_with_mask(ends, changed, joined_text(f"{AFTER} {{", cells, "}\n"))
    return joined_text(signs, " ", _objects(block), "\n", ends)


def _new_cells(header: Header, before: pa.RecordBatch, after: pa.RecordBatch) -> pa.Array:
    """The inside of a JSON object, without the cells that stay as they are."""
    cells, was = [], header.was
    for name, values in zip(after.schema.names, after.columns, strict=True):
        listed: Mask = np.ones(len(after), bool)
        if name in was and before[was[name].name].type == values.type:
            listed = differs(before[was[name].name], values)
        if listed.any():
            text = to_json(_written(values))
            member = joined_text(f",{json.dumps(name, ensure_ascii=False)}:", text)
            cells.append(pc.if_else(listed, member, ""))
    return pc.ascii_ltrim(joined_text(pa.repeat("", len(after)), *cells), ",")


def _objects(block: pa.RecordBatch) -> pa.Array:
    return json_objects(block.schema.names, list(map(_written, block.columns)))


def _written(values: pa.Array) -> pa.Array:
    return values if (kind := as_written(values.type)) == values.type else conform(values, kind)
