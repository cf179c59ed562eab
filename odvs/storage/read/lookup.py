"""Finding the few rows of a version that may have given values, without reading the others."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from odvs.columnar.exact import comparable
from odvs.columnar.indices import NONE, Indices, Mask, to_mask
from odvs.columnar.rows import Rows
from odvs.columnar.threads import in_parallel
from odvs.columnar.workspace import Workspace
from odvs.storage.metadata.schemas import Column, arrow_schema
from odvs.storage.read.scan import RowGroup, row_groups
from odvs.storage.read.skipping import (
    Bounds,
    chunk_bounds,
    file_bounds,
    groups_may_match,
    may_match,
)
from odvs.storage.read.snapshot_reader import SnapshotReader

_BOUNDED_COLUMNS = 3
# With no more rows than this left of a row group, another column is not worth asking first.
_FEW_ROWS = 256


@dataclass(frozen=True)
class _Probe:
    """One column of the rows that are looked for, with its values."""

    column: Column
    values: pa.Array


class RowGroups:
    """The row groups of a snapshot's data files. Each file's footer is read once, on first use."""

    def __init__(self, reader: SnapshotReader) -> None:
        self.reader = reader
        self._of_file: dict[int, list[tuple[RowGroup, int]]] = {}

    def of_file(self, at: int) -> list[tuple[RowGroup, int]]:
        """List the row groups of one data file, each with the address of its first row."""
        if at not in self._of_file:
            snapshot, start = self.reader.snapshot, int(self.reader.starts[at])
            groups = row_groups(
                self.reader.files[at].entry.data_file, snapshot.schema, snapshot.table
            )
            self._of_file[at] = [(group, start + group.start) for group in groups]
        return self._of_file[at]

    def that_may_match(
        self, where: pc.Expression | None, columns: Mapping[str, Column]
    ) -> Iterator[tuple[RowGroup, int]]:
        """Yield the row groups that their partitions and statistics do not rule out of a filter.

        `columns` has the columns that the filter uses, under the names that it has for them.
        """
        files = np.arange(len(self.reader.files))
        files = files[may_match(self.reader, where, columns)] if columns else files
        for found in in_parallel(self.of_file, files.tolist()):
            groups = [group for group, _ in found]
            yield from (
                compress(found, groups_may_match(groups, where, columns)) if columns else found
            )

    def rows_at(self, addresses: Indices, workspace: Workspace) -> Rows:
        """Read the whole rows at these distinct addresses, and keep no other decoded row."""
        columns, ascending = self.reader.snapshot.columns, np.argsort(addresses)
        wanted, schema = addresses[ascending], arrow_schema(columns)
        files = in_parallel(self.of_file, np.unique(self.reader.file_of(wanted)).tolist())
        groups = [
            (group, wanted[first:end] - start)
            for found in files
            for group, start in found
            for first, end in [np.searchsorted(wanted, [start, start + group.rows])]
            if first < end
        ]

        def read(task: tuple[RowGroup, Indices]) -> pa.RecordBatch:
            group, positions = task
            # The columns of a lone row group are shared out, so that it keeps the cores busy too.
            cells = group.read(columns, positions, use_threads=len(groups) == 1)
            return pa.record_batch([cells[name] for name in schema.names], schema)

        return Rows.stage(schema, in_parallel(read, groups), workspace).pick(np.argsort(ascending))


def rows_like(
    groups: RowGroups, sought: pa.RecordBatch, workspace: Workspace, names: Sequence[str] = ()
) -> tuple[Rows, Indices]:
    """Find the rows of a version that may equal one of `sought`, and their places in it.

    They come in the version's order. Every row that equals one of `sought` in its columns is among
    them, but so may others be, so the caller compares them. They have the columns `names`, which
    must include those of `sought`, or else all.
    """
    reader, order = groups.reader, groups.reader.order
    columns = [column for column in reader.snapshot.columns if column.name in names or not names]
    probes, places = _rank_probes(columns, sought), [np.zeros(0, np.int64)]
    everything = np.arange(sought.num_rows)

    def candidates() -> Iterator[tuple[RowGroup, int, Indices]]:
        """Yield the row groups that bounds allow, with first addresses and the rows to look for.

        Comparing bounds costs less than starting a thread, so only reading is done in parallel.
        """
        files = [
            at
            for at, file in enumerate(reader.files)
            if len(_within_bounds(probes, everything, partial(file_bounds, file.entry.data_file)))
        ]
        for group, start in chain.from_iterable(in_parallel(groups.of_file, files)):
            if len(asked := _within_bounds(probes, everything, partial(_group_bounds, group))):
                yield group, start, asked

    def search(task: tuple[RowGroup, int, Indices]) -> tuple[pa.RecordBatch, Indices] | None:
        """Read a row group's live rows that may match, and return them with their places."""
        group, start, asked = task
        positions, known = _matching_positions(group, probes, asked)
        place = order.place_of(start + positions)
        if not (live := place != NONE).any():
            return None
        known = {name: values.filter(live) for name, values in known.items()}
        known |= group.read([c for c in columns if c.name not in known], positions[live])
        return pa.record_batch([known[c.name] for c in columns], schema), place[live]

    def blocks() -> Iterator[pa.RecordBatch]:
        for block, place in filter(None, in_parallel(search, candidates())):
            places.append(place)
            yield block

    schema = arrow_schema(columns)
    rows, found = Rows.stage(schema, blocks(), workspace), np.concatenate(places)
    ascending = np.argsort(found)
    return rows.pick(ascending), found[ascending]


def _rank_probes(columns: Sequence[Column], sought: pa.RecordBatch) -> list[_Probe]:
    """Order the sought columns so that those that rule out the most rows come first.

    Those have the most distinct values, and among equals the cheapest to read. Nested columns come
    last.
    """

    def rank(probe: _Probe) -> tuple[bool, int, bool]:
        nested = types.is_nested(probe.column.type)
        distinct = len(pc.unique(probe.values))
        return nested, -distinct.bit_length(), not types.is_integer(probe.values.type)

    given = [c for c in columns if c.name in sought.schema.names]
    return sorted((_Probe(c, comparable(sought[c.name])) for c in given), key=rank)


def _within_bounds(
    probes: Sequence[_Probe], asked: Indices, bounds_of: Callable[[Column], Bounds]
) -> Indices:
    """Narrow the sought rows `asked` to those that a file's or row group's bounds allow."""
    for probe in probes[:_BOUNDED_COLUMNS]:
        if len(asked):
            asked = asked[bounds_of(probe.column).allow(probe.values.take(asked))]
    return asked


def _group_bounds(group: RowGroup, column: Column) -> Bounds:
    return chunk_bounds(group.chunk(column), column)


def _matching_positions(
    group: RowGroup, probes: Sequence[_Probe], asked: Indices
) -> tuple[Indices, dict[str, pa.Array]]:
    """Narrow a row group to the rows that may match, reading columns until few are left.

    Returns their positions, and their values in the columns that were read.
    """
    positions, known = None, dict[str, pa.Array]()
    for probe in probes:
        known |= group.read([probe.column], positions)
        kept = np.flatnonzero(
            _is_in(comparable(known[probe.column.name]), probe.values.take(asked))
        )
        known = {name: values.take(kept) for name, values in known.items()}
        positions = kept if positions is None else positions[kept]
        if len(positions) <= max(_FEW_ROWS, len(asked)):
            break
    assert positions is not None, "a row has a column"
    return positions, known


def _is_in(values: pa.Array, wanted: pa.Array) -> Mask:
    """Flag each of `values` that occurs in `wanted`."""
    if types.is_integer(values.type) and not (values.null_count or wanted.null_count):
        numbers, sought = values.to_numpy(), wanted.to_numpy()
        # Ids and times mostly ascend, and a search of them is far cheaper than hashing each.
        if (numbers[1:] > numbers[:-1]).all():
            found = np.zeros(len(numbers), bool)
            places = np.searchsorted(numbers[:-1], sought)
            found[places[numbers[places] == sought]] = True
            return found
    return to_mask(pc.is_in(values, wanted))
