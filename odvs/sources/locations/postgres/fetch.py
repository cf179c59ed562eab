"""A table or view in PostgreSQL, read in one transaction and handed on as a Parquet file."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from urllib.parse import unquote

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
from psycopg import sql

from odvs.columnar.workspace import Workspace
from odvs.errors import InputError, StorageError
from odvs.io.postgres import IDENTIFY, ServerTransaction, WatchedConnection
from odvs.names import quoted
from odvs.sources.locations import transfer
from odvs.sources.locations.cache import named_path
from odvs.sources.locations.found import FetchedFile, narrow_files
from odvs.sources.locations.postgres.copy import copy_text
from odvs.sources.locations.postgres.table import PostgresTable, TableSource, table_uri
from odvs.sources.locations.postgres.types import PostgresColumn, parse_postgres_text
from odvs.sources.locations.uris import Uri
from odvs.sources.manifest import positional_names

# Values are printed in one way, whatever the server and the user have set. The one COPY sees one
# snapshot. REPEATABLE READ would take it before the lock, and find a table rewritten since empty.
_BEGIN = """
    BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY;
    SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL IntervalStyle = iso_8601; SET LOCAL TimeZone = UTC;
    SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex
"""
_IDLE_SECONDS = 600
# libpq gives no error code for a connection that fails.
_REFUSED = re.compile(
    r"authentication failed|no password supplied|pg_hba\.conf|does not exist|permission denied for"
    r"|not permitted to log in|invalid (\w+ value|port number|integer value)|bad value for"
    r"|definition of service"
)
# Classes of SQLSTATE: bad data, a view that writes, refused access or a bad name, an unfilled view.
_USER_ERROR_STATES = ("22", "25", "28", "3D", "3F", "42", "55000")
_UNSTORABLE = {
    "numeric": "NaN, infinity or more than 38 digits",
    "time": "24:00",
    "interval": "months or years, which have no fixed length",
    "json": "half of a surrogate pair",
}
_COLUMNS = """
    SELECT attname, replace(format_type(atttypid, atttypmod), ',', ', '),
        col_description(attrelid, attnum)
    FROM pg_catalog.pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum
"""
# Any other connection parameter could name another server, or a file.
_PLAIN_PARAMETERS = {"user", "password", "sslmode", "application_name"}


def fetch_table(uri: Uri, workspace: Workspace, only: Collection[str] | None) -> list[FetchedFile]:
    """Copy a PostgreSQL table or view into one Parquet file in the workspace."""
    source, texts = TableSource.parse(uri), workspace.new_path(".arrow")
    with connected(source, uri.public) as connection:
        table, server = PostgresTable.find(connection, source, uri.public), connection.info
        shown = table_uri(server.host, server.port, server.dbname, table.schema, table.name)
        narrow_files({shown: table}, only)
        _save_text(connection, table, texts, workspace)
    path = named_path(f"{table.name}.parquet", workspace)
    warnings = _save_typed(table.columns, texts, path)
    texts.unlink()
    return [FetchedFile(path, shown, warnings=warnings)]


def table_columns(uri: Uri, plain: bool) -> list[tuple[str, str, str | None]]:
    """Return the name, type and comment of each column of a PostgreSQL table, reading no rows.

    With `plain`, parameters that could lead elsewhere than the public URI says are refused.
    """
    items = uri.address.partition("?")[2].split("&")
    if plain and {unquote(item.partition("=")[0]) for item in items if item} - _PLAIN_PARAMETERS:
        raise InputError(f"{uri.public} has connection parameters that are not allowed here.")
    source = TableSource.parse(uri)
    with connected(source, uri.public) as connection:
        table = PostgresTable.find(connection, source, uri.public)
        name = sql.Identifier(table.schema, table.name).as_string(connection)
        return connection.execute(_COLUMNS, [name]).fetchall()


@contextmanager
def connected(source: TableSource, shown: str) -> Iterator[WatchedConnection]:
    """Connect to a source's database, and begin a transaction that only reads."""
    with _postgres_errors(shown), closing(_connect(source)) as connection:
        connection.execute(_BEGIN)
        [row] = connection.execute(IDENTIFY.format(idle_seconds=_IDLE_SECONDS))
        connection.current = ServerTransaction(*row[:3])
        yield connection


def _connect(source: TableSource) -> WatchedConnection:
    """Open a connection with the URI's parameters, and ODVS's timeouts where it gives none."""
    defaults = {
        "fallback_application_name": "odvs",
        "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT") or int(transfer.CONNECT_SECONDS),
        # Keepalives stop a firewall from dropping the connection during a long sort.
        "keepalives_idle": int(transfer.READ_SECONDS),
    }
    fixed = {"client_encoding": "UTF8", "autocommit": True}
    return WatchedConnection.open(defaults | source.connection | fixed)


def _save_text(
    connection: WatchedConnection, table: PostgresTable, path: Path, workspace: Workspace
) -> None:
    """Save a table's rows to an Arrow file, with every value as text.

    The types are chosen afterwards, because a column's last value can decide its type.
    """
    schema = pa.schema([(name, pa.string()) for name in positional_names(len(table.columns))])
    with (
        pa.ipc.new_file(str(path), schema) as writer,
        transfer.progress_bar("Reading the table", table.estimated_rows, workspace) as advance,
    ):
        for block in copy_text(connection, table.query, schema):
            writer.write_batch(block)
            advance(block.num_rows)


def _save_typed(columns: list[PostgresColumn], texts: Path, path: Path) -> tuple[str, ...]:
    """Convert the saved text to a typed Parquet file, and warn of each column that stays text."""
    kinds = [
        column.exact_type(block.column(at) for block in _blocks(texts))
        for at, column in enumerate(columns)
    ]
    fields = list(zip(columns, kinds, strict=True))
    schema = pa.schema([(column.name, kind or pa.string()) for column, kind in fields])
    with pq.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False) as writer:
        for block in _blocks(texts):
            arrays = list(map(parse_postgres_text, block.columns, schema.types))
            writer.write_batch(pa.record_batch(arrays, schema=schema))
    return tuple(_text_warning(column) for column, kind in fields if kind is None)


def _blocks(path: Path) -> Iterator[pa.RecordBatch]:
    """Yield the batches of an Arrow file.

    The file is mapped anew for each batch, so that its pages leave memory with the batch.
    """
    for at in count():
        with pa.memory_map(str(path)) as file:
            if at == (reader := pa.ipc.open_file(file)).num_record_batches:
                return
            yield reader.get_batch(at)


def _text_warning(column: PostgresColumn) -> str:
    """Return the warning for a column that stays text because a value does not fit its type."""
    if column.is_array:
        example = "an array of several dimensions or of infinite values"
    else:
        example = _UNSTORABLE.get(column.base, "infinity or a year outside 1 to 9999")
    return (
        f"Column {quoted(column.name)} is read as text: it holds a value that its type cannot "
        f"store, such as {example}."
    )


@contextmanager
def _postgres_errors(shown: str) -> Iterator[None]:
    """Turn psycopg's errors inside the block into InputError, if the user's, or StorageError."""
    try:
        yield
    except (psycopg.Error, UnicodeError) as error:
        state = getattr(error, "sqlstate", None) or ""
        words = (str(error).strip() or type(error).__name__).splitlines()[0]
        reason = re.sub(r"^.*FATAL: +|^connection failed: ", "", words).rstrip(".")
        cause = f"{shown} cannot be read: {reason}."
        mistaken = state.startswith(_USER_ERROR_STATES) if state else _REFUSED.search(words)
        if mistaken or not isinstance(error, psycopg.Error):
            raise InputError(cause, "Check the URI, the PG variables and the grants.") from None
        raise StorageError(cause, transfer.TRY_LATER) from None
