"""A sample of a table's lines, and what kind of thing each seems to hold."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from odvs.sources.inference.parsing import MISSING_MARKS

# How many records are looked at, at each end, beyond those that the options skip.
SAMPLE_RECORDS = 100

_NUMBER = re.compile(r"[-+(]?[$€£]?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?[%)]?")
# Numbers, dates and times.
_FIGURE = re.compile(rf"{_NUMBER.pattern}|\d[\d.,:/ TZ+-]*")


@dataclass(frozen=True)
class Record:
    """One record of a CSV file or one row of a sheet, as text.

    `start` and `stop` are byte offsets in a file, and row indices in a sheet.
    """

    line: int
    start: int
    stop: int
    cells: Sequence[str]
    # Whether a quote opens in it and never closes.
    unclosed: bool = False

    @cached_property
    def filled(self) -> dict[int, str]:
        """The stripped text of each cell that is not blank, by column index."""
        return {at: text for at, cell in enumerate(self.cells) if (text := cell.strip())}

    @property
    def extent(self) -> int:
        """The number of cells up to the last that is filled."""
        return max(self.filled, default=-1) + 1

    @property
    def first(self) -> str:
        """The text of the first cell that is not blank, or the empty string."""
        return next(iter(self.filled.values()), "")

    def words_in(self, columns: set[int]) -> list[str]:
        """Return the cells in these columns that are no number, date, time or mark for missing."""
        cells = (cell for at, cell in self.filled.items() if at in columns)
        return [cell for cell in cells if not is_figure(cell) and cell not in MISSING_MARKS]

    def numbers_in(self, columns: set[int]) -> list[str]:
        """Return the cells in these columns that look like numbers."""
        return [cell for at, cell in self.filled.items() if at in columns and is_number(cell)]


@dataclass(frozen=True)
class RecordSample:
    """The first and the last records of a CSV file or sheet, which overlap in a short one."""

    name: str
    head: Sequence[Record]
    tail: Sequence[Record]
    # What a record is called, and what stood between its cells.
    unit: str
    separator: str

    def texts(self, records: Sequence[Record]) -> list[str]:
        """Return each record that is not blank as one line of text, as a note is shown."""
        spans = (r.cells[min(r.filled) : r.extent] for r in records if r.filled)
        return [self.separator.join(cells).strip() for cells in spans]


def is_number(cell: str) -> bool:
    """Tell whether a cell looks like a number in any locale, perhaps with a currency or %."""
    return bool(_NUMBER.fullmatch(cell))


def is_figure(cell: str) -> bool:
    """Tell whether a cell looks like a number, a date or a time."""
    return bool(_FIGURE.fullmatch(cell))


def figure_columns(rows: Sequence[Record]) -> set[int]:
    """Return the indices of the columns in which most values are numbers, dates or times."""
    balance: Counter[int] = Counter()
    for row in rows:
        for at, cell in row.filled.items():
            balance[at] += 1 if is_figure(cell) else 0 if cell in MISSING_MARKS else -3
    return {at for at, lead in balance.items() if lead > 0}


def is_series(record: Record) -> bool:
    """Tell whether a record's numbers are rising years or count from 0, as a header's may."""
    figures = [cell for cell in record.filled.values() if is_figure(cell)]
    if len(figures) < 2 or not all(cell.isdecimal() and len(cell) < 5 for cell in figures):
        return False
    numbers = list(map(int, figures))
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    years = all(1800 <= number <= 2200 for number in numbers)
    return (years and min(steps) > 0) or (steps == {1} and numbers[0] == 0)


def is_series_above(record: Record, below: Sequence[Record]) -> bool:
    """Tell whether a record's numbers are a series of years or counts, unlike most values below."""
    if not is_series(record):
        return False
    numbers = {at: cell for at, cell in record.filled.items() if is_figure(cell)}
    kind = r"\d{1,4}" if int(numbers[min(numbers)]) == 0 else r"(18|19|20|21)\d\d"
    cells = [row.filled[at] for row in below for at in numbers if at in row.filled]
    return 2 * sum(bool(re.fullmatch(kind, cell)) for cell in cells) <= len(cells)


def has_only_names(record: Record) -> bool:
    """Tell whether every cell of a record could name a column: no figures, or else a series."""
    return not any(map(is_figure, record.filled.values())) or is_series(record)


def looks_like_header(record: Record, below: Sequence[Record]) -> bool:
    """Tell whether a record has names where the rows below have figures, as only a header does."""
    figures = figure_columns(below)
    if is_series(record):
        return bool(figures)
    return bool(record.words_in(figures)) and has_only_names(record)
