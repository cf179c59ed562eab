"""A head with the edits of statements, which are kept beside its rows until they are committed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.casting import cast_columns
from odvs.columnar.indices import NONE, Indices
from odvs.columnar.rows import Rows
from odvs.columnar.threads import in_parallel
from odvs.columnar.workspace import Workspace
from odvs.commit.results import RowCounts
from odvs.engines.local.query import SnapshotTable
from odvs.ingest.small_increment import SmallIncrement
from odvs.storage.metadata.schemas import Column, arrow_schema
from odvs.storage.read.lookup import RowGroups
from odvs.storage.read.row_order import Runs
from odvs.storage.read.scan import RowGroup
from odvs.storage.read.snapshot_reader import SnapshotReader

# The column by which DuckDB tells which of the target's rows it has found.
ADDRESS = "odvs address"


class EditedTable:
    """The rows of a head, as the statements so far have left them.

    No array here has an entry for each row, so the cost follows the edits. A row's number is its
    index in the present order. Its place counts the head's rows, and then those of `written`.
    """

    def __init__(self, reader: SnapshotReader, workspace: Workspace) -> None:
        self.reader, self.workspace, self.groups = reader, workspace, RowGroups(reader)
        self.stored = len(reader.order)
        self.places = Runs.between([0], [self.stored])
        # Every row that a statement has made, of which a later one may have replaced some.
        self.written = Rows.empty(arrow_schema(reader.snapshot.columns))
        # The head's rows that were updated, as they were, and their places.
        self.originals, self.original_places = self.written, np.zeros(0, np.int64)
        # For each written row, the original that it comes from, or NONE if it was inserted.
        self.origins = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self.places)

    @property
    def schema(self) -> pa.Schema:
        """The columns, in their canonical types."""
        return self.written.schema

    @property
    def addresses(self) -> Runs:
        """The address of each row in turn. Those of `written` follow the data files'."""
        end = self.reader.starts[-1]
        return (self.reader.order + Runs.between([end], [end + len(self.written)])).take(
            self.places
        )

    def increment(self, places: Runs, names: Sequence[str] | None = None) -> SmallIncrement:
        """Describe the version with the rows at these places, whose cells are read on use."""
        given = self.written if names is None else self.written.select(names)
        return SmallIncrement(self.reader, given, places, RowCounts(0), self.workspace)

    def rows_at(self, places: Indices, names: Sequence[str] | None = None) -> Rows:
        """Return the rows at these places, whose columns are read when they are used."""
        return self.increment(self.places, names).at(places).rows

    def give_types(self, kinds: Mapping[str, pa.DataType]) -> None:
        """Set the types of columns, or parts of them, that get their first values."""
        self.written = cast_columns(self.written, kinds, self.workspace)
        self.originals = cast_columns(self.originals, kinds, self.workspace)

    def read_for_update(self, numbers: Indices) -> tuple[Rows, Indices]:
        """Read the whole rows with these numbers, and return them with their origins."""
        places, first = self.places.at(numbers), len(self.originals)
        is_stored = places < self.stored
        found = self.groups.rows_at(self.reader.order.at(places[is_stored]), self.workspace)
        found = cast_columns(found, {f.name: f.type for f in self.schema}, self.workspace)
        self.originals = Rows.concat(self.originals, found)
        self.original_places = np.append(self.original_places, places[is_stored])
        among = np.where(is_stored, np.cumsum(is_stored) - 1, len(found) + places - self.stored)
        origins = np.append(first + np.arange(len(found)), self.origins)
        return Rows.concat(found, self.written).pick(among), origins[among]

    def apply(self, deleted: Indices, updated: Indices, origins: Indices, new: Rows) -> None:
        """Delete and update the rows with these numbers, and add rows at the end.

        `new` has the updated rows, whose `origins` are given, and then the added ones.
        """
        count, first = len(self), self.stored + len(self.written)
        kept = Runs.of(np.sort(np.append(deleted, updated))).missing(count)
        runs = kept + Runs(count + np.arange(len(updated)), np.ones_like(updated))
        turns = np.argsort(np.append(kept.start, updated), kind="stable")
        added = Runs.between([count + len(updated)], [count + len(new)])
        runs = Runs(runs.start[turns], runs.length[turns]) + added
        places = (self.places + Runs.between([first], [first + len(new)])).take(runs)
        self.places = places.joined(places.breaks())
        self.origins = np.concatenate([self.origins, origins, np.full(len(added), NONE)])
        self.written = Rows.concat(self.written, new)


class EditedScan(SnapshotTable):
    """An edited table for DuckDB to read, with its rows in their order."""

    def __init__(self, table: EditedTable) -> None:
        self._table, self._reader = table, table.reader
        super().__init__(table.reader.snapshot, table.workspace, table.schema.types)

    def _arrays(self, column: Column) -> Iterator[pa.Array]:
        yield from self._rows([column]).arrays()

    def _rows(self, columns: Sequence[Column]) -> Rows:
        return self._table.rows_at(self._table.places.numbers(), [c.name for c in columns])

    def _batches(self, names: list[str], where: pc.Expression | None) -> Iterator[pa.RecordBatch]:
        table = self._table
        # A query takes another engine's rows in any order, but here `rowid` counts on it.
        if len(table) == table.stored and not len(table.written) and self._snapshot.summary:
            yield from super()._batches(names, where)
            return
        read = list(dict.fromkeys([*names, *self._used_by(where)])) or list(self._columns)[:1]
        for block in self._rows([self._columns[name] for name in read]).batches():
            yield from self._passing(block.columns, read, where).select(names).to_batches()


class TargetScan(EditedScan):
    """An edited table for DuckDB to search, in no order and with each row's address.

    It skips the files and row groups that the filter rules out.
    """

    def __init__(self, table: EditedTable) -> None:
        super().__init__(table)
        self._types[ADDRESS] = pa.int64()

    def _batches(self, names: list[str], where: pc.Expression | None) -> Iterator[pa.RecordBatch]:
        table, tested = self._table, self._used_by(where)
        read = [name for name in dict.fromkeys([*names, *tested]) if name != ADDRESS]
        columns, live = [self._columns[name] for name in read], table.addresses

        def passing(arrays: Sequence[pa.Array], start: int, count: int) -> list[pa.RecordBatch]:
            """Filter stored rows that have addresses from `start` on, and drop the deleted."""
            ends = (np.clip(end - start, 0, count) for end in (live.start, live.stop))
            alive = Runs.between(*ends)
            addresses = pa.array(np.arange(start, start + count))
            found = self._passing([*arrays, addresses], [*read, ADDRESS], where)
            if len(alive) < count and len(found):
                found = found.filter(alive.flags(count)[found[ADDRESS].to_numpy() - start])
            return list(found.select(names).to_batches())

        def search(task: tuple[RowGroup, int]) -> list[pa.RecordBatch]:
            group, start = task
            return passing(list(group.read(columns, None).values()), start, group.rows)

        bounded = {name: replace(self._columns[name], type=self._types[name]) for name in tested}
        for batches in in_parallel(search, table.groups.that_may_match(where, bounded)):
            yield from batches
        written = table.written.select([column.name for column in columns])
        for start, stop in written.spans():
            arrays = written.block(start, stop).columns
            yield from passing(arrays, table.reader.starts[-1] + start, stop - start)
