"""The list of all commands, the entry point, and the turning of errors into exit statuses."""

import gc
import os
import sys
from collections.abc import Callable
from functools import cache
from typing import Annotated

import typer

import odvs
from odvs.cli import (
    benchmark,
    blame,
    branches,
    changes,
    diff,
    ingest,
    lineage,
    maintenance,
    merge,
    pins,
    pipelines,
    remotes,
    servers,
    spark,
    sql,
    table,
    versions,
    working_copy,
)
from odvs.cli.registry import app as registry
from odvs.cli.registry import publishing
from odvs.cli.registry.schema_versions import retirements_on_stderr
from odvs.cli.sections import sectioned_app
from odvs.terminal import say

app = sectioned_app(
    {
        "Commit data": {
            "ingest": ingest.ingest,
            "checkout": working_copy.checkout,
            "status": working_copy.status,
            "commit": working_copy.commit,
            "apply": merge.apply,
        },
        "Read and compare": {
            "log": versions.log,
            "diff": diff.diff,
            "changes": changes.changes,
            "export": versions.export,
            "sql": sql.sql,
            "info": versions.info,
            "blame": blame.blame,
        },
        "Branch and merge": {"branch": branches.branch, "merge": merge.merge, "tag": branches.tag},
        "Undo changes": {
            "undo": merge.undo,
            "redo": merge.redo,
            "revert": merge.revert,
            "restore": merge.restore,
        },
        "Share": {
            "push": remotes.push,
            "pull": remotes.pull,
            "fetch": remotes.fetch,
            "remote": remotes.app,
            "publish": publishing.publish,
        },
        "Pin versions for a project": {"pin": pins.pin, "sync": pins.sync, "unpin": pins.unpin},
        "Organize and derive datasets": {
            "registry": registry.app,
            "table": table.app,
            "pipeline": pipelines.app,
            "lineage": lineage.app,
        },
        "Run servers": {"up": servers.up, "explore": servers.explore, "serve": servers.serve},
        "Maintain": {
            "verify": maintenance.verify,
            "compact": maintenance.compact,
            "gc": maintenance.gc,
            "repair": maintenance.repair,
            "benchmark": benchmark.benchmark,
            "spark": spark.app,
        },
    },
    # In `--codecs zstd snappy`, every codec after the first arrives as an extra argument.
    with_extra_arguments=["benchmark"],
    help="Version control for tables, on plain Apache Iceberg.",
    epilog="REV is DATASET or DATASET@X. X is a version, branch, snapshot id, HEAD, a time or a "
    "schema range such as 1.x, and may end in ~N.",
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
# These commands start no server and run no user code, so nothing else inherits the environment
# variables that `run_process` sets for them.
_SELF_CONTAINED_COMMANDS = {"ingest", "export", "log", "info", "diff", "merge", "verify"}
_INTERRUPTED_STATUS = 130


def _print_version(wanted: bool) -> None:
    """Print ODVS's version and exit, if `--version` was given."""
    if wanted:
        say(f"odvs {odvs.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, help="Show ODVS's version and exit."),
    ] = False,
) -> None:
    """Declare the options that come before a command."""


def run_process() -> None:
    """Tune this process for one short command, then run `main`. This is the console script."""
    # Imports make many objects and no garbage. Scanning them, also at exit, is wasted time.
    gc.set_threshold(500_000)
    if _SELF_CONTAINED_COMMANDS.intersection(sys.argv[1:2]):
        # ODVS multiplies no matrices, and OpenBLAS's idle threads spin.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # Arrow reserves more than it fills, and the kernel clears a huge page whole.
        os.environ.setdefault("MIMALLOC_ALLOW_THP", "0")
    try:
        main()
    finally:
        gc.freeze()


def main() -> None:
    """Run the command that `sys.argv` names, and exit with its status."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        _refuse_undecodable(sys.argv[1:])
        with retirements_on_stderr():
            _parser()(prog_name="odvs")
    except odvs.OdvsError as error:
        if os.environ.get("ODVS_LOG_LEVEL", "").upper() == "DEBUG":
            raise
        say(f"Error: {error}", error=True)
        sys.exit(error.exit_status)
    except BaseException as error:
        if not _is_ctrl_c(error):
            raise
        say("Interrupted. A change is stored whole or not at all; see odvs log.", error=True)
        sys.exit(_INTERRUPTED_STATUS)


@cache
def _parser() -> Callable[..., object]:
    """Build the command line's parser, which calling `app` would do again each time."""
    return typer.main.get_command(app)


def _refuse_undecodable(arguments: list[str]) -> None:
    """Raise InputError for a command-line argument that is not valid UTF-8."""
    for argument in arguments:
        if argument.encode(errors="ignore").decode() != argument:
            raise odvs.InputError(f"The argument {argument!a} is not UTF-8 text.")


def _is_ctrl_c(error: BaseException) -> bool:
    """Tell whether an exception was caused by Ctrl-C."""
    # Typer turns KeyboardInterrupt into a silent exit, and DuckDB turns it into a RuntimeError.
    if isinstance(error, SystemExit):
        return error.code == _INTERRUPTED_STATUS
    by_duckdb = isinstance(error, RuntimeError) and str(error) == "Query interrupted"
    return by_duckdb or isinstance(error, KeyboardInterrupt)
