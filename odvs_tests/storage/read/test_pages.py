"""Chosen rows of a row group, read from their own pages."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from odvs.storage.read.pages import span, values_at

COUNT = 3000
NUMBERS = np.random.default_rng(0).integers(0, 2**40, COUNT)
ROWS = pa.table(
    {
        "number": NUMBERS,
        "sparse": pa.array(NUMBERS / 7, mask=(NUMBERS % 3 == 0) | (np.arange(COUNT) < 500)),
        "word": [f"w{number % 5}" for number in NUMBERS],
        # Its dictionary overflows, its pages are shorter, and its bounds take two bytes to count.
        "long text": [f"{number} " * 20 for number in NUMBERS],
        "flag": NUMBERS % 2 == 0,
        "price": [Decimal(int(number)) / 100 for number in NUMBERS],
    }
)
POSITIONS = np.array([0, 1, 199, 200, 1234, COUNT - 1])


def written(**options):
    sink = pa.BufferOutputStream()
    sizes = {"data_page_size": 8000, "dictionary_pagesize_limit": 30_000, "write_batch_size": 10}
    pq.write_table(ROWS, sink, max_rows_per_page=200, **sizes, **options)
    return bytearray(sink.getvalue())


def picked(content, positions):
    metadata = pq.read_metadata(pa.BufferReader(content))
    chunks = {name: metadata.row_group(0).column(at) for at, name in enumerate(ROWS.column_names)}
    found = values_at(pa.BufferReader(content), metadata, 0, chunks, positions)
    return {name: values.to_pylist() for name, values in found.items()}


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "zstd", "write_page_checksum": True},
        {"compression": "none", "use_dictionary": False},
        {"write_statistics": False},
        {"write_page_index": True},
    ],
)
def test_the_values_are_those_of_a_whole_read(options):
    content = written(**options)
    for positions in (POSITIONS, POSITIONS[4:5], np.arange(COUNT)):
        assert picked(content, positions) == ROWS.take(positions).to_pydict()


def test_only_the_pages_of_the_chosen_rows_are_decoded_and_those_are_checked():
    content = written(use_dictionary=False, write_page_checksum=True)
    _, stop = span(pq.read_metadata(pa.BufferReader(content)).row_group(0).column(0))
    content[stop - 5] ^= 1
    assert picked(content, POSITIONS[:-1]) == ROWS.take(POSITIONS[:-1]).to_pydict()
    with pytest.raises(OSError, match="checksum"):
        picked(content, POSITIONS)


def test_a_damaged_count_of_rows_does_not_shift_the_later_ones():
    content = written(use_dictionary=False, write_page_checksum=True)
    content[content.index(b"\x1c\x15\x90\x03") + 2] += 2
    with pytest.raises(ValueError, match="number of rows"):
        picked(content, POSITIONS[4:])


def test_pages_of_another_kind_are_refused():
    with pytest.raises(ValueError, match="another kind"):
        picked(written(data_page_version="2.0"), POSITIONS)
