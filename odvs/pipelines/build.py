"""Committing a pipeline's results with their recipe, and building a version again from it."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import partial
from typing import Any

from pydantic import ValidationError

from odvs.backend import Backend
from odvs.commit.results import CommitResult
from odvs.errors import InputError, NotFoundError, RejectedError, StorageError
from odvs.ingest import run
from odvs.ingest.candidate import LocalCandidate, build_candidate
from odvs.ingest.engine import ingest, transform
from odvs.ingest.job import Frame, Job, is_spark_frame
from odvs.ingest.window import Window
from odvs.maintenance.holds import find_table_with_snapshot, hold_inputs
from odvs.names import quoted, table_name
from odvs.pipelines.definition import Output, Reading, as_definition
from odvs.pipelines.execute import StepRunner
from odvs.pipelines.results import Published, Rebuilt
from odvs.pipelines.wiring import Wiring
from odvs.provenance import Derivation, InputRead
from odvs.results import Result
from odvs.sources.manifest import SourceRows
from odvs.sql.query import FixedInput
from odvs.storage.metadata.commit_metadata import KEEPING_ROWS
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.table import Snapshot
from odvs.versions.fingerprint import fingerprint, fingerprint_of_rows
from odvs.versions.revisions import resolve, unexpired
from odvs.versions.timeline import Timeline

RECIPE_FORMAT = 1
_OPTIONS_AS_FIELDS = (
    "A pipeline has fields under publishes in place of options, such as allow_breaking: true, "
    "key and contract."
)


class Recipe(Result):
    """The steps, inputs and time from which a version can be built again.

    It is stored in the metadata of the version's commit.
    """

    format: int = RECIPE_FORMAT
    revision: int
    # The definition has every parameter filled in, since a package may change its defaults.
    definition: dict[str, Any]
    step: str
    due: datetime
    inputs: list[tuple[Reading, InputRead]]
    packages: dict[str, str]


def publish_outputs(
    backend: Backend,
    wiring: Wiring,
    inputs: Mapping[Reading, FixedInput],
    revision: int,
    due: datetime,
    run_id: str | None,
    force: bool,
) -> Iterator[Published]:
    """Run a pipeline's steps, commit each output, and yield the result of each commit.

    Every output is made and validated before the first is committed.
    """
    check = None if force else partial(_refuse_dropping_edits, backend, wiring.definition.name)
    definition, runner = wiring.definition, StepRunner(backend, wiring, inputs, due)
    frames = {}
    for output in definition.publishes:
        step = definition.step_of(output)
        made = runner.result(step)
        read = {reading: inputs[reading] for reading in wiring.readings([step])}
        derivation = _derivation(wiring, runner, step, read, revision, due)
        frames[output.table] = _as_commit_source(made.result, derivation)

    def commit_output(output: Output, dry_run: bool) -> CommitResult:
        options = output.model_dump(exclude={"dataset", "step"})
        message = f"Pipeline {definition.name}, revision {revision}"
        options |= {"message": message, "run_id": run_id, "dry_run": dry_run}
        try:
            job = Job(backend, output.dataset, frames[output.table], options, frame=True)
            return run.run(job, check)
        except (InputError, RejectedError) as error:
            if "--" in error.remedy.replace("--force", ""):
                error.remedy += f"\n{_OPTIONS_AS_FIELDS}"
                error.args = (error.cause, error.remedy)
            raise

    for output in definition.publishes[1:]:
        commit_output(output, dry_run=True)
    for output in definition.publishes:
        result = commit_output(output, dry_run=False)
        warnings = list(result.warnings)
        if result.status == "committed" and result.snapshot_id and result.derivation:
            try:
                hold_inputs(backend.catalog, result.table, result.snapshot_id, result.derivation)
            except (StorageError, NotFoundError) as error:
                # The commit stands, so this must not read as its failure.
                warnings.append(f"The version is stored, but gc may take its inputs. {error.cause}")
        facts = result.model_dump(include=set(Published.model_fields))
        yield Published(**facts | {"dataset": result.table, "warnings": warnings})


def rebuild_version(backend: Backend, revision: str) -> Rebuilt:
    """Run a version's recipe again, and compare the fingerprints. Nothing is committed."""
    snapshot = resolve(backend.catalog, revision)
    recipe = _require_recipe(snapshot, revision)
    wiring = Wiring(as_definition(recipe.definition)[0])
    inputs = {reading: _recorded_input(backend, read) for reading, read in recipe.inputs}
    runner = StepRunner(backend, wiring, inputs, recipe.due)
    read = runner.local_result(recipe.step)
    try:
        candidate = _as_candidate(backend, snapshot, read, allow_breaking=False)
    except RejectedError:
        candidate = _as_candidate(backend, snapshot, read, allow_breaking=True)
    stored = fingerprint(backend, snapshot)
    again = fingerprint_of_rows(candidate.new.rows, candidate.evolution.columns)
    return Rebuilt(
        dataset=snapshot.table.display_name,
        snapshot_id=snapshot.id,
        pipeline=wiring.definition.name,
        revision=recipe.revision,
        inputs=[read for _, read in recipe.inputs],
        same=stored == again,
        fingerprint=stored,
        rebuilt_fingerprint=again,
        rows=len(candidate.new.rows),
        notes=[
            f"Step {quoted(step)} ran with {package}, and now with {runner.calls[step].package}."
            for step, package in recipe.packages.items()
            if package != runner.calls[step].package
        ],
    )


def recipe_in(snapshot: Snapshot) -> dict[str, Any] | None:
    """Read the recipe that a commit stores, if a pipeline made it."""
    derivation = (
        snapshot.commit_metadata.provenance.get("derivation") if snapshot.commit_metadata else None
    )
    return (derivation or {}).get("recipe")


def _refuse_dropping_edits(backend: Backend, pipeline: str, result: CommitResult) -> None:
    """Refuse to remove or change rows while the dataset has some that no pipeline gave it."""
    if result.parent_id is None or not (result.removed or result.changed):
        return
    table = backend.catalog.load(result.table)
    history, head = Timeline(backend, table), table.snapshots[result.parent_id]
    line = (s for s in head.ancestry() if not (s.summary and s.summary.action in KEEPING_ROWS))
    if (writer := next(line, None)) is None or recipe_in(writer):
        return
    if all(history.differs(s.id, head.id, only="gained") for s in line if recipe_in(s)):
        raise RejectedError(
            f"The run would drop rows of {quoted(result.dataset)} that no pipeline made. Its last "
            f"commit is {writer.id}.",
            "Nothing was committed to it. To keep them, make the change in the pipeline's inputs, "
            "or publish another dataset. To drop them, use odvs pipeline run "
            f"{table_name(pipeline)} --force.",
        )


def _as_candidate(
    backend: Backend, snapshot: Snapshot, read: SourceRows, allow_breaking: bool
) -> LocalCandidate:
    """Convert rebuilt rows as a commit would, so that the columns get the dataset's own types."""
    options, frame = {"allow_breaking": allow_breaking}, _as_commit_source(read, None)
    job = Job(backend, snapshot.table.name, frame, options, frame=True, head=Head.at(snapshot))
    return build_candidate(job, transform(job, ingest(job)))


def _as_commit_source(result: Any, derivation: Derivation | None) -> Frame:
    """Wrap a step's result and its derivation as the source of a commit."""
    return Frame(lambda: (result, derivation), on_spark=is_spark_frame(result))


def _derivation(
    wiring: Wiring,
    runner: StepRunner,
    step: str,
    inputs: Mapping[Reading, FixedInput],
    revision: int,
    due: datetime,
) -> Derivation:
    """Describe how a step's result was made: its SQL, inputs, column lineage and recipe."""
    steps, texts, names = [], [], wiring.leading_to([step])
    for name in names:
        wired, call = wiring.steps[name], runner.calls[name]
        every = call.application.model_dump(mode="json", by_alias=True, round_trip=True)
        filled = {"parameters": every | wired.step.parameters, "engine": call.engine}
        steps.append(wired.step.model_copy(update=filled))
        sql = wired.statement.body if wired.statement else f"-- {wired.step.application}"
        texts.append(f"-- Step {wired.step.name}\n{sql}" if len(names) > 1 else sql)
    recipe = Recipe(
        revision=revision,
        definition=wiring.definition.model_copy(update={"steps": steps, "publishes": []}).to_dict(),
        step=step,
        due=due,
        inputs=[(reading, fixed.record) for reading, fixed in inputs.items()],
        packages={name: runner.calls[name].package for name in names},
    )
    timed = any(s.has_parameters for name in names if (s := wiring.steps[name].statement))
    return Derivation(
        sql=";\n".join(texts),
        inputs=[read for _, read in recipe.inputs],
        columns=runner.result(step).origins,
        recipe=recipe.to_dict(),
        parameters={"due": due.astimezone(wiring.definition.zone).replace(tzinfo=None)}
        if timed
        else {},
    )


def _require_recipe(snapshot: Snapshot, revision: str) -> Recipe:
    """Read the recipe of a commit's rows. Raises an error if there is none, or it is unreadable."""
    # Compaction changes only files, so the commit before it tells how the rows were made.
    maker = next((s for s in snapshot.ancestry() if not _is_compaction(s)), snapshot)
    if not (stored := recipe_in(maker)):
        raise InputError(
            f"No pipeline made {quoted(revision)}.",
            f"odvs log {snapshot.table.name} shows which commits one did.",
        )
    try:
        if stored.get("format") == RECIPE_FORMAT:
            return Recipe.model_validate(stored)
    except ValidationError as error:
        raise StorageError(f"The recipe of {quoted(revision)} is damaged.") from error
    raise StorageError(
        f"The recipe of {quoted(revision)} is in format {stored.get('format')}; this release "
        f"reads {RECIPE_FORMAT}.",
        "Upgrade ODVS.",
    )


def _is_compaction(snapshot: Snapshot) -> bool:
    """Tell whether a commit is a compaction whose parent has not expired."""
    return bool(
        snapshot.summary and snapshot.summary.action == "compact" and not snapshot.parent_expired
    )


def _recorded_input(backend: Backend, read: InputRead) -> FixedInput:
    """Find the snapshot and window that a recipe recorded as an input."""
    if (table := find_table_with_snapshot(backend.catalog, read.dataset, read.snapshot_id)) is None:
        raise NotFoundError(
            f"Its input {read.dataset}@{read.snapshot_id} is not in this store.",
            "If a remote has that dataset, fetch it.",
        )
    window = Window.from_text(read.window) if read.window else None
    return FixedInput(unexpired(table, read.snapshot_id), window)
