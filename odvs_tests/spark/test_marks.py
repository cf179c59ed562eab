"""json, UUIDs, durations and nanoseconds on their way through Spark."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest

from odvs_tests.logical_types import INSTANT, UUIDS, all_of, commit_chat, commit_typed, typed_table

NAMES = ["id", "doc", "uid", "took", "wait", "seen"]


@pytest.fixture
def table(store):
    table = typed_table().select(NAMES).replace_schema_metadata()
    inside = [table[name].combine_chunks() for name in ("doc", "uid", "took")]
    table = table.append_column("all", pa.StructArray.from_arrays(inside, ["d", "u", "t"]))
    commit_typed(store, table, version="v1")
    return table


def in_order(version):
    table = version.to_arrow()
    return table.take(pa.array(table["id"].to_numpy().argsort()))


def test_a_frame_has_plain_types_and_a_commit_gives_the_true_ones_back(store, table):
    frame = store.read("typed").to_spark()

    row = frame.where("id = 1").first()
    store.dataset("copy").commit(frame.where("id > 0"))

    assert (row.uid, row.took, row.seen, row.wait) == (UUIDS[0], 1_500_000_001, INSTANT, 61)
    assert in_order(store.read("copy")).equals(table)
    assert store.dataset("typed").commit(frame).status == "unchanged"


@pytest.mark.parametrize("name", ["typed", "`typed@v1`"])
def test_a_query_gives_back_the_types_of_what_it_passes_on(store, table, name):
    result = store.sql(
        f"""SELECT {name}.doc AS d, uid, took, took + 1 AS later, get_json_object(doc, '$.k') AS k
        FROM {name} WHERE uid = '{UUIDS[0]}'""",
        engine="spark",
    )

    assert result.to_dict()["rows"] == [
        {
            "d": {"k": "v", "n": 1.1},
            "uid": UUIDS[0],
            "took": "PT0H0M1.500000001S",
            "later": 1_500_000_002,
            "k": "v",
        }
    ]
    assert [read.dataset for read in result.inputs] == ["typed"]


def test_a_dataset_that_is_derived_from_json_has_the_same_values(store):
    commit_chat(store)

    store.dataset("d").commit(store.sql("SELECT id, content, tool FROM chat", engine="spark"))

    found = sorted(store.read("d").records(0, 3), key=lambda row: row["id"])
    assert found == store.read("chat", columns=["id", "content", "tool"]).records(0, 3)
    before = all_of(store, "chat")
    assert store.dataset("chat").commit(store.read("chat").to_spark()).status == "unchanged"
    assert all_of(store, "chat") == before


def test_a_pipeline_keeps_the_types_from_one_engine_to_the_other(store, table):
    def step(name, source, engine):
        return {"name": name, "engine": engine, "parameters": {"sql": f"SELECT * FROM {source}"}}

    steps = [step("a", "typed", "spark"), step("b", "a", "local"), step("c", "b", "spark")]
    store.pipelines.create({"name": "Copy", "steps": steps, "publishes": "copy"})

    assert store.pipelines.run("Copy").error is None

    exact = ["id", "doc", "uid", "seen"]
    assert in_order(store.read("copy")).select(exact).equals(table.select(exact))


def test_a_window_chooses_rows_by_their_nanoseconds(store):
    from odvs.ingest.window import Window
    from odvs.pipelines import execute
    from odvs.sql.query import FixedInput
    from odvs.versions.revisions import resolve

    start, end = (datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2))
    first, last = (int(edge.timestamp()) * 10**9 for edge in (start, end))
    times = pa.array([first - 1, first, last - 1, last], pa.timestamp("ns", "UTC"))
    store.dataset("t").commit(pa.table({"at": times}))
    fixed = FixedInput(resolve(store._backend.catalog, "t"), Window("at", start, end))

    assert sorted(row.at for row in execute.read_on_spark(store.settings, fixed).collect()) == [
        first,
        last - 1,
    ]


@pytest.mark.parametrize("by", [[], ["uid"], ["bucket(4, uid)"]])
def test_spark_finds_each_row_by_its_uuid(store, by):
    table = typed_table().select(["id", "uid"])
    inside = pa.StructArray.from_arrays([table["uid"].combine_chunks()], ["u"])
    commit_typed(store, table.append_column("s", inside), partition_columns=by)

    for number, text in enumerate(UUIDS, 1):
        for column in ("uid", "s.u"):
            found = store.spark().sql(f"SELECT id FROM typed WHERE {column} = '{text}'").collect()
            assert [row.id for row in found] == [number]


def test_spark_orders_uuids_as_their_text(store):
    commit_typed(store, typed_table().select(["id", "uid"]), partition_columns=["id"])

    found = store.spark().sql(f"SELECT id FROM typed WHERE uid > '{UUIDS[0]}'").collect()

    assert sorted(row.id for row in found) == [2, 3]
