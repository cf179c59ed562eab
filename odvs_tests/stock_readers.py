"""Reading a store with pyiceberg, Polars and ClickHouse alone, as someone without ODVS would."""

import os
import re
import subprocess
import sys
from collections import Counter
from importlib.util import find_spec

import polars as pl
import pyarrow as pa
import pytest
import sqlalchemy as sa
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog

from odvs.columnar.types import nulls_as_strings

# Polars warns on every scan unless a planner is named.
os.environ.setdefault("POLARS_ICEBERG_PLANNER", "pyiceberg")


def create_namespace(store):
    """For another engine's table in a store that has had no commit."""
    store._backend.catalog.namespace().create()


def stock_catalog(store):
    settings, properties = store.settings, {}
    if settings.s3_endpoint_url:
        properties = {
            "s3.endpoint": settings.s3_endpoint_url,
            "s3.region": settings.aws_default_region,
            "s3.access-key-id": settings.aws_access_key_id,
            "s3.secret-access-key": settings.aws_secret_access_key.get_secret_value(),
        }
    uri = settings.catalog_uri or f"sqlite:///{settings.home / 'catalog.db'}"
    if uri.startswith("http"):
        token = settings.catalog_token.get_secret_value()
        return RestCatalog("odvs", uri=uri, token=token, **properties)
    uri = re.sub("^postgres(ql)?:", "postgresql+psycopg:", uri)
    catalog = SqlCatalog("odvs", uri=uri, **properties)
    # No test closes it, and PostgreSQL has only so many connections.
    catalog.close()
    catalog.engine = sa.create_engine(uri, poolclass=sa.NullPool)
    return catalog


def catalog_class(backend):
    return RestCatalog if backend == "rest" else SqlCatalog


def stock_table(store, name):
    return stock_catalog(store).load_table((store.settings.iceberg_db, name))


def with_pyiceberg(table, ref, **scan):
    return table.scan(snapshot_id=table.refs()[ref].snapshot_id, **scan).to_arrow()


def with_polars(table, ref, where=True):
    # Or Polars takes the catalog's own properties, such as its token, for those of the storage.
    options = {name: value for name, value in table.io.properties.items() if name[:3] == "s3."}
    frame = pl.scan_iceberg(
        table, snapshot_id=table.refs()[ref].snapshot_id, storage_options=options or None
    )
    return frame.filter(where).collect().to_arrow()


# In a process of its own, since it handles signals and keeps threads.
_CLICKHOUSE = """
import sys, chdb.session, pyarrow as pa
session = chdb.session.Session()
for statement in sys.argv[1:]:
    if result := session.query(statement, "ArrowStream").bytes():
        sys.stdout.buffer.write(len(result).to_bytes(8) + result)
"""


def in_clickhouse(store, table, *statements):
    """Run the statements with the table as `t`. Returns the rows of each one that gives some."""
    if find_spec("chdb") is None:
        pytest.skip("ClickHouse is not installed; CONTRIBUTING.md says how to get it")
    location, settings = table.location(), store.settings
    engine = f"IcebergLocal('{location.removeprefix('file://')}')"
    if location.startswith("s3://"):
        url = f"{settings.s3_endpoint_url}/{location.removeprefix('s3://')}/"
        secret = settings.aws_secret_access_key.get_secret_value()
        engine = f"IcebergS3('{url}', '{settings.aws_access_key_id}', '{secret}')"
    command = [sys.executable, "-c", _CLICKHOUSE, f"CREATE TABLE t ENGINE = {engine}", *statements]
    # It reads only under its working folder.
    done = subprocess.run(command, capture_output=True, cwd=settings.home, check=False)
    assert done.returncode == 0, done.stderr.decode()
    output, results = pa.BufferReader(done.stdout), []
    while length := int.from_bytes(output.read(8)):
        results.append(pa.ipc.open_stream(output.read(length)).read_all())
    return results


def with_clickhouse(store, table, refs):
    ids = (table.refs()[ref].snapshot_id for ref in refs)
    return in_clickhouse(
        store, table, *(f"SELECT * FROM t SETTINGS iceberg_snapshot_id = {n}" for n in ids)
    )


def exact(rows):
    """Rows as text, in which NaN equals NaN and -0.0 is not 0.0."""
    return [repr(row) for row in (rows if isinstance(rows, list) else rows.to_pylist())]


def in_any_order(rows):
    return Counter(exact(rows))


def nulls_as_text(rows):
    """To other engines, what has held no value is text."""
    return rows.cast(
        pa.schema([field.with_type(nulls_as_strings(field.type)) for field in rows.schema])
    )


def assert_stock_readers_agree(table, ref, expected):
    expected = nulls_as_text(expected)
    for reader in (with_pyiceberg, with_polars):
        found = reader(table, ref)
        assert found.column_names == expected.column_names, reader.__name__
        assert in_any_order(found.cast(expected.schema)) == in_any_order(expected), reader.__name__


def assert_read_alike(store, name, ref):
    assert_stock_readers_agree(
        stock_table(store, name), ref, store.read(f"{name}@{ref}").to_arrow()
    )
