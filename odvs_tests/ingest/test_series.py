from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

import odvs
from odvs import steps
from odvs.orchestration import Series

TEXTS = {"v2": "id\n1\n", "v9": "id,n\n1,5\n2,6\n", "v10": "id,n\n2,7\n"}


@pytest.fixture
def deliver(write):
    def deliver(name, text, series=None, **options):
        source = write(f"{name}.csv", text)
        return odvs.open().ingest(source, "d", version=name, series=series or Series(), **options)

    return deliver


def rows(store, revision):
    return store.read(revision).to_arrow().to_pydict()


@pytest.mark.parametrize("order", list(permutations(TEXTS)))
def test_in_any_order_main_ends_at_the_newest(deliver, store, order):
    for name in order:
        deliver(name, TEXTS[name])

    assert store.info("d").version == "v10"
    assert rows(store, "d@v2") == {"id": [1]}
    assert rows(store, "d@v9") == {"id": [1, 2], "n": [5, 6]}


def test_deliveries_at_once_end_at_the_newest(deliver, store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: deliver(f"v{n}", f"id\n{n}\n"), [3, 8, 1, 7, 2, 6, 4, 5]))

    assert rows(store, "d") == {"id": [8]}
    assert [rows(store, f"d@v{n}") for n in range(1, 9)] == [{"id": [n]} for n in range(1, 9)]


def test_a_late_delivery_says_so_and_stores_its_difference_from_the_one_before(deliver, store):
    first = deliver("v1", "id\n1\n2\n")
    deliver("v3", "id\n9\n")

    late = deliver("v2", "id\n1\n2\n3\n")

    assert (late.parent_id, late.added, late.removed) == (first.snapshot_id, 1, 0)
    assert 'comes before "v3"' in late.warnings[0]


def test_a_changed_file_takes_the_next_name_and_the_old_one_stays(deliver, store):
    deliver("v1", "id\n1\n")

    names = [deliver("v1", f"id\n{n}\n").version for n in (2, 2, 1)]

    assert names == ["v1.2", "v1.2", "v1.3"]
    assert [rows(store, f"d@{n}")["id"] for n in ("v1", "v1.2", "v1.3", "main")] == [
        [1],
        [2],
        [1],
        [1],
    ]


def test_a_changed_old_file_does_not_move_main(deliver, store):
    deliver("v1", "id\n1\n")
    deliver("v2", "id\n2\n")

    assert deliver("v1", "id\n3\n").version == "v1.2"
    assert store.info("d").version == "v2"


def test_a_revision_sorts_as_its_delivery_and_passes_over_another_ones_name(deliver, store):
    deliver("v1", "id\n1\n")
    deliver("v1", "id\n2\n")

    deliver("v1.1", "id\n3\n")
    deliver("v1.3", "id\n4\n")

    assert [entry.version for entry in store.log("d")] == ["v1.3", "v1.1", "v1.2", "v1"]
    assert deliver("v1", "id\n5\n").version == "v1.4"


def test_the_newest_again_does_not_undo_a_later_commit(deliver, store, write):
    deliver("v1", "id\n1\n")
    store.ingest(write("fix.csv", "id\n2\n"), "d", version="zz-fix")

    assert deliver("v1", "id\n1\n").status == "unchanged"
    assert rows(store, "d") == {"id": [2]}
    deliver("v2", "id\n3\n")
    assert rows(store, "d") == {"id": [3]}


def test_a_key_declared_later_makes_no_revision(deliver):
    deliver("v1", "id\n1\n")

    assert deliver("v1", "id\n1\n", key=["id"]).status == "unchanged"


def test_a_list_gives_the_order(deliver, store):
    series = Series(("old", "final", "FINAL"), listed=True)

    for number, name in enumerate(["final", "FINAL", "old"]):
        deliver(name, f"id\n{number}\n", series)

    assert store.info("d").version == "FINAL"


def test_a_late_increment_is_added_to_main(deliver, store):
    deliver("v2", "id\n2\n", incremental=True)
    deliver("v1", "id\n1\n", incremental=True)

    assert deliver("v2", "id\n2\n", incremental=True).status == "unchanged"
    assert rows(store, "d") == {"id": [2, 1]}


def test_a_later_delivery_that_is_only_a_tag_is_noticed_during_the_commit(deliver, store, write):
    series = Series(("v1", "v2", "v3"))
    deliver("v1", "id\n1\n", series)
    job = store.dataset("d").job(write("v2.csv", "id\n2\n"), version="v2", series=series)
    batch = steps.transform(job, steps.ingest(job))
    deliver("v3", "id\n1\n", series)

    steps.commit(job, batch)

    assert (rows(store, "d"), rows(store, "d@v2")) == ({"id": [1]}, {"id": [2]})
