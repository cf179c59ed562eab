"""`export`: writing a revision's rows to a file."""

import codecs
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from odvs.backend import Backend
from odvs.columnar.rows import Rows
from odvs.engines.local.row_hash import row_hashes
from odvs.errors import InputError
from odvs.names import quoted
from odvs.progress import Advance
from odvs.results import Result, SnapshotId
from odvs.storage.metadata.commit_metadata import DatasetConfig
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.table import MAIN, Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.versions.export_formats import FORMATS, disambiguate_decimals, escape_formulas
from odvs.versions.read import LogicalTypes, as_stored
from odvs.versions.revisions import resolve_for_reading
from odvs.versions.user_files import open_output

ROW_HASH = "_odvs_row_hash"


class Exported(Result):
    """The result of an export: which commit was written, how many rows it has, and where."""

    dataset: str
    version: str | None
    snapshot_id: SnapshotId
    rows: int
    output: str


def export(
    backend: Backend,
    revision: str,
    output: str | os.PathLike[str],
    row_hash: bool,
    spreadsheet_safe: bool,
) -> Exported:
    """Write a revision's rows to a file, in the format that the file's suffix names.

    `row_hash` adds a column with each row's hash. `spreadsheet_safe` escapes the text in a CSV file
    that a spreadsheet would run as a formula.
    """
    target = os.fspath(output)
    suffix = checked_suffix(target, spreadsheet_safe)
    snapshot, workspace = resolve_for_reading(backend.catalog, revision), backend.workspace()
    rows = SnapshotReader(snapshot, workspace).rows()
    if row_hash and ROW_HASH in rows.names:
        raise InputError(f"The dataset has a column {ROW_HASH} already.", "Leave out --row-hash.")
    types = None
    if suffix == ".parquet":
        types = LogicalTypes.of_version(backend, snapshot, snapshot.columns).for_parquet()

    def convert(block: pa.RecordBatch) -> pa.RecordBatch:
        hashes = row_hashes(as_stored(block)) if row_hash else None
        block = types.restore(block) if types else as_stored(block)
        return block if hashes is None else block.append_column(ROW_HASH, hashes)

    with workspace.track("Exporting", len(rows)) as advance:
        write_export(target, snapshot, rows.schema, [rows], convert, spreadsheet_safe, advance)
    return Exported(
        dataset=snapshot.table.display_name,
        version=next(iter(snapshot.versions), None),
        snapshot_id=snapshot.id,
        rows=len(rows),
        output=target,
    )


def write_export(
    target: str,
    snapshot: Snapshot,
    schema: pa.Schema,
    parts: Iterable[Rows],
    convert: Callable[[pa.RecordBatch], pa.RecordBatch],
    spreadsheet_safe: bool,
    advance: Advance | None = None,
) -> None:
    """Write rows to a file, spelled so that the dataset of `snapshot` reads them back the same.

    All `parts` have the columns of `schema`. `convert` gives a block the file's columns and types.
    """
    suffix, count = format_suffix(target), 0
    heads = Head.at(snapshot), Head.of_branch(snapshot.table, MAIN)
    commas = {name for head in heads for name in schema.names if _has_commas(head.rules, name)}
    if suffix == ".xlsx":
        # Only this writer goes by the number of rows.
        parts = list(parts)
        count = sum(map(len, parts))

    def complete(block: pa.RecordBatch) -> pa.RecordBatch:
        block = convert(block)
        if suffix not in (".csv", ".jsonl"):
            return block
        columns = dict(zip(block.schema.names, block.columns, strict=True))
        names = pa.array(list(columns))
        if spreadsheet_safe:
            columns = {name: escape_formulas(values) for name, values in columns.items()}
            names = escape_formulas(names)
        columns |= {name: disambiguate_decimals(columns[name], suffix) for name in commas}
        fields = zip(block.schema, names.to_pylist(), columns.values(), strict=True)
        schema = pa.schema([f.with_name(name).with_type(v.type) for f, name, v in fields])
        return pa.record_batch(list(columns.values()), schema)

    def blocks(render: Callable[[pa.RecordBatch], Any]) -> Iterator[Any]:
        for rows in parts:
            for done, rendered in rows.drain(
                lambda block, _: (len(block), render(complete(block)))
            ):
                yield rendered
                if advance:
                    advance(done)

    with open_output(target) as file:
        # A byte order mark outranks a remembered encoding, so the dataset can read this file back.
        if suffix == ".csv" and any(map(_has_other_encoding, (head.rules for head in heads))):
            file.write(codecs.BOM_UTF8)
        FORMATS[suffix](file, complete(Rows.empty(schema).block(0, 0)).schema, count, blocks)


def checked_suffix(target: str, spreadsheet_safe: bool) -> str:
    """Return the suffix of an export's format, and refuse `spreadsheet_safe` where it is no use."""
    suffix = format_suffix(target)
    if spreadsheet_safe and suffix not in (".csv", ".xlsx"):
        raise InputError(
            f"A spreadsheet does not open {suffix} files.", "Leave out --spreadsheet-safe."
        )
    return suffix


def format_suffix(target: str) -> str:
    """Return the suffix that selects an export's format, or refuse an unknown one.

    Standard output, `-`, gets `.csv`.
    """
    suffix = ".csv" if target == "-" else Path(target).suffix.lower()
    if suffix not in FORMATS:
        raise InputError(
            f"ODVS cannot tell what format {quoted(target)} should have.",
            f"End the name with {', '.join(FORMATS)}, or give - for CSV on standard output.",
        )
    return suffix


def _has_other_encoding(rules: DatasetConfig) -> bool:
    """Tell whether the dataset reads its sources in an encoding other than UTF-8."""
    return (rules.encoding or "utf-8").lower() not in ("utf-8", "utf8")


def _has_commas(rules: DatasetConfig, column: str) -> bool:
    """Tell whether the dataset reads a column's numbers with a decimal comma."""
    return rules.decimal == "," or rules.formats.get(column) == "comma"
