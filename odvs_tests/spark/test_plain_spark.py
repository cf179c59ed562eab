"""Spark without ODVS reads what the local engine wrote, and the local engine goes on from Spark."""

import json
import os
import re
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import odvs
from odvs_tests.services import JARS, QUICK_JVM
from odvs_tests.stock_readers import in_any_order, nulls_as_text, stock_table, with_polars


def orders(ids, **changes):
    columns = {
        "id": pa.array(ids, pa.int32()),
        "day": [date(2024, 1 + n % 3, 1 + n % 28) for n in ids],
        "Price (€)": [Decimal(n) / 4 + Decimal("100.00") for n in ids],
        "score": [[float("nan"), -0.0, None, 1.5][n % 4] for n in ids],
        "at": [datetime(2024, 1, 1, n % 24) for n in ids],
        "instant": [datetime(1969, 1, 1, n % 24, tzinfo=UTC) for n in ids],
        "tags": [[{"k": str(n), "v": None}] if n % 2 else None for n in ids],
    }
    return pa.table(
        {name: values for name, values in (columns | changes).items() if values is not None}
    )


def reading(table, tag):
    """As docs/reference/spark.md says to."""
    if not tag.isdigit():
        return f"SELECT * FROM {table}.tag_{tag}"
    return (
        f"BEGIN DECLARE id BIGINT; SET id = (SELECT snapshot_id FROM {table}.refs WHERE name = "
        f"'{tag}'); EXECUTE IMMEDIATE 'SELECT * FROM {table} VERSION AS OF ' || id; END"
    )


def run_plain_spark(home, steps, folder):
    options = {
        "spark.jars": ",".join(map(str, JARS.glob("*.jar"))),
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.ui.enabled": "false",
        "spark.sql.catalog.odvs": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.odvs.type": "jdbc",
        "spark.sql.catalog.odvs.uri": f"jdbc:sqlite:{home / 'catalog.db'}",
        "spark.sql.catalog.odvs.warehouse": f"file://{home / 'warehouse'}",
    }
    (folder / "plan.json").write_text(json.dumps({"options": options, "steps": steps}))
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("plain_spark.py"), folder / "plan.json"],
        env=os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, re.sub(r"\n\t+at .*", "", done.stderr)[-3000:]


def test_both_read_and_continue_what_the_other_wrote(store, tmp_path):
    ids, dataset = list(range(200)), store.dataset("orders")
    dataset.commit(orders(ids), version="first", key=["id"])
    dataset.commit(
        orders(ids[5:], score=[n / 2 if n % 40 == 0 else None for n in ids[5:]]), version="edited"
    )
    dataset.commit(orders(range(5, 260)), version="monthly", partition_columns=["month(day)"])
    kept = [n for n in range(5, 300) if n % 17]
    dataset.commit(orders(kept), version="buckets", partition_columns=["bucket(4, id)", "year(at)"])
    wider = orders(kept, id=pa.array(kept, pa.int64()), note=["x"] * len(kept), instant=None)
    dataset.commit(wider, version="2024", allow_breaking=True)
    store.table.alter(
        "orders", rename_columns={"note": "remark"}, allow_breaking=True, version="renamed"
    )
    side = orders(ids[:50], id=ids[:50], extra=ids[:50])
    dataset.commit(side, branch="dev", version="side", allow_breaking=True, allow_shrink=True)
    other = odvs.open(iceberg_db="clone")
    store.remote_add("origin", tmp_path / "remote")
    store.push("orders")
    if not other.remote_list():
        other.remote_add("origin", tmp_path / "remote")
    other.pull("orders")
    tags = [ref.name for ref in store.tag("orders")]
    assert len(tags) == 7
    assert store.info("orders@buckets").delete_files > 0
    table = "odvs.odvs.orders"
    steps = [
        (reading(f"odvs.{space}.orders", tag), f"{space}-{tag}.parquet")
        for space in ("odvs", "clone")
        for tag in tags
    ]
    steps += [
        (f"SELECT * FROM {table} VERSION AS OF 'buckets' WHERE day < '2024-02-01'", "some.parquet")
    ]
    modes = ", ".join(f"'write.{verb}.mode' = 'merge-on-read'" for verb in ("delete", "update"))
    wide_deletes = "'write.delete.granularity' = 'partition'"
    for tag, statement in {
        "copied": f"UPDATE {table} SET remark = 'y' WHERE id = 20",
        "set": f"ALTER TABLE {table} SET TBLPROPERTIES ({modes}, {wide_deletes})",
        "deleted": f"DELETE FROM {table} WHERE id % 10 = 0 AND id > 20",
        "rewritten": f"CALL odvs.system.rewrite_data_files(table => '{table}', "
        "options => map('rewrite-all', 'true'))",
        "updated": f"UPDATE {table} SET remark = 'z' WHERE id IN (21, 22, 23)",
    }.items():
        steps += [(statement, None), (f"ALTER TABLE {table} CREATE TAG `{tag}`", None)]
        steps += [(f"SELECT * FROM {table}", f"odvs-{tag}.parquet")]

    run_plain_spark(store.settings.home, steps, tmp_path)

    for _, output in steps:
        if output and output != "some.parquet":
            tag = Path(output).stem.partition("-")[2]
            expected = nulls_as_text(store.read(f"orders@{tag}").to_arrow())
            found = pq.read_table(output)
            assert found.column_names == expected.column_names, output
            assert in_any_order(found.cast(expected.schema)) == in_any_order(expected), output
    assert len(pq.read_table("some.parquet")) == sum(n % 3 == 0 for n in kept)
    gone = sum(n % 10 == 0 and n > 20 for n in kept)
    for engine in ("local", "spark"):
        changes = store.diff("orders@renamed", "orders@updated", engine=engine)
        assert (changes.added, changes.removed, changes.changed_cells) == (0, gone, 4)
    assert (
        store.verify("orders@rewritten").fingerprint == store.verify("orders@deleted").fingerprint
    )
    assert [entry.made_by_odvs for entry in store.log("orders", limit=5)] == [*[False] * 4, True]

    again = dataset.commit(store.read("orders@renamed").to_arrow(), version="again", force=True)

    assert (again.added, again.removed, again.changed) == (gone, 0, 4)
    assert (
        store.read("orders@again").to_arrow()["id"] == store.read("orders@renamed").to_arrow()["id"]
    )
    # Not pyiceberg, which reads a null list of structs as an empty one.
    expected = nulls_as_text(store.read("orders@again").to_arrow())
    found = with_polars(stock_table(store, "orders"), "again")
    assert in_any_order(found.cast(expected.schema)) == in_any_order(expected)
    store.gc(now=True)
    assert len(store.read("orders@deleted").to_arrow()) == len(kept) - gone
