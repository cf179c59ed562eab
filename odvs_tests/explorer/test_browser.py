"""What only a browser shows: the token, markup, hasty clicks, scrolling and a phone's width."""

import csv
import io

import openpyxl
import pyarrow as pa
from playwright.sync_api import expect

from odvs_tests.conftest import ROOT
from odvs_tests.daemon.test_ui import browser as browser
from odvs_tests.daemon.test_ui import page as page
from odvs_tests.explorer.browsing import explore as explore
from odvs_tests.pipelines.conftest import pipeline, rows

TOKEN = "correct-horse"
TEXT = (
    "<q>h</q><img src=/probe onerror=alert(1)> ![i](/probe) [l](/probe) $x$ :red[x] "
    ":smile: **b** \"d\" 's' &amp; \\"
)
NAME, COLUMN, FORMULA = f"N {TEXT}", f"C {TEXT}", "=SUM(A1)"
SHORT = '<b>$x$</b>"\\l'
# What Markdown, HTML, formulas and colours would have made of it.
RENDERED = (
    "q, img, strong, .katex, .stMarkdownColoredText, a[href*=probe]:not([href*='?']), "
    "tspan[style*=bold]"
)
# Words and numbers that are split over two lines, and what is wider than the window.
UNREADABLE = """() => {
  const main = document.querySelector("[data-testid=stMain]"), found = [];
  const texts = document.createTreeWalker(main, NodeFilter.SHOW_TEXT), range = new Range();
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/(?<!\\S)[\\w.,:]{2,24}(?!\\S)/g)) {
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      const tops = [...range.getClientRects()].map(box => Math.round(box.top));
      if (new Set(tops).size > 1) found.push(word[0]);
    }
  }
  return main.scrollWidth > main.clientWidth ? [...found, "the page"] : found;
}"""


def awkward_store(store):
    old = {"id": [1, 2, 3], COLUMN: [TEXT, SHORT, SHORT], FORMULA: [FORMULA, "b", "c"]}
    new = old | {COLUMN: [f"new {TEXT}", SHORT, SHORT]}
    about = {"message": TEXT, "author": TEXT, "description": TEXT, "tags": [TEXT]}
    dataset = store.dataset(NAME)
    dataset.commit(pa.table(old), version=SHORT, key=["id"], **about)
    dataset.commit(pa.table(new), version=TEXT, **about)
    store.branch(NAME, f"{SHORT}2")
    store.registry.define(TEXT, TEXT)
    store.registry.attach(NAME, TEXT)
    store.registry.edit(NAME, publisher=TEXT, contact=TEXT, describe={COLUMN: TEXT})
    store.registry.register(f"E {TEXT}", "s3://raw/<q>a</q>.csv", detect=False, description=TEXT)
    sql = f"SELECT '{SHORT}' AS s, * FROM {dataset.table}"
    steps = [{"name": TEXT, "parameters": {"sql": sql}}]
    fields = {"name": f"P {TEXT}", "description": TEXT, "steps": steps, "publishes": "out"}
    store.pipelines.create(fields)
    store.pipelines.run(f"P {TEXT}")
    return dataset.table


def test_the_token_comes_first_and_text_stays_text(store, explore, page, write, monkeypatch):
    table = awkward_store(store)
    monkeypatch.setenv("ODVS_API_TOKEN", TOKEN)
    monkeypatch.setenv("ODVS_CATALOG_SCOPE", TEXT)
    explorer, asked = explore(), []
    page.on("request", lambda request: asked.append(request.url))
    main = explorer.main

    def shows(*texts):
        for text in texts:
            explorer.shows(text)
        expect(main.locator(RENDERED)).to_have_count(0)

    page.goto(f"{explorer.address}/dataset?name={table}")
    assert "N <q>" not in page.inner_text("body")
    page.get_by_label("Token").fill("wrong")
    page.get_by_role("button").click()
    expect(page.get_by_role("alert")).to_have_text("That is not the token.")
    page.get_by_label("Token").fill(TOKEN)
    page.get_by_role("button").click()
    expect(main.get_by_role("heading", level=1)).to_have_text(NAME)
    assert TOKEN not in str(page.context.cookies())
    expect(page.get_by_text("Deploy")).to_have_count(0)

    shows(f"Publisher{TEXT}", f"{COLUMN}string{TEXT}")
    explorer.click("Edit")
    shows("Column notes", COLUMN)
    expect(main.get_by_label("Description")).to_have_value(TEXT)
    explorer.tab("Rows")
    shows(f"1new {TEXT}{FORMULA}")
    explorer.tab("Profile")
    explorer.click("Profile the columns")
    expect(main.locator(".xtick").first).to_have_text(SHORT)
    shows(COLUMN, "Commonest values")
    explorer.choose("Chart a column", FORMULA)
    shows("No value of this column occurs twice")
    explorer.tab("History")
    expect(main.locator(".textpoint").last).to_have_text(SHORT)
    shows(f"{SHORT}2")
    main.locator(".point").first.hover(force=True)
    expect(main.locator(".hovertext")).to_contain_text(TEXT)
    shows(TEXT)
    explorer.tab("Diff")
    expect(main.locator("td.changed")).to_have_text(f"{TEXT} → new {TEXT}")
    shows(f"{COLUMN}: 1")
    explorer.tab("Lineage")
    expect(main.get_by_test_id("stGraphVizChart")).to_contain_text(f"SELECT '{SHORT}' AS s")
    shows("reads it")
    explorer.tab("Card")
    expect(main.locator(".o-card h1")).to_have_text(NAME)
    shows(f"Publisher: {TEXT}")

    explorer.tab("Download")
    shows(f"{table}@{TEXT}")
    files = {}
    for kind in ("CSV", "Excel"):
        with page.expect_download() as download:
            explorer.follow(kind)
        files[kind] = download.value.path().read_bytes()
    assert list(csv.reader(io.StringIO(files["CSV"].decode("utf-8-sig"))))[:2] == [
        ["id", COLUMN, f"'{FORMULA}"],
        ["1", f"new {TEXT}", f"'{FORMULA}"],
    ]
    sheet = openpyxl.load_workbook(io.BytesIO(files["Excel"])).active
    assert [(cell.value, cell.data_type) for row in sheet["B1:C2"] for cell in row] == [
        *((COLUMN, "s"), (FORMULA, "s"), (f"new {TEXT}", "s"), (FORMULA, "s"))
    ]

    explorer.go("Catalog")
    shows(NAME, f"E {TEXT}", COLUMN)
    explorer.go("Dataset")
    explorer.choose("Choose a dataset", "E <q>")
    expect(main.get_by_role("heading", level=1)).to_have_text(f"E {TEXT}")
    shows("Sources3://raw/<q>a</q>.csv")
    explorer.go("Run pipeline")
    explorer.upload(write("<q>$x$ :red[x].csv", f"id,note\n1,{FORMULA}\n2,<q>h</q>\n"))
    shows("is a new dataset", "2<q>h</q>", "--source '<q>$x$ :red[x].csv'")
    explorer.fill("Dataset", NAME)
    shows("Error: ", 'dropped "C <q>h</q>')
    explorer.go("Compression benchmark")
    explorer.click("Run the benchmark")
    shows("is the best here")
    explorer.go("Pipelines")
    shows(f"P {TEXT}", f"About{TEXT}")
    explorer.click("Edit")
    explorer.click("Preview the result")
    shows("Result of <q>h</q>", COLUMN)
    explorer.go("Settings")
    shows(f"ODVS_CATALOG_SCOPE{TEXT}", "Iceberg catalog")
    assert TOKEN not in page.content()

    assert [url for url in asked if url.endswith("/probe")] == []
    assert list((store.settings.home / "cache/scratch").glob("transfer-*")) == []


def test_only_what_was_previewed_is_committed(store, explore, page, write):
    store.dataset("staff").commit(pa.table({"name": ["Ada", "Ben"]}))
    explorer = explore()
    page.goto(f"{explorer.address}/run")
    explorer.upload(write("pets.csv", "name\nRex\n"))
    explorer.shows("This creates pets")
    commit = explorer.main.get_by_role("button", name="Commit")

    # The name reaches the server only as the click takes the focus from its box.
    explorer.main.get_by_role("textbox", name="Dataset", exact=True).fill("staff")
    commit.click()
    explorer.shows("This commits to staff on main: 1 added, 2 removed")
    assert (store.datasets(), rows(store, "staff")) == (["staff"], [("Ada",), ("Ben",)])

    store.dataset("staff").commit(pa.table({"name": ["Ada", "Ben", "Cy"]}))
    commit.click()
    explorer.shows("This commits to staff on main: 1 added, 3 removed")
    expect(explorer.answer).to_contain_text("the dataset has changed since the preview")
    expect(explorer.answer).to_be_in_viewport(ratio=1)
    assert len(store.log("staff")) == 2

    explorer.main.get_by_role("textbox", name="Message").fill("Only Rex")
    commit.dblclick()
    explorer.shows("Committed staff@")
    assert (rows(store, "staff"), store.info("staff").message) == ([("Rex",)], "Only Rex")
    assert len(store.log("staff")) == 3

    explorer.upload(write("menu.csv", "item\ntea\n"))
    explorer.shows("This creates menu")


def test_drafts_and_answers_stay_and_a_restart_leads_to_the_sign_in(
    store, explore, page, monkeypatch
):
    store.dataset("Sales").commit(pa.table({"item": ["tea"]}))
    store.pipelines.create(pipeline("Late", "SELECT * FROM menu", requires=["menu"]))
    for number in range(15):
        store.registry.register(f"Prices {number}", f"s3://raw/{number}.csv", detect=False)
    monkeypatch.setenv("ODVS_API_TOKEN", "correct-horse")
    explorer = explore()

    def sign_in():
        page.get_by_label("Token").fill("correct-horse")
        page.get_by_role("button", name="Sign in").click()

    page.goto(f"{explorer.address}/dataset?name=sales")
    sign_in()
    explorer.click("Edit")
    note = explorer.main.get_by_role("textbox", name="Note 1")
    note.fill("What was sold")
    explorer.tab("Rows")
    explorer.shows("itemstringtea")
    explorer.tab("Overview")
    expect(note).to_have_value("What was sold")
    explorer.click("Save")
    explorer.shows("Saved.")
    assert store.registry.info("sales").column_descriptions == {"item": "What was sold"}

    explorer.go("Catalog")
    explorer.main.get_by_text("Register an external dataset").click()
    explorer.fill("Name", "Zones")
    for source, answer in {"0": "registered already", "zones": "Registered Zones"}.items():
        explorer.main.get_by_role("textbox", name="Source").fill(f"s3://raw/{source}.csv")
        explorer.main.get_by_role("button", name="Register", exact=True).click()
        explorer.shows(answer)
        expect(explorer.main.get_by_role("article").first).not_to_be_in_viewport()
        expect(explorer.answer).to_be_in_viewport(ratio=1)

    explorer.go("Pipelines")
    explorer.click("Run here")
    explorer.shows("leave the run to the daemon with “Run now”")
    store.pipelines.pause("late")
    explorer.shows("Resume")
    expect(explorer.answer).to_contain_text("waits for menu")

    explore(instead_of=explorer)
    sign_in()
    explorer.shows("Would wait formenu")


def test_the_pages_are_readable_on_a_phone(store, explore, page):
    for version, file in {"v1": "cafe_sales.csv", "v2": "cafe_sales_v2.csv"}.items():
        about = {"version": version, "key": ["transaction_id"], "tags": ["restaurant"]}
        store.ingest(ROOT / "examples" / file, "Cafe Sales", **about)
    store.registry.profile("cafe_sales")
    store.pipelines.create(pipeline("Items", "SELECT DISTINCT item FROM cafe_sales"))
    store.pipelines.run("items")
    explorer = explore()
    page.goto(f"{explorer.address}/dataset?name=cafe_sales")
    wide = page.viewport_size

    def check(text):
        explorer.shows(text)
        page.set_viewport_size({"width": 390, "height": 844})
        # Streamlit draws its menu anew for the width.
        expect(page.get_by_test_id("stTopNavLink")).to_have_count(0)
        assert page.evaluate(UNREADABLE) == [], text
        page.set_viewport_size(wide)

    check("Header in the source")
    for tab, text in {"History": "Author", "Diff": "Cells changed", "Card": "README"}.items():
        explorer.tab(tab)
        check(text)
    pages = {"Catalog": "restaurant", "Pipelines": "succeeded", "Settings": "Ask again"}
    for name, text in pages.items():
        explorer.go(name)
        check(text)
