"""One SELECT over tables of rows, in a DuckDB that can reach nothing else."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING

import pyarrow as pa

from odvs.columnar.casting import conform
from odvs.columnar.rows import BLOCK_ROWS, Rows
from odvs.columnar.sql import CONFIG
from odvs.columnar.workspace import Workspace
from odvs.engines.local.sql_types import input_type, typed_result
from odvs.errors import InputError, OdvsError, StorageError

if TYPE_CHECKING:
    import duckdb

    from odvs.engines.local.pushdown import SnapshotTable


class _Scannable:
    """A query may scan a table more than once, which one stream would not allow."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._schema = pa.schema(
            (field.name, input_type(field.type, rows.arrays(at)))
            for at, field in enumerate(rows.schema)
        )
        # DuckDB keeps only the text of an error that a stream raises.
        self.failure: BaseException | None = None

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        stream = pa.RecordBatchReader.from_batches(self._schema, self._batches())
        return stream.__arrow_c_stream__(requested_schema)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        try:
            for span in self._rows.spans():
                columns = map(conform, self._rows.block(*span).columns, self._schema.types)
                yield pa.record_batch(list(columns), schema=self._schema)
        except (OdvsError, OSError) as error:
            self.failure = error
            raise


def one_select(sql: str, remedy: str = "") -> "duckdb.Statement":
    """`remedy` is for a statement of another kind."""
    import duckdb

    try:
        with duckdb.connect(config=CONFIG) as connection:
            statements = connection.extract_statements(sql)
    except duckdb.Error as error:
        raise InputError(f"The query cannot be read: {error}") from error
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise InputError("The query must be one SELECT statement.", remedy)
    return statements[0]


def table_names(sql: str) -> set[str]:
    """As DuckDB finds them, without their schemas."""
    import duckdb

    try:
        with duckdb.connect(config=CONFIG | {"enable_external_access": False}) as connection:
            return set(connection.get_table_names(sql))
    except duckdb.Error as error:
        raise InputError(f"The query cannot be read: {error}") from error


def distinct_names(names: Sequence[str]) -> list[str]:
    """A repeat becomes `name_1`, `name_2`, ... SQL does not tell `id` from `ID`."""
    taken, seen, chosen = {name.lower() for name in names}, set(), []
    for name in names:
        if name.lower() in seen:
            name = next(f"{name}_{n}" for n in count(1) if f"{name}_{n}".lower() not in taken)
        taken.add(name.lower())
        seen.add(name.lower())
        chosen.append(name)
    return chosen


@contextmanager
def run_query(
    sql: str,
    tables: "Mapping[str, Rows | SnapshotTable]",
    parameters: Mapping[str, object],
    memory_limit: int,
    workspace: Workspace,
    views: Mapping[tuple[str, str], str] | None = None,
) -> Iterator[pa.RecordBatchReader]:
    """On one thread, because sums of floats would otherwise differ from run to run.

    `views` gives the table that a schema and a name stand for.
    """
    import duckdb

    scanned = {name: _Scannable(t) if isinstance(t, Rows) else t for name, t in tables.items()}
    limits = {"memory_limit": f"{memory_limit}B", "temp_directory": str(workspace.new_path(""))}
    try:
        with duckdb.connect(config=CONFIG | limits) as connection:
            for name, table in scanned.items():
                connection.register(name, table)
            for (schema, view), name in (views or {}).items():
                connection.execute(
                    f"CREATE SCHEMA IF NOT EXISTS {_name(schema)}; "
                    f"CREATE VIEW {_name(schema)}.{_name(view)} AS FROM {_name(name)}"
                )
            connection.execute(
                "SET TimeZone = 'UTC'; SET enable_external_access = false; "
                "SET lock_configuration = true"
            )
            yield typed_result(connection.sql(sql, params=dict(parameters)), BLOCK_ROWS)
    except (duckdb.Error, OSError, InputError) as error:
        if failure := next((table.failure for table in scanned.values() if table.failure), None):
            raise failure from error
        if isinstance(error, InputError):
            raise
        # Once the rows stream, DuckDB's errors arrive as Arrow's, with their text alone.
        no_room = str(error).startswith("Out of Memory Error")
        if no_room or isinstance(error, duckdb.OutOfMemoryException | duckdb.IOException):
            raise StorageError(f"The query failed: {error}", "Raise ODVS_MEMORY_LIMIT.") from error
        raise InputError(f"The query failed: {error}", "Correct the query.") from error


def _name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
