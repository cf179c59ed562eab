"""Step 2 of ingest: name the columns, clean the cells, assign types, and report each change."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from odvs.columnar.indices import Indices
from odvs.columnar.rows import Rows
from odvs.errors import InputError, RejectedError
from odvs.ingest import cleaning
from odvs.ingest.batch import Batch
from odvs.ingest.change_feed import is_own_feed, mark_deletes, read_as_written, set_ignored_aside
from odvs.ingest.column_rules import bind_rules
from odvs.ingest.column_types.assign import settle_types
from odvs.ingest.column_types.plans import plan_columns
from odvs.ingest.dedup import without_collisions
from odvs.ingest.job import Job
from odvs.ingest.slices import Scope
from odvs.ingest.window_rules import refuse_rows_outside
from odvs.names import find_column, listed
from odvs.provenance import TransformReport
from odvs.schema.column_names import (
    check_units,
    column_labels,
    match_columns,
    plain_names,
    refuse_files_that_disagree,
    unique_names,
)
from odvs.sources.locations.uris import Uri
from odvs.storage.metadata.commit_metadata import DatasetConfig
from odvs.storage.metadata.schemas import Column
from odvs.storage.read.snapshot_reader import SnapshotReader

# Each transform with the unit that it counts, in the order of the report.
TRANSFORMS = {
    "ignore_columns": "column",
    "snake_case_headers": "header",
    "unique_names": "header",
    "trim_text": "cell",
    "drop_empty_rows": "row",
    "drop_empty_columns": "column",
    "unicode_nfc": "cell",
    "stamp_ingestion_time": "version",
}


def transform(job: Job, batch: Batch) -> Batch:
    """Name, clean and type the batch's columns on the local engine, and resolve its rules."""
    with job.step():
        if batch.rules.delete_when and is_own_feed(batch.labels):
            batch = read_as_written(job, batch, clean_and_type)
        else:
            batch = clean_and_type(job, batch)
        if job.python_transform:
            batch = job.python_transform(job, _keeping_spellings(job, batch))
            # The function may drop and reorder rows, so the change feed is its result.
            batch, ignored = _without_ignored(job, batch)
            batch, stored = _as_dataset_columns(job, batch), {c.name: c for c in job.head.columns}
            batch = mark_deletes(job, batch, list(map(stored.get, batch.rows.names)), ignored)
        return finish_transform(job, batch, refuse_rows_outside)


def clean_and_type(job: Job, batch: Batch) -> Batch:
    """Name the columns, clean the cells, drop empty rows and columns, and assign the types.

    This is the part of `transform` that looks at the cells, so Spark runs it on each block.
    """
    is_file = job.frame is None
    clean = is_file and batch.rules.transform
    in_cells = _in_cells(batch)
    batch, ignored = (batch, None) if job.python_transform else _without_ignored(job, batch)
    as_stored = not job.python_transform and batch.labels == [c.name for c in job.head.columns]
    batch, matches = _name_columns(
        job, _warn_of_repeated_header(batch) if in_cells else batch, clean
    )
    trims = is_file and _trims(batch)
    padded = set(batch.rows.names) if clean and in_cells and not trims else set()
    if trims:
        for change in (cleaning.trim_text, cleaning.unicode_nfc):
            applied = (
                change
                if batch.rules.trim_text
                else cleaning.sparing_line_breaks_and_tabs(change, padded)
            )
            batch = _change_text(job, batch, change.__name__, applied)
    words = batch.rules.null_values
    if clean and all(f.read_options.get("quoting") == "all" for f in batch.report.sources):
        words = ("", *words)
    filled, cells = None, batch.rows
    if clean and in_cells:
        batch, matches = _drop_empty_columns(batch, matches)
        batch = _check_header(batch, matches)
        # Empty rows are found before any word becomes null, since a row of NA is not empty.
        filled = _filled_rows(job, batch, as_stored, not (trims or "" in words))
    if is_file and words:
        rows, counts = cleaning.change_text(batch.rows, cleaning.null_words(words), job.workspace)
        batch = replace(batch, rows=rows).with_report(null_words=_by_column(batch, counts))
    if ignored is not None:
        batch = mark_deletes(job, batch, matches, ignored)
    batch = _settle_despite_padding(job, batch, matches, padded, words)
    if filled is None:
        return batch
    if batch.deletes is not None and ignored is not None and ignored.names:
        # A change is a change even if its row has only nulls, but a line of spaces is none.
        filled = np.union1d(_rows_with_text(job, cells), _rows_with_text(job, ignored))
    empty = len(batch.rows) - len(filled)
    return _report_transform(batch.keep_rows(filled), "drop_empty_rows", empty, {}).with_report(
        empty_rows=empty
    )


def finish_transform(job: Job, batch: Batch, check_window: Callable[[Batch, Scope], None]) -> Batch:
    """Finish `transform`: note the time, add absent columns, and resolve the key and other rules.

    This part needs only the columns and the number of rows, so Spark runs it on the driver.
    `check_window` refuses rows outside the window.
    """
    if job.frame is None:
        batch = _report_transform(
            batch, "stamp_ingestion_time", 1, {"time": batch.report.ingested_at}
        )
    if not len(batch.rows):
        emptied = "this window is empty" if job.request.partial else "this version is empty"
        outcome = "nothing is added" if job.request.incremental else emptied
        batch = batch.with_warnings(f"The source has no rows, so {outcome}.")
    batch = _with_absent_columns(job, _remember_text_as_given(job, batch))
    return bind_rules(job, batch, check_window)


def _without_ignored(job: Job, batch: Batch) -> tuple[Batch, Rows]:
    """Set the ignored columns aside, and report them with their places in the source."""
    places = {header: at for at, header in enumerate(batch.labels, 1)}
    batch, ignored = set_ignored_aside(job, batch)
    if details := {header: places[header] for header in ignored.names}:
        batch = _report_transform(batch, "ignore_columns", len(details), details)
    return batch, ignored


def _keeping_spellings(job: Job, batch: Batch) -> Batch:
    """Put back to text the columns whose typing would make different rows or keys equal.

    That is the work of `dedup`, but after a Python transform the source's text is gone.
    """
    if batch.texts is None:
        return batch
    wanted = batch.rules.key if job.request.key is None else job.request.key
    key = tuple(find_column(name, batch.rows.names, batch.labels) for name in wanted)
    # The other rules name columns of the transform's result.
    rules = DatasetConfig(key=() if None in key else key, formats=batch.rules.formats)
    kept, _ = without_collisions(job, replace(batch, rules=rules))
    return replace(kept, rules=batch.rules.model_copy(update={"formats": kept.rules.formats}))


def _as_dataset_columns(job: Job, batch: Batch) -> Batch:
    """Match the columns that a Python transform returned to the dataset's, and name them so."""
    headers, names, columns = batch.labels, batch.rows.names, job.head.columns
    matches = match_columns(headers, names, columns)
    rows = batch.rows.rename(unique_names(headers, names, matches, columns))
    return replace(batch, rows=rows, labels=column_labels(headers, matches))


def _in_cells(batch: Batch) -> bool:
    """Tell whether all of the source's files are CSV files or sheets."""
    return all(file.format in ("csv", "excel") for file in batch.report.sources)


def trimmed_by_default(batch: Batch) -> bool:
    """Tell whether the source's text is trimmed by default, as in CSV files and sheets.

    There, spaces around text are a slip. From databases and the Hugging Face Hub they are data.
    """
    uri = Uri.parse(batch.report.sources[0].uri)
    return _in_cells(batch) and not (uri and uri.kind in ("hf_hub", "postgres"))


def _trims(batch: Batch) -> bool:
    """Tell whether the batch's text is to be trimmed, by its rule or else by default."""
    if batch.rules.trim_text is None:
        return batch.rules.transform and trimmed_by_default(batch)
    return batch.rules.trim_text


def _remember_text_as_given(job: Job, batch: Batch) -> Batch:
    """Remember not to trim, if the dataset's first rows come from a source that is not trimmed.

    Later CSV files must then give the same text as is stored.
    """
    history = job.head.snapshot.ancestry() if job.head.snapshot else ()
    is_first = all(snapshot.summary and not snapshot.summary.rows for snapshot in history)
    asked = job.request.transform or batch.rules.trim_text is not None
    if asked or not is_first or trimmed_by_default(batch):
        return batch
    return replace(batch, rules=batch.rules.model_copy(update={"trim_text": False}))


def _settle_despite_padding(
    job: Job, batch: Batch, matches: list[Column | None], padded: set[str], words: Sequence[str]
) -> Batch:
    """Assign the column types, ignoring spaces around values in the `padded` columns.

    There ` 5` is a number, but a column that stays text keeps its spaces.
    """
    bare, counts = cleaning.change_text(batch.rows, cleaning.trim_text, job.workspace, padded)
    if not (trimmed := _by_column(batch, counts)):
        return settle_types(job, batch, matches)
    if words:
        bare, _ = cleaning.change_text(bare, cleaning.null_words(words), job.workspace, trimmed)
    typed = settle_types(job, replace(batch, rows=bare), matches)
    fields, columns = list(typed.rows.schema), list(typed.rows.columns)
    for at, (field, plan) in enumerate(zip(fields, plan_columns(job, typed, matches), strict=True)):
        only_spaces = field.type == pa.null() and plan.wanted in (None, pa.null(), pa.string())
        if field.name in trimmed and (field.type == pa.string() or only_spaces):
            fields[at], columns[at] = field.with_type(pa.string()), batch.rows.columns[at]
    return replace(typed, rows=typed.rows.with_columns(fields, columns))


def _name_columns(job: Job, batch: Batch, clean: bool) -> tuple[Batch, list[Column | None]]:
    """Turn the headers into distinct column names, and find the dataset's column for each."""
    headers, columns = batch.labels, job.source_columns
    plain = plain_names(headers, snake=clean)
    matches = match_columns(headers, plain, columns)
    if batch.headings:
        files = len(batch.report.sources)
        pairs = zip(batch.rows.names, headers, strict=True)
        own = [batch.headings.get(name, [header] * files) for name, header in pairs]
        refuse_files_that_disagree(own, plain, matches, columns)
    names, labels = unique_names(headers, plain, matches, columns), column_labels(headers, matches)
    new_name = dict(zip(batch.rows.names, names, strict=True))
    headings = {new_name[name]: own for name, own in batch.headings.items()}
    batch = replace(batch, rows=batch.rows.rename(names), labels=labels, headings=headings)
    if clean:
        renamed = {n: h for n, h in zip(names, headers, strict=True) if n != h and h.strip()}
        batch = _report_transform(batch, "snake_case_headers", len(renamed), renamed)
    # Iceberg needs a distinct name for every column, with or without the transforms.
    forced = {
        name: header
        for name, base, header in zip(names, plain, headers, strict=True)
        if (name != base and plain.count(base) > 1) or not (clean or header.strip())
    }
    if clean or forced:
        batch = _report_transform(batch, "unique_names", len(forced), forced)
    if forced and not clean:
        batch = batch.with_warnings(f"Empty or repeated headers were named {listed(forced)}.")
    return batch.with_warnings(*check_units(labels, matches, job.request.partial)), matches


def _change_text(job: Job, batch: Batch, name: str, change: cleaning.CellChange) -> Batch:
    """Apply a cell change to the text columns, and report it as the transform `name`."""
    rows, counts = cleaning.change_text(batch.rows, change, job.workspace)
    return _report_transform(
        replace(batch, rows=rows), name, sum(counts), _by_column(batch, counts)
    )


def _filled_rows(job: Job, batch: Batch, as_stored: bool, empty_text_counts: bool) -> Indices:
    """Find the rows to keep when empty rows are dropped.

    An export of the head keeps all of its rows, since a row of NA is stored as nulls and exported
    empty.
    """
    filled, snapshot = cleaning.filled_rows(batch.rows, empty_text_counts), job.head.snapshot
    if len(filled) == len(batch.rows) or not as_stored or snapshot is None or job.request.partial:
        return filled
    if snapshot.summary and snapshot.summary.rows != len(batch.rows):
        return filled
    stored = SnapshotReader(snapshot, job.workspace).rows()
    same = len(stored) == len(batch.rows) and np.array_equal(
        cleaning.filled_rows(stored, empty_text_counts), filled
    )
    return np.arange(len(stored)) if same else filled


def _rows_with_text(job: Job, cells: Rows) -> Indices:
    """Find the rows that have more than spaces in some cell."""
    trimmed, _ = cleaning.change_text(cells, cleaning.trim_text, job.workspace)
    return cleaning.filled_rows(trimmed, False)


def _drop_empty_columns(
    batch: Batch, matches: list[Column | None]
) -> tuple[Batch, list[Column | None]]:
    """Drop the columns that have neither a header nor a value.

    One that the dataset has stays, since dropping it would be a breaking change.
    """
    kept = [
        at
        for at, (label, match) in enumerate(zip(batch.labels, matches, strict=True))
        if label.strip() or match or cleaning.has_values(batch.rows, at)
    ]
    if not kept:
        raise InputError("The source has no column with a name or a value.")
    names = batch.rows.names
    dropped = {names[at]: at + 1 for at in sorted(set(range(len(names))) - set(kept))}
    batch = replace(batch, rows=batch.rows.select(kept), labels=[batch.labels[at] for at in kept])
    return _report_transform(batch, "drop_empty_columns", len(dropped), dropped), [
        matches[at] for at in kept
    ]


def _check_header(batch: Batch, matches: list[Column | None]) -> Batch:
    """Warn of columns without a header, and refuse a header that looks like a title line.

    A spreadsheet pads its title with separators, which makes it look like a header.
    """
    columns = zip(batch.rows.names, batch.labels, matches, strict=True)
    nameless = [name for name, label, match in columns if not (label.strip() or match)]
    confirmed = batch.rules.header_row is not None
    if len(nameless) > 1 and 2 * len(nameless) > len(matches) and not confirmed:
        raise InputError(
            f"{len(nameless):,} of the {len(matches):,} columns have values but no header, so the "
            "header looks like a title.",
            "Name the header's line with --header-row, even if it is this, or pass --no-header.",
        )
    if not nameless:
        return batch
    return batch.with_warnings(f"Columns with values but no header were named {listed(nameless)}.")


def _warn_of_repeated_header(batch: Batch) -> Batch:
    """Warn if the header occurs again as a row, as in files that were joined end to end."""
    if len(batch.labels) < 2 or not len(
        again := cleaning.rows_with_texts(batch.rows, batch.labels)
    ):
        return batch
    return batch.with_warnings(
        f"The header is repeated on {batch.place_of(again[0])}, and read as a row there. Remove "
        "it, or name the files that were joined with a glob."
    )


def _with_absent_columns(job: Job, batch: Batch) -> Batch:
    """Give an increment the dataset's columns that it lacks, so that they are not dropped.

    JSON writers leave out what is null, so a window of JSON records may lack some too.
    """
    request, names = job.request, set(batch.rows.names)
    from_json = all(file.format in ("json", "jsonl") for file in batch.report.sources)
    absent = [column for column in job.head.columns if column.name not in names]
    json_window = from_json and request.partial and not request.allow_breaking
    if not absent or not (request.incremental or json_window):
        return batch
    shown = listed(column.name for column in absent)
    if len(absent) == len(job.head.columns) and not (from_json or request.allow_breaking):
        raise RejectedError(
            f"The source lacks all of the dataset's columns: {shown}.",
            "Check its header and the dataset's name. If both are right, pass --allow-breaking.",
        )
    if batch.only_deletes:
        return batch.with_absent_columns(absent)
    outcome = "stored values stay, and new rows are" if request.incremental else "its rows are"
    filler = "null" if all(column.default is None for column in absent) else "at their defaults"
    return batch.with_absent_columns(absent).with_warnings(
        f"The source lacks {shown}, so {outcome} {filler} there."
    )


def _by_column(batch: Batch, counts: list[int]) -> dict[str, int]:
    """Map each column's name to its count, leaving out the zeros."""
    return {name: count for name, count in zip(batch.rows.names, counts, strict=True) if count}


def _report_transform(
    batch: Batch, name: str, changed: int, details: Mapping[str, str | int]
) -> Batch:
    """Add what one transform changed to the batch's report, in the order of `TRANSFORMS`."""
    report = TransformReport(
        name=name, changed=changed, unit=TRANSFORMS[name], details=dict(details)
    )
    order = list(TRANSFORMS)
    reports = sorted([*batch.report.transforms, report], key=lambda r: order.index(r.name))
    return batch.with_report(transforms=reports)
