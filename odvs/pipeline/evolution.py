"""How a delivery changes a dataset's schema, and the schema's number."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from odvs.columnar.casting import LossyCastError, conform
from odvs.columnar.rows import Rows
from odvs.columnar.types import promotes, stored, type_name, widen
from odvs.errors import RejectedError
from odvs.pipeline.headers import renamed_columns
from odvs.pipeline.results import SchemaChange
from odvs.storage.majors import DRAFT
from odvs.storage.schemas import Column

BREAKING = ("dropped", "renamed", "retyped")
_MINOR = ("added", "widened", "typed")


@dataclass(frozen=True)
class Evolution:
    columns: list[Column]
    changes: list[SchemaChange]
    # Whether a column with values takes a new field id, so that no stored row can stay.
    rewrites: bool


def evolve(
    old: Sequence[Column],
    new_names: Mapping[str, str],
    stored_values: Callable[[Column], Rows],
    rows: Rows,
    labels: Sequence[str],
    keep_order: bool,
    as_given: Container[str],
) -> Evolution:
    """The columns named in `as_given` keep the delivery's type even where it is narrower."""
    known = {new_names.get(column.name, column.name): column for column in old}
    columns, rewrites = [], False
    for field, label in zip(rows.schema, labels, strict=True):
        if (column := known.get(field.name)) is None:
            columns.append(Column(field.name, label, field.type))
            continue
        kind = field.type
        if kind != column.type:
            kind = _settled_type(column, stored_values, rows.select([field.name]), as_given)
        same_id = promotes(column.type, kind)
        rewrites |= not same_id and not pa.types.is_null(column.type)
        field_id = column.field_id if same_id else None
        columns.append(replace(column, name=field.name, label=label, type=kind, field_id=field_id))
    if keep_order:
        places = {name: at for at, name in enumerate(known)}
        columns.sort(key=lambda column: places.get(column.name, len(places)))
    changes = schema_changes(old, columns, stored_values) if old else []
    return Evolution(columns, changes, rewrites)


def pair_columns(old: Sequence[Column], new: Sequence[Column]) -> list[tuple[Column, Column]]:
    """The columns that both sides have, in the new order: by origin, else by name or label."""
    paired: dict[str, Column] = {}
    free = {column.name: column for column in old}
    for attribute in ("origin", "name", "label"):
        wanting = [column for column in new if column.name not in paired]
        if attribute == "label" and wanting and all(c.origin for c in (*old, *new)):
            # A renamed column pairs by origin. Another one under its old label is a new column.
            was, now = renamed_columns(old), renamed_columns(new)
            free = {name: column for name, column in free.items() if name not in was}
            wanting = [column for column in wanting if column.name not in now]
        waiting = {getattr(column, attribute): column for column in reversed(free.values())}
        for column in wanting:
            if (value := getattr(column, attribute)) and value in waiting:
                paired[column.name] = free.pop(waiting.pop(value).name)
    return [(paired[column.name], column) for column in new if column.name in paired]


def schema_changes(
    old: Sequence[Column],
    new: Sequence[Column],
    stored_values: Callable[[Column], Rows] | None = None,
) -> list[SchemaChange]:
    pairs = pair_columns(old, new)
    olds, news = {a.name for a, _ in pairs}, {b.name for _, b in pairs}
    changes = [
        SchemaChange(change="dropped", column=c.name, old=type_name(c.type))
        for c in old
        if c.name not in olds
    ] + [
        SchemaChange(change="added", column=c.name, new=type_name(c.type))
        for c in new
        if c.name not in news
    ]
    for before, after in pairs:
        name, types = after.name, {"old": type_name(before.type), "new": type_name(after.type)}
        if before.name != name:
            changes.append(SchemaChange(change="renamed", column=name, old=before.name, new=name))
        if before.type == after.type:
            continue
        if pa.types.is_null(before.type):
            changes.append(SchemaChange(change="typed", column=name, new=types["new"]))
        elif widen(before.type, after.type) == after.type and (
            stored_values is None or _fits(stored_values(before), after.type)
        ):
            changes.append(SchemaChange(change="widened", column=name, **types))
        elif not pa.types.is_null(after.type):
            changes.append(SchemaChange(change="retyped", column=name, **types))
    if [a.name for a, _ in pairs] != [c.name for c in old if c.name in olds]:
        changes.append(SchemaChange(change="reordered"))
    return changes


def refuse_breaking(changes: Sequence[SchemaChange], users: Sequence[str] = ()) -> None:
    if not any(change.change in BREAKING for change in changes):
        return
    shown = [change for change in changes if change.change in (*BREAKING, "added")]
    lines = ["This commit would break the schema:", *(f"  {change}" for change in shown)]
    if users:
        lines += ["These use the columns:", *(f"  {user}" for user in users)]
    raise RejectedError(
        "\n".join(lines),
        "Pass --allow-breaking if you mean it. Earlier versions keep their columns.",
    )


def next_schema_version(current: str | None, changes: Sequence[SchemaChange], on_main: bool) -> str:
    """A branch marks its changes as a draft, because numbers are assigned on main."""
    kinds = {change.change for change in changes}
    if current is None or not kinds & {*BREAKING, *_MINOR}:
        return current or "1.0"
    major, minor = map(int, current.removesuffix(DRAFT).split("."))
    if not on_main:
        return f"{major}.{minor}{DRAFT}"
    return f"{major + 1}.0" if kinds & set(BREAKING) else f"{major}.{minor + 1}"


def _settled_type(
    column: Column, stored_values: Callable[[Column], Rows], given: Rows, as_given: Container[str]
) -> pa.DataType:
    kind = given.schema.field(0).type
    if not pa.types.is_null(column.type) and all(
        block.column(0).null_count == block.num_rows for block in given.batches()
    ):
        return column.type
    if column.name in as_given and stored(kind) == kind:
        return kind
    wide = widen(column.type, kind)
    if wide is not None and _fits(given, wide) and _fits(stored_values(column), wide):
        return wide
    return kind


def _fits(values: Rows, kind: pa.DataType) -> bool:
    if values.schema.field(0).type != kind:
        try:
            for block in values.batches():
                conform(block.column(0), kind)
        except LossyCastError:
            return False
    return True
