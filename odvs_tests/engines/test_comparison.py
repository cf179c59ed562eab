"""Rows with serial numbers are paired by a short cut, which must agree with plain counting."""

from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from odvs.engines.local import matching
from odvs.engines.local.comparison import compare
from odvs_tests.columnar.staging import staged, workspace

ROW = st.tuples(st.integers(0, 9), st.sampled_from(["a", "b", None]))
SERIAL = st.lists(ROW, min_size=1, unique_by=lambda row: row[0])
ANY = st.one_of(SERIAL, st.lists(ROW, min_size=1, max_size=10))
LOWEST = st.sampled_from([0, -5, -(2**63), 2**63 - 10])


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(matching, "_SAMPLE_ROWS", 2)


def compared(old, new, lowest, key):
    def rows(listed):
        texts = pa.array([text for _, text in listed], pa.string())
        return staged({"id": [lowest + n for n, _ in listed], "text": texts}, 3)

    return compare(rows(old), rows(new), key, workspace())


@given(ANY, ANY, LOWEST)
def test_without_a_key_rows_are_counted_sets(old, new, lowest):
    found = compared(old, new, lowest, ())

    assert Counter(new[at] for at in found.added) == Counter(new) - Counter(old)
    assert Counter(old[at] for at in found.removed) == Counter(old) - Counter(new)
    assert all(old[at] == row for at, row in zip(found.partner, new, strict=True) if at >= 0)
    assert not found.changed.any()


@given(SERIAL, SERIAL, LOWEST)
def test_with_a_key_each_row_meets_the_row_of_its_number(old, new, lowest):
    found = compared(old, new, lowest, ["id"])

    places, texts = {n: at for at, (n, _) in enumerate(old)}, dict(old)
    assert found.partner.tolist() == [places.get(n, -1) for n, _ in new]
    assert found.changed.tolist() == [texts.get(n, text) != text for n, text in new]
