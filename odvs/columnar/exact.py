"""Exact equality and order: null equals null, NaN equals NaN, and -0.0 is not 0.0.

Neither Arrow nor DuckDB compares that way, so values first take a form on which both do.
"""

from functools import reduce

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from odvs.columnar.indices import Indices, Mask, stretch_of, to_mask
from odvs.columnar.json_text import normalized
from odvs.columnar.nested import children, join_items, offsets, storage_of
from odvs.columnar.types import JSON, UUID

_NOTHING = pa.scalar(b"", pa.binary())
_NULL = pa.scalar(b"\x00", pa.binary())
_NAN_BITS = 0x7FF8_0000_0000_0000
_ALL_BUT_SIGN = 0x7FFF_FFFF_FFFF_FFFF


def comparable(array: pa.Array) -> pa.Array:
    """Map values to ones that Arrow and DuckDB compare and sort by ODVS's exact rules."""
    kind = array.type
    if types.is_floating(kind):
        bits = _float_bits(array)
        # The sign is tested, not shifted down: Arrow ignores a shift of 63 bits.
        return pc.if_else(pc.less(bits, 0), pc.bit_wise_xor(bits, _ALL_BUT_SIGN), bits)
    if types.is_nested(kind):
        return pc.if_else(array.is_valid(), encode(array), pa.scalar(None, pa.binary()))
    if types.is_temporal(kind):
        return array.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    if kind == JSON:
        return normalized(array.storage)
    if types.is_fixed_size_binary(kind) or kind == UUID:
        return storage_of(array).cast(pa.binary())
    return array.cast(pa.int8()) if types.is_null(kind) else array


def differs(left: pa.Array, right: pa.Array) -> Mask:
    """Mark the positions at which two arrays of one type have different values."""
    if types.is_nested(left.type):
        unequal = _nested_differs(left, right)
    elif types.is_floating(left.type):
        bits = pa.int32() if left.type.bit_width == 32 else pa.int64()
        unequal = to_mask(pc.not_equal(left.view(bits), right.view(bits)))
        unequal &= ~to_mask(pc.and_(pc.is_nan(left), pc.is_nan(right)))
    elif left.type == JSON:
        unequal = to_mask(pc.not_equal(left.storage, right.storage))
        at = np.flatnonzero(unequal)
        unequal[at] = to_mask(pc.not_equal(comparable(left.take(at)), comparable(right.take(at))))
    else:
        unequal = to_mask(pc.not_equal(comparable(left), comparable(right)))
    if left.null_count or right.null_count:
        return unequal | to_mask(pc.xor(left.is_null(), right.is_null()))
    return unequal


def _nested_differs(left: pa.Array, right: pa.Array) -> Mask:
    """Mark where two arrays of structs, lists or maps differ.

    They are compared part by part, because encoding an embedding would take several times its size.
    """

    def parts_differ(mine: pa.Array, theirs: pa.Array) -> Mask:
        return reduce(np.logical_or, map(differs, children(mine), children(theirs)))

    if types.is_struct(left.type):
        return parts_differ(left, right)
    unequal: Mask = np.diff(offsets(left)) != np.diff(offsets(right))
    as_long = np.flatnonzero(~unequal)
    if unequal.any():
        left, right = left.take(as_long), right.take(as_long)
    items = np.flatnonzero(parts_differ(left, right))
    unequal[as_long[stretch_of(offsets(left).to_numpy(), items)]] = True
    return unequal


def ranks(column: pa.ChunkedArray) -> Indices:
    """Rank each value among the column's distinct values, from 1. Null is 0 and NaN is last."""
    if not len(column):
        return np.zeros(0, np.int64)
    values = pa.chunked_array([comparable(chunk) for chunk in column.chunks])
    places: Indices = pc.rank(values, tiebreaker="dense").to_numpy().astype(np.int64)
    if values.null_count:
        places[values.is_null().to_numpy()] = 0
    return places


def encode(array: pa.Array) -> pa.Array:
    """Encode each value as bytes, as docs/reference/storage.md defines for row hashes."""
    if array.null_count == len(array):
        return pa.repeat(_NULL, len(array))
    tag, payload = _payload(array)
    length = _bytes_of(pc.binary_length(payload).cast(pa.int64()))
    encoded = concatenated([pa.scalar(tag, pa.binary()), length, payload])
    return pc.if_else(array.is_valid(), encoded, _NULL) if array.null_count else encoded


def concatenated(parts: list[pa.Array]) -> pa.Array:
    """Join binary arrays row by row into one."""
    return pc.binary_join_element_wise(*parts, _NOTHING)


def _payload(array: pa.Array) -> tuple[bytes, pa.Array]:
    """Return the letter that stands for an array's type in `encode`, and each value's bytes."""
    kind = array.type
    if types.is_nested(kind):
        inside = concatenated([encode(child) for child in children(array)])
        if types.is_struct(kind):
            return b"R", inside
        return (b"M" if types.is_map(kind) else b"L"), join_items(array, inside, _NOTHING)
    if types.is_boolean(kind):
        return b"B", _bytes_of(array.cast(pa.int8()))
    if types.is_integer(kind):
        return b"I", _bytes_of(array.cast(pa.int64()))
    if types.is_floating(kind):
        return b"F", _bytes_of(_float_bits(array))
    if types.is_decimal(kind):
        return b"N", concatenated([pa.scalar(bytes([kind.scale])), _bytes_of(array)])
    if kind == JSON:
        return b"J", comparable(array).cast(pa.binary())
    if types.is_duration(kind) or getattr(kind, "unit", None) == "ns":
        return b"I", _bytes_of(array)
    if types.is_temporal(kind):
        tag = b"D" if types.is_date(kind) else b"T" if types.is_time(kind) else b"W"
        zoned = getattr(kind, "tz", None)
        return (b"Z" if zoned else tag), _bytes_of(comparable(array).cast(pa.int64()))
    return (b"S" if types.is_string(kind) else b"X"), storage_of(array).cast(pa.binary())


def _float_bits(array: pa.Array) -> pa.Array:
    """Return each float's bits as a 64-bit integer, with one pattern for every NaN."""
    doubles = array.cast(pa.float64())
    return pc.if_else(pc.is_nan(doubles), _NAN_BITS, doubles.view(pa.int64()))


def _bytes_of(array: pa.Array) -> pa.Array:
    """Return the raw bytes of each value of a fixed width."""
    return array.view(pa.binary(array.type.byte_width)).cast(pa.binary())


def text_bytes(array: pa.Array) -> npt.NDArray[np.uint8]:
    """View all the bytes of a string array, for checks that can rule a whole block out at once."""
    _, offsets, data = array.buffers()
    if not len(array) or data is None:
        return np.zeros(0, np.uint8)
    ends = np.frombuffer(offsets, np.int32)
    return np.frombuffer(data, np.uint8)[ends[array.offset] : ends[array.offset + len(array)]]
