"""Changing the type of values without changing the values."""

from collections.abc import Callable, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from odvs.columnar.json_text import as_valid, unquoted
from odvs.columnar.nested import child_fields, children, is_list, rebuild, storage_of
from odvs.columnar.rows import Rows
from odvs.columnar.text import as_spelled, json_spelling, to_json, to_text
from odvs.columnar.types import JSON, UUID, canonical, leaves, nulls_as_strings, widen, widen_json
from odvs.columnar.workspace import Workspace

FIELD_ID = b"PARQUET:field_id"

Cast = Callable[[pa.Array, pa.DataType], pa.Array]


class LossyCastError(ValueError):
    """A value has no equal in the wanted type."""


def field_id(field: pa.Field) -> int | None:
    """Return the Iceberg field id in an Arrow field's metadata, or None if it has none."""
    text = (field.metadata or {}).get(FIELD_ID)
    return None if text is None else int(text)


def conform(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Cast an array to another type, or raise LossyCastError if Arrow finds that a value is lost.

    A struct's missing fields become null.
    """
    if array.type == kind and not types.is_nested(kind):
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    if (plain := _decoded(array, kind)) is not array:
        return conform(plain, kind)
    if kind == JSON:
        return _as_json(array)
    if types.is_struct(kind) and types.is_struct(array.type):
        own = dict(zip(array.type.names, children(array), strict=True))
        inside = [
            conform(own[f.name], f.type) if f.name in own else pa.nulls(len(array), f.type)
            for f in kind
        ]
        return rebuild(array, inside, kind)
    if any(is_kind(kind) and is_kind(array.type) for is_kind in (is_list, types.is_map)):
        pairs = zip(children(array), child_fields(kind), strict=True)
        return rebuild(array, [conform(values, field.type) for values, field in pairs], kind)
    if kind == UUID and types.is_string(array.type):
        raise LossyCastError("text is not a UUID")
    try:
        if types.is_decimal(array.type) and types.is_floating(kind):
            return _as_floats(array, kind)
        return array.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise LossyCastError(str(error)) from error


def _as_floats(decimals: pa.Array, kind: pa.DataType) -> pa.Array:
    """Cast decimals to floats that spell the same numbers. Arrow's own cast rounds silently."""
    floats = decimals.cast(pa.string()).cast(kind)
    if not floats.cast(pa.string()).cast(decimals.type).equals(decimals):
        raise LossyCastError(f"Some {decimals.type} values have too many digits for {kind}")
    return floats


def from_physical(array: pa.Array, kind: pa.DataType, trusted: bool) -> pa.Array:
    """Cast values from the type that Iceberg stores, where json is text, to their canonical type.

    Unless `trusted`, text that is not JSON is read as a JSON string.
    """
    if kind == JSON:
        return JSON.wrap_array(array if trusted else as_valid(array))
    if JSON not in leaves(kind):
        return conform(array, kind)
    pairs = zip(children(array), child_fields(kind), strict=True)
    return rebuild(array, [from_physical(values, f.type, trusted) for values, f in pairs], kind)


def retype(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Cast an array to an unrelated type.

    Anything can become text or json. For any other type, each value must convert back unchanged, or
    LossyCastError is raised.
    """
    if types.is_string(kind):
        return unquoted(array.storage) if array.type == JSON else to_text(array)
    changed = conform(array, kind)
    if kind != JSON and not to_text(conform(changed, array.type)).equals(to_text(array)):
        raise LossyCastError(f"Some {array.type} values are different as {kind}")
    return changed


def common_type(one: pa.Field, other: pa.Field) -> pa.DataType | None:
    """Find a type that holds the values of two columns, or None if there is none.

    If both came from JSON, it is one from which both are written back as they were.
    """
    spellings = {json_spelling(one), json_spelling(other)}
    if None in spellings:
        return widen(one.type, other.type)
    if len(spellings) > 1 and types.is_timestamp(one.type) and types.is_timestamp(other.type):
        return JSON
    return widen_json(one.type, other.type)


def cast_field(
    array: pa.Array, field: pa.Field, kind: pa.DataType, cast: Cast = conform
) -> pa.Array:
    """Cast the values of one column. As json, timestamps get back the spelling that they had."""
    return cast(as_spelled(array, json_spelling(field)) if kind == JSON else array, kind)


def cast_columns(
    rows: Rows, kinds: Mapping[str, pa.DataType], workspace: Workspace, cast: Cast = conform
) -> Rows:
    """Cast the named columns of a table to the given types, and leave the others as they are."""
    kinds = {name: kind for name, kind in kinds.items() if rows.schema.field(name).type != kind}
    if not kinds:
        return rows
    schema = pa.schema([f.with_type(kinds.get(f.name, f.type)) for f in rows.schema])

    def cast_block(block: pa.RecordBatch, _: int) -> pa.RecordBatch:
        arrays = [
            cast_field(array, field, kinds[field.name], cast) if field.name in kinds else array
            for field, array in zip(rows.schema, block.columns, strict=True)
        ]
        return pa.RecordBatch.from_arrays(arrays, schema=schema)

    return Rows.stage(schema, rows.map_blocks(cast_block), workspace)


def arrange(
    rows: Rows,
    places: Sequence[int | None],
    schema: pa.Schema,
    workspace: Workspace,
    cast: Cast = conform,
) -> Rows:
    """Reorder, rename and cast a table's columns to match a schema.

    `places` has, for each field, the position of its column in `rows`, or None for a column of
    nulls.
    """
    fields, columns = [], []
    for field, at in zip(schema, places, strict=True):
        if at is None or types.is_null(rows.schema.field(at).type):
            fields.append(field)
            columns.append(rows.null_pieces(field.type))
        else:
            own = rows.schema.field(at)
            fields.append(field if own.type == field.type else own.with_name(field.name))
            columns.append(list(rows.columns[at]))
    kinds = {field.name: field.type for field in schema}
    return cast_columns(rows.with_columns(fields, columns), kinds, workspace, cast)


def _as_json(array: pa.Array) -> pa.Array:
    """Convert values of any type to the type json. Null stays null."""
    text = to_json(conform(array, nulls_as_strings(canonical(array.type))), bare_nan=True)
    return JSON.wrap_array(pc.if_else(array.is_valid(), text, None))


def _decoded(array: pa.Array, wanted: pa.DataType) -> pa.Array:
    """Strip one extension, run-end or dictionary encoding. An array with none is returned as is."""
    if isinstance(array, pa.ExtensionArray):
        if wanted == JSON and array.type.extension_name == JSON.extension_name:
            return JSON.wrap_array(array.storage.cast(pa.string()))
        return array if (array.type, wanted) == (UUID, JSON) else storage_of(array)
    if types.is_run_end_encoded(array.type):
        return pc.run_end_decode(array)
    if types.is_dictionary(array.type):
        # Arrow cannot take from views, which is how Polars hands over categories.
        plain = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
        values = array.dictionary.cast(plain.get(array.type.value_type, array.type.value_type))
        return values.take(array.indices)
    return array
