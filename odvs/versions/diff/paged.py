"""The diff of a commit and its parent, from their keys, for showing one page of rows at a time."""

from dataclasses import dataclass

import numpy as np

from odvs.columnar.indices import NONE, Indices
from odvs.columnar.rows import BLOCK_ROWS, Rows
from odvs.columnar.workspace import Workspace
from odvs.engines.local.comparison import Comparison, compare
from odvs.engines.local.matching import pair_equal
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.table import Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.versions.diff.result import Diff, DifferingRows

# A whole diff of so few row groups costs about what one page does.
_FEW_GROUPS = 2


@dataclass(frozen=True)
class PagedDiff:
    """A diff that knows which rows differ, and reads their cells only a page at a time.

    The arrays hold addresses, in the order of the whole diff.
    """

    key: tuple[str, ...]
    _sides: tuple[SnapshotReader, SnapshotReader]
    _added: Indices
    _removed: Indices
    _before: Indices
    _after: Indices
    _workspace: Workspace

    @property
    def added(self) -> int:
        """The number of added rows."""
        return len(self._added)

    @property
    def removed(self) -> int:
        """The number of removed rows."""
        return len(self._removed)

    @property
    def changed(self) -> int:
        """The number of changed rows."""
        return len(self._after)

    def page(self, kind: str, limit: int, offset: int) -> Diff:
        """Return the diff of one page of the `added`, `removed` or `changed` rows alone."""
        old, new = self._sides
        span = slice(offset, offset + limit)
        chosen = (
            side.rows_at(addresses[span if kind == own else slice(0)])
            for own, side, addresses in (
                ("added", new, self._added),
                ("removed", old, self._removed),
                ("changed", old, self._before),
                ("changed", new, self._after),
            )
        )
        # The rows are copied, so that the row groups that they lie in can be freed.
        added, removed, before, after = (
            Rows.stage(rows.schema, rows.batches(), self._workspace) for rows in chosen
        )
        cells = compare(before, after, self.key, self._workspace).changed_cells
        return Diff(
            old=str(old.snapshot.id),
            new=str(new.snapshot.id),
            key=self.key,
            added=len(added),
            removed=len(removed),
            changed=len(after),
            changed_cells=sum(cells.values()),
            changed_by_column=cells,
            schema_changes=[],
            _rows=DifferingRows(added, removed, before, after, self._workspace),
        )


def paged_diff(old: Snapshot, new: Snapshot, workspace: Workspace) -> PagedDiff | None:
    """Find the rows in which a commit differs from its parent, reading only their keys.

    The result is None if the whole diff is cheap, or if only it can tell which rows differ.
    """
    summary, key = new.summary, Head.at(new).rules.key
    follows = new.parent is not None and new.parent.id == old.id
    if not (follows and key and summary and summary.action is None and old.columns == new.columns):
        return None
    first, second = SnapshotReader(old, workspace), SnapshotReader(new, workspace)
    olds, news = first.missing_from(second), second.missing_from(first)
    if max(len(np.unique(side // BLOCK_ROWS)) for side in (olds, news)) <= _FEW_GROUPS:
        return None
    columns = [column for column in new.columns if column.name in key]
    partner, repeats = pair_equal(first.rows_at(olds, columns), second.rows_at(news, columns))
    paired = partner != NONE
    found = Comparison(len(olds), partner, paired, {})
    added, removed = news[found.added], olds[found.removed]
    # A row that was only written again is paired too. The commit's counts tell if there is one.
    counts = len(added), len(removed), int(paired.sum())
    if repeats or counts != (summary.added, summary.removed, summary.changed):
        return None
    before, after = olds[partner[paired]], news[paired]
    return PagedDiff(key, (first, second), added, removed, before, after, workspace)
