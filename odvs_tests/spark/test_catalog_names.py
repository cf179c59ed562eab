"""A catalog that Java's JdbcCatalog made under its own name, with Spark and the local engine."""

import pytest

import odvs
from odvs_tests.storage.catalog.conftest import ids, rows


def test_both_engines_share_the_tables_of_java_s_catalog(spark, tmp_path):
    java, lake = odvs.open().spark().newSession(), tmp_path / "lake"
    options = {"type": "jdbc", "uri": f"jdbc:sqlite:{tmp_path}/java.db", "warehouse": str(lake)}
    java.conf.set("spark.sql.catalog.prod", "org.apache.iceberg.spark.SparkCatalog")
    for name, value in options.items():
        java.conf.set(f"spark.sql.catalog.prod.{name}", value)
    java.sql("CREATE TABLE prod.sales.Orders USING iceberg AS SELECT 1L AS id")

    team = {"catalog_name": "prod", "catalog_uri": f"sqlite:///{tmp_path}/java.db"}
    store = odvs.open(**team)
    store.tag("sales.Orders", "v1")
    store.dataset("sales.Orders").commit(rows(1, 2))
    store.registry.constrain("sales.Orders", checks=["id < 10"])
    store.sql("INSERT INTO sales.orders VALUES (3)", engine="spark")
    with pytest.raises(odvs.RejectedError):
        store.sql("INSERT INTO prod.sales.Orders VALUES (30)", engine="spark")
    query = "SELECT * FROM sales.Orders UNION ALL SELECT * FROM sales.`Orders@v1`"
    assert ids(store.sql(query, engine="spark")) == [1, 1, 2, 3]

    create = "CREATE TABLE sales.made AS SELECT 4L AS id"
    with pytest.raises(odvs.RejectedError, match="Spark would use"):
        store.sql(create, engine="spark")
    odvs.open(catalog_warehouse=str(lake), **team).sql(create, engine="spark")
    store.dataset("sales.local").commit(rows(5))
    assert [row.id for row in java.table("prod.sales.local").collect()] == [5]
    assert len(list(lake.glob("sales/*"))) == 3
    assert [row[0] for row in java.sql("SHOW NAMESPACES IN prod").collect()] == ["sales"]
