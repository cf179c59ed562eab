"""The steps of ingest as ops. The assets and the job each bring their own first and last op.

However a run starts, it makes its own plan. It takes only the request from an earlier run, and
plans again if its partition changes before it commits.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import dagster as dg

import odvs
from odvs import steps
from odvs.orchestration import Timeline, loads, timeline
from odvs_assets.declarations.graph import DatasetNode
from odvs_assets.lineage.in_ops import commit_run, report_commit
from odvs_assets.loads.plans import RunLaunch, base_of, node_of, plan
from odvs_assets.loads.receipts import receipt_after_load, receipt_key
from odvs_assets.reporting import as_failure
from odvs_assets.resource_keys import ResourceKeys, open_store
from odvs_assets.sensors.launching import WORK_TAG
from odvs_assets.staging import LoadRequest, Staged, discard, remove_old_staging, stage, staged_rows
from odvs_resources.checks import CONTRACT, contract_result
from odvs_resources.reporting import log_result

Context = dg.OpExecutionContext

RETRIES = dg.RetryPolicy(max_retries=3, delay=1, backoff=dg.Backoff.EXPONENTIAL)
FORCE = "Drop the rows that the sources no longer have, whoever wrote them."

_VALIDATES = "Stop a version that would break the contract."
_MAX_PLANS = 5


class _OutdatedError(Exception):
    """Another commit has changed the partition since the run made its plan."""


class IngestOps:
    """The ops that the datasets of one code location share."""

    def __init__(self, nodes: Mapping[str, DatasetNode], keys: ResourceKeys) -> None:
        self._nodes, self.keys = nodes, keys
        self.transform = self._op(steps.transform, "Clean the rows, and name and type the columns.")
        self.dedup = self._op(steps.dedup, "Drop repeated rows, and hold each key to one row.")
        self.validate = self._op(steps.validate, _VALIDATES)
        self.benchmark = self._op(steps.benchmark, "Compare the codecs on a sample.")
        self.check_contract = self._contract_op()

    def plan_out(self) -> dg.Out:
        """Declare the output by which an op passes its plan to the next."""
        return dg.Out(Staged, io_manager_key=self.keys.plans)

    def node(self, staged: Staged) -> DatasetNode:
        """Find the node of the dataset that a plan is for."""
        return node_of(self._nodes, staged.request.dataset)

    def ingest(self, context: Context, store: odvs.Store, request: LoadRequest) -> Staged:
        """Plan the run, read its source and stage the rows. This is the body of the first op."""
        staged = self._plan(context, store, request)
        run = commit_run(context, store, staged)
        if staged.existing is not None:
            context.log.info(f"There is nothing to load. Reporting snapshot {staged.existing}.")
            return staged
        with _recording_refusals(store, staged):
            remove_old_staging(store)
            batch = steps.ingest(
                staged.job(store, context.run.run_id, self.node(staged).user_code), run
            )
            context.add_output_metadata({"rows": batch.report.rows_read})
            return stage(store, staged, batch)

    def commit(
        self, context: Context, store: odvs.Store, staged: Staged
    ) -> tuple[Staged, odvs.CommitResult | None]:
        """Commit, and return the plan that was followed. Nothing to load gives no result."""
        staged = self._of_this_run(context, store, staged)
        for _ in range(_MAX_PLANS):
            try:
                result = self._commit_once(context, store, staged)
            except _OutdatedError:
                context.log.info("Another commit changed the partition. Reading the sources again.")
                staged = self._plan(context, store, staged.request, staged.done)
            else:
                if not staged.options.get("dry_run"):
                    _record_load(store, self.node(staged), staged, result)
                return staged, result
        raise odvs.StorageError(
            f"Other commits changed the partition {_MAX_PLANS} times in a row.",
            "Nothing was committed. Try again when the dataset is less busy.",
        )

    def _commit_once(
        self, context: Context, store: odvs.Store, staged: Staged
    ) -> odvs.CommitResult | None:
        """Commit by this plan, or raise `_OutdatedError` if the partition has changed since."""
        run, check = commit_run(context, store, staged), partial(self._check, store, staged)
        if staged.existing is not None:
            return None
        with (
            _recording_refusals(store, staged),
            staged_rows(
                store, staged, context.run.run_id, run, self.node(staged).user_code
            ) as work,
        ):
            result = steps.commit(*work, run, check)
        report_commit(context, result)
        log_result(context.log, result)
        return result

    def _check(self, store: odvs.Store, staged: Staged, result: odvs.CommitResult) -> None:
        """Stop a commit whose plan is out of date, or that drops rows which it must not."""
        node = self.node(staged)
        is_as_planned = result.parent_id == staged.head == staged.base
        if not (is_as_planned or node.declaration.external) and _has_changed(store, node, staged):
            raise _OutdatedError
        for guard in staged.guards:
            guard.check(result)

    def _plan(
        self, context: Context, store: odvs.Store, request: LoadRequest, done: tuple[str, ...] = ()
    ) -> Staged:
        """Plan the request for this run. `done` names the steps that the rows must go through."""
        staged = plan(store, self._nodes, request, _launch(context))
        return replace(staged, run_id=context.run.run_id, done=done)

    def _of_this_run(self, context: Context, store: odvs.Store, staged: Staged) -> Staged:
        """Return the plan, or a fresh one if a re-execution inherited it from an earlier run."""
        if staged.run_id == context.run.run_id:
            return staged
        discard(store, staged)
        return self._plan(context, store, staged.request, staged.done)

    def _step(
        self, context: Context, store: odvs.Store, staged: Staged, step: steps.Step
    ) -> tuple[Staged, dict[str, Any]]:
        """Run the step, and return what the next op takes and the report so far."""
        staged = self._of_this_run(context, store, staged)
        run = commit_run(context, store, staged)
        done = replace(staged, done=(*staged.done, step.__name__))
        if staged.existing is not None:
            return done, history_of(store, staged).provenance(staged.existing)
        with (
            _recording_refusals(store, staged),
            staged_rows(
                store, staged, context.run.run_id, run, self.node(staged).user_code
            ) as work,
        ):
            batch = step(*work, run)
            return stage(store, done, batch), batch.report.to_dict()

    def _op(self, step: steps.Step, does: str) -> dg.OpDefinition:
        """Wrap a step of ingest as an op, with `does` as its description."""

        @dg.op(
            name=f"odvs_{step.__name__}",
            description=does,
            out=self.plan_out(),
            required_resource_keys=self.keys.of_store,
            retry_policy=RETRIES,
        )
        def run(context: Context, staged: Staged) -> Staged:
            with as_failure(context):
                staged, report = self._step(context, open_store(context), staged, step)
            context.add_output_metadata({"rows": report.get("rows_kept")})
            return staged

        return run

    def _contract_op(self) -> dg.OpDefinition:
        """Make the op `validate` of an asset, whose verdict is the asset's check."""

        @dg.op(
            name="odvs_check_contract",
            description=_VALIDATES,
            out={"result": self.plan_out(), CONTRACT: dg.Out(None)},
            required_resource_keys=self.keys.of_store,
            retry_policy=RETRIES,
        )
        def check_contract(context: Context, staged: Staged) -> Iterator[Any]:
            with as_failure(context):
                store = open_store(context)
                try:
                    staged, report = self._step(context, store, staged, steps.validate)
                except odvs.ContractError as error:
                    yield contract_result(error.validation.to_dict())
                    raise
            yield contract_result(report.get("validation"))
            yield dg.Output(staged, "result")

        return check_contract


def history_of(store: odvs.Store, staged: Staged) -> Timeline:
    """Load the history of a plan's dataset. Raises NotFoundError if the dataset is gone."""
    if (history := timeline(store, staged.dataset)) is None:
        raise odvs.NotFoundError(f'Dataset "{staged.dataset}" was removed during the run.')
    return history


def _has_changed(store: odvs.Store, node: DatasetNode, staged: Staged) -> bool:
    """Tell whether a commit since the plan has changed the rows that the run is to replace."""
    if (history := timeline(store, node.table)) is None or history.head is None:
        return False
    if node.deliveries_def and base_of(history, node, staged) != staged.base:
        return True
    return history.differs(staged.head, history.head, node.window(staged.partition))


def _launch(context: Context) -> RunLaunch:
    """Find out how and when the op's run, or the run that it re-executes, was started."""
    run = context.run
    first = context.instance.get_run_record_by_id(root := run.root_run_id or run.run_id)
    started = first.start_time if first else None
    # A re-execution inherits the tags, but it is a person who asks for it.
    by_sensor = WORK_TAG in run.tags and run.parent_run_id is None
    family = context.instance.get_run_ids(dg.RunsFilter(tags={"dagster/root_run_id": root}))
    time = datetime.fromtimestamp(started, UTC) if started else datetime.now(UTC)
    return RunLaunch(by_sensor, time, {root, *family})


@contextmanager
def _recording_refusals(store: odvs.Store, staged: Staged) -> Iterator[None]:
    """If the body refuses the rows, record that against the files that may have caused it."""
    try:
        yield
    except (odvs.InputError, odvs.RejectedError) as error:
        if staged.suspect_files and not staged.options.get("dry_run"):
            staged.suspect_files.record(store, staged.dataset, error)
        raise


def _record_load(
    store: odvs.Store, node: DatasetNode, staged: Staged, result: odvs.CommitResult | None
) -> None:
    """Record in the registry which files a declared dataset's partition is now loaded from."""
    if node.declaration.external:
        return
    registry, receipt = loads(store, node.table), staged.kept
    if result is not None:
        number = history_of(store, staged).number_of(result.snapshot_id or 0)
        asked = {"incremental": staged.options.get("incremental"), "source": staged.lasting_source}
        report = result.to_dict() | asked
        changed = bool(result.changed or result.removed)
        receipt = receipt_after_load(receipt, number, report, staged.stamps, changed)
        receipt = receipt.model_copy(update={"overridden": staged.request.source is not None})
        registry.record(staged.stamps, "loaded")
    registry.record_receipts({receipt_key(node, staged.partition): receipt})
