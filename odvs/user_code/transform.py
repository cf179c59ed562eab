"""Running the user's function on a delivery's cleaned and typed rows."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import pyarrow as pa

from odvs.columnar.casting import cast_columns
from odvs.columnar.indices import NONE, Indices
from odvs.columnar.logical import LogicalType
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Workspace
from odvs.errors import InputError
from odvs.ingest.batch import Batch, made_rows
from odvs.ingest.job import Job
from odvs.names import listed
from odvs.provenance import PythonTransformReport, SourceColumn, provenance_of
from odvs.sources.arrow.frames import NotATableError
from odvs.sources.arrow.read import read_frame
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.schemas import Column
from odvs.user_code.calling import defined_by, delivered_table, running, sha256_of, source_of
from odvs.user_code.passthrough import restore_passthrough
from odvs.versions.frame_types import as_frame, frame_type

# How many commits by others, such as corrections and merges, are searched for the last run's.
_MAX_COMMITS_SEARCHED = 200
# Values with their types, by `id`. Holding a value keeps its id from being given to another.
_MapValues = dict[int, tuple[object, pa.DataType]]


class PythonTransform:
    """A function from a frame to a frame, with the name and the hash that a commit records."""

    def __init__(self, function: Callable[..., Any]) -> None:
        """Check the function's signature, and hash its source before anyone can edit the file."""
        self._function, self._frame_type = function, _frame_type_of(function)
        origin, source = defined_by(function), source_of(function)
        self.name = f"{origin.__module__}:{origin.__qualname__}"
        self.sha256 = sha256_of(source)
        self.module_digest = sha256_of(source, source_of(inspect.getmodule(origin)))

    def source_columns(self, head: Head) -> list[Column]:
        """Find the columns that the last transform was given, in which the source is read again.

        A dataset that has had no transform has its source's own columns.
        """
        for commit in islice(
            head.snapshot.ancestry() if head.snapshot else (), _MAX_COMMITS_SEARCHED
        ):
            if last := provenance_of(commit).python_transform:
                return list(map(_column, last.source_columns))
        return head.columns

    def __call__(self, job: Job, batch: Batch) -> Batch:
        """Replace the batch's rows by those that the function makes of them."""
        if (
            batch.has_uneven_columns
            and job.request.incremental
            and (job.request.key or job.rules.key)
        ):
            raise InputError(
                "The files have different columns, and after a Python transform nothing tells an "
                "absent cell, which keeps its stored value, from an empty one.",
                "Give the files the same columns, or load them one at a time.",
            )
        known = {column.name: column for column in job.source_columns}
        # A column that is empty this time must reach the function in its usual type.
        empty = (field.name for field in batch.rows.schema if pa.types.is_null(field.type))
        usual = {name: known[name].type for name in empty if name in known}
        given = cast_columns(batch.rows, usual, job.workspace)
        rows, origins = self._apply(given, job.workspace)
        labels = dict(zip(given.names, batch.labels, strict=True))
        seen = {f.name: Column.of_field(f, labels[f.name]) for f in given.schema}
        report = PythonTransformReport(
            function=self.name,
            sha256=self.sha256,
            rows_given=len(given),
            rows_returned=len(rows),
            source_columns=list(
                map(_record, ((known if job.request.partial else {}) | seen).values())
            ),
        )
        if derivation := batch.report.derivation:
            kept = {name: of for name, of in derivation.columns.items() if name in rows.names}
            batch = batch.with_report(derivation=derivation.model_copy(update={"columns": kept}))
        source_rows = made_rows(len(rows))
        source_rows[origins != NONE] = batch.source_rows[origins[origins != NONE]]
        return replace(
            batch,
            rows=rows,
            labels=[labels.get(name, name) for name in rows.names],
            source_rows=source_rows,
            headings={},
            texts=None,
        ).with_report(python_transform=report, rows_kept=len(rows))

    def _apply(self, given: Rows, workspace: Workspace) -> tuple[Rows, Indices]:
        """Call the function, and return its rows with the given row that each comes from."""
        table, types = delivered_table(given), {field.name: field.type for field in given.schema}
        frame = as_frame(table, self._frame_type)
        maps = _map_values(frame, types)
        with running(f"The transform {self.name}"):
            made = self._function(frame)

        def echo_of(name: str) -> Rows:
            return self._rows_of(as_frame(table.select([name]), self._frame_type), types, workspace)

        returned = self._rows_of(made, types | _columns_of_maps(made, maps), workspace)
        return restore_passthrough(given, returned, echo_of, workspace)

    def _rows_of(self, frame: Any, types: dict[str, pa.DataType], workspace: Workspace) -> Rows:
        """Read a returned frame, whose Python objects stand for `types`. Refuse anything else."""
        if type(frame).__name__ == "LazyFrame":
            with running(f"The transform {self.name}"):
                frame = frame.collect()
        try:
            read = read_frame(frame, workspace, types)
        except NotATableError:
            what = "None" if frame is None else f"a {type(frame).__name__}"
            raise InputError(
                f"The transform {self.name} returned {what}.", "Return a frame."
            ) from None
        if odd := _unusable(read.headers):
            raise InputError(
                f"The transform {self.name} returned blank or repeated names: {listed(odd)}.",
                "Give each column a name of its own.",
            )
        return read.rows.rename(read.headers)


def _frame_type_of(function: Callable[..., Any]) -> type:
    """Find the type of frame that a function takes, or refuse one that cannot be given a frame."""
    try:
        bound = (signature := inspect.signature(function)).bind(None)
    except (TypeError, ValueError):
        raise InputError("It is no function that takes one frame.") from None
    annotation = signature.parameters[next(iter(bound.arguments))].annotation
    if isinstance(annotation, str):
        # Only this annotation is evaluated, since the others may be for a type checker alone.
        with running(f"Evaluating the annotation {annotation}"):
            annotation = eval(annotation, vars(inspect.getmodule(defined_by(function))))
    return frame_type(annotation)


def _map_values(frame: Any, types: dict[str, pa.DataType]) -> _MapValues:
    """Collect the values of a pandas frame's maps, which nothing else tells from lists of pairs."""
    if not _is_pandas(frame):
        return {}
    maps = (name for name, kind in types.items() if pa.types.is_map(kind))
    return {id(value): (value, types[name]) for name in maps for value in frame[name].dropna()}


def _columns_of_maps(frame: Any, maps: _MapValues) -> dict[str, pa.DataType]:
    """Find the columns of a returned frame that hold given maps, under whatever name."""
    if not (maps and _is_pandas(frame)):
        return {}
    firsts = ((name, next(iter(values.dropna()), None)) for name, values in frame.items())
    return {str(name): maps[id(first)][1] for name, first in firsts if id(first) in maps}


def _is_pandas(frame: Any) -> bool:
    return isinstance(frame, frame_type(None))


def _unusable(names: Sequence[str]) -> set[str]:
    """Find the names that are blank or repeated."""
    return {name for name in names if not name.strip() or names.count(name) > 1}


def _record(column: Column) -> SourceColumn:
    """Describe a column of the source in the form that a commit stores."""
    kind = LogicalType(pa.field("", column.type)).text
    return SourceColumn(name=column.name, label=column.label, type=kind, spelling=column.spelling)


def _column(stored: SourceColumn) -> Column:
    """Rebuild a column of the source from what `_record` gave."""
    kind = LogicalType.parse(stored.type).type
    return Column(stored.name, stored.label, kind, spelling=stored.spelling)
