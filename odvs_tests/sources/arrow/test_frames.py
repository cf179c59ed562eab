"""Lists of dicts, LazyFrames, DuckDB relations and Hugging Face datasets as frames."""

import json
import math
import subprocess
import sys
import zipfile
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import datasets
import odvs
from odvs import InputError
from odvs.storage.write.commit import Committer
from odvs_tests.releases import is_before

NOON = datetime(2020, 1, 2, 12)
CLASSES = datasets.ClassLabel(names=["cat", "dog"])
KINDS = {
    "list": lambda rows: rows,
    "lazy": pl.LazyFrame,
    "relation": lambda rows: duckdb.from_arrow(pa.Table.from_pylist(rows)),
    "dataset": datasets.Dataset.from_list,
}


def committed(store, frame, name="d"):
    store.dataset(name).commit(frame)
    return store.read(name).to_arrow()


def features(table):
    return datasets.Features.from_arrow_schema(table.schema)


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_each_kind_is_committed_added_and_merged(store, make):
    def rows(**values):
        return [{"id": key, "n": n} for key, n in values.items()]

    dataset = store.dataset("d")
    dataset.commit(make(rows(a=1, b=2)), key=["id"], version="v1")
    dataset.commit(make(rows(b=3, c=4)), incremental=True)
    dataset.commit(make(rows(a=9, b=2)), base="v1")
    assert store.read("d").to_arrow().to_pylist() == rows(a=9, b=3, c=4)


def test_python_values_come_back_equal(store):
    columns = {
        "long": [2**63 - 1, None, np.int8(-1)],
        "big": [2**64, -(10**37), 1],
        "number": [1, 2.5, 2**60],
        "decimal": [Decimal("1.50"), 700, Decimal("1E+5")],
        "bytes": [b"\xff", bytearray(b"a"), None],
        "date": [date(1, 1, 1), None, date(2020, 1, 2)],
        "time": [time(1, 2, 3, 4), None, time(0)],
        "moment": [NOON, None, datetime(9999, 1, 1)],
        "fine": [NOON, pd.Timestamp("2020-01-01 00:00:00.000000001"), None],
        "zones": [
            NOON.replace(tzinfo=timezone(timedelta(hours=2))),
            NOON.replace(tzinfo=UTC),
            None,
        ],
        "span": [timedelta(days=-1), timedelta(0), None],
        "uuid": [UUID(int=0), None, UUID(int=7)],
        "struct": [{"day": date(2020, 1, 2), "ids": [1, None]}, None, {"ids": [], "day": None}],
        "nothing": [None, None, None],
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    assert committed(store, rows).to_pydict() == columns


@pytest.mark.parametrize("make", [list, lambda rows: pd.DataFrame(rows, dtype=object)])
def test_zoned_times_keep_their_instants_after_pandera_has_set_its_variable(
    store, monkeypatch, make
):
    monkeypatch.setenv("PYARROW_IGNORE_TIMEZONE", "1")
    east, west = (NOON.replace(tzinfo=timezone(timedelta(hours=n))) for n in (2, -5))
    rows = [{"one": east, "two": at, "inside": {"at": at}} for at in (east, west)]

    assert committed(store, make(rows)).to_pylist() == rows


def test_later_keys_and_nan_are_kept(store):
    vector = np.array([0.1], "f4")
    table = committed(store, [{"a": None}, {"b": vector, "a": math.nan}, {}, {"a": pd.NA}])
    assert repr(table["a"].to_pylist()) == "[None, nan, None, None]"
    assert table["b"].to_pylist() == [None, vector.tolist(), None, None]
    assert table["b"].type.value_type == pa.float32()


def test_mixed_values_are_json_as_given(store):
    columns = {
        "kinds": [1, "1"],
        "truth": [True, 1],
        "rounded": [2**53 + 1, 0.5],
        "huge": [10**40, 1],
        "keys": [{"a": 1}, {"b": None}],
        "empty": [{}, {}],
        "inside": [[1, "a"], [{"a": [True]}]],
    }
    rows = [{name: values[at] for name, values in columns.items()} for at in range(2)]
    table = committed(store, rows)
    assert set(table.schema.types) == {pa.json_()}
    assert repr({n: list(map(json.loads, table[n].to_pylist())) for n in columns}) == repr(columns)


def test_an_increment_neither_gives_a_dict_keys_nor_unquotes_json(store):
    dataset = store.dataset("d")
    dataset.commit([{"v": {"a": 1}}])
    for value in [{"b": 2}, "[3]"]:
        dataset.commit([{"v": value}], incremental=True)
    assert store.read("d").to_pandas()["v"].tolist() == [{"a": 1}, {"b": 2}, "[3]"]


def test_rows_that_were_read_as_dicts_keep_their_types_while_they_fit(store):
    maps = pa.array([[("a", 1)], None, []], pa.map_(pa.string(), pa.int64()))
    vectors = pa.array([[0.1], [], None], pa.list_(pa.float32()))
    table = pa.table({"m": maps, "n": pa.array([1, 2, 3], pa.int32()), "v": vectors})
    rows = committed(store, table).to_pylist()
    assert store.dataset("d").commit(rows).status == "unchanged"
    rows[0] |= {"n": 2**40, "v": [0.1]}
    assert committed(store, rows).to_pylist() == rows


@pytest.mark.parametrize(
    ("fine", "odd"),
    [
        (date(2020, 1, 2), NOON),
        (NOON, NOON.replace(tzinfo=UTC)),
        ("a", b"a"),
        ("a", math.nan),
        ("a", "\ud83d"),
        (Decimal("0.1"), 0.1),
        (Decimal(1), Decimal("NaN")),
        (Decimal(10**30), Decimal("1E-20")),
        ({"a": NOON}, {"b": NOON}),
        (None, {1: 2}),
        (None, {1}),
        (None, time(1, tzinfo=UTC)),
    ],
    ids=ascii,
)
def test_what_no_type_holds_is_refused_with_its_row_and_key(store, fine, odd):
    with pytest.raises(InputError, match=r'row at index 2 has .* under the key "v"'):
        store.dataset("d").commit([{"v": value} for value in (fine, fine, odd, fine)])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "list is empty"),
        ([{}], "no columns"),
        ([{"a": 1}, (2,)], "index 1 is of type tuple"),
        ([{"a": 1}, {2: 3}], "index 1 has the key 2"),
        (datasets.DatasetDict(train=datasets.Dataset.from_dict({"a": [1]})), 'are "train"'),
        (datasets.Dataset.from_dict({"a": [1]}).to_iterable_dataset(), "without streaming"),
        (pl.LazyFrame({"a": [1]}).select("b"), "LazyFrame cannot be evaluated: ColumnNotFound"),
        (pl.LazyFrame({"a": ["x"]}).cast(pl.Int8), "LazyFrame cannot be evaluated"),
        (pl.scan_csv("missing.csv"), "LazyFrame cannot be evaluated"),
        (pl.LazyFrame({"a": [[1]]}, {"a": pl.List(pl.Int128)}), '"a" holds Int128'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_gives_no_table_is_refused(store, given, message):
    with pytest.raises(InputError, match=message):
        store.dataset("d").commit(given)
    assert store.datasets() == []


def test_a_list_imports_no_library_of_frames():
    script = (
        "import odvs, sys; odvs.open().dataset('d').commit([{'a': 1}]); "
        "assert not {'polars', 'datasets'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("rows", [0, 3_000])
def test_a_lazy_frame_equals_its_collected_frame(store, rows):
    n = pl.col("n")
    parts = [pl.LazyFrame({"n": part}) for part in np.array_split(np.arange(rows), 3)]
    lazy = pl.concat(parts).with_columns(
        kind=(n // 1_000).cast(pl.String).cast(pl.Categorical),
        at=n.cast(pl.Datetime("ns", "Europe/Berlin")),
    )
    assert committed(store, lazy).to_pydict()["n"] == list(range(rows))
    assert store.dataset("d").commit(lazy.collect()).status == "unchanged"


def test_a_lazy_frame_is_evaluated_once_though_another_writer_comes_first(store, monkeypatch):
    store.dataset("d").commit([{"a": 1}])
    seen, commit = [], Committer.commit

    def after_another(committer, pending):
        monkeypatch.setattr(Committer, "commit", commit)
        odvs.open().dataset("d").commit([{"a": 2, "b": "new"}], incremental=True)
        return commit(committer, pending)

    monkeypatch.setattr(Committer, "commit", after_another)
    lazy = pl.LazyFrame({"a": [3]}).map_batches(lambda part: seen.append(part) or part)
    store.dataset("d").commit(lazy, incremental=True)
    assert store.read("d").to_arrow()["a"].to_pylist() == [1, 2, 3]
    assert len(seen) == 1


def test_duckdbs_own_types_keep_their_values(store):
    connection = duckdb.connect()
    connection.execute("SET TimeZone = 'Asia/Tokyo'")
    columns = {
        f"{10**37}::HUGEINT": Decimal(10**37),
        "5::UHUGEINT": Decimal(5),
        f"'{UUID(int=7)}'::UUID": UUID(int=7),
        "'[1]'::JSON": "[1]",
        "'a'::ENUM('b', 'a')": "a",
        "'2020-01-02 21:00'::TIMESTAMPTZ": NOON.replace(tzinfo=UTC),
        "INTERVAL 3 HOURS": timedelta(hours=3),
        "'12:00:00+02'::TIMETZ": "12:00:00+02",
        f"'{10**40}'::BIGNUM": str(10**40),
        "{'a b': ['101'::BIT], 'm': MAP {1: ['1'::BIT]::BIT[1]}}": {
            "a b": ["101"],
            "m": [(1, ["1"])],
        },
    }
    relation = connection.sql(f"SELECT {', '.join(columns)}")
    table = committed(store, relation)
    assert table.column_names == relation.columns
    assert [column[0].as_py() for column in table.columns] == list(columns.values())
    assert table.schema.types[2:4] == [pa.uuid(), pa.json_()]


def test_a_relation_is_whole_and_in_order_after_a_fetch(store):
    relation = duckdb.sql("SELECT range AS n FROM range(5000) ORDER BY n DESC")
    # DuckDB 2 has no partial fetch.
    getattr(relation, "fetchone", relation.fetchall)()
    assert committed(store, relation)["n"].to_pylist() == list(range(5000))[::-1]


def test_a_relations_repeated_names_are_treated_as_an_arrow_tables(store):
    expected = committed(store, pa.table([[1], [2]], names=["a", "a"]), "arrow")
    found = committed(store, duckdb.sql("SELECT 1 AS a, 2 AS a"))
    assert found.to_pydict() == expected.to_pydict()
    assert found.num_columns == 2


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (f"SELECT {2**127 - 1}::HUGEINT AS a", '"a" cannot be read'),
        (f"SELECT {2**128 - 1}::UHUGEINT AS a", "relation cannot be evaluated"),
        ("SELECT INTERVAL 1 MONTH AS a", '"a" holds month'),
        ("SELECT if(range < 400000, 1, error('late')) FROM range(400001)", "evaluated.*late"),
        ("SET arrow_lossless_conversion = true; SELECT 1::HUGEINT AS a", "only DuckDB can read"),
    ],
)
def test_a_relation_that_fails_or_does_not_fit_is_refused(store, query, message):
    with duckdb.connect() as connection, pytest.raises(InputError, match=message):
        store.dataset("d").commit(connection.sql(query))
    assert store.datasets() == []


@pytest.fixture
def pets():
    rows = {"n": list(range(600)), "label": [0, 1] * 300, "grid": [[[1, 2]]] * 600}
    kinds = {"n": datasets.Value("int16"), "label": CLASSES}
    kinds["grid"] = datasets.Array2D((1, 2), "int8")
    return datasets.Dataset.from_dict(rows, datasets.Features(kinds))


@pytest.mark.parametrize(
    "change",
    [
        lambda pets: pets.select([5, 2, 2]),
        lambda pets: pets.select([]),
        lambda pets: pets.shuffle(seed=1).filter(lambda row: row["n"] % 3),
        lambda pets: pets.with_format(columns=["label"]),
    ],
)
def test_a_dataset_gives_the_rows_that_its_user_sees(store, pets, change):
    seen = change(pets)
    table = committed(store, seen)
    assert table.to_pylist() == list(seen)
    assert features(table) == {name: pets.features[name] for name in seen.format["columns"]}


def test_a_dataset_is_stored_as_its_parquet_file_is(store, pets):
    pets.to_parquet("pets.parquet")
    store.ingest("pets.parquet", "d")
    assert store.dataset("d").commit(pets.with_format("numpy")).status == "unchanged"


def test_a_transform_is_applied_and_untouched_columns_keep_their_features(store, pets):
    seen = pets.shuffle(seed=1).with_transform(
        lambda batch: {"label": batch["label"], "n": np.array(batch["n"]) / 2}
    )
    table = committed(store, seen)
    assert table.to_pylist() == list(seen)
    assert features(table) == {"label": CLASSES, "n": datasets.Value("float64")}
    for broken, message in [(lambda _: 1 / 0, "ZeroDivision"), (lambda _: {"a": []}, "each row")]:
        with pytest.raises(InputError, match=message):
            store.dataset("e").commit(pets.with_transform(broken))


def test_an_image_that_is_only_a_path_is_stored_with_its_bytes(store, write):
    path = str(write("cat.png", b"pixels"))
    image, whole = datasets.Image(decode=False), {"bytes": b"pixels", "path": path}
    kinds = datasets.Features({"one": image, "many": datasets.List(image)})
    photos = datasets.Dataset.from_dict({"one": [None, path], "many": [[path], None]}, kinds)
    assert committed(store, photos).to_pydict() == {"one": [None, whole], "many": [[whole], None]}


def test_a_dataset_s_paths_open_no_url_and_no_file_but_media(store, write, tmp_path):
    with zipfile.ZipFile(archive := tmp_path / "photos.zip", "w") as photos:
        photos.writestr("cat.png", b"pixels")
    secrets, url = str(write("credentials", b"secret")), "http://127.0.0.1:1/cat.png"
    paths = [secrets, url, f"zip://cat.png::{url}", f"zip://cat.png::{archive}"]
    image = datasets.Image(decode=False)
    # Older releases cannot build a list of a fixed length within a null row.
    pair = datasets.List(image, length=-1 if is_before("datasets", "5") else 2)
    kinds = datasets.Features({"inside": {"pair": pair}})
    rows = {"inside": [{"pair": paths[:2]}, None, {"pair": paths[2:]}]}

    stored = committed(store, datasets.Dataset.from_dict(rows, kinds))["inside"].to_pylist()

    files = [file for row in stored if row for file in row["pair"]]
    assert [file["path"] for file in files] == paths
    assert [file["bytes"] for file in files] == [None, None, None, b"pixels"]
