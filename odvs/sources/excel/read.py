"""Reading one sheet of a workbook. Its values become text that reads back as the same values."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Workspace
from odvs.errors import InputError, StorageError
from odvs.names import listed, quoted
from odvs.sources import limits
from odvs.sources.manifest import RowPositions, SourceRows, positional_names, unnamed_headers
from odvs.sources.options import ReadOptions
from odvs.sources.remembered_options import read_possible_export
from odvs.sources.table_bounds.find import TableBounds, find_bounds
from odvs.sources.table_bounds.lines import SAMPLE_RECORDS, Record, RecordSample
from odvs.sources.untyped_text import TextOrigin, untyped_field

_PROGRAM = Path(__file__).with_name("sheet_dump.py")
# What that program puts before a cell that is not text.
_VALUE_PREFIX = "="


def read_sheet(path: Path, options: ReadOptions, workspace: Workspace) -> SourceRows:
    """Read the table on one sheet of a workbook as columns of untyped text.

    The sheet is the one that the options name, or else the only one with a table.
    """
    dumped = workspace.new_path(".csv")
    found = _dump(path, dumped, options)
    limits.check_columns(found["width"], path.name)
    cells = _load_dump(dumped, found["width"], workspace)
    read = partial(_read_cells, cells, found, path.name, workspace)
    (first,) = _records(cells, 0, 1, found["first_row"])
    if first.line == 1 and list(first.cells) == options.stored.names:
        return read_possible_export(read, options, path.name)
    # Only an export may lack the remembered sheet.
    if options.sheet and found["chosen"]:
        raise _dump_error(found | {"fault": "absent"}, path.name, options)
    return read(options)


def _read_cells(
    cells: Rows, found: dict[str, Any], name: str, workspace: Workspace, options: ReadOptions
) -> SourceRows:
    """Cut the table out of a sheet's dumped cells, setting aside its titles and notes."""
    top = found["first_row"]
    last = len(cells) - 2 * (options.footer_rows or 0) - SAMPLE_RECORDS
    head = _records(cells, 0, options.skipped + SAMPLE_RECORDS, top)
    tail = _records(cells, max(last, 0), len(cells), top)
    bounds = find_bounds(RecordSample(name, head, tail, "row", ", "), options)
    _refuse_unsaved(found["unsaved"], bounds, name)
    start = bounds.body[0].start if bounds.body else len(cells)
    return SourceRows(
        rows=_as_untyped(
            cells.trim(start, bounds.end.start if bounds.end else len(cells)), workspace
        ),
        headers=list(bounds.header.cells) if bounds.header else unnamed_headers(found["width"]),
        places=RowPositions(numbers=np.array([top + start])),
        options={"sheet": found["sheet"], **bounds.options},
        warnings=_sheet_warnings(found, name) + bounds.warnings,
        notes=bounds.notes,
    )


def _dump(path: Path, output: Path, options: ReadOptions) -> dict[str, Any]:
    """Run sheet_dump.py to write a sheet to `output`. Return its report, or raise its fault."""
    request = {
        "path": str(path),
        "output": str(output),
        "wanted": options.sheet or "",
        "required": "sheet" not in options.remembered,
        "most_cells": limits.MAX_SHEET_CELLS,
    }
    # -P keeps this folder, whose modules have common names, off the program's import path.
    command = [sys.executable, "-P", str(_PROGRAM)]
    done = subprocess.run(command, input=json.dumps(request).encode(), capture_output=True)
    if done.returncode == 0:
        found: dict[str, Any] = json.loads(done.stdout)
    else:
        fault = "large" if b"memory allocation" in done.stderr else "crash"
        found = {"fault": fault, "reason": f"its reader ended with status {done.returncode}"}
    if "fault" in found:
        raise _dump_error(found, path.name, options)
    return found


def _dump_error(
    found: dict[str, Any], name: str, options: ReadOptions
) -> InputError | StorageError:
    """Build the error for a fault that sheet_dump.py reported."""
    sheets = found.get("sheets")
    choose = f"Pass --sheet with one of {listed(sheets)}." if sheets else ""
    match found["fault"]:
        case "absent":
            return InputError(f"{name} has no sheet {quoted(options.sheet)}.", choose)
        case "several":
            return InputError(f"{name} has several sheets that could be the table.", choose)
        case "empty":
            which = f"Sheet {quoted(options.sheet)}" if options.sheet else "Every visible sheet"
            return InputError(f"{which} of {name} is empty.", choose)
        case "large":
            return InputError(
                f"A sheet of {name} is damaged, or spans more than the limit of "
                f"{limits.MAX_SHEET_CELLS:,} cells.",
                "Delete any stray cell far from the table, or save the sheet as CSV.",
            )
        case "PasswordError":
            return InputError(f"{name} has a password.", "Save a copy without one.")
        case "disk":
            return StorageError(f"Storage failed: {found['reason']}", "Make room in the ODVS home.")
    return InputError(
        f"{name} cannot be read as a workbook: {found['reason'] or found['fault']}.",
        "Check that the file is complete, or save the sheet as CSV.",
    )


def _load_dump(dumped: Path, width: int, workspace: Workspace) -> Rows:
    """Load the CSV file that sheet_dump.py wrote into the workspace, and delete it."""
    names = positional_names(width)
    schema = pa.schema([(name, pa.string()) for name in names])
    reading = pyarrow.csv.ReadOptions(column_names=names, block_size=16 << 20)
    parsing = pyarrow.csv.ParseOptions(newlines_in_values=True)
    converting = pyarrow.csv.ConvertOptions(
        column_types=schema, null_values=[""], strings_can_be_null=True
    )
    try:
        with dumped.open("rb") as file:
            batches = pyarrow.csv.open_csv(file, reading, parsing, converting)
            return Rows.stage(schema, batches, workspace)
    except pa.ArrowInvalid as error:
        raise InputError("A row of the sheet is too long.", "Save the sheet as CSV.") from error
    finally:
        dumped.unlink()


def _records(cells: Rows, start: int, stop: int, top: int) -> list[Record]:
    """Return the dumped rows from `start` to `stop` as records. Row 0 is the sheet's row `top`."""
    columns = (
        _without_prefix(column).fill_null("").to_pylist()
        for column in cells.block(start, stop).columns
    )
    rows = enumerate(zip(*columns, strict=True), start)
    return [Record(top + at, at, at + 1, row) for at, row in rows]


def _without_prefix(marked: pa.Array) -> pa.Array:
    """Strip from dumped cells the first character, which says whether each is text or a value."""
    return pc.utf8_slice_codeunits(marked, 1)


def _as_untyped(cells: Rows, workspace: Workspace) -> Rows:
    """Strip the dumped cells' prefixes, and mark each column as typed values or as text alone."""
    fields = []
    for name, pieces in zip(cells.names, cells.columns, strict=True):
        parse_postgres_text = any(
            pc.starts_with(piece.load(), _VALUE_PREFIX).true_count for piece in pieces
        )
        fields.append(
            untyped_field(name, TextOrigin.VALUE if parse_postgres_text else TextOrigin.TEXT)
        )
    columns = [
        [workspace.keep(_without_prefix(piece.load())) for piece in pieces]
        for pieces in cells.columns
    ]
    return cells.with_columns(fields, columns)


def _refuse_unsaved(formulas: dict[str, str], bounds: TableBounds, name: str) -> None:
    """Refuse a formula without a saved result, unless it is among the titles or notes."""
    first = bounds.header or next(iter(bounds.body), None)
    for row, cell in formulas.items():
        if (not first or int(row) >= first.line) and (not bounds.end or int(row) < bounds.end.line):
            raise InputError(
                f"{name} has no saved result for the formula in cell {cell}.",
                "Open and save it in a spreadsheet, which works the results out.",
            )


def _sheet_warnings(found: dict[str, Any], name: str) -> list[str]:
    """Return a warning if ODVS chose the sheet itself and passed over other visible ones."""
    others = [sheet for sheet in found["visible"] if sheet != found["sheet"]]
    if not (found["chosen"] and others):
        return []
    return [
        f"Of {name}, sheet {quoted(found['sheet'])} is read and not {listed(others)}, with no "
        "table. To choose, pass --sheet."
    ]
