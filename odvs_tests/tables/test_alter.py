import pyarrow as pa
import pytest
from pyiceberg.types import LongType

import odvs
from odvs.storage.write.commit import Committer
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import assert_read_alike, stock_catalog, stock_table
from odvs_tests.tables.conftest import ROWS


def paths(store, revision):
    return {file.path for file in store.table.info(revision).files}


def rows(store, revision="sales"):
    return store.read(revision).to_arrow()


@on_every_backend
def test_several_changes_are_one_commit_that_rewrites_nothing(sales, cli):
    result = cli(
        *("table", "alter", "sales", "--add-column", "month:int after id"),
        *("--rename-column", "city=town", "--widen-column", "id:bigint", "--drop-column", "note"),
        *("--move-column", "amount first", "--add-partition", "town", "--comment", "New"),
        *("--allow-breaking", "--version-tag", "v2", "-m", "Reshape", "--json"),
    ).json
    assert (result["schema_version"], result["rows"], result["bytes_written"]) == ("2.0", 3, 0)
    assert [entry.message for entry in sales.log("sales")] == ["Reshape", None, None]
    assert paths(sales, "sales") == paths(sales, "sales@v1")
    expected = {"amount": ROWS["amount"], "id": [1, 2, 3], "month": pa.nulls(3, pa.int32())}
    assert rows(sales).equals(pa.table(expected | {"town": ROWS["city"]}))
    assert rows(sales, "sales@v1").equals(ROWS)
    changes = sales.diff("sales@v1", "sales@v2")
    assert (changes.added, changes.removed, changes.changed) == (0, 0, 0)
    assert {c.change for c in changes.schema_changes} == {
        *("added", "dropped", "renamed", "widened", "reordered")
    }
    more = pa.Table.from_pylist([{"id": 2**40, "town": "Rome"}], rows(sales).schema)
    sales.dataset("sales").commit(more, incremental=True, version="v3")
    assert {"town": "Rome"} in [file.partition for file in sales.table.info("sales").files]
    swap = {"town": "city", "month": "amount", "amount": "month"}
    sales.table.alter("sales", rename_columns=swap, allow_breaking=True, version="v4")
    assert sales.table.info("sales").partition_by == ["city"]
    with pytest.raises(odvs.InputError, match="name of a partition field"):
        sales.table.alter("sales", add_columns=["town:int"])
    for version in ("v1", "v2", "v3", "v4"):
        assert_read_alike(sales, "sales", version)
    sales.verify("sales")


def test_numbers_follow_the_kind_of_change_and_undo_takes_it_back(sales):
    def number(**change):
        return sales.table.alter("sales", **change).schema_version

    assert number(move_columns=["note before city"]) == "1.0"
    assert number(add_columns={"tags": "list<string> first"}) == "1.1"
    assert number(widen_columns=["amount:double"]) == "1.2"
    assert number(drop_columns=["note"], add_columns=["note:string"], allow_breaking=True) == "2.0"
    assert rows(sales)["note"].null_count == 3
    sales.undo("sales")
    assert rows(sales)["note"].equals(ROWS["note"])
    head = sales.info("sales").snapshot_id
    same = sales.table.alter("sales", move_columns=["tags first"], comment="Said", version="same")
    assert (same.status, sales.info("sales@same").snapshot_id) == ("unchanged", head)
    assert sales.table.info("sales").comment == "Said"


def test_refusals_change_nothing(sales, cli):
    sales.table.alter("sales", add_partitions=["city"])
    before, breaking = sales.table.info("sales").metadata_location, "--allow-breaking"
    for arguments, status, words in [
        (["--drop-column", "note"], 3, breaking),
        (["--rename-column", "note=remark"], 3, breaking),
        (["--drop-column", "id", breaking], 3, "--key"),
        (["--drop-column", "city", breaking], 3, '--drop-partition "city"'),
        (["--widen-column", "id:string"], 3, "--types"),
        (["--add-column", "a:int", "--version-tag", "v1"], 3, "never moves"),
        (["--add-column", "a:int", "--branch", "v1"], 3, "never moves"),
        (["--add-column", "Note:int"], 2, "already"),
        (["--add-column", "a:int after nope"], 2, "no column"),
        (["--rename-column", "note=city", breaking], 2, "already"),
        (["--rename-column", "note"], 2, "OLD=NEW"),
        (["--move-column", "note"], 2, "after OTHER"),
        (["--add-partition", "city"], 2, "already"),
        (["--add-partition", "amount"], 2, "Cannot partition"),
        (["--drop-partition", "note"], 2, "not partitioned"),
        (["--add-partition", "note", "--branch", "b"], 2, "main alone"),
        ([], 2, "nothing to alter"),
    ]:
        outcome = cli("table", "alter", "sales", *arguments)
        assert (outcome.status, words in outcome.err) == (status, True), (arguments, outcome.err)
    assert "Dry run" in cli("table", "alter", "sales", "--add-column", "a:int", "--dry-run").out
    assert sales.table.info("sales").metadata_location == before


def test_a_column_that_stored_files_are_partitioned_by_goes_as_the_remedy_says(store):
    store.dataset("t").commit(ROWS, partition_columns=["city"])
    with pytest.raises(odvs.RejectedError, match="rewrites those files"):
        store.table.alter("t", drop_partitions=["city"], drop_columns=["city"], allow_breaking=True)
    store.dataset("t").commit(ROWS.drop(["city"]), partition_columns=[], allow_breaking=True)
    store.table.alter("t", add_partitions=["note"])
    store.table.alter(
        "t", drop_partitions=["note"], drop_columns=["note"], allow_breaking=True, version="v"
    )
    assert_read_alike(store, "t", "v")
    assert store.table.info("t").partition_by == []


def test_rules_follow_their_columns(store, write):
    contract = {
        "allow_extra_columns": False,
        "columns": [
            {"name": "Order ID", "unique": True},
            {"name": "day"},
            {"name": "price", "dtype": "decimal(4,2)", "min_value": 0},
            {"name": "note", "nullable": False},
        ],
    }
    store.ingest(
        write("a.csv", "Order ID,day,price,note\n007,01/02/2024,1.50,a\n"),
        "t",
        **{"key": ["order_id"], "newest_by": "day", "sort_columns": ["day"], "contract": contract},
        types={"order_id": "string", "price": "decimal(4,2)"},
        formats={"day": "%d/%m/%Y"},
        partition_columns=["month(day)"],
    )
    result = store.table.alter(
        "t",
        rename_columns={"Order ID": "id", "day": "sold"},
        widen_columns=["price:decimal(9,2)"],
        drop_columns=["note"],
        add_columns=["till:long"],
        allow_breaking=True,
    )
    assert len(result.warnings) == 2
    rules = store.info("t").rules
    assert (rules["key"], rules["newest_by"], rules["sort_columns"]) == (["id"], "sold", ["sold"])
    assert rules["partition_columns"] == ["month(sold)"]
    for at, header in enumerate(["id,sold", "Order ID,day"]):
        source = write("b.csv", f"{header},price,till\n1{at},03/04/2024,12345.00,1\n")
        assert store.ingest(source, "t", incremental=True).schema_changes == []
    found = rows(store, "t").to_pydict()
    assert (found["id"], found["sold"][-1].month) == (["007", "10", "11"], 4)
    with pytest.raises(odvs.ContractError):
        store.ingest(write("c.csv", "id,sold,price,till\n1,03/04/2024,-1,1\n"), "t")


def test_a_column_without_values_takes_any_type(store):
    store.dataset("t").commit(pa.table({"id": [1], "later": [None]}))
    assert store.table.alter("t", widen_columns=["later:date"], version="v").schema_version == "1.1"
    assert rows(store, "t").schema.field("later").type == pa.date32()
    assert_read_alike(store, "t", "v")


def test_a_branch_is_altered_alone_and_merges_with_edits_on_main(sales):
    result = sales.table.alter(
        "sales", rename_columns={"city": "town"}, branch="new", allow_breaking=True
    )
    assert result.schema_version == "1.0+draft"
    assert stock_table(sales, "sales").schema().column_names == ROWS.column_names
    edited = ROWS.set_column(1, "city", pa.array(["Oslo", "Rome", "Oslo"]))
    sales.dataset("sales").commit(edited, version="edit")
    assert sales.merge("sales@new").schema_version == "2.0"
    assert rows(sales)["town"].equals(edited["city"])


def test_blame_passes_over_an_alteration(sales):
    before = sales.blame("sales").to_dict()["rows"]
    sales.table.alter("sales", add_columns=["a:int"], move_columns=["note first"])
    assert sales.blame("sales").to_dict()["rows"] == before


def test_a_commit_that_comes_first_is_kept(sales, monkeypatch):
    publish = Committer.commit

    def after_a_rival(self, draft):
        monkeypatch.setattr(Committer, "commit", publish)
        sales.dataset("sales").commit(ROWS[:2])
        return publish(self, draft)

    monkeypatch.setattr(Committer, "commit", after_a_rival)
    assert sales.table.alter("sales", add_columns=["a:int"]).rows == 2
    assert rows(sales).drop(["a"]).equals(ROWS[:2])


def test_tables_and_snapshots_of_another_engine(sales):
    table = stock_table(sales, "sales")
    table.append(pa.Table.from_pylist([{"id": 9}], ROWS.schema))
    with table.update_schema() as update:
        update.add_column("theirs", LongType())
    before = rows(sales)
    sales.table.alter("sales", add_columns=["ours:int"], version="v2")
    assert rows(sales).column_names[-2:] == ["theirs", "ours"]
    assert rows(sales).select(before.column_names).equals(before)
    assert_read_alike(sales, "sales", "v2")
    place = (sales.settings.iceberg_db, "bare"), ROWS.schema, f"{table.location()}-bare"
    stock_catalog(sales).create_table(*place)
    assert (sales.table.info("bare").rows, sales.table.info("bare").snapshots) == (0, [])
    sales.table.alter("bare", add_partitions=["city"], version="v0")
    assert rows(sales, "bare").equals(ROWS[:0])
