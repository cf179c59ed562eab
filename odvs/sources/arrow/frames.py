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

_CONVERT = "Convert it first, for example to text."
_IN_JSON = {pa.null(), pa.bool_(), pa.int64(), pa.float64(), pa.string()}


def as_stream(frame: Any, known: Mapping[str, pa.DataType]) -> pa.RecordBatchReader:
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
    """Whether its Arrow types are the choice of a library with types of its own."""
    libraries = {kind.__module__.partition(".")[0].lstrip("_") for kind in type(frame).__mro__}
    return bool(libraries & {"pandas", "polars", "duckdb"})


def usual_type(kind: pa.DataType) -> pa.DataType:
    """Drop what such a library chose and its user did not: large offsets, views, a name for UTC."""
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
    """Mark a pandas column of dicts as JSON, so that none gains a key from a later increment."""
    pandas, kind = sys.modules.get("pandas"), field.type
    of_dicts = pandas and isinstance(frame, pandas.DataFrame) and _has_struct(kind)
    if not of_dicts or not set(leaves(kind)) <= _IN_JSON:
        return field
    return field.with_metadata({**field.metadata, SPELLING: AS_JSON})


def _has_struct(kind: pa.DataType) -> bool:
    return bool(types.is_struct(kind) or (is_list(kind) and _has_struct(kind.value_type)))


def _refuse_polars_only(frame: Any) -> None:
    """Arrow would get the memory addresses of objects, and has no 128-bit integers."""
    for name, kind in frame.schema.items():
        if str(kind) in ("Object", "Int128", "UInt128"):
            raise InputError(
                f"Column {quoted(name)} holds {kind}, which Iceberg cannot store.", _CONVERT
            )


def _from_pandas(frame: Any, known: Mapping[str, pa.DataType]) -> pa.Table:
    columns = [*_index_columns(frame), *frame.items()]
    arrays = [_to_arrow(name, values, known.get(str(name))) for name, values in columns]
    return pa.Table.from_arrays(arrays, names=[str(name) for name, _ in columns])


def _index_columns(frame: Any) -> list[tuple[Any, Any]]:
    """An index is data, unless it is unnamed integers or repeats a column."""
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
    raise InputError(f"Column {quoted(name)} has no one type: {reason}", _CONVERT)


def _as_json(values: Any) -> pa.Array | None:
    """Python objects as json, or None if JSON would not give them back."""

    def spell(value: Any) -> str:
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_plain)
        _check_keys(value)
        return text

    try:
        pairs = zip(values, values.isna(), strict=True)
        texts = [None if missing else spell(value) for value, missing in pairs]
        return JSON.wrap_array(pa.array(texts, pa.string()))
    except (TypeError, ValueError, RecursionError):
        return None


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufUO":
        return value.tolist()
    raise TypeError(type(value))


def _check_keys(value: Any) -> None:
    """`json.dumps` would make text of a key that is a number."""
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            raise TypeError("a key is not text")
        value = list(value.values())
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        for inner in value:
            _check_keys(inner)


def _same_objects(values: Any, array: pa.Array | pa.ChunkedArray) -> bool:
    """Arrow bends objects to the type of the first: a datetime after a date loses its time."""
    if not _may_bend(array.type):
        return True
    if types.is_nested(array.type):
        return _same_inside(values.dropna(), array)
    if types.is_floating(array.type):
        kind = sys.modules["pandas"].api.types.infer_dtype(values.dropna())
        return kind in ("floating", "mixed-integer-float", "empty")
    back = array.drop_null().to_pandas(timestamp_as_object=True).to_numpy(object)
    given = values.dropna().to_numpy()
    return len(back) == len(given) and bool((back == given).all())


def _may_bend(kind: pa.DataType) -> bool:
    if types.is_struct(kind):
        return True
    if fields := child_fields(kind):
        return any(_may_bend(inner.type) for inner in fields)
    return bool(types.is_floating(kind) or types.is_temporal(kind) or types.is_binary(kind))


def _same_inside(containers: Any, array: pa.Array | pa.ChunkedArray) -> bool:
    if types.is_struct(array.type):
        # Arrow gives each dict the keys of all the others, and Iceberg has no empty struct.
        if not len(array.type) or any(len(each) != len(array.type) for each in containers):
            return False
        members = [[each.get(inner.name) for each in containers] for inner in array.type]
        inside = array.flatten()
    else:
        # NumPy arrays of one type, as embeddings are, have nothing to bend.
        kinds = {getattr(each, "dtype", None) for each in containers}
        if len(kinds) == 1 and getattr(kinds.pop(), "kind", "O") != "O":
            return True
        members, inside = [list(chain.from_iterable(containers))], [pc.list_flatten(array)]
    series = sys.modules["pandas"].Series
    pairs = zip(members, inside, strict=True)
    return all(_same_objects(series(given, dtype=object), made) for given, made in pairs)
