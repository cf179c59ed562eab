"""The page that commits a file, in process."""

import re
from datetime import date

import pyarrow as pa
import pytest
import typer

from odvs.cli.ingest import ingest
from odvs.explorer.rewording import reword
from odvs.explorer.views.options import labels
from odvs_tests.pipelines.conftest import rows

STOCK = "ID,Count\n1,5\n2,7\n"
# The page's own file, preview and engine take the place of these. An upload is never an export.
WITHOUT_A_BOX = {"--source", "--force", "--dry-run", "--skip-benchmark", "--engine", "--json"}


@pytest.fixture
def stock(store):
    return store.dataset("stock").commit(pa.table({"id": [1], "count": [5]}), tags=["shop"])


def test_an_upload_is_previewed_refused_and_committed(store, visit):
    page = visit("run").upload("stock.csv", "ID,Count\n1,5\n1,5\n2,6\n")
    page.fill("multiselect", "Key", ["id"]).run()
    assert "Duplicates 1" in page.text and store.datasets() == []
    assert page.app.code[0].value == "odvs ingest --source stock.csv --dataset-name stock --key id"
    assert "Committed" in page.click("Commit").text

    page = visit("run").upload("stock.csv", "ID\n1\n")
    assert "Use “Let columns be dropped or retyped”" in page.error and not page.app.button
    page = visit("run").upload("stock.csv", STOCK)
    assert "<del>6</del> → <ins>7</ins>" in page.html
    store.dataset("stock").commit(pa.table({"id": [1, 2], "count": [5, 8]}))
    assert "<del>8</del>" in page.click("Commit").html, "a later commit outdates the preview"
    assert "Nothing was committed" in page.text and len(store.log("stock")) == 2
    assert "Committed" in page.click("Commit").text and rows(store, "stock") == [(1, 5), (2, 7)]
    assert list((store.settings.home / "cache/scratch").glob("transfer-*")) == []


@pytest.mark.parametrize(
    ("kind", "label", "value"),
    [
        ("text_input", "Dataset", "other"),
        ("text_input", "Branch", "side"),
        ("text_input", "Words that mean null", "7"),
        ("checkbox", "Add to the rows that are there", True),
    ],
)
def test_a_click_commits_no_option_that_was_not_previewed(store, stock, visit, kind, label, value):
    page = visit("run").upload("stock.csv", STOCK).fill(kind, label, value)
    assert "Nothing was committed" in page.click("Commit").text
    assert store.datasets() == ["stock"] and len(store.log("stock")) == 1
    assert "Committed" in page.click("Commit").text


def test_a_click_commits_no_file_that_was_not_previewed(store, stock, visit):
    page = visit("run").upload("stock.csv", STOCK)
    page.box("button", "Commit").click()
    assert "Nothing was committed" in page.upload("stock.csv", "ID,Count\n9,9\n").text
    assert len(store.log("stock")) == 1


def test_notes_and_other_branches_do_not_outdate_a_preview(store, stock, visit):
    page = visit("run").upload("stock.csv", STOCK)
    store.dataset("stock").commit(pa.table({"id": [3], "count": [3]}), branch="side")
    page.fill("text_input", "Message", "Counted").fill("multiselect", "Tags", ["new"])
    page.click("Commit")
    assert store.info("stock").message == "Counted"
    assert store.registry.info("stock").tags == ("shop", "new")


def test_each_file_is_aimed_at_its_own_name_with_its_own_options(stock, visit):
    def command(name):
        return page.upload(name, STOCK).app.code[0].value.partition("--dataset-name ")[2]

    page = visit("run", dataset="stock")
    assert command("march.csv") == "stock"
    page.click("Commit")
    assert command("staff.csv") == "staff"
    page.fill("text_input", "Dataset", "People").fill("text_input", "Version name", "v1").run()
    assert command("staff.csv") == "People --version-tag v1", "a corrected file keeps them"
    assert command("menu.csv") == "menu"
    assert command("stock.returns.csv") == "stock.returns"


def test_each_option_of_the_command_has_a_box_that_messages_name(visit):
    (app := typer.Typer(add_completion=False)).command()(ingest)
    options = typer.main.get_command(app).params
    flags = {flag for option in options for flag in (*option.opts, *option.secondary_opts)}
    page = visit("run").upload("stock.csv", STOCK)
    kinds = "text_input", "selectbox", "multiselect", "checkbox", "file_uploader"
    boxes = {box.label for kind in kinds for box in getattr(page.app, kind)}
    assert flags > WITHOUT_A_BOX
    for flag in flags - WITHOUT_A_BOX - {"-m"}:
        named = re.fullmatch("Use “(.*?)(: No)?”.", reword(f"Pass {flag}.", labels()))
        assert named and named[1] in boxes, flag


@pytest.mark.parametrize(
    ("text", "box", "expected"),
    [
        ("1,2.5\n2,3.5\n", "Has a header", [(1, 2.5), (2, 3.5)]),
        (
            "a,b\n1,ERROR\n2,UNKNOWN\n" + "3,4\n" * 40,
            "Words that mean null",
            [(1, None), (2, None)],
        ),
        ('a,b\n1,"x \\"y\\", z"\n', "Escape", [(1, 'x "y", z')]),
        ("a\n01/02/2024\n", "Date format", [(date(2024, 2, 1),)]),
    ],
)
def test_advice_works_as_it_is_given(store, visit, text, box, expected):
    page = visit("run").upload("t.csv", text)
    assert not re.search("--[a-z]", page.text)
    value = re.search(f"“{box}: (.*?)”", page.text)[1]
    page.fill("selectbox" if value == "No" else "text_input", box, value).run().click("Commit")
    assert rows(store, "t")[:2] == expected


def test_the_read_options_are_applied_remembered_and_cleared(store, visit):
    page = visit("run").upload("t.csv", "zip;n\nunit;kg\n1001;N.N.\n1002;tba\n1003;5\n9999;5\n")
    page.fill("text_input", "Line of the first row", "x").run()
    assert "“Line of the first row” is not valid" in page.error
    typed = {
        "Line of the first row": "3",
        "Rows of notes at the end": "1",
        "Column types": "zip=string, n=double",
        "Words that mean null": "N.N., tba",
    }
    for label, text in typed.items():
        page.fill("text_input", label, text)
    page.run().click("Commit")
    assert rows(store, "t") == [("1001", None), ("1002", None), ("1003", 5.0)]

    page.upload("t.csv", "zip;n\n1;tba\n2;6\n").fill("text_input", "Line of the first row", '""')
    page.fill("text_input", "Rows of notes at the end", '""').run().click("Commit")
    assert rows(store, "t") == [("1", None), ("2", 6.0)]


def test_a_file_that_would_empty_the_dataset_needs_its_box(store, stock, visit):
    page, box = (
        visit("run").upload("stock.csv", "ID,Count\n"),
        "Let the dataset be emptied or halved",
    )
    assert f"“{box}”" in page.error and not page.app.button
    page.fill("checkbox", box, True).run().click("Commit")
    assert rows(store, "stock") == []


def test_users_text_and_other_commands_keep_their_dashes():
    message = (
        'a--key.csv has no "--key". Use odvs registry major --branch NEW. Or pass --delimiter " ".'
    )
    assert reword(message, labels()) == message.replace(
        'pass --delimiter " "', 'use “Delimiter: " "”'
    )
