from collections import Counter
from datetime import date

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import odvs
from odvs.commit import gate
from odvs_tests.stock_readers import assert_read_alike


def conflicts(store, revision="d@b", **options):
    before = store.log("d")
    with pytest.raises(odvs.ConflictError) as error:
        store.merge(revision, **options)
    assert store.log("d") == before
    names = ["kind", "key", "column", "base", "ours", "theirs"]
    return [tuple(row.values()) for row in error.value.conflicts.select(names).to_pylist()]


def test_edits_to_other_rows_and_cells_combine_in_the_targets_order(base, put, store, rows):
    ours = put(id=[3, 4, 1, 2], x=list("cdAb"), y=[30, 40, 10, 20])
    theirs = put("b", id=[5, 1, 3], x=list("eac"), y=[50, 11, 30])

    result = store.merge("d@b", version="v2")

    assert rows("d@v2") == {"id": [3, 4, 1, 5], "x": list("cdAe"), "y": [30, 40, 11, 50]}
    assert (result.added, result.removed, result.changed) == (1, 1, 1)
    entry = store.log("d")[0]
    assert (entry.parent_id, entry.other) == (ours.snapshot_id, theirs.snapshot_id)
    assert_read_alike(store, "d", "v2")


def test_the_same_change_on_both_sides_counts_once(base, put, store, rows):
    for branch in ("main", "b"):
        put(branch, id=[1, 2, 4], x=list("Abd"), y=[10, 20, 40])

    result = store.merge("d@b")

    assert rows() == rows("d@b")
    assert (result.status, result.added, result.bytes_written) == ("committed", 0, 0)
    assert store.merge("d@b").status == "unchanged"


def test_every_kind_of_conflict_between_rows_is_listed(base, put, store):
    put(id=[1, 2, 4], x=list("ABd"), y=[10, 20, 40])
    put("b", id=[1, 3, 4], x=[None, "C", "d"], y=[10, 30, 41])

    assert conflicts(store) == [
        ("cell", "id=1", "x", "a", "A", None),
        ("new row", "id=4", "y", "(no row)", "40", "41"),
        (
            "removed row",
            "id=2",
            None,
            '{"id":2,"x":"b","y":20}',
            '{"id":2,"x":"B","y":20}',
            "(no row)",
        ),
        (
            "removed row",
            "id=3",
            None,
            '{"id":3,"x":"c","y":30}',
            "(no row)",
            '{"id":3,"x":"C","y":30}',
        ),
    ]


@pytest.mark.parametrize(
    ("prefer", "expected"),
    [
        ("ours", {"id": [1, 2], "x": ["A", "B"], "y": [11, 20]}),
        ("theirs", {"id": [1, 3], "x": ["Z", "C"], "y": [11, 30]}),
    ],
)
def test_a_preference_settles_the_conflicts_alone(base, put, store, rows, prefer, expected):
    put(id=[1, 2], x=list("AB"), y=[10, 20])
    put("b", id=[1, 3], x=list("ZC"), y=[11, 30])

    assert store.merge("d@b", prefer=prefer).resolved_conflicts == 3
    assert rows() == expected


def test_without_a_key_rows_merge_as_counted_sets(put, store, rows):
    put(n=[1, 1, 2, 2, 3])
    put("b", n=[1, 2, 2, 2, 4, 4])
    put(n=[3, 1, 2, 4, 5])

    # Both removed a 1, and either may have made a new row of it.
    with pytest.raises(odvs.ConflictError) as error:
        store.merge("d@b")
    (conflict,) = error.value.conflicts["conflict"].to_pylist()
    store.merge("d@b", resolutions={conflict: "both"})

    assert rows() == {"n": [1, 2, 4, 5, 2, 4]}


@pytest.mark.parametrize("key", [["id"], []])
def test_columns_added_and_renamed_on_either_side_combine(put, store, rows, key):
    put(id=[1, 2, 3], x=list("abc"), options={"key": key})
    put("b", id=[1, 2, 3], name=list("abc"))
    put("b", id=[1, 2, 3, 4], name=list("abcd"), t=[1.5, None, 3.5, 4.5])
    put(id=[1, 2], x=list("ab"), o=[True, False])

    result = store.merge("d@b", version="v")

    assert rows() == {
        "id": [1, 2, 4],
        "name": list("abd"),
        "o": [True, False, None],
        "t": [1.5, None, 4.5],
    }
    assert result.schema_version == "2.0"
    assert result.warnings == ['Column "o" is null in 1 row from the side that lacks it.']
    assert_read_alike(store, "d", "v")


def test_an_edit_follows_its_column_through_a_rename_and_a_new_type(base, put, store, rows):
    put(id=[1, 2, 3], x=list("aBc"), y=[10, 21, 30])
    store.table.alter("d", rename_columns={"x": "name"}, branch="b", allow_breaking=True)
    put("b", id=[1, 2, 3], name=list("abc"), y=[10.5, 20.0, 30.0])

    store.merge("d@b")

    assert rows() == {"id": [1, 2, 3], "name": list("aBc"), "y": [10.5, 21.0, 30.0]}


def test_a_column_that_one_side_cleaned_into_numbers_takes_the_others_edits(put, store, rows):
    put(id=[1, 2, 3], n=["1", "ERROR", "3"], options={"key": ["id"]})
    put("b", id=[1, 2, 3], n=[1, None, 3])
    put(id=[1, 2, 3], n=["7", "ERROR", "3"], options={"version": "fits"})
    put(id=[1, 2, 3], n=["seven", "ERROR", "3"])

    with pytest.raises(odvs.RejectedError, match=r'type of "n".*seven'):
        store.merge("d@b")
    store.restore("d@fits")
    store.merge("d@b")

    assert rows()["n"] == [7, None, 3]


@pytest.mark.parametrize("dropper", ["main", "b"])
@pytest.mark.parametrize("keep", [False, True])
def test_an_edit_against_the_removal_of_its_column_conflicts(base, put, store, rows, dropper, keep):
    put(dropper, id=[1, 2, 3], x=list("aBc"))
    put("b" if dropper == "main" else "main", id=[1, 2, 3], x=list("abc"), y=[11, 20, 30])

    assert [conflict[:3] for conflict in conflicts(store)] == [("removed column", None, "y")]
    store.merge("d@b", prefer="ours" if keep == (dropper == "b") else "theirs", version="v")

    assert rows() == {"id": [1, 2, 3], "x": list("aBc")} | ({"y": [11, 20, 30]} if keep else {})
    assert_read_alike(store, "d", "v")


def test_two_names_two_types_and_two_contracts_conflict(base, put, store):
    days = [date(2024, 1, n) for n in (1, 2, 3)]
    put(id=[1, 2, 3], p=list("abc"), y=days, options={"contract": {"min_rows": 1}})
    put("b", id=[1, 2, 3], q=list("abc"), y=[True] * 3, options={"contract": {"min_rows": 2}})

    assert [conflict[0] for conflict in conflicts(store)][:3] == ["name", "type", "rule"]
    store.merge("d@b", prefer="theirs")
    assert store.read("d").to_arrow() == store.read("d@b").to_arrow()


def test_a_repeated_merge_brings_only_what_is_new(base, put, store, rows):
    put(id=[1, 2, 3], x=list("Abc"), y=[10, 20, 30])
    put("b", id=[1, 2, 3], x=list("aBc"), y=[10, 20, 30], z=[1, 2, 3])
    store.merge("d@b")
    put(id=[1, 2, 3], x=list("A!c"), y=[10, 20, 30], z=[1, 2, 3])
    put("b", id=[1, 2, 3], x=list("aBc"), y=[10, 20, 30], z=[1, 2, 9])

    store.merge("d@b")
    store.merge("d", into="b")

    assert (
        rows()
        == rows("d@b")
        == {"id": [1, 2, 3], "x": list("A!c"), "y": [10, 20, 30], "z": [1, 2, 9]}
    )


def test_criss_cross_merges_measure_from_both_bases(base, put, store, rows):
    ours = put(id=[1, 2, 3], x=list("Abc"), y=[10, 20, 30]).snapshot_id
    put("b", id=[1, 2, 3], x=list("aBc"), y=[10, 20, 30])
    store.merge("d@b")
    store.merge(f"d@{ours}", into="b")
    put(id=[1, 2, 3], x=list("1Bc"), y=[10, 20, 30])
    put("b", id=[1, 2, 3], x=list("A2c"), y=[10, 20, 30])

    store.merge("d@b")

    assert rows()["x"] == list("12c")


def test_criss_cross_merges_that_disagreed_conflict_again(base, put, store):
    ours = put(id=[1, 2, 3], x=list("Abc"), y=[10, 20, 30]).snapshot_id
    put("b", id=[1, 2, 3], x=list("Zbc"), y=[10, 20, 30])
    store.merge("d@b", prefer="ours")
    store.merge(f"d@{ours}", into="b", prefer="ours")

    assert conflicts(store) == [("cell", "id=1", "x", "a", "A", "Z")]


def test_a_target_that_has_not_moved_is_fast_forwarded(base, put, store):
    theirs = put("b", id=[3, 2], x=list("cB"), y=[30, 20])

    assert store.merge("d@b", dry_run=True).status == "dry_run"
    assert store.info("d").version == "v1"
    result = store.merge("d@b")

    assert (result.fast_forward, result.removed, result.changed, result.rows) == (True, 1, 1, 2)
    assert store.info("d").snapshot_id == theirs.snapshot_id


def test_a_new_schema_gets_its_number_and_becomes_the_tables_own(base, put, store):
    put("b", id=[1, 2, 3], x=list("abc"), y=[10, 20, 30], z=[1, 2, 3])

    result = store.merge("d@b")

    assert (result.fast_forward, result.schema_version) == (False, "1.1")
    assert store._backend.catalog.load("d").raw.scan().to_arrow()["z"].to_pylist() == [1, 2, 3]


def test_a_target_that_moves_meanwhile_is_merged_again(base, put, store, rows, monkeypatch):
    put(id=[1, 2, 3], x=list("Abc"), y=[10, 20, 30])
    put("b", id=[1, 2, 3], x=list("aBc"), y=[10, 20, 30])
    check, moves = gate.check_version, [list("AbC")]

    def overtaken(*arguments):
        if moves:
            put(id=[1, 2, 3], x=moves.pop(), y=[10, 20, 30])
        return check(*arguments)

    monkeypatch.setattr(gate, "check_version", overtaken)
    store.merge("d@b")

    assert (moves, rows()["x"]) == ([], list("ABC"))


def test_the_result_must_pass_the_contract_though_each_side_does(put, store):
    contract = {"columns": [{"name": "x", "unique": True}]}
    put(id=[1, 2], x=list("ab"), options={"key": ["id"], "contract": contract})
    put("b", id=[1, 2], x=list("az"))
    head = put(id=[1, 2], x=list("zb")).snapshot_id

    with pytest.raises(odvs.ContractError, match='the row with id="2"'):
        store.merge("d@b")

    assert store.info("d").snapshot_id == head


def test_a_key_that_one_side_set_holds_for_the_others_rows(put, store):
    put(id=[1], x=["a"])
    put("b", id=[1, 2, 2], x=list("abc"))
    put(id=[1], x=["a"], options={"key": ["id"]})

    with pytest.raises(odvs.RejectedError, match='id="2"'):
        store.merge("d@b")


def test_partitions_and_sort_columns_hold_after_a_merge(put, store, rows):
    options = {"key": ["id"], "partition_columns": ["p"], "sort_columns": ["id"]}
    put(id=[2, 4, 6], p=list("aab"), options=options)
    put("b", id=[1, 2, 4, 6], p=list("baab"))
    put(id=[2, 4, 6], p=list("bab"))

    store.merge("d@b", version="v")

    assert rows() == {"id": [4, 1, 2, 6], "p": list("abbb")}
    assert_read_alike(store, "d", "v")


CELL = st.sampled_from([None, 0.0, -0.0, 1.5])
TABLE = st.dictionaries(st.integers(0, 4), st.tuples(CELL, CELL), max_size=5)


def merged_by_key(base, ours, theirs, prefer):
    """The merge of plain dicts. Values are compared as text, which tells -0.0 from 0.0."""

    def pick(*three):
        was, mine, other = map(repr, three)
        both = was != mine != other != was
        return three[2] if was == mine or (both and prefer == "theirs") else three[1]

    result = {}
    for key in {**ours, **theirs}:
        three = [side.get(key) for side in (base, ours, theirs)]
        if None in three[1:]:
            result[key] = pick(*three)
        else:
            result[key] = tuple(map(pick, three[0] or ("new", "new"), *three[1:]))
    return [(key, *cells) for key, cells in result.items() if cells is not None]


@settings(max_examples=30)
@given(base=TABLE, edits=st.lists(TABLE, min_size=2, max_size=2), data=st.data())
def test_any_two_edits_merge_as_a_plain_model_does(tmp_path_factory, base, edits, data):
    store, prefer = (
        odvs.open(tmp_path_factory.mktemp("home")),
        data.draw(st.sampled_from(["ours", "theirs"])),
    )
    gone = [data.draw(st.sets(st.integers(0, 4), max_size=2)) for _ in edits]
    ours, theirs = (
        {k: v for k, v in (base | e).items() if k not in g}
        for e, g in zip(edits, gone, strict=True)
    )
    schema = pa.schema([("id", pa.int64()), ("a", pa.float64()), ("b", pa.float64())])
    for name, key in (("keyed", ["id"]), ("counted", [])):
        # Without the id, many rows are copies of each other.
        kept = schema.names[0 if key else 1 :]
        for branch, side in (("main", base), ("b", theirs), ("main", ours)):
            records = [dict(zip(schema.names, (k, *v), strict=True)) for k, v in side.items()]
            table = pa.Table.from_pylist(records, schema).select(kept)
            store.dataset(name).commit(table, key=key, branch=branch, allow_shrink=True)
        answers = {"prefer": prefer}
        try:
            store.merge(f"{name}@b", dry_run=True)
        except odvs.ConflictError as error:
            if not key:
                answers = {"resolutions": dict.fromkeys(error.conflicts[0].to_pylist(), "both")}
        store.merge(f"{name}@b", fast_forward=False, **answers)

    keyed, counted = (
        [repr(tuple(row.values())) for row in store.read(name).to_arrow().to_pylist()]
        for name in ("keyed", "counted")
    )
    assert keyed == list(map(repr, merged_by_key(base, ours, theirs, prefer)))
    was, mine, other = (Counter(map(repr, side.values())) for side in (base, ours, theirs))
    added, removed = (mine - was) | (other - was), (was - mine) | (was - other)
    assert Counter(counted) == was + added - removed


def test_rows_that_shared_a_new_key_are_not_mistaken_after_a_reorder(put, store, rows):
    put(id=[1, 1, 2], x=list("abc"))
    put("b", id=[1, 2], x=list("bc"), options={"key": ["id"]})
    # The new type rewrites the rows, so that only their values tell which is which.
    put(id=[2.0, 1.0, 1.0], x=list("cba"))

    store.merge("d@b")

    assert rows() == {"id": [2, 1], "x": list("cb")}


def test_a_reorder_is_no_edit_of_a_dropped_column_without_a_key(put, store, rows):
    put(x=list("aa"), y=[1, 2])
    put("b", x=list("aa"))
    put(x=list("aa"), y=[2.0, 1.0])

    store.merge("d@b")

    assert rows() == {"x": list("aa")}


@pytest.mark.parametrize("main_moves", [False, True])
def test_diff_and_a_dry_run_list_each_changed_rule(put, cli, main_moves):
    columns = [{"name": "q", "min_value": 0, "nullable": False}]
    put(id=[1], q=[1], options={"key": ["id"], "contract": {"min_rows": 1, "columns": columns}})
    put("b", id=[1], q=[1], options={"contract": {}, "key": ["id", "q"]})
    if main_moves:
        put(id=[1, 2], q=[1, 2])

    for command in (["diff", "d", "d@b"], ["merge", "d@b", "--dry-run"]):
        assert [tuple(c.values()) for c in cli(*command, "--json").json["rule_changes"]] == [
            ("key", None, ["id"], ["id", "q"]),
            ("contract.min_rows", None, 1, None),
            ("contract.required", "q", True, None),
            ("contract.nullable", "q", False, None),
            ("contract.min_value", "q", "0", None),
        ]
        assert 'removed contract.min_value of "q" ("0")' in cli(*command).out
