import json

import pytest

from odvs.option_text import split_list

COMMIT_FIELDS = [
    "dataset",
    "version",
    "rows",
    "added",
    "removed",
    "changed",
    "duplicates",
    "schema_version",
]


@pytest.fixture
def ingest(cli, write):
    def ingest(content, *options):
        return cli(
            "ingest", "--source", write("in.csv", content), "--dataset-name", "My Data", *options
        )

    return ingest


def test_json_has_the_fixed_fields(cli, ingest):
    first = ingest("ID,V\n1,a\n2,b\n2,b\n", "--version-tag", "v1", "--key", "ID", "--json").json
    second = ingest("ID,V\n1,z\n3,c\n", "--json").json
    assert [first[name] for name in COMMIT_FIELDS] == ["My Data", "v1", 2, 2, 0, 0, 1, "1.0"]
    assert [second[name] for name in COMMIT_FIELDS] == ["My Data", None, 2, 1, 1, 1, 0, "1.0"]
    fields = [*COMMIT_FIELDS, "snapshot_id"]
    assert [[entry[name] for name in fields] for entry in cli("log", "my_data", "--json").json] == [
        [commit[name] for name in fields] for commit in (second, first)
    ]
    assert first["snapshot_id"].isdigit()
    diff = cli("diff", "my_data@v1", "my_data", "--json").json
    assert [diff[name] for name in ("added", "removed", "changed", "changed_cells")] == [1, 1, 1, 1]
    info = cli("info", "My Data@v1", "--json").json
    assert (info["dataset"], info["snapshot_id"], info["rows"]) == (
        "My Data",
        first["snapshot_id"],
        2,
    )
    assert info["columns"][0] == {"name": "id", "label": "ID", "type": "long"}
    assert info["metadata_location"].endswith(".metadata.json")


def test_the_report_accounts_for_every_row(ingest):
    outcome = ingest("A,B\n x ,1\nx,1\n,\ny,NA\n")
    assert "4 read = 2 kept + 1 duplicate + 1 empty + 0 stale" in outcome.out
    assert "trim_text: 1 cell" in outcome.out
    assert "1 in b" in outcome.out


def test_warnings_go_to_standard_error_beside_json(ingest):
    outcome = ingest("a,b\n", "--json")
    assert outcome.json["rows"] == 0
    assert "Warning: The source has no rows" in outcome.err


def test_a_dry_run_shows_the_changes_and_makes_nothing(cli, ingest):
    outcome = ingest("a\n1\n2\n", "--dry-run")
    assert "nothing was committed" in outcome.out
    assert "2 added" in outcome.out
    assert cli("log", "my_data").status == 2


def test_exit_statuses_tell_the_kinds_of_failure_apart(cli, ingest, write, monkeypatch):
    ingest("a\n1\n", "--version-tag", "v1")
    outcomes = [
        (2, ingest("a,b\n1,2,3\n")),
        (2, ingest("a\n1\n", "--key", "nope")),
        (2, ingest("a\n1\n", "--compression", "lzma")),
        (2, ingest("a\n1\n", "--engine", "flink")),
        (2, ingest("a\n1\n", "-m", "\udcff")),
        (2, cli("export", "my_data", "--output", "-", "--json")),
        (3, ingest("a\n2\n", "--version-tag", "v1")),
        (3, ingest("b\n2\n")),
        (3, ingest("a\n2\n", "--schema-config", write("c.yaml", "min_rows: 5"))),
        (1, cli("export", "my_data", "--output", write("file", "") / "a.csv")),
    ]
    monkeypatch.setenv("ODVS_HOME", str(write("file", "")))
    outcomes.append((1, cli("log", "my_data")))
    for status, outcome in outcomes:
        assert (outcome.status, outcome.out) == (status, ""), outcome.err
        assert "Error: " in outcome.err


def test_a_dash_exports_to_standard_output(cli, ingest):
    content = 'a,b\n008,"x,y"\nNA,\n'
    ingest(content)
    assert cli("export", "my_data", "--output", "-").out == content


def test_users_text_is_neither_markup_nor_a_terminal_command(cli, ingest):
    text = "[bold]x[/nope] :smile: \x1b[2J"
    ingest(f"id,{text}\n1,a\n", "--key", "id", "--no-transform", "-m", text, "--description", text)
    ingest(f"id,{text}\n1,{text}\n2,{text}\n", "-m", text)
    for arguments in [
        ("log", "my_data"),
        ("info", "my_data"),
        ("diff", "my_data@HEAD~1", "my_data"),
    ]:
        shown = cli(*arguments).out
        assert "[bold]x[/nope] :smile: \\x1b[2J" in shown
        assert "\x1b" not in shown


def test_a_diff_lists_a_few_rows_unless_asked_for_all(cli, ingest):
    ingest("id\n0\n")
    ingest("id\n" + "".join(f"{n}\n" for n in range(31)))
    few, every = (cli("diff", "my_data@HEAD~1", "my_data", *more) for more in ([], ["--all"]))
    assert (few.out.count("\n+ "), every.out.count("\n+ ")) == (20, 30)
    assert ("--all" in few.err, every.err) == (True, "")


@pytest.mark.parametrize("codecs", [["zstd,none"], ["zstd", "none"], ["zstd", "--codecs", "none"]])
def test_benchmark_prints_and_saves_the_codecs_asked_for(cli, write, tmp_path, codecs):
    source = write("a.csv", "a\n1\n")
    outcome = cli("benchmark", "--source", source, "--codecs", *codecs, "--output", "out/b.json")
    saved = json.loads((tmp_path / "out/b.json").read_text())
    assert [codec["codec"] for codec in saved["codecs"]] == ["zstd", "none"]
    assert f"Recommended: {saved['recommendation']}" in outcome.out


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("", []),
        ("a, b c,", ["a", "b c"]),
        ("month(day), bucket(16, user)", ["month(day)", "bucket(16, user)"]),
        ('"last, first", "5"" disk",x', ["last, first", '5" disk', "x"]),
    ],
)
def test_lists_split_on_commas_outside_brackets_and_quotes(text, items):
    assert split_list(text) == items


def test_a_change_deep_in_long_text_is_shown(cli, ingest):
    ingest(f"id,text\n1,{'word ' * 50}before\n", "--key", "id")
    ingest(f"id,text\n1,{'word ' * 50}after\n")
    shown = cli("diff", "my_data@HEAD~1", "my_data").out
    assert "word before" in shown
    assert "word after" in shown


def test_a_second_source_is_refused(ingest):
    outcome = ingest("a\n1\n", "--source", "in.csv")
    assert (outcome.status, "more than once" in outcome.err) == (2, True)


def test_read_options_are_remembered_shown_and_cleared(cli, ingest):
    content = 'Sales\nBy,Ann\nZip,Day,Total\n,,EUR\n12,1.2.24,"1,500"\nSum,,"1,500"\n'
    first = ingest(
        *(content, "--header-row", 3, "--first-row", 5, "--footer-rows", 1, "--decimal", ","),
        *("--types", "Zip=string,total=decimal(6, 3)", "--formats", "Day=%d.%m.%y"),
    )
    assert (first.err, "4 kept in the manifest" in first.out) == ("", True)
    assert cli("export", "my_data", "-o", "-").out == "zip,day,total\n12,2024-02-01,1.5000\n"
    assert ingest(content, "--json").json["status"] == "unchanged"
    shown = cli("info", "my_data").out
    assert all(text in shown for text in ("header_row: 3", "day: %d.%m.%y", "Sum,,1,500"))
    cleared = [part for flag in ("header-row", "first-row", "types") for part in (f"--{flag}", "")]
    ingest("Zip,Day,Total\n13,,\n14,,\n", "--footer-rows", 0, *cleared)
    rules = cli("info", "my_data", "--json").json["rules"]
    assert (rules["header_row"], rules["types"], rules["decimal"]) == (None, {}, ",")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--header-row", "x"], "header_row is not valid"),
        (["--header-row", "0"], "header_row is not valid"),
        (["--header-row", "9"], "no header at line 9"),
        (["--header-row", "1", "--no-header"], "--first-row"),
        (["--first-row", "1"], "header of in.csv is line 1"),
        (["--first-row", "9"], "no line 9"),
        (["--footer-rows", "2"], "fewer than 2 rows"),
        (["--decimal", ";"], '"." or ","'),
        (["--date-format", "dd/mm/yyyy"], "as %d/%m/%Y does"),
        (["--date-format", "%Q"], "%Q is not one of"),
        (["--types", "a"], "COLUMN=VALUE"),
        (["--types", "a=money"], "money is not a type"),
        (["--types", "a=list"], "list is not one type"),
        (["--types", "z=long"], 'no column "z" for --types'),
        (["--formats", "z=comma"], 'no column "z" for --formats'),
    ],
    ids=str,
)
def test_a_faulty_read_option_is_wrong_usage(ingest, options, message):
    outcome = ingest("a,b\n1,2\n", *options)
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err


def test_export_escapes_formulas_on_request(cli, ingest):
    ingest("a,n\n=1+1,-5\n")
    assert cli("export", "my_data", "-o", "-", "--spreadsheet-safe").out == "a,n\n'=1+1,-5\n"
