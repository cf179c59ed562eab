"""The pages, in process."""

import json
import re
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from odvs.explorer import markup
from odvs_tests.pipelines.conftest import SALES, install, pipeline, rows, top_rows  # noqa: F401
from odvs_tests.services import free_port


@pytest.fixture
def sales(store):
    store.dataset("Sales").commit(pa.table(SALES), version="v1", tags=["cafe"])


def test_the_pages_of_a_large_dataset_read_only_what_they_show(store, visit, decoded):
    total = 600_000
    ids = np.arange(total)
    big = store.dataset("big")
    big.commit(pa.table({"id": ids, "n": ids % 7}), version="v1", key=["id"])
    big.commit(pa.table({"id": ids, "n": np.where(ids < total - 60, ids % 7, 9)}), version="v2")
    files = map(pq.read_metadata, store.settings.home.glob("warehouse/**/data/**/*.parquet"))
    [last] = [file.num_row_groups - 1 for file in files if file.num_rows == total]
    assert last >= 4

    def groups():
        return {(rows, group) for rows, group, _ in decoded}

    def reads(page="dataset", /, **parameters):
        decoded.clear()
        shown = visit(page, name="big", **parameters)
        assert not shown.error
        return groups(), shown

    for tab in ("overview", "history", "lineage", "download", "profile", "card"):
        assert reads(tab=tab)[0] == set(), tab
    for page in ("catalog", "benchmark", "pipelines"):
        assert reads(page)[0] == set(), page

    read, shown = reads(tab="rows")
    assert (read, shown.html.count("<tr>")) == ({(total, 0)}, 1 + 50)
    assert reads(tab="rows", version="v2")[0] == set(), "the same snapshot is cached"
    read, shown = reads(tab="rows", version="v1", page="12000")
    assert read == {(total, last)}
    assert "599,951 to 600,000" in shown.text and " 599999 " in shown.text

    read, shown = reads(tab="diff")
    assert (read, shown.html.count("<ins>")) == ({(total, last), (60, 0)}, 25)
    assert shown.app.query_params["old"] in ("v1", ["v1"])
    read, shown = reads(tab="diff", old="v1", new="v2", page="3")
    assert (read, shown.html.count("<ins>")) == (set(), 10)

    reads(tab="profile")[1].click("Profile the columns")
    assert len(groups()) == last + 2


def test_the_diff_of_a_wide_table_starts_with_its_key_and_changed_columns(store, visit):
    old = {name: [1] for name in "abcdefghi"}
    store.dataset("wide").commit(pa.table(old), key=["c"])
    store.dataset("wide").commit(pa.table(old | {"i": [2]}))
    shown = visit("dataset", name="wide", tab="diff").text
    assert "c i a b d e f g h 1 1 → 2 1" in " ".join(shown.split())


def test_the_diff_draws_both_distributions_of_a_chosen_column(store, visit):
    for values in ("aabb", "aabc"):
        store.dataset("t").commit(pa.table({"id": range(4), "v": list(values)}), key=["id"])
    page = visit("dataset", name="t", tab="diff", column="gone")
    assert not page.error and not page.app.get("plotly_chart")
    page.fill("selectbox", "Distribution of", "v").run()
    [chart] = page.app.get("plotly_chart")
    assert [bars["y"] for bars in json.loads(chart.proto.spec)["data"]] == [
        [50, 50, 0],
        [50, 25, 25],
    ]
    assert "25%" in page.text


def test_the_diff_is_of_the_chosen_version_and_its_parent_or_nothing(store, visit):
    for number in range(1, 5):
        store.dataset("t").commit(pa.table({"n": range(10, 10 + number)}), version=f"v{number}")

    def sides():
        return page.box("selectbox", "From").value, page.box("selectbox", "To").value

    page = visit("dataset", name="t").go("diff")
    assert sides() == ("v3", "v4")
    page.go("rows").fill("selectbox", "Version", "v3").run().go("diff")
    assert sides() == ("v2", "v3")
    page.fill("selectbox", "To", "v2").run()
    assert sides() == ("v1", "v2")
    page.fill("selectbox", "To", "v1").run()
    assert sides() == ("(nothing)", "v1") and "Rows added 1 " in page.text and " 10 " in page.text
    page.fill("selectbox", "From", "v4").run().fill("selectbox", "To", "v2").run()
    assert sides() == ("v4", "v2") and "Rows removed 2 " in page.text


def test_a_link_shows_a_profile_and_card_that_are_computed(store, sales, visit):
    assert "Deviation" not in visit("dataset", name="sales", tab="profile").text
    store.registry.profile("sales")
    assert "Deviation" in visit("dataset", name="sales", tab="profile").text
    assert "o-card" in visit("dataset", name="sales", tab="card").html


def test_an_empty_store_explains_the_first_step(visit):
    for page in ("catalog", "dataset"):
        assert 'href="/run"' in visit(page).html
    assert visit("benchmark").box("button", "Run the benchmark").disabled
    assert "There are no pipelines" in visit("pipelines").text


def test_the_catalog_filters(store, sales, visit):
    store.dataset("Staff").commit(pa.table({"role": ["cook"]}), description="Who works here")
    store.registry.register("Prices", "s3://raw/prices.csv", detect=False)
    store.registry.define("Role", "A job")
    store.registry.attach("staff", "Role", "role")

    def listed(**parameters):
        return re.findall(r'href="/dataset\?name=(\w+)"', visit("catalog", **parameters).html)

    assert listed() == listed(kind="?", page="9" * 30) == ["prices", "sales", "staff"]
    assert listed(q="works") == listed(term="Role") == ["staff"]
    assert listed(tag="cafe") == listed(column="item") == ["sales"]
    assert (listed(kind="External"), listed(tag="none")) == (["prices"], [])


def test_errors_read_as_at_the_command_line_and_a_version_is_no_path(sales, visit, cli, write):
    write("sales@x.csv", "item\nsecret\n")
    for parameters, revision in [
        ({"version": "v9"}, "sales@v9"),
        ({"version": "x.csv"}, "sales@x.csv"),
        ({"tab": "diff", "version": "../x.csv"}, "sales@../x.csv"),
    ]:
        assert (
            visit("dataset", name="sales", **parameters).error == cli("info", revision).err.strip()
        )
    assert (
        visit("dataset", name="sale").error
        == cli("registry", "info", "--dataset", "sale").err.strip()
    )


def test_an_edit_is_saved_unless_another_came_first(store, sales, visit):
    first, second = (visit("dataset", name="sales").click("Edit") for _ in range(2))
    first.fill("text_area", "Description", "Mine").fill("text_input", "Note 1", "A note")
    first.fill("text_input", "Publisher", "Finance").fill("multiselect", "Primary key", ["item"])
    assert "primary" in first.click("Save").error.lower()
    first.fill("multiselect", "Primary key", ["item", "day", "amount"])
    assert "Saved." in first.click("Save").text

    second.run().fill("text_area", "Description", "Theirs").click("Save")
    assert "revision" in second.error
    assert second.box("text_area", "Description").value == "Theirs"
    entry = store.registry.info("sales")
    assert (entry.description, entry.publisher, entry.tags) == ("Mine", "Finance", ("cafe",))
    assert entry.column_descriptions == {entry.schema_fields[0].name: "A note"}
    assert entry.constraints.primary_key == ("item", "day", "amount")


def test_a_draft_belongs_to_one_dataset_and_ends_with_cancel(store, sales, visit):
    store.dataset("wide").commit(pa.table({name: [1] for name in ["id", *map(str, range(40))]}))
    page = visit("dataset", name="sales").click("Edit").fill("text_input", "Note 1", "Of sales")
    page.fill("text_area", "Description", "Of sales").run().app.query_params["name"] = "wide"
    page.run().click("Edit").fill("multiselect", "Columns whose notes to edit", ["id", "0"]).run()
    page.fill("text_input", "Note 2", "Zero").run()
    page.fill("multiselect", "Columns whose notes to edit", ["id"]).run().click("Save")
    entry = store.registry.info("wide")
    assert (entry.description, entry.column_descriptions) == (None, {"0": "Zero"})

    page.app.query_params["name"] = "sales"
    assert page.run().box("text_input", "Note 1").value == "Of sales"
    assert page.click("Cancel").click("Edit").box("text_input", "Note 1").value == ""


def test_the_source_of_an_external_dataset_is_edited(store, visit, write, monkeypatch):
    monkeypatch.setenv("ODVS_ALLOWED_SOURCES", str(write("open/b.csv", "shown\n1\n").parent))
    write("private/c.csv", "hidden\n1\n")
    store.registry.register("Other", str(write("open/a.csv", "a\n1\n")))
    page = visit("catalog").fill("text_input", "Name", "Prices")
    page.fill("text_input", "Source", "open/a.csv").click("Register")
    assert "registered already" in page.error and "name=other" in page.error
    assert "Registered" in page.fill("text_input", "Source", "open/typo.csv").click("Register").text
    assert page.box("text_input", "Name").value == ""

    page = visit("dataset", name="prices").click("Edit")
    for source, refusal in {"private/c.csv": "leads outside", "open/a.csv": "already"}.items():
        assert refusal in page.fill("text_input", "Source", source).click("Save").error
    assert "Saved." in page.fill("text_input", "Source", "open/b.csv").click("Save").text
    entry = store.registry.lookup("open/b.csv")
    assert (entry.name, [field.name for field in entry.schema_fields]) == ("Prices", ["shown"])


def test_unique_and_foreign_keys_are_added_checked_and_removed(store, sales, visit):
    store.dataset("menu").commit(
        pa.table({"name": sorted(set(SALES["item"])), "size": ["big"] * 3})
    )
    store.registry.constrain("sales", checks=["amount > 0"])
    page = visit("dataset", name="sales").click("Edit")
    page.fill("multiselect", "New unique key", ["day", "id"])
    assert "dataset" in page.fill("multiselect", "New foreign key", ["item"]).click("Save").error
    assert "item" in page.fill("selectbox", "Refers to the dataset", "menu").click("Save").error
    assert "Saved." in page.fill("multiselect", "And its columns", ["name"]).click("Save").text
    rules = store.registry.info("sales").constraints
    assert (rules.unique, str(*rules.foreign_keys)) == ((("day", "id"),), "item=menu:name")

    page = visit("dataset", name="sales").click("Edit")
    page.fill("multiselect", "Foreign keys", []).click("Save")
    assert store.registry.info("sales").constraints == rules.model_copy(update={"foreign_keys": ()})


def test_only_allowed_sources_are_opened_and_an_entry_can_be_deleted(
    store, visit, write, monkeypatch
):
    def register(name, path):
        page = visit("catalog").fill("text_input", "Name", name)
        return page.fill("text_input", "Source", str(path)).click("Register")

    assert "not read" in register("Unread", write("private/a.csv", "hidden\n1\n")).text
    monkeypatch.setenv("ODVS_ALLOWED_SOURCES", str(write("open/b.csv", "shown\n1\n").parent))
    assert (
        "ODVS_ALLOWED_SOURCES" in register("Refused", write("private/c.csv", "hidden\n1\n")).error
    )
    register("Read", "open/b.csv")
    columns = {e.name: [f.name for f in e.schema_fields] for e in store.registry.list().entries}
    assert columns == {"Read": ["shown"], "Unread": []}

    assert "shown" in visit("dataset", name="read", tab="card").text
    assert "Deleted Read." in visit("dataset", name="read").click("Delete the entry").text
    assert store.registry.list().total == 1


def test_the_benchmark_takes_a_dataset_or_a_file(sales, visit):
    page = visit("benchmark").click("Run the benchmark")
    assert "The sample has 4 rows" in page.text and len(page.app.get("plotly_chart")) == 3
    page = visit("benchmark", of="file").upload("a.csv", "1,2.5\n2,3.5\n")
    assert "“Has a header: No”" in page.click("Run the benchmark").error
    page.fill("selectbox", "Has a header", "No")
    assert "The sample has 2 rows" in page.click("Run the benchmark").text


def test_an_edit_under_another_name_does_not_replace_that_pipeline(store, sales, visit):
    other = store.pipelines.create(pipeline("Other", "SELECT 1 AS n")).definition
    text = store.pipelines.create(pipeline()).to_yaml().replace("Totals", "Other")

    page = visit("pipelines", edit="totals").fill("text_area", "Definition, as YAML", text)

    assert "cannot be renamed" in page.click("Save").error
    assert store.pipelines.show("other").definition == other


@pytest.mark.parametrize("button", ["Run here", "Run now", "Delete the pipeline"])
def test_a_click_does_nothing_to_a_pipeline_that_has_changed(store, sales, visit, button):
    store.pipelines.create(pipeline())
    page = visit("pipelines")
    store.pipelines.update(pipeline(text="SELECT 1 AS n"), revision=1)
    page.click(button)
    assert store.pipelines.status("totals").runs == []


def test_an_edit_does_not_replace_a_new_pipeline_of_the_same_name(store, sales, visit):
    store.pipelines.create(pipeline())
    page = visit("pipelines", edit="totals")
    store.pipelines.delete("totals")
    theirs = store.pipelines.create(pipeline(text="SELECT 1 AS n")).definition
    assert "Another pipeline" in page.click("Save").error
    assert store.pipelines.show("totals").definition == theirs


def test_saving_warns_of_columns_that_the_output_would_refuse(store, sales, visit):
    store.pipelines.create(pipeline())
    store.pipelines.run("totals")

    def warnings(columns, **output):
        publishes = [{"dataset": "Totals", **output}]
        text = f"SELECT {columns} FROM sales"
        return "".join(store.pipelines.check(pipeline(text=text, publishes=publishes)).warnings)

    assert warnings("amount::INT AS total, item, day") == ""
    assert warnings("item, amount AS sum", allow_breaking=True) == ""
    assert 'dropped "total"' in warnings("item")
    assert "retyped" in warnings("item, day AS total")

    page = visit("pipelines").click("Edit")
    text = page.box("text_area", "Definition, as YAML").value.replace("AS total", "AS sum")
    page.fill("text_area", "Definition, as YAML", text).run().go("build").go("saved").click("Edit")
    assert "Warning: A run will fail" in page.click("Save").text and "allow_breaking" in page.text
    assert "would break the schema" in page.click("Run here").error


def test_a_pipeline_is_scheduled_run_paused_edited_and_deleted(store, sales, visit, write):
    page = visit("pipelines", tab="build").fill("text_input", "Pipeline name", "Count")
    page.fill("text_area", "SQL", f"FROM read_csv('{write('a.csv', 'hidden')}')")
    assert page.click("Preview the result").error and page.click("Save").error
    assert "hidden" not in page.text
    page.fill("text_area", "SQL", "SELECT count(*) AS n FROM sales")
    page.fill("radio", "When", "On a schedule").run().fill(
        "date_input", "Start date", date(2031, 1, 1)
    )
    assert "Next due 2031-01-01 06:00 UTC" in page.click("Save").text

    assert "No daemon" in visit("pipelines").click("Run here").text
    assert rows(store, "count") == [(4,)]
    assert "Paused Count." in visit("pipelines").click("Pause").text

    mine, theirs = (visit("pipelines", edit="count") for _ in range(2))
    text = mine.box("text_area", "Definition, as YAML").value
    text = text[: text.index("schedule:")].replace("AS n", "AS m") + 'schedule: "0 6 * * *"'
    mine.fill("text_area", "Definition, as YAML", text).click("Save")
    assert "revision" in theirs.click("Save").error
    assert "AS m" in store.pipelines.show("count").to_yaml()
    visit("pipelines").click("Delete the pipeline")
    assert store.pipelines.list() == []


@pytest.mark.usefixtures("top_rows")
def test_an_installed_application_is_listed_and_asks_for_its_parameters(store, sales, visit):
    assert "TopRows" in visit("pipelines", tab="applications").text
    page = visit("pipelines", tab="build").fill("text_input", "Pipeline name", "Top")
    page.fill("selectbox", "Application", "TopRows").run().fill("multiselect", "Inputs", ["sales"])
    assert "by" in page.click("Preview the result").error
    page.fill("text_input", "Parameter 1", "amount").fill("number_input", "Parameter 2", 1)
    assert "1 row. Nothing was stored." in page.click("Preview the result").text
    page.click("Save")
    assert store.pipelines.run("top").outputs[0].rows == 1
    page.app.query_params["tab"] = "build"
    assert page.run().box("text_input", "Pipeline name").value == ""


def test_the_lineage_links_into_dagster_and_marquez_and_names_the_pipelines(
    store, sales, visit, monkeypatch
):
    monkeypatch.setenv("ODVS_DAGSTER_URL", "https://dagster.example.com/")
    store.pipelines.create(pipeline())
    monkeypatch.setenv("MARQUEZ_URL", f"http://me:hush@127.0.0.1:{(port := free_port())}")
    page = visit("dataset", name="sales", tab="lineage")
    assert 'href="https://dagster.example.com/assets/sales?view=lineage"' in page.html
    assert f'href="http://127.0.0.1:{port}/lineage/dataset/' in page.html
    assert "totals reads it" in page.text and "hush" not in page.html


@pytest.mark.parametrize("url", ["javascript:alert(1)", "//example.com", "/\\example.com"])
def test_only_our_paths_and_web_addresses_become_links(url):
    assert markup.link("a", url).source == "a"
