"""`store.pipelines`: pipelines that users build from applications, and how to write one."""

import builtins
from datetime import datetime

from odvs.backend import Backend
from odvs.errors import InputError, storage_errors
from odvs.pipelines import applications, build, preview, run, save
from odvs.pipelines.applications import ApplicationInfo
from odvs.pipelines.definition import (
    Given,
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


class Pipelines:
    """A definition is a `Definition`, a mapping of its fields, or the `Path` of a YAML file."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        # For an orchestrator.
        self.dispatcher = Dispatcher(backend)

    def applications(self) -> builtins.list[ApplicationInfo]:
        """The built-in one and those of installed packages. A broken one has its `error`."""
        return applications.applications()

    def application(self, name: str) -> ApplicationInfo:
        return applications.find_application(name)[0]

    @storage_errors()
    def check(self, definition: Given) -> Checked:
        """What saving would refuse or warn of. Mistakes are listed, not raised."""
        return save.checked(self._backend, definition)

    @storage_errors()
    def preview(
        self, definition: Given, *, step: str | None = None, rows: int = 20, seconds: float = 60
    ) -> Preview:
        """The first rows of a step, by default the last. Nothing is saved or committed."""
        return preview.preview(self._backend, as_definition(definition)[0], step, rows, seconds)

    @storage_errors()
    def create(
        self, definition: Given, *, paused: bool = False, author: str | None = None
    ) -> Pipeline:
        """Save a new pipeline. Raises DefinitionError."""
        return save.create(self._backend, definition, paused, author)

    @storage_errors()
    def update(
        self,
        definition: Given,
        *,
        name: str | None = None,
        revision: int | None = None,
        force: bool = False,
        author: str | None = None,
    ) -> Pipeline:
        """Replace the pipeline of that name. Raises ConflictError unless it is at `revision`.

        With `name`, a definition of any other pipeline is refused.
        """
        return save.update(self._backend, definition, name, revision, force, author)

    @storage_errors()
    def list(self) -> builtins.list[Pipeline]:
        return save.saved(self._backend)

    @storage_errors()
    def show(self, name: str) -> Pipeline:
        return save.get(self._backend, name)

    @storage_errors()
    def pause(self, name: str) -> Pipeline:
        """Stop it from running by itself, and cancel the run that has not started."""
        return save.set_paused(self._backend, name, True)

    @storage_errors()
    def resume(self, name: str) -> Pipeline:
        return save.set_paused(self._backend, name, False)

    @storage_errors()
    def delete(self, name: str) -> Pipeline:
        """Remove it and the record of its runs. Its datasets stay, and can still be rebuilt."""
        return save.delete(self._backend, name)

    @storage_errors()
    def run(
        self, name: str, *, queue: bool = False, due: datetime | None = None, force: bool = False
    ) -> PipelineRun:
        """Run it in this process. With `queue`, ask the daemon to, once its inputs exist.

        With `force` it replaces rows that no pipeline made.
        """
        if queue and force:
            raise InputError("A queued run cannot be forced.", "Leave out --queue.")
        if queue:
            return run.request(self._backend, name, due)
        return run.run_here(self._backend, name, due, force=force)

    @storage_errors()
    def status(self, name: str, *, runs: int = 10) -> Status:
        return run.statuses(self._backend, name, runs)[0]

    @storage_errors()
    def statuses(self, *, runs: int = 1) -> builtins.list[Status]:
        """That of every pipeline."""
        return run.statuses(self._backend, None, runs)

    @storage_errors()
    def run_counts(self) -> dict[str, dict[str, int]]:
        """How many runs of each pipeline have ever succeeded, failed and been cancelled."""
        return read_run_counts(self._backend.settings)

    @storage_errors()
    def rebuild(self, revision: str) -> Rebuilt:
        """Make a version again from its recorded steps and inputs. Nothing is committed."""
        return build.rebuild(self._backend, revision)
