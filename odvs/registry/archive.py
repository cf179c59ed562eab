"""Converting every table of the registry to one JSON document, and importing such a document."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from odvs.errors import InputError
from odvs.names import listed, quoted
from odvs.registry.counters import CommitCounts
from odvs.registry.dataset_rows import dataset_column, in_namespace
from odvs.registry.entry import Edits, EntryConflictError, entry_of
from odvs.registry.glossary import Term
from odvs.registry.model import in_utc, is_storable
from odvs.registry.records import EntryRows, source_columns
from odvs.registry.tables import REVISION, commit_counts, datasets, glossary, metadata

FORMAT = 1
_NOT_AN_EXPORT = "Nothing was imported. Name a file that odvs registry export wrote."

RowsByTable = dict[sa.Table, list[dict[str, Any]]]


def dump(records: EntryRows) -> dict[str, Any]:
    """Read a namespace's rows of every table into a document that JSON can hold.

    The namespace itself is left out, so that the rows can go into another.
    """
    tables = {}
    for table in metadata.sorted_tables:
        columns = [column for column in table.c if column.name != "namespace"]
        query = sa.select(*columns).where(in_namespace(table, records.namespace))
        rows = records.connection.execute(query).mappings().all()
        key = [c.name for c in columns if c.primary_key]
        tables[table.name] = [
            {column.name: _encoded(column, row[column.name]) for column in columns}
            for row in sorted(rows, key=lambda row: [str(row[name]) for name in key])
        ]
    return {"odvs_registry": FORMAT, "revision": REVISION, "tables": tables}


def parse(document: object) -> RowsByTable:
    """Validate an exported document, and decode the rows of each table."""
    if not (isinstance(document, Mapping) and isinstance(document.get("tables"), Mapping)):
        raise InputError("This is not an export of a registry.", _NOT_AN_EXPORT)
    number, revision = document.get("odvs_registry"), str(document.get("revision"))
    if number != FORMAT or revision not in map(str, range(1, int(REVISION) + 1)):
        raise InputError(
            f"The export is in format {quoted(number)}, revision {quoted(revision)}; this release "
            f"reads format {FORMAT}, up to revision {REVISION}.",
            "Nothing was imported. Upgrade ODVS.",
        )
    tables, given = metadata.sorted_tables, document["tables"]
    if unknown := given.keys() - {table.name for table in tables}:
        raise InputError(f"The export has the unknown table {listed(unknown)}.", _NOT_AN_EXPORT)
    rows_by_table = {}
    for table in tables:
        try:
            rows_by_table[table] = [_decoded_row(table, row) for row in given.get(table.name, [])]
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
            raise InputError(f"The export's {table.name} is damaged.", _NOT_AN_EXPORT) from None
    return rows_by_table


def load(records: EntryRows, rows_by_table: RowsByTable, replace: bool) -> None:
    """Write an export's rows into the registry, in place of those that have their keys.

    Other rows stay. An entry or term that differs from the export's is refused without `replace`.
    """
    for row in rows_by_table[datasets]:
        _make_room(records, row, replace)
    for row in rows_by_table[glossary]:
        key = {"namespace": records.namespace, "folded": row["folded"]}
        known = records.connection.execute(glossary.select().filter_by(**key)).first()
        if known and known.definition != row["definition"] and not replace:
            raise _conflict_error(f"the term {quoted(known.term)}")
    try:
        for table, rows in reversed(rows_by_table.items()):
            if table is not datasets:
                _delete_replaced(records, table, rows)
        for table, rows in rows_by_table.items():
            own = {"namespace": records.namespace} if "namespace" in table.c else {}
            if rows:
                records.connection.execute(table.insert(), [row | own for row in rows])
                _advance_sequence(records.connection, table)
    except (sa.exc.IntegrityError, sa.exc.DataError, OverflowError):
        raise InputError(
            "The export has rows that are incomplete or repeated, or that another namespace of "
            "this registry has.",
            _NOT_AN_EXPORT,
        ) from None


def _make_room(records: EntryRows, row: dict[str, Any], replace: bool) -> None:
    """Delete the entries that have an imported row's name, id or source, and set its revision.

    Without `replace`, it raises EntryConflictError if people's edits would be lost.
    """
    new = entry_of(row)
    rivals = (datasets.c.name == row["name"]) | (datasets.c.id == row["id"])
    if new.external:
        rivals |= datasets.c.source_key == row["source_key"]
    for known in records.where(rivals):
        old = entry_of(known)
        derived = ("describe", *(() if old.external else ("source", "schema_fields")))
        edited = ["stored_name", "external", *(Edits.model_fields.keys() - derived)]
        differing = [name for name in edited if getattr(old, name) != getattr(new, name)]
        if any(getattr(old, name) for name in differing) and not replace:
            raise _conflict_error(f"the entry of {quoted(old.name)}")
        # An edit that saw the old entry must not pass for one that saw the new.
        row["revision"] = max(new.revision, old.revision + bool(differing))
        records.delete(known["name"])


def _conflict_error(what: str) -> EntryConflictError:
    return EntryConflictError(
        f"The export differs from {what} in this registry.",
        "Nothing was imported. Pass --replace to take the export's.",
    )


def _delete_replaced(records: EntryRows, table: sa.Table, rows: list[dict[str, Any]]) -> None:
    """Delete a table's rows that have the keys of the imported ones."""
    key = [c for c in table.primary_key if c.name != "namespace"]
    if not key and (column := dataset_column(table)) is not None:
        key = [column]
    if rows:
        same = (column == sa.bindparam(f"old_{column.name}") for column in key)
        records.connection.execute(
            table.delete().where(in_namespace(table, records.namespace), *same),
            [{f"old_{column.name}": row[column.name] for column in key} for row in rows],
        )


def _advance_sequence(connection: sa.Connection, table: sa.Table) -> None:
    """Move a table's PostgreSQL sequence past the imported numbers, so that none is used twice."""
    if connection.dialect.name != "sqlite" and (column := table.autoincrement_column) is not None:
        sequence = sa.func.pg_get_serial_sequence(table.name, column.name)
        connection.execute(sa.select(sa.func.setval(sequence, sa.func.max(column))))


def _encoded(column: sa.Column[Any], value: Any) -> Any:
    """Convert a column's value to one that JSON can hold."""
    if value is None or isinstance(column.type, sa.JSON):
        return value
    if isinstance(column.type, sa.BigInteger):
        # Many readers of JSON would round a snapshot id.
        return str(value)
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return _adapter(column).dump_python(_zoned_value(column, value), mode="json")


def _decoded_row(table: sa.Table, given: Mapping[str, Any]) -> dict[str, Any]:
    """Decode and validate one row of an export.

    Columns that it lacks are null, or their default.
    """
    row = {name: _decoded(table.c[name], value) for name, value in given.items()}
    for column in table.c:
        if column.name != "namespace" and column.server_default is None:
            row.setdefault(column.name, None)
            if row[column.name] is None and not column.nullable:
                raise KeyError(column.name)
    # What the registry could not read again must not get in.
    if table is datasets:
        if entry_of(row).external:
            row |= source_columns(row["source"])
    elif table is glossary:
        Term(term=row["term"], definition=row["definition"])
    elif table is commit_counts:
        CommitCounts(dataset=row["dataset"], **row["counts"])
    return row


def _decoded(column: sa.Column[Any], value: Any) -> Any:
    """Convert a JSON value back to its column's type."""
    if value is None or isinstance(column.type, sa.JSON):
        return value
    if isinstance(value, str) and not is_storable(value):
        raise ValueError(column.name)
    if isinstance(column.type, sa.LargeBinary):
        return b64decode(value)
    return _zoned_value(column, _adapter(column).validate_python(value))


def _zoned_value(column: sa.Column[Any], value: Any) -> Any:
    """Convert a value to UTC if it is a time in a column that has a time zone."""
    if not (isinstance(value, datetime) and getattr(column.type, "timezone", False)):
        return value
    return in_utc(value)


@cache
def _adapter(column: sa.Column[Any]) -> TypeAdapter[Any]:
    """Return the pydantic adapter that converts a column's values to and from JSON."""
    return TypeAdapter(column.type.python_type)
