"""Finding the rows that break a contract or a constraint. Each engine does so in its own way."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa

from odvs.columnar.casting import cast_columns
from odvs.columnar.exact import comparable
from odvs.columnar.indices import Indices, Mask, concat_masks, to_mask
from odvs.columnar.preview import cells_of, preview
from odvs.columnar.rows import Rows
from odvs.columnar.text import to_text
from odvs.columnar.types import JSON, in_microseconds, is_number, physical, type_name, widen
from odvs.columnar.workspace import Workspace
from odvs.contracts.contract import ColumnContract
from odvs.engines.local.matching import first_equal
from odvs.engines.local.query import run_query
from odvs.errors import InputError
from odvs.provenance import STORED_ROW, Sample
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.table import Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader

_MAX_SAMPLES = 5
_NAMING_COLUMNS = 3
# Each column's part of the contract, with the column's stored name.
BoundColumns = Sequence[tuple[ColumnContract, str]]
# Marks the rows that break a rule, given the values of its columns.
MarkFailing = Callable[[Rows, Workspace], Mask]


@dataclass(frozen=True)
class Failures:
    """The rows that break one rule: their number, and a few samples."""

    count: int
    # The first few rows, each with its position in the version, for sorting.
    samples: list[tuple[int, Sample]]

    @classmethod
    def total(cls, parts: Iterable["Failures"]) -> "Failures":
        """Add up the failures found in parts of a version, and keep the earliest samples."""
        every = list(parts)
        samples = sorted((s for part in every for s in part.samples), key=lambda sample: sample[0])
        return cls(sum(part.count for part in every), samples[:_MAX_SAMPLES])


class FailingRows(Protocol):
    """A version's rows, on either engine, with the searches for those that break a rule."""

    @property
    def schema(self) -> pa.Schema:
        """The Arrow schema of the version."""

    def __len__(self) -> int: ...

    def failing(self, columns: BoundColumns) -> list[Failures]:
        """Find the rows that break each of the columns' value rules, in the order of the rules."""

    def missing(self, name: str) -> Failures:
        """Find the rows that have null or NaN in this column."""

    def repeats(self, name: str) -> Failures:
        """Find the rows that repeat an earlier row's value in this column, null and NaN aside."""

    def breaking(self, columns: Sequence[str], find: MarkFailing, together: bool) -> Failures:
        """Find the rows that `find` marks when it is given these columns.

        Pass `together` if `find` must see all rows with equal values at once.
        """

    def orphans(
        self, columns: Sequence[str], parent: Snapshot | None, references: Sequence[str]
    ) -> Failures:
        """Find the rows whose `columns` match no row's `references` in the snapshot `parent`.

        Without a parent, the foreign key refers to these rows themselves.
        """

    def values(self, columns: Sequence[str]) -> Rows:
        """Return these columns of every row, in any order."""


@dataclass(frozen=True)
class LocalFailingRows:
    """Finds the rows in this process that break a rule, as `FailingRows` describes.

    Where the rows are only a part of a version, `order` numbers them within the whole.
    """

    rows: Rows
    place_of: Callable[[int], str]
    workspace: Workspace
    order: Indices | None = None

    @property
    def schema(self) -> pa.Schema:
        return self.rows.schema

    def __len__(self) -> int:
        return len(self.rows)

    def failing(self, columns: BoundColumns) -> list[Failures]:
        # pandera takes long to import, and most commits have no contract.
        from odvs.contracts.value_rules import rows_breaking, value_rules

        schema = self.rows.schema
        rules = [rule for part, name in columns for rule in value_rules(part, schema.field(name))]
        with self.workspace.track("Validating", len(self.rows)) as advance:
            bad = rows_breaking(rules, self.rows, advance)
        return [self.found([rule.column], rows) for rule, rows in zip(rules, bad, strict=True)]

    def missing(self, name: str) -> Failures:
        return self.found([name], np.flatnonzero(self._missing(name)))

    def repeats(self, name: str) -> Failures:
        again = first_equal(self.rows.select([name])) != np.arange(len(self.rows))
        return self.found([name], np.flatnonzero(again & ~self._missing(name)))

    def breaking(self, columns: Sequence[str], find: MarkFailing, together: bool) -> Failures:
        return self.found(columns, np.flatnonzero(find(self.rows.select(columns), self.workspace)))

    def orphans(
        self, columns: Sequence[str], parent: Snapshot | None, references: Sequence[str]
    ) -> Failures:
        rows = self.rows if parent is None else SnapshotReader(parent, self.workspace).rows()
        return self.orphans_of(columns, rows.select(references))

    def values(self, columns: Sequence[str]) -> Rows:
        return self.rows.select(columns)

    def orphans_of(self, columns: Sequence[str], parent: Rows) -> Failures:
        """Find the rows whose values in these columns equal no row of `parent`."""
        bad = orphans(self.rows.select(columns), parent, self.workspace)
        return self.found(columns, np.flatnonzero(bad))

    def found(self, columns: Sequence[str], bad: Indices) -> Failures:
        """Count the rows `bad` as failures, and sample the first few with their values."""
        first = bad[:_MAX_SAMPLES]
        rows, order = self.rows.pick(first), first if self.order is None else self.order[first]
        texts = [
            to_text(cells).to_pylist()
            for cells in rows.select(columns).block(0, _MAX_SAMPLES).columns
        ]
        values = [
            ", ".join("null" if text is None else text for text in own) if own[1:] else own[0]
            for own in zip(*texts, strict=True)
        ]
        shown = zip(first.tolist(), values, preview(rows, _MAX_SAMPLES), strict=True)
        samples = [Sample(place=self.place_of(at), value=v, row=row) for at, v, row in shown]
        return Failures(len(bad), list(zip(order.tolist(), samples, strict=True)))

    def _missing(self, name: str) -> Mask:
        """Mark the rows that have null or NaN in this column."""
        from odvs.contracts.value_rules import without_nan

        blocks = self.rows.select([name]).batches()
        return concat_masks(to_mask(without_nan(block.column(0)).is_null()) for block in blocks)


def failing_rows_of(
    snapshot: Snapshot, workspace: Workspace, called: str = "the row"
) -> LocalFailingRows:
    """Open a stored snapshot's rows for checking against rules.

    `called` begins the name of each row in a message.
    """
    rows, key = SnapshotReader(snapshot, workspace).rows(), Head.at(snapshot).rules.key
    return LocalFailingRows(rows, lambda row: place_of_stored(rows, row, key, called), workspace)


def place_of_stored(rows: Rows, row: int, key: Sequence[str], called: str = STORED_ROW) -> str:
    """Name a row that no source of this commit has, by its key or else by its first cells."""
    return f"{called} with {cells_of(rows, key or rows.names[:_NAMING_COLUMNS], row)}"


def any_null(values: Rows) -> Mask:
    """Mark the rows that have a null in any column."""
    return concat_masks(
        np.logical_or.reduce([to_mask(column.is_null()) for column in block.columns])
        for block in values.batches()
    )


def repeated(values: Rows) -> Mask:
    """Mark the rows that equal an earlier row. A row with a null is never marked."""
    if not len(values):
        return np.zeros(0, bool)
    again: Mask = first_equal(values) != np.arange(len(values))
    return again & ~any_null(values)


def orphans(values: Rows, parent: Rows, workspace: Workspace) -> Mask:
    """Mark the rows of `values` that equal no row of `parent`, as a foreign key's check does.

    A row with a null is never marked.
    """
    found = ~any_null(values)
    if not (len(parent) and found.any()):
        return found
    _require_comparable(values.schema, parent.schema)
    names = [f"c{at}" for at in range(len(values.schema))]
    equal = " AND ".join(f"child.{name} = parent.{name}" for name in names)
    numbered = "(SELECT row_number() OVER () - 1 AS n, * FROM own) AS child"
    own, others = _for_joining(values.rename(names), parent.rename(names), workspace)
    tables = {"own": own, "parent": others}
    unmatched = np.zeros(len(values), bool)
    for block in _query(f"SELECT n FROM {numbered} ANTI JOIN parent ON {equal}", tables, workspace):
        unmatched[block.to_numpy()] = True
    return found & unmatched


def failing_condition(sql: str, values: Rows, workspace: Workspace) -> Mask:
    """Mark the rows for which a SQL condition is false. A row for which it is null passes."""
    # The condition stands on lines of its own, so that a comment in it ends there.
    blocks = list(_query(f"SELECT (\n{sql}\n) FROM t", {"t": values}, workspace, pa.bool_()))
    if sum(map(len, blocks)) != len(values):
        raise InputError("it does not give one answer for each row")
    return concat_masks(~to_mask(block.fill_null(True)) for block in blocks)


def _for_joining(values: Rows, parent: Rows, workspace: Workspace) -> tuple[Rows, Rows]:
    """Cast the json and duration columns of both sides so that a join compares them exactly.

    DuckDB would otherwise compare json by its spelling, and durations to the microsecond.
    """
    pairs = zip(values.names, values.schema.types, parent.schema.types, strict=True)
    wide = {name: widen(a, b) for name, a, b in pairs if a == JSON or pa.types.is_duration(a)}
    plain = {name: physical(kind) for name, kind in wide.items()}

    def exact(rows: Rows) -> Rows:
        rows = cast_columns(rows, wide, workspace)
        return cast_columns(rows, plain, workspace, lambda array, _: comparable(array))

    return exact(values), exact(parent)


def _query(
    sql: str, tables: Mapping[str, Rows], workspace: Workspace, kind: pa.DataType | None = None
) -> Iterator[pa.Array]:
    """Run a DuckDB query, and yield its first column block by block.

    With `kind`, which is boolean, a result of another type is refused.
    """
    with run_query(sql, tables, {}, workspace.memory_limit, workspace) as reader:
        if kind is not None and reader.schema.field(0).type != kind:
            raise InputError(f"it gives {reader.schema.field(0).type}, not true or false")
        yield from (block.column(0) for block in reader)


def _require_comparable(own: pa.Schema, other: pa.Schema) -> None:
    """Refuse a foreign key that pairs columns of unlike types.

    DuckDB would read text as a number, and take 007 for 7.
    """
    for a, b in zip(own.types, other.types, strict=True):
        alike = in_microseconds(a) == in_microseconds(b) or any(
            is_a(a) and is_a(b) for is_a in (is_number, pa.types.is_duration)
        )
        if not alike and not pa.types.is_null(b):
            raise InputError(f"it pairs a column of {type_name(a)} with one of {type_name(b)}")
