"""Random Arrow tables and JSON Lines through patches, working copies, queries and `publish`."""

import os
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, assume, given, reject, settings
from hypothesis import strategies as st

from odvs_tests.catalog.conftest import load_dataset, own_servers_only  # noqa: F401
from odvs_tests.versions.test_json_as_given import assert_holds, commit, files
from odvs_tests.versions.test_logical_types import assert_same, tables

EXAMPLES = int(os.environ.get("ODVS_TEST_EXAMPLES", "16"))
some = settings(max_examples=EXAMPLES, phases=[Phase.generate])
names = map("d{}".format, count())


def assert_saving_is_no_edit(store, name, suffix):
    path = Path(store.checkout(name, f"{name}{suffix}").file)
    if suffix == ".parquet":
        pq.write_table(pq.read_table(path), path, compression="none")
    else:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    [file] = store.status()
    store.forget(path)
    assert (file.state, file.problem, list(file.schema_changes)) == ("unchanged", None, []), suffix


@some
@given(old=tables(), new=tables(), keep=st.booleans())
def test_a_patch_between_any_tables_gives_the_new_one(store, old, new, keep):
    name, copy = next(names), next(names)
    for each in (name, copy):
        store.dataset(each).commit(new[:1] if keep else old, key="id")
    assume(store.dataset(name).commit(new, allow_breaking=True).status == "committed")
    store.diff(f"{name}@HEAD~1", name, output="p.patch")

    store.apply(copy, "p.patch")

    assert_same(store.read(copy).to_arrow(), store.read(name).to_arrow())
    assert store.verify(copy).fingerprint == store.verify(name).fingerprint


@some
@given(old=files(range(4)), new=files(range(2, 6)))
def test_a_patch_and_a_working_copy_keep_any_json(store, old, new):
    name, copy = next(names), next(names)
    for each in (name, copy):
        commit(store, each, old)
    commit(store, name, old | new | {9: {}})
    store.diff(f"{name}@HEAD~1", name, output="p.patch")

    store.apply(copy, "p.patch")

    assert_holds(store, copy, old | new | {9: {}})
    assert store.verify(copy).fingerprint == store.verify(name).fingerprint
    for suffix in (".csv", ".jsonl", ".parquet"):
        assert_saving_is_no_edit(store, copy, suffix)


@some
@given(table=tables())
@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_no_table_is_edited_by_saving_its_copy(store, table, suffix):
    try:
        if suffix == ".parquet":
            pq.write_table(table, "plain.parquet")
            pq.read_table("plain.parquet")
    except pa.ArrowException:
        # Arrow cannot read its own file, as with a required fixed-size list under a null.
        reject()
    store.dataset(name := next(names)).commit(table, key="id")

    assert_saving_is_no_edit(store, name, suffix)


@some
@given(table=tables())
def test_any_table_is_queried_and_published(store, load_dataset, table):  # noqa: F811
    store.dataset(name := next(names)).commit(table, key="id")

    found = store.sql(f"FROM {name}").to_dict()["rows"]
    published = load_dataset(store.publish(name, name).output).data.table

    if "duration_ns" not in str(store.info(name).columns):
        assert found == store.read(name).records(0, len(table))
    assert [c.null_count for c in published.columns] == [c.null_count for c in table.columns]
