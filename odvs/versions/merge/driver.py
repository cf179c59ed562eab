"""Running a three-way merge with the user's options, and reporting the conflicts left open."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from odvs.backend import Backend
from odvs.commit.transaction import Transaction, TransactionOptions
from odvs.errors import ConflictError, InputError
from odvs.names import counted, quoted
from odvs.storage.metadata.head import Head
from odvs.versions.merge.conflict_sheet import Resolutions, read_answers, write_sheet
from odvs.versions.merge.conflicts import ConflictResolver, Take
from odvs.versions.merge.recomputed import Recomputed
from odvs.versions.merge.renames import StatedRenames
from odvs.versions.merge.sides import MergeSide, MergeSides
from odvs.versions.merge.three_way import MergedTable, ThreeWayMerge

_SHOWN = 5
_HINTS = {
    "row": "Without a key, an edited row is known only by its likeness or its place. If some "
    "columns identify a row, pass them as in odvs merge --key a,b, to merge cell by cell.",
    "partition": "Both sides computed that partition, so keeping the rows of both could count "
    "them twice. The side that you choose gives it all its rows.",
    "renamed column": "That column was only inferred to be renamed, from its equal values. If it "
    "was, give the resolution rename, and the other side's values follow it.",
}


class MergeOptions(TransactionOptions, total=False):
    """The options of a merge, revert or their like, which say how to settle conflicts.

    `conflicts` is where to write the sheet. `prefer` settles what `resolutions` leaves open. `key`
    pairs the rows for this merge alone.
    """

    key: Sequence[str] | None
    resolutions: Resolutions | None
    prefer: Literal["ours", "theirs"] | None
    conflicts: str | os.PathLike[str] | None


class MergeDriver:
    """The runner of one merge, which keeps the user's answers over all attempts to commit it."""

    def __init__(self, backend: Backend, options: MergeOptions) -> None:
        if (prefer := options.get("prefer")) not in (None, "ours", "theirs"):
            raise InputError(f"prefer is ours or theirs, not {quoted(prefer)}.")
        given = options.get("resolutions")
        self._answers = {} if given is None else read_answers(backend, given)
        self._prefer = Take[prefer.upper()] if prefer else None
        self._sheet = options.get("conflicts")
        key = options.get("key") or ()
        self.key = [key] if isinstance(key, str) else list(key)

    def settle(
        self, transaction: Transaction, sides: MergeSides, renames: StatedRenames | None = None
    ) -> MergedTable:
        """Merge the three sides, and return what the head would become.

        If a conflict stays open, it writes the sheet that was asked for and raises ConflictError.
        """
        other = transaction.table.snapshots.get(transaction.other or 0, transaction.tip)
        if renames is None:
            renames = StatedRenames([transaction.head, Head.at(other)])
        resolver = ConflictResolver(self._answers, self._prefer)
        workspace, recomputed = transaction.workspace, Recomputed.between(transaction.tip, other)
        three_way = ThreeWayMerge(sides, resolver, renames, workspace, self.key, recomputed)
        conflicts = resolver.conflicts
        if conflicts["resolution"].null_count:
            raise self._conflict_error(conflicts, transaction.table.name)
        merged = three_way.onto(MergeSide.of(transaction.head, transaction.reader).rows)
        warnings = [*merged.warnings, *self._unused_answers(conflicts)]
        return replace(merged, warnings=warnings, resolved_conflicts=len(conflicts))

    def _unused_answers(self, conflicts: pa.Table) -> list[str]:
        """Word a warning about the resolutions that matched no conflict, if there are any."""
        unused = self._answers.keys() - set(
            conflicts["conflict"].to_pylist() if self._answers else ()
        )
        cause = "no conflict, as happens when a side has changed since the sheet was written"
        return [f"{counted(len(unused), 'resolution')} matched {cause}."] if unused else []

    def _conflict_error(self, conflicts: pa.Table, dataset: str) -> ConflictError:
        """Make the error that lists the open conflicts, and write the sheet if one is wanted."""
        open_ones = conflicts.filter(conflicts["resolution"].is_null())
        kinds = Counter(
            {c["values"]: c["counts"] for c in pc.value_counts(open_ones["kind"]).to_pylist()}
        )
        lines = [_line(conflict) for conflict in open_ones.slice(0, _SHOWN).to_pylist()]
        sheet = write_sheet(conflicts, self._sheet, dataset) if self._sheet else None
        way = f"Fill in resolution or value in {sheet} and pass it as" if sheet else "Pass"
        return ConflictError(
            "\n".join(
                [
                    f"Nothing was committed, because of {counted(len(open_ones), 'conflict')} "
                    f"({', '.join(f'{kind}: {number:,}' for kind, number in kinds.items())}):",
                    *lines,
                    *(hint for kind, hint in _HINTS.items() if kind in kinds),
                    *self._unused_answers(conflicts),
                ]
            ),
            f"{way} --resolutions, or pass --ours or --theirs.",
            conflicts,
            sheet,
        )


def _line(conflict: dict[str, str | None]) -> str:
    """Render a conflict as one line of the error message."""
    subject = " ".join(filter(None, (conflict["kind"], conflict["key"], conflict["column"])))
    sides = (
        f"{side} {'null' if conflict[side] is None else quoted(conflict[side])}"
        for side in ("ours", "theirs")
    )
    return f"  {subject[:100]}: {', '.join(sides)}"
