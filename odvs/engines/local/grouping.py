"""Finding equal rows. A hash proposes; the values decide."""

from collections.abc import Callable

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.exact import comparable, concatenated, differs, encode
from odvs.columnar.indices import Indices, Mask, joined, run_starts
from odvs.columnar.json_text import roughly_normalized
from odvs.columnar.rows import Rows
from odvs.columnar.sql import evaluate
from odvs.columnar.types import JSON

Hashes = npt.NDArray[np.uint64]


_SAMPLE_ROWS = 1 << 13
# A lookup table pays while it is at most this many times as long as the column.
DENSE = 4


def first_equal(rows: Rows) -> Indices:
    """For each row, the first row with the same values: itself, unless it is a repeat."""
    if (numbers := whole_numbers(rows)) is not None:
        return _first_with_number(numbers)
    if telling := telling_column(rows):
        first, later_hash = first_equal(rows.select([telling])), fast_hash
    else:
        first, later_hash = _first_by_hash(rows, fast_hash), _strong_hash
    mistaken = _mistaken(rows, first)
    # Each round settles at least the earliest row of every hash, so this ends.
    while len(mistaken):
        rest = rows.pick(mistaken)
        among = _first_by_hash(rest, later_hash)
        first[mistaken] = mistaken[among]
        mistaken, later_hash = mistaken[_mistaken(rest, among)], _strong_hash
    return first


def rows_differ(left: Rows, right: Rows) -> Mask:
    """Compare two equally long tables row by row."""

    def compare(block: pa.RecordBatch, start: int) -> Mask:
        other = right.block(start, start + block.num_rows)
        different = np.zeros(block.num_rows, bool)
        for mine, theirs in zip(block.columns, other.columns, strict=True):
            different |= differs(mine, theirs)
        return different

    return joined(left.drain(compare))


def first_with_hash(hashes: Hashes) -> Indices:
    """For each row, the first row whose hash has the same leading bits."""
    # Sorting values is several times faster than sorting indices, so each carries its index.
    index_bits = np.uint64(len(hashes).bit_length())
    packed = hashes >> index_bits << index_bits | np.arange(len(hashes), dtype=np.uint64)
    packed.sort()
    leading = packed >> index_bits
    order = (packed ^ leading << index_bits).view(np.int64)
    return _first_of_runs(order, run_starts(leading))


def _first_by_hash(rows: Rows, hasher: Callable[[pa.RecordBatch], pa.Array]) -> Indices:
    hashes = rows.map_blocks(lambda block, _: hasher(block).to_numpy())
    return first_with_hash(np.concatenate([np.zeros(0, np.uint64), *hashes]))


def _mistaken(rows: Rows, first: Indices) -> Indices:
    """The rows that differ from the row proposed for them."""
    checked = np.flatnonzero(first != np.arange(len(rows)))
    if len(checked) and 2 * len(checked) > checked[-1] - checked[0]:
        # An unbroken range needs no copying, and the rows in its gaps equal themselves.
        checked = np.arange(checked[0], checked[-1] + 1)
    return checked[rows_differ(rows.pick(first[checked]), rows.pick(checked))]


def telling_column(rows: Rows) -> str | None:
    """A column that nearly tells the rows apart by itself, and so saves hashing the others."""
    if len(rows.schema) == 1 or len(rows) < _SAMPLE_ROWS:
        return None
    sample = rows.block(len(rows) - _SAMPLE_ROWS, len(rows))
    for field in sorted(rows.schema, key=lambda field: not pa.types.is_integer(field.type)):
        simple = not pa.types.is_nested(field.type) and field.type != JSON
        if simple and len(pc.unique(comparable(sample[field.name]))) == len(sample):
            return str(field.name)
    return None


def _first_with_number(numbers: Indices) -> Indices:
    if (numbers[1:] > numbers[:-1]).all():
        return np.arange(len(numbers))
    low, high = int(numbers.min()), int(numbers.max())
    if high - low > DENSE * len(numbers):
        order = np.argsort(numbers, kind="stable")
        return _first_of_runs(order, run_starts(numbers[order]))
    # Narrow types, because fresh memory costs more here than the arithmetic.
    narrow = np.min_scalar_type(len(numbers))
    slots, first = numbers - low, np.full(high - low + 1, len(numbers), narrow)
    np.minimum.at(first, slots, np.arange(len(numbers), dtype=narrow))
    slots[:] = first[slots]
    return slots


def _first_of_runs(order: Indices, starts: Mask) -> Indices:
    if starts.all():
        return np.arange(len(order))
    first = np.empty_like(order)
    first[order] = order[starts][np.cumsum(starts) - 1]
    return first


def whole_numbers(rows: Rows) -> Indices | None:
    """The commonest key, one integer column without nulls, needs no hash."""
    if len(rows.schema) != 1 or not pa.types.is_integer(rows.schema.field(0).type):
        return None
    column = rows.column(rows.names[0])
    return None if column.null_count else column.cast(pa.int64()).to_numpy()


def fast_hash(block: pa.RecordBatch) -> pa.Array:
    """DuckDB's hash collides on much ordinary text, which `_strong_hash` then tells apart."""
    columns = ", ".join(f"c{at}" for at in range(block.num_columns))
    return evaluate(f"hash({columns})", *map(_hashable, block.columns))


def _hashable(column: pa.Array) -> pa.Array:
    """An embedding goes as it is: DuckDB gives all NaNs one hash, which is all that matters."""
    if column.type == JSON:
        return roughly_normalized(column.storage)
    embedding = pa.types.is_list(column.type) and pa.types.is_floating(column.type.value_type)
    return column if embedding else comparable(column)


def _strong_hash(block: pa.RecordBatch) -> pa.Array:
    return evaluate("md5_number_lower(c0)", concatenated([encode(c) for c in block.columns]))
