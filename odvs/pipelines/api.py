"""`store.pipelines`: the public methods that save, check, run and inspect pipelines."""

import builtins
from datetime import datetime

from odvs.backend import Backend
from odvs.errors import InputError, storage_errors
from odvs.pipelines import applications, build, preview, run, save
from odvs.pipelines.applications import ApplicationInfo
from odvs.pipelines.definition import (
    DefinitionInput,
    as_definition,
)
from odvs.pipelines.dispatcher import Dispatcher
from odvs.pipelines.results import (
    Checked,
    Pipeline,
    PipelineRun,
    Preview,
    Rebuilt,
    Status,
)
from odvs.registry.pipelines import read_run_counts
from odvs.results import ResultList


class Pipelines:
    """The saved pipelines of a store, available as `store.pipelines`.

    Where a method takes a definition, give a `Definition`, a mapping of its fields, or the `Path`
    of a YAML file.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    @property
    def dispatcher(self) -> Dispatcher:
        """The calls through which an orchestrator, such as the Dagster daemon, starts runs."""
        return Dispatcher(self._backend)

    def applications(self) -> builtins.list[ApplicationInfo]:
        """List the applications that steps can call: the built-in one, and those of packages.

        One that cannot be loaded is listed with its `error`.
        """
        return ResultList(applications.list_applications())

    def application(self, name: str) -> ApplicationInfo:
        """Describe one application, with the JSON schema of its parameters."""
        return applications.find_application(name)[0]

    @storage_errors()
    def check(self, definition: DefinitionInput) -> Checked:
        """Check a definition without saving it. Mistakes are listed in the result, not raised."""
        return save.check_definition(self._backend, definition)

    @storage_errors()
    def preview(
        self,
        definition: DefinitionInput,
        *,
        step: str | None = None,
        rows: int = 20,
        seconds: float = 60,
    ) -> Preview:
        """Return the first rows of a step's result, by default the last step's.

        Nothing is saved or committed. A preview that takes longer than `seconds` is stopped, and
        raises InputError.
        """
        return preview.preview_step(
            self._backend, as_definition(definition)[0], step, rows, seconds
        )

    @storage_errors()
    def create(
        self, definition: DefinitionInput, *, paused: bool = False, author: str | None = None
    ) -> Pipeline:
        """Save a new pipeline.

        Raises DefinitionError if the definition is not valid, and RejectedError if its name is
        taken.
        """
        return save.create_pipeline(self._backend, definition, paused, author)

    @storage_errors()
    def update(
        self,
        definition: DefinitionInput,
        *,
        name: str | None = None,
        revision: int | None = None,
        force: bool = False,
        author: str | None = None,
    ) -> Pipeline:
        """Replace the definition of the saved pipeline that has the same name.

        Say which revision you edited, in `revision` or in the definition. If the pipeline has
        changed since, ConflictError is raised. `force` overwrites whichever revision is stored.
        With `name`, a definition of any other pipeline is refused.
        """
        return save.update_pipeline(self._backend, definition, name, revision, force, author)

    @storage_errors()
    def list(self) -> builtins.list[Pipeline]:
        """List the saved pipelines, in order of name."""
        return ResultList(save.list_pipelines(self._backend))

    @storage_errors()
    def show(self, name: str) -> Pipeline:
        """Return a saved pipeline, with its definition and revision."""
        return save.get_pipeline(self._backend, name)

    @storage_errors()
    def pause(self, name: str) -> Pipeline:
        """Stop a pipeline from running by itself, and cancel its run that has not started."""
        return save.set_paused(self._backend, name, True)

    @storage_errors()
    def resume(self, name: str) -> Pipeline:
        """Let a paused pipeline run by itself again. The times that it missed are skipped."""
        return save.set_paused(self._backend, name, False)

    @storage_errors()
    def delete(self, name: str) -> Pipeline:
        """Delete a pipeline and the history of its runs, and return it.

        The datasets that it published stay, and can still be rebuilt.
        """
        return save.delete_pipeline(self._backend, name)

    @storage_errors()
    def run(
        self, name: str, *, queue: bool = False, due: datetime | None = None, force: bool = False
    ) -> PipelineRun:
        """Run a pipeline in this process, and commit the datasets that it publishes.

        With `queue`, the daemon runs it instead, once its inputs exist. `due` is the time that the
        run is for, by default now. `force` lets the run drop rows that no pipeline made.
        """
        if queue and force:
            raise InputError("A queued run cannot be forced.", "Leave out --queue.")
        if queue:
            return run.request_run(self._backend, name, due)
        return run.run_now(self._backend, name, due, force=force)

    @storage_errors()
    def status(self, name: str, *, runs: int = 10) -> Status:
        """Report a pipeline's state, what it waits for, when it is next due, and its last runs."""
        return run.statuses(self._backend, name, runs)[0]

    @storage_errors()
    def statuses(self, *, runs: int = 1) -> builtins.list[Status]:
        """Report the status of every pipeline, each with its last `runs` runs."""
        return ResultList(run.statuses(self._backend, None, runs))

    @storage_errors()
    def run_counts(self) -> dict[str, dict[str, int]]:
        """Count each pipeline's runs that have ever succeeded, failed or been cancelled."""
        return read_run_counts(self._backend.settings)

    @storage_errors()
    def rebuild(self, revision: str) -> Rebuilt:
        """Build a version again from its recorded steps and inputs, and compare the two.

        Nothing is committed.
        """
        return build.rebuild_version(self._backend, revision)
