"""Reporting a run's lineage from within its ops, which needs no daemon."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import ClassVar
from weakref import WeakKeyDictionary, WeakValueDictionary

import dagster as dg

import odvs
from odvs.orchestration import Query, lineage, public_uri
from odvs_assets.lineage import reporter
from odvs_assets.lineage.reporter import EventSender, LineageReporter
from odvs_assets.resource_keys import open_store, store_opener
from odvs_assets.staging import Staged

Context = dg.OpExecutionContext


@dataclass
class _OpAttempt:
    """The lineage state of one attempt at one op."""

    sending: EventSender
    commit: lineage.Run | None = None
    # Whether it is known what the op commits, be that nothing.
    planned: bool = False
    error: str = "The op failed after its work was done."


_ops: WeakKeyDictionary[Context, _OpAttempt] = WeakKeyDictionary()


@contextmanager
def reporting_lineage(context: Context) -> Iterator[None]:
    """Report lineage around the body of an op.

    The first op sends the run's START, and the end of the last step sends its end.
    """
    with LineageReporter(context.instance, context.run).sending() as sending:
        op = _ops[context] = _OpAttempt(sending)
        if active := lineage.is_configured():
            _StepListener.of(context).ops[context.get_step_execution_context().step.key] = op
            sending.start_run()
        try:
            yield
        except BaseException as error:
            if active and not op.planned:
                _start_unplanned(context, op)
            if op.commit is not None:
                op.error = op.commit.explain(error)
            raise


def commit_run(context: Context, store: odvs.Store, staged: Staged) -> lineage.Run | None:
    """Start or join the OpenLineage run of the commit that the op works on.

    None for a dry run, or if there is nothing to load.
    """
    op = _ops[context]
    op.planned = True
    if staged.existing is None and not staged.options.get("dry_run"):
        op.commit = op.sending.start_commit(store, staged.dataset, _planned(staged))
    return op.commit


def commits_report_themselves(context: Context) -> None:
    """Mark the op as one that commits through the library, which sends each commit's own events."""
    _ops[context].planned = True


def report_commit(context: Context, result: odvs.CommitResult) -> None:
    """Send the COMPLETE event of the op's commit, unless it was a dry run."""
    op = _ops[context]
    if op.commit is not None and result.snapshot_id is not None:
        op.sending.complete_commit(op.commit, result.snapshot_id, result.version)


def _planned(staged: Staged) -> lineage.RunProgress:
    """Describe the source or query that a plan will read.

    The result is written to the run's log, so it holds no secret.
    """
    if not isinstance(query := staged.source, Query):
        only = next(iter(staged.stamps)) if len(staged.stamps) == 1 else None
        return lineage.RunProgress(public_uri(only or query))
    revisions = (given.revision.rpartition("@") for given in query.inputs.values())
    inputs = [
        {"dataset": table, "snapshot_id": snapshot, "version": None}
        for table, _, snapshot in revisions
    ]
    return lineage.RunProgress(
        None, {"derivation": {"sql": query.sql, "inputs": inputs, "columns": {}}}
    )


def _start_unplanned(context: Context, op: _OpAttempt) -> None:
    """Send the START of a commit whose op failed before it had a plan, so that a FAIL can follow.

    That happens when a partition has no file, for example.
    """
    config = context.op_config or {}
    dataset = context.assets_def.key.path[-1] if context.has_assets_def else config.get("dataset")
    if dataset and not config.get("dry_run"):
        with suppress(odvs.OdvsError):
            store = open_store(context)
            op.commit = op.sending.start_commit(store, dataset, lineage.RunProgress())


class _StepListener:
    """A listener to Dagster's events in this process, which reports the ends of steps and runs.

    Only Dagster knows which steps are retried.

    Hooks would be skipped where errors are raised, and would add a line to every step's log.
    """

    _of_runs: ClassVar[WeakValueDictionary[tuple[int, str], "_StepListener"]] = (
        WeakValueDictionary()
    )

    def __init__(self, context: Context) -> None:
        self._reporter = LineageReporter(context.instance, context.run)
        self._open_store = store_opener(context)
        self.ops: dict[str, _OpAttempt] = {}

    @classmethod
    def of(cls, context: Context) -> "_StepListener":
        """Return the listener of the op's run, and register one if there is none yet."""
        key = id(context.instance), context.run.run_id
        if (listener := cls._of_runs.get(key)) is None:
            listener = cls._of_runs[key] = cls(context)
            context.instance.add_event_listener(context.run.run_id, listener)
        return listener

    def __call__(self, entry: dg.EventLogEntry) -> None:
        """Handle an entry of the run's log, if it is the end of a step or of the run."""
        kind = entry.dagster_event_type
        if kind is not None and (kind in reporter.STEP_ENDS or kind in reporter.STATE_OF_END):
            try:
                self._on_end(kind, self.ops.pop(entry.step_key or "", None))
            except Exception as error:
                # An error that left a listener would fail the run.
                logging.getLogger("odvs").warning("Warning: lineage is incomplete: %r", error)

    def _on_end(self, kind: dg.DagsterEventType, op: _OpAttempt | None) -> None:
        """Report a failed step's commit, and the end of the run if no step is left."""
        instance, run = self._reporter.instance, self._reporter.run
        with self._reporter.sending() as sending:
            if kind == dg.DagsterEventType.STEP_FAILURE and op and op.commit:
                how = reporter.state_of_failure(instance, run)
                why = reporter.CANCELLED if how == "ABORT" else op.error
                sending.fail_commit(self._open_store(), op.commit, how, why)
            if state := reporter.STATE_OF_END.get(kind) or reporter.state_by_steps(instance, run):
                sending.end_run(state, self._open_store)
