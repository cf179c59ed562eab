"""Previewing the first rows of a step, in a child process so that any step can be stopped."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime

from odvs.backend import Backend
from odvs.columnar.text import to_text
from odvs.columnar.types import type_name
from odvs.errors import InputError, NotFoundError, OdvsError, storage_errors
from odvs.names import listed, quoted
from odvs.pipelines.check import step_problems
from odvs.pipelines.definition import Definition, DefinitionError, Reading, as_definition
from odvs.pipelines.execute import StepRunner
from odvs.pipelines.inputs import resolve_inputs
from odvs.pipelines.results import Preview, PreviewColumn
from odvs.pipelines.wiring import Wiring
from odvs.sql.query import FixedInput

MAX_ROWS = 10_000
_MAX_SECONDS = 3600
_MAX_CELL_LENGTH = 1000


def preview_step(
    backend: Backend, definition: Definition, step: str | None, rows: int, seconds: float
) -> Preview:
    """Run a pipeline up to a step in a child process, and return that step's first rows.

    The process is killed after `seconds`.
    """
    if not (0 <= rows <= MAX_ROWS and 0 < seconds <= _MAX_SECONDS):
        raise InputError(f"A preview has up to {MAX_ROWS:,} rows, and {_MAX_SECONDS} seconds.")
    names = [one.name.lower() for one in definition.steps]
    if (name := (step or names[-1]).lower()) not in names:
        raise NotFoundError(f"There is no step {quoted(step)}.", f"The steps are {listed(names)}.")
    # The steps after it may be unfinished.
    begun = {"steps": definition.steps[: names.index(name) + 1], "publishes": []}
    definition = definition.model_copy(update=begun)
    # What can be refused at once does not wait for a process to start.
    _require_inputs(backend, Wiring(definition), datetime.now(definition.zone))
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        start_new_session=True,
    )
    with process:
        try:
            request = pickle.dumps((backend.settings, definition.to_dict(), rows, seconds))
            answer, _ = process.communicate(request, seconds)
        except subprocess.TimeoutExpired:
            raise InputError(
                f"The preview was stopped after {seconds:g} seconds.",
                "Allow it more time, or read one partition. A run has no time limit.",
            ) from None
        finally:
            if process.returncode is None:
                _kill_group(process.pid)
    if not answer:
        raise OdvsError(f"The preview's process ended with status {process.returncode}.")
    if isinstance(result := pickle.loads(answer), OdvsError):
        raise result
    return Preview.model_validate(result)


def serve() -> None:
    """Answer one request for a preview, as the child process.

    The pickled request comes on standard input, and the answer goes to standard output.
    """
    settings, fields, rows, seconds = pickle.load(sys.stdin.buffer)
    # The child ends itself after the time limit, in case the process that asked has gone.
    watchdog = threading.Timer(seconds + 5, _kill_group, [os.getpid()])
    watchdog.daemon = True
    watchdog.start()
    with os.fdopen(os.dup(1), "wb") as answer:
        # What an application prints must not get into the answer.
        os.dup2(2, 1)
        try:
            with storage_errors():
                found = _first_rows(Backend(settings, False), as_definition(fields)[0], rows)
            pickle.dump(found.to_dict(), answer)
        except OdvsError as error:
            pickle.dump(error, answer)


def _first_rows(backend: Backend, definition: Definition, count: int) -> Preview:
    """Run the steps that the last one needs, and return its first `count` rows as text."""
    wiring, now = Wiring(definition), datetime.now(definition.zone)
    step = definition.steps[-1].name
    inputs = _require_inputs(backend, wiring, now)
    if problems := step_problems(backend, wiring, inputs):
        raise DefinitionError(problems)
    runner = StepRunner(backend, wiring, inputs, now.astimezone(UTC))
    read = runner.first_rows(step.lower(), count + 1)
    block, origins = read.rows.block(0, count), runner.result(step.lower()).origins
    texts = (
        [cell and cell[:_MAX_CELL_LENGTH] for cell in to_text(c).to_pylist()] for c in block.columns
    )
    return Preview(
        step=step,
        columns=[
            PreviewColumn(name=name, type=type_name(field.type), origins=origins.get(name, []))
            for name, field in zip(read.headers, block.schema, strict=True)
        ],
        rows=[list(row) for row in zip(*texts, strict=True)],
        more=len(read.rows) > count,
        inputs=[fixed.record for fixed in inputs.values()],
    )


def _require_inputs(backend: Backend, wiring: Wiring, now: datetime) -> dict[Reading, FixedInput]:
    """Resolve the inputs that the last step needs, or raise NotFoundError if one is missing."""
    inputs, missing = resolve_inputs(backend, wiring.readings(list(wiring.steps)[-1:]), now)
    if missing:
        raise NotFoundError(
            f"There is nothing to preview without {', '.join(missing)}.",
            "A pipeline that lists it under requires can be saved all the same, and waits for it.",
        )
    return inputs


def _kill_group(leader: int) -> None:
    """Kill the preview's process, with its JVM if it has one."""
    with suppress(ProcessLookupError):
        if hasattr(os, "killpg"):
            os.killpg(leader, signal.SIGKILL)
        else:
            os.kill(leader, signal.SIGTERM)
