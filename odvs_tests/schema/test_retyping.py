import pyarrow as pa
import pytest

import odvs


def types(store):
    return [column.type for column in store.info("d").columns]


def test_a_narrower_frame_takes_the_datasets_types_unless_it_may_break_them(store):
    data = store.dataset("d")
    data.commit(pa.table({"q": [1.5]}))
    narrower = pa.table({"q": [1]})
    assert data.commit(narrower).schema_version == "1.0"
    assert types(store) == ["double"]
    assert data.commit(narrower, allow_breaking=True).schema_version == "2.0"
    assert store.read("d").to_arrow().equals(narrower)


def test_a_whole_state_without_a_nested_field_drops_it_as_a_breaking_change(store):
    data, narrower = store.dataset("d"), pa.table({"s": [{"a": 1}]})
    data.commit(pa.table({"s": [{"a": 1, "b": 2}]}))
    with pytest.raises(odvs.RejectedError, match="b: long> to struct<a: long>"):
        data.commit(narrower)
    data.commit(narrower, allow_breaking=True)
    assert store.read("d").to_arrow().equals(narrower)


def test_a_contract_narrows_a_column_as_a_breaking_change(store, write):
    store.ingest(write("a.csv", "q\n1.0\n"), "d")
    contract = {"columns": [{"name": "q", "dtype": "int64"}]}
    options = {"contract": contract, "incremental": True}
    with pytest.raises(odvs.RejectedError, match="--allow-breaking"):
        store.ingest(write("b.csv", "q\n2\n"), "d", **options)
    store.ingest("b.csv", "d", allow_breaking=True, **options)
    assert store.read("d").to_arrow().equals(pa.table({"q": [1, 2]}))


def test_an_increment_cannot_respell_the_key_or_another_column(store, write):
    store.ingest(write("a.csv", "sku,price\n1.1,2.50\n"), "d", key=["sku"])
    options = {"incremental": True, "allow_breaking": True}
    with pytest.raises(odvs.RejectedError, match='"sku" would become text'):
        store.ingest(write("b.csv", "sku,price\n1.1,3\nA7,4\n"), "d", **options)
    with pytest.raises(odvs.RejectedError, match='"price" would become text'):
        store.ingest(write("c.csv", "sku,price\n7.5,free\n"), "d", **options)


def test_a_header_that_changes_its_unit_is_pointed_out(store, write):
    store.ingest(write("a.csv", "Price ($),Order ID\n1,1\n"), "d")
    (warning,) = store.ingest(write("b.csv", "Price (€),order-id\n2,2\n"), "d").warnings
    assert '"Price (€)"' in warning
    assert '"Price ($)"' in warning
