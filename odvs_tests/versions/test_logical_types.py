"""A column comes back as the Arrow type that went in, with its metadata."""

import json
from itertools import count
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import odvs

DAY = 86_400
TEXT = st.sampled_from(["", " a ", "NA", "é\n", "1"])
BYTES = st.binary(max_size=3)
UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
ZONES = [None, "UTC", "Europe/Berlin", "+05:30"]


def whole(kind):
    limits = np.iinfo(kind.to_pandas_dtype())
    return st.integers(int(limits.min), int(limits.max))


def ticks(unit, low, high):
    """Whole seconds half of the time, since those have a type in Iceberg."""
    per = UNITS[unit]
    return st.integers(low, high).map(per.__mul__) | st.integers(low * per, high * per)


# Each type, with a strategy for the values of its storage.
SCALARS = [
    (pa.bool_(), st.booleans()),
    *(
        (k, whole(k))
        for n in (8, 16, 32, 64)
        for k in map(pa.type_for_alias, (f"int{n}", f"uint{n}"))
    ),
    *((pa.type_for_alias(f"float{n}"), st.floats(width=n)) for n in (16, 32, 64)),
    *((make(9, 2), st.decimals(-99, 99, places=2)) for make in (pa.decimal32, pa.decimal256)),
    (pa.decimal128(38, 10), st.decimals(-(10**17), 10**17, places=10)),
    *((kind, TEXT) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *((kind, BYTES) for kind in (pa.binary(), pa.large_binary(), pa.binary_view())),
    (pa.binary(16), st.binary(min_size=16, max_size=16)),
    *((kind, st.dates()) for kind in (pa.date32(), pa.date64())),
    *((pa.time32(unit), ticks(unit, 0, DAY - 1)) for unit in ("s", "ms")),
    *((pa.time64(unit), ticks(unit, 0, DAY - 1)) for unit in ("us", "ns")),
    *((pa.timestamp(u, zone), ticks(u, -(10**9), 10**9)) for u in UNITS for zone in ZONES),
    *((pa.duration(unit), ticks(unit, -(10**9), 10**9)) for unit in UNITS),
    (pa.uuid(), st.uuids().map(lambda value: value.bytes)),
    (pa.json_(), st.sampled_from(['{"a": [1, 2.0]}', '"x"', "1", "[]", '{"b":{}}'])),
    (pa.bool8(), st.integers(0, 1)),
    (pa.opaque(pa.binary(), "geometry", "postgis"), BYTES),
]
METADATA = st.none() | st.dictionaries(st.sampled_from([b"unit", b"\xff"]), BYTES, max_size=2)
datasets = map("d{}".format, count())


def scalars(draw, size, nulls):
    kind, values = draw(st.sampled_from(SCALARS))
    listed = draw(st.lists(st.none() | values if nulls else values, min_size=size, max_size=size))
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(pa.array(listed, kind.storage_type))
    return pa.array(listed, kind)


def arrays(draw, size, depth, nulls=True):
    def each(values):
        return draw(st.lists(values, min_size=size, max_size=size))

    def inner(name, size):
        nullable = draw(st.booleans())
        values = arrays(draw, size, depth - 1, nullable)
        return pa.field(name, values.type, nullable), values

    shapes = ["scalar", "scalar", "scalar", "category", "tensor"]
    shape = draw(st.sampled_from(shapes + ["struct", "list", "fixed", "map"] * bool(depth)))
    mask = pa.array(each(st.booleans()), pa.bool_()) if nulls else None
    if shape == "scalar":
        return scalars(draw, size, nulls)
    if shape == "category":
        names = draw(st.permutations(["low", "mid", "high"]))
        index = draw(st.sampled_from([pa.int8(), pa.int32(), pa.uint32()]))
        codes = pa.array(each(st.sampled_from([0, 1, None][: 2 + nulls])), index)
        return pa.DictionaryArray.from_arrays(codes, names, ordered=draw(st.booleans()))
    if shape == "tensor":
        kind = pa.fixed_shape_tensor(pa.float32(), draw(st.sampled_from([[1, 2], [2, 1]])))
        pairs = each(st.lists(st.floats(width=32), min_size=2, max_size=2))
        return kind.wrap_array(pa.array(pairs, kind.storage_type))
    if shape == "struct":
        fields, values = zip(inner("a", size), inner("b c", size), strict=True)
        return pa.StructArray.from_arrays(values, fields=fields, mask=mask)
    if shape == "fixed":
        field, values = inner("item", 2 * size)
        return pa.FixedSizeListArray.from_arrays(values, type=pa.list_(field, 2), mask=mask)
    lengths = np.array(each(st.integers(0, 2)), int)
    starts = np.cumsum([0, *(lengths * ~np.array(mask) if nulls else lengths)])
    field, values = inner("value" if shape == "map" else "item", int(starts[-1]))
    if shape == "map":
        keys = pa.array(range(len(values)), pa.int16())
        return pa.MapArray.from_arrays(starts, keys, values, pa.map_(keys.type, field), mask=mask)
    if draw(st.booleans()):
        return pa.LargeListArray.from_arrays(starts, values, pa.large_list(field), mask=mask)
    return pa.ListArray.from_arrays(starts, values, pa.list_(field), mask=mask)


@st.composite
def tables(draw):
    size = draw(st.integers(3, 4))
    fields, columns = [pa.field("id", pa.int64())], [pa.array(range(size))]
    for name in "abc":
        nullable = draw(st.booleans())
        columns.append(arrays(draw, size, 2, nullable))
        fields.append(pa.field(name, columns[-1].type, nullable, draw(METADATA) or None))
    return pa.table(columns, schema=pa.schema(fields, draw(METADATA) or None))


def values_of(array):
    """Python values that are equal if the stored ones are: NaN is itself, and -0.0 is not 0."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return values_of(array.storage)
    if pa.types.is_struct(kind):
        rows = zip(*map(values_of, array.flatten()), strict=True)
        return [
            row if valid.as_py() else None
            for row, valid in zip(rows, array.is_valid(), strict=True)
        ]
    if pa.types.is_nested(kind):
        return [values_of(item.values) if item.is_valid else None for item in array]
    if pa.types.is_temporal(kind):
        return [item.value for item in array]
    return list(map(repr, array.to_pylist()))


def assert_same(found, table):
    assert found.schema.equals(table.schema)
    assert [f.metadata or None for f in found.schema] == [f.metadata or None for f in table.schema]
    assert (found.schema.metadata or None) == table.schema.metadata
    for mine, theirs in zip(found.columns, table.columns, strict=True):
        mine, theirs = mine.combine_chunks(), theirs.combine_chunks()
        assert values_of(mine) == values_of(theirs)
        if pa.types.is_dictionary(mine.type):
            assert mine.dictionary == theirs.dictionary


@settings(max_examples=60)
@given(table=tables())
def test_any_table_comes_back_through_commits_and_a_merge(store, table):
    data = store.dataset(name := next(datasets))
    data.commit(table[:1], key="id", version="v1")
    store.branch(name, "side")
    data.commit(table[-1:], incremental=True, branch="side")
    data.commit(table[:-1], version="v2")
    merged = store.merge(f"{name}@side")

    assert (merged.added, merged.removed, merged.changed) == (1, 0, 0)
    assert_same(store.read(f"{name}@v2").to_arrow(), table[:-1])
    assert_same(store.read(name).to_arrow(), table)
    assert data.commit(store.read(name).to_arrow()).status == "unchanged"
    store.verify(name)


@settings(max_examples=60)
@given(table=tables())
def test_any_parquet_file_comes_back_and_so_do_its_exports(store, table):
    try:
        pq.write_table(table, "in.parquet")
        table = pq.read_table("in.parquet")
    except pa.ArrowException:
        # Arrow cannot read its own file of a fixed-size list within a null struct.
        reject()

    store.ingest("in.parquet", name := next(datasets), skip_benchmark=True)

    assert_same(store.read(name).to_arrow(), table)
    for file in ("out.parquet", "out.jsonl", "out.csv"):
        store.export(name, file)
        again = store.ingest(file, name, skip_benchmark=True)
        assert (file, again.status, again.schema_changes) == (file, "unchanged", [])
    assert_same(pq.read_table("out.parquet"), table)


def described(schema):
    """The types, and the metadata as JSON, whose spacing does not matter."""
    return schema.types, {k: json.loads(v) for k, v in (schema.metadata or {}).items()}


@pytest.mark.parametrize("kind", ["features", "geo", "tensor"])
def test_other_metadata_is_another_schema_and_each_version_keeps_its_own(store, faults, kind):
    files = {f"v{n}": faults / f"{kind}_{n}.parquet" for n in (1, 2)}
    store.ingest(files["v1"], "d", version="v1")

    result = store.ingest(files["v2"], "d", version="v2")

    assert [change.change for change in result.schema_changes] == ["annotated"]
    assert (result.status, result.schema_version) == ("committed", "1.1")
    assert store.diff("d@v1", "d@v2").schema_changes == result.schema_changes
    assert store.verify("d@v1").fingerprint != store.verify("d@v2").fingerprint
    for version, file in files.items():
        store.export(f"d@{version}", "out.parquet")
        for found in (store.read(f"d@{version}").to_arrow(), pq.read_table("out.parquet")):
            assert described(found.schema) == described(pq.read_schema(file))
            assert found.to_pylist() == pq.read_table(file).to_pylist()


@pytest.mark.parametrize("kind", ["features", "geo", "tensor"])
def test_an_increment_cannot_change_what_the_stored_rows_mean(store, faults, kind):
    store.ingest(faults / f"{kind}_1.parquet", "d")
    with pytest.raises(odvs.RejectedError, match="retyped"):
        store.ingest(faults / f"{kind}_2.parquet", "d", incremental=True)


@pytest.mark.parametrize("kind", ["features", "tensor"])
def test_a_merge_takes_the_metadata_that_a_branch_changed(store, faults, kind):
    store.ingest(faults / f"{kind}_1.parquet", "d")
    store.branch("d", "side")
    store.ingest(second := faults / f"{kind}_2.parquet", "d", branch="side")
    store.merge("d@side", fast_forward=False)
    assert described(store.read("d").schema) == described(pq.read_schema(second))


def test_what_geoparquet_says_of_the_rows_at_hand_goes_when_they_change(store, faults):
    given = pq.read_table(faults / "geo_2.parquet")
    store.dataset("d").commit(given)
    store.dataset("d").commit(given.set_column(0, "id", [[2]]), incremental=True)

    found, wanted = (described(s)[1][b"geo"] for s in (store.read("d").schema, given.schema))

    assert wanted["columns"]["geometry"]["geometry_types"] == ["Point"]
    wanted["columns"]["geometry"]["geometry_types"] = []
    assert found == wanted


def labelled(ids, names):
    features = {"label": {"names": names, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    return pa.table({"id": ids, "label": [0] * len(ids)}, metadata=metadata)


def test_rows_of_one_branch_are_not_merged_under_the_class_names_of_another(store):
    data = store.dataset("d")
    data.commit(labelled([1], ["cat", "dog"]), key="id")
    store.branch("d", "side")
    data.commit(labelled([1], ["dog", "cat"]), branch="side")
    data.commit(labelled([1, 2], ["cat", "dog"]))
    with pytest.raises(odvs.OdvsError, match="label"):
        store.merge("d@side")


def levels(n, names):
    codes = pa.array([len(names) - 1], pa.int8())
    return pa.table({"id": [n], "c": pa.DictionaryArray.from_arrays(codes, names, ordered=True)})


def classes(n, names):
    return labelled([n], names).set_column(1, "label", [[len(names) - 1]])


def ticks_of(n, names):
    return pa.table({"id": [n], "at": pa.array([1000 + len(names) - 2], pa.timestamp("ns"))})


@pytest.mark.parametrize("row", [levels, classes, ticks_of])
def test_a_revert_keeps_what_later_rows_need_of_a_type(store, row):
    data, few, more = store.dataset("d"), ["a", "b"], ["a", "b", "c"]
    data.commit(row(1, few), key="id")
    data.commit(row(2, more), incremental=True, version="wider")
    data.commit(row(3, more), incremental=True)
    before = store.read("d").to_arrow()

    store.revert("d@wider")

    assert_same(store.read("d").to_arrow(), before.take([0, 2]))


@pytest.mark.parametrize(
    "values", [pd.cut([1, 5], [0, 2, 9]), pd.period_range("2024-01", periods=2, freq="M")]
)
def test_categories_of_intervals_and_periods_are_refused(store, values):
    with pytest.raises(odvs.InputError, match=r'Column "v" holds pandas\.(.|\n)*text'):
        store.dataset("d").commit(pd.DataFrame({"v": pd.Categorical(values)}))


def test_categories_keep_their_zone_in_pandas(store):
    days = pd.to_datetime(["2024-01-01", "2024-07-01"]).tz_localize("Europe/Oslo")
    store.dataset("d").commit(frame := pd.DataFrame({"v": pd.Categorical(days)}))
    pd.testing.assert_frame_equal(store.read("d").to_pandas(), frame)


def test_categories_of_tuples_come_to_pandas_as_their_values(store):
    store.dataset("d").commit(pd.DataFrame({"v": pd.Categorical([(1, 2), (3, 4)])}))
    assert list(map(list, store.read("d").to_pandas()["v"])) == [[1, 2], [3, 4]]


def test_nanoseconds_in_a_csv_file_are_told_their_type(store, write):
    fine = write("fine.csv", "t\n2024-01-01 00:00:00.123456789\n")
    [warning] = store.ingest(fine, "new").warnings
    assert '--types "t=timestamp_ns"' in warning

    store.ingest(write("in.csv", "t\n2024-01-01 00:00:00\n"), "d")
    with pytest.raises(odvs.OdvsError, match='--types "t=timestamp_ns"'):
        store.ingest(fine, "d", incremental=True)
    store.ingest(fine, "d", incremental=True, types={"t": "timestamp_ns"})
    assert [at.value % 10**9 for at in store.read("d").to_arrow()["t"]] == [0, 123456789]


def test_a_pandas_frame_comes_back_with_its_types(store):
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(["L", "S"], ["S", "M", "L"], ordered=True),
            "at": pd.to_datetime(["2024-03-31 03:00:00.000000001", None]).tz_localize("Asia/Tokyo"),
            "small": np.array([1, -2], "int8"),
            "took": pd.to_timedelta([1, None]),
        }
    )
    store.dataset("d").commit(frame)
    pd.testing.assert_frame_equal(store.read("d").to_pandas(), frame)


def test_a_polars_frame_comes_back_with_its_types(store):
    frame = pl.DataFrame(
        [
            pl.Series("size", ["L", "S"], pl.Enum(["S", "M", "L"])),
            pl.Series("pair", [[1, 2], [3, 4]], pl.Array(pl.Int8, 2)),
            pl.Series("at", [1, None], pl.Datetime("ns", "Europe/Berlin")),
            pl.Series("took", [1, None], pl.Duration("ms")),
        ]
    )
    store.dataset("d").commit(frame)
    found = pl.from_arrow(store.read("d").to_arrow())
    assert (found.schema, found.equals(frame)) == (frame.schema, True)


@pytest.mark.parametrize("name", ["features_1", "geo_1", "tensor_1", "uuid", "durations"])
@pytest.mark.parametrize(
    "through", [odvs.Version.to_pandas, pl.DataFrame], ids=["pandas", "polars"]
)
def test_a_stay_in_a_frame_changes_nothing(store, faults, name, through):
    store.ingest(faults / f"{name}.parquet", "d")
    assert store.dataset("d").commit(through(store.read("d"))).status == "unchanged"


@pytest.mark.parametrize("name", ["nanoseconds", "durations"])
def test_nanoseconds_and_durations_come_back(store, faults, name):
    store.ingest(faults / f"{name}.parquet", "d")
    assert store.read("d").to_arrow().equals(pq.read_table(faults / f"{name}.parquet"))


def test_a_uuid_is_written_and_read_in_its_usual_spelling(store, faults):
    store.ingest(faults / "uuid.parquet", "d")
    first = store.read("d").to_arrow().to_pylist()[0]
    [usual] = [str(value) for value in first.values() if isinstance(value, UUID)]
    for file in ("out.csv", "out.jsonl"):
        store.export("d", file)
        assert usual in Path(file).read_text()

    assert store.ingest(faults / "uuid.csv", "d").schema_changes == []
    assert pa.uuid() in store.read("d").schema.types


def test_values_that_outgrow_a_logical_type_are_kept_and_the_change_is_shown(store, write):
    store.dataset("d").commit(pa.table({"n": pa.array([1], pa.int8())}))
    assert store.ingest(write("a.csv", "n\n2\n"), "d", incremental=True).schema_changes == []

    [change] = store.ingest(write("b.csv", "n\n300\n"), "d", incremental=True).schema_changes

    assert str(change) == 'annotated "n" (int8 to int)'
    assert store.read("d").to_arrow().equals(pa.table({"n": pa.array([1, 2, 300], pa.int32())}))


@pytest.mark.parametrize("values", [[1, 2], [1.5, None], [True, False], [1, None], ["a", "b"]])
def test_a_version_as_a_pandas_frame_can_be_edited(store, values):
    store.dataset("d").commit(pa.table({"n": values}))
    frame = store.read("d").to_pandas()
    frame.loc[1, "n"] = values[0]
    assert frame["n"].tolist() == [values[0]] * 2
