"""The result of a query as blocks of text, through COPY."""

import selectors
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate, repeat, takewhile
from operator import itemgetter

import psycopg
import pyarrow as pa
from psycopg import pq, sql
from pyarrow import csv

from odvs.io.postgres import Watchdog, WatchedConnection

_BLOCK_BYTES = 8 << 20
# TLS can hold bytes that the socket no longer shows, so no wait is open-ended.
_POLL_SECONDS = 0.1


def copy_text(
    connection: WatchedConnection, query: sql.Composable, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    """Run a query through COPY, and yield its rows in batches, with every value as text.

    `schema` has a string field for each column of the query.
    """
    # With every value in quotes, an empty cell can only be null.
    command = sql.SQL("COPY ({}) TO STDOUT (FORMAT csv, FORCE_QUOTE *)").format(query)
    parsing = csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
    converting = csv.ConvertOptions(
        column_types=schema,
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    for block in _blocks(_receive_rows(connection, command.as_bytes(connection))):
        reading = csv.ReadOptions(column_names=schema.names, block_size=len(block) + 1)
        yield from csv.read_csv(pa.BufferReader(block), reading, parsing, converting).to_batches()


def _receive_rows(connection: WatchedConnection, command: bytes) -> Iterator[list[memoryview]]:
    """Send a COPY command, and yield its rows, as many at a time as have arrived.

    libpq hands them over one by one. psycopg's `Copy` runs Python for each; these iterators do not.
    """
    server, watchdog = connection.pgconn, Watchdog(connection)
    with selectors.DefaultSelector() as selector:
        selector.register(server.socket, selectors.EVENT_READ)

        def receive() -> None:
            watchdog.note(heard=bool(selector.select(_POLL_SECONDS)))
            server.consume_input()

        server.send_query(command)
        while server.flush() or server.is_busy():
            receive()
        result = server.get_result()
        while result is not None and result.status == pq.ExecStatus.COPY_OUT:
            yield list(takewhile(len, map(itemgetter(1), map(server.get_copy_data, repeat(1)))))
            # Until the copy ends, libpq answers at once that it is still going on.
            if (result := server.get_result()) and result.status == pq.ExecStatus.COPY_OUT:
                receive()
    if result is None:
        raise psycopg.OperationalError("the server did not confirm the end of the table")
    if result.status != pq.ExecStatus.COMMAND_OK:
        raise psycopg.errors.error_from_result(result)


def _blocks(arrivals: Iterable[list[memoryview]]) -> Iterator[bytearray]:
    """Regroup rows into blocks of bytes, cut at places that do not depend on the network.

    The same table then gives the same Parquet file, with the same hash.
    """
    block = bytearray()
    for rows in arrivals:
        while rows:
            fitting = bisect_left(list(accumulate(map(len, rows))), _BLOCK_BYTES - len(block)) + 1
            block += b"".join(rows[:fitting])
            rows = rows[fitting:]
            if len(block) >= _BLOCK_BYTES:
                yield block
                block = bytearray()
    if block:
        yield block
