"""`diff --output`, `apply`, `blame`, `checkout`, `status` and `commit`."""

import csv
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def labels(cli, write):
    source = write("in.csv", "Image ID,Label,Notes\n1,cat,\n2,dog,\n3,a=b,\n")
    options = ["--dataset-name", "My Labels", "--key", "Image ID", "--version-tag", "v1"]
    assert cli("ingest", "--source", source, *options).status == 0


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


def answer(sheet, **answers):
    with Path(sheet).open(encoding="utf-8-sig") as file:
        lines = [line | answers for line in csv.DictReader(file)]
    with Path(sheet).open("w") as file:
        writer = csv.DictWriter(file, lines[0])
        writer.writeheader()
        writer.writerows(lines)


def test_three_people_fix_labels_and_blame_names_each_fix(cli):
    for name in ("ann", "bo", "cy"):
        assert "3 rows of My Labels@main" in cli("checkout", "my_labels", "-o", f"{name}.csv").out
    edit("ann.csv", "1,cat,", "1,lynx,")
    edit("bo.csv", "1,cat,", "1,cat,blurred")
    edit("cy.csv", "1,cat,", "1,puma,")
    assert cli("status").out.count("changed (1 changed)") == 3
    assert all(word in cli("diff").out for word in ("lynx", "blurred", "puma"))
    assert "lynx" not in cli("diff", "bo.csv").out
    assert cli("commit").status == cli("diff", "--json").status == 2

    first = cli(
        "commit", "ann.csv", "--author", "ann", "-m", "Lynx", "--version-tag", "v2", "--json"
    )
    assert [first.json[name] for name in ("dataset", "version", "changed")] == [
        "My Labels",
        "v2",
        1,
    ]
    assert "merged into it" in cli("commit", "bo.csv", "--author", "bo").out
    assert [file["behind"] for file in cli("status", "--json").json] == [1, 0, 2]
    assert cli("commit").status == 4
    answer("my_labels-conflicts.csv", value="ocelot")
    assert cli("commit", "--resolutions", "my_labels-conflicts.csv", "--author", "cy").status == 0

    assert Path("cy.csv").read_text().startswith("Image ID,Label,Notes\n1,ocelot,blurred\n")
    assert "Nothing to commit" in cli("commit").out
    found = cli("blame", "my_labels", "--key", "1", "--json").json
    assert [(cell["value"], cell["author"]) for cell in found["cells"][1:]] == [
        ("ocelot", "cy"),
        ("blurred", "bo"),
    ]
    assert [event["author"] for event in found["history"][:3]] == ["cy", "bo", "ann"]
    shown = cli("blame", "my_labels", "--key", "Image ID=1").out
    assert any(
        line.split()[:2] + line.split()[3:]
        == ["v2", "ann", "Lynx", "changed", "label", "cat", "lynx"]
        for line in shown.splitlines()
    )


def test_a_patch_of_a_working_copy_is_applied_with_conflicts_as_in_a_merge(cli):
    cli("checkout", "my_labels")
    edit("my_labels.csv", "dog", "wolf")
    assert "Wrote the patch" in cli("diff", "--output", "wolf.patch").out
    assert cli("diff", "--output", "-").out == Path("wolf.patch").read_text()
    cli("branch", "my_labels", "review")
    edit("my_labels.csv", "wolf", "fox")
    cli("commit")

    assert cli("apply", "my_labels@review", "wolf.patch", "--json").json["changed"] == 1
    assert "Nothing changed" in cli("apply", "my_labels", "wolf.patch", "--branch", "review").out
    conflict = cli("apply", "my_labels", "wolf.patch")
    assert (conflict.status, "my_labels-conflicts.csv" in conflict.err) == (4, True)
    assert cli("apply", "my_labels", "wolf.patch", "--ours", "--json").json["status"] == "unchanged"
    answer("my_labels-conflicts.csv", resolution="theirs")
    cli("apply", "my_labels", "wolf.patch", "--resolutions", "my_labels-conflicts.csv")
    assert "2,wolf" in cli("export", "my_labels", "-o", "-").out


def test_blame_lists_some_rows_and_writes_all(cli):
    few = cli("blame", "my_labels", "--limit", "2", "--json").json
    assert [(c["version"], c["row"]["label"]) for c in few["last_changes"]] == [
        ("v1", "cat"),
        ("v1", "dog"),
    ]
    assert (few["rows"], few["truncated"], few["commits"][0]["rows"]) == (3, True, 3)
    assert "--all" in cli("blame", "my_labels", "-n", "1").err
    assert cli("blame", "my_labels", "--all").out.count("v1") == 3
    assert "Wrote 3 rows" in cli("blame", "my_labels", "--output", "b.jsonl").out
    assert cli("blame", "my_labels", "--key", "label=a=b", "--json").json["key"] == {"label": "a=b"}


def test_a_checkout_of_an_old_version_says_what_a_commit_will_do(cli):
    cli("checkout", "my_labels")
    edit("my_labels.csv", "dog", "wolf")
    cli("commit")

    assert "1 commit behind main. odvs commit will merge" in cli("checkout", "my_labels@v1").out
    assert "no longer tracked" in cli("checkout", "my_labels.csv", "--forget").out
    assert "No file is tracked" in cli("status").out


def test_checkouts_at_one_time_are_all_tracked(cli):
    program = [sys.executable, "-c", "from odvs.cli.main import main; main()"]
    runs = [subprocess.Popen([*program, "checkout", "my_labels", "-o", f"{n}.csv"]) for n in "abc"]

    assert [run.wait() for run in runs] == [0, 0, 0]
    assert len(cli("status", "--json").json) == 3


@pytest.mark.parametrize(
    ("status", "arguments"),
    [
        (2, "commit"),
        (2, "commit in.csv"),
        (2, "diff"),
        (2, "diff my_labels"),
        (2, "diff my_labels my_labels --output in.csv"),
        (2, "diff my_labels my_labels --output ."),
        (1, "diff my_labels my_labels --output in.csv/p.patch"),
        (2, "diff my_labels my_labels --output - --json"),
        (2, "apply my_labels in.csv"),
        (2, "apply my_labels absent.patch"),
        (2, "apply my_labels@v1 empty.patch"),
        (2, "apply my_labels@main empty.patch --branch other"),
        (2, "apply nope empty.patch"),
        (2, "checkout nope"),
        (2, "checkout my_labels --output labels.txt"),
        (2, "checkout my_labels --output -"),
        (1, "checkout my_labels --output in.csv/labels.csv"),
        (3, "checkout my_labels --output in.csv"),
        (2, "checkout in.csv --forget"),
        (2, "blame my_labels --key 1 --key 2"),
        (2, "blame my_labels --key 1 --output b.csv"),
        (2, "blame my_labels --output b.txt"),
    ],
)
def test_wrong_usage_is_one_message(cli, status, arguments):
    cli("diff", "my_labels", "my_labels", "--output", "empty.patch")

    outcome = cli(*arguments.split())

    assert (outcome.status, outcome.out, outcome.err[:7]) == (status, "", "Error: "), outcome.err
