"""Cards, read back by huggingface_hub, a Markdown parser and Jinja."""

import jinja2
import pyarrow as pa
import pytest
from huggingface_hub import DatasetCard
from markdown_it import MarkdownIt

from odvs.catalog.hub.features import descriptive_metadata, size_category

TEXTS = [
    "<script>alert(1)</script> &amp; ![a](b) [c]: d",
    "{{ 7 * 7 }} {% raw %} {# x #}",
    "a | b \\| `c` **d** _e_ ~~f~~ $g$ \\",
    "# heading",
    "1. item",
    "- item",
    "--- license: mit",
]


def shown(card):
    """The text of each line of the page, and every kind of markup in it."""
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(card.text)
    inline = [token.children for token in tokens if token.type == "inline"]
    kinds = {child.type for children in inline for child in children}
    kinds |= {token.type for token in tokens} & {"html_block", "hr", "ordered_list_open"}
    return ["".join(child.content for child in children) for children in inline], kinds


def test_a_card_tells_of_its_own_version(store, write, cli, tmp_path):
    store.ingest(write("a.csv", "Id,Cost\n1,5\n2,7\n"), "Sales", version="v1", key=["id"])
    file = write("private/b.csv", "Id,Cost,Note\n1,6,x\n3,8,y\n4,,z\n")
    message = f"From {file} and postgres://me:hunter2@db.example.com/a.b.c"
    store.ingest(file, "Sales", version="v2", message=message, author="a-login")
    store.ingest(write("c.csv", "Id,Cost,Note\n"), "Sales", allow_shrink=True)
    store.registry.edit(
        "sales", license="ODbL-1.0", publisher="Finance", column_descriptions={"cost": "In €"}
    )

    assert cli("registry", "card", "--dataset", "sales@v2", "--output", "README.md").status == 0

    card = DatasetCard.load(tmp_path / "README.md")
    assert (card.data.license, card.data.size_categories) == ("odbl", ["n<1K"])
    assert "| cost | long | Cost | In € |" in card.text
    assert "| cost | 1 | 2 | 6 | 8 | 7 | 1 |" in card.text
    assert "Since v1 (schema 1.0): 2 rows added, 1 removed, 1 changed." in card.text
    assert "Source: b.csv (3 rows" in card.text
    assert [
        word for word in (str(tmp_path), "private", "hunter2", "a-login") if word in card.content
    ] == []
    names = {}
    exec(card.text.split("```python")[-1].partition("```")[0], names)
    assert list(names["frame"].id) == [1, 3, 4]
    other = cli("registry", "card", "--dataset", "sales", "--license", "MIT").out
    assert DatasetCard(other).data.license == "mit"


def test_users_text_stays_text(store, commit):
    names = [*TEXTS, "line\n---\nbreak\r\x85", "yes", "1e3"]
    commit("{{ t }} <b>", {name: [1] for name in names}, version='"); evil("```')
    store.registry.edit(
        "t_b", description="\n\n".join(TEXTS), tags=TEXTS, license=TEXTS[1], contact=TEXTS[0]
    )

    card = DatasetCard(store.registry.card("t_b").content)

    lines, kinds = shown(card)
    assert kinds == {"text"}
    assert lines[: len(TEXTS) + 1] == ["{{ t }} <b>", *TEXTS]
    assert all(lines.count(text) == 4 for text in TEXTS)
    assert jinja2.Template(card.text, keep_trailing_newline=True).render() == card.text
    assert (card.data.license, card.data.tags[:-2]) == ("other", TEXTS)
    assert [one["name"] for one in card.data.dataset_info["features"]] == names
    assert "evil" not in card.text.partition("How to load it")[2]


def test_an_external_dataset_has_a_card_and_a_source_but_no_rows(store, cli):
    fields = [{"name": "churn", "type": "boolean", "description": "Left us"}]
    store.registry.register("telco", "s3://raw/telco.csv", detect=False, schema_fields=fields)

    card = store.registry.card("Telco")

    assert "| churn | boolean | Left us |" in card.body
    assert "Read it from s3://raw/telco.csv" in card.body
    assert store.registry.lineage("telco").to_tree() == "telco\n└─ from s3://raw/telco.csv"
    assert store.registry.versions("telco").external
    assert "is external" in cli("publish", "telco", "--output", "hub").err


def test_size_categories():
    found = map(size_category, [0, 999, 1000, 99_999, 10**6, 10**12 - 1, 10**12])
    assert list(found) == [
        "n<1K",
        "n<1K",
        "1K<n<10K",
        "10K<n<100K",
        "1M<n<10M",
        "100B<n<1T",
        "n>1T",
    ]


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("CC BY 4.0", ("cc-by-4.0", None)),
        ("GPL-3.0-or-later", ("gpl-3.0", None)),
        ("Internal use only", ("other", "internal-use-only")),
        (None, ("unknown", None)),
    ],
)
def test_licences(given, wanted):
    found = descriptive_metadata("t", given, [])
    assert (found["license"], found.get("license_name")) == wanted


def test_a_card_quotes_no_statement(store):
    store.dataset("t").commit(pa.table({"name": ["Ada", "Grace", "Mary"]}))
    store.execute("DELETE FROM t WHERE name = 'Ada'")
    assert "Ada" not in store.registry.card("t").content

    store.execute("DELETE FROM t WHERE name = 'Grace'", message="Remove a user")
    card = store.registry.card("t").content
    assert "Remove a user" in card and "Grace" not in card
