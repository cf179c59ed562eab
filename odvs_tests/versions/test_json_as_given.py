"""JSON Lines come back as they went in, however they are committed."""

import json
from itertools import count
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import odvs

WORDS = [
    *("", " ", " blue", "blue", "NA", "null", "1", "1.0", "true", "{}", '"hello"', "e\u0301"),
    *("    return 1\n", "def f():\n\tpass\r\n", "2024-01-31", "2024-01-31T10:00:00Z"),
    *("2024-01-31T10:00:00+02:00", "2024-01-31 10:00:00.50", "nan"),
]
TEXT = st.sampled_from(WORDS) | st.text('a "\\/\n\0é😀,:1.e', max_size=5)
NUMBERS = (
    st.integers(-2, 2)
    | st.sampled_from([2**53 + 1, -(2**63), 2**70, 0.5, 1.0, 0.1 + 0.2, 1e-300, 1e22])
    | st.floats(allow_nan=False, allow_infinity=False)
)
KEYS = st.sampled_from(["a", "b", "A", "a.b", "", "x/y~", " k", "é", "0"])
ANYTHING = st.recursive(
    st.none() | st.booleans() | NUMBERS | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)
PART = st.fixed_dictionaries({"type": st.just("text"), "text": TEXT})
CALL = st.fixed_dictionaries(
    {"name": st.just("find"), "arguments": TEXT | st.dictionaries(KEYS, ANYTHING, max_size=2)}
)
SAID = st.fixed_dictionaries({"role": st.sampled_from(["user", "tool"]), "content": TEXT})
MESSAGE = st.fixed_dictionaries(
    {"role": st.just("assistant"), "content": st.none() | TEXT | st.lists(PART, max_size=2)},
    optional={"tool_calls": st.lists(CALL, max_size=2)},
)
# A file mostly keeps to one shape for each column, so that typed columns arise and must widen.
SHAPES = [
    *(TEXT, st.sampled_from(WORDS[-5:-1]), st.integers(0, 9), NUMBERS, st.booleans(), st.none()),
    *(st.lists(SAID, max_size=2), st.lists(SAID | MESSAGE, max_size=3), PART, CALL, ANYTHING),
    *(st.lists(st.integers(0, 9), max_size=2), st.lists(st.floats(-1, 1), max_size=2)),
]
COLUMNS = ("x", "y")
datasets = map("d{}".format, count())


@st.composite
def files(draw, ids):
    """Records by their ids. The first has every column, so that the file does."""
    shapes = {name: draw(st.sampled_from(SHAPES)) for name in COLUMNS}
    first, *others = draw(st.lists(st.sampled_from(ids), min_size=1, max_size=3, unique=True))
    rest = {n: draw(st.fixed_dictionaries({}, optional=shapes)) for n in others}
    return {first: draw(st.fixed_dictionaries(shapes))} | rest


def spelled(record):
    """Tell 1 from true, and from 1.0 within a value. A row's own missing key is null."""
    cells = (record.get(name) for name in COLUMNS)
    plain = (int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells)
    return json.dumps(list(plain), sort_keys=True)


def spelled_all(records):
    return {n: spelled(record) for n, record in records.items()}


def commit(store, name, records, **options):
    lines = (json.dumps({"id": n} | record) + "\n" for n, record in records.items())
    Path("in.jsonl").write_text("".join(lines))
    return store.ingest("in.jsonl", name, key="id", skip_benchmark=True, **options)


def exported(store, revision):
    store.export(revision, "out.jsonl")
    return list(map(json.loads, Path("out.jsonl").read_text().split("\n")[:-1]))


def assert_holds(store, revision, records):
    found = {record["id"]: spelled(record) for record in exported(store, revision)}
    assert found == spelled_all(records)


def changes(old, new):
    changed = [n for n in old.keys() & new.keys() if spelled(old[n]) != spelled(new[n])]
    return len(new.keys() - old.keys()), len(old.keys() - new.keys()), len(changed)


def counts(outcome):
    return outcome.added, outcome.removed, outcome.changed


@settings(max_examples=60)
@given(
    first=files(range(4)),
    edits=files(range(3, 6)),
    increment=files(range(5, 8)),
    ours=files([0, 2, 8]),
    theirs=files([1, 3, 9]),
)
def test_every_version_exports_what_went_in(store, first, edits, increment, ours, theirs):
    name, states = next(datasets), {"v0": {}}

    def check(label, parent, state, result):
        states[label] = state
        store.tag(f"{name}@{result.snapshot_id}", label)
        if parent != "v0":
            diff = store.diff(f"{name}@{parent}", f"{name}@{label}")
            assert counts(diff) == counts(result) == changes(states[parent], state), label

    check("v1", "v0", first, commit(store, name, first))
    check("v2", "v1", first | edits, commit(store, name, first | edits))
    base = states["v2"] | increment
    check("v3", "v2", base, commit(store, name, increment, incremental=True))
    store.branch(name, "side")
    check("v4", "v3", base | theirs, commit(store, name, theirs, incremental=True, branch="side"))
    check("v5", "v3", base | ours, commit(store, name, ours, incremental=True))
    check("v6", "v5", base | ours | theirs, store.merge(f"{name}@side"))

    # Taking the increment back leaves what came after it.
    reverted = {n: r for n, r in states["v6"].items() if n not in increment or n in states["v2"]}
    reverted |= {n: states["v2"][n] for n in increment.keys() & states["v2"].keys()}
    if spelled_all(base) != spelled_all(states["v2"]):
        check("v7", "v6", reverted, store.revert(f"{name}@v3"))

    for label in list(states)[1:]:
        assert_holds(store, f"{name}@{label}", states[label])
    assert store.ingest("out.jsonl", name, skip_benchmark=True).status == "unchanged"
    store.verify(name)


def records_of(path):
    return list(map(json.loads, path.read_text().splitlines()))


def test_a_message_of_a_new_shape_leaves_the_others_untouched(store, faults):
    store.ingest(faults / "chat_1.jsonl", "d", key="id")
    store.branch("d", "side")
    store.ingest(faults / "chat_branch.jsonl", "d", branch="side")

    assert counts(store.ingest(faults / "chat_2.jsonl", "d")) == (1, 0, 0)
    assert exported(store, "d") == records_of(faults / "chat_2.jsonl")
    store.merge("d@side")
    merged = records_of(faults / "chat_branch.jsonl") + records_of(faults / "chat_2.jsonl")[-1:]
    assert exported(store, "d") == merged


def test_objects_gain_no_keys_from_each_other(store, faults):
    store.ingest(faults / "varying_keys.jsonl", "d")
    assert exported(store, "d") == records_of(faults / "varying_keys.jsonl")


def test_a_nested_string_stays_a_string_and_a_fraction_is_a_double(store, write):
    line = '{"a":{"t":"2024-01-31T10:00:00+02:00"},"e":[0.12345678901234567,0.25]}'
    store.ingest(write("in.jsonl", line), "d")
    assert store.read("d").to_arrow().to_pylist() == [json.loads(line)]


def test_an_empty_object_is_followed_by_one_with_a_key(store):
    commit(store, "d", {1: {"x": {}}})
    commit(store, "d", {2: {"x": {"z": 1}}}, incremental=True)
    assert exported(store, "d") == [{"id": 1, "x": {}}, {"id": 2, "x": {"z": 1}}]


@pytest.mark.parametrize("address", ["a@example.org", None])
def test_a_nested_key_that_is_renamed_shows_in_the_diff(store, address):
    commit(store, "d", {1: {"x": {"email": address}}}, version="v1")
    commit(store, "d", {1: {"x": {"mail": address}}})

    diff = store.diff("d@v1", "d")

    assert counts(diff) == (0, 0, 1)
    assert exported(store, "d") == [{"id": 1, "x": {"mail": address}}]


def test_a_text_column_becomes_json_to_tell_a_number_from_its_digits(store, write):
    store.ingest(write("in.csv", "id,x\n1,008\n"), "d", key="id")
    assert counts(commit(store, "d", {2: {"x": 8}, 3: {"x": "8"}}, incremental=True)) == (2, 0, 0)
    assert [record["x"] for record in exported(store, "d")] == ["008", 8, "8"]


@pytest.mark.parametrize("first", ["frame", "file"])
@pytest.mark.parametrize("make", [pd.DataFrame, pa.table])
def test_stored_objects_gain_no_key_from_an_increment_that_is_a_frame(store, first, make):
    if first == "frame":
        store.dataset("d").commit(pd.DataFrame({"id": [1], "x": [[{"city": "Oslo"}]]}), key="id")
    else:
        commit(store, "d", {1: {"x": [{"city": "Oslo"}]}})
    store.dataset("d").commit(make({"id": [2], "x": [[{"n": 2}]]}), incremental=True)
    assert [record["x"] for record in exported(store, "d")] == [[{"city": "Oslo"}], [{"n": 2}]]


@pytest.mark.parametrize(
    ("cell", "value", "kind", "converted"),
    [("a", True, "string", "true"), ("1", "12", "long", 12), ("1.5", "3.10", "double", 3.1)],
)
def test_a_value_changes_its_kind_only_on_request(store, write, cell, value, kind, converted):
    for name, wanted, expected in [("d", kind, converted), ("e", "json", value)]:
        store.ingest(write("in.csv", f"id,x\n1,{cell}\n"), name, key="id")
        with pytest.raises(odvs.InputError, match=f'--types "x={wanted}"'):
            commit(store, name, {2: {"x": value}}, incremental=True)
        commit(store, name, {2: {"x": value}}, incremental=True, types={"x": wanted})
        assert exported(store, name)[1]["x"] == expected


def test_a_nested_string_keeps_its_offset_where_the_dataset_has_timestamps(store):
    kind = pa.struct({"t": pa.timestamp("us", "UTC")})
    store.dataset("d").commit(pa.table({"id": [1], "x": pa.array([{"t": 0}], kind)}))
    commit(store, "d", {1: {"x": {"t": "1970-01-01T02:00:00+02:00"}}})
    assert exported(store, "d") == [{"id": 1, "x": {"t": "1970-01-01T02:00:00+02:00"}}]


@pytest.mark.parametrize("values", [(1, "2"), ("2024-01-31T10:00:00Z", "2024-01-31 10:00:00")])
def test_a_column_that_becomes_json_is_not_said_to_stay_text(store, values):
    commit(store, "d", {1: {"x": values[0]}})
    result = commit(store, "d", {2: {"x": values[1]}}, incremental=True)
    assert (result.schema_changes[0].new, result.warnings) == ("json", [])


def test_records_with_keys_of_their_own_take_room_in_step_with_the_file(store):
    def written(size):
        records = {n: {"x": {f"key_{n}": {"type": "string"}}} for n in range(size)}
        result = commit(store, name := f"d{size}", records)
        assert [column.type for column in store.info(name).columns] == ["long", "json"]
        assert exported(store, name) == [{"id": n} | record for n, record in records.items()]
        return result.bytes_written

    assert written(10_000) < 10 * written(1_000) * 1.5
