"""`Changes`, the feed between two revisions, as a stream, a file or pages of JSON."""

import hashlib
import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from odvs.backend import Backend
from odvs.columnar.json_text import python_values
from odvs.columnar.logical import LogicalType
from odvs.columnar.rows import Rows
from odvs.columnar.text import json_rows
from odvs.columnar.types import type_name
from odvs.errors import ConflictError, InputError, NotFoundError, storage_errors
from odvs.ingest.change_feed import CHANGE_TYPE, COMMIT_ID
from odvs.names import listed, quoted
from odvs.provenance import SchemaChange
from odvs.results import Result, SnapshotId, Unpicklable
from odvs.schema.evolution import schema_changes
from odvs.storage.metadata.table import Snapshot, Table
from odvs.versions.changes.columns import FeedColumns
from odvs.versions.changes.rows import StepRows, changed_rows
from odvs.versions.changes.steps import commit_steps, net_steps
from odvs.versions.export import checked_suffix, write_export
from odvs.versions.log import ColumnInfo
from odvs.versions.read import LogicalTypes, as_stored, to_pandas
from odvs.versions.revisions import resolve, resolve_in, short_name, split_revision

if TYPE_CHECKING:
    import pandas

# Commits that change no row fill no page, so their number is bounded too.
_MAX_PAGE_STEPS = 100
# The digest of a feed's steps and columns, a step's number, and a row's place in that step.
_POSITION = re.compile(r"([0-9a-f]{12})\.([0-9]{1,9})\.([0-9]{1,18})")


class _FeedResult(Result):
    """What every result says of its feed. `snapshot_id` is the commit to resume from."""

    dataset: str
    old_snapshot_id: SnapshotId | None
    snapshot_id: SnapshotId
    net: bool
    key: list[str]
    schema_changes: list[SchemaChange]
    warnings: list[str]


class ChangesExported(_FeedResult):
    """A change feed that was written to a file. An update counts once, and takes two `rows`."""

    inserted: int
    deleted: int
    updated: int
    rows: int
    output: str


class ChangePage(_FeedResult):
    """One page of a change feed, as JSON values.

    `next` leads to the following page, and is null on the last. After the last, resume from
    `snapshot_id`.
    """

    columns: list[ColumnInfo]
    rows: list[dict[str, Any]]
    next: str | None


def changes(backend: Backend, old: str | None, new: str, net: bool) -> "Changes":
    """Open the feed from one revision of a dataset, or from no rows, to another."""
    # A branch is read in its commit's own schema, as it will be when the consumer resumes from it.
    last = resolve(backend.catalog, new)
    return Changes(backend, None if old is None else _start(backend, old, last.table), last, net)


def _start(backend: Backend, revision: str, table: Table) -> Snapshot:
    """Resolve the revision from which a feed of this table starts."""
    own, expression = split_revision(backend.catalog, revision)
    if own.name != table.name:
        raise InputError(
            f"A change feed is of one dataset, not of {quoted(own.display_name)} and "
            f"{quoted(table.display_name)}.",
            "odvs diff compares two datasets.",
        )
    try:
        return resolve_in(table, expression)
    except NotFoundError as error:
        if not re.fullmatch(r"-?[0-9]{12,}", expression):
            raise
        raise NotFoundError(
            error.cause,
            "The changes since a commit that has expired are unknown. Empty the copy, and fill it "
            f"again with odvs changes --from-start {table.name} --net.",
        ) from None


class Changes(Unpicklable):
    """The rows that were inserted, deleted and updated between two commits, read on request.

    It has the table's columns, `_change_type` and `_commit_snapshot_id`, and stays the same
    whatever is committed later. `snapshot_id` is the commit that it ends at, from which the next
    feed starts. `key` has the columns that pair an update's rows, and `schema_changes` how the
    columns differ between the two commits.
    """

    def __init__(self, backend: Backend, old: Snapshot | None, new: Snapshot, net: bool) -> None:
        self._new, self._workspace = new, backend.workspace()
        self._steps = (net_steps if net else commit_steps)(old, new)
        sides = [side for step in self._steps for side in (step.before, step.after) if side]
        self._columns = FeedColumns(sides, new, self._workspace)
        self._fields = pa.schema([*self._columns.schema, CHANGE_TYPE, COMMIT_ID])
        self.dataset: str = new.table.display_name
        self.old_snapshot_id: int | None = old.id if old else None
        self.snapshot_id: int = new.id
        self.net = net
        self.key: list[str] = list(self._columns.key)
        self.schema_changes = schema_changes(old.columns, new.columns) if old else []
        self.warnings: list[str] = list(self._columns.warnings)
        if gaps := [short_name(step.after) for step in self._steps if step.spans_gap]:
            self.warnings.append(
                f"Commits before {listed(gaps)} have expired. Their net changes are given as those "
                "of the next commit that is left."
            )

    def __repr__(self) -> str:
        start = self.old_snapshot_id or "the start"
        return f"<Changes of {self.dataset} from {start} to {self.snapshot_id}>"

    @property
    def schema(self) -> pa.Schema:
        """The Arrow types and metadata of the feed's columns."""
        return self._types.schema

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the feed in order, a block at a time, for one that does not fit in memory."""
        types = self._types
        with storage_errors():
            for step in self._changed_rows():
                yield from step.rows.drain(lambda block, _: types.restore(block))

    def to_arrow(self) -> pa.Table:
        """Read the whole feed into an Arrow table."""
        return pa.Table.from_batches(self.to_batches(), self.schema)

    def to_pandas(self) -> "pandas.DataFrame":
        """Read the whole feed into a pandas frame."""
        return to_pandas(self.to_arrow())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        stream = pa.RecordBatchReader.from_batches(self.schema, self.to_batches())
        return stream.__arrow_c_stream__(requested_schema)

    @storage_errors()
    def export(
        self, output: str | os.PathLike[str], *, spreadsheet_safe: bool = False
    ) -> ChangesExported:
        """Write the feed as .csv, .jsonl, .parquet or .xlsx; `-` is CSV on standard output.

        `spreadsheet_safe` is as for `Store.export`.
        """
        target, counts = os.fspath(output), {"inserted": 0, "deleted": 0, "updated": 0}
        suffix = checked_suffix(target, spreadsheet_safe)

        def parts() -> Iterator[Rows]:
            for step in self._changed_rows():
                for name in counts:
                    counts[name] += getattr(step, name)
                yield step.rows

        types = self._types.for_parquet() if suffix == ".parquet" else None

        def convert(block: pa.RecordBatch) -> pa.RecordBatch:
            if types:
                return types.restore(block)
            block = as_stored(pa.record_batch(block.columns, self._fields))
            return block if suffix == ".csv" else _with_id_as_text(block)

        write_export(target, self._new, self._fields, parts(), convert, spreadsheet_safe)
        rows = sum(counts.values()) + counts["updated"]
        return ChangesExported(**self._facts(), **counts, rows=rows, output=target)

    @storage_errors()
    def page(self, limit: int, start: str | None = None) -> ChangePage:
        """Read at most `limit` rows as JSON values, from the beginning or from a page's `next`.

        An update's two rows are on one page. Raises ConflictError if commits of the feed have
        expired since the page before.
        """
        if limit < 2:
            raise InputError("A page must have room for the two rows of an update.")
        number, offset = (0, 0) if start is None else self._parse_position(start)
        records: list[dict[str, Any]] = []
        for step in self._changed_rows(slice(number, number + _MAX_PAGE_STEPS)):
            stop = min(offset + limit - len(records), len(step.rows))
            stop -= step.splits_update(stop)
            for block in step.rows.pick(np.arange(offset, stop)).batches():
                named = pa.record_batch(block.columns, self._fields)
                records += python_values(json_rows(_with_id_as_text(named)))
            number, offset = (number, stop) if stop < len(step.rows) else (number + 1, 0)
            if stop < len(step.rows) or len(records) == limit:
                break
        labels = {column.name: column.label for column in self._columns.columns}
        return ChangePage(
            **self._facts(),
            columns=[
                ColumnInfo(name=f.name, label=labels.get(f.name, f.name), type=type_name(f.type))
                for f in self._fields
            ],
            rows=records,
            next=f"{self._digest}.{number}.{offset}" if number < len(self._steps) else None,
        )

    def _changed_rows(self, steps: slice = slice(None)) -> Iterator[StepRows]:
        return changed_rows(self._steps[steps], self._columns, self._workspace)

    def _facts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FeedResult.model_fields}

    @cached_property
    def _types(self) -> LogicalTypes:
        """The converter to the newest commit's logical types, as far as the feed's rows fit."""
        logicals, doubtful = self._columns.logical_types()
        with storage_errors():
            for step in self._changed_rows() if doubtful else ():
                for column in doubtful:
                    values = step.rows.arrays(column.name)
                    logicals[column.name] = logicals[column.name].fitted(column.type, values)
        own = {field.name: LogicalType.plain(field.type) for field in (CHANGE_TYPE, COMMIT_ID)}
        return LogicalTypes(logicals | own, {})

    @cached_property
    def _digest(self) -> str:
        """A digest of all that decides which row is at which place in the feed."""
        steps = [(step.before and step.before.id, step.after.id) for step in self._steps]
        plan = steps, self.key, list(map(type_name, self._fields.types))
        return hashlib.sha256(repr(plan).encode()).hexdigest()[:12]

    def _parse_position(self, text: str) -> tuple[int, int]:
        """Parse a page's `next` into the number of a step and the place of a row in it."""
        if not (found := _POSITION.fullmatch(text)):
            raise InputError(f"{quoted(text)} does not lead to a page.", "Give a page's `next`.")
        if found[1] != self._digest:
            raise ConflictError(
                "The page before was of another feed, or commits of this one have expired since.",
                "Discard the pages so far, and start again at the first.",
            )
        return int(found[2]), int(found[3])


def _with_id_as_text(block: pa.RecordBatch) -> pa.RecordBatch:
    """Spell the commit's id as text, since JSON parsers and spreadsheets would round it."""
    ids = block[COMMIT_ID.name].cast(pa.string())
    return block.set_column(block.num_columns - 1, COMMIT_ID.name, ids)
