"""Resolving the options that name columns: key, newest-by, window, partitioning and sorting."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import pyarrow as pa

from odvs.columnar.types import physical
from odvs.errors import InputError, RejectedError
from odvs.ingest.batch import Batch
from odvs.ingest.job import Job
from odvs.ingest.slices import Scope
from odvs.ingest.window import Window, holds_times
from odvs.names import listed, quoted, require_column
from odvs.sources.manifest import TYPED_FORMATS
from odvs.storage.metadata.partitioning import PartitionColumn


def bind_rules(job: Job, batch: Batch, check_window: Callable[[Batch, Scope], None]) -> Batch:
    """Resolve the key, newest-by, window, partition and sort options to the batch's column names.

    Remembered options are checked too. An increment may lack a partition or sort column, but none
    by which its rows are chosen. `check_window` refuses rows outside the window.
    """
    request, rules, names, labels = job.request, batch.rules, batch.rows.names, batch.labels
    absent = {name for name, headers in batch.headings.items() if set(headers) == {None}}
    own = {name: label for name, label in zip(names, labels, strict=True) if name not in absent}
    delivered = list(own), list(own.values())

    def bind(
        given: Sequence[str] | None,
        remembered: Sequence[str],
        flag: str,
        among: tuple[list[str], list[str]] = delivered,
    ) -> tuple[str, ...]:
        if given is None:
            _require_remembered(remembered, among[0], flag)
            return tuple(remembered)
        return tuple(dict.fromkeys(require_column(name, *among, flag) for name in given))

    identifiers = () if job.only_reads else _identifier_key(job, delivered)
    key = identifiers or bind(request.key, rules.key, "--key")
    given_newest = None if request.newest_by is None else _as_list(request.newest_by)
    newest = bind(given_newest, _as_list(rules.newest_by) if key else [], "--newest-by")
    if newest and not key:
        raise InputError("--newest-by chooses between rows of one key.", "Pass --key too.")
    if (window := request.window) is not None:
        among = (names, labels) if batch.only_deletes else delivered
        window = window.bound_to(
            lambda name: _field(job, batch, require_column(name, *among, f"the {window.noun}"))
        )
        check_window(batch, window)
    if (
        request.partition_columns is None
        and isinstance(window, Window)
        and not rules.partition_columns
    ):
        kind = batch.rows.schema.field(window.column).type
        # To Iceberg nanoseconds are a long, which has no days. Files' bounds then find a window.
        by_time = holds_times(kind) and physical(kind) == kind
        fitting = [window.partitioning(kind)] if by_time else []
        parts = [PartitionColumn.parse(text, names, labels) for text in fitting]
    elif request.partition_columns is None:
        known = [column.name for column in job.head.columns]
        parts = [PartitionColumn.parse(text, known, known) for text in rules.partition_columns]
        _require_remembered([part.column for part in parts], names, "--partition-columns")
    else:
        parts = [PartitionColumn.parse(text, names, labels) for text in request.partition_columns]
    bound = {
        "key": key,
        "newest_by": newest[0] if newest else None,
        "partition_columns": tuple(dict.fromkeys(map(str, parts))),
        "sort_columns": bind(
            request.sort_columns, rules.sort_columns, "--sort-columns", (names, labels)
        ),
    }
    batch = replace(batch, rules=rules.model_copy(update=bound), window=window)
    if newest and pa.types.is_string(batch.rows.schema.field(newest[0]).type):
        return batch.with_warnings(_check_text_order(job, batch, newest[0]))
    return batch


def _field(job: Job, batch: Batch, name: str) -> pa.Field:
    """Return a delivered column with its type, or with the head's if it brings no values."""
    stored = (pa.field(name, c.type) for c in job.head.columns if c.name == name)
    delivered = batch.rows.schema.field(name)
    return delivered if len(batch.rows) and not batch.only_deletes else next(stored, delivered)


def _identifier_key(job: Job, delivered: tuple[list[str], list[str]]) -> tuple[str, ...]:
    """Return the table's Iceberg identifier fields as its key, and refuse a `--key` that differs.

    They must be the key, since other engines update the table's rows by them.
    """
    key, asked = job.head.identifier_key, job.request.key
    if job.head.identifier_ids and not key and job.request.incremental:
        raise InputError(
            "The table identifies its rows by a nested field, and a key is made of whole columns.",
            "Commit the whole state without --incremental, or update it with another engine.",
        )
    remedy = "The table's identifier fields are its key. Change them with the engine that set them."
    if missing := [name for name in key if name not in delivered[0]]:
        raise RejectedError(f"The source lacks {listed(missing)}.", remedy)
    if (
        key
        and asked is not None
        and {require_column(n, *delivered, "--key") for n in asked} != set(key)
    ):
        raise InputError(f"The key of this table is {listed(key)}, so --key cannot differ.", remedy)
    return key


def _check_text_order(job: Job, batch: Batch, name: str) -> str:
    """Return the warning that a newest-by column is text, and so is compared as text.

    Raises InputError instead if the column may be text only because no type was found for it.
    """
    cause = (
        f"Column {quoted(name)} is text, so the newest row is the one that sorts last: "
        '"9" is newer than "10".'
    )
    typed = all(file.format in TYPED_FORMATS for file in batch.report.sources)
    declared = not batch.rules.types.keys().isdisjoint({name, "*"})
    in_use = job.head.rules.newest_by == name and any(
        column.name == name and column.type == pa.string() for column in job.head.columns
    )
    if not (typed or declared or in_use):
        raise InputError(
            cause,
            "Correct its values, say how they are written with --date-format, or confirm that "
            f"order with --types {quoted(name + '=string')}.",
        )
    return cause


def _as_list(name: str | None) -> list[str]:
    return [name] if name else []


def _require_remembered(remembered: Sequence[str], names: Sequence[str], flag: str) -> None:
    """Refuse a source that lacks a column which the dataset remembers for `flag`."""
    if missing := [name for name in remembered if name not in names]:
        raise RejectedError(
            f"The source lacks {listed(missing)}, which the dataset remembers for {flag}.",
            f'To go on without it, pass --allow-breaking with another {flag}, or with {flag} "".',
        )
