"""DuckDB's scalar functions over Arrow arrays."""

import os
from functools import cache
from typing import TYPE_CHECKING

import pyarrow as pa

if TYPE_CHECKING:
    import duckdb

# Callers run blocks in parallel themselves.
CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "threads": 1,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}


def evaluate(expression: str, *arrays: pa.Array, **parameters: object) -> pa.Array:
    """Evaluate a DuckDB expression for each row of the arrays.

    The expression calls them c0, c1 and so on, so that no user's text is in it.
    """
    with shared_cursor() as cursor:
        cursor.register("input", pa.table({f"c{at}": array for at, array in enumerate(arrays)}))
        query = cursor.sql(f"SELECT {expression} FROM input", params=parameters)
        result: pa.Table = query.to_arrow_table()
    column = result.column(0)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def shared_cursor() -> "duckdb.DuckDBPyConnection":
    """Open a cursor on this process's DuckDB. It is no sandbox, so it must run no user's SQL."""
    return _database(os.getpid()).cursor()


@cache
def _database(process: int) -> "duckdb.DuckDBPyConnection":
    """Open one in-memory DuckDB for each process, because a connection does not survive a fork."""
    import duckdb

    return duckdb.connect(config=CONFIG)
