"""Creating, reading, updating, pausing and deleting saved pipelines in the registry."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from odvs.backend import Backend
from odvs.commit.transaction import current_user
from odvs.errors import ConflictError, InputError, NotFoundError, RejectedError
from odvs.names import listed, quoted, refers_to, suggestion, table_name
from odvs.pipelines.check import check, columns_used
from odvs.pipelines.definition import (
    Definition,
    DefinitionError,
    DefinitionInput,
    Reading,
    as_definition,
)
from odvs.pipelines.graph import Publisher, read_graph
from odvs.pipelines.results import Checked, Pipeline
from odvs.pipelines.wiring import Wiring
from odvs.registry.pipelines import PipelineRows, Row, pipeline_rows, read_pipelines
from odvs.registry.usage import forget_usage, record_usage
from odvs.versions.revisions import with_full_id

PENDING_STATES = ("waiting", "queued")
_USAGE_KIND = "pipeline"


def as_pipeline(row: Row) -> Pipeline:
    """Turn a row of the registry into a `Pipeline`.

    A definition that cannot be read gives a `problem` and no error, so that its pipeline can still
    be listed, changed and deleted.
    """
    try:
        return Pipeline(**row | {"definition": as_definition(row["definition"])[0]})
    except DefinitionError as error:
        return Pipeline(**row | {"definition": None, "problem": "\n".join(error.problems)})


def list_pipelines(backend: Backend) -> list[Pipeline]:
    """Read all the saved pipelines."""
    return [as_pipeline(row) for row in read_pipelines(backend.settings)]


def require_pipeline_row(rows: list[Row], name: str) -> Row:
    """Pick the row of the pipeline that has this name, or raise NotFoundError."""
    key = table_name(name) if name.strip() else ""
    if row := next(
        (row for row in rows if row["key"] == key and refers_to(name, key, row["name"])), None
    ):
        return row
    keys = [row["key"] for row in rows]
    known = f"The pipelines are {listed(keys)}." if keys else "Make one with odvs pipeline create."
    raise NotFoundError(f"There is no pipeline {quoted(name)}.", suggestion(key, keys) + known)


def get_pipeline(backend: Backend, name: str) -> Pipeline:
    """Read one saved pipeline by its name."""
    return as_pipeline(require_pipeline_row(read_pipelines(backend.settings), name))


def check_definition(backend: Backend, given: DefinitionInput) -> Checked:
    """Parse a definition and check it against the store. Mistakes are listed, not raised."""
    try:
        definition, _ = as_definition(given)
    except DefinitionError as error:
        return Checked(valid=False, problems=error.problems)
    return check(backend, definition, list_pipelines(backend))


def create_pipeline(
    backend: Backend, given: DefinitionInput, paused: bool, author: str | None
) -> Pipeline:
    """Check a definition, and save it as revision 1 of a new pipeline."""
    definition = _with_full_ids(backend, as_definition(given)[0])
    values, reads, warnings = _prepare_save(backend, definition, author)
    now, schedule = values["updated_at"], definition.schedule
    # A start in the past makes its latest time due at once.
    since = (schedule.before_start if schedule else None) or now
    with pipeline_rows(backend.settings) as rows:
        if rows.pipelines(key=definition.key):
            raise RejectedError(
                f"The pipeline {quoted(definition.name)} exists.",
                "Change it with odvs pipeline update, or choose another name.",
            )
        first = {"created_at": now, "scheduled_until": min(since, now), "paused": paused}
        rows.add(key=definition.key, revision=1, **first, **values)
        return _finish_save(backend, rows, definition.key, reads, warnings)


def update_pipeline(
    backend: Backend,
    given: DefinitionInput,
    name: str | None,
    revision: int | None,
    force: bool,
    author: str | None,
) -> Pipeline:
    """Check a definition, and save it as the next revision of the pipeline of its name.

    Without `force`, the stored pipeline must be at `revision`, or else at the one that the
    definition states. An unchanged definition makes no new revision.
    """
    definition, stated = as_definition(given)
    definition = _with_full_ids(backend, definition)
    if name is not None and table_name(name) != definition.key:
        raise InputError(
            f"The definition is of {quoted(definition.name)}, not of {quoted(name)}.",
            "A pipeline cannot be renamed. Delete it, and create one with the new name.",
        )
    get_pipeline(backend, definition.name)
    if (revision := stated if revision is None else revision) is None and not force:
        raise InputError(
            "A change must say which revision it was made from.",
            "Start from odvs pipeline show, give --revision, or overwrite with --force.",
        )
    values, reads, warnings = _prepare_save(backend, definition, author)
    with pipeline_rows(backend.settings) as rows:
        old = as_pipeline(require_pipeline_row(rows.pipelines(), definition.name))
        if old.revision != revision and not force:
            raise ConflictError(
                f"The pipeline {quoted(old.name)} is at revision {old.revision}, saved by "
                f"{old.updated_by or 'someone'}, and this change was made from {revision}.",
                "Nothing was saved. Make the change again on what odvs pipeline show prints.",
            )
        if old.definition is None or old.definition.schedule != definition.schedule:
            values["scheduled_until"] = values["updated_at"]
        if old.definition != definition:
            rows.change(old.key, revision=old.revision + 1, **values)
            _cancel_unscheduled(rows, definition)
        return _finish_save(backend, rows, old.key, reads, warnings)


def set_paused(backend: Backend, name: str, paused: bool) -> Pipeline:
    """Pause or resume a pipeline. Pausing cancels its run that has not started."""
    key, now = get_pipeline(backend, name).key, datetime.now(UTC)
    with pipeline_rows(backend.settings) as rows:
        if require_pipeline_row(rows.pipelines(), name)["paused"] != paused:
            # What fell due during the pause is not made up for.
            rows.change(key, paused=paused, scheduled_until=now)
        for run in rows.runs(PENDING_STATES, pipeline=key) if paused else ():
            rows.change_run(run["id"], state="cancelled", ended_at=now, waiting_for=[])
        return as_pipeline(rows.pipelines(key=key)[0])


def delete_pipeline(backend: Backend, name: str) -> Pipeline:
    """Delete a pipeline and its runs. The result warns of pipelines that read its datasets."""
    pipeline = get_pipeline(backend, name)
    with pipeline_rows(backend.settings) as rows:
        rows.remove(pipeline.key)
        forget_usage(rows.connection, rows.namespace, pipeline.key, _USAGE_KIND)
        warnings = [
            f"The pipeline {quoted(row['name'])} reads {quoted(table)}, which nothing makes now."
            for row in rows.pipelines()
            for table in pipeline.upstream
            if any(table in upstream for upstream in row["upstream"].values())
        ]
    return pipeline.model_copy(update={"warnings": warnings})


def _cancel_unscheduled(rows: PipelineRows, definition: Definition) -> None:
    """Cancel a pending scheduled run if the schedule is gone, or now starts after its time."""
    schedule = definition.schedule
    for run in rows.runs(PENDING_STATES, pipeline=definition.key, trigger="schedule"):
        if schedule is None or ((before := schedule.before_start) and run["due_at"] <= before):
            ended = datetime.now(UTC)
            rows.change_run(run["id"], state="cancelled", ended_at=ended, waiting_for=[])


def _with_full_ids(backend: Backend, definition: Definition) -> Definition:
    """Spell out each prefix of a snapshot id that a definition reads or requires."""

    def spelled_out(reading: Reading) -> Reading:
        if reading.revision is None:
            return reading
        table = backend.catalog.find_stored(backend.catalog.stored_name(reading.dataset))
        revision = with_full_id(table, reading.revision) if table else reading.revision
        return reading.model_copy(update={"revision": revision})

    reads = {name: spelled_out(reading) for name, reading in definition.reads.items()}
    # An entry under the name that a step uses fixes its meaning, and leaves the SQL as written.
    # What is wrong with the steps is reported by the check that follows.
    with suppress(InputError):
        for step in Wiring(definition).steps.values():
            for name, source in step.sources.items():
                is_new = name.lower() not in map(str.lower, reads)
                if is_new and isinstance(source, Reading) and spelled_out(source) != source:
                    reads[name] = spelled_out(source)
    requires = list(map(spelled_out, definition.requires))
    return definition.model_copy(update={"reads": reads, "requires": requires})


def _prepare_save(
    backend: Backend, definition: Definition, author: str | None
) -> tuple[dict[str, Any], dict[str, list[str] | None], list[str]]:
    """Check a definition, and return its row's values, the columns that it reads, and warnings.

    This takes too long to do under the registry's lock.
    """
    found = check_definition(backend, definition)
    if not found.valid:
        raise DefinitionError(found.problems)
    values = {
        "name": definition.name,
        "definition": definition.to_dict(),
        "upstream": found.upstream,
        "updated_at": datetime.now(UTC),
        "updated_by": author or current_user(),
    }
    return values, columns_used(backend, Wiring(definition)), found.warnings


def _finish_save(
    backend: Backend,
    rows: PipelineRows,
    key: str,
    reads: dict[str, list[str] | None],
    warnings: list[str],
) -> Pipeline:
    """Check the saved pipeline for conflicts once more, and index what it reads and writes.

    Another pipeline may have been saved since the first check. A refusal undoes the transaction.
    """
    every = {row["key"]: as_pipeline(row) for row in rows.pipelines()}
    graph = read_graph(backend.settings.datasets, every.values(), without=key)
    if problems := graph.conflicts(Publisher.of_pipeline(key, every[key].upstream)):
        raise DefinitionError(problems)
    record_usage(
        rows.connection, rows.namespace, key, _USAGE_KIND, reads, list(every[key].upstream)
    )
    return every[key].model_copy(update={"warnings": warnings})
