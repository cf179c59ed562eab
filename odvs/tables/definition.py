"""The columns of a new table: from a list, a contract or an Iceberg schema."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import pyarrow as pa

from odvs.columnar.logical import dictionaries
from odvs.columnar.types import TIMESTAMP
from odvs.columnar.workspace import Workspace
from odvs.contracts.contract import ColumnContract, Contract, load_contract
from odvs.errors import InputError
from odvs.names import listed, quoted
from odvs.schema.dtypes import parse_dtype
from odvs.schema.type_names import (
    from_iceberg_json,
    parse_type,
    split_column,
    split_commas,
    storable_type,
)
from odvs.sources.arrow.read import stage
from odvs.sources.locations.local import local_path
from odvs.storage.metadata.schemas import Column

Columns: TypeAlias = str | Sequence[str] | Mapping[str, "str | pa.DataType"] | pa.Schema


@dataclass(frozen=True)
class TableDefinition:
    """A new table's columns, with any contract, key, comments and metadata that came with them."""

    columns: list[Column]
    contract: dict[str, Any] | None = None
    key: Sequence[str] = ()
    comments: Mapping[str, str] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)


def define(
    columns: Columns | None, file: str | os.PathLike[str] | None, workspace: Workspace
) -> TableDefinition:
    """Read a new table's definition from either `columns` or a schema file, and check its names."""
    if columns is not None and file is None:
        found = _from_columns(columns, workspace)
    elif columns is None and file is not None:
        found = _from_file(file)
    else:
        raise InputError(
            "A table takes its columns from one place.", "Pass --columns or --schema-file."
        )
    if not found.columns:
        raise InputError("A table needs a column.", "Name one, as in --columns id:long.")
    check_names([column.name for column in found.columns])
    return found


def new_column(name: str, kind: "str | pa.DataType", workspace: Workspace) -> Column:
    """Build a column from a name and a type.

    An Arrow type becomes its logical type, as in a commit.
    """
    if not isinstance(kind, pa.DataType) or not isinstance(name, str):
        return Column(name, name, storable_type(kind))
    return _from_schema(pa.schema([(name, kind)]), workspace).columns[0]


def column_pairs(given: Columns) -> list[tuple[str, Any]]:
    """List each column's name and unparsed type, from `name:type` texts, a mapping or a schema."""
    if isinstance(given, pa.Schema):
        return list(zip(given.names, given.types, strict=True))
    if isinstance(given, Mapping):
        return list(given.items())
    return [split_column(part) for text in as_list(given) for part in split_commas(text)]


def as_list(given: str | Iterable[str]) -> list[str]:
    """Turn one string or several into a list. A lone string is one item, not its letters."""
    return [given] if isinstance(given, str) else list(given)


def check_names(new: Sequence[str], others: Iterable[str] = ()) -> None:
    """Refuse a new column name that is blank, or is taken in any case of its letters.

    Spark and SQL ignore case, so two names must differ in more.
    """
    taken = {name.lower(): name for name in others}
    for name in new:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"{quoted(name)} cannot name a column.", "Give it a name.")
        if name.lower() in taken:
            raise InputError(
                f"There is a column {quoted(taken[name.lower()])} already.", "Choose another name."
            )
        taken[name.lower()] = name


def _from_columns(given: Columns, workspace: Workspace) -> TableDefinition:
    """Define a table from `name:type` texts, a mapping or an Arrow schema."""
    if isinstance(given, pa.Schema) and len(given):
        return _from_schema(given, workspace)
    return TableDefinition(
        [new_column(name, kind, workspace) for name, kind in column_pairs(given)]
    )


def _from_schema(schema: pa.Schema, workspace: Workspace) -> TableDefinition:
    """Define a table from an Arrow schema, with the types and metadata that a commit would keep."""
    read, columns = stage(schema, [], "the schema", workspace), []
    for own, given in zip(read.rows.schema, schema, strict=True):
        column = Column.of_field(own.with_type(storable_type(given.type)), given.name)
        # A categorical column starts with no categories, and commits add theirs.
        logical = replace(column.read_as, categories=dictionaries(pa.nulls(0, given.type)))
        columns.append(replace(column, name=given.name).with_logical(logical))
    return TableDefinition(columns, metadata=read.metadata or {})


def _from_file(file: str | os.PathLike[str]) -> TableDefinition:
    """Define a table from a file that holds an Iceberg schema in JSON, or else a contract."""
    try:
        content = json.loads(local_path(file).read_bytes())
    except OSError as error:
        raise InputError(f"The schema {file} cannot be read: {error.strerror}.") from error
    except (ValueError, RecursionError):
        # It may be YAML. If not, the contract's reader says what is wrong with it.
        content = None
    if not (isinstance(content, dict) and "fields" in content):
        return _from_contract(load_contract(file))
    try:
        return _from_iceberg(content)
    except (KeyError, TypeError, AttributeError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{file} is not an Iceberg schema: {reason}.", "Each field has a name and a type."
        ) from error


def _from_iceberg(schema: dict[str, Any]) -> TableDefinition:
    """Define a table from an Iceberg schema's JSON. The table numbers its fields anew."""
    fields = schema["fields"]
    names = {field.get("id"): field["name"] for field in fields}
    # ODVS stores every column as optional, and leaves nulls to the contract.
    required = [ColumnContract(name=f["name"], nullable=False) for f in fields if f.get("required")]
    return TableDefinition(
        [Column(f["name"], f["name"], from_iceberg_json(f["type"])) for f in fields],
        Contract(columns=required).to_record(),
        [names[number] for number in schema.get("identifier-field-ids", ())],
        {f["name"]: str(f["doc"]) for f in fields if f.get("doc")},
    )


def _from_contract(contract: Contract) -> TableDefinition:
    """Define a table from a contract, which must give every column's type."""
    if untyped := [rule.name for rule in contract.columns if rule.dtype is None]:
        raise InputError(
            f"The contract gives no dtype for {listed(untyped)}.", "A new table needs each type."
        )
    columns = [Column(r.name, r.name, _type_of(r.dtype or "")) for r in contract.columns]
    return TableDefinition(columns, contract.to_record())


def _type_of(dtype: str) -> pa.DataType:
    """Return the Arrow type that an ingest would give a column with this dtype in its contract."""
    if (kind := parse_dtype(dtype).read_as) is not None:
        return kind
    return TIMESTAMP if dtype.strip().lower().startswith("datetime") else parse_type(dtype)
