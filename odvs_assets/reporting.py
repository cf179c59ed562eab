"""How results and errors appear in a run."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

import odvs
from odvs.ingest_options import OPTIONS
from odvs_assets.declarations.options import CommitFields
from odvs_assets.lineage.in_ops import reporting_lineage
from odvs_assets.lineage.reporter import CANCELLED, is_cancelled

# In a failure's metadata: whether it would happen again. A re-execution would inherit a tag.
REFUSED = "refused"

_FIELDS = [OPTIONS[name] for name in (*CommitFields.model_fields, "version")]
_FIELD_OF_FLAG = {option.flag: option.name for option in _FIELDS} | {
    option.opposite: f"{option.name}: false" for option in _FIELDS if option.opposite
}


def log_result(context: dg.OpExecutionContext, result: odvs.CommitResult) -> None:
    """Write a commit's warnings and its counts of rows to the run's log."""
    for warning in result.warnings:
        context.log.warning(warning)
    outcome = {"committed": "Committed", "unchanged": "Unchanged:", "dry_run": "Dry run of"}
    name = result.dataset + (f"@{result.version}" if result.version else "")
    context.log.info(
        f"{outcome[result.status]} {name}, {result.rows:,} rows "
        f"({result.added:,} added, {result.removed:,} removed, {result.changed:,} changed)"
        + ("" if result.snapshot_id is None else f", snapshot {result.snapshot_id}")
    )


@contextmanager
def as_failure(context: dg.OpExecutionContext) -> Iterator[None]:
    """Wrap an op's body: report its lineage, and turn ODVS's errors into Dagster's failures.

    Only a failure of the environment is retried.
    """
    try:
        with reporting_lineage(context):
            yield
    except odvs.OdvsError as error:
        passing = isinstance(error, odvs.StorageError)
        raise dg.Failure(
            str(error) + _fields_for_flags(str(error)),
            metadata={"error": type(error).__name__, REFUSED: not passing},
            allow_retries=passing,
        ) from None
    except dg.DagsterExecutionInterruptedError:
        reason = (
            CANCELLED if is_cancelled(context.instance, context.run) else "The run was stopped."
        )
        # The retry policy would take the interrupt for a mishap, and run the op again.
        raise dg.Failure(reason, allow_retries=False) from None


def _fields_for_flags(message: str) -> str:
    """Make a line that names the config field for each command-line flag in an error's message."""
    flags = dict.fromkeys(re.findall(r"--[a-z-]+", message))
    pairs = [f"{flag} is `{_FIELD_OF_FLAG[flag]}`" for flag in flags if flag in _FIELD_OF_FLAG]
    return f"\nIn a declaration or a run config, {' and '.join(pairs)}." if pairs else ""
