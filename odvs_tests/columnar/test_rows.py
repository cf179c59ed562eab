"""`Rows` chooses and joins rows as Arrow does, wherever its pieces are cut and kept."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from odvs.columnar import rows as rows_module
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import ComputedPiece
from odvs_tests.columnar.staging import collected, staged, workspace

TABLE = pa.table({"n": range(40), "items": [None if n % 7 == 0 else [str(n)] for n in range(40)]})
picks = st.lists(st.integers(0, 39), max_size=60).map(lambda found: np.array(found, np.int64))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(rows_module, "BLOCK_ROWS", 9)


@given(picks, st.integers(1, 40), st.booleans())
def test_picked_and_joined_rows_equal_arrows_take(chosen, piece_rows, in_order):
    chosen = np.sort(chosen) if in_order else chosen
    rows = staged(TABLE, piece_rows)
    joined = Rows.concat(rows.pick(chosen), rows)
    backwards = np.arange(len(joined))[::-1]
    expected = pa.concat_tables([TABLE.take(chosen), TABLE])
    assert collected(joined).equals(expected)
    assert collected(joined.pick(backwards)).equals(expected.take(backwards))


@given(picks, st.integers(1, 40))
def test_narrowed_rows_are_the_same_and_read_a_sparse_piece_once(chosen, piece_rows):
    chosen, reads = chosen[:10], Counter()

    def counted(piece):
        return ComputedPiece(lambda: reads.update([piece]) or piece.load())

    rows = staged(TABLE, piece_rows)
    rows = rows.with_columns(rows.schema, [map(counted, pieces) for pieces in rows.columns])
    narrowed = rows.pick(chosen).narrowed(workspace())

    for _ in range(2):
        blocks = narrowed.drain(lambda block, _: block)
        assert pa.Table.from_batches(blocks, rows.schema).equals(TABLE.take(chosen))
    assert list(reads.values()) == [1] * 2 * len(set(chosen // piece_rows))


@given(st.integers(0, 40), st.integers(0, 40), st.integers(1, 40))
def test_trimmed_rows_equal_arrows_slice(start, stop, piece_rows):
    assert collected(staged(TABLE, piece_rows).trim(start, stop)).equals(TABLE[start:stop])


def test_spilled_rows_can_be_saved_and_opened(tmp_path):
    rows = staged(TABLE, 7, memory_limit=0)
    assert list(tmp_path.glob("scratch/*/*"))
    rows.save(tmp_path / "saved.arrow")
    assert collected(Rows.open(tmp_path / "saved.arrow")).equals(TABLE)
