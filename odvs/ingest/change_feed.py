"""Reading a delivery as a change feed: leaving out the ignored columns, and finding the deletes.

Both happen in the step `transform`, before the columns get their types. From there on a delete is
a row of the batch that `Batch.deletes` marks, and only its key and its time count.
"""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.casting import LossyCastError, retype
from odvs.columnar.indices import Mask, starts_of
from odvs.columnar.rows import Rows
from odvs.contracts.failing_rows import failing_condition
from odvs.engines.local.row_check import columns_absent
from odvs.errors import InputError, RejectedError
from odvs.ingest import cleaning
from odvs.ingest.batch import Batch
from odvs.ingest.column_types.assign import settle_types
from odvs.ingest.job import Job
from odvs.names import counted, find_column, listed, quoted
from odvs.sources.untyped_text import IN_CELLS, spelling_of
from odvs.storage.metadata.schemas import Column

# The two columns that `odvs changes` adds to a table's. Iceberg's changelog has a third.
CHANGE_TYPE = pa.field("_change_type", pa.string())
COMMIT_ID = pa.field("_commit_snapshot_id", pa.int64())
_ORDINAL = "_change_ordinal"
# The rules under which a file's cells are read as ODVS writes them.
_AS_WRITTEN = {
    "trim_text": False,
    "null_values": (),
    "decimal": None,
    "date_format": None,
    "formats": {},
}
# These can take a dataset's rules back to what they were before its feed began.
_GOING_BACK = ("restore", "undo", "redo", "revert")


def is_own_feed(headers: Sequence[str]) -> bool:
    """Tell whether a source with these headers is a feed of `odvs changes`."""
    return {CHANGE_TYPE.name, COMMIT_ID.name} <= set(headers) and _ORDINAL not in headers


def read_as_written(job: Job, batch: Batch, clean: Callable[[Job, Batch], Batch]) -> Batch:
    """Clean a feed of `odvs changes` without the dataset's rules for how its sources spell values.

    The feed has stored values, and a trimmed key would change or delete another row. A rule that
    this ingest gives still holds, and all stay remembered.
    """
    rules = batch.rules
    exact = {name: v for name, v in _AS_WRITTEN.items() if getattr(job.request, name) is None}
    typed = clean(job, replace(batch, rules=rules.model_copy(update=exact)))
    remembered = {name: getattr(rules, name) for name in exact}
    return replace(typed, rules=typed.rules.model_copy(update=remembered))


def set_ignored_aside(job: Job, batch: Batch) -> tuple[Batch, Rows]:
    """Take the ignored columns out of a batch as it was read, and return them under their headers.

    A column that the dataset has ignored before may be missing from the source.
    """
    headers, ignored = batch.labels, set[int]()
    for name in batch.rules.ignore_columns:
        if (at := _find_ignored(job, name, headers)) is not None:
            ignored.add(at)
        elif name not in job.head.rules.ignore_columns:
            raise InputError(
                f"There is no column {quoted(name)} for --ignore-columns.",
                f"The columns are {listed(headers)}.",
            )
    aside = batch.rows.select(sorted(ignored)).rename([headers[at] for at in sorted(ignored)])
    if not ignored:
        return batch, aside
    kept = [at for at in range(len(headers)) if at not in ignored]
    if not kept:
        raise InputError("--ignore-columns leaves the source no column.")
    rows, labels = batch.rows.select(kept), [headers[at] for at in kept]
    for name in _identifying_names(job, batch):
        if not find_column(name, labels, labels) and find_column(name, aside.names, aside.names):
            raise InputError(
                f"Column {quoted(name)} is ignored, but the key and the newest-by column must be "
                "stored, since later deliveries are compared with them.",
                "Take it out of --ignore-columns.",
            )
    headings = {name: own for name, own in batch.headings.items() if name in rows.names}
    return replace(batch, rows=rows, labels=labels, headings=headings), aside


def mark_deletes(job: Job, batch: Batch, matches: Sequence[Column | None], ignored: Rows) -> Batch:
    """Mark the rows that meet the delete condition, if there is one and the source is a feed.

    Their other cells than the key and the time become null, so that they settle no column's type.
    """
    if (sql := batch.rules.delete_when) is None:
        _refuse_forgotten_feed(job, batch, matches, ignored)
        return batch
    _refuse_reordering(job, batch, ignored)
    used = columns_absent(sql, [])
    if not used:
        # Remembered, a condition such as `true` would delete the rows of every later delivery.
        rules = batch.rules.model_copy(update={"delete_when": job.head.rules.delete_when})
        batch = replace(batch, rules=rules)
    values = _condition_columns(job, batch, matches, ignored, used)
    try:
        deletes = failing_condition(f"NOT (\n{sql}\n)", values, job.workspace)
    except InputError as error:
        if lacking := columns_absent(sql, values.names):
            return _without_markers(job, batch, matches, ignored, lacking, used)
        raise InputError(
            f"The condition {quoted(sql)} of --delete-when cannot be evaluated. {error.cause}",
            "Write a condition on one row, such as: op = 'D'",
        ) from error
    if not job.request.incremental:
        if deletes.any():
            raise RejectedError(
                f"The source has {counted(int(deletes.sum()), 'delete')}, the first on "
                f"{batch.place_of(int(deletes.argmax()))}: there {quoted(sql)} holds.",
                "To apply it as changes, pass --incremental. To store those rows, pass "
                '--delete-when "".',
            )
        return batch
    kept = {find_column(n, batch.rows.names, batch.labels) for n in _identifying_names(job, batch)}
    rows = _blanked(job, batch.rows, deletes, kept, matches) if deletes.any() else batch.rows
    return replace(batch, rows=rows, deletes=deletes)


def _find_ignored(job: Job, name: str, headers: Sequence[str]) -> int | None:
    """Find the position of the header that a name in `--ignore-columns` means, or None.

    Another spelling never means a stored column: `_change_type` is not a dataset's `change_type`.
    """
    if name in headers:
        return headers.index(name)
    names, labels = ([getattr(c, part) for c in job.head.columns] for part in ("name", "label"))
    if (header := find_column(name, headers, headers)) is None:
        return None
    return headers.index(header) if find_column(header, names, labels) in (None, name) else None


def _identifying_names(job: Job, batch: Batch) -> list[str]:
    """List the key's columns and the newest-by column, as given or else as remembered."""
    request, rules = job.request, batch.rules
    key = job.head.identifier_key or (rules.key if request.key is None else request.key)
    newest_by = rules.newest_by if request.newest_by is None else request.newest_by
    return [*key, newest_by] if newest_by else [*key]


def _condition_columns(
    job: Job, batch: Batch, matches: Sequence[Column | None], ignored: Rows, used: Sequence[str]
) -> Rows:
    """Type those of the condition's columns that the source has, under the names in `used`."""
    names, stored, markers = batch.rows.names, len(batch.rows.names), batch.rules.ignore_columns
    every = batch.rows.with_columns(
        [*batch.rows.schema, *ignored.schema], [*batch.rows.columns, *ignored.columns]
    )
    places: dict[str, int] = {}
    for name in {name.lower(): name for name in used}.values():
        if name not in names and find_column(name, markers, markers):
            if header := find_column(name, ignored.names, ignored.names):
                places[name] = stored + ignored.names.index(header)
        elif own := find_column(name, names, batch.labels):
            places[name] = names.index(own)
    if not places:
        # DuckDB needs some column to tell how many rows there are.
        return every.with_columns([pa.field(" ", pa.null())], [every.null_pieces(pa.null())])
    wanted = sorted(set(places.values()))
    # A space sets an ignored column's name apart from every name that a rule can give.
    rows = every.select(wanted).rename([every.names[at] + " " * (at >= stored) for at in wanted])
    labels = [batch.labels[at] if at < stored else every.names[at] for at in wanted]
    if batch.rules.transform:
        cells = [field.name for field in rows.schema if spelling_of(field) in IN_CELLS]
        rows, _ = cleaning.change_text(rows, cleaning.trim_text, job.workspace, cells)
    if words := batch.rules.null_values:
        rows, _ = cleaning.change_text(rows, cleaning.null_words(words), job.workspace)
    among = copy.copy(job)
    among.request = job.request.model_copy(
        update={
            option: {n: text for n, text in given.items() if find_column(n, rows.names, labels)}
            for option in ("types", "formats")
            if (given := getattr(job.request, option))
        }
    )
    known = [matches[at] if at < stored else None for at in wanted]
    typed = settle_types(among, replace(batch, rows=rows, labels=labels), known).rows
    return typed.select([wanted.index(at) for at in places.values()]).rename(list(places))


def _without_markers(
    job: Job,
    batch: Batch,
    matches: Sequence[Column | None],
    ignored: Rows,
    lacking: Sequence[str],
    used: Sequence[str],
) -> Batch:
    """Take a source that lacks the condition's columns for plain rows, or refuse it.

    An increment is refused if it has a new column, which may be the marker under another name.
    """
    request, sql = job.request, batch.rules.delete_when
    if sql != job.head.rules.delete_when:
        raise InputError(
            f"There is no column {quoted(lacking[0])} for --delete-when.",
            f"The columns are {listed([*batch.rows.names, *ignored.names])}. Text goes in single "
            "quotes, as in: op = 'D'",
        )
    if not request.incremental:
        return batch
    markers = batch.rules.ignore_columns
    only_markers = all(find_column(name, markers, markers) for name in used)
    if only_markers and len(lacking) == len(used) and all(matches) and not ignored.names:
        return batch.with_warnings(f"The source lacks {listed(lacking)}, so it deletes no row.")
    raise RejectedError(
        f"The source lacks {listed(lacking)}, which the dataset remembers for --delete-when "
        f"{quoted(sql)}.",
        'Add that to the source, or pass another --delete-when, or --delete-when "".',
    )


def _refuse_reordering(job: Job, batch: Batch, ignored: Rows) -> None:
    """Refuse to choose among the changes of `odvs changes` by a newest-by column.

    An update that keeps its row's time could be dropped, and one that lowers it deletes the row.
    """
    column = batch.rules.newest_by if job.request.newest_by is None else job.request.newest_by
    if column and job.request.incremental and is_own_feed([*batch.labels, *ignored.names]):
        raise RejectedError(
            "The source is a feed of odvs changes, which must be applied in its own order. "
            f"Choosing the newest by {quoted(column)} would lose changes that do not raise it.",
            'Pass --newest-by "".',
        )


def _refuse_forgotten_feed(
    job: Job, batch: Batch, matches: Sequence[Column | None], ignored: Rows
) -> None:
    """Refuse an increment that has no condition, but a feed's marker that the dataset lacks.

    Its deletes would be stored as rows. A marker is that of `odvs changes`, or one whose condition
    an undo has taken back.
    """
    new = [label for label, match in zip(batch.labels, matches, strict=True) if match is None]
    new += ignored.names
    if not (new and job.request.incremental and job.request.delete_when is None):
        return
    if job.head.columns and is_own_feed(new):
        raise RejectedError(
            "The source is a feed of odvs changes, and its deletes would be stored as rows.",
            f"Pass --delete-when \"{CHANGE_TYPE.name} IN ('DELETE', 'UPDATE_BEFORE')\" "
            f"--ignore-columns {CHANGE_TYPE.name},{COMMIT_ID.name}. To store every row, pass "
            '--delete-when "".',
        )
    for made in job.head.snapshot.ancestry() if job.head.snapshot else ():
        went_back = made.summary is not None and made.summary.action in _GOING_BACK
        before = made.parent.nearest_commit_metadata if went_back and made.parent else None
        sql = before.rules.delete_when if before else None
        if sql and any(find_column(name, new, new) for name in columns_absent(sql, [])):
            raise RejectedError(
                f"The source looks like the change feed that was read with --delete-when "
                f"{quoted(sql)}, until commit {made.id} took that back.",
                "Pass --delete-when and --ignore-columns again. To store every row, pass "
                '--delete-when "".',
            )


def _blanked(
    job: Job, rows: Rows, deletes: Mask, kept: set[str | None], matches: Sequence[Column | None]
) -> Rows:
    """Make the text and floats of the marked rows null, in all columns but those in `kept`.

    pandas makes floats of integers beside a delete's empty cell, so those get the stored type back.
    """
    if rows.selection is not None:
        rows = Rows.stage(rows.schema, rows.batches(), job.workspace)
    masks, keep = np.split(deletes, starts_of(rows.sizes)[1:-1]), job.workspace.keep
    fields, columns = list(rows.schema), list(rows.columns)
    for at, (field, stored) in enumerate(zip(rows.schema, matches, strict=True)):
        is_float = pa.types.is_floating(field.type)
        if field.name in kept or not (is_float or field.type == pa.string()):
            continue
        columns[at] = tuple(
            keep(pc.if_else(mask, None, piece.load())) if mask.any() else piece
            for mask, piece in zip(masks, columns[at], strict=True)
        )
        if is_float and stored and pa.types.is_integer(stored.type):
            with suppress(LossyCastError):
                columns[at] = tuple(keep(retype(p.load(), stored.type)) for p in columns[at])
                fields[at] = pa.field(field.name, stored.type)
    return rows.with_columns(fields, columns)
