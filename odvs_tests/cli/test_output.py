import json

from odvs.cli import output

HEADERS = ["Name", "Rows", "[b]Note"]
ROWS = [["東京", "7", ("[red]a\nb", "red")], ["x" * 70, "1,000", "\x1b[2J"]]


def test_a_long_table_looks_like_a_short_one(capsys, monkeypatch):
    output.print_table(HEADERS, ROWS, right=["Rows"])
    fitted = capsys.readouterr().out
    monkeypatch.setattr(output, "_MAX_FITTED_ROWS", 1)

    output.print_table(HEADERS, ROWS, right=["Rows"])

    assert capsys.readouterr().out == fitted
    assert "[red]a\\nb" in fitted


def test_a_long_table_is_coloured_at_a_terminal(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)

    output.print_table(HEADERS, ROWS * 200)

    assert capsys.readouterr().out.count("\x1b[31m[red]a\\nb\x1b[0m") == 200


def test_long_json_is_one_line(capsys):
    output.print_json(rows := [{"n": n} for n in range(50_000)])

    (line,) = capsys.readouterr().out.splitlines()
    assert json.loads(line) == rows
