"""Rows on their way between executors. They stay Arrow, so every value and type stays exact."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from odvs.columnar.indices import Indices
from odvs.columnar.rows import BLOCK_ROWS, Rows
from odvs.columnar.workspace import Piece, Workspace

# Numbers that go with each row. This one says where the row stands among those of its kind.
ORDER = "order"
Tags = Mapping[str, Indices]


@dataclass(frozen=True)
class Block:
    """Some rows as Arrow bytes, with tags: arrays of one number for each row.

    `kind` tells apart the rows of several tables that are sent together. A block without a payload
    has tags alone.
    """

    payload: bytes
    tags: Tags
    kind: object = None

    @classmethod
    def of(cls, cells: pa.RecordBatch, tags: Tags, kind: object = None) -> "Block":
        """Serialize a record batch as a block."""
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, cells.schema) as writer:
            writer.write_batch(cells)
        return cls(sink.getvalue().to_pybytes(), tags, kind)

    def __len__(self) -> int:
        return len(self.tags[ORDER])

    @property
    def cells(self) -> pa.RecordBatch:
        """The rows, decoded as a record batch."""
        return pa.ipc.open_stream(self.payload).read_next_batch()

    def take(self, rows: Indices) -> "Block":
        """Make a block of the rows at these positions, with their tags."""
        tags = _picked(self.tags, rows)
        if not self.payload:
            return Block(b"", tags, self.kind)
        return Block.of(self.cells.take(rows), tags, self.kind)

    def split(self, targets: Indices) -> Iterator[tuple[int, "Block"]]:
        """Divide the rows by each one's target, and yield each target with its rows in order."""
        order = np.argsort(targets, kind="stable")
        numbers, starts = np.unique(targets[order], return_index=True)
        for number, rows in zip(numbers.tolist(), np.split(order, starts[1:]), strict=False):
            yield number, self if len(rows) == len(self) else self.take(rows)


@dataclass(frozen=True)
class TaggedRows:
    """The rows that one task works on, with their tags.

    They spill to its disk as the local engine's do.
    """

    rows: Rows
    tags: Tags

    def pick(self, rows: Indices) -> "TaggedRows":
        """Keep only the rows at these positions, with their tags."""
        return TaggedRows(self.rows.pick(rows), _picked(self.tags, rows))

    def blocks(self, most_bytes: int, kind: object = None) -> Iterator[Block]:
        """Cut the rows into blocks of at most about `most_bytes` each."""
        size = int(min(BLOCK_ROWS, max(1, most_bytes / max(self.rows.row_bytes, 1))))
        for start in range(0, len(self.rows), size):
            span = slice(start, start + size)
            yield Block.of(self.rows.block(start, span.stop), _picked(self.tags, span), kind)


def gather_blocks(
    blocks: Iterable[Block], schemas: Mapping[Any, pa.Schema], workspace: Workspace
) -> list["TaggedRows"]:
    """Assemble blocks into a table for each kind in `schemas`, sorted by the tag ORDER.

    A kind without rows has every tag, empty.
    """
    held: dict[object, list[tuple[Tags, list[Piece], int]]] = {kind: [] for kind in schemas}
    for block in blocks:
        if len(block):
            pieces = [workspace.keep(column) for column in block.cells.columns]
            held[block.kind].append((block.tags, pieces, len(block.payload)))
    return [_joined(held[kind], schema) for kind, schema in schemas.items()]


class _NoTags(dict[str, Indices]):
    """Tags in which any name that is missing gives an empty array."""

    def __missing__(self, name: str) -> Indices:
        return np.zeros(0, np.int64)


def _joined(parts: list[tuple[Tags, list[Piece], int]], schema: pa.Schema) -> TaggedRows:
    """Join the tags and pieces of one kind's blocks into a table, sorted by the tag ORDER."""
    if not parts:
        return TaggedRows(Rows.empty(schema), _NoTags())
    parts.sort(key=lambda part: int(part[0][ORDER][0]))
    tags = {name: np.concatenate([part[0][name] for part in parts]) for name in parts[0][0]}
    sizes = tuple(len(part[0][ORDER]) for part in parts)
    columns = tuple(zip(*(part[1] for part in parts), strict=True))
    found = TaggedRows(
        Rows(schema, columns, sizes, sum(part[2] for part in parts) / sum(sizes)), tags
    )
    in_order = (np.diff(tags[ORDER]) >= 0).all()
    return found if in_order else found.pick(np.argsort(tags[ORDER], kind="stable"))


def _picked(tags: Tags, rows: Indices | slice) -> Tags:
    """Keep the tags of these rows alone."""
    return _NoTags({name: values[rows] for name, values in tags.items()})
