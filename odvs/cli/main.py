"""The commands, and how their failures become exit statuses."""

import copy
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer
from typer.models import CommandInfo, TyperInfo

import odvs
from odvs.cli import (
    benchmark,
    blame,
    branches,
    diff,
    ingest,
    maintenance,
    merge,
    pins,
    pipelines,
    remotes,
    servers,
    spark,
    sql,
    startup,
    table,
    versions,
    working_copy,
)
from odvs.cli.lineage import lineage
from odvs.cli.registry import app as registry
from odvs.cli.registry import publishing
from odvs.cli.registry.schema_versions import retirements_on_stderr
from odvs.cli.remotes import fetch, pull, push
from odvs.terminal import say

_HELP = {"-h", "--help"}
# These run no code of the user's, which could hand them a pandas frame, and no server.
_SELF_CONTAINED = {"ingest", "export", "log", "info", "diff", "merge", "verify"}
app = typer.Typer(
    help="Version control for tables, on plain Apache Iceberg.",
    epilog="REV is DATASET or DATASET@X. X is a version, branch, snapshot id, HEAD, a time or a "
    "schema range such as 1.x, and may end in ~N.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: list[Callable[..., None]] = [
    *(ingest.ingest, versions.export, versions.log, versions.info, diff.diff),
    *(branches.branch, branches.tag, merge.merge, merge.revert, merge.restore),
    *(merge.undo, merge.redo),
    *(pins.pin, pins.sync, pins.unpin, fetch, pull, push),
    *(maintenance.verify, maintenance.compact, maintenance.gc, maintenance.repair, servers.up),
    *(merge.apply, blame.blame, working_copy.checkout, working_copy.status, working_copy.commit),
    *(sql.sql, publishing.publish, servers.serve, servers.explore),
]
_STATUS = 130


for command in _COMMANDS:
    app.command()(command)
# The extra arguments are the rest of `--codecs zstd snappy`.
app.command(context_settings={"allow_extra_args": True})(benchmark.benchmark)
for command in publishing.REGISTRY_COMMANDS:
    registry.app.command()(command)
for group in (remotes.app, lineage, table.app, registry.app, pipelines.app, spark.app):
    app.add_typer(group)


def run_process() -> None:
    """The console script: `main`, tuned for a process that does nothing else."""
    # Imports make many objects and no garbage. Scanning them, also at exit, is wasted time.
    gc.set_threshold(500_000)
    if _SELF_CONTAINED.intersection(sys.argv[1:2]) and not _HELP.intersection(sys.argv):
        with ctrl_c_reported():
            startup.tune_libraries()
            startup.put_off_pandas()
            startup.put_off_validators()
            startup.put_off_parsers()
    try:
        main()
    finally:
        gc.freeze()


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        _refuse_undecodable(sys.argv[1:])
        with ctrl_c_reported(), retirements_on_stderr():
            _narrowed(sys.argv[1:2])(prog_name="odvs")
    except odvs.OdvsError as error:
        if os.environ.get("ODVS_LOG_LEVEL", "").upper() == "DEBUG":
            raise
        say(f"Error: {error}", error=True)
        sys.exit(error.exit_status)


def _narrowed(first_word: list[str]) -> typer.Typer:
    """Only the command that is named, since Typer takes long to set all of them up."""
    commands = [c for c in app.registered_commands if [_name_of(c)] == first_word]
    groups = [g for g in app.registered_groups if [_name_of_group(g)] == first_word]
    if not (commands or groups):
        return app
    narrowed = copy.copy(app)
    narrowed.registered_commands, narrowed.registered_groups = commands, groups
    # Or Typer would make a lone command the whole program.
    narrowed.callback()(lambda: None)
    return narrowed


def _name_of(command: CommandInfo) -> str | None:
    return command.callback.__name__ if command.callback else None


def _name_of_group(group: TyperInfo) -> str | None:
    return group.typer_instance.info.name if group.typer_instance else None


def _refuse_undecodable(arguments: list[str]) -> None:
    for argument in arguments:
        if argument.encode(errors="ignore").decode() != argument:
            raise odvs.InputError(f"The argument {argument!a} is not UTF-8 text.")


@contextmanager
def ctrl_c_reported() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if not _came_of_ctrl_c(error):
            raise
        say("Interrupted. A change is stored whole or not at all; see odvs log.", error=True)
        sys.exit(_STATUS)


def _came_of_ctrl_c(error: BaseException) -> bool:
    # Typer turns it into an exit in silence, and DuckDB into a RuntimeError.
    if isinstance(error, SystemExit):
        return error.code == _STATUS
    by_duckdb = isinstance(error, RuntimeError) and str(error) == "Query interrupted"
    return by_duckdb or isinstance(error, KeyboardInterrupt)
