import json
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

import odvs
from odvs.columnar.types import type_name
from odvs.schema.type_names import parse_type
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import assert_read_alike, stock_table


@on_every_backend
def test_a_new_table_is_a_dataset_that_takes_rows_in_its_own_layout(store, cli, write):
    columns = ["id:int", "day:date", "price:decimal(10,2)", "code:string"]
    layout = ["--partition-by", "year(day)", "--sort-by", "price", "--comment", "Daily"]
    made = cli(
        "table", "create", "My Prices", "--columns", *columns, *layout, "--version-tag", "v0"
    )
    assert made.status == 0, made.err
    assert [(e.action, e.rows) for e in store.log("my_prices")] == [("create", 0)]
    assert store.info("my_prices").description == "Daily"
    assert cli("export", "my_prices", "-o", "-").out == "id,day,price,code\n"
    assert cli("sql", "SELECT count(*) AS n FROM my_prices", "--json").json["rows"] == [{"n": 0}]
    assert_read_alike(store, "my_prices", "v0")
    table = stock_table(store, "my_prices")
    assert (table.properties["comment"], len(table.sort_order().fields)) == ("Daily", 1)
    text = "id,day,price,code\n1,2025-01-01,1,7\n2,2024-01-01,9.5,8\n3,2024-05-01,2,9\n"
    result = store.ingest(write("a.csv", text), "my_prices", version="v1")
    assert (result.schema_version, result.schema_changes, result.added) == ("1.0", [], 3)
    rows = store.read("my_prices").to_arrow()
    assert rows.schema.types == [pa.int32(), pa.date32(), pa.decimal128(10, 2), pa.string()]
    assert rows.to_pylist()[0] == {
        "id": 3,
        "day": date(2024, 5, 1),
        "price": Decimal(2),
        "code": "9",
    }
    years = sorted(file.partition["day_year"] for file in store.table.info("my_prices").files)
    assert years == ["2024", "2025"]
    assert_read_alike(store, "my_prices", "v1")
    assert store.diff("my_prices@v0", "my_prices").added == 3
    store.verify("my_prices@v0")
    assert cli("table", "create", "my prices", "--columns", "a:int").status == 3


def test_type_names_of_iceberg_and_sql():
    for text, expected in {
        "BIGINT": "long",
        "varchar(20)": "string",
        "Double  Precision": "double",
        "numeric(5)": "decimal(5, 0)",
        "timestamp with time zone": "timestamptz",
        "fixed(4)": "fixed[4]",
        "int[]": "list<int>",
        "map<string, array<decimal(10,2)>>": "map<string, list<decimal(10, 2)>>",
        'struct<a struct<b:int>, "c:d":text>': "struct<a: struct<b: int>, c:d: string>",
    }.items():
        assert type_name(parse_type(text)) == expected


def test_a_contract_gives_the_columns_and_stays_the_gate(store, write):
    write("c.yaml", "min_rows: 1\ncolumns:\n- {name: id, dtype: int64, nullable: false}\n")
    store.table.create("t", schema_file="c.yaml")
    with pytest.raises(odvs.ContractError):
        store.dataset("t").commit(pa.table({"id": [1, None]}))
    write("own.json", json.dumps({"columns": [{"name": "at", "dtype": "datetime64[ns]"}]}))
    assert store.table.create("u", schema_file="own.json").columns == ["at:timestamp"]


def test_an_iceberg_schema_gives_types_comments_key_and_required_columns(store, write):
    tags = {"type": "list", "element-id": 9, "element": "string", "element-required": False}
    fields = [
        {"id": 5, "name": "id", "type": "long", "required": True, "doc": "The till's"},
        {"id": 7, "name": "tags", "type": tags, "required": False},
    ]
    write("s.json", json.dumps({"type": "struct", "fields": fields, "identifier-field-ids": [5]}))
    store.table.create("t", schema_file="s.json")
    store.dataset("t").commit(pa.table({"id": [1], "tags": [["a"]]}), version="v1")
    found = store.table.info("t")
    assert [(c.type, c.comment) for c in found.columns] == [
        ("long", "The till's"),
        ("list<string>", None),
    ]
    assert found.key == ["id"]
    assert store.info("t").rules["contract"] == {"columns": [{"name": "id", "nullable": False}]}
    assert_read_alike(store, "t", "v1")


def test_bad_definitions_leave_nothing(store, cli, write):
    write("untyped.yaml", "columns: [{name: a}]")
    write("nameless.json", '{"fields": [{"type": "long"}]}')
    for arguments, words in [
        ([], "--columns or --schema-file"),
        (["--columns", "a"], "NAME:TYPE"),
        (["--columns", "a:strng"], 'Did you mean "string"'),
        (["--columns", "a:decimal(40,2)"], "38 digits"),
        (["--columns", "a:" + "list<" * 99 + "int" + ">" * 99], "not a type"),
        (["--columns", "a:struct<>"], "one field"),
        (["--columns", "a:int", "A:int"], "already"),
        (["--columns", "a:int", "--partition-by", "b"], "no column"),
        (["--columns", "a:int", "--partition-by", "month(a)"], "Cannot partition"),
        (["--columns", "a:list<int>", "--sort-by", "a"], "Cannot sort"),
        (["--columns", "a:int", "--version-tag", "a@b"], "cannot name"),
        (["--schema-file", "untyped.yaml"], "no dtype"),
        (["--schema-file", "nameless.json"], "not an Iceberg schema"),
        (["--schema-file", "absent.json"], "cannot be read"),
    ]:
        outcome = cli("table", "create", "t", *arguments)
        assert (outcome.status, words in outcome.err) == (2, True), (arguments, outcome.err)
    assert store.table.create("t", "a:int, b:long", dry_run=True).status == "dry_run"
    assert store.datasets() == []
    assert not list(store.settings.home.glob("warehouse/odvs/*"))
