import json
from datetime import date
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from odvs import InputError, RejectedError, steps


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def as_array(records):
    return json.dumps(records, indent=1, ensure_ascii=False)


TEXT = st.text('ab "\\/\n\0é😀,:1.e', max_size=8)
RECORDS = st.fixed_dictionaries(
    {"id": st.integers(-(2**63), 2**63 - 1)},
    optional={
        "a/b~": st.none() | TEXT,
        "x": st.none() | st.floats(allow_nan=False, allow_infinity=False),
        "X": st.none() | st.booleans(),
        "items": st.none() | st.lists(st.none() | st.lists(st.integers(0, 9), max_size=2)),
        "inner": st.none() | st.fixed_dictionaries({"0": TEXT, "n": st.floats(-1, 1)}),
    },
)


@pytest.mark.parametrize(("name", "spell"), [("in.json", as_array), ("in.jsonl", as_lines)])
@settings(max_examples=40)
@given(records=st.lists(RECORDS, min_size=1, max_size=4))
def test_records_read_as_the_json_module_reads_them(read, name, spell, records):
    table, _ = read(spell(records), name, transform=False)
    keys = list(dict.fromkeys(key for record in records for key in record))
    assert table.column_names == keys
    assert table.to_pylist() == [{key: record.get(key) for key in keys} for record in records]


def exported(store, revision="d"):
    store.export(revision, "out.jsonl")
    return Path("out.jsonl").read_text()


def test_nested_values_of_one_shape_are_structs_and_lists(store, write):
    records = [
        {"id": 1, "lines": [{"sku": "008", "qty": 2}, None], "to": {"id": 1, "at": "x"}},
        {"id": 2, "lines": [], "to": None},
        {"id": 3, "lines": None, "to": {"at": None, "id": None}},
    ]
    store.ingest(write("in.json", as_array(records)), "d")
    assert store.read("d").to_arrow().to_pylist() == records


def test_keys_that_differ_in_case_are_two_columns(read):
    assert read('{"ID": 1, "id": 2}', "in.jsonl")[0].to_pydict() == {"id_2": [1], "id": [2]}


def test_the_largest_integers_stay_exact_beside_null(read):
    table, _ = read('[{"n": 9223372036854775807}, {"n": null}]', "in.json", transform=False)
    assert table["n"].to_pylist() == [2**63 - 1, None]


@pytest.mark.parametrize(
    "number", ["18446744073709551617", "0.1234567890123456789012", "1e-400", "1e400"]
)
def test_a_number_that_no_type_holds_keeps_every_digit(store, write, number):
    line = f'{{"n":{number},"in":[{number}],"text":"\\",{number}"}}\n'
    store.ingest(write("in.jsonl", line), "d")
    assert exported(store) == line


def test_strings_are_never_taken_for_numbers_or_null(read):
    records = [{"n": "1", "word": "null", "day": "2024-01-02"}, {"n": "2", "word": "NA", "day": ""}]
    assert read(as_array(records), "in.json")[0].to_pylist() == records


def test_iso_dates_in_strings_become_dates(read):
    assert read('{"day": "2024-01-02"}', "in.jsonl")[0]["day"].to_pylist() == [date(2024, 1, 2)]


@pytest.mark.parametrize(
    "values",
    [
        [1, "1", True],
        [{"a": 0.30000000000000004}, [1], "x", 2],
        [{"": 1}, {"": 2}],
        [{"id": 1, "ID": 2}],
        [{"a": 1}, {"b": 1}],
        [[1], [1.5]],
        [{}],
    ],
    ids=str,
)
def test_values_that_no_other_type_gives_back_are_json(store, write, values):
    result = store.ingest(write("in.jsonl", as_lines({"v": value} for value in values)), "d")
    assert (store.info("d").columns[0].type, result.warnings) == ("json", [])
    assert str([row["v"] for row in store.read("d").records(0, 9)]) == str(values)


def test_an_increment_may_leave_out_a_field_but_a_whole_state_may_not(store, write):
    store.ingest(write("a.jsonl", '{"id": 1, "n": 5}'), "d", key="id")
    later = write("b.jsonl", '{"id": 2}')
    with pytest.raises(RejectedError, match='dropped "n"'):
        store.ingest(later, "d")
    with pytest.raises(RejectedError, match='lacks "id"'):
        store.ingest(write("c.jsonl", '{"n": 2}'), "d", incremental=True)
    result = store.ingest(later, "d", incremental=True)
    assert result.warnings == [
        'The source lacks "n", so stored values stay, and new rows are null there.'
    ]
    assert store.read("d").to_arrow().to_pydict() == {"id": [1, 2], "n": [5, None]}


@pytest.mark.parametrize("name", ["in.json", "in.jsonl", "in.txt"])
@pytest.mark.parametrize(("spell", "kind"), [(as_array, "json"), (as_lines, "jsonl")])
def test_the_content_tells_an_array_from_lines(read, name, spell, kind):
    table, report = read("\ufeff" + spell([{"a": 1}, {"a": 2}]), name)
    assert (table["a"], report.sources[0].format) == (pa.chunked_array([[1, 2]]), kind)


@pytest.mark.parametrize("end", ["\r", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_json_lines_are_read_in_any_encoding_and_with_any_line_end(read, end, encoding):
    text = f'{{"a": "Café"}}{end}{{"a": "b"}}{end}'
    assert read(text.encode(encoding), "in.json", encoding=encoding)[0].to_pydict() == {
        "a": ["Café", "b"]
    }


def test_numbers_in_strings_stay_text_until_a_type_is_given(read):
    table, report = read('[{"n": "1.5"}, {"n": "2"}]', "in.json")
    assert (table["n"].to_pylist(), "--types" in report.warnings[0]) == (["1.5", "2"], True)
    table, report = read('[{"n": "1.5"}, {"n": "2"}]', "in.json", types={"n": "double"})
    assert (table["n"].to_pylist(), report.warnings) == ([1.5, 2], [])


def test_nested_values_are_staged_with_every_digit(store, write, tmp_path):
    job = store.dataset("d").job(write("in.jsonl", '{"v": [0.30000000000000004, 1e-300]}'))
    steps.ingest(job).save(tmp_path / "staged")
    batch = steps.transform(job, steps.Batch.load(tmp_path / "staged"))
    assert batch.rows.column("v").to_pylist() == [[0.1 + 0.2, 1e-300]]


def test_blank_lines_count_in_line_numbers(staged):
    batch = staged('\n{"a": 1}\r\n\r\n{"a": 2}', "in.jsonl")
    assert [batch.place_of(0), batch.place_of(1)] == ["line 2 of in.jsonl", "line 4 of in.jsonl"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.json", '[\n{"a": 1},\n{"a": ', "not valid JSON: Expecting value on line 3"),
        ("in.json", '[{"a": 1}, 2]', "Record 2 of in.json is not a JSON object"),
        ("in.json", "[]", "has no columns"),
        ("in.json", '{"data": []}', "has no columns"),
        ("in.json", '[{"a": 1, "a": 2}]', 'key "a" twice'),
        ("in.jsonl", '{"a": 1}\n\n{"a": ', "Line 3 of in.jsonl is not a JSON object"),
        ("in.jsonl", b'{"a": "\xc3\xa9"}\n{"a": "\xe9"}', "Line 2 of in.jsonl is not UTF-8"),
        ("in.json", '// note\n[{"a": 1}]', "no comments"),
        ("in.json", '{"data": [{"a": 1}, 2]}', "Record 2 of in.json is not a JSON object"),
    ],
)
def test_bad_json_is_refused_with_its_place(staged, name, content, message):
    with pytest.raises(InputError, match=message):
        staged(content, name)


LONG = ["0.1234567890123456789", "-1234567890123456789012", "1e999", "1.5E-1000", "2"]


def test_long_numbers_keep_their_digits_beside_strings_that_look_like_them(store, write):
    texts = ['":1.2345678901234567890', "\\", '\\",1e999,"', "true", "e"]
    lines = "".join(
        f'{{"s":{json.dumps(s)},"t":true,"n":{n},"l":[{n}],"m":[[{n}],{n}]}}\n'
        for s, n in zip(texts, LONG, strict=True)
    )
    store.ingest(write("in.jsonl", lines), "d")
    assert exported(store) == lines


def test_an_empty_json_lines_file_is_not_asked_for_a_header(read):
    with pytest.raises(InputError, match="is empty") as refusal:
        read("", "in.jsonl")
    assert refusal.value.remedy.startswith("To commit an empty version")


@pytest.mark.parametrize(
    "lists",
    [
        [[0.1 + 0.2, None, -1e-07], None, [1 / 3]],
        [[1 / 3], []],
        [[[1 / 3, 2.5]], [[0.5], None]],
        [["a,b", "]"], ["1"]],
    ],
)
def test_the_items_of_arrays_are_those_that_python_reads(read, lists):
    table, _ = read(as_array([{"id": 1, "v": items} for items in lists]), "in.json")
    assert table["v"].to_pylist() == lists


def test_a_word_stands_for_null_only_if_it_is_declared_to(read):
    lines = as_lines([{"n": 1.5, "d": "N/A"}, {"n": "N/A", "d": "2024-01-02"}])
    table, _ = read(lines, "in.jsonl")
    assert table.to_pydict() == {"n": ["1.5", '"N/A"'], "d": ["N/A", "2024-01-02"]}
    table, report = read(lines, "in.jsonl", null_values=["N/A"])
    assert table.to_pydict() == {"n": [1.5, None], "d": [None, date(2024, 1, 2)]}
    assert report.null_words == {"n": 1, "d": 1}


def test_half_of_a_surrogate_pair_is_named_as_the_cause(staged):
    with pytest.raises(InputError, match=r"Line 2 of in.jsonl .*\\ud83d"):
        staged('{"t": "a"}\n{"t": "cut \\ud83d"}', "in.jsonl")
