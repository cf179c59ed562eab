"""Row order, stored as a short chain of layers.

A row's address is its number when the rows of a version's data files are counted file by file. Each
layer lists runs of rows, taken from the order below it or from the files that it names, so a commit
stores only the places where its order leaves its parent's.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from odvs.columnar.indices import (
    NONE,
    Indices,
    Mask,
    run_starts,
    stable_order,
    starts_of,
    stretch_of,
)
from odvs.storage.files.table_files import NewFiles, TableFiles
from odvs.storage.metadata.commit_metadata import OrderLayer

_FILES_KEY = b"odvs.files"
# From this many layers on, the top ones are folded together while they are of like weight.
_FOLD_FROM = 6
# Naming a file takes about as many bytes as this many runs.
_FILE_WEIGHT = 24
# The number of rows in each data file, in the order of the addresses.
FileSizes = Mapping[str, int]
# A lookup table replaces searching once the bounds and the numbers each fill 1/8 of the range.
_LOOKUP_TABLE_RATIO = 8


@dataclass(frozen=True)
class _Layer:
    """One decoded layer of row order: runs of rows, each with a source, a start and a length.

    Source 0 is the order below; source n is the nth of `files`.
    """

    files: dict[str, int]
    source: Indices
    start: Indices
    length: Indices

    @property
    def weight(self) -> int:
        """An estimate of the layer's stored size, in runs."""
        return len(self.source) + _FILE_WEIGHT * len(self.files)


@dataclass(frozen=True, eq=False)
class Runs:
    """A list of integers, stored as runs of consecutive numbers.

    A "place" is an index into the list. No run is empty. Work on them costs by their number, not by
    their lengths.
    """

    start: Indices
    length: Indices

    @classmethod
    def of(cls, numbers: Indices) -> "Runs":
        """Compress a list of numbers into runs."""
        begins = np.flatnonzero(np.append(len(numbers) > 0, np.diff(numbers) != 1))
        return cls(numbers[begins], np.diff(begins, append=len(numbers)))

    @classmethod
    def between(cls, starts: Indices | list[int], stops: Indices | list[int]) -> "Runs":
        """Build runs from their starts and exclusive stops, leaving out empty ones."""
        start = np.asarray(starts, np.int64)
        length = np.asarray(stops, np.int64) - start
        return cls(start[length > 0], length[length > 0])

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def __add__(self, other: "Runs") -> "Runs":
        return Runs(np.append(self.start, other.start), np.append(self.length, other.length))

    @property
    def stop(self) -> Indices:
        """The number just after the end of each run."""
        return self.start + self.length

    @property
    def places(self) -> Indices:
        """The place in the list at which each run begins."""
        return self._bounds[:-1]

    def only(self, runs: Mask) -> "Runs":
        """Keep the runs that a mask selects."""
        return Runs(self.start[runs], self.length[runs])

    def numbers(self) -> Indices:
        """Expand the runs into an array of all their numbers."""
        # Adding up steps needs no second array of that size.
        steps = np.ones(len(self), np.int64)
        steps[self.places] = self.start - np.append(0, self.stop[:-1] - 1)
        return np.cumsum(steps, out=steps)

    def flags(self, count: int) -> Mask:
        """Flag each number below `count` that the list has."""
        steps = np.zeros(count + 1, np.int8)
        steps[self.start] = 1
        steps[self.stop] -= 1
        return np.cumsum(steps, out=steps)[:-1].view(bool)

    def at(self, places: Indices) -> Indices:
        """Return the numbers at these places of the list."""
        run = _stretch_of(self._bounds, places)
        return self.start[run] + (places - self._bounds[run])

    def take(self, places: "Runs") -> "Runs":
        """Return the numbers at these places of the list, as runs.

        Each run of the result lies within one run of `places`.
        """
        parts, run = places._cut(self._bounds)
        return Runs(self.start[run] + (parts.start - self._bounds[run]), parts.length)

    def place_of(self, numbers: Indices) -> Indices:
        """Return each number's place in the list, or NONE for one that it lacks."""
        ascending, starts = self._ascending
        if not len(ascending):
            return np.full(len(numbers), NONE)
        run = ascending[np.searchsorted(starts, numbers, "right") - 1]
        within = numbers - self.start[run]
        return np.where(
            (within >= 0) & (within < self.length[run]), self.places[run] + within, NONE
        )

    def cut_at(self, numbers: Indices) -> "Runs":
        """Split the runs so that each of these ascending numbers, if listed, begins a run."""
        return self._cut(np.append(0, numbers))[0]

    def missing(self, count: int) -> "Runs":
        """Return the numbers below `count` that the list lacks, ascending."""
        stops = np.minimum(np.append(np.sort(self.start), count), count)
        return Runs.between(np.append(0, np.sort(self.stop)), stops)

    def breaks(self) -> Mask:
        """Flag each run that does not continue where the one before it stops."""
        breaks = np.ones(len(self.start), bool)
        breaks[1:] = self.start[1:] != self.stop[:-1]
        return breaks

    def joined(self, breaks: Mask) -> "Runs":
        """Join each run that is not flagged in `breaks` to the one before it."""
        return Runs(self.start[breaks], np.diff(self.places[breaks], append=len(self)))

    def _cut(self, bounds: Indices) -> tuple["Runs", Indices]:
        """Split the runs at `bounds`, and return the parts and the interval that each lies in."""
        first, stops = _stretch_of(bounds, self.start), self.stop
        long = np.flatnonzero(self.length > 1)
        counts = np.ones_like(first)
        counts[long] += _stretch_of(bounds, stops[long] - 1) - first[long]
        if counts.max(initial=1) == 1:
            return self, first
        ends = starts_of(counts)
        stretch = Runs(first, counts).numbers()
        start, stop = bounds[stretch], np.append(bounds[1:], 0)[stretch]
        start[ends[:-1]], stop[ends[1:] - 1] = self.start, stops
        # A bound that is given twice leaves an empty part.
        filled = stop > start
        return Runs(start[filled], (stop - start)[filled]), stretch[filled]

    @cached_property
    def _bounds(self) -> Indices:
        """The place at which each run begins, and then the list's length."""
        return starts_of(self.length)

    @cached_property
    def _ascending(self) -> tuple[Indices, Indices]:
        """The runs' indices in the order of their starts, and those starts."""
        runs = np.argsort(self.start, kind="stable")
        return runs, self.start[runs]


def read_order(layers: Sequence[OrderLayer], sizes: FileSizes, files: TableFiles) -> Runs:
    """Read a version's layers of row order, and return the address of each row in turn.

    Files that are not in `sizes` get addresses after those that are.
    """
    first_address = dict(zip(sizes, starts_of(list(sizes.values())).tolist(), strict=False))
    order, end = Runs.between([], []), sum(sizes.values())
    for stored in layers:
        layer = _decode(files.read(stored.path, stored.sha256))
        for name, rows in layer.files.items():
            if name not in first_address:
                first_address[name], end = end, end + rows
        sources = np.array([0, *(len(order) + first_address[name] for name in layer.files)])
        listed = Runs(sources[layer.source] + layer.start, layer.length)
        order = (order + Runs.between([0], [end])).take(listed) if len(order) else listed
    return order


def write_order(
    addresses: Runs,
    sizes: FileSizes,
    path: str,
    new_files: NewFiles,
    layers: Sequence[OrderLayer] = (),
    places: Indices | None = None,
) -> tuple[OrderLayer, ...]:
    """Write a version's row order as a new layer, and return the layers that now make it up.

    `layers` are the parent's, and `places` has each run's place in their order, or NONE. The top
    layers are folded together once there are many.
    """
    if not len(addresses):
        return ()
    below, layer = list(layers), _build_layer(addresses, sizes, places if layers else None)
    if len(below) >= _FOLD_FROM:
        weight = layer.weight
        while below and below[-1].weight <= 2 * weight:
            weight += below.pop().weight
        if len(below) < len(layers):
            base = read_order(below, sizes, new_files.files)
            parts = addresses.cut_at(np.sort(np.append(base.start, base.stop)))
            layer = _build_layer(parts, sizes, base.place_of(parts.start))
    # Starting afresh is free when it is no heavier, and lets readers skip the older layers.
    breaks = np.count_nonzero(addresses.breaks()) - 1
    if below and breaks + _FILE_WEIGHT * len(sizes) <= 1.1 * layer.weight + 2 * _FILE_WEIGHT:
        below, layer = [], _build_layer(addresses, sizes, None)
    digest = new_files.write(path, _encode(layer))
    return (*below, OrderLayer(path=path, sha256=digest, weight=layer.weight))


def with_files_renamed(content: bytes, rename: Callable[[str], str]) -> bytes:
    """Rewrite a stored layer of row order with new names for the data files that it lists."""
    layer = _decode(content)
    files = {rename(name): rows for name, rows in layer.files.items()}
    same = list(files) == list(layer.files)
    return content if same else bytes(_encode(replace(layer, files=files)))


def _build_layer(addresses: Runs, sizes: FileSizes, places_below: Indices | None) -> _Layer:
    """Build the layer for `addresses`, taking runs from the order below where it has them."""
    file_starts = starts_of(list(sizes.values()))
    parts = addresses.cut_at(file_starts)
    source, place = np.zeros(len(parts.start), np.int64), np.full(len(parts.start), NONE)
    if places_below is not None:
        whole = stretch_of(np.append(addresses.places, len(addresses)), parts.places)
        within = parts.start - addresses.start[whole]
        place = np.where(places_below[whole] == NONE, NONE, places_below[whole] + within)
    fresh = np.flatnonzero(place == NONE)
    file_of = stretch_of(file_starts, parts.start[fresh])
    used = np.bincount(file_of, minlength=len(sizes)) > 0
    source[fresh] = np.cumsum(used)[file_of]
    place[fresh] = parts.start[fresh] - file_starts[file_of]
    runs = Runs(place, parts.length)
    runs = runs.joined(breaks := run_starts(source) | runs.breaks())
    files = {name: rows for (name, rows), named in zip(sizes.items(), used, strict=True) if named}
    return _Layer(files, source[breaks], runs.start, runs.length)


def _encode(layer: _Layer) -> pa.Buffer:
    """Encode a layer as a Parquet file.

    A run's start is stored as its distance from the end of the last run of its source.
    """
    by_source = stable_order(layer.source)
    ends = np.roll((layer.start + layer.length)[by_source], 1) * ~run_starts(
        layer.source[by_source]
    )
    skip = np.empty_like(layer.start)
    skip[by_source] = layer.start[by_source] - ends
    table = pa.table(
        {"source": layer.source, "skip": (skip << 1) ^ (skip >> 63), "length": layer.length}
    )
    # Long pages compress better. Only pyarrow 23 and later limit their rows, or know the option.
    long_pages = {"max_rows_per_page": 1 << 20} if pa.cpp_version_info.major >= 23 else {}
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        table.schema,
        compression="zstd",
        use_dictionary=False,
        column_encoding="BYTE_STREAM_SPLIT",
        data_page_size=8 << 20,
        write_statistics=False,
        store_schema=False,
        **long_pages,
    ) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({_FILES_KEY: json.dumps(list(layer.files.items()))})
    return sink.getvalue()


def _decode(content: bytes) -> _Layer:
    """Decode a layer from the Parquet file that `_encode` wrote."""
    file = pq.ParquetFile(pa.BufferReader(content), pre_buffer=False)
    source, zigzag, length = (column.to_numpy() for column in file.read(use_threads=False).columns)
    by_source = stable_order(source)
    steps = (((zigzag >> 1) ^ -(zigzag & 1)) + length)[by_source]
    # Taking off the sum of the source before makes the running sum start again for each.
    firsts = np.flatnonzero(run_starts(source[by_source]))
    steps[firsts[1:]] -= np.add.reduceat(steps, firsts)[:-1]
    start = np.empty_like(steps)
    start[by_source] = np.cumsum(steps, out=steps)
    start -= length
    return _Layer(dict(json.loads(file.metadata.metadata[_FILES_KEY])), source, start, length)


def _stretch_of(bounds: Indices, numbers: Indices) -> Indices:
    """Find the interval of `bounds` in which each number lies, by search or by lookup table."""
    if min(len(bounds), len(numbers)) * _LOOKUP_TABLE_RATIO < bounds[-1] + 1:
        return stretch_of(bounds, numbers)
    # After a shuffle nearly every row is a run, and a table of them all beats searching.
    table = np.repeat(np.arange(len(bounds)), np.append(np.diff(bounds), 1))
    return table.take(numbers, mode="clip")
