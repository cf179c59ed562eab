"""Combining what two sides have each changed since their base."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from odvs.columnar.casting import arrange
from odvs.columnar.indices import NONE, Indices, Mask
from odvs.columnar.logical_changes import contradicts, describe, merge_logical
from odvs.columnar.metadata import class_names
from odvs.columnar.rows import Rows
from odvs.columnar.types import JSON, in_microseconds
from odvs.columnar.workspace import Workspace
from odvs.commit.results import RowCounts
from odvs.errors import RejectedError
from odvs.names import counted, quoted
from odvs.storage.metadata.schemas import Column, arrow_schema
from odvs.versions.merge.alignment import RowAlignment
from odvs.versions.merge.cells import (
    BASE,
    OURS,
    THEIRS,
    MergedColumn,
    cast_to_merged,
    choose_cells,
    collect_values,
)
from odvs.versions.merge.columns import (
    ColumnMatch,
    find_column_matches,
    merge_rules,
    refuse_clashing_names,
    refuse_rules_without_columns,
)
from odvs.versions.merge.conflicts import NO_COLUMN, ConflictResolver, Take
from odvs.versions.merge.keyless import find_edited_rows
from odvs.versions.merge.recomputed import Recomputed
from odvs.versions.merge.renames import StatedRenames
from odvs.versions.merge.sides import MergeSide, MergeSides, side_by_side


class NeedsEveryRowError(RejectedError):
    """The merge needs every row, and its sides have only some.

    That happens when a column that we dropped is to come back, for example.
    """


@dataclass(frozen=True)
class MergedTable:
    """The table that a merge results in, and how its rows relate to those of the head."""

    side: MergeSide
    # Each row's place in the head, or NONE for a new one, and whether it is stored as it is.
    head_place: Indices
    stored: Mask
    counts: RowCounts
    warnings: list[str]
    # Each row's place among their rows, or NONE.
    their_place: Indices
    resolved_conflicts: int = 0
    # Whether the order is a change in itself.
    reordered: bool = False

    def in_their_order(self) -> "MergedTable":
        """Put the rows in their order, for a side whose order is an edit. Ours follow theirs."""
        last = self.their_place.max(initial=0) + 1
        order = np.argsort(
            np.where(self.their_place == NONE, last, self.their_place), kind="stable"
        )
        return replace(
            self,
            side=replace(self.side, rows=self.side.rows.pick(order)),
            head_place=self.head_place[order],
            stored=self.stored[order],
            their_place=self.their_place[order],
            reordered=out_of_order(self.head_place[order]),
        )


class ThreeWayMerge:
    """A three-way merge of two sides' columns, rules, rows and cells.

    Making it puts every conflict to the resolver. `onto` then builds the result.
    """

    def __init__(
        self,
        sides: MergeSides,
        resolver: ConflictResolver,
        renames: StatedRenames,
        workspace: Workspace,
        key: Sequence[str] = (),
        recomputed: Recomputed | None = None,
    ) -> None:
        self._sides, self._resolver, self._workspace = sides, resolver, workspace
        three = sides.base, sides.ours, sides.theirs
        matches = find_column_matches(*three)
        self._rows = rows = RowAlignment(three, matches, workspace, key)
        # The columns that are settled to be no renames, and the side that won each old column.
        self._parted: set[tuple[int, str]] = set()
        self._winners: dict[str, Take] = {}
        for match in matches:
            self._settle_rename(match, renames)
        if self._parted:
            matches = find_column_matches(*three, self._parted)
            self._rows = rows = RowAlignment(three, matches, workspace, key)
        merged = {match: match.merged(resolver) for match in matches if self._stays(match)}
        self._known = [c.name for match in matches for c in (merged.get(match), *match.sides) if c]
        self._rules = merge_rules(three, merged, resolver)
        self._cells = [
            # To the side that kept a column, all its values are new ones.
            choose_cells(
                rows, replace(match, base=None) if match.dropped else match, column, resolver
            )
            for match, column in merged.items()
        ]
        self._kept = self._choose_rows([c for c in self._cells if None not in c.match.sides])
        if not rows.key and rows.identity:
            self._settle_keyless_edits()
        for name, contested in recomputed.contested(three, rows) if recomputed else ():
            self._settle_partition(name, contested)
        newer = {c.origin for match, c in merged.items() if self._parted and match.base is None}
        for match, cells in zip(merged, self._cells, strict=True):
            for side in (OURS, THEIRS):
                cells.column = self._adapted_to_side(cells, side)
            if match.base is not None and cells.column.origin in newer:
                # Two columns have come of one, and only one can keep its origin.
                cells.column = replace(cells.column, origin=None, field_id=None)

    def onto(self, head: Rows) -> MergedTable:
        """Apply the merge to all of the head's rows. They keep their order, and new ones follow."""
        rows, cells, places = self._rows, self._cells, self._sides.places
        columns = [c.column for c in cells]
        refuse_clashing_names(columns)
        refuse_rules_without_columns(self._rules, self._known, [c.name for c in columns])
        edited = _any([c.take != OURS for c in cells], rows.count)
        rewritten = bool(self._parted) or any(map(_rewritten, cells))
        fresh = np.flatnonzero(self._kept & (edited | rewritten))
        in_head = fresh[fresh < len(places)]
        untouched = np.ones(len(head), bool)
        untouched[places[~self._kept[: len(places)]]] = untouched[places[in_head]] = False
        old = np.flatnonzero(untouched)
        place = np.concatenate([old, places[in_head], np.full(len(fresh) - len(in_head), NONE)])
        order = np.argsort(np.where(place == NONE, len(head), place), kind="stable")
        both = Rows.concat(self._reshaped(head.pick(old)), self._collected(fresh))
        changed = _any([c.take != OURS for c in cells if c.match.ours], rows.count)
        in_theirs = np.full(len(head), NONE)
        in_theirs[places] = rows.at[THEIRS, : len(places)]
        same = len(old) == len(both) == len(head)
        columns = [_fitted(c, both, len(old), same) for c in cells]
        return MergedTable(
            MergeSide(columns, self._rules, both.pick(order)),
            place[order],
            (order < len(old)) & (not rewritten),
            RowCounts(
                added=len(fresh) - len(in_head),
                removed=int((~self._kept[: len(places)]).sum()),
                changed=int(changed[in_head].sum()),
            ),
            self._warnings(),
            np.concatenate([in_theirs[old], rows.at[THEIRS, fresh]])[order],
        )

    def _settle_rename(self, match: ColumnMatch, renames: StatedRenames) -> None:
        """Record a conflict if one side wrote to a column that the other only seems to rename.

        Its values must not go under a name that nobody said was the same column.
        """
        rows, (base, ours, theirs) = self._rows, match.sides
        if not (base and ours and theirs) or match in rows.key or renames.connect(ours, theirs):
            return
        for writer, own, other in ((OURS, ours, theirs), (THEIRS, theirs, ours)):
            if other.name == base.name:
                continue
            renamer = OURS + THEIRS - writer
            written = rows.differ(match, BASE, writer)
            added = np.flatnonzero(rows.has[writer] & ~rows.has[BASE])
            written[added] = rows.filled(match, writer, added)
            written &= ~rows.has[renamer] | rows.differ(match, OURS, THEIRS, written)
            if not written.any():
                continue
            texts = [
                f"{counted(int(written.sum()), 'value')} written to {own.name}",
                f"replaced by {other.name}",
            ]
            mine, their = texts if writer == OURS else texts[::-1]
            take = self._resolver.settle_one(
                "renamed column", column=base.name, ours=mine, theirs=their
            )
            if take in (OURS, THEIRS):
                # A patch that has an inferred rename lists every row.
                self._need_every_row()
                self._parted.add((renamer, other.name))
                self._winners[base.name] = take
            return

    def _need_every_row(self) -> None:
        """Raise NeedsEveryRowError if the sides lack rows that could be read."""
        if self._sides.partial and not self._sides.excerpt:
            raise NeedsEveryRowError("Only the rows that a side has touched are known.")

    def _stays(self, match: ColumnMatch) -> bool:
        """Decide whether a column is in the result. One both dropped and edited is a conflict."""
        if match.base is None or not match.dropped:
            return True
        keeper, name = OURS if match.ours else THEIRS, match.base.name
        take = self._winners.get(name)
        if take is None:
            if not (edits := int(self._rows.differ(match, BASE, keeper).sum())):
                return False
            edited = f"{counted(edits, 'cell')} edited"
            ours, theirs = (edited, NO_COLUMN) if keeper == OURS else (NO_COLUMN, edited)
            take = self._resolver.settle_one(
                "removed column", column=name, ours=ours, theirs=theirs
            )
        if take == THEIRS == keeper and self._sides.partial:
            raise NeedsEveryRowError(
                f"Column {quoted(name)} cannot come back, since only its edited cells are known.",
                "Settle that conflict for ours, or restore the column first.",
            )
        return take in (keeper, BASE)

    def _adapted_to_side(self, cells: MergedColumn, side: Take) -> Column:
        """Return the merged column, with its type adapted to the values that a side wrote.

        It refuses values that meant something else on their side, as a class may.
        """
        rows, match, column = self._rows, cells.match, cells.column
        own, merged = match.sides[side], column.read_as
        if own is None or (own.type == column.type and own.read_as == merged):
            return column
        edits = cells.our_edits if side == OURS else cells.their_edits
        written = edits | ~rows.has[BASE] if match.base is not None else rows.has[side]
        at = np.flatnonzero(self._kept & (cells.take == side) & written & rows.has[side])
        values = rows.values(match, side, at)
        if not (count := sum(len(v) - v.null_count for v in values.arrays())):
            return column
        if contradicts(own.read_as, merged):
            raise RejectedError(
                f"One side changed {quoted(column.name)} to "
                f"{describe(merged, own.read_as)}, and the other wrote "
                f"{counted(count, 'value')} as {describe(own.read_as, merged)}.",
                "Commit those values in the new form on their own branch first.",
            )
        if own.type != column.type:
            if own.type != JSON and in_microseconds(own.type) != column.type:
                return column
            field_id = own.field_id if side == OURS else None
            return replace(
                own, name=column.name, label=column.label, origin=column.origin, field_id=field_id
            )
        lacking = merged.categories and not all(map(merged.fits, values.arrays()))
        if lacking or (class_names(merged) and class_names(own.read_as)):
            return column.with_logical(merge_logical(merged, own.read_as))
        return column

    def _choose_rows(self, shared: Sequence[MergedColumn]) -> Mask:
        """Mark the rows that the result keeps. One both removed and edited is a conflict."""
        rows, has = self._rows, self._rows.has
        kept: Mask = np.where(has[BASE], has[OURS] & has[THEIRS], True)
        # Choosing base for a row that both sides added means having no such row.
        kept &= has[BASE] | ~_any([c.take == BASE for c in self._cells], rows.count)
        for editor, remover in ((OURS, THEIRS), (THEIRS, OURS)):
            edits = [c.our_edits if editor == OURS else c.their_edits for c in shared]
            if not len(contested := np.flatnonzero(_any(edits, rows.count) & ~has[remover])):
                continue
            matches = [c.match for c in shared]
            texts = {
                s.name.lower(): rows.records(matches, s, contested) for s in (BASE, OURS, THEIRS)
            }
            key = rows.keys(editor, contested)
            take, _ = self._resolver.settle("removed row", len(contested), key=key, **texts)
            kept[contested] = take != remover
            for cells in shared:
                cells.take[contested[take == BASE]] = BASE
        return kept

    def _settle_keyless_edits(self) -> None:
        """Record a conflict for each row that one side replaced and the other touched too."""
        rows, has, matches = self._rows, self._rows.has, [c.match for c in self._cells]
        ours, theirs = (
            ~has[side]
            | _any([rows.differ(n, BASE, side) for n in matches if n.base is None], rows.count)
            for side in (OURS, THEIRS)
        )
        contested = has[BASE] & ours & theirs & ~(has[OURS] & has[THEIRS])
        # The extra last entry is the one that the index NONE selects.
        one_sided = np.append(~has[BASE] & (has[OURS] != has[THEIRS]), False)
        if not (contested.any() and one_sided.any()):
            return
        self._need_every_row()
        edits = {
            side: find_edited_rows(
                rows, side, contested, side == THEIRS or not self._sides.excerpt, self._workspace
            )
            for side in (OURS, THEIRS)
        }
        old = np.flatnonzero(contested & (one_sided[edits[OURS]] | one_sided[edits[THEIRS]]))
        if not len(old):
            return
        texts = {
            side.name.lower(): rows.records(
                matches, side, np.where(new[old] == NONE, old, new[old])
            )
            for side, new in edits.items()
        }
        base = rows.records(matches, BASE, old)
        take, _ = self._resolver.settle("row", len(old), base=base, **texts)
        for side, new in edits.items():
            wins = (take == side) | (take == Take.BOTH)
            self._kept[new[old][~wins & one_sided[new[old]]]] = False
            self._kept[old[wins & has[side, old]]] = True
        self._kept[back := old[take == BASE]] = True
        for cells in self._cells:
            cells.take[back] = BASE

    def _settle_partition(self, name: str, contested: Indices) -> None:
        """Record a conflict for a partition that both sides computed. A side wins all its rows."""
        has = self._rows.has[:, contested]
        ours, theirs = (
            f"{counted(int((has[side] & (has.sum(axis=0) == 1)).sum()), 'new row')} of its own"
            for side in (OURS, THEIRS)
        )
        take = self._resolver.settle_one("partition", key=name, ours=ours, theirs=theirs)
        if take == Take.BOTH:
            return
        self._kept[contested] = has[take]
        won = contested[has[take]]
        for cells in self._cells:
            if cells.match.sides[take] is not None:
                # A value that the user typed for a cell stands.
                cells.take[won[cells.take[won] < Take.NULL]] = take

    def _reshaped(self, rows: Rows) -> Rows:
        """Convert rows of the head to the result's columns and types."""
        for c in self._cells:
            if c.match.ours and not pa.types.is_null(c.match.ours.type):
                kinds = {c.match.ours.name: c.column.type}
                rows = cast_to_merged(rows, kinds, c.column.name, self._workspace)
        places = [
            rows.names.index(c.match.ours.name) if c.match.ours else None for c in self._cells
        ]
        return arrange(rows, places, arrow_schema([c.column for c in self._cells]), self._workspace)

    def _collected(self, fresh: Indices) -> Rows:
        """Build these rows of the result from the values that were chosen for their cells."""
        columns = [
            collect_values(self._rows, cells, fresh, self._workspace) for cells in self._cells
        ]
        return side_by_side(columns, [c.column.name for c in self._cells], self._workspace)

    def _warnings(self) -> list[str]:
        """Word the warnings about nulls in a one-sided column, and a changed key or contract."""
        rows, warnings = self._rows, []
        for c in self._cells:
            lacking = OURS if c.match.ours is None else THEIRS if c.match.theirs is None else None
            if lacking is not None:
                count = int((self._kept & ~rows.has[OURS + THEIRS - lacking]).sum())
                if count:
                    warnings.append(
                        f"Column {quoted(c.column.name)} is null in {counted(count, 'row')} "
                        "from the side that lacks it."
                    )
        for name in ("key", "contract"):
            if getattr(self._rules, name) != getattr(self._sides.ours.rules, name):
                warnings.append(f"The dataset's {name} changes too.")
        return warnings


def out_of_order(places: Indices) -> bool:
    """Tell whether the places, apart from NONE, fail to be in ascending order."""
    return bool((np.diff(places[places != NONE]) < 0).any())


def _fitted(cells: MergedColumn, rows: Rows, kept: int, same: bool) -> Column:
    """Return the column with as much of its logical type as the result's rows fit.

    The first `kept` rows are ours and untouched. `same` says that no row was added, changed or
    removed.
    """
    column, ours = cells.column, cells.match.ours
    if ours is not None and ours.read_as == column.read_as:
        logical = ours.read_as if same else replace(ours.read_as, extent=None)
    else:
        logical, kept = replace(column.read_as, extent=None, unchecked=False), 0
    if not logical.constrains(column.type):
        return column.with_logical(logical)
    values = rows.pick(np.arange(kept, len(rows))).arrays(column.name)
    return column.with_logical(logical.fitted(column.type, values))


def _rewritten(cells: MergedColumn) -> bool:
    """Tell whether a column gets a new field id, so that our values must be written again."""
    ours = cells.match.ours
    return ours is not None and cells.column.field_id is None and not pa.types.is_null(ours.type)


def _any(masks: Sequence[Mask], count: int) -> Mask:
    """Combine masks of `count` rows with a logical or. No masks give all False."""
    found: Mask = np.logical_or.reduce([np.zeros(count, bool), *masks])
    return found
