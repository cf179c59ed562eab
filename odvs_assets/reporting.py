"""The wrapper around the body of each op, which reports its lineage and its errors."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

import odvs
from odvs.ingest_options import OPTIONS
from odvs_assets.declarations.options import CommitFields
from odvs_assets.lineage.in_ops import reporting_lineage
from odvs_assets.lineage.reporter import CANCELLED, is_cancelled
from odvs_resources.io_manager.resource import refuse_run_on_branch
from odvs_resources.reporting import failure_of

_FIELDS = [OPTIONS[name] for name in (*CommitFields.model_fields, "version")]
_FIELD_OF_FLAG = {option.flag: option.name for option in _FIELDS} | {
    option.opposite: f"{option.name}: false" for option in _FIELDS if option.opposite
}


@contextmanager
def as_failure(context: dg.OpExecutionContext) -> Iterator[None]:
    """Wrap an op's body: report its lineage, and turn ODVS's errors into Dagster's failures.

    Only a failure of the environment is retried.
    """
    try:
        refuse_run_on_branch(context)
        with reporting_lineage(context):
            yield
    except odvs.OdvsError as error:
        raise failure_of(error, _FIELD_OF_FLAG, "a declaration or a run config") from None
    except dg.DagsterExecutionInterruptedError:
        reason = (
            CANCELLED if is_cancelled(context.instance, context.run) else "The run was stopped."
        )
        # The retry policy would take the interrupt for a mishap, and run the op again.
        raise dg.Failure(reason, allow_retries=False) from None
