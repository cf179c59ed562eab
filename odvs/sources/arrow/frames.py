"""Getting an Arrow stream from a frame of any library without changing a value."""

import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from odvs.columnar.nested import child_fields, is_list, with_fields_replaced
from odvs.columnar.sql_types import identifier, typed_result
from odvs.columnar.text import AS_JSON, SPELLING
from odvs.columnar.types import JSON, UUID, canonical, leaves
from odvs.errors import InputError, OdvsError
from odvs.names import listed, quoted
from odvs.sources.arrow.hugging_face import from_dataset
from odvs.sources.arrow.records import from_records, json_text

_TAGGED_TIMES = ("datetime64", "period")
_CONVERT_REMEDY = "Convert it first, for example to text."
_JSON_SCALAR_TYPES = {pa.null(), pa.bool_(), pa.int64(), pa.float64(), pa.string()}
# Nothing tells how long a relation's rows are, so few are fetched at a time.
_RELATION_ROWS = 1 << 13


class NotATableError(InputError):
    """The object that was given as a frame is of no kind that holds rows."""


def as_stream(frame: Any, known: Mapping[str, pa.DataType]) -> pa.RecordBatchReader:
    """Return a frame's rows as an Arrow stream, or refuse an object that is not a table.

    `known` has the dataset's column types, which guide the conversion of Python objects.
    """
    if isinstance(frame, pa.RecordBatchReader):
        # Arrow's C stream would turn its errors into text, with the traceback.
        return frame
    classes = _classes_of(frame)
    if "polars.LazyFrame" in classes:
        return _evaluated("LazyFrame", lambda: _from_lazy_frame(frame))
    if "duckdb.DuckDBPyRelation" in classes:
        return _evaluated("relation", lambda: _from_relation(frame))
    if "datasets.Dataset" in classes:
        return _evaluated("Dataset", lambda: from_dataset(frame, known))
    if "pandas.DataFrame" in classes:
        frame = _from_pandas(frame, known)
    elif "polars.DataFrame" in classes:
        _refuse_polars_only(frame.schema)
    elif isinstance(frame, list | tuple):
        frame = from_records(frame, known)
    if not hasattr(frame, "__arrow_c_stream__") or type(frame).__name__ == "Series":
        raise _no_table(frame)
    return pa.RecordBatchReader.from_stream(frame)


def is_data_frame(frame: Any) -> bool:
    """Tell whether a frame's Arrow types were chosen for its user.

    They are for a list of dicts, and for whatever comes from pandas, Polars or DuckDB.
    """
    libraries = {name.partition(".")[0] for name in _classes_of(frame)}
    return isinstance(frame, list | tuple) or bool(libraries & {"pandas", "polars", "duckdb"})


def usual_type(kind: pa.DataType) -> pa.DataType:
    """Return the plain form of an Arrow type that pandas, Polars or DuckDB chose.

    It drops what the frame's user did not ask for: large offsets, views and other names for UTC.
    """
    if fields := child_fields(kind):
        inner = [field.with_type(usual_type(field.type)) for field in fields]
        plain = is_list(kind) and not types.is_fixed_size_list(kind)
        return with_fields_replaced(pa.list_(pa.null()) if plain else kind, inner)
    if types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, usual_type(kind.value_type), kind.ordered)
    if getattr(kind, "tz", None) in ("Etc/UTC", "+00:00"):
        return pa.timestamp(kind.unit, "UTC")
    layouts = (pa.large_string(), pa.string_view(), pa.large_binary(), pa.binary_view())
    return canonical(kind) if kind in layouts or isinstance(kind, pa.JsonType) else kind


def with_dicts_as_json(frame: Any, field: pa.Field) -> pa.Field:
    """Mark the field of a column of Python dicts as JSON, and return any other field as it is.

    The mark keeps a dict from gaining a key from a later increment.
    """
    of_objects = isinstance(frame, list | tuple) or "pandas.DataFrame" in _classes_of(frame)
    if not (
        of_objects and _has_struct(field.type) and set(leaves(field.type)) <= _JSON_SCALAR_TYPES
    ):
        return field
    return field.with_metadata({**field.metadata, SPELLING: AS_JSON})


def _has_struct(kind: pa.DataType) -> bool:
    """Tell whether a type is a struct, or a list of structs at any depth."""
    return bool(types.is_struct(kind) or (is_list(kind) and _has_struct(kind.value_type)))


def _classes_of(frame: object) -> set[str]:
    """Name an object's classes with their libraries, as in `polars.LazyFrame`, importing none."""
    return {
        f"{c.__module__.partition('.')[0].lstrip('_')}.{c.__name__}" for c in type(frame).__mro__
    }


def _no_table(given: Any) -> InputError:
    """Build the error for an object that is not a table, with advice that fits it."""
    classes = _classes_of(given)
    if classes & {"datasets.DatasetDict", "datasets.IterableDatasetDict"}:
        remedy = f"Commit one of its splits, which are {listed(given)}."
    elif "datasets.IterableDataset" in classes:
        remedy = "It may never end. Load it without streaming, or commit list(dataset.take(n))."
    else:
        remedy = (
            "Pass a pandas or Polars frame, an Arrow table, a DuckDB relation, a datasets.Dataset "
            "or a list of dicts. For a file, call ingest."
        )
    return NotATableError(f"An object of type {type(given).__name__} is not a table.", remedy)


def _evaluated(kind: str, start: Callable[[], pa.RecordBatchReader]) -> pa.RecordBatchReader:
    """Start the stream of a lazy frame, and report its failures, early or late, as InputError."""

    @contextmanager
    def reporting() -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            # The frame may run its user's code, and a panic of Polars is no Exception.
            is_failure = isinstance(error, Exception) or type(error).__name__ == "PanicException"
            if isinstance(error, OdvsError) or not is_failure:
                raise
            raise InputError(
                f"The {kind} cannot be evaluated: {type(error).__name__}: {str(error).strip()}",
                "Nothing was committed.",
            ) from error

    def batches() -> Iterator[pa.RecordBatch]:
        with reporting():
            yield from stream

    with reporting():
        stream = start()
    return pa.RecordBatchReader.from_batches(stream.schema, batches())


def _from_lazy_frame(frame: Any) -> pa.RecordBatchReader:
    """Run a Polars query on its streaming engine, and stream the result."""
    _refuse_polars_only(schema := frame.collect_schema())
    parts = iter(frame.collect_batches())
    first = next(parts, None)
    stream = pa.RecordBatchReader.from_stream(schema.to_frame() if first is None else first)
    later = chain.from_iterable(map(pa.RecordBatchReader.from_stream, parts))
    return pa.RecordBatchReader.from_batches(stream.schema, chain(stream, later))


def _from_relation(relation: Any) -> pa.RecordBatchReader:
    """Run a DuckDB relation, and stream its rows in the types that a query's result has."""
    # Before DuckDB 2, the relation itself would go on after any rows that its user has fetched.
    columns = (f"#{n} AS {identifier(name)}" for n, name in enumerate(relation.columns, 1))
    stream = typed_result(relation.project(", ".join(columns)), _RELATION_ROWS)
    for field in stream.schema:
        if "vendor_name=DuckDB" in str(field.type):
            raise InputError(
                f"Column {quoted(field.name)} comes in an encoding that only DuckDB can read.",
                "Run SET arrow_lossless_conversion = false on the relation's connection.",
            )
    return stream


def _refuse_polars_only(schema: Mapping[str, Any]) -> None:
    """Refuse a Polars schema that has objects or 128-bit integers, at any depth.

    Arrow would get the memory addresses of the objects, and has no such integers.
    """
    for name, kind in schema.items():
        inside = [kind.inner] if hasattr(kind, "inner") else []
        for inner in [*inside, *(field.dtype for field in getattr(kind, "fields", ()))]:
            _refuse_polars_only({name: inner})
        if str(kind) in ("Object", "Int128", "UInt128"):
            raise InputError(
                f"Column {quoted(name)} holds {kind}, which Iceberg cannot store.", _CONVERT_REMEDY
            )


def _from_pandas(frame: Any, known: Mapping[str, pa.DataType]) -> pa.Table:
    """Convert a pandas frame to an Arrow table, with the index levels that are data in front."""
    columns = [*_index_columns(frame), *frame.items()]
    arrays = [_to_arrow(name, values, known.get(str(name))) for name, values in columns]
    return pa.Table.from_arrays(arrays, names=[str(name) for name, _ in columns])


def _index_columns(frame: Any) -> list[tuple[Any, Any]]:
    """Return the name and values of each level of a pandas index that is to become a column.

    A level is left out if it is unnamed integers or repeats a column.
    """
    columns = []
    for at, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(at)
        if name is None and (level.dtype.kind in "iu" or not len(level)):
            continue
        namesakes = [values for label, values in frame.items() if label == name]
        if not any(level.equals(sys.modules["pandas"].Index(values)) for values in namesakes):
            columns.append(("index" if name is None or namesakes else name, level))
    return columns


def _to_arrow(name: Any, values: Any, known: pa.DataType | None) -> pa.Array | pa.ChunkedArray:
    """Convert one pandas column to Arrow, or refuse it if a value would change.

    Python objects that share no Arrow type become JSON, if JSON can hold them.
    """
    of_objects = values.dtype == object
    if of_objects and known == JSON and (array := _as_json(values)) is not None:
        return array
    if values.dtype == "category" and values.dtype.categories.dtype.name.startswith(_TAGGED_TIMES):
        # An older Arrow converts the categories as a NumPy array, which has no zone or period.
        codes, kind = values.array.codes, values.dtype
        return pa.DictionaryArray.from_arrays(
            codes, pa.array(kind.categories.array), mask=codes < 0, ordered=kind.ordered
        )
    if of_objects and _all_uuids(values):
        # Arrow knows these objects only from release 24 on.
        pairs = zip(values, values.isna(), strict=True)
        return pa.array([None if missing else value.bytes for value, missing in pairs], UUID)
    try:
        # A map comes to pandas as a list of pairs, from which Arrow cannot tell it again.
        as_map = of_objects and known is not None and types.is_map(known)
        array = pa.array(values, known if as_map else None, from_pandas=True)
        if as_map or not of_objects or _same_objects(values, array):
            return _in_known_unit(array, known)
        reason = f"some values would change as {array.type}."
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        reason = str(error)
    if of_objects and (array := _as_json(values)) is not None:
        return array
    raise InputError(f"Column {quoted(name)} has no one type: {reason}", _CONVERT_REMEDY)


def _in_known_unit(array: Any, known: pa.DataType | None) -> pa.Array | pa.ChunkedArray:
    """Give durations the unit that the dataset has for them, if that loses nothing.

    pandas 2 counts nanoseconds where pandas 3 takes a coarser unit, and that is no change of data.
    """
    if known is not None and types.is_duration(known) and types.is_duration(array.type):
        with suppress(pa.ArrowInvalid):
            return array.cast(known)
    return array


def _all_uuids(values: Any) -> bool:
    """Tell whether a pandas column of objects has some values, and all of them are UUIDs."""
    present = values.dropna()
    return len(present) > 0 and all(isinstance(value, uuid.UUID) for value in present)


def _as_json(values: Any) -> pa.Array | None:
    """Encode a pandas column of objects as JSON. Return None if JSON would not give them back."""
    try:
        pairs = zip(values, values.isna(), strict=True)
        texts = [None if missing else json_text(value, allow_nan=True) for value, missing in pairs]
        return JSON.wrap_array(pa.array(texts, pa.string()))
    except (TypeError, ValueError, RecursionError):
        return None


def _same_objects(values: Any, array: pa.Array | pa.ChunkedArray) -> bool:
    """Tell whether an Arrow array holds exactly the Python objects that it was made from.

    Arrow coerces objects to the type of the first: a datetime after a date loses its time.
    """
    if not _may_coerce(array.type):
        return True
    if types.is_nested(array.type):
        return _same_inside(values.dropna(), array)
    if types.is_floating(array.type):
        kind = sys.modules["pandas"].api.types.infer_dtype(values.dropna())
        return kind in ("floating", "mixed-integer-float", "empty")
    given = values.dropna().to_numpy()
    if getattr(array.type, "tz", None):
        # With PYARROW_IGNORE_TIMEZONE, which pandera sets, `to_pandas` would drop the zone.
        return bool(array.drop_null().to_pylist() == given.tolist())
    back = array.drop_null().to_pandas(timestamp_as_object=True).to_numpy(object)
    return len(back) == len(given) and bool((back == given).all())


def _may_coerce(kind: pa.DataType) -> bool:
    """Tell whether Arrow may silently change Python objects when it converts them to this type."""
    if types.is_struct(kind):
        return True
    if fields := child_fields(kind):
        return any(_may_coerce(inner.type) for inner in fields)
    return bool(types.is_floating(kind) or types.is_temporal(kind) or types.is_binary(kind))


def _same_inside(containers: Any, array: pa.Array | pa.ChunkedArray) -> bool:
    """Tell whether a struct or list array holds exactly the members of the given dicts or lists."""
    if types.is_struct(array.type):
        # Arrow gives each dict the keys of all the others, and Iceberg has no empty struct.
        if not len(array.type) or any(len(each) != len(array.type) for each in containers):
            return False
        members = [[each.get(inner.name) for each in containers] for inner in array.type]
        inside = array.flatten()
    else:
        # NumPy arrays of one type, as embeddings are, have nothing that Arrow could coerce.
        kinds = {getattr(each, "dtype", None) for each in containers}
        if len(kinds) == 1 and getattr(kinds.pop(), "kind", "O") != "O":
            return True
        members, inside = [list(chain.from_iterable(containers))], [pc.list_flatten(array)]
    series = sys.modules["pandas"].Series
    pairs = zip(members, inside, strict=True)
    return all(_same_objects(series(given, dtype=object), made) for given, made in pairs)
