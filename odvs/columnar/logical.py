"""Logical types: the Arrow type and metadata that a column came with, and gets back on reading.

ODVS compares and stores values in their canonical type. A logical type is a claim about them, as
that they fit `int8` or are among some categories, so each commit holds its rows against it.
"""

import base64
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from odvs.columnar.casting import LossyCastError, conform
from odvs.columnar.exact import comparable, differs
from odvs.columnar.indices import to_mask
from odvs.columnar.nested import child_fields, children, offsets, rebuild, storage_of
from odvs.columnar.types import canonical, in_microseconds, nulls_as_strings, widen

# The key of a delivered field's metadata that holds its logical type.
_MARK = b"odvs.logical"
_TYPE_KEY_PREFIXES = (b"ARROW:extension:", b"_PL_")
# Each commit's metadata has the categories, so unordered ones are listed only up to this number.
MAX_CATEGORIES = 10_000

# The names of the fields that lead to a dictionary within a column.
FieldPath = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class LogicalType:
    """A column's logical type: its original Arrow field, without the name, and its categories.

    Two are equal if their fields, metadata and categories are.
    """

    arrow: pa.Field
    categories: Mapping[FieldPath, pa.Array] = field(default_factory=dict)
    # JSON about these very rows, such as their bounding box. It goes when they change.
    extent: str | None = None
    # For a delivery: "frame" or "parquet", neither of which can express every type.
    via: str | None = None
    # Whether another engine may have written rows that do not fit.
    unchecked: bool = False

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, LogicalType)
            and self.arrow.equals(other.arrow, check_metadata=True)
            and self.categories.keys() == other.categories.keys()
            and all(_same(own, other.categories[path]) for path, own in self.categories.items())
        )

    def __hash__(self) -> int:
        return hash(self.arrow.type.id)

    @classmethod
    def plain(cls, kind: pa.DataType) -> "LogicalType":
        """Make the logical type that says no more than the canonical type does."""
        return cls(pa.field("", nulls_as_strings(kind)))

    @property
    def type(self) -> pa.DataType:
        """The Arrow type in which the column is given out."""
        return self.arrow.type

    @property
    def metadata(self) -> dict[bytes, bytes]:
        """A copy of the field's Arrow metadata."""
        return dict(self.arrow.metadata or {})

    def with_metadata(self, metadata: Mapping[bytes, bytes]) -> "LogicalType":
        """Return a copy with this metadata in place of its own."""
        bare = self.arrow.remove_metadata()
        return replace(self, arrow=bare.with_metadata(metadata) if metadata else bare)

    def without(self, *keys: bytes) -> "LogicalType":
        """Return a copy without these keys of the metadata."""
        return self.with_metadata({k: v for k, v in self.metadata.items() if k not in keys})

    def without_type_notes(self) -> "LogicalType":
        """Drop the metadata in which Arrow and Polars spell types of their own."""
        return self.without(*(key for key in self.metadata if key.startswith(_TYPE_KEY_PREFIXES)))

    def nullable(self) -> "LogicalType":
        """Return a copy that allows nulls."""
        return replace(self, arrow=self.arrow.with_nullable(True))

    def describes(self, kind: pa.DataType) -> bool:
        """Tell whether this is a form of the canonical type `kind`, or of a narrower one.

        A nested type must have the same parts.
        """
        return _covers(kind, canonical(self.type))

    def loosened(self, kind: pa.DataType) -> "LogicalType":
        """Return a logical type that any values of the canonical type fit.

        It keeps the metadata, a time zone, and the dictionary encoding of unordered categories.
        """
        loose = nulls_as_strings(kind)
        if types.is_timestamp(kind) and kind.tz and types.is_timestamp(self.type):
            loose = pa.timestamp(kind.unit, self.type.tz or kind.tz)
        elif types.is_dictionary(self.type) and not self.type.ordered:
            loose = pa.dictionary(pa.int32(), loose) if self.describes(kind) else loose
        return LogicalType(pa.field("", loose)).with_metadata(self.without_type_notes().metadata)

    def restore(self, array: pa.Array) -> pa.Array:
        """Give canonical values this type. Raises LossyCastError if one does not fit it."""
        try:
            return _restore(array, self.arrow, self.categories, ())
        except pa.ArrowException as error:
            raise LossyCastError(str(error)) from error

    def fits(self, array: pa.Array) -> bool:
        """Tell whether every one of these canonical values can be given this type."""
        try:
            self.restore(array)
        except LossyCastError:
            return False
        return True

    def fitted(self, kind: pa.DataType, arrays: Iterable[pa.Array]) -> "LogicalType":
        """Return this logical type if the values fit it, and else a looser one that they fit."""
        if not self.describes(kind):
            return self.loosened(kind)
        found = self
        for array in arrays if self.constrains(kind) else ():
            found = found.nullable() if array.null_count else found
            if not found.fits(array):
                return self.loosened(kind)
        return found

    def constrains(self, kind: pa.DataType) -> bool:
        """Tell whether some values of the canonical type might not fit this logical type."""
        roomy = self.type in (pa.large_string(), pa.large_binary(), self.loosened(kind).type)
        return not (roomy and self.arrow.nullable) or bool(self.categories)

    @cached_property
    def text(self) -> str:
        """The stored form: JSON, with the field and the categories as base64 of Arrow streams."""
        parts = {
            "field": _packed(pa.schema([self.arrow])),
            "categories": [
                [path, _packed(pa.schema([("", values.type)]), values)]
                for path, values in self.categories.items()
            ],
            "extent": self.extent,
            "via": self.via,
            "unchecked": self.unchecked,
        }
        return json.dumps({name: part for name, part in parts.items() if part})

    @staticmethod
    @lru_cache(1 << 10)
    def parse(text: str) -> "LogicalType":
        """Read a logical type from its stored `text`. Raises ValueError if that is damaged."""
        try:
            parts = json.loads(text)
            arrow = _unpacked(parts.pop("field")).schema.field(0)
            listed = parts.pop("categories", [])
            categories = {tuple(p): _unpacked(c).read_next_batch().column(0) for p, c in listed}
            canonical(arrow.type)
            for values in categories.values():
                values.validate(full=True)
            return LogicalType(arrow, categories, **parts)
        except (pa.ArrowException, OSError, LookupError, TypeError, AttributeError) as error:
            raise ValueError("a logical type cannot be read") from error


def own_logical(logical: LogicalType | None, kind: pa.DataType) -> LogicalType | None:
    """Return a column's logical type to store, or None if it adds nothing to the canonical type."""
    if logical is None or logical == LogicalType.plain(kind):
        return None
    return replace(logical, via=None)


def with_logical_type(field: pa.Field, logical: LogicalType | None) -> pa.Field:
    """Attach to a field's metadata the logical type that its source gives it. None removes it."""
    others = {key: value for key, value in (field.metadata or {}).items() if key != _MARK}
    return field.with_metadata(others | ({_MARK: logical.text} if logical else {}))


def logical_of(field: pa.Field) -> LogicalType | None:
    """Read the logical type that `marked` attached to a field. None for a source without types."""
    text = (field.metadata or {}).get(_MARK)
    return None if text is None else LogicalType.parse(text.decode())


def dictionaries(array: pa.Array, path: FieldPath = ()) -> dict[FieldPath, pa.Array]:
    """Collect the categories of each dictionary within an array, in their canonical type."""
    array = storage_of(array)
    if types.is_dictionary(array.type):
        return {
            path: conform(array.dictionary, nulls_as_strings(canonical(array.type))).drop_null()
        }
    if not (fields := child_fields(array.type)):
        return {}
    pairs = zip(_names(array.type, fields), children(array), strict=True)
    return {p: c for name, inner in pairs for p, c in dictionaries(inner, (*path, name)).items()}


def all_categories(old: pa.Array, new: pa.Array) -> pa.Array:
    """Unite two lists of categories.

    The result is the new list if it includes the old one, and else the old one and then the rest.
    """
    olds, news = comparable(old), comparable(new)
    if not pc.is_in(olds, news).false_count:
        return new
    return pa.concat_arrays([old, new.filter(pc.invert(pc.is_in(news, olds)))])


def _covers(kind: pa.DataType, own: pa.DataType) -> bool:
    """Tell whether values of the canonical type `own` can be stored as `kind` and had back."""
    fields, owns = child_fields(kind), child_fields(own)
    if not fields and not owns:
        alike = (types.is_integer, types.is_floating, types.is_decimal, types.is_temporal)
        wide = widen(own, kind) == kind and any(is_a(own) and is_a(kind) for is_a in alike)
        wide |= types.is_null(own)
        return own in (kind, nulls_as_strings(kind)) or in_microseconds(own) == kind or wide
    by_name = {field.name: field.type for field in owns}
    return types.is_null(own) or (
        kind.id == own.id
        and len(fields) == len(owns)
        and all(f.name in by_name and _covers(f.type, by_name[f.name]) for f in fields)
    )


def _restore(
    array: pa.Array, wanted: pa.Field, categories: Mapping[FieldPath, pa.Array], path: FieldPath
) -> pa.Array:
    """Convert canonical values to the wanted field's type, part by part, or raise LossyCastError.

    `path` leads from the column to this part, and finds its categories.
    """
    kind = wanted.type

    def inner(values: pa.Array, kind: pa.DataType) -> pa.Array:
        return _restore(values, pa.field("", kind), categories, path)

    if array.null_count and not wanted.nullable:
        raise LossyCastError("a value is missing")
    if array.type == kind and not types.is_nested(kind):
        return array
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(inner(storage_of(array), kind.storage_type))
    if types.is_dictionary(kind):
        values, places = _encoded(array, categories.get(path))
        indices, values = places.cast(kind.index_type), inner(values, kind.value_type)
        return pa.DictionaryArray.from_arrays(indices, values, ordered=kind.ordered)
    if types.is_run_end_encoded(kind):
        return pc.run_end_encode(inner(array, kind.value_type), kind.run_end_type)
    if not (fields := child_fields(kind)):
        values = conform(array, kind)
        # Arrow rounds to a lower precision without a word.
        if types.is_floating(array.type) and differs(array, values.cast(array.type)).any():
            raise LossyCastError("a value has too many digits")
        return values
    if types.is_null(array.type):
        array = pa.nulls(len(array), canonical(kind))
    paths = [(*path, name) for name in _names(kind, fields)]
    # These have values under a null too. Parquet refuses a null in a required field even there.
    dense = types.is_struct(kind) or types.is_fixed_size_list(kind)
    if dense and array.null_count == len(array):
        nulls = pa.nulls(len(array) * getattr(kind, "list_size", 1))
        inside = [
            _restore(nulls, own.with_nullable(True), categories, place)
            for own, place in zip(fields, paths, strict=True)
        ]
        pairs = zip(fields, inside, strict=True)
        return rebuild(array, [v if own.nullable else _zeros(v) for own, v in pairs], kind)
    parts = children(full := _filled(array) if dense else array)
    if types.is_struct(kind):
        by_name = dict(zip(array.type.names, parts, strict=True))
        parts = [by_name.get(name, pa.nulls(len(array))) for name in kind.names]
    elif dense and (np.diff(offsets(full)) != kind.list_size).any():
        raise LossyCastError(f"a list does not have {kind.list_size} items")
    triples = zip(parts, fields, paths, strict=True)
    return rebuild(array, [_restore(v, own, categories, place) for v, own, place in triples], kind)


def _filled(values: pa.Array) -> pa.Array:
    """Put one of the values in place of each null."""
    if not values.null_count:
        return values
    valid = to_mask(values.is_valid())
    return values.take(np.where(valid, np.arange(len(values)), valid.argmax()))


def _zeros(nulls: pa.Array) -> pa.Array:
    """Make zeros and empty values in place of an array of nulls."""
    kind = nulls.type
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(_zeros(nulls.storage))
    if types.is_dictionary(kind):
        values = nulls.dictionary if len(nulls.dictionary) else _zeros(pa.nulls(1, kind.value_type))
        return pa.DictionaryArray.from_arrays(_zeros(nulls.indices), values, ordered=kind.ordered)
    if types.is_struct(kind):
        inside = list(map(nulls.field, range(kind.num_fields)))
    else:
        inside = [nulls.values] if types.is_nested(kind) else []
    # Built afresh, since the memory under a null may hold anything.
    buffers = pa.nulls(len(nulls), kind).buffers()[1 : kind.num_buffers]
    return pa.Array.from_buffers(kind, len(nulls), [None, *buffers], children=inside or None)


def _encoded(array: pa.Array, listed: pa.Array | None) -> tuple[pa.Array, pa.Array]:
    """Dictionary-encode an array: return the categories, and each value's index among them.

    If none are `listed`, they are the array's own distinct values.
    """
    array = conform(array, nulls_as_strings(array.type))
    keys = comparable(array)
    if listed is None:
        listed = array.take(pc.index_in(pc.unique(keys).drop_null(), keys))
    places = pc.index_in(keys, comparable(conform(listed, array.type)))
    if places.null_count > array.null_count:
        raise LossyCastError("a value is none of the categories")
    return listed, places


def _names(kind: pa.DataType, fields: list[pa.Field]) -> list[str]:
    """Name a nested type's parts for a `FieldPath`: a struct's by name, others by position."""
    return [f.name for f in fields] if types.is_struct(kind) else list(map(str, range(len(fields))))


def _same(one: pa.Array, other: pa.Array) -> bool:
    """Tell whether two arrays have the same type and exactly the same values."""
    return one.type == other.type and bool(comparable(one).equals(comparable(other)))


def _packed(schema: pa.Schema, values: pa.Array | None = None) -> str:
    """Write a schema, and perhaps one column, as base64 of an Arrow stream."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, schema) as writer:
        if values is not None:
            writer.write_batch(pa.record_batch([values], schema=schema))
    return base64.b64encode(sink.getvalue()).decode()


def _unpacked(text: str) -> pa.RecordBatchReader:
    """Open the Arrow stream that `_packed` wrote."""
    return pa.ipc.open_stream(base64.b64decode(text))
