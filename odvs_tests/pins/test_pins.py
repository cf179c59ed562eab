import shutil
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import odvs
from odvs.pins.lock_file import read_lock
from odvs_tests.conftest import ROOT
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import assert_stock_readers_agree, stock_table
from odvs_tests.storage.histories import commit, delete, frame, gc_now, load, stored_ids
from odvs_tests.test_docs import blocks
from odvs_tests.versions.test_fingerprint import documented_fingerprint

LOCK = Path("odvs.lock")
ENTRY = f'format = 1\n[datasets.t]\nsnapshot_id = "1"\nfingerprint = "{"0" * 64}"\n'


@pytest.fixture
def store(backend):
    return odvs.open()


def entries(path=LOCK):
    return tomllib.loads(path.read_text("utf-8")).get("datasets", {})


def purge(store):
    gc_now(store, keep_unnamed="0d")
    return stored_ids(store)


@on_every_backend
def test_a_pinned_snapshot_is_read_after_gc_until_it_is_unpinned(store):
    commit(store, 0)
    pinned = commit(store, 1, version="v1")
    store.pin("t@v1")
    head = commit(store, 2)
    delete(store, "v1")
    assert purge(store) == {pinned, head}
    fingerprint = documented_fingerprint(frame(1))
    assert entries() == {
        "t": {"version": "v1", "snapshot_id": str(pinned), "fingerprint": fingerprint}
    }
    locked = odvs.open(lock=LOCK)
    assert locked.read("t").to_arrow().equals(frame(1))
    assert locked.verify("t").fingerprint == fingerprint
    found = locked.info("t"), locked.log("t")[0], locked.export("t", "out.csv")
    assert [(each.snapshot_id, each.version) for each in found] == [(pinned, None)] * 3
    assert locked.read("t@HEAD").snapshot_id == head
    (hold,) = load(store).holds
    assert_stock_readers_agree(stock_table(store, "t"), hold, frame(1))

    assert store.unpin("t").released == [hold]
    assert (entries(), purge(store)) == ({}, {head})


def test_pinning_again_touches_only_its_lines(store):
    commit(store, 0)
    store.dataset("Züge 1").commit(frame(0), version='a "b" \\ 😀')
    store.pin("t", "Züge 1")
    before = LOCK.read_text("utf-8")
    assert store.pin("Züge 1", "t").released == []
    assert LOCK.read_text("utf-8") == before
    assert entries()["züge_1"]["version"] == 'a "b" \\ 😀'
    assert str(Path.cwd()) not in before
    commit(store, 1)
    store.pin("t")
    changed = set(LOCK.read_text("utf-8").splitlines()) - set(before.splitlines())
    assert sorted(line.split()[0] for line in changed) == ["fingerprint", "snapshot_id"]


def test_the_lock_file_of_an_older_git_commit_reads_until_unpin(store):
    ids, files = [], []
    for number in range(3):
        ids.append(commit(store, number))
        assert store.pin("t").released == []
        files.append(LOCK.read_bytes())
    head = commit(store, 3)
    for number in (0, 2, 1):
        LOCK.write_bytes(files[number])
        assert purge(store) == {*ids, head}
        assert odvs.open(lock=LOCK).read("t").to_arrow().equals(frame(number))
        store.sync()
    assert len(store.unpin("t").released) == 3
    assert purge(store) == {head}


def test_an_older_lock_file_reads_after_its_dataset_is_renamed(store):
    commit(store, 0)
    store.pin("t")
    older = LOCK.read_bytes()
    store.table.rename("t", "renamed")
    commit(store, 1)
    LOCK.write_bytes(older)
    assert store.sync().fetched == []
    assert odvs.open(lock=LOCK).read("t").to_arrow().equals(frame(0))


def test_a_copy_of_a_project_cannot_release_the_originals_hold(store, tmp_path):
    pinned = commit(store, 0)
    for folder in ("one", "two"):
        (tmp_path / folder).mkdir()
    store.pin("t", lock="one/odvs.lock")
    shutil.copy("one/odvs.lock", "two")
    store.pin("t", lock="two/odvs.lock")
    head = commit(store, 1)
    (warning,) = store.unpin(lock="two/odvs.lock").warnings
    assert purge(store) == {pinned, head}
    store.unpin("t", hold=warning.split()[-1])
    assert purge(store) == {head}
    with pytest.raises(odvs.NotFoundError, match="expired"):
        odvs.open(lock="one/odvs.lock").read("t")


def test_a_hold_is_released_after_its_lock_file_is_deleted(store):
    commit(store, 0)
    store.pin("t")
    LOCK.unlink()
    assert len(store.unpin("t").released) == 1
    assert not LOCK.exists()


def test_the_version_is_the_name_that_was_asked_for(store):
    commit(store, 0, version="first")
    commit(store, 0, version="second")
    assert store.pin("t@second").pins[0].version == "second"
    with pytest.raises(odvs.NotFoundError, match="no pin"):
        store.unpin("t@first")
    assert store.unpin("t@second").pins[0].dataset == "t"


def test_reading_what_is_not_pinned_or_not_here_is_a_clear_error(store, tmp_path):
    commit(store, 0)
    store.dataset("a@b").commit(frame(1))
    with pytest.raises(odvs.NotFoundError, match="no lock file"):
        odvs.open(lock=LOCK).read("t")
    store.pin("t")
    with pytest.raises(odvs.NotFoundError, match='no pin of "a@b"'):
        odvs.open(lock=LOCK).read("a@b")
    store.pin("a@b")
    assert odvs.open(lock=LOCK).read("a@b").to_arrow().equals(frame(1))
    LOCK.write_text(LOCK.read_text() + 'remote = "s3://team/data"\n')
    with pytest.raises(odvs.NotFoundError, match=r"no such dataset.\sFetch it from s3://team/data"):
        odvs.open(tmp_path / "second home", lock=LOCK).read("t")
    commit(store, 1)
    assert store.pin("t").pins[0].remote == entries()["t"]["remote"] == "s3://team/data"


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("<<<<<<< HEAD\n", "not a valid lock file"),
        (b"\xff\xfe", "not a valid lock file"),
        ("[project]\nname = 'x'\n", "format = 1"),
        ("format = 2\n", "Upgrade"),
        ("format = 1\ndatasets = 3\n", "format = 1"),
        ("format = 1\n[datasets]\nt = 3\n", '"t" is not a table'),
        (ENTRY.replace('"1"', '"one"'), "snapshot_id"),
        (ENTRY.replace("00", "0", 1), "fingerprint"),
        (ENTRY + "colour = 1\n", "colour"),
        (ENTRY + 'remote = "https://me:hunter2@host/x"\n', "password"),
    ],
)
def test_a_file_that_is_no_lock_file_is_refused_and_left_as_it_is(store, write, content, problem):
    commit(store, 0)
    intact = write("odvs.lock", content).read_bytes()
    for use in (lambda: store.pin("t"), store.unpin, lambda: odvs.open(lock=LOCK).read("t")):
        with pytest.raises(odvs.InputError, match=problem) as failure:
            use()
        assert "hunter2" not in str(failure.value)
    assert (LOCK.read_bytes(), load(store).holds) == (intact, {})


def test_a_pin_that_fails_leaves_the_old_file_and_holds(store, monkeypatch, tmp_path):
    first = commit(store, 0)
    store.pin("t")
    before = LOCK.read_bytes(), load(store).holds
    commit(store, 1)
    for revisions in ([], ["t", "missing"], ["t", f"t@{first}"]):
        with pytest.raises(odvs.InputError):
            store.pin(*revisions)
    for lock in ("no/such/folder", "home"):
        with pytest.raises(odvs.InputError, match="folder"):
            store.pin("t", lock=lock)

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "replace", full)
    with pytest.raises(odvs.StorageError, match="No space"):
        store.pin("t")
    assert (LOCK.read_bytes(), load(store).holds) == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "odvs.lock"]


def test_pins_made_at_once_all_reach_the_file(store):
    names = [f"t{number}" for number in range(4)]
    for name in names:
        store.dataset(name).commit(frame(0))
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: odvs.open().pin(name), names))
    assert list(entries()) == names


def test_the_examples_in_the_docs_work(store, write):
    assert list(read_lock(write("shown.lock", *blocks("docs/reference/pins.md", "toml")))) == [
        "cafe_sales"
    ]
    store.ingest(ROOT / "examples/cafe_sales.csv", "Cafe Sales", version="v1.0.0")
    store.pin("cafe_sales@v1.0.0")
    assert entries()["cafe_sales"]["fingerprint"] in Path("shown.lock").read_text()
    store.ingest(ROOT / "examples/cafe_sales_v2.csv", "Cafe Sales")
    exec(*blocks("docs/reference/pins.md", "python"), names := {})
    assert len(names["frame"]) == store.info("cafe_sales@v1.0.0").rows
