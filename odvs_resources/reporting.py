"""How a commit's result, and an error of ODVS, appear in a run."""

import logging
import re
from collections.abc import Mapping

import dagster as dg

import odvs

# In a failure's metadata: whether it would happen again. A re-execution would inherit a tag.
REFUSED = "refused"


def log_result(log: logging.Logger, result: odvs.CommitResult) -> None:
    """Write a commit's warnings and its counts of rows to the run's log."""
    for warning in result.warnings:
        log.warning(warning)
    outcome = {"committed": "Committed", "unchanged": "Unchanged:", "dry_run": "Dry run of"}
    name = result.dataset + (f"@{result.version}" if result.version else "")
    log.info(
        f"{outcome[result.status]} {name}, {result.rows:,} rows "
        f"({result.added:,} added, {result.removed:,} removed, {result.changed:,} changed)"
        + ("" if result.snapshot_id is None else f", snapshot {result.snapshot_id}")
    )


def failure_of(error: odvs.OdvsError, fields: Mapping[str, str], place: str) -> dg.Failure:
    """Turn an error into a failure, which is retried only if the environment is at fault.

    `fields` has what stands in `place` for each command-line flag that the message may name.
    """
    flags = dict.fromkeys(re.findall(r"--[a-z-]+", str(error)))
    pairs = [f"{flag} is `{fields[flag]}`" for flag in flags if flag in fields]
    passing = isinstance(error, odvs.StorageError)
    return dg.Failure(
        str(error) + (f"\nIn {place}, {' and '.join(pairs)}." if pairs else ""),
        metadata={"error": type(error).__name__, REFUSED: not passing},
        allow_retries=passing,
    )
