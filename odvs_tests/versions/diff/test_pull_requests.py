"""`diff A...B`, `--markdown` and `--exit-code`, which serve a pull request."""

import pyarrow as pa
import pytest
from markdown_it import MarkdownIt

import odvs


def commit(store, values, **options):
    table = pa.table({"id": range(len(values)), "v": list(values)})
    return store.dataset("t").commit(table, key=["id"], force=True, **options)


def edits(diff):
    return [(cell["old"], cell["new"]) for cell in diff.cells()]


@pytest.fixture
def parted(store):
    commit(store, "abcd", version="v1")
    commit(store, "aBcd", branch="fix")
    commit(store, "Abcd", version="v2")


def test_three_dots_leave_out_what_the_other_side_did(store, parted):
    assert len(edits(store.diff("t@main", "t@fix"))) == 2
    for text in ("t@main...fix", "t@...fix", "t@v2...t@fix"):
        diff = store.diff(text)
        assert (diff.old, diff.new, edits(diff)) == ("t@v1", "t@fix", [("b", "B")])
    assert edits(store.diff("t@fix...")) == [("a", "A")]
    store.merge("t@main", into="fix")
    assert (store.diff("t@main...fix").old, edits(store.diff("t@main...fix"))) == (
        "t@v2",
        [("b", "B")],
    )
    store.merge("t@fix")
    assert not store.diff("t@main...fix").differs


def test_after_criss_cross_merges_the_base_is_the_merge_of_both_ancestors(store, parted):
    store.tag("t@fix", "f1")
    store.merge("t@v2", into="fix")
    store.merge("t@f1")
    commit(store, "ABCd", branch="fix", contract={"min_rows": 1})
    commit(store, "ABcD")
    diff = store.diff("t@main...fix", stats=True)
    assert (diff.old, edits(diff)) == ("t@f1 merged with t@v2", [("c", "C")])
    assert (diff.rule_lines(), len(diff.stats)) == (["added contract.min_rows (1)"], 2)
    assert store.merge("t@fix").changed == 1


def test_names_may_have_three_dots(store, parted):
    store.tag("t@fix", "wip...")
    store.tag("t@v1", "v2...fix")
    assert edits(store.diff("t@main...wip...")) == edits(store.diff("t@v2...fix", "t@wip..."))
    store.tag("t@v1", "fix...v2")
    with pytest.raises(odvs.InputError, match="in 2 ways"):
        store.diff("t@v2...fix...v2")
    assert not store.diff("t@v2~0...fix...v2").differs
    with pytest.raises(odvs.NotFoundError, match='"fxi"'):
        store.diff("t@main...fxi")


def test_the_exit_code_is_5_for_whatever_the_diff_reports(store, parted, cli):
    def status(*arguments):
        return cli("diff", *arguments, "--exit-code").status

    assert cli("diff", "t@main...fix").status == 0
    for more in ([], ["--json"], ["--markdown", "--stats"], ["--output", "a.patch"]):
        assert (status("t@main...fix", *more), status("t@fix...v1", *more)) == (5, 0)
    assert (status("t@main...none"), status("t@main...fix", "--json", "--markdown")) == (2, 2)
    rows, dataset = store.read("t").to_arrow(), store.dataset("t")
    assert dataset.commit(rows.take([3, 2, 1, 0]), force=True).status == "committed"
    assert status("t@HEAD~1", "t") == 0
    dataset.commit(rows, contract={"min_rows": 1}, force=True)
    assert status("t@HEAD~1", "t") == 5
    dataset.commit(rows.append_column("w", [[1, 2, 3, 4]]), force=True)
    assert status("t@HEAD~1", "t") == 5


def test_many_new_rules_are_counted_and_a_looser_one_is_named(store, cli):
    commit(store, "ab", contract={"changes": {"max_removed_fraction": 0.1}})
    columns = [{"name": name, "nullable": False, "unique": True} for name in ("id", "v")]
    commit(store, "ab", contract={"changes": {"max_removed_fraction": 0.5}, "columns": columns})
    assert cli("diff", "t@HEAD~1", "t").out.splitlines()[1:] == [
        "  Rule: changed contract.max_removed_fraction (0.1 to 0.5)",
        "  Rule: added 6 rules to the contract",
    ]
    assert cli("diff", "t@HEAD~1", "t", "--all").out.count("Rule: added") == 6


def test_users_text_is_only_ever_code_in_markdown(store):
    texts = ["a|b", "a\\|b", "<img src=x>", "[l](http://x.y)", "@octo #12", "$x$", "`", "a``b`"]
    texts += [" pad ", "  ", "end\\", "&amp;", "one\n\n# two"]
    name = "c|`@x"
    old = pa.table({"id": range(len(texts)), name: ["was"] * len(texts)})
    store.dataset("t").commit(old, key=["id"], version="<i>#1|")
    store.dataset("t").commit(pa.table({"id": old["id"], name: texts, "*new*": texts}))
    report = store.diff("t@<i>#1|", "t", stats=True).to_markdown()

    tokens = MarkdownIt("commonmark").enable("table").parse(report)
    inline = [child for token in tokens for child in token.children or ()]
    assert {token.type for token in inline} == {"text", "code_inline"}
    assert not set("".join(t.content for t in inline if t.type == "text")) & set("@#$<>|`[*\\&")
    spans = {token.content for token in inline if token.type == "code_inline"}
    assert spans >= {"t@<i>#1|", *(text.replace("\n", "↵") for text in texts)}


def test_markdown_stays_below_the_size_of_a_comment(store):
    def table(ids, mark):
        cells = [f"{'🙂|' * 50}{mark}{n % 3}" for n in ids]
        return pa.table(
            {"id": ids, **{f"{'é' * 90}{at}{mark * (at > 30)}": cells for at in range(70)}}
        )

    store.dataset("t").commit(table(range(60), "a"), key=["id"])
    store.dataset("t").commit(table(range(30, 90), "b"), allow_breaking=True)
    report = store.diff("t@HEAD~1", "t", stats=True).to_markdown(None)
    assert len(report.encode()) < 65_536
    assert report.count("####") == report.count("Not shown: ") == 6
