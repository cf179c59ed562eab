from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from odvs import InputError, steps
from odvs.columnar.rows import BLOCK_BYTES, BLOCK_ROWS
from odvs.sources.arrow.read import read_frame
from odvs_tests.releases import is_before

MOMENT = datetime(2024, 2, 29, 23, 59, 59, 123456)
TEXT = ["é ", None, ""]

KEPT = [
    (pa.bool_(), [True, None, False]),
    *((pa.type_for_alias(f"int{n}"), [-(2 ** (n - 1)), None]) for n in (8, 16, 32, 64)),
    *((pa.type_for_alias(f"uint{n}"), [2**n - 1, None]) for n in (8, 16, 32, 64)),
    *((kind, [0.1, None, float("-inf")]) for kind in (pa.float16(), pa.float32(), pa.float64())),
    (pa.decimal128(38, 10), [Decimal("9" * 28 + "." + "9" * 10), None]),
    (pa.decimal256(10, 2), [Decimal("-0.01"), None]),
    *((kind, TEXT) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    (pa.dictionary(pa.int8(), pa.string()), TEXT),
    *((kind, [b"\xff\0", None]) for kind in (pa.binary(), pa.large_binary(), pa.binary(2))),
    *((kind, [date(1, 1, 1), None]) for kind in (pa.date32(), pa.date64())),
    *((kind, [time(23, 59, 59), None]) for kind in (pa.time32("ms"), pa.time64("ns"))),
    *((pa.timestamp(unit), [MOMENT, None]) for unit in ("s", "ms", "us", "ns")),
    (pa.timestamp("us", "Asia/Tokyo"), [MOMENT.replace(tzinfo=UTC), None]),
    (pa.null(), [None]),
    (pa.large_list(pa.uint8()), [[1, None], None, []]),
    (pa.list_(pa.int8(), 2), [[1, 2], [None, 3]]),
    (pa.list_(pa.struct({"a": pa.string()})), [None, [], [None, {"a": None}, {"a": "x"}]]),
    (pa.map_(pa.string(), pa.list_(pa.int8())), [[("b", [1]), ("a", None)], None, []]),
]


def stored(store):
    return store.read("d").to_arrow().to_pydict()


@pytest.mark.parametrize("source", ["frame", "parquet"])
def test_every_arrow_type_that_goes_in_reads_back_equal(store, source):
    padded = {str(kind): pa.array([*values, None, None][:3], kind) for kind, values in KEPT}
    table = pa.table(padded)
    if source == "frame":
        store.dataset("d").commit(table)
    else:
        pq.write_table(table, "in.parquet", row_group_size=2)
        if is_before("pyarrow", "26"):
            with pytest.raises(InputError, match="null in a column of fixed-size lists"):
                store.ingest("in.parquet", "d", transform=False)
            table = table.drop_columns(str(pa.list_(pa.int8(), 2)))
            pq.write_table(table, "in.parquet", row_group_size=2)
        store.ingest("in.parquet", "d", transform=False)
    assert stored(store) == table.to_pydict()


@pytest.mark.parametrize(
    "values",
    [
        pa.array([2**62], pa.timestamp("s")),
        pa.array(["{"], pa.json_()),
        pa.array([1], pa.decimal256(50, 0)),
        pa.array([(1, 1, 1)], pa.month_day_nano_interval()),
        pa.array([{}]),
        pa.array([[{"": 1}]]),
        pa.array([b""], pa.binary(0)),
        pa.array([b"\xff"]).view(pa.string()),
    ],
    ids=lambda values: str(values.type),
)
def test_arrow_values_that_iceberg_cannot_hold_are_refused_by_column(store, values):
    with pytest.raises(InputError, match='Column "odd"'):
        store.dataset("d").commit(pa.table({"id": [1], "odd": values}))
    assert store.datasets() == []


def test_a_pandas_frame_keeps_its_values_and_nan_is_missing(store):
    expected = {
        "Int64": [2**53 + 1, None],
        "float64": [1.5, None],
        "boolean": [True, None],
        "str": [" a", None],
        "category": ["008", None],
        "datetime64[ns]": [MOMENT, None],
    }
    objects = {
        "day": [date(2024, 1, 2), None],
        "moment": [MOMENT.replace(tzinfo=UTC), None],
        "clock": [time(1, 2), None],
        "bytes": [b"a", None],
        "number": [1, 2.5],
        "decimal": [Decimal("1.50"), None],
        "nested": [{"a": [1]}, None],
    }
    frame = pd.DataFrame(
        {name: pd.Series(values, dtype=name) for name, values in expected.items()}
        | {name: pd.Series(values, dtype=object) for name, values in objects.items()}
    )
    store.dataset("d").commit(frame)
    assert stored(store) == expected | objects


@pytest.mark.parametrize(
    "values",
    [
        [b"a", "b"],
        [{1: "a"}, {"b": 1}],
        [date(2024, 1, 1), MOMENT],
        [MOMENT, MOMENT.replace(tzinfo=UTC)],
        [MOMENT, 5],
        [time(1, tzinfo=UTC)],
        [pd.Timestamp("2024-01-01 00:00:00.000000001")],
    ],
    ids=str,
)
def test_pandas_objects_that_would_change_are_refused_by_column(store, values):
    with pytest.raises(InputError, match='Column "odd" has no one type'):
        store.dataset("d").commit(pd.DataFrame({"odd": pd.Series(values, dtype=object)}))


@pytest.mark.parametrize(
    "values",
    [[1, "a"], [2**70], [1.5, True], [[1.5], [True]], [{"a": 1}, None, {"b": 1}], [{}]],
    ids=str,
)
def test_pandas_objects_of_several_shapes_are_json(store, values):
    store.dataset("d").commit(pd.DataFrame({"v": pd.Series(values, dtype=object)}))
    assert store.read("d").schema.types == [pa.json_()]
    assert str(store.read("d").to_pandas()["v"].tolist()) == str(values)


@pytest.mark.parametrize(
    ("index", "extra"),
    [
        (pd.Index([7, 3]), {}),
        (pd.Index([7, 3], name="id"), {"id": [7, 3]}),
        (pd.Index(["x", "y"]), {"index": ["x", "y"]}),
        (pd.Index([1, 2], name="n"), {}),
        (pd.Index([7, 3], name="n"), {"index": [7, 3]}),
        (
            pd.MultiIndex.from_arrays([[1, 1], [2, 3]], names=["a", "b"]),
            {"a": [1, 1], "b": [2, 3]},
        ),
    ],
)
def test_a_pandas_index_is_stored_if_it_holds_data(store, index, extra):
    store.dataset("d").commit(pd.DataFrame({"n": [1, 2]}, index=index))
    assert stored(store) == {**extra, "n": [1, 2]}


def test_a_polars_frame_keeps_its_values(store):
    frame = pl.DataFrame(
        [
            pl.Series("text", TEXT),
            pl.Series("category", TEXT, pl.Categorical),
            pl.Series("enum", ["a", None, "a"], pl.Enum(["a"])),
            pl.Series("big", [2**64 - 1, None, 0], pl.UInt64),
            pl.Series("pair", [[1, 2], None, [3, 4]], pl.Array(pl.Int8, 2)),
            pl.Series("nested", [[{"a": "x"}], None, []]),
            pl.Series("clock", [time(1), None, time(2)]),
            pl.Series("nothing", [None] * 3),
        ]
    )
    store.dataset("d").commit(frame)
    assert stored(store) == frame.to_dict(as_series=False)


@pytest.mark.parametrize("kind", [pl.Object, pl.Int128], ids=str)
def test_polars_types_that_iceberg_cannot_hold_are_refused_by_column(store, kind):
    with pytest.raises(InputError, match='Column "odd" holds'):
        store.dataset("d").commit(pl.DataFrame([pl.Series("odd", [1], kind)]))


def test_a_frame_is_stored_as_given(store):
    given = {"Order ID": [" a", " a", None], "n": ["1", "1", None]}
    store.dataset("d").commit(pa.table(given))
    assert stored(store) == given


@pytest.mark.parametrize("thing", [[1], {"a": [1]}, "in.csv", pd.Series([1])], ids=type)
def test_what_is_no_table_is_refused(store, thing):
    with pytest.raises(InputError, match="is not a table"):
        store.dataset("d").commit(thing)


def test_int96_times_are_read_unless_they_would_wrap_around(store):
    for name, moment in [("near", MOMENT), ("far", datetime(9999, 1, 1))]:
        pq.write_table(pa.table({"at": [moment]}), name, use_deprecated_int96_timestamps=True)
    store.ingest("near", "d")
    assert stored(store) == {"at": [MOMENT]}
    with pytest.raises(InputError, match='Column "at" of far holds INT96'):
        store.ingest("far", "d")


def test_a_truncated_parquet_file_is_refused(staged, tmp_path):
    pq.write_table(pa.table({"a": [1]}), "whole.parquet")
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        staged((tmp_path / "whole.parquet").read_bytes()[:-9], "cut.parquet")


def test_intervals_are_refused_because_their_closed_end_would_be_lost(store):
    with pytest.raises(InputError, match='Column "span"'):
        store.dataset("data").commit(pd.DataFrame({"span": pd.interval_range(0, 2)}))


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(3),
        pd.RangeIndex(10, 4, -2, name="id"),
        pd.RangeIndex(1, 4, name="n"),
        pd.RangeIndex(3, name="n"),
        pd.Index([7, 3, 4]),
        pd.Index([7, 3, 4], name="id"),
        pd.Index([1, 2, 3], name="n"),
        pd.Index([7, 3, 4], name="n"),
        pd.Index(["x", "y", "z"]),
        pd.MultiIndex.from_arrays([[1, 1, 2], [5, 3, 9]], names=["a", None]),
    ],
    ids=repr,
)
def test_the_index_in_a_parquet_file_is_stored_as_that_of_its_frame(store, index):
    frame = pd.DataFrame({"n": [1, 2, 3]}, index=index)
    frame.to_parquet("in.parquet")
    store.ingest("in.parquet", "file")
    store.dataset("d").commit(frame)
    assert store.info("file").columns == store.info("d").columns
    assert store.read("file").to_arrow().to_pydict() == stored(store)


@pytest.mark.parametrize("notes", ["{", "[]", '{"index_columns": ["gone"], "columns": []}'])
def test_faulty_pandas_metadata_is_passed_over(store, notes):
    pq.write_table(pa.table({"n": [1]}, metadata={"pandas": notes}), "in.parquet")
    store.ingest("in.parquet", "d")
    assert stored(store) == {"n": [1]}


def block_bytes(rows):
    return [piece.load().nbytes for piece in rows.columns[0]]


@pytest.mark.parametrize("short_rows", [0, 100])
@pytest.mark.parametrize("as_category", [False, True])
def test_parquet_blocks_are_sized_by_their_decoded_values(store, short_rows, as_category):
    codes = pa.array([0] * short_rows + [1] * 30_000)
    texts = pa.DictionaryArray.from_arrays(codes, ["", "x" * 4_000])
    pq.write_table(pa.table({"t": texts}), "in.parquet", store_schema=as_category)
    sizes = block_bytes(steps.ingest(store.dataset("d").job("in.parquet")).rows)
    assert sum(sizes) > 30_000 * 4_000
    assert max(sizes) < 1.1 * BLOCK_BYTES


def test_tiny_batches_are_joined_into_full_blocks(store):
    whole = pa.table({"n": range(2 * BLOCK_ROWS)})
    pieces = pa.Table.from_batches(whole.to_batches(1024))
    rows = read_frame(pieces, store.dataset("d").job("unread.csv").workspace).rows
    assert rows.sizes == (BLOCK_ROWS, BLOCK_ROWS)
    assert rows.column("c0").equals(whole["n"])


@pytest.mark.parametrize(
    "values",
    [
        [[date(2024, 1, 1)], [datetime(2024, 1, 1, 10)]],
        [[{"a": b"x"}], [{"a": "x"}]],
    ],
)
def test_nested_objects_that_would_change_are_refused(store, values):
    with pytest.raises(InputError, match='"v" has no one type'):
        store.dataset("d").commit(pd.DataFrame({"v": values}))


@pytest.mark.parametrize(
    "values",
    [
        [[date(2024, 1, 1), None], None, []],
        [[1.5, None], [2]],
        [{"a": [MOMENT], "b": 0.5}, None, {"a": None, "b": None}],
    ],
)
def test_nested_objects_of_one_type_are_kept(store, values):
    store.dataset("d").commit(pd.DataFrame({"v": values}))
    assert stored(store) == {"v": values}


def test_the_unit_that_pandas_chooses_for_durations_is_no_change(store):
    def frame(text, unit):
        return pd.DataFrame({"d": pd.to_timedelta([text, None]).as_unit(unit)})

    store.dataset("d").commit(frame("2s", "us"))

    for unit in ("s", "ns"):
        assert store.dataset("d").commit(frame("2s", unit)).status == "unchanged"
    store.dataset("d").commit(frame("1ns", "ns"))
    assert store.read("d").to_arrow()["d"].cast(pa.int64()).to_pylist() == [1, None]


def test_a_pandas_column_of_uuids_is_stored_as_uuids(store):
    ids = [UUID(int=1), None]
    store.dataset("d").commit(pd.DataFrame({"id": ids, "n": [1, 2]}))
    assert stored(store)["id"] == ids
