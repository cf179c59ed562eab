"""Which sources have their text trimmed and normalised, and which keep it."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from odvs.storage.metadata.commit_metadata import CommitMetadata

TEXTS = ["    return 1\n", " blue", "blue", " ", "", "Cafe\u0301", None]


def json_lines(texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts)


@pytest.fixture(params=["jsonl", "json", "parquet"])
def source(request, write):
    def source(texts):
        if request.param == "parquet":
            pq.write_table(pa.table({"text": texts}), "in.parquet")
            return "in.parquet"
        if request.param == "json":
            return write("in.json", json.dumps([{"text": text} for text in texts]))
        return write("in.jsonl", json_lines(texts))

    return source


def test_typed_formats_keep_spaces_accents_and_empty_rows(store, source, stored):
    result = store.ingest(source(TEXTS), "d")
    assert stored() == [(text,) for text in TEXTS]
    assert (result.duplicates, result.empty_rows) == (0, 0)


def test_an_edit_of_indentation_is_a_change(store, source, stored):
    store.ingest(source(["  x = 1"]), "d")
    assert store.ingest(source(["    x = 1"]), "d").status == "committed"
    assert stored() == [("    x = 1",)]


def test_trim_text_trims_any_format_and_is_remembered(store, source, stored):
    store.ingest(source([" a\n", "Cafe\u0301"]), "d", trim_text=True)
    store.ingest(source([" b "]), "d", incremental=True)
    store.ingest(source([" c "]), "d", incremental=True, transform=False)
    assert stored() == [("a",), ("Café",), ("b",), (" c ",)]


def test_trim_text_works_without_the_other_transforms(store, deliver):
    deliver("Full Name\n a \n", transform=False, trim_text=True)
    deliver("Full Name\n b \n", incremental=True)
    assert store.read("d").to_arrow().to_pydict() == {"Full Name": ["a", "b"]}


def test_a_csv_cell_with_a_line_break_or_tab_stays_whole(deliver, stored):
    result = deliver('n,text\n1,"  if e\u0301:\n    x\n"\n2,"\tb "\n3, e\u0301 \n')
    assert stored() == [(1, "  if e\u0301:\n    x\n"), (2, "\tb "), (3, "é")]
    changed = {step.name: step.changed for step in result.transforms}
    assert (changed["trim_text"], changed["unicode_nfc"]) == (1, 1)


@pytest.mark.parametrize("trim_text", [None, False])
def test_padded_numbers_in_a_csv_file_are_numbers(deliver, stored, trim_text):
    deliver('n,x\n 1 ,"2.5\n"\n\t2, NA\n', trim_text=trim_text)
    assert stored() == [(1, 2.5), (2, None)]


@pytest.mark.parametrize("first", ["frame", "jsonl", "parquet"])
def test_a_dataset_begun_with_untrimmed_text_meets_it_in_a_csv_file(store, deliver, stored, first):
    table = pa.table({"id": ["A1 "], "n": [1]})
    if first == "frame":
        store.dataset("d").commit(table, key=["id"])
    elif first == "jsonl":
        deliver('{"id": "A1 ", "n": 1}\n', "in.jsonl", key=["id"])
    else:
        pq.write_table(table, "in.parquet")
        store.ingest("in.parquet", "d", key=["id"])
    deliver("id,n\nA1 , 2\n,\n", incremental=True)
    deliver("id,n\n e\u0301,3\n", incremental=True)
    assert stored() == [("A1 ", 2), (" e\u0301", 3)]


@pytest.mark.parametrize("option", ["trim_text", "transform"])
def test_such_a_dataset_trims_once_it_is_asked_to(store, deliver, stored, option):
    store.dataset("d").commit(pa.table({"id": ["a"], "n": [1]}))
    deliver("id,n\n b ,2\n", incremental=True, **{option: True})
    deliver("id,n\n c ,3\n", incremental=True)
    assert stored() == [("a", 1), ("b", 2), ("c", 3)]


def test_a_dataset_begun_from_a_csv_file_trims_later_ones_but_not_its_export(
    store, deliver, stored
):
    deliver("id,n\n a ,1\n")
    store.dataset("d").commit(pa.table({"id": [" b "], "n": [2]}), incremental=True)
    store.export("d", "export.csv")
    assert store.diff("d", "export.csv").to_dict(None)["added"] == 0
    assert store.ingest("export.csv", "d").status == "unchanged"
    deliver("id,n\n c ,3\n", incremental=True)
    assert stored() == [("a", 1), (" b ", 2), ("c", 3)]


@pytest.fixture
def without_the_rule(monkeypatch):
    """Commit as the first release did, whose records have no `trim_text`."""

    def commit(action):
        dump = CommitMetadata.model_dump_json
        with monkeypatch.context() as patch:
            patch.setattr(
                CommitMetadata,
                "model_dump_json",
                lambda r: dump(r, exclude={"rules": {"trim_text"}}),
            )
            action()

    return commit


def test_an_older_dataset_takes_its_csv_file_as_unchanged(deliver, stored, without_the_rule):
    text = 'id,n\n a ,1\n" b\nc ",2\n'
    without_the_rule(lambda: deliver(text, trim_text=True))
    assert deliver(text).status == "unchanged"
    deliver(text + " d ,3\n")
    assert stored() == [("a", 1), (" b\nc ", 2), ("d", 3)]


@pytest.mark.parametrize(("trimmed_a_file", "last"), [(False, " c "), (True, "c")])
def test_an_older_dataset_of_frames_trims_only_if_it_has_before(
    store, deliver, stored, without_the_rule, trimmed_a_file, last
):
    without_the_rule(lambda: store.dataset("d").commit(pa.table({"id": ["a"], "n": [1]})))
    if trimmed_a_file:
        without_the_rule(lambda: deliver("id,n\n b ,2\n", incremental=True, trim_text=True))
    deliver("id,n\n c ,3\n", incremental=True)
    assert stored()[-1] == (last, 3)


def test_normalizing_composes_accents_and_keeps_what_follows_a_nul(store):
    pq.write_table(pa.table({"t": ["\xe9", "a\0e\u0301", None], "n": [1, 2, 3]}), "in.parquet")
    store.ingest("in.parquet", "d", trim_text=True)
    assert store.read("d").to_arrow()["t"].to_pylist() == ["\xe9", "a\0\xe9", None]
