"""Reading a working copy in the columns and types that it was checked out with."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from odvs.backend import Backend
from odvs.columnar.casting import LossyCastError, arrange
from odvs.columnar.rows import Rows
from odvs.columnar.text import to_text
from odvs.columnar.threads import in_parallel
from odvs.columnar.types import JSON, type_name, widen
from odvs.errors import InputError, RejectedError
from odvs.ingest.cleaning import has_values
from odvs.ingest.row_order import column_positions
from odvs.names import counted, quoted, snake_case
from odvs.schema.column_names import column_labels, match_columns, plain_names, unique_names
from odvs.schema.evolution import Evolution, evolve, wider_type
from odvs.schema.renames import find_renames
from odvs.storage.metadata.schemas import Column, arrow_schema
from odvs.versions.merge.columns import renamed_rules
from odvs.versions.merge.sides import MergeSide, side_by_side
from odvs.versions.parse_values import first_unparsable
from odvs.versions.working_copy import blanks
from odvs.versions.working_copy.cells import FileCells, JsonCells, ParquetCells

_AS_CHECKED_OUT = (
    "Correct the file, and save it as UTF-8. In CSV, a cell with a quote or a separator stands in "
    'quotes, and each quote in it is written as "".'
)


@dataclass(frozen=True)
class ParsedCopy:
    """A working copy as it was read: its rows, and how its columns differ from the base's."""

    side: MergeSide
    evolution: Evolution
    place_of: Callable[[int], str]
    warnings: list[str]


def headers_of(columns: Sequence[Column]) -> list[str]:
    """Choose a working copy's headers: each column's label, or its name if that is ambiguous."""
    taken = Counter(text for column in columns for text in {column.name, column.label})
    return [c.label if c.label.strip() and taken[c.label] == 1 else c.name for c in columns]


def read_copy(backend: Backend, path: Path, base: MergeSide, may_retype: bool) -> ParsedCopy:
    """Read a working copy in the columns and types of `base`, which it was checked out from.

    A column's type may widen. Any other change of type is refused unless `may_retype`.
    """
    kind = {".parquet": ParquetCells, ".jsonl": JsonCells}.get(path.suffix.lower(), FileCells)
    try:
        cells = kind(backend, path, headers_of(base.columns))
    except FileNotFoundError as error:
        raise InputError(f"There is no file {path}.") from error
    except InputError as error:
        # A working copy takes none of the options that the readers advise.
        if " --" not in error.remedy:
            raise
        raise InputError(error.cause, _AS_CHECKED_OUT) from error
    return _CopyReader(cells, base, may_retype).copy()


class _CopyReader:
    """A reader that matches a file's headers to the base's columns, and types its cells."""

    def __init__(self, cells: FileCells, base: MergeSide, may_retype: bool) -> None:
        self._cells, self._base, self._may_retype = cells, base, may_retype
        self._workspace, self._in_workbook = cells.workspace, cells.path.suffix.lower() == ".xlsx"
        headers, columns = cells.headers, base.columns
        # A frame's columns keep their names as given, and so does one that is added to them.
        snake = all(snake_case(column.name) == column.name for column in columns)
        written = [replace(c, label=h) for c, h in zip(columns, headers_of(columns), strict=True)]
        matches = match_columns(headers, plain_names(headers, snake=True), written)
        names = unique_names(headers, plain_names(headers, snake), matches, columns)
        # A spreadsheet may add columns that have neither a header nor a value.
        used = [at for at, h in enumerate(headers) if h.strip() or has_values(cells.rows, at)]
        self._places = {names[at]: at for at in used}
        self._matches = {names[at]: match for at in used if (match := matches[at])}
        self._gone = [column for column in columns if column.name not in self._matches]
        self._labels = dict(zip(names, column_labels(headers, matches), strict=True))
        self._restored = 0

    def copy(self) -> ParsedCopy:
        """Read the file's rows, and work out which columns were added, dropped or renamed."""
        base, workspace = self._base, self._workspace
        if not self._places:
            raise InputError(f"{self._cells.path.name} has no header.")
        # A new header where another was is probably that column, and so is tried in its type.
        gone = {base.columns.index(column): column for column in self._gone}
        new = {name: at for name, at in self._places.items() if name not in self._matches}
        guesses = {name: gone[at] for name, at in new.items() if at in gone}
        rows = self._rows(guesses)
        renames = find_renames(base.rows, rows, base.rules.key, workspace)
        if guesses.keys() - renames.keys():
            rows = self._rows({name: c for name, c in guesses.items() if name in renames})
        rows = self._with_absent_fields(rows, set(renames.values()))
        # A column keeps its label, unless that now heads another column.
        taken = {label for name, label in self._labels.items() if name in new}
        known = {c.name: c.label for c in base.columns if c.label not in taken or c in self._gone}
        labels = [known[n] if n in known else self._labels[n] for n in rows.names]
        new_names = {old: name for name, old in renames.items()}
        evolution = evolve(
            base.columns,
            new_names,
            lambda column: base.rows.select([column.name]),
            rows,
            labels,
            not self._cells.has_column_order,
            (),
        )
        schema = arrow_schema(evolution.columns)
        rows = arrange(rows, column_positions(rows, schema), schema, workspace)
        side = MergeSide(evolution.columns, renamed_rules(base, new_names), rows)
        kept = (
            f"{counted(self._restored, 'cell')} of {self._cells.path.name} kept the blank text, "
            "NaN, -0.0 or JSON null that this file no longer shows. To change those, use .parquet."
        )
        warnings = [*self._cells.warnings, *([kept] if self._restored else [])]
        return ParsedCopy(side, evolution, self._cells.place_of, warnings)

    def _rows(self, guesses: Mapping[str, Column]) -> Rows:
        """Type all of the file's columns, and put back the blanks that saving has lost.

        `guesses` has, for a new header, the old column whose type to try.
        """
        known = self._matches | dict(guesses)
        columns = in_parallel(lambda name: self._column(name, known.get(name)), self._places)
        rows = side_by_side(list(columns), list(self._places), self._workspace)
        if isinstance(self._cells, ParquetCells):
            return rows
        old = self._base.rows.select([column.name for column in known.values()]).rename(list(known))
        if self._in_workbook and known:
            missing = blanks.blank_rows_at_end(old, len(old) - len(rows))
            nulls = pa.record_batch(
                [pa.nulls(missing, kind) for kind in rows.schema.types], rows.schema
            )
            rows = Rows.concat(rows, Rows.stage(rows.schema, [nulls], self._workspace))
        same = [field for field in old.schema if field.type == rows.schema.field(field.name).type]
        # As text, JSON's null and no value are both written `null`, or read alike.
        lossy = [field.name for field in same if field.type == JSON]
        if self._cells.has_blanks:
            lossy += self._with_lost_blanks(rows, [field for field in same if field.type != JSON])
        rows, self._restored = blanks.restore_blanks(
            old, rows, lossy, self._base.rules.key, self._in_workbook, self._workspace
        )
        return rows

    def _with_lost_blanks(self, rows: Rows, fields: Sequence[pa.Field]) -> list[str]:
        """Name the fields in which the file no longer tells empty text or NaN from null."""
        # One empty string shows that the file has a way to write them all. NaN goes by column.
        shows = {name: blanks.has_blanks(rows, name) for name in rows.names}
        shows_text = any(shows[f.name] for f in rows.schema if blanks.holds_text(f.type))
        return [
            field.name
            for field in fields
            if self._in_workbook
            or not (shows_text if blanks.holds_text(field.type) else shows[field.name])
        ]

    def _column(self, name: str, known: Column | None) -> Rows:
        """Read a column in the type of `known` if it fits, or else in an inferred type."""
        cells, at = self._cells, self._places[name]
        if known is not None:
            with suppress(LossyCastError):
                return cells.typed(at, known)
            if cells.holds_json(known):
                with suppress(LossyCastError):
                    return self._widened(at, known)
        found = cells.inferred(at)
        needs_retype = (
            name in self._matches and widen(self._matches[name].type, found.schema.types[0]) is None
        )
        if needs_retype and not self._may_retype:
            raise self._cast_error(self._matches[name], at)
        return found

    def _widened(self, at: int, column: Column) -> Rows:
        """Read a column from JSON in the type that a JSON source with these values would get."""
        if isinstance(self._cells, JsonCells):
            found = self._cells.inferred(at)
            wide = wider_type(column, found.schema.field(0))
            if wide not in (None, JSON) and found.schema.types[0] == wide:
                return found
        return self._cells.typed(at, replace(column, type=JSON))

    def _cast_error(self, column: Column, at: int) -> RejectedError:
        """Make the error that names the first cell that does not fit its column's type."""
        cells = self._cells
        values = cells.rows.select([at])
        row = first_unparsable(
            len(values),
            lambda part: cells.convert(values.block(part.start, part.stop)[0], column.type),
        )
        text = to_text(values.block(row, row + 1)[0])[0]
        return RejectedError(
            f"Column {quoted(column.name)} holds {quoted(text)} on {cells.place_of(row)}, but the "
            f"dataset stores it as {type_name(column.type)}.",
            "Correct the cell, or pass --allow-breaking to change the column's type.",
        )

    def _with_absent_fields(self, rows: Rows, renamed: set[str]) -> Rows:
        """Add back the all-null columns that a JSON Lines file does not mention.

        JSON writers leave out what is null, so those were not dropped.
        """
        absent = [
            pa.field(column.name, column.type)
            for column in self._gone
            if not (self._cells.has_column_order or column.name in renamed)
            if all(v.null_count == len(v) for v in self._base.rows.arrays(column.name))
        ]
        nulls = (rows.null_pieces(field.type) for field in absent)
        return rows.with_columns([*rows.schema, *absent], [*rows.columns, *nulls])
