"""A table of any size, worked on one block at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from odvs.columnar.indices import Indices, run_starts, stable_order, starts_of, stretch_of
from odvs.columnar.threads import in_parallel
from odvs.columnar.workspace import ComputedPiece, Excerpt, FilePiece, Piece, Workspace

# Copying a whole stretch beats picking from it while at least this share of it is wanted.
_DENSE = 0.5
Result = TypeVar("Result")
BLOCK_ROWS = 1 << 17
BLOCK_BYTES = 32 << 20
_MANY_PIECES = 4
_FEW = 0.25


@dataclass(frozen=True)
class GatherPlan:
    """A plan for collecting some rows from a column's pieces, made once and used for each column.

    `parts` has the rows to take from each piece, and `order` rearranges them afterwards.
    """

    parts: list[tuple[int, slice | pa.Array]]
    order: pa.Array | None = None

    @classmethod
    def of_range(cls, starts: Indices, start: int, stop: int) -> "GatherPlan":
        """Plan to collect a range of rows from pieces that begin at `starts`."""
        first, last = np.searchsorted(starts, [start, stop - 1], "right") - 1
        return cls(
            [
                (at, slice(max(start - int(starts[at]), 0), stop - int(starts[at])))
                for at in range(first, last + 1)
                if starts[at + 1] > starts[at]
            ]
        )

    @classmethod
    def of_positions(cls, starts: Indices, positions: Indices) -> "GatherPlan":
        """Plan to collect the rows at these positions, in the order given."""
        if _counts_up(positions):
            return cls.of_range(starts, int(positions[0]), int(positions[-1]) + 1)
        piece_of = stretch_of(starts, positions)
        by_piece = stable_order(piece_of)
        groups = np.split(by_piece, np.flatnonzero(run_starts(piece_of[by_piece]))[1:])
        parts: list[tuple[int, slice | pa.Array]] = []
        order = np.empty(len(positions), np.int64)
        collected = 0
        for wanted in groups:
            at = int(piece_of[wanted[0]])
            local = positions[wanted] - starts[at]
            low, high = int(local.min()), int(local.max()) + 1
            if len(local) >= _DENSE * (high - low):
                parts.append((at, slice(low, high)))
                order[wanted] = collected + local - low
                collected += high - low
            else:
                parts.append((at, pa.array(local)))
                order[wanted] = collected + np.arange(len(local))
                collected += len(local)
        in_place = collected == len(order) and _counts_up(order)
        return cls(parts, None if in_place else pa.array(order))

    def __call__(self, pieces: Sequence[Piece]) -> pa.Array:
        """Collect the planned rows from one column's pieces."""
        arrays = [
            pieces[at].load()[rows] if isinstance(rows, slice) else pieces[at].load().take(rows)
            for at, rows in self.parts
        ]
        whole = arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)
        return whole if self.order is None else whole.take(self.order)


def _counts_up(numbers: Indices) -> bool:
    """Tell whether each number is one more than the one before it."""
    return bool(numbers[-1] - numbers[0] == len(numbers) - 1 and (np.diff(numbers) == 1).all())


@dataclass(frozen=True, eq=False)
class Rows:
    """A table that may be larger than memory.

    Its columns are cut into pieces at the same places, and `selection` may pick and order its rows.

    Choosing, ordering and joining rows or columns moves no data. Only `block` does.
    """

    schema: pa.Schema
    columns: tuple[tuple[Piece, ...], ...]
    sizes: tuple[int, ...]
    row_bytes: float
    selection: Indices | None = None

    @classmethod
    def stage(
        cls, schema: pa.Schema, batches: Iterable[pa.RecordBatch], workspace: Workspace
    ) -> "Rows":
        """Make a table from record batches, which the workspace keeps in memory or on disk."""
        columns: list[list[Piece]] = [[] for _ in schema]
        sizes, total_bytes = [], 0
        for batch in batches:
            if batch.num_rows:
                sizes.append(batch.num_rows)
                total_bytes += batch.nbytes
                for pieces, array in zip(columns, batch.columns, strict=True):
                    pieces.append(workspace.keep(array))
        row_bytes = total_bytes / max(sum(sizes), 1)
        return cls(schema, tuple(map(tuple, columns)), tuple(sizes), row_bytes)

    @classmethod
    def empty(cls, schema: pa.Schema) -> "Rows":
        """Make a table with these columns and no rows."""
        return cls(schema, ((),) * len(schema), (), 0)

    @classmethod
    def concat(cls, *parts: "Rows") -> "Rows":
        """Join tables of one schema, one after another."""
        columns = zip(*(part.columns for part in parts), strict=True)
        selection = None
        if any(part.selection is not None for part in parts):
            offsets = starts_of([sum(part.sizes) for part in parts])
            selection = np.concatenate(
                [part._positions() + offsets[at] for at, part in enumerate(parts)]
            )
        return cls(
            parts[0].schema,
            tuple(tuple(chain(*column)) for column in columns),
            tuple(chain(*(part.sizes for part in parts))),
            max(part.row_bytes for part in parts),
            selection,
        )

    @classmethod
    def open(cls, path: Path) -> "Rows":
        """Open the Arrow file that `save` wrote, without loading its rows."""
        with pa.memory_map(str(path)) as file:
            reader = pa.ipc.open_file(file)
            schema, batches = reader.schema, range(reader.num_record_batches)
            sizes = tuple(reader.get_batch(at).num_rows for at in batches)
        columns = tuple(tuple(FilePiece(path, at, c) for at in batches) for c in range(len(schema)))
        return cls(schema, columns, sizes, path.stat().st_size / max(sum(sizes), 1))

    def save(self, path: Path) -> None:
        """Write the rows to an Arrow file."""
        with pa.ipc.new_file(str(path), self.schema) as writer:
            for batch in self.batches():
                writer.write_batch(batch)

    def __len__(self) -> int:
        return int(self._starts[-1]) if self.selection is None else len(self.selection)

    @property
    def names(self) -> list[str]:
        """The names of the columns."""
        return list(self.schema.names)

    def select(self, columns: Sequence[str | int]) -> "Rows":
        """Keep only these columns, given by name or position, in this order."""
        at = [self.schema.get_field_index(c) if isinstance(c, str) else c for c in columns]
        if -1 in at:
            raise KeyError(columns[at.index(-1)])
        schema = pa.schema([self.schema.field(index) for index in at])
        return replace(self, schema=schema, columns=tuple(self.columns[index] for index in at))

    def rename(self, names: Sequence[str]) -> "Rows":
        """Return the table with a new name for each column, in order."""
        fields = [field.with_name(name) for field, name in zip(self.schema, names, strict=True)]
        return replace(self, schema=pa.schema(fields))

    def pick(self, indices: Indices) -> "Rows":
        """Keep only the rows at these positions, in this order."""
        chosen = indices if self.selection is None else self.selection[indices]
        return replace(self, selection=chosen)

    def narrowed(self, workspace: Workspace) -> "Rows":
        """Return the same rows in a form that needs less memory if few are selected.

        Each piece is then read once, and only its selected rows are kept.
        """
        if self.selection is None or len(self) > _FEW * self._starts[-1]:
            return self
        wanted, selection = np.unique(self.selection, return_inverse=True)
        inside = np.split(wanted, np.searchsorted(wanted, self._starts[1:-1]))
        parts = [(at, rows - self._starts[at]) for at, rows in enumerate(inside) if len(rows)]
        columns = tuple(
            tuple(Excerpt(pieces[at], rows, workspace) for at, rows in parts)
            for pieces in self.columns
        )
        sizes = tuple(len(rows) for _, rows in parts)
        return replace(self, columns=columns, sizes=sizes, selection=selection)

    def trim(self, start: int, stop: int) -> "Rows":
        """Keep a range of rows of a table that has no selection. Unlike `pick`, it makes none."""
        parts = GatherPlan.of_range(self._starts, start, stop).parts if start < stop else []
        columns = tuple(
            tuple(ComputedPiece(partial(_part, pieces[at], rows)) for at, rows in parts)
            for pieces in self.columns
        )
        sizes = tuple(len(range(self.sizes[at])[rows]) for at, rows in parts)
        return replace(self, columns=columns, sizes=sizes)

    def with_columns(
        self, fields: Sequence[pa.Field], columns: Sequence[Sequence[Piece]]
    ) -> "Rows":
        """Replace all the columns. The new ones' pieces must have the sizes of the old ones'."""
        return replace(self, schema=pa.schema(fields), columns=tuple(map(tuple, columns)))

    def null_pieces(self, kind: pa.DataType) -> list[Piece]:
        """Make the pieces of a column of nulls, for `with_columns`."""
        return [ComputedPiece(partial(pa.nulls, size, kind)) for size in self.sizes]

    def block(self, start: int, stop: int) -> pa.RecordBatch:
        """Load the rows from `start` up to `stop` as one record batch."""
        stop = min(stop, len(self))
        if start >= stop:
            arrays = [pa.nulls(0, field.type) for field in self.schema]
        else:
            if self.selection is None:
                gather = GatherPlan.of_range(self._starts, start, stop)
            else:
                gather = GatherPlan.of_positions(self._starts, self.selection[start:stop])
            # No other block keeps the cores busy while its many pieces are decoded.
            alone = stop - start == len(self) and len(gather.parts) >= _MANY_PIECES
            arrays = list((in_parallel if alone else map)(gather, self.columns))
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def spans(self) -> list[tuple[int, int]]:
        """Divide the rows into blocks of a limited size, and list the start and stop of each.

        Blocks end where pieces do if possible, since that copies nothing.
        """
        most = int(min(BLOCK_ROWS, max(1, BLOCK_BYTES / max(self.row_bytes, 1))))
        if self.selection is not None:
            return [(at, min(at + most, len(self))) for at in range(0, len(self), most)]
        spans, start = [], 0
        for end in self._starts[1:].tolist():
            while end - start >= max(most // 4, 1) or start < end == len(self):
                spans.append((start, min(end, start + most)))
                start = spans[-1][1]
        return spans

    def map_blocks(self, work: Callable[[pa.RecordBatch, int], Result]) -> Iterator[Result]:
        """Run `work(block, index of its first row)` on each block, and yield the results in order.

        The blocks are worked on in parallel.
        """
        return in_parallel(lambda span: work(self.block(*span), span[0]), self.spans())

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the rows as record batches, a block at a time."""
        return self.map_blocks(lambda block, _: block)

    def arrays(self, column: str | int = 0) -> Iterator[pa.Array]:
        """Yield the values of one column, a block at a time.

        Nothing is read until they are wanted.
        """
        yield from self.select([column]).map_blocks(lambda block, _: block.column(0))

    def drain(self, work: Callable[[pa.RecordBatch, int], Result]) -> Iterator[Result]:
        """Yield the result of `work` for each block, and free each piece after its last use.

        It is `map_blocks` for a caller that makes a single pass.
        """
        last_use = np.full(len(self.sizes), -1)
        for number, (start, stop) in enumerate(self.spans()):
            used = np.arange(start, stop) if self.selection is None else self.selection[start:stop]
            last_use[stretch_of(self._starts, used)] = number
        for number, result in enumerate(self.map_blocks(work)):
            for at in np.flatnonzero(last_use == number):
                for pieces in self.columns:
                    pieces[at].release()
            yield result

    def column(self, name: str) -> pa.ChunkedArray:
        """Load one whole column into memory."""
        return pa.chunked_array(list(self.arrays(name)), self.schema.field(name).type)

    def _positions(self) -> Indices:
        """Return the position of each row within the pieces."""
        return np.arange(len(self)) if self.selection is None else self.selection

    @cached_property
    def _starts(self) -> Indices:
        """The position at which each piece starts, and at which the last one ends."""
        return starts_of(self.sizes)


def _part(piece: Piece, rows: slice) -> pa.Array:
    """Load a slice of a piece."""
    return piece.load()[rows]
