"""Writers that overlap: real processes, and rivals placed just before the catalog commit."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pyarrow as pa
import pytest
from pyiceberg.types import StringType

import odvs
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import assert_stock_readers_agree, catalog_class, stock_table
from odvs_tests.storage.warehouse import (
    events,
    in_data_folder,
    live_files,
    local,
    read,
    stored_files,
)

pytestmark = on_every_backend

WRITERS = 4
barrier = None


def remember(given):
    global barrier
    barrier = given


def commit_together(environment, columns, options):
    os.environ.clear()
    os.environ.update(environment)
    store = odvs.open()
    barrier.wait(120)
    try:
        return store.dataset("t").commit(pa.table(columns), **options).warnings
    except odvs.RejectedError:
        return "rejected"


@pytest.fixture(scope="module")
def pool():
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(WRITERS, spawn, remember, (spawn.Barrier(WRITERS),)) as pool:
        yield pool


@pytest.fixture
def race(pool, store):
    def race(commit_of):
        commits = [(dict(os.environ), *commit_of(n)) for n in range(WRITERS)]
        running = [pool.submit(commit_together, *commit) for commit in commits]
        return [future.result() for future in running]

    return race


def test_processes_adding_to_one_dataset_in_a_fresh_home_lose_no_row(race, store, backend):
    for start in range(0, 3 * WRITERS, WRITERS):
        warnings = race(lambda n, start=start: ({"id": [start + n]}, {"incremental": True}))
        assert warnings == [[]] * WRITERS
    assert sorted(read(store)["id"].to_pylist()) == list(range(3 * WRITERS))
    assert [entry.rows for entry in store.log("t")] == list(range(3 * WRITERS, 0, -1))
    assert in_data_folder(stored_files(store)).keys() == live_files(store)[0]
    table, metadata = stock_table(store, "t"), stored_files(store, "*.metadata.json").keys()
    folders = {path.parent.parent for path in stored_files(store).keys() - metadata}
    assert folders | set(store.settings.home.glob("warehouse/odvs/*")) == {local(table.location())}
    # A REST server writes the metadata files itself, and keeps those of commits that lose.
    logged = [table.metadata_location, *(e.metadata_file for e in table.metadata.metadata_log)]
    assert metadata == set(map(local, logged)) or backend == "rest"
    assert_stock_readers_agree(table, "main", read(store))


@pytest.mark.parametrize("earlier", [0, 1])
def test_one_of_the_processes_that_want_one_tag_gets_it(race, store, earlier):
    if earlier:
        store.dataset("t").commit(pa.table({"id": [-1]}))
    outcomes = race(lambda n: ({"id": [n]}, {"version": "v1"}))
    assert outcomes.count("rejected") == WRITERS - 1
    assert read(store, "v1")["id"].to_pylist() == [outcomes.index([])]
    assert len(stock_table(store, "t").snapshots()) == earlier + 1


def test_processes_on_different_branches_keep_their_own_columns(race, store):
    store.dataset("t").commit(pa.table({"id": [0]}))
    race(lambda n: ({"id": [0], f"c{n}": [n]}, {"branch": f"b{n}"}))
    table = stock_table(store, "t")
    for n in range(WRITERS):
        assert read(store, f"b{n}").to_pylist() == [{"id": 0, f"c{n}": n}]
        assert_stock_readers_agree(table, f"b{n}", read(store, f"b{n}"))
    assert table.metadata.last_column_id == 1 + WRITERS
    assert table.scan().to_arrow().to_pylist() == [{"id": 0}]


@pytest.fixture
def overtaken_by(monkeypatch, backend):
    """Run a rival once, when the next commit has written its files."""

    def overtaken_by(rival):
        kind = catalog_class(backend)
        real = kind.commit_table

        def commit_table(*given):
            monkeypatch.setattr(kind, "commit_table", real)
            rival()
            return real(*given)

        monkeypatch.setattr(kind, "commit_table", commit_table)

    return overtaken_by


def test_a_loser_is_validated_again_on_the_new_head(store, overtaken_by):
    dataset = store.dataset("t")
    dataset.commit(pa.table({"id": [1]}), contract={"columns": [{"name": "id", "unique": True}]})
    overtaken_by(lambda: dataset.commit(pa.table({"id": [2]}), incremental=True))
    with pytest.raises(odvs.RejectedError, match="unique"):
        dataset.commit(pa.table({"id": [2, 3]}), incremental=True)
    assert read(store)["id"].to_pylist() == [1, 2]
    assert in_data_folder(stored_files(store)).keys() == live_files(store)[0]


@pytest.mark.parametrize("partitions", [[], ["kind"]])
def test_a_loser_reuses_its_data_files(store, overtaken_by, partitions):
    dataset, frame, written = store.dataset("t"), events(60), set()
    dataset.commit(frame[:20], key=["id"], partition_columns=partitions)

    def rival():
        written.update(in_data_folder(stored_files(store)).keys() - live_files(store)[0])
        dataset.commit(frame[20:40], incremental=True, version="rival")

    overtaken_by(rival)
    dataset.commit(frame[40:], incremental=True)
    assert live_files(store)[0] - live_files(store, "rival")[0] == written
    assert read(store).sort_by("id").equals(frame)
    assert_stock_readers_agree(stock_table(store, "t"), "main", frame)


def test_a_loser_whose_content_has_just_landed_only_names_it(store, overtaken_by):
    dataset = store.dataset("t")
    dataset.commit(events(9)[:5])
    overtaken_by(lambda: dataset.commit(events(9), version="theirs"))
    assert dataset.commit(events(9), version="mine").status == "unchanged"
    assert store.log("t")[0].versions == ["theirs", "mine"]
    assert in_data_folder(stored_files(store)).keys() == set.union(*live_files(store))


def test_a_loser_does_not_silently_drop_a_column_that_another_engine_added(store, overtaken_by):
    store.dataset("t").commit(events(5))
    table = stock_table(store, "t")
    overtaken_by(lambda: table.update_schema().add_column("theirs", StringType()).commit())
    with pytest.raises(odvs.RejectedError, match="theirs"):
        store.dataset("t").commit(events(9))


def test_a_loser_that_asked_for_new_partitioning_and_sorting_gets_them(store, overtaken_by):
    dataset, frame = store.dataset("t"), events(30)
    dataset.commit(frame[:10])
    overtaken_by(lambda: dataset.commit(frame[:20], sort_columns=["token"], branch="side"))
    dataset.commit(frame, partition_columns=["kind"], sort_columns=["amount"])
    assert read(store).equals(frame.sort_by([("kind", "ascending"), ("amount", "ascending")]))
    assert read(store, "side").equals(frame[:20].sort_by("token"))
    table = stock_table(store, "t")
    assert [table.schema().find_column_name(f.source_id) for f in table.sort_order().fields] == [
        "amount"
    ]
