"""Measuring a column's drift as a total variation distance, with the statistics that explain it.

The rows of both sides go into the same bins. The distance is half the sum, over the bins, of the
difference between the two sides' shares. Nothing is sampled, and swapping the sides changes no bin.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import fsum
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from odvs.columnar.histogram import EqualBins, short_texts
from odvs.columnar.indices import Indices, run_starts
from odvs.columnar.rows import Rows
from odvs.columnar.types import is_number, type_name
from odvs.columnar.workspace import Workspace
from odvs.drift.results import (
    BinContent,
    Categories,
    ColumnDrift,
    ColumnKind,
    ColumnSummary,
    SharedBin,
    number_text,
    range_text,
)
from odvs.drift.tally import NOT_FINITE, Tally, is_ordered, tally
from odvs.schema.evolution import pair_columns
from odvs.storage.metadata.schemas import Column

# Up to this many numbers or times each have a bin of their own.
_FEW_VALUES = 20
_QUANTILES = 10
_MAX_CATEGORIES = 1000
_LISTED_CATEGORIES = 20
# An id or a free text has a bin of its own if it fills one in this many of a side's values.
_COMMON = 100


@dataclass(frozen=True)
class _Binned:
    """The bins of a column's finite values, and what else its kind of column tells."""

    kind: ColumnKind
    bins: list[SharedBin]
    has_categories: bool = False
    histogram: list[SharedBin] = field(default_factory=list)
    # Each side's `min`, `max` and `mean`, where it has them.
    facts: Sequence[dict[str, Any]] = ({}, {})


def table_drift(
    old: Rows,
    old_columns: Sequence[Column],
    new: Rows,
    new_columns: Sequence[Column],
    workspace: Workspace,
) -> list[ColumnDrift]:
    """Measure each column of the new table and then each dropped one, reading one at a time."""
    was = {after.name: before.name for before, after in pair_columns(old_columns, new_columns)}
    pairs: list[tuple[str | None, str | None]] = [(was.get(c.name), c.name) for c in new_columns]
    pairs += [(c.name, None) for c in old_columns if c.name not in was.values()]
    found = []
    with workspace.track("Measuring", len(pairs)) as advance:
        for before, after in pairs:
            left = None if before is None else old.select([before])
            right = None if after is None else new.select([after])
            found.append(column_drift(left, right, workspace))
            advance(1)
    return found


def column_drift(old: Rows | None, new: Rows | None, workspace: Workspace) -> ColumnDrift:
    """Measure the drift between two tables of one column. None is a side that lacks the column."""
    schema = next(rows.schema for rows in (new, old) if rows is not None)
    sides = [Rows.empty(schema) if rows is None else rows for rows in (old, new)]
    counted = tally(sides[0], sides[1], workspace)
    values, distinct = np.zeros((2, 2), np.int64)
    for _, counts in counted.blocks():
        values += counts.sum(axis=1)
        distinct += np.count_nonzero(counts, axis=1)
    bin_values = _bin_ordered if is_ordered(counted.type) else _bin_text
    binned = bin_values(counted, values, distinct)
    apart = [
        *(_bin("value", *pair) for pair in zip(NOT_FINITE, counted.not_finite.T, strict=True)),
        _bin("null", None, counted.nulls),
    ]
    apart = [found for found in apart if found.old or found.new]
    before, after = (
        ColumnSummary(
            type=type_name(rows.schema.field(0).type),
            rows=len(rows),
            nulls=counted.nulls[side],
            not_finite=counted.not_finite[side].sum(),
            distinct=distinct[side],
            **binned.facts[side],
        )
        for side, rows in enumerate(sides)
    )
    categories = binned.bins if binned.has_categories and before.rows and after.rows else []
    return ColumnDrift(
        column=schema.names[0],
        kind=binned.kind,
        old=None if old is None else before,
        new=None if new is None else after,
        distance=_distance([*binned.bins, *apart], before.rows, after.rows),
        new_categories=_listed([found for found in categories if not found.old]),
        vanished_categories=_listed([found for found in categories if not found.new]),
        bins=[*binned.bins, *apart],
        histogram=binned.histogram and [*binned.histogram, *apart],
    )


def _distance(bins: Sequence[SharedBin], old_rows: int, new_rows: int) -> float | None:
    """Compute the total variation distance. Only its last division is rounded."""
    moved = sum(abs(found.old * new_rows - found.new * old_rows) for found in bins)
    return moved / (2 * old_rows * new_rows) if old_rows and new_rows else None


def _are_categories(values: Indices, distinct: Indices) -> list[bool]:
    """Tell for each side that has values whether they repeat as categories do, unlike ids."""
    return [
        different < count
        if different <= _FEW_VALUES
        else different <= min(count / 2, _MAX_CATEGORIES)
        for count, different in zip(values.tolist(), distinct.tolist(), strict=True)
        if count
    ]


def _bin_text(counted: Tally, values: Indices, distinct: Indices) -> _Binned:
    """Give each category a bin, and each common value. The rest, such as ids, share one."""
    are_categories = _are_categories(values, distinct)
    # Where only one side has categories, a category has filled up with junk, or the reverse.
    as_categories = np.zeros((2, 1), bool)
    as_categories[values > 0, 0] = are_categories
    is_few = any(are_categories) and len(counted) <= _FEW_VALUES
    bins: list[SharedBin] = []
    rest = values.copy()
    for texts, counts in counted.blocks():
        is_common = (counts > 1) & (counts * _COMMON >= values[:, None])
        own = (is_common | (as_categories & (counts > 0))).any(axis=0) | is_few
        bins += _value_bins(texts.filter(own), counts[:, own])
        rest -= counts[:, own].sum(axis=1)
    bins.sort(key=lambda found: (-found.old - found.new, found.label, found.old))
    if is_few or all(are_categories):
        return _Binned("categories", bins, has_categories=True)
    return _Binned("text", [*bins, _bin("other", None, rest)] if rest.any() else bins)


def _bin_ordered(counted: Tally, values: Indices, distinct: Indices) -> _Binned:
    """Give each of a few numbers or times a bin, or else cut them into deciles."""
    kind: ColumnKind = "numbers" if is_number(counted.type) else "times"
    if not len(counted):
        return _Binned(kind, [])
    # The bins of a histogram span both sides, so that their bars can stand side by side.
    equal = EqualBins(_ends(counted, lambda counts: counts.sum(axis=0)))
    bars, sums = np.zeros((len(equal), 2), np.int64), []
    for block, counts in counted.blocks():
        scaled = equal.scaled(block)
        np.add.at(bars, equal.locate(scaled), counts.T)
        sums.append((counts * scaled).sum(axis=1))
    facts: list[dict[str, Any]] = [{}, {}]
    for side in np.flatnonzero(values).tolist():
        low, high = short_texts(_ends(counted, itemgetter(side)))
        mean = fsum(part[side] for part in sums) / int(values[side]) * equal.scale
        facts[side] = {"min": low, "max": high, "mean": mean if kind == "numbers" else None}
    if len(counted) <= _FEW_VALUES:
        bins = [found for block in counted.blocks() for found in _value_bins(*block)]
        are_codes = pa.types.is_integer(counted.type) and any(_are_categories(values, distinct))
        return _Binned(kind, bins, are_codes, facts=facts)
    bounds = (b if isinstance(b, str) else number_text(b) for b in equal.bounds())
    labels = (range_text(*ends) for ends in pairwise(bounds))
    histogram = [_bin("range", *bar) for bar in zip(labels, bars, strict=True)]
    return _Binned(kind, _deciles(counted, int(values.sum())), histogram=histogram, facts=facts)


def _deciles(counted: Tally, total: int) -> list[SharedBin]:
    """Cut the sorted values of both sides together into ten bins with about as many rows each.

    Equal values stay together, in the bin where the middle of their rows lies. Unlike bins of
    equal width, these are not made useless by one outlier.
    """
    sums, before = np.zeros((_QUANTILES, 2), np.int64), 0
    lows: dict[int, str] = {}
    highs: dict[int, str] = {}
    for block, counts in counted.blocks():
        both = counts.sum(axis=0)
        places = (2 * (before + np.cumsum(both)) - both) * _QUANTILES // (2 * total)
        before += int(both.sum())
        np.add.at(sums, places, counts.T)
        firsts = np.flatnonzero(run_starts(places))
        lasts, found = np.append(firsts[1:], len(block)) - 1, places[firsts].tolist()
        lows = dict(zip(found, short_texts(block.take(firsts)), strict=True)) | lows
        highs |= dict(zip(found, short_texts(block.take(lasts)), strict=True))
    return [_bin("range", range_text(lows[at], high), sums[at]) for at, high in highs.items()]


def _ends(counted: Tally, weigh: Callable[[Indices], Indices]) -> pa.Array:
    """Find the least and the greatest of the values to which `weigh` gives a count."""
    found = [
        block.take(present[[0, -1]])
        for block, counts in counted.blocks()
        if len(present := np.flatnonzero(weigh(counts)))
    ]
    return pa.concat_arrays([found[0][:1], found[-1][1:]])


def _value_bins(values: pa.Array, counts: Indices) -> Iterator[SharedBin]:
    """Make a bin for each of these values."""
    return (_bin("value", *pair) for pair in zip(short_texts(values), counts.T, strict=True))


def _bin(holds: BinContent, label: str | None, counts: Indices) -> SharedBin:
    return SharedBin(holds=holds, label=label, old=counts[0], new=counts[1])


def _listed(bins: Sequence[SharedBin]) -> Categories:
    """Count the categories of these bins, and list the commonest."""
    commonest = sorted(bins, key=lambda found: -found.old - found.new)[:_LISTED_CATEGORIES]
    return Categories(count=len(bins), values=list(map(str, commonest)))
