import csv
import json
import re
import shlex
import shutil

import typer

from odvs.cli.pipelines import app
from odvs.pipelines import Definition, Output, Reading, Schedule, Step, read_yaml
from odvs_tests.conftest import ROOT
from odvs_tests.pipelines.conftest import pipeline, rows
from odvs_tests.test_docs import blocks

PAGE = "docs/reference/pipelines.md"


def test_the_manuals_commands_and_python_run(cli, store, tmp_path, write, top_rows):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for line in "".join(blocks(PAGE, "sh")).splitlines():
        command, _, file = line.removeprefix("uv run odvs ").partition(" > ")
        outcome = cli(*shlex.split(command, comments=True))
        assert outcome.status == 0, outcome.err
        if file:
            write(file.split()[0], outcome.out)
    for code in blocks(PAGE, "python"):
        exec(code, {})
    for text in [*blocks(PAGE, "yaml"), *blocks("docs/reference/applications.md", "yaml")]:
        assert store.pipelines.check(read_yaml(text)).problems == []

    with (ROOT / "examples/cafe_sales.csv").open(encoding="utf-8") as file:
        paid = {r[0]: r for r in csv.reader(file) if r[1].strip() == "Lemonade" and r[4] != "N/A"}
    takings = round(sum(float(row[4]) for row in paid.values()), 2)
    assert ("Lemonade", len(paid), takings) in rows(store, "item_takings")


def test_the_manual_names_every_command_option_and_field():
    manual, commands = (ROOT / PAGE).read_text("utf-8"), typer.main.get_command(app).commands
    flags = {flag for c in commands.values() for p in c.params for flag in p.opts if flag[0] == "-"}
    models = (Definition, Step, Reading, Output, Schedule)
    wanted = [*(f"pipeline {name}" for name in commands), *flags]
    wanted += [f"`{field}`" for model in models for field in model.model_fields]

    assert [word for word in wanted if not re.search(rf"{word}(?![\w-])", manual)] == []


def test_every_command_prints_text_and_json(cli, write, sales, top_rows):
    file = write("p.yaml", json.dumps(pipeline("<b>Été</b>", requires="approval")))

    def both(*arguments):
        text = cli("pipeline", *arguments)
        assert text.status == 0, text.err
        return text.out + text.err, cli("pipeline", *arguments, "--json").json

    assert both("list") == (
        "There are no pipelines. Make one with odvs pipeline create FILE.\n",
        [],
    )
    assert "TopRows" in both("applications")[0]
    assert "highest or lowest, by default highest" in both("applications", "TopRows")[0]
    assert both("check", file)[1]["waiting_for"] == ["approval"]
    assert cli("pipeline", "create", file, "--json").json["definition"]["format"] == 1
    assert "It waits for approval." in both("run", "b_été_b", "--queue")[0]
    text, [status] = both("status")
    assert ("No daemon" in text, status["state"]) == (True, "waiting")
    assert "<b>Été</b>" in both("list")[0]
    assert both("pause", "b_été_b")[1]["paused"] is True
    assert "cancelled" in both("status", "b_été_b")[0]
    assert both("resume", "b_été_b")[1]["paused"] is False
    assert [
        cli("pipeline", *arguments).status
        for arguments in (
            ("run", "b_été_b"),
            ("run", "b_été_b", "--due", "soon"),
            ("show", "other"),
            ("check", "absent.yaml"),
            ("check", write("bad.yaml", "name: x")),
            ("create", file),
            ("update", file, "--revision", 7),
            ("delete", "b_été_b"),
        )
    ] == [2, 2, 2, 2, 2, 3, 4, 0]
