"""How new rows change a dataset's schema, and the number of its schema version."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from odvs.columnar.casting import LossyCastError, conform
from odvs.columnar.logical import LogicalType, logical_of
from odvs.columnar.logical_changes import contradicts, describe, merge_logical, replace_logical
from odvs.columnar.rows import Rows
from odvs.columnar.text import json_spelling
from odvs.columnar.types import (
    JSON,
    canonical,
    has_fields_of,
    nulls_as_strings,
    promotes,
    type_name,
    widen,
    widen_json,
    with_leaves,
)
from odvs.errors import RejectedError
from odvs.provenance import SchemaChange
from odvs.schema.column_names import renamed_columns
from odvs.storage.metadata.kept_majors import DRAFT
from odvs.storage.metadata.schemas import Column

BREAKING = ("dropped", "renamed", "retyped")
_MINOR = ("added", "widened", "typed", "annotated")


@dataclass(frozen=True)
class Evolution:
    """The columns of a new version, and how they differ from the head's."""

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
    partial: bool = False,
) -> Evolution:
    """Work out the columns of the version that a delivery makes.

    Those named in `as_given` keep the delivery's type even where it is narrower. With `partial`,
    stored rows stay beside the delivered ones.
    """
    known = {new_names.get(column.name, column.name): column for column in old}
    columns, rewrites, redefined, partial = [], False, set(), partial and bool(old)
    for field, label in zip(rows.schema, labels, strict=True):
        column, given = Column.of_field(field, label), rows.select([field.name])
        if (before := known.get(field.name)) is not None:
            column = _carry_over(before, column, stored_values, given, as_given, partial)
            rewrites |= column.field_id is None and before.has_type
        # To other engines, a column under a new field id is dropped and added again.
        replaced = before and before.foreign and before.has_type and column.field_id is None
        if replaced or (partial and redefines(before, field)):
            redefined.add(field.name)
        logical = next_logical(before, field, column.type, partial)
        # Nulls alone leave the column its stored type, which may have another shape than theirs.
        values = (
            pa.nulls(len(v), column.type) if v.null_count == len(v) else v for v in given.arrays()
        )
        columns.append(column.with_logical(logical.fitted(column.type, values)))
    if keep_order:
        places = {name: at for at, name in enumerate(known)}
        columns.sort(key=lambda column: places.get(column.name, len(places)))
    changes = [
        change.model_copy(update={"change": "retyped"})
        if change.column in redefined and change.change in ("annotated", "widened")
        else change
        for change in (schema_changes(old, columns, stored_values) if old else [])
    ]
    return Evolution(columns, changes, rewrites)


def pair_columns(old: Sequence[Column], new: Sequence[Column]) -> list[tuple[Column, Column]]:
    """Pair the columns that two schemas share, by origin, else by name, else by label.

    The pairs are in the new schema's order.
    """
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
    """List the changes from the `old` columns to the `new` ones.

    With `stored_values`, a wider type counts as widened only if the stored values fit it.
    """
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
        if before.read_as != after.read_as and (before.logical or after.logical):
            logicals = before.read_as, after.read_as
            types = {"old": describe(*logicals), "new": describe(*reversed(logicals))}
            if before.type == after.type:
                changes.append(SchemaChange(change="annotated", column=name, **types))
        if before.type == after.type:
            continue
        if not before.has_type:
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
    """Raise RejectedError if a column is dropped, renamed or retyped.

    The message lists `users`, the pipelines and pins that use those columns.
    """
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
    """Work out the `major.minor` schema version after these changes.

    A breaking change raises the major, and any other but reordering the minor. A branch only marks
    its changes as a draft, because numbers are assigned on main.
    """
    kinds = {change.change for change in changes}
    if current is None or not kinds & {*BREAKING, *_MINOR}:
        return current or "1.0"
    major, minor = map(int, current.removesuffix(DRAFT).split("."))
    if not on_main:
        return f"{major}.{minor}{DRAFT}"
    return f"{major + 1}.0" if kinds & set(BREAKING) else f"{major}.{minor + 1}"


def next_logical(
    old: Column | None, field: pa.Field, kind: pa.DataType, partial: bool
) -> LogicalType:
    """Work out a column's logical type after a commit, from the stored one and the delivered.

    `kind` is the column's canonical type from now on. With `partial`, stored rows stay.
    """
    stored, given = _adapted_logical(old, kind), logical_of(field)
    if given is not None and stored is not None and pa.types.is_null(given.type):
        given = None
    if given is not None and not given.describes(kind):
        # The dataset's type is the wider one, so only the metadata is the delivery's to give.
        given = replace(stored or LogicalType.plain(kind), via=given.via).with_metadata(
            given.without_type_notes().metadata if kind != JSON else {}
        )
    if given is None:
        found = stored or LogicalType.plain(kind)
        return found if partial else replace(found, unchecked=False)
    if not partial:
        return replace(given if stored is None else replace_logical(stored, given), unchecked=False)
    if stored is None:
        return replace(given.nullable(), extent=None, unchecked=old is not None and old.has_type)
    if contradicts(stored, given):
        return replace(given.nullable(), extent=None, unchecked=True)
    return merge_logical(stored, given)


def redefines(old: Column | None, field: pa.Field) -> bool:
    """Tell whether the delivery gives the stored values of the column another meaning."""
    given = logical_of(field)
    return bool(old and old.has_type and given and contradicts(old.read_as, given))


def wider_type(column: Column, field: pa.Field, partial: bool = False) -> pa.DataType | None:
    """Find the type that may hold both a stored column and a delivered one, or None.

    Objects from JSON must gain no key in it. With `partial` stored objects stay, so they must gain
    none from a typed delivery either.
    """
    if json_spelling(field) and logical_of(field) is None:
        as_json = bool(column.spelling) or pa.types.is_nested(field.type)
    else:
        as_json = partial and bool(column.spelling) and pa.types.is_nested(column.type)
    wide = (widen_json if as_json else widen)(column.type, field.type)
    # Most frames have only longs, which is no reason to alter a team's table.
    if column.foreign and wide is not None and _with_longs(wide) == _with_longs(column.type):
        return column.type
    return wide


def _adapted_logical(old: Column | None, kind: pa.DataType) -> LogicalType | None:
    """Adapt a column's stored logical type to its new canonical type.

    Returns None if the column is new, or nothing of that logical type still applies.
    """
    if old is None:
        return None
    # Nanoseconds are stored as microseconds until a value needs them.
    if kind == old.type or (old.has_type and kind == canonical(old.read_as.type)):
        return replace(old.read_as, extent=None)
    widened = old.has_type and widen(old.type, kind) == kind != JSON
    return old.read_as.loosened(kind) if widened else None


def _carry_over(
    old: Column,
    new: Column,
    stored_values: Callable[[Column], Rows],
    given: Rows,
    as_given: Container[str],
    partial: bool,
) -> Column:
    """Carry a stored column into the new version, with the delivery's name and a type for both.

    It loses its field id if Iceberg cannot promote the old type to the new.
    """
    kind = new.type
    if kind != old.type:
        kind = _settled_type(old, stored_values, given, as_given, partial)
    # Values that were stored as another type say nothing of how these were spelled.
    afresh = not old.has_type or widen(old.type, kind) != kind
    return replace(
        old,
        name=new.name,
        label=new.label,
        type=kind,
        field_id=old.field_id if promotes(old.type, kind) else None,
        spelling=new.spelling if afresh else old.spelling,
    )


def _settled_type(
    column: Column,
    stored_values: Callable[[Column], Rows],
    given: Rows,
    as_given: Container[str],
    partial: bool,
) -> pa.DataType:
    """Choose the type of a column whose delivered type differs from the stored one.

    That is mostly a type that holds both sides' values if there is one, and else the delivered
    type.
    """
    field = given.schema.field(0)
    if column.has_type and all(values.null_count == len(values) for values in given.arrays()):
        return column.type
    if column.name in as_given and nulls_as_strings(field.type) == field.type:
        return field.type
    wide = wider_type(column, field, partial)
    if wide is None or not (partial or wide == JSON or has_fields_of(field.type, wide)):
        return field.type
    if _fits(given, wide) and _fits(stored_values(column), wide):
        return wide
    return JSON if column.spelling and json_spelling(field) else field.type


def _with_longs(kind: pa.DataType) -> pa.DataType:
    """Replace every 32-bit integer within a type by a 64-bit one."""
    return with_leaves(kind, lambda leaf: pa.int64() if leaf == pa.int32() else leaf)


def _fits(values: Rows, kind: pa.DataType) -> bool:
    """Tell whether all values of a single column can be cast to `kind` without loss."""
    if values.schema.field(0).type != kind:
        try:
            for block in values.batches():
                conform(block.column(0), kind)
        except LossyCastError:
            return False
    return True
