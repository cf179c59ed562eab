"""What only a real process shows."""

import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import typer

from odvs.cli.main import app

ODVS = str(Path(sys.executable).with_name("odvs"))


def at_a_terminal(*command):
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "", "COLUMNS": "80"}
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        try:
            while chunk := os.read(screen, 1 << 16):
                shown += chunk
        except OSError:  # Linux ends a terminal's output this way.
            pass
    os.close(screen)
    assert process.returncode == 0, shown
    return shown.decode()


def with_imports(*arguments):
    """What the command prints, and the modules that it has loaded."""
    program = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        "from odvs.cli.main import run_process; run_process()"
    )
    run = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True, check=True
    )
    return run.stdout, set(run.stderr.split())


def test_help_loads_no_heavy_library():
    shown, loaded = with_imports("--help")
    assert "ingest" in shown
    assert "typer" in loaded
    assert not loaded & {"pyarrow", "pyiceberg", "pandas", "duckdb", "dagster", "pydantic"}


def test_help_lists_every_command_once_under_a_task(cli):
    root = typer.main.get_command(app)
    for words, group in [([], root), (["registry"], root.commands["registry"])]:
        shown = cli(*words, "--help").out
        listed = re.findall(r"^  ([a-z]+)  +[A-Z]", shown, re.M)
        assert sorted(listed) == sorted(group.commands)
        assert "..." not in shown.partition("Options:")[2]
    assert "\nCommit data:\n  ingest " in cli("--help").out


def test_a_diff_of_versions_loads_no_other_operation(store):
    for value in (1, 2):
        store.dataset("t").commit(pa.table({"id": [1], "n": [value]}), key=["id"])

    shown, loaded = with_imports("diff", "t@HEAD~1", "t")

    assert "1 changed" in shown
    assert "odvs.versions.diff.compare" in loaded
    assert not loaded & {"odvs.ingest.job", "odvs.pipelines", "odvs.sql", "duckdb", "dagster"}


def test_a_diff_is_coloured_at_a_terminal(store):
    data = store.dataset("data")
    data.commit(pa.table({"id": [1], "v": ["before"]}), key=["id"])
    data.commit(pa.table({"id": [1], "v": ["after"]}))
    shown = at_a_terminal(ODVS, "diff", "data@HEAD~1", "data")
    assert "\x1b[31mbefore" in shown
    assert "\x1b[32mafter" in shown


def test_progress_shows_at_a_terminal_alone(write):
    write("a.csv", "a\n1\n")
    program = (
        "import odvs, odvs.progress; odvs.progress._QUIET_SECONDS = -1;"
        "odvs.open().ingest('a.csv', 'data')"
    )
    shown = at_a_terminal(sys.executable, "-c", program)
    assert "Reading" in shown
    assert "Writing" in shown
    assert (
        subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stderr
        == b""
    )


def test_a_closed_pipe_ends_an_export_quietly(store):
    store.dataset("data").commit(pa.table({"a": pa.array(range(300_000))}))
    command = [ODVS, "export", "data", "--output", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"a\n"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_commit_loads_pandera_only_for_a_contract(store, write):
    def ingest(source, *options):
        command = [ODVS, "ingest", "--source", source, "--dataset-name", "a", *options]
        run = subprocess.run(
            [sys.executable, "-X", "importtime", *command], capture_output=True, text=True
        )
        return run.returncode, " pandera" in run.stderr

    write("a.csv", "n,at\n1,2024-01-01 10:00:00\n1,2024-01-01 10:00:00\n")
    write("rules.yaml", "columns: [{name: n, min_value: 2}]")
    pq.write_table(pa.table({"at": pa.array([1], pa.timestamp("ns"))}), "fine.parquet")
    assert ingest("a.csv") == (0, False)
    assert ingest("a.csv", "--schema-config", "rules.yaml") == (3, True)
    assert ingest("fine.parquet", "--allow-breaking") == (0, False)
    assert store.read("a").to_arrow()["at"].cast(pa.int64()).to_pylist() == [1]
