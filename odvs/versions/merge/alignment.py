"""Pairing the rows of a merge's three sides, and finding the cells in which they differ."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.indices import NONE, Indices, Mask, concat_masks, occurrence, starts_of, to_mask
from odvs.columnar.rows import Rows
from odvs.columnar.text import joined_text, json_objects, to_json, to_text
from odvs.columnar.workspace import Workspace
from odvs.engines.local.comparison import in_common_types
from odvs.engines.local.matching import first_equal, rows_differ
from odvs.errors import InputError
from odvs.names import find_column, listed, quoted
from odvs.versions.merge.columns import ColumnMatch
from odvs.versions.merge.conflicts import NO_ROW, Take
from odvs.versions.merge.sides import MergeSide


class RowAlignment:
    """The rows of base, ours and theirs, paired up and given one common numbering.

    Ours come first and in order, then those that only the others have. Without a key a row is its
    values and its number among its copies. So the rows merge as counted sets, and a change that
    both sides made counts once. A `key` that is given stands in for the dataset's.
    """

    def __init__(
        self,
        sides: Sequence[MergeSide],
        matches: Sequence[ColumnMatch],
        workspace: Workspace,
        key: Sequence[str] = (),
    ) -> None:
        self._sides, self._workspace = sides, workspace
        self.key = [_named_match(name, sides, matches) for name in key] or _shared_key(
            sides, matches
        )
        # A base without rows need not have the columns.
        first = 0 if len(sides[Take.BASE].rows) else 1
        self.identity = self.key or [match for match in matches if None not in match.sides[first:]]
        order = (Take.OURS, Take.THEIRS, Take.BASE)
        starts = starts_of([len(sides[side].rows) for side in order])
        groups = self._groups(order) if self.identity else np.arange(starts[-1])
        parts = dict(zip(order, np.split(groups, starts[1:-1]), strict=True))
        copies = np.concatenate([self._copies(side, parts, matches) for side in order])
        ids = groups * (copies.max(initial=0) + 1) + copies
        _, firsts, inverse = np.unique(ids, return_index=True, return_inverse=True)
        numbers = np.argsort(np.argsort(firsts))[inverse]
        self.count = len(firsts)
        # For each side and row, its place in that side or NONE.
        self.at = np.full((3, self.count), NONE)
        for side, part in zip(order, np.split(numbers, starts[1:-1]), strict=True):
            self.at[side, part] = np.arange(len(part))
        self.has = self.at != NONE
        self.first_copy = np.zeros(self.count, bool)
        self.first_copy[numbers[copies == 0]] = True
        if key and not self.first_copy.all():
            self._refuse_repeated_key()

    def values(self, match: ColumnMatch, side: int, rows: Indices) -> Rows:
        """Read one column of these rows from a side, under the name `v`.

        It is null if the side lacks the column.
        """
        picked = self._sides[side].rows.pick(self.at[side, rows])
        if (column := match.sides[side]) is None:
            return picked.with_columns([pa.field("v", pa.null())], [picked.null_pieces(pa.null())])
        return picked.select([column.name]).rename(["v"])

    def differ(self, match: ColumnMatch, one: int, other: int, among: Mask | None = None) -> Mask:
        """Mark the rows in which two sides have different values in a column.

        A row that either side lacks, or that is not `among` those asked about, is not marked.
        """
        both = self.has[one] & self.has[other]
        rows = np.flatnonzero(both if among is None else both & among)
        found = np.zeros(self.count, bool)
        if len(rows):
            pair = self.values(match, one, rows), self.values(match, other, rows)
            found[rows] = rows_differ(*in_common_types(*pair, self._workspace))
        return found

    def filled(self, match: ColumnMatch, side: int, rows: Indices) -> Mask:
        """Mark which of these rows, all of which the side has, are not null in a column."""
        return concat_masks(to_mask(v.is_valid()) for v in self.values(match, side, rows).arrays())

    def texts(self, match: ColumnMatch, side: int, rows: Indices) -> pa.Array:
        """Render a side's cells of one column as text, with `(no row)` where it lacks the row."""
        present = self.has[side, rows]
        return _spread(to_text(self._array(match, side, rows[present])), present)

    def records(self, matches: Sequence[ColumnMatch], side: int, rows: Indices) -> pa.Array:
        """Render a side's rows as JSON objects, with `(no row)` where it lacks one."""
        present = self.has[side, rows]
        own = {column.name: match for match in matches if (column := match.sides[side])}
        arrays = [self._array(match, side, rows[present]) for match in own.values()]
        return _spread(json_objects(list(own), arrays), present)

    def keys(self, side: int, rows: Indices) -> pa.Array:
        """Render the keys of a side's rows as text, such as `id=7, shop="north"`."""
        parts: list[pa.Array | str] = []
        for match in self.identity:
            name = (match.ours or match.sides[side]).name  # type: ignore[union-attr]
            parts += [f"{', ' if parts else ''}{name}=", to_json(self._array(match, side, rows))]
        return joined_text(*parts)

    def _refuse_repeated_key(self) -> None:
        """Raise the error for a given key that several rows share, and show one such value."""
        row = np.flatnonzero(~self.first_copy)[:1]
        shared = self.keys(int(self.has[:, row[0]].argmax()), row)[0].as_py()
        raise InputError(
            f"--key does not tell the rows apart: several have {shared[:100]}.",
            "Add a column to it, or leave it out.",
        )

    def _array(self, match: ColumnMatch, side: int, rows: Indices) -> pa.Array:
        return self.values(match, side, rows).block(0, len(rows)).column(0)

    def _copies(
        self, side: Take, groups: dict[Take, Indices], matches: Sequence[ColumnMatch]
    ) -> Indices:
        """Number each of a side's rows among those with the same identity.

        A row that base has too keeps its number. Such rows can differ in other columns, and their
        order on the two sides need not agree.
        """
        olds, news = groups[Take.BASE], groups[side]
        copies = occurrence(news)
        others = [n for n in matches if n.base and n.sides[side] and n not in self.identity]
        if side == Take.BASE or not (others and len(olds) and len(news)):
            return copies
        size = max(olds.max(), news.max()) + 1
        had, has = np.bincount(olds, minlength=size), np.bincount(news, minlength=size)
        # Without a key the count decides which copies go, so only a like count is rearranged.
        repeated = (np.maximum(had, has) > 1) & (bool(self.key) | (had == has))
        old, new = np.flatnonzero(repeated[olds]), np.flatnonzero(repeated[news])
        if len(old) and len(new):
            names = [str(at) for at in range(len(others))]
            left, right = (
                self._sides[at].rows.select([c.name for n in others if (c := n.sides[at])])
                for at in (Take.BASE, side)
            )
            pair = left.pick(old).rename(names), right.pick(new).rename(names)
            values = first_equal(Rows.concat(*in_common_types(*pair, self._workspace)))
            copies[new] = numbers_among(olds[old], news[new], values)
        return copies

    def _groups(self, order: Sequence[Take]) -> Indices:
        """Give each row of the sides, taken in `order`, a number that equal identities share."""
        names = [str(at) for at in range(len(self.identity))]
        tables = [
            rows.select([c.name for match in self.identity if (c := match.sides[side])]).rename(
                names
            )
            for side in order
            if len(rows := self._sides[side].rows)
        ]
        for _ in range(2):
            # It takes two passes, since the last table may widen a type that the others agreed on.
            for at in range(1, len(tables)):
                tables[0], tables[at] = in_common_types(tables[0], tables[at], self._workspace)
        return first_equal(Rows.concat(*tables)) if tables else np.zeros(0, np.int64)


def numbers_among(olds: Indices, news: Indices, values: Indices) -> Indices:
    """Number each new row within its group, reusing the number of an equal old row.

    Any other gets a free number. `olds` and `news` are the rows' groups. `values` has a number for
    each row, equal for equal rows.
    """
    groups = np.concatenate([olds, news])
    alike = np.unique(groups * len(values) + values, return_inverse=True)[1]
    partner = pair_in_turn(alike[: len(olds)], alike[len(olds) :])
    old, new = np.setdiff1d(np.arange(len(olds)), partner), np.flatnonzero(partner == NONE)
    partner[new] = np.append(old, NONE)[pair_in_turn(olds[old], news[new])]
    numbers, beyond = occurrence(olds)[partner], news[partner == NONE]
    counts = np.bincount(olds, minlength=groups.max() + 1)
    numbers[partner == NONE] = counts[beyond] + occurrence(beyond)
    return numbers


def pair_in_turn(olds: Indices, news: Indices) -> Indices:
    """Pair the nth new row of each group with the nth old one, and give its place or NONE.

    `olds` and `news` are the rows' groups.
    """
    size = len(olds) + len(news)
    ids = [groups * size + occurrence(groups) for groups in (olds, news)]
    _, old, new = np.intersect1d(ids[0], ids[1], assume_unique=True, return_indices=True)
    partner = np.full(len(news), NONE)
    partner[new] = old
    return partner


def _named_match(
    name: str, sides: Sequence[MergeSide], matches: Sequence[ColumnMatch]
) -> ColumnMatch:
    """Find a column of a given key by our name for it, or else by another side's."""
    first = 0 if len(sides[Take.BASE].rows) else 1
    for side in (Take.OURS, Take.THEIRS, Take.BASE):
        own = {column.name: match for match in matches if (column := match.sides[side])}
        labels = [column.label for match in matches if (column := match.sides[side])]
        if found := find_column(name, list(own), labels):
            if None in own[found].sides[first:]:
                break
            return own[found]
    shared = [
        match.ours.name for match in matches if match.ours and None not in match.sides[first:]
    ]
    raise InputError(
        f"There is no column {quoted(name)} for --key that both sides and their base have.",
        f"They all have {listed(shared)}.",
    )


def _shared_key(sides: Sequence[MergeSide], matches: Sequence[ColumnMatch]) -> list[ColumnMatch]:
    """Choose our key, or else another side's, if every side with rows has its columns."""
    first = 0 if len(sides[Take.BASE].rows) else 1
    for side in (Take.OURS, Take.THEIRS, Take.BASE):
        by_name = {column.name: match for match in matches if (column := match.sides[side])}
        key = [by_name.get(name) for name in sides[side].rules.key]
        if key and all(match and None not in match.sides[first:] for match in key):
            return [match for match in key if match]
    return []


def _spread(texts: pa.Array, present: Mask) -> pa.Array:
    """Put texts in the places that `present` marks, and `(no row)` in the others."""
    padded = pa.concat_arrays([texts.cast(pa.string()), pa.array([NO_ROW])])
    return pc.take(padded, np.where(present, np.cumsum(present) - 1, len(texts)))
