"""A home that was moved, is too new or is damaged gives an error, never other rows."""

import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import odvs
from odvs.storage.read.footers import verify_checksum
from odvs_tests.stock_readers import stock_table
from odvs_tests.storage.warehouse import (
    commit_and_list,
    edited,
    events,
    is_sidecar,
    live_files,
    read,
    stored_files,
)

FIRST = events(200)
SECOND = edited(FIRST, [3])


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_home_is_refused_until_it_is_repaired(store, tmp_path, transfer):
    store.dataset("t").commit(FIRST)
    files = stored_files(store)
    transfer(store.settings.home, tmp_path / "other")
    with pytest.raises(odvs.StorageError, match=r"moved or copied\. Run odvs repair"):
        odvs.open(tmp_path / "other").dataset("t").commit(SECOND)
    assert stored_files(store).items() <= files.items()


@pytest.mark.parametrize("folder", ["a#b", "a?b", "a%20b"])
def test_a_home_that_reads_as_a_url_is_refused(tmp_path, folder):
    with pytest.raises(odvs.InputError, match="ODVS_HOME"):
        odvs.open(tmp_path / folder)


def test_a_home_with_spaces_and_accents_works(tmp_path):
    store = odvs.open(tmp_path / "my données; 1")
    store.dataset("t").commit(FIRST)
    store.dataset("t").commit(SECOND)
    assert read(store).equals(SECOND)
    assert stock_table(store, "t").scan().to_arrow().sort_by("id").equals(SECOND)


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 0x80
    path.write_bytes(content)


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "one bit": flip,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_any_damaged_file_of_a_version_is_a_storage_error(store, damage):
    files = commit_and_list(store, FIRST)
    assert len(files) == 6
    # test_sidecars.py has what happens without the record or the row order.
    for path in (p for p in files if damage != "missing" or not is_sidecar(p)):
        intact = path.read_bytes()
        DAMAGE[damage](path)
        with pytest.raises(odvs.StorageError):
            read(odvs.open())
            pytest.fail(f"{path.name} was read")
        path.write_bytes(intact)
    assert read(store).equals(FIRST)


@pytest.mark.parametrize("damage", ["missing", "cut short"])
def test_a_damaged_delete_file_under_another_engines_snapshot_is_a_storage_error(store, damage):
    store.dataset("t").commit(FIRST)
    store.dataset("t").commit(SECOND)
    stock_table(store, "t").append(FIRST[:1])
    DAMAGE[damage](*stored_files(store, "*-deletes.parquet"))
    with pytest.raises(odvs.StorageError, match="deletes"):
        read(store)


def test_a_damaged_catalog_is_a_storage_error(store):
    store.dataset("t").commit(FIRST)
    (store.settings.home / "catalog.db").write_bytes(b"not a database" * 100)
    with pytest.raises(odvs.StorageError, match="catalog"):
        read(odvs.open())


def test_no_flipped_bit_in_a_footer_changes_what_a_small_delivery_meets(store, write):
    store.dataset("t").commit(pa.table({"id": range(1000, 1010), "n": range(10)}), key=["id"])
    (path,), _ = live_files(store)
    intact, delivery = path.read_bytes(), write("a.csv", "id,n\n1005,-1\n")
    footer = len(intact) - 8 - int.from_bytes(intact[-8:-4], "little")
    highest = intact.index((1009).to_bytes(8, "little"), footer)
    refused = []

    for at in [highest + 1, *range(footer, len(intact), 11)]:
        path.write_bytes(intact[:at] + bytes([intact[at] ^ 2]) + intact[at + 1 :])
        try:
            result = store.ingest(delivery, "t", incremental=True, dry_run=True)
        except odvs.StorageError as error:
            assert path.name in str(error)
            refused.append(at)
        else:
            assert (result.added, result.changed) == (0, 1), at
    assert highest + 1 in refused


def test_a_copy_that_arrow_made_of_a_data_file_is_not_taken_for_a_damaged_one(store, tmp_path):
    store.dataset("t").commit(FIRST)
    (path,), _ = live_files(store)
    pq.write_table(pq.read_table(path), tmp_path / "copy.parquet")
    with pa.OSFile(str(path)) as own, pa.OSFile(str(tmp_path / "copy.parquet")) as copy:
        assert verify_checksum(own, pq.read_metadata(own).metadata)
        assert not verify_checksum(copy, pq.read_metadata(copy).metadata)
