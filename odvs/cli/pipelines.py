"""`odvs pipeline`: the commands that save, run and inspect pipelines, and their reports."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import odvs
from odvs.cli.options import Json, Revision
from odvs.cli.output import count, print_json, print_table, utc_minute
from odvs.terminal import print_fields, say, warn

if TYPE_CHECKING:
    from odvs import pipelines

app = typer.Typer(
    name="pipeline",
    help="Define and run pipelines that derive datasets from others.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
File = Annotated[Path, typer.Argument(metavar="FILE", help="The pipeline, in YAML.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="The pipeline.")]
OptionalName = Annotated[str | None, typer.Argument(metavar="[NAME]", help="By default all.")]
_NO_DAEMON = "No daemon is looking after the pipelines. odvs up starts one."
_NO_PIPELINES = "There are no pipelines. Make one with odvs pipeline create FILE."


@app.command()
def applications(name: OptionalName = None, as_json: Json = False) -> None:
    """List the applications that steps can call, or show the parameters of one.

    \b
    odvs pipeline applications ExecuteSQL
    """
    pipelines = odvs.open().pipelines
    if name is not None:
        one = pipelines.application(name)
        print_json(one.to_dict()) if as_json else _print_application(one)
    elif as_json:
        print_json([info.to_dict() for info in pipelines.applications()])
    else:
        _print_applications(pipelines.applications())


@app.command()
def check(file: File, as_json: Json = False) -> None:
    """Find the mistakes in a pipeline, and save nothing.

    \b
    odvs pipeline check examples/item_takings.yaml
    """
    from odvs.pipelines import DefinitionError

    result = odvs.open().pipelines.check(file)
    warn(result.warnings)
    if as_json:
        print_json(result.to_dict())
    elif result.valid:
        _print_checked(result)
    if not result.valid:
        raise DefinitionError(result.problems)


@app.command()
def preview(
    file: File,
    step: Annotated[
        str | None, typer.Option(metavar="NAME", help="The step to show. By default the last.")
    ] = None,
    rows: Annotated[int, typer.Option(metavar="N", help="How many rows to show.")] = 20,
    seconds: Annotated[float, typer.Option(metavar="N", help="Stop after this long.")] = 60,
    as_json: Json = False,
) -> None:
    """Show the first rows of a pipeline's result, and commit nothing.

    \b
    odvs pipeline preview examples/item_takings.yaml --rows 5
    """
    result = odvs.open().pipelines.preview(file, step=step, rows=rows, seconds=seconds)
    print_json(result.to_dict()) if as_json else _print_preview(result)


@app.command()
def create(
    file: File,
    paused: Annotated[bool, typer.Option("--paused", help="Save it paused.")] = False,
    as_json: Json = False,
) -> None:
    """Save a new pipeline.

    \b
    odvs pipeline create examples/item_takings.yaml
    """
    _print_saved(odvs.open().pipelines.create(file, paused=paused), "Created", as_json)


@app.command()
def update(
    file: File,
    revision: Annotated[
        int | None,
        typer.Option(metavar="N", help="The revision that you edited, if the file does not say."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite any revision.")] = False,
    as_json: Json = False,
) -> None:
    """Replace the pipeline that the file names, unless it has changed meanwhile.

    \b
    odvs pipeline show item_takings > edited.yaml
    odvs pipeline update edited.yaml
    """
    saved = odvs.open().pipelines.update(file, revision=revision, force=force)
    _print_saved(saved, "Saved", as_json)


@app.command("list")
def list_pipelines(as_json: Json = False) -> None:
    """List the pipelines.

    \b
    odvs pipeline list
    """
    saved = odvs.open().pipelines.list()
    if as_json:
        print_json([pipeline.to_dict() for pipeline in saved])
    elif saved:
        headers = ["Pipeline", "Revision", "Reads", "Publishes", "Runs"]
        print_table(headers, map(_pipeline_row, saved), right=["Revision"])
    else:
        say(_NO_PIPELINES)


@app.command()
def show(name: Name, as_json: Json = False) -> None:
    """Print a pipeline as YAML, with its revision.

    \b
    odvs pipeline show item_takings
    """
    pipeline = odvs.open().pipelines.show(name)
    warn([pipeline.problem] if pipeline.problem else [])
    print_json(pipeline.to_dict()) if as_json else say(pipeline.to_yaml().removesuffix("\n"))


@app.command()
def pause(name: Name, as_json: Json = False) -> None:
    """Stop a pipeline from running by itself, and cancel the run that has not started.

    \b
    odvs pipeline pause item_takings
    """
    _print_saved(odvs.open().pipelines.pause(name), "Paused", as_json)


@app.command()
def resume(name: Name, as_json: Json = False) -> None:
    """Let a paused pipeline run by itself again.

    \b
    odvs pipeline resume item_takings
    """
    _print_saved(odvs.open().pipelines.resume(name), "Resumed", as_json)


@app.command()
def delete(name: Name, as_json: Json = False) -> None:
    """Remove a pipeline. Its datasets stay, and can still be rebuilt.

    \b
    odvs pipeline delete item_takings
    """
    _print_saved(odvs.open().pipelines.delete(name), "Deleted", as_json)


@app.command()
def run(
    name: Name,
    queue: Annotated[
        bool, typer.Option("--queue", help="Leave it to the daemon, which waits for its inputs.")
    ] = False,
    due: Annotated[
        str | None, typer.Option(metavar="TIME", help="Run as of this ISO 8601 time, not now.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace rows that no pipeline made.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run a pipeline now, in this process.

    \b
    odvs pipeline run item_takings
    """
    try:
        moment = None if due is None else datetime.fromisoformat(due)
    except ValueError:
        raise odvs.InputError("--due is no time, as 2024-03-01T06:00 is.") from None
    result = odvs.open().pipelines.run(name, queue=queue, due=moment, force=force)
    warn(warning for output in result.outputs for warning in output.warnings)
    print_json(result.to_dict()) if as_json else _print_run(result)


@app.command()
def status(
    name: OptionalName = None,
    runs: Annotated[int, typer.Option(metavar="N", help="How many recent runs to show.")] = 5,
    as_json: Json = False,
) -> None:
    """Show what each pipeline waits for, when it is due, and how its last runs ended.

    \b
    odvs pipeline status item_takings
    """
    pipelines = odvs.open().pipelines
    if name is not None:
        one = pipelines.status(name, runs=runs)
        print_json(one.to_dict()) if as_json else _print_status(one)
    elif as_json:
        print_json([each.to_dict() for each in pipelines.statuses(runs=runs)])
    else:
        _print_statuses(pipelines.statuses())


@app.command()
def rebuild(revision: Revision, as_json: Json = False) -> None:
    """Make a version again from its recorded steps and inputs, and compare the fingerprints.

    \b
    odvs pipeline rebuild item_takings@HEAD~1
    """
    result = odvs.open().pipelines.rebuild(revision)
    warn(result.notes)
    print_json(result.to_dict()) if as_json else _print_rebuilt(result)
    if not result.same:
        raise odvs.RejectedError(
            "The rebuilt rows differ from the stored ones.",
            "A step depends on more than its inputs, or its application has changed.",
        )


def _print_applications(installed: Sequence["pipelines.ApplicationInfo"]) -> None:
    """Print a table of the usable applications, and a warning for each that cannot be used."""
    print_table(
        ["Application", "Package", "Engines", "Description"],
        (
            [info.name, info.package, ", ".join(info.engines), info.description.partition("\n")[0]]
            for info in installed
            if not info.error
        ),
    )
    warn(
        f"{info.name} of {info.package} cannot be used. {info.error}"
        for info in installed
        if info.error
    )


def _print_application(info: "pipelines.ApplicationInfo") -> None:
    """Print one application's description, engines, inputs and parameters."""
    say(f"{info.name}, of {info.package}\n{info.description}\n")
    print_fields([("Engines", ", ".join(info.engines)), ("Inputs", ", ".join(info.inputs))])
    say("\nParameters")
    fields = []
    for name, schema in info.parameters.get("properties", {}).items():
        required = name in info.parameters.get("required", ())
        need = "required" if required else f"by default {schema.get('default', 'empty')}"
        fields.append(
            (name, f"{_type_of(schema)}, {need}. {schema.get('description', '')}".strip())
        )
    print_fields(fields or [("", "None")])


def _print_checked(result: "pipelines.Checked") -> None:
    """Print what a valid pipeline would publish and wait for, and when it would be due."""
    say("The pipeline is valid.")
    made = (
        f"{name}, from {', '.join(read) or 'nothing'}" for name, read in result.upstream.items()
    )
    print_fields(
        [
            ("Publishes", "\n".join(made)),
            ("Would wait for", ", ".join(result.waiting_for)),
            ("Next due", utc_minute(result.next_due)),
        ]
    )


def _print_preview(result: "pipelines.Preview") -> None:
    """Print the first rows of a step's result."""
    cells = ([("null", "dim") if cell is None else cell for cell in row] for row in result.rows)
    print_table([column.name for column in result.columns], cells)
    say(f"{'The first ' if result.more else ''}{count(len(result.rows), 'row')} of {result.step}")


def _print_saved(pipeline: "pipelines.Pipeline", verb: str, as_json: bool) -> None:
    """Print that a pipeline was created, saved, paused, resumed or deleted, as `verb` says."""
    warn(pipeline.warnings)
    if as_json:
        print_json(pipeline.to_dict())
    else:
        say(f"{verb} {pipeline.name}, revision {pipeline.revision}")


def _pipeline_row(pipeline: "pipelines.Pipeline") -> list[str]:
    """Return a pipeline's row for `odvs pipeline list`."""
    definition, reads = pipeline.definition, {t for ts in pipeline.upstream.values() for t in ts}
    when = ["on change"] if definition and definition.on_change else []
    if definition and definition.schedule:
        when.insert(0, f"{definition.schedule.cron} {definition.schedule.timezone}")
    runs = "paused" if pipeline.paused else ", ".join(when) or "on request"
    publishes = ", ".join(pipeline.upstream)
    return [pipeline.name, str(pipeline.revision), ", ".join(sorted(reads)), publishes, runs]


def _print_run(run: "pipelines.PipelineRun") -> None:
    """Print the datasets that a run published, or that the run was left to the daemon."""
    if run.state != "succeeded":
        waits = f" It waits for {', '.join(run.waiting_for)}." if run.waiting_for else ""
        say(f"Asked the daemon to run {run.pipeline}.{waits}")
    for output in run.outputs:
        say(_describe_output(output))


def _print_statuses(statuses: Sequence["pipelines.Status"]) -> None:
    """Print a table of every pipeline's state and last run."""
    if not statuses:
        say(_NO_PIPELINES)
        return
    print_table(
        ["Pipeline", "State", "Waits for", "Next due", "Last run"],
        (
            [
                *(one.name, one.state, ", ".join(one.waiting_for), utc_minute(one.next_due)),
                "".join(f"{run.state}, due {utc_minute(run.due_at)}" for run in one.runs[:1]),
            ]
            for one in statuses
        ),
    )
    warn([_NO_DAEMON] if any(one.lacks_daemon for one in statuses) else [])


def _print_status(status: "pipelines.Status") -> None:
    """Print one pipeline's state and its recent runs."""
    say(f"{status.name}, revision {status.revision}: {status.state}")
    runs = []
    for run in status.runs:
        details = [*map(_describe_output, run.outputs), *(run.error or "").splitlines()]
        runs += [
            f"{utc_minute(run.due_at)}  {run.state} ({run.trigger})",
            *(f"  {d}" for d in details),
        ]
    print_fields(
        [
            ("Publishes", ", ".join(status.publishes)),
            ("Waits for", ", ".join(status.waiting_for)),
            ("Next due", utc_minute(status.next_due)),
            ("Problem", status.problem),
            ("Runs", "\n".join(runs) or "none"),
        ]
    )
    warn([_NO_DAEMON] if status.lacks_daemon else [])


def _print_rebuilt(result: "pipelines.Rebuilt") -> None:
    """Print whether a rebuilt version has the stored fingerprint, and what it was built from."""
    say(
        f"Rebuilt {result.dataset}@{result.snapshot_id}, {count(result.rows, 'row')}: "
        f"{'the same' if result.same else 'another'} fingerprint"
    )
    print_fields(
        [
            ("Pipeline", f"{result.pipeline}, revision {result.revision}"),
            (
                "Inputs",
                "\n".join(f"{r.dataset}@{r.version or r.snapshot_id}" for r in result.inputs),
            ),
            ("Stored", result.fingerprint),
            ("Rebuilt", result.rebuilt_fingerprint),
        ]
    )


def _describe_output(output: "pipelines.Published") -> str:
    """Describe in one line what a run committed to one dataset."""
    name = f"{output.dataset}@{output.snapshot_id}, {count(output.rows, 'row')}"
    if output.status == "unchanged":
        return f"Unchanged: {name}"
    counts = f"{output.added:,} added, {output.removed:,} removed, {output.changed:,} changed"
    return f"Committed {name} ({counts})"


def _type_of(schema: dict[str, Any]) -> str:
    """Name the type that a parameter's JSON schema allows, as in "string or null"."""
    if "enum" in schema:
        return " or ".join(map(str, schema["enum"]))
    return " or ".join(map(_type_of, schema.get("anyOf", ()))) or str(schema.get("type", "object"))
