"""The statistics of a column on both sides of a diff, and their wording for a table."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Literal

from odvs.names import quoted
from odvs.results import Result

ColumnKind = Literal["numbers", "times", "categories", "text"]
BinContent = Literal["value", "range", "other", "null"]
_NAMED_CATEGORIES = 3


class ColumnSummary(Result):
    """The statistics of a column on one side.

    `min` and `max` are text, as an export spells them. NaN and the infinities are counted in
    `not_finite`, and left out of `distinct`, `min`, `max` and `mean`.
    """

    type: str
    rows: int
    nulls: int
    not_finite: int
    distinct: int
    min: str | None = None
    max: str | None = None
    mean: float | None = None


class SharedBin(Result):
    """The number of rows that each side has in one bin.

    `label` is the bin's value, or its range as `LOW to HIGH`. The bin of nulls, and that of all
    rare values, have none.
    """

    holds: BinContent
    label: str | None = None
    old: int
    new: int

    def __str__(self) -> str:
        return f"({self.holds})" if self.label is None else self.label


class Categories(Result):
    """The categories that only one side has: their number, and the commonest of them."""

    count: int = 0
    values: list[str] = []


class ColumnDrift(Result):
    """How one column's values differ between two tables. A side that lacks it is None.

    `distance` is the total variation distance over `bins`: the share of rows, from 0 to 1, that
    would have to move to another bin to make both sides alike. It is None unless both have rows.
    `histogram` has bins of equal width, for drawing numbers and times that have many values.
    """

    headers: ClassVar = ("Column", "Drift", "Nulls", "Min", "Max", "Mean", "Categories")

    column: str
    kind: ColumnKind
    old: ColumnSummary | None
    new: ColumnSummary | None
    distance: float | None
    new_categories: Categories
    vanished_categories: Categories
    bins: list[SharedBin]
    histogram: list[SharedBin]

    def cells(self) -> list[str]:
        """Word the statistics as a table's row, with a cell for each of `headers`."""
        absent = "added" if self.old is None else "dropped" if self.new is None else ""
        categories = {"new": self.new_categories, "vanished": self.vanished_categories}
        return [
            self.column,
            absent if self.distance is None else share_text(self.distance),
            self._change(_nulls_text),
            self._change(lambda side: side.min),
            self._change(lambda side: side.max),
            self._change(lambda side: None if side.mean is None else number_text(side.mean)),
            "; ".join(_named(word, found) for word, found in categories.items() if found.count),
        ]

    def _change(self, spell: Callable[[ColumnSummary], str | None]) -> str:
        """Word one statistic as `OLD → NEW`, or only once if it reads the same on both sides."""
        texts = list(dict.fromkeys(spell(side) for side in (self.old, self.new) if side))
        return " → ".join(text or "none" for text in texts) if any(texts) else ""


def most_drifted_first(columns: Sequence[ColumnDrift]) -> list[ColumnDrift]:
    """Sort columns by falling distance, after those that have none."""
    return sorted(columns, key=lambda c: (c.distance is not None, -(c.distance or 0)))


def share_text(share: float) -> str:
    """Word a share as a percentage, which is 0% or 100% only if the share is exactly that."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{round(share * 100, 1):g}%"


def range_text(low: str, high: str) -> str:
    """Word a range of values, which may be a single one."""
    return low if low == high else f"{low} to {high}"


def number_text(number: float) -> str:
    """Word a computed number in six digits, or with all its whole ones if there are up to 15."""
    return f"{number:.0f}" if 1e5 <= abs(number) < 1e15 else f"{number:.6g}"


def _nulls_text(side: ColumnSummary) -> str:
    """Word a side's share of nulls, and its number of NaN and infinities if it has any."""
    share = share_text(side.nulls / side.rows if side.nulls else 0)
    return share + (f" and {side.not_finite:,} not finite" if side.not_finite else "")


def _named(word: str, found: Categories) -> str:
    """Name the first few categories, and count the rest."""
    shown = found.values[:_NAMED_CATEGORIES]
    more = f" and {found.count - len(shown):,} more" if found.count > len(shown) else ""
    return f"{word} {', '.join(map(quoted, shown))}{more}"
