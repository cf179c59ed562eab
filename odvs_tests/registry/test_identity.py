"""Registering: identity, secrets, schema detection and the event."""

import gzip
import io
import json
import random
import re

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openlineage.client.naming import dataset as official

import odvs
from odvs.catalog import EntryConflictError
from odvs.lineage.naming import identify, public_source
from odvs_tests.lineage.conftest import collector, own_configuration, server
from odvs_tests.registry.entries import commit, external, names, on_each_database
from odvs_tests.services import PASSWORD
from odvs_tests.sources.locations.servers import Reply

__all__ = ["collector", "own_configuration", "server"]

CSV = b"Order ID,price,day\n" + b"".join(
    b"%d,%d.5,2024-03-01\n" % (n, n * 7919 % 100_003) for n in range(400_000)
)
COLUMNS = [("Order ID", "long"), ("price", "double"), ("day", "date")]


def columns(entry):
    return [(field.name, field.type) for field in entry.schema_fields]


def parquet():
    sink, noise = io.BytesIO(), random.Random(0).randbytes(4 << 20)
    pq.write_table(pa.table({"id": [1], "blob": [noise]}), sink)
    return sink.getvalue()


def in_ranges(content, sent):
    def reply(request):
        start, end = map(int, re.findall(r"\d+", request.headers["Range"]))
        sent.append(len(part := content[start : end + 1]))
        return Reply(part, 206, {"Content-Range": f"bytes {start}-{end}/{len(content)}"})

    return reply


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        (official.Hive("h", "10000", "d", "t"), ["hive://H/d.t", "jdbc:hive2://h:10000/d/t;a=b"]),
        (official.DB2("h", "6789", "d", "s", "t"), ["jdbc:db2://h/d.s.t"]),
        (official.Teradata("h", "1025", "d", "t"), ["teradata://h/d.t"]),
        (official.Oracle("h", "1521", "d", "s", "t"), ["oracle://ann:hunter2@h/d.s.t"]),
        (official.HDFS("h", "8020", "/a"), ["hdfs://H/a/", "hdfs://h:8020/a"]),
        (official.BigQuery("p", "d", "t"), ["bigquery://p/d.t", "bigquery://p.d.t"]),
        (
            official.Redshift("c", "eu-west-1", "5439", "d", "public", "t"),
            ["jdbc:redshift://C.x1y2.eu-west-1.redshift.amazonaws.com/d.t?PWD=hunter2"],
        ),
        (
            official.Snowflake("org", "acc", "D", "S", "T"),
            [
                "snowflake://ORG-ACC/d.s.t",
                'jdbc:snowflake://org-acc.snowflakecomputing.com/D/s/"T"',
            ],
        ),
        (
            official.Athena("eu-west-1", "c", "d", "t"),
            ["awsathena://k:hunter2@athena.eu-west-1.amazonaws.com:443/c.d.t"],
        ),
        (official.AWSGlue("eu-west-1", "12", "d", "t"), ["arn:aws:glue:eu-west-1:12:table/d/t"]),
        (official.ABFSS("b", "a", "t"), ["abfss://b@a.dfs.core.windows.net/t?sig=hunter2"]),
    ],
)
def test_names_agree_with_openlineages_own_classes_and_hold_no_secret(expected, spellings):
    public = list(map(public_source, spellings))
    assert set(map(identify, spellings + public)) == {
        (expected.get_namespace(), expected.get_name())
    }
    assert "hunter2" not in repr(public)


@on_each_database
@pytest.mark.parametrize(
    ("first", "second", "node"),
    [
        ("s3://raw-data/telco.csv", "s3a://raw-data/telco.csv", "s3://raw-data:telco.csv"),
        (
            "jdbc:postgresql://host:5432/db.schema.table",
            "postgres://HOST/db.schema.table",
            "postgres://host:5432:db.schema.table",
        ),
    ],
)
def test_two_spellings_of_a_source_are_one_dataset(registry, first, second, node):
    entry = external(registry, "First", source=first)
    assert (entry.source, entry.openlineage_node_id) == (first, f"dataset:{node}")
    with pytest.raises(EntryConflictError, match=r'"First"(.|\n)*registry edit') as refused:
        external(registry, "Second", source=second)
    assert refused.value.entry == registry.lookup(second) == registry.info(str(entry.id)) == entry
    other = external(registry, "Other")
    with pytest.raises(EntryConflictError, match="First"):
        registry.edit(other.id, source=second)


@pytest.mark.parametrize(
    "source",
    [
        "jdbc:teradata://host/database=d,password=hunter2",
        "mssql://host/d.s.t;password=hunter2",
        "jdbc:mysql://ann:hunter2;x@host/d.t",
        "jdbc:sqlserver://host;databaseName=d;password=hunter2",
        "s3://a/\0",
        " ",
    ],
)
def test_a_source_that_names_no_dataset_is_refused_without_its_password(registry, source):
    with pytest.raises(odvs.InputError) as refused:
        external(registry, "t", source=source)
    assert "hunter2" not in str(refused.value)
    assert registry.list().total == 0


def test_external_and_versioned_datasets_share_their_names(store, registry):
    commit(store, "Ours", n=[1])
    external(registry, "Theirs")
    with pytest.raises(EntryConflictError, match="versioned"):
        external(registry, "ours")
    with pytest.raises(odvs.RejectedError, match="external"):
        commit(store, "theirs", n=[1])
    assert (store.datasets(), names(registry.list(external=True))) == (["ours"], ["Theirs"])


@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", CSV), ("a.csv.gz", gzip.compress(CSV, 1))], ids=["plain", "gz"]
)
def test_a_text_file_is_detected_from_its_start(registry, site, name, content):
    site.pages[f"/{name}"] = in_ranges(content, sent := [])
    assert columns(registry.register("t", f"{site.url}/{name}")) == COLUMNS
    assert sum(sent) < len(content) / 2


def test_parquet_is_detected_from_its_footer(registry, site):
    site.pages["/a"] = in_ranges(content := parquet(), sent := [])
    assert columns(registry.register("t", f"{site.url}/a")) == [("id", "long"), ("blob", "binary")]
    assert sum(sent) < len(content) / 4


def test_detection_from_a_server_without_ranges_a_folder_and_a_json_array(registry, site, write):
    site.pages["/a.parquet"] = Reply(parquet())
    assert len(registry.register("a", f"{site.url}/a.parquet").schema_fields) == 2
    write("folder/a.csv", CSV[:2000].rpartition(b"\n")[0])
    assert columns(registry.register("b", "folder")) == COLUMNS
    path = write("c.json", json.dumps([{"n": 1, "text": "x" * 2000}] * 1000, indent=1))
    assert columns(registry.register("c", path)) == [("n", "long"), ("text", "string")]
    assert registry.lookup("./c.json").source == str(path)


def test_detection_from_minio(minio, registry):
    bucket = minio.new_bucket()
    minio.client.put_object(Bucket=bucket, Key="a.csv", Body=CSV)
    minio.client.put_object(Bucket=bucket, Key="b/0.parquet", Body=parquet())
    assert columns(registry.register("a", f"s3a://{bucket}/a.csv")) == COLUMNS
    assert columns(registry.register("b", f"s3://{bucket}/b/"))[0] == ("id", "long")
    assert "no object" in registry.register("c", f"s3://{bucket}/c.csv").warnings[0]


def test_postgres_is_asked_with_a_password_that_is_stored_nowhere(postgres, collector, store, cli):
    uri = postgres.new_database()
    with psycopg.connect(uri) as connection:
        connection.execute("CREATE TABLE f (gone int, id bigint, price numeric(8,2), tags text[])")
        connection.execute("ALTER TABLE f DROP gone; COMMENT ON COLUMN f.price IS 'In euros'")
    options = "--description", "Features", "--tags", "ml", "--publisher", "Data team", "--json"
    outcome = cli("registry", "register", "--dataset", "f", "--source-uri", f"{uri}.f", *options)
    entry = store.registry.info("f")
    assert columns(entry) == [("id", "bigint"), ("price", "numeric(8, 2)"), ("tags", "text[]")]
    assert (entry.column_descriptions, outcome.err) == ({"price": "In euros"}, "")

    [event] = map(json.loads, collector.bodies)
    dataset, facets = event["dataset"], event["dataset"]["facets"]
    assert event["schemaURL"].endswith("/DatasetEvent")
    assert dataset["namespace"] == f"postgres://127.0.0.1:{postgres.port}"
    assert dataset["name"] == f"{uri.rpartition('/')[2]}.public.f"
    assert facets["schema"]["fields"][1]["description"] == "In euros"
    assert facets["documentation"]["description"] == "Features"

    stored = [path.read_bytes() for path in store.settings.home.rglob("*") if path.is_file()]
    assert stored
    assert PASSWORD not in repr([stored, outcome, event])
    vetted = store.registry.register("g", f"{uri}.g?hostaddr=127.0.0.1", vet=lambda _: None)
    assert "not allowed" in vetted.warnings[0]


def test_detection_finds_the_same_relation_as_an_ingest(postgres, store):
    uri = postgres.new_database()
    with psycopg.connect(uri) as connection:
        connection.execute("CREATE SCHEMA shop; CREATE MATERIALIZED VIEW shop.m AS SELECT 1 AS n")
        connection.execute(f'ALTER DATABASE "{connection.info.dbname}" SET search_path = shop')

    assert columns(store.registry.register("m", f"{uri}.m")) == [("n", "integer")]


@pytest.mark.parametrize(
    "source",
    [
        "postgres://ann:hunter2@127.0.0.1:{port}/db.t",
        "http://ann:hunter2@127.0.0.1:{port}/a.csv?token=hunter2",
        "mysql://ann:hunter2@127.0.0.1:{port}/db.t",
        "absent.csv",
    ],
)
def test_a_source_out_of_reach_is_registered_with_a_warning(registry, closed_port, source):
    entry = registry.register("t", source.format(port=closed_port))
    assert "not detected" in entry.warnings[0]
    assert registry.info("t").schema_fields == ()
    assert "hunter2" not in repr([entry, registry.dump()])


def test_vetting_sees_redirects_and_links_before_they_are_opened(registry, site, other_site, write):
    def vet(address):
        if not address.startswith((site.url, str(allowed))):
            raise odvs.InputError("Not allowed")

    allowed = write("allowed/a.csv", "n\n1\n").parent
    (allowed / "link.csv").symlink_to(write("private.csv", "n\n1\n"))
    site.pages["/a.csv"] = Reply(status=302, headers={"Location": f"{other_site.url}/a.csv"})
    for source in (f"{site.url}/a.csv", other_site.url, "allowed/link.csv", "private.csv"):
        with pytest.raises(odvs.InputError, match="Not allowed"):
            registry.register("t", source, vet=vet)
    registry.register("unopened", other_site.url, detect=False)
    assert columns(registry.register("t", "allowed/a.csv", vet=vet)) == [("n", "long")]
    assert (other_site.requests, names(registry.list())) == ([], ["t", "unopened"])
