"""Splitting a JSON array or JSON Lines into the text of each record."""

import codecs
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.exact import text_bytes
from odvs.columnar.indices import Indices, to_mask
from odvs.columnar.rows import BLOCK_ROWS, Rows
from odvs.columnar.sql import CONFIG, evaluate
from odvs.columnar.workspace import Workspace
from odvs.errors import InputError
from odvs.sources import limits
from odvs.sources.decoding import NotUtf8Error
from odvs.sources.manifest import RowPositions, SourceRows
from odvs.sources.options import ReadOptions

_SCHEMA = pa.schema([("record", pa.string())])
_BLOCK_BYTES = 16 << 20
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'"[]{}')
_OBJECTS_REMEDY = "Each row must be a JSON object: in one array, or one to a line."


def read_json_lines(path: Path, options: ReadOptions, workspace: Workspace) -> SourceRows:
    """Read a JSON Lines file as one column, with the text of each line that is not blank."""
    numbers: list[Indices] = [np.zeros(0, np.int64)]

    def records() -> Iterator[pa.RecordBatch]:
        done = 0
        for lines in _lines(path):
            filled = np.flatnonzero(pc.binary_length(lines).to_numpy())
            numbers.append(done + filled + 1)
            done += len(lines)
            lines = lines.take(filled)
            check_depth(lines, path.name)
            good = to_mask(evaluate("starts_with(c0, '{') AND json_valid(c0)", lines))
            if not good.all():
                line = numbers[-1][good.argmin()]
                _refuse_half_pair(lines[good.argmin()].as_py(), f"Line {line:,} of {path.name}")
                raise InputError(
                    f"Line {line:,} of {path.name} is not a JSON object.", _OBJECTS_REMEDY
                )
            yield pa.record_batch([lines], schema=_SCHEMA)

    rows = Rows.stage(_SCHEMA, records(), workspace)
    places = RowPositions.of_numbers(np.arange(len(rows)), np.concatenate(numbers))
    return SourceRows(rows, _SCHEMA.names, places)


def read_json_array(path: Path, options: ReadOptions, workspace: Workspace) -> SourceRows:
    """Read a JSON file as one column, with the text of each object in its array.

    A file that is a single object gives one row.
    """
    import duckdb

    # DuckDB would take the user's path for a glob, and refuses a byte order mark.
    copy = workspace.new_path(".json")
    with path.open("rb") as source, copy.open("wb") as target:
        target.write(source.read(3).removeprefix(codecs.BOM_UTF8))
        shutil.copyfileobj(source, target)
    query = "SELECT json::VARCHAR FROM read_json_objects(?, format='auto', maximum_object_size=?)"
    largest = min(max(copy.stat().st_size, 1 << 16), limits.MAX_DOCUMENT_BYTES)
    try:
        with duckdb.connect(config=CONFIG) as database:
            records = database.sql(query, params=[str(copy), largest])
            batches: pa.RecordBatchReader = records.arrow(BLOCK_ROWS // 8)
            rows = Rows.stage(_SCHEMA, batches, workspace)
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise _parse_error(copy, path, error) from error
    finally:
        copy.unlink()
    for start, stop in rows.spans():
        values = rows.block(start, stop).column(0)
        check_depth(values, path.name)
        check_objects(values, start, path.name)
    return SourceRows(rows, _SCHEMA.names)


def check_objects(records: pa.Array, before: int, name: str) -> None:
    """Refuse a record that is not a JSON object. `before` counts the file's earlier records."""
    if not (objects := to_mask(pc.starts_with(records, "{"))).all():
        number = before + objects.argmin() + 1
        raise InputError(f"Record {number:,} of {name} is not a JSON object.", _OBJECTS_REMEDY)


def check_depth(records: pa.Array, name: str) -> None:
    """Refuse JSON texts that are nested more deeply than the limit."""
    limit = limits.MAX_JSON_DEPTH
    long = records.filter(pc.greater(pc.binary_length(records), 2 * limit))
    opened = pc.add(pc.count_substring(long, "["), pc.count_substring(long, "{"))
    if not len(suspects := long.filter(pc.greater(opened, limit))):
        return
    # With the escapes blanked, every quote opens or closes a string.
    text = text_bytes(suspects).tobytes().replace(b"\\\\", b"__").replace(b'\\"', b"__")
    signs = np.frombuffer(text.translate(None, _NOT_STRUCTURE), np.uint8)
    brackets = signs[~np.logical_xor.accumulate(signs == ord('"')) & (signs != ord('"'))]
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    if np.cumsum(steps, dtype=np.int32).max(initial=0) > limit:
        raise InputError(
            f"{name} is nested deeper than the limit of {limit} levels.", "Flatten it."
        )


def _lines(path: Path) -> Iterator[pa.Array]:
    """Yield the lines of a UTF-8 file in blocks, each line without the white space around it."""
    with path.open("rb") as file:
        mark = codecs.BOM_UTF8
        while block := file.read(_BLOCK_BYTES).removeprefix(mark):
            mark, rest = b"", file.readline(limits.MAX_DOCUMENT_BYTES + 1)
            if len(rest) > limits.MAX_DOCUMENT_BYTES:
                raise _too_large(path)
            block += rest
            if b"\n" not in block:
                block = block.replace(b"\r", b"\n")
            try:
                text = pa.array([block.removesuffix(b"\n")], pa.binary()).cast(pa.string())
            except pa.ArrowInvalid as error:
                raise NotUtf8Error(path) from error
            yield pc.ascii_trim_whitespace(pc.split_pattern(text, "\n").flatten())


def _refuse_half_pair(text: str, place: str) -> None:
    """Refuse JSON whose one fault is an escape such as \\ud83d without its second half."""
    try:
        json.dumps(json.loads(text), ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{place} has half of a surrogate pair, \\u{ord(error.object[error.start]):04x}, "
            "which is no character and cannot be stored.",
            "Its text was probably cut in the middle of an emoji. Remove that escape.",
        ) from error
    except (ValueError, RecursionError):
        pass


def _too_large(path: Path) -> InputError:
    """Build the error for a JSON object that is over the size limit."""
    return InputError(
        f"A JSON object in {path.name} is larger than the limit of "
        f"{limits.MAX_DOCUMENT_BYTES >> 20:,} MiB.",
        "Write the records as an array, or one to a line.",
    )


def _parse_error(copy: Path, path: Path, error: Exception) -> InputError:
    """Build the error for a file that DuckDB could not parse, naming the faulty line if known."""
    if "maximum_object_size" in str(error) and copy.stat().st_size > limits.MAX_DOCUMENT_BYTES:
        return _too_large(path)
    try:
        json.loads(text := copy.read_text(encoding="utf-8"))
        _refuse_half_pair(text, path.name)
    except UnicodeDecodeError:
        return NotUtf8Error(path)
    except json.JSONDecodeError as fault:
        return InputError(
            f"{path.name} is not valid JSON: {fault.msg} on line {fault.lineno:,}, "
            f"column {fault.colno:,}.",
            "Check that the file is complete, and has no comments or other text around the JSON.",
        )
    except (RecursionError, ValueError):
        pass
    reason = str(error).splitlines()[0].replace(str(copy), path.name)
    return InputError(f"{path.name} cannot be read as JSON: {reason}", _OBJECTS_REMEDY)
