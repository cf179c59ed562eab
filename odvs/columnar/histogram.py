"""Bins of equal width for a histogram of numbers or times, and values as short labels."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from odvs.columnar.indices import Indices
from odvs.columnar.text import to_text

MAX_LABEL_LENGTH = 200
_BINS = 20


class EqualBins:
    """Up to 20 bins of equal width between two finite numbers or times, which `ends` holds.

    A bin includes its lower bound, and the last one also its upper bound.
    """

    def __init__(self, ends: pa.Array) -> None:
        self._ends, (low, high) = ends, _as_floats(ends)
        # The values are scaled so that sums of huge ones do not overflow. A power of two loses no
        # precision.
        self.scale = float(np.ldexp(1.0, int(np.frexp(max(abs(low), abs(high)))[1]) - 1))
        edges = np.linspace(low / self.scale, high / self.scale, _BINS + 1)
        if pa.types.is_integer(ends.type) or pa.types.is_temporal(ends.type):
            edges = np.ceil(edges * self.scale) / self.scale
        self._edges = np.unique(edges) if low < high else edges[:2]

    def __len__(self) -> int:
        return len(self._edges) - 1

    def scaled(self, values: pa.Array) -> NDArray[np.float64]:
        """Convert values to floats, divided by `scale`."""
        return _as_floats(values) / self.scale

    def locate(self, scaled: NDArray[np.float64]) -> Indices:
        """Find the bin of each scaled value."""
        return np.searchsorted(self._edges[1:-1], scaled, "right")

    def bounds(self) -> list[float] | list[str]:
        """List each bin's lower bound, and then the last one's upper bound. Times are text."""
        ends, kind = self._ends, self._ends.type
        bounds: list[float] = (self._edges * self.scale).tolist()
        if not pa.types.is_temporal(kind):
            return bounds
        inner = pa.array([int(edge) for edge in bounds[1:-1]], _integer_type(kind)).view(kind)
        return short_texts(pa.concat_arrays([ends[:1], inner, ends[1:]]))


def short_texts(values: pa.Array) -> list[str]:
    """Spell values as text, and cut those that are long."""
    texts = to_text(values).to_pylist()
    return [t if len(t) <= MAX_LABEL_LENGTH else t[:MAX_LABEL_LENGTH] + "…" for t in texts]


def _as_floats(values: pa.Array) -> NDArray[np.float64]:
    """Convert numbers, dates or times to 64-bit floats, rounding if need be."""
    if pa.types.is_temporal(values.type):
        values = values.view(_integer_type(values.type))
    return np.asarray(values.cast(pa.float64(), safe=False))


def _integer_type(kind: pa.DataType) -> pa.DataType:
    """Return the integer type in which a date or time type is stored."""
    return pa.int32() if kind.bit_width == 32 else pa.int64()
