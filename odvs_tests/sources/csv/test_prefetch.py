"""`odvs ingest` parses a large CSV file while it loads, which must change no result."""

import sys
import threading

import pytest

from odvs import prefetch
from odvs.sources.csv import blocks
from odvs.sources.csv import prefetch as csv_ahead

ROWS = "".join(f"{n},a;b {n}\n" for n in range(200))


@pytest.fixture
def parsed(monkeypatch):
    """The start of each block that is parsed. Any file counts as large."""
    starts, usual = [], blocks._parse

    def parse(content, start, *rest):
        starts.append(start)
        return usual(content, start, *rest)

    monkeypatch.setattr(blocks, "_parse", parse)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 200)
    monkeypatch.setattr(prefetch, "_MIN_BYTES", 0)
    return starts


def ingest_after_head_start(store, path, meanwhile=lambda: None, **options):
    with prefetch.head_start(path.name):
        (ahead,) = csv_ahead._ahead.get()
        ahead._thread.join()
        meanwhile()
        return store.ingest(path.name, "t", **options)


@pytest.mark.parametrize("most_bytes", [0, 1000, 1 << 20])
def test_no_block_is_parsed_twice_however_far_it_has_come(
    store, write, parsed, monkeypatch, most_bytes
):
    monkeypatch.setattr(prefetch, "_MAX_BYTES", most_bytes)
    path, early = write("a.csv", f"n,text\n0\n{ROWS}"), []

    result = ingest_after_head_start(store, path, lambda: early.extend(parsed))

    assert early
    assert len(parsed) == len(set(parsed))
    assert store.read("t").to_arrow()["n"].to_pylist() == [0, *range(200)]
    assert "from line 2 on, has fewer than 2 cells" in result.warnings[0]


def test_an_option_outranks_the_guess(store, write, parsed):
    ingest_after_head_start(store, write("a.csv", f"n,m;text\n{ROWS}"), delimiter=";")

    assert store.read("t").page(0, 1).to_pylist() == [{"n_m": "0,a", "text": "b 0"}]


def test_a_file_that_is_replaced_meanwhile_is_read_afresh(store, write, parsed):
    path = write("a.csv", f"n,text\n{ROWS}")
    other = write("b.csv", f"n,text\n{ROWS.replace('a', 'z')}")

    ingest_after_head_start(store, path, lambda: other.replace(path))

    assert store.read("t").page(0, 1).to_pylist() == [{"n": 0, "text": "z;b 0"}]


def test_another_encoding_still_applies(store, write, parsed):
    path = write("a.csv", f"n,text\n{ROWS}200,café\n".encode("cp1252"))

    ingest_after_head_start(store, path, encoding="cp1252")

    assert store.read("t").page(200, 1).to_pylist() == [{"n": 200, "text": "café"}]


@pytest.mark.parametrize(
    ("last", "name", "message"), [("1,2,3\n" + ROWS, "t", "Line 202"), ("", " ", "name")]
)
def test_a_refusal_is_reported_and_leaves_no_thread(cli, write, parsed, last, name, message):
    write("a.csv", f"n,text\n{ROWS}{last}")
    threads, interval = set(threading.enumerate()), sys.getswitchinterval()

    outcome = cli("ingest", "--source", "a.csv", "--dataset-name", name)

    assert outcome.status == 2
    assert message in outcome.err
    assert set(threading.enumerate()) <= threads
    assert sys.getswitchinterval() == pytest.approx(interval, abs=1e-5)
