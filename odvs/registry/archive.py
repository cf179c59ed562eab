"""Every table of the registry as one JSON document, and back."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from datetime import UTC, datetime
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
from odvs.registry.model import is_storable
from odvs.registry.records import Records, source_columns
from odvs.registry.tables import REVISION, commit_counts, datasets, glossary, metadata

FORMAT = 1
_NOT_AN_EXPORT = "Nothing was imported. Name a file that odvs registry export wrote."

Contents = dict[sa.Table, list[dict[str, Any]]]


def dump(records: Records) -> dict[str, Any]:
    """The namespace is left out, so that the rows can go into another."""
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


def parse(document: object) -> Contents:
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
    contents = {}
    for table in tables:
        try:
            contents[table] = [_decoded_row(table, row) for row in given.get(table.name, [])]
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
            raise InputError(f"The export's {table.name} is damaged.", _NOT_AN_EXPORT) from None
    return contents


def load(records: Records, contents: Contents, replace: bool) -> None:
    """Rows take the place of those with their keys. The registry's other rows stay."""
    for row in contents[datasets]:
        _make_room(records, row, replace)
    for row in contents[glossary]:
        key = {"namespace": records.namespace, "folded": row["folded"]}
        known = records.connection.execute(glossary.select().filter_by(**key)).first()
        if known and known.definition != row["definition"] and not replace:
            raise _differs(f"the term {quoted(known.term)}")
    try:
        for table, rows in reversed(contents.items()):
            if table is not datasets:
                _clear(records, table, rows)
        for table, rows in contents.items():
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


def _make_room(records: Records, row: dict[str, Any], replace: bool) -> None:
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
            raise _differs(f"the entry of {quoted(old.name)}")
        # An edit that saw the old entry must not pass for one that saw the new.
        row["revision"] = max(new.revision, old.revision + bool(differing))
        records.delete(known["name"])


def _differs(what: str) -> EntryConflictError:
    return EntryConflictError(
        f"The export differs from {what} in this registry.",
        "Nothing was imported. Pass --replace to take the export's.",
    )


def _clear(records: Records, table: sa.Table, rows: list[dict[str, Any]]) -> None:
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
    """PostgreSQL would hand out the numbers that were imported again."""
    if connection.dialect.name != "sqlite" and (column := table.autoincrement_column) is not None:
        sequence = sa.func.pg_get_serial_sequence(table.name, column.name)
        connection.execute(sa.select(sa.func.setval(sequence, sa.func.max(column))))


def _encoded(column: sa.Column[Any], value: Any) -> Any:
    if value is None or isinstance(column.type, sa.JSON):
        return value
    if isinstance(column.type, sa.BigInteger):
        # Many readers of JSON would round a snapshot id.
        return str(value)
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return _adapter(column).dump_python(_in_utc(column, value), mode="json")


def _decoded_row(table: sa.Table, given: Mapping[str, Any]) -> dict[str, Any]:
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
    if value is None or isinstance(column.type, sa.JSON):
        return value
    if isinstance(value, str) and not is_storable(value):
        raise ValueError(column.name)
    if isinstance(column.type, sa.LargeBinary):
        return b64decode(value)
    return _in_utc(column, _adapter(column).validate_python(value))


def _in_utc(column: sa.Column[Any], value: Any) -> Any:
    if not (isinstance(value, datetime) and getattr(column.type, "timezone", False)):
        return value
    return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


@cache
def _adapter(column: sa.Column[Any]) -> TypeAdapter[Any]:
    return TypeAdapter(column.type.python_type)
