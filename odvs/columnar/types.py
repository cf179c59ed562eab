"""The one set of Arrow types that ODVS works in, and which of them widen to which.

The null type stands for a column, or a nested part of one, that has held no value yet. Beside
Iceberg's own types there are json, durations and nanoseconds, which it stores as text and longs.
"""

from collections.abc import Callable, Iterator

import pyarrow as pa
from pyarrow import types

from odvs.columnar.nested import child_fields, is_list, with_child_fields
from odvs.columnar.times import UNITS

TIMESTAMP = pa.timestamp("us")
TIMESTAMP_UTC = pa.timestamp("us", "UTC")
TIME = pa.time64("us")
JSON = pa.json_()
UUID = pa.uuid()
MAX_DIGITS = 38

# The name of each type that has no parameters: Iceberg's, where it has the type.
NAMED_TYPES: dict[str, pa.DataType] = {
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "time": TIME,
    "timestamp": TIMESTAMP,
    "timestamptz": TIMESTAMP_UTC,
    "string": pa.string(),
    "binary": pa.binary(),
    "uuid": UUID,
    "json": JSON,
    "timestamp_ns": pa.timestamp("ns"),
    "timestamptz_ns": pa.timestamp("ns", "UTC"),
    "time_ns": pa.time64("ns"),
    **{f"duration_{unit}": pa.duration(unit) for unit in UNITS},
}

_STAND_INS = {
    **dict.fromkeys([pa.int8(), pa.int16(), pa.uint8(), pa.uint16()], pa.int32()),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    **dict.fromkeys([pa.large_string(), pa.string_view()], pa.string()),
    **dict.fromkeys([pa.large_binary(), pa.binary_view()], pa.binary()),
}


class UnsupportedTypeError(TypeError):
    """Iceberg has no type that holds these values."""


def canonical(kind: pa.DataType) -> pa.DataType:
    """Map any Arrow type to the one in which ODVS works on its values, such as int8 to int32.

    Raises UnsupportedTypeError if there is none.
    """
    if isinstance(kind, pa.BaseExtensionType):
        own = {"arrow.bool8": pa.bool_(), "arrow.json": JSON, "arrow.uuid": UUID}
        name = kind.extension_name
        return own[name] if name in own else canonical(kind.storage_type)
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return canonical(kind.value_type)
    if fields := child_fields(kind):
        if types.is_struct(kind) and len({field.name for field in fields}) < len(fields):
            raise UnsupportedTypeError(kind)
        inner = [pa.field(field.name, canonical(field.type)) for field in fields]
        if types.is_map(kind):
            inner[0] = inner[0].with_type(nulls_as_strings(inner[0].type))
        return with_child_fields(kind, inner)
    if types.is_timestamp(kind):
        return pa.timestamp("ns" if kind.unit == "ns" else "us", kind.tz and "UTC")
    if types.is_time32(kind):
        return TIME
    if types.is_decimal(kind) and 0 <= kind.scale <= kind.precision <= MAX_DIGITS:
        return pa.decimal128(kind.precision, kind.scale)
    if kind in NAMED_TYPES.values() or types.is_null(kind) or types.is_fixed_size_binary(kind):
        return kind
    if kind in _STAND_INS:
        return _STAND_INS[kind]
    raise UnsupportedTypeError(kind)


def is_bytes(kind: pa.DataType) -> bool:
    """Tell whether a type is binary, of a fixed or a variable length."""
    return bool(types.is_binary(kind) or types.is_fixed_size_binary(kind))


def is_number(kind: pa.DataType) -> bool:
    """Tell whether a type is an integer, a float or a decimal."""
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def is_sortable(kind: pa.DataType) -> bool:
    """Tell whether a type's values have an order, which nested types and json lack."""
    return not (types.is_nested(kind) or kind == JSON)


def leaves(kind: pa.DataType) -> Iterator[pa.DataType]:
    """Yield the types within a type that are not nested, or the type itself if it is not."""
    fields = child_fields(kind)
    yield from (leaf for field in fields for leaf in leaves(field.type)) if fields else [kind]


def with_leaves(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """Apply `change` to each type within a type that is not nested, and keep the nesting."""
    if fields := child_fields(kind):
        inner = [pa.field(field.name, with_leaves(field.type, change)) for field in fields]
        return with_child_fields(kind, inner)
    return change(kind)


def nulls_as_strings(kind: pa.DataType) -> pa.DataType:
    """Replace each null type within a type by string, because Iceberg v2 has no null type."""
    return with_leaves(kind, lambda leaf: pa.string() if types.is_null(leaf) else leaf)


def physical(kind: pa.DataType) -> pa.DataType:
    """Map a type to the nearest that Iceberg v2 has, which is the one that other engines read."""

    def nearest(leaf: pa.DataType) -> pa.DataType:
        if types.is_duration(leaf) or getattr(leaf, "unit", None) == "ns":
            return pa.int64()
        return pa.string() if leaf == JSON or types.is_null(leaf) else leaf

    return with_leaves(kind, nearest)


def uuids_as_bytes(kind: pa.DataType) -> pa.DataType:
    """Replace each UUID within a type by 16 fixed bytes."""
    return with_leaves(kind, lambda leaf: UUID.storage_type if leaf == UUID else leaf)


def in_microseconds(kind: pa.DataType) -> pa.DataType:
    """Change the unit of each timestamp and time of day within a type to microseconds."""

    def coarser(leaf: pa.DataType) -> pa.DataType:
        if types.is_timestamp(leaf):
            return pa.timestamp("us", leaf.tz)
        return TIME if types.is_time(leaf) else leaf

    return with_leaves(kind, coarser)


def widen(old: pa.DataType, new: pa.DataType) -> pa.DataType | None:
    """Find a type that holds two others, or None. A value may still be too big for it."""
    if types.is_null(new) or old == new:
        return old
    if types.is_null(old):
        return new
    both = (old, new)
    if JSON in both:
        return JSON
    if types.is_nested(old) or types.is_nested(new):
        return _widen_nested(old, new)
    if set(both) == {UUID, UUID.storage_type}:
        return UUID
    if all(map(types.is_duration, both)) or in_microseconds(old) == in_microseconds(new):
        return max(both, key=lambda kind: UNITS[kind.unit])
    if all(map(types.is_integer, both)):
        return pa.int64()
    if all(types.is_integer(kind) or types.is_decimal(kind) for kind in both):
        whole, scale = map(max, zip(*map(_digits, both), strict=True))
        fits = whole + scale <= MAX_DIGITS or any(map(_is_computed, both))
        return pa.decimal128(min(whole + scale, MAX_DIGITS), scale) if fits else None
    if all(
        types.is_integer(kind) or types.is_floating(kind) or _is_computed(kind) for kind in both
    ):
        return pa.float64()
    return None


def _is_computed(kind: pa.DataType) -> bool:
    """Tell whether a decimal is as wide as SQL makes any sum or product of longs, however small."""
    is_decimal = types.is_decimal(kind)
    return is_decimal and (kind.precision == MAX_DIGITS or _digits(kind) >= _digits(pa.int64()))


def widen_json(old: pa.DataType, new: pa.DataType) -> pa.DataType:
    """Find a type that holds two columns from JSON, which is json itself if no other will do.

    Values must gain no key and, if nested, keep their kind of number.
    """
    wide = widen(old, new)
    if wide is None or (types.is_nested(wide) and not (_fills(old, wide) and _fills(new, wide))):
        return JSON
    return wide


def _fills(kind: pa.DataType, wide: pa.DataType) -> bool:
    """Tell whether values of `kind` are the same JSON in the wider type."""
    if not (fields := child_fields(wide)) or types.is_null(kind):
        return not (types.is_integer(kind) and types.is_floating(wide))
    own = {field.name: field.type for field in child_fields(kind)}
    if not types.is_struct(wide):
        return all(map(_fills, own.values(), (field.type for field in fields)))
    return all(field.name in own and _fills(own[field.name], field.type) for field in fields)


def has_fields_of(kind: pa.DataType, wide: pa.DataType) -> bool:
    """Tell whether a type has each nested field that a wider one has."""
    fields, own = child_fields(wide), {field.name: field.type for field in child_fields(kind)}
    return not own or all(f.name in own and has_fields_of(own[f.name], f.type) for f in fields)


def promotes(old: pa.DataType, new: pa.DataType) -> bool:
    """Tell whether Iceberg can change a column from `old` to `new` and still read its old files."""
    if types.is_decimal(old) and types.is_decimal(new):
        return bool(old.scale == new.scale and old.precision <= new.precision)
    promotions = [(pa.int32(), pa.int64()), (pa.float32(), pa.float64())]
    return nulls_as_strings(old) == nulls_as_strings(new) or (old, new) in promotions


def type_name(kind: pa.DataType) -> str:
    """Name a canonical type, as Iceberg does if it has the type."""
    inner = [type_name(field.type) for field in child_fields(kind)]
    if types.is_struct(kind):
        fields = (f"{field.name}: {name}" for field, name in zip(kind, inner, strict=True))
        return f"struct<{', '.join(fields)}>"
    if inner:
        return f"{'map' if types.is_map(kind) else 'list'}<{', '.join(inner)}>"
    if types.is_decimal(kind):
        return f"decimal({kind.precision}, {kind.scale})"
    if types.is_fixed_size_binary(kind):
        return f"fixed[{kind.byte_width}]"
    return next(name for name, named in NAMED_TYPES.items() if named == nulls_as_strings(kind))


def _digits(kind: pa.DataType) -> tuple[int, int]:
    """Count the digits that a decimal or integer type has before and after the point."""
    if types.is_decimal(kind):
        return kind.precision - kind.scale, kind.scale
    return (10 if kind == pa.int32() else 19), 0


def _widen_nested(old: pa.DataType, new: pa.DataType) -> pa.DataType | None:
    """Widen two structs, lists or maps part by part. None if some part has no common type."""
    if types.is_struct(old) and types.is_struct(new):
        olds, news = ({field.name: field.type for field in kind} for kind in (old, new))
        pairs = [(n, olds.get(n, pa.null()), news.get(n, pa.null())) for n in olds | news]
    elif (is_list(old) and is_list(new)) or (types.is_map(old) and types.is_map(new)):
        fields = zip(child_fields(old), child_fields(new), strict=True)
        pairs = [(a.name, a.type, b.type) for a, b in fields]
    else:
        return None
    wide = {name: widen(a, b) for name, a, b in pairs}
    if any(kind is None for kind in wide.values()):
        return None
    return with_child_fields(old, [pa.field(name, kind) for name, kind in wide.items()])
