"""Building the candidate on the local engine: the version that a delivery would make.

The Spark engine calls `outline_of` and `compare_with_head` too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from odvs.columnar.casting import arrange
from odvs.columnar.indices import NONE
from odvs.columnar.rows import Rows
from odvs.columnar.types import is_sortable, type_name
from odvs.commit.results import RowCounts
from odvs.commit.schema_rules import check_schema_changes
from odvs.contracts.contract import Contract
from odvs.contracts.failing_rows import place_of_stored
from odvs.errors import InputError, RejectedError
from odvs.ingest.batch import Batch
from odvs.ingest.cleaning import has_values
from odvs.ingest.deletes import check_tombstones
from odvs.ingest.job import Job
from odvs.ingest.outline import Candidate, Outline
from odvs.ingest.row_order import column_positions, combine_with_head, replace_rows, sort_rows
from odvs.ingest.small_increment import add_small_increment, can_look_up
from odvs.ingest.window_rules import with_later_columns
from odvs.names import find_column, listed, quoted
from odvs.schema.dtypes import parse_dtype
from odvs.schema.evolution import evolve
from odvs.schema.renames import find_renames
from odvs.storage.metadata.partitioning import PartitionColumn
from odvs.storage.metadata.schemas import Column, arrow_schema
from odvs.storage.metadata.table import MAIN
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.write.difference import NewRows, RowEdit


@dataclass(frozen=True)
class LocalCandidate(Candidate):
    """A candidate version whose rows are in this process."""

    # The rows in the form that the writer takes.
    version: NewRows | RowEdit

    @cached_property
    def new(self) -> NewRows:
        """All rows of the version.

        A small increment reads them only if they are to be validated or shown.
        """
        version = self.version
        return version.find(np.arange(self.rows))[0] if isinstance(version, RowEdit) else version

    def place_of(self, row: int, batch: Batch) -> str:
        """Name a row of the version for a message: by its place in the source, or as stored."""
        if (delivered := self.new.delivered[row]) != NONE:
            return batch.place_of(delivered)
        return place_of_stored(self.new.rows, row, batch.rules.key)


def build_candidate(job: Job, batch: Batch) -> LocalCandidate:
    """Work out the version that committing the batch would make, and compare it with the head."""
    head, partial = job.head, job.request.partial
    parent = SnapshotReader(head.snapshot, job.workspace) if head.snapshot else None
    if (
        parent
        and can_look_up(job, batch, parent)
        and (found := _build_by_lookup(job, batch, parent))
    ):
        return found
    old = (
        parent.rows(head.columns, head.schema) if parent else Rows.empty(arrow_schema(head.columns))
    )
    batch = with_later_columns(batch, old, head.columns, job.request.allow_breaking)
    renames = {} if partial else find_renames(old, batch.rows, batch.rules.key, job.workspace)
    outline = outline_of(job, batch, old, renames)
    batch, tombstones = check_tombstones(job, batch, outline.evolution.columns)
    new, counts = compare_with_head(job, batch, old, outline)
    places = new.parent_place
    if outline.evolution.rewrites:
        new = replace(new, parent_place=np.full(len(new.rows), NONE))
    if job.version_taken and head.snapshot and not head.snapshot.layers:
        # Spark made the version, so the same delivery again differs from it in order.
        places = np.sort(places)
    return LocalCandidate(
        **vars(outline),
        parent=parent,
        counts=counts,
        rows=len(new.rows),
        parent_rows=len(old),
        same_rows=np.array_equal(places, np.arange(len(old))),
        version=new,
        tombstones=tombstones if tombstones.unwritten else None,
    )


def _build_by_lookup(job: Job, batch: Batch, parent: SnapshotReader) -> LocalCandidate | None:
    """Build the candidate for a small increment, reading only the head's rows that it may match.

    Returns None if a column of the head changes its type, since that depends on every row.
    """
    old = Rows.empty(arrow_schema(job.head.columns))
    outline = outline_of(job, batch, old, {})
    schema, by, sort_by = outline.schema, outline.partition_by, batch.rules.sort_columns
    if outline.evolution.rewrites or any(schema.field(f.name).type != f.type for f in old.schema):
        return None
    given = arrange(batch.rows, column_positions(batch.rows, schema), schema, job.workspace)
    batch, tombstones = check_tombstones(job, batch, outline.evolution.columns)
    added, count = add_small_increment(job, batch, parent, given), len(parent.order)
    version: NewRows | RowEdit = RowEdit(added.places, added.find)
    places = added.places
    if by or sort_by:
        version = sort_rows(added.at(places.numbers()), by, sort_by, job.workspace)
        places = RowEdit.of(version, count).places
    return LocalCandidate(
        **vars(outline),
        parent=parent,
        counts=added.counts,
        rows=len(places),
        parent_rows=count,
        same_rows=len(places) == count and np.array_equal(places.start, [0]),
        version=version,
        tombstones=tombstones if tombstones.unwritten else None,
    )


def outline_of(job: Job, batch: Batch, old: Rows, renames: Mapping[str, str]) -> Outline:
    """Work out the new version's columns and partitioning, and refuse changes that are not allowed.

    `old` is the head's rows. `renames` gives the head's name of each renamed column of the batch.
    """
    new_names = {before: after for after, before in renames.items()}
    evolution = evolve(
        job.head.columns,
        new_names,
        lambda column: old.select([column.name]),
        batch.rows,
        batch.labels,
        # The stored column order is kept for other engines, which insert by position.
        job.request.partial or any(column.foreign for column in job.head.columns),
        _typed_as_given(job, batch),
        job.request.partial,
    )
    schema = arrow_schema(evolution.columns)
    if job.request.partial:
        _refuse_respelling(job, old, schema)
    check_schema_changes(
        job.backend, job.head, job.request.branch, evolution.changes, job.request.allow_breaking
    )
    partition_by = _partitioning(job, batch, evolution.columns)
    refuse_unsortable(batch.rules.sort_columns, schema)
    return Outline(evolution, partition_by, new_names)


def compare_with_head(
    job: Job, batch: Batch, old: Rows, outline: Outline
) -> tuple[NewRows, RowCounts]:
    """Combine the batch with the head's rows `old` into the new version, and count the changes."""
    old, schema, by = outline.renamed(old), outline.schema, outline.partition_by
    given = arrange(batch.rows, column_positions(batch.rows, schema), schema, job.workspace)
    may_be_stale = job.request.incremental and batch.has_uneven_columns and batch.rules.newest_by
    has_deletes = batch.deletes is not None or batch.outdated is not None
    if not ((job.request.partial and len(old)) or may_be_stale or has_deletes):
        return replace_rows(old, given, by, job, batch)
    new, counts = combine_with_head(old, given, by, job, batch)
    return sort_rows(new, by, batch.rules.sort_columns, job.workspace), counts


def _typed_as_given(job: Job, batch: Batch) -> set[str]:
    """Name the columns that keep the delivery's type even if it is narrower than the stored one.

    These are all columns when a whole state may break the schema, and otherwise those whose
    contract accepts the delivered type but not the stored one.
    """
    names, stored = batch.rows.names, {column.name: column.type for column in job.head.columns}
    if job.request.allow_breaking and not job.request.partial:
        return set(names)
    rules = Contract.model_validate(batch.rules.contract).columns if batch.rules.contract else []
    dtypes = {find_column(rule.name, names, batch.labels): rule.dtype for rule in rules}
    return {
        name
        for name, kind in zip(names, batch.rows.schema.types, strict=True)
        if name in stored and (dtype := dtypes.get(name))
        if parse_dtype(dtype).accepts(kind) and not parse_dtype(dtype).accepts(stored[name])
    }


def _refuse_respelling(job: Job, old: Rows, new: pa.Schema) -> None:
    """Refuse to make text of the head's values where their spelling in the source is not known."""
    texts = {field.name for field in new if pa.types.is_string(field.type)}
    plain = (pa.int32(), pa.int64(), pa.date32())
    respelled = [
        field.name
        for at, field in enumerate(old.schema)
        if field.name in texts and field.type != pa.string()
        if field.type not in plain or field.name in job.head.rules.formats
        if has_values(old, at)
    ]
    if respelled:
        raise RejectedError(
            f"The head's values in {listed(respelled)} would become text as ODVS spells them "
            "(2.50 as 2.5), which may not be as their sources did.",
            "Correct the source, or commit the whole state with --allow-breaking and without "
            "--incremental.",
        )


def _partitioning(job: Job, batch: Batch, columns: Sequence[Column]) -> list[PartitionColumn]:
    """Parse and check the batch's partition columns. Only a commit to main may change them."""
    by_name = {column.name: column for column in columns}
    names = list(by_name)
    parts = [PartitionColumn.parse(text, names, names) for text in batch.rules.partition_columns]
    for part in parts:
        part.check(by_name[part.column].type)
    known = {column.name: column.field_id for column in job.head.columns}
    were = (
        PartitionColumn.parse(p, list(known), list(known)) for p in job.head.rules.partition_columns
    )
    changed = [(by_name[p.column].field_id, p.transform) for p in parts] != [
        (known[p.column], p.transform) for p in were
    ]
    retyped = any(by_name[part.column].field_id is None for part in parts)
    if job.request.branch != MAIN and (changed or retyped):
        raise InputError(
            "Partitioning, and the type of a partition column, can change on main alone.",
            "Commit that change without --branch.",
        )
    return parts


def refuse_unsortable(names: Sequence[str], schema: pa.Schema) -> None:
    """Raise InputError if one of the named sort columns has a type that cannot be sorted."""
    for field in map(schema.field, names):
        if not is_sortable(field.type):
            raise InputError(
                f"Cannot sort by {quoted(field.name)}: it holds {type_name(field.type)} values.",
                "Sort by columns of numbers, text or times.",
            )
