"""Every release must open format_1.zip. Neither it nor what is expected of it may change."""

import gzip
import re
import sqlite3
import zipfile
from contextlib import closing
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.avro.file import AvroFile
from pyiceberg.io.pyarrow import PyArrowFileIO

import odvs
from odvs_tests.stock_readers import assert_read_alike

ARCHIVE = Path(__file__).with_name("format_1.zip")

TEA, DEARER_TEA, OIL = (1, "tea", 2.5), (1, "tea", 2.75), (3, "oil", 7.25)
JAM, DEARER_JAM, RYE = (2, "jam", 4.0), (2, "jam", 4.5), (4, "rye", None)
FIG, OAT, CAFE = (5, "fig", 1.5), (6, "oat", 3.0), (7, "café", 9.0)
SINCE = {7: date(2024, 2, 29), 1: date(2020, 1, 1)}
DAY_2 = [("east", 5), ("north", 2), ("north", 6), ("south", 1), ("south", 3)]


def dated(*rows):
    return [(*row, SINCE.get(row[0])) for row in rows]


ROWS = {
    "stock@v1": [TEA, JAM, OIL, RYE, FIG, OAT],
    "stock@v2": [DEARER_TEA, JAM, RYE, FIG, OAT, CAFE],
    "stock@v3": [CAFE, FIG, DEARER_TEA, JAM, OAT, RYE],
    "stock@side": [CAFE, FIG, DEARER_TEA, DEARER_JAM, OAT, RYE],
    "stock@v4": dated(CAFE, FIG, DEARER_TEA, JAM, OAT, RYE),
    "stock@v5": dated(CAFE, FIG, DEARER_TEA, DEARER_JAM, OAT, RYE),
    "visits@day1": [("north", 2), ("north", 4), ("north", 6), ("south", 1), ("south", 3)],
    "visits@day2": DAY_2,
    "visits@main": DAY_2,
}
FINGERPRINTS = {
    "stock@v1": "df6be51ba1f4f054faefdf3013d1c0301c47b5f66d52953a63bad3ae1bc43f38",
    "stock@v2": "e895b1f66007e9e1d6f0ec4313c339a68647d8bf247005c58b5f49edb908aae9",
    "stock@v3": "e895b1f66007e9e1d6f0ec4313c339a68647d8bf247005c58b5f49edb908aae9",
    "stock@side": "1d5ca17a53b1f7d29d0c35f75d9c53bf78e18e4bb31e0eb5f061daf8a613220f",
    "stock@v4": "76d7b6c1e4327e39f538811d7944a100343a158b702803a3c4b84e284a341e7b",
    "stock@v5": "ead3aa41c0bddf47357cd79b5ef0dd38728bb3ad2deae81b9b7ac4130288f04c",
    "visits@day1": "b8f95f63446111dcfc4deb1bd2a3c948d282482be5348a624263c409cb4f7412",
    "visits@day2": "577d4f95aa47985e5d350ad57ad4cc46ec67f97dd299de1447d20e5090d378b6",
    "visits@main": "577d4f95aa47985e5d350ad57ad4cc46ec67f97dd299de1447d20e5090d378b6",
}


def rows(store, revision):
    return [tuple(row.values()) for row in store.read(revision).to_arrow().to_pylist()]


def assert_as_written(store, revisions=ROWS):
    assert {revision: rows(store, revision) for revision in revisions} == {
        revision: ROWS[revision] for revision in revisions
    }
    for revision in revisions:
        verified = store.verify(revision)
        assert (verified.fingerprint, verified.unrecorded) == (FINGERPRINTS[revision], [])


@pytest.fixture
def unpacked():
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall()


@pytest.fixture
def store(unpacked):
    odvs.open().repair()
    return odvs.open()


def test_the_home_has_its_versions_history_and_registry(store):
    assert_as_written(store)
    assert_read_alike(store, "stock", "v5")
    assert store.read("stock@v5").to_arrow().schema == pa.schema(
        {"id": pa.int64(), "item_name": pa.string(), "price": pa.float64(), "since": pa.date32()}
    )
    log = [(e.action, e.added, e.removed, e.changed, e.schema_version) for e in store.log("stock")]
    assert log == [
        ("merge", 0, 0, 1, "1.1"),
        (None, 0, 0, 0, "1.1"),
        (None, 0, 0, 0, "1.0"),
        (None, 1, 1, 1, "1.0"),
        (None, 6, 0, 0, "1.0"),
    ]
    assert [(e.message, e.author) for e in store.log("stock@v1")] == [("First", "format-1")]
    assert store.merge("stock@side").status == "unchanged"
    entry = store.registry.info("stock")
    assert (entry.description, list(entry.tags)) == ("What is on the shelf", ["shop"])
    assert [(t.term, t.definition) for t in store.registry.glossary()] == [
        ("SKU", "One kind of thing that is sold")
    ]
    assert store.registry.search(term="SKU").total == 1
    assert store.registry.lookup("https://example.com/weather.csv").name == "weather"


def test_the_home_takes_commits_under_its_old_rules(store, write):
    def deliver(line):
        source = write("more.csv", f"id,Item Name,price,since\n{line}\n")
        return store.ingest(source, "stock", incremental=True, skip_benchmark=True)

    with pytest.raises(odvs.ContractError, match="price"):
        deliver("8,nut,-1.0,")
    assert deliver("5,fig,2.0,").changed == 1
    expected = dated(CAFE, (5, "fig", 2.0), DEARER_TEA, DEARER_JAM, OAT, RYE)
    assert rows(store, "stock") == expected

    working = Path("working.csv")
    working.write_bytes(working.read_bytes().replace(b"oat", b"bran"))
    store.commit(working)
    assert rows(store, "stock") == [*expected[:4], (6, "bran", 3.0, None), expected[5]]

    store.dataset("visits").commit(pa.table({"region": ["north"], "n": [3]}), incremental=True)
    assert rows(store, "visits") == [*DAY_2[:2], ("north", 3), *DAY_2[2:]]

    store.branch("stock", "patched", start="v1")
    store.apply("stock", "v1-v2.patch", branch="patched")
    assert store.verify("stock@patched").fingerprint == FINGERPRINTS["stock@v2"]

    store.compact("stock")
    assert store.gc(now=True).warnings == []
    assert_as_written(store, ["stock@v2", "stock@v5", "visits@day1"])


def test_the_home_takes_statements_and_gives_and_takes_feeds(store):
    store.execute("UPDATE stock SET price = 5 WHERE id = 4; DELETE FROM stock WHERE id = 5")
    store.changes("stock@v1", "stock").export("feed.csv")
    store.branch("stock", "copy", start="v1")

    store.ingest(
        "feed.csv",
        "stock",
        branch="copy",
        incremental=True,
        delete_when="_change_type IN ('DELETE', 'UPDATE_BEFORE')",
        ignore_columns=["_change_type", "_commit_snapshot_id"],
    )

    wanted = dated(CAFE, DEARER_TEA, DEARER_JAM, OAT, (4, "rye", 5.0))
    assert rows(store, "stock") == wanted
    assert sorted(rows(store, "stock@copy")) == sorted(wanted)
    diff = store.diff("stock@v4...side", stats=True)
    assert [column.column for column in diff.stats if column.distance] == ["price"]


def test_the_lock_file_is_synced_and_the_remote_is_cloned(unpacked):
    clone = odvs.open("clone")
    clone.remote_add("origin", "remote")
    clone.sync()
    assert rows(odvs.open("clone", lock="odvs.lock"), "stock") == ROWS["stock@v2"]
    clone.pull("stock")
    clone.pull("visits")
    assert_as_written(clone)


def texts_in(path):
    """Its bytes, and what it holds in packed form."""
    yield (content := path.read_bytes()).decode("latin-1")
    if content.startswith(b"\x1f\x8b"):
        yield gzip.decompress(content).decode()
    elif content.startswith(b"PAR1"):
        yield repr(pq.ParquetFile(path).read().to_pydict())
    elif content.startswith(b"Obj"):
        with AvroFile(PyArrowFileIO().new_input(str(path.absolute()))) as records:
            yield repr(list(records))
    elif content.startswith(b"SQLite"):
        with closing(sqlite3.connect(path)) as connection:
            yield "".join(connection.iterdump())


def test_the_archive_names_no_real_machine(unpacked):
    text = "\n".join(text for p in Path().rglob("*") if p.is_file() for text in texts_in(p))
    assert set(re.findall(r"file:(?://)?([\w.]*/[\w-]+)", text)) == {"/odvs-format-1"}
    assert re.findall(r"(?<![\w/-])/(?:home|root|tmp|usr|var|opt|Users)/\w+", text) == []
    assert set(re.findall(r'"odvs.author": ?"([^"]*)', text)) == {"format-1"}
