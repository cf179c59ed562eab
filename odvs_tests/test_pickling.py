"""Stores, datasets and versions as pickles: the same data in another process, and no secret."""

import copy
import multiprocessing
import os
import pickle
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow as pa
import pytest

import odvs
from odvs.engines.spark.configuration import session_options
from odvs.orchestration import Window
from odvs_tests.services import ACCESS_KEY, PASSWORD, SECRET_KEY, TOKEN, on, on_every_backend

ROWS = {"id": [1, 2], "text": ["a row's text", "b"]}
SECRET = "planted"
PLANTED = {
    "AWS_ACCESS_KEY_ID": SECRET,
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "ODVS_API_TOKEN": SECRET,
    "ODVS_CATALOG_TOKEN": SECRET,
    "ODVS_CATALOG_OAUTH_URI": f"http://127.0.0.1/token?key={SECRET}",
    "ODVS_ALLOWED_SOURCES": f"postgresql://me:{SECRET}@127.0.0.1/sales",
    "ODVS_DAGSTER_URL": f"http://127.0.0.1/?key={SECRET}",
    "ODVS_SPARK_CONF": f"spark.harmless.name={SECRET}",
    "MARQUEZ_URL": f"http://me:{SECRET}@127.0.0.1",
    "OPENLINEAGE_DISABLED": "true",
    "OPENLINEAGE_API_KEY": SECRET,
    "HF_TOKEN": SECRET,
}


def sent(value):
    return pickle.loads(pickle.dumps(value))


def commit(store, columns=ROWS, **options):
    return store.dataset("t").commit(pa.table(columns), **options)


def rows(version):
    return version.to_arrow().to_pydict()


def read_and_commit(store, dataset, version):
    dataset.commit(pa.table({"id": [9], "text": ["z"]}), incremental=True)
    return store.datasets(), rows(version), store.read("t")


@on("folder", "stack")
def test_a_spawned_process_opens_the_same_store(backend, monkeypatch, tmp_path):
    relative = {"catalog_uri": "sqlite:///catalog.db"} if backend == "folder" else {}
    store = odvs.open("relative", iceberg_db="team", **relative)
    commit(store, key=["id"])
    task = pickle.dumps((store, store.dataset("t"), store.read("t", columns=["text"])))
    (tmp_path / "elsewhere").mkdir()
    with monkeypatch.context() as patch:
        patch.chdir("elsewhere")
        for name in ("ODVS_HOME", "ODVS_ICEBERG_DB", "ODVS_S3_BUCKET", "ODVS_CATALOG_NAME"):
            patch.setenv(name, "other")
        patch.setenv("ODVS_REGISTRY_URI", "sqlite:///other.db")
        if backend == "stack":
            patch.setenv("ODVS_CATALOG_URI", os.environ["ODVS_CATALOG_URI"] + "_other")
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            names, read, head = pool.apply(read_and_commit, pickle.loads(task))

    assert (names, read) == (["t"], {"text": ROWS["text"]})
    assert rows(head)["id"] == rows(store.read("t"))["id"] == [1, 2, 9]
    assert store.registry.list().entries[0].rows == 3
    assert not list((tmp_path / "elsewhere").iterdir())


@on_every_backend
def test_no_pickle_or_table_holds_a_secret(backend, monkeypatch):
    for name, value in PLANTED.items():
        monkeypatch.setenv(name, os.environ.get(name, value))
    store = odvs.open()
    result, version = commit(store), store.read("t")
    frames = [version.to_pandas(), version.to_arrow(), store.sql("FROM t").to_pandas()]
    store.dataset("t").commit(frames[0])
    store.registry.list(), store.pipelines.dispatcher, store.table.list()
    handles = [store, store.dataset("t"), version, store.table, store.registry, store.pipelines]
    results = [
        result,
        store.log("t"),
        store.info("t"),
        store.table.info("t"),
        store.registry.list(),
    ]

    pages = "".join(value._repr_html_() for value in (version, *results))
    everything = pickle.dumps([handles, frames, results]) + pages.encode()

    for secret in (SECRET, ACCESS_KEY, SECRET_KEY, PASSWORD, TOKEN):
        assert secret.encode() not in everything
    assert len(pickle.dumps(version)) < 2000
    assert b"a row's text" not in pickle.dumps(version)
    assert rows(sent(version)) == ROWS
    for holds_tables in (store.diff("t", "t"), store.blame("t"), store.sql("FROM t")):
        with pytest.raises(TypeError, match="cannot be pickled"):
            pickle.dumps(holds_tables)


@pytest.mark.parametrize(
    "settings",
    [
        {"catalog_uri": f"postgresql://me:{SECRET}@127.0.0.1/db"},
        {"registry_uri": f"postgres://127.0.0.1/db?password={SECRET}&sslpassword={SECRET}"},
        {"catalog_uri": "postgresql://127.0.0.1/db?oauth_client_secret=" + SECRET},
        {"catalog_uri": f"http://127.0.0.1/?key={SECRET}", "catalog_credential": f"id:{SECRET}"},
        {"s3_endpoint_url": f"http://127.0.0.1/?key={SECRET}", "aws_session_token": SECRET},
    ],
)
def test_secrets_given_to_open_stay_in_copies_alone(settings):
    store = odvs.open(**settings)

    assert SECRET.encode() not in pickle.dumps(store)
    assert copy.copy(store).settings == copy.deepcopy(store).settings == store.settings


def test_copies_of_a_version_keep_the_keys(minio_server):
    store = odvs.open(
        s3_bucket=minio_server.unused_bucket(),
        s3_endpoint_url=minio_server.endpoint,
        aws_access_key_id=ACCESS_KEY,
        aws_secret_access_key=SECRET_KEY,
    )
    commit(store)

    assert rows(copy.deepcopy(store.read("t"))) == rows(copy.copy(store.read("t"))) == ROWS
    assert rows(copy.deepcopy(store).read("t")) == ROWS


@pytest.mark.parametrize("own_endpoint", ["", "http://127.0.0.1:1"])
def test_s3_keys_go_only_to_their_own_server(stack, minio, monkeypatch, own_endpoint):
    commit(store := odvs.open())
    version = sent(store.read("t"))
    # These keys would be let in, if they were sent.
    monkeypatch.setenv("S3_ENDPOINT_URL", own_endpoint)

    with pytest.raises(odvs.InputError, match=f"no S3 keys for {minio.endpoint}"):
        version.to_arrow()
    with pytest.raises(odvs.InputError, match="no S3 keys"):
        session_options(sent(store).settings)


def test_missing_s3_keys_are_named(stack, monkeypatch):
    commit(store := odvs.open())
    monkeypatch.delenv("AWS_ACCESS_KEY_ID"), monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")

    with pytest.raises(odvs.StorageError, match=r"(?s)no credentials.*AWS_ACCESS_KEY_ID"):
        sent(store).read("t")


def test_a_store_in_a_folder_needs_no_s3_keys(monkeypatch, closed_port):
    commit(store := odvs.open(s3_endpoint_url=f"http://127.0.0.1:{closed_port}"))

    assert rows(sent(store).read("t")) == ROWS
    with pytest.raises(odvs.InputError, match="no S3 keys"):
        sent(store).ingest("s3://bucket/a.csv", "t")


@pytest.mark.parametrize(
    ("uri", "environment"),
    [
        ("postgresql://me:pw@127.0.0.1:1/db", {}),
        (
            "postgresql://me:pw@127.0.0.1:1/db",
            {"ODVS_CATALOG_URI": "postgresql://me:x@127.0.0.1:2"},
        ),
        ("postgresql://me@127.0.0.1:1/db", {"PGHOST": "127.0.0.2", "PGPASSWORD": "x"}),
        (
            "http://127.0.0.1:1",
            {"ODVS_CATALOG_URI": "http://127.0.0.1:2", "ODVS_CATALOG_TOKEN": "x"},
        ),
    ],
)
def test_a_login_for_another_server_counts_as_missing(uri, environment, monkeypatch):
    store = sent(odvs.open(catalog_uri=uri, catalog_token="token"))
    for name, value in environment.items():
        monkeypatch.setenv(name, value)

    assert repr(sent(store)).startswith("<Store /")
    with pytest.raises(odvs.InputError, match=r"(?s)holds no secrets.*127.0.0.1:1.*CATALOG_URI"):
        store.datasets()


def test_the_receiver_brings_its_login_and_keeps_the_database(monkeypatch):
    store = odvs.open(catalog_uri="postgresql://me:pw@127.0.0.1/db?options=-csearch_path%3Da")
    own = "postgres://you:p%40ss@127.0.0.1:5432/other?sslmode=verify-full&options=-csearch_path%3Db"
    monkeypatch.setenv("ODVS_REGISTRY_URI", own)

    settings = sent(store).settings

    assert settings.registry_uri is None
    assert settings.catalog_uri == (
        "postgresql://you:p%40ss@127.0.0.1:5432/db?options=-csearch_path%3Da&sslmode=verify-full"
    )


def test_an_open_rest_catalog_gets_no_token_of_another(monkeypatch):
    store = odvs.open(catalog_uri="http://127.0.0.1:1")
    monkeypatch.setenv("ODVS_CATALOG_URI", "http://127.0.0.1:2")
    monkeypatch.setenv("ODVS_CATALOG_TOKEN", SECRET)
    monkeypatch.setenv("ODVS_SPARK_CONF", f"spark.sql.catalog.odvs.token={SECRET}")

    options = session_options(sent(store).settings)

    assert options["spark.sql.catalog.odvs.uri"] == "http://127.0.0.1:1"
    assert SECRET not in options.values()


def test_pyicebergs_configuration_never_leads_to_another_store(monkeypatch, tmp_path):
    commit(in_home := odvs.open(catalog_name="lake"))
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__URI", f"sqlite:///{tmp_path}/lake.db")
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__WAREHOUSE", str(tmp_path / "lake"))
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__ANY_NAME", SECRET)
    commit(configured := odvs.open(catalog_name="lake"), {"id": [7]})

    assert SECRET.encode() not in pickle.dumps(configured)
    assert rows(sent(in_home).read("t")) == ROWS
    assert rows(sent(configured).read("t")) == {"id": [7]}
    for uri in (f"sqlite:///{tmp_path}/other.db", None):
        if uri:
            monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__URI", uri)
        else:
            for name in ("URI", "WAREHOUSE", "ANY_NAME"):
                monkeypatch.delenv(f"PYICEBERG_CATALOG__LAKE__{name}")
        with pytest.raises(odvs.InputError, match="another catalog here"):
            sent(configured).datasets()


def test_the_lock_file_and_a_memory_limit_go_along(store, monkeypatch):
    commit(store, version="v1")
    store.pin("t@v1")
    commit(store, {"id": [3], "text": ["c"]}, incremental=True)
    pickled = pickle.dumps(odvs.open(lock="odvs.lock", memory_limit="64MB"))
    monkeypatch.chdir(Path.home())

    assert rows(pickle.loads(pickled).read("t")) == ROWS
    assert pickle.loads(pickled).settings.memory_limit == 64_000_000


def test_a_version_outlasts_commits_and_renames(store):
    commit(store)
    # Another engine's alteration makes no snapshot, so the head is read in a later schema.
    with store._backend.catalog.load("t").raw.update_schema() as update:
        update.rename_column("id", "number")
    version = store.read("t", columns=["text", "number"])
    pickled = pickle.dumps(version)
    store.table.alter("t", rename_columns={"text": "words"}, allow_breaking=True)
    store.table.rename("t", "u")
    commit(store, {"other": [1]})

    again = sent(pickle.loads(pickled))

    assert (repr(again), again.schema) == (repr(version), version.schema)
    assert rows(again) == {"text": ROWS["text"], "number": ROWS["id"]}
    store.table.drop("u")
    with pytest.raises(odvs.NotFoundError, match="dropped"):
        pickle.loads(pickled).to_arrow()


def test_a_version_keeps_its_window(store):
    commit(store, {"day": [date(2024, 1, day) for day in (1, 2, 3)]})
    start, end = (datetime(2024, 1, day, tzinfo=UTC) for day in (2, 3))

    version = sent(store.read("t", window=Window("day", start, end)))

    assert rows(version) == {"day": [date(2024, 1, 2)]}
    assert "1 row," in version._repr_html_()


def test_a_version_is_read_until_gc_deletes_it(store):
    commit(store)
    commit(store, {"id": [5], "text": ["e"]}, branch="side")
    pickled = pickle.dumps(store.read("t@side"))
    store.branch("t", "side", delete=True, force=True)

    store.gc("t")
    assert rows(pickle.loads(pickled))["id"] == [5]
    store.gc("t", now=True)
    with pytest.raises(odvs.NotFoundError, match="expired"):
        pickle.loads(pickled).to_arrow()


def test_a_frame_from_an_unpickled_version_undoes_no_commit(store):
    commit(store, key=["id"])
    version, dataset = sent((store.read("t"), store.dataset("t")))
    commit(store, {"id": [3], "text": ["c"]}, incremental=True)

    with pytest.raises(odvs.RejectedError, match="has not read"):
        dataset.commit(version)
    with pytest.raises(odvs.RejectedError, match="has not read"):
        odvs.open().dataset("t").commit(version.to_pandas())
    dataset.commit(version.to_pandas()[1:], base=version)
    assert rows(store.read("t"))["id"] == [2, 3]


def test_an_unpickled_store_knows_what_the_sender_had_read(store):
    commit(odvs.open(), key=["id"])
    frame = sent(store.read("t").to_pandas())
    commit(store, {"id": [3], "text": ["c"]}, incremental=True)
    # The sender's own commit does not count.
    assert sent(store).dataset("t").commit(frame.copy(), dry_run=True).removed == 1
    commit(odvs.open(), {"id": [4], "text": ["d"]}, incremental=True)

    for dataset in (sent(sent(store)).dataset("t"), sent(store.dataset("t"))):
        with pytest.raises(odvs.RejectedError, match="1 commit that this store has not read"):
            dataset.commit(frame.copy())
    (receiver := sent(store)).read("t").to_arrow()
    assert receiver.dataset("t").commit(frame).status == "committed"
