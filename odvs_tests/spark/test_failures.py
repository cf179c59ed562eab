"""A job that fails names its cause, and harms no other."""

import os
import time

import pytest

import odvs
from odvs.engines.spark.cluster import Cluster
from odvs.engines.spark.failures import any_task_runs, first_error_in

CALL = "An error occurred while calling z:org.apache.spark.api.python.PythonRDD.collectAndServe.\n"
ABORTED = f"{CALL}: org.apache.spark.SparkException: Job aborted due to stage failure: "
LOST = f"{ABORTED}Lost task 0.0 in stage 6.0 (TID 9) (localhost executor driver): "
FRAME = "\n\tat org.apache.spark.errors.SparkCoreErrors$.failed(SparkCoreErrors.scala:75)\n"
SILENT = "java.nio.channels.CancelledKeyException"


@pytest.fixture
def cluster(store):
    return Cluster(store.settings)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"{LOST}{SILENT}{FRAME}Caused by: {SILENT}{FRAME}", SILENT),
        (f"{LOST}java.io.IOException: No space left{FRAME}", "No space left"),
        (f"{CALL}: java.lang.StackOverflowError{FRAME}", "java.lang.StackOverflowError"),
        (f"{CALL}: {SILENT}{FRAME}Caused by: java.io.IOException: Closed{FRAME}", "Closed"),
        (f"{ABORTED}TaskResultLost{FRAME}", "Job aborted due to stage failure: TaskResultLost"),
    ],
)
def test_the_reason_is_found_wherever_java_puts_it(text, reason):
    assert first_error_in(text) == reason


def test_a_job_waits_until_the_tasks_of_a_failed_one_have_been_killed(cluster, tmp_path):
    def fail_beside_a_long_task(task, *_):
        if task:
            (tmp_path / "began").touch()
            time.sleep(600)
        while not (tmp_path / "began").exists():
            time.sleep(0.05)
        raise odvs.InputError("Wrong.")

    with pytest.raises(odvs.InputError, match="Wrong"):
        cluster.collect(cluster.spread([0, 1]), fail_beside_a_long_task)

    assert cluster.run_job(lambda: [any_task_runs()]) == [False]


def test_only_a_lost_worker_gets_a_second_attempt(cluster, tmp_path):
    def outcome(name, crashes):
        def task(*_):
            with (tmp_path / name).open("a") as attempts:
                attempts.write("x")
            if len((tmp_path / name).read_text()) <= crashes:
                os._exit(1)
            raise odvs.InputError("Wrong.")

        with pytest.raises(odvs.OdvsError) as failure:
            cluster.collect(cluster.spread([0]), task, of_statement=True)
        return len((tmp_path / name).read_text()), failure.value

    assert outcome("wrong", crashes=0)[0] == 1
    attempts, error = outcome("crashing", crashes=9)
    assert (attempts, isinstance(error, odvs.StorageError)) == (2, True)
    assert "lost a Python worker: Python worker exited unexpectedly" in str(error)
