import pytest

import odvs
from odvs_tests.stock_readers import assert_read_alike


@pytest.fixture
def ingest(store, write):
    def ingest(text, **options):
        return store.ingest(write("in.csv", text), "d", **options)

    ingest("id,label\n1,a\n2,b\n", partition_columns=["label"])
    return ingest


def test_a_column_with_the_same_values_under_a_new_header_is_renamed_and_not_rewritten(
    ingest, store
):
    options = {"partition_columns": ["class"], "version": "v"}
    with pytest.raises(odvs.RejectedError, match='renamed "class"'):
        ingest("id,Class\n1,a\n2,b\n", **options)

    result = ingest("id,Class\n1,a\n2,b\n", allow_breaking=True, **options)

    assert (result.bytes_written, result.schema_version) == (0, "2.0")
    assert store.read("d").to_arrow().to_pydict() == {"id": [1, 2], "class": ["a", "b"]}
    assert_read_alike(store, "d", "v")


def test_other_values_make_it_another_column(ingest):
    result = ingest("id,class\n1,a\n2,c\n", allow_breaking=True, partition_columns=[])

    assert [change.change for change in result.schema_changes] == ["dropped", "added"]
