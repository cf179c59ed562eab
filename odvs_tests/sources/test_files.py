import hashlib
import os
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from odvs import InputError, steps


def test_the_manifest_describes_each_file_of_a_glob_in_order_of_name(store, write):
    second, first = write("in/b.csv", "n;m\n3;4\n"), write("in/a.csv", "n,m\n1,2\n1,2\n")
    assert store.ingest("in/*.csv", "d").to_dict()["sources"] == [
        {
            "uri": f"file://{path}",
            "format": "csv",
            "rows": rows,
            "size": len(path.read_bytes()),
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
            "read_options": {"delimiter": delimiter, "encoding": "utf-8"},
            "notes": [],
            "formats": {},
        }
        for path, rows, delimiter in [(first, 2, ","), (second, 1, ";")]
    ]


def test_files_are_matched_by_header_and_typed_together(store, write):
    write("in/1.csv", "id,code,extra\n1,8,x\n")
    write("in/deep/2.csv", "code,id\n008,2\n")
    result = store.ingest("in/**/*.csv", "d")
    expected = {"id": [1, 2], "code": ["8", "008"], "extra": ["x", None]}
    assert store.read("d").to_arrow().to_pydict() == expected
    assert result.warnings == ['2.csv lacks "extra", so its rows give no value there.']


def test_each_row_of_a_glob_knows_its_file_and_line(store, write):
    write("1.csv", 'a,b\n1,"x\ny"\n2,"z\nz"\n')
    write("2.csv", "a,b\n")
    write("3.csv", "a,b\n3,x\n")
    batch = steps.ingest(store.dataset("d").job("*.csv"))
    expected = ["line 2 of 1.csv", "line 4 of 1.csv", "line 2 of 3.csv"]
    assert [batch.place_of(row) for row in range(3)] == expected


def test_json_arrays_and_lines_go_together(store, write):
    write("1.json", '[{"a": 1}]')
    write("2.jsonl", '{"b": "x", "a": 2.5}')
    store.ingest("*.json*", "d")
    assert store.read("d").to_arrow().to_pydict() == {"a": [1, 2.5], "b": [None, "x"]}


def test_parquet_files_are_widened_or_refused_by_column(store):
    for name, values in [("1", pa.array([1], pa.int8())), ("2", [2**40]), ("3", ["x"])]:
        pq.write_table(pa.table({"n": values}), f"{name}.parquet")
    store.ingest("[12].parquet", "d")
    assert store.read("d").to_arrow()["n"].to_pylist() == [1, 2**40]
    with pytest.raises(InputError, match=r'"n" is string in 3\.parquet, but long'):
        store.ingest("*.parquet", "d")


@pytest.mark.parametrize(
    "name", ["a[1].csv", "50% #1?.csv", "~$a.csv", os.fsdecode(b"\xff.csv")], ids=ascii
)
def test_a_file_of_any_name_is_read(store, write, name):
    write(name, "a\n1\n")
    assert store.ingest(name, "d").rows == 1


def test_a_file_uri_is_read(store, write):
    assert store.ingest(write("a b.csv", "a\n1\n").as_uri(), "d").rows == 1


def test_the_source_type_outranks_the_suffix(read):
    assert read("a\n1\n", "in.json", source_type="csv")[0].to_pydict() == {"a": [1]}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("absent.csv", "There is no file absent.csv"),
        ("*.tsv", "No file matches"),
        ("in", "different formats: csv, jsonl"),
        ("in/*", "different formats: csv, jsonl"),
        ("", "is not a file name"),
        ("x" * 5000, "cannot be read"),
    ],
    ids=lambda text: text[:20],
)
def test_a_source_that_names_no_one_table_is_refused(store, write, source, message):
    write("in/a.csv", "a\n1\n")
    write("in/b.jsonl", '{"a": 1}')
    with pytest.raises(InputError, match=message):
        store.ingest(source, "d")


def test_a_refused_uri_does_not_show_its_password(store):
    with pytest.raises(InputError, match="ftp:// sources cannot be read") as refusal:
        store.ingest("ftp://me:secret@127.0.0.1/a.csv", "d")
    assert "secret" not in str(refusal.value)


def test_headers_that_give_one_name_are_one_column_across_files(store, write):
    write("1.csv", "Order ID,n\n1,1\n")
    write("2.csv", "n,order_id\n2,2\n")
    result = store.ingest("*.csv", "d")
    assert store.read("d").to_arrow().to_pydict() == {"order_id": [1, 2], "n": [1, 2]}
    assert result.warnings == ['The headers "Order ID" and "order_id" are read as one column.']


def test_headers_that_share_a_file_stay_apart(store, write):
    write("1.csv", "Order ID\n1\n")
    write("2.csv", "order_id,Order ID\n9,2\n")
    store.ingest("*.csv", "d")
    assert store.read("d").to_arrow().to_pydict() == {"order_id_2": [1, 2], "order_id": [None, 9]}


def test_a_dagster_run_takes_the_read_options(store, write):
    from odvs_assets.definitions import defs

    config = {
        "source": str(write("in.csv", "Sales\nzip;day\n12;1.2.24\n")),
        "dataset": "d",
        "version": "v",
    }
    config |= {"header_row": 2, "types": {"zip": "string"}, "formats": {"day": "%d.%m.%y"}}
    job = defs().resolve_job_def("version_dataset")
    assert job.execute_in_process({"ops": {"ingest": {"config": config}}}).success
    assert store.read("d").to_arrow().to_pylist() == [{"zip": "12", "day": date(2024, 2, 1)}]
