"""Turning what goes wrong in Spark or on an executor into one of ODVS's errors, and Ctrl-C.

A job that fails or is interrupted leaves cancelled tasks. Spark lets those run on for some seconds,
and then kills every Python worker that they have used. That includes workers which they had given
back, and which the next job may have taken: SPARK-54217. So the next job waits for them.
"""

import json
import logging
import re
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

from odvs import errors
from odvs.engines.spark.pyspark_private import active_context, active_gateway, java_context
from odvs.errors import InputError, OdvsError, StorageError, storage_errors
from odvs.names import quoted

_MARK = "ODVS task failed: "
_MAX_REASON_LENGTH = 600
# A class and its message, which is only looked at: it may hold the next of them.
_JAVA_ERROR = re.compile(
    r"((?:[a-z]\w*\.){2,}[\w$]*(?:Exception|Error)\w*)(?=: (.+)|\r?$)|^Error:? (.+)", re.M
)
_LOST_WORKER = re.compile(
    r"Python worker exited unexpectedly"
    r"|java\.nio\.channels\.(?:CancelledKey|ClosedChannel|ClosedSelector|AsynchronousClose)Exception"
)
_WRAPPERS = ("Exception thrown in awaitResult", "Job aborted", "Writing job aborted")
_ENVIRONMENT = re.compile(
    r"IOException|SQLException|SdkClientException|S3Exception|RESTException|OutOfMemoryError"
    r"|CommitStateUnknown|ExecutorLostFailure|NotAuthorizedException|NotFoundException"
)
# Spark looks for cancelled tasks every 2 seconds, and then gives them 2 more.
_MAX_SECONDS = 10
_PAUSE_SECONDS = 0.25
_wait_deadline = 0.0
_CANCEL_SECONDS = 5


class WorkerLostError(StorageError):
    """A task's Python process died, which does not mean that the task is at fault."""


@contextmanager
def carried_to_driver() -> Iterator[None]:
    """On an executor, encode ODVS's errors as text, from which the driver rebuilds them.

    Spark hands the driver nothing of an error but its text.
    """
    try:
        with storage_errors():
            yield
    except OdvsError as error:
        kind = next(k for k in type(error).__mro__ if k.__module__ == errors.__name__)
        raise RuntimeError(_MARK + json.dumps([kind.__name__, error.cause, error.remedy])) from None


@contextmanager
def spark_errors(of_statement: bool = False) -> Iterator[None]:
    """On the driver, turn Spark's errors into ODVS's.

    With `of_statement`, a user's SQL is running, and an error is wrong input unless storage failed.
    """
    from py4j.protocol import Py4JError
    from pyspark.errors import AnalysisException, PySparkException

    try:
        wait_for_cancelled_tasks()
        with _without_query_logs():
            yield
    except KeyboardInterrupt:
        note_cancelled_tasks()
        raise
    except (Py4JError, PySparkException) as error:
        if not isinstance(error, AnalysisException):
            note_cancelled_tasks()
        raise _translated(error, of_statement) from None


@contextmanager
def _without_query_logs() -> Iterator[None]:
    """Keep pyspark from printing this thread's errors as well, as JSON with Java's stack."""
    from pyspark.logger import PySparkLogger

    thread = threading.get_ident()

    def of_another_thread(_: logging.LogRecord) -> bool:
        return threading.get_ident() != thread

    with ExitStack() as stack:
        for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
            (logger := PySparkLogger.getLogger(name)).addFilter(of_another_thread)
            stack.callback(logger.removeFilter, of_another_thread)
        yield


def first_error_in(text: str) -> str:
    """Pick the most useful line from Java's error output.

    That is the first message that is no mere wrapper, or else the innermost error that has no
    message.
    """
    found = [(match[1], match[2] or match[3]) for match in _JAVA_ERROR.finditer(text)]
    messages = [message for _, message in found if message]
    informative = [message for message in messages if not message.startswith(_WRAPPERS)]
    silent = [name for name, message in reversed(found) if not message]
    line = [*informative, *silent, *messages, text.strip().partition("\n")[0]][0]
    return line.strip()[:_MAX_REASON_LENGTH]


def _translated(error: Exception, of_statement: bool) -> OdvsError:
    """Make the ODVS error that stands for an error of Spark's."""
    from pyspark.errors.exceptions.captured import CapturedException

    text = str(error)
    if carried := re.search(rf"^RuntimeError: {_MARK}(\[.*\])$", text, re.M):
        name, cause, remedy = json.loads(carried[1])
        rebuilt: OdvsError = getattr(errors, name)(cause, remedy)
        return rebuilt
    if lacking := re.search(r"ModuleNotFoundError: No module named '(\w+)", text):
        return StorageError(
            f"The Python of Spark's executors lacks the module {quoted(lacking[1])}.",
            "Install the same release of ODVS on every worker, and name that Python in "
            "PYSPARK_PYTHON.",
        )
    python = re.findall(r"^[\w.]*(?:Error|Exception|Invalid): .*", text, re.M)
    if "PythonException" in text and python:
        reason = python[-1][:_MAX_REASON_LENGTH]
    elif isinstance(error, CapturedException):
        # The plan and the Java stack follow the message.
        message = re.split(r";\n|\n\nJVM stacktrace", text)[0].strip()
        reason = re.sub(r" SQLSTATE: \w+", "", message)[: 2 * _MAX_REASON_LENGTH]
    else:
        reason = first_error_in(text)
    remedy = "Its log is cache/spark.log in the ODVS home."
    if _LOST_WORKER.search(text):
        return WorkerLostError(f"Spark lost a Python worker: {reason}", remedy)
    if of_statement and not _ENVIRONMENT.search(text):
        return InputError(f"Spark refused the statement: {reason}")
    return StorageError(f"Spark failed: {reason}", remedy)


def note_cancelled_tasks() -> None:
    """Record that a job may have left cancelled tasks, so that the next job waits for them."""
    global _wait_deadline
    _wait_deadline = time.monotonic() + _MAX_SECONDS


def wait_for_cancelled_tasks() -> None:
    """Wait, for some seconds at most, until the tasks of a failed job have ended."""
    global _wait_deadline
    waited = False
    while time.monotonic() < _wait_deadline and any_task_runs():
        waited = True
        time.sleep(_PAUSE_SECONDS)
    _wait_deadline = 0.0
    if waited:
        # Spark hands out a killed worker until its process has gone.
        time.sleep(_PAUSE_SECONDS)


def any_task_runs() -> bool:
    """Tell whether Spark runs any task. The scheduler is asked, since the status tracker lags."""
    if (context := active_context()) is None:
        return False
    counts = java_context(context).sc().taskScheduler().runningTasksByExecutors()
    return any(count != "0" for count in counts.values().mkString(" ").split())


@contextmanager
def interruptible() -> Iterator[None]:
    """Have Ctrl-C cancel the jobs of a context that is made inside, and raise KeyboardInterrupt.

    pyspark installs a handler which calls the JVM over the very connection that was interrupted,
    and so ends in a Py4JError. This one takes its place.
    """
    usual = signal.getsignal(signal.SIGINT)

    def interrupted(number: int, frame: FrameType | None) -> None:
        """Cancel Spark's jobs, and then call the usual handler of Ctrl-C."""
        logging.getLogger().addFilter(_is_not_about_interrupt)
        # Each thread has its own connection.
        cancelling = threading.Thread(target=_cancel_jobs, daemon=True)
        cancelling.start()
        cancelling.join(_CANCEL_SECONDS)
        _close_idle_connections()
        assert callable(usual)
        usual(number, frame)

    logging.getLogger().addFilter(_is_not_about_interrupt)
    try:
        yield
    finally:
        logging.getLogger().removeFilter(_is_not_about_interrupt)
        if usual is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, interrupted if callable(usual) else usual)


def _cancel_jobs() -> None:
    with suppress(Exception):  # The JVM may be gone.
        if context := active_context():
            context.cancelAllJobs()


def _close_idle_connections() -> None:
    """Close py4j's idle connections to the JVM.

    Otherwise py4j would send orders to hang up over them, which race with the next call.
    """
    if gateway := active_gateway():
        gateway.close(keep_callback_server=True)


def _is_not_about_interrupt(record: logging.LogRecord) -> bool:
    """Tell whether to keep a log record. py4j logs Ctrl-C as an error, with its traceback."""
    return record.msg != "KeyboardInterrupt while sending command."
