"""The diff of a large commit, whose changes lie in every row group."""

import numpy as np
import pyarrow as pa

from odvs import exploring
from odvs.versions.diff import paged


def test_the_first_view_decodes_the_keys_and_the_rows_of_its_page(store, visit, decoded):
    ids, big = np.arange(300_000), store.dataset("big")
    big.commit(pa.table({"id": ids, "n": ids % 7}), version="v1", key=["id"])
    big.commit(pa.table({"id": ids, "n": np.where(ids % 1000, ids % 7, 9)}), version="v2")
    decoded.clear()

    def read():
        return [group for rows, group, names in decoded if rows == len(ids) and "n" in names]

    page = visit("dataset", name="big", tab="diff")

    assert (read(), page.html.count("<ins>")) == ([0], 25)
    assert "Rows changed 300" in page.text and "Cells changed" not in page.text
    assert "Cells changed 300" in page.click("Count the changed cells").text
    assert len(set(read())) > 2


def test_it_has_the_rows_of_the_whole_diff_or_gives_way_to_it(store, monkeypatch):
    monkeypatch.setattr(paged, "_FEW_GROUPS", 0)
    random, dataset, skimmed = np.random.default_rng(1), store.dataset("t"), []
    values = random.integers(0, 3, (2, 200))
    # Once most of a file's rows are gone, the rest are written again though they are unchanged.
    for number, edits in enumerate((0, 9, 9, 400, 9)):
        values[random.integers(0, 2, edits), random.integers(0, 200, edits)] += 1
        ids = random.permutation(200)[:190]
        table = pa.table({"a": values[0, ids], "id": ids, "b": values[1, ids]})
        dataset.commit(table, version=f"v{number}", key=["id"])
    for old, new in ((f"t@v{number}", f"t@v{number + 1}") for number in range(4)):
        whole, found = store.diff(old, new), exploring.diff_in_pages(store, old, new)
        skimmed.append(found is not None)
        if found:
            counts = ((d.added, d.removed, d.changed) for d in (whole, found))
            assert len(set(counts)) == 1
            assert found.page("added", 4, 2).added_rows() == whole.added_rows(4, 2)
            assert found.page("removed", 4, 2).removed_rows() == whole.removed_rows(4, 2)
            page = found.page("changed", 4, 2)
            assert page.changed_rows() == whole.changed_rows(4, 2)
            assert page.changed_columns() == whole.changed_columns(4, 2)

    assert set(skimmed) == {True, False}
    assert exploring.diff_in_pages(store, "t@v0", "t@v2") is None
