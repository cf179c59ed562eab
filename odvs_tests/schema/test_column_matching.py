"""Which column a header means, when names and labels compete."""

import pytest

from odvs import InputError


def columns(store):
    return store.read("d").to_arrow().to_pydict()


@pytest.fixture(params=["price", "Price"])
def label(request, store, deliver):
    """The header of a column that is then renamed to `net_price`."""
    deliver(f"id,{request.param}\n1,10\n", key=["id"])
    store.table.alter("d", rename_columns={"price": "net_price"}, allow_breaking=True)
    return request.param


BOTH = {"id": [1], "net_price": [10], "price": [12]}


@pytest.mark.parametrize("incremental", [False, True])
@pytest.mark.parametrize("new_name", ["net_price", "Net Price"])
def test_a_name_wins_over_an_old_label(store, deliver, label, new_name, incremental):
    text = f"id,{label},{new_name}\n1,12,10\n"
    deliver(text, incremental=incremental)
    assert columns(store) == BOTH
    assert deliver(text, incremental=incremental).status == "unchanged"
    deliver(f"id,{label}\n1,13\n", incremental=True)
    assert columns(store) == BOTH | {"price": [13]}


def test_the_old_label_alone_still_means_the_column(store, deliver, label):
    deliver(f"id,{label}\n1,11\n")
    assert columns(store) == {"id": [1], "net_price": [11]}


def test_in_a_diff_with_a_file(store, write, label):
    found = store.diff("d", write("new.csv", f"id,{label},net_price\n1,12,10\n"))
    assert found.to_dict(None)["changed_cells"] == 0
    assert [(c.change, c.column) for c in found.schema_changes] == [("added", "price")]


def test_in_a_working_copy(store, write, label):
    store.checkout("d", "d.csv")
    write("d.csv", f"id,{label},net_price\n1,12,10\n")
    store.commit()
    assert columns(store) == BOTH


def test_an_option_names_the_column_and_not_the_old_label(store, deliver, label):
    deliver(f"id,net_price,{label}\n1,10,12\n", types={"price": "string"})
    assert columns(store) == BOTH | {"price": ["12"]}


def test_columns_that_swapped_names_go_by_the_new_ones(store, deliver):
    deliver("a,b\n1,2\n")
    store.table.alter("d", rename_columns={"a": "b", "b": "a"}, allow_breaking=True)
    deliver("a,b\n20,10\n", incremental=True)
    assert columns(store) == {"b": [1, 10], "a": [2, 20]}


def test_files_in_which_one_header_means_two_columns_are_refused(store, write, label):
    write("in/1.csv", f"id,{label}\n2,20\n")
    write("in/2.csv", f"id,{label},net_price\n3,36,30\n")
    with pytest.raises(InputError, match="Ingest the files separately"):
        store.ingest("in", "d", incremental=True)


def test_an_increment_in_another_unit_is_refused(store, deliver):
    deliver("id,cost $\n1,10\n")
    with pytest.raises(InputError, match="two units"):
        deliver("id,cost €\n2,9\n", incremental=True)
    deliver("id,cost\n2,9\n", incremental=True)
    assert columns(store) == {"id": [1, 2], "cost": [10, 9]}


def test_files_in_two_units_give_two_columns(store, write):
    write("in/1.csv", "id,cost $\n1,10\n")
    write("in/2.csv", "id,cost €\n2,9\n")
    store.ingest("in", "d")
    assert columns(store) == {"id": [1, 2], "cost": [10, None], "cost_2": [None, 9]}
