"""Blame and working copies after `compact` and `gc`."""

from pathlib import Path

import pytest

import odvs


def credited(store):
    found = store.blame("d").to_arrow().to_pydict()
    return list(zip(found["_odvs_version"], found["_odvs_or_earlier"], strict=True))


def test_compaction_changes_no_row_and_puts_no_copy_behind(base, put, store, rows):
    put(id=[1, 2, 3], x=list("aBc"), y=[10, 20, 30], options={"version": "v2"})
    copy = Path(store.checkout("d").file)
    assert store.compact("d").status == "committed"

    assert credited(store) == [("v1", False), ("v2", False), ("v1", False)]
    assert [event.version for event in store.blame("d", key=2).history] == ["v2", "v1"]
    assert store.status()[0].behind == 0
    copy.write_text(copy.read_text().replace("1,a", "1,A"))
    store.commit()
    assert rows()["x"] == list("ABc")


@pytest.mark.parametrize("now", [False, True])
def test_the_changes_of_expired_commits_go_to_the_next_one_left(base, put, store, now):
    put("b", id=[1, 2, 3], x=list("Abc"), y=[10, 20, 30])
    put(id=[1, 2, 3], x=list("aBc"), y=[10, 20, 30])
    put(id=[1, 2, 3, 4], x=list("aBcd"), y=[10, 20, 30, 40], options={"version": "v2"})
    store.merge("d@b", version="v3")
    store.branch("d", "b", delete=True)

    store.gc("d", keep_unnamed="0h", now=now)

    assert credited(store) == [("v3", True), ("v2", True), ("v1", False), ("v2", True)]


def test_a_copy_of_an_expired_commit_is_merged_until_that_is_removed(base, put, store, rows):
    put(id=[1, 2, 3], x=list("aBc"), y=[10, 20, 30])
    early, late = (Path(store.checkout("d", name).file) for name in ("early.csv", "late.csv"))
    put(id=[1, 2, 3], x=list("aBC"), y=[10, 20, 30])
    for copy in (early, late):
        copy.write_text(copy.read_text().replace("1,a", "1,A"))

    store.gc("d", keep_unnamed="0h")
    store.commit(early)
    store.gc("d", keep_unnamed="0h", now=True)

    assert rows()["x"] == list("ABC")
    with pytest.raises(odvs.NotFoundError, match="odvs gc has removed it"):
        store.commit(late)
