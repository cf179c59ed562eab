"""Stable sorting of rows, with one column in memory at a time."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from odvs.columnar.exact import ranks
from odvs.columnar.indices import Indices
from odvs.columnar.rows import Rows


def column_ranks(rows: Rows, names: Sequence[str]) -> Iterator[Indices]:
    """Yield, for each named column, the rank of each row's value. Null is first and NaN last."""
    return (ranks(rows.column(name)) for name in names)


def combined_ranks(keys: Iterable[Indices], count: int) -> Indices:
    """Combine several columns' ranks into one number for each row, which sorts as they do.

    The first column weighs most, and `count` is the number of rows.
    """
    combined = np.zeros(count, np.int64)
    for key in keys:
        if combined.max(initial=0) > count:
            combined = np.unique(combined, return_inverse=True)[1]
        combined = combined * (key.max(initial=0) + 1) + key
    return combined


def sort_order(keys: Iterable[Indices], count: int) -> Indices:
    """Return the positions of `count` rows, stably sorted by these columns' ranks."""
    return np.argsort(combined_ranks(keys, count), kind="stable")
