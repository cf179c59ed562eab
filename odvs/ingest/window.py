"""A time window over one column, and finding the rows that lie in it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.indices import Mask, concat_masks, to_mask
from odvs.columnar.rows import Rows
from odvs.errors import InputError


@dataclass(frozen=True)
class Window:
    """A time range over one column, from `start` up to but not including `end`.

    Without a zone, the ends are in UTC. Dates, and times without a zone, are compared with the wall
    clock of `start` and `end`.
    """

    column: str
    start: datetime
    end: datetime
    # What messages call it.
    noun: ClassVar[str] = "window"

    def __post_init__(self) -> None:
        for name in ("start", "end"):
            if not isinstance(moment := getattr(self, name), datetime):
                raise InputError(f"The {name} of a window is a datetime, not {moment!r}.")
            if moment.tzinfo is None:
                object.__setattr__(self, name, moment.replace(tzinfo=UTC))
        if self.start >= self.end:
            raise InputError(f"The window {self} does not end after its start.")

    def __str__(self) -> str:
        return f"from {_spelled(self.start)} up to {_spelled(self.end)}"

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that choose the rows, of which a window has one."""
        return (self.column,)

    def bound_to(self, find: Callable[[str], pa.Field]) -> "Window":
        """Return the same window over the column that `find` gives for its column's name."""
        return replace(self, column=find(self.column).name)

    def to_text(self) -> str:
        """Write the window as the text that a snapshot's summary holds."""
        return f"{self.start.isoformat()} {self.end.isoformat()} {self.column}"

    @classmethod
    def from_text(cls, text: str) -> "Window":
        """Parse a window from the text that `to_text` wrote."""
        start, end, column = text.split(" ", 2)
        return cls(column, datetime.fromisoformat(start), datetime.fromisoformat(end))

    def bounds(self, kind: pa.DataType) -> tuple[datetime, datetime]:
        """Return the start and end in UTC for a type with a zone, or else as wall-clock times."""
        if getattr(kind, "tz", None):
            return self.start.astimezone(UTC), self.end.astimezone(UTC)
        return self.start.replace(tzinfo=None), self.end.replace(tzinfo=None)

    def is_apart_from(self, other: "Window") -> bool:
        """Tell whether two windows do not overlap, for times with a zone or without."""
        kinds = pa.timestamp("us"), pa.timestamp("us", "UTC")
        ends = ((self.bounds(kind), other.bounds(kind)) for kind in kinds)
        return all(own[1] <= theirs[0] or theirs[1] <= own[0] for own, theirs in ends)

    def locate(self, rows: Rows) -> tuple[Mask, Mask]:
        """Mark the rows that lie within the window, and those after it. A null is in neither."""
        values = rows.select([self.column])
        if not holds_times(kind := values.schema.field(0).type):
            return np.zeros(len(rows), bool), np.zeros(len(rows), bool)
        start, end = self.bounds(kind)
        started, ended = [], []
        for block in values.batches():
            times = as_times(block.column(0))
            started.append(to_mask(pc.greater_equal(times, pa.scalar(start, times.type))))
            ended.append(to_mask(pc.greater_equal(times, pa.scalar(end, times.type))))
        return concat_masks(started) & ~concat_masks(ended), concat_masks(ended)

    def partitioning(self, kind: pa.DataType) -> str:
        """Choose the Iceberg partitioning, by hour, day or month, that suits the window."""
        length = self.end - self.start
        if length > timedelta(days=27):
            return f"month({self.column})"
        by_day = length > timedelta(hours=22) or pa.types.is_date(kind)
        return f"{'day' if by_day else 'hour'}({self.column})"


def holds_times(kind: pa.DataType) -> bool:
    """Tell whether a type is a date or a timestamp."""
    return bool(pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def as_times(values: pa.Array) -> pa.Array:
    """Cast dates to timestamps at midnight, and return other values as they are."""
    return values.cast(pa.timestamp("us")) if pa.types.is_date(values.type) else values


def _spelled(moment: datetime) -> str:
    """Write a time for a message, to the minute and with its zone."""
    return f"{moment:%Y-%m-%d %H:%M} {moment.tzname()}"
