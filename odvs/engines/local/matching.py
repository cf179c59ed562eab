"""Finding and pairing equal rows. Hashes find the candidates, whose values are then compared."""

from collections.abc import Callable

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.exact import comparable, concatenated, differs, encode, ranks
from odvs.columnar.indices import NONE, Indices, Mask, concat_masks, occurrence, run_starts
from odvs.columnar.json_text import roughly_normalized
from odvs.columnar.rows import Rows
from odvs.columnar.sql import evaluate
from odvs.columnar.types import JSON

Hashes = npt.NDArray[np.uint64]
_SAMPLE_ROWS = 1 << 13
# A lookup table pays while it is at most this many times as long as the column.
_MAX_LOOKUP_RATIO = 4
# Stretches of 64, 16, 4 and 1 rows, as powers of two.
_CONTEXTS = (6, 4, 2, 0)
_MIXER = np.uint64(0x9E37_79B9_7F4A_7C15)


def first_equal(rows: Rows) -> Indices:
    """Find, for each row, the first row with the same values: itself, unless it is a repeat."""
    if (numbers := whole_numbers(rows)) is not None:
        return _first_with_number(numbers)
    if distinguishing := distinguishing_column(rows):
        first, later_hash = first_equal(rows.select([distinguishing])), fast_hash
    else:
        first, later_hash = _first_by_hash(rows, fast_hash), _strong_hash
    mistaken = _false_matches(rows, first)
    # Each round settles at least the earliest row of every hash, so this ends.
    while len(mistaken):
        rest = rows.pick(mistaken)
        among = _first_by_hash(rest, later_hash)
        first[mistaken] = mistaken[among]
        mistaken, later_hash = mistaken[_false_matches(rest, among)], _strong_hash
    return first


def rows_differ(left: Rows, right: Rows) -> Mask:
    """Mark the positions at which two equally long tables have different rows."""

    def compare(block: pa.RecordBatch, start: int) -> Mask:
        other = right.block(start, start + block.num_rows)
        different = np.zeros(block.num_rows, bool)
        for mine, theirs in zip(block.columns, other.columns, strict=True):
            different |= differs(mine, theirs)
        return different

    return concat_masks(left.drain(compare))


def first_with_hash(hashes: Hashes) -> Indices:
    """Find, for each row, the first row whose hash has the same leading bits."""
    # Sorting values is several times faster than sorting indices, so each carries its index.
    index_bits = np.uint64(len(hashes).bit_length())
    packed = hashes >> index_bits << index_bits | np.arange(len(hashes), dtype=np.uint64)
    packed.sort()
    leading = packed >> index_bits
    order = (packed ^ leading << index_bits).view(np.int64)
    return _first_of_runs(order, run_starts(leading))


def _first_by_hash(rows: Rows, hasher: Callable[[pa.RecordBatch], pa.Array]) -> Indices:
    """Hash the rows, and find for each the first row with its hash."""
    hashes = rows.map_blocks(lambda block, _: hasher(block).to_numpy())
    return first_with_hash(np.concatenate([np.zeros(0, np.uint64), *hashes]))


def _false_matches(rows: Rows, first: Indices) -> Indices:
    """Find the rows that differ from the earlier row that `first` proposes as their equal."""
    checked = np.flatnonzero(first != np.arange(len(rows)))
    if len(checked) and 2 * len(checked) > checked[-1] - checked[0]:
        # An unbroken range needs no copying, and the rows in its gaps equal themselves.
        checked = np.arange(checked[0], checked[-1] + 1)
    return checked[rows_differ(rows.pick(first[checked]), rows.pick(checked))]


def distinguishing_column(rows: Rows) -> str | None:
    """Find a column whose values are distinct in a sample of rows, to save hashing the others.

    None if there is none, or if the table is too small for that to pay.
    """
    if len(rows.schema) == 1 or len(rows) < _SAMPLE_ROWS:
        return None
    sample = rows.block(len(rows) - _SAMPLE_ROWS, len(rows))
    for field in sorted(rows.schema, key=lambda field: not pa.types.is_integer(field.type)):
        simple = not pa.types.is_nested(field.type) and field.type != JSON
        if simple and len(pc.unique(comparable(sample[field.name]))) == len(sample):
            return str(field.name)
    return None


def _first_with_number(numbers: Indices) -> Indices:
    """Find, for each number, the position at which it first occurs."""
    if (numbers[1:] > numbers[:-1]).all():
        return np.arange(len(numbers))
    low, high = int(numbers.min()), int(numbers.max())
    if high - low > _MAX_LOOKUP_RATIO * len(numbers):
        order = np.argsort(numbers, kind="stable")
        return _first_of_runs(order, run_starts(numbers[order]))
    # Narrow types, because fresh memory costs more here than the arithmetic.
    narrow = np.min_scalar_type(len(numbers))
    slots, first = numbers - low, np.full(high - low + 1, len(numbers), narrow)
    np.minimum.at(first, slots, np.arange(len(numbers), dtype=narrow))
    slots[:] = first[slots]
    return slots


def _first_of_runs(order: Indices, starts: Mask) -> Indices:
    """Find each row's first equal row, given the sorted order and where its equal runs start."""
    if starts.all():
        return np.arange(len(order))
    first = np.empty_like(order)
    first[order] = order[starts][np.cumsum(starts) - 1]
    return first


def whole_numbers(rows: Rows) -> Indices | None:
    """Return a table's values if it is one integer column without nulls, and else None.

    That is the commonest key, and needs no hash.
    """
    if len(rows.schema) != 1 or not pa.types.is_integer(rows.schema.field(0).type):
        return None
    column = rows.column(rows.names[0])
    return None if column.null_count else column.cast(pa.int64()).to_numpy()


def fast_hash(block: pa.RecordBatch) -> pa.Array:
    """Hash each row with DuckDB's hash.

    It collides on much ordinary text, so rows with one hash must still be compared.
    """
    columns = ", ".join(f"c{at}" for at in range(block.num_columns))
    return evaluate(f"hash({columns})", *map(_hashable, block.columns))


def _hashable(column: pa.Array) -> pa.Array:
    """Convert a column so that DuckDB gives equal values one hash.

    An embedding goes as it is: DuckDB gives all NaNs one hash, which is all that matters.
    """
    if column.type == JSON:
        return roughly_normalized(column.storage)
    embedding = pa.types.is_list(column.type) and pa.types.is_floating(column.type.value_type)
    return column if embedding else comparable(column)


def _strong_hash(block: pa.RecordBatch) -> pa.Array:
    """Hash each row with MD5, which is slower than `fast_hash` and seldom collides."""
    return evaluate("md5_number_lower(c0)", concatenated([encode(c) for c in block.columns]))


def pair_equal(old: Rows, new: Rows) -> tuple[Indices, bool]:
    """Pair each new row with an equal old row, using each old row at most once.

    Returns each new row's position in `old` or NONE, and whether either side repeats a row.
    """
    if not len(old) or not len(new):
        return np.full(len(new), NONE), False
    if (partner := pair_by_number(old, new)) is not None:
        return partner, False
    groups = first_equal(Rows.concat(old, new))
    olds, news = groups[: len(old)], groups[len(old) :]
    if (olds == np.arange(len(old))).all() and np.bincount(news).max() == 1:
        return np.where(news < len(old), news, NONE), False
    return _RepeatPairing(olds, news).pair(), True


def pair_by_number(old: Rows, new: Rows) -> Indices | None:
    """Pair the rows of two tables that are each one column of distinct serial numbers.

    It takes half the memory of the general way in `pair_equal`. None for any other tables.
    """
    if (news := whole_numbers(new)) is None or (olds := whole_numbers(old)) is None:
        return None
    low, high = int(min(olds.min(), news.min())), int(max(olds.max(), news.max()))
    if high - low > _MAX_LOOKUP_RATIO * (len(olds) + len(news)):
        return None
    narrow = np.min_scalar_type(-len(olds))
    places, seen = np.full(high - low + 1, NONE, narrow), np.zeros(high - low + 1, bool)
    places[olds - low if low else olds] = np.arange(len(olds), dtype=narrow)
    slots = news - low if low else news
    seen[slots] = True
    if np.count_nonzero(places != NONE) < len(olds) or np.count_nonzero(seen) < len(news):
        return None
    partner: Indices = places[slots].astype(np.int64)
    return partner


class _RepeatPairing:
    """The pairing of equal rows when some are repeated.

    It pairs as many rows as possible, and prefers the copy that has the same neighbours.

    Pairing the nth copy with the nth would be as correct, but one removed copy would then shift all
    later ones, and the stored row order would cost what the table does.
    """

    def __init__(self, olds: Indices, news: Indices) -> None:
        self._olds, self._news = olds, news
        self._partner = np.full(len(news), NONE)
        self._taken = np.zeros(len(olds), bool)

    def pair(self) -> Indices:
        """Find the position of each new row's old row, or NONE."""
        for doublings in _CONTEXTS:
            if not self._taken.all() and (self._partner == NONE).any():
                self._pair_unique_stretches(doublings)
                self._follow_neighbours()
        self._pair_in_turn()
        return self._partner

    def _free(self) -> tuple[Indices, Indices]:
        """Return the positions of the old and of the new rows that are not paired yet."""
        return np.flatnonzero(~self._taken), np.flatnonzero(self._partner == NONE)

    def _accept(self, new: Indices, old: Indices) -> None:
        """Record those of the proposed pairs whose rows are equal and whose old row is free."""
        fits = (self._olds[old] == self._news[new]) & ~self._taken[old]
        old, first = np.unique(old[fits], return_index=True)
        self._partner[new[fits][first]] = old
        self._taken[old] = True

    def _pair_unique_stretches(self, doublings: int) -> None:
        """Pair the free rows that end a stretch of 2**doublings rows found once on each side."""
        old, new = self._free()
        stretches = [_stretch(self._olds, doublings)[old], _stretch(self._news, doublings)[new]]
        first = first_with_hash(np.concatenate(stretches))
        wanted = first[len(old) :]
        unique = (np.bincount(first)[wanted] == 2) & (wanted < len(old))
        self._accept(new[unique], old[wanted[unique]])

    def _follow_neighbours(self) -> None:
        """Try for each free row the old row at the same distance from a neighbour's partner."""
        for side in ("before", "after"):
            paired, new = np.flatnonzero(self._partner != NONE), self._free()[1]
            if not len(paired):
                return
            nearest = np.searchsorted(paired, new) - (side == "before")
            neighbour = paired[nearest.clip(0, len(paired) - 1)]
            guess = self._partner[neighbour] + new - neighbour
            self._accept(new, guess.clip(0, len(self._olds) - 1))

    def _pair_in_turn(self) -> None:
        """Pair the remaining copies of each row in order, the nth with the nth."""
        old, new = self._free()
        if len(old) and len(new):
            by_group = old[np.argsort(self._olds[old], kind="stable")]
            wanted = self._news[new]
            places = np.searchsorted(self._olds[by_group], wanted) + occurrence(wanted)
            inside = places < len(old)
            self._accept(new[inside], by_group[places[inside]])


def _stretch(groups: Indices, doublings: int) -> Hashes:
    """Hash each row together with the 2**doublings - 1 rows before it."""
    hashes = (groups.astype(np.uint64) + np.uint64(1)) * _MIXER
    for step in (1 << power for power in range(doublings)):
        hashes[step:] += (hashes[:-step] ^ hashes[:-step] >> np.uint64(29)) * _MIXER
    return hashes


def time_ranks(values: pa.ChunkedArray) -> Indices:
    """Rank the values of a newest-by column from oldest to newest. Null and NaN are 0."""
    places = ranks(values)
    if pa.types.is_floating(values.type) and len(values):
        # pandas marks a missing number with NaN, which must not beat every real one.
        places[pc.is_nan(values).fill_null(False).to_numpy()] = 0
    return places


def newest(rows: Rows, groups: Indices, newest_by: str) -> Mask:
    """Mark the rows that have the greatest `newest_by` in their group.

    Winners of one group are identical. A tie goes to the greater values, column by column in order
    of name, so neither arrival nor the order of the columns can settle it.
    """
    wins = np.ones(len(rows), bool)
    contested = np.arange(len(rows))
    for name in [newest_by, *sorted(set(rows.names) - {newest_by})]:
        contested = contested[np.bincount(groups[contested])[groups[contested]] > 1]
        if not len(contested):
            break
        values = rows.pick(contested).column(name)
        places = time_ranks(values) if name == newest_by else ranks(values)
        best = np.zeros(groups.max() + 1, np.int64)
        np.maximum.at(best, groups[contested], places)
        ahead = places == best[groups[contested]]
        wins[contested[~ahead]] = False
        contested = contested[ahead]
    return wins
