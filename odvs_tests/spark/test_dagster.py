import subprocess
import sys
from datetime import date

import dagster as dg
import pyarrow as pa

from odvs_assets import Declaration, build_definitions
from odvs_resources import IcebergCatalog, ObjectStore, OdvsIOManager, Spark
from odvs_tests.assets.conftest import declare, instance, materialize  # noqa: F401


def test_a_declaration_names_its_engine(declare, materialize, write, store):  # noqa: F811
    write("in/v1.csv", "id\n1\n1\n2\n")
    write("rules.yaml", "min_rows: 2")
    declare("Orders", source="in/", engine="spark", contract="rules.yaml")

    run = materialize("orders", "v1")

    assert run.success
    assert [check.passed for check in run.get_asset_check_evaluations()] == [True]
    info = store.info("orders@v1")
    assert (info.rows, info.duplicates, info.provenance["engine"]) == (2, 1, "spark")


def test_the_resource_gives_ops_its_options_and_a_session_with_the_datasets(write, store):
    store.ingest(write("a.csv", "id\n7\n"), "orders")
    options = {"spark": {"master": "local[1]", "sql.session.timeZone": "Asia/Tokyo"}}
    definitions = build_definitions(
        [Declaration(name="a", source="a.csv")], spark=Spark(spark_config=options)
    )

    @dg.asset
    def seen(spark: Spark, catalog: IcebergCatalog, object_store: ObjectStore):
        row = spark.spark_session.sql("SELECT id, current_timezone() FROM orders").first()
        return *row, catalog.open(object_store).settings.spark_master

    run = dg.materialize([seen], resources=definitions.resources)

    assert run.output_for_node("seen") == (7, "Asia/Tokyo", "local[1]")


def test_the_io_manager_stores_and_loads_the_partitions_of_spark_frames(store):
    from pyspark.sql import DataFrame

    cells = dg.MultiPartitionsDefinition(
        {
            "day": dg.DailyPartitionsDefinition("2024-03-01"),
            "shop": dg.StaticPartitionsDefinition(["1", "2"]),
        }
    )
    alike = {"partitions_def": cells, "metadata": {"partition_expr": {"day": "at", "shop": "shop"}}}

    @dg.asset(**alike)
    def sales(context) -> pa.Table:
        key = context.partition_key.keys_by_dimension
        return pa.table({"at": [date.fromisoformat(key["day"])], "shop": [int(key["shop"])]})

    @dg.asset(**alike)
    def counted(sales: DataFrame) -> DataFrame:
        return sales.selectExpr("*", "count(*) OVER () AS n")

    for key in ("2024-03-01|1", "2024-03-01|2", "2024-03-02|1"):
        resources = {"io_manager": OdvsIOManager(branch="try")}
        dg.materialize([sales, counted], resources=resources, partition_key=key)

    rows = store.read("counted@try").to_arrow().to_pylist()
    assert sorted((r["at"].day, r["shop"], r["n"]) for r in rows) == [
        (1, 1, 1),
        (1, 2, 1),
        (2, 1, 1),
    ]
    provenance = store.info("counted@try").provenance
    assert (provenance["engine"], store.info("counted").rows) == ("spark", 0)
    assert [read["dataset"] for read in provenance["derivation"]["inputs"]] == ["sales"]


def test_the_local_engine_neither_starts_nor_imports_spark(write):
    write("a.csv", "id\n1\n")
    code = (
        "import sys, odvs, odvs_assets.definitions as d; d.defs(); store = odvs.open();"
        "store.ingest('a.csv', 'a', contract={'columns': [{'name': 'id', 'min_value': 0}]});"
        "store.sql('FROM a').to_arrow(); store.table.alter('a', add_columns=['b:long']);"
        "sys.exit('pyspark' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
