"""Arithmetic on arrays of row numbers."""

from collections.abc import Iterable, Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Indices = npt.NDArray[np.int64]
Mask = npt.NDArray[np.bool_]

NONE = -1


def starts_of(sizes: Sequence[int] | Indices) -> Indices:
    """Turn the sizes of consecutive stretches into the start of each, and the end of the last."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def stretch_of(starts: Indices, positions: Indices) -> Indices:
    """Find the index of the stretch in which each position lies, given `starts_of` their sizes."""
    return np.searchsorted(starts[1:], positions, "right")


def stable_order(numbers: Indices) -> Indices:
    """Return the indices that stably sort small numbers, none of them negative.

    The numbers are narrowed first, because NumPy sorts 16-bit integers by radix.
    """
    return np.argsort(numbers.astype(np.min_scalar_type(numbers.max(initial=0))), kind="stable")


def to_mask(flags: pa.Array) -> Mask:
    """Convert Arrow booleans to a NumPy mask. Null counts as false."""
    mask: Mask = (flags.fill_null(False) if flags.null_count else flags).to_numpy(False)
    return mask


def concat_masks(masks: Iterable[Mask]) -> Mask:
    """Join masks end to end. No masks give an empty one."""
    return np.concatenate([np.zeros(0, bool), *masks])


def run_starts(values: npt.NDArray[np.integer]) -> Mask:
    """Mark the first value, and each that differs from the one before it."""
    starts = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def occurrence(groups: Indices) -> Indices:
    """Count, for each row, the earlier rows of its group."""
    order = np.argsort(groups, kind="stable")
    places = np.arange(len(groups))
    counts = np.empty_like(places)
    counts[order] = places - np.maximum.accumulate(places * run_starts(groups[order]))
    return counts
