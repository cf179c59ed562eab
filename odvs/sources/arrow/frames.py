"""Getting an Arrow stream from a pandas or Polars frame without changing a value."""

import json
import sys
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from odvs.columnar.nested import child_fields, is_list, with_fields_replaced
from odvs.columnar.text import AS_JSON, SPELLING
from odvs.columnar.types import JSON, canonical, leaves
from odvs.errors import InputError
from odvs.names import quoted

_CONVERT_REMEDY = "Convert it first, for example to text."
_JSON_SCALAR_TYPES = {pa.null(), pa.bool_(), pa.int64(), pa.float64(), pa.string()}


def as_stream(frame: Any, known: Mapping[str, pa.DataType]) -> pa.RecordBatchReader:
    """Return a frame's rows as an Arrow stream, or refuse an object that is not a table.

    `known` has the dataset's column types, which guide the conversion of Python objects.
    """
    if isinstance(frame, pa.RecordBatchReader):
        # Arrow's C stream would turn its errors into text, with the traceback.
        return frame
    # Neither library is imported here: a frame of theirs means that it is loaded already.
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(frame, pandas.DataFrame):
        frame = _from_pandas(frame, known)
    elif polars and isinstance(frame, polars.DataFrame):
        _refuse_polars_only(frame)
    if not hasattr(frame, "__arrow_c_stream__") or type(frame).__name__ == "Series":
        raise InputError(
            f"A {type(frame).__name__} is not a table.",
            "Pass a pandas or Polars DataFrame or an Arrow table. For a file, call ingest.",
        )
    return pa.RecordBatchReader.from_stream(frame)


def is_data_frame(frame: Any) -> bool:
    """Tell whether a frame comes from pandas, Polars or DuckDB, which choose its Arrow types."""
    libraries = {kind.__module__.partition(".")[0].lstrip("_") for kind in type(frame).__mro__}
    return bool(libraries & {"pandas", "polars", "duckdb"})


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
    """Mark the field of a pandas column of dicts as JSON, and return any other field as it is.

    The mark keeps a dict from gaining a key from a later increment.
    """
    pandas, kind = sys.modules.get("pandas"), field.type
    of_dicts = pandas and isinstance(frame, pandas.DataFrame) and _has_struct(kind)
    if not of_dicts or not set(leaves(kind)) <= _JSON_SCALAR_TYPES:
        return field
    return field.with_metadata({**field.metadata, SPELLING: AS_JSON})


def _has_struct(kind: pa.DataType) -> bool:
    """Tell whether a type is a struct, or a list of structs at any depth."""
    return bool(types.is_struct(kind) or (is_list(kind) and _has_struct(kind.value_type)))


def _refuse_polars_only(frame: Any) -> None:
    """Refuse a Polars frame that has a column of objects or of 128-bit integers.

    Arrow would get the memory addresses of the objects, and has no such integers.
    """
    for name, kind in frame.schema.items():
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
    try:
        # A map comes to pandas as a list of pairs, from which Arrow cannot tell it again.
        as_map = of_objects and known is not None and types.is_map(known)
        array = pa.array(values, known if as_map else None, from_pandas=True)
        if as_map or not of_objects or _same_objects(values, array):
            return array
        reason = f"some values would change as {array.type}."
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        reason = str(error)
    if of_objects and (array := _as_json(values)) is not None:
        return array
    raise InputError(f"Column {quoted(name)} has no one type: {reason}", _CONVERT_REMEDY)


def _as_json(values: Any) -> pa.Array | None:
    """Encode a pandas column of objects as JSON. Return None if JSON would not give them back."""

    def spell(value: Any) -> str:
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_from_numpy)
        _check_keys(value)
        return text

    try:
        pairs = zip(values, values.isna(), strict=True)
        texts = [None if missing else spell(value) for value, missing in pairs]
        return JSON.wrap_array(pa.array(texts, pa.string()))
    except (TypeError, ValueError, RecursionError):
        return None


def _from_numpy(value: Any) -> Any:
    """Convert a NumPy array or scalar to Python values for `json.dumps`, or raise TypeError."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufUO":
        return value.tolist()
    raise TypeError(type(value))


def _check_keys(value: Any) -> None:
    """Raise TypeError for a dict key, at any depth, that `json.dumps` would turn into text."""
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            raise TypeError("a key is not text")
        value = list(value.values())
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        for inner in value:
            _check_keys(inner)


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
    back = array.drop_null().to_pandas(timestamp_as_object=True).to_numpy(object)
    given = values.dropna().to_numpy()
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
