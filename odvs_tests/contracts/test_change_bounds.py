"""A contract's bounds on a change bind every way of moving a branch."""

from datetime import date, datetime

import pyarrow as pa
import pytest

import odvs
from odvs.ingest.window import Window
from odvs_tests.stock_readers import stock_table

BOUNDS = {
    "changes": {"max_removed_fraction": 0.1, "max_changed_fraction": 0.2},
    "columns": [{"name": "kind", "max_drift": 0.1}],
}
REMOVED, CHANGED, DRIFT = "max_removed_fraction", "max_changed_fraction", "max_drift"


def rows(count=100, edited=0, other=0):
    ids = range(count)
    kinds = ["c" if n < other else "ab"[n % 2] for n in ids]
    return pa.table({"id": ids, "v": [int(n < edited) for n in ids], "kind": kinds})


def commit(store, table, **options):
    return store.dataset("t").commit(table, force=True, **options)


def refused(change):
    with pytest.raises(odvs.ContractError, match="--allow-large-change") as caught:
        change()
    return [failure.rule for failure in caught.value.validation.errors]


@pytest.fixture
def bounded(store):
    commit(store, rows(), key=["id"], contract=BOUNDS, version="v1")
    return store


@pytest.mark.parametrize(
    ("rule", "within", "beyond"),
    [
        (REMOVED, rows(90), rows(89)),
        (CHANGED, rows(edited=20), rows(edited=21)),
        (DRIFT, rows(other=10), rows(other=11)),
    ],
)
def test_a_bound_is_inclusive_and_a_dry_run_shows_it(bounded, rule, within, beyond):
    assert refused(lambda: commit(bounded, beyond, dry_run=True)) == [rule]
    assert refused(lambda: commit(bounded, beyond, branch="new")) == [rule]
    assert commit(bounded, within).validation.to_dict() == {"rules": 4, "failures": []}


def test_the_command_names_the_way_and_the_log_records_it(bounded, cli):
    rows(40).to_pandas().to_csv("cut.csv", index=False)
    ingest = "ingest", "--source", "cut.csv", "--dataset-name", "t"
    outcome = cli(*ingest)
    assert outcome.status == 3
    assert "max_removed_fraction: 60 of 100 rows removed: 60%, more than 10%" in outcome.err
    assert "more than 10% (allowed)" in cli(*ingest, "--allow-large-change").err
    assert "Allowed to exceed" in cli("log", "t", "-n", "1").out
    commit(bounded, rows(39), allow_large_change=True)
    assert [entry.large_change for entry in bounded.log("t")] == [False, True, False]
    assert bounded.compact("t").status == "committed"


def test_a_commit_cannot_loosen_its_own_bounds_and_is_held_to_new_ones(bounded):
    for looser in ({}, {"changes": {REMOVED: 1}}):
        assert refused(lambda c=looser: commit(bounded, rows(70, other=12), contract=c)) == [
            REMOVED,
            DRIFT,
        ]
    commit(bounded, rows(), contract={})
    assert refused(lambda: commit(bounded, rows(70), contract=BOUNDS)) == [REMOVED]
    assert commit(bounded, rows(70)).validation is None


def test_each_rule_has_its_severity_and_all_failures_are_listed_together(store):
    changes = [{REMOVED: 0.1, "severity": "Warning"}, {REMOVED: 0.3}]
    commit(store, rows(), key=["id"], contract={"changes": changes, "min_rows": 60})
    with pytest.raises(odvs.ContractError) as caught:
        commit(store, rows(55))
    found = [(failure.rule, failure.severity) for failure in caught.value.validation.failures]
    assert found == [(REMOVED, "warning"), (REMOVED, "error"), ("min_rows", "error")]
    assert commit(store, rows(80)).warnings[0].startswith("Contract: max_removed_fraction")
    assert not store.log("t")[0].large_change


def test_without_a_key_an_edit_counts_under_both_rules(store):
    commit(store, rows(), contract=BOUNDS)
    assert refused(lambda: commit(store, rows(edited=21))) == [REMOVED, CHANGED]
    assert refused(lambda: commit(store, rows(78))) == [REMOVED]
    assert commit(store, rows(200)).added == 100


def test_an_increment_is_measured_against_the_whole_head(bounded):
    assert refused(lambda: commit(bounded, rows(21, edited=21), incremental=True)) == [CHANGED]
    more = rows(120, other=120).slice(100)
    assert refused(lambda: commit(bounded, more, incremental=True)) == [DRIFT]
    assert commit(bounded, more.slice(9), incremental=True).added == 11


def test_a_statement_and_a_change_feed_are_bound(bounded, cli):
    update = "UPDATE t SET kind = 'c' WHERE id < 21"
    assert refused(lambda: bounded.execute(update)) == [CHANGED, DRIFT]
    assert refused(lambda: bounded.dataset("t").delete(where="id < 11")) == [REMOVED]
    feed = {"incremental": True, "delete_when": "v = 1"}
    assert refused(lambda: commit(bounded, rows(11, edited=11), **feed)) == [REMOVED]
    assert [cli("sql", update, flag).status for flag in ("--dry-run", "--allow-large-change")] == [
        3,
        0,
    ]
    assert bounded.log("t")[0].large_change


def test_a_window_is_measured_against_its_own_rows(store):
    def load(day, count):
        table = pa.table(
            {"id": range(100 * day, 100 * day + count), "day": [date(2024, 1, day)] * count}
        )
        window = Window("day", datetime(2024, 1, day), datetime(2024, 1, day + 1))
        return commit(store, table, key=["id"], window=window, contract={"changes": {REMOVED: 0.1}})

    load(1, 90), load(2, 10)
    with pytest.raises(odvs.ContractError, match="2 of 10 rows of the window removed"):
        load(2, 8)
    assert load(2, 9).removed == 1


def test_drift_follows_a_renamed_column_and_passes_an_added_or_dropped_one(bounded):
    bounded.table.alter("t", rename_columns={"kind": "sort"}, allow_breaking=True)
    renamed = rows(other=12).rename_columns(["id", "v", "sort"])
    assert refused(lambda: commit(bounded, renamed)) == [DRIFT]
    assert commit(bounded, rows(99).drop_columns("kind"), contract={}, allow_breaking=True).removed
    assert commit(bounded, rows(98), contract=BOUNDS).removed


@pytest.mark.parametrize(
    "way", ["forward", "merge", "restore", "undo", "revert", "apply", "copy", "frame"]
)
def test_every_kind_of_commit_is_bound(bounded, way):
    store, large = bounded, rows(85, other=14)
    if way in ("forward", "merge"):
        for count, other in ((92, 7), (85, 14)):
            commit(store, rows(count, other=other), branch="b")
    else:
        commit(store, large, allow_large_change=True, version="small")
        commit(store, rows(), allow_large_change=True, version="whole")
    store.diff("t@v1", "t@b" if way in ("forward", "merge") else "t@small", output="t.patch")
    store.checkout("t", "t.csv")
    large.to_pandas().to_csv("t.csv", index=False)
    if way in ("merge", "frame"):
        commit(store, rows(edited=1))
    change = {
        "forward": lambda **o: store.merge("t@b", **o),
        "merge": lambda **o: store.merge("t@b", **o),
        "restore": lambda **o: store.restore("t@small", **o),
        "undo": lambda **o: store.undo("t", **o),
        "revert": lambda **o: store.revert("t@whole", **o),
        "apply": lambda **o: store.apply("t", "t.patch", **o),
        "copy": lambda **o: store.commit("t.csv", **o),
        "frame": lambda **o: store.dataset("t").commit(large, base="whole", **o),
    }[way]
    head = store.log("t")[0].snapshot_id
    assert refused(change) == refused(lambda: change(dry_run=True)) == [REMOVED, DRIFT]
    assert store.log("t")[0].snapshot_id == head
    result = change(allow_large_change=True)
    assert (result.rows, [f.rule for f in result.validation.failures]) == (85, [REMOVED, DRIFT])
    assert store.log("t")[0].large_change


@pytest.fixture
def clone(bounded, tmp_path):
    other = odvs.open(tmp_path / "other")
    for store in (bounded, other):
        store.remote_add("origin", str(tmp_path / "remote"))
    bounded.push("t")
    other.pull("t")
    return other


def test_push_and_pull_take_many_small_commits_and_an_allowed_one(bounded, clone):
    for count in (92, 84, 76):
        commit(bounded, rows(count))
    commit(bounded, rows(10), allow_large_change=True)
    bounded.push("t")
    clone.pull("t")
    assert clone.log("t")[0].rows == 10


def test_a_push_is_held_to_bounds_that_the_remote_gained_meanwhile(bounded, clone):
    commit(bounded, rows(), contract={"changes": {REMOVED: 0.01}})
    bounded.push("t")
    commit(clone, rows(92))
    clone.pull("t")
    assert refused(lambda: clone.push("t")) == [REMOVED]
    assert "(allowed)" in clone.push("t", allow_large_change=True).warnings[0]
    bounded.pull("t")
    head = bounded.log("t")[0]
    assert (head.rows, head.action, head.large_change) == (92, "accept", True)
    assert bounded.verify("t").fingerprint == clone.verify("t@HEAD~1").fingerprint


def test_another_engines_commit_is_measured_when_it_is_pushed_or_pulled(
    bounded, clone, monkeypatch
):
    stock_table(bounded, "t").delete("id >= 70")
    assert refused(lambda: bounded.push("t")) == [REMOVED]
    with monkeypatch.context() as unguarded:
        unguarded.setattr("odvs.remotes.gate.check_copied", lambda *_: None)
        bounded.push("t")
    assert refused(lambda: clone.pull("t")) == [REMOVED]
    assert clone.merge("t@origin/main", allow_large_change=True).rows == 70
    clone.push("t")


@pytest.mark.parametrize(
    ("contract", "message"),
    [
        ({REMOVED: 0.1}, "it belongs under changes"),
        ({"changes": {"max_removed": 0.1}}, "max_removed_fraction"),
        ({"changes": {REMOVED: 5}}, "less than or equal to 1"),
        ({"columns": [{"name": "v", DRIFT: "nan"}]}, "max_drift"),
    ],
)
def test_a_mistaken_bound_is_explained(store, contract, message):
    with pytest.raises(odvs.InputError, match=message):
        commit(store, rows(), contract=contract)
