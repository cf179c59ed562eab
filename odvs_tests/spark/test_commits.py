"""What a commit on Spark promises beside its rows."""

import os
import pickle
import random

import duckdb
import pyarrow as pa
import pytest
import xlsxwriter

import odvs
from odvs import steps
from odvs.engines.spark.cluster import Cluster, PersistedBlocks
from odvs.storage.write.commit import Committer
from odvs_tests.services import on
from odvs_tests.spark.twins import verdict
from odvs_tests.stock_readers import assert_read_alike


def events(count, edited=()):
    chance = random.Random(1)
    rows = (f"{n},{chance.getrandbits(128):x},{int(n in edited)}\n" for n in range(count))
    return "id,token,flag\n" + "".join(rows)


def stored_files(store):
    return {path for path in (store.settings.home / "warehouse").rglob("*") if path.is_file()}


def test_the_rows_stay_on_the_executors_and_only_the_change_is_stored(write, monkeypatch):
    store, arrived = odvs.open(memory_limit="32MB"), []

    def measuring(usual):
        def measured(*arguments):
            arrived.append(len(pickle.dumps(answer := usual(*arguments))))
            return answer

        return measured

    for owner, name in (Cluster, "collect"), (PersistedBlocks, "fetch"):
        monkeypatch.setattr(owner, name, measuring(getattr(owner, name)))
    old, new = (
        write("a.csv", events(120_000)),
        write("b.csv", events(120_000, range(0, 120_000, 100))),
    )
    contract = {"columns": [{"name": "token", "unique": True, "regex_pattern": "[0-9a-f]+"}]}
    options = {"engine": "spark", "skip_benchmark": True}

    first = store.ingest(old, "t", version="v1", key=["id"], contract=contract, **options)
    second = store.ingest(new, "t", version="v2", **options)
    changes = store.diff("t@v1", "t@v2", engine="spark")

    assert (second.changed, changes.changed_cells) == (1200, 1200)
    assert sum(arrived) < old.stat().st_size / 20
    assert second.bytes_written < first.bytes_written / 40
    assert store.info("t@v1").data_files > 1
    assert store.read("t@v1").to_arrow()["id"].to_pylist() == list(range(120_000))
    assert store.verify("t@v2").faults == []


@on("stack", "rest")
def test_engines_take_turns_on_one_table(backend, store, write):
    flagged, expected = set(), {}
    for number, engine in enumerate(["spark", "local", "spark"]):
        flagged |= {number * 7}
        source = write("a.csv", events(50, flagged))
        result = store.ingest(source, "t", version=f"v{number}", key=["id"], engine=engine)
        assert (result.changed, store.info("t").provenance["engine"]) == (min(number, 1), engine)
        expected[f"v{number}"] = sorted(flagged)
    store.sql("UPDATE t SET flag = 1 WHERE id = 49", engine="spark")
    store.tag("t", "v3")

    for version, ids in (expected | {"v3": [0, 7, 14, 49]}).items():
        frame = store.read(f"t@{version}", columns=["flag", "id"]).to_spark()
        assert sorted(row.id for row in frame.where("flag = 1").collect()) == ids
        assert_read_alike(store, "t", version)
    shown = store.sql("SET", engine="spark").to_pandas().to_string()
    assert "secret-of-tests" not in shown
    assert "sub=odvs-tests" not in shown


def test_a_spark_version_keeps_its_order_through_upkeep_and_travel(store, write, tmp_path):
    for number in range(6):
        source = write("a.csv", events(40, range(0, 5 * number, 5)))
        store.ingest(
            source, "t", version=f"v{number}", key=["id"], engine="spark", skip_benchmark=True
        )
    rows = {n: store.read(f"t@v{n}").to_arrow() for n in (2, 5)}
    assert rows[5]["id"].to_pylist()[-5:] == [0, 5, 10, 15, 20]
    assert store.info("t@v5").delete_files < store.info("t@v4").delete_files
    assert store.ingest(source, "t", version="v5").status == "unchanged"
    assert store.ingest(source, "t", engine="spark").status == "unchanged"

    store.compact("t")
    assert store.read("t").to_arrow() == rows[5]
    store.restore("t@v2")
    assert store.read("t").to_arrow() == rows[2]
    store.gc(now=True)
    clone = odvs.open(tmp_path / "clone")
    for each in (store, clone):
        each.remote_add("origin", tmp_path / "remote")
    store.push("t")
    clone.pull("t")
    assert {n: clone.read(f"t@v{n}").to_arrow() for n in rows} == rows


def test_a_failed_commit_leaves_nothing_and_a_beaten_one_tries_again(store, write, monkeypatch):
    store.ingest(write("a.csv", events(9)), "t", key=["id"])
    before, source, publish = (
        stored_files(store),
        write("b.csv", events(12, [1])),
        Committer.commit,
    )

    def fail(*_):
        assert len(stored_files(store) - before) == 2
        raise OSError("No space left on device")

    monkeypatch.setattr(Committer, "commit", fail)
    with pytest.raises(odvs.StorageError, match="No space"):
        store.ingest(source, "t", version="v2", engine="spark")
    assert stored_files(store) == before

    def overtaken(*arguments):
        monkeypatch.setattr(Committer, "commit", publish)
        store.ingest(write("c.csv", events(10)), "t")
        return publish(*arguments)

    monkeypatch.setattr(Committer, "commit", overtaken)
    assert store.ingest(source, "t", version="v2", engine="spark").added == 2
    assert [entry.rows for entry in store.log("t@v2")] == [12, 10, 9]


def test_dicts_and_a_relation_are_committed_at_a_given_time(store):
    dataset, relation = store.dataset("a"), duckdb.connect().sql("SELECT 2::BIGINT AS id, 'b' AS s")
    dataset.commit(
        [{"id": 1}, {"id": 2, "s": "a"}], key=["id"], engine="spark", committed_at="2019-03-01"
    )
    dataset.commit(relation, incremental=True, engine="spark")

    assert store.read("a").to_arrow().to_pydict() == {"id": [1, 2], "s": [None, "b"]}
    assert store.read("a@2020-01-01").to_arrow()["s"].to_pylist() == [None, "a"]


def test_a_dataframe_is_committed_where_it_is(store):
    spark = store.spark()
    query = (
        "SELECT id, named_struct('a', array(id)) AS s, TIMESTAMP_NTZ '2024-01-01' AS t, NULL AS n"
    )
    frame = spark.sql(f"{query}, CAST(id AS tinyint) AS `a.b` FROM range(0, 5, 1, 3)")

    found = verdict(lambda: store.dataset("a").commit(frame))

    assert found | {"dataset": "b", "table": "b"} == verdict(
        lambda: store.dataset("b").commit(frame, engine="local")
    )
    assert store.read("a").to_arrow() == store.read("b").to_arrow()
    assert store.info("a").provenance["engine"] == "spark"
    assert store.dataset("a").commit(frame.limit(0), allow_shrink=True).removed == 5
    with pytest.raises(odvs.RejectedError, match="row 1 of the frame and row 3 of the frame"):
        store.dataset("c").commit(frame.selectExpr("id", "id % 2 AS k"), key=["k"])
    with pytest.raises(odvs.InputError, match="boom"):
        store.dataset("c").commit(frame.selectExpr("id", "raise_error('boom') AS k"))


def test_keys_and_constraints_are_checked_alike(twins, scatter, write):
    scatter(200)
    for store in (twins.local, twins.spark):
        store.dataset("kinds").commit(pa.table({"code": [0.0, 1.0, 2.0]}))
        store.ingest(write("a.csv", "id,kind,n\n1,1,1\n"), "t")
        foreign = {"columns": ["kind"], "dataset": "kinds", "references": ["code"]}
        store.registry.constrain(
            "t",
            primary_key=["id"],
            unique=[["kind", "n"]],
            foreign_keys=[foreign],
            checks=["n < 25"],
        )
    bad = "".join(f"{n % 28},{n % 4},{n % 26}\n" for n in range(60))

    assert "breaks 4 constraints" in twins.refusal(write("b.csv", f"id,kind,n\n{bad}"))
    with pytest.raises(odvs.ContractError, match='of "t" would be left with no match'):
        twins.spark.ingest(write("kinds.csv", "code\n0.0\n2.0\n"), "kinds", engine="spark")


def test_what_spark_cannot_read_is_refused_with_the_remedy(cli, write, store):
    with xlsxwriter.Workbook("book.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["id", 1])
    os.link("book.xlsx", "book.dat")
    write("bad.csv", 'id,text\n1,"open\n2,b\n')

    def refusal(source, engine):
        outcome = cli("ingest", "--source", source, "--dataset-name", "t", "--engine", engine)
        assert outcome.status == 2
        return outcome.err

    assert "--engine local" in refusal("book.xlsx", "spark")
    assert "--engine local" in refusal("book.dat", "spark")
    for source in ("bad.csv", "missing.csv"):
        assert refusal(source, "spark") == refusal(source, "local")
    assert store.datasets() == []


def test_a_saved_batch_is_loaded_in_its_own_process_alone(store, write, tmp_path):
    job = store.dataset("t").job(write("a.csv", events(3)), engine="spark")
    steps.transform(job, steps.ingest(job)).save(tmp_path / "staged")

    assert steps.commit(job, steps.Batch.load(tmp_path / "staged")).rows == 3
    with pytest.raises(odvs.NotFoundError, match="one process"):
        steps.Batch.load(tmp_path / "staged")


def test_a_rewrite_of_the_files_by_spark_is_neither_news_nor_a_step(store):
    dataset = store.dataset("d")
    for number in (1, 2):
        dataset.commit(pa.table({"id": [number]}), incremental=True)
    frame = store.read("d").to_pandas()
    rewrite = "CALL system.rewrite_data_files(table => 'd', options => map('rewrite-all', 'true'))"
    odvs.open().sql(rewrite, engine="spark").to_arrow()
    assert len(store.log("d")) == 3

    assert dataset.commit(frame.assign(id=[1, 5])).status == "committed"
    for _ in range(2):
        store.undo("d")

    assert store.read("d").to_arrow()["id"].to_pylist() == [1]
