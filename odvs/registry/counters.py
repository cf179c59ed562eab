"""Running totals of each dataset's commits, from every process."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Literal, get_args

from odvs.registry.model import RegistryModel, Time
from odvs.registry.records import EntryRows
from odvs.registry.tables import commit_counts

Outcome = Literal["committed", "unchanged", "rejected", "failed"]
OUTCOMES: tuple[str, ...] = get_args(Outcome)

_DURATION_BOUNDS = ("0.1", "0.25", "0.5", "1", "2.5", "5", "10", "30", "60", "300", "1800", "+Inf")


class CommitCounts(RegistryModel):
    """The running totals of the attempts to commit to one dataset, which only grow.

    `dataset` is a stored name, and may be that of no dataset yet. `duration_buckets` counts the
    attempts that took at most each number of seconds, as a Prometheus histogram does.
    """

    dataset: str
    outcomes: dict[str, int] = dict.fromkeys(OUTCOMES, 0)
    duration_buckets: dict[str, int] = dict.fromkeys(_DURATION_BOUNDS, 0)
    duration_seconds: float = 0
    rows_read: int = 0
    rows_added: int = 0
    rows_removed: int = 0
    rows_changed: int = 0
    bytes_written: int = 0
    last_commit_at: Time | None = None


def count_commit(
    records: EntryRows, name: str, outcome: Outcome, seconds: float, amounts: Mapping[str, int]
) -> None:
    """Add one attempt to commit, with its outcome and duration, to a dataset's totals.

    `amounts` are added to the fields of `CommitCounts` that they name.
    """
    key = {"namespace": records.namespace, "dataset": name}
    row = records.connection.execute(commit_counts.select().filter_by(**key)).first()
    old = CommitCounts(dataset=name, **(row.counts if row else {}))
    grown = {field: getattr(old, field) + amount for field, amount in amounts.items()}
    grown["outcomes"] = old.outcomes | {outcome: old.outcomes[outcome] + 1}
    grown["duration_seconds"] = old.duration_seconds + seconds
    grown["duration_buckets"] = {
        bound: count + (seconds <= float(bound)) for bound, count in old.duration_buckets.items()
    }
    if outcome == "committed":
        grown["last_commit_at"] = datetime.now(UTC)
    counts = old.model_copy(update=grown).model_dump(mode="json", exclude={"dataset"})
    write = commit_counts.update().filter_by(**key) if row else commit_counts.insert().values(key)
    records.connection.execute(write.values(counts=counts))


def all_counts(records: EntryRows) -> list[CommitCounts]:
    """Read the commit totals of every dataset, in order of name."""
    query = commit_counts.select().filter_by(namespace=records.namespace)
    rows = sorted(records.connection.execute(query), key=lambda row: row.dataset)
    return [CommitCounts(dataset=row.dataset, **row.counts) for row in rows]


def commits_by_outcome(records: EntryRows) -> dict[str, int]:
    """Count the attempts to commit by outcome, over all datasets."""
    totals = Counter(dict.fromkeys(OUTCOMES, 0))
    for counts in all_counts(records):
        totals.update(counts.outcomes)
    return dict(totals)
