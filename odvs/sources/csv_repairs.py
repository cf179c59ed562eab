"""Making a block of CSV regular enough for Arrow, without a Python loop over its rows.

A block starts with one line end of padding, and ends with a line end.
"""

from dataclasses import dataclass

import numpy as np

from odvs.columnar.indices import Indices

_QUOTE, _SPACE, _CR, _LF = b'" \r\n'


@dataclass(frozen=True)
class Shapes:
    """For each record: where it starts, where its line end starts, and its number of cells."""

    starts: Indices
    ends: Indices
    cells: Indices


def shapes_of(content: bytearray, delimiter: str) -> Shapes:
    """For a block in which each quote opens or closes a quoted cell."""
    data = np.frombuffer(content, np.uint8)
    quotes = np.flatnonzero(data == _QUOTE)

    def unquoted(found: np.ndarray) -> Indices:
        places = np.flatnonzero(found)
        return places[np.searchsorted(quotes, places) % 2 == 0] if len(quotes) else places

    breaks = unquoted((data == _CR) | (data == _LF))
    second_half = (data[breaks] == _LF) & (data[np.maximum(breaks - 1, 0)] == _CR)
    ends = breaks[~second_half][1:]
    starts = breaks[np.append(~second_half[1:], True)][:-1] + 1
    separators = np.searchsorted(unquoted(data == ord(delimiter)), ends)
    return Shapes(starts, ends, np.diff(separators, prepend=0) + 1)


def padded(content: bytearray, shapes: Shapes, width: int, delimiter: str) -> bytearray:
    """With empty cells at the end of each short record."""
    places = np.repeat(shapes.ends, width - shapes.cells)
    return bytearray(np.insert(np.frombuffer(content, np.uint8), places, ord(delimiter)))


def short_records(content: bytearray, shapes: Shapes, width: int) -> Indices:
    """Which records lack cells. A blank line is an empty row, and lacks nothing."""
    printed = np.cumsum(np.frombuffer(content, np.uint8) > _SPACE, dtype=np.int32)
    blank = printed[shapes.ends] == printed[shapes.starts - 1]
    return np.flatnonzero((shapes.cells < width) & ~blank)
