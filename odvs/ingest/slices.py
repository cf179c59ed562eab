"""A slice of a dataset: the rows of some partitions, chosen by times and by values.

A `Window` is the simplest case. Both answer the same calls, and `Scope` is either.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.indices import Mask, concat_masks, to_mask
from odvs.columnar.rows import Rows
from odvs.ingest.window import Window, holds_times
from odvs.names import listed, quoted

_MAX_DESCRIBED = 3
# A day on which the clocks go forward is longer than this.
_UNDER_A_DAY = timedelta(hours=22)


@dataclass(frozen=True)
class Values:
    """The rows that have one of these values in a column. Each is read as the column's type.

    If the values name a stretch of time, `period` is its start and end. It then chooses the rows of
    a column of dates or times.
    """

    column: str
    values: tuple[str, ...]
    period: tuple[datetime, datetime] | None = None

    def __str__(self) -> str:
        return f"where {quoted(self.column)} is {listed(self.values)}"

    def typed(self, kind: pa.DataType) -> pa.Array:
        """Read the values as a type, leaving out those that no value of that type has."""
        found = []
        for text in self.values:
            with suppress(pa.ArrowException):
                found.append(pa.scalar(text).cast(kind))
        return pa.array(found, kind)

    def locate(self, rows: Rows) -> tuple[Mask, Mask]:
        """Mark the rows that have one of the values, and those that sort after all of them."""
        column = rows.select([self.column])
        if not len(values := self.typed(column.schema.field(0).type)):
            return np.zeros(len(rows), bool), np.zeros(len(rows), bool)
        inside, after = [], []
        for block in column.batches():
            inside.append(to_mask(pc.is_in(block.column(0), values)))
            after.append(to_mask(pc.greater(block.column(0), pc.max(values))))
        return concat_masks(inside), concat_masks(after)


Condition = Window | Values


@dataclass(frozen=True)
class Slice:
    """The rows of any of `parts`. A part is the rows that meet all of its conditions.

    Every part has its conditions on the same columns, in the order by which partitions are sorted.
    """

    parts: tuple[tuple[Condition, ...], ...]
    noun: ClassVar[str] = "partition"

    def __str__(self) -> str:
        shown = [" and ".join(map(str, part)) for part in self.parts[:_MAX_DESCRIBED]]
        more = [f"{len(self.parts) - len(shown):,} more"] if len(self.parts) > len(shown) else []
        return ", or ".join([*shown, *more]) or "of no rows"

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that choose the rows."""
        return tuple(condition.column for part in self.parts[:1] for condition in part)

    def bound_to(self, find: Callable[[str], pa.Field]) -> "Slice":
        """Return the same slice over the columns that `find` gives, in as few parts as it takes.

        Each column's type chooses between a period and its values.
        """
        fields = [find(column) for column in self.columns]
        parts = [tuple(map(_bound, part, fields)) for part in self.parts]
        for at in range(len(fields)):
            parts = list(_joined_on(parts, at))
        return Slice(tuple(parts))

    def to_text(self) -> str:
        """Write a bound slice as the text that a snapshot's summary holds.

        A slice that is one window is written as that window, and any other as JSON.
        """
        parts = [
            [c.to_text() if isinstance(c, Window) else [c.column, *c.values] for c in part]
            for part in self.parts
        ]
        match parts:
            case [[str(window)]]:
                return window
        return json.dumps(parts, ensure_ascii=False)

    def locate(self, rows: Rows) -> tuple[Mask, Mask]:
        """Mark the rows that lie within the slice, and the others that sort after a part of it."""
        inside, after = np.zeros((2, len(rows)), bool)
        for part in self.parts:
            so_far = np.ones(len(rows), bool)
            for condition in part:
                within, later = condition.locate(rows)
                after |= so_far & later
                so_far &= within
            inside |= so_far
        return inside, after & ~inside


Scope = Window | Slice


def parts_of(scope: Scope) -> Sequence[Sequence[Condition]]:
    """List the parts of a slice, or a window as the one part of a slice."""
    return scope.parts if isinstance(scope, Slice) else [[scope]]


def parse_scope(text: str) -> Scope:
    """Parse the text that `to_text` of a window or a slice wrote."""
    if not text.startswith("["):
        return Window.from_text(text)
    return Slice(
        tuple(
            tuple(Window.from_text(c) if isinstance(c, str) else Values(c[0], (*c[1:],)) for c in p)
            for p in json.loads(text)
        )
    )


def window_in(text: str | None) -> Window | None:
    """Return the time window that a commit's summary names, or None for a slice or for no text."""
    scope = parse_scope(text) if text else None
    return scope if isinstance(scope, Window) else None


def are_apart(one: Scope, other: Scope) -> bool:
    """Tell whether two bound windows or slices can have no row in common."""

    def disjoint(own: Condition, theirs: Condition | None) -> bool:
        if isinstance(own, Window):
            return isinstance(theirs, Window) and own.is_apart_from(theirs)
        return isinstance(theirs, Values) and set(own.values).isdisjoint(theirs.values)

    others: list[Mapping[str, Condition]] = [{c.column: c for c in p} for p in parts_of(other)]
    return all(
        any(disjoint(condition, theirs.get(condition.column)) for condition in part)
        for part in parts_of(one)
        for theirs in others
    )


def _bound(condition: Condition, field: pa.Field) -> Condition:
    """Put a condition on a column, as a window if it has a period and the column holds times."""
    if isinstance(condition, Window):
        return condition.bound_to(lambda _: field)
    if condition.period and holds_times(field.type):
        start, end = condition.period
        if (
            pa.types.is_date(field.type)
            and end - start > _UNDER_A_DAY
            and start.date() < end.date()
        ):
            # A day that begins at 06:00 has the date on which it begins.
            start, end = (datetime.combine(t, time(), t.tzinfo) for t in condition.period)
        return Window(field.name, start, end)
    return Values(field.name, condition.values)


def _joined_on(parts: Iterable[tuple[Condition, ...]], at: int) -> Iterator[tuple[Condition, ...]]:
    """Join the parts that are equal but for their condition number `at`."""
    groups: dict[tuple[Condition, ...], list[Condition]] = defaultdict(list)
    for part in parts:
        groups[part[:at] + part[at + 1 :]].append(part[at])
    for rest, conditions in groups.items():
        for joined in _union(conditions):
            yield (*rest[:at], joined, *rest[at:])


def _union(conditions: Sequence[Condition]) -> list[Condition]:
    """Join conditions on one column: all values into one, and windows that follow one another."""
    values = [value for c in conditions if isinstance(c, Values) for value in c.values]
    windows: list[Window] = []
    for window in sorted((c for c in conditions if isinstance(c, Window)), key=lambda w: w.start):
        if windows and windows[-1].end == window.start:
            windows[-1] = replace(windows[-1], end=window.end)
        else:
            windows.append(window)
    joined = [Values(conditions[0].column, tuple(dict.fromkeys(values)))] if values else []
    return [*windows, *joined]
