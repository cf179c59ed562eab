"""Asking for runs: never two at once for one partition, and again only after a mishap."""

import time
from collections.abc import Mapping, Sequence

import dagster as dg

from odvs_assets.declarations.errors import DeclarationError
from odvs_assets.declarations.graph import DatasetNode, open_pool
from odvs_assets.loads.ledger import digest
from odvs_resources.reporting import REFUSED

INTERVAL_SECONDS = 10
# The rest wait for the next tick, so that this one ends well within Dagster's limit.
MAX_RUNS = 50
# This tag is on the runs that a sensor starts.
WORK_TAG = "odvs/work"
REFUSED_NOTE = "Refused, until the cause changes"

_FIRST_PAUSE, _MAX_PAUSE = 30, 3600
_UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


def status_of(node: DatasetNode) -> dg.DefaultSensorStatus:
    """Choose whether a dataset's sensor starts switched on, as its declaration says."""
    on = node.declaration.sensor
    return dg.DefaultSensorStatus.RUNNING if on else dg.DefaultSensorStatus.STOPPED


def busy_partitions(instance: dg.DagsterInstance, node: DatasetNode) -> set[str | None]:
    """Find a dataset's partitions with a run that has not ended, whoever started it."""
    return {
        run.tags.get("dagster/partition")
        for run in instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED))
        if run.job_name == node.job_name or node.key in (run.asset_selection or ())
    }


class PartitionWork:
    """One state of one partition's inputs, and the runs that have been made for it."""

    def __init__(
        self, instance: dg.DagsterInstance, node: DatasetNode, partition: str | None, inputs: object
    ) -> None:
        self._instance, self._partition = instance, partition
        self._key = digest(node.table, partition, inputs)
        # The newest is first.
        self._runs = instance.get_run_records(dg.RunsFilter(tags={WORK_TAG: self._key}))

    def refusal(self) -> tuple[str, float] | None:
        """Find the class of the error that refused the last run, and the time of the refusal."""
        for record in self._runs[:1]:
            run_id = record.dagster_run.run_id
            for entry in self._instance.all_logs(run_id, dg.DagsterEventType.STEP_FAILURE):
                failure = entry.get_dagster_event().step_failure_data.user_failure_data
                facts = {name: v.value for name, v in failure.metadata.items()} if failure else {}
                # A sensor that asks has a sound declaration, so that mistake has been corrected.
                if facts.get(REFUSED) and facts["error"] != DeclarationError.__name__:
                    return str(facts["error"]), entry.timestamp
        return None

    def request(self) -> dg.RunRequest | None:
        """Ask for a run of the partition, or return None during the pause after an earlier one.

        The pause doubles with each run that was killed, or that the storage failed.
        """
        runs = self._runs
        # After one success the same work is due again only if the table has lost it.
        if runs[1:] or (runs and not runs[0].dagster_run.is_success):
            pause = min(_FIRST_PAUSE * 2 ** (len(runs) - 1), _MAX_PAUSE)
            if time.time() < runs[0].update_timestamp.timestamp() + pause:
                return None
        return dg.RunRequest(
            run_key=f"{self._key}-{len(runs)}",
            partition_key=self._partition,
            tags={WORK_TAG: self._key},
        )


def reason(first: str, notes: Mapping[str, Sequence[str]]) -> str:
    """Say why a tick asks for no run. Each note has a label, and some files or partitions."""
    sentences = [first]
    for label, items in notes.items():
        names = ", ".join(item.rpartition("/")[2] for item in items[:5])
        more = f" and {len(items) - 5:,} more" if len(items) > 5 else ""
        sentences += [f"{label}: {names}{more}."] if items else []
    return " ".join(sentences)


def sensor_result(
    instance: dg.DagsterInstance,
    node: DatasetNode,
    requests: list[dg.RunRequest],
    idle: str,
    cursor: str | None = None,
) -> dg.SensorResult:
    """Make a tick's result, which also adds the requested deliveries as partitions.

    `idle` is the reason that is shown if there are no requests.
    """
    added = []
    if (deliveries := node.deliveries_def) and requests:
        open_pool(instance, node)
        known = set(instance.get_dynamic_partitions(str(deliveries.name)))
        keys = [str(request.partition_key) for request in requests]
        added = [deliveries.build_add_request([key for key in keys if key not in known])]
    return dg.SensorResult(
        run_requests=requests,
        skip_reason=None if requests else idle,
        dynamic_partitions_requests=added,
        cursor=cursor,
    )
