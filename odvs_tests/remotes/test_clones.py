"""What arrives is the same dataset, and owes nothing to the original."""

import shutil
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

import odvs
from odvs.versions.fingerprint import known_fingerprints, remember_fingerprint
from odvs_tests.remotes.histories import (
    FIRST,
    SECOND,
    THIRD,
    assert_reads,
    assert_sound,
    commit,
    files_under,
    on_every_remote,
    set_refs,
    table_of,
    take_files_of,
    two_versions,
)
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import stock_table, with_pyiceberg
from odvs_tests.storage.warehouse import edited, events, read, stored_files


def logs(store, *refs):
    return [[entry.to_dict() for entry in store.log(f"t@{ref}")] for ref in refs]


@on_every_remote
@on_every_backend
def test_a_clone_has_the_whole_history_after_the_original_is_deleted(ann, bob, laptop):
    two_versions(ann)
    side = edited(SECOND, [9]).append_column("extra", pa.array(range(59)))
    commit(ann, side, "s1", branch="side", sort_columns=["kind"], message="Über\nzwei", author="A")
    commit(ann, THIRD, "v3", partition_columns=["kind"])
    take_files_of(ann, "v1", "restore", "v4")
    take_files_of(ann, "side", "merge")
    refs = ["v1", "v2", "v3", "v4", "s1", "side", "main"]
    expected, history = {ref: read(ann, ref) for ref in refs}, logs(ann, *refs)
    assert ann.push("t").commits == 6
    shutil.rmtree(ann.settings.home)

    pulled = bob.pull("t")
    assert (pulled.commits, pulled.versions) == (6, ["s1", "v1", "v2", "v3", "v4"])
    assert_reads(bob, expected)
    assert_sound(bob)
    assert logs(bob, *refs) == history
    assert [p.versions for p in table_of(bob).ref("main").parents] == [["v4"], ["s1"]]
    assert stock_table(bob, "t").schema().column_names == side.column_names

    commit(bob, edited(side, [0]), "v5")
    assert bob.push("t").commits == 1
    third = laptop("third")
    third.pull("t")
    assert_reads(third, expected | {"main": read(bob)})
    assert_sound(third)


def test_names_labels_rules_and_sources_travel(ann, bob, write):
    source = write("a.csv", "Order ID,Total €\n1,2.5\n2,3\n")
    options = {"key": ["Order ID"], "description": "Tills", "tags": ["a", "b"], "version": "v1"}
    ann.ingest(source, "Cafe Sales", **options)
    ann.push("cafe_sales")
    bob.pull("CAFE SALES")
    ours, theirs = (
        s.info("cafe_sales").model_dump(exclude={"metadata_location"}) for s in (ann, bob)
    )
    assert theirs == ours
    assert (theirs["dataset"], theirs["description"]) == ("Cafe Sales", "Tills")
    assert [column["label"] for column in theirs["columns"]] == ["Order ID", "Total €"]


def test_only_missing_files_move(ann, bob, remote):
    large = events(20_000)
    commit(ann, large, "v1")
    first = ann.push("t")
    assert first.bytes == sum(map(len, files_under(remote).values()))
    bob.pull("t")
    commit(ann, edited(large, [7]), "v2")
    commit(ann, edited(large, range(20_000)), "v3")
    assert first.bytes / 2 < ann.push("t").bytes < 1.1 * first.bytes
    bob.pull("t")
    before = stored_files(bob, "data/*")
    take_files_of(ann, "v2", "restore")
    assert ann.push("t").bytes < first.bytes / 50
    assert bob.pull("t").files == 2, "its bundle, and the layout document"
    assert stored_files(bob, "data/*") == before
    assert_reads(bob, {"main": edited(large, [7])})
    assert_sound(bob)


def test_nothing_is_written_when_nothing_is_new(ann, bob, remote):
    two_versions(ann)
    ann.push("t")
    bob.pull("t")
    before = [files_under(remote), stored_files(ann), stored_files(bob)]
    results = [ann.push("t"), ann.pull("t"), bob.pull("t"), bob.push("t"), bob.fetch("t")]
    assert {(result.commits, result.files) for result in results} == {(0, 0)}
    assert [files_under(remote), stored_files(ann), stored_files(bob)] == before


def test_the_receiver_stamps_its_own_time_and_a_revision_goes_by_the_original(ann, bob):
    two_versions(ann)
    ann.push("t")
    bob.pull("t")
    stamps = [[s.timestamp_ms for s in stock_table(x, "t").snapshots()] for x in (ann, bob)]
    assert min(stamps[1]) > max(stamps[0])
    assert read(bob, ann.log("t")[-1].time.isoformat(timespec="milliseconds")).equals(FIRST)
    with pytest.raises(odvs.NotFoundError, match="no commit yet"):
        read(bob, "2001-01-01")


def test_partitions_of_every_type_travel_and_still_prune(ann, bob):
    frame = pa.table(
        {
            "text": ["a/b %", None, "é"],
            "raw": [b"\x00\xff", b"", None],
            "price": pa.array([Decimal("1.50"), Decimal("-2.25"), None], pa.decimal128(9, 2)),
            "flag": [True, False, None],
            "day": [date(2024, 1, 1), date(1960, 1, 1), None],
            "at": [datetime(2024, 5, 6, 7), None, datetime(1999, 1, 1)],
            "n": [1, 2, 3],
        }
    )
    by = ["text", "raw", "price", "flag", "day", "month(at)", "bucket(4, n)"]
    commit(ann, frame, "v1", partition_columns=by)
    ann.push("t")
    bob.pull("t")
    assert_reads(bob, {"v1": read(ann)}, stock=False)
    tables = [stock_table(store, "t") for store in (ann, bob)]
    ours, theirs = ([task.file._data[2:] for task in t.scan().plan_files()] for t in tables)
    assert theirs == ours
    assert len(list(tables[1].scan(row_filter="price == 1.50").plan_files())) == 1
    assert with_pyiceberg(tables[1], "v1", row_filter="text == 'é'")["n"].to_pylist() == [3]


def test_a_version_without_rows_travels(ann, bob):
    commit(ann, FIRST[:0], "v0")
    commit(ann, FIRST, "v1")
    commit(ann, FIRST[:0], "v2", allow_shrink=True)
    ann.push("t")
    bob.pull("t")
    assert_reads(bob, {"v0": FIRST[:0], "v1": FIRST, "v2": FIRST[:0]})


def test_a_long_history_with_merged_files_and_folded_layers_travels(ann, bob):
    frame, expected = FIRST, {}
    for number in range(30):
        frame = edited(frame, [number % 5]).take([*range(1, 60), 0])
        commit(ann, frame, f"v{number}")
        expected[f"v{number}"] = frame
        if number % 13 == 3:
            ann.push("t")
            bob.pull("t")
    assert_reads(bob, expected, stock=False)
    assert_reads(bob, {"main": frame})
    assert_sound(bob)


def test_a_version_beside_main_and_what_a_hold_holds_are_pushed(ann, bob):
    commit(ann, FIRST)
    commit(ann, SECOND, "beside", branch="gone")
    held = commit(ann, THIRD, branch="other")
    commit(ann, edited(FIRST, [1]), branch="unwanted")
    set_refs(ann, tags={"pin@x": held}, remove=["gone", "other", "unwanted"])
    assert ann.push("t").commits == 3
    assert bob.pull("t").commits == 2
    assert_reads(bob, {"main": FIRST, "beside": SECOND})


def test_a_fingerprint_travels_once_it_is_known(ann, bob):
    number = commit(ann, FIRST)
    ann.push("t")
    bob.pull("t")
    assert known_fingerprints(table_of(bob)) == {}
    remember_fingerprint(ann._backend, "t", number, "5f" * 32)
    ann.push("t")
    bob.fetch("t")
    assert known_fingerprints(table_of(bob)) == {number: "5f" * 32}


def test_the_later_edit_of_a_description_wins_and_none_is_lost_unseen(ann, bob):
    def describe(store, **about):
        commit(store, FIRST, **about)

    def about(store):
        return store.info("t").description, store.info("t").tags

    describe(ann, description="one", tags=["x"])
    ann.push("t"), bob.pull("t")
    describe(bob, description="two")
    bob.push("t")
    assert ann.push("t").warnings == []
    ann.pull("t")
    assert about(ann) == ("two", ["x"])
    describe(ann, description="one", tags=["y"])
    describe(bob, description="three")
    ann.push("t")
    assert "Both sides" in bob.push("t").warnings[0]
    assert '"one"' in bob.pull("t").warnings[0]
    bob.push("t"), ann.pull("t")
    assert about(ann) == about(bob) == ("three", ["y"])
