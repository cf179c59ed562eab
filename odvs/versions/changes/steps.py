"""The commits that lead from one snapshot to another, as the steps of a change feed."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from odvs.errors import InputError
from odvs.names import quoted
from odvs.read_log import only_rewrites
from odvs.storage.metadata.ancestry import closure
from odvs.storage.metadata.history_gaps import HistoryWithGaps
from odvs.storage.metadata.table import Snapshot
from odvs.versions.revisions import short_name


@dataclass(frozen=True)
class Step:
    """Two snapshots whose difference a feed gives under one commit's id.

    `before` is None for the empty table.
    """

    before: Snapshot | None
    after: Snapshot
    commit: int
    # Whether commits between the two have expired.
    spans_gap: bool = False


def commit_steps(old: Snapshot | None, new: Snapshot) -> list[Step]:
    """List a step for each commit after `old` up to `new` that may have changed a row.

    Raises InputError if `new` does not descend from `old`.
    """
    if (steps := _steps_between(old, new)) is not None:
        return [step for step in steps if not _is_compaction(step)]
    assert old is not None, "every commit descends from the empty table"
    relation = "is newer than" if new.id in old.reachable() else "is not in the history of"
    raise InputError(
        f"{quoted(short_name(old))} {relation} {quoted(short_name(new))}, so no commits lead from "
        "the first to the second.",
        "Give the older revision first, or pass --net for the changes that turn one into the "
        "other.",
    )


def net_steps(old: Snapshot | None, new: Snapshot) -> list[Step]:
    """List the one step from `old` to `new`, or none if no commit between them changes a row."""
    if (steps := _steps_between(old, new)) is None:
        return [Step(old, new, new.id)]
    if (first := next((step for step in steps if not _is_compaction(step)), None)) is None:
        return []
    # Leaving out a compaction at either end saves reading all that it rewrote. But what another
    # engine compacted may be unreadable, as equality deletes are.
    last = next(s for s in reversed(steps) if not (_is_compaction(s) and s.after.summary))
    return [Step(first.before, last.after, new.id)]


def _steps_between(old: Snapshot | None, new: Snapshot) -> list[Step] | None:
    """Make a step of each commit from `old` to `new`, or return None if none lead there."""
    history = HistoryWithGaps(new.table)
    line = list(new.ancestry())[::-1] if old is None else _line_from(old, new, history)
    if line is None:
        return None
    steps = [Step(a, b, b.id, not _is_parent(a, b)) for a, b in pairwise(line)]
    if old is None:
        first = line[0]
        cut = first.parent_expired or bool(history.parents(first.id))
        steps.insert(0, Step(None, first, first.id, cut))
    return steps


def _line_from(old: Snapshot, new: Snapshot, history: HistoryWithGaps) -> list[Snapshot] | None:
    """List `old` and the unexpired commits that lead from it to `new`, or None if none do.

    At a merge the line takes the first parent, unless only the merged side leads to `old`.
    """
    children = defaultdict(list)
    for number in history.graph:
        for parent in history.parents(number):
            children[parent].append(number)
    descendants = set(closure([old.id], children.__getitem__))
    if new.id not in descendants:
        return None
    line = [new.id]
    while line[-1] != old.id:
        line.append(next(n for n in history.parents(line[-1]) if n in descendants))
    stored = filter(None, map(new.table.snapshots.get, reversed(line)))
    return [snapshot for snapshot in stored if not snapshot.expired]


def _is_parent(snapshot: Snapshot, commit: Snapshot) -> bool:
    """Tell whether a snapshot is one of the parents that a commit was made with."""
    summary = commit.summary
    merged = summary is not None and summary.action == "merge" and summary.other == snapshot.id
    return merged or (commit.parent is snapshot and not commit.parent_expired)


def _is_compaction(step: Step) -> bool:
    """Tell whether a step does nothing but move rows to other files."""
    if step.before is None or step.spans_gap:
        return False
    return only_rewrites(step.after) and step.before.schema == step.after.schema
