import hashlib
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import odvs
from odvs.columnar import rows
from odvs.versions import fingerprint as module
from odvs.versions.revisions import resolve
from odvs_tests.conftest import ROOT
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import stock_table
from odvs_tests.storage.warehouse import edited, events, stored_files
from odvs_tests.versions.test_export import MIXED, NESTED, documented_encoding
from odvs_tests.versions.test_logical_types import labelled

FRAME = events(200)
TYPE_NAMES = {
    "int32": "int",
    "int64": "long",
    "bool": "boolean",
    "date32[day]": "date",
    "time64[us]": "time",
    "timestamp[us]": "timestamp",
    "timestamp[us, tz=UTC]": "timestamptz",
    "decimal128(20, 8)": "decimal(20, 8)",
    "null": "string",
}


def documented_type(kind):
    def tagged(tag, *parts):
        return tag + len(payload := b"".join(parts)).to_bytes(8, "little") + payload

    if pa.types.is_struct(kind):
        return tagged(
            b"R", *(tagged(b"S", f.name.encode()) + documented_type(f.type) for f in kind)
        )
    if pa.types.is_map(kind):
        return tagged(b"M", documented_type(kind.key_type), documented_type(kind.item_type))
    if pa.types.is_list(kind):
        return tagged(b"L", documented_type(kind.value_type))
    return tagged(b"S", TYPE_NAMES.get(str(kind), str(kind)).encode())


def documented_fingerprint(table, meanings=b""):
    """The section "Fingerprints" of docs/reference/storage.md, with hashlib and a loop."""
    total = 0
    for row in table.to_pylist():
        encoded = b"".join(map(documented_encoding, row.values(), table.schema.types))
        total += int(hashlib.sha256(encoded).hexdigest(), 16)
    schema, count = documented_type(pa.struct(table.schema)), len(table).to_bytes(8, "little")
    return hashlib.sha256(
        schema + count + (total % 2**256).to_bytes(32, "big") + meanings
    ).hexdigest()


def fingerprint(store, revision="t"):
    return module.fingerprint(store._backend, resolve(store._backend.catalog, revision))


@pytest.fixture
def hashed(monkeypatch):
    """The number of rows in each block that is hashed."""
    counts, real = [], module.row_hashes
    monkeypatch.setattr(module, "row_hashes", lambda b: (counts.append(len(b)), real(b))[1])
    return counts


@pytest.mark.parametrize(
    "table",
    [MIXED, NESTED, FRAME[:0], pa.table({"a": [1, 1, 1], "é": pa.nulls(3)})],
    ids=["plain", "nested", "empty", "repeats"],
)
def test_a_fingerprint_follows_its_definition(store, table):
    store.dataset("t").commit(table)
    assert fingerprint(store) == documented_fingerprint(table)


def test_the_example_in_the_docs_is_right(store):
    store.dataset("t").commit(pa.table({"id": [1, 2]}))
    assert fingerprint(store) in (ROOT / "docs/reference/storage.md").read_text("utf-8")


@on_every_backend
def test_codec_layout_order_field_ids_and_history_make_no_difference(backend):
    store = odvs.open()
    dataset = store.dataset("t")
    dataset.commit(pa.table({"kind": ["a"], "gone": [1]}))
    dataset.commit(edited(FRAME, [1, 7]), allow_breaking=True, partition_columns=["kind"])
    dataset.commit(FRAME.take(list(range(199, -1, -1))), compression="gzip")
    assert fingerprint(store) == documented_fingerprint(FRAME)


def test_blocks_that_span_files_are_summed_to_the_right_files(store, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_ROWS", 7)
    for frame in (FRAME[:50], FRAME, edited(FRAME, list(range(0, 200, 9))), FRAME[60:]):
        store.dataset("t").commit(frame, partition_columns=["kind"])
        assert fingerprint(store) == documented_fingerprint(frame)


def test_names_types_column_order_and_repeats_make_a_difference(store):
    tables = [
        pa.table({"a": [1, 2], "b": [1, 2]}),
        pa.table({"b": [1, 2], "a": [1, 2]}),
        pa.table({"a": [1, 2], "c": [1, 2]}),
        pa.table({"a": [1, 2], "b": pa.array([1, 2], pa.int32())}),
        pa.table({"a": [1, 2], "b": [2, 1]}),
        pa.table({"a": [1, 2, 2, 2], "b": [1, 2, 2, 2]}),
        pa.table({"a": [1, 1, 1, 2], "b": [1, 1, 1, 2]}),
    ]
    for number, table in enumerate(tables):
        store.dataset(f"t{number}").commit(table)
    assert len({fingerprint(store, name) for name in store.datasets()}) == len(tables)


def test_another_version_hashes_only_the_rows_that_differ(store, hashed):
    frames = [FRAME, edited(FRAME, [3, 90]), edited(FRAME, [3, 90, 150])]
    for number, frame in enumerate(frames):
        store.dataset("t").commit(frame, version=f"v{number}")
    for number, count in [(0, 200), (0, 0), (1, 4), (2, 2), (0, 3)]:
        hashed.clear()
        assert fingerprint(store, f"t@v{number}") == documented_fingerprint(frames[number])
        assert sum(hashed) == count


def test_a_file_that_is_read_with_another_schema_is_hashed_again(store):
    store.dataset("t").commit(FRAME)
    fingerprint(store)
    wider = FRAME.append_column("new", pa.nulls(200, pa.int64()))
    assert store.dataset("t").commit(wider).bytes_written == 0
    assert fingerprint(store) == documented_fingerprint(wider)


@pytest.mark.parametrize("damage", ["one bit", "cut short", "swapped", "not a folder"])
def test_a_damaged_cache_changes_no_answer(store, damage):
    store.dataset("t").commit(FRAME[:100])
    store.dataset("t").commit(FRAME)
    fingerprint(store)
    one, other = (store.settings.home / "cache" / "fingerprints").iterdir()
    content = one.read_bytes()
    if damage == "not a folder":
        shutil.rmtree(one.parent)
        one.parent.touch()
    else:
        changed = {"one bit": bytes([content[0] ^ 1]) + content[1:], "cut short": content[:40]}
        one.write_bytes(changed.get(damage) or other.read_bytes())
    assert fingerprint(store) == documented_fingerprint(FRAME)


def test_the_rows_of_a_changed_file_never_enter_the_cache(store):
    store.dataset("t").commit(FRAME)
    (path,) = stored_files(store, "data/*.parquet")
    intact = path.read_bytes()
    pq.write_table(edited(FRAME, [0]), path)
    with pytest.raises(odvs.StorageError, match="SHA-256"):
        fingerprint(store)
    path.write_bytes(intact)
    assert fingerprint(store) == documented_fingerprint(FRAME)


def test_another_engines_file_is_known_by_its_bytes(store, tmp_path):
    store.dataset("t").commit(FRAME[:100])
    pq.write_table(FRAME[100:], tmp_path / "plain.parquet")
    stock_table(store, "t").add_files([str(tmp_path / "plain.parquet")])
    assert fingerprint(store) == documented_fingerprint(FRAME)
    pq.write_table(edited(FRAME, [150])[100:], tmp_path / "plain.parquet")
    assert fingerprint(store) == documented_fingerprint(edited(FRAME, [150]))


def test_class_names_count_as_documented(store):
    table = labelled([1], ["cat", "dog"])
    store.dataset("t").commit(table)
    meanings = b'{"label":{"classes":[["cat","dog"]]}}'
    assert fingerprint(store) == documented_fingerprint(table, meanings)
