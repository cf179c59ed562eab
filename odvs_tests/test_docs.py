import re
import shlex
import shutil
from collections import Counter

import typer

from odvs.cli.main import app
from odvs_tests.conftest import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


def test_the_examples_of_the_docs_run(cli, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("ODVS_HOME")
    for line in "".join(blocks("README.md", "sh")).replace("\\\n", "").splitlines():
        outcome = cli(*shlex.split(line.removeprefix("uv run odvs ")))
        assert outcome.status == 0, outcome.err
    names = {}
    for page in [
        "README.md",
        "docs/reference/python.md",
        "docs/reference/storage.md",
        "docs/reference/declarations.md",
    ]:
        (code,) = blocks(page, "python")
        exec(code, names)
    assert (
        len(names["rows"])
        == len(names["frame"])
        == cli("log", "cafe_sales", "--json").json[-1]["rows"]
    )


def commands_of(group, words="odvs"):
    """Every command and subcommand, with the words that run it."""
    for name, command in getattr(group, "commands", {}).items():
        yield f"{words} {name}", command
        yield from commands_of(command, f"{words} {name}")


def test_every_command_and_option_is_documented():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    commands = dict(commands_of(typer.main.get_command(app)))
    assert "odvs table create" in commands
    wanted = list(commands) + [
        flag
        for command in commands.values()
        for parameter in command.params
        for flag in [*parameter.opts, *parameter.secondary_opts]
        if flag.startswith("--")
    ]
    assert [word for word in wanted if not re.search(rf"{word}(?![\w-])", text)] == []


def test_the_examples_of_tables_and_sql_run(cli):
    for page in ["docs/reference/tables.md", "docs/reference/sql.md"]:
        for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
            outcome = cli(*shlex.split(line)[1:])
            assert outcome.status == 0, (line, outcome.err)
        exec("".join(blocks(page, "python")), {})
    assert [table["table"] for table in cli("table", "list", "--json").json] == [
        *("daily_prices", "highs", "stock", "yearly")
    ]


def prose(page):
    """A page without its code blocks, where `#` starts no heading."""
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.S | re.M)


def anchors(text):
    """The anchors that GitHub gives to the headings of a page."""
    found, seen = [], Counter()
    for heading in re.findall(r"^#+ (.*)", text, re.M):
        words = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", heading)
        anchor = re.sub(r"[^\w -]", "", words).lower().replace(" ", "-")
        found.append(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
        seen[anchor] += 1
    return found


def test_anchors_drop_punctuation_and_number_repeats():
    text = "# A team's `odvs up`\n## Limits\n### Limits\n## [Pins](pins.md), in_short"

    assert anchors(text) == ["a-teams-odvs-up", "limits", "limits-1", "pins-in_short"]


def test_the_readme_links_to_every_page():
    linked = {ROOT / path for path in re.findall(r"\]\(([^)#]*)", prose(ROOT / "README.md"))}

    assert set(PAGES) - linked == {ROOT / "README.md"}


def test_the_architecture_names_every_package_and_only_paths_that_exist():
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    named = {ROOT / path for path in re.findall(r"`(odvs\w*/[\w/.]*)`", text)}
    packages = {path.parent for path in ROOT.glob("odvs/*/__init__.py")}

    assert [path for path in named if not path.exists()] == []
    assert packages - named == set()


def test_links_between_pages_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(prose(target))):
                broken.append((page.name, path, anchor))
    assert broken == []
