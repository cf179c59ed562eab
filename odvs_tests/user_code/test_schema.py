"""The user's pandera schema as a check of each version."""

import pandera.polars as on_polars
import pytest

import odvs
from odvs.contracts.pandera_import import pandera
from odvs.orchestration import entries

ORDERS = (
    "id,price,at\n1,2.5,2024-03-01 10:00:00\n2,-1,2024-03-02 10:00:00\n3,,2024-03-03 10:00:00\n"
)


class Orders(pandera.DataFrameModel):
    id: int = pandera.Field(unique=True)
    price: float = pandera.Field(ge=0, nullable=True)


class PolarsOrders(on_polars.DataFrameModel):
    id: int = on_polars.Field(unique=True)
    price: float = on_polars.Field(ge=0, nullable=True)


def failures(load, *arguments, **options):
    with pytest.raises(odvs.ContractError) as caught:
        load(*arguments, **options)
    errors = caught.value.validation.errors
    return [(f.column, f.rule, [sample.place for sample in f.samples]) for f in errors]


@pytest.mark.parametrize("schema", [Orders, Orders.to_schema(), PolarsOrders])
def test_failing_rows_block_the_commit(schema, load, store, write, monkeypatch):
    monkeypatch.setenv("PANDERA_VALIDATION_ENABLED", "False")

    found = failures(load, write("in.csv", ORDERS), schema=schema)

    assert found == [("price", "greater_than_or_equal_to(0)", ["line 3 of in.csv"])]
    assert entries(store) == {}


@pytest.mark.parametrize("schema", [Orders, PolarsOrders])
def test_it_holds_for_the_whole_version_beside_the_contract(schema, load, write):
    contract = {"columns": [{"name": "price", "max_value": 5}]}
    load(write("1.csv", "id,price\n1,2.5\n"), schema=schema, contract=contract)

    found = failures(load, write("2.csv", "id,price\n1,9\n"), schema=schema, incremental=True)

    assert found == [
        ("price", "max_value", ["line 2 of 2.csv"]),
        ("id", "field_uniqueness", ['the stored row with id="1", price="2.5"', "line 2 of 2.csv"]),
    ]


@pytest.mark.parametrize("library", [pandera, on_polars])
def test_a_missing_column_and_a_wrong_type_fail(library, load, write):
    schema = library.DataFrameSchema({"id": library.Column(bool), "x": library.Column(int)})

    with pytest.raises(odvs.ContractError, match=r"(?s)column_in_dataframe: x.*dtype"):
        load(write("in.csv", ORDERS), schema=schema)


def test_a_check_of_whole_rows_counts_each_row_once(load, write):
    check = pandera.Check(lambda frame: frame["id"] < 3, name="small")

    found = failures(load, write("in.csv", ORDERS), schema=pandera.DataFrameSchema(checks=check))

    assert found == [(None, "small", ["line 4 of in.csv"])]


def test_it_changes_no_value_and_mends_no_row(load, store, write):
    source = write("in.csv", ORDERS)
    lenient = pandera.Check.lt(3, raise_warning=True)
    coercing = {"id": pandera.Column(float, lenient, coerce=True)}
    mending = {"price": pandera.Column(float, pandera.Check.ge(0), default=0)}

    result = load(source, schema=pandera.DataFrameSchema(coercing, strict="filter"))
    found = failures(load, source, schema=pandera.DataFrameSchema(mending, drop_invalid_rows=True))

    assert [failure.severity for failure in result.validation.failures] == ["warning"]
    assert load(source).status == "unchanged"
    assert [rule for _, rule, _ in found] == ["not_nullable", "greater_than_or_equal_to(0)"]
