"""Turning JSON records into columns. Objects and arrays within them stay text until typing."""

import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.rows import Rows
from odvs.columnar.threads import in_parallel
from odvs.columnar.workspace import Workspace
from odvs.errors import InputError
from odvs.sources.formats import NO_RECORDS_REMEDY
from odvs.sources.json.values import as_untyped, keys_of, members_of, shield_numbers
from odvs.sources.limits import check_columns, check_row
from odvs.sources.manifest import positional_names
from odvs.sources.untyped_text import untyped_field


def record_keys(records: Rows) -> tuple[str, ...]:
    """List the keys that any of the records has, in order of first appearance."""
    found = records.map_blocks(lambda block, _: keys_of(block.column(0)))
    return tuple(dict.fromkeys(key for keys in found for key in keys))


def json_columns(records: Rows, name: str, workspace: Workspace) -> tuple[Rows, list[str]]:
    """Split JSON records into a column of untyped text for each key. Return these and the keys.

    The keys are in order of first appearance.
    """
    found: dict[str, None] = {}
    with workspace.track("Reading", 2 * len(records)) as advance:

        def survey(block: pa.RecordBatch, start: int) -> list[str]:
            sizes = pc.binary_length(block.column(0)).to_numpy()
            check_row(sizes.max(), f"record {start + sizes.argmax() + 1:,} of {name}")
            advance(block.num_rows)
            return keys_of(block.column(0))

        for more in records.map_blocks(survey):
            found |= dict.fromkeys(more)
            check_columns(len(found), name, "Keys that are data belong in an object under one key.")
        if not (keys := list(found)):
            raise InputError(
                f"{name} holds no record with a field, so it has no columns.", NO_RECORDS_REMEDY
            )
        schema = pa.schema([(name, pa.string()) for name in positional_names(len(keys))])

        def split(block: pa.RecordBatch, _: int) -> pa.RecordBatch:
            advance(block.num_rows)
            return pa.record_batch(members_of(shield_numbers(block.column(0)), keys), schema=schema)

        values = Rows.stage(schema, records.map_blocks(split), workspace)
    columns = list(in_parallel(lambda pieces: as_untyped(pieces, workspace), values.columns))
    fields = [untyped_field(n, kind) for n, (kind, _) in zip(schema.names, columns, strict=True)]
    return values.with_columns(fields, [pieces for _, pieces in columns]), keys
