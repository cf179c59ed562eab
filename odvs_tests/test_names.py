import pytest
from hypothesis import given
from hypothesis import strategies as st

from odvs import InputError
from odvs.names import (
    check_ref_name,
    find_column,
    listed,
    quoted,
    require_column,
    snake_case,
    table_name,
)


@pytest.mark.parametrize(
    ("header", "name"),
    [
        (" Order  ID ", "order_id"),
        ("orderID", "order_id"),
        ("HTTPStatus", "http_status"),
        ("userIDs", "user_ids"),
        ("CO2 (kg/m3)", "co2_kg_m3"),
        ("Größe", "größe"),
        ("Cafe\u0301", "café"),
        ("Цена Товара", "цена_товара"),
        ("売上 金額", "売上_金額"),
        ("कुल बिक्री", "कुल_बिक्री"),
        ("%", ""),
    ],
)
def test_headers_in_any_script_become_snake_case(header, name):
    assert snake_case(header) == name


@given(st.text("aB1 _-.éÉßİ売"))
def test_a_snake_case_name_is_its_own_snake_case(header):
    assert snake_case(snake_case(header)) == snake_case(header)


@pytest.mark.parametrize("name", ["Cafe Sales", "cafe_sales", " CAFE-sales", "../cafe/sales"])
def test_spellings_of_a_dataset_name_give_one_table(name):
    assert table_name(name) == "cafe_sales"


def test_dataset_names_without_letters_stay_apart():
    assert (table_name("☕"), table_name("%")) == ("u2615", "u25")


@pytest.mark.parametrize("name", ["", "  ", "x" * 201])
def test_an_empty_or_endless_dataset_name_is_refused(name):
    with pytest.raises(InputError, match="dataset name"):
        table_name(name)


@pytest.mark.parametrize("name", ["", " v1", "a@b", "v1~1", "HEAD", "a\nb", "x" * 201])
def test_a_version_name_that_a_revision_cannot_spell_is_refused(name):
    with pytest.raises(InputError, match="cannot name a version"):
        check_ref_name(name, "version")


@pytest.mark.parametrize(
    ("wanted", "name"), [("id", "id"), ("ID", "id_2"), ("Unit-Price", "unit_price"), ("%", None)]
)
def test_a_column_is_found_by_name_then_label_then_spelling(wanted, name):
    assert find_column(wanted, ["id_2", "id", "unit_price"], ["ID", "id", "Unit Price"]) == name


def test_a_misspelled_column_gets_a_suggestion():
    with pytest.raises(InputError, match='Did you mean "amount"'):
        require_column("amout", ["id", "amount"], ["id", "amount"], "--key")


def test_text_in_messages_is_escaped_and_cut_short():
    assert quoted('a"\n\x1b') == r'"a\"\n\u001b"'
    assert quoted("x" * 500) == '"' + "x" * 80 + '…"'
    assert listed("abc", limit=2) == '"a", "b" and 1 more'
